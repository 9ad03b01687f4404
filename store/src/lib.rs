//! The on-disk format of RippleStream: records, commits, replication and retention.
//!
//! A [`Store`] is a directory in which each writer owns a [`Chain`] of commits. A commit adds opaque
//! [`Record`]s, and [`Segment`]s that give runs of a record's items to a [`Stream`]. Files never change
//! once they have their names, so a [`Replica`] needs only those that it lacks. `docs/formats/store.md`
//! specifies the bytes.
//!
//! ```
//! use ripplestream_store::{Segment, Store};
//!
//! # let directory = tempfile::tempdir()?;
//! let mut store = Store::open_as(directory.path(), "edge")?;
//! let mut transaction = store.begin()?;
//! let stream = transaction.open_stream("greetings", "text")?;
//! let record = transaction.put(0, b"hello", &[], &[])?;
//! transaction.append(stream, Segment::whole(record, 1))?;
//! transaction.commit()?;
//!
//! let stream = Store::open(directory.path())?.stream("edge/greetings")?;
//! for segment in stream.track(0) {
//!     assert_eq!(stream.chain().read(segment?.record)?, b"hello");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bookmark;
mod chain;
mod commit;
mod disk;
mod error;
mod files;
mod folder;
mod folds;
mod follow;
mod forgetting;
mod head;
mod history;
mod holes;
mod listing;
mod load;
mod model;
mod observer;
mod outbox;
mod recall;
mod repair;
mod replica;
mod shelf;
mod store;
mod stream;
mod tidy;
mod transaction;
mod verify;

pub use bookmark::Bookmark;
pub use chain::Chain;
pub use commit::Commit;
pub use disk::{Disk, resolve};
pub use error::{Error, Problem, Result};
pub use folder::check_writer;
pub use folds::{Place, Portion};
pub use follow::Follower;
pub use model::{Input, Layer, Record, RecordId, Segment, StreamId};
pub use observer::Observer;
pub use repair::Repaired;
pub use replica::{Exact, PullOptions, PushOptions, Replica, Transferred};
pub use store::Store;
pub use stream::{Stream, check_stream};
pub use tidy::{Compacted, FoldDraft, PruneOptions, Pruned, Recoder, Redactor, Remains, Unreplicated};
pub use transaction::{Committed, Transaction};
pub use verify::Verification;

/// The version of the format that this library writes, and the newest that it reads.
pub const FORMAT_VERSION: u8 = 2;
/// The track whose items replace or delete earlier ones, in a stream of any kind. Followers are told of them, and a
/// [purge](Store::purge) has the kind take out what they hide.
pub const CORRECTIONS: u8 = 3;
/// The most bytes that one record may hold.
pub const MAX_RECORD_BYTES: usize = 1 << 30;
