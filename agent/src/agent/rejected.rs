//! The stream in which whatever could not be read is kept, as it came.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StringArray, TimestampMillisecondArray};
use arrow_schema::Schema;
use ripplestream_store::Transaction;
use ripplestream_timeseries::schema::TIME;

use crate::series::{Appender, Options};
use crate::{Error, Result};

pub(crate) const STREAM: &str = "rejected-messages";

/// A message, or with no payload a file.
pub(super) struct Rejected<'a> {
    /// Milliseconds since 1970.
    pub arrival: i64,
    pub source: &'a str,
    pub topic: &'a str,
    pub reason: String,
    pub payload: Option<&'a [u8]>,
}

pub(super) fn append(transaction: &mut Transaction, all: &[Rejected]) -> Result<()> {
    if all.is_empty() {
        return Ok(());
    }
    let (rows, options) = (rows(all)?, Options::default());
    let mut appender = Appender::new(transaction, &options, None, None)?;
    // The name may be taken by a stream of the user's, and that must not hold up every commit.
    for number in 1.. {
        let name = if number == 1 { STREAM.into() } else { format!("{STREAM}-{number}") };
        if appender.append(&name, &rows.schema(), [Ok(rows.clone())].into_iter(), 0)?.is_ok() {
            break;
        } else if number == 10 {
            return Err(Error::Data(format!("stream {STREAM:?} cannot take what was rejected")));
        }
    }
    appender.finish()
}

fn rows(all: &[Rejected]) -> Result<RecordBatch> {
    let texts = |texts: &mut dyn Iterator<Item = &str>| {
        Arc::new(StringArray::from_iter_values(texts.collect::<Vec<_>>())) as ArrayRef
    };
    let spell =
        |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), String::from);
    let times =
        TimestampMillisecondArray::from_iter_values(all.iter().map(|it| it.arrival)).with_timezone("UTC");
    let is_escaped = all.iter().map(|it| it.payload.map(|bytes| str::from_utf8(bytes).is_err()));
    let rows = RecordBatch::try_from_iter_with_nullable([
        ("time", Arc::new(times) as ArrayRef, true),
        ("source", texts(&mut all.iter().map(|it| it.source)), true),
        ("topic", texts(&mut all.iter().map(|it| it.topic)), true),
        ("reason", texts(&mut all.iter().map(|it| &*it.reason)), true),
        ("payload", Arc::new(StringArray::from_iter(all.iter().map(|it| it.payload.map(spell)))), true),
        ("escaped", Arc::new(BooleanArray::from_iter(is_escaped)), true),
    ])?;
    let metadata = std::collections::HashMap::from([(TIME.to_owned(), "time".to_owned())]);
    let schema = Schema::new_with_metadata(rows.schema().fields().clone(), metadata);
    Ok(rows.with_schema(Arc::new(schema))?)
}
