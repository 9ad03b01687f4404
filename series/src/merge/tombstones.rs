//! Keeping what was deleted from coming back with a later table.

use arrow_array::{Array, BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use ripplestream_errors::Result;
use ripplestream_timeseries::schema::principal;
use ripplestream_timeseries::table::TimeRange;

use super::Counts;
use crate::correction::{Corrections, overlay};
use crate::times::{self, common, second_of};

/// New rows without those that a deletion would have taken, and without the values that one would have.
pub(super) fn without_deleted(
    mut rows: RecordBatch,
    corrections: &Corrections,
    counts: &mut Counts,
) -> Result<RecordBatch> {
    let seconds = times::seconds(&rows)?;
    for deletion in
        corrections.deletions().filter(|deletion| common(Some(deletion.seconds), seconds).is_some())
    {
        let Some(range) = TimeRange::between(rows.schema_ref(), deletion.interval)? else { continue };
        // A range without an end takes nothing that came later.
        let (first, last) = deletion.seconds;
        let was_reached =
            |time: Option<i128>| time.is_some_and(|time| (first..=last).contains(&second_of(time)));
        let times = times::times(&rows)?.unwrap_or_default();
        let is_inside = Vec::from_iter(
            range.contains(&rows)?.into_iter().zip(times).map(|(is, time)| is && was_reached(time)),
        );
        let inside = || (0..is_inside.len()).filter(|&row| is_inside[row]);
        if deletion.columns.is_empty() {
            counts.deleted += inside().count() as u64;
            rows =
                filter_record_batch(&rows, &BooleanArray::from_iter(is_inside.iter().map(|is| Some(!is))))?;
            continue;
        }
        let (mut cells, mut loses) = (Vec::new(), vec![false; rows.num_rows()]);
        for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            if deletion.columns.iter().any(|name| name == field.name() || Some(name) == principal(field)) {
                let nulls = column.logical_nulls();
                inside().for_each(|row| loses[row] |= nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
                cells.push((field.name().clone(), inside().map(|row| (row, 0)).collect()));
            }
        }
        counts.cleared += loses.into_iter().filter(|loses| *loses).count() as u64;
        rows = overlay(&rows, None, &cells)?;
    }
    Ok(rows)
}
