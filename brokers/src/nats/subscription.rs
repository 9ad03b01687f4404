//! A durable JetStream consumer.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::message::Acker;
use async_nats::jetstream::{self, stream};
use tokio::time::timeout;

use super::pulls::Pulls;
use super::tracker::Tracker;
use super::{Connection, streams_of};
use crate::{
    Broker, Consumer, Error, Message, News, ORIGIN, Past, Position, Result, WINDOW, bounded, parse_origin,
};

/// When the server sends an unacknowledged message again, and so how long a restart after a kill waits.
const ACK_WAIT: Duration = Duration::from_secs(3);
const RECOUNT_INTERVAL: Duration = Duration::from_millis(100);
/// How often an idle subscription asks how far the server has looked.
const CATCH_UP_INTERVAL: Duration = Duration::from_secs(10);

struct Delivery {
    message: Message,
    sequence: u64,
    /// The server's time for it, in milliseconds since 1970.
    stamp: i64,
    acker: Acker,
}

/// JetStream sends new messages while older ones wait to be sent again. To hand them over in order, we hold
/// back whatever comes after a gap, until we have every message that the server counts as unacknowledged.
pub(crate) struct Subscription {
    stream: stream::Stream,
    consumer: PullConsumer,
    pulls: Pulls,
    /// The server numbers its deliveries, so one that is lost shows.
    last_delivery: u64,
    /// The sequence number of the last message that is ready or has been handed over.
    last_sequence: u64,
    /// Present after a gap.
    held: Option<BTreeMap<u64, Delivery>>,
    /// When the server was last asked about the consumer.
    counted: Instant,
    ready: VecDeque<Delivery>,
    unacknowledged: Vec<Acker>,
    tracker: Tracker,
    connection: Connection,
}

impl Subscription {
    pub fn new(broker: &Broker, filter: &str, client: &str, past: Past) -> Result<Self> {
        let connection = Connection::open(broker, client)?;
        let (stream, consumer, pulls) = connection.ask(async {
            let name = match &streams_of(&connection.jetstream, filter).await?[..] {
                [name] => name.clone(),
                [] => return Err(Error::of(format!("no JetStream stream holds the subject {filter:?}"))),
                all => {
                    return Err(Error::of(format!(
                        "{filter:?} spans the streams {}; give a topic for each",
                        all.join(", ")
                    )));
                }
            };
            let stream = connection.jetstream.get_stream(name).await.map_err(Error::of)?;
            let info = stream.cached_info();
            let is_whole = info.config.subjects == [filter];
            let settings = pull::Config {
                durable_name: Some(client.into()),
                filter_subject: if is_whole { String::new() } else { filter.into() },
                ack_policy: AckPolicy::Explicit,
                ack_wait: ACK_WAIT,
                max_ack_pending: WINDOW.into(),
                ..pull::Config::default()
            };
            let consumer = stream.create_consumer(settings).await.map_err(Error::of)?;
            if past.is_wary && consumer.cached_info().num_waiting > 0 {
                return Err(Error::rival("another client is waiting for the consumer's messages"));
            }
            let pulls = Pulls::start(&connection, &consumer).await?;
            Ok((stream, consumer, pulls))
        })?;
        let info = consumer.cached_info();
        Ok(Self {
            last_delivery: info.delivered.consumer_sequence,
            last_sequence: 0,
            held: (info.num_ack_pending > 0).then(BTreeMap::new),
            counted: Instant::now(),
            ready: VecDeque::new(),
            unacknowledged: Vec::new(),
            tracker: Tracker::new(stream.cached_info(), info, &past.marks),
            stream,
            consumer,
            pulls,
            connection,
        })
    }

    fn take(&mut self, delivered: jetstream::Message) -> Result<()> {
        let info = delivered.info().map_err(Error::of)?;
        let sequence = info.stream_sequence;
        if std::mem::replace(&mut self.last_delivery, info.consumer_sequence) + 1 != info.consumer_sequence {
            self.held.get_or_insert_default();
        }
        let stamp = (info.published.unix_timestamp_nanos() / 1_000_000) as i64;
        let position = Some(Position { log: info.stream.into(), offset: sequence });
        let (message, acker) = delivered.split();
        let origin = message.headers.as_ref().and_then(|headers| headers.get(ORIGIN));
        let message = Message {
            topic: message.subject.to_string(),
            payload: bounded(&message.payload),
            position,
            origin: origin.and_then(|origin| parse_origin(origin.as_str().as_bytes())),
            ..Message::default()
        };
        let entry = Delivery { message, sequence, stamp, acker };
        match &mut self.held {
            Some(held) if sequence > self.last_sequence => _ = held.insert(sequence, entry),
            _ => {
                self.last_sequence = self.last_sequence.max(sequence);
                self.ready.push_back(entry);
            }
        }
        Ok(())
    }

    fn rest(&mut self) -> Result<()> {
        if !self.unacknowledged.is_empty() || self.held.is_some() {
            return Ok(());
        }
        self.tracker.rest();
        if !self.tracker.is_whole() && self.counted.elapsed() > CATCH_UP_INTERVAL {
            let info = self.connection.ask(async { self.consumer.get_info().await.map_err(Error::of) })?;
            self.counted = Instant::now();
            self.tracker.catch_up(&info);
        }
        Ok(())
    }

    fn release_if_whole(&mut self) -> Result<()> {
        let info = self.connection.ask(async { self.consumer.get_info().await.map_err(Error::of) })?;
        self.counted = Instant::now();
        if let Some(held) = self.held.take_if(|held| held.len() >= info.num_ack_pending) {
            self.last_sequence = held.keys().next_back().copied().unwrap_or(self.last_sequence);
            self.ready.extend(held.into_values());
        }
        Ok(())
    }
}

impl Consumer for Subscription {
    fn receive(&mut self, wait: Duration) -> Result<Option<Message>> {
        let start = Instant::now();
        while self.ready.is_empty() {
            let Some(left) = wait.checked_sub(start.elapsed()) else { return self.rest().map(|()| None) };
            let next = self.pulls.next(&self.connection, &self.consumer);
            match self.connection.ask(async { timeout(left, next).await.ok().transpose() })? {
                Some(delivered) => self.take(delivered)?,
                None => self.pulls.check(&self.connection)?,
            }
            if self.held.is_some() && self.counted.elapsed() > RECOUNT_INTERVAL {
                self.release_if_whole()?;
            }
        }
        let Some(Delivery { message, sequence, stamp, acker }) = self.ready.pop_front() else {
            return Ok(None);
        };
        self.unacknowledged.push(acker);
        Ok(Some(Message { is_repeat: self.tracker.is_repeat(sequence, stamp), ..message }))
    }

    fn news(&mut self) -> News {
        // If the server does not answer, it is asked again the next time.
        if self.tracker.is_in_doubt()
            && let Ok(info) = self.connection.run(async { self.stream.get_info().await.map_err(Error::of) })
        {
            self.tracker.settle(info.state.first_sequence);
        }
        self.tracker.news()
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.connection.run(async {
            for acker in self.unacknowledged.drain(..) {
                acker.ack().await.map_err(Error::of)?;
            }
            self.connection.client.flush().await.map_err(Error::of)
        })
    }
}
