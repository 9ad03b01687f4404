//! The frames of format 1, and what they mean in the present one. Never change their fields.

use std::collections::BTreeMap;

use ripplestream_brokers::{Mark, News};
use serde::Deserialize;

use super::seen::{Delivery, Seen, Summary};

#[derive(Deserialize)]
pub(super) struct Batch<'a> {
    source: &'a str,
    entries: Vec<Entry<'a>>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    arrival: i64,
    topic: &'a str,
    key: Option<&'a [u8]>,
    payload: &'a [u8],
    identity: Option<Identity<'a>>,
}

#[derive(Deserialize)]
enum Identity<'a> {
    /// Of the topic and a payload that has its own time.
    Digest([u8; 8]),
    Position {
        log: &'a str,
        offset: u64,
        _newest: u64,
        stamp: i64,
    },
}

/// A frame of `seen`, by source.
#[derive(Deserialize)]
pub(super) struct Summaries(BTreeMap<String, SourceSummary>);

#[derive(Deserialize)]
struct SourceSummary {
    digests: Vec<[u8; 8]>,
    /// For each partition or stream, the last offset and the latest time.
    marks: BTreeMap<String, (u64, i64)>,
}

fn mark_after(offset: u64, stamp: i64) -> Mark {
    Mark { next: offset + 1, stamp: Some(stamp), fingerprint: None }
}

impl<'a> From<Batch<'a>> for super::Batch<'a> {
    fn from(batch: Batch<'a>) -> Self {
        let mut news = News::default();
        let mut entries = Vec::new();
        for Entry { arrival, topic, key, payload, identity } in batch.entries {
            let mut entry = super::Entry { arrival, topic, key, payload, ..Default::default() };
            match identity {
                Some(Identity::Digest(digest)) => entry.delivery = Some(Delivery { id: None, digest }),
                Some(Identity::Position { log, offset, stamp, .. }) => {
                    news.marks.insert(log.into(), mark_after(offset, stamp));
                }
                None => {}
            }
            entries.push(entry);
        }
        let time = entries.last().map_or(0, |last| last.arrival);
        Self { source: batch.source, time, entries, news }
    }
}

impl From<Summaries> for Summary {
    fn from(Summaries(sources): Summaries) -> Self {
        let seen = |SourceSummary { digests, marks }| Seen {
            marks: marks.into_iter().map(|(log, (offset, stamp))| (log, mark_after(offset, stamp))).collect(),
            deliveries: digests.into_iter().map(|digest| Delivery { id: Some(0), digest }).collect(),
            is_new_session: false,
        };
        Self {
            file: 0,
            memory: sources.into_iter().map(|(source, summary)| (source, seen(summary))).collect(),
        }
    }
}
