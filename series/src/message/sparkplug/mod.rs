//! Sparkplug B. A node or a device has one stream, in which each metric is a column.
//!
//! A row's form holds its *skeleton*: the payload with the values taken out, and with each metric's column named.

mod read;
mod spell;
mod wire;

use std::borrow::Cow;
use std::collections::BTreeMap;

use ripplestream_store::{Chain, Transaction};
use ripplestream_streams::tally::to_bytes;
use serde::{Deserialize, Serialize};

pub(super) use self::read::read;
pub(super) use self::spell::Speller;

const NAMESPACE: &str = "spBv1.0";
const TYPES: [&str; 8] = ["NBIRTH", "NDATA", "NDEATH", "NCMD", "DBIRTH", "DDATA", "DDEATH", "DCMD"];

/// The fields for a message's type, its sequence number, and its own time where that is not the row's.
const TYPE: &str = "/message";
const SEQUENCE: &str = "/seq";
const SENT: &str = "/sent";

/// What a topic says.
pub(super) struct Address<'a> {
    group: &'a str,
    message_type: &'a str,
    /// The node, or the node and its device.
    sender: &'a str,
}

/// What the last birth of a node or a device said of its metrics. Postcard encodes it, so it is part of the format.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Birth {
    /// The pointer of each alias.
    aliases: BTreeMap<u64, String>,
    /// The data type of each pointer.
    types: BTreeMap<String, u32>,
}

/// The births that a commit has used, by their streams. Each is kept in a memo of that name, which outlives any pruning.
#[derive(Default)]
pub(super) struct Births(BTreeMap<String, Birth>);

/// The stream that a message's rows go to. It has the topic's name, but for the type of a message of Sparkplug B.
pub fn stream_for<'a>(topic: &'a str, payload: &[u8]) -> Cow<'a, str> {
    let address = Address::of(topic, payload).filter(|address| !is_command(address.message_type));
    address.map_or(topic.into(), |address| address.stream().into())
}

/// Drops what is remembered of the births of Sparkplug B's nodes and devices that have no stream any more.
pub fn forget_births(transaction: &mut Transaction) {
    let is_birth = |key: &str| key.split_once('/').is_some_and(|(namespace, _)| namespace == NAMESPACE);
    let keys = transaction.chain().memos().keys();
    let spent =
        Vec::from_iter(keys.filter(|key| is_birth(key) && transaction.stream(key).is_none()).cloned());
    spent.iter().for_each(|key| transaction.set_memo(key, &[]));
}

/// What a command sets is no reading, so commands have streams of their own.
fn is_command(message_type: &str) -> bool {
    message_type.ends_with("CMD")
}

/// The topic of a message of this type in a stream.
fn topic_of(stream: &str, message_type: &str) -> Option<String> {
    let (group, sender) = stream.strip_prefix(NAMESPACE)?.strip_prefix('/')?.split_once('/')?;
    (!is_command(message_type)).then(|| format!("{NAMESPACE}/{group}/{message_type}/{sender}"))
}

impl<'a> Address<'a> {
    /// Some devices send JSON under such topics, and that is read as any other JSON.
    pub fn of(topic: &'a str, payload: &[u8]) -> Option<Self> {
        let (group, rest) = topic.strip_prefix(NAMESPACE)?.strip_prefix('/')?.split_once('/')?;
        let (message_type, sender) = rest.split_once('/')?;
        (TYPES.contains(&message_type) && !payload.starts_with(b"{")).then_some(Self {
            group,
            message_type,
            sender,
        })
    }

    fn stream(&self) -> String {
        format!("{NAMESPACE}/{}/{}", self.group, self.sender)
    }
}

impl Births {
    pub fn of(&mut self, address: &Address, chain: &Chain) -> &mut Birth {
        self.0.entry(address.stream()).or_insert_with_key(|stream| {
            chain.memos().get(stream).and_then(|memo| postcard::from_bytes(memo).ok()).unwrap_or_default()
        })
    }

    pub fn save(&self, transaction: &mut Transaction) {
        for (stream, birth) in self.0.iter().filter(|(_, birth)| !birth.types.is_empty()) {
            transaction.set_memo(stream, &to_bytes(birth));
        }
    }
}
