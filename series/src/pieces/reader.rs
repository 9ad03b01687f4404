//! Reading pieces: their bounds, their outlines, or their rows.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_schema::DataType;
use arrow_select::nullif::nullif;
use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::{RecordId, Segment};
use ripplestream_streams::exact::{Layered, layered};
use ripplestream_streams::tally::Tally;
use ripplestream_timeseries::block::{BlockRows, Decoder, Outline};
use ripplestream_timeseries::schema::{principal, time_column};

use super::Piece;
use crate::blocks::{self, Part};
use crate::stretches::all_bounds_of;
use crate::{Bound, ROWS, exact};

/// Reads some columns of pieces. It keeps the last block, so pieces should come in the order of their blocks.
pub struct Reader {
    columns: Vec<String>,
    is_exact: bool,
    /// The last piece that it was given. What follows is of that piece's writer, and the options of its block.
    last: Option<Piece>,
    decoder: Decoder,
    exact_decoder: Decoder,
    outlines: Option<Vec<Arc<Outline>>>,
    block: Option<BlockRows>,
}

/// The rows of some pieces, with their corrections applied.
pub struct Decoded {
    /// The number of rows that each piece has left.
    pub lengths: Vec<usize>,
    rows: RecordBatch,
    sentinels: Vec<f64>,
}

impl Reader {
    /// It decodes only the columns of these names, as they were written if it `is_exact`.
    pub fn new(columns: Vec<String>, is_exact: bool) -> Self {
        let (decoder, exact_decoder) = Default::default();
        Self { columns, is_exact, last: None, decoder, exact_decoder, outlines: None, block: None }
    }

    /// The bounds of a piece's values, by column. Where corrections give a column several, each value is within one.
    pub fn bounds(&mut self, piece: &Piece) -> Result<Vec<(String, Bound)>> {
        if self.is_exact {
            return Ok(Vec::new());
        }
        self.turn_to(piece);
        let (chain, corrections) = (piece.source.stream.chain(), &piece.source.corrections);
        Ok(unless_lost(all_bounds_of(chain, &piece.segment, corrections, &mut self.decoder))?
            .unwrap_or_default())
    }

    /// A piece's outline, if its block has one and that holds for the rows which [`decode`](Self::decode) would give.
    pub fn outline(&mut self, piece: &Piece) -> Result<Option<Arc<Outline>>> {
        let (chain, Segment { record, offset, items, .. }) = (piece.source.stream.chain(), piece.segment);
        if piece.is_corrected() || (self.is_exact && Tally::of(chain, record)?.altered) {
            return Ok(None);
        }
        self.turn_to(piece);
        if self.outlines.is_none() {
            let mut outlines = Vec::new();
            if !lacks_any(piece)? {
                let layout = blocks::layout_for(chain, record, &mut self.decoder)?;
                outlines = Outline::all(&chain.read(record)?, &layout)
                    .map_err(|it| chain.undecodable(record, it))?;
            }
            self.outlines = Some(outlines.into_iter().map(Arc::new).collect());
        }
        let mut outlines = self.outlines.iter().flatten();
        Ok(outlines.find(|outline| (outline.offset, outline.rows) == (offset, items)).cloned())
    }

