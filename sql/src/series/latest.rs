//! Leaving out the pieces that are too old to hold any of the latest rows.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use ripplestream_errors::Result;

use super::filter::{SECOND, Window, tick};

/// Which rows a query wants: so many with the greatest times, of all streams or of each.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Latest {
    /// The fleet's column of those times.
    pub time: usize,
    pub rows: usize,
    pub is_by_stream: bool,
    /// Rows count only if they have values in these columns.
    pub needed: Vec<usize>,
    /// Whether it wants nothing of the other rows, not even their number.
    pub is_all: bool,
}

/// The latest seconds of the rows that have been read and that count.
pub(super) struct Floors {
    latest: Latest,
    seconds: HashMap<usize, BinaryHeap<Reverse<i64>>>,
}

impl Floors {
    pub fn new(latest: Latest) -> Self {
        Self { latest, seconds: HashMap::new() }
    }

    /// The second before which no row of a member's can be among the latest.
    pub fn of(&self, member: usize) -> Option<i64> {
        let seconds =
            self.seconds.get(&self.group(member)).filter(|seconds| seconds.len() >= self.latest.rows)?;
        seconds.peek().map(|Reverse(second)| *second)
    }

    /// Takes note of some of a member's rows: their `times`, and their values in the columns that are needed.
    pub fn add(
        &mut self,
        member: usize,
        window: Option<Window>,
        times: &ArrayRef,
        needed: &[ArrayRef],
    ) -> Result<()> {
        let Some(tick) = tick(times.data_type()) else { return Ok(()) };
        let counts = cast(times, &DataType::Int64)?;
        let seconds = self.seconds.entry(self.group(member)).or_default();
        let mut floor = i128::MIN;
        for (row, count) in counts.as_primitive::<Int64Type>().iter().enumerate().rev() {
            let Some(time) = count.map(|count| i128::from(count) * tick).filter(|time| *time > floor) else {
                continue;
            };
            if window.is_none_or(|window| window.has(time))
                && needed.iter().all(|column| column.is_valid(row))
            {
                seconds.push(Reverse(time.div_euclid(SECOND) as i64));
                if seconds.len() > self.latest.rows
                    && let Some(Reverse(dropped)) = seconds.pop()
                {
                    floor = i128::from(dropped) * SECOND;
                }
            }
        }
        Ok(())
    }

    fn group(&self, member: usize) -> usize {
        if self.latest.is_by_stream { member } else { 0 }
    }
}
