//! Choosing each stream's bounds by the core's requests, and steering toward its budget.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_schema::Schema;
use tracing::info;

use super::limits::{Limits, Measurement, Wish};
use crate::message::measurements;
use crate::requests::Requests;
use crate::series::Bounds;

/// The rate is judged over this many intervals, since the first commit under a new bound costs more.
const INTERVALS: u32 = 4;
/// Bounds loosen while the rate is above the budget, and tighten while it is below this share of it.
const SLACK: f64 = 0.75;
const LONGEST_STRIDE: f64 = 4.0;
const MAX_STEPS: i32 = 64;

pub(super) struct Steering {
    pub requests: Arc<Requests>,
    /// See [`Wish::Steps`].
    pub steps: i32,
    window: Duration,
    since: Instant,
    bytes: u64,
    /// Whether going further would have changed any bound of late. If not, it would only delay the way back.
    can_tighten: bool,
    can_loosen: bool,
}

impl Steering {
    pub fn new(steps: i32, interval: Duration) -> Self {
        let (requests, window, since) = (Arc::default(), interval * INTERVALS, Instant::now());
        Self { requests, steps, window, since, bytes: 0, can_tighten: false, can_loosen: false }
    }

    /// The bounds for a stream's next rows.
    pub fn bounds(&mut self, limits: &Limits, stream: &str, schema: &Schema) -> Bounds {
        let (columns, names): (Vec<&str>, Vec<String>) = measurements(schema).unzip();
        let steps = if self.requests.budget.is_some() { self.steps } else { 0 };
        columns.into_iter().zip(&names).fold(Bounds::default(), |bounds, (column, name)| {
            let field = Measurement::among(name, &names);
            if let Some(asked) = self.requests.errors_for(stream).find_map(|errors| errors.of(field)) {
                return bounds.with(column, limits.bound(field, Wish::Bound(asked)));
            }
            let bound = limits.bound(field, Wish::Steps(steps));
            if self.requests.budget.is_some() {
                self.can_tighten |= limits.bound(field, Wish::Steps(-MAX_STEPS)) != bound;
                self.can_loosen |= limits.bound(field, Wish::Steps(MAX_STEPS)) != bound;
            }
            bounds.with(column, bound)
        })
    }

    /// Hears of a commit that added this many bytes for the core.
    pub fn spend(&mut self, bytes: u64) {
        self.bytes += bytes;
        if self.since.elapsed() < self.window {
            return;
        }
        let per_hour = 3600.0 * self.bytes as f64 / self.since.elapsed().as_secs_f64();
        let steps = match self.requests.budget.map(|budget| per_hour / budget as f64) {
            None => 0,
            Some(share) if share > 1.0 && self.can_loosen => {
                self.steps + (4.0 * share.log2()).ceil().min(LONGEST_STRIDE) as i32
            }
            Some(share) if share < SLACK && self.can_tighten => self.steps - 1,
            Some(_) => self.steps,
        };
        let steps = steps.clamp(-MAX_STEPS, MAX_STEPS);
        if steps != self.steps {
            info!(
                bytes_per_hour = per_hour as u64,
                budget = self.requests.budget,
                steps,
                "steering the bounds"
            );
        }
        (self.steps, self.since, self.bytes) = (steps, Instant::now(), 0);
        (self.can_tighten, self.can_loosen) = (false, false);
    }
}
