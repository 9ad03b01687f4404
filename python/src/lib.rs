//! The native half of the `ripplestream` Python package. `ripplestream/_native.pyi` describes it.

mod archive;
mod arrow;
mod cluster;
mod datasets;
mod error;
mod items;
mod options;
mod placement;
mod replica;
mod scan;
mod series;
mod store;
mod tune;
mod video;
mod work;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the command, and returns its exit status.
#[pyfunction]
fn run(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| ripplestream::cli::run(arguments))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<store::Store>()?;
    module.add_function(wrap_pyfunction!(run, module)?)?;
    module.add_function(wrap_pyfunction!(archive::claim_writer, module)?)?;
    module.add_function(wrap_pyfunction!(error::without_secrets, module)?)?;
    module.add_function(wrap_pyfunction!(archive::plan_ingest, module)?)?;
    module.add_function(wrap_pyfunction!(archive::ingest_planned, module)?)?;
    module.add_function(wrap_pyfunction!(archive::sum_stats, module)?)?;
    module.add_class::<items::ItemReader>()?;
    module.add_function(wrap_pyfunction!(items::write_items, module)?)?;
    module.add_class::<scan::Source>()?;
    module.add_class::<scan::PartitionReader>()?;
    module.add_class::<video::FrameReader>()?;
    module.add_function(wrap_pyfunction!(video::use_runtime, module)?)?;
    module.add_function(wrap_pyfunction!(video::dedup_frames, module)?)?;
    module.add_function(wrap_pyfunction!(video::write_video, module)?)?;
    cluster::add_to(module)?;
    datasets::add_to(module)?;
    module.add_function(wrap_pyfunction!(tune::tune_files, module)?)?;
    module.add_function(wrap_pyfunction!(tune::tune_rows, module)?)?;
    module.add_function(wrap_pyfunction!(tune::tune_frames, module)?)?;
    module.add_function(wrap_pyfunction!(placement::plan, module)?)?;
    module.add_function(wrap_pyfunction!(placement::simulate, module)?)?;
    module.add_function(wrap_pyfunction!(placement::minizinc, module)?)?;
    module.add_function(wrap_pyfunction!(placement::profile, module)?)?;
    module.add_class::<replica::Follower>()?;
    module.add_function(wrap_pyfunction!(replica::push, module)?)?;
    module.add_function(wrap_pyfunction!(replica::pull, module)?)?;
    module.add_function(wrap_pyfunction!(replica::prune, module)?)?;
    module.add_function(wrap_pyfunction!(replica::compact, module)?)?;
    module.add_function(wrap_pyfunction!(replica::take_snapshot, module)?)?;
    module.add_function(wrap_pyfunction!(replica::restore, module)?)?;
    module.add_function(wrap_pyfunction!(series::dedup_series, module)?)?;
    module.add_function(wrap_pyfunction!(series::column_bounds, module)?)?;
    module.add_function(wrap_pyfunction!(series::write_series, module)?)?;
    module.add_function(wrap_pyfunction!(series::read_series, module)?)?;
    module.add_function(wrap_pyfunction!(series::read_summary, module)?)?;
    module.add_function(wrap_pyfunction!(series::empty_series, module)?)
}
