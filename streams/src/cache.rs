//! The files that are kept of streams outside their store, because they can be rebuilt.
//!
//! Their names start with the stream's, so whatever kind made them, they go when it is replaced.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, BufWriter, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ripplestream_errors::{At, Result};
use ripplestream_settings::cache_folder;
use ripplestream_store::Stream;
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::tally::to_bytes;

/// Past this size, the files that were written longest ago are deleted. Each counts as at least `LEAST_BYTES`.
const MAX_BYTES: u64 = 2 << 30;
const LEAST_BYTES: u64 = 512 << 10;
const PRIVATE: u32 = 0o700;

/// Their folder, in this cache or else in the user's.
pub fn folder(cache: Option<&Path>) -> PathBuf {
    cache.map_or_else(cache_folder, Path::to_owned).join("dictionaries")
}

/// How the names of a stream's files start: with the hash of its chain, and then with that of its own name.
pub fn prefix(stream: &Stream) -> String {
    format!("{}-{}-", short_hash(&stream.chain().identity()), short_hash(&stream.name()))
}

/// A value as a part of a file's name.
pub fn short_hash(value: &impl Serialize) -> String {
    blake3::hash(&to_bytes(value)).to_hex()[..16].into()
}

/// Writes a file that appears whole, and that only its owner can read.
pub fn save(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<NamedTempFile>) -> io::Result<()>,
) -> io::Result<()> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    DirBuilder::new().recursive(true).mode(PRIVATE).create(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(PRIVATE))?;
    let mut file = BufWriter::new(NamedTempFile::with_prefix_in(name, folder)?);
    write(&mut file)?;
    file.into_inner()?.persist(path)?;
    Ok(())
}

/// Deletes the oldest files, until the folder is within its cap.
pub fn trim(folder: &Path) -> io::Result<()> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).ok()?;
        Some((metadata.modified().ok()?, metadata.len(), path))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?.filter_map(describe).collect();
    files.sort();
    let mut total = 0;
    for (_, bytes, path) in files.iter().rev() {
        total += LEAST_BYTES.max(*bytes);
        if total > MAX_BYTES {
            // Another process may have got there first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

/// Deletes a stream's own files, and the others that are `is_tainted`, given their names and paths.
pub fn forget(cache: Option<&Path>, stream: &Stream, is_tainted: impl Fn(&str, &Path) -> bool) -> Result<()> {
    let own = prefix(stream);
    for file in fs::read_dir(folder(cache)).into_iter().flatten().flatten() {
        let name = file.file_name().to_string_lossy().into_owned();
        let path = file.path();
        if name.starts_with(&own) || is_tainted(&name, &path) {
            match fs::remove_file(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed.at(&path)?,
            }
        }
    }
    Ok(())
}
