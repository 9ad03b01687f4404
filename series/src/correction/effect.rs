//! What corrections do to one segment. Rows are counted from its first.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, BooleanArray, RecordBatch, new_null_array};
use arrow_schema::{Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use arrow_select::interleave::interleave;
use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId};
use ripplestream_timeseries::schema::{conform, widened};

use super::record::{Correction, Edit, ranges};
use crate::Bound;
use crate::blocks::Part;

/// A column, and some of its rows, each with its row among the values that it takes.
type Cells = (String, Vec<(usize, usize)>);

/// That of one correction.
pub(crate) struct Effect {
    pub record: RecordId,
    pub deleted: Vec<usize>,
    /// Those that change.
    pub cells: Vec<Cells>,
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

    /// `own` says where each row that the correction counts is in the segment.
    pub(super) fn of_rows(
        record: RecordId,
        correction: Correction,
        own: impl Fn(u64) -> Option<usize>,
    ) -> Self {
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
    pub fn new(chain: &Chain, Part { rows, purged }: Part, effects: &[Effect]) -> Result<Self> {
        let mut is_deleted = vec![false; rows.num_rows()];
        purged.into_iter().for_each(|rows| is_deleted[rows].fill(true));
        let mut layers = Vec::new();
        for effect in effects {
            effect.deleted.iter().for_each(|&row| is_deleted[row] = true);
            let values = effect.edit.as_ref().map(|edit| edit.values(chain, effect.record)).transpose()?;
            layers.push((values, &effect.cells[..]));
        }
        let rows = if layers.is_empty() { rows } else { overlay_all(&rows, &layers)? };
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
    cells: &[Cells],
) -> Result<RecordBatch> {
    overlay_all(rows, &[(values.cloned(), cells)])
}

/// The same for many, of which the later ones win. Each column is copied once.
fn overlay_all(rows: &RecordBatch, layers: &[(Option<RecordBatch>, &[Cells])]) -> Result<RecordBatch> {
    let mut schema: SchemaRef = rows.schema();
    let mut changes = BTreeMap::<usize, Vec<_>>::new();
    for (values, cells) in layers {
        schema =
            values.as_ref().map_or(Ok(schema.clone()), |values| widened(&schema, values.schema_ref()))?;
        for (name, cells) in cells.iter().filter(|(_, cells)| !cells.is_empty()) {
            if let Ok(column) = schema.index_of(name) {
                changes.entry(column).or_default().push((values, cells));
            }
        }
    }
    let mut columns = conform(rows, &schema)?.columns().to_vec();
    for (column, changes) in changes {
        let field = schema.field(column);
        let alone = Arc::new(Schema::new(vec![field.clone()]));
        let mut arrays = vec![columns[column].clone()];
        let mut places = Vec::from_iter((0..rows.num_rows()).map(|row| (0, row)));
        for (values, cells) in changes {
            cells.iter().for_each(|&(row, place)| places[row] = (arrays.len(), place));
            arrays.push(match values {
                Some(values) => conform(values, &alone)?.column(0).clone(),
                None => new_null_array(field.data_type(), 1),
            });
        }
        columns[column] =
            interleave(&Vec::from_iter(arrays.iter().map(|array| array.as_ref() as &dyn Array)), &places)?;
    }
    Ok(RecordBatch::try_new(schema, columns)?)
}
