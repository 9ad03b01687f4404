//! Reading a stream's entries: all or a range of times, as stored or as they were.

use std::collections::HashMap;
use std::sync::Arc;

use ripplestream_cells::{Time, TimeUnit};
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Chain, RecordId, Segment, Stream};
use serde::de::DeserializeOwned;
use similarity_core::Id;

use super::block::{Block, Originals, SECOND, decode, decode_item, unpack};
use super::{Entry, check_name};
use crate::exact::{Layered, layered};

/// No zone is further than this from UTC.
const WIDEST_OFFSET: i64 = 86_400;

/// Which entries to read. The default is all, as they are stored.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct Selection {
    /// Leaves out what comes before this time: ISO 8601, or seconds since 1970. A time without an offset is on each
    /// item's own clock. An item without a time is in no range.
    pub from: Option<String>,
    /// Leaves out what comes at or after this time.
    pub to: Option<String>,
    /// The items as they were written. Reading fails where the exact layer for them is not in the store.
    pub exact: bool,
}

/// An item's bytes. All the links to one representative share them.
pub(super) type Encoded = Arc<[u8]>;

/// Reads the entries of a stream, or of the part of one that a `Follower` gives, in the order they were written.
///
/// Only the blocks that overlap the time range are decoded.
pub fn read_entries<T: DeserializeOwned>(
    stream: Stream,
    kind: &str,
    selection: &Selection,
) -> Result<impl Iterator<Item = Result<Entry<T>>> + use<T>> {
    check_name(kind)?;
    stream.require_kind(kind)?;
    let stream = stream.with_remnants();
    let range = TimeRange::new(&stream, selection.from.as_deref(), selection.to.as_deref())?;
    let is_exact = selection.exact;
    let encoded = range.segments(&stream)?.into_iter().flat_map(move |layered| {
        match read_segment(&stream, &layered, range, is_exact) {
            Ok(entries) => entries.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }
    });
    Ok(encoded.map(|entry| entry.and_then(|entry| Ok(entry.holding(decode_item(&entry.item)?)))))
}

/// The records of the exact layer that a time range takes.
pub(super) fn exact_records(stream: &Stream, from: Option<&str>, to: Option<&str>) -> Result<Vec<RecordId>> {
    let segments = TimeRange::new(stream, from, to)?.segments(stream)?;
    Ok(segments.iter().flat_map(|layered| &layered.exact).map(|segment| segment.record).collect())
}

/// A segment's entries, each link with its representative's bytes.
pub(super) fn stored(chain: &Chain, segment: &Segment) -> Result<Vec<Entry<Encoded>>> {
    Ok(remaining(chain, segment)?.into_iter().flatten().collect())
}

/// As [`stored`], with `None` for each link into a lost block.
fn remaining(chain: &Chain, segment: &Segment) -> Result<Vec<Option<Entry<Encoded>>>> {
    let block = Block::read(chain, segment.record)?;
    let representatives = representatives(chain, segment.record, &block)?;
    let is_remnant = sound_sources(chain, segment.record)?.len() < chain.record(segment.record)?.needs.len();
    let sources =
        block.targets().zip(block.items.first..block.end()).map(|(target, own)| target.unwrap_or(own));
    let entries =
        sources.zip(&block.labels).skip(segment.offset as usize).map(|(source, label)| match representatives
            .get(&source)
        {
            None if !is_remnant => Err(chain.undecodable(segment.record, "a link leads nowhere").into()),
            found => Ok(found.map(|item| label.holding(item.clone()))),
        });
    entries.collect()
}

/// The blocks that one links into, but for those that are lost.
fn sound_sources(chain: &Chain, record: RecordId) -> Result<Vec<RecordId>> {
    let mut sound = Vec::new();
    for &need in &chain.record(record)?.needs {
        if !chain.is_lost(need)? {
            sound.push(need);
        }
    }
    Ok(sound)
}

