//! A block's rows, found by the offsets that they were written at.

use arrow_array::RecordBatch;

use super::stored::Stored;
use crate::error::ensure;
use crate::{Error, Result};

/// The rows of one block. A redacted block lacks some.
pub struct BlockRows {
    rows: RecordBatch,
    /// For each purged part: the offsets at which it starts and ends, and the number of purged rows up to its end.
    gaps: Vec<(u64, u64, u64)>,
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
        Self { rows, gaps }
    }

    /// So many rows from an offset on. It fails if any of them was purged.
    pub fn slice(&self, offset: u64, length: u64) -> Result<RecordBatch> {
        Ok(self.rows.slice(self.place(offset, length)?, length as usize))
    }

    /// Where those rows start among the rows that the block still has.
    pub fn place(&self, offset: u64, length: u64) -> Result<usize> {
        let end = offset.checked_add(length).ok_or(Error::Corrupt("it has too few rows"))?;
        let (before, after) = self.gaps.split_at(self.gaps.partition_point(|(_, end, _)| *end <= offset));
        ensure(after.first().is_none_or(|(start, ..)| end <= *start), "those rows were purged")?;
        let purged = before.last().map_or(0, |(.., purged)| *purged);
        ensure(end - purged <= self.rows.num_rows() as u64, "it has too few rows")?;
        Ok((offset - purged) as usize)
    }
}
