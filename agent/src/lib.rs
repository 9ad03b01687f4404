//! Semantic deduplication of time series and video.
//!
//! RippleStream rewrites near-duplicates into exact duplicates, within a limit that you set, and stores
//! them once. This crate is the whole library: it has the replication agent, the relay and the command, and it
//! exports what the crates below it do. The Python package calls it too.

pub mod agent;
#[cfg(feature = "cli")]
pub mod cli;
mod credentials;
mod pace;
#[cfg(feature = "placement")]
pub mod placement;
pub mod relay;
mod requests;
#[cfg(feature = "sql")]
pub mod sql;
pub mod units;

pub use requests::{Requests, request};
#[cfg(feature = "cluster")]
pub use ripplestream_cluster as cluster;
#[cfg(feature = "video")]
pub use ripplestream_engine::find;
pub use ripplestream_engine::writer::{claim_writer, default_writer, open_to_write};
pub use ripplestream_engine::{
    Engine, ExportOptions, IngestOptions, Planned, Pulling, Pushing, Reach, ReportOptions, Reported,
    Retention, SearchOptions, Stretch, TransferOptions, compact, export, ingest, ingest_planned, plan_ingest,
    pull, push, remove, report, similar, stats, tune, unusual,
};
pub use ripplestream_errors::{Error, ErrorKind, Result, Spelling, StoreError, without_secrets};
#[cfg(feature = "video")]
pub use ripplestream_footage as video;
pub use ripplestream_series as series;
pub use ripplestream_settings as settings;
pub use ripplestream_store::{
    Bookmark, Chain, Compacted, Exact, Follower, Observer, Problem, PruneOptions, Pruned, PullOptions,
    PushOptions, Repaired, Replica, Store, Stream, Transferred, Unreplicated, Verification,
};
pub use ripplestream_streams::search::{Like, Match, Matches, When};
pub use ripplestream_streams::{
    Exported, Figures, Merged, Mode, Stats, StreamStats, Total, items, shortfall, snapshot,
};
pub use similarity_core;
/// What a kind of stream that is no [`items::Items`] is written with.
pub use {ripplestream_store as store, ripplestream_streams as streams};

/// The guide's Rust code runs as a test.
#[cfg(doctest)]
#[doc = include_str!("../../docs/plugins.md")]
struct PluginGuide;

/// So does that of the page on models.
#[cfg(all(doctest, feature = "video"))]
#[doc = include_str!("../../docs/models.md")]
struct ModelGuide;