    /// The rows of pieces of which each [joins](Piece::joins) the next. Originals are read one piece at a time.
    pub fn decode(&mut self, run: &[Piece]) -> Result<Option<Decoded>> {
        let Some(first) = run.first() else { return Ok(None) };
        let (stream, chain) = (&first.source.stream, first.source.stream.chain());
        let segment = Segment { items: run.iter().map(Piece::rows).sum(), ..first.segment };
        self.turn_to(first);
        let Some(mut part) = self.part(first, &segment)? else { return Ok(None) };
        if self.is_exact {
            // A fold has no exact layer.
            let all = match segment.record.is_folded() {
                true => vec![Layered { view: segment, exact: Vec::new() }],
                false => {
                    layered(&stream.in_commit(segment.record.commit()), ROWS, |other| *other == segment)?
                }
            };
            for own in all {
                if own.needs_exact(stream)? {
                    part.rows = exact::restore(chain, &part.rows, &own, |_| true, &mut self.exact_decoder)?;
                }
            }
        }
        let corrected = first.source.corrections.apply(chain, &segment, part)?;
        if self.is_exact {
            exact::require_exact(&corrected, stream)?;
        }
        let rows = corrected.remaining()?;
        let (is_whole, mut flags) = (rows.num_rows() as u64 == segment.items, &corrected.is_deleted[..]);
        let length = |piece: &Piece| {
            let own = flags.split_off(..piece.rows() as usize).unwrap_or_default();
            if is_whole { own.len() } else { own.iter().filter(|is_deleted| !**is_deleted).count() }
        };
        let sentinels = blocks::layout_for(chain, segment.record, &mut self.decoder)?.sentinels();
        Ok(Some(Decoded { lengths: run.iter().map(length).collect(), rows, sentinels }))
    }

    fn part(&mut self, piece: &Piece, segment: &Segment) -> Result<Option<Part>> {
        let chain = piece.source.stream.chain();
        if lacks_any(piece)? {
            return blocks::remaining_part(chain, segment, &mut self.decoder);
        }
        if !piece.source.corrections.is_empty() {
            // Deletions go by the rows' times.
            let schema = blocks::layout_for(chain, segment.record, &mut self.decoder)?.schema();
            let time = time_column(&schema).map(|time| schema.field(time).name());
            let names =
                schema.fields().iter().filter(|field| Some(principal(field).unwrap_or(field.name())) == time);
            let added = Vec::from_iter(
                names.map(|field| field.name().clone()).filter(|it| !self.columns.contains(it)),
            );
            self.block.take_if(|_| !added.is_empty());
            self.columns.extend(added);
        }
        if self.block.is_none() {
            self.decoder.restrict_to(self.columns.iter().cloned());
            self.block = Some(blocks::whole(chain, segment.record, &mut self.decoder)?);
        }
        self.block.as_ref().map(|block| blocks::part_of(block, chain, segment)).transpose()
    }

    fn turn_to(&mut self, piece: &Piece) {
        if self.last.as_ref().is_some_and(|last| last.shares_block(piece)) {
            return;
        }
        if self.last.replace(piece.clone()).is_some_and(|last| !last.has_writer_of(piece)) {
            (self.decoder, self.exact_decoder) = Default::default();
        }
        (self.outlines, self.block) = (None, None);
    }
}

/// Whether its block needs a record that is lost.
fn lacks_any(piece: &Piece) -> Result<bool> {
    let chain = piece.source.stream.chain();
    let is_lost = |any, need: &RecordId| Ok(any || chain.is_lost(*need)?);
    chain.record(piece.segment.record)?.needs.iter().try_fold(false, is_lost)
}

impl Decoded {
    /// The column of this name, unless the rows have none. NaN and the values that mean "missing" are left out.
    pub fn column(&self, name: &str) -> Result<Option<ArrayRef>> {
        let Some(column) = self.rows.column_by_name(name) else { return Ok(None) };
        let kind = column.data_type();
        if !(kind.is_floating() || (kind.is_integer() && !self.sentinels.is_empty())) {
            return Ok(Some(column.clone()));
        }
        let as_stored =
            |&sentinel: &f64| if *kind == DataType::Float32 { f64::from(sentinel as f32) } else { sentinel };
        let sentinels = Vec::from_iter(self.sentinels.iter().map(as_stored));
        let numbers = arrow_cast::cast(column, &DataType::Float64)?;
        let is_missing = |number: f64| number.is_nan() || sentinels.contains(&number);
        let missing = BooleanArray::from_unary(numbers.as_primitive::<Float64Type>(), is_missing);
        Ok(Some(if missing.true_count() == 0 { column.clone() } else { nullif(column, &missing)? }))
    }
}
