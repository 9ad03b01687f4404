//! Keeping room on the disk for the commit of whatever has been acknowledged.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use ripplestream_errors::{At, Result};
use tracing::{error, info};

/// A commit may take this many times the bytes of its messages, with their exact layer and new streams' columns.
const COMMIT_FACTOR: u64 = 3;
/// A share of the disk is left besides, within these limits, for indexes and pruning.
const SLACK_DIVISOR: u64 = 64;
const LEAST_SLACK: u64 = 64 << 10;
const MOST_SLACK: u64 = 16 << 20;
/// A disk that has no room for a batch of this size is full.
pub(super) const LEAST_BATCH: u64 = 16 << 10;

/// How many more bytes the log in this folder may take, while these wait for their commit.
pub(super) fn for_log(folder: &Path, waiting: u64) -> Result<u64> {
    let disk = rustix::fs::statvfs(folder).map_err(std::io::Error::from).at(folder)?;
    // Some file systems state no size.
    if disk.f_blocks == 0 {
        return Ok(u64::MAX);
    }
    let slack = (disk.f_blocks.saturating_mul(disk.f_frsize) / SLACK_DIVISOR).clamp(LEAST_SLACK, MOST_SLACK);
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    Ok(free.saturating_sub(slack + COMMIT_FACTOR * waiting) / (1 + COMMIT_FACTOR))
}

/// Whether the disk itself is full, whatever the quota.
#[derive(Default)]
pub(super) struct Room {
    /// The size of the batch that was last turned away, until there is room for one like it.
    wanted: AtomicU64,
    is_full: AtomicBool,
}

impl Room {
    pub fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    pub fn want(&self, bytes: u64) {
        self.wanted.fetch_max(bytes, Relaxed);
    }

    pub fn is_wanted(&self) -> bool {
        self.wanted.load(Relaxed) > 0
    }

    /// Whether a batch would be turned away even if nothing waited for its commit.
    pub fn is_short(&self, folder: &Path) -> bool {
        for_log(folder, 0).is_ok_and(|room| room < self.wanted.load(Relaxed).max(LEAST_BATCH))
    }

    /// The keeper says this once it has done what it can.
    pub fn set_full(&self, is_full: bool) {
        if !is_full {
            self.wanted.store(0, Relaxed);
        }
        match (self.is_full.swap(is_full, Relaxed), is_full) {
            (false, true) => error!("the disk is full; not acknowledging until there is room"),
            (true, false) => info!("there is room on the disk again"),
            _ => {}
        }
    }
}
