//! How far a subscription has got. The caller keeps that beside the messages, so it does not depend on the broker.
//!
//! The agent's log holds [`News`], so the order and types of the fields here are a format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A mark for each Kafka partition or JetStream stream.
pub type Marks = BTreeMap<String, Mark>;

/// Where reading goes on in a partition or a stream, and how to tell that from a new one of the same name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// The first offset or sequence number that has not been dealt with.
    pub next: u64,
    /// The time of the last message, in milliseconds since 1970.
    pub stamp: Option<i64>,
    /// In Kafka a hash of that message, and in JetStream the time at which the stream was made.
    pub fingerprint: Option<u64>,
}

/// What a caller knows as it resumes a subscription.
#[derive(Clone, Debug, Default)]
pub struct Past {
    /// The latest of those that [`News`] has given.
    pub marks: Marks,
    /// Whether the broker should know the subscription.
    pub has_subscribed: bool,
    /// Makes sure first that no other client reads under the same name, which in MQTT takes a second.
    pub is_wary: bool,
}

/// What a subscription has learned, apart from messages.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct News {
    /// Those that have moved. They are past every message that has been received.
    pub marks: Marks,
    /// The losses that the broker has revealed.
    pub gaps: Vec<Gap>,
    /// An MQTT broker has started a session, so earlier packet identifiers mean nothing.
    pub is_new_session: bool,
}

/// Messages that will never come, or may not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// The partition, the stream or the topic.
    pub place: String,
    /// What happened, for people.
    pub reason: String,
    /// How many, if that is known.
    pub messages: Option<u64>,
}

impl News {
    /// Whether there is nothing to keep.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn add_gap(&mut self, place: &str, reason: impl Into<String>, messages: Option<u64>) {
        self.gaps.push(Gap { place: place.into(), reason: reason.into(), messages });
    }
}
