//! A series' exact layer: the columns that have a bound, stored again without one.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema};
use arrow_select::concat::concat_batches;
use ripplestream_errors::{Error, Result, StoreError};
use ripplestream_store::{Chain, Layer, RecordId, Segment, Stream, Transaction};
use ripplestream_streams::exact::{EXACT, Layered};
use ripplestream_streams::tally::Tally;
use ripplestream_timeseries::block::{Decoder, Encoder, Layout, SMALL_PART, Slice, Style};

use super::blocks::{self, BLOCK, Part};
use super::correction::Corrected;
use super::layouts::Layouts;
use super::{Bounds, Form, Streamlets};

/// A long part is cut into pieces of about this many rows, so that a time range takes little else with it.
const PIECE_ROWS: usize = 2 * SMALL_PART;

/// Stores the originals of a block of the view that has just been appended, given each part's stream and rows.
pub(super) fn write<'a>(
    view: RecordId,
    parts: impl Iterator<Item = (&'a str, &'a Slice)>,
    transaction: &mut Transaction,
    layouts: &mut Layouts,
    decoder: &mut Decoder,
) -> Result<()> {
    let view = decoder.layout(view.0).expect("the block's layout has been added").clone();
    let (columns, whole) = (view.bounded_columns(), view.schema());
    let fields = columns.iter().map(|&column| whole.field(column));
    let schema =
        Schema::new(Vec::from_iter(fields.map(|it| Field::new(it.name(), it.data_type().clone(), true))));
    let layout = layouts.record(
        Layout::new(&schema, &Bounds::default(), &[], &Streamlets::default())?,
        None,
        transaction,
        decoder,
    )?;

    let mut block = Block { view: &view, columns: &columns, layout, transaction, decoder };
    match &parts.collect::<Vec<_>>()[..] {
        [(name, slice)] if slice.length() >= SMALL_PART => {
            let rows = concat_batches(slice.rows[0].schema_ref(), &slice.rows)?;
            let size = rows.num_rows().div_ceil(rows.num_rows().div_ceil(PIECE_ROWS));
            let piece = |start: usize| [rows.slice(start, size.min(rows.num_rows() - start))];
            (0..rows.num_rows()).step_by(size).try_for_each(|start| block.put(&[(name, &piece(start))]))
        }
        shared => block.put(&Vec::from_iter(shared.iter().map(|(name, slice)| (*name, &slice.rows[..])))),
    }
}

struct Block<'a, 't> {
    view: &'a Layout,
    columns: &'a [usize],
    layout: RecordId,
    transaction: &'a mut Transaction<'t>,
    decoder: &'a mut Decoder,
}

impl Block<'_, '_> {
    fn put(&mut self, parts: &[(&str, &[RecordBatch])]) -> Result<()> {
        let (mut slices, mut streams) = (Vec::new(), Vec::new());
        for (name, rows) in parts {
            let stream = self
                .transaction
                .stream(name)
                .ok_or_else(|| Error::Data(format!("stream {name:?} is absent")))?;
            let rows =
                rows.iter().map(|rows| rows.project(self.columns)).collect::<std::result::Result<_, _>>()?;
            slices.push(Slice::new(rows));
            streams.push((stream.id(), stream.pinned(EXACT) == Some(self.layout)));
        }
        // Links would make one piece need others, for little gain on values that are not rounded.
        let layout = Arc::clone(self.decoder.layout(self.layout.0).expect("the layout has been added"));
        let mut encoder = Encoder::new(
            layout,
            self.layout.0,
            &Streamlets::default(),
            Style { form: Form::Coded, ..Style::default() },
        );
        let encoded = encoder.encode(&slices)?;
        let tally =
            Tally { items: slices.iter().map(Slice::length).sum::<usize>() as u64, ..Tally::default() };
        let needs: Vec<RecordId> = encoded.needs.iter().copied().map(RecordId).collect();
        let record =
            self.transaction.put_in(Layer::Exact, BLOCK, &encoded.bytes, &needs, &tally.to_note())?;

        let mut offset = 0;
        for (((_, rows), slice), (stream, is_pinned)) in parts.iter().zip(&slices).zip(streams) {
            let (items, seconds) = (slice.length() as u64, self.view.seconds(rows)?);
            self.transaction.append(stream, Segment { track: EXACT, record, offset, items, seconds })?;
            if !is_pinned {
                self.transaction.pin(stream, EXACT, self.layout)?;
            }
            offset += items;
        }
        Ok(())
    }
}

