use std::path::PathBuf;
use std::{fmt, io};

use serde::Serialize;

/// Why an operation on a store failed. Each message says what can be done about it.
///
/// None holds the login of a URL: a place that has one is refused, and a name that has one is not repeated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum StoreError {
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },

    #[error("there is no store at {}", .0.display())]
    NoStore(PathBuf),

    #[error("{} is not a store; a new store needs a folder that is empty or does not exist", .0.display())]
    NotAStore(PathBuf),

    #[error("{} is in format {version}, and this release reads up to format {newest}; upgrade RippleStream", path.display())]
    NewerFormat { path: PathBuf, version: u8, newest: u8 },

    #[error("{0}; `ripplestream verify STORE --repair` restores it, or else keeps all that is sound")]
    Damaged(Problem),

    #[error(
        "the store cannot be changed, because {0}; finish copying the store, or repair it with `pull` from a replica, or with `verify --repair`"
    )]
    Incomplete(Problem),

    #[error("{} is already open for writing; close the other writer, or choose another writer name", .0.display())]
    Locked(PathBuf),

    #[error("the store is open for reading only")]
    ReadOnly,

    #[error("{0:?} cannot name a writer: use 1 to 64 letters, digits, '.', '_' or '-', and no leading '.'")]
    WriterName(String),

    #[error("{0:?} cannot name a stream: a name has 1 to 1024 bytes and no control characters")]
    StreamName(String),

    #[error("there is no stream {name:?}; {hint}")]
    NoStream { name: String, hint: String },

    #[error("several writers have a stream {name:?}; name one of {}", candidates.join(", "))]
    AmbiguousStream { name: String, candidates: Vec<String> },

    #[error("stream {name:?} holds {actual}, not {wanted}")]
    WrongKind { name: String, actual: String, wanted: String },

    #[error(
        "stream {name:?} belongs to writer {owner:?}, and only that writer can change it, in the store that it \
         writes to. If this store has taken that one's place, first run `ripplestream pull REPLICA STORE --writer {owner} \
         --take-over`"
    )]
    OtherWriter { name: String, owner: String },

    #[error("commit {commit} of {} has been pruned; open the store again to read what is left", folder.display())]
    PrunedCommit { folder: PathBuf, commit: u64 },

    #[error("commit {commit} of {} was compacted while it was being read; try again", folder.display())]
    Folded { folder: PathBuf, commit: u64 },

    #[error("stream {name:?} has been lost or pruned at offset {offset}; it goes on from offset {next}")]
    PrunedOffset { name: String, offset: u64, next: u64 },

    #[error(
        "stream {0:?} was removed or replaced, or has lost items that were read, so its offsets have changed"
    )]
    Replaced(String),

    #[error("{}: that part of the exact layer is not here; `push --exact` sends it from the edge, and `pull --exact` fetches it", .0.display())]
    NoExact(PathBuf),

    #[error(
        "writer {writer:?} has one history here and another at {replica}, so nothing of it was copied. If this machine \
         is a clone of another, or shares its name, run `ripplestream rename STORE {writer} NEW` on it, and write as \
         NEW from then on. If it replaces a gateway, do the same to keep what it has written; then \
         `ripplestream pull {replica} STORE --writer {writer} --take-over` lets it carry on as {writer:?}"
    )]
    Diverged { writer: String, replica: String },

    #[error(
        "writer {writer:?} may have one history here and another at {replica}: one of them has pruned too much to tell, \
         so nothing of it was copied. Give --trust if no other machine has written under that name; otherwise \
         `ripplestream rename STORE {writer} NEW`"
    )]
    Unproven { writer: String, replica: String },

    #[error(
        "{replica} had commits of {writer:?}, and is now empty. If it is a disk, mount it again. To have it filled \
         anew, run `ripplestream prune STORE --forget {replica}`, and push"
    )]
    Vanished { writer: String, replica: String },

    #[error("another machine has made a different commit {0} under the same name")]
    Forked(u64),

    /// Trying again may help if it `is_transient`.
    #[error("{replica}: {reason}")]
    Replica { replica: String, reason: String, is_transient: bool },

    /// The settings are wrong.
    #[error("{0}")]
    Usage(String),

    #[error("cancelled")]
    Cancelled,

    #[error("the store cannot take this change: {0}")]
    Invalid(&'static str),
}

impl StoreError {
    /// A file is damaged. The fault is worded to follow its name.
    pub fn damaged(path: impl Into<PathBuf>, fault: impl Into<String>) -> Self {
        Self::Damaged(Problem::new(path, fault))
    }
}

/// A file of the store that is missing or damaged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it, worded to follow its name.
    pub fault: String,
    /// The streams that are known to be affected.
    pub streams: Vec<String>,
    /// Whether a repair has found no sound copy, so that readers pass over what it held.
    pub is_lost: bool,
}

impl Problem {
    /// One that no repair has looked at.
    pub fn new(path: impl Into<PathBuf>, fault: impl Into<String>) -> Self {
        Self { path: path.into(), fault: fault.into(), streams: Vec::new(), is_lost: false }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path.display(), self.fault)
    }
}
