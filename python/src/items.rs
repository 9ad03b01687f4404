//! A Python plugin's items, to and from a store.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator};
use ripplestream::items::{self, Entry, IngestOptions, ItemPlugin, Metadata, Selection};
use ripplestream::{Observer, Result, Stream};

use crate::error::raise;
use crate::options::{parse, read};
use crate::plugin::{Adapter, Item};
use crate::store::Store;
use crate::work::{self, Caller};

/// The entries of an iterator that yields each item's bytes, with the text of its time and the JSON of its metadata.
pub fn entries<'a>(
    encoded: Py<PyIterator>,
    count: Option<usize>,
    plugin: &'a Adapter,
    caller: &'a Caller,
) -> impl Iterator<Item = Result<Entry<Item>>> + 'a {
    let next = move |py: Python| {
        let Some(fields) = encoded.bind(py).clone().next().transpose()? else { return Ok(None) };
        let (bytes, time, metadata): (Bound<PyAny>, Option<String>, Option<String>) = fields.extract()?;
        let mut entry = Entry::new(Item::new(&bytes)?);
        entry.time = time.as_deref().map(items::parse_time).transpose().map_err(raise)?;
        entry.metadata = metadata.as_deref().map(Metadata::from_json).transpose().map_err(raise)?;
        Ok(Some(entry))
    };
    let all = std::iter::from_fn(move || plugin.take_fault().and_then(|()| caller.call(&next)).transpose());
    Counted { all, count }
}

/// An iterator that is known to have had so many items at first.
struct Counted<I> {
    all: I,
    count: Option<usize>,
}

impl<I: Iterator> Iterator for Counted<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.count = self.count.map(|count| count.saturating_sub(1));
        self.all.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count.unwrap_or(0), self.count)
    }
}

#[pyfunction]
pub fn write_items(
    store: &Store,
    stream: &str,
    encoded: Py<PyIterator>,
    count: Option<usize>,
    plugin: &Bound<PyAny>,
    mode: &Bound<PyAny>,
    keywords: &Bound<PyDict>,
) -> PyResult<String> {
    let plugin = Adapter::new(plugin)?;
    let given: IngestOptions = read(keywords)?;
    let mut options = given.of(plugin.kind());
    options.mode = parse(mode)?;
    plugin.outcome(store.write_here(keywords.py(), |store, caller| {
        let observer: &dyn Observer = caller;
        observer.expect(count.unwrap_or(0) as u64);
        let entries = entries(encoded, count, &plugin, caller)
            .map(|entry| observer.step(1).map_err(Into::into).and(entry));
        items::write_entries(store, stream, given.adjust(&plugin)?, entries, &options)
    }))
}

/// Returns the summary.
#[pyfunction]
pub fn check_plugin(plugin: &Bound<PyAny>, encoded: Vec<Bound<PyAny>>) -> PyResult<String> {
    let py = plugin.py();
    let plugin = Adapter::new(plugin)?;
    let items = encoded.iter().map(Item::new).collect::<PyResult<Vec<_>>>()?;
    let (conformance, _) = plugin.outcome(work::run_here(py, |_| items::check(&plugin, items)))?;
    Ok(conformance.to_string())
}

/// An item's bytes, the text of its time, and the JSON of its metadata.
type Fields = (Vec<u8>, Option<String>, Option<String>);

type Entries = Box<dyn Iterator<Item = Result<Entry<Vec<u8>>>> + Send>;

/// Yields each entry's fields.
#[pyclass(frozen)]
pub struct ItemReader(Mutex<Entries>);

impl ItemReader {
    pub fn of(stream: Stream, kind: &str, selection: &Selection) -> Result<Self> {
        Ok(Self(Mutex::new(Box::new(items::read_entries(stream, kind, selection)?))))
    }
}

#[pymethods]
impl ItemReader {
    #[new]
    fn new(
        store: &Store,
        stream: &str,
        kind: &str,
        offset: Option<u64>,
        keywords: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let selection: Selection = read(keywords)?;
        let open = |store: &ripplestream::Store| {
            let stream = store.stream(stream)?;
            Self::of(if offset.is_some() { stream.since(offset)?.1 } else { stream }, kind, &selection)
        };
        keywords.py().detach(|| store.read(open)).map_err(raise)
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__(&self, py: Python) -> PyResult<Option<Fields>> {
        let entry = py.detach(|| self.0.lock().unwrap_or_else(PoisonError::into_inner).next().transpose());
        Ok(entry.map_err(raise)?.map(|Entry { item, time, metadata, .. }| {
            (item, time.map(|time| time.to_string()), metadata.map(|metadata| metadata.as_json().into()))
        }))
    }
}
