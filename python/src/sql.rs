//! Queries in SQL.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use ripplestream::sql::{self, Options, Parameter, Query};
use ripplestream::{Error, Observer};

use crate::arrow::{self, Batches};
use crate::error::raise;
use crate::options::read;
use crate::store::Store;
use crate::work;

/// The streams of a store or a replica, as they were when it was made.
#[pyclass(frozen)]
pub struct Catalog(sql::Catalog);

#[pymethods]
impl Catalog {
    #[staticmethod]
    fn of_store(py: Python, store: &Store) -> PyResult<Self> {
        py.detach(|| store.read(|store| Ok(Self(sql::Catalog::of(store))))).map_err(raise)
    }

    /// Also returns the notices.
    #[staticmethod]
    fn of_replica(py: Python, location: PathBuf) -> PyResult<(Self, Vec<String>)> {
        work::run(py, |observer| Ok(Self(sql::Catalog::of_replica(&mut sql::open(&location)?, observer)?)))
    }

    /// Starts a query. The `parameters` are the columns of a table with one row. Also returns the notices.
    fn run(
        &self,
        text: &str,
        parameters: &Bound<PyAny>,
        keywords: &Bound<PyDict>,
    ) -> PyResult<(Answer, Vec<String>)> {
        let (options, mut values) = (read::<Options>(keywords)?, Vec::new());
        for rows in arrow::import(parameters)? {
            for column in rows.map_err(raise)?.columns() {
                values.push(
                    Parameter::try_from_array(column, 0).map_err(|it| raise(Error::Usage(it.to_string())))?,
                );
            }
        }
        work::run(keywords.py(), |observer| {
            let query = values.into_iter().fold(Query::new(text)?, Query::bind);
            Ok(Answer(query.run(&self.0, &options, observer)?.into()))
        })
    }
}

#[pyclass(frozen)]
pub struct Answer(Mutex<sql::Answer>);

#[pymethods]
impl Answer {
    /// The next batches, up to so many, and the notices. There are none after the last.
    fn take(&self, py: Python, most: usize) -> PyResult<(Batches, Vec<String>)> {
        let take = |observer: &dyn Observer| {
            let mut answer = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let schema = answer.schema();
            let batches = std::iter::from_fn(|| answer.next_batch(observer).transpose()).take(most);
            Ok(Batches { schema, batches: batches.collect::<ripplestream::Result<_>>()? })
        };
        work::run(py, take)
    }
}
