//! From a file of the log to one commit.

use std::collections::{BTreeMap, HashSet};

use ripplestream_store::Transaction;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::config::Source;
use super::limits::{Limits, Measurement};
use super::log::{Batch, Entry};
use super::overlap::settings_for;
use super::rejected::{self, Rejected};
use super::report;
use super::steering::Steering;
use crate::message::{Clock, Draft, Reading, measurements};
use crate::series::{Appender, ChooseBounds};
use crate::tally::to_bytes;
use crate::{Chain, Result, Store};

const MEMO: &str = "agent";
/// A topic with a serial number in it would otherwise fill the memory.
const MAX_STREAMS: usize = 50_000;
const MAX_WARNINGS: usize = 100;

/// What each commit of messages notes beside them. Postcard encodes it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// Whose log it is, and the last file of it that the store holds.
    pub log: u64,
    pub file: u64,
    /// See [`Steering::steps`].
    pub steps: i32,
}

impl Progress {
    pub fn of(store: &Store, log: u64) -> Self {
        let own = store.chains().find(|chain| Some(chain.writer()) == store.writer());
        let saved = own.and_then(|chain| postcard::from_bytes::<Self>(chain.memos().get(MEMO)?).ok());
        saved.filter(|saved| saved.log == log).unwrap_or_default()
    }

    /// Whether any agent has committed messages to a chain.
    pub fn is_in(chain: &Chain) -> bool {
        chain.memos().contains_key(MEMO)
    }

    pub fn save(self, transaction: &mut Transaction) {
        transaction.set_memo(MEMO, &to_bytes(&self));
    }
}

/// Turns messages into rows.
pub(super) struct Sorter {
    pub steering: Steering,
    /// The streams that the user has been told about.
    warned: HashSet<String>,
}

/// A message, with the name of the source that it came through, and the source whose settings apply, if any does.
type Sourced<'a> = (&'a str, Option<&'a Source>, &'a Entry<'a>);

impl Sorter {
    pub fn new(steering: Steering) -> Self {
        Self { steering, warned: HashSet::new() }
    }

    /// Appends each message to the stream of its topic, or else to that of rejected messages. Returns those.
    pub fn write<'a>(
        &mut self,
        transaction: &mut Transaction,
        batches: &'a [Batch],
        sources: &'a [Source],
    ) -> Result<Vec<Rejected<'a>>> {
        let mut topics = BTreeMap::<&str, Vec<Sourced>>::new();
        for Batch { source: name, entries, .. } in batches {
            for entry in entries {
                let earlier = topics.entry(entry.topic).or_default();
                let known = earlier.last().filter(|(last, ..)| last == name).map(|(_, source, _)| *source);
                earlier.push((
                    name,
                    known.unwrap_or_else(|| settings_for(sources, name, entry.topic)),
                    entry,
                ));
            }
        }
        // A stream that has rows from sources whose limits differ gets them exactly, which meets them all.
        let mut groups = BTreeMap::<Option<&str>, Vec<(&str, Vec<Sourced>)>>::new();
        for (topic, messages) in topics {
            let (name, first, _) = messages[0];
            let is_alike = |(other, source, _): &Sourced| {
                *other == name || source.map(|it| &it.limits) == first.map(|it| &it.limits)
            };
            let settings = first.filter(|_| messages.iter().all(is_alike)).map(|source| &*source.name);
            groups.entry(settings).or_default().push((topic, messages));
        }
        let (mut room, mut refused) = (MAX_STREAMS.saturating_sub(transaction.streams().count()), Vec::new());
        for (name, topics) in groups {
            let source = sources.iter().find(|source| Some(&*source.name) == name);
            let limits = source.map(|source| source.limits.clone()).unwrap_or_default();
            let mut options = source.map(|source| source.options.series.clone()).unwrap_or_default();
            let summary = options.summary.take();
            let mut appender = Appender::new(transaction, &options, summary, Some(self.bounds(&limits)))?;
            for (topic, messages) in topics {
                for (place, reason) in write_stream(&mut appender, topic, &messages, &limits, &mut room)? {
                    let (source, _, entry) = messages[place];
                    refused.push(Rejected {
                        arrival: entry.arrival,
                        source,
                        topic,
                        reason,
                        payload: Some(entry.payload),
                    });
                }
            }
            appender.finish()?;
        }
        refused.sort_by_key(|it| it.arrival);
        rejected::append(transaction, &refused).map(|()| refused)
    }

    pub fn bounds<'a>(&'a mut self, limits: &'a Limits) -> ChooseBounds<'a> {
        Box::new(move |stream, schema| {
            self.warn_if_unbounded(limits, stream, schema);
            self.steering.bounds(limits, stream, schema)
        })
    }

    /// A bound that applies to nothing is safe, but it is probably a slip.
    fn warn_if_unbounded(&mut self, limits: &Limits, stream: &str, schema: &arrow_schema::Schema) {
        if limits.error == Default::default() || self.warned.len() >= MAX_WARNINGS {
            return;
        }
        let fields: Vec<String> = measurements(schema).map(|(_, field)| field).collect();
        let has_bound = |field: &String| limits.error.of(Measurement::among(field, &fields)).is_some();
        if !fields.is_empty() && !fields.iter().any(has_bound) && self.warned.insert(stream.into()) {
            warn!(
                stream,
                ?fields,
                "`error` applies to none of the fields, so they stay exact; name them, as in error = {{ FIELD = 0.5 }}"
            );
        }
    }
}

/// Returns the places of the messages that the stream could not take, each with the reason.
fn write_stream(
    appender: &mut Appender,
    topic: &str,
    messages: &[Sourced],
    limits: &Limits,
    room: &mut usize,
) -> Result<Vec<(usize, String)>> {
    let refuse_all = |reason: &str| Ok((0..messages.len()).map(|place| (place, reason.into())).collect());
    let stored = match appender.schema(topic)? {
        _ if report::STREAMS.contains(&topic) => {
            return refuse_all("its topic is the name of one of the agent's own streams");
        }
        Ok(None) if *room == 0 => return refuse_all(&format!("the store has {MAX_STREAMS} streams already")),
        Ok(stored) => stored,
        Err(reason) => return refuse_all(&reason),
    };
    let (mut draft, mut faults, no_clock) = (Draft::new(stored.as_deref()), Vec::new(), Clock::default());
    for (place, (_, source, entry)) in messages.iter().enumerate() {
        let reading = Reading::parse(entry.payload, source.map_or(&no_clock, |source| &source.clock));
        let added = reading.and_then(|reading| {
            if entry.is_retained && !reading.is_timed() {
                return Err(
                    "the broker had retained it from before the subscription, and it has no time".into()
                );
            }
            draft.add(reading, entry.key, entry.arrival)
        });
        faults.extend(added.err().map(|reason| (place, reason)));
    }
    let Some((schema, rows)) = draft.finish(|field| limits.error.names(field).is_some()) else {
        return Ok(faults);
    };
    *room -= usize::from(stored.is_none());
    let bytes = messages.iter().map(|(.., entry)| entry.payload.len() as u64).sum();
    appender.append(topic, &schema, rows, bytes)?.map_or_else(|reason| refuse_all(&reason), |()| Ok(faults))
}
