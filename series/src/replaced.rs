//! Recognising rows that were read from the very stream that they replace.
//!
//! Such rows carry that stream's errors, though they are written as if they were originals. Nothing but their values
//! tells them from fresh originals: those lie near what was stored, and these are equal to it. Only the rows at
//! which a column changes are compared, since a flat stretch is often equal either way.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::{Segment, Stream};
use ripplestream_streams::tally::Tally;
use ripplestream_timeseries::block::Decoder;

use super::blocks::Part;
use super::times::{NANOSECONDS, times};
use super::{Bound, KIND, ROWS, blocks};

/// So many changes are judged together, so that old rows are found among new ones.
const WINDOW: usize = 256;
/// One value in so many may have been edited.
const EDITS: usize = 16;
/// The most different values that are remembered, of all columns together.
const MAX_LEVELS: usize = 1 << 22;

/// A stream that is being replaced, and that a bound had changed.
pub(super) struct Replaced {
    stream: Stream,
    segments: Vec<Segment>,
    columns: BTreeMap<String, Column>,
    has_levels: bool,
    decoder: Decoder,
}

/// A column in which values were changed.
struct Column {
    error: f64,
    /// Values of a smaller magnitude were stored as they were.
    least_moved: f64,
    /// Its different values in order, its rows, and how often it changes.
    levels: Vec<f64>,
    rows: usize,
    changes: usize,
}

/// A row at which a column takes another value.
struct Change {
    time: Option<i128>,
    value: f64,
}

/// How a new value compares with those that were stored at its time.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Likeness {
    Unpaired,
    Far,
    Near,
    Equal,
}

impl Replaced {
    /// Gives `None` for a stream that is exact, or no series.
    pub fn new(stream: Stream) -> Result<Option<Self>> {
        let mut replaced = Self {
            stream: stream.clone(),
            segments: Vec::new(),
            columns: BTreeMap::new(),
            has_levels: false,
            decoder: Decoder::default(),
        };
        for segment in stream.track(ROWS).take_while(|_| stream.kind() == KIND) {
            unless_lost(segment.map_err(Into::into).and_then(|segment| replaced.add(segment)))?;
        }
        Ok((!replaced.segments.is_empty()).then_some(replaced))
    }

    /// The columns of some new rows that were read from the stream, with the error that they carry.
    /// `is_all` says that no other rows are being written.
    pub fn errors_in(&mut self, rows: &RecordBatch, is_all: bool) -> Result<Vec<(String, f64)>> {
        let times = times(rows)?;
        let mut compared = BTreeMap::new();
        for (name, column) in &self.columns {
            if let Some(values) = numbers(rows.column_by_name(name))? {
                compared.insert(name.clone(), column.changes_in(&values, times.as_deref()));
            }
        }
        let by_time = self.compare_by_time(&compared)?;
        let mut errors = Vec::new();
        for (name, changes) in &compared {
            let verdict =
                by_time.as_ref().and_then(|all| all.get(name).map_or(Some(false), |it| is_copy(it)));
            let is_copy = match verdict {
                Some(is_copy) => is_copy,
                None => {
                    self.gather_levels()?;
                    self.columns[name].has_values_of(changes, (!is_all).then_some(rows.num_rows()))
                }
            };
            errors.extend(is_copy.then(|| (name.clone(), self.columns[name].error)));
        }
        Ok(errors)
    }

    fn add(&mut self, segment: Segment) -> Result<()> {
        let chain = self.stream.chain();
        let Tally { errors, .. } = Tally::of(chain, segment.record)?;
        let Some(layout) = blocks::layout_of(chain, segment.record)?.filter(|_| !errors.is_empty()) else {
            return Ok(());
        };
        let layout = blocks::layout(chain, layout, &mut self.decoder)?;
        let carried = blocks::carried_errors(chain, segment.record)?;
        for (name, error) in errors {
            let is_whole =
                || layout.schema().field_with_name(&name).is_ok_and(|it| it.data_type().is_integer());
            let least_moved = match layout.bounds().find(|(bounded, _)| *bounded == name) {
                Some((_, Bound::Relative(share))) if is_whole() && !carried.contains(&name) => {
                    1.0 / share - 1.0
                }
                _ => 0.0,
            };
            let unseen = Column { error, least_moved, levels: Vec::new(), rows: 0, changes: 0 };
            let column = self.columns.entry(name).or_insert(unseen);
            column.error = column.error.max(error);
            column.least_moved = column.least_moved.min(least_moved);
        }
        self.segments.push(segment);
        Ok(())
    }

