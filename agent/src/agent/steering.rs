//! Choosing each stream's bounds by the core's requests, and steering toward its budget.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arrow_schema::Schema;
use ripplestream_engine::IngestOptions;
use ripplestream_series::{BoundChooser, Bounds, measurements};
use tracing::{info, warn};

use super::config::Inlet;
use super::limits::{Limits, Measurement, Wish, named};
use super::signal::lock;
use crate::requests::Requests;

/// The rate is judged over this many intervals, since the first commit under a new bound costs more.
const INTERVALS: u32 = 4;
/// Bounds loosen while the rate is above the budget, and tighten while it is below this share of it.
const SLACK: f64 = 0.75;
const LONGEST_STRIDE: f64 = 4.0;
const MAX_STEPS: i32 = 64;
const MAX_WARNINGS: usize = 100;

#[derive(Debug)]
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
    /// The streams that the user has been told about.
    warned: HashSet<String>,
}

/// Chooses the bounds of one source's streams.
#[derive(Debug)]
struct Chooser {
    steering: Arc<Mutex<Steering>>,
    limits: Limits,
}

impl BoundChooser for Chooser {
    fn bounds(&self, stream: &str, schema: &Schema) -> Bounds {
        lock(&self.steering).bounds(&self.limits, stream, schema)
    }

    fn names(&self, field: &str) -> bool {
        named(&self.limits.error, field).is_some()
    }
}

/// A source's options, with bounds that the core can move within its limits.
pub(super) fn steered(steering: &Arc<Mutex<Steering>>, source: Option<&Inlet>) -> IngestOptions {
    let mut options = source.map(|source| source.options.clone()).unwrap_or_default();
    let limits = source.map(|source| source.limits.clone()).unwrap_or_default();
    options.series.chooser = Some(Arc::new(Chooser { steering: steering.clone(), limits }));
    options
}

impl Steering {
    pub fn new(steps: i32, interval: Duration) -> Self {
        let (requests, window, since) = (Arc::default(), interval * INTERVALS, Instant::now());
        Self {
            requests,
            steps,
            window,
            since,
            bytes: 0,
            can_tighten: false,
            can_loosen: false,
            warned: HashSet::new(),
        }
    }

    /// The bounds for a stream's next rows.
    fn bounds(&mut self, limits: &Limits, stream: &str, schema: &Schema) -> Bounds {
        let (columns, names): (Vec<&str>, Vec<String>) = measurements(schema).unzip();
        self.warn_if_unbounded(limits, stream, &names);
        let steps = if self.requests.budget.is_some() { self.steps } else { 0 };
        columns.into_iter().zip(&names).fold(Bounds::default(), |bounds, (column, name)| {
            let field = Measurement::among(name, &names);
            if let Some(asked) = self.requests.errors_for(stream).find_map(|errors| field.bound_in(errors)) {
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

    /// A bound that applies to nothing is safe, but it is probably a slip.
    fn warn_if_unbounded(&mut self, limits: &Limits, stream: &str, fields: &[String]) {
        if limits.error == Default::default() || self.warned.len() >= MAX_WARNINGS {
            return;
        }
        let has_bound = |field: &String| Measurement::among(field, fields).bound_in(&limits.error).is_some();
        if !fields.is_empty() && !fields.iter().any(has_bound) && self.warned.insert(stream.into()) {
            warn!(
                stream,
                ?fields,
                "`error` applies to none of the fields, so they stay exact; name them, as in error = {{ FIELD = 0.5 }}"
            );
        }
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
