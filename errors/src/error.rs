use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

use crate::{Spelling, StoreError, without_secrets};

/// The result of an operation of RippleStream.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an operation failed. A write that fails leaves the store as it was.
///
/// Its [`kind`](Self::kind) says what can be done about it. No message shows the login or the query of a URL. A
/// message is written with flags, as [`Spelling`] describes, and displays with the options' own names.
#[non_exhaustive]
pub enum Error {
    /// The settings are wrong, or do not suit the input.
    Usage(String),
    /// The data cannot be read or stored. The message names the file and the place.
    Data(String),
    /// It takes a cargo feature that this build lacks, or a plugin that has not been registered.
    Unsupported(String),
    /// A server is away, or the agent takes nothing in for now.
    Unavailable(String),
    /// A file outside the store could not be read or written.
    Io {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        source: io::Error,
    },
    /// The store could not be opened, read or written.
    Store(StoreError),
    /// The observer asked to stop.
    Cancelled,
}

impl Error {
    /// Bad data in a file.
    pub fn in_file(path: &Path, message: impl Display) -> Self {
        Self::Data(format!("{}: {message}", path.display()))
    }

    /// Says what the message is about, such as a file or a line, unless it names a file of its own.
    #[must_use]
    pub fn about(self, place: impl Display) -> Self {
        match self {
            Self::Usage(message) => Self::Usage(format!("{place}: {message}")),
            Self::Data(message) => Self::Data(format!("{place}: {message}")),
            other => other,
        }
    }

    /// The message, with options named as this caller gives them.
    pub fn spelled(&self, spelling: Spelling) -> String {
        spelling.of(&self.message())
    }

    /// The message as it was written, to go into another message or a notice.
    pub fn message(&self) -> String {
        match self {
            Self::Usage(message)
            | Self::Data(message)
            | Self::Unsupported(message)
            | Self::Unavailable(message) => shown(message),
            Self::Io { path, source } => format!("{}: {}", shown(path.display()), shown(source)),
            Self::Store(error) => shown(error),
            Self::Cancelled => "cancelled".into(),
        }
    }
}

fn shown(message: impl Display) -> String {
    without_secrets(&message.to_string()).into_owned()
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled(Spelling::Key))
    }
}

/// This is what `unwrap` and a failing `main` print, so it hides the same.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({:?})", self.kind(), self.to_string())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Io { source, .. } => Some(source),
            _ => None,
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Usage(message) => Self::Usage(message),
            StoreError::Cancelled => Self::Cancelled,
            other => Self::Store(other),
        }
    }
}

#[cfg(feature = "arrow")]
impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::Data(error.to_string())
    }
}

/// Gives `None` where compaction has moved stored data since it was listed, for a caller that can look again.
pub fn unless_folded<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Store(StoreError::Folded { .. })) => Ok(None),
        other => other.map(Some),
    }
}

/// As [`unless_folded`], for a caller that loops. After a few `looks` in vain the error stands, since the data is
/// then missing for good.
pub fn unless_folded_again<T>(result: Result<T>, looks: u32) -> Result<Option<T>> {
    const MOST_LOOKS: u32 = 16;
    if looks < MOST_LOOKS { unless_folded(result) } else { result.map(Some) }
}

/// Gives `None` where stored data is damaged or not here, for a caller that can do without it.
pub fn unless_lost<T>(result: std::result::Result<T, impl Into<Error>>) -> Result<Option<T>> {
    use StoreError::{Damaged, NoExact, PrunedCommit};
    match result.map_err(Into::into) {
        Err(Error::Store(Damaged(_) | NoExact(_) | PrunedCommit { .. })) => Ok(None),
        other => other.map(Some),
    }
}

/// Names the file in an I/O error.
pub trait At<T> {
    /// The same result, whose error is about this file.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.into(), source })
    }
}
