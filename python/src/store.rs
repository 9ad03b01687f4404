//! An open store, and what is done with streams of any kind.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError, TryLockError};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use ripplestream::{Error, Observer, Reach, Result, Stats};

use crate::error::raise;
use crate::options::read;
use crate::plugin::engine;
use crate::work::{self, Caller, stats_json};

thread_local! {
    /// The stores that are reading Python's iterators on this thread.
    static PULLING: RefCell<Vec<*const Store>> = const { RefCell::new(Vec::new()) };
}

#[pyclass(frozen)]
pub struct Store {
    #[pyo3(get)]
    pub path: PathBuf,
    /// `None` once it is closed.
    open: Mutex<Option<ripplestream::Store>>,
    /// The shortfalls that the caller has been warned of.
    told: Mutex<HashSet<String>>,
}

impl Store {
    /// Runs a write, after any that other threads have under way, and returns its figures.
    pub fn write(
        &self,
        py: Python,
        write: impl FnOnce(&mut ripplestream::Store, &dyn Observer) -> Result<Stats> + Send,
    ) -> PyResult<String> {
        self.change(py, write).map(stats_json)
    }

    /// As [`write`](Self::write), for any change. Also returns its notices.
    pub fn change<T: Send>(
        &self,
        py: Python,
        change: impl FnOnce(&mut ripplestream::Store, &dyn Observer) -> Result<T> + Send,
    ) -> PyResult<(T, Vec<String>)> {
        self.refuse_nesting()?;
        let writable = |store: &mut ripplestream::Store, observer: &dyn Observer| match store.writer() {
            Some(_) => change(store, observer),
            None => Err(ripplestream::StoreError::ReadOnly.into()),
        };
        work::run(py, |observer| self.with(|store| writable(store, observer)))
    }

    /// As [`write`](Self::write), for one that reads Python's iterators.
    pub fn write_here(
        &self,
        py: Python,
        write: impl FnOnce(&mut ripplestream::Store, &Caller) -> Result<Stats> + Send,
    ) -> PyResult<String> {
        self.refuse_nesting()?;
        PULLING.with_borrow_mut(|stores| stores.push(self));
        let written = work::run_here(py, |caller| self.with(|store| write(store, caller)));
        PULLING.with_borrow_mut(Vec::pop);
        written.map(stats_json)
    }

    /// An iterator that changed the store which is reading it would wait for itself.
    fn refuse_nesting(&self) -> PyResult<()> {
        if PULLING.with_borrow(|stores| stores.contains(&std::ptr::from_ref(self))) {
            return Err(raise(Error::Usage(
                "a store cannot be changed by the frames or items that it is writing".into(),
            )));
        }
        Ok(())
    }

    /// Looks at the newest commits. It does not wait for a write, which may be reading from this store.
    pub fn read<T>(&self, read: impl FnOnce(&ripplestream::Store) -> Result<T>) -> Result<T> {
        let mut open = match self.open.try_lock() {
            Ok(open) => open,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return read(&ripplestream::Store::open(&self.path)?),
        };
        let store = open.as_mut().ok_or_else(closed)?;
        store.refresh()?;
        read(store)
    }

    fn with<T>(&self, change: impl FnOnce(&mut ripplestream::Store) -> Result<T>) -> Result<T> {
        change(self.open.lock().unwrap_or_else(PoisonError::into_inner).as_mut().ok_or_else(closed)?)
    }
}

fn closed() -> Error {
    Error::Usage("the store is closed".into())
}

#[pymethods]
impl Store {
    #[new]
    fn new(py: Python, path: PathBuf, is_writable: bool, writer: Option<String>) -> PyResult<Self> {
        let open = || {
            if is_writable {
                ripplestream::open_to_write(&path, writer.as_deref())
            } else {
                Ok(ripplestream::Store::open(&path)?)
            }
        };
        let store = py.detach(open).map_err(raise)?;
        Ok(Self { path: store.path().into(), open: Mutex::new(Some(store)), told: Mutex::default() })
    }

    fn close(&self, py: Python) -> PyResult<()> {
        self.refuse_nesting()?;
        py.detach(|| drop(self.open.lock().unwrap_or_else(PoisonError::into_inner).take()));
        Ok(())
    }

    /// What readers do not get, as of the last read, unless that has been said before.
    fn new_shortfalls(&self) -> Vec<String> {
        let Ok(open) = self.open.try_lock() else { return Vec::new() };
        let mut told = self.told.lock().unwrap_or_else(PoisonError::into_inner);
        let all = open.iter().flat_map(ripplestream::Store::chains).filter_map(ripplestream::shortfall);
        all.filter(|shortfall| told.insert(shortfall.clone())).collect()
    }

    fn streams(&self, py: Python) -> PyResult<Vec<String>> {
        py.detach(|| self.read(|store| Ok(store.streams().map(|stream| store.short_name(&stream)).collect())))
            .map_err(raise)
    }

    fn stats(&self, py: Python) -> PyResult<String> {
        work::run(py, |_| self.read(ripplestream::stats)).map(stats_json)
    }

    fn verify(&self, py: Python) -> PyResult<Vec<String>> {
        let verify = |observer: &dyn Observer| self.read(|store| Ok(store.verify(observer)?));
        Ok(work::run(py, verify)?.0.problems.iter().map(ToString::to_string).collect())
    }

    /// Returns its notices.
    fn repair(&self, py: Python) -> PyResult<Vec<String>> {
        Ok(self.change(py, |store, observer| Ok(store.repair(observer)?))?.1)
    }

    fn remove(&self, py: Python, stream: &str, everywhere: bool) -> PyResult<(u64, Vec<String>)> {
        let reach = if everywhere { Reach::Everywhere } else { Reach::Here };
        self.change(py, |store, observer| ripplestream::remove(store, stream, reach, observer))
    }

    fn ingest(
        &self,
        inputs: Vec<PathBuf>,
        plugins: Vec<Bound<PyAny>>,
        keywords: &Bound<PyDict>,
    ) -> PyResult<String> {
        let engine = engine(plugins)?;
        let options = read(keywords)?;
        self.write(keywords.py(), |store, observer| engine.ingest(store, &inputs, &options, observer))
    }

    fn export(
        &self,
        stream: &str,
        output: PathBuf,
        plugins: Vec<Bound<PyAny>>,
        keywords: &Bound<PyDict>,
    ) -> PyResult<(u64, Vec<String>)> {
        let engine = engine(plugins)?;
        let options = read(keywords)?;
        work::run(keywords.py(), |observer| {
            self.read(|store| Ok(engine.export(store, stream, output, &options, observer)?.items))
        })
    }

    fn report(
        &self,
        output: PathBuf,
        plugins: Vec<Bound<PyAny>>,
        keywords: &Bound<PyDict>,
    ) -> PyResult<Vec<String>> {
        let engine = engine(plugins)?;
        let options = read(keywords)?;
        let report =
            |observer: &dyn Observer| self.read(|store| engine.report(store, output, &options, observer));
        Ok(work::run(keywords.py(), report)?.1)
    }
}
