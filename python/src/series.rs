//! Series: arrays rewritten in memory, and rows to and from a store.

use arrow_array::RecordBatchReader;
use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use ripplestream::series::{self, DedupOptions, Selection, Value};
use ripplestream::{Error, Observer, Stream};

use crate::arrow::{self, Batches};
use crate::error::{UsageError, raise};
use crate::options::{self, apply, parse, set_series, set_streamlets};
use crate::store::Store;
use crate::work;

/// The values, the links and the worst error.
type Rewritten<'py> = (Bound<'py, PyAny>, Bound<'py, PyArray1<i64>>, f64);

#[pyfunction]
pub fn dedup_series<'py>(values: &Bound<'py, PyAny>, keywords: &Bound<PyDict>) -> PyResult<Rewritten<'py>> {
    let mut options = DedupOptions::default();
    apply(keywords, |name, value| {
        match name {
            "error" => options.error = parse(value)?,
            "check_values" => options.unchecked = !value.is_truthy()?,
            _ => return set_streamlets(&mut options.streamlets, name, value),
        }
        Ok(true)
    })?;
    macro_rules! try_types {
        ($($type:ty),*) => {$(
            if let Ok(values) = values.cast::<PyArray1<$type>>() {
                return rewrite(values, &options);
            }
        )*};
    }
    try_types!(f64, f32, i64, i32, i16, i8, u64, u32, u16, u8);
    Err(UsageError::new_err(format!(
        "values must be integers, float32 or float64, not {}",
        values.getattr("dtype")?
    )))
}

fn rewrite<'py, T: Value + Element>(
    values: &Bound<'py, PyArray1<T>>,
    options: &DedupOptions,
) -> PyResult<Rewritten<'py>> {
    // A copy, because other threads may write to the array once the GIL is released.
    let (py, values) = (values.py(), values.to_vec()?);
    let result = py.detach(|| series::dedup_series(&values, options)).map_err(raise)?;
    let links = PyArray1::from_iter(py, result.links.into_iter().map(|link| link as i64));
    Ok((PyArray1::from_vec(py, result.values).into_any(), links, result.worst_error))
}

#[pyfunction]
pub fn write_series(
    store: &Store,
    stream: &str,
    table: &Bound<PyAny>,
    mode: &str,
    keywords: &Bound<PyDict>,
) -> PyResult<String> {
    let (mut options, mode) = (series::Options::default(), options::mode(mode)?);
    apply(keywords, |name, value| set_series(&mut options, name, value))?;
    let batches = arrow::import(table)?;
    store.write(table.py(), |store, observer| {
        let schema = batches.schema();
        series::write(
            store,
            stream,
            &schema,
            batches.map(|rows| rows.map_err(Error::from)),
            mode,
            &options,
            observer,
        )
    })
}

fn selection(from: Option<String>, to: Option<String>, columns: Vec<String>) -> Selection {
    let mut selection = Selection::default();
    (selection.from, selection.to, selection.columns) = (from, to, columns);
    selection
}

#[pyfunction]
pub fn read_series(
    py: Python,
    store: &Store,
    stream: &str,
    start: Option<String>,
    stop: Option<String>,
    columns: Vec<String>,
    exact: bool,
) -> PyResult<Batches> {
    let mut selection = selection(start, stop, columns);
    selection.exact = exact;
    Ok(work::run(py, |observer| {
        collect(store.read(|store| series::read(store, stream, &selection))?, observer)
    })?
    .0)
}

pub fn collect(rows: series::Rows, observer: &dyn Observer) -> ripplestream::Result<Batches> {
    observer.expect(rows.len() as u64);
    let schema = rows.schema();
    let batches = rows.inspect(|_| observer.advance(1)).take_while(|_| !observer.is_cancelled());
    Ok(Batches { schema, batches: batches.collect::<Result<_, _>>()? })
}

#[pyfunction]
pub fn read_summary(
    py: Python,
    store: &Store,
    stream: &str,
    start: Option<String>,
    stop: Option<String>,
    columns: Vec<String>,
) -> PyResult<Batches> {
    let read = || store.read(|store| series::read_summary(store, stream, &selection(start, stop, columns)));
    let summary = py.detach(read).map_err(raise)?;
    Ok(Batches { schema: summary.schema(), batches: vec![summary] })
}

/// A stream's columns, and none of its rows.
#[pyfunction]
pub fn empty_series(py: Python, store: &Store, stream: &str) -> PyResult<Batches> {
    let nothing =
        |stream: Stream| series::read_stream(stream.since(Some(stream.items()))?.1, &Selection::default());
    let rows = py.detach(|| store.read(|store| nothing(store.stream(stream)?))).map_err(raise)?;
    Ok(Batches { schema: rows.schema(), batches: Vec::new() })
}
