//! The subjects and messages of version 1 of the protocol, which `docs/formats/cluster.md` specifies.
//!
//! Subjects hold only identities and numbers that we made. Users' names and attributes are in the bodies.

use std::fmt;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};

use crate::{Mapping, Policy, Properties, Requirement, TaskHosts};

pub const DEVICE: &str = "ripplestream.v1.device";
pub const DESCRIBE: &str = "ripplestream.v1.describe";
pub const PROPERTY: &str = "ripplestream.v1.property";
pub const JOB: &str = "ripplestream.v1.job";
pub const MAPPING: &str = "ripplestream.v1.mapping";
pub const LEAVE: &str = "ripplestream.v1.leave";
pub const LEASE: &str = "ripplestream.v1.lease";
pub const WORK: &str = "ripplestream.v1.work";
pub const REPLY: &str = "ripplestream.v1.reply";

pub const LEASE_STREAM: &str = "RIPPLESTREAM_V1_LEASE";
pub const WORK_STREAM: &str = "RIPPLESTREAM_V1_WORK";
pub const BUCKET: &str = "ripplestream-v1";

/// An initiator's answers to a worker: to go on with an item or count it, or to forget it.
pub const YES: &[u8] = b"yes";
pub const NO: &[u8] = b"no";

/// The most pairs of a task and a set of attributes in one job.
pub const MAX_QUEUES: usize = 64;

/// The random identity of a node or a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Id(u64);

impl Id {
    pub fn random() -> Self {
        Self(rand::random())
    }

    pub fn parse(text: impl AsRef<[u8]>) -> Option<Self> {
        u64::from_str_radix(str::from_utf8(text.as_ref()).ok()?, 16).ok().map(Self)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(text).ok_or("an identity is hexadecimal")
    }
}

/// A running workflow, as its initiator announces it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: Id,
    pub stages: Vec<Stage>,
    /// A queue's number is its place here. The list only grows.
    pub queues: Vec<Queue>,
    pub policies: Vec<Policy>,
    pub plan: Option<TaskHosts>,
    /// The devices whose replies were refused.
    pub barred: Vec<Id>,
    /// From the initiator to the server and back.
    pub round_trip_ms: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub task: String,
    pub version: String,
    pub requirements: Vec<Requirement>,
    /// The processing time that it takes for each item that enters the workflow.
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub stage: usize,
    pub attributes: Properties,
}

/// What the coordinator has decided for a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub job: Id,
    pub mapping: Mapping,
    pub queues: Vec<Crew>,
}

/// Who serves a queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Crew {
    pub task: String,
    pub version: String,
    pub devices: Vec<(Id, String)>,
    /// How many items they take at once, between them.
    pub slots: usize,
}

pub fn consumer(job: Id, queue: usize) -> String {
    format!("{job}-{queue}")
}

pub fn to_json(message: &impl Serialize) -> Bytes {
    serde_json::to_vec(message).expect("plain data always encodes").into()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketKind {
    /// The body is an item, or a task's output.
    Data,
    /// That is in the object store.
    Stored,
    /// The task has dropped the item.
    Dropped,
    /// The body says why the task failed.
    Failed,
    /// The worker is about to run the task.
    Starting,
}

/// An item or a reply: a byte for its kind, a number in 8 bytes, and its body.
pub struct Packet {
    pub kind: PacketKind,
    /// An item's ticket, or the microseconds that a reply took to compute.
    pub number: u64,
    pub body: Bytes,
}

impl Packet {
    pub const HEADER_BYTES: usize = 9;

    pub fn reply(kind: PacketKind, time: Duration, body: impl Into<Bytes>) -> Self {
        Self { kind, number: time.as_micros() as u64, body: body.into() }
    }

    pub fn encode(&self) -> Bytes {
        let mut bytes = Vec::with_capacity(Self::HEADER_BYTES + self.body.len());
        bytes.put_u8(self.kind as u8);
        bytes.put_u64_le(self.number);
        bytes.put_slice(&self.body);
        bytes.into()
    }

    pub fn decode(mut bytes: Bytes) -> Option<Self> {
        let kinds = [
            PacketKind::Data,
            PacketKind::Stored,
            PacketKind::Dropped,
            PacketKind::Failed,
            PacketKind::Starting,
        ];
        let kind = *kinds.get(usize::from(bytes.try_get_u8().ok()?))?;
        Some(Self { kind, number: bytes.try_get_u64_le().ok()?, body: bytes })
    }
}
