//! The discrete-event simulation.

mod histogram;
mod network;
mod run;

use self::histogram::Histogram;
use self::network::{Network, Purpose};
use crate::model::Arrivals;
use crate::problem::Spot;
use crate::{Error, Kind, Model, Resource, Result, Tier};

/// A run is long enough for this many events to reach the sinks.
const LEAST_ARRIVALS: f64 = 100.0;
/// This many steps take about a minute.
const MAX_STEPS: f64 = 1e9;

#[derive(Clone, Copy)]
pub(crate) struct Simulator<'a> {
    pub model: &'a Model,
    pub events: u64,
    pub seed: u64,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

pub(crate) struct Simulated {
    /// For each limit that is used, what the busiest device takes. Under overload it is what is asked for.
    pub peaks: Vec<Option<f64>>,
    /// There is none under overload, where queues would grow for as long as the run went on.
    pub measured: Option<Measured>,
}

pub(crate) struct Measured {
    pub latencies: Histogram,
    /// The joules that edge devices take for each event of a source.
    pub processing_energy: f64,
    pub network_energy: f64,
    /// Of tasks, the warm-up's included.
    pub executions: u64,
}

impl Simulated {
    pub fn mean_latency(&self) -> f64 {
        self.measured.as_ref().map_or(f64::INFINITY, |measured| measured.latencies.mean())
    }
}

/// Whether a queue with this load never drains.
pub(crate) fn is_overload(resource: Resource, load: f64, capacity: f64) -> bool {
    resource != Resource::Power && load >= capacity * (1.0 - 1e-9)
}

impl Simulator<'_> {
    /// Every flow of the placement must have a route.
    pub fn simulate(&self, spots: &[Spot]) -> Result<Simulated> {
        let model = self.model;
        let mut network = Network::new(model, spots)?;
        let offered = network.peaks(model, |step| step.rate * step.seconds);
        let mut loads = offered.iter().zip(&model.limits);
        if loads.any(|(load, limit)| is_overload(limit.resource, load.unwrap_or(0.0), limit.capacity)) {
            return Ok(Simulated { peaks: offered, measured: None });
        }
        let (warm_up, window) = self.span(&network)?;
        let (latencies, executions) = run::run(self, &mut network, warm_up, warm_up + window)?;
        let per_event = |purpose| {
            let is_counted = |host: usize| model.hosts[host].tier == Tier::Edge;
            network.watts(purpose, is_counted, |step| step.busy / window) / model.total_rate(Kind::Source)
        };
        let [processing_energy, network_energy] = [Purpose::Processing, Purpose::Network].map(per_event);
        let measured = Measured { latencies, processing_energy, network_energy, executions };
        Ok(Simulated { peaks: network.peaks(model, |step| step.busy / window), measured: Some(measured) })
    }

    /// The seconds of warm-up, and of measurement.
    fn span(&self, network: &Network) -> Result<(f64, f64)> {
        let model = self.model;
        let mut window = self.events as f64 / model.total_rate(Kind::Source);
        // An operator that passes one event in many must have passed some, even in each copy.
        let sinks = model.tasks.iter().filter(|task| task.kind == Kind::Sink);
        let fastest = sinks.map(|task| task.rate).fold(0.0, f64::max);
        window = window.max(LEAST_ARRIVALS / model.total_rate(Kind::Sink)).max(2.0 / fastest);
        let periods = model.tasks.iter().filter_map(|task| match task.source?.arrivals {
            Arrivals::Bimodal { period, .. } => Some(period),
            _ => None,
        });
        if let Some(period) = periods.reduce(f64::max) {
            window = (window / period).ceil() * period;
        }
        let warm_up = (window / 10.0).max(2.0 * network.longest_path);
        let steps = (warm_up + window) * network.steps.iter().map(|step| step.rate).sum::<f64>();
        if steps > MAX_STEPS {
            return Err(Error::Usage(format!(
                "a simulation would take {steps:.1e} steps, and the limit is {MAX_STEPS:e}; \
                 give fewer --events, or a shorter `period` or `delay`, or a less extreme `selectivity`"
            )));
        }
        Ok((warm_up, window))
    }
}
