//! Lists of segments and of streams' numbers, as steps that compress well.

use serde::{Deserialize, Serialize};

use crate::{RecordId, Segment, StreamId};

/// A segment as steps from the one before, so that those of a wide commit look alike and compress away.
#[derive(Serialize, Deserialize)]
pub(super) struct SegmentEntry {
    stream_step: i64,
    track: u8,
    record_step: i64,
    /// From the end of the previous segment if that is in the same record, and otherwise from 0.
    offset_step: i64,
    items: u64,
    second_steps: Option<(i64, i64)>,
}

/// Where the previous segment left off.
#[derive(Default)]
struct Cursor {
    stream: i64,
    record: i64,
    offset: i64,
    seconds: (i64, i64),
}

/// Moves `last` to `value`, and returns the step.
pub(super) fn step_to(last: &mut i64, value: i64) -> i64 {
    value.wrapping_sub(std::mem::replace(last, value))
}

/// Moves `last` by `step`, and returns where that leads.
pub(super) fn step_by(last: &mut i64, step: i64) -> i64 {
    *last = last.wrapping_add(step);
    *last
}

impl Cursor {
    fn offset(&mut self, record_step: i64) -> &mut i64 {
        if record_step != 0 {
            self.offset = 0;
        }
        &mut self.offset
    }

    fn pack(&mut self, stream: StreamId, segment: &Segment) -> SegmentEntry {
        let record_step = step_to(&mut self.record, segment.record.0 as i64);
        let offset_step = step_to(self.offset(record_step), segment.offset as i64);
        step_by(&mut self.offset, segment.items as i64);
        let (first, last) = &mut self.seconds;
        SegmentEntry {
            stream_step: step_to(&mut self.stream, stream.0 as i64),
            track: segment.track,
            record_step,
            offset_step,
            items: segment.items,
            second_steps: segment.seconds.map(|(from, to)| (step_to(first, from), step_to(last, to))),
        }
    }

    fn unpack(&mut self, entry: &SegmentEntry) -> (StreamId, Segment) {
        let offset = step_by(self.offset(entry.record_step), entry.offset_step) as u64;
        step_by(&mut self.offset, entry.items as i64);
        let (first, last) = &mut self.seconds;
        let segment = Segment {
            track: entry.track,
            record: RecordId(step_by(&mut self.record, entry.record_step) as u64),
            offset,
            items: entry.items,
            seconds: entry.second_steps.map(|(from, to)| (step_by(first, from), step_by(last, to))),
        };
        (StreamId(step_by(&mut self.stream, entry.stream_step) as usize), segment)
    }
}

pub(super) fn to_steps<T: Copy>(items: &[(StreamId, T)]) -> Vec<(i64, T)> {
    let mut last = 0;
    items.iter().map(|(stream, item)| (step_to(&mut last, stream.0 as i64), *item)).collect()
}

pub(super) fn from_steps<T>(items: Vec<(i64, T)>) -> Vec<(StreamId, T)> {
    let mut last = 0;
    items.into_iter().map(|(step, item)| (StreamId(step_by(&mut last, step) as usize), item)).collect()
}

pub(super) fn to_numbers(streams: &[StreamId]) -> Vec<usize> {
    streams.iter().map(|stream| stream.0).collect()
}

pub(super) fn from_numbers(numbers: Vec<usize>) -> Vec<StreamId> {
    numbers.into_iter().map(StreamId).collect()
}

pub(super) fn to_entries(segments: &[(StreamId, Segment)]) -> Vec<SegmentEntry> {
    let mut cursor = Cursor::default();
    segments.iter().map(|(stream, segment)| cursor.pack(*stream, segment)).collect()
}

pub(super) fn from_entries(entries: &[SegmentEntry]) -> Vec<(StreamId, Segment)> {
    let mut cursor = Cursor::default();
    entries.iter().map(|entry| cursor.unpack(entry)).collect()
}
