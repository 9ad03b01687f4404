use std::sync::Arc;

use crate::files::PackId;
use crate::files::pack::Pack;
use crate::files::seal::Digest;
use crate::{Input, Layer, Record, RecordId, Segment, StreamId};

/// What became visible at once.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub(crate) number: u64,
    /// The previous commit's digest. In the first commit it is random: the writer's identity.
    pub(crate) parent: Digest,
    pub(crate) digest: Digest,
    pub(crate) unix_seconds: u64,
    /// The name and kind of each new stream.
    pub(crate) streams: Vec<(String, String)>,
    pub(crate) packs: Vec<(Layer, Pack)>,
    pub(crate) records: Vec<Arc<Record>>,
    pub(crate) segments: Vec<(StreamId, Segment)>,
    /// Whether the segments are in order of their streams, as they are once the commit is made.
    pub(crate) is_sorted: bool,
    pub(crate) inputs: Vec<(StreamId, Input)>,
    pub(crate) pins: Vec<(StreamId, (u8, RecordId))>,
    pub(crate) memos: Vec<(String, Vec<u8>)>,
    pub(crate) removed_streams: Vec<StreamId>,
    pub(crate) dropped_packs: Vec<PackId>,
}

impl Commit {
    /// Its place in its chain, from 1.
    pub fn number(&self) -> u64 {
        self.number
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

    pub(crate) fn sort(&mut self) {
        self.segments.sort_by_key(|(stream, _)| *stream);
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
