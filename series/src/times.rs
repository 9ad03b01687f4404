//! The times of rows, whatever their column's type.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::{DataType, Schema, TimeUnit};
use jiff::Timestamp;
use ripplestream_errors::Result;
use ripplestream_timeseries::schema::time_column;

pub(crate) const NANOSECONDS: i128 = 1_000_000_000;

/// The least and greatest of some times, rounded down to whole seconds.
pub(crate) type Seconds = (i64, i64);

/// Each row's time in nanoseconds, unless there is no time column.
pub(crate) fn times(rows: &RecordBatch) -> Result<Option<Vec<Option<i128>>>> {
    let Some(array) = time_column(rows.schema_ref()).map(|column| rows.column(column)) else {
        return Ok(None);
    };
    let unit = match array.data_type() {
        DataType::Timestamp(TimeUnit::Second, _) => NANOSECONDS,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000_000,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1,
        _ => 86_400 * NANOSECONDS,
    };
    let counts = arrow_cast::cast(array, &DataType::Int64)?;
    Ok(Some(counts.as_primitive::<Int64Type>().iter().map(|count| Some(i128::from(count?) * unit)).collect()))
}

pub(crate) fn second_of(time: i128) -> i64 {
    time.div_euclid(NANOSECONDS) as i64
}

/// Those of some rows, unless none has a time.
pub(crate) fn seconds(rows: &RecordBatch) -> Result<Option<Seconds>> {
    let times = times(rows)?.unwrap_or_default();
    let known = || times.iter().flatten().copied();
    Ok(known().min().map(second_of).zip(known().max().map(second_of)))
}

pub(crate) fn union(a: Option<Seconds>, b: Option<Seconds>) -> Option<Seconds> {
    a.into_iter().chain(b).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

pub(crate) fn common(a: Option<Seconds>, b: Option<Seconds>) -> Option<Seconds> {
    a.zip(b).map(|(a, b)| (a.0.max(b.0), a.1.min(b.1))).filter(|(first, last)| first <= last)
}

pub(crate) fn has_zone(schema: &Schema) -> bool {
    time_column(schema)
        .is_some_and(|time| matches!(schema.field(time).data_type(), DataType::Timestamp(_, Some(_))))
}

/// Both in ISO 8601: in UTC if the stream's times have a zone.
pub(crate) fn spelled((first, last): Seconds, has_zone: bool) -> Option<(String, String)> {
    let spell = |second: i64| in_iso(i128::from(second) * NANOSECONDS, has_zone);
    spell(first).zip(spell(last))
}

pub(crate) fn in_iso(nanoseconds: i128, has_zone: bool) -> Option<String> {
    Some(
        Timestamp::from_nanosecond(nanoseconds)
            .ok()?
            .to_string()
            .replace('Z', if has_zone { "Z" } else { "" }),
    )
}
