//! One thread's share of a scan: each piece is ruled out, outlined or decoded.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::concat_batches;
use datafusion::scalar::ScalarValue;
use ripplestream_errors::{Result, unless_folded_again};
use ripplestream_series::pieces::{Piece, Reader};

use super::cells::{aspect, labels, widen};
use super::filter::nanoseconds;
use super::latest::Floors;
use super::outlines::Outlined;
use super::scan::Scan;
use super::{Aspect, Content};

/// Batches of fewer rows than this are gathered into one.
const SMALL_BATCH: usize = 2048;
/// A block has outlines only if its pieces are this large on average.
const OUTLINED_ROWS: u64 = 256;

pub(super) struct Job {
    pub scan: Arc<Scan>,
    pub pieces: Vec<Piece>,
    pub floors: Option<Arc<Mutex<Floors>>>,
}

/// What a piece's outline makes of it.
enum Verdict {
    RuledOut,
    Row(RecordBatch),
    Decode,
}

impl Job {
    pub fn run(self) -> Result<Vec<RecordBatch>> {
        let (fleet, columns) = (&self.scan.fleet, self.scan.columns());
        let shapes = BTreeSet::from_iter(self.pieces.iter().map(|piece| fleet.members[piece.stream()].shape));
        let names = shapes
            .iter()
            .flat_map(|&shape| columns.iter().filter_map(move |&it| fleet.shapes[shape].name_of(it)));
        let mut reader = Reader::new(names.map(String::from).collect(), self.scan.is_exact);

        let mut batches = Vec::new();
        let mut looks = 0;
        let mut folded = self.read(&self.pieces, looks, &mut reader, &mut batches)?;
        while !folded.is_empty() {
            looks += 1;
            folded = self.read(&Piece::find_again(&folded)?, looks, &mut reader, &mut batches)?;
        }
        let are_small = |a: &RecordBatch, b: &RecordBatch| a.num_rows().max(b.num_rows()) < SMALL_BATCH;
        let gathered = |run: &[RecordBatch]| match run {
            [only] => Ok(only.clone()),
            _ => Ok(concat_batches(&self.scan.schema, run)?),
        };
        batches.chunk_by(are_small).map(gathered).collect()
    }

    /// Adds the rows of some pieces to the batches. If compaction has moved any, it returns those that it has not read.
    fn read(
        &self,
        pieces: &[Piece],
        looks: u32,
        reader: &mut Reader,
        batches: &mut Vec<RecordBatch>,
    ) -> Result<Vec<Piece>> {
        let (fleet, mut folded) = (&self.scan.fleet, Vec::new());
        for block in pieces.chunk_by(Piece::shares_block) {
            if !folded.is_empty() {
                folded.extend_from_slice(block);
                continue;
            }
            let mut coded = Vec::new();
            for piece in block {
                match unless_folded_again(self.judge(piece, reader), looks)? {
                    None => folded.push(piece.clone()),
                    Some(Verdict::RuledOut) => {}
                    Some(Verdict::Row(row)) => batches.push(row),
                    Some(Verdict::Decode) => coded.push(piece.clone()),
                }
            }
            if self.floors.is_some() {
                coded.reverse();
            }
            let shape = |piece: &Piece| fleet.members[piece.stream()].shape;
            for run in coded.chunk_by(|a, b| a.joins(b) && shape(a) == shape(b) && !self.scan.is_exact) {
                match unless_folded_again(self.decode(run, reader), looks)? {
                    None => folded.extend_from_slice(run),
                    Some(rows) => batches.extend(rows),
                }
            }
        }
        Ok(folded)
    }

    fn judge(&self, piece: &Piece, reader: &mut Reader) -> Result<Verdict> {
        let (scan, member) = (&*self.scan, piece.stream());
        let may_outline = scan.may_outline && scan.filter.is_only_time(&scan.fleet, member);
        if may_outline && scan.columns().is_empty() && !piece.is_corrected() {
            return self.counted(piece).map(Verdict::Row);
        }
        let is_of_use = piece.rows() >= OUTLINED_ROWS && (may_outline || scan.pruner.is_some());
        let Some(outline) = is_of_use.then(|| reader.outline(piece)).transpose()?.flatten() else {
            return Ok(Verdict::Decode);
        };
        let outlined = Outlined { fleet: &scan.fleet, member, outline: &outline };
        if scan.pruner.as_ref().is_some_and(|pruner| pruner.rules_out(&outlined)) {
            return Ok(Verdict::RuledOut);
        } else if !may_outline || !self.may_stand_for_all(&outlined)? {
            return Ok(Verdict::Decode);
        }
        let cells = scan.contents.iter().map(|&content| outlined.cell(content));
        let Some(cells) = cells.collect::<Result<Option<Vec<_>>>>()? else { return Ok(Verdict::Decode) };
        let row = self.batch(cells, 1)?;
        self.note_latest(member, &row)?;
        Ok(Verdict::Row(row))
    }

