//! Splitting a long table into one stream for each value of some columns.

use std::borrow::Cow;
use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, StringArray, UInt32Array};
use arrow_schema::DataType;
use ripplestream_errors::Result;
use ripplestream_timeseries::schema::find_column;

/// The most streams that one table may be split into.
pub(super) const MAX_KEYS: usize = 50_000;
/// The key of rows that have none.
const NO_KEY: &str = "(none)";

/// The columns that a key names. It is split at its commas, unless it `is_a_name`.
pub(super) fn columns(key: &str, is_a_name: bool) -> Vec<String> {
    if is_a_name { vec![key.into()] } else { key.split(',').map(|name| name.trim().into()).collect() }
}

/// The rows of each key, in their order. Keys come in the order in which they first appear.
pub(super) fn split(rows: &RecordBatch, columns: &[String]) -> Result<Vec<(String, RecordBatch)>> {
    let mut cells = Vec::<StringArray>::new();
    for name in columns {
        let column = find_column(rows.schema_ref().fields().iter().map(|field| field.name().as_str()), name)?;
        cells.push(arrow_cast::cast(rows.column(column), &DataType::Utf8)?.as_string().clone());
    }
    let (mut places, mut groups) = (HashMap::new(), Vec::<(Cow<str>, Vec<u32>)>::new());
    for row in 0..rows.num_rows() {
        let place = *places.entry(key_of(&cells, row)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(row as u32);
    }
    let order = UInt32Array::from_iter_values(groups.iter().flat_map(|(_, rows)| rows).copied());
    let (sorted, mut end) = (arrow_select::take::take_record_batch(rows, &order)?, 0);
    let slices = groups.into_iter().map(|(key, own)| {
        end += own.len();
        (key.into(), sorted.slice(end - own.len(), own.len()))
    });
    Ok(slices.collect())
}

/// Slashes set several cells apart, so those within one are escaped.
fn key_of(columns: &[StringArray], row: usize) -> Cow<'_, str> {
    let mut cells = columns.iter().map(|column| {
        column.is_valid(row).then(|| column.value(row)).filter(|key| !key.is_empty()).unwrap_or(NO_KEY)
    });
    if columns.len() == 1 {
        return cells.next().unwrap_or(NO_KEY).into();
    }
    cells.map(|cell| cell.replace('%', "%25").replace('/', "%2F")).collect::<Vec<_>>().join("/").into()
}
