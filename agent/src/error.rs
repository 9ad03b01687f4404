use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

use crate::without_secrets;

/// The result of an operation of this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an operation failed. A write that fails leaves the store as it was.
///
/// No message shows the login or the query of a URL.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings are wrong, or do not suit the input.
    #[error("{}", shown(.0))]
    Usage(String),

    /// The data cannot be read or stored. The message names the file and the place.
    #[error("{}", shown(.0))]
    Data(String),

    /// A file outside the store could not be read or written.
    #[error("{}: {}", shown(path.display()), shown(source))]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        source: io::Error,
    },

    /// The store could not be opened, read or written.
    #[error("{}", shown(.0))]
    Store(ripplestream_store::Error),

    /// The [`Observer`](crate::Observer) asked to stop.
    #[error("cancelled")]
    Cancelled,
}

fn shown(message: impl Display) -> String {
    without_secrets(&message.to_string()).into_owned()
}

/// This is what `unwrap` and a failing `main` print, so it hides the same.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Usage(message) => write!(f, "Usage({:?})", shown(message)),
            Self::Data(message) => write!(f, "Data({:?})", shown(message)),
            Self::Io { .. } => write!(f, "Io({:?})", self.to_string()),
            Self::Store(error) => write!(f, "Store({})", shown(format_args!("{error:?}"))),
            Self::Cancelled => f.write_str("Cancelled"),
        }
    }
}

impl From<ripplestream_store::Error> for Error {
    fn from(error: ripplestream_store::Error) -> Self {
        match error {
            ripplestream_store::Error::Usage(message) => Self::Usage(message),
            ripplestream_store::Error::Cancelled => Self::Cancelled,
            other => Self::Store(other),
        }
    }
}

#[cfg(feature = "datasets")]
impl From<ripplestream_datasets::Error> for Error {
    fn from(error: ripplestream_datasets::Error) -> Self {
        match error {
            ripplestream_datasets::Error::Usage(message) => Self::Usage(message),
            ripplestream_datasets::Error::Io { path, source } => Self::Io { path, source },
            ripplestream_datasets::Error::Cancelled => Self::Cancelled,
            other => Self::Data(other.to_string()),
        }
    }
}

#[cfg(feature = "cluster")]
impl From<ripplestream_cluster::Error> for Error {
    fn from(error: ripplestream_cluster::Error) -> Self {
        match error {
            ripplestream_cluster::Error::Usage(message) => Self::Usage(message),
            other => Self::Data(other.to_string()),
        }
    }
}

impl From<ripplestream_cells::ParseError> for Error {
    fn from(error: ripplestream_cells::ParseError) -> Self {
        Self::Usage(error.to_string())
    }
}

impl From<ripplestream_settings::Fault> for Error {
    fn from(fault: ripplestream_settings::Fault) -> Self {
        Self::Usage(fault.0)
    }
}

impl Error {
    /// Bad data in a file.
    pub(crate) fn in_file(path: &Path, message: impl Display) -> Self {
        Self::Data(format!("{}: {message}", path.display()))
    }
}

/// Gives `None` where stored data is damaged or not here, for a caller that can do without it.
pub(crate) fn unless_lost<T>(result: std::result::Result<T, impl Into<Error>>) -> Result<Option<T>> {
    use ripplestream_store::Error::{Damaged, NoExact, PrunedCommit};
    match result.map_err(Into::into) {
        Err(Error::Store(Damaged(_) | NoExact(_) | PrunedCommit { .. })) => Ok(None),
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
