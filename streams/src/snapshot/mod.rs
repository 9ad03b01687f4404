//! A folder as a stream, such as a broker's log: each item is a snapshot, and only new chunks are stored.
//!
//! ```
//! use ripplestream_store::Store;
//! use ripplestream_streams::snapshot;
//!
//! # let folder = tempfile::tempdir()?;
//! # let [edge, logs, copy] = ["edge", "logs", "copy"].map(|name| folder.path().join(name));
//! # std::fs::create_dir(&logs)?;
//! std::fs::write(logs.join("1.log"), "first message")?;
//! let mut store = Store::open_as(edge, "edge")?;
//! snapshot::take(&mut store, "broker", &logs, &snapshot::Options::default(), &())?;
//!
//! snapshot::restore(&store, "broker", &copy, &snapshot::RestoreOptions::default(), &())?;
//! assert_eq!(std::fs::read(copy.join("1.log"))?, b"first message");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod chunks;
mod manifest;
mod restore;
mod take;

pub use restore::{RestoreOptions, Restored, restore};
pub use take::{Options, take};

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Observer, Stream};

use crate::{Export, Exported, Kind, Nouns};

const KIND: &str = "files";
const NOUNS: Nouns = Nouns { item: "snapshot", unit: "chunk" };

/// The kind of a stream of snapshots.
pub struct Snapshots;

impl Kind for Snapshots {
    fn name(&self) -> &str {
        KIND
    }

    fn nouns(&self) -> Nouns {
        NOUNS
    }

    fn export(&self, stream: Stream, _: &Export, _: &dyn Observer) -> Result<Exported> {
        Err(Error::Usage(format!("{:?} holds snapshots of a folder; use restore", stream.name())))
    }
}
