//! The rows that a stream holds while it is being written to: in earlier commits, in new blocks, and waiting for one.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow_schema::{DataType, FieldRef, SchemaRef};
use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::{RecordId, Segment, Stream};
use ripplestream_timeseries::repeats::Precision;
use ripplestream_timeseries::schema::conform;

use crate::correction::Corrections;
use crate::stretches::bounds_of;
use crate::times::{self, Seconds, common, union};
use crate::writer::{Target, Writer};
use crate::{Bound, ROWS, blocks};

/// Rows are compared with the latest inputs of their own write that cover their time this many times over. More
/// than that are different sensors, of which each would be compared with all the others.
const DEPTH: i64 = 4;

/// Some consecutive rows.
#[derive(Clone)]
pub(super) enum Stretch {
    Earlier(Segment),
    /// Of this write, counted from its first row.
    New(Range<u64>),
}

/// A row: its block and its offset there, or for one of this write no block and its number.
pub(super) type Place = (Option<RecordId>, u64);

impl Stretch {
    pub fn place(&self, row: u64) -> Place {
        match self {
            Self::Earlier(segment) => (Some(segment.record), segment.offset + row),
            Self::New(rows) => (None, rows.start + row),
        }
    }
}

/// The rows of a stretch, in the stream's schema.
pub(super) struct Loaded {
    pub rows: RecordBatch,
    pub is_deleted: Vec<bool>,
    pub precision: Precision,
}

/// What one input has added.
#[derive(Default)]
pub(super) struct Addition {
    rows: Range<u64>,
    pub seconds: Option<Seconds>,
    /// For each column, its value if all the rows have the same.
    constants: Vec<Option<ArrayRef>>,
}

impl Addition {
    pub fn starting_at(row: u64) -> Self {
        Self { rows: row..row, ..Self::default() }
    }

    pub fn has_times(&self) -> bool {
        self.seconds.is_some()
    }

    pub fn extend(&mut self, rows: &RecordBatch) -> Result<()> {
        let constants = constants(rows)?;
        if self.rows.is_empty() {
            self.constants = constants;
        } else if rows.num_rows() > 0 {
            self.constants
                .iter_mut()
                .zip(constants)
                .for_each(|(own, next)| _ = own.take_if(|own| next.as_ref() != Some(own)));
        }
        self.rows.end += rows.num_rows() as u64;
        self.seconds = union(self.seconds, times::seconds(rows)?);
        Ok(())
    }

    /// Whether it shares no row with rows that have these constants, as the files of two sensors do not.
    fn differs_from(&self, constants: &[Option<ArrayRef>]) -> bool {
        self.constants
            .iter()
            .zip(constants)
            .any(|pair| matches!(pair, (Some(own), Some(other)) if own != other))
    }
}

fn constants(rows: &RecordBatch) -> Result<Vec<Option<ArrayRef>>> {
    let constant = |column: &ArrayRef| {
        let others =
            column.len().checked_sub(1).filter(|&others| others > 0 && column.logical_null_count() == 0)?;
        // A slice would hold on to the whole column.
        (column.slice(0, others) == column.slice(1, others))
            .then(|| arrow_select::take::take(column, &UInt32Array::from(vec![0]), None))
    };
    Ok(rows
        .columns()
        .iter()
        .map(|column| constant(column).transpose())
        .collect::<std::result::Result<_, _>>()?)
}

pub(super) struct Held {
    pub target: Target,
    /// The stream before this write, unless it is new.
    pub before: Option<Stream>,
    pub corrections: Corrections,
    /// Those of the earlier inputs of this write.
    pub additions: Vec<Addition>,
}

impl Held {
    /// Whether any row may have a time within these seconds.
    pub fn reaches(&self, seconds: Option<Seconds>) -> bool {
        let earlier = self.before.as_ref().map(|stream| stream.seconds(ROWS));
        let mut all = earlier.into_iter().chain(self.additions.iter().map(|addition| addition.seconds));
        all.any(|own| common(own, seconds).is_some())
    }

    /// The stretches that may repeat some rows.
    pub fn near(&self, writer: &Writer, rows: &RecordBatch) -> Result<Vec<Stretch>> {
        let Some(seconds @ (first, last)) = times::seconds(rows)? else { return Ok(Vec::new()) };
        let mut stretches = Vec::new();
        for segment in self.before.iter().flat_map(|stream| stream.around(first..=last).track(ROWS)) {
            let segment =
                unless_lost(segment)?.filter(|segment| common(segment.seconds, Some(seconds)).is_some());
            stretches.extend(segment.map(Stretch::Earlier));
        }
        let length = |(first, last): Seconds| last.saturating_sub(first).saturating_add(1);
        let (mut room, constants) = (length(seconds).saturating_mul(DEPTH), constants(rows)?);
        let mut chosen = Vec::new();
        for addition in self.additions.iter().rev().filter(|addition| !addition.differs_from(&constants)) {
            if let Some(shared) = common(addition.seconds, Some(seconds)).filter(|_| room > 0) {
                room -= length(shared);
                chosen.push(&addition.rows);
            }
        }
        let pieces = writer.track(self.target).pieces();
        for rows in chosen.into_iter().rev() {
            let own = pieces.iter().map(|piece| piece.start.max(rows.start)..piece.end.min(rows.end));
            stretches.extend(own.filter(|rows| !rows.is_empty()).map(Stretch::New));
        }
        Ok(stretches)
    }

    /// Gives `None` if the rows are lost.
    pub fn load(&self, writer: &mut Writer, stretch: &Stretch) -> Result<Option<Loaded>> {
        let track = writer.track(self.target);
        let schema = track.schema.clone();
        let segment = match stretch {
            Stretch::Earlier(segment) => *segment,
            Stretch::New(rows) => match track.segment_of(rows.start) {
                Some((own, row)) => Segment { offset: own.offset + row, items: rows.end - rows.start, ..own },
                None => {
                    let rows = track.waiting_among(rows);
                    let precision =
                        Precision { bounds: vec![Bound::EXACT; rows.num_columns()], sentinels: Vec::new() };
                    return Ok(Some(Loaded { is_deleted: vec![false; rows.num_rows()], rows, precision }));
                }
            },
        };
        unless_lost(self.read(writer, &segment, &schema))
    }

    fn read(&self, writer: &mut Writer, segment: &Segment, schema: &SchemaRef) -> Result<Loaded> {
        let chain = writer.transaction.chain();
        let corrected = self.corrections.apply(chain, segment, writer.segments.part(chain, segment)?)?;
        let layout = blocks::layout_for(chain, segment.record, &mut writer.decoder)?;
        let bounds = bounds_of(chain, segment, &self.corrections, &mut writer.decoder)?;
        let bound = |field: &FieldRef| {
            let own = corrected.rows.column_by_name(field.name()).map(Array::data_type);
            // The text of a single float is read as a double that is not quite the same.
            let is_widened = own == Some(&DataType::Float32) && *field.data_type() == DataType::Float64;
            let unbounded = if is_widened { Bound::Relative(f32::EPSILON.into()) } else { Bound::EXACT };
            bounds.get(field.name()).copied().unwrap_or(unbounded)
        };
        let precision =
            Precision { bounds: schema.fields().iter().map(bound).collect(), sentinels: layout.sentinels() };
        Ok(Loaded { rows: conform(&corrected.rows, schema)?, is_deleted: corrected.is_deleted, precision })
    }
}
