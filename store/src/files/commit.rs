//! Commit files: a [`Commit`] as steps that compress well.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::pack::{self, Pack};
use super::seal::{Digest, Sealed};
use super::steps::{
    SegmentEntry, from_entries, from_numbers, from_steps, step_by, step_to, to_entries, to_numbers, to_steps,
};
use super::{Name, PackId};
use crate::commit::Recap;
use crate::{Commit, Error, Input, Layer, MAX_RECORD_BYTES, Record, RecordId, Result};

#[derive(Serialize, Deserialize)]
struct Body {
    number: u64,
    parent: Digest,
    unix_seconds: u64,
    streams: Vec<(String, String)>,
    packs: Vec<(Layer, Pack)>,
    records: Vec<RecordEntry>,
    segments: Vec<SegmentEntry>,
    /// Each after the step from the previous one's stream number, as are the pins.
    inputs: Vec<(i64, Input)>,
    pins: Vec<(i64, (u8, RecordId))>,
    memos: Vec<(String, Vec<u8>)>,
    removed_streams: Vec<usize>,
    dropped_packs: Vec<PackId>,
    additions: Option<Additions>,
}

/// What format 2 adds.
#[derive(Default, Serialize, Deserialize)]
struct Additions {
    retired_streams: Vec<usize>,
    recap: Option<RecapEntry>,
    kept_inputs: Vec<(i64, usize)>,
    squeezed: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct RecapEntry {
    streams_before: usize,
    streams: Vec<(String, String)>,
    pins: Vec<(i64, (u8, RecordId))>,
    removed_streams: Vec<usize>,
    retired_streams: Vec<usize>,
    spares: Vec<(RecordId, RecordId)>,
}

impl Sealed for Body {
    const MAGIC: &[u8; 4] = b"RPLC";

