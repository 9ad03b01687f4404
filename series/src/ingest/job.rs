//! Writing the tables of one stream, or of one family of streams.

use std::collections::{BTreeMap, HashMap};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Input, Observer};
use ripplestream_streams::Mode;
use ripplestream_timeseries::table::Context;

use super::keys::{self, MAX_KEYS};
use super::surveyed::Surveyed;
use super::{Parsed, Run};
use crate::description::Description;
use crate::merge::{Counts, Merger};
use crate::writer::{Target, Writer};
use crate::{Period, about};

pub(super) struct Job<'a> {
    pub stream: &'a str,
    pub context: Context,
    pub schema: SchemaRef,
    /// What its tables say of themselves.
    pub description: Description,
    /// That of the summaries which the streams of earlier keys have.
    pub period: Option<Period>,
    pub shares: Vec<Share<'a>>,
}

/// A table, and what is new in it.
pub(super) struct Share<'a> {
    pub surveyed: &'a Surveyed<'a>,
    /// The number of its first rows that are stored already.
    pub held: u64,
    /// If the next was stored before its line was whole: whether that is the stream's last row.
    pub completes: Option<bool>,
}

/// A job that is under way.
struct Writing<'w, 't, 'a> {
    job: &'w Job<'w>,
    run: &'w Run<'w>,
    writer: &'w mut Writer<'t, 'a>,
    merger: Merger<'w>,
    targets: HashMap<String, Target>,
    /// The streams that the current table has rows for, each with the new rows that it had before.
    reached: BTreeMap<Target, u64>,
}

impl Job<'_> {
    pub fn write(
        &self,
        parsed: &mut impl Iterator<Item = Parsed>,
        writer: &mut Writer,
        (run, counts): (&Run, &mut Counts),
        observer: &dyn Observer,
    ) -> Result<()> {
        let (targets, reached) = Default::default();
        let mut writing = Writing { job: self, run, writer, merger: Merger::new(counts), targets, reached };
        for (place, share) in self.shares.iter().enumerate() {
            writing.merger.is_last_input = place + 1 == self.shares.len();
            writing.write(share, parsed, observer).map_err(about(share.surveyed.path))?;
        }
        let mut opened: Vec<Target> = writing.targets.into_values().collect();
        opened.sort();
        opened.into_iter().try_for_each(|target| writer.pause(target))
    }
}

impl Writing<'_, '_, '_> {
    fn write(
        &mut self,
        share: &Share,
        parsed: &mut impl Iterator<Item = Parsed>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let Share { surveyed, held, mut completes } = *share;
        if self.run.keys.is_empty() {
            self.open(self.job.stream.into())?;
        }
        let mut read = 0;
        while let Some(rows) = parsed.next().transpose()?.flatten() {
            let (old, before) = (held.saturating_sub(read).min(rows.num_rows() as u64) as usize, read);
            read += rows.num_rows() as u64;
            let mut new = rows.slice(old, rows.num_rows() - old);
            if let Some(was_last) = completes.take_if(|_| new.num_rows() > 0) {
                for (target, row) in self.split(new.slice(0, 1))? {
                    self.merger.complete(self.writer, target, &row, was_last)?;
                }
                new = new.slice(1, new.num_rows() - 1);
            }
            for (target, rows) in self.split(new)? {
                if self.run.again {
                    self.writer.push(target, &rows)
                } else {
                    self.merger.push(self.writer, target, &rows)
                }?;
            }
            observer.step(surveyed.bytes_in(read) - surveyed.bytes_in(before))?;
        }
        if read != surveyed.table.length() {
            return Err(Error::Data("it changed while it was being read".into()));
        }
        self.merger.end_input(self.writer)?;
        self.note_input(surveyed, held)
    }

    /// The rows of each stream.
    fn split(&mut self, rows: RecordBatch) -> Result<Vec<(Target, RecordBatch)>> {
        let stream = self.job.stream;
        if self.run.keys.is_empty() {
            return Ok(vec![(self.open(stream.into())?, rows)]);
        }
        let parts = keys::split(&rows, &self.run.keys)?.into_iter();
        parts.map(|(key, rows)| Ok((self.open(format!("{stream}/{key}"))?, rows))).collect()
    }

    fn open(&mut self, name: String) -> Result<Target> {
        let target = match self.targets.get(&name) {
            Some(&target) => target,
            None if self.targets.len() == MAX_KEYS => {
                return Err(Error::Data(format!(
                    "its key column passes the limit of {MAX_KEYS} different values"
                )));
            }
            None => {
                let target = self.writer.open(&name, Mode::Append, &self.job.schema, self.job.period)?;
                self.writer.describe(target, &self.job.description)?;
                self.targets.insert(name, target);
                target
            }
        };
        self.reached.entry(target).or_insert_with(|| self.writer.track(target).new_rows());
        Ok(target)
    }

    /// Notes the table in each stream that it has rows for, so that it is still known if one is removed.
    fn note_input(&mut self, surveyed: &Surveyed, held: u64) -> Result<()> {
        let (table, digest) = (&surveyed.table, |rows| surveyed.digest(rows, &self.job.schema));
        let (mut before, items) = (held, table.length());
        for (target, earlier) in std::mem::take(&mut self.reached) {
            // If the last line was still being written, the rows before it are what a longer file will share.
            if table.is_cut() {
                self.writer
                    .add_input(target, Input { bytes: 0, digest: digest(items - 1), items: items - 1 })?;
            }
            let rows = self.writer.track(target).new_rows() - earlier;
            let bytes = surveyed.bytes_in(before + rows) - surveyed.bytes_in(before);
            self.writer.add_input(target, Input { bytes, digest: digest(items), items })?;
            before += rows;
        }
        Ok(())
    }
}
