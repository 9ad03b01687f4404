//! Replication, upkeep, snapshots and following. Results go to Python as JSON, with their notices.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use arrow_array::RecordBatch;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use ripplestream::series::Revision;
use ripplestream::streams::Kind;
use ripplestream::video::{Frames, Video};
use ripplestream::{Observer, Pulling, Pushing, Retention, Stream, items, series, snapshot};
use serde_json::json;

use crate::arrow::Batches;
use crate::error::{raise, word};
use crate::items::ItemReader;
use crate::options::read;
use crate::store::Store;
use crate::video::FrameReader;
use crate::work;

type Reply = (String, Vec<String>);

#[pyfunction]
pub fn push(store: &Store, location: PathBuf, keywords: &Bound<PyDict>) -> PyResult<Reply> {
    let given: Pushing = read(keywords)?;
    let mut replica = given.transfer.replica(&location).map_err(raise)?;
    let options = given.of_store();
    work::run(keywords.py(), |observer| {
        // A store of its own, so that other threads can write meanwhile.
        let own = store.read(|store| Ok(ripplestream::Store::open(store.path())?))?;
        Ok(json!(ripplestream::push(&own, &mut replica, &options, given.transfer.exact(), observer)?)
            .to_string())
    })
}

#[pyfunction]
pub fn pull(store: &Store, location: PathBuf, keywords: &Bound<PyDict>) -> PyResult<Reply> {
    let given: Pulling = read(keywords)?;
    let mut replica = given.transfer.replica(&location).map_err(raise)?;
    let mut options = given.of_store();
    store.change(keywords.py(), |store, observer| {
        if given.take_over && options.writers.is_empty() {
            options.writers.extend(store.writer().map(String::from));
        }
        Ok(json!(ripplestream::pull(&mut replica, store, &options, given.transfer.exact(), observer)?)
            .to_string())
    })
}

#[pyfunction]
pub fn prune(store: &Store, keywords: &Bound<PyDict>) -> PyResult<Reply> {
    let retention: Retention = read(keywords)?;
    store.change(keywords.py(), |store, observer| {
        let mut pruned = retention.apply(store, observer)?;
        pruned.held_back.iter_mut().for_each(|reason| *reason = word(reason));
        Ok(json!(pruned).to_string())
    })
}

/// Returns the number of files that the store has then.
#[pyfunction]
pub fn compact(py: Python, store: &Store) -> PyResult<(u64, Vec<String>)> {
    store.change(py, |store, observer| Ok(ripplestream::compact(store, observer)?.files))
}

#[pyfunction]
pub fn take_snapshot(
    store: &Store,
    stream: &str,
    folder: PathBuf,
    keywords: &Bound<PyDict>,
) -> PyResult<String> {
    let options = read(keywords)?;
    store.write(keywords.py(), |store, observer| snapshot::take(store, stream, folder, &options, observer))
}

/// Returns the snapshot's number.
#[pyfunction]
pub fn restore(store: &Store, stream: &str, folder: PathBuf, keywords: &Bound<PyDict>) -> PyResult<u64> {
    let options = read(keywords)?;
    let restore = |observer: &dyn Observer| {
        store.read(|store| snapshot::restore(store, stream, folder, &options, observer))
    };
    Ok(work::run(keywords.py(), restore)?.0.number)
}

#[pyclass(frozen)]
pub struct Follower(Mutex<ripplestream::Follower>);

#[pymethods]
impl Follower {
    #[new]
    fn new(store: &Store, stream: &str, offset: Option<u64>, consumer: Option<&str>) -> Self {
        let follower = offset
            .into_iter()
            .fold(ripplestream::Follower::new(&store.path, stream), ripplestream::Follower::from);
        Self(Mutex::new(consumer.into_iter().fold(follower, ripplestream::Follower::named)))
    }

    /// Nothing, or the corrections of earlier rows and then the new items, in runs without deleted ones. Each run is
    /// its first offset, and what [`contents`] gives.
    fn poll(&self, py: Python, plugin_kind: Option<&str>) -> PyResult<Option<(Vec<Revised>, Vec<Run>)>> {
        let polled = py.detach(|| self.0.lock().unwrap_or_else(PoisonError::into_inner).poll());
        let Some((offsets, new)) = polled.map_err(raise)? else { return Ok(None) };
        if plugin_kind.is_some() || !series::Series.holds(&new) {
            let count = || (offsets.end - offsets.start).into_py_any(py);
            let contents = contents(py, new, plugin_kind, false)?.map_or_else(count, Ok)?;
            return Ok(Some((Vec::new(), vec![(offsets.start, contents)])));
        }
        let read = |_: &dyn Observer| Ok((series::revisions(&new, &offsets)?, series::runs(new, &offsets)?));
        let ((revisions, runs), _) = work::run(py, read)?;
        let run = |(offset, batches): (u64, Vec<RecordBatch>)| {
            Ok((offset, Batches { schema: batches[0].schema(), batches }.into_py_any(py)?))
        };
        Ok(Some((
            revisions.into_iter().filter_map(revised).collect(),
            runs.into_iter().map(run).collect::<PyResult<_>>()?,
        )))
    }
}

type Run = (u64, Py<PyAny>);
/// The runs of offsets; and the new rows, or else a deletion's start, stop and columns.
type Revised = (Vec<(u64, u64)>, Option<Batches>, Option<String>, Option<String>, Vec<String>);

fn revised(revision: Revision) -> Option<Revised> {
    match revision {
        Revision::Replaced { offset, rows } => {
            let offsets = vec![(offset, offset + rows.num_rows() as u64)];
            Some((
                offsets,
                Some(Batches { schema: rows.schema(), batches: vec![rows] }),
                None,
                None,
                Vec::new(),
            ))
        }
        Revision::Deleted { offsets, from, to, columns } => {
            Some((offsets.iter().map(|run| (run.start, run.end)).collect(), None, from, to, columns))
        }
        _ => None,
    }
}

/// A whole stream, as [`contents`] gives it.
#[pyfunction]
pub fn read_stream(
    py: Python,
    store: &Store,
    name: &str,
    plugin_kind: Option<&str>,
    exact: bool,
) -> PyResult<Option<Py<PyAny>>> {
    let stream = py.detach(|| store.read(|store| Ok(store.stream(name)?))).map_err(raise)?;
    contents(py, stream, plugin_kind, exact)
}

/// A stream's items, rows or frames, by the first of the readers that takes its kind.
fn contents(
    py: Python,
    stream: Stream,
    plugin_kind: Option<&str>,
    exact: bool,
) -> PyResult<Option<Py<PyAny>>> {
    if let Some(kind) = plugin_kind {
        let mut selection = items::Selection::default();
        selection.exact = exact;
        ItemReader::of(stream, kind, &selection).map_err(raise)?.into_py_any(py).map(Some)
    } else if series::Series.holds(&stream) {
        let read = |observer: &dyn Observer| {
            crate::series::collect(series::read_stream(stream, &Default::default())?, observer)
        };
        work::run(py, read)?.0.into_py_any(py).map(Some)
    } else if Video.holds(&stream) {
        let open = if exact { Frames::exact } else { Frames::new };
        FrameReader(open(stream, None, None).map_err(raise)?.into()).into_py_any(py).map(Some)
    } else {
        Ok(None)
    }
}
