//! Messages on their way from a broker into a stream, and out again.

use ripplestream_cells::TimeUnit;
use ripplestream_errors::{Error, Result};
use ripplestream_settings::Options;
use ripplestream_store::{Segment, Stream, StreamId, Transaction, check_stream};

/// Where a source's messages have their time.
#[derive(Clone, Debug, Default, Options)]
#[non_exhaustive]
pub struct Clock {
    /// The field that has the time, or `none`.
    #[option(key = "time_field", value = "FIELD")]
    pub field: Option<String>,
    /// The unit of times that count from 1970: s, ms, us or ns.
    #[option(key = "time_unit", value = "UNIT")]
    pub unit: Option<TimeUnit>,
}

/// The messages for one stream, in order.
pub struct Topic<'a> {
    /// The stream's name. It is never taken for `WRITER/STREAM`.
    pub name: &'a str,
    /// The messages.
    pub messages: Vec<Incoming<'a>>,
}

/// A message that a broker has delivered.
#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    /// Its topic. That is the stream's name, unless the stream has several.
    pub topic: &'a str,
    /// Its content.
    pub payload: &'a [u8],
    /// Its key, if it is Kafka's.
    pub key: Option<&'a [u8]>,
    /// When it arrived, in milliseconds since 1970.
    pub arrival: i64,
    /// Whether the broker had kept it from before the subscription, so that its arrival says nothing.
    pub is_retained: bool,
    /// Where it has its time.
    pub clock: &'a Clock,
}

/// A message that its stream cannot take.
pub struct Refusal {
    /// The place of its topic.
    pub topic: usize,
    /// Its place in that.
    pub message: usize,
    /// Why.
    pub reason: String,
}

impl Topic<'_> {
    /// Refuses each message of the topic that has this place.
    pub fn refuse_all(&self, place: usize, reason: &str) -> impl Iterator<Item = Refusal> + use<> {
        let reason = reason.to_owned();
        (0..self.messages.len()).map(move |message| Refusal { topic: place, message, reason: reason.clone() })
    }
}

impl Incoming<'_> {
    /// Its payload, without what firmware puts around it, such as the terminator of a string in C.
    pub fn text(&self) -> std::result::Result<&str, &'static str> {
        let text = str::from_utf8(self.payload).map_err(|_| "it is not UTF-8 text")?;
        Ok(text.trim_matches(|c: char| c.is_whitespace() || c == '\0' || c == '\u{feff}'))
    }

    /// Fails if the message states no time, and its arrival cannot stand in for one.
    pub fn require_time(&self, is_timed: bool) -> std::result::Result<(), &'static str> {
        if self.is_retained && !is_timed {
            return Err("the broker had retained it from before the subscription, and it has no time");
        }
        Ok(())
    }
}

/// The writer's stream that has just this name. A topic such as `edge/door` is not the stream `door` of `edge`.
pub fn stream_of(transaction: &Transaction, topic: &str) -> Option<Stream> {
    let full_name = format!("{}/{topic}", transaction.chain().writer());
    transaction.stream(&full_name).filter(|stream| stream.name() == topic)
}

/// Fails with the reason if a topic cannot name a stream, or names one of another kind.
pub fn check_topic(transaction: &Transaction, topic: &str, kind: &str) -> std::result::Result<(), String> {
    match stream_of(transaction, topic) {
        Some(stream) => stream.require_kind(kind).map_err(|error| Error::from(error).to_string()),
        None => check_stream(topic)
            .map_err(|_| "a stream's name has 1 to 1024 bytes and no control characters".into()),
    }
}

/// Finds or creates the stream of a topic that has been checked.
pub fn open_topic(transaction: &mut Transaction, topic: &str, kind: &str) -> Result<StreamId> {
    match stream_of(transaction, topic) {
        Some(stream) => Ok(stream.id()),
        None => Ok(transaction.create_stream(topic, kind)?),
    }
}

/// Spells stored items as messages. It may keep what it has decoded, since it sees only one chain.
pub trait MessageReader {
    /// A message for each item of a segment, unless it has been deleted or is in the message before it. A correction gives
    /// one for each item that it changes.
    fn read(&mut self, stream: &Stream, segment: &Segment) -> Result<Vec<Option<Restored>>>;
}

/// A stored item as a message.
pub struct Restored {
    /// Nanoseconds since 1970, for putting the messages of several streams in order.
    pub time: Option<i64>,
    /// Its topic, if that is not the stream's name.
    pub topic: Option<String>,
    /// Its key, for Kafka.
    pub key: Option<Vec<u8>>,
    /// Its content.
    pub payload: Vec<u8>,
}
