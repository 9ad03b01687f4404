//! Where acknowledged messages wait for their commit.
//!
//! The log is a folder of numbered files. Each commit notes the number of the last file that it holds, so a
//! file counts exactly once, however often the agent is killed before it is deleted. What its messages are
//! known by then moves to the file `seen`.
//!
//! A log outlives an upgrade. Postcard encodes its frames, so the order and types of their fields are a format.

mod format_1;
mod seen;

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ripplestream_brokers::{News, Past};
use ripplestream_errors::{At, Error, Result};
use serde::{Deserialize, Serialize};

use self::seen::{Memory, Seen, SeenFile, remember};
use super::frames::{self, Contents, FrameFile};
use super::signal::lock;
use super::{now, room};

pub(super) use self::seen::Delivery;

/// A file ends at this size, and is then due for a commit. That bounds a commit's memory.
const FILE_BYTES: u64 = 8 << 20;

/// Messages from one source, and what else its broker has said. It is a frame of the log.
#[derive(Serialize, Deserialize)]
pub(super) struct Batch<'a> {
    pub source: &'a str,
    /// When it was written, in milliseconds since 1970.
    pub time: i64,
    pub entries: Vec<Entry<'a>>,
    pub news: News,
}

/// As [`ripplestream_brokers::Message`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Entry<'a> {
    /// Milliseconds since 1970.
    pub arrival: i64,
    pub topic: &'a str,
    pub key: Option<&'a [u8]>,
    pub payload: &'a [u8],
    pub origin: Option<u64>,
    pub delivery: Option<Delivery>,
    pub is_retained: bool,
    #[serde(skip)]
    pub is_duplicate: bool,
}

/// A file that takes no more messages.
#[derive(Clone, Copy)]
pub(super) struct Sealed {
    pub number: u64,
    /// What was written whole. If less can be read, the file is damaged.
    pub bytes: u64,
    /// When its first message arrived.
    pub since: i64,
}

/// What became of a batch.
pub(super) enum Appended {
    /// With the number of its messages that were new, and the bytes of their payloads.
    Kept { messages: usize, bytes: usize, has_filled_a_file: bool },
    /// These bytes would take the room that is kept for a commit.
    NoRoom(u64),
}

pub(super) struct Log {
    folder: PathBuf,
    state: Mutex<State>,
    seen_file: Mutex<SeenFile>,
}

struct State {
    sealed: VecDeque<Sealed>,
    /// With the arrival of its first message.
    open: Option<(FrameFile, i64)>,
    /// That of the open file, or of the next.
    number: u64,
    /// Whatever is in here is on disk, so it is safe to acknowledge a repeat.
    memory: Memory,
    is_closed: bool,
}

impl Log {
    /// `committed` is the last file that the store holds. Only these `sources` are remembered for long.
    pub fn open(folder: &Path, committed: u64, sources: Vec<String>) -> Result<Self> {
        frames::create_folder(folder)?;
        let (seen_file, mut summary) = SeenFile::open(&folder.join("seen"), sources)?;
        let names =
            fs::read_dir(folder).at(folder)?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut numbers: Vec<u64> =
            names.filter_map(|name| name.strip_suffix(".log")?.parse().ok()).collect();
        numbers.sort_unstable();
        let mut sealed = VecDeque::new();
        for &number in &numbers {
            // A kill may have come between a write and its sync.
            let path = path_of(folder, number);
            let bytes = frames::sync(&path).and_then(|()| fs::read(&path).at(&path))?;
            let Contents { values: batches, torn_bytes, .. } = read(&bytes);
            let since = batches.iter().flat_map(|batch| &batch.entries).map(|entry| entry.arrival).next();
            sealed.push_back(Sealed {
                number,
                bytes: bytes.len() as u64 - torn_bytes,
                since: since.unwrap_or_else(now),
            });
            if number > summary.file {
                remember(&mut summary.memory, batches);
            }
        }
        let number = numbers.last().copied().unwrap_or(0).max(committed).max(summary.file) + 1;
        Ok(Self {
            folder: folder.into(),
            state: Mutex::new(State { sealed, open: None, number, memory: summary.memory, is_closed: false }),
            seen_file: Mutex::new(seen_file),
        })
    }

