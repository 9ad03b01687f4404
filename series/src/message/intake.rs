//! Appending each topic's messages to its stream, as rows.

use ripplestream_errors::Result;
use ripplestream_store::Transaction;
use ripplestream_streams::messages::{Incoming, Refusal, Topic};

use super::Reading;
use super::rows::NewRows;
use crate::Options;
use crate::appender::Appender;

/// Returns the messages that their streams cannot take. Only streams that are new get the options' summaries.
pub(crate) fn append_messages(
    transaction: &mut Transaction,
    topics: &[Topic],
    mut options: Options,
) -> Result<Vec<Refusal>> {
    let summary = options.summary.take();
    let mut appender = Appender::new(transaction, &options, summary)?;
    let mut refusals = Vec::new();
    for (place, topic) in topics.iter().enumerate() {
        refusals.extend(append_topic(&mut appender, place, topic, &options)?);
    }
    appender.finish()?;
    Ok(refusals)
}

fn append_topic(
    appender: &mut Appender,
    place: usize,
    topic: &Topic,
    options: &Options,
) -> Result<Vec<Refusal>> {
    let stored = match appender.schema(topic.name)? {
        Ok(stored) => stored,
        Err(reason) => return Ok(topic.refuse_all(place, &reason).collect()),
    };
    let mut rows = NewRows::new(stored.as_deref());
    let mut refusals = Vec::new();
    for (message, incoming) in topic.messages.iter().enumerate() {
        refusals.extend(add(&mut rows, incoming).err().map(|reason| Refusal {
            topic: place,
            message,
            reason,
        }));
    }
    let has_bound = |field: &str| options.chooser.as_ref().is_some_and(|chooser| chooser.names(field));
    let Some((schema, batches)) = rows.finish(has_bound) else { return Ok(refusals) };
    let bytes = topic.messages.iter().map(|message| message.payload.len() as u64).sum();
    Ok(match appender.append(topic.name, &schema, batches, bytes)? {
        Ok(()) => refusals,
        Err(reason) => topic.refuse_all(place, &reason).collect(),
    })
}

fn add(rows: &mut NewRows, message: &Incoming) -> std::result::Result<(), String> {
    let reading = Reading::parse(message.text()?, message.clock)?;
    message.require_time(reading.is_timed())?;
    rows.add(reading, message.key, message.arrival)
}
