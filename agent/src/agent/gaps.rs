//! The stream that tells the core where messages are missing.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray};
use ripplestream_brokers::Gap;
use ripplestream_errors::Result;
use ripplestream_store::Transaction;
use tracing::error;

use super::log::Batch;
use super::metrics::{GAPS, LOST, Metrics};
use super::report;

pub(super) const STREAM: &str = "message-gaps";
/// Stands for the source, where that has been lost with the messages.
pub(super) const OWN_LOG: &str = "log";

/// A gap, and the source that has it.
pub(super) struct Found<'a> {
    /// Milliseconds since 1970.
    pub time: i64,
    pub source: &'a str,
    pub gap: &'a Gap,
}

impl<'a> Found<'a> {
    pub fn all_in(batch: &'a Batch) -> impl Iterator<Item = Self> {
        batch.news.gaps.iter().map(|gap| Self { time: batch.time, source: batch.source, gap })
    }
}

/// Logs and counts a gap.
pub(super) fn announce(metrics: &Metrics, source: &str, Gap { place, reason, messages }: &Gap) {
    error!(
        source,
        place, messages, reason, "a gap: messages are lost, or may be; noted in the stream {STREAM}"
    );
    metrics.add(GAPS, source, 1);
    metrics.add(LOST, source, messages.unwrap_or(0));
}

pub(super) fn append(transaction: &mut Transaction, all: &[Found]) -> Result<()> {
    let texts = |texts: Vec<&str>| Arc::new(StringArray::from(texts)) as ArrayRef;
    let counts = all.iter().map(|it| i64::try_from(it.gap.messages?).ok());
    let columns = [
        ("source", texts(all.iter().map(|it| it.source).collect())),
        ("place", texts(all.iter().map(|it| &*it.gap.place).collect())),
        ("reason", texts(all.iter().map(|it| &*it.gap.reason).collect())),
        ("messages", Arc::new(Int64Array::from_iter(counts))),
    ];
    report::append(transaction, STREAM, all.iter().map(|it| it.time).collect(), columns)
}
