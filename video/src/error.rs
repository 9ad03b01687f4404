use std::fmt::Display;
use std::path::Path;

/// The result of an operation of this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why footage could not be read, judged or written.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A setting is wrong.
    #[error("{0}")]
    Setting(String),

    /// The footage is bad, or FFmpeg cannot handle it.
    #[error("{0}")]
    Footage(String),

    /// A model or ONNX Runtime cannot be found, loaded or run.
    #[error("{0}")]
    Model(String),

    /// FFmpeg cannot be loaded.
    #[error("{0}")]
    Library(String),

    /// The caller stopped a download.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// Says where bad footage is. Other errors are not the fault of any one place.
    #[must_use]
    pub fn at(self, place: impl Display) -> Self {
        match self {
            Self::Footage(fault) => Self::Footage(format!("{place}: {fault}")),
            other => other,
        }
    }

    pub(crate) fn in_file(path: &Path, fault: impl Display) -> Self {
        Self::Footage(format!("{}: {fault}", path.display()))
    }
}

/// Says what was being attempted when a library failed.
pub(crate) trait Context<T> {
    fn context(self, failure: &str) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn context(self, failure: &str) -> Result<T> {
        self.map_err(|cause| Error::Footage(format!("{failure} ({cause})")))
    }
}

impl From<Error> for ripplestream_errors::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Setting(message) => Self::Usage(message),
            Error::Library(message) => Self::Unsupported(message),
            Error::Cancelled => Self::Cancelled,
            other => Self::Data(other.to_string()),
        }
    }
}
