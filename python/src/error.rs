//! The library's errors as Python exceptions.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use pyo3::exceptions::{PyFileNotFoundError, PyKeyboardInterrupt, PyOSError};
use pyo3::types::{PyAnyMethods, PyString, PyStringMethods};
use pyo3::{Bound, PyErr, Python, import_exception, pyfunction};
use ripplestream::{Error, ErrorKind, Spelling, StoreError as Fault};
use serde_json::json;

import_exception!(ripplestream._errors, DataError);
import_exception!(ripplestream._errors, StoreError);
import_exception!(ripplestream._errors, StreamNotFoundError);
import_exception!(ripplestream._errors, UsageError);

/// A message without the logins and queries of its URLs, and with keywords for its flags. The package's exceptions and
/// warnings pass through it.
#[pyfunction]
pub fn worded(message: &Bound<PyString>) -> String {
    word(&message.to_string_lossy())
}

pub fn word(message: &str) -> String {
    Spelling::Keyword.of(&ripplestream::without_secrets(message))
}

/// The exception has the error's `kind` and `can_retry`.
pub fn raise(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let raised = exception(&error);
    let described = Python::attach(|py| {
        raised.value(py).setattr("kind", json!(error.kind()).as_str())?;
        raised.value(py).setattr("can_retry", error.can_retry())
    });
    described.err().unwrap_or(raised)
}

fn exception(error: &Error) -> PyErr {
    let message = error.spelled(Spelling::Keyword);
    match error {
        Error::Io { path, source } | Error::Store(Fault::Io { path, source }) => {
            os_error(path, source, message)
        }
        Error::Store(Fault::NoStore(_)) => PyFileNotFoundError::new_err(message),
        Error::Store(Fault::NoStream { .. }) => StreamNotFoundError::new_err(message),
        Error::Store(Fault::NotAStore(_) | Fault::OtherWriter { .. }) => StoreError::new_err(message),
        _ if error.kind() == ErrorKind::Usage => UsageError::new_err(message),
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
