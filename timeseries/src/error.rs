/// The result of an operation on a series.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an operation on a series failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings are wrong, or do not suit the table.
    #[error("{0}")]
    Usage(String),
    /// The table cannot be read or stored. The message names the place.
    #[error("{0}")]
    Data(String),
    /// Stored bytes are not what this format allows.
    #[error("{0}")]
    Corrupt(&'static str),
    /// A file could not be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::Data(error.to_string())
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        Self::Data(error.to_string())
    }
}

impl From<ripplestream_cells::ParseError> for Error {
    fn from(error: ripplestream_cells::ParseError) -> Self {
        Self::Usage(error.to_string())
    }
}

impl From<postcard::Error> for Error {
    fn from(_: postcard::Error) -> Self {
        Self::Corrupt("its structure is invalid")
    }
}

/// Checks something that every sound record satisfies.
pub(crate) fn ensure(condition: bool, otherwise: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Corrupt(otherwise)) }
}

/// Names in a message: `"a", "b" and 3 more`.
pub(crate) fn list<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 20;
    let names: Vec<String> = names.into_iter().map(|name| format!("{:?}", name.as_ref())).collect();
    match names.len() {
        0..=SHOWN => names.join(", "),
        all => format!("{} and {} more", names[..SHOWN].join(", "), all - SHOWN),
    }
}

impl From<Error> for ripplestream_errors::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Usage(message) => Self::Usage(message),
            other => Self::Data(other.to_string()),
        }
    }
}
