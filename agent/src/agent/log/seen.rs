//! What the agent remembers of each subscription, so that it knows where to go on, and what has come before.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use ripplestream_brokers::{Marks, Message, News};
use ripplestream_errors::Result;
use serde::{Deserialize, Serialize};

use super::{Batch, Entry, format_1};
use crate::agent::frames::{self, FrameFile};

/// How many of a source's latest MQTT messages are remembered, to know them if they return as retained ones.
const REMEMBERED: usize = 50_000;
/// How many of those may be delivered again. It is more than a broker sends ahead, and far fewer than there are
/// packet identifiers.
const IN_FLIGHT: usize = 8192;
/// The file is rewritten once it has this much more than it needs.
const SLACK_BYTES: u64 = 1 << 20;

/// How an MQTT message came.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::agent) struct Delivery {
    /// Its packet identifier, or 0 if that means nothing. A log of format 1 has none.
    pub id: Option<u16>,
    /// Of its topic and payload.
    pub digest: [u8; 8],
}

impl Delivery {
    pub fn of(message: &Message) -> Option<Self> {
        let id = Some(message.packet?.id);
        let hash = blake3::Hasher::new()
            .update(message.topic.as_bytes())
            .update(&[0])
            .update(&message.payload)
            .finalize();
        Some(Self { id, digest: *hash.as_bytes().first_chunk()? })
    }
}

/// What one subscription has delivered.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Seen {
    pub marks: Marks,
    /// Oldest first.
    pub deliveries: VecDeque<Delivery>,
    /// Whether a session has started since the deliveries that are remembered elsewhere.
    pub is_new_session: bool,
}

/// By the source's name.
pub(super) type Memory = BTreeMap<String, Seen>;

impl Seen {
    /// Drops the MQTT messages that have come before. In doubt one has not: a repeat is better than a loss.
    pub fn drop_repeats(&self, entries: &mut Vec<Entry>) {
        let mut digests = HashSet::new();
        if entries.iter().any(|entry| entry.is_retained) {
            digests.extend(self.deliveries.iter().map(|earlier| earlier.digest));
        }
        entries.retain(|entry| {
            let Some(delivery) = entry.delivery else { return true };
            let is_unlike_any = digests.insert(delivery.digest);
            if entry.is_retained {
                is_unlike_any
            } else {
                !(entry.is_duplicate && self.is_in_flight(delivery))
            }
        });
    }

    fn is_in_flight(&self, Delivery { id, digest }: Delivery) -> bool {
        let recent = || self.deliveries.iter().rev().take(IN_FLIGHT);
        if self.deliveries.back().is_some_and(|last| last.id.is_none()) {
            return recent().any(|earlier| earlier.id.is_none() && earlier.digest == digest);
        }
        let mut uses = recent().filter(|earlier| earlier.id == id);
        if id == Some(0) || uses.next().is_none_or(|last| last.digest != digest) {
            return false;
        }
        // Some brokers use an identifier again as soon as it is free. Then it does not tell equal messages apart.
        let is_reused = uses.next().is_some();
        !is_reused || recent().filter(|earlier| earlier.digest == digest).count() == 1
    }

    fn extend(&mut self, later: Self) {
        if later.is_new_session {
            self.is_new_session = true;
            self.deliveries.iter_mut().for_each(|delivery| delivery.id = Some(0));
        }
        self.marks.extend(later.marks);
        self.deliveries.extend(later.deliveries);
        self.deliveries.drain(..self.deliveries.len().saturating_sub(REMEMBERED));
    }
}

pub(super) fn remember<'a>(memory: &mut Memory, batches: impl IntoIterator<Item = Batch<'a>>) {
    for Batch { source, entries, news, .. } in batches {
        memory.entry(source.into()).or_default().extend(Seen {
            marks: news.marks,
            deliveries: entries.iter().filter_map(|entry| entry.delivery).collect(),
            is_new_session: news.is_new_session,
        });
    }
}

/// A frame of the file `seen`: what the log's files up to this one add to the frames before it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Summary {
    pub file: u64,
    pub memory: Memory,
}

/// The file `seen`, which has what is left to remember of the log's files that have gone.
pub(super) struct SeenFile {
    path: PathBuf,
    file: FrameFile,
    /// Its length when it was last rewritten.
    needed_bytes: u64,
    /// The last file of the log that it covers.
    covered: u64,
    /// Only these are remembered for long.
    sources: Vec<String>,
}

impl SeenFile {
    pub fn open(path: &Path, sources: Vec<String>) -> Result<(Self, Summary)> {
        let all = load(path)?;
        let file = FrameFile::open(path)?;
        Ok((Self { path: path.into(), file, needed_bytes: 0, covered: all.file, sources }, all))
    }

    /// Notes a source of which the log has nothing.
    pub fn introduce(&mut self, source: &str, news: &News) -> Result<()> {
        let memory = Memory::from([(source.into(), Seen { marks: news.marks.clone(), ..Seen::default() })]);
        self.file.append(&frames::frame(&Summary { file: self.covered, memory }))
    }

    /// Takes in a file of the log, once.
    pub fn add(&mut self, number: u64, batches: Vec<Batch>) -> Result<()> {
        let mut memory = Memory::new();
        remember(&mut memory, batches);
        memory.retain(|source, seen| {
            let is_news = seen.is_new_session || !seen.marks.is_empty() || !seen.deliveries.is_empty();
            is_news && self.sources.contains(source)
        });
        if number > self.covered && !memory.is_empty() {
            self.file.append(&frames::frame(&Summary { file: number, memory }))?;
            self.covered = number;
        }
        Ok(())
    }

    pub fn rewrite_if_due(&mut self) -> Result<()> {
        if self.file.length <= 2 * self.needed_bytes + SLACK_BYTES {
            return Ok(());
        }
        let mut all = load(&self.path)?;
        all.memory.retain(|source, _| self.sources.contains(source));
        let outcome = frames::replace(&self.path, &all);
        self.file = FrameFile::open(&self.path)?;
        self.needed_bytes = self.file.length;
        outcome
    }
}

fn load(path: &Path) -> Result<Summary> {
    let mut all = Summary::default();
    for Summary { file, memory } in frames::read::<_, format_1::Summaries>(&frames::bytes_of(path)?).values {
        all.file = all.file.max(file);
        for (source, seen) in memory {
            all.memory.entry(source).or_default().extend(seen);
        }
    }
    Ok(all)
}
