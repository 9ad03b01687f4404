//! Replication, the exact layer, snapshots and retention, through the command and against real servers.

#![allow(clippy::unwrap_used)]

mod bucket;
#[path = "../common/mod.rs"]
mod common;
mod crashes;
#[path = "../../../store/tests/store/disk.rs"]
#[allow(dead_code, reason = "the store's own tests use the rest")]
mod disk;
mod exact;
mod folding;
mod frozen;
mod healing;
mod minio;
#[path = "../common/plugin.rs"]
mod plugin;
mod remnants;
mod removal;
mod retention;
mod snapshots;
mod streaming;
mod support;
