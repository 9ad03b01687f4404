//! Reading a stream's rows and summaries.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use ripplestream_store::Segment;
use ripplestream_timeseries::block::Decoder;
use ripplestream_timeseries::schema::{conform, find_column, principal};
use ripplestream_timeseries::summary::{self, Period};
use ripplestream_timeseries::table::TimeRange;

use super::{KIND, ROWS, SUMMARIES, blocks};
use crate::{Error, Result, Store, Stream};

/// Which rows and columns to read. The default is all.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Leaves out rows before this ISO 8601 time. Without an offset it is in the time column's zone.
    pub from: Option<String>,
    /// Leaves out rows at or after this time.
    pub to: Option<String>,
    /// Only these columns, in this order. An entry that is no column's name is split at its commas.
    pub columns: Vec<String>,
}

impl Selection {
    /// The places of the chosen columns among these names.
    fn resolve<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Result<Vec<usize>> {
        let is_a_name = |text: &str| find_column(names.clone(), text).is_ok();
        let wanted = self.columns.iter().flat_map(|text| {
            if is_a_name(text) { vec![text.as_str()] } else { text.split(',').map(str::trim).collect() }
        });
        Ok(wanted.map(|name| find_column(names.clone(), name)).collect::<std::result::Result<_, _>>()?)
    }
}

/// A stream's rows in the order they were written, a block at a time.
pub struct Rows {
    stream: Stream,
    segments: std::vec::IntoIter<Segment>,
    decoder: Decoder,
    /// The schema of the whole stream, and of the columns that were asked for.
    whole: SchemaRef,
    schema: SchemaRef,
    columns: Vec<usize>,
    range: Option<TimeRange>,
}

/// Reads a stream's rows. Only the blocks that overlap the time range are decoded.
pub fn read(store: &Store, stream: &str, selection: &Selection) -> Result<Rows> {
    Rows::new(store.stream(stream)?, ROWS, selection)
}

/// Reads a stream's exact summaries, without decoding its values: a row for each period that starts in
/// the time range, with `start`, and `COLUMN_count`, `COLUMN_sum`, `COLUMN_min` and `COLUMN_max` for each
/// numeric column.
pub fn read_summary(store: &Store, stream: &str, selection: &Selection) -> Result<RecordBatch> {
    summary_of(store.stream(stream)?, selection)
}

pub(super) fn summary_of(stream: Stream, selection: &Selection) -> Result<RecordBatch> {
    stream.require_kind(KIND)?;
    if stream.track(SUMMARIES).next().is_none() {
        return Err(Error::Data(format!(
            "stream {:?} has no summaries; ask for them when it is first written, with --summary",
            stream.name()
        )));
    }
    let partials = Rows::new(stream, SUMMARIES, &Selection { columns: Vec::new(), ..selection.clone() })?;
    let merged = summary::merge(&partials.schema(), &partials.collect::<Result<Vec<_>>>()?)?;
    if selection.columns.is_empty() {
        return Ok(merged);
    }
    let summarised = merged.schema_ref().fields()[1..]
        .iter()
        .step_by(4)
        .map(|field| field.name().strip_suffix("_count").unwrap_or_default());
    let figures = selection.resolve(summarised)?.into_iter().flat_map(|column| (1 + 4 * column..).take(4));
    Ok(merged.project(&[0].into_iter().chain(figures).collect::<Vec<_>>())?)
}

/// The period of a stream's summaries, if it has any.
pub(super) fn period_of(stream: &Stream, decoder: &mut Decoder) -> Result<Option<Period>> {
    let layout = blocks::last_layout(stream, SUMMARIES, decoder)?;
    Ok(layout.map(|(_, layout)| summary::period_of(&layout.schema())).transpose()?)
}

impl Rows {
    pub(super) fn new(stream: Stream, track: u8, selection: &Selection) -> Result<Self> {
        stream.require_kind(KIND)?;
        let mut decoder = Decoder::default();
        let absent = || Error::Data(format!("stream {:?} has no columns", stream.name()));
        let whole = blocks::last_layout(&stream, track, &mut decoder)?.ok_or_else(absent)?.1.schema();
        let range = TimeRange::new(&whole, selection.from.as_deref(), selection.to.as_deref())?;

        let mut columns: Vec<usize> =
            if selection.columns.is_empty() { (0..whole.fields().len()).collect() } else { Vec::new() };
        for named in selection.resolve(whole.fields().iter().map(|field| field.name().as_str()))? {
            let named = whole.field(named).name();
            let fields = whole
                .fields()
                .iter()
                .enumerate()
                .filter(|(_, field)| field.name() == named || principal(field) == Some(named));
            let new: Vec<usize> =
                fields.map(|(column, _)| column).filter(|column| !columns.contains(column)).collect();
            columns.extend(new);
        }
        let is_wanted =
            |segment: &Segment| range.as_ref().is_none_or(|range| range.overlaps(segment.seconds));
        let segments = stream.track(track).copied().filter(is_wanted).collect::<Vec<_>>().into_iter();
        Ok(Self {
            stream,
            segments,
            decoder,
            schema: Arc::new(whole.project(&columns)?),
            whole,
            columns,
            range,
        })
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn read(&mut self, segment: Segment) -> Result<RecordBatch> {
        let chain = self.stream.chain();
        blocks::load(chain, segment.record, &mut self.decoder)?;
        let block =
            self.decoder.rows(segment.record.0).map_err(|error| chain.undecodable(segment.record, error))?;
        if segment.offset + segment.items > block.num_rows() as u64 {
            return Err(chain.undecodable(segment.record, "it has too few rows").into());
        }
        let rows = conform(&block.slice(segment.offset as usize, segment.items as usize), &self.whole)?;
        let rows = match &self.range {
            Some(range) => range.filter(&rows)?,
            None => rows,
        };
        Ok(rows.project(&self.columns)?)
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.segments.next().map(|segment| self.read(segment))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.segments.size_hint()
    }
}

impl ExactSizeIterator for Rows {}
