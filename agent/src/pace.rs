//! How often a program that keeps running reads a copy of a store through, to find damage.

use std::path::Path;
use std::time::{Duration, Instant};

use ripplestream_store::Replica;

/// Checks are at least this many intervals apart. A bucket's are further, since its listing crosses the link.
const INTERVALS: u32 = 20;
const BUCKET_INTERVALS: u32 = 1440;
/// And they are this many times as far apart as one takes.
const IDLE_FACTOR: u32 = 200;

pub(crate) struct Pace {
    least: Duration,
    due: Instant,
}

impl Pace {
    /// For a program that works at this interval. The first check is due at once.
    pub fn new(interval: Duration) -> Self {
        Self { least: interval.saturating_mul(INTERVALS), due: Instant::now() }
    }

    pub fn for_replica(replica: &Replica, interval: Duration) -> Self {
        let intervals = if Path::new(replica.name()).is_absolute() { INTERVALS } else { BUCKET_INTERVALS };
        Self { least: interval.saturating_mul(intervals), due: Instant::now() }
    }

    /// How long it is until the next check.
    pub fn wait(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    /// Makes a check if one is due.
    pub fn run<T>(&mut self, check: impl FnOnce() -> T) -> Option<T> {
        if !self.wait().is_zero() {
            return None;
        }
        let started = Instant::now();
        let outcome = check();
        let pause = self.least.max(started.elapsed().saturating_mul(IDLE_FACTOR));
        self.due = started + pause.min(Duration::from_secs(30 * 86_400));
        Some(outcome)
    }
}