    fn has_additions(&self) -> bool {
        self.additions.is_some()
    }
}

impl From<&Recap> for RecapEntry {
    fn from(recap: &Recap) -> Self {
        Self {
            streams_before: recap.streams_before,
            streams: recap.streams.clone(),
            pins: to_steps(&recap.pins),
            removed_streams: to_numbers(&recap.removed_streams),
            retired_streams: to_numbers(&recap.retired_streams),
            spares: recap.spares.clone(),
        }
    }
}

impl From<RecapEntry> for Recap {
    fn from(entry: RecapEntry) -> Self {
        Self {
            streams_before: entry.streams_before,
            streams: entry.streams,
            pins: from_steps(entry.pins),
            removed_streams: from_numbers(entry.removed_streams),
            retired_streams: from_numbers(entry.retired_streams),
            spares: entry.spares,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct RecordEntry {
    pack: usize,
    role: u8,
    length: u64,
    /// Each from the one before. The first is from the last such first need, or in format 1 from 0.
    need_steps: Vec<i64>,
    note: Vec<u8>,
}

/// The number of the commit that these bytes are, if they are one.
pub(crate) fn number_of(bytes: &[u8]) -> Option<u64> {
    Body::unseal(Path::new(""), bytes).ok().map(|(body, _)| body.number)
}

impl Commit {
    /// The bytes of the file at `path`. It also sets the digest.
    pub(crate) fn encode(&mut self, path: &Path) -> Result<Vec<u8>> {
        let mut first_need = 0;
        let entry = |record: &Arc<Record>| {
            let mut last = first_need;
            first_need = record.needs.first().map_or(first_need, |need| need.0 as i64);
            RecordEntry {
                pack: record.place.map_or(0, |(pack, _)| pack),
                role: record.role,
                length: record.length,
                need_steps: record.needs.iter().map(|need| step_to(&mut last, need.0 as i64)).collect(),
                note: record.note.clone(),
            }
        };
        let body = Body {
            number: self.number,
            parent: self.parent,
            unix_seconds: self.unix_seconds,
            streams: self.streams.clone(),
            packs: self.packs.clone(),
            records: self.records.iter().map(entry).collect(),
            segments: to_entries(&self.segments),
            inputs: to_steps(&self.inputs),
            pins: to_steps(&self.pins),
            memos: self.memos.clone(),
            removed_streams: to_numbers(&self.removed_streams),
            dropped_packs: self.dropped_packs.clone(),
            additions: Some(Additions {
                retired_streams: to_numbers(&self.retired_streams),
                recap: self.recap.as_ref().map(RecapEntry::from),
                kept_inputs: to_steps(&self.kept_inputs),
                squeezed: self.squeezed,
            }),
        };
        let (bytes, digest) = body.seal(path)?;
        self.digest = digest;
        self.sort();
        Ok(bytes)
    }

    pub(crate) fn decode(path: &Path, number: u64, bytes: &[u8]) -> Result<Self> {
        let (body, digest) = Body::unseal(path, bytes)?;
        let is_format_1 = body.additions.is_none();
        let squeezed = body.additions.as_ref().and_then(|additions| additions.squeezed);
        let records = (body.number == number)
            .then(|| place_records(number, body.records, &body.packs, squeezed, is_format_1))
            .flatten();
        let additions = body.additions.unwrap_or_default();
        let mut commit = Self {
            number,
            folded_from: None,
            is_format_1,
            parent: body.parent,
            digest,
            unix_seconds: body.unix_seconds,
            streams: body.streams,
            packs: body.packs,
            squeezed,
            records: records.ok_or_else(|| Error::damaged(path, "is not a valid commit"))?,
            segments: from_entries(&body.segments),
            is_sorted: false,
            inputs: from_steps(body.inputs),
            kept_inputs: from_steps(additions.kept_inputs),
            pins: from_steps(body.pins),
            memos: body.memos,
            removed_streams: from_numbers(body.removed_streams),
            retired_streams: from_numbers(additions.retired_streams),
            dropped_packs: body.dropped_packs,
            recap: additions.recap.map(Recap::from),
            has_holes: false,
        };
        commit.sort();
        Ok(commit)
    }

    /// Each pack, with its file's name.
    pub(crate) fn named_packs(&self) -> impl Iterator<Item = (PackId, Name, &Pack)> {
        (0..self.packs.len()).map(|index| self.named_pack(index))
    }

    pub(crate) fn named_pack(&self, index: usize) -> (PackId, Name, &Pack) {
        let (layer, pack) = &self.packs[index];
        let id = PackId { layer: *layer, commit: self.number, index };
        (id, Name::Pack(id, pack.hash()), pack)
    }
}

/// The records, if they fill their packs and need only earlier ones.
fn place_records(
    commit: u64,
    entries: Vec<RecordEntry>,
    packs: &[(Layer, Pack)],
    squeezed: Option<usize>,
    is_format_1: bool,
) -> Option<Vec<Arc<Record>>> {
    let mut ends = vec![pack::HEADER.len() as u64; packs.len()];
    let mut first_need = 0;
    let record = |(index, RecordEntry { pack, role, length, need_steps, note })| {
        let (own, end, mut last) = (RecordId::new(commit, index)?, ends.get_mut(pack)?, first_need);
        let needs: Vec<_> =
            need_steps.into_iter().map(|step| RecordId(step_by(&mut last, step) as u64)).collect();
        first_need = needs.first().filter(|_| !is_format_1).map_or(first_need, |need| need.0 as i64);
        if length > MAX_RECORD_BYTES as u64 || needs.iter().any(|need| *need >= own) {
            return None;
        }
        let place = Some((pack, std::mem::replace(end, *end + length)));
        Some(Arc::new(Record { layer: packs[pack].0, role, length, needs, note, place }))
    };
    let records = entries.into_iter().enumerate().map(record).collect::<Option<_>>()?;
    let is_filled = |(place, (_, pack)): (usize, &(Layer, Pack))| {
        let fits = if squeezed == Some(place) {
            ends[place] <= pack::MOST_SQUEEZED
        } else {
            ends[place] == pack.length
        };
        fits && pack.is_consistent()
    };
    packs.iter().enumerate().all(is_filled).then_some(records)
}
