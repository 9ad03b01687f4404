//! Listing and reading a set's files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use walkdir::{DirEntry, WalkDir};

use crate::Result;
use crate::error::{at, in_file};

/// No published file that is read whole comes near this.
const MAX_TEXT_BYTES: u64 = 1 << 30;

/// What is in a folder, down to this depth, in natural order and without hidden files. The folder is first.
pub(crate) fn walk(folder: &Path, depth: usize) -> Result<Vec<DirEntry>> {
    let natural = |a: &DirEntry, b: &DirEntry| {
        let (a, b) = (a.file_name(), b.file_name());
        natord::compare_ignore_case(&a.to_string_lossy(), &b.to_string_lossy()).then_with(|| a.cmp(b))
    };
    let entries = WalkDir::new(folder).max_depth(depth).follow_links(true).sort_by(natural).into_iter();
    entries
        .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.map_err(|error| in_file(folder, error)))
        .collect()
}

/// The files among what [`walk`] finds.
pub(crate) fn files(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let entries = walk(folder, depth)?.into_iter();
    Ok(entries.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path).collect())
}

/// The last part of a path.
pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    if path.metadata().map_err(at(path))?.len() > MAX_TEXT_BYTES {
        return Err(in_file(path, "it is larger than the limit of 1 GiB"));
    }
    let (file, mut bytes) = (File::open(path).map_err(at(path))?, Vec::new());
    DecodeReaderBytesBuilder::new().strip_bom(true).build(file).read_to_end(&mut bytes).map_err(at(path))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
