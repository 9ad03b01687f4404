//! Where acknowledged messages wait for their commit.
//!
//! The log is a folder of numbered files. Each commit notes the number of the last file that it holds, so a
//! file counts exactly once, however often the agent is killed before it is deleted. What its messages are
//! known by then moves to the file `seen`.
//!
//! A log outlives an upgrade. Postcard encodes its frames, so the order and types of their fields are a format.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::frames::{self, FrameFile};
use super::seen::{Identity, Seen, Summary};
use super::signal::lock;
use crate::error::At;
use crate::{Error, Result};

/// A file ends at this size, and is then due for a commit. That bounds a commit's memory.
const FILE_BYTES: u64 = 8 << 20;
/// The file `seen` is rewritten once it has this much more than it needs.
const SEEN_SLACK_BYTES: u64 = 1 << 20;

/// Messages from one source. It is a frame of the log.
#[derive(Serialize, Deserialize)]
pub(super) struct Batch<'a> {
    pub source: &'a str,
    pub entries: Vec<Entry<'a>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry<'a> {
    /// Milliseconds since 1970.
    pub arrival: i64,
    pub topic: &'a str,
    pub key: Option<&'a [u8]>,
    pub payload: &'a [u8],
    pub identity: Option<Identity>,
}

/// A frame of `seen`, by source.
type Summaries = BTreeMap<String, Summary>;

/// A file that takes no more messages.
#[derive(Clone, Copy)]
pub(super) struct Sealed {
    pub number: u64,
    pub bytes: u64,
    /// When its first message arrived.
    pub since: i64,
}

/// What was new in a batch.
#[derive(Default)]
pub(super) struct Added {
    pub messages: usize,
    /// Of their payloads.
    pub bytes: usize,
    pub has_filled_a_file: bool,
}

pub(super) struct Log {
    folder: PathBuf,
    state: Mutex<State>,
    /// The file `seen`, and its length when it was last rewritten.
    seen_file: Mutex<(FrameFile, u64)>,
    sources: Vec<String>,
}

struct State {
    sealed: VecDeque<Sealed>,
    /// With the arrival of its first message.
    open: Option<(FrameFile, i64)>,
    /// That of the open file, or of the next.
    number: u64,
    /// Whatever is in here is on disk, so it is safe to acknowledge a repeat.
    seen: HashMap<String, Seen>,
    is_closed: bool,
}

impl Log {
    /// `committed` is the last file that the store holds. Only these `sources` are remembered for long.
    pub fn open(folder: &Path, committed: u64, sources: Vec<String>) -> Result<Self> {
        frames::create_folder(folder)?;
        let seen_path = folder.join("seen");
        let (mut seen, mut sealed) = (load_seen(&seen_path)?, VecDeque::new());
        let names =
            fs::read_dir(folder).at(folder)?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut numbers: Vec<u64> =
            names.filter_map(|name| name.strip_suffix(".log")?.parse().ok()).collect();
        numbers.sort_unstable();
        for &number in &numbers {
            // A kill may have come between a write and its sync.
            let path = path_of(folder, number);
            let bytes = frames::sync(&path).and_then(|()| fs::read(&path).at(&path))?;
            let (batches, _) = frames::read::<Batch>(&bytes);
            let since = batches.iter().flat_map(|batch| &batch.entries).map(|entry| entry.arrival).next();
            sealed.push_back(Sealed {
                number,
                bytes: bytes.len() as u64,
                since: since.unwrap_or_else(super::now),
            });
            remember(&mut seen, batches);
        }
        let number = numbers.last().map_or(committed, |&last| last.max(committed)) + 1;
        Ok(Self {
            folder: folder.into(),
            state: Mutex::new(State { sealed, open: None, number, seen, is_closed: false }),
            seen_file: Mutex::new((FrameFile::open(&seen_path)?, 0)),
            sources,
        })
    }

