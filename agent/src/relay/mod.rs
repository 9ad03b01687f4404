//! Publishing a store's rows to a broker as they arrive, for applications that expect messages.

mod place;
mod sender;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use ripplestream_brokers::Outgoing;
use ripplestream_engine::Engine;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{CORRECTIONS, Chain, Commit, Observer, Segment, Store, Stream, StreamId};
use ripplestream_streams::messages::MessageReader;
use tracing::warn;

use self::place::{Counted, Place};
use self::sender::Sender;
use crate::agent::{Retry, filters_at, origin_of};

pub use ripplestream_brokers::{Broker, Secret, Tls};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// About this many of a commit's rows are put in order of time at once.
const MERGED_ROWS: u64 = 1 << 18;

/// What [`run`] publishes.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct Options {
    /// Publish only the streams that match, where `*` stands for any text. The default is all series, and the items of
    /// every registered plugin.
    #[option(key = "stream", value = "PATTERN")]
    pub streams: Vec<String>,
    /// Start each topic with the name of its edge.
    pub prefix: bool,
    /// The name under which to keep the place in the store. By default each broker has one.
    pub name: Option<String>,
    /// On the first run under this name and for these streams, leave out what the store has already.
    pub from_now: bool,
    /// Have an MQTT broker keep each topic's last message for those who subscribe later.
    pub retain: bool,
    /// Pass over a message that the broker keeps refusing, rather than wait at it.
    pub skip_refused: bool,
    /// End once all that is there has been published, and at the first failure.
    pub once: bool,
    /// The kinds of stream that it can spell as messages.
    #[option(skip)]
    pub engine: Engine,
}

/// Publishes each row as a message, in order, until the observer cancels. Returns how many it published.
///
/// It resumes where it stopped, and `prune` leaves what it has yet to publish. While the broker or the store is
/// away it waits, and says so through `tracing`.
pub fn run(
    store: impl AsRef<Path>,
    broker: &Broker,
    options: &Options,
    observer: &dyn Observer,
) -> Result<u64> {
    broker.tls.as_ref().map_or(Ok(()), Tls::check).map_err(|error| Error::Usage(error.to_string()))?;
    let name = options.name.clone().unwrap_or_else(|| format!("relay to {broker}"));
    let sender = Sender::new(broker, &name, options.skip_refused);
    let mut relay = Relay { broker, options, observer, sender };
    let mut places = HashMap::new();
    let (mut opened, mut retry) = (None::<Store>, Retry::up_to(LONGEST_RETRY));
    loop {
        let mut round = || {
            let is_first = opened.is_none();
            let store = match &mut opened {
                Some(store) => store.refresh().map(|()| store)?,
                none => none.insert(Store::open(&store)?),
            };
            let chains = || {
                store
                    .chains()
                    .filter(|chain| chain.commits() > 0 && !crate::requests::is_requests(chain.writer()))
            };
            // All the places are taken first, so that nothing is pruned while the broker is away.
            for chain in chains() {
                if let Entry::Vacant(vacant) = places.entry(chain.identity()) {
                    let start = if options.from_now && is_first { chain.commits() } else { 0 };
                    let streams = relay.streams_of(store, chain);
                    let is_wanted = |stream: &&Stream| Place::is_wanted(&options.streams, stream);
                    relay.refuse_loop(chain, streams.iter().filter(is_wanted))?;
                    vacant.insert(Place::load(chain, &streams, &name, &options.streams, start)?);
                }
            }
            relay.sender.touch()?;
            for chain in chains() {
                if let Some(place) = places.get_mut(&chain.identity()) {
                    relay.catch_up(store, chain, place)?;
                }
            }
            Ok(())
        };
        match round() {
            Ok(()) if options.once => return Ok(relay.sender.published),
            Ok(()) => _ = retry.succeed(),
            Err(Error::Cancelled) => {}
            Err(error) if options.once || matches!(error, Error::Usage(_)) => {
                return Err(error);
            }
            Err(error) if retry.fail(&error) => {
                warn!(error = error.message(), "cannot relay; trying again")
            }
            Err(_) => {}
        }
        let end = Instant::now() + retry.pause().max(POLL_INTERVAL);
        while Instant::now() < end {
            if observer.is_cancelled() {
                return Ok(relay.sender.published);
            }
            thread::sleep(POLL_INTERVAL);
        }
    }
}

struct Relay<'a> {
    broker: &'a Broker,
    options: &'a Options,
    observer: &'a dyn Observer,
    sender: Sender<'a>,
}

/// By the names of the kinds that can be relayed.
type Readers<'a> = HashMap<&'a str, Box<dyn MessageReader + 'a>>;

