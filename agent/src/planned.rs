//! An ingest in two steps, so that several writers can share it.

use std::path::{self, Path};

use serde::{Deserialize, Serialize};

use crate::error::At;
use crate::ingest::{find_feeds, ingest_feeds};
use crate::inputs::{Feed, Kind};
use crate::{Error, IngestOptions, Observer, Result, Stats, Store};

/// The inputs of one stream. It can be sent to any process that has the same files at the same paths.
#[derive(Debug, Serialize, Deserialize)]
pub struct Planned(Feed);

impl Planned {
    /// The stream's name.
    pub fn stream(&self) -> &str {
        &self.0.stream
    }

    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }
}

/// Finds the streams that [`ingest`](crate::ingest()) would write, and writes none.
pub fn plan_ingest(
    store: &Store,
    inputs: &[impl AsRef<Path>],
    options: &IngestOptions,
    observer: &dyn Observer,
) -> Result<Vec<Planned>> {
    let mut feeds =
        find_feeds(store, &inputs.iter().map(AsRef::as_ref).collect::<Vec<_>>(), options, observer)?;
    for source in feeds.iter_mut().flat_map(|feed| &mut feed.sources) {
        if source.path == Path::new("-") || !(source.path.is_file() || source.path.is_dir()) {
            return Err(Error::Usage(format!(
                "{} is a pipe, which other processes cannot read",
                source.path.display()
            )));
        }
        let frames = if let Kind::Frames(files) = &mut source.kind { &mut files[..] } else { &mut [] };
        for path in frames.iter_mut().chain([&mut source.path]) {
            *path = path::absolute(&*path).at(path)?;
        }
    }
    Ok(feeds.into_iter().map(Planned).collect())
}

/// Appends some of the streams of a plan, in one commit.
pub fn ingest_planned(
    store: &mut Store,
    streams: Vec<Planned>,
    options: &IngestOptions,
    observer: &dyn Observer,
) -> Result<Stats> {
    ingest_feeds(store, streams.into_iter().map(|planned| planned.0).collect(), options, None, observer)
}
