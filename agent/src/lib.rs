//! Semantic deduplication of time series and video.
//!
//! RippleStream rewrites near-duplicates into exact duplicates, within a limit that you set, and stores
//! them once. This crate puts reading, deciding and writing together; the `ripplestream` command and the
//! Python package both call it.

pub mod cli;
mod error;
mod export;
mod ingest;
mod inputs;
pub mod items;
mod observer;
mod output;
pub mod series;
mod stats;
mod tally;
#[cfg(feature = "video")]
pub mod video;
mod write;

pub use error::{Error, Result};
pub use export::{ExportOptions, Exported, export};
pub use ingest::{IngestOptions, ingest};
pub use observer::Observer;
pub use ripplestream_store::{Error as StoreError, Problem, Store, Stream, Verification};
pub use similarity_core;
pub use stats::{Figures, Stats, StreamStats, stats};
pub use write::{Mode, default_writer};
