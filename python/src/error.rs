//! The library's errors as Python exceptions.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use pyo3::exceptions::{PyFileNotFoundError, PyKeyboardInterrupt, PyOSError};
use pyo3::types::{PyString, PyStringMethods};
use pyo3::{Bound, PyErr, import_exception, pyfunction};
use ripplestream::{Error, StoreError as Fault};

import_exception!(ripplestream._errors, DataError);
import_exception!(ripplestream._errors, StoreError);
import_exception!(ripplestream._errors, StreamNotFoundError);
import_exception!(ripplestream._errors, UsageError);

/// A message without the logins and queries of its URLs. The package's exceptions and warnings pass through it.
#[pyfunction]
pub fn without_secrets(message: &Bound<PyString>) -> String {
    ripplestream::without_secrets(&message.to_string_lossy()).into_owned()
}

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
    let name = match ripplestream::without_secrets(&path.to_string_lossy()) {
        Cow::Owned(shown) => shown.into(),
        Cow::Borrowed(_) => path.as_os_str().to_owned(),
    };
    match source.raw_os_error() {
        Some(number) => PyOSError::new_err((number, source.kind().to_string(), name)),
        None => PyOSError::new_err(message),
    }
}
