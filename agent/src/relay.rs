//! Publishing a store's rows to a broker as they arrive, for applications that expect messages.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

pub use ripplestream_brokers::{Broker, Secret, Tls};
use ripplestream_brokers::{Outgoing, Publisher, matches_stars};
use ripplestream_store::{Bookmark, Chain, Commit, Segment, StreamId};
use tracing::{info, warn};

use crate::agent::{REJECTED_STREAM, Retry};
use crate::message::restore;
use crate::series::Segments;
use crate::{Error, Observer, Result, Store, StoreError, Stream};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// The place is saved after this many messages, so no more come twice after a kill.
const RUN_MESSAGES: usize = 1000;
/// A message that fails this often by itself is taken to be refused.
const REFUSALS: u32 = 3;
/// About this many of a commit's rows are put in order of time at once.
const MERGED_ROWS: u64 = 1 << 18;
/// A bookmark's position counts the messages sent of the next commit. Above that it has a hash of the patterns,
/// since the count means nothing with others.
const COUNT_BITS: u32 = 40;

/// What [`run`] publishes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Only the streams that match one of these, where `*` stands for any text. The default is all series.
    pub streams: Vec<String>,
    /// Starts each topic with the name of its edge.
    pub prefix: bool,
    /// The name under which the relay keeps its place. By default each broker has one.
    pub name: Option<String>,
    /// On the first run under this name, leaves out what the store has already.
    pub from_now: bool,
    /// Has an MQTT broker keep each topic's last message for those who subscribe later.
    pub retain: bool,
    /// Passes over a message that the broker keeps refusing. Otherwise the relay waits at it.
    pub skip_refused: bool,
    /// Returns once it has caught up, and at the first failure.
    pub once: bool,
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
    let mut relay = Relay {
        broker,
        options,
        observer,
        name,
        publisher: None,
        places: HashMap::new(),
        published: 0,
        suspects: 0,
        refusals: 0,
    };
    let (mut opened, mut retry) = (None::<Store>, Retry::up_to(LONGEST_RETRY));
    loop {
        let mut round = || {
            let is_first = opened.is_none();
            let store = match &mut opened {
                Some(store) => store.refresh().map(|()| store)?,
                none => none.insert(Store::open(&store)?),
            };
            // All the places are taken first, so that nothing is pruned while the broker is away.
            store.chains().try_for_each(|chain| relay.place(chain, is_first).map(drop))?;
            relay.send(&[])?;
            store.chains().try_for_each(|chain| relay.catch_up(store, chain))
        };
        match round() {
            Ok(()) if options.once => return Ok(relay.published),
            Ok(()) => _ = retry.succeed(),
            Err(Error::Cancelled) => {}
            Err(error) if options.once || matches!(error, Error::Store(StoreError::Usage(_))) => {
                return Err(error);
            }
            Err(error) if retry.fail(&error) => {
                warn!(error = error.to_string(), "cannot relay; trying again")
            }
            Err(_) => {}
        }
        let end = Instant::now() + retry.pause().max(POLL_INTERVAL);
        while Instant::now() < end {
            if observer.is_cancelled() {
                return Ok(relay.published);
            }
            thread::sleep(POLL_INTERVAL);
        }
    }
}

struct Relay<'a> {
    broker: &'a Broker,
    options: &'a Options,
    observer: &'a dyn Observer,
    name: String,
    publisher: Option<Box<dyn Publisher>>,
    /// By chain: the last commit that has been published, and how many messages of the next.
    places: HashMap<[u8; 16], (u64, u64)>,
    published: u64,
    /// How many messages are still to go one at a time, and how often the next has failed.
    suspects: usize,
    refusals: u32,
}