    /// Puts the messages that are new on disk.
    pub fn append(&self, mut batch: Batch) -> Result<Added> {
        let state = &mut *lock(&self.state);
        if state.is_closed {
            return Err(Error::Cancelled);
        }
        let (before, mut within) = (state.seen.get(batch.source), Seen::default());
        batch.entries.retain(|entry| {
            let Some(identity) = &entry.identity else { return true };
            let is_new = !within.has(identity) && !before.is_some_and(|seen| seen.has(identity));
            if is_new {
                within.insert(identity.clone());
            }
            is_new
        });
        let Some(first) = batch.entries.first() else { return Ok(Added::default()) };
        let (file, _) = match &mut state.open {
            Some(open) => open,
            closed => closed.insert((FrameFile::open(&path_of(&self.folder, state.number))?, first.arrival)),
        };
        file.append(&batch)?;
        let bytes = batch.entries.iter().map(|entry| entry.payload.len()).sum();
        let added =
            Added { messages: batch.entries.len(), bytes, has_filled_a_file: file.length >= FILE_BYTES };
        remember(&mut state.seen, [batch]);
        if added.has_filled_a_file {
            state.seal();
        }
        Ok(added)
    }

    /// Ends the open file.
    pub fn seal(&self) {
        lock(&self.state).seal();
    }

    /// The files that wait for their commit, oldest first.
    pub fn sealed(&self) -> Vec<Sealed> {
        lock(&self.state).sealed.iter().copied().collect()
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.state).is_closed
    }

    /// Refuses all further messages.
    pub fn close(&self) {
        lock(&self.state).is_closed = true;
    }

    /// The bytes that wait, and when the oldest message arrived.
    pub fn backlog(&self) -> (u64, Option<i64>) {
        let state = lock(&self.state);
        let open = state.open.iter().map(|(file, since)| (file.length, *since));
        let all = state.sealed.iter().map(|file| (file.bytes, file.since)).chain(open);
        (all.clone().map(|(bytes, _)| bytes).sum(), all.map(|(_, since)| since).min())
    }

    pub fn path(&self, number: u64) -> PathBuf {
        path_of(&self.folder, number)
    }

    /// Deletes the oldest file, which has these batches and has been committed.
    pub fn retire(&self, number: u64, batches: Vec<Batch>) -> Result<()> {
        let mut latest = HashMap::new();
        remember(&mut latest, batches);
        let (file, needed) = &mut *lock(&self.seen_file);
        let summary = self.summary(&latest);
        if !summary.is_empty() {
            file.append(&summary)?;
        }
        if file.length > 2 * *needed + SEEN_SLACK_BYTES {
            let path = self.folder.join("seen");
            let all = self.summary(&lock(&self.state).seen);
            let outcome = frames::replace(&path, &all);
            *file = FrameFile::open(&path)?;
            *needed = outcome.map(|()| file.length)?;
        }
        fs::remove_file(self.path(number)).at(&self.path(number))?;
        lock(&self.state).sealed.retain(|file| file.number != number);
        Ok(())
    }

    fn summary(&self, seen: &HashMap<String, Seen>) -> Summaries {
        let wanted = seen.iter().filter(|(source, seen)| self.sources.contains(source) && !seen.is_empty());
        wanted.map(|(source, seen)| (source.clone(), seen.summary())).collect()
    }
}

impl State {
    fn seal(&mut self) {
        if let Some((file, since)) = self.open.take() {
            self.sealed.push_back(Sealed { number: self.number, bytes: file.length, since });
            self.number += 1;
        }
    }
}

fn path_of(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number:012}.log"))
}

fn remember<'a>(seen: &mut HashMap<String, Seen>, batches: impl IntoIterator<Item = Batch<'a>>) {
    for Batch { source, entries } in batches {
        let seen = seen.entry(source.into()).or_default();
        entries.into_iter().filter_map(|entry| entry.identity).for_each(|identity| seen.insert(identity));
    }
}

fn load_seen(path: &Path) -> Result<HashMap<String, Seen>> {
    let mut seen = HashMap::<String, Seen>::new();
    for (source, summary) in frames::read::<Summaries>(&frames::bytes_of(path)?).0.into_iter().flatten() {
        seen.entry(source).or_default().extend(summary);
    }
    Ok(seen)
}
