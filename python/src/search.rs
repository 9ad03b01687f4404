//! Searching a store, and finding duplicates.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use ripplestream::video::{self, DuplicatesOptions};
use ripplestream::{Like, series};
use serde_json::json;

use crate::error::raise;
use crate::options::read;
use crate::store::Store;
use crate::video::picture;
use crate::work;

/// The answer as JSON, and the notices.
type Found = PyResult<(String, Vec<String>)>;

#[derive(FromPyObject)]
enum Sought<'py> {
    /// With the name of their column.
    Values(PyReadonlyArray1<'py, f64>, Option<String>),
    File(PathBuf),
    Pixels(Bound<'py, PyAny>),
}

#[pyfunction]
fn similar(store: &Store, streams: &str, like: Sought, keywords: &Bound<PyDict>) -> Found {
    let options = read(keywords)?;
    let like = match like {
        Sought::Values(values, name) => Like::Values(values.as_array().to_vec(), name),
        Sought::File(path) => Like::File(path),
        Sought::Pixels(array) => Like::Image(picture(array)?.to_file().map_err(raise)?.to_vec()),
    };
    work::run(keywords.py(), |observer| {
        store.read(|store| {
            Ok(json!(ripplestream::similar(store, streams, &like, &options, observer)?).to_string())
        })
    })
}

#[pyfunction]
fn unusual(store: &Store, streams: &str, window: usize, keywords: &Bound<PyDict>) -> Found {
    let options = read(keywords)?;
    work::run(keywords.py(), |observer| {
        store.read(|store| {
            Ok(json!(ripplestream::unusual(store, streams, window, &options, observer)?).to_string())
        })
    })
}

#[pyfunction]
fn find(store: &Store, streams: &str, what: &str, keywords: &Bound<PyDict>) -> Found {
    let options = read(keywords)?;
    work::run(keywords.py(), |observer| {
        store.read(|store| {
            Ok(json!(ripplestream::find(store, streams, what, &options, observer)?).to_string())
        })
    })
}

#[pyfunction]
fn values_at<'py>(
    py: Python<'py>,
    store: &Store,
    stream: &str,
    column: &str,
    offset: u64,
    rows: usize,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let values = py
        .detach(|| store.read(|store| series::values_at(&store.stream(stream)?, Some(column), offset, rows)));
    Ok(values.map_err(raise)?.into_pyarray(py))
}

/// Each copy, its original and their distance. The paths are as the system has them, which JSON's need not be.
type Copies = Vec<(PathBuf, PathBuf, f32)>;

#[pyfunction]
fn find_duplicates(
    inputs: Vec<PathBuf>,
    output: Option<PathBuf>,
    keywords: &Bound<PyDict>,
) -> PyResult<(Copies, Vec<String>)> {
    let mut options: DuplicatesOptions = read(keywords)?;
    options.output = output;
    work::run(keywords.py(), |observer| {
        let copies = video::find_duplicates(&inputs, &options, observer)?.duplicates.into_iter();
        Ok(copies.map(|copy| (copy.file, copy.duplicate_of, copy.distance)).collect())
    })
}

pub fn add_to(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(similar, module)?)?;
    module.add_function(wrap_pyfunction!(unusual, module)?)?;
    module.add_function(wrap_pyfunction!(find, module)?)?;
    module.add_function(wrap_pyfunction!(values_at, module)?)?;
    module.add_function(wrap_pyfunction!(find_duplicates, module)?)
}
