//! The image files that some inputs come to.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use ripplestream_errors::{At, Error, Result};
use ripplestream_streams::inputs::{has_extension, natural};
use walkdir::{DirEntry, WalkDir};

use crate::claims::IMAGES;

pub(super) struct ImageFile {
    /// As the user would name it.
    pub path: PathBuf,
    /// Which input it is from. Images that were named one by one are one set.
    pub set: usize,
}

/// Each file once, in the order of the inputs and then of the names.
pub(super) fn list(inputs: &[impl AsRef<Path>]) -> Result<Vec<ImageFile>> {
    let (mut files, mut seen, mut loose) = (Vec::new(), HashSet::new(), None);
    for (number, input) in inputs.iter().map(AsRef::as_ref).enumerate() {
        let (set, paths) = if input.metadata().at(input)?.is_dir() {
            (number, in_tree(input)?)
        } else if has_extension(input, &["txt", "list", "lst"]) {
            (number, listed_in(input)?)
        } else {
            (*loose.get_or_insert(number), vec![input.into()])
        };
        if paths.is_empty() {
            return Err(Error::in_file(input, "it has no images"));
        }
        for path in paths {
            if seen.insert(absolute(&path)?) {
                files.push(ImageFile { path, set });
            }
        }
    }
    if files.is_empty() { Err(Error::Usage("name some folders or images".into())) } else { Ok(files) }
}

/// A file's path from the root, through real folders. The file itself may be a link, which is a copy like any other.
pub(super) fn absolute(file: &Path) -> Result<PathBuf> {
    let folder = file.with_file_name(".");
    Ok(folder.canonicalize().at(&folder)?.join(file.file_name().unwrap_or_default()))
}

fn in_tree(root: &Path) -> Result<Vec<PathBuf>> {
    let is_shown =
        |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut paths = Vec::new();
    for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(|error| Error::in_file(root, error))?;
        if entry.file_type().is_file() && has_extension(entry.path(), IMAGES) {
            paths.push(entry.into_path());
        }
    }
    paths.sort_by(|a, b| natural(a, b));
    Ok(paths)
}

/// A list has a path on each line. A relative one starts at the list's folder.
fn listed_in(list: &Path) -> Result<Vec<PathBuf>> {
    let mut text = String::new();
    let mut file = DecodeReaderBytesBuilder::new().strip_bom(true).build(File::open(list).at(list)?);
    file.read_to_string(&mut text).at(list)?;
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    let path = |(number, line): (usize, &str)| {
        let path: PathBuf = list.parent().unwrap_or(list).join(line).components().collect();
        let absent =
            || Error::Data(format!("{}, line {number}: there is no file {}", list.display(), path.display()));
        if path.is_file() { Ok(path) } else { Err(absent()) }
    };
    lines.map(path).collect()
}