/// The pieces of the exact layer that restore a segment of the view, each with the place of its first row in the
/// segment. Where pieces are lost, it ends early.
///
/// Segments that are lost are left out of a stream, so those that follow one of the view may belong to another.
/// A block's own pieces are the very next records, but for their layout.
pub(super) fn pieces(chain: &Chain, Layered { view, exact }: &Layered) -> Result<Vec<(usize, Segment)>> {
    let Some(first) = exact.first() else { return Ok(Vec::new()) };
    let mut record = view.record.0 + 1;
    if first.record.0 == record + 1 && blocks::layout_of(chain, first.record)? == Some(RecordId(record)) {
        record += 1;
    }
    // Rows are counted as in the view's block. A follower's first segment may lack its first rows.
    let mut row = first.offset;
    let mut pieces = Vec::new();
    for (piece, _) in exact.iter().zip(record..).take_while(|(piece, record)| piece.record.0 == *record) {
        let end = row.saturating_add(piece.items);
        if end > view.offset + view.items || (pieces.is_empty() && row > view.offset) {
            return Err(chain.undecodable(view.record, "its exact layer does not fit it").into());
        }
        let start = row.max(view.offset);
        if start < end {
            let rest = Segment { offset: piece.offset + (start - row), items: end - start, ..*piece };
            pieces.push(((start - view.offset) as usize, rest));
        }
        row = end;
    }
    Ok(pieces)
}

/// The rows of a segment of the view, with the original values in the pieces that are `is_wanted`. The other
/// pieces may be absent.
pub(super) fn restore(
    chain: &Chain,
    view: &RecordBatch,
    layered: &Layered,
    is_wanted: impl Fn(&Segment) -> bool,
    decoder: &mut Decoder,
) -> Result<RecordBatch> {
    let pieces = pieces(chain, layered)?;
    if pieces.iter().map(|(_, piece)| piece.items).sum::<u64>() != layered.view.items {
        return Err(Error::Data("some of those originals were lost to damage, or never kept".into()));
    }
    let mut restored = Vec::new();
    for (start, piece) in pieces {
        let stored = view.slice(start, piece.items as usize);
        restored.push(if is_wanted(&piece) {
            restore_piece(chain, &stored, &piece, decoder)?
        } else {
            stored
        });
    }
    Ok(concat_batches(view.schema_ref(), &restored)?)
}

/// Fails if an edit has put values within a bound, since those have no exact layer.
pub(super) fn require_exact(corrected: &Corrected, stream: &Stream) -> Result<()> {
    match corrected.bounds.first() {
        Some((column, _)) => Err(Error::Data(format!(
            "some of column {column:?} of stream {:?} was written without --keep-exact, so its originals are gone",
            stream.name()
        ))),
        None => Ok(()),
    }
}

/// The rows of the view that one piece is for, with their original values.
pub(super) fn restore_piece(
    chain: &Chain,
    view: &RecordBatch,
    piece: &Segment,
    decoder: &mut Decoder,
) -> Result<RecordBatch> {
    let Part { rows: originals, .. } = blocks::part(chain, piece, decoder).map_err(|error| match error {
        // The view has been read, so what is gone is an older block that this one needs.
        Error::Store(StoreError::PrunedCommit { folder, .. }) => StoreError::NoExact(folder).into(),
        other => other,
    })?;
    let misfit = |_| chain.undecodable(piece.record, "it does not fit the view");
    let mut columns = view.columns().to_vec();
    for (field, original) in originals.schema_ref().fields().iter().zip(originals.columns()) {
        columns[view.schema_ref().index_of(field.name()).map_err(misfit)?] = original.clone();
    }
    Ok(RecordBatch::try_new(view.schema(), columns)?)
}
