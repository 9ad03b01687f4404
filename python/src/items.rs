//! A plugin written in Python, and its items to and from a store. `ripplestream/_plugin.py` adapts it.

use std::cell::OnceCell;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator};
use ripplestream::similarity_core::{GridIndex, HnswIndex, Id, Index, Plugin};
use ripplestream::{Observer, Result, items};
use serde::{Deserialize, Serialize};

use crate::error::raise;
use crate::options::mode;
use crate::store::Store;
use crate::work::Caller;

/// Longer signatures go into a graph.
const GRID_DIMENSIONS: usize = 8;
/// Bounds the time of a search where signatures crowd together.
const SCAN_LIMIT: usize = 2048;
/// About what a Python object takes beside its data.
const OBJECT_BYTES: usize = 128;

/// The plugin judges what a reader will get, so it sees an item only as decoded from its bytes.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Item {
    bytes: Vec<u8>,
    #[serde(skip)]
    decoded: OnceCell<Py<PyAny>>,
}

/// After an exception the answers no longer matter, since the caller fails the next item or the end of them.
struct Adapter<'a> {
    plugin: Py<PyAny>,
    radius: f64,
    caller: &'a Caller,
}

impl Adapter<'_> {
    fn with<T>(&self, item: &Item, code: impl FnOnce(&Bound<PyAny>, &Py<PyAny>) -> PyResult<T>) -> Option<T> {
        let call = |py: Python| {
            let plugin = self.plugin.bind(py);
            let decoded = match item.decoded.get() {
                Some(decoded) => decoded,
                None => {
                    let decoded = plugin.call_method1("decode", (PyBytes::new(py, &item.bytes),))?;
                    item.decoded.get_or_init(|| decoded.unbind())
                }
            };
            code(plugin, decoded)
        };
        self.caller.call(call).ok()
    }
}

impl Plugin for Adapter<'_> {
    type Item = Item;
    /// The object, and the size of its encoding.
    type Representative = (Option<Py<PyAny>>, usize);
    type Index = AnyIndex;

    fn index(&self) -> AnyIndex {
        AnyIndex(GridIndex::new(self.radius).with_scan_limit(SCAN_LIMIT), HnswIndex::new(self.radius))
    }

    fn signature(&self, item: &Item) -> Vec<f64> {
        self.with(item, |plugin, item| plugin.call_method1("signature", (item,))?.extract())
            .unwrap_or_default()
    }

    fn accept(&self, item: &Item, (representative, _): &Self::Representative) -> bool {
        self.with(item, |plugin, item| plugin.call_method1("accept", (item, representative))?.extract())
            .unwrap_or(false)
    }

    fn keep(&self, item: &Item) -> Self::Representative {
        // A copy of its own, in case the plugin has changed the one that it judged.
        let decode = |py: Python| self.plugin.call_method1(py, "decode", (PyBytes::new(py, &item.bytes),));
        (self.caller.call(decode).ok(), item.bytes.len())
    }

    fn heap_bytes(&self, (_, bytes): &Self::Representative) -> usize {
        OBJECT_BYTES + bytes
    }
}

/// The length of the signatures is not known before the first, and chooses which of the two is used.
struct AnyIndex(GridIndex, HnswIndex);

impl AnyIndex {
    fn of(&mut self, signature: &[f64]) -> &mut dyn Index {
        if signature.len() <= GRID_DIMENSIONS { &mut self.0 } else { &mut self.1 }
    }
}

impl Index for AnyIndex {
    fn insert(&mut self, id: Id, signature: &[f64]) {
        self.of(signature).insert(id, signature);
    }

    fn remove(&mut self, id: Id) {
        self.0.remove(id);
        self.1.remove(id);
    }

    fn nearest(&mut self, signature: &[f64], limit: usize) -> Vec<Id> {
        self.of(signature).nearest(signature, limit)
    }

    fn entry_bytes(&self, dimensions: usize) -> usize {
        if dimensions <= GRID_DIMENSIONS {
            self.0.entry_bytes(dimensions)
        } else {
            self.1.entry_bytes(dimensions)
        }
    }
}

/// `encoded` yields bytes. `count` is how many, or 0 if that is not known.
#[pyfunction]
pub fn write_items(
    store: &Store,
    stream: &str,
    encoded: Py<PyIterator>,
    count: u64,
    plugin: Bound<PyAny>,
    mode_name: &str,
    memory: Option<usize>,
) -> PyResult<String> {
    let mut options = items::Options::new(plugin.getattr("kind")?.extract::<String>()?);
    (options.mode, options.memory) = (mode(mode_name)?, memory.unwrap_or(options.memory));
    let (py, radius) = (plugin.py(), plugin.getattr("radius")?.extract()?);
    let plugin = plugin.unbind();
    store.write_here(py, |store, caller| {
        let next = |py: Python| {
            let Some(bytes) = encoded.bind(py).clone().next().transpose()? else { return Ok(None) };
            Ok(Some(Item { bytes: bytes.cast::<PyBytes>()?.as_bytes().into(), decoded: OnceCell::new() }))
        };
        let observer: &dyn Observer = caller;
        observer.expect(count);
        let items = std::iter::from_fn(|| {
            observer.step(1).map_err(Into::into).and_then(|()| caller.call(next)).transpose()
        });
        items::try_write(store, stream, Adapter { plugin, radius, caller }, items, &options)
    })
}

/// Yields each item's bytes.
#[pyclass(frozen)]
pub struct ItemReader(Mutex<Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>>);

#[pymethods]
impl ItemReader {
    #[new]
    fn new(py: Python, store: &Store, stream: &str, kind: &str, offset: Option<u64>) -> PyResult<Self> {
        let open = |store: &ripplestream::Store| {
            let stream = store.stream(stream)?;
            items::read_stream(if offset.is_some() { stream.since(offset)?.1 } else { stream }, kind)
        };
        Ok(Self(Mutex::new(Box::new(py.detach(|| store.read(open)).map_err(raise)?))))
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__(&self, py: Python) -> PyResult<Option<Vec<u8>>> {
        py.detach(|| self.0.lock().unwrap_or_else(PoisonError::into_inner).next().transpose()).map_err(raise)
    }
}
