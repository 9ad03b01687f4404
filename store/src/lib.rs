//! The on-disk format of RippleStream: records, commits and verification.
//!
//! A [`Store`] is a directory in which each writer owns a [`Chain`] of commits. A commit adds opaque
//! [`Record`]s, and [`Segment`]s that give runs of a record's items to a [`Stream`]. Files never change
//! once they have their names, so any tool that copies files can replicate a store. `docs/format.md`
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
//! assert_eq!(stream.chain().read(stream.segments()[0].record)?, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod chain;
mod commit;
mod disk;
mod error;
mod layout;
mod load;
mod model;
mod pack;
mod store;
mod stream;
mod transaction;
mod verify;

pub use chain::Chain;
pub use error::{Error, Result};
pub use model::{Input, Problem, Record, RecordId, Segment, StreamId};
pub use store::Store;
pub use stream::Stream;
pub use transaction::{Committed, Transaction};
pub use verify::Verification;

/// The version of the format that this library writes, and the newest that it reads.
pub const FORMAT_VERSION: u8 = 1;
/// The most bytes that one record may hold.
pub const MAX_RECORD_BYTES: usize = 1 << 30;
