//! A folder as a stream, such as a broker's log: each item is a snapshot, and only new chunks are stored.
//!
//! ```
//! use ripplestream::{Store, snapshot};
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

/// The kind of a stream of snapshots.
pub(crate) const KIND: &str = "files";
