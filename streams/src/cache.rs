//! The files that are kept of streams outside their store, because they can be rebuilt.
//!
//! Their names start with the stream's, so whatever kind made them, they go when it is replaced.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ripplestream_errors::{At, Result};
use ripplestream_settings::cache_folder;
use ripplestream_store::{Chain, Stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::tally::to_bytes;

/// Past this size, the files that were written longest ago are deleted. Each counts as at least `LEAST_BYTES`,
/// or less if it is an index, of which a search makes one for each stream of a fleet.
const MAX_BYTES: u64 = 2 << 30;
const LEAST_BYTES: u64 = 512 << 10;
const LEAST_INDEX_BYTES: u64 = 16 << 10;
const PRIVATE: u32 = 0o700;
/// How the name of a search's index ends.
const INDEX: &str = ".index";

/// What a stream was when a file was made of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// Stands for the stream, and for what this copy lacks of its chain.
    copy: String,
    commit: u64,
    head: [u8; 16],
    /// How many items it had ever had.
    pub items: u64,
}

impl Stamp {
    /// That of a whole stream as it is now.
    pub fn of(stream: &Stream) -> Self {
        let chain = stream.chain();
        let lacking = (chain.first_commit(), Vec::from_iter(chain.gaps()), chain.losses());
        let copy = short_hash(&(format!("{:?}", stream.id()), lacking));
        Self { copy, commit: chain.commits(), head: chain.head(), items: stream.items() }
    }

    /// Whether the stream still has the same items, uncorrected, with any new ones after them.
    pub fn is_start_of(&self, stream: &Stream) -> bool {
        let are_corrections_old =
            || stream.corrections().all(|segment| segment.is_ok_and(|it| it.record.commit() <= self.commit));
        self.copy == Self::of(stream).copy
            && stream.chain().head_at(self.commit) == Some(self.head)
            && (self.commit == stream.chain().commits() || are_corrections_old())
    }

    /// Whether the stream has the same items, and no others.
    pub fn is_all_of(&self, stream: &Stream) -> bool {
        self.items == stream.items() && self.is_start_of(stream)
    }
}

/// Their folder, in this cache or else in the user's.
pub fn folder(cache: Option<&Path>) -> PathBuf {
    cache.map_or_else(cache_folder, Path::to_owned).join("dictionaries")
}

/// How the names of a stream's files start: with the hash of its chain, and then with that of its own name.
pub fn prefix(stream: &Stream) -> String {
    format!("{}-{}-", short_hash(&stream.chain().identity()), short_hash(&stream.name()))
}

/// Where one of a stream's indexes is. The `key` has all else that its content depends on.
pub fn index_path(cache: Option<&Path>, stream: &Stream, key: &impl Serialize) -> PathBuf {
    folder(cache).join(format!("{}{}.{}{INDEX}", prefix(stream), short_hash(key), stream.kind()))
}

/// Whether a file of this name is an index.
pub fn is_index(name: &str) -> bool {
    name.ends_with(INDEX)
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

/// The bytes that [`write_entry`] adds to its content.
pub const ENTRY_HEAD: usize = 12;

/// Writes some bytes after their length and checksum.
pub fn write_entry(file: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    file.write_all(&(bytes.len() as u64).to_le_bytes())?;
    file.write_all(&crc32fast::hash(bytes).to_le_bytes())?;
    file.write_all(bytes)
}

/// Reads what [`write_entry`] wrote, and fails if that is damaged.
pub fn read_entry(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = [0; ENTRY_HEAD];
    file.read_exact(&mut head)?;
    let [length @ .., a, b, c, d] = head;
    let length = u64::from_le_bytes(length);
    // A damaged length must not take all of the memory.
    let mut bytes = Vec::with_capacity(length.min(16 << 20) as usize);
    file.take(length).read_to_end(&mut bytes)?;
    let is_sound =
        bytes.len() as u64 == length && crc32fast::hash(&bytes) == u32::from_le_bytes([a, b, c, d]);
    if is_sound { Ok(bytes) } else { Err(ErrorKind::InvalidData.into()) }
}

/// Reads an entry that holds a value.
pub fn read_value<T: DeserializeOwned>(file: &mut impl Read) -> io::Result<T> {
    postcard::from_bytes(&read_entry(file)?).map_err(|_| ErrorKind::InvalidData.into())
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
        let least = if is_index(&path.to_string_lossy()) { LEAST_INDEX_BYTES } else { LEAST_BYTES };
        total += least.max(*bytes);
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
    delete(cache, |name, path| name.starts_with(&own) || is_tainted(name, path))
}

/// Deletes the indexes of a chain's streams of one kind.
pub fn forget_indexes(chain: &Chain, kind: &str) -> Result<()> {
    let (own, ending) = (short_hash(&chain.identity()), format!(".{kind}{INDEX}"));
    delete(None, |name, _| name.starts_with(&own) && name.ends_with(&ending))
}

fn delete(cache: Option<&Path>, is_doomed: impl Fn(&str, &Path) -> bool) -> Result<()> {
    for file in fs::read_dir(folder(cache)).into_iter().flatten().flatten() {
        let path = file.path();
        if is_doomed(&file.file_name().to_string_lossy(), &path) {
            match fs::remove_file(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed.at(&path)?,
            }
        }
    }
    Ok(())
}
