//! MQTT, Kafka and NATS, behind one blocking [`Consumer`] and one [`Publisher`].
//!
//! Neither reconnects. After an error the caller drops it and makes another, and the broker sends again
//! whatever was not acknowledged. Each protocol is a cargo feature: `mqtt`, `kafka` or `nats`.

#![cfg_attr(
    not(all(feature = "mqtt", feature = "kafka", feature = "nats")),
    allow(dead_code, unused_variables, reason = "the protocols that are left out would use them")
)]

mod broker;
mod error;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "mqtt")]
mod mqtt;
#[cfg(feature = "nats")]
mod nats;
mod progress;
mod tls;
mod topics;

use std::time::Duration;

pub use broker::{Broker, Protocol, Secret};
pub use error::{Error, ErrorKind, Result};
pub use progress::{Gap, Mark, Marks, News, Past};
pub use tls::Tls;
pub use topics::matches_stars;

/// A longer payload is cut after one byte more than this, so that it shows and memory stays bounded.
pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;
/// The most messages that a broker is asked to send ahead of their acknowledgements.
const WINDOW: u16 = 4096;
/// How long a broker may take to answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// The header or user property that carries [`Outgoing::origin`].
const ORIGIN: &str = "ripplestream-origin";

/// A message from a broker.
#[derive(Clone, Debug, Default)]
pub struct Message {
    /// Its topic or subject.
    pub topic: String,
    /// Its key, in Kafka.
    pub key: Option<Vec<u8>>,
    /// Its bytes.
    pub payload: Vec<u8>,
    /// Its place in the broker's log. MQTT has none.
    pub position: Option<Position>,
    /// Whether an MQTT broker sends it as the topic's last message, and not because it has just been published.
    pub is_retained: bool,
    /// Whether its position shows that it has been handed over before.
    pub is_repeat: bool,
    /// How it came, in MQTT.
    pub packet: Option<Packet>,
    /// As in [`Outgoing::origin`].
    pub origin: Option<u64>,
}

/// What MQTT says about one delivery.
#[derive(Clone, Copy, Debug)]
pub struct Packet {
    /// It stays the same when the message is sent again, and is free once that is acknowledged. At QoS 0 it is 0.
    pub id: u16,
    /// The DUP flag: the broker has tried to deliver the message before.
    pub is_duplicate: bool,
}

/// A place in a Kafka partition or a JetStream stream.
#[derive(Clone, Debug)]
pub struct Position {
    /// The partition or stream.
    pub log: String,
    /// The offset or sequence number. No message is handed over before an unacknowledged one with a lower.
    pub offset: u64,
}

/// A message for a broker.
#[derive(Clone, Debug, Default)]
pub struct Outgoing {
    /// A topic that the protocol allows, as from [`Protocol::topic`].
    pub topic: String,
    /// Its key. Only Kafka has keys.
    pub key: Option<Vec<u8>>,
    /// Its bytes.
    pub payload: Vec<u8>,
    /// JetStream drops a message whose identifier it has lately seen.
    pub id: Option<String>,
    /// Has an MQTT broker keep it for those who subscribe later.
    pub retain: bool,
    /// A number by which its first reader knows it if it comes back. MQTT 3.1.1 cannot carry it.
    pub origin: Option<u64>,
}

/// A durable subscription.
pub trait Consumer: Send {
    /// The next message, or `None` if there is none after about this long.
    fn receive(&mut self, wait: Duration) -> Result<Option<Message>>;

    /// What has been learned since this was last called. It belongs with the messages received so far.
    fn news(&mut self) -> News;

    /// Tells the broker that every message received so far is safe.
    fn acknowledge(&mut self) -> Result<()>;
}

/// A connection for sending.
pub trait Publisher: Send {
    /// Sends messages in order, and returns once the broker has them all. Calling it with none, every few
    /// seconds, keeps an idle connection alive.
    fn publish(&mut self, messages: &[Outgoing]) -> Result<()>;
}

fn spell_origin(origin: u64) -> String {
    format!("{origin:x}")
}

fn parse_origin(text: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(text).ok()?, 16).ok()
}

fn bounded(payload: &[u8]) -> Vec<u8> {
    payload[..payload.len().min(MAX_PAYLOAD_BYTES + 1)].into()
}
