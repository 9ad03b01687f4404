//! What each stream's rows leave to its next append, so that totals hold across appends at little cost.
//!
//! It waits in the cache, in one file for each chain. Without it an append must assume the worst of the earlier rows,
//! which costs bytes and nothing else.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId, Stream};
use ripplestream_streams::cache::{self, short_hash};
use ripplestream_streams::tally::to_bytes;
use ripplestream_timeseries::Balance;
use serde::{Deserialize, Serialize};

/// So many streams are remembered beside those of the last write.
const MOST_IDLE: usize = 2048;

/// Where a stream stood after a write.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub rows: u64,
    /// Its last block, and the hash of that block's note. They tell whether the write was committed.
    pub block: u64,
    pub note: u64,
    /// After the hash of each column's name.
    pub balances: Vec<(u64, Balance)>,
}

pub(super) struct Ledger {
    path: PathBuf,
    /// By the hashes of the streams' names, each with its place in the file. They are read when the first is wanted.
    earlier: Option<HashMap<u64, (usize, Entry)>>,
    written: HashMap<u64, Entry>,
}

pub(super) fn hash(bytes: impl AsRef<[u8]>) -> u64 {
    u64::from_le_bytes(*blake3::hash(bytes.as_ref()).as_bytes().first_chunk().expect("a hash is longer"))
}

fn file_name(chain: &Chain) -> String {
    format!("{}-balances", short_hash(&chain.identity()))
}

/// Deletes the ledger of a stream's chain, since it may have the stream's last values.
pub(super) fn forget(stream: &Stream) -> Result<()> {
    let own = file_name(stream.chain());
    cache::forget(None, stream, |name, _| name.starts_with(&own))
}

impl Ledger {
    pub fn new(chain: &Chain) -> Self {
        Self { path: cache::folder(None).join(file_name(chain)), earlier: None, written: HashMap::new() }
    }

    /// What a stream's rows leave to each of these columns.
    pub fn balances<'a>(&mut self, stream: &Stream, columns: impl Iterator<Item = &'a str>) -> Vec<Balance> {
        let mut columns = columns.peekable();
        if stream.items() == 0 || columns.peek().is_none() {
            return columns.map(|_| Balance::NEW).collect();
        }
        let (id, path) = (hash(stream.name()), &self.path);
        let earlier = self.earlier.get_or_insert_with(|| read(path).unwrap_or_default());
        let is_current = |entry: &&Entry| {
            let block = || stream.chain().record(RecordId(entry.block));
            entry.rows == stream.items() && block().is_ok_and(|block| hash(&block.note) == entry.note)
        };
        let entry = self.written.get(&id).or(earlier.get(&id).map(|(_, entry)| entry)).filter(is_current);
        let known: HashMap<u64, Balance> =
            entry.into_iter().flat_map(|entry| &entry.balances).copied().collect();
        columns.map(|column| known.get(&hash(column)).copied().unwrap_or(Balance::UNKNOWN)).collect()
    }

    /// `stream` is the hash of a stream's name.
    pub fn note(&mut self, stream: u64, entry: Entry) {
        self.written.insert(stream, entry);
    }

    /// Saves it, if it can. A write that made only new streams leaves nothing, since most never get an append.
    pub fn save(&self) {
        let Some(earlier) = self.earlier.as_ref().filter(|_| !self.written.is_empty()) else { return };
        let mut idle = Vec::from_iter(earlier.iter().filter(|(id, _)| !self.written.contains_key(id)));
        idle.sort_unstable_by_key(|(_, (age, _))| *age);
        let idle = idle.into_iter().take(MOST_IDLE).map(|(id, (_, entry))| (id, entry));
        let bytes = to_bytes(&Vec::from_iter(self.written.iter().chain(idle)));
        let saved = cache::save(&self.path, |file| {
            file.write_all(&[&hash(&bytes).to_le_bytes()[..], &bytes].concat())
        });
        if saved.is_ok() && earlier.is_empty() {
            let _ = cache::trim(&cache::folder(None));
        }
    }
}

/// The entries of a sound file, each with its place. The latest are first.
fn read(path: &Path) -> Option<HashMap<u64, (usize, Entry)>> {
    let bytes = fs::read(path).ok()?;
    let (_, bytes) =
        bytes.split_first_chunk().filter(|(sum, rest)| u64::from_le_bytes(**sum) == hash(rest))?;
    let entries: Vec<(u64, Entry)> = postcard::from_bytes(bytes).ok()?;
    Some(entries.into_iter().enumerate().map(|(age, (id, entry))| (id, (age, entry))).collect())
}
