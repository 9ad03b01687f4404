//! NATS: a durable JetStream consumer, and a publisher that uses JetStream where a stream listens.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use async_nats::connection::State;
use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::message::{Acker, PublishMessage};
use async_nats::jetstream::{self, Context};
use async_nats::{Client, ConnectOptions};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::runtime::{self, Runtime};
use tokio::time::timeout;

use crate::{
    Broker, Consumer, Error, MAX_PAYLOAD_BYTES, Message, Outgoing, PATIENCE, Position, Publisher, Result,
    WINDOW, bounded,
};

/// When the server sends an unacknowledged message again, and so how long a restart after a kill waits.
const ACK_WAIT: Duration = Duration::from_secs(3);
const RECOUNT_INTERVAL: Duration = Duration::from_millis(100);
/// How long the publisher believes that a subject has a stream, or has none.
const LOOKUP_LIFETIME: Duration = Duration::from_secs(60);

/// The client makes progress only inside `run`.
struct Connection {
    client: Client,
    jetstream: Context,
    runtime: Runtime,
}

impl Connection {
    fn open(broker: &Broker, name: &str) -> Result<Self> {
        let mut options = ConnectOptions::new().name(name).require_tls(broker.tls.is_some());
        // A server that insists on TLS gets it even where the URL does not ask.
        match broker.tls.clone().unwrap_or_default().client() {
            Ok(tls) if broker.tls.is_some() => options = options.tls_client_config(tls),
            Ok(tls) => options = options.tls_client_config(tls).tls_optional(),
            Err(error) if broker.tls.is_some() => return Err(error),
            Err(_) => {}
        }
        options =
            match [&broker.username, &broker.password].map(|it| it.as_ref().map(|it| it.reveal().into())) {
                [Some(username), Some(password)] => options.user_and_password(username, password),
                [Some(token), None] | [None, Some(token)] => options.token(token),
                [None, None] => options,
            };
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (client, jetstream) = runtime.block_on(async {
            let client = options.connect(broker.addresses()).await.map_err(Error::of)?;
            Ok::<_, Error>((client.clone(), jetstream::new(client)))
        })?;
        Ok(Self { client, jetstream, runtime })
    }

    /// Fails if the connection has broken meanwhile, since what was sent on it may be lost.
    fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| Error::of("the server does not answer");
        let result = self.runtime.block_on(async { timeout(PATIENCE, work).await.map_err(late)? })?;
        let connections = self.client.statistics().connects.load(std::sync::atomic::Ordering::Relaxed);
        match self.client.connection_state() {
            State::Connected if connections <= 1 => Ok(result),
            _ => Err(Error::of("the connection has broken")),
        }
    }

    /// Returns once the server has dealt with all that was sent before.
    async fn round_trip(&self) -> Result<()> {
        let inbox = self.client.new_inbox();
        match self.client.request(inbox, "".into()).await {
            Err(error) if error.kind() != async_nats::RequestErrorKind::NoResponders => Err(Error::of(error)),
            _ => Ok(()),
        }
    }
}

/// JetStream sends new messages while older ones wait to be sent again. To hand them over in order, we hold
/// back whatever comes after a gap, until we have every message that the server counts as unacknowledged.
pub(crate) struct Subscription {
    consumer: PullConsumer,
    messages: pull::Stream,
    /// The server numbers its deliveries, so one that is lost shows.
    last_delivery: u64,
    /// The sequence numbers of the last message handed over, and of the stream's last that we know of.
    last_sequence: u64,
    newest: u64,
    /// Present after a gap.
    held: Option<BTreeMap<u64, (Message, Acker)>>,
    counted: Instant,
    ready: VecDeque<(Message, Acker)>,
    unacknowledged: Vec<Acker>,
    connection: Connection,
}

