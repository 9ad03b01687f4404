use std::io;
use std::path::{Path, PathBuf};

use crate::{FORMAT_VERSION, Problem};

/// The result of an operation on a store.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an operation on a store failed. Each message says what can be done about it.
///
/// None holds the login of a URL: a place that has one is refused, and a name that has one is not repeated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Error {
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },

    #[error("there is no store at {}", .0.display())]
    NoStore(PathBuf),

    #[error("{} is not a store; a new store needs a folder that is empty or does not exist", .0.display())]
    NotAStore(PathBuf),

    #[error("{} is in format {version}, and this release reads up to format {FORMAT_VERSION}; upgrade RippleStream", path.display())]
    NewerFormat { path: PathBuf, version: u8 },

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

impl Error {
    pub(crate) fn damaged(path: impl Into<PathBuf>, fault: impl Into<String>) -> Self {
        Self::Damaged(Problem::new(path, fault))
    }
}

/// Whether some text may be a URL with a login. One that has passed through a path has only one slash after its scheme.
fn has_login(text: &str) -> bool {
    text.split_once(":/").is_some_and(|(_, rest)| rest.contains('@'))
}

/// Fails if a folder's path is really such a URL, which every later error would repeat.
pub(crate) fn refuse_login(path: &Path) -> Result<()> {
    if has_login(&path.to_string_lossy()) {
        return Err(Error::Usage("a store is a folder, and this is a URL with a login".into()));
    }
    Ok(())
}

/// A name that the caller gave and that is of no use, as an error may repeat it.
pub(crate) fn repeatable(name: &str) -> String {
    if has_login(name) { "a URL with a login" } else { name }.into()
}

/// Tells damage, which a caller may be able to work around, from other failures.
pub(crate) fn catch<T>(result: Result<T>) -> Result<std::result::Result<T, Problem>> {
    match result {
        Err(Error::Damaged(problem)) => Ok(Err(problem)),
        other => other.map(Ok),
    }
}

/// Takes a file that is damaged, or is not in this copy, for none.
pub(crate) fn if_readable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Damaged(_) | Error::PrunedCommit { .. } | Error::NoExact(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// Names the file in an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.into(), source })
    }
}
