//! The rows of one track on their way into blocks.

use std::collections::VecDeque;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{RecordId, Segment, StreamId};
use ripplestream_timeseries::Balance;
use ripplestream_timeseries::block::Slice;

use super::Period;
use super::replaced::Replaced;
use super::writer::Target;

/// One track of an open stream.
pub(super) struct Track {
    pub name: String,
    pub stream: StreamId,
    pub name_in_ledger: u64,
    pub number: u8,
    pub layout: RecordId,
    pub schema: SchemaRef,
    pub block_rows: usize,
    /// The number of rows, stored and waiting.
    pub rows: u64,
    pub waiting: VecDeque<RecordBatch>,
    pub waiting_rows: usize,
    /// Until there is a segment in this layout, even no rows are worth a block.
    pub has_layout: bool,
    pub summary: Option<(Period, Target)>,
    pub sentinels: Vec<f64>,
    /// What its rows leave to each column that has a bound, or nothing if totals need not hold.
    pub balances: Vec<Balance>,
    /// The number of columns that it had before this write.
    pub old_columns: usize,
    /// The segments that this write has appended.
    pub written: Vec<Segment>,
    /// What the stream held before, if it is being replaced and was not exact.
    pub replaced: Option<Box<Replaced>>,
}

impl Track {
    /// The number of rows that this write has added. The methods below count rows from the first of those.
    pub fn new_rows(&self) -> u64 {
        self.written.iter().map(|segment| segment.items).sum::<u64>() + self.waiting_rows as u64
    }

    /// Those rows, by the segments and the waiting batches that they are in.
    pub fn pieces(&self) -> Vec<Range<u64>> {
        let waiting = self.waiting.iter().map(|rows| rows.num_rows() as u64);
        let lengths = self.written.iter().map(|segment| segment.items).chain(waiting);
        lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end)).collect()
    }

    /// The segment of a row and its place in that, unless it is waiting.
    pub fn segment_of(&self, mut row: u64) -> Option<(Segment, u64)> {
        for segment in &self.written {
            if row < segment.items {
                return Some((*segment, row));
            }
            row -= segment.items;
        }
        None
    }

    /// Some rows of one waiting batch.
    pub fn waiting_among(&self, rows: &Range<u64>) -> RecordBatch {
        let mut start = (rows.start + self.waiting_rows as u64 - self.new_rows()) as usize;
        for batch in &self.waiting {
            if start < batch.num_rows() {
                return batch.slice(start, (rows.end - rows.start) as usize);
            }
            start -= batch.num_rows();
        }
        RecordBatch::new_empty(self.schema.clone())
    }

    /// Takes up to a block's worth of the waiting rows.
    pub fn take_slice(&mut self) -> Slice {
        let mut rows = Vec::with_capacity(self.waiting.len());
        let mut room = self.block_rows;
        while room > 0
            && let Some(batch) = self.waiting.pop_front()
        {
            let taken = batch.num_rows().min(room);
            if taken < batch.num_rows() {
                self.waiting.push_front(batch.slice(taken, batch.num_rows() - taken));
            }
            rows.push(if taken < batch.num_rows() { batch.slice(0, taken) } else { batch });
            room -= taken;
        }
        self.waiting_rows -= self.block_rows - room;
        self.waiting.shrink_to_fit();
        Slice { rows, balances: self.balances.clone() }
    }

    /// The errors that a slice which has just been taken brings from the stream that it replaces.
    pub fn carried_errors(&mut self, slice: &Slice, keeps_exact: bool) -> Result<Vec<(String, f64)>> {
        let Some(replaced) = &mut self.replaced else { return Ok(Vec::new()) };
        let is_all = self.rows == slice.length() as u64 && slice.length() < self.block_rows;
        let errors = replaced.errors_in(&concat_batches(&self.schema, &slice.rows)?, is_all)?;
        match errors.first().filter(|_| keeps_exact) {
            Some((column, _)) => Err(Error::Usage(format!(
                "column {column:?} has the values that stream {:?} stored within a bound, so --keep-exact has no \
                 originals to keep; read them with --exact, or remove the stream first if they are originals",
                self.name
            ))),
            None => Ok(errors),
        }
    }
}