impl Subscription {
    pub fn new(broker: &Broker, filter: &str, client: &str) -> Result<Self> {
        let connection = Connection::open(broker, client)?;
        let (consumer, messages, newest) = connection.run(async {
            let name = match &streams_of(&connection.jetstream, filter).await?[..] {
                [name] => name.clone(),
                [] => return Err(Error(format!("no JetStream stream holds the subject {filter:?}"))),
                all => {
                    return Err(Error(format!(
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
            let bytes = connection.client.server_info().max_payload + 8 * MAX_PAYLOAD_BYTES;
            let pulling = consumer.stream().max_messages_per_batch(WINDOW.into()).max_bytes_per_batch(bytes);
            let messages = pulling.heartbeat(PATIENCE / 2).messages().await.map_err(Error::of)?;
            Ok((consumer, messages, info.state.last_sequence))
        })?;
        let info = consumer.cached_info();
        Ok(Self {
            last_delivery: info.delivered.consumer_sequence,
            last_sequence: 0,
            newest,
            held: (info.num_ack_pending > 0).then(BTreeMap::new),
            counted: Instant::now(),
            ready: VecDeque::new(),
            unacknowledged: Vec::new(),
            consumer,
            messages,
            connection,
        })
    }

    fn take(&mut self, delivered: jetstream::Message) -> Result<()> {
        let info = delivered.info().map_err(Error::of)?;
        let sequence = info.stream_sequence;
        if std::mem::replace(&mut self.last_delivery, info.consumer_sequence) + 1 != info.consumer_sequence {
            self.held.get_or_insert_default();
        }
        self.newest = self.newest.max(sequence);
        let stamp = (info.published.unix_timestamp_nanos() / 1_000_000) as i64;
        let position =
            Some(Position { log: info.stream.into(), offset: sequence, newest: self.newest, stamp });
        let (message, acker) = delivered.split();
        let (topic, payload) = (message.subject.to_string(), bounded(&message.payload));
        let entry = (Message { topic, payload, position, ..Message::default() }, acker);
        match &mut self.held {
            Some(held) if sequence > self.last_sequence => _ = held.insert(sequence, entry),
            _ => {
                self.last_sequence = self.last_sequence.max(sequence);
                self.ready.push_back(entry);
            }
        }
        Ok(())
    }

    fn release_if_whole(&mut self) -> Result<()> {
        let info = self.connection.run(async { self.consumer.get_info().await.map_err(Error::of) })?;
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
            let Some(left) = wait.checked_sub(start.elapsed()) else { return Ok(None) };
            match self.connection.run(async { Ok(timeout(left, self.messages.next()).await) })? {
                Ok(Some(delivered)) => self.take(delivered.map_err(Error::of)?)?,
                Ok(None) => return Err(Error::of("the server has ended the subscription")),
                Err(_) => {}
            }
            if self.held.is_some() && self.counted.elapsed() > RECOUNT_INTERVAL {
                self.release_if_whole()?;
            }
        }
        let (message, acker) = self.ready.pop_front().unzip();
        self.unacknowledged.extend(acker);
        Ok(message)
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

/// The streams that hold any of these subjects.
async fn streams_of(jetstream: &Context, subject: &str) -> Result<Vec<String>> {
    let answer: Result<Value> = jetstream
        .request("STREAM.NAMES", &json!({ "subject": subject }))
        .await
        .map_err(|error| Error(format!("JetStream does not answer: {error}")));
    Ok(answer?["streams"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .map(String::from)
        .collect())
}

pub(crate) struct Sender {
    connection: Connection,
    /// Whether a stream holds each subject, as of `looked_up`.
    is_held: HashMap<String, bool>,
    looked_up: Instant,
}

impl Sender {
    pub fn new(broker: &Broker, client: &str) -> Result<Self> {
        let connection = Connection::open(broker, client)?;
        Ok(Self { connection, is_held: HashMap::new(), looked_up: Instant::now() })
    }
}

impl Publisher for Sender {
    fn publish(&mut self, messages: &[Outgoing]) -> Result<()> {
        if self.looked_up.elapsed() > LOOKUP_LIFETIME {
            (self.is_held, self.looked_up) = (HashMap::new(), Instant::now());
        }
        let Connection { client, jetstream, .. } = &self.connection;
        for Outgoing { topic, .. } in messages {
            if !self.is_held.contains_key(topic) {
                let is_held = client.server_info().jetstream
                    && !self.connection.run(streams_of(jetstream, topic))?.is_empty();
                self.is_held.insert(topic.clone(), is_held);
            }
        }
        let send = async |run: &[Outgoing]| {
            let mut receipts = Vec::new();
            for Outgoing { topic, payload, id, .. } in run {
                if self.is_held[topic] {
                    let message = PublishMessage::build().payload(payload.clone().into());
                    let message = id.iter().fold(message, PublishMessage::message_id);
                    receipts.push(jetstream.send_publish(topic.clone(), message).await.map_err(Error::of)?);
                } else {
                    client.publish(topic.clone(), payload.clone().into()).await.map_err(Error::of)?;
                }
            }
            for receipt in receipts {
                receipt.await.map_err(Error::of)?;
            }
            Ok(())
        };
        // The client waits for receipts that we have not asked for yet, if too many are due.
        messages.chunks(WINDOW.into()).try_for_each(|run| self.connection.run(send(run)))?;
        self.connection.run(self.connection.round_trip())
    }
}
