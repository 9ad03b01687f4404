//! Finding damage at the edge and at the core, and repairing each from the other.
//!
//! A thread of its own reads both copies through now and then. The edge's is changed only by the keeper.

use std::sync::atomic::Ordering::Relaxed;

use ripplestream_errors::{Error, Result, StoreError};
use ripplestream_store::{PullOptions, Repaired, Replica, Store};
use tracing::{error, info, warn};

use super::Shared;
use super::config::Setup;
use super::metrics::{BYTES_OUT, DAMAGED, REPAIRED};
use super::shared::Until;
use super::signal::{Retry, Signal};
use crate::pace::Pace;

const EDGE: &str = "edge";
const CORE: &str = "core";

/// A way to the core, for one thread. Whoever uses it tries again in its own time.
pub(super) fn core_of(config: &Setup) -> Result<Option<Replica>> {
    let core = config.push.as_ref().map(Replica::open).transpose()?;
    Ok(core.map(|core| core.with_retries(0).with_limit(config.bandwidth)))
}

/// Whether a repair of the edge's store may cure a fault.
pub(super) fn is_damage(fault: &Error) -> bool {
    matches!(fault, Error::Store(StoreError::Damaged(_) | StoreError::Incomplete(_)))
}

/// Opens the edge's store, and repairs it if it cannot be appended to.
pub(super) fn open_store(config: &Setup) -> Result<(Store, Repaired)> {
    let mut store = Store::open_as(&config.store, &config.writer)?;
    let core = core_of(config)?;
    if let Some(core) = &core {
        store.use_replica(core.clone());
    }
    let Some(problem) =
        store.chains().filter(|it| it.writer() == config.writer).find_map(|it| it.problem().cloned())
    else {
        return Ok((store, Repaired::default()));
    };
    warn!(problem = problem.to_string(), "the store is damaged; repairing it");
    let (never, mut pulled) = (Signal::default(), 0);
    // A store that has been copied here has no bookmark of the core, which may still have what it lacks.
    if let Some(mut core) = core {
        let mut options = PullOptions::default();
        options.writers = vec![config.writer.clone()];
        pulled = core.pull(&mut store, &options, &Until(&never)).map_or(0, |moved| moved.repaired);
    }
    let mut repaired = store.repair(&Until(&never))?;
    repaired.files += pulled;
    Ok((store, repaired))
}

/// Repairs the edge's store if any thread has found it damaged.
pub(super) fn repair_if_wanted(shared: &Shared, store: &mut Store) -> Result<()> {
    if shared.stop.is_raised() || !shared.wants_repair.swap(false, Relaxed) {
        return Ok(());
    }
    report_edge(shared, &store.repair(&Until(&shared.stop))?);
    shared.committed.raise();
    Ok(())
}

pub(super) fn report_edge(shared: &Shared, repaired: &Repaired) {
    report(shared, EDGE, repaired.files, repaired.problems.len() as u64);
}

fn report(shared: &Shared, place: &str, repaired: u64, lost: u64) {
    shared.metrics.add(REPAIRED, place, repaired);
    if repaired > 0 {
        info!(place, files = repaired, "repaired damaged or missing files");
    }
    shared.metrics.change(DAMAGED, place, |before| {
        if lost as f64 > before {
            error!(
                place,
                files = lost,
                "no copy has these damaged files sound; the rest goes on without them"
            );
        }
        lost as f64
    });
}

/// Checks both copies until the agent stops.
pub(super) fn scrub(shared: &Shared, core: Option<Replica>) {
    let interval = shared.config.interval;
    let mut edge_pace = Pace::new(interval);
    let mut core = core.map(|core| (Pace::for_replica(&core, interval), core));
    if core.is_some() {
        report(shared, CORE, 0, 0);
    }
    let mut faults = Retry::up_to(interval);
    // What was lost while the core could not be asked is looked for there once it can.
    let mut was_core_away = true;
    loop {
        let at_core = core.as_mut().and_then(|(pace, core)| pace.run(|| check_core(shared, core)));
        let is_core_back = at_core
            .as_ref()
            .is_some_and(|it| std::mem::replace(&mut was_core_away, it.is_err()) && it.is_ok());
        if is_core_back {
            edge_pace = Pace::new(interval);
        }
        let at_edge = edge_pace.run(|| check_edge(shared, is_core_back));
        match at_edge.into_iter().chain(at_core).collect::<Result<()>>() {
            Ok(()) => _ = faults.succeed(),
            Err(fault) if !shared.stop.is_raised() && faults.fail(&fault) => {
                warn!(error = fault.to_string(), "cannot check for damage now");
            }
            Err(_) => {}
        }
        let wait = core.iter().map(|(pace, _)| pace.wait()).fold(edge_pace.wait(), std::cmp::min);
        if shared.stop.wait(wait) {
            return;
        }
    }
}

fn check_edge(shared: &Shared, retries_losses: bool) -> Result<()> {
    let problems = Store::open(&shared.config.store)?.verify(&Until(&shared.stop))?.problems;
    match problems.iter().find(|problem| retries_losses || !problem.is_lost) {
        Some(problem) => {
            warn!(problem = problem.to_string(), "the store is damaged; repairing it");
            shared.ask_for_repair();
        }
        None => report(shared, EDGE, 0, problems.len() as u64),
    }
    Ok(())
}

fn check_core(shared: &Shared, core: &mut Replica) -> Result<()> {
    let checked = core.check(&Store::open(&shared.config.store)?, &Until(&shared.stop));
    // The next push shows whether the core is there at all.
    let moved = checked.inspect_err(|_| shared.doubts_core.store(true, Relaxed))?;
    shared.metrics.add(BYTES_OUT, "", moved.bytes);
    report(shared, CORE, moved.files, moved.lost);
    Ok(())
}
