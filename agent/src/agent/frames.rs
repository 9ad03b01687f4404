//! Files that grow by checksummed frames, so that a write that was cut short spoils nothing before it.
//!
//! They hold messages, so they and their folders are private to their owner.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ripplestream_errors::{At, Result};
use ripplestream_streams::tally::to_bytes;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// A frame is this, its format as a digit, its body's length in 4 bytes, 8 bytes of the body's hash, and the
/// body in postcard.
const MAGIC: &[u8; 3] = b"RSL";
const FORMAT: u8 = b'2';
const FORMAT_1: u8 = b'1';
const HEADER_BYTES: usize = 16;
const FILE_MODE: u32 = 0o600;
const FOLDER_MODE: u32 = 0o700;

pub(super) struct FrameFile {
    file: File,
    path: PathBuf,
    pub length: u64,
}

impl FrameFile {
    /// Opens or creates the file, durably.
    pub fn open(path: &Path) -> Result<Self> {
        let file = OpenOptions::new().create(true).append(true).mode(FILE_MODE).open(path).at(path)?;
        sync(path.parent().unwrap_or(path))?;
        Ok(Self { length: file.metadata().at(path)?.len(), file, path: path.into() })
    }

    /// Returns once the [`frame`] is on disk.
    pub fn append(&mut self, frame: &[u8]) -> Result<()> {
        if let Err(error) = self.file.write_all(frame).and_then(|()| self.file.sync_data()) {
            // The caller will be offered the same again, so what did get through would be there twice.
            let _ = self.file.set_len(self.length);
            return Err(error).at(&self.path);
        }
        self.length += frame.len() as u64;
        Ok(())
    }
}

pub(super) fn frame(value: &impl Serialize) -> Vec<u8> {
    let body = to_bytes(value);
    let length = (body.len() as u32).to_le_bytes();
    [&MAGIC[..], &[FORMAT], &length, &hash(&body), &body].concat()
}

pub(super) fn hash(body: &[u8]) -> [u8; 8] {
    *blake3::hash(body).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

/// What could be read of a file.
pub(super) struct Contents<T> {
    pub values: Vec<T>,
    /// The size of their frames.
    pub sound_bytes: u64,
    /// The size of a last write that was cut short, and so never acknowledged. Any other bytes are damaged.
    pub torn_bytes: u64,
}

struct Header {
    format: u8,
    length: usize,
    hash: [u8; 8],
}

impl Header {
    fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (&format, rest) = bytes.strip_prefix(MAGIC)?.split_first()?;
        let (&length, rest) = rest.split_first_chunk()?;
        let (&hash, rest) = rest.split_first_chunk()?;
        Some((Self { format, length: u32::from_le_bytes(length) as usize, hash }, rest))
    }
}

/// Reads the sound frames, of which those of format 1 hold a `Former`.
pub(super) fn read<'a, T, Former>(mut bytes: &'a [u8]) -> Contents<T>
where
    T: Deserialize<'a>,
    Former: Deserialize<'a> + Into<T>,
{
    let first = |bytes: &'a [u8]| {
        let (header, rest) = Header::split(bytes)?;
        let body = rest.get(..header.length).filter(|body| hash(body) == header.hash)?;
        let value = match header.format {
            FORMAT => postcard::from_bytes(body).ok()?,
            FORMAT_1 => postcard::from_bytes::<Former>(body).ok()?.into(),
            _ => return None,
        };
        Some((value, HEADER_BYTES + body.len()))
    };
    let mut contents = Contents { values: Vec::new(), sound_bytes: 0, torn_bytes: 0 };
    let mut tail = bytes;
    while !bytes.is_empty() {
        let Some((value, length)) = first(bytes) else {
            bytes = &bytes[1..];
            continue;
        };
        contents.values.push(value);
        contents.sound_bytes += length as u64;
        bytes = &bytes[length..];
        tail = bytes;
    }
    if is_torn(tail) {
        contents.torn_bytes = tail.len() as u64;
    }
    contents
}

/// A kill leaves the start of a frame, and a power cut may leave zeros.
fn is_torn(tail: &[u8]) -> bool {
    match Header::split(tail) {
        // Where the rest has the hash, it is the length that is wrong.
        Some((header, rest)) => rest.len() < header.length && hash(rest) != header.hash,
        None => tail.len() < HEADER_BYTES || tail.iter().all(|byte| *byte == 0),
    }
}

/// The values in a file whose frames are the same in every format. An absent file has none.
pub(super) fn load<T: for<'a> Deserialize<'a>>(path: &Path) -> Result<Vec<T>> {
    Ok(read::<T, T>(&bytes_of(path)?).values)
}

/// Makes the file one frame, whole or not at all.
pub(super) fn replace(path: &Path, value: &impl Serialize) -> Result<()> {
    let draft = path.with_extension("new");
    let mut file = create(&draft)?;
    if let Err(error) = file.write_all(&frame(value)).and_then(|()| file.sync_all()) {
        let _ = fs::remove_file(&draft);
        return Err(error).at(&draft);
    }
    fs::rename(&draft, path).at(path)?;
    sync(path.parent().unwrap_or(path))
}

/// The bytes of a file, of which an absent one has none.
pub(super) fn bytes_of(path: &Path) -> Result<Vec<u8>> {
    if path.exists() { fs::read(path).at(path) } else { Ok(Vec::new()) }
}

pub(super) fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}

/// Creates a file, or empties it.
pub(super) fn create(path: &Path) -> Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(FILE_MODE).open(path).at(path)
}

/// Creates a folder inside one that is on disk already.
pub(super) fn create_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(FOLDER_MODE).create(path).at(path)?;
    sync(path.parent().unwrap_or(path))
}

/// Closes a folder and all in it to other users, where the file system has modes.
pub(super) fn make_private(path: &Path) {
    for entry in WalkDir::new(path).into_iter().flatten().filter(|entry| !entry.path_is_symlink()) {
        let mode = if entry.file_type().is_dir() { FOLDER_MODE } else { FILE_MODE };
        let _ = fs::set_permissions(entry.path(), Permissions::from_mode(mode));
    }
}
