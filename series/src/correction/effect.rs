//! What corrections do to one segment. Rows are counted from its first.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, BooleanArray, RecordBatch, new_null_array};
use arrow_schema::{Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use arrow_select::interleave::interleave;
use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId, Segment};
use ripplestream_timeseries::schema::{conform, widened};

use super::record::{Correction, Edit, ranges};
use crate::Bound;
use crate::blocks::Part;

/// That of one correction.
pub(crate) struct Effect {
    pub record: RecordId,
    pub deleted: Vec<usize>,
    /// Each column, and the rows in which it changes, each with its row among the edit's values.
    pub cells: Vec<(String, Vec<(usize, usize)>)>,
    /// Without one, those cells are cleared.
    pub edit: Option<Edit>,
}

impl Effect {
    pub(super) fn of_deletion(
        record: RecordId,
        mut is_inside: Vec<bool>,
        columns: &[String],
        part: &Part,
    ) -> Self {
        if columns.is_empty() {
            // They have no times any more.
            part.purged.iter().for_each(|rows| is_inside[rows.clone()].fill(true));
        }
        let rows = || (0..is_inside.len()).filter(|&row| is_inside[row]);
        let cells =
            columns.iter().map(|column| (column.clone(), rows().map(|row| (row, 0)).collect())).collect();
        Self { record, deleted: rows().filter(|_| columns.is_empty()).collect(), cells, edit: None }
    }

    pub(super) fn of_block(record: RecordId, correction: Correction, segment: &Segment) -> Self {
        let own = |offset: u64| {
            offset.checked_sub(segment.offset).filter(|&row| row < segment.items).map(|row| row as usize)
        };
        let mut effect = Self { record, deleted: Vec::new(), cells: Vec::new(), edit: None };
        match correction {
            Correction::Deletion(_) => {}
            Correction::Removal(_, rows) => effect.deleted.extend(rows.numbers().filter_map(own)),
            Correction::Edit(edit) => {
                let rows: Vec<Option<usize>> = edit.rows.numbers().map(own).collect();
                for (column, changed) in &edit.cells {
                    let pair = |place: u64| Some(((*rows.get(place as usize)?)?, place as usize));
                    effect.cells.push((column.clone(), changed.numbers().filter_map(pair).collect()));
                }
                effect.edit = Some(edit);
            }
        }
        effect
    }

    /// The rows in which any cell changes, in order.
    pub fn changed_rows(&self) -> Vec<usize> {
        let mut rows = Vec::from_iter(self.cells.iter().flat_map(|(_, cells)| cells).map(|(row, _)| *row));
        rows.sort_unstable();
        rows.dedup();
        rows
    }

    /// The rows in which a column changes.
    pub fn rows_of(&self, column: &str) -> impl Iterator<Item = usize> {
        self.cells
            .iter()
            .filter(move |(name, _)| name == column)
            .flat_map(|(_, cells)| cells)
            .map(|(row, _)| *row)
    }

    /// The columns whose new values have moved, within these bounds.
    pub fn bounds(&self) -> &[(String, Bound)] {
        self.edit.as_ref().map_or(&[], |edit| &edit.bounds)
    }
}

/// A segment's rows, with corrections applied.
pub(crate) struct Corrected {
    /// All of them, in their block's columns and any that an edit adds.
    pub rows: RecordBatch,
    pub is_deleted: Vec<bool>,
    /// The columns in which edits have put values that have moved, within these bounds.
    pub bounds: Vec<(String, Bound)>,
}

impl Corrected {
    pub fn new(chain: &Chain, Part { mut rows, purged }: Part, effects: &[Effect]) -> Result<Self> {
        let mut is_deleted = vec![false; rows.num_rows()];
        purged.into_iter().for_each(|rows| is_deleted[rows].fill(true));
        for effect in effects {
            effect.deleted.iter().for_each(|&row| is_deleted[row] = true);
            let values = effect.edit.as_ref().map(|edit| edit.values(chain, effect.record)).transpose()?;
            rows = overlay(&rows, values.as_ref(), &effect.cells)?;
        }
        Ok(Self { rows, is_deleted, bounds: effects.iter().flat_map(Effect::bounds).cloned().collect() })
    }

    /// The rows that are not deleted.
    pub fn remaining(&self) -> Result<RecordBatch> {
        if !self.is_deleted.contains(&true) {
            return Ok(self.rows.clone());
        }
        let stays: BooleanArray = self.is_deleted.iter().map(|is_deleted| Some(!is_deleted)).collect();
        Ok(filter_record_batch(&self.rows, &stays)?)
    }

    /// The runs of those rows.
    pub fn runs(&self) -> Vec<Range<u64>> {
        ranges((0..).zip(&self.is_deleted).filter(|(_, is_deleted)| !**is_deleted).map(|(row, _)| row))
    }
}

/// Rows with some `cells` taken from `values`, or without those, cleared. Columns are added and widened as need be.
pub(crate) fn overlay(
    rows: &RecordBatch,
    values: Option<&RecordBatch>,
    cells: &[(String, Vec<(usize, usize)>)],
) -> Result<RecordBatch> {
    let schema: SchemaRef =
        values.map_or(Ok(rows.schema()), |values| widened(rows.schema_ref(), values.schema_ref()))?;
    let mut columns = conform(rows, &schema)?.columns().to_vec();
    for (name, cells) in cells.iter().filter(|(_, cells)| !cells.is_empty()) {
        let Some((column, field)) = schema.column_with_name(name) else { continue };
        let new = match values {
            Some(values) => conform(values, &Arc::new(Schema::new(vec![field.clone()])))?.column(0).clone(),
            None => new_null_array(field.data_type(), 1),
        };
        let mut places = Vec::from_iter((0..rows.num_rows()).map(|row| (0, row)));
        cells.iter().for_each(|&(row, place)| places[row] = (1, place));
        columns[column] = interleave(&[&columns[column] as &dyn Array, &new], &places)?;
    }
    Ok(RecordBatch::try_new(schema, columns)?)
}
