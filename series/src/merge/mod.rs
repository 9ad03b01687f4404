//! Writing each row once: new rows are compared with those that their stream has for the same times.

mod edits;
mod held;
mod stream;
mod tombstones;

use std::collections::BTreeMap;
use std::str::FromStr;

use arrow_array::RecordBatch;
use ripplestream_errors::{Error, Result};
use ripplestream_store::Observer;
use ripplestream_streams::Merged;
use ripplestream_streams::text::count;

use self::stream::Merge;
use super::correction::delete::approximate;
use super::writer::{Target, Writer, size};

/// New rows are compared in pieces of about this many bytes, for each of which the stored blocks are decoded once.
const PENDING_BYTES: usize = 64 << 20;

/// What becomes of a row that has the time of a stored one, and other values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnConflict {
    /// Its values take the place of the stored ones.
    Replace,
    /// The stored row stays, and the new one is left out.
    Keep,
    /// The stream gets both.
    Append,
}

impl FromStr for OnConflict {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "replace" => Ok(Self::Replace),
            "keep" => Ok(Self::Keep),
            "append" => Ok(Self::Append),
            _ => Err(Error::Usage(format!(
                "{name:?} does not settle a conflict; choose replace, keep or append"
            ))),
        }
    }
}

/// What has become of the rows that were not simply new.
#[derive(Default)]
pub(crate) struct Counts {
    held: u64,
    deleted: u64,
    cleared: u64,
    filled: u64,
    replaced: u64,
    left_out: u64,
    doubled: u64,
    joined: u64,
    completed: u64,
    unchecked: u64,
    approximate_periods: u64,
}

impl Counts {
    /// Tells the user, and returns the figures.
    pub fn tell(&self, observer: &dyn Observer) -> Merged {
        let refill = "give --refill to store them";
        let notices = [
            (self.held, "skipped {} that the store holds already".to_owned()),
            (self.deleted, format!("skipped {{}} of times that were deleted; {refill}")),
            (
                self.cleared,
                format!("left out values of {{}}, in columns that were deleted for those times; {refill}"),
            ),
            (self.filled, "filled in other columns of {} that the store had".into()),
            (self.replaced, "replaced values of {}".into()),
            (self.left_out, "left out {} in conflict with stored ones".into()),
            (self.doubled, "added {} in conflict with stored ones, and kept both".into()),
            (
                self.joined,
                "added {} with other values beside stored ones, since many rows share each time".into(),
            ),
            (self.completed, "completed {} that had been cut off".into()),
            (
                self.unchecked,
                "added {} of times that this copy has pruned, so repeats among those were not found".into(),
            ),
        ];
        for (rows, notice) in notices.into_iter().filter(|(rows, _)| *rows > 0) {
            observer.tell(&notice.replace("{}", &count(rows, "row")));
        }
        if self.approximate_periods > 0 {
            observer.tell(&approximate(self.approximate_periods));
        }
        Merged {
            skipped: self.held + self.deleted + self.left_out,
            conflicts: self.replaced + self.left_out + self.doubled,
            corrected: self.filled + self.replaced + self.completed,
        }
    }
}

/// Merges inputs, one after the other, into streams that a writer has open.
pub(crate) struct Merger<'c> {
    counts: &'c mut Counts,
    streams: BTreeMap<Target, Merge>,
    pending_bytes: usize,
    /// Whether no input comes after this one, so that nothing will be compared with its rows.
    pub is_last_input: bool,
}

impl<'c> Merger<'c> {
    pub fn new(counts: &'c mut Counts) -> Self {
        Self { counts, streams: BTreeMap::new(), pending_bytes: 0, is_last_input: true }
    }

    /// Takes more rows of the input. Without times, all are new.
    pub fn push(&mut self, writer: &mut Writer, target: Target, rows: &RecordBatch) -> Result<()> {
        let merge = Merge::among(&mut self.streams, writer, target)?;
        if merge.offer(writer, rows, self.is_last_input)? {
            self.pending_bytes += size(rows) + 128 * rows.num_columns();
        }
        if self.pending_bytes > PENDING_BYTES {
            self.pending_bytes = 0;
            self.streams.values_mut().try_for_each(|merge| merge.settle(writer, self.counts))?;
        }
        Ok(())
    }

    /// Takes the input's first new row, which an earlier one ended with before it was whole. `was_last` says that the
    /// stream has had no row since.
    pub fn complete(
        &mut self,
        writer: &mut Writer,
        target: Target,
        row: &RecordBatch,
        was_last: bool,
    ) -> Result<()> {
        Merge::among(&mut self.streams, writer, target)?.complete(writer, row, was_last, self.counts)
    }

    /// Says that the input has no more rows.
    pub fn end_input(&mut self, writer: &mut Writer) -> Result<()> {
        self.pending_bytes = 0;
        self.streams.values_mut().try_for_each(|merge| merge.settle(writer, self.counts))?;
        let may_be_old = !writer.options.refill && !self.streams.values().any(Merge::has_news);
        if let Some(stream) = self.streams.values().find_map(Merge::doubter).filter(|_| may_be_old) {
            return Err(Error::Data(format!(
                "stream {:?} may have had these rows: this copy has pruned their times, and remembers only its last \
                 files; if they are new, give --refill",
                stream.name()
            )));
        }
        self.streams.values_mut().try_for_each(|merge| merge.end_input(writer, self.counts))
    }
}