impl Relay<'_> {
    fn place(&mut self, chain: &Chain, is_at_start: bool) -> Result<(u64, u64)> {
        if chain.commits() == 0 || crate::requests::is_requests(chain.writer()) {
            return Ok((chain.commits(), 0));
        }
        if let Some(&place) = self.places.get(&chain.identity()) {
            return Ok(place);
        }
        let place = match chain.bookmark(&self.name, "")? {
            Some(saved) if saved.position >> COUNT_BITS == self.patterns() => {
                (saved.commit, saved.position % (1 << COUNT_BITS))
            }
            Some(saved) => (saved.commit, 0),
            None if self.options.from_now && is_at_start => (chain.commits(), 0),
            None => (0, 0),
        };
        self.save(chain, place).map(|()| place)
    }

    fn save(&mut self, chain: &Chain, (commit, messages): (u64, u64)) -> Result<()> {
        chain.set_bookmark(
            &self.name,
            "",
            Bookmark { commit, position: self.patterns() << COUNT_BITS | messages },
        )?;
        self.places.insert(chain.identity(), (commit, messages));
        Ok(())
    }

    fn patterns(&self) -> u64 {
        let [a, b, c, ..] = *blake3::hash(self.options.streams.join("\0").as_bytes()).as_bytes();
        u32::from_le_bytes([a, b, c, 0]).into()
    }

    fn catch_up(&mut self, store: &Store, chain: &Chain) -> Result<()> {
        let (last, mut sent) = self.place(chain, false)?;
        if last >= chain.commits() {
            return Ok(());
        }
        let is_wanted = |stream: &Stream| {
            let is_named = |pattern: &String| {
                matches_stars(pattern, stream.name()) || matches_stars(pattern, &stream.full_name())
            };
            let is_usual = self.options.streams.is_empty() && !stream.name().starts_with(REJECTED_STREAM);
            stream.chain().writer() == chain.writer()
                && stream.kind() == crate::series::KIND
                && (is_usual || self.options.streams.iter().any(is_named))
        };
        let streams: BTreeMap<StreamId, Stream> =
            store.streams().filter(is_wanted).map(|it| (it.id(), it)).collect();
        let mut reader = Segments::default();
        for commit in chain.commits_after(last) {
            let (commit, mut count) = (commit?, 0);
            sent = if commit.number() == last + 1 { sent } else { 0 };
            for segments in groups(&commit, &streams) {
                let messages = self.messages(&segments, &mut reader)?;
                let skipped = sent.saturating_sub(count).min(messages.len() as u64);
                count += skipped;
                let mut rest = &messages[skipped as usize..];
                while !rest.is_empty() {
                    self.observer.step(0)?;
                    let run = rest.split_off(..self.send_some(rest)?).unwrap_or_default();
                    count += run.len() as u64;
                    self.save(chain, (commit.number() - 1, count))?;
                }
            }
            self.save(chain, (commit.number(), 0))?;
        }
        Ok(())
    }

    /// Each stream's rows stay in their order. Those of different streams take turns by their times.
    fn messages(&self, segments: &[(&Stream, Segment)], reader: &mut Segments) -> Result<Vec<Outgoing>> {
        let (mut messages, mut latest) = (Vec::new(), BTreeMap::new());
        for (stream, segment) in segments {
            let topic = self
                .broker
                .protocol()
                .topic(self.options.prefix.then(|| stream.chain().writer()), stream.name());
            let chain = u128::from_le_bytes(stream.chain().identity()) as u64;
            // Two relays may publish one row to one JetStream stream, under two topics.
            let (place, retain) = (&blake3::hash(topic.as_bytes()).to_hex()[..8], self.options.retain);
            let latest = latest.entry(stream.id()).or_insert(None);
            for (row, message) in (segment.offset..).zip(restore(&reader.read(stream.chain(), segment)?)?) {
                *latest = message.time.max(*latest);
                let id = Some(format!("{chain:x}-{:x}-{row:x}-{place}", segment.record.0));
                messages.push((
                    *latest,
                    Outgoing { topic: topic.clone(), key: message.key, payload: message.payload, id, retain },
                ));
            }
        }
        messages.sort_by_key(|(time, _)| *time);
        Ok(messages.into_iter().map(|(_, message)| message).collect())
    }

    /// Returns how many of the first messages have been dealt with.
    ///
    /// After a failure they go one at a time, so that one which the broker refuses is found, and does not make
    /// those before it come again and again.
    fn send_some(&mut self, messages: &[Outgoing]) -> Result<usize> {
        let run = &messages[..messages.len().min(if self.suspects > 0 { 1 } else { RUN_MESSAGES })];
        let Err(error) = self.send(run) else {
            (self.suspects, self.refusals) = (self.suspects.saturating_sub(1), 0);
            return Ok(run.len());
        };
        self.suspects = self.suspects.max(run.len());
        // It counts as refused only if the broker is there for other things.
        self.send(&[])?;
        let [Outgoing { topic, payload, .. }] = run else { return Ok(0) };
        self.refusals += 1;
        let bytes = payload.len();
        if self.refusals < REFUSALS {
            return Ok(0);
        } else if !self.options.skip_refused {
            let advice = "change the broker's limits, or give --skip-refused";
            return Err(Error::Data(format!(
                "a message of {bytes} bytes for {topic:?} keeps failing ({error}); {advice}"
            )));
        }
        warn!(topic, bytes, error = error.to_string(), "skipped a message that the broker refuses");
        (self.suspects, self.refusals) = (self.suspects - 1, 0);
        Ok(1)
    }

    fn send(&mut self, messages: &[Outgoing]) -> Result<()> {
        let is_new = self.publisher.is_none();
        let about = |error| Error::Data(format!("{}: {error}", self.broker));
        let client = || {
            format!(
                "ripplestream-relay-{}",
                &blake3::hash(format!("{}{}", crate::default_writer(), std::process::id()).as_bytes())
                    .to_hex()[..8]
            )
        };
        let mut publisher =
            self.publisher.take().map_or_else(|| self.broker.publisher(&client()), Ok).map_err(about)?;
        publisher.publish(messages).map_err(about)?;
        if is_new {
            info!(broker = self.broker.to_string(), name = self.name, "connected");
        }
        (self.publisher, self.published) = (Some(publisher), self.published + messages.len() as u64);
        Ok(())
    }
}

/// A commit's rows of these streams, in groups that fit in memory.
fn groups<'a>(commit: &Commit, streams: &'a BTreeMap<StreamId, Stream>) -> Vec<Vec<(&'a Stream, Segment)>> {
    let (mut groups, mut rows) = (Vec::<Vec<_>>::new(), MERGED_ROWS);
    for (id, segment) in
        commit.segments().iter().filter(|(_, segment)| segment.track == 0 && segment.items > 0)
    {
        let Some(stream) = streams.get(id) else { continue };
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
