//! Kafka, through librdkafka.
//!
//! A subscription assigns itself every partition and keeps its offsets under its own group. So there is no
//! rebalancing, and no wait for a killed member's session to end.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message as _, Offset, TopicPartitionList};

use crate::{
    Broker, Consumer, Error, Message, Outgoing, PATIENCE, Position, Protocol, Publisher, Result, bounded,
};

/// How often to look for new topics and partitions, and how long the answer may take.
const SURVEY_INTERVAL: Duration = Duration::from_secs(10);
const SURVEY_PATIENCE: Duration = Duration::from_secs(5);

/// What librdkafka reports apart from its results.
#[derive(Default)]
struct Reports {
    /// Why a connection last failed. The error of a request says only that it timed out.
    cause: Mutex<Option<String>>,
    undelivered: Mutex<Option<String>>,
}

fn swap(slot: &Mutex<Option<String>>, value: Option<String>) -> Option<String> {
    std::mem::replace(&mut slot.lock().unwrap_or_else(PoisonError::into_inner), value)
}

impl Reports {
    fn explain(&self, error: impl std::fmt::Display) -> Error {
        Error(swap(&self.cause, None).map_or(error.to_string(), |cause| format!("{error}; {cause}")))
    }
}

impl ClientContext for Reports {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            swap(&self.cause, Some(reason.into()));
        }
    }
}

impl ConsumerContext for Reports {}

impl ProducerContext for Reports {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        if let Err((error, message)) = result {
            swap(&self.undelivered, Some(format!("a message for {:?} failed: {error}", message.topic())));
        }
    }
}

fn settings(broker: &Broker, client: &str) -> ClientConfig {
    let mut settings = ClientConfig::new();
    settings.set("bootstrap.servers", broker.addresses().join(",")).set("client.id", client);
    settings.set("socket.keepalive.enable", "true").set("enable.metrics.push", "false");
    let protocol = match (broker.username.is_some(), broker.tls.is_some()) {
        (false, false) => "plaintext",
        (false, true) => "ssl",
        (true, false) => "sasl_plaintext",
        (true, true) => "sasl_ssl",
    };
    settings.set("security.protocol", protocol);
    if let Some(username) = &broker.username {
        settings.set("sasl.mechanism", broker.mechanism.as_deref().unwrap_or("PLAIN"));
        settings.set("sasl.username", username.reveal());
        settings.set("sasl.password", broker.password.as_ref().map_or("", |password| password.reveal()));
    }
    if let Some(ca) = broker.tls.as_ref().and_then(|tls| tls.ca.as_ref()) {
        settings.set("ssl.ca.location", ca.to_string_lossy());
    }
    if let Some((certificate, key)) = broker.tls.as_ref().and_then(|tls| tls.identity.as_ref()) {
        settings.set("ssl.certificate.location", certificate.to_string_lossy());
        settings.set("ssl.key.location", key.to_string_lossy());
    }
    settings
}

/// An error about a setting would quote its value.
fn unusable(error: KafkaError) -> Error {
    match error {
        KafkaError::ClientConfig(_, _, key, _) => Error(format!("Kafka's client refuses the value of {key}")),
        other => Error::of(other),
    }
}

pub(crate) struct Subscription {
    consumer: BaseConsumer<Reports>,
    filter: String,
    surveyed: Instant,
    /// The highest offset known of each partition that is assigned.
    newest: HashMap<(String, i32), i64>,
    /// The last offset that has been handed over and not committed.
    uncommitted: HashMap<(String, i32), i64>,
}

