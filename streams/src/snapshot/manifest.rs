//! What a snapshot says about a folder. Postcard encodes it, so the order and types of the fields are the format.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId, Segment, StreamId};
use serde::{Deserialize, Serialize};

use super::chunks::{Chunk, Chunker, Reader};
use crate::tally::{Tally, to_bytes};

const SNAPSHOT: u8 = 0;
/// Room for a million files.
const MAX_BYTES: usize = 1 << 30;

#[derive(Default)]
pub(super) struct Manifest {
    /// When the snapshot was started, in seconds since 1970.
    pub started: i64,
    /// The permissions of the folder itself, which a snapshot of format 1 lacks.
    pub permissions: Option<u32>,
    /// Each folder comes before what is in it.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Within the folder, with `/` between its parts.
    pub path: Vec<u8>,
    pub stamp: Stamp,
    pub content: Content,
}

impl Entry {
    pub fn chunks(&self) -> &[Chunk] {
        match &self.content {
            Content::File(chunks) => chunks,
            _ => &[],
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Content {
    Folder,
    File(Vec<Chunk>),
    /// A symbolic link, to this path.
    Link(Vec<u8>),
}

/// What changes when a file does.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub length: u64,
    pub permissions: u32,
    /// Each as seconds since 1970, and nanoseconds.
    pub modified: (i64, i64),
    pub changed: (i64, i64),
    inode: u64,
}

impl From<&Metadata> for Stamp {
    fn from(it: &Metadata) -> Self {
        let (modified, changed) = ((it.mtime(), it.mtime_nsec()), (it.ctime(), it.ctime_nsec()));
        Self {
            length: it.len(),
            permissions: it.mode() & kept_bits(it.is_dir()),
            modified,
            changed,
            inode: it.ino(),
        }
    }
}

/// The bits of a mode that are kept. A folder's sticky bit guards what is in it, and a file gets no other's rights.
pub(super) fn kept_bits(is_folder: bool) -> u32 {
    if is_folder { 0o3777 } else { 0o777 }
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl Manifest {
    /// Appends the snapshot. Its list of entries is stored as chunks too, so a long one that changes little costs
    /// little. Those are in batches apart, which keep no file's chunks from being pruned.
    pub fn put(&self, stream: StreamId, chunker: &mut Chunker) -> Result<()> {
        chunker.flush()?;
        let listed = chunker.add(&to_bytes(&self.entries)[..])?.expect("memory can be read").chunks;
        chunker.flush()?;
        let all = || self.entries.iter().flat_map(Entry::chunks);
        let needs: BTreeSet<RecordId> = all().chain(&listed).map(|chunk| chunk.batch).collect();
        let (transaction, decided) = (&mut *chunker.transaction, all().count() as u64);
        let new: BTreeSet<_> = all().filter(|chunk| transaction.is_new(chunk.batch)).collect();
        let tally = Tally { items: 1, decided, linked: decided - new.len() as u64, ..Tally::default() };
        let record = transaction.put(
            SNAPSHOT,
            &to_bytes(&(self.started, listed, self.permissions)),
            &Vec::from_iter(needs),
            &tally.to_note(),
        )?;
        Ok(transaction.append(
            stream,
            Segment { seconds: Some((self.started, self.started)), ..Segment::whole(record, 1) },
        )?)
    }

    /// Reads a snapshot, and checks that no entry can lead out of the folder.
    pub fn read(chain: &Chain, record: RecordId) -> Result<Self> {
        let invalid = |reason: &dyn std::fmt::Display| chain.undecodable(record, reason);
        let head = chain.read(record)?;
        let ((started, listed), rest) =
            postcard::take_from_bytes::<(i64, Vec<Chunk>)>(&head).map_err(|it| invalid(&it))?;
        let permissions =
            if rest.is_empty() { None } else { postcard::from_bytes(rest).map_err(|it| invalid(&it))? };
        let (mut bytes, mut reader) = (Vec::new(), Reader::new(chain));
        for chunk in listed {
            bytes.extend(reader.read(chunk)?);
            if bytes.len() > MAX_BYTES {
                return Err(invalid(&"its list of files is too long").into());
            }
        }
        let entries: Vec<Entry> = postcard::from_bytes(&bytes).map_err(|it| invalid(&it))?;
        let (mut folders, mut all) = (BTreeSet::from([&b""[..]]), BTreeSet::new());
        for Entry { path, content, .. } in &entries {
            let slash = path.iter().rposition(|byte| *byte == b'/').filter(|slash| *slash > 0);
            let (parent, name) =
                slash.map_or((&[][..], &path[..]), |slash| (&path[..slash], &path[slash + 1..]));
            if !folders.contains(parent)
                || as_path(name).file_name() != Some(OsStr::from_bytes(name))
                || !all.insert(path)
            {
                return Err(invalid(&format!("{:?} is not a place in the folder", as_path(path))).into());
            }
            folders.extend(matches!(content, Content::Folder).then_some(&path[..]));
        }
        Ok(Self { started, permissions, entries })
    }
}
