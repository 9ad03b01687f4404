//! The names of a store's files.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::At;
use crate::{Error, Result};

/// One writer's folder.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub folder: PathBuf,
}

impl Layout {
    pub fn new(root: &Path, writer: &str) -> Result<Self> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..=64).contains(&writer.len()) || writer.starts_with('.') || !writer.bytes().all(allowed) {
            return Err(Error::WriterName(writer.into()));
        }
        Ok(Self { folder: root.join(writer) })
    }

    pub fn commits(&self) -> PathBuf {
        self.folder.join("commits")
    }

    pub fn packs(&self) -> PathBuf {
        self.folder.join("packs")
    }

    /// Where files are written before they get their names. Nothing in it is part of the store.
    pub fn staging(&self) -> PathBuf {
        self.folder.join(".staging")
    }

    pub fn staged_pack(&self, number: usize) -> PathBuf {
        self.staging().join(number.to_string())
    }

    pub fn commit(&self, number: u64) -> PathBuf {
        self.commits().join(format!("{number:012}.commit"))
    }

    /// The greatest number among the commit files, or 0. Other names, such as rsync's, are ignored.
    pub fn last_commit(&self) -> Result<u64> {
        let number =
            |name: &str| name.strip_suffix(".commit").filter(|digits| digits.len() == 12)?.parse().ok();
        Ok(list(&self.commits())?.iter().filter_map(|name| number(name)).max().unwrap_or(0))
    }
}

/// The writers of the store at `root`. A folder that holds only other things is not a store.
pub(crate) fn writers(root: &Path) -> Result<Vec<String>> {
    if root.is_file() {
        return Err(Error::NotAStore(root.into()));
    }
    let (mut writers, mut foreign) = (Vec::new(), false);
    for name in list(root)? {
        match Layout::new(root, &name) {
            Ok(layout) if layout.commits().is_dir() || layout.packs().is_dir() => writers.push(name),
            _ if name == "lost+found" => {}
            _ => foreign |= !list(&root.join(name)).is_ok_and(|names| names.is_empty()),
        }
    }
    if foreign && writers.is_empty() { Err(Error::NotAStore(root.into())) } else { Ok(writers) }
}

/// The names in a folder that are not hidden. A folder that has not arrived yet is empty.
fn list(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.at(folder)?,
    };
    let mut names = Vec::new();
    for entry in entries {
        names.push(entry.at(folder)?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| !name.starts_with('.'));
    Ok(names)
}
