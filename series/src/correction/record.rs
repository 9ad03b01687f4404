//! The records of corrections. Postcard encodes these types, so the order of their fields and variants is part of the format.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_select::concat::concat_batches;
use ripplestream_errors::Result;
use ripplestream_store::{CORRECTIONS, Chain, RecordId, Segment, StreamId, Transaction};
use ripplestream_streams::tally::{Tally, to_bytes};
use ripplestream_timeseries::Balance;
use ripplestream_timeseries::block::{Decoder, Encoder, Layout, Slice, Style};
use ripplestream_timeseries::table::Interval;
use serde::{Deserialize, Serialize};

use super::Target;
use crate::times::Seconds;
use crate::{Bound, Bounds, Form, Streamlets};

/// The role of the record.
pub(crate) const CORRECTION: u8 = 2;

#[derive(Serialize, Deserialize)]
pub(crate) enum Correction {
    Deletion(Deletion),
    /// Some rows go.
    Removal(Target, Runs),
    Edit(Edit),
}

/// All earlier rows of a time range go, or lose some values. It needs no block, so it reaches rows that its writer has pruned.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Deletion {
    pub interval: Interval,
    /// Its ends as they were given.
    pub from: Option<String>,
    pub to: Option<String>,
    /// The times that the stream had reached into by then.
    pub seconds: Seconds,
    /// With none, whole rows go.
    pub columns: Vec<String>,
    /// The same for the summaries that start in the range, if it has only whole periods.
    pub figures: Option<Vec<String>>,
}

/// Some cells get other values.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub target: Target,
    pub rows: Runs,
    /// Each column, and those of the rows in which it changes, counted among those.
    pub cells: Vec<(String, Runs)>,
    /// The columns whose new values have moved, within these bounds.
    pub bounds: Vec<(String, Bound)>,
    /// A layout, and blocks in it that have a row for each of the rows.
    layout: Vec<u8>,
    blocks: Vec<Vec<u8>>,
}

/// Rising numbers, as the gap before each run of them and its length.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Runs(Vec<(u32, u32)>);

/// No block has more rows.
const MOST_ROWS: u64 = 1 << 18;

impl Runs {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        let runs = self.0.iter().scan(0, |end: &mut u64, &(gap, length)| {
            let start = *end + u64::from(gap);
            *end = start + u64::from(length);
            Some(start..*end)
        });
        runs.flatten().take_while(|&number| number < MOST_ROWS)
    }
}

impl FromIterator<u64> for Runs {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        let mut end = 0;
        let step = |run: Range<u64>| {
            ((run.start - std::mem::replace(&mut end, run.end)) as u32, (run.end - run.start) as u32)
        };
        Self(ranges(numbers).into_iter().map(step).collect())
    }
}

/// The runs of some rising numbers.
pub(crate) fn ranges(numbers: impl IntoIterator<Item = u64>) -> Vec<Range<u64>> {
    let mut runs = Vec::<Range<u64>>::new();
    for number in numbers {
        match runs.last_mut() {
            Some(last) if last.end == number => last.end += 1,
            _ => runs.push(number..number + 1),
        }
    }
    runs
}

impl Edit {
    /// Codes the `values` within some bounds. It also returns the worst error of each column that has one.
    pub fn new(
        target: Target,
        rows: Runs,
        cells: Vec<(String, Runs)>,
        values: &RecordBatch,
        (bounds, sentinels): (&Bounds, &[f64]),
    ) -> Result<(Self, Vec<(String, f64)>)> {
        let layout = Arc::new(Layout::new(values.schema_ref(), bounds, sentinels, &Streamlets::default())?);
        let style = Style { form: Form::Coded, ..Style::default() };
        let mut encoder = Encoder::new(layout.clone(), 0, &Streamlets::default(), style);
        let (mut blocks, mut tally) = (Vec::new(), Tally::default());
        for start in (0..values.num_rows()).step_by(layout.block_rows()) {
            let rows = vec![values.slice(start, layout.block_rows().min(values.num_rows() - start))];
            let balances = layout.bounds().map(|_| Balance::UNKNOWN).collect();
            let encoded = encoder.encode(&[Slice { rows, balances }])?;
            tally
                .errors
                .extend(encoded.changes.iter().map(|(column, change)| (column.clone(), change.worst)));
            blocks.push(encoded.bytes);
        }
        let has_moved = |(name, _): &(&str, Bound)| tally.errors.iter().any(|(moved, _)| moved == name);
        let bounds = layout.bounds().filter(has_moved).map(|(name, bound)| (name.into(), bound)).collect();
        Ok((Self { target, rows, cells, bounds, layout: layout.to_bytes()?, blocks }, tally.errors))
    }

    /// The same edit with other values, which are kept just as they are.
    pub fn with_values(&self, values: &RecordBatch) -> Result<Self> {
        let (edit, _) =
            Self::new(self.target, self.rows.clone(), self.cells.clone(), values, (&Bounds::default(), &[]))?;
        Ok(Self { bounds: self.bounds.clone(), ..edit })
    }

    /// A row for each of its rows. `record` is its own.
    pub fn values(&self, chain: &Chain, record: RecordId) -> Result<RecordBatch> {
        let decode = || -> ripplestream_timeseries::Result<RecordBatch> {
            let mut decoder = Decoder::default();
            let schema = decoder.add_layout(0, Layout::from_bytes(&self.layout)?).schema();
            let mut batches = Vec::new();
            for bytes in &self.blocks {
                decoder.load(1, bytes)?;
                batches.push(decoder.rows(1)?.into_batch());
            }
            Ok(concat_batches(&schema, &batches)?)
        };
        let values = decode().map_err(|error| chain.undecodable(record, error))?;
        let rows = self.rows.numbers().count();
        let fits = |(column, own): &(String, Runs)| {
            values.column_by_name(column).is_some() && own.numbers().all(|row| row < rows as u64)
        };
        if values.num_rows() != rows || !self.cells.iter().all(fits) {
            return Err(chain.undecodable(record, "its values do not fit its rows").into());
        }
        Ok(values)
    }
}

impl Correction {
    /// The rows that it names, unless it goes by their times.
    pub fn target(&self) -> Option<Target> {
        match self {
            Self::Deletion(_) => None,
            Self::Removal(target, _) | Self::Edit(Edit { target, .. }) => Some(*target),
        }
    }

    /// The same, from a record's note.
    pub fn target_of(chain: &Chain, record: RecordId) -> Result<Option<Target>> {
        let note = postcard::from_bytes::<(Tally, Option<Target>)>(&chain.record(record)?.note);
        Ok(note.map_err(|error| chain.undecodable(record, error))?.1)
    }

    pub fn read(chain: &Chain, record: RecordId) -> Result<Self> {
        Ok(postcard::from_bytes(&chain.read(record)?).map_err(|error| chain.undecodable(record, error))?)
    }

    /// Appends it to a stream. `errors` are those of an edit's values.
    pub fn put(
        &self,
        transaction: &mut Transaction,
        stream: StreamId,
        errors: Vec<(String, f64)>,
    ) -> Result<RecordId> {
        let tally = Tally { items: 1, altered: !errors.is_empty(), errors, ..Tally::default() };
        let record = transaction.put(CORRECTION, &to_bytes(self), &[], &to_bytes(&(tally, self.target())))?;
        transaction.append(stream, Segment { track: CORRECTIONS, ..Segment::whole(record, 1) })?;
        Ok(record)
    }
}
