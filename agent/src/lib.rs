//! Semantic deduplication of time series and video.
//!
//! RippleStream rewrites near-duplicates into exact duplicates, within a limit that you set, and stores
//! them once. This crate puts reading, deciding and writing together; the `ripplestream` command and the
//! Python package both call it.

pub mod agent;
pub mod cli;
mod deviation;
mod error;
mod exact;
mod export;
mod ingest;
mod inputs;
pub mod items;
mod message;
mod origins;
mod output;
mod pace;
pub mod placement;
mod planned;
pub mod relay;
mod removal;
mod report;
mod requests;
mod secrets;
pub mod series;
mod shortfall;
pub mod snapshot;
mod stats;
mod tally;
pub mod tune;
pub mod units;
#[cfg(feature = "video")]
pub mod video;
mod write;
mod writer;

pub use error::{Error, Result};
pub use exact::{Stretch, pull, push};
pub use export::{ExportOptions, Exported, export};
pub use ingest::{IngestOptions, ingest};
pub use planned::{Planned, ingest_planned, plan_ingest};
pub use removal::{Reach, compact, remove};
pub use report::{ReportOptions, Reported, report};
pub use requests::{Requests, request};
#[cfg(feature = "cluster")]
pub use ripplestream_cluster as cluster;
pub use ripplestream_store::{
    Bookmark, Chain, Compacted, Error as StoreError, Exact, Follower, Observer, Problem, PruneOptions,
    Pruned, PullOptions, PushOptions, Repaired, Replica, Store, Stream, Transferred, Unreplicated,
    Verification,
};
pub use secrets::without_secrets;
pub use shortfall::shortfall;
pub use similarity_core;
pub use stats::{Figures, Stats, StreamStats, stats};
pub use write::Mode;
pub use writer::{claim_writer, default_writer, open_to_write};
