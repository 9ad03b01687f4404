//! Turning the paths that a user gives into named streams, each of one kind.

mod discovery;

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use ripplestream_errors::{At, Result};
use serde::{Deserialize, Serialize};

pub use self::discovery::{Finder, Found};

/// A kind's claim to a file. Of several, the last in this list counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    /// It is read along with other files, and is no input itself.
    Companion,
    /// It starts as a member does, under another extension. That counts only in a folder.
    Likeness,
    /// It is one of many in a folder that make one input together, as frames do.
    Member,
    /// It has the kind's extension.
    Name,
    /// It has the kind's content.
    Content,
}

/// One input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// The file or folder, as the user would recognise it. `-` is standard input.
    pub path: PathBuf,
    /// The [members](Claim::Member) of a folder, in natural order; or one such file by itself.
    pub members: Option<Vec<PathBuf>>,
}

/// The inputs of one stream, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feed {
    /// The stream's name.
    pub stream: String,
    /// The name of its kind.
    pub kind: String,
    /// The inputs.
    pub sources: Vec<Source>,
}

impl Source {
    /// Its members, or else itself.
    pub fn files(&self) -> &[PathBuf] {
        self.members.as_deref().unwrap_or(std::slice::from_ref(&self.path))
    }
}

impl Feed {
    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        self.sources.iter().map(|source| bytes_of(source.files())).sum()
    }
}

/// The size of some files.
pub fn bytes_of(files: &[PathBuf]) -> u64 {
    files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

/// `2.jpg` comes before `10.jpg`.
pub fn natural(a: &Path, b: &Path) -> std::cmp::Ordering {
    natord::compare_ignore_case(&a.to_string_lossy(), &b.to_string_lossy()).then_with(|| a.cmp(b))
}

/// Whether a name ends in one of these, in any letter case.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default();
    extensions.iter().any(|known| known.eq_ignore_ascii_case(extension))
}

/// A file's name, without the extension of gzip or zstd if it has one.
pub fn uncompressed(path: &Path) -> &Path {
    let name = if has_extension(path, &["gz", "zst"]) { path.file_stem() } else { path.file_name() };
    Path::new(name.unwrap_or_default())
}

/// Whether it can be read only once, and so must not be looked into.
pub fn is_pipe(path: &Path) -> Result<bool> {
    if path == Path::new("-") {
        return Ok(true);
    }
    let found = path.metadata().at(path)?;
    Ok(!found.is_file() && !found.is_dir())
}

/// What messages call an input.
pub fn shown(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("standard input") } else { path }
}

/// Opens a file, a pipe, or for `-` standard input.
pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        Ok(Box::new(std::io::stdin()))
    } else {
        Ok(Box::new(File::open(path).at(path)?))
    }
}

/// The first bytes of a file, by which its kind can be told.
pub fn head(path: &Path) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    open(path)?.take(128).read_to_end(&mut head).at(path)?;
    Ok(head)
}

/// Whether some bytes could be text. A logger's crash may have left NULs in it.
pub fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| !byte.is_ascii_control() || b"\t\r\n\0".contains(byte))
}
