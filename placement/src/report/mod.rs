//! Plans and simulations, as programs read them. Field names are the keys of the JSON.

mod layout;
mod picture;
mod table;
mod text;

use serde::Serialize;

pub use self::table::Table;
pub(crate) use self::text::describe_limit;
use crate::model::Limit;
use crate::problem::{Problem, Spot};
use crate::simulator::{Measured, Simulated};
use crate::solve::Found;
use crate::{Model, Objective, Resource, TaskKind, Tier};

/// A feasible placement, and how good it is.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The version of this layout.
    pub format: u32,
    /// What was made small.
    pub objective: Objective,
    /// The objective's unit.
    pub unit: &'static str,
    /// The objective's value for this placement.
    pub value: f64,
    /// What the solver found and proved.
    pub solver: Proof,
    /// Whether this placement is not the solver's, but one that is faster in simulation.
    pub refined: bool,
    /// What runs where.
    #[serde(flatten)]
    pub placement: Placement,
    /// What it asks of hosts and links.
    pub loads: Vec<Load>,
    /// What the user should know.
    pub notices: Vec<String>,
}

/// How near the solver's placement is to the best.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Proof {
    /// Whether it is proven that no feasible placement has a smaller value.
    pub optimal: bool,
    /// The objective's value for the solver's placement.
    pub value: f64,
    /// No feasible placement has a smaller value than this.
    pub bound: f64,
    /// The share of `value` by which it is above `bound`.
    pub gap: f64,
}

/// Where each task runs, and which way each flow goes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Placement {
    /// Each comes after its inputs.
    pub tasks: Vec<PlacedTask>,
    /// One for each input of each task.
    pub flows: Vec<PlacedFlow>,
    /// The bytes a second that pass between the edge and the cloud.
    pub wan_bytes_per_second: f64,
}

/// A task and its devices. Copy `c` of it runs on device `device + c % devices` of its host.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PlacedTask {
    /// As the model has it.
    pub name: String,
    /// Its part in the graph.
    pub kind: TaskKind,
    /// The name of its host.
    pub host: String,
    /// That host's tier.
    pub tier: Tier,
    /// The first of the host's devices that it runs on, from 0.
    pub device: usize,
    /// How many devices its copies are spread over.
    pub devices: usize,
    /// 1, unless it stems from a source with `per_host`.
    pub copies: usize,
    /// Its devices as people read them, such as `gateway`, `pi[0]` or `xeon[0-24]`.
    pub runs_on: String,
}

/// The events from one task to another.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PlacedFlow {
    /// The task that sends them.
    pub from: String,
    /// The task that takes them.
    pub to: String,
    /// Of all copies together.
    pub bytes_per_second: f64,
    /// The links that it crosses, in order. There are none within a device.
    pub links: Vec<String>,
}

/// The use of a host's busiest device, or of a link in its busier direction.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Load {
    /// What is used, which sets the unit.
    pub resource: Resource,
    /// The host or the link.
    pub name: String,
    /// Cycles a second, bytes a second, or watts.
    pub used: f64,
    /// There is none for the power of a host with no limit.
    pub capacity: Option<f64>,
    /// `used` over `capacity`.
    pub utilisation: Option<f64>,
}

/// Three placements under the same events.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Simulation {
    /// The plan.
    pub optimised: Outcome,
    /// Every operator at the edge, unless the model forbids that.
    pub edge_only: Outcome,
    /// Every operator in the cloud, unless the model forbids that.
    pub cloud_only: Outcome,
    /// What the user should know.
    pub notices: Vec<String>,
}

/// How one placement fares. An overloaded one has no latency and no energy.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The mean time from an event's making until a sink has handled what stems from it.
    pub latency_ms: Option<f64>,
    /// The median of that time.
    pub latency_p50_ms: Option<f64>,
    /// Its 95th percentile.
    pub latency_p95_ms: Option<f64>,
    /// Its 99th percentile.
    pub latency_p99_ms: Option<f64>,
    /// What the edge devices in use take for each event of a source.
    pub energy_mj: Option<f64>,
    /// The part of that which is not the radios'.
    pub processing_energy_mj: Option<f64>,
    /// The radios' part.
    pub network_energy_mj: Option<f64>,
    /// Whether some processor or link is asked for all that it can do, or more.
    pub overloaded: bool,
    /// Whether it meets every constraint of the model.
    pub feasible: bool,
    /// The constraints that it breaks.
    pub breaches: Vec<String>,
    /// How many times a task ran.
    pub executions: u64,
    /// What was measured or, under overload, what is asked for.
    pub loads: Vec<Load>,
    /// What runs where.
    #[serde(flatten)]
    pub placement: Placement,
}

