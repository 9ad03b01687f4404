//! An ingest in two steps, so that several writers can share it.

use std::path::{self, Path};

use ripplestream_errors::{At, Error, Result};
use ripplestream_store::{Observer, Store};
use ripplestream_streams::Stats;
use ripplestream_streams::inputs::{Feed, is_pipe};
use serde::{Deserialize, Serialize};

use crate::{Engine, IngestOptions};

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

impl Engine {
    /// Finds the streams that [`ingest`](Self::ingest) would write, and writes none.
    pub fn plan_ingest(
        &self,
        store: &Store,
        inputs: &[impl AsRef<Path>],
        options: &IngestOptions,
        observer: &dyn Observer,
    ) -> Result<Vec<Planned>> {
        let mut feeds = self.feeds(store, inputs, options, observer)?;
        for source in feeds.iter_mut().flat_map(|feed| &mut feed.sources) {
            if is_pipe(&source.path)? {
                return Err(Error::Usage(format!(
                    "{} is a pipe, which other processes cannot read",
                    source.path.display()
                )));
            }
            for path in source.members.iter_mut().flatten().chain([&mut source.path]) {
                *path = path::absolute(&*path).at(path)?;
            }
        }
        Ok(feeds.into_iter().map(Planned).collect())
    }

    /// Appends some of the streams of a plan, in one commit.
    pub fn ingest_planned(
        &self,
        store: &mut Store,
        streams: Vec<Planned>,
        options: &IngestOptions,
        observer: &dyn Observer,
    ) -> Result<Stats> {
        let feeds: Vec<Feed> = streams.into_iter().map(|planned| planned.0).collect();
        self.ingest_feeds(store, &feeds, options, observer)
    }
}
