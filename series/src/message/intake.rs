//! Appending each topic's messages to its stream, as rows.

use ripplestream_errors::Result;
use ripplestream_store::{Observer, Transaction};
use ripplestream_streams::messages::{Incoming, Refusal, Topic};
use ripplestream_streams::text::count;

use super::reading::Reading;
use super::rows::NewRows;
use super::sparkplug::{self, Address, Births};
use crate::Options;
use crate::appender::Appender;

struct Intake<'t, 'a> {
    appender: Appender<'t, 'a>,
    options: &'t Options,
    births: Births,
    /// The messages that were stored with a doubt, and the first of those doubts.
    doubted: u64,
    doubt: Option<String>,
}

/// Returns the messages that their streams cannot take. Only streams that are new get the options' summaries.
pub(crate) fn append_messages(
    transaction: &mut Transaction,
    topics: &[Topic],
    mut options: Options,
    observer: &dyn Observer,
) -> Result<Vec<Refusal>> {
    let summary = options.summary.take();
    let appender = Appender::new(transaction, &options, summary).of_messages();
    let mut intake =
        Intake { appender, options: &options, births: Births::default(), doubted: 0, doubt: None };
    let mut refusals = Vec::new();
    for (place, topic) in topics.iter().enumerate() {
        refusals.extend(intake.append(place, topic)?);
    }
    intake.births.save(intake.appender.transaction());
    intake.appender.finish()?;
    match (intake.doubt, intake.doubted) {
        (None, _) => {}
        (Some(doubt), 1) => observer.notice(&doubt),
        (Some(doubt), all) => observer.notice(&format!("{doubt} ({} in doubt)", count(all, "message"))),
    }
    Ok(refusals)
}

impl Intake<'_, '_> {
    fn append(&mut self, place: usize, topic: &Topic) -> Result<Vec<Refusal>> {
        let stored = match self.appender.schema(topic.name)? {
            Ok(stored) => stored,
            Err(reason) => return Ok(topic.refuse_all(place, &reason).collect()),
        };
        let (mut rows, mut refusals) = (NewRows::new(stored.as_deref()), Vec::new());
        for (message, incoming) in topic.messages.iter().enumerate() {
            if let Err(reason) = self.add(&mut rows, incoming) {
                refusals.push(Refusal { topic: place, message, reason });
            }
        }
        let has_bound =
            |field: &str| self.options.chooser.as_ref().is_some_and(|chooser| chooser.names(field));
        let Some((schema, batches)) = rows.finish(has_bound) else { return Ok(refusals) };
        let bytes = topic.messages.iter().map(|message| message.payload.len() as u64).sum();
        Ok(match self.appender.append(topic.name, &schema, batches, bytes)? {
            Ok(()) => refusals,
            Err(reason) => topic.refuse_all(place, &reason).collect(),
        })
    }

    fn add(&mut self, rows: &mut NewRows, message: &Incoming) -> std::result::Result<(), String> {
        let readings = match Address::of(message.topic, message.payload) {
            Some(address) => {
                let birth = self.births.of(&address, self.appender.transaction().chain());
                sparkplug::read(&address, message.payload, birth)?
            }
            None => Reading::all_in(message.text()?, message.clock)?,
        };
        message.require_time(readings.iter().all(Reading::is_timed))?;
        let mut doubt = None;
        for reading in readings {
            doubt = doubt.or(rows.add(reading, message.key, message.arrival)?);
        }
        if let Some(doubt) = doubt {
            self.doubted += 1;
            self.doubt.get_or_insert_with(|| format!("a message of {:?} {doubt}", message.topic));
        }
        Ok(())
    }
}
