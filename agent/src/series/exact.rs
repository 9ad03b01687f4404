//! A series' exact layer: the columns that have a bound, stored again without one.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema};
use arrow_select::concat::concat_batches;
use ripplestream_store::{Chain, Layer, RecordId, Segment, Transaction};
use ripplestream_timeseries::block::{Decoder, Encoder, Layout, SMALL_PART, Slice};

use super::blocks::{self, BLOCK, Layouts};
use super::{Bounds, Form, Streamlets};
use crate::exact::{EXACT, Layered};
use crate::tally::Tally;
use crate::{Error, Result, StoreError};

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
            let mut slice = Slice { rows, follows: None };
            if slice.length() < SMALL_PART {
                let last = stream
                    .track(EXACT)
                    .next_back()
                    .transpose()?
                    .filter(|last| last.items < SMALL_PART as u64);
                slice.follows = last.map(|last| (last.record.0, last.offset as usize));
            }
            slices.push(slice);
            streams.push((stream.id(), stream.pinned(EXACT) == Some(self.layout)));
        }
        // The block before may have been discarded, and then this one starts afresh.
        let chain = self.transaction.chain();
        if let Some((parent, _)) = slices.iter().find_map(|slice| slice.follows)
            && chain.holds(RecordId(parent))?
        {
            blocks::load(chain, RecordId(parent), self.decoder)?;
        }
        // Links would make one piece need others, for little gain on values that are not rounded.
        let layout = Arc::clone(self.decoder.layout(self.layout.0).expect("the layout has been added"));
        let mut encoder = Encoder::new(layout, self.layout.0, &Streamlets::default(), Form::Coded);
        let encoded = encoder.encode(&slices, self.decoder)?;
        let tally =
            Tally { items: slices.iter().map(Slice::length).sum::<usize>() as u64, ..Tally::default() };
        let needs: Vec<RecordId> = encoded.needs.iter().copied().map(RecordId).collect();
        let record =
            self.transaction.put_in(Layer::Exact, BLOCK, &encoded.bytes, &needs, &tally.to_note())?;
        encoder.stored_as(record.0, encoded, self.decoder);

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

/// The rows of a segment of the view with their original values, of the pieces that are `is_wanted`.
pub(super) fn restore(
    chain: &Chain,
    view: &RecordBatch,
    layered: &Layered,
    is_wanted: impl Fn(&Segment) -> bool,
    decoder: &mut Decoder,
) -> Result<RecordBatch> {
    let misfit = || chain.undecodable(layered.view.record, "its exact layer does not fit it");
    let all = layered.exact.iter().try_fold(0u64, |sum, piece| sum.checked_add(piece.items));
    // A follower's first segment may lack its first rows.
    let mut skipped = all.and_then(|all| all.checked_sub(layered.view.items)).ok_or_else(misfit)?;
    let (mut start, mut restored) = (0, Vec::new());
    for piece in &layered.exact {
        let cut = skipped.min(piece.items);
        let piece = Segment { offset: piece.offset + cut, items: piece.items - cut, ..*piece };
        if piece.items > 0 && is_wanted(&piece) {
            let originals = blocks::rows(chain, &piece, decoder).map_err(|error| match error {
                // The view has been read, so what is gone is an older block that this one needs.
                Error::Store(StoreError::PrunedCommit { folder, .. }) => StoreError::NoExact(folder).into(),
                other => other,
            })?;
            let mut columns = view.slice(start, originals.num_rows()).columns().to_vec();
            for (field, original) in originals.schema_ref().fields().iter().zip(originals.columns()) {
                columns[view.schema_ref().index_of(field.name()).map_err(|_| misfit())?] = original.clone();
            }
            restored.push(RecordBatch::try_new(view.schema(), columns)?);
        }
        (skipped, start) = (skipped - cut, start + piece.items as usize);
    }
    Ok(concat_batches(view.schema_ref(), &restored)?)
}