impl<'a> Relay<'a> {
    fn readers(&self) -> Readers<'a> {
        let kinds = self.options.engine.kinds().iter();
        kinds.filter_map(|kind| Some((kind.name(), kind.message_reader()?))).collect()
    }

    /// Those of a chain's streams that can be relayed.
    fn streams_of(&self, store: &Store, chain: &Chain) -> Vec<Stream> {
        let readers = self.readers();
        let is_its = |stream: &Stream| stream.chain().writer() == chain.writer();
        store.streams().filter(|stream| is_its(stream) && readers.contains_key(stream.kind())).collect()
    }

    fn catch_up(&mut self, store: &Store, chain: &Chain, place: &mut Place) -> Result<()> {
        if place.commit() >= chain.commits() {
            return Ok(());
        }
        let streams = self.streams_of(store, chain).into_iter();
        let streams: Wanted = streams.filter_map(|it| Some((it.id(), (place.commit_of(&it)?, it)))).collect();
        self.refuse_loop(chain, streams.values().map(|(_, stream)| stream))?;
        let mut readers = self.readers();
        for commit in chain.commits_after(place.commit()) {
            let commit = commit?;
            if let Some(problem) = chain.problem().filter(|_| commit.number() > chain.whole_commits()) {
                return Err(ripplestream_errors::StoreError::Damaged(problem.clone()).into());
            } else if commit.has_holes() {
                warn!(
                    commit = commit.number(),
                    "this copy lacks some rows of a commit, which are passed over"
                );
            }
            let groups = groups(&commit, &streams);
            let counted = Counted::of(&commit, groups.iter().flatten().map(|(stream, _)| *stream));
            let first = *commit.numbers().start();
            let sent = place.sent(first, counted);
            let mut count = 0;
            for segments in groups {
                let messages = self.messages(&segments, &mut readers)?;
                let skipped = sent.saturating_sub(count).min(messages.len() as u64);
                count += skipped;
                let mut rest = &messages[skipped as usize..];
                while !rest.is_empty() {
                    self.observer.step(0)?;
                    let done = self.sender.send_some(rest)?;
                    rest = &rest[done..];
                    count += done as u64;
                    place.save_part(chain, first, counted, count)?;
                }
            }
            place.save_whole(chain, commit.number())?;
        }
        Ok(())
    }

    fn refuse_loop<'s>(&self, chain: &Chain, streams: impl Iterator<Item = &'s Stream>) -> Result<()> {
        let filters = filters_at(chain, self.broker);
        for topic in streams.map(|stream| self.topic(stream, stream.name())) {
            if let Some(filter) = filters.iter().find(|filter| self.broker.protocol().matches(filter, &topic))
            {
                return Err(Error::Usage(format!(
                    "the agent {:?} reads {filter:?} at {}, so relaying {topic:?} there would make a loop; relay \
                     to another broker, or to topics that it does not read, as --prefix may give",
                    chain.writer(),
                    self.broker
                )));
            }
        }
        Ok(())
    }

    fn topic(&self, stream: &Stream, name: &str) -> String {
        self.broker.protocol().topic(self.options.prefix.then(|| stream.chain().writer()), name)
    }

    /// Each stream's rows stay in their order. Those of different streams take turns by their times.
    fn messages(&self, segments: &[(&Stream, Segment)], readers: &mut Readers) -> Result<Vec<Outgoing>> {
        let (mut messages, mut latest) = (Vec::new(), BTreeMap::new());
        for (stream, segment) in segments {
            let Some(reader) = readers.get_mut(stream.kind()) else { continue };
            let topic = self.topic(stream, stream.name());
            let chain = origin_of(stream.chain());
            // Two relays may publish one row to one JetStream stream, under two topics.
            let (place, retain) = (&blake3::hash(topic.as_bytes()).to_hex()[..8], self.options.retain);
            let latest = latest.entry(stream.id()).or_insert(None);
            for (row, message) in (segment.offset..).zip(reader.read(stream, segment)?) {
                let Some(message) = message else { continue };
                *latest = message.time.max(*latest);
                let id = Some(format!("{chain:x}-{:x}-{row:x}-{place}", segment.record.0));
                messages.push((
                    *latest,
                    Outgoing {
                        topic: message.topic.map_or_else(|| topic.clone(), |own| self.topic(stream, &own)),
                        key: message.key,
                        payload: message.payload,
                        id,
                        retain,
                        origin: Some(chain),
                    },
                ));
            }
        }
        messages.sort_by_key(|(time, _)| *time);
        Ok(messages.into_iter().map(|(_, message)| message).collect())
    }
}

/// The streams to publish, each after the last commit whose rows of it have been.
type Wanted = BTreeMap<StreamId, (u64, Stream)>;

/// What is left to publish of a commit's rows, in groups that fit in memory.
fn groups<'a>(commit: &Commit, streams: &'a Wanted) -> Vec<Vec<(&'a Stream, Segment)>> {
    let (mut groups, mut rows) = (Vec::<Vec<_>>::new(), MERGED_ROWS);
    for (id, segment) in commit
        .segments()
        .iter()
        .filter(|(_, segment)| [0, CORRECTIONS].contains(&segment.track) && segment.items > 0)
    {
        let Some((_, stream)) = streams.get(id).filter(|(last, _)| *last < commit.number()) else { continue };
        match groups.last_mut().filter(|_| rows < MERGED_ROWS) {
            Some(group) => group.push((stream, *segment)),
            None => {
                groups.push(vec![(stream, *segment)]);
                rows = 0;
            }
        }
        rows += segment.items;
    }
    groups
}
