//! Merging rows into one stream.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use arrow_array::{BooleanArray, RecordBatch, UInt32Array};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use arrow_select::take::take_record_batch;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{RecordId, Segment, Stream};
use ripplestream_timeseries::repeats::{Comparison, Verdict};
use ripplestream_timeseries::schema::{conform, time_column};
use ripplestream_timeseries::table::spell;

use super::edits::{Change, Edits};
use super::held::{Addition, Held, Place, Stretch};
use super::tombstones::without_deleted;
use super::{Counts, OnConflict};
use crate::ROWS;
use crate::correction::Corrections;
use crate::times::{self, Seconds, common};
use crate::writer::{Target, Writer};

pub(super) struct Merge {
    held: Held,
    edits: Edits,
    /// The rows of this input that wait for their comparison.
    pending: Vec<RecordBatch>,
    /// What this input has added so far.
    addition: Addition,
    /// Whether each held row stands for one of this input already, by the two halves of its place.
    claimed: HashMap<Option<RecordId>, Vec<bool>>,
    /// Whether this input has added rows of times that this copy has pruned.
    has_unchecked: bool,
}

/// Some new rows beside the held rows of their times.
struct Compared {
    comparison: Comparison,
    verdicts: Vec<Verdict>,
    stretches: Vec<Stretch>,
    /// For each held row of the comparison, its stretch and its row in that.
    origins: Vec<(u32, u32)>,
}

impl Compared {
    fn origin(&self, held: usize) -> (&Stretch, u64) {
        let (stretch, row) = self.origins[held];
        (&self.stretches[stretch as usize], row.into())
    }
}

