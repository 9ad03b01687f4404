//! Reading a stream's rows and summaries.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use ripplestream_errors::{Result, unless_folded, unless_lost};
use ripplestream_store::{RecordId, Segment, Store, Stream};
use ripplestream_streams::exact::{Layered, layered_in};
use ripplestream_timeseries::block::Decoder;
use ripplestream_timeseries::schema::{conform, find_column, principal, unify};
use ripplestream_timeseries::summary::{self, APPROXIMATE};
use ripplestream_timeseries::table::TimeRange;

use super::correction::{Corrected, Corrections};
use super::description::Description;
use super::periods::Summaries;
use super::stretches::bounds_of;
use super::{Bound, KIND, ROWS, SUMMARIES, blocks, exact};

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
    corrections: Corrections,
    decoder: Decoder,
    /// The schema of the whole stream, and of the columns that were asked for.
    whole: SchemaRef,
    schema: SchemaRef,
    columns: Vec<usize>,
    range: Option<TimeRange>,
    is_exact: bool,
    track: u8,
    /// The number of rows that it has given, and of those that it has to pass over again.
    given: usize,
    repeated: usize,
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
/// numeric column. If a correction has left any period's figures only within a bound, the column `approximate` marks it.
pub fn read_summary(store: &Store, stream: &str, selection: &Selection) -> Result<RecordBatch> {
    summary_of(store.stream(stream)?, selection)
}

/// As [`read_summary`], for a stream that has been looked up.
pub fn summary_of(stream: Stream, selection: &Selection) -> Result<RecordBatch> {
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
        let mark = schema.column_with_name(APPROXIMATE).map(|_| APPROXIMATE.into());
        own.columns = ["start".into()].into_iter().chain(figures).chain(mark).collect();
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
        let mut look = || survey(&stream, track, range.as_ref(), last.clone(), &mut decoder);
        let (segments, whole) = unless_folded(look())?.map_or_else(look, Ok)?;
        let whole = if track == ROWS { Description::of(&stream)?.on(&whole) } else { whole };
        let corrections = Corrections::of(&stream)?;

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
            let deleted = corrections.deletions().next().map(|it| TimeRange::between(&whole, it.interval));
            let deleted = deleted.transpose()?.flatten();
            let time = range.iter().chain(&deleted).flat_map(TimeRange::columns);
            decoder.restrict_to(
                columns.iter().copied().chain(time).map(|column| whole.field(column).name().clone()),
            );
        }
        Ok(Self {
            stream,
            segments: segments.into_iter(),
            corrections,
            decoder,
            schema: Arc::new(whole.project(&columns)?),
            whole,
            columns,
            range,
            is_exact: selection.exact,
            track,
            given: 0,
            repeated: 0,
        })
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The different bounds that each column has in the rows that are still to come.
    pub(super) fn bounds(&mut self) -> Result<BTreeMap<String, Vec<Bound>>> {
        let mut all = BTreeMap::<String, Vec<Bound>>::new();
        for Layered { view, .. } in
            self.segments.as_slice().iter().filter(|it| !self.is_exact && it.view.items > 0)
        {
            let own =
                unless_lost(bounds_of(self.stream.chain(), view, &self.corrections, &mut self.decoder))?;
            for (column, bound) in own.into_iter().flatten() {
                let known = all.entry(column).or_default();
                known.extend((!known.contains(&bound)).then_some(bound));
            }
        }
        Ok(all)
    }

    /// The next segment's rows, with every column and the deleted ones too.
    pub(super) fn next_segment(&mut self) -> Option<Result<Corrected>> {
        self.segments.next().map(|layered| self.read(&layered))
    }

    fn read(&mut self, layered: &Layered) -> Result<Corrected> {
        let chain = self.stream.chain();
        let Some(mut part) = blocks::remaining_part(chain, &layered.view, &mut self.decoder)? else {
            let rows = RecordBatch::new_empty(self.whole.clone());
            return Ok(Corrected { rows, is_deleted: Vec::new(), bounds: Vec::new() });
        };
        if self.is_exact && layered.needs_exact(&self.stream)? {
            let is_wanted = |piece: &Segment| is_in(self.range.as_ref(), piece);
            part.rows = exact::restore(chain, &part.rows, layered, is_wanted, &mut self.decoder)?;
        }
        let corrected = self.corrections.apply(chain, &layered.view, part)?;
        if self.is_exact {
            exact::require_exact(&corrected, &self.stream)?;
        }
        Ok(Corrected { rows: conform(&corrected.rows, &self.whole)?, ..corrected })
    }

    /// Starts over where compaction has moved the rows that are still to come.
    fn restart(&mut self) -> Result<()> {
        let (stream, range) = (&self.stream, self.range.as_ref());
        let (segments, _) = survey(stream, self.track, range, self.whole.clone(), &mut self.decoder)?;
        (self.segments, self.repeated) = (segments.into_iter(), self.given);
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(corrected) = self.next_segment().transpose()? {
            let rows = self.select(corrected.remaining()?)?;
            let repeated = self.repeated.min(rows.num_rows());
            self.repeated -= repeated;
            if repeated == 0 || repeated < rows.num_rows() {
                self.given += rows.num_rows() - repeated;
                return Ok(Some(rows.slice(repeated, rows.num_rows() - repeated)));
            }
        }
        Ok(None)
    }

    fn select(&self, rows: RecordBatch) -> Result<RecordBatch> {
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
        let batch = unless_folded(self.next_batch()).transpose();
        batch.unwrap_or_else(|| self.restart().and_then(|()| self.next_batch())).transpose()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.segments.size_hint()
    }
}

impl ExactSizeIterator for Rows {}
