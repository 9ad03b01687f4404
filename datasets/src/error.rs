use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use crate::Observer;

/// The result of an operation of this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a set could not be read or fetched.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The arguments are wrong.
    #[error("{0}")]
    Usage(String),
    /// The set is not there. The message says how to get it.
    #[error("{0}")]
    Absent(String),
    /// A file is not what the set should have. The message names it.
    #[error("{0}")]
    Data(String),
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        source: io::Error,
    },
    /// The [`Observer`] asked to stop.
    #[error("cancelled")]
    Cancelled,
}

/// Bad data in a file.
pub(crate) fn in_file(path: &Path, message: impl Display) -> Error {
    Error::Data(format!("{}: {message}", path.display()))
}

/// Names the file in an I/O error.
pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Io { path: path.into(), source }
}

/// Reports work done, and stops if that is wanted.
pub(crate) fn step(observer: &dyn Observer, work: u64) -> Result<()> {
    observer.step(work).map_err(|_| Error::Cancelled)
}

/// The refusal of a name, with some of those that there are.
pub(crate) fn unknown<'a>(noun: &str, name: &str, known: impl ExactSizeIterator<Item = &'a str>) -> Error {
    const SHOWN: usize = 8;
    let more = if known.len() > SHOWN { format!(" and {} more", known.len() - SHOWN) } else { String::new() };
    let shown: Vec<&str> = known.take(SHOWN).collect();
    Error::Usage(format!("there is no {noun} {name:?}; choose from {}{more}", shown.join(", ")))
}

impl From<Error> for ripplestream_errors::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Usage(message) => Self::Usage(message),
            Error::Io { path, source } => Self::Io { path, source },
            Error::Cancelled => Self::Cancelled,
            other => Self::Data(other.to_string()),
        }
    }
}
