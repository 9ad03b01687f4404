//! The streams in which the agent reports on itself.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, TimestampMillisecondArray};
use arrow_schema::Schema;
use ripplestream_errors::{Error, Result};
use ripplestream_store::Transaction;
use ripplestream_timeseries::schema::TIME;

use super::{gaps, rejected};

pub(crate) const STREAMS: [&str; 2] = [rejected::STREAM, gaps::STREAM];
/// A name may be taken by a stream of the user's, and that must not hold up every commit.
const NAMES_TO_TRY: usize = 10;

/// Appends a row for each time, which is in milliseconds since 1970.
pub(super) fn append(
    transaction: &mut Transaction,
    stream: &str,
    times: Vec<i64>,
    columns: impl IntoIterator<Item = (&'static str, ArrayRef)>,
) -> Result<()> {
    if times.is_empty() {
        return Ok(());
    }
    let times: ArrayRef = Arc::new(TimestampMillisecondArray::from(times).with_timezone("UTC"));
    let columns = [("time", times)].into_iter().chain(columns).map(|(name, column)| (name, column, true));
    let rows = RecordBatch::try_from_iter_with_nullable(columns)?;
    let metadata = HashMap::from([(TIME.to_owned(), "time".to_owned())]);
    let schema = Arc::new(Schema::new_with_metadata(rows.schema().fields().clone(), metadata));
    let rows = rows.with_schema(schema)?;

    for number in 1..=NAMES_TO_TRY {
        let name = if number == 1 { stream.into() } else { format!("{stream}-{number}") };
        if ripplestream_series::append(transaction, &name, &rows)? {
            return Ok(());
        }
    }
    Err(Error::Data(format!("stream {stream:?} cannot take the agent's report")))
}
