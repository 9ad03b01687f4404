//! From a file of the log to one commit.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use ripplestream_brokers::MAX_PAYLOAD_BYTES;
use ripplestream_errors::Result;
use ripplestream_series::{Series, stream_for};
use ripplestream_store::{Chain, Store, Stream, Transaction};
use ripplestream_streams::Kind;
use ripplestream_streams::messages::{Clock, Incoming, Topic, stream_of};
use ripplestream_streams::tally::to_bytes;
use serde::{Deserialize, Serialize};

use super::config::{Inlet, Setup};
use super::log::{Batch, Entry};
use super::overlap::settings_for;
use super::rejected::{self, Rejected};
use super::report;
use super::shared::Until;
use super::signal::Signal;
use super::steering::{Steering, steered};

const MEMO: &str = "agent";
/// A topic with a serial number in it would otherwise fill the memory.
pub(super) const MAX_STREAMS: usize = 50_000;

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

/// A message, with the name of the source that it came through, and the source whose settings apply, if any does.
#[derive(Clone, Copy)]
struct Sourced<'a> {
    through: &'a str,
    settings: Option<&'a Inlet>,
    entry: &'a Entry<'a>,
}

/// The messages for the stream of one name that are for one kind of stream.
struct Run<'a> {
    stream: Cow<'a, str>,
    messages: Vec<Sourced<'a>>,
}

/// Appends each message to the stream of its topic, or else to that of rejected messages. Returns those.
pub(super) fn write<'a>(
    transaction: &mut Transaction,
    batches: &'a [Batch],
    setup: &'a Setup,
    steering: &Arc<Mutex<Steering>>,
) -> Result<Vec<Rejected<'a>>> {
    let mut refused = Vec::new();
    let mut room = MAX_STREAMS.saturating_sub(transaction.streams().count());
    let mut groups = BTreeMap::<(Option<&str>, String), Vec<Run>>::new();
    for (kind, mut run) in runs(transaction, batches, &setup.sources) {
        let is_new = stream_of(transaction, &run.stream).is_none();
        if report::STREAMS.contains(&&*run.stream) {
            run.refuse(|_| true, "its topic is the name of one of the agent's own streams", &mut refused);
        } else if is_new && room == 0 {
            run.refuse(|_| true, &format!("the store has {MAX_STREAMS} streams already"), &mut refused);
        }
        let reason = format!("it has more than {MAX_PAYLOAD_BYTES} bytes, and only those are kept");
        run.refuse(|entry| entry.payload.len() > MAX_PAYLOAD_BYTES, &reason, &mut refused);
        if !run.messages.is_empty() {
            room -= usize::from(is_new);
            groups.entry((run.settings().map(|source| &*source.name), kind)).or_default().push(run);
        }
    }
    let no_clock = Clock::default();
    for ((_, kind), runs) in groups {
        let topics: Vec<Topic> = runs.iter().map(|run| run.as_topic(&no_clock)).collect();
        let options = steered(steering, runs[0].settings());
        let kind = setup.engine.kinds().of(&kind);
        let refusals = kind.append_messages(transaction, &topics, &options, &Until(&Signal::default()))?;
        refused
            .extend(refusals.into_iter().map(|it| runs[it.topic].messages[it.message].rejected(it.reason)));
    }
    refused.sort_by_key(|it| it.arrival);
    rejected::append(transaction, &refused).map(|()| refused)
}

/// The messages by stream, each run after the name of its kind. That is its source's or, once that has left the
/// configuration, its stream's.
fn runs<'a>(transaction: &Transaction, batches: &'a [Batch], sources: &'a [Inlet]) -> Vec<(String, Run<'a>)> {
    let mut streams = BTreeMap::<Cow<str>, Vec<Sourced>>::new();
    for Batch { source: through, entries, .. } in batches {
        for entry in entries {
            let earlier = streams.entry(stream_for(entry.topic, entry.payload)).or_default();
            let known = earlier.last().filter(|last| last.through == *through).map(|last| last.settings);
            let settings = known.unwrap_or_else(|| settings_for(sources, through, entry.topic));
            earlier.push(Sourced { through, settings, entry });
        }
    }
    let mut runs = Vec::new();
    for (name, messages) in streams {
        let stream = stream_of(transaction, &name);
        let usual = stream.as_ref().map_or(Series.name(), Stream::kind);
        let mut by_kind = BTreeMap::<&str, Vec<Sourced>>::new();
        for message in messages {
            let kind = message
                .settings
                .map_or(usual, |source| source.options.kind.as_deref().unwrap_or(Series.name()));
            by_kind.entry(kind).or_default().push(message);
        }
        for (kind, messages) in by_kind {
            runs.push((kind.to_owned(), Run { stream: name.clone(), messages }));
        }
    }
    runs
}

impl<'a> Run<'a> {
    /// A stream that has rows from sources whose limits differ gets them exactly, which meets them all.
    fn settings(&self) -> Option<&'a Inlet> {
        let first = self.messages.first()?;
        let limits = |message: &Sourced<'a>| message.settings.map(|source| &source.limits);
        let is_alike = |other: &Sourced<'a>| other.through == first.through || limits(other) == limits(first);
        first.settings.filter(|_| self.messages.iter().all(is_alike))
    }

    fn refuse(&mut self, is_unfit: impl Fn(&Entry) -> bool, reason: &str, refused: &mut Vec<Rejected<'a>>) {
        let unfit = self.messages.extract_if(.., |message| is_unfit(message.entry));
        refused.extend(unfit.map(|message| message.rejected(reason.into())));
    }

    fn as_topic<'b>(&'b self, no_clock: &'b Clock) -> Topic<'b> {
        let incoming = |&Sourced { settings, entry, .. }: &Sourced<'b>| Incoming {
            topic: entry.topic,
            payload: entry.payload,
            key: entry.key,
            arrival: entry.arrival,
            is_retained: entry.is_retained,
            clock: settings.map_or(no_clock, |source| &source.clock),
        };
        Topic { name: &self.stream, messages: self.messages.iter().map(incoming).collect() }
    }
}

impl<'a> Sourced<'a> {
    fn rejected(self, reason: String) -> Rejected<'a> {
        let Entry { arrival, topic, payload, .. } = *self.entry;
        Rejected { arrival, source: self.through, topic, reason, payload: Some(payload) }
    }
}
