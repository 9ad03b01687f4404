//! Keyword arguments as the library's options.

use std::str::FromStr;
use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyString};
use ripplestream::series::{self, Bounds, Streamlets};
use ripplestream::{Error, IngestOptions, Mode};

use crate::error::{UsageError, raise};
use crate::video::set_stored_video;

/// Hands each keyword that is not `None` to `set`, which says whether it knows the name.
pub fn apply(
    keywords: &Bound<PyDict>,
    mut set: impl FnMut(&str, &Bound<PyAny>) -> PyResult<bool>,
) -> PyResult<()> {
    for (name, value) in keywords.iter().filter(|(_, value)| !value.is_none()) {
        let name: String = name.extract()?;
        let named = |error: PyErr| match error.is_instance_of::<UsageError>(value.py()) {
            true => error,
            false => {
                UsageError::new_err(format!("{name}={value:?} is not valid: {}", error.value(value.py())))
            }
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

pub fn mode(name: &str) -> PyResult<Mode> {
    match name {
        "create" => Ok(Mode::Create),
        "append" => Ok(Mode::Append),
        "replace" => Ok(Mode::Replace),
        _ => Err(UsageError::new_err(format!("{name:?} is not a mode; choose create, append or replace"))),
    }
}

pub fn set_streamlets(streamlets: &mut Streamlets, name: &str, value: &Bound<PyAny>) -> PyResult<bool> {
    match name {
        "window" => streamlets.window = value.extract()?,
        "transform" => streamlets.transform = parse(value)?,
        "coefficients" => streamlets.coefficients = value.extract()?,
        "series_memory" => streamlets.memory = value.extract()?,
        _ => return Ok(false),
    }
    Ok(true)
}

pub fn set_series(options: &mut series::Options, name: &str, value: &Bound<PyAny>) -> PyResult<bool> {
    match name {
        "error" => options.error = bounds(value)?,
        "missing" => options.missing = several(value)?,
        "summary" => options.summary = Some(parse(value)?),
        "keep_exact" => options.keep_exact = value.is_truthy()?,
        "form" => options.form = parse(value)?,
        _ => return set_streamlets(&mut options.streamlets, name, value),
    }
    Ok(true)
}

pub fn set_ingest(options: &mut IngestOptions, name: &str, value: &Bound<PyAny>) -> PyResult<bool> {
    match name {
        "stream" => options.stream = Some(value.extract()?),
        "include" => options.include = several(value)?,
        "keep_exact" => *options = options.clone().keeping_exact(value.is_truthy()?),
        "again" => options.again = value.is_truthy()?,
        _ => {
            return Ok(set_series(&mut options.series, name, value)?
                || set_table(&mut options.series, name, value)?
                || set_stored_video(&mut options.video, name, value)?);
        }
    }
    Ok(true)
}

fn set_table(options: &mut series::Options, name: &str, value: &Bound<PyAny>) -> PyResult<bool> {
    match name {
        "key" => options.key = Some(value.extract()?),
        "text" => options.table.text = several(value)?,
        "time" => options.table.time = Some(value.extract()?),
        "time_unit" => options.table.time_unit = Some(parse(value)?),
        "date_order" => options.table.date_order = Some(parse(value)?),
        "delimiter" => options.table.delimiter = Some(value.extract()?),
        "decimal" => options.table.decimal = Some(value.extract()?),
        "header" => options.table.header = Some(value.extract()?),
        _ => return Ok(false),
    }
    Ok(true)
}

/// A bound, or a map from columns to bounds.
pub fn bounds(value: &Bound<PyAny>) -> PyResult<Bounds> {
    let Ok(map) = value.cast::<PyMapping>() else { return Ok(parse::<series::Bound>(value)?.into()) };
    map.items()?.iter().try_fold(Bounds::default(), |bounds, item| {
        Ok(bounds.with(item.get_item(0)?.str()?.to_cow()?, parse(&item.get_item(1)?)?))
    })
}