    /// The row of a piece of which only the number of rows is wanted. Its commit has that.
    fn counted(&self, piece: &Piece) -> Result<RecordBatch> {
        let cell = |content: &Content| match content {
            Content::Stream => {
                labels([(self.scan.fleet.members[piece.stream()].name.as_str(), 1)].into_iter())
            }
            _ => Arc::new(Int64Array::from(vec![piece.rows() as i64])) as ArrayRef,
        };
        self.batch(self.scan.contents.iter().map(cell).collect(), 1)
    }

    /// Whether all of a piece's rows pass the filter, and its latest row is the one that the query would choose.
    fn may_stand_for_all(&self, piece: &Outlined) -> Result<bool> {
        let scan = &*self.scan;
        let window = scan.filter.window(&scan.fleet, piece.member);
        if window.is_none() && scan.latest.is_none() {
            return Ok(true);
        }
        let Some(time) = scan.fleet.shape(piece.member).time else { return Ok(false) };
        let Some((first, last)) = piece.extremes(time)? else { return Ok(false) };
        let is_inside = |time: &ArrayRef| {
            let time = ScalarValue::try_from_array(time, 0).ok().and_then(|time| nanoseconds(&time));
            time.is_some_and(|time| window.is_none_or(|window| window.has(time)))
        };
        let mut may = piece.is_full(time)? && is_inside(&first) && is_inside(&last);
        if let Some(latest) = &scan.latest {
            may &= latest.time == time;
            for &column in &latest.needed {
                may &= piece.cell(Content::Of(column, Aspect::Value))?.is_some_and(|value| value.is_valid(0));
            }
        }
        Ok(may)
    }

    fn decode(&self, run: &[Piece], reader: &mut Reader) -> Result<Option<RecordBatch>> {
        let Some(decoded) = reader.decode(run)? else { return Ok(None) };
        let (fleet, rows) = (&self.scan.fleet, decoded.lengths.iter().sum());
        let mut columns = Vec::new();
        for &content in &self.scan.contents {
            columns.push(match content {
                Content::Stream => {
                    let names = run.iter().map(|piece| fleet.members[piece.stream()].name.as_str());
                    labels(names.zip(decoded.lengths.iter().copied()))
                }
                Content::Rows => Arc::new(Int64Array::from_value(1, rows)),
                Content::Of(column, wanted) => {
                    let (name, described) =
                        (fleet.shape(run[0].stream()).name_of(column), &fleet.columns[column]);
                    let stored = name.map(|name| decoded.column(name)).transpose()?.flatten();
                    let values = widen(stored, &described.name, &described.kind, rows)?;
                    let mut bounds = Vec::new();
                    if matches!(wanted, Aspect::Bound | Aspect::Low | Aspect::High) {
                        let all = reader.bounds(&run[0])?.into_iter();
                        bounds.extend(
                            all.filter(|(own, _)| Some(own.as_str()) == name).map(|(_, bound)| bound),
                        );
                    }
                    aspect(&values, wanted, &fleet.type_of(content), &bounds)?
                }
            });
        }
        let (batch, mut first) = (self.batch(columns, rows)?, 0);
        for (piece, &length) in run.iter().zip(&decoded.lengths).filter(|_| self.floors.is_some()) {
            self.note_latest(piece.stream(), &batch.slice(first, length))?;
            first += length;
        }
        Ok(Some(batch))
    }

    fn note_latest(&self, member: usize, rows: &RecordBatch) -> Result<()> {
        let scan = &*self.scan;
        let Some((latest, floors)) = scan.latest_of(member).zip(self.floors.as_ref()) else { return Ok(()) };
        let values = |&column: &usize| {
            let place =
                scan.contents.iter().position(|content| *content == Content::Of(column, Aspect::Value));
            place.map(|place| rows.column(place).clone())
        };
        let needed = latest.needed.iter().map(values).collect::<Option<Vec<_>>>();
        let Some((times, needed)) = values(&latest.time).zip(needed) else { return Ok(()) };
        let window = scan.filter.window(&scan.fleet, member);
        floors.lock().unwrap_or_else(PoisonError::into_inner).add(member, window, &times, &needed)
    }

    fn batch(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let count = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.scan.schema.clone(), columns, &count)?)
    }
}
