//! The discrete-event simulation.
//!
//! A task hands its events to its device's cores in turn, and each core and each link serves one FIFO queue.
//! Selectivity is exact, so at 0.25 every fourth event passes. An event's size changes only its time on links.
//! Sources start at random phases, so the seed matters for uniform ones too.
//!
//! The naive placements put every operator in one tier, unless its own constraints keep it out, and use further
//! devices only where one will not do.

mod histogram;
mod network;
mod run;
mod span;

use self::histogram::Histogram;
use self::network::{Network, Purpose};
use self::span::Span;
use crate::problem::Spot;
use crate::{Model, Resource, Result, TaskKind, Tier};

#[derive(Clone, Copy)]
pub(crate) struct Simulator<'a> {
    pub model: &'a Model,
    pub events: u64,
    pub seed: u64,
    /// Whether it measures without waiting for queues to fill.
    pub is_hasty: bool,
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
    /// If the queues were still filling, so that the latencies are too low, the events to ask for.
    pub events_to_settle: Option<u64>,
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
        let Span { warm_up, window, events_to_settle } = self.span(&network)?;
        let (latencies, executions) = run::run(self, &mut network, warm_up, warm_up + window)?;
        let per_event = |purpose| {
            let is_counted = |host: usize| model.hosts[host].tier == Tier::Edge;
            network.watts(purpose, is_counted, |step| step.busy / window) / model.total_rate(TaskKind::Source)
        };
        let [processing_energy, network_energy] = [Purpose::Processing, Purpose::Network].map(per_event);
        let measured =
            Measured { latencies, processing_energy, network_energy, executions, events_to_settle };
        Ok(Simulated { peaks: network.peaks(model, |step| step.busy / window), measured: Some(measured) })
    }
}
