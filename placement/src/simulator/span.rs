//! How long a run is.
//!
//! It has the events that are asked for, or more to cover whole bimodal periods, and to bring 100 to the sinks and 2
//! to each copy of the busiest. Queues start empty, and fill during a warm-up that is not measured. That may add ten
//! times the events, and a notice says so if a large, busy fleet needs more.

use std::collections::BTreeMap;

use super::Simulator;
use super::network::{Network, Role};
use crate::model::Arrivals;
use crate::{Error, Model, Result, TaskKind};

/// A run is long enough for this many events to reach the sinks.
const LEAST_ARRIVALS: f64 = 100.0;
/// This many steps take about a minute.
const MAX_STEPS: f64 = 1e9;
/// While queues fill, the sources may make this many times the events that were asked for.
const PATIENCE: f64 = 10.0;

/// In seconds.
pub(super) struct Span {
    pub warm_up: f64,
    /// Of measurement.
    pub window: f64,
    /// If the warm-up is too short for the queues to fill, the events to ask for.
    pub events_to_settle: Option<u64>,
}

impl Simulator<'_> {
    /// The seconds that are measured, whatever the placement.
    pub fn window(&self) -> f64 {
        let model = self.model;
        // An operator that passes one event in many must have passed some, even in each copy.
        let sinks = model.tasks.iter().filter(|task| task.kind == TaskKind::Sink);
        let fastest = sinks.map(|task| task.rate).fold(0.0, f64::max);
        let least = (LEAST_ARRIVALS / model.total_rate(TaskKind::Sink)).max(2.0 / fastest);
        let window = least.max(self.events as f64 / model.total_rate(TaskKind::Source));
        let periods = model.sources().filter_map(|source| match source.arrivals {
            Arrivals::Bimodal { period, .. } => Some(period),
            _ => None,
        });
        periods.reduce(f64::max).map_or(window, |period| (window / period).ceil() * period)
    }

    pub(super) fn span(&self, network: &Network) -> Result<Span> {
        let (window, settling) = (self.window(), settling(self.model, network));
        let rate = self.model.total_rate(TaskKind::Source);
        let patience = if self.is_hasty { 0.0 } else { PATIENCE * self.events as f64 / rate };
        let warm_up = (window / 10.0).max(2.0 * network.longest_path).max(settling.min(patience));
        let steps = (warm_up + window) * network.steps.iter().map(|step| step.rate).sum::<f64>();
        if steps > MAX_STEPS {
            return Err(Error::Usage(format!(
                "a simulation would take {steps:.1e} steps, and the limit is {MAX_STEPS:e}; \
                 give fewer --events, or a shorter `period` or `delay`, or a less extreme `selectivity`"
            )));
        }
        let events_to_settle = (warm_up < settling).then(|| (settling * rate / PATIENCE) as u64 + 1);
        Ok(Span { warm_up, window, events_to_settle })
    }
}

/// The seconds that the slowest queue needs to fill, from empty. No queue may be overloaded.
///
/// A backlog moves like reflected Brownian motion, whose mean is about 1% from its limit after 4 variance / drift².
/// Regular sources repeat themselves sooner than that.
fn settling(model: &Model, network: &Network) -> f64 {
    let spread = model.sources().map(|source| source.spread).fold(0.0, f64::max);
    // The copies of a step bring their work independently, while different steps may have the same events.
    let mut alike = BTreeMap::new();
    for step in &network.steps {
        let work = step.seconds / step.servers.len() as f64;
        let sizes = if matches!(step.role, Role::Hop { .. }) { 1.0 + spread * spread } else { 1.0 };
        let (load, variance) = alike.entry((step.servers.start, work.to_bits())).or_insert((0.0, 0.0));
        *load += step.rate * work;
        *variance += step.rate * work * work * sizes;
    }
    let alike = Vec::from_iter(alike);
    let times = alike.chunk_by(|a, b| a.0.0 == b.0.0).map(|queue| {
        let load: f64 = queue.iter().map(|(_, (load, _))| load).sum();
        let deviation: f64 = queue.iter().map(|(_, (_, variance))| f64::sqrt(*variance)).sum();
        4.0 * (deviation / (1.0 - load)).powi(2)
    });
    let slowest = times.fold(0.0, f64::max);
    if model.sources().all(|source| source.is_regular()) {
        let sources = model.tasks.iter().filter(|task| task.kind == TaskKind::Source);
        slowest.min(sources.map(|task| 1.0 / task.rate).fold(0.0, f64::max))
    } else {
        slowest
    }
}
