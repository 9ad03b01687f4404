//! Recognising a watched file that has been renamed, rotated or packed, so that it goes on in its own stream.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use ripplestream_errors::Result;
use ripplestream_timeseries::table::unpack;
use serde::{Deserialize, Serialize};

use super::frames;

/// So many files are remembered once they have left their paths.
const MOST_FORMER: usize = 1024;

type Digest = [u8; 16];

/// What has been stored of a file, and where. Postcard encodes it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Content {
    length: u64,
    digest: Digest,
    pub stream: String,
}

impl Content {
    pub fn in_stream(self, stream: String) -> Self {
        Self { stream, ..self }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Known {
    /// By path within the folder.
    present: BTreeMap<String, Content>,
    /// Those that are no longer at their paths, the latest last.
    former: VecDeque<Content>,
}

pub(super) struct Renames {
    known: Known,
    saved_at: PathBuf,
    is_saved: bool,
}

impl Renames {
    pub fn open(saved_at: PathBuf) -> Result<Self> {
        Ok(Self { known: frames::load(&saved_at)?.pop().unwrap_or_default(), saved_at, is_saved: true })
    }

    /// Notes which files have left their paths. Those that `has_changed` may have.
    pub fn review(&mut self, folder: &Path, has_changed: impl Fn(&str) -> bool) {
        let is_there = |key: &str, content: &Content| {
            let digests = digests(&folder.join(key), Some(content.length), BTreeSet::new());
            digests.is_ok_and(|digests| digests.get(&content.length) == Some(&content.digest))
        };
        let Known { present, former } = &mut self.known;
        for (_, content) in present.extract_if(.., |key, content| has_changed(key) && !is_there(key, content))
        {
            former.push_back(content);
            self.is_saved = false;
        }
        former.drain(..former.len().saturating_sub(MOST_FORMER));
    }

    /// So much of a file, and the stream that has its start already, if any has. Otherwise its stream is empty.
    pub fn recognise(&self, key: &str, path: &Path, length: Option<u64>) -> Option<Content> {
        let Known { present, former } = &self.known;
        let digests = digests(path, length, former.iter().map(|content| content.length).collect()).ok()?;
        let moved = former.iter().rfind(|content| digests.get(&content.length) == Some(&content.digest));
        let stream = present.get(key).or(moved).map(|content| content.stream.clone()).unwrap_or_default();
        digests.last_key_value().map(|(&length, &digest)| Content { length, digest, stream })
    }

    pub fn note(&mut self, key: String, content: Content) {
        self.known.present.insert(key, content);
        self.is_saved = false;
    }

    pub fn save(&mut self) -> Result<()> {
        if !self.is_saved {
            frames::replace(&self.saved_at, &self.known)?;
            self.is_saved = true;
        }
        Ok(())
    }
}

/// The digests of a file's first bytes, once it is unpacked: of each of the `wanted` numbers of them, and of all up
/// to a `limit`.
fn digests(path: &Path, limit: Option<u64>, wanted: BTreeSet<u64>) -> io::Result<BTreeMap<u64, Digest>> {
    let mut hasher = Prefixes { hasher: blake3::Hasher::new(), wanted, found: BTreeMap::new() };
    hasher.wanted.extend(limit);
    if !unpack(path, &mut hasher).map_err(io::Error::other)? {
        io::copy(&mut File::open(path)?.take(limit.unwrap_or(u64::MAX)), &mut hasher)?;
    }
    hasher.record();
    Ok(hasher.found)
}

struct Prefixes {
    hasher: blake3::Hasher,
    wanted: BTreeSet<u64>,
    found: BTreeMap<u64, Digest>,
}

impl Prefixes {
    fn record(&mut self) {
        let hash = self.hasher.finalize();
        self.found.insert(self.hasher.count(), std::array::from_fn(|index| hash.as_bytes()[index]));
    }
}

impl Write for Prefixes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.hasher.count();
        let room = self.wanted.range(count + 1..).next().map_or(u64::MAX, |next| next - count);
        let taken = room.min(bytes.len() as u64);
        self.hasher.update(&bytes[..taken as usize]);
        if taken == room {
            self.record();
        }
        Ok(taken as usize)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
