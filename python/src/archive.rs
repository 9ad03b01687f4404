//! An ingest that is planned in one process and done in others, for Dask. A feed crosses as JSON.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use ripplestream::{Engine, Error, Planned, Stats};
use serde::Deserialize;

use crate::options::read;
use crate::scan::unreadable;
use crate::store::Store;
use crate::work::{self, stats_json};

/// Each stream's name, the size of its inputs and its feed; and the notices.
type Listing = (Vec<(String, u64, String)>, Vec<String>);

#[pyfunction]
pub fn claim_writer(store: PathBuf) -> String {
    ripplestream::claim_writer(store)
}

#[pyfunction]
pub fn plan_ingest(store: PathBuf, inputs: Vec<PathBuf>, keywords: &Bound<PyDict>) -> PyResult<Listing> {
    let options = read(keywords)?;
    let describe = |feed: Planned| {
        let unsendable = |error| Error::Data(format!("stream {:?}: {error}", feed.stream()));
        Ok((feed.stream().into(), feed.bytes(), serde_json::to_string(&feed).map_err(unsendable)?))
    };
    work::run(keywords.py(), |observer| {
        let store = ripplestream::Store::create(store)?;
        ripplestream::plan_ingest(&store, &inputs, &options, observer)?.into_iter().map(describe).collect()
    })
}

#[pyfunction]
pub fn ingest_planned(store: &Store, feeds: Vec<String>, keywords: &Bound<PyDict>) -> PyResult<String> {
    let feeds =
        feeds.iter().map(|feed| serde_json::from_str(feed).map_err(unreadable)).collect::<PyResult<_>>()?;
    let options = read(keywords)?;
    store.write(keywords.py(), |store, observer| {
        ripplestream::ingest_planned(store, feeds, &options, observer)
    })
}

/// The figures of several writes as those of one.
#[pyfunction]
pub fn sum_stats(replies: Vec<String>, mut notices: Vec<String>) -> PyResult<String> {
    #[derive(Deserialize)]
    struct Reply {
        figures: Stats,
        notices: Vec<String>,
    }
    let mut parts = Vec::new();
    for reply in replies {
        let reply: Reply = serde_json::from_str(&reply).map_err(unreadable)?;
        parts.push(reply.figures);
        notices.extend(reply.notices);
    }
    Ok(stats_json((Engine::default().kinds().name_items(parts.into_iter().sum()), notices)))
}
