//! Taking a sample of rows: a few long runs, so that what recurs can still be linked.
//!
//! The input is first stored without loss. That reads it just as `ingest` will, and gives one size that is
//! known of both the whole and the sample, by which the others are scaled.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use arrow_select::concat::concat_batches;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Input, Store, Stream};
use ripplestream_streams::Mode;
use ripplestream_streams::inputs::Feed;
use ripplestream_streams::tune::Sweep;

use crate::ingest::ingest;
use crate::{Bound, BoundChooser, Bounds, Options, Selection};

/// The usual size of a sample.
const VALUES: u64 = 2_000_000;
const RUNS: u64 = 8;
/// Runs start and end at multiples of this, so that streamlets fall as they do in the whole.
const ALIGNMENT: u64 = 128;
/// Unless the sample's size is given, tables are left out evenly until about this much is left to read.
const READ_BYTES: u64 = 128 << 20;

pub(super) struct Sample {
    pub streams: Vec<Part>,
    /// The size of all of the input, and the sample's share of it.
    pub bytes_in: u64,
    pub share: f64,
    /// The size of all of the input when it is stored without loss.
    pub lossless_bytes: f64,
}

/// The sample of one stream.
pub(super) struct Part {
    pub name: String,
    pub rows: RecordBatch,
    pub inputs: Vec<Input>,
}

#[derive(Debug)]
struct Lossless;

impl BoundChooser for Lossless {
    fn bounds(&self, _: &str, _: &Schema) -> Bounds {
        Bounds::default()
    }
}

impl Sample {
    pub fn of_files(mut feeds: Vec<Feed>, sweep: &Sweep) -> Result<Self> {
        let all: u64 = feeds.iter().map(Feed::bytes).sum();
        let stride = if sweep.request.sample.is_some() { 1 } else { all.div_ceil(READ_BYTES).max(1) };
        // By bytes and not by number, so that a small table never stands for a large one.
        let (mut seen, mut taken) = (0, 0);
        feeds.retain(|feed| {
            seen += feed.bytes();
            let is_taken = stride == 1 || taken * stride < seen;
            taken += if is_taken { feed.bytes() } else { 0 };
            is_taken
        });
        let unread = all.saturating_sub(taken);

        // A column that is given a bound is read as numbers, whatever else is in it.
        let mut options = sweep.request.options.get::<Options>();
        let named = sweep.request.columns.iter().filter(|name| !name.contains(','));
        options.error = named.fold(options.error, |bounds, name| bounds.with(name, Bound::Absolute(1.0)));
        let mut scratch = sweep.scratch()?;
        let mut transaction = scratch.store.begin()?;
        options.chooser = Some(Arc::new(Lossless));
        ingest(&mut transaction, &feeds, false, &options, sweep.observer())?;
        let read = ripplestream_streams::commit(transaction)?.total.bytes_in;
        Self::of(&scratch.store, read, unread, sweep)
    }

    pub fn of_rows(
        schema: &Schema,
        batches: impl IntoIterator<Item = Result<RecordBatch>>,
        sweep: &Sweep,
    ) -> Result<Self> {
        let (mut scratch, mut options) = (sweep.scratch()?, sweep.request.options.get::<Options>());
        options.error = Bounds::default();
        let written = crate::write(
            &mut scratch.store,
            "sample",
            schema,
            batches,
            Mode::Create,
            &options,
            sweep.observer(),
        )?;
        Self::of(&scratch.store, written.total.bytes_in, 0, sweep)
    }

    fn of(store: &Store, read: u64, unread: u64, sweep: &Sweep) -> Result<Self> {
        let mut streams: Vec<Stream> = store.streams().filter(|stream| stream.items() > 0).collect();
        streams.sort_by_key(Stream::id);
        let Some(first) = streams.first() else {
            return Err(Error::Data("there are no rows to tune for".into()));
        };
        let width = crate::read_stream(first.clone(), &Selection::default())?.schema().fields().len();
        let all: u64 = streams.iter().map(Stream::items).sum();
        let runs = runs(all, sweep.request.sample.unwrap_or(VALUES / width as u64));

        let (mut parts, mut start) = (Vec::new(), 0);
        for stream in streams {
            let end = start + stream.items();
            let own = runs.iter().filter(|run| run.start < end && start < run.end);
            // A run that the stream's start has cut may end where the next would be moved to.
            let mut done = 0;
            let mut aligned = |run: &Range<u64>| {
                let (from, to) = (run.start.max(start) - start, run.end.min(end) - start);
                let first = done.max(from - from % ALIGNMENT);
                done = first + (to - from);
                first..done
            };
            let batches = own.map(|run| rows_in(&stream, aligned(run))).collect::<Result<Vec<_>>>()?.concat();
            if let Some(first) = batches.first() {
                let rows = concat_batches(first.schema_ref(), &batches)?;
                parts.push(Part { name: stream.name().into(), rows, inputs: stream.inputs().into() });
            }
            start = end;
        }
        let taken: usize = parts.iter().map(|part| part.rows.num_rows()).sum();
        let share_read = if unread == 0 { 1.0 } else { read as f64 / (read + unread) as f64 };
        Ok(Self {
            streams: parts,
            bytes_in: read + unread,
            share: share_read * taken as f64 / all as f64,
            lossless_bytes: store.bytes()? as f64 / share_read,
        })
    }
}

/// Evenly spaced runs with at most `wanted` of `all` rows between them.
fn runs(all: u64, wanted: u64) -> Vec<Range<u64>> {
    let (runs, length) = match wanted / RUNS / ALIGNMENT {
        _ if all <= wanted => (1, all),
        0 => (1, wanted),
        pieces => (RUNS, pieces * ALIGNMENT),
    };
    let starts = (0..runs).map(|run| run * (all / runs) + (all / runs - length) / 2);
    starts.map(|start| start..start + length).collect()
}

fn rows_in(stream: &Stream, wanted: Range<u64>) -> Result<Vec<RecordBatch>> {
    let mut rows = crate::read_stream(stream.since(Some(wanted.start))?.1, &Selection::default())?;
    let (mut batches, mut left) = (Vec::new(), (wanted.end - wanted.start) as usize);
    while left > 0
        && let Some(batch) = rows.next().transpose()?
    {
        let taken = left.min(batch.num_rows());
        batches.push(batch.slice(0, taken));
        left -= taken;
    }
    Ok(batches)
}