impl Merge {
    /// That of a target, which is made if this is its first row.
    pub fn among<'m>(
        all: &'m mut BTreeMap<Target, Self>,
        writer: &Writer,
        target: Target,
    ) -> Result<&'m mut Self> {
        let vacant = match all.entry(target) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let before = writer.transaction.stream_before(writer.track(target).stream);
        let corrections = before.as_ref().map(Corrections::of).transpose()?.unwrap_or_default();
        Ok(vacant.insert(Self {
            held: Held { target, before, corrections, additions: Vec::new() },
            edits: Edits::default(),
            pending: Vec::new(),
            addition: Addition::default(),
            claimed: HashMap::new(),
            has_unchecked: false,
        }))
    }

    /// Returns whether the rows have to wait for a comparison. Otherwise they are appended.
    pub fn offer(&mut self, writer: &mut Writer, rows: &RecordBatch, is_last_input: bool) -> Result<bool> {
        let has_history = self.held.before.is_some() || !self.held.additions.is_empty();
        if !has_history && is_last_input {
            return writer.push(self.held.target, rows).map(|()| false);
        }
        let rows = conform(rows, &writer.track(self.held.target).schema)?;
        if self.pending.is_empty() && !self.held.reaches(times::seconds(&rows)?) {
            return self.append(writer, &rows).map(|()| false);
        }
        self.pending.push(rows);
        Ok(true)
    }

    /// Compares the rows that wait, and writes what is new in them.
    pub fn settle(&mut self, writer: &mut Writer, counts: &mut Counts) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let mut rows =
            concat_batches(&writer.track(self.held.target).schema, &std::mem::take(&mut self.pending))?;
        if !writer.options.refill {
            rows = without_deleted(rows, &self.held.corrections, counts)?;
        }
        let compared = self.compare(writer, &rows)?;
        let (mut is_new, mut changes, mut repeats) = (vec![false; rows.num_rows()], Vec::new(), Vec::new());
        for (row, &verdict) in compared.verdicts.iter().enumerate() {
            let policy = writer.options.on_conflict;
            let (counter, held, is_changed) = match (verdict, policy) {
                (Verdict::New, _) => {
                    is_new[row] = true;
                    continue;
                }
                (Verdict::Held(held), _) => (&mut counts.held, held, false),
                (Verdict::Fills(held), _) => (&mut counts.filled, held, true),
                (Verdict::Conflicts(held), None) => {
                    return Err(self.refusal(writer, &rows, &compared, (row, held))?);
                }
                (Verdict::Conflicts(held) | Verdict::Rivals(held), Some(OnConflict::Replace)) => {
                    (&mut counts.replaced, held, true)
                }
                (Verdict::Conflicts(held) | Verdict::Rivals(held), Some(OnConflict::Keep)) => {
                    counts.left_out += 1;
                    self.claim(compared.origin(held));
                    continue;
                }
                (Verdict::Conflicts(_) | Verdict::Rivals(_) | Verdict::Joins(_), _) => {
                    *if matches!(verdict, Verdict::Conflicts(_)) {
                        &mut counts.doubled
                    } else {
                        &mut counts.joined
                    } += 1;
                    is_new[row] = true;
                    continue;
                }
            };
            *counter += 1;
            let (stretch, own) = compared.origin(held);
            self.claim((stretch, own));
            repeats.push((stretch.place(own), row));
            self.edits.are_finer = self.edits.are_finer || compared.comparison.is_finer(row, held);
            if is_changed {
                let columns = compared.comparison.changes(row, held).collect();
                changes.push(Change {
                    stretch: stretch.clone(),
                    own,
                    row,
                    columns,
                    is_fill: verdict == Verdict::Fills(held),
                });
            }
        }
        self.edits.write(writer, &mut self.held, &rows, changes)?;
        self.edits.remember(writer, &self.held, &rows, repeats, counts)?;
        let new = filter_record_batch(&rows, &BooleanArray::from(is_new))?;
        let unchecked = self.count_pruned(&new)?;
        counts.unchecked += unchecked;
        self.has_unchecked |= unchecked > 0;
        self.append(writer, &new)
    }

    /// As [`Merger::complete`](super::Merger::complete).
    pub fn complete(
        &mut self,
        writer: &mut Writer,
        row: &RecordBatch,
        was_last: bool,
        counts: &mut Counts,
    ) -> Result<()> {
        let row = conform(row, &writer.track(self.held.target).schema)?;
        let row = without_deleted(row, &self.held.corrections, counts)?;
        if row.num_rows() == 0 {
            return Ok(());
        }
        counts.completed += 1;
        if time_column(row.schema_ref()).is_some() {
            let compared = self.compare(writer, &row)?;
            let held = match compared.verdicts[0] {
                Verdict::Held(held) | Verdict::Fills(held) | Verdict::Conflicts(held) => Some(held),
                _ => None,
            };
            if let Some(held) = held {
                let (stretch, own) = compared.origin(held);
                self.claim((stretch, own));
                let columns = Vec::from_iter(compared.comparison.changes(0, held));
                let change = (!columns.is_empty()).then(|| Change {
                    stretch: stretch.clone(),
                    own,
                    row: 0,
                    columns,
                    is_fill: false,
                });
                return self.edits.write(writer, &mut self.held, &row, change.into_iter().collect());
            }
        }
        let earlier =
            self.held.before.iter().filter(|_| was_last).flat_map(|stream| stream.track(ROWS).rev());
        let last: Option<Segment> =
            earlier.filter_map(|segment| segment.ok()).find(|segment| segment.items > 0);
        last.into_iter().try_for_each(|last| self.edits.remove_last(writer, &mut self.held, last))?;
        self.append(writer, &row)
    }

    /// The stream, if this input may be one that it has had, and knows neither by its digest nor by its rows.
    pub fn doubter(&self) -> Option<&Stream> {
        self.held.before.as_ref().filter(|stream| self.has_unchecked && stream.has_forgotten_inputs())
    }

    /// Whether this input has a later time than the stream has had, so that it cannot be an old one.
    pub fn has_news(&self) -> bool {
        let before = self.held.before.as_ref().and_then(|stream| stream.seconds(ROWS));
        self.addition.seconds.is_some_and(|(_, last)| before.is_none_or(|(_, latest)| last > latest))
    }

    pub fn end_input(&mut self, writer: &mut Writer, counts: &mut Counts) -> Result<()> {
        self.edits.summarize(writer, &self.held, counts)?;
        self.claimed.clear();
        self.has_unchecked = false;
        let next = Addition::starting_at(writer.track(self.held.target).new_rows());
        self.held
            .additions
            .extend(Some(std::mem::replace(&mut self.addition, next)).filter(Addition::has_times));
        Ok(())
    }

    fn append(&mut self, writer: &mut Writer, rows: &RecordBatch) -> Result<()> {
        self.addition.extend(rows)?;
        writer.push(self.held.target, rows)
    }

    fn claim(&mut self, (stretch, row): (&Stretch, u64)) {
        let (block, row) = stretch.place(row);
        let flags = self.claimed.entry(block).or_default();
        flags.resize(flags.len().max(row as usize + 1), false);
        flags[row as usize] = true;
    }

    fn compare(&self, writer: &mut Writer, rows: &RecordBatch) -> Result<Compared> {
        let (mut comparison, mut origins) = (Comparison::new(rows)?, Vec::new());
        let stretches = self.held.near(writer, rows)?;
        for (number, stretch) in (0..).zip(&stretches) {
            let Some(loaded) = self.held.load(writer, stretch)? else { continue };
            let (block, first): Place = stretch.place(0);
            let claimed =
                self.claimed.get(&block).and_then(|flags| flags.get(first as usize..)).unwrap_or_default();
            let is_free = |row: usize| !loaded.is_deleted[row] && claimed.get(row) != Some(&true);
            let taken = comparison.add_held(&loaded.rows, is_free, &loaded.precision)?;
            origins.extend(taken.into_iter().map(|row| (number, row)));
        }
        // Files that one command joins into a stream are often those of several sensors.
        let is_settled = matches!(writer.options.on_conflict, Some(OnConflict::Replace | OnConflict::Keep));
        let are_new =
            origins.iter().all(|(stretch, _)| matches!(stretches[*stretch as usize], Stretch::New(_)));
        Ok(Compared { verdicts: comparison.verdicts(are_new && !is_settled), comparison, stretches, origins })
    }

    fn refusal(
        &self,
        writer: &mut Writer,
        rows: &RecordBatch,
        compared: &Compared,
        (row, held): (usize, usize),
    ) -> Result<Error> {
        let (stretch, own) = compared.origin(held);
        let stored = self.held.load(writer, stretch)?.expect("it has just been read").rows;
        let stored = take_record_batch(&stored, &UInt32Array::from(vec![own as u32]))?;
        let schema = rows.schema_ref();
        let time = time_column(schema).expect("rows are compared by their times");
        let column = compared.comparison.disagreement(row, held).unwrap_or(time);
        let others =
            compared.verdicts.iter().filter(|verdict| matches!(verdict, Verdict::Conflicts(_))).count() - 1;
        Ok(Error::Data(format!(
            "the row of {} has {:?} in column {:?}, and stream {:?} has {:?} for that time{}; give --on-conflict=replace \
             to take the new values, --on-conflict=keep to leave the stored ones, or --on-conflict=append to have both",
            spell(rows, time, row)?,
            spell(rows, column, row)?,
            schema.field(column).name(),
            writer.track(self.held.target).name,
            spell(&stored, column, 0)?,
            if others > 0 { ", and later rows conflict too" } else { "" },
        )))
    }

    /// How many of some new rows are from before all that this copy has, though the stream has had such times.
    fn count_pruned(&self, rows: &RecordBatch) -> Result<u64> {
        let Some((stream, seconds)) = self.held.before.as_ref().zip(times::seconds(rows)?) else {
            return Ok(0);
        };
        if !stream.may_lack(seconds) {
            return Ok(0);
        }
        let oldest = stream.track(ROWS).filter_map(|segment| segment.ok()?.seconds).next();
        let before: Seconds = (i64::MIN, oldest.map_or(i64::MAX, |(first, _)| first - 1));
        let Some((first, last)) = common(stream.seconds(ROWS), Some(before)) else { return Ok(0) };
        let all = times::times(rows)?.unwrap_or_default().into_iter().flatten();
        Ok(all.filter(|&time| (first..=last).contains(&times::second_of(time))).count() as u64)
    }
}