    /// What is on disk about a subscription.
    pub fn past(&self, source: &str) -> Past {
        let state = lock(&self.state);
        let seen = state.memory.get(source);
        let marks = seen.map(|seen| seen.marks.clone()).unwrap_or_default();
        Past { marks, has_subscribed: seen.is_some(), is_wary: false }
    }

    /// Puts a batch on disk, but for the messages that are there already.
    pub fn append(&self, mut batch: Batch) -> Result<Appended> {
        let state = &mut *lock(&self.state);
        if state.is_closed {
            return Err(Error::Cancelled);
        }
        state.memory.get(batch.source).unwrap_or(&Seen::default()).drop_repeats(&mut batch.entries);
        let messages = batch.entries.len();
        let bytes = batch.entries.iter().map(|entry| entry.payload.len()).sum();
        if messages == 0 && batch.news.is_empty() {
            return Ok(Appended::Kept { messages, bytes, has_filled_a_file: false });
        }
        let frame = frames::frame(&batch);
        if frame.len() as u64 > room::for_log(&self.folder, state.waiting_bytes())? {
            return Ok(Appended::NoRoom(frame.len() as u64));
        }
        let mut has_filled_a_file = false;
        if messages == 0 && batch.news.gaps.is_empty() && !state.memory.contains_key(batch.source) {
            // That a subscription has begun needs no commit.
            lock(&self.seen_file).introduce(batch.source, &batch.news)?;
        } else {
            let since = batch.entries.first().map_or(batch.time, |first| first.arrival);
            has_filled_a_file = state.write(&self.folder, &frame, since)?;
        }
        remember(&mut state.memory, [batch]);
        Ok(Appended::Kept { messages, bytes, has_filled_a_file })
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
        let open = state.open.iter().map(|(_, since)| *since);
        (state.waiting_bytes(), state.sealed.iter().map(|file| file.since).chain(open).min())
    }

    pub fn path(&self, number: u64) -> PathBuf {
        path_of(&self.folder, number)
    }

    /// Deletes the oldest file, which has these batches and has been committed.
    pub fn retire(&self, number: u64, batches: Vec<Batch>) -> Result<()> {
        lock(&self.seen_file).add(number, batches)?;
        let path = self.path(number);
        if path.exists() {
            fs::remove_file(&path).at(&path)?;
        }
        lock(&self.state).sealed.retain(|file| file.number != number);
        lock(&self.seen_file).rewrite_if_due()
    }
}

impl State {
    /// Returns whether the frame has filled a file.
    fn write(&mut self, folder: &Path, frame: &[u8], since: i64) -> Result<bool> {
        let (file, _) = match &mut self.open {
            Some(open) => open,
            closed => closed.insert((FrameFile::open(&path_of(folder, self.number))?, since)),
        };
        file.append(frame)?;
        let is_filled = file.length >= FILE_BYTES;
        if is_filled {
            self.seal();
        }
        Ok(is_filled)
    }

    fn seal(&mut self) {
        if let Some((file, since)) = self.open.take() {
            self.sealed.push_back(Sealed { number: self.number, bytes: file.length, since });
            self.number += 1;
        }
    }

    fn waiting_bytes(&self) -> u64 {
        let open = self.open.iter().map(|(file, _)| file.length);
        self.sealed.iter().map(|file| file.bytes).chain(open).sum()
    }
}

/// The batches in the bytes of a file.
pub(super) fn read(bytes: &[u8]) -> Contents<Batch<'_>> {
    frames::read::<_, format_1::Batch>(bytes)
}

fn path_of(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number:012}.log"))
}
