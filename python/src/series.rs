//! Series: arrays rewritten in memory, and rows to and from a store.

use std::collections::HashMap;

use arrow_array::RecordBatchReader;
use numpy::{Element, IntoPyArray, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use ripplestream::series::{self, Bounds, DedupOptions, Selection, Value};
use ripplestream::settings::Options;
use ripplestream::{Error, Observer, Stream};
use ripplestream_timeseries::block::Layout;
use ripplestream_timeseries::dedup_series_with;
use ripplestream_timeseries::schema::with_time;

use crate::arrow::{self, Batches};
use crate::error::{UsageError, raise};
use crate::options::{apply, parse, read, read_without, set, value_of};
use crate::store::Store;
use crate::work;

/// Each series' values, links and worst error.
type Rewritten<'py> = (Bound<'py, PyAny>, Bound<'py, PyArray2<i64>>, Vec<f64>);

/// A column's bound, on its way from [`column_bounds`] to [`dedup_series`].
#[pyclass(frozen)]
pub struct ColumnBound(series::Bound);

/// The keywords that say how files are read, and so are of no use for rows from memory.
pub fn of_files() -> Vec<&'static str> {
    series::ReadOptions::default().declarations().iter().map(|option| option.key).chain(["key"]).collect()
}

/// The bounds that a write would give a table's columns.
#[pyfunction]
pub fn column_bounds(table: &Bound<PyAny>, error: &Bound<PyAny>) -> PyResult<HashMap<String, ColumnBound>> {
    let schema = with_time(&arrow::import(table)?.schema());
    let bounds = Bounds::read(value_of(error, 0)?.given()).map_err(raise)?;
    let layout = Layout::new(&schema, &bounds, &[], &Default::default()).map_err(raise)?;
    Ok(layout.bounds().map(|(name, bound)| (name.into(), ColumnBound(bound))).collect())
}

/// `values` has a row for each series, in C order. No other thread may have it, since the GIL is released.
#[pyfunction]
pub fn dedup_series<'py>(values: &Bound<'py, PyAny>, keywords: &Bound<PyDict>) -> PyResult<Rewritten<'py>> {
    let mut options = DedupOptions::default();
    apply(keywords, |name, value| {
        match name {
            "error" => {
                options.error =
                    value.cast::<ColumnBound>().map_or_else(|_| parse(value), |it| Ok(it.get().0))?
            }
            "pointwise" => options.pointwise = value.is_truthy()?,
            "check_values" => options.unchecked = !value.is_truthy()?,
            _ => return set(&mut options.streamlets, name, value),
        }
        Ok(true)
    })?;
    macro_rules! try_types {
        ($($type:ty),*) => {$(
            if let Ok(values) = values.cast::<PyArray2<$type>>() {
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
    values: &Bound<'py, PyArray2<T>>,
    options: &DedupOptions,
) -> PyResult<Rewritten<'py>> {
    // This checks the options even where there are no series.
    series::dedup_series::<T>(&[], options).map_err(raise)?;
    let (py, values) = (values.py(), values.try_readonly()?);
    let ((width, length), values) = (values.as_array().dim(), values.as_slice()?);
    let (mut rewritten, mut links, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    work::run_here(py, |caller| {
        let observer: &dyn Observer = caller;
        observer.expect(values.len() as u64);
        (0..width).try_for_each(|row| {
            let step = |done| observer.step(done).map_err(Error::from);
            let result = dedup_series_with(&values[row * length..][..length], options, step)?;
            rewritten.extend(result.values);
            links.extend(result.links.into_iter().map(|link| link as i64));
            errors.push(result.worst_error);
            Ok(())
        })
    })?;
    let links = links.into_pyarray(py).reshape([width, length.div_ceil(options.streamlets.window)])?;
    Ok((rewritten.into_pyarray(py).reshape([width, length])?.into_any(), links, errors))
}

/// `rows` is how many the table has, or 0 if that is not known.
#[pyfunction]
pub fn write_series(
    store: &Store,
    stream: &str,
    table: &Bound<PyAny>,
    rows: u64,
    mode: &str,
    keywords: &Bound<PyDict>,
) -> PyResult<String> {
    let mode = mode.parse().map_err(raise)?;
    let options = read_without(keywords, &of_files())?;
    let batches = arrow::import(table)?;
    store.write(table.py(), |store, observer| {
        let schema = batches.schema();
        observer.expect(rows);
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

/// Returns the number of rows, and the notices.
#[pyfunction]
pub fn delete(store: &Store, stream: &str, keywords: &Bound<PyDict>) -> PyResult<(u64, Vec<String>)> {
    let options = read(keywords)?;
    store.change(keywords.py(), |store, observer| series::delete(store, stream, &options, observer))
}

/// A stream's columns, and none of its rows.
#[pyfunction]
pub fn empty_series(py: Python, store: &Store, stream: &str) -> PyResult<Batches> {
    let nothing =
        |stream: Stream| series::read_stream(stream.since(Some(stream.items()))?.1, &Selection::default());
    let rows = py.detach(|| store.read(|store| nothing(store.stream(stream)?))).map_err(raise)?;
    Ok(Batches { schema: rows.schema(), batches: Vec::new() })
}