impl Placement {
    pub(crate) fn new(problem: &Problem, spots: &[Spot]) -> Self {
        let model = problem.model;
        let tasks = model.tasks.iter().zip(spots).enumerate().map(|(index, (task, spot))| {
            let (host, device, devices) =
                (&model.hosts[spot.host], spot.device, problem.breadth(index, spot.host));
            let runs_on = match (host.count, devices) {
                (1, _) => host.name.clone(),
                (_, 1) => format!("{}[{device}]", host.name),
                _ => format!("{}[0-{}]", host.name, devices - 1),
            };
            let (name, kind, copies) = (task.name.clone(), task.kind, task.copies);
            PlacedTask {
                name,
                kind,
                host: host.name.clone(),
                tier: host.tier,
                device,
                devices,
                copies,
                runs_on,
            }
        });
        let mut placement = Self { tasks: tasks.collect(), flows: Vec::new(), wan_bytes_per_second: 0.0 };
        for &flow in &model.flows {
            let (from, to) = (&placement.tasks[flow.from], &placement.tasks[flow.to]);
            let bytes_per_second =
                model.tasks[flow.from].rate_out() * model.tasks[flow.from].size * from.copies as f64;
            let (sender, receiver) = (spots[flow.from].host, spots[flow.to].host);
            let route = model.route(sender, receiver).filter(|_| !problem.is_local(flow, spots));
            let links =
                route.unwrap_or_default().iter().map(|hop| model.links[hop.link].name.clone()).collect();
            placement.wan_bytes_per_second +=
                route.map_or(0.0, |_| bytes_per_second * model.wan_passes(sender, receiver));
            placement.flows.push(PlacedFlow {
                from: from.name.clone(),
                to: to.name.clone(),
                bytes_per_second,
                links,
            });
        }
        placement
    }
}

impl Simulation {
    pub(crate) fn outcomes(&self) -> [(&'static str, &Outcome); 3] {
        [("optimised", &self.optimised), ("edge only", &self.edge_only), ("cloud only", &self.cloud_only)]
    }
}

impl Outcome {
    /// A placement that breaks a rule or lacks a route is not `simulated`.
    pub(crate) fn new(problem: &Problem, found: &Found, simulated: Option<Simulated>) -> Self {
        let planned = problem.peaks(&found.spots);
        let mut breaches = breaches(problem.model, &planned);
        breaches.extend(
            simulated.is_none().then(|| "a flow with no route, or that must stay on a device".into()),
        );
        let measured = simulated.as_ref().and_then(|it| it.measured.as_ref());
        let thousandths = |figure: fn(&Measured) -> f64| measured.map(|it| 1e3 * figure(it));
        Self {
            latency_ms: thousandths(|it| it.latencies.mean()),
            latency_p50_ms: thousandths(|it| it.latencies.quantile(0.5)),
            latency_p95_ms: thousandths(|it| it.latencies.quantile(0.95)),
            latency_p99_ms: thousandths(|it| it.latencies.quantile(0.99)),
            energy_mj: thousandths(|it| it.processing_energy + it.network_energy),
            processing_energy_mj: thousandths(|it| it.processing_energy),
            network_energy_mj: thousandths(|it| it.network_energy),
            overloaded: simulated.is_some() && measured.is_none(),
            feasible: found.score.is_feasible(),
            breaches,
            executions: measured.map_or(0, |it| it.executions),
            loads: loads(problem.model, simulated.as_ref().map_or(&planned, |it| &it.peaks)),
            placement: Placement::new(problem, &found.spots),
        }
    }
}

impl Load {
    fn new(limit: &Limit, used: f64) -> Self {
        let capacity = Some(limit.capacity).filter(|capacity| capacity.is_finite());
        let utilisation = capacity.map(|capacity| used / capacity);
        Self { resource: limit.resource, name: limit.name.clone(), used, capacity, utilisation }
    }
}

fn used<'a>(model: &'a Model, peaks: &[Option<f64>]) -> impl Iterator<Item = (&'a Limit, f64)> {
    model.limits.iter().zip(peaks).filter_map(|(limit, peak)| Some((limit, (*peak)?)))
}

pub(crate) fn loads(model: &Model, peaks: &[Option<f64>]) -> Vec<Load> {
    let mut loads: Vec<Load> = Vec::new();
    for load in used(model, peaks).map(|(limit, used)| Load::new(limit, used)) {
        match loads.iter_mut().find(|it| (it.resource, &it.name) == (load.resource, &load.name)) {
            Some(known) if known.used < load.used => *known = load,
            None if load.resource != Resource::Power || load.used > 0.0 => loads.push(load),
            _ => {}
        }
    }
    loads.sort_by_key(|load| load.resource);
    loads
}

/// The limits that these loads pass.
pub(crate) fn breaches(model: &Model, peaks: &[Option<f64>]) -> Vec<String> {
    let passed = used(model, peaks).filter(|(limit, used)| used - limit.floor > limit.room());
    passed.map(|(limit, used)| Load::new(limit, used).to_string()).collect()
}
