//! Splitting a long table into one stream for each value of a column.

use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::DataType;
use ripplestream_errors::Result;
use ripplestream_timeseries::schema::find_column;

/// The most streams that one table may be split into.
pub(super) const MAX_KEYS: usize = 50_000;
/// The key of rows that have none.
const NO_KEY: &str = "(none)";

/// The rows of each key, in their order. Keys come in the order in which they first appear.
pub(super) fn split(rows: &RecordBatch, key: &str) -> Result<Vec<(String, RecordBatch)>> {
    let column = find_column(rows.schema_ref().fields().iter().map(|field| field.name().as_str()), key)?;
    let keys = arrow_cast::cast(rows.column(column), &DataType::Utf8)?;
    let (mut places, mut groups) = (HashMap::new(), Vec::<(&str, Vec<u32>)>::new());
    for (row, key) in (0..).zip(keys.as_string::<i32>()) {
        let key = key.filter(|key| !key.is_empty()).unwrap_or(NO_KEY);
        let place = *places.entry(key).or_insert_with(|| {
            groups.push((key, Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(row);
    }
    let order = UInt32Array::from_iter_values(groups.iter().flat_map(|(_, rows)| rows).copied());
    let (sorted, mut end) = (arrow_select::take::take_record_batch(rows, &order)?, 0);
    let slices = groups.into_iter().map(|(key, own)| {
        end += own.len();
        (key.into(), sorted.slice(end - own.len(), own.len()))
    });
    Ok(slices.collect())
}
