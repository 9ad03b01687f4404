//! Trials of settings on a sample of files, rows or frames.

use std::path::PathBuf;

use arrow_array::RecordBatchReader;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator};
use ripplestream::tune::{self, Judge, Options, Tuning};
use ripplestream::{Error, IngestOptions, Result, Spelling, Store, items, series, settings, video};

use crate::arrow;
use crate::items::entries;
use crate::options::{read, read_without};
use crate::plugin::{Adapter, engine};
use crate::series::of_files;
use crate::video::{Origin, footage};
use crate::work::{self, Caller};

/// The tuning as JSON, and the notices.
type Tuned = PyResult<(String, Vec<String>)>;

/// The keywords of tuning itself, and those of one kind's options but for some.
fn read_for(kind: &dyn settings::Options, unused: &[&str], keywords: &Bound<PyDict>) -> PyResult<Options> {
    let keys = |options: &dyn settings::Options| {
        Vec::from_iter(options.declarations().iter().map(|option| option.key))
    };
    let own = keys(kind);
    let mut others = keys(&IngestOptions::default());
    others.retain(|key| !own.contains(key) || unused.contains(key));
    read_without(keywords, &others)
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
    let words = [tuning.heading(), tuning.verdict(Spelling::Keyword)];
    Ok((
        serde_json::json!({ "figures": tuning, "table": tuning.table(), "words": words, "alternatives": tuning.alternative_lines(Spelling::Keyword) }).to_string(),
        notices,
    ))
}

#[pyfunction]
pub fn tune_files(
    inputs: Vec<PathBuf>,
    plugins: Vec<Bound<PyAny>>,
    judge: Option<Py<PyAny>>,
    keywords: &Bound<PyDict>,
) -> Tuned {
    let engine = engine(plugins)?;
    let options = read(keywords)?;
    run(keywords.py(), judge, |judge, caller| engine.tune(&inputs, &options, judge, caller))
}

#[pyfunction]
pub fn tune_rows(table: &Bound<PyAny>, judge: Option<Py<PyAny>>, keywords: &Bound<PyDict>) -> Tuned {
    let options = read_for(&series::Options::default(), &of_files(), keywords)?;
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
    let options = read_for(&video::Options::default(), &[], keywords)?;
    run(keywords.py(), judge, |judge, caller| {
        tune::frames(footage(origin, annotations, caller), &options, judge, caller)
    })
}

#[pyfunction]
pub fn tune_items(
    encoded: Py<PyIterator>,
    count: Option<usize>,
    plugin: &Bound<PyAny>,
    judge: Option<Py<PyAny>>,
    keywords: &Bound<PyDict>,
) -> Tuned {
    let options = read_for(&items::IngestOptions::default(), &[], keywords)?;
    let plugin = Adapter::new(plugin)?;
    plugin.outcome(run(keywords.py(), judge, |judge, caller| {
        tune::items(&plugin, entries(encoded, count, &plugin, caller), &options, judge, caller)
    }))
}
