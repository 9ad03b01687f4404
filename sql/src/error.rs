//! Our errors through DataFusion, and its own as ours.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use ripplestream_errors::Error;

/// DataFusion shares an error among the tasks of a query, so ours is taken out of it and not moved.
#[derive(Debug)]
struct Carried {
    error: Mutex<Option<Error>>,
    message: String,
}

impl fmt::Display for Carried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Carried {}

/// One of our errors, which [`from_engine`] will give back as it is.
pub(crate) fn to_engine(error: impl Into<Error>) -> DataFusionError {
    let error = error.into();
    DataFusionError::External(Box::new(Carried { message: error.message(), error: Some(error).into() }))
}

/// A fault of the query's.
pub(crate) fn misuse(message: impl Into<String>) -> DataFusionError {
    to_engine(Error::Usage(message.into()))
}

/// What DataFusion reports, classified and without its prefixes.
pub(crate) fn from_engine(error: DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::External(cause) => match cause.downcast_ref::<Carried>() {
            Some(Carried { error, message }) => {
                let own = error.lock().unwrap_or_else(PoisonError::into_inner).take();
                own.unwrap_or_else(|| Error::Data(message.clone()))
            }
            None => Error::Data(cause.to_string()),
        },
        DataFusionError::ResourcesExhausted(_) => Error::Data(
            "the query needs more memory than --memory allows; ask for fewer streams or a shorter time"
                .into(),
        ),
        DataFusionError::ArrowError(cause, _) if is_overflow(cause) => Error::Data(format!(
            "a number is too large for its type ({cause}); cast it to DOUBLE or DECIMAL(38, 0) first"
        )),
        DataFusionError::NotImplemented(what) => Error::Usage(format!("this SQL is not supported: {what}")),
        root @ (DataFusionError::Plan(_) | DataFusionError::SchemaError(..)) => {
            Error::Usage(root.message().into())
        }
        DataFusionError::SQL(cause, _) => Error::Usage(cause.to_string()),
        root => Error::Data(root.message().into()),
    }
}

fn is_overflow(error: &ArrowError) -> bool {
    match error {
        ArrowError::ArithmeticOverflow(_) => true,
        ArrowError::CastError(reason) => reason.contains("out of range"),
        _ => false,
    }
}
