//! Reading a stream's rows and summaries.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::{RecordId, Segment, Store, Stream};
use ripplestream_streams::exact::{Layered, layered_in};
use ripplestream_timeseries::block::Decoder;
use ripplestream_timeseries::schema::{conform, find_column, principal, unify};
use ripplestream_timeseries::summary;
use ripplestream_timeseries::table::TimeRange;

use super::periods::Summaries;
use super::{KIND, ROWS, SUMMARIES, blocks, exact};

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
    /// The values as they were written. Reading fails where the exact layer for them is not in the store.
    pub exact: bool,
}

impl Selection {
    /// The places of the chosen columns among these names.
    pub(crate) fn resolve<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Result<Vec<usize>> {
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
    segments: std::vec::IntoIter<Layered>,
    decoder: Decoder,
    /// The schema of the whole stream, and of the columns that were asked for.
    whole: SchemaRef,
    schema: SchemaRef,
    columns: Vec<usize>,
    range: Option<TimeRange>,
    is_exact: bool,
}

/// Reads a stream's rows. Only the blocks that overlap the time range are decoded.
pub fn read(store: &Store, stream: &str, selection: &Selection) -> Result<Rows> {
    Rows::new(store.stream(stream)?, ROWS, selection)
}

/// As [`read`], for a stream that has been looked up, or the part of one that a `Follower` gives.
pub fn read_stream(stream: Stream, selection: &Selection) -> Result<Rows> {
    Rows::new(stream, ROWS, selection)
}

/// The records of the exact layer that a time range takes.
pub(crate) fn exact_records(
    stream: Stream,
    from: Option<String>,
    to: Option<String>,
) -> Result<Vec<RecordId>> {
    let rows = Rows::new(stream, ROWS, &Selection { from, to, ..Selection::default() })?;
    let pieces = rows.segments.as_slice().iter().flat_map(|layered| &layered.exact);
    Ok(pieces.filter(|piece| is_in(rows.range.as_ref(), piece)).map(|piece| piece.record).collect())
}

fn is_in(range: Option<&TimeRange>, segment: &Segment) -> bool {
    range.is_none_or(|range| range.overlaps(segment.seconds))
}

/// Reads a stream's exact summaries, without decoding its values: a row for each period that starts in
/// the time range, with `start`, and `COLUMN_count`, `COLUMN_sum`, `COLUMN_min` and `COLUMN_max` for each
/// numeric column.
pub fn read_summary(store: &Store, stream: &str, selection: &Selection) -> Result<RecordBatch> {
    summary_of(store.stream(stream)?, selection)
}

pub(super) fn summary_of(stream: Stream, selection: &Selection) -> Result<RecordBatch> {
    stream.require_kind(KIND)?;
    let advice = "; ask for them when it is first written, with --summary";
    Summaries::of(&stream, &mut Decoder::default())?.require(&stream, advice)?;
    let mut own = Selection { columns: Vec::new(), exact: false, ..selection.clone() };
    if !selection.columns.is_empty() {
        let schema = blocks::last_schema(&stream, SUMMARIES, &mut Decoder::default())?;
        let names: Vec<&str> = summary::summarised(&schema).collect();
        let figures = selection
            .resolve(names.iter().copied())?
            .into_iter()
            .flat_map(|it| summary::figures_of(names[it]));
        own.columns = ["start".into()].into_iter().chain(figures).collect();
    }
    let partials = Rows::new(stream, SUMMARIES, &own)?;
    Ok(summary::merge(&partials.schema(), &partials.collect::<Result<Vec<_>>>()?)?)
}

/// The segments of a track that are in a range, and a schema that has all their columns.
///
/// That is `last`, unless the track went on while its layout was damaged, and the damage has been repaired since.
fn survey(
    stream: &Stream,
    track: u8,
    range: Option<&TimeRange>,
    last: SchemaRef,
    decoder: &mut Decoder,
) -> Result<(Vec<Layered>, SchemaRef)> {
    let near = range.map_or(stream.clone(), |range| stream.around(range.seconds()));
    let mut layouts = BTreeSet::new();
    let segments = near.segments().map(|segment| {
        let segment = segment?;
        if segment.track == track && is_in(range, &segment) {
            layouts.extend(unless_lost(blocks::layout_of(stream.chain(), segment.record))?.flatten());
        }
        Ok(segment)
    });
    let segments = layered_in(segments, track, |segment| is_in(range, segment))?;
    let mut schema = last;
    for record in layouts {
        let layout = unless_lost(blocks::layout(stream.chain(), record, decoder))?;
        schema = layout.and_then(|layout| unify(Some(&schema), &layout.schema()).ok()).unwrap_or(schema);
    }
    Ok((segments, schema))
}

impl Rows {
    pub(super) fn new(stream: Stream, track: u8, selection: &Selection) -> Result<Self> {
        stream.require_kind(KIND)?;
        // A summary that lacked some of its figures would pass for a whole one.
        let stream = if track == ROWS { stream.with_remnants() } else { stream };
        let mut decoder = Decoder::default();
        let last = blocks::last_schema(&stream, track, &mut decoder)?;
        let range = TimeRange::new(&last, selection.from.as_deref(), selection.to.as_deref())?;
        let (segments, whole) = survey(&stream, track, range.as_ref(), last, &mut decoder)?;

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
        if columns.len() < whole.fields().len() {
            let time = range.iter().flat_map(TimeRange::columns);
            decoder.restrict_to(
                columns.iter().copied().chain(time).map(|column| whole.field(column).name().clone()),
            );
        }
        Ok(Self {
            stream,
            segments: segments.into_iter(),
            decoder,
            schema: Arc::new(whole.project(&columns)?),
            whole,
            columns,
            range,
            is_exact: selection.exact,
        })
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn read(&mut self, layered: Layered) -> Result<RecordBatch> {
        let chain = self.stream.chain();
        let Some(mut rows) = blocks::remaining_rows(chain, &layered.view, &mut self.decoder)? else {
            return Ok(RecordBatch::new_empty(self.schema()));
        };
        if self.is_exact && layered.needs_exact(&self.stream)? {
            let is_wanted = |piece: &Segment| is_in(self.range.as_ref(), piece);
            rows = exact::restore(chain, &rows, &layered, is_wanted, &mut self.decoder)?;
        }
        let rows = conform(&rows, &self.whole)?;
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
