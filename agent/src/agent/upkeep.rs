//! Compacting and pruning, so that the store stays small and quick to open.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ripplestream_errors::Result;
use ripplestream_series::Series;
use ripplestream_store::{PruneOptions, Replica, Store, Unreplicated};
use ripplestream_streams::Kind;
use tracing::{error, info, warn};

use super::Shared;
use super::shared::Until;

/// How many commits may pile up as files of their own, and about how many rows those may have.
const COMPACT_EVERY: RangeInclusive<u64> = 16..=256;
const PILED_ROWS: u64 = 1 << 19;
/// How many of its last files a series with times knows by their digests. It knows any older rows by comparing them.
const KEPT_INPUTS: usize = 256;
/// How many times the age is checked within `keep`, and the longest between two checks.
const CHECKS_PER_KEEP: u32 = 20;
const LONGEST_CHECK: Duration = Duration::from_secs(3600);
/// Shares of the quota. Past the first, the store is pruned to the second. If it stays past the first, the
/// agent is full. What is above is left for the log.
const HIGH: f64 = 0.9;
const LOW: f64 = 0.8;

#[derive(Default)]
pub(super) struct Upkeep {
    /// When old data was last pruned, and at which commit the store was last compacted.
    aged: Option<Instant>,
    compacted: Option<u64>,
    /// Whether the last pruning by age had to leave something.
    is_held_back: bool,
}

/// The number of a writer's last commit.
pub(super) fn commits(store: &Store, writer: &str) -> u64 {
    store.chains().find(|chain| chain.writer() == writer).map_or(0, |chain| chain.commits())
}

/// After how many commits a copy of a writer's chain is compacted again.
pub(super) fn compaction_period(store: &Store, writer: &str) -> u64 {
    let chain = store.chains().find(|chain| chain.writer() == writer);
    let last = chain.and_then(|chain| chain.commits_after(chain.commits().saturating_sub(1)).next()?.ok());
    // A segment that is large already gives no more cause to hurry.
    let rows = last.iter().flat_map(|commit| commit.segments()).map(|(_, segment)| segment.items.min(1024));
    (PILED_ROWS / rows.sum::<u64>().max(1)).clamp(*COMPACT_EVERY.start(), *COMPACT_EVERY.end())
}

/// The last quarter of the `period` is not coded again, since a consumer or a core may be about to read it.
pub(super) fn compact(shared: &Shared, store: &mut Store, period: u64) -> Result<()> {
    shared.config.engine.compact_but_for(period / 4, store, &Until(&shared.stop)).map(drop)
}

fn prune_options(shared: &Shared) -> PruneOptions {
    let mut options = PruneOptions::default();
    options.recoder = Some(Arc::new(shared.config.engine.clone()));
    options
}

/// What may go that the core lacks, short of rows and frames.
fn spare(shared: &Shared) -> Unreplicated {
    match shared.config.discard {
        Unreplicated::Nothing => Unreplicated::Nothing,
        _ => Unreplicated::Exact,
    }
}

/// The name of the only replica that is worth stopping for. Another may be a stick that was pushed to once.
fn core(shared: &Shared) -> Option<String> {
    Some(Replica::open(shared.config.push.as_ref()?).ok()?.name().to_owned())
}

impl Upkeep {
    pub fn run(&mut self, shared: &Shared, store: &mut Store) -> Result<()> {
        if shared.stop.is_raised() {
            return Ok(());
        }
        let spare = spare(shared);
        if shared.has_no_space.swap(false, Relaxed) {
            // Another program may be to blame, so this never costs rows or frames that the core lacks.
            let mut options = prune_options(shared);
            (options.max_bytes, options.discard) = (Some((LOW * store.bytes()? as f64) as u64), spare);
            (options.trusts_absent, options.only_replica) = (true, core(shared));
            // Keeping what later commits need takes room too. Without any, all that the core has must go.
            let pruned = store.prune(&options, &Until(&shared.stop)).or_else(|_| {
                options.older_than = Some(Duration::ZERO);
                store.prune(&options, &Until(&shared.stop))
            });
            if pruned?.bytes_freed > 0 {
                warn!("the disk is full before the quota; pruned data that the core has");
            }
        }
        self.make_room(shared, store)?;
        let is_due = |keep: &Duration| {
            self.aged.is_none_or(|then| then.elapsed() > (*keep / CHECKS_PER_KEEP).min(LONGEST_CHECK))
        };
        if let Some(keep) = shared.config.keep.filter(is_due) {
            self.aged = Some(Instant::now());
            let mut options = prune_options(shared);
            (options.older_than, options.discard) = (Some(keep), spare);
            let held_back = store.prune(&options, &Until(&shared.stop))?.held_back;
            if let Some(reason) = held_back.first().filter(|_| !self.is_held_back) {
                warn!(reason, "keeping data past its age");
            }
            self.is_held_back = !held_back.is_empty();
        }
        let commits = commits(store, &shared.config.writer);
        let period = compaction_period(store, &shared.config.writer);
        // The core's folder may be slow, and commits must not wait for it.
        if self.compacted.is_none_or(|last| commits >= last + period)
            && let Ok(_turn) = shared.compacting.try_lock()
        {
            compact(shared, store, period)?;
            store.forget_inputs(KEPT_INPUTS, |stream| Series.holds(stream) && stream.seconds(0).is_some())?;
            self.compacted = Some(commits);
        }
        Ok(())
    }

    /// Prunes if the quota is near, and says whether the agent is full.
    pub fn make_room(&mut self, shared: &Shared, store: &mut Store) -> Result<()> {
        let (quota, waiting) = (shared.config.quota, shared.recording_bytes());
        let [high, low] = [HIGH, LOW].map(|share| (share * quota as f64) as u64);
        let mut bytes = store.bytes()? + waiting;
        let mut options = prune_options(shared);
        options.max_bytes = Some(low.saturating_sub(waiting));
        options.trusts_absent = true;
        let may_drop = Some(shared.config.discard).filter(|discard| *discard == Unreplicated::All);
        let mut held_back = Vec::new();
        for discard in [spare(shared)].into_iter().chain(may_drop) {
            if bytes > high {
                (options.discard, options.only_replica) = (discard, core(shared));
                let pruned = store.prune(&options, &Until(&shared.stop))?;
                (bytes, held_back) = (pruned.bytes + waiting, pruned.held_back);
                match (pruned.commits, discard) {
                    (0, _) => {}
                    (commits, Unreplicated::All) => {
                        warn!(commits, "at the quota; dropped data that the core lacks")
                    }
                    (commits, _) => {
                        info!(commits, bytes_freed = pruned.bytes_freed, "pruned data that the core has")
                    }
                }
            }
        }
        shared.kept_bytes.store(bytes, Relaxed);
        match (shared.is_full.swap(bytes > high, Relaxed), bytes > high) {
            (false, true) => {
                let until = match held_back.first() {
                    Some(reason) if reason.contains("exact layer") => {
                        r#"`push --exact` has sent the exact layer, or `when_full` is "drop-exact""#
                    }
                    Some(reason) if reason.starts_with("the consumer") => {
                        "the consumer catches up, or `prune --forget` is given its name"
                    }
                    Some(_) if shared.config.push.is_some() => "the core catches up",
                    _ => "`quota` is raised",
                };
                error!(
                    bytes,
                    quota,
                    reason = held_back.first(),
                    "at the quota, with nothing more that may be dropped; not acknowledging until {until}"
                );
            }
            (true, false) => info!(bytes, quota, "there is room again"),
            _ => {}
        }
        Ok(())
    }
}
