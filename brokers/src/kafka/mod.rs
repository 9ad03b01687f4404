//! Kafka, through librdkafka.

mod subscription;

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message as _};

pub(crate) use self::subscription::Subscription;
use crate::{Broker, Error, ORIGIN, Outgoing, PATIENCE, Publisher, Result, spell_origin};

/// The answers that are about a message or its topic, and not about the state of the cluster.
const REFUSALS: [RDKafkaErrorCode; 9] = [
    RDKafkaErrorCode::InvalidRecord,
    RDKafkaErrorCode::InvalidTimestamp,
    RDKafkaErrorCode::InvalidTopic,
    RDKafkaErrorCode::MessageBatchTooLarge,
    RDKafkaErrorCode::MessageSizeTooLarge,
    RDKafkaErrorCode::PolicyViolation,
    RDKafkaErrorCode::TopicAuthorizationFailed,
    RDKafkaErrorCode::UnknownTopic,
    RDKafkaErrorCode::UnknownTopicOrPartition,
];

/// What librdkafka reports apart from its results.
#[derive(Default)]
struct Reports {
    /// Why a connection last failed. The error of a request says only that it timed out.
    cause: Mutex<Option<String>>,
    undelivered: Mutex<Option<Error>>,
}

fn swap<T>(slot: &Mutex<Option<T>>, value: Option<T>) -> Option<T> {
    std::mem::replace(&mut slot.lock().unwrap_or_else(PoisonError::into_inner), value)
}

impl Reports {
    fn explain(&self, mut error: Error) -> Error {
        if let Some(cause) = swap(&self.cause, None) {
            error.text += &format!("; {cause}");
        }
        error
    }
}

fn undelivered(topic: &str, error: &KafkaError) -> Error {
    let is_refusal = error.rdkafka_error_code().is_some_and(|code| REFUSALS.contains(&code));
    Error::refusal_if(is_refusal, format!("a message for {topic:?} failed: {error}"))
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
            swap(&self.undelivered, Some(undelivered(message.topic(), error)));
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
        KafkaError::ClientConfig(_, _, key, _) => {
            Error::of(format!("Kafka's client refuses the value of {key}"))
        }
        other => Error::of(other),
    }
}

pub(crate) struct Sender(BaseProducer<Reports>);

impl Sender {
    pub fn new(broker: &Broker, client: &str) -> Result<Self> {
        let producer: BaseProducer<Reports> = settings(broker, client)
            .set("enable.idempotence", "true")
            .set("message.timeout.ms", PATIENCE.as_millis().to_string())
            // So that a topic which does not exist is reported as that, before its message times out.
            .set("topic.metadata.propagation.max.ms", (PATIENCE / 2).as_millis().to_string())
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
            record.headers = message.origin.map(|origin| {
                OwnedHeaders::new().insert(Header { key: ORIGIN, value: Some(&spell_origin(origin)) })
            });
            self.0.send(record).map_err(|(error, _)| undelivered(&message.topic, &error))?;
        }
        self.0.poll(Duration::ZERO);
        // Every message is delivered or times out.
        while self.0.in_flight_count() > 0 {
            self.0.poll(Duration::from_millis(2));
        }
        swap(&self.0.context().undelivered, None).map_or(Ok(()), |fault| Err(self.0.context().explain(fault)))
    }
}
