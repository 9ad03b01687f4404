use std::io;
use std::path::{Path, PathBuf};

use crate::{FORMAT_VERSION, Problem};

/// The result of an operation on a store.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an operation on a store failed. Each message says what can be done about it.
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

    #[error("{0}; restore the file from another copy of the store")]
    Damaged(Problem),

    #[error("cannot append, because {0}; finish copying the store, or restore the file from another copy")]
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

    #[error("stream {name:?} belongs to writer {owner:?}, and only that writer can change it")]
    OtherWriter { name: String, owner: String },

    #[error("the store cannot take this change: {0}")]
    Invalid(&'static str),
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
