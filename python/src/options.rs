//! Keyword arguments as the library's options.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyMapping, PyString};
use ripplestream::settings::{Arity, Options, Value};
use ripplestream::{Error, ExportOptions, IngestOptions, Pushing};

use crate::error::{UsageError, raise};

/// `from` is a word of Python's, so a range has other keywords than keys.
const RENAMED: [(&str, &str); 2] = [("from", "start"), ("to", "stop")];
/// Lists and maps may be so deep. One that holds itself is deeper.
const MAX_DEPTH: usize = 16;

/// The options that some keywords give.
pub fn read<T: Options + Default>(keywords: &Bound<PyDict>) -> PyResult<T> {
    read_without(keywords, &[])
}

/// As [`read`], for a function that has no use for some of them.
pub fn read_without<T: Options + Default>(keywords: &Bound<PyDict>, unused: &[&str]) -> PyResult<T> {
    let mut options = T::default();
    apply(keywords, |name, value| Ok(!unused.contains(&name) && set(&mut options, name, value)?))?;
    Ok(options)
}

/// Sets the option that has this keyword, and returns whether there is one.
pub fn set(options: &mut dyn Options, keyword: &str, given: &Bound<PyAny>) -> PyResult<bool> {
    let Some(option) = options.declarations().into_iter().find(|option| keyword_of(option.key) == keyword)
    else {
        return Ok(false);
    };
    let value =
        if option.arity == Arity::Switch { Value::Switch(given.is_truthy()?) } else { value_of(given, 0)? };
    options.set(option.key, value.given()).map_err(|fault| PyValueError::new_err(fault.0))
}

fn keyword_of(key: &str) -> &str {
    RENAMED.iter().find(|(renamed, _)| *renamed == key).map_or(key, |(_, keyword)| keyword)
}

/// The keywords of some methods, against which the package's type hints are tested.
#[pyfunction]
pub fn keywords() -> [Vec<&'static str>; 3] {
    let all: [&dyn Options; 3] = [&IngestOptions::default(), &ExportOptions::default(), &Pushing::default()];
    all.map(|options| options.declarations().iter().map(|option| keyword_of(option.key)).collect())
}

pub fn value_of(given: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
    let inner = |item: PyResult<Bound<PyAny>>| value_of(&item?, depth + 1);
    let text = || Ok::<_, PyErr>(given.str()?.to_cow()?.into_owned());
    let py = given.py();
    Ok(if depth > MAX_DEPTH || given.is_instance_of::<PyBytes>() {
        return Err(PyValueError::new_err("give numbers and text, or lists and maps of those"));
    } else if given.is_instance_of::<PyBool>() {
        Value::Switch(given.is_truthy()?)
    } else if let Ok(path) = given.extract::<PathBuf>() {
        Value::Text(path.into())
    } else if given.is_instance(&py.import("numbers")?.getattr("Number")?)? {
        Value::Number(text()?)
    } else if let Ok(duration) = given.extract::<Duration>() {
        Value::text(format!("{}s", duration.as_secs_f64()))
    } else if let Ok(map) = given.cast::<PyMapping>() {
        let entry = |pair: Bound<PyAny>| {
            Ok((pair.get_item(0)?.str()?.to_cow()?.into_owned(), inner(pair.get_item(1))?))
        };
        Value::Map(map.items()?.iter().map(entry).collect::<PyResult<_>>()?)
    } else if let Some(json) = given.getattr_opt("json")? {
        // What `plan` returned.
        Value::Map(vec![("json".into(), inner(Ok(json))?)])
    } else if let Ok(items) = given.try_iter() {
        Value::List(items.map(inner).collect::<PyResult<_>>()?)
    } else {
        Value::text(text()?)
    })
}

/// Hands each keyword that is not `None` to `set`, which says whether it knows the name.
pub fn apply(
    keywords: &Bound<PyDict>,
    mut set: impl FnMut(&str, &Bound<PyAny>) -> PyResult<bool>,
) -> PyResult<()> {
    for (name, value) in keywords.iter().filter(|(_, value)| !value.is_none()) {
        let name: String = name.extract()?;
        let named = |error: PyErr| {
            if error.is_instance_of::<UsageError>(value.py()) {
                return error;
            }
            // What has an `@` may be a login, even where it is no URL.
            let shown = Some(format!("={value:?}")).filter(|text| !text.contains('@')).unwrap_or_default();
            UsageError::new_err(format!("{name}{shown} is not valid: {}", error.value(value.py())))
        };
        if !set(&name, &value).map_err(named)? {
            return Err(PyTypeError::new_err(format!("unexpected keyword argument '{name}'")));
        }
    }
    Ok(())
}

pub fn parse<T: FromStr<Err: Into<Error>>>(value: &Bound<PyAny>) -> PyResult<T> {
    value.str()?.to_cow()?.parse().map_err(raise)
}

pub fn seconds(value: &Bound<PyAny>) -> PyResult<Duration> {
    Duration::try_from_secs_f64(value.extract()?)
        .map_err(|_| PyValueError::new_err("give a number of seconds"))
}

/// One value, or any iterable of them.
pub fn several<'py, T: FromPyObjectOwned<'py>>(value: &Bound<'py, PyAny>) -> PyResult<Vec<T>> {
    let extract = |value: &Bound<'py, PyAny>| value.extract::<T>().map_err(Into::into);
    match value.try_iter() {
        Ok(items) if !value.is_instance_of::<PyString>() => items.map(|item| extract(&item?)).collect(),
        _ => Ok(vec![extract(value)?]),
    }
}
