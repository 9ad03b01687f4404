//! Replication, upkeep, snapshots and following. Results go to Python as JSON, with their notices.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use ripplestream::units::{parse_duration, parse_rate, parse_size};
use ripplestream::{
    PruneOptions, PullOptions, PushOptions, Replica, Stretch, Unreplicated, series, snapshot,
};
use serde_json::json;

use crate::error::{UsageError, raise};
use crate::options::{apply, several};
use crate::store::Store;
use crate::video::FrameReader;
use crate::work;

type Reply = (String, Vec<String>);

fn unit<T>(value: &Bound<PyAny>, parse: fn(&str) -> ripplestream::Result<T>) -> PyResult<T> {
    parse(&value.str()?.to_cow()?).map_err(raise)
}

/// What `push` and `pull` have in common.
#[derive(Default)]
struct Transfer {
    writers: Vec<String>,
    exact: Option<Stretch>,
    verify: bool,
    trust: bool,
}

impl Transfer {
    fn new(location: PathBuf, keywords: &Bound<PyDict>) -> PyResult<(Replica, Self)> {
        let (mut transfer, mut stretch, mut limit, mut retries) =
            (Self::default(), Stretch::default(), None, None);
        apply(keywords, |name, value| {
            match name {
                "writer" => transfer.writers = several(value)?,
                "limit" => limit = Some(unit(value, parse_rate)?),
                "verify" => transfer.verify = value.is_truthy()?,
                "trust" => transfer.trust = value.is_truthy()?,
                "retries" => retries = Some(value.extract()?),
                "exact" => transfer.exact = value.is_truthy()?.then(Stretch::default),
                "stream" => stretch.streams = several(value)?,
                "start" => stretch.from = Some(value.extract()?),
                "stop" => stretch.to = Some(value.extract()?),
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        if transfer.exact.is_none() && stretch != Stretch::default() {
            return Err(UsageError::new_err(
                "stream, start and stop choose from the exact layer, so they need exact=True",
            ));
        }
        transfer.exact = transfer.exact.map(|_| stretch);
        let replica = Replica::open(location).map_err(raise)?.with_limit(limit);
        Ok((retries.into_iter().fold(replica, Replica::with_retries), transfer))
    }
}

#[pyfunction]
pub fn push(store: &Store, location: PathBuf, keywords: &Bound<PyDict>) -> PyResult<Reply> {
    let ((mut replica, transfer), mut options) = (Transfer::new(location, keywords)?, PushOptions::default());
    (options.writers, options.verify, options.trust) = (transfer.writers, transfer.verify, transfer.trust);
    work::run(keywords.py(), |observer| {
        // A store of its own, so that other threads can write meanwhile.
        let own = store.read(|store| Ok(ripplestream::Store::open(store.path())?))?;
        Ok(json!(ripplestream::push(&own, &mut replica, &options, transfer.exact.as_ref(), observer)?)
            .to_string())
    })
}

#[pyfunction]
pub fn pull(store: &Store, location: PathBuf, take_over: bool, keywords: &Bound<PyDict>) -> PyResult<Reply> {
    let ((mut replica, transfer), mut options) = (Transfer::new(location, keywords)?, PullOptions::default());
    (options.writers, options.verify, options.trust) = (transfer.writers, transfer.verify, transfer.trust);
    options.take_over = take_over;
    store.change(keywords.py(), |store, observer| {
        if take_over && options.writers.is_empty() {
            options.writers.extend(store.writer().map(String::from));
        }
        Ok(json!(ripplestream::pull(&mut replica, store, &options, transfer.exact.as_ref(), observer)?)
            .to_string())
    })
}

#[pyfunction]
pub fn prune(store: &Store, keywords: &Bound<PyDict>) -> PyResult<Reply> {
    let (mut options, mut forgotten) = (PruneOptions::default(), Vec::<PathBuf>::new());
    apply(keywords, |name, value| {
        match name {
            "older_than" => {
                options.older_than = Some(value.extract().or_else(|_| unit(value, parse_duration))?)
            }
            "max_size" => options.max_bytes = Some(unit(value, parse_size)?),
            "only_exact" => options.only_exact = value.is_truthy()?,
            "forget" => forgotten = several(value)?,
            "discard" => {
                options.discard = match &*value.extract::<String>()? {
                    "exact" => Unreplicated::Exact,
                    "unreplicated" => Unreplicated::All,
                    other => {
                        return Err(UsageError::new_err(format!(
                            "discard may be exact or unreplicated, not {other:?}"
                        )));
                    }
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    if options.older_than.is_none() && options.max_bytes.is_none() && forgotten.is_empty() {
        return Err(UsageError::new_err("give older_than, max_size or forget"));
    }
    store.change(keywords.py(), |store, observer| {
        forgotten.iter().try_for_each(|name| store.forget(&name.to_string_lossy()))?;
        Ok(json!(store.prune(&options, observer)?).to_string())
    })
}

/// Returns the number of files that the store has then.
#[pyfunction]
pub fn compact(py: Python, store: &Store) -> PyResult<(u64, Vec<String>)> {
    store.change(py, |store, observer| Ok(ripplestream::compact(store, observer)?.files))
}

#[pyfunction]
pub fn take_snapshot(
    py: Python,
    store: &Store,
    stream: &str,
    folder: PathBuf,
    hooks: [Option<String>; 2],
    strict: bool,
) -> PyResult<String> {
    let mut options = snapshot::Options::default();
    ([options.before, options.after], options.strict) = (hooks, strict);
    store.write(py, |store, observer| snapshot::take(store, stream, folder, &options, observer))
}

/// Returns the snapshot's number.
#[pyfunction]
pub fn restore(
    py: Python,
    store: &Store,
    stream: &str,
    folder: PathBuf,
    number: Option<u64>,
    force: bool,
) -> PyResult<u64> {
    let mut options = snapshot::RestoreOptions::default();
    (options.number, options.force) = (number, force);
    Ok(work::run(py, |observer| {
        store.read(|store| snapshot::restore(store, stream, folder, &options, observer))
    })?
    .0
    .number)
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

    /// The first new item's offset, the stream's kind, and the new rows, frames, or number of other items.
    fn poll(&self, py: Python) -> PyResult<Option<(u64, String, Py<PyAny>)>> {
        let polled = py.detach(|| self.0.lock().unwrap_or_else(PoisonError::into_inner).poll());
        let Some((offsets, new)) = polled.map_err(raise)? else { return Ok(None) };
        let kind = new.kind().to_owned();
        let items = match &*kind {
            "series" => {
                let read = |observer: &dyn ripplestream::Observer| {
                    crate::series::collect(series::read_stream(new, &Default::default())?, observer)
                };
                work::run(py, read)?.0.into_py_any(py)?
            }
            "video" => FrameReader(ripplestream::video::Frames::new(new, None, None).map_err(raise)?.into())
                .into_py_any(py)?,
            _ => (offsets.end - offsets.start).into_py_any(py)?,
        };
        Ok(Some((offsets.start, kind, items)))
    }
}
