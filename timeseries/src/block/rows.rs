//! A block's rows, found by the offsets that they were written at.

use std::ops::Range;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;

use super::stored::Stored;
use crate::Result;
use crate::error::ensure;

/// The rows of one block. A redacted block lacks some.
pub struct BlockRows {
    rows: RecordBatch,
    /// For each purged part: the offsets at which it starts and ends, and the number of purged rows up to its end.
    gaps: Vec<(u64, u64, u64)>,
    is_shared: bool,
}

impl BlockRows {
    pub(super) fn new(rows: RecordBatch, block: &Stored) -> Self {
        let mut gaps = Vec::new();
        let mut purged = 0;
        for (part, offsets) in block.offsets().enumerate() {
            if block.purged_rows(part) > 0 {
                purged += offsets.end - offsets.start;
                gaps.push((offsets.start, offsets.end, purged));
            }
        }
        Self { rows, gaps, is_shared: block.parts.len() > 1 }
    }

    /// Whether it has the rows of several streams.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Those that it still has.
    pub fn into_batch(self) -> RecordBatch {
        self.rows
    }

    /// So many rows from an offset on. Those that were [purged](Self::purged) have no values.
    pub fn slice(&self, offset: u64, length: u64) -> Result<RecordBatch> {
        let (first, purged) = (self.place(offset), self.purged(offset, length));
        let present = length - purged.iter().map(|rows| rows.len() as u64).sum::<u64>();
        ensure(first.saturating_add(present) <= self.rows.num_rows() as u64, "it has too few rows")?;
        let rows = self.rows.slice(first as usize, present as usize);
        if purged.is_empty() {
            return Ok(rows);
        }
        let mut is_present = vec![true; length as usize];
        purged.into_iter().for_each(|rows| is_present[rows].fill(false));
        let mut next = 0..;
        let places: UInt32Array =
            is_present.into_iter().map(|is| if is { next.next() } else { None }).collect();
        Ok(take_record_batch(&rows, &places)?)
    }

    /// Which of those rows were purged, counted from the offset.
    pub fn purged(&self, offset: u64, length: u64) -> Vec<Range<usize>> {
        let end = offset.saturating_add(length);
        let after = &self.gaps[self.gaps.partition_point(|(_, stop, _)| *stop <= offset)..];
        let among = after.iter().take_while(|(start, ..)| length > 0 && *start < end);
        among
            .map(|(start, stop, _)| {
                (offset.max(*start) - offset) as usize..(end.min(*stop) - offset) as usize
            })
            .collect()
    }

    /// How many rows the block still has before an offset.
    pub fn place(&self, offset: u64) -> u64 {
        let before = self.gaps[..self.gaps.partition_point(|(start, ..)| *start < offset)].last();
        before.map_or(offset, |(_, stop, purged)| offset.max(*stop) - purged)
    }
}
