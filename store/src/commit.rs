use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::files::PackId;
use crate::files::pack::Pack;
use crate::files::seal::Digest;
use crate::{Input, Layer, Record, RecordId, Segment, StreamId};

/// What became visible at once. Where compaction has folded small commits, one stands for a run of them.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub(crate) number: u64,
    /// The first of the commits that it stands for, if it is from a fold.
    pub(crate) folded_from: Option<u64>,
    pub(crate) is_format_1: bool,
    /// The previous commit's digest. In the first commit it is random: the writer's identity.
    pub(crate) parent: Digest,
    pub(crate) digest: Digest,
    pub(crate) unix_seconds: u64,
    /// The name and kind of each new stream.
    pub(crate) streams: Vec<(String, String)>,
    pub(crate) packs: Vec<(Layer, Pack)>,
    /// The place of the pack that is squeezed, if one is.
    pub(crate) squeezed: Option<usize>,
    pub(crate) records: Vec<Arc<Record>>,
    pub(crate) segments: Vec<(StreamId, Segment)>,
    /// Whether the segments are in order of their streams, as they are once the commit is made.
    pub(crate) is_sorted: bool,
    pub(crate) inputs: Vec<(StreamId, Input)>,
    /// The streams that remember only so many of their earlier inputs from here on.
    pub(crate) kept_inputs: Vec<(StreamId, usize)>,
    pub(crate) pins: Vec<(StreamId, (u8, RecordId))>,
    pub(crate) memos: Vec<(String, Vec<u8>)>,
    /// The streams that end here in every copy.
    pub(crate) removed_streams: Vec<StreamId>,
    /// The streams that the writer has removed from its own copy. Other copies keep what they have of them.
    pub(crate) retired_streams: Vec<StreamId>,
    pub(crate) dropped_packs: Vec<PackId>,
    pub(crate) recap: Option<Recap>,
    /// Whether segments that this copy cannot read have been left out.
    pub(crate) has_holes: bool,
}

/// What the commit before did that all later ones depend on, said again in case that commit is lost.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recap {
    /// How many streams the chain had had before it.
    pub streams_before: usize,
    pub streams: Vec<(String, String)>,
    pub pins: Vec<(StreamId, (u8, RecordId))>,
    pub removed_streams: Vec<StreamId>,
    pub retired_streams: Vec<StreamId>,
    /// Each record that it pinned and that needs no other, with a copy of it in this commit.
    pub spares: Vec<(RecordId, RecordId)>,
}

impl Commit {
    /// Its place in its chain, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The commits that it stands for. They end with its [`number`](Self::number).
    pub fn numbers(&self) -> RangeInclusive<u64> {
        self.folded_from.unwrap_or(self.number)..=self.number
    }

    /// Whether it is from a fold.
    pub fn is_folded(&self) -> bool {
        self.folded_from.is_some()
    }

    /// Whether it is the next after a commit with this digest, as far as a fold can tell.
    pub(crate) fn follows(&self, digest: Digest) -> bool {
        self.parent == digest || (self.is_folded() && [self.parent, digest].contains(&Digest::default()))
    }

    /// When it was made, in seconds since 1970 by its writer's clock.
    pub fn unix_seconds(&self) -> u64 {
        self.unix_seconds
    }

    /// What it appended. Each stream's segments are in order.
    pub fn segments(&self) -> &[(StreamId, Segment)] {
        &self.segments
    }

    /// Where its items came from.
    pub fn inputs(&self) -> &[(StreamId, Input)] {
        &self.inputs
    }

    /// Whether it appended more than its [`segments`](Self::segments), which this copy has lost or never had.
    pub fn has_holes(&self) -> bool {
        self.has_holes
    }

    pub(crate) fn spares(&self) -> &[(RecordId, RecordId)] {
        self.recap.as_ref().map_or(&[], |recap| &recap.spares)
    }

    /// Whether one of its records is among those that are `needed`, or is the spare of one.
    pub(crate) fn is_of_use(&self, id: RecordId, needed: &BTreeSet<RecordId>) -> bool {
        needed.contains(&id)
            || self.spares().iter().any(|(original, spare)| *spare == id && needed.contains(original))
    }

    /// The records in one of its packs.
    pub(crate) fn records_in(&self, pack: usize) -> impl Iterator<Item = RecordId> {
        let is_inside = move |index: &usize| self.records[*index].place.is_some_and(|(own, _)| own == pack);
        (0..self.records.len()).filter(is_inside).filter_map(|index| RecordId::new(self.number, index))
    }

    /// Their lengths.
    pub(crate) fn lengths_in(&self, pack: usize) -> impl Iterator<Item = u64> {
        self.records_in(pack).map(|id| self.records[id.index()].length)
    }

    /// The streams that it gave items of a record.
    pub(crate) fn streams_in(&self, id: RecordId) -> impl Iterator<Item = StreamId> {
        self.segments.iter().filter(move |(_, segment)| segment.record == id).map(|(stream, _)| *stream)
    }

    pub(crate) fn sort(&mut self) {
        // Sorting takes as much memory again, even where there is nothing to do.
        if !self.segments.is_sorted_by_key(|(stream, _)| *stream) {
            self.segments.sort_by_key(|(stream, _)| *stream);
        }
        self.is_sorted = true;
        self.segments.shrink_to_fit();
        self.inputs.shrink_to_fit();
    }

    pub(crate) fn segments_of(&self, stream: StreamId) -> impl Iterator<Item = Segment> {
        let mut all = &self.segments[..];
        if self.is_sorted {
            all = &all[all.partition_point(|(other, _)| *other < stream)..];
            all = &all[..all.partition_point(|(other, _)| *other == stream)];
        }
        all.iter().filter(move |(other, _)| *other == stream).map(|(_, segment)| *segment)
    }

    /// A measure of the memory that it takes.
    pub(crate) fn weight(&self) -> usize {
        let records = self.records.iter().map(|record| 128 + 8 * record.needs.len() + record.note.len());
        512 + size_of_val(&self.segments[..]) + size_of_val(&self.inputs[..]) + records.sum::<usize>()
    }
}
