//! Plans, simulations and profiles, as JSON with their tables and pictures.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use ripplestream::placement::{self, Objective, Options, ProfileOptions};
use serde_json::json;

use crate::error::raise;
use crate::options::{apply, parse, read, seconds, set};
use crate::work;

fn options(objective: &Bound<PyAny>, keywords: &Bound<PyDict>) -> PyResult<Options> {
    let mut options = Options::default();
    options.objective = parse(objective)?;
    apply(keywords, |name, value| match name {
        "time_limit" => seconds(value).map(|limit| options.time_limit = limit).map(|()| true),
        _ => set(&mut options, name, value),
    })?;
    Ok(options)
}

#[pyfunction]
pub fn plan(
    py: Python,
    model: PathBuf,
    objective: &Bound<PyAny>,
    keywords: &Bound<PyDict>,
) -> PyResult<String> {
    let options = options(objective, keywords)?;
    let (plan, _) = work::run(py, |observer| {
        Ok(placement::plan(&placement::load(model)?, &options, &|| observer.is_cancelled())?)
    })?;
    let (text, summary, tables, svg) =
        (plan.to_string(), plan.summary(), plan.tables(), plan.placement.svg());
    Ok(json!({ "figures": plan, "text": text, "summary": summary, "tables": tables, "svg": svg }).to_string())
}

#[pyfunction]
pub fn simulate(
    py: Python,
    model: PathBuf,
    objective: &Bound<PyAny>,
    keywords: &Bound<PyDict>,
) -> PyResult<String> {
    let options = options(objective, keywords)?;
    let (all, _) = work::run(py, |observer| {
        Ok(placement::simulate(&placement::load(model)?, &options, &|| observer.is_cancelled())?)
    })?;
    let pictures = [&all.optimised, &all.edge_only, &all.cloud_only].map(|outcome| outcome.placement.svg());
    Ok(json!({ "figures": all, "text": all.to_string(), "tables": all.tables(), "svgs": pictures })
        .to_string())
}

#[pyfunction]
pub fn minizinc(model: PathBuf, objective: &Bound<PyAny>) -> PyResult<String> {
    Ok(placement::minizinc(&placement::load(model).map_err(raise)?, parse::<Objective>(objective)?))
}

#[pyfunction]
pub fn profile(
    py: Python,
    input: PathBuf,
    output: PathBuf,
    force: bool,
    keywords: &Bound<PyDict>,
) -> PyResult<String> {
    let ProfileOptions { video: options, .. } = read(keywords)?;
    let (profile, notices) =
        work::run(py, |observer| placement::profile(&input, &output, force, &options, observer))?;
    let (text, summary, tables) = (profile.to_string(), profile.summary(), [profile.table()]);
    Ok(json!({ "figures": profile, "text": text, "summary": summary, "tables": tables, "notices": notices })
        .to_string())
}
