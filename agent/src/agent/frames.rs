//! Files that grow by checksummed frames, so that a write that was cut short spoils nothing before it.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::At;
use crate::tally::to_bytes;

/// A frame is this, its body's length in 4 bytes, 8 bytes of the body's hash, and the body in postcard.
const MAGIC: &[u8; 4] = b"RSL1";
const HEADER_BYTES: usize = 16;

pub(super) struct FrameFile {
    file: File,
    path: PathBuf,
    pub length: u64,
}

impl FrameFile {
    /// Opens or creates the file, durably.
    pub fn open(path: &Path) -> Result<Self> {
        let file = OpenOptions::new().create(true).append(true).open(path).at(path)?;
        sync(path.parent().unwrap_or(path))?;
        Ok(Self { length: file.metadata().at(path)?.len(), file, path: path.into() })
    }

    /// Returns the bytes added, once they are on disk.
    pub fn append(&mut self, value: &impl Serialize) -> Result<u64> {
        let frame = frame(value);
        if let Err(error) = self.file.write_all(&frame).and_then(|()| self.file.sync_data()) {
            // The caller will be offered the same again, so what did get through would be there twice.
            let _ = self.file.set_len(self.length);
            return Err(error).at(&self.path);
        }
        self.length += frame.len() as u64;
        Ok(frame.len() as u64)
    }
}

fn frame(value: &impl Serialize) -> Vec<u8> {
    let body = to_bytes(value);
    [&MAGIC[..], &(body.len() as u32).to_le_bytes(), &blake3::hash(&body).as_bytes()[..8], &body].concat()
}

/// The values of the sound frames, and whether damage lies before any of them.
pub(super) fn read<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> (Vec<T>, bool) {
    let first = |bytes: &'a [u8]| {
        let (length, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (hash, rest) = rest.split_first_chunk::<8>()?;
        let body = rest.get(..u32::from_le_bytes(*length) as usize)?;
        let body = Some(body).filter(|body| blake3::hash(body).as_bytes().starts_with(hash))?;
        Some((postcard::from_bytes(body).ok()?, HEADER_BYTES + body.len()))
    };
    let (mut values, mut has_skipped, mut is_damaged) = (Vec::new(), false, false);
    while !bytes.is_empty() {
        let (value, length) = first(bytes).unzip();
        has_skipped |= value.is_none();
        is_damaged |= has_skipped && value.is_some();
        values.extend(value);
        bytes = &bytes[length.unwrap_or(1)..];
    }
    (values, is_damaged)
}

/// Makes the file one frame, whole or not at all.
pub(super) fn replace(path: &Path, value: &impl Serialize) -> Result<()> {
    let draft = path.with_extension("new");
    std::fs::write(&draft, frame(value)).at(&draft)?;
    sync(&draft)?;
    std::fs::rename(&draft, path).at(path)?;
    sync(path.parent().unwrap_or(path))
}

/// The bytes of a file, of which an absent one has none.
pub(super) fn bytes_of(path: &Path) -> Result<Vec<u8>> {
    if path.exists() { std::fs::read(path).at(path) } else { Ok(Vec::new()) }
}

pub(super) fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}

/// Creates a folder inside one that is on disk already.
pub(super) fn create_folder(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path).at(path)?;
    sync(path.parent().unwrap_or(path))
}
