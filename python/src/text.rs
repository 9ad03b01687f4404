//! Figures as the command prints them, for the tables and plots of a notebook.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use ripplestream::Figures;
use ripplestream::streams::text;

pub fn add_to(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(size, module)?)?;
    module.add_function(wrap_pyfunction!(percent, module)?)?;
    module.add_function(wrap_pyfunction!(saved, module)?)?;
    module.add_function(wrap_pyfunction!(worst_errors, module)?)
}

/// The ticks of an axis are floats.
#[pyfunction]
fn size(bytes: f64) -> String {
    text::size(bytes.round() as u64)
}

#[pyfunction]
fn percent(share: f64) -> String {
    text::percent(share)
}

#[pyfunction]
fn saved(bytes_in: u64, bytes_stored: u64) -> String {
    text::saved(bytes_in, bytes_stored)
}

#[pyfunction]
fn worst_errors(errors: BTreeMap<String, f64>, recoverable: bool) -> String {
    let mut figures = Figures::default();
    figures.worst_error = errors;
    figures.recoverable = recoverable;
    figures.describe_errors()
}
