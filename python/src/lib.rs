//! The native half of the `ripplestream` Python package. `ripplestream/_native.pyi` describes it.

mod archive;
mod arrow;
mod cluster;
mod datasets;
mod error;
mod items;
mod options;
mod placement;
mod plugin;
mod replica;
mod scan;
mod search;
mod series;
mod sql;
mod store;
mod text;
mod tune;
mod video;
mod work;

use std::ffi::OsString;

use pyo3::prelude::*;
use ripplestream::items::Items;
use ripplestream::{Engine, Error};

use crate::plugin::Adapter;

/// Runs the command, and returns its exit status. `load` gives the plugin that a `--plugin` names.
#[pyfunction]
fn run(py: Python, arguments: Vec<OsString>, load: Py<PyAny>) -> u8 {
    let load = |engine: Engine, name: &str| {
        let plugin = Python::attach(|py| Adapter::new(&load.bind(py).call1((name,))?));
        engine.with(Items(plugin.map_err(|error| Error::Usage(format!("--plugin {name}: {error}")))?))
    };
    py.detach(|| ripplestream::cli::run_loading(Engine::default(), arguments, &load))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<store::Store>()?;
    module.add_function(wrap_pyfunction!(run, module)?)?;
    module.add_function(wrap_pyfunction!(archive::claim_writer, module)?)?;
    module.add_function(wrap_pyfunction!(error::worded, module)?)?;
    module.add_function(wrap_pyfunction!(archive::plan_ingest, module)?)?;
    module.add_function(wrap_pyfunction!(archive::ingest_planned, module)?)?;
    module.add_function(wrap_pyfunction!(archive::sum_stats, module)?)?;
    module.add_class::<items::ItemReader>()?;
    module.add_function(wrap_pyfunction!(items::write_items, module)?)?;
    module.add_function(wrap_pyfunction!(items::check_plugin, module)?)?;
    module.add_function(wrap_pyfunction!(tune::tune_items, module)?)?;
    module.add_function(wrap_pyfunction!(options::keywords, module)?)?;
    module.add_class::<scan::Source>()?;
    module.add_class::<scan::PartitionReader>()?;
    module.add_class::<video::FrameReader>()?;
    module.add_function(wrap_pyfunction!(video::use_runtime, module)?)?;
    module.add_function(wrap_pyfunction!(video::dedup_frames, module)?)?;
    module.add_function(wrap_pyfunction!(video::write_video, module)?)?;
    module.add_class::<sql::Catalog>()?;
    search::add_to(module)?;
    text::add_to(module)?;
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
    module.add_function(wrap_pyfunction!(replica::read_stream, module)?)?;
    module.add_function(wrap_pyfunction!(replica::push, module)?)?;
    module.add_function(wrap_pyfunction!(replica::pull, module)?)?;
    module.add_function(wrap_pyfunction!(replica::prune, module)?)?;
    module.add_function(wrap_pyfunction!(replica::compact, module)?)?;
    module.add_function(wrap_pyfunction!(replica::take_snapshot, module)?)?;
    module.add_function(wrap_pyfunction!(replica::restore, module)?)?;
    module.add_function(wrap_pyfunction!(series::dedup_series, module)?)?;
    module.add_function(wrap_pyfunction!(series::column_bounds, module)?)?;
    module.add_function(wrap_pyfunction!(series::write_series, module)?)?;
    module.add_function(wrap_pyfunction!(series::delete, module)?)?;
    module.add_function(wrap_pyfunction!(series::read_series, module)?)?;
    module.add_function(wrap_pyfunction!(series::read_summary, module)?)?;
    module.add_function(wrap_pyfunction!(series::empty_series, module)?)
}
