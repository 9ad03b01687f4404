//! The time-series plugin of RippleStream: streamlets, bounded coding and tables.
//!
//! - [`dedup_series`] rewrites an array in memory, by way of [`StreamletPlugin`].
//! - [`block`] turns Arrow rows into the records of a store and back, within each column's [`Bound`].
//! - [`table`] reads and writes the files that people have.
//! - [`repeats`] finds the rows of a table that a stream holds already.
//! - [`summary`] keeps exact totals beside values that are not exact.
//!
//! The `ripplestream` crate puts these together with a store.

mod balance;
pub mod block;
mod bound;
mod change;
mod coding;
mod column_type;
mod dedup;
mod error;
mod plugin;
pub mod repeats;
mod rule;
pub mod schema;
pub mod search;
pub mod summary;
pub mod table;
mod transform;

pub use balance::Balance;
pub use bound::{Bound, Bounds};
pub use change::Change;
pub use dedup::{DedupOptions, Deduplicated, dedup_series, dedup_series_with};
pub use error::{Error, Result};
pub use plugin::{MAX_WINDOW, StreamletPlugin, Streamlets};
pub use rule::Value;
pub use transform::Transform;

/// The most columns that a series may have.
pub const MAX_COLUMNS: usize = 4096;
/// The most bytes that one line of a text table may have.
pub const MAX_LINE_BYTES: usize = 1 << 20;
