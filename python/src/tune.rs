//! Trials of settings on a sample of files, rows or frames.

use std::path::PathBuf;

use arrow_array::RecordBatchReader;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator};
use ripplestream::tune::{self, Judge, Options, Tuning};
use ripplestream::{Error, Result, Store};

use crate::arrow;
use crate::options::{apply, parse, set_ingest, set_series, several};
use crate::video::{Origin, footage, set_stored_video};
use crate::work::{self, Caller};

/// The tuning as JSON, and the notices.
type Tuned = PyResult<(String, Vec<String>)>;

/// Reads the keywords of tuning itself, and leaves the others to `set`.
fn options(
    keywords: &Bound<PyDict>,
    set: impl Fn(&mut ripplestream::IngestOptions, &str, &Bound<PyAny>) -> PyResult<bool>,
) -> PyResult<Options> {
    let mut options = Options::default();
    apply(keywords, |name, value| {
        match name {
            "size" => options.size = Some(parse(value)?),
            "columns" => options.columns = value.extract()?,
            "bounds" => {
                options.bounds =
                    several::<Bound<PyAny>>(value)?.iter().map(parse).collect::<PyResult<_>>()?;
            }
            "windows" => options.windows = several(value)?,
            "sample" => options.sample = Some(value.extract()?),
            _ => return set(&mut options.ingest, name, value),
        }
        Ok(true)
    })?;
    Ok(options)
}

/// `judge` is called with the path of each store that there is to judge.
fn run(
    py: Python,
    judge: Option<Py<PyAny>>,
    tune: impl FnOnce(Option<Judge>, &Caller) -> Result<Tuning> + Send,
) -> Tuned {
    let (tuning, notices) = work::run_here(py, |caller| {
        let mut judge = judge.map(|judge| {
            move |store: &Store| caller.call(|py| judge.call1(py, (store.path(),))?.extract::<bool>(py))
        });
        tune(judge.as_mut().map(|judge| judge as Judge), caller)
    })?;
    Ok((serde_json::json!(tuning).to_string(), notices))
}

#[pyfunction]
pub fn tune_files(inputs: Vec<PathBuf>, judge: Option<Py<PyAny>>, keywords: &Bound<PyDict>) -> Tuned {
    let options = options(keywords, set_ingest)?;
    run(keywords.py(), judge, |judge, caller| tune::files(&inputs, &options, judge, caller))
}

#[pyfunction]
pub fn tune_rows(table: &Bound<PyAny>, judge: Option<Py<PyAny>>, keywords: &Bound<PyDict>) -> Tuned {
    let options = options(keywords, |options, name, value| set_series(&mut options.series, name, value))?;
    let batches = arrow::import(table)?;
    run(keywords.py(), judge, |judge, caller| {
        tune::rows(&batches.schema(), batches.map(|rows| rows.map_err(Error::from)), &options, judge, caller)
    })
}

#[pyfunction]
pub fn tune_frames(
    origin: Origin,
    annotations: Option<Py<PyIterator>>,
    judge: Option<Py<PyAny>>,
    keywords: &Bound<PyDict>,
) -> Tuned {
    let options =
        options(keywords, |options, name, value| set_stored_video(&mut options.video, name, value))?;
    run(keywords.py(), judge, |judge, caller| {
        tune::frames(footage(origin, annotations, caller), &options, judge, caller)
    })
}
