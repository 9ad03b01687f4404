//! Recognising messages that are on disk already.

use std::collections::{BTreeMap, HashSet, VecDeque};

use ripplestream_brokers::Message;
use serde::{Deserialize, Serialize};

use crate::message::{Clock, Reading};

/// How many of a source's latest digests are remembered. A broker has far fewer unacknowledged.
const WINDOW: usize = 50_000;

/// What a message is known by.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Identity {
    /// Of the topic and a payload that has its own time.
    Digest([u8; 8]),
    Position(Box<Position>),
}

/// As [`ripplestream_brokers::Position`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Position {
    log: String,
    offset: u64,
    newest: u64,
    stamp: i64,
}

/// What a [`Seen`] can be made again from: digests, oldest first, and marks.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Summary(Vec<[u8; 8]>, BTreeMap<String, (u64, i64)>);

impl Identity {
    /// A message with neither a position nor a time has none: the same again may be a new reading.
    pub fn of(message: &Message, clock: &Clock) -> Option<Self> {
        if let Some(it) = &message.position {
            let position =
                Position { log: it.log.clone(), offset: it.offset, newest: it.newest, stamp: it.stamp };
            return Some(Self::Position(Box::new(position)));
        }
        Reading::parse(&message.payload, clock).ok().filter(Reading::is_timed)?;
        let hash = blake3::Hasher::new()
            .update(message.topic.as_bytes())
            .update(&[0])
            .update(&message.payload)
            .finalize();
        hash.as_bytes().first_chunk().copied().map(Self::Digest)
    }
}

/// What one source has delivered.
#[derive(Default)]
pub(super) struct Seen {
    digests: HashSet<[u8; 8]>,
    oldest_first: VecDeque<[u8; 8]>,
    /// For each log, the last offset and the latest time.
    marks: BTreeMap<String, (u64, i64)>,
}

impl Seen {
    pub fn has(&self, identity: &Identity) -> bool {
        match identity {
            Identity::Digest(digest) => self.digests.contains(digest),
            // A log that was deleted and made again counts from the start. It is shorter, or its times are later.
            Identity::Position(it) => self
                .marks
                .get(&it.log)
                .is_some_and(|&(last, latest)| it.offset <= last && last <= it.newest && it.stamp <= latest),
        }
    }

    pub fn insert(&mut self, identity: Identity) {
        match identity {
            Identity::Digest(digest) if self.digests.insert(digest) => {
                if self.oldest_first.len() == WINDOW {
                    self.oldest_first.pop_front().map(|oldest| self.digests.remove(&oldest));
                }
                self.oldest_first.push_back(digest);
            }
            Identity::Digest(_) => {}
            Identity::Position(position) => {
                let Position { log, offset, stamp, .. } = *position;
                let mark = self.marks.entry(log).or_insert((offset, stamp));
                *mark = (offset, if offset > mark.0 { stamp.max(mark.1) } else { stamp });
            }
        }
    }

    pub fn summary(&self) -> Summary {
        Summary(self.oldest_first.iter().copied().collect(), self.marks.clone())
    }

    pub fn extend(&mut self, Summary(digests, marks): Summary) {
        digests.into_iter().for_each(|digest| self.insert(Identity::Digest(digest)));
        for (log, (offset, stamp)) in marks {
            self.insert(Identity::Position(Box::new(Position { log, offset, newest: offset, stamp })));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.digests.is_empty() && self.marks.is_empty()
    }
}