    /// For each column that was changed at the time of the new rows, how each change compares. It gives `None`
    /// unless both have times.
    fn compare_by_time(
        &mut self,
        compared: &BTreeMap<String, Vec<Change>>,
    ) -> Result<Option<BTreeMap<String, Vec<Likeness>>>> {
        let seconds = || {
            compared
                .values()
                .flatten()
                .filter_map(|change| change.time)
                .map(|time| time.div_euclid(NANOSECONDS))
        };
        let Some((first, last)) = seconds().min().zip(seconds().max()) else { return Ok(None) };
        if self.stream.seconds(ROWS).is_none() {
            return Ok(None);
        }
        let sorted = |changes: &Vec<Change>| {
            let mut order: Vec<usize> = (0..changes.len()).collect();
            order.sort_by(|&a, &b| {
                changes[a].key().partial_cmp(&changes[b].key()).expect("values are finite")
            });
            order
        };
        let orders: Vec<Vec<usize>> = compared.values().map(sorted).collect();
        let mut all = BTreeMap::new();
        let chain = self.stream.chain();
        let overlaps = |(from, to): (i64, i64)| i128::from(from) <= last && first <= i128::from(to);
        for segment in self.segments.iter().filter(|segment| segment.seconds.is_some_and(overlaps)) {
            let Some(Part { rows, .. }) = unless_lost(blocks::part(chain, segment, &mut self.decoder))?
            else {
                continue;
            };
            let times = times(&rows)?.unwrap_or_default();
            let errors = Tally::of(chain, segment.record)?.errors;
            for ((name, changes), order) in compared.iter().zip(&orders) {
                let Some((_, error)) = errors.iter().find(|(changed, _)| changed == name) else { continue };
                let likeness =
                    all.entry(name.clone()).or_insert_with(|| vec![Likeness::Unpaired; changes.len()]);
                for (&time, value) in
                    times.iter().zip(numbers(rows.column_by_name(name))?.unwrap_or_default())
                {
                    // Many rows may have one time, and only the nearest values among them matter.
                    let middle = order.partition_point(|&change| changes[change].key() < (time, value));
                    let nearest = &order[middle.saturating_sub(4)..order.len().min(middle + 4)];
                    for &change in
                        nearest.iter().filter(|&&change| time.is_some() && changes[change].time == time)
                    {
                        let found = Likeness::of(changes[change].value, value, *error);
                        if found > likeness[change] {
                            likeness[change] = found;
                        }
                    }
                }
            }
        }
        Ok(Some(all))
    }

    fn gather_levels(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_levels, true) {
            return Ok(());
        }
        let room = MAX_LEVELS / self.columns.len();
        let mut reader = blocks::Segments::default();
        for segment in &self.segments {
            let Some(Part { rows, .. }) = unless_lost(reader.part(self.stream.chain(), segment))? else {
                continue;
            };
            for (name, column) in &mut self.columns {
                let changes =
                    column.changes_in(&numbers(rows.column_by_name(name))?.unwrap_or_default(), None);
                column.rows += rows.num_rows();
                column.changes += changes.len();
                column.levels.extend(changes.iter().map(|change| change.value));
                if column.levels.len() > 2 * room {
                    column.sort_levels(room);
                }
            }
        }
        self.columns.values_mut().for_each(|column| column.sort_levels(room));
        Ok(())
    }
}

impl Column {
    fn changes_in(&self, values: &[f64], times: Option<&[Option<i128>]>) -> Vec<Change> {
        let mut last = f64::NAN;
        let mut changes = Vec::new();
        for (row, &value) in values.iter().enumerate().filter(|(_, value)| value.is_finite()) {
            if std::mem::replace(&mut last, value) != value && value.abs() >= self.least_moved {
                changes.push(Change { time: times.and_then(|times| times[row]), value });
            }
        }
        changes
    }

    fn sort_levels(&mut self, room: usize) {
        self.levels.sort_by(f64::total_cmp);
        self.levels.dedup();
        self.levels.truncate(room);
    }

    /// Whether new values are this column's, where their times do not tell. If they are only some of the new
    /// values, `rows` is the number of their rows.
    fn has_values_of(&self, changes: &[Change], rows: Option<usize>) -> bool {
        let is_level = |change: &&Change| {
            self.levels.get(self.levels.partition_point(|&level| level < change.value)) == Some(&change.value)
        };
        let is_known = |window: &&[Change]| {
            EDITS * (window.len() - window.iter().filter(is_level).count()) <= window.len()
        };
        let known: usize = windows(changes).filter(is_known).map(<[Change]>::len).sum();
        // Levels that lie close together may be all that originals take too, but those change more often.
        let close = self.levels.windows(2).filter(|pair| pair[1] - pair[0] <= 1.001 * self.error).count();
        let expected = rows.map_or(self.changes, |rows| self.changes * rows / self.rows.max(1));
        known > 0 && (2 * close < self.levels.len() || known <= expected + expected / EDITS + 2)
    }
}

impl Change {
    fn key(&self) -> (Option<i128>, f64) {
        (self.time, self.value)
    }
}

impl Likeness {
    fn of(new: f64, stored: f64, error: f64) -> Self {
        if new == stored {
            Self::Equal
        } else if (new - stored).abs() <= 1.001 * error {
            Self::Near
        } else {
            Self::Far
        }
    }
}

/// Whether any stretch of the changes is a copy, unless they are too unlike the stored rows to tell.
fn is_copy(likeness: &[Likeness]) -> Option<bool> {
    let paired: Vec<Likeness> = likeness.iter().copied().filter(|it| *it != Likeness::Unpaired).collect();
    let count = |among: &[Likeness], wanted| among.iter().filter(|it| **it == wanted).count();
    let is_copied = |window: &[Likeness]| {
        let equal = count(window, Likeness::Equal);
        2 * equal > window.len() && EDITS * count(window, Likeness::Near) <= equal
    };
    if windows(&paired).any(is_copied) {
        return Some(true);
    }
    (2 * count(&paired, Likeness::Far) < paired.len()).then_some(false)
}

/// Stretches of at least a window each, unless there is less in all.
fn windows<T>(all: &[T]) -> impl Iterator<Item = &[T]> {
    let count = (all.len() / WINDOW).max(1).min(all.len());
    (0..count).map(move |index| &all[index * all.len() / count..(index + 1) * all.len() / count])
}

/// A column of numbers, with NaN for those that are missing.
fn numbers(array: Option<&ArrayRef>) -> Result<Option<Vec<f64>>> {
    let Some(array) = array.filter(|array| array.data_type().is_numeric()) else { return Ok(None) };
    let numbers = arrow_cast::cast(array, &DataType::Float64)?;
    Ok(Some(numbers.as_primitive::<Float64Type>().iter().map(|number| number.unwrap_or(f64::NAN)).collect()))
}