/// Those that a block keeps, and those of the blocks that it links into.
pub(super) fn representatives(
    chain: &Chain,
    record: RecordId,
    block: &Block,
) -> Result<HashMap<Id, Encoded>> {
    let needed = sound_sources(chain, record)?
        .into_iter()
        .map(|id| Block::read(chain, id))
        .collect::<Result<Vec<_>>>()?;
    let all = needed.iter().chain([block]).flat_map(Block::representatives);
    Ok(all.map(|(position, bytes)| (position, bytes[..].into())).collect())
}

fn read_segment(
    stream: &Stream,
    layered: &Layered,
    range: TimeRange,
    is_exact: bool,
) -> Result<Vec<Entry<Encoded>>> {
    let chain = stream.chain();
    let mut entries = remaining(chain, &layered.view)?;
    if is_exact && layered.needs_exact(stream)? {
        // Segments that are lost are left out of a stream, so what follows one of the view may belong to another.
        let own = RecordId(layered.view.record.0 + 1);
        if layered.exact.iter().all(|segment| segment.record != own) {
            return Err(Error::Data("some of those originals were lost to damage, or never kept".into()));
        }
        let originals: Originals = decode(chain, own, &unpack(chain, own)?)?;
        for (entry, original) in
            entries.iter_mut().zip(originals.into_iter().skip(layered.view.offset as usize))
        {
            if let Some((entry, original)) = entry.as_mut().zip(original) {
                entry.item = original.into();
            }
        }
    }
    let mut inside = Vec::new();
    for entry in entries.into_iter().flatten() {
        if range.contains(entry.time)? {
            inside.push(entry);
        }
    }
    Ok(inside)
}

#[derive(Clone, Copy)]
struct TimeRange {
    from: Option<Time>,
    to: Option<Time>,
}

impl TimeRange {
    fn new(stream: &Stream, from: Option<&str>, to: Option<&str>) -> Result<Self> {
        let range = Self { from: from.map(parse_time).transpose()?, to: to.map(parse_time).transpose()? };
        if !range.is_all() && stream.items() > 0 && stream.seconds(0).is_none() {
            return Err(Error::Usage("the stream's items have no times, so it has no time range".into()));
        }
        let ends = range.from.zip(range.to).filter(|(from, to)| from.offset.is_some() == to.offset.is_some());
        if ends.is_some_and(|(from, to)| from.nanoseconds > to.nanoseconds) {
            return Err(Error::Usage("the time range ends before it starts".into()));
        }
        Ok(range)
    }

    fn is_all(self) -> bool {
        self.from.is_none() && self.to.is_none()
    }

    /// The segments that may have items in it.
    fn segments(self, stream: &Stream) -> Result<Vec<Layered>> {
        if self.is_all() {
            return layered(stream, 0, |_| true);
        }
        let slack = |end: Time| if end.offset.is_some() { 0 } else { WIDEST_OFFSET };
        let first = self.from.map_or(i64::MIN, |from| from.nanoseconds.div_euclid(SECOND) - slack(from));
        let last = self.to.map_or(i64::MAX, |to| to.nanoseconds.div_euclid(SECOND) + slack(to));
        let overlaps =
            |segment: &Segment| segment.seconds.is_some_and(|(least, most)| least <= last && most >= first);
        layered(&stream.around(first..=last), 0, overlaps)
    }

    fn contains(self, time: Option<Time>) -> Result<bool> {
        let Some(time) = time else { return Ok(self.is_all()) };
        let is_before = |end: Time| match (end.offset, time.offset) {
            (Some(_), None) => {
                Err(Error::Usage(format!("{end} has a zone, and times such as {time} have none")))
            }
            (None, Some(east)) => {
                Ok(time.nanoseconds.saturating_add(i64::from(east) * SECOND) < end.nanoseconds)
            }
            _ => Ok(time.nanoseconds < end.nanoseconds),
        };
        Ok(!self.from.map_or(Ok(false), is_before)? && self.to.map_or(Ok(true), is_before)?)
    }
}

/// Reads ISO 8601, or seconds since 1970.
pub fn parse_time(text: &str) -> Result<Time> {
    Time::from_json(text.trim(), Some(TimeUnit::Seconds)).or_else(|_| text.parse()).map_err(|_| {
        Error::Usage(format!(
            "{text:?} is not a time; write it as 2026-01-31T08:00:00, or as seconds since 1970"
        ))
    })
}