impl Subscription {
    pub fn new(broker: &Broker, filter: &str, client: &str) -> Result<Self> {
        let consumer = settings(broker, client)
            .set("group.id", client)
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "earliest")
            .set("queued.max.messages.kbytes", "4096")
            .set("fetch.queue.backoff.ms", "10")
            .set("fetch.wait.max.ms", "100")
            // We join no group, so this only limits how long closing waits for a broker that is away.
            .set("session.timeout.ms", "3000")
            .create_with_context(Reports::default())
            .map_err(unusable)?;
        let mut subscription = Self {
            consumer,
            filter: filter.into(),
            surveyed: Instant::now(),
            newest: HashMap::new(),
            uncommitted: HashMap::new(),
        };
        subscription.survey()?;
        if subscription.newest.is_empty() {
            return Err(Error(format!("the cluster has no topic {filter:?} that we may read")));
        }
        Ok(subscription)
    }

    /// Takes on the partitions that are new.
    fn survey(&mut self) -> Result<()> {
        let only = Some(self.filter.as_str()).filter(|filter| !filter.contains('*'));
        let metadata =
            self.consumer.fetch_metadata(only, SURVEY_PATIENCE).map_err(|error| self.fail(error))?;
        let is_wanted = |name: &str| {
            Protocol::Kafka.matches(&self.filter, name) && (only.is_some() || !name.starts_with("__"))
        };
        let mut new = TopicPartitionList::new();
        for topic in metadata.topics().iter().filter(|topic| is_wanted(topic.name())) {
            for partition in topic.partitions() {
                if !self.newest.contains_key(&(topic.name().into(), partition.id())) {
                    new.add_partition_offset(topic.name(), partition.id(), Offset::End).map_err(Error::of)?;
                }
            }
        }
        self.surveyed = Instant::now();
        if new.count() == 0 {
            return Ok(());
        }
        // A partition that has no leader for now must not hold up the others.
        let ends =
            self.consumer.offsets_for_times(new.clone(), SURVEY_PATIENCE).map(|ends| ends.to_topic_map());
        for place in new.to_topic_map().into_keys() {
            let end = ends.as_ref().ok().and_then(|ends| ends.get(&place)?.to_raw()).filter(|end| *end >= 0);
            self.newest.insert(place, end.map_or(i64::MAX, |end| end - 1));
        }
        new.set_all_offsets(Offset::Stored)
            .and_then(|()| self.consumer.incremental_assign(&new))
            .map_err(Error::of)
    }

    fn fail(&self, error: KafkaError) -> Error {
        // Reports arrive by polling. Any message that this swallows is not committed, and comes again.
        (0..16).for_each(|_| drop(self.consumer.poll(Duration::ZERO)));
        self.consumer.context().explain(error)
    }
}

impl Consumer for Subscription {
    fn receive(&mut self, wait: Duration) -> Result<Option<Message>> {
        if self.surveyed.elapsed() > SURVEY_INTERVAL {
            self.survey()?;
        }
        let message = match self.consumer.poll(wait) {
            Some(Ok(message)) => message,
            // One broker of several is away, and librdkafka finds another.
            None | Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::BrokerTransportFailure))) => {
                return Ok(None);
            }
            Some(Err(error)) => return Err(self.fail(error)),
        };
        let (topic, partition, offset) = (message.topic(), message.partition(), message.offset());
        let place = (topic.to_owned(), partition);
        let newest = *self
            .newest
            .entry(place.clone())
            .and_modify(|known| *known = offset.max(*known))
            .or_insert(i64::MAX);
        self.uncommitted.insert(place, offset);
        Ok(Some(Message {
            is_retained: false,
            topic: topic.into(),
            key: message.key().map(bounded),
            payload: bounded(message.payload().unwrap_or_default()),
            position: Some(Position {
                log: format!("{topic}/{partition}"),
                offset: offset as u64,
                newest: newest as u64,
                stamp: message.timestamp().to_millis().unwrap_or(0),
            }),
        }))
    }

    fn acknowledge(&mut self) -> Result<()> {
        let mut next = TopicPartitionList::new();
        for ((topic, partition), offset) in self.uncommitted.drain() {
            next.add_partition_offset(&topic, partition, Offset::Offset(offset + 1)).map_err(Error::of)?;
        }
        // A commit that fails only makes messages come again, and their positions give them away.
        if next.count() == 0 {
            Ok(())
        } else {
            self.consumer.commit(&next, CommitMode::Async).map_err(Error::of)
        }
    }
}

pub(crate) struct Sender(BaseProducer<Reports>);

impl Sender {
    pub fn new(broker: &Broker, client: &str) -> Result<Self> {
        let producer: BaseProducer<Reports> = settings(broker, client)
            .set("enable.idempotence", "true")
            .set("message.timeout.ms", PATIENCE.as_millis().to_string())
            // As Java's producers do. Messages without a key all go to one partition, and so stay in order.
            .set("partitioner", "murmur2")
            .set("sticky.partitioning.linger.ms", "0")
            .create_with_context(Reports::default())
            .map_err(unusable)?;
        Ok(Self(producer))
    }
}

impl Publisher for Sender {
    fn publish(&mut self, messages: &[Outgoing]) -> Result<()> {
        for message in messages {
            let mut record = BaseRecord::<[u8], _>::to(&message.topic).payload(&message.payload);
            record.key = message.key.as_deref();
            self.0.send(record).map_err(|(error, _)| Error::of(error))?;
        }
        self.0.poll(Duration::ZERO);
        // Every message is delivered or times out.
        while self.0.in_flight_count() > 0 {
            self.0.poll(Duration::from_millis(2));
        }
        swap(&self.0.context().undelivered, None).map_or(Ok(()), |fault| Err(self.0.context().explain(fault)))
    }
}
