//! One call for each of the engine's methods, for a program that has no kinds of its own.

use std::path::Path;

use ripplestream_errors::Result;
use ripplestream_store::{Compacted, Observer, PullOptions, PushOptions, Replica, Store, Transferred};
use ripplestream_streams::search::{Like, Matches};
use ripplestream_streams::{Exported, Stats};

use crate::{
    Engine, ExportOptions, IngestOptions, Planned, Reach, ReportOptions, Reported, SearchOptions, Stretch,
};

/// [`Engine::ingest`], with the built-in kinds.
pub fn ingest(
    store: &mut Store,
    inputs: &[impl AsRef<Path>],
    options: &IngestOptions,
    observer: &dyn Observer,
) -> Result<Stats> {
    Engine::default().ingest(store, inputs, options, observer)
}

/// [`Engine::plan_ingest`], with the built-in kinds.
pub fn plan_ingest(
    store: &Store,
    inputs: &[impl AsRef<Path>],
    options: &IngestOptions,
    observer: &dyn Observer,
) -> Result<Vec<Planned>> {
    Engine::default().plan_ingest(store, inputs, options, observer)
}

/// [`Engine::ingest_planned`], with the built-in kinds.
pub fn ingest_planned(
    store: &mut Store,
    streams: Vec<Planned>,
    options: &IngestOptions,
    observer: &dyn Observer,
) -> Result<Stats> {
    Engine::default().ingest_planned(store, streams, options, observer)
}

/// [`Engine::export`], with the built-in kinds.
pub fn export(
    store: &Store,
    stream: &str,
    output: impl AsRef<Path>,
    options: &ExportOptions,
    observer: &dyn Observer,
) -> Result<Exported> {
    Engine::default().export(store, stream, output, options, observer)
}

/// [`Engine::similar`], with the built-in kinds.
pub fn similar(
    store: &Store,
    streams: &str,
    like: &Like,
    options: &SearchOptions,
    observer: &dyn Observer,
) -> Result<Matches> {
    Engine::default().similar(store, streams, like, options, observer)
}

/// [`Engine::unusual`], with the built-in kinds.
pub fn unusual(
    store: &Store,
    streams: &str,
    window: usize,
    options: &SearchOptions,
    observer: &dyn Observer,
) -> Result<Matches> {
    Engine::default().unusual(store, streams, window, options, observer)
}

/// [`Engine::stats`], with the built-in kinds.
pub fn stats(store: &Store) -> Result<Stats> {
    Engine::default().stats(store)
}

/// [`Engine::report`], with the built-in kinds.
pub fn report(
    store: &Store,
    output: impl AsRef<Path>,
    options: &ReportOptions,
    observer: &dyn Observer,
) -> Result<Reported> {
    Engine::default().report(store, output, options, observer)
}

/// [`Engine::push`], with the built-in kinds.
pub fn push(
    store: &Store,
    replica: &mut Replica,
    options: &PushOptions,
    exact: Option<&Stretch>,
    observer: &dyn Observer,
) -> Result<Transferred> {
    Engine::default().push(store, replica, options, exact, observer)
}

/// [`Engine::pull`], with the built-in kinds.
pub fn pull(
    replica: &mut Replica,
    store: &mut Store,
    options: &PullOptions,
    exact: Option<&Stretch>,
    observer: &dyn Observer,
) -> Result<Transferred> {
    Engine::default().pull(replica, store, options, exact, observer)
}

/// [`Engine::remove`], with the built-in kinds.
pub fn remove(store: &mut Store, stream: &str, reach: Reach, observer: &dyn Observer) -> Result<u64> {
    Engine::default().remove(store, stream, reach, observer)
}

/// [`Engine::compact`], with the built-in kinds.
pub fn compact(store: &mut Store, observer: &dyn Observer) -> Result<Compacted> {
    Engine::default().compact(store, observer)
}
