//! The library's errors as Python exceptions.

use std::io;
use std::path::Path;

use pyo3::exceptions::{PyFileNotFoundError, PyKeyboardInterrupt, PyOSError};
use pyo3::{PyErr, import_exception};
use ripplestream::{Error, StoreError as Fault};

import_exception!(ripplestream._errors, DataError);
import_exception!(ripplestream._errors, StoreError);
import_exception!(ripplestream._errors, StreamNotFoundError);
import_exception!(ripplestream._errors, UsageError);

pub fn raise(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message = error.to_string();
    match error {
        Error::Usage(_) => UsageError::new_err(message),
        Error::Io { path, source } | Error::Store(Fault::Io { path, source }) => {
            os_error(&path, &source, message)
        }
        Error::Store(Fault::NoStore(_)) => PyFileNotFoundError::new_err(message),
        Error::Store(Fault::NoStream { .. }) => StreamNotFoundError::new_err(message),
        Error::Store(
            Fault::AmbiguousStream { .. }
            | Fault::ReadOnly
            | Fault::StreamName(_)
            | Fault::WriterName(_)
            | Fault::WrongKind { .. },
        ) => UsageError::new_err(message),
        Error::Store(_) => StoreError::new_err(message),
        Error::Cancelled => PyKeyboardInterrupt::new_err(message),
        _ => DataError::new_err(message),
    }
}

/// Given the number, `OSError` turns into the subclass that callers catch, such as `FileNotFoundError`.
fn os_error(path: &Path, source: &io::Error, message: String) -> PyErr {
    match source.raw_os_error() {
        Some(number) => PyOSError::new_err((number, source.kind().to_string(), path.as_os_str().to_owned())),
        None => PyOSError::new_err(message),
    }
}
