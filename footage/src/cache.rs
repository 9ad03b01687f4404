//! Dictionaries between runs: one disposable file for each stream, outside the store.
//!
//! Entries name their reel by its digest, so a file that is stale, or from a write that never committed,
//! cannot cause a wrong link. They are small copies of the pictures, so only their owner may read them.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use ripplestream_errors::Result;
use ripplestream_store::Stream;
use ripplestream_streams::cache::{self, prefix, read_value, short_hash, write_entry};
use ripplestream_streams::tally::to_bytes;
use ripplestream_video::Representative;

use super::KIND;
use super::records::{Digest, reels_of};

/// Goes into the files' names. Raise it when a representative's fields or their meaning change.
const VERSION: u8 = 4;

/// A representative, after its reel's digest and its number in the reel.
pub(super) type Cached<R = Representative> = (Digest, usize, R);

pub(super) struct Cache {
    folder: PathBuf,
    features_key: [u8; 8],
}

/// A file's entries, least recently used first. An error means that the rest is damaged.
pub(super) struct Entries(BufReader<File>);

impl Cache {
    pub fn new(root: Option<&Path>, features_key: [u8; 8]) -> Self {
        Self { folder: cache::folder(root), features_key }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The newest reel that the stream had when its file was written, and the file's entries.
    pub fn load(&self, stream: &Stream) -> Option<(Digest, Entries)> {
        Entries::open(&self.path(stream))
    }

    pub fn save<'a>(
        &self,
        stream: &Stream,
        newest_reel: Digest,
        entries: impl Iterator<Item = Cached<&'a Representative>>,
    ) -> io::Result<()> {
        cache::save(&self.path(stream), |file| {
            write_entry(file, &to_bytes(&newest_reel))?;
            entries.map(Some).chain([None]).try_for_each(|entry| write_entry(file, &to_bytes(&entry)))
        })?;
        cache::trim(&self.folder)
    }

    fn path(&self, stream: &Stream) -> PathBuf {
        self.folder.join(prefix(stream) + &short_hash(&(VERSION, self.features_key)))
    }
}

/// Deletes the files of a stream that is about to be removed or replaced, and those of other streams that have any of
/// its pictures. A file whose name tells no stream might be either.
pub(super) fn forget(root: Option<&Path>, stream: &Stream) -> Result<()> {
    if stream.kind() != KIND {
        return Ok(());
    }
    let chain = short_hash(&stream.chain().identity());
    let reels: HashSet<Digest> = reels_of(stream).into_iter().map(|(digest, _)| digest).collect();
    let may_have_pictures = |path: &Path| {
        let is_its = |entry: io::Result<Cached>| entry.ok().is_none_or(|(reel, ..)| reels.contains(&reel));
        Entries::open(path).is_none_or(|(_, mut entries)| entries.any(is_its))
    };
    cache::forget(root, stream, |name, path| {
        !name.contains('-') || (name.starts_with(&chain) && !cache::is_index(name) && may_have_pictures(path))
    })
}

impl Entries {
    fn open(path: &Path) -> Option<(Digest, Self)> {
        let mut file = BufReader::new(File::open(path).ok()?);
        Some((read_value(&mut file).ok()?, Self(file)))
    }
}

impl Iterator for Entries {
    type Item = io::Result<Cached>;

    fn next(&mut self) -> Option<Self::Item> {
        read_value(&mut self.0).transpose()
    }
}
