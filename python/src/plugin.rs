//! A plugin written in Python, as one in Rust. `ripplestream/_plugin.py` checks what it answers.

use std::cell::OnceCell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use ripplestream::items::{ItemPlugin, Items};
use ripplestream::similarity_core::{GridIndex, HnswIndex, Id, Index, Plugin};
use ripplestream::{Engine, Error, Result};
use serde::{Deserialize, Serialize};

use crate::error::raise;

/// Longer signatures go into a graph.
const GRID_DIMENSIONS: usize = 8;
/// Bounds the time of a search where signatures crowd together.
const SCAN_LIMIT: usize = 2048;
/// About what a Python object takes beside its data.
const OBJECT_BYTES: usize = 128;

/// The plugin judges what a reader will get, so it sees an item only as decoded from its bytes.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Item {
    pub bytes: Vec<u8>,
    #[serde(skip)]
    decoded: OnceCell<Py<PyAny>>,
}

impl Item {
    pub fn new(encoded: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self { bytes: encoded.cast::<PyBytes>()?.as_bytes().into(), decoded: OnceCell::new() })
    }

    fn decode(&self, plugin: &Bound<PyAny>) -> PyResult<Py<PyAny>> {
        Ok(plugin.call_method1("decode", (PyBytes::new(plugin.py(), &self.bytes),))?.unbind())
    }
}

#[derive(Clone)]
pub struct Adapter {
    /// A `Checked`.
    plugin: Arc<Py<PyAny>>,
    kind: String,
    radius: f64,
    tolerance: Option<f64>,
    exception: Arc<Mutex<Exception>>,
}

/// The last exception of the plugin's.
#[derive(Default)]
struct Exception {
    raised: Option<PyErr>,
    /// Until it has been asked for, the plugin is not called, and accepts nothing.
    is_pending: bool,
}

/// The built-in kinds, and those of some plugins.
pub fn engine(plugins: Vec<Bound<PyAny>>) -> PyResult<Engine> {
    plugins.iter().try_fold(Engine::default(), |engine, plugin| {
        engine.with(Items(Adapter::new(plugin)?)).map_err(raise)
    })
}

impl Adapter {
    pub fn new(checked: &Bound<PyAny>) -> PyResult<Self> {
        Ok(Self {
            plugin: Arc::new(checked.clone().unbind()),
            kind: checked.getattr("kind")?.extract()?,
            radius: checked.getattr("radius")?.extract()?,
            tolerance: checked.getattr("tolerance")?.extract()?,
            exception: Arc::default(),
        })
    }

    /// The outcome of some work in which the plugin's own exception, if there was one, comes through as it is.
    pub fn outcome<T>(&self, outcome: PyResult<T>) -> PyResult<T> {
        outcome.map_err(|error| self.exception().raised.take().unwrap_or(error))
    }

    fn exception(&self) -> MutexGuard<'_, Exception> {
        self.exception.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn call<T>(&self, code: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> Option<T> {
        if self.exception().is_pending {
            return None;
        }
        let raised = |error| *self.exception() = Exception { raised: Some(error), is_pending: true };
        Python::attach(|py| code(self.plugin.bind(py))).map_err(raised).ok()
    }

    /// For a method that can fail.
    fn try_call<T: Default>(&self, code: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> Result<T> {
        let answer = self.call(code);
        self.take_fault().map(|()| answer.unwrap_or_default())
    }

    fn with<T>(&self, item: &Item, code: impl FnOnce(&Bound<PyAny>, &Py<PyAny>) -> PyResult<T>) -> Option<T> {
        self.call(|plugin| {
            let decoded = match item.decoded.get() {
                Some(decoded) => decoded,
                None => {
                    let decoded = item.decode(plugin)?;
                    item.decoded.get_or_init(|| decoded)
                }
            };
            code(plugin, decoded)
        })
    }
}

impl Plugin for Adapter {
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
        let accept =
            |kept| self.with(item, |plugin, item| plugin.call_method1("accept", (item, kept))?.extract());
        representative.as_ref().and_then(accept).unwrap_or(false)
    }

    fn error(&self, item: &Item, (representative, _): &Self::Representative) -> Option<f64> {
        self.with(item, |plugin, item| plugin.call_method1("link_error", (item, representative))?.extract())?
    }

    fn keep(&self, item: &Item) -> Self::Representative {
        // A copy of its own, in case the plugin has changed the one that it judged.
        (self.call(|plugin| item.decode(plugin)), item.bytes.len())
    }

    fn heap_bytes(&self, (_, bytes): &Self::Representative) -> usize {
        OBJECT_BYTES + bytes
    }
}

impl ItemPlugin for Adapter {
    fn kind(&self) -> &str {
        &self.kind
    }

    fn tolerance(&self) -> Option<f64> {
        self.tolerance
    }

    fn with_tolerance(&self, tolerance: f64) -> Self {
        let other = self.call(|plugin| Self::new(&plugin.call_method1("with_tolerance", (tolerance,))?));
        other.map_or(self.clone(), |other| Self { exception: self.exception.clone(), ..other })
    }

    fn parse_json(&self, json: &str) -> Result<Item> {
        let bytes =
            self.try_call(|plugin| Ok(Item::new(&plugin.call_method1("parse_json", (json,))?)?.bytes))?;
        Ok(Item { bytes, decoded: OnceCell::new() })
    }

    fn to_json(&self, item: &Item) -> Result<String> {
        self.try_call(|plugin| plugin.call_method1("to_json", (item.decode(plugin)?,))?.extract())
    }

    fn take_fault(&self) -> Result<()> {
        if !std::mem::take(&mut self.exception().is_pending) {
            return Ok(());
        }
        // The lock is never held while Python's is awaited.
        Python::attach(|_| Err(Error::Data(self.exception().raised.iter().map(PyErr::to_string).collect())))
    }
}

/// The length of the signatures is not known before the first, and chooses which of the two is used.
pub struct AnyIndex(GridIndex, HnswIndex);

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

    fn distance(&self, id: Id, signature: &[f64]) -> Option<f64> {
        self.0.distance(id, signature).or_else(|| self.1.distance(id, signature))
    }

    fn entry_bytes(&self, dimensions: usize) -> usize {
        if dimensions <= GRID_DIMENSIONS {
            self.0.entry_bytes(dimensions)
        } else {
            self.1.entry_bytes(dimensions)
        }
    }
}
