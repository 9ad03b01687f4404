//! The stream in which whatever could not be read is kept, as it came.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, StringArray};
use ripplestream_errors::Result;
use ripplestream_store::Transaction;

use super::report;

pub(super) const STREAM: &str = "rejected-messages";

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
    let texts = |texts: Vec<&str>| Arc::new(StringArray::from(texts)) as ArrayRef;
    let spell =
        |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), String::from);
    let is_escaped = all.iter().map(|it| it.payload.map(|bytes| str::from_utf8(bytes).is_err()));
    let columns = [
        ("source", texts(all.iter().map(|it| it.source).collect())),
        ("topic", texts(all.iter().map(|it| it.topic).collect())),
        ("reason", texts(all.iter().map(|it| &*it.reason).collect())),
        ("payload", Arc::new(StringArray::from_iter(all.iter().map(|it| it.payload.map(spell))))),
        ("escaped", Arc::new(BooleanArray::from_iter(is_escaped))),
    ];
    report::append(transaction, STREAM, all.iter().map(|it| it.arrival).collect(), columns)
}
