//! How good a placement is, by arithmetic alone.

use crate::model::{Limit, Task};
use crate::problem::{Choice, Problem, Spot, Terms};
use crate::{Resource, TaskKind};

/// Costs that differ by less than this share are equal, since the solver takes 0.999999 for 1.
pub(crate) const TOLERANCE: f64 = 1e-5;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Score {
    /// How many rules are broken and routes are missing.
    pub faults: usize,
    /// The shares by which limits are passed, summed over the devices.
    pub excess: f64,
    pub cost: f64,
    /// The paper's sum of latencies, which settles ties.
    pub latency: f64,
}

/// What a placement asks of a limit.
#[derive(Clone, Default)]
struct Demand {
    common: Option<f64>,
    by_device: Vec<f64>,
}

impl Score {
    pub fn is_feasible(&self) -> bool {
        self.faults == 0 && self.excess == 0.0
    }

    pub fn beats(&self, other: &Self) -> bool {
        let figures = |it: &Self| [it.faults as f64, it.excess, it.cost, it.latency];
        let differ = |(a, b): &(f64, f64)| (a - b).abs() > 1e-10 * a.max(*b);
        figures(self).into_iter().zip(figures(other)).find(differ).is_some_and(|(a, b)| a < b)
    }
}

impl Problem<'_> {
    pub fn score(&self, terms: &Terms, spots: &[Spot]) -> Score {
        let mut score = Score::default();
        let mut devices = vec![0; self.model.hosts.len()];
        for (task, spot) in spots.iter().enumerate() {
            score.faults += usize::from(!terms.allowed[task][spot.host]);
            devices[spot.host] = devices[spot.host].max(spot.device + self.breadth(task, spot.host));
        }
        for (index, &flow) in self.model.flows.iter().enumerate() {
            let is_barred = terms.collocated[index] || self.taken(index, spots).is_none();
            score.faults += usize::from(is_barred && !self.is_local(flow, spots));
        }
        score.cost = devices.iter().zip(&self.device_costs).map(|(&count, cost)| count as f64 * cost).sum();
        for choice in self.choices(spots) {
            (score.cost, score.latency) = (score.cost + choice.cost, score.latency + choice.latency);
        }
        for ((demand, room), limit) in self.demands(spots).iter().zip(&terms.room).zip(&self.model.limits) {
            score.excess += demand.loads().map(|load| (load - room).max(0.0) / limit.capacity).sum::<f64>();
        }
        score
    }

    /// For each limit that is used, what the busiest device asks of it.
    pub fn peaks(&self, spots: &[Spot]) -> Vec<Option<f64>> {
        let peak = |(demand, limit): (&Demand, &Limit)| Some(limit.floor + demand.loads().reduce(f64::max)?);
        self.demands(spots).iter().zip(&self.model.limits).map(peak).collect()
    }

    /// The mean latency at the sinks if every queue were M/D/1. It only picks what is worth simulating.
    pub fn estimate(&self, spots: &[Spot]) -> f64 {
        let (model, peaks) = (self.model, self.peaks(spots));
        let queued = |choice: &Choice| {
            let queues = choice.uses.iter().filter(|it| model.limits[it.limit].resource != Resource::Power);
            let shares = queues.map(|it| peaks[it.limit].unwrap_or(0.0) / model.limits[it.limit].capacity);
            let busy = shares.fold(0.0, f64::max).min(0.999);
            choice.latency * (1.0 + busy / (2.0 - 2.0 * busy))
        };
        let mut ages: Vec<f64> =
            spots.iter().zip(&self.runs).map(|(at, runs)| queued(&runs[at.host])).collect();
        for (index, flow) in model.flows.iter().enumerate() {
            let (from, to) = (&model.tasks[flow.from], &model.tasks[flow.to]);
            let share = from.rate_out() * (from.copies / to.copies) as f64 / to.rate;
            ages[flow.to] += share * (ages[flow.from] + self.taken(index, spots).map_or(0.0, queued));
        }
        let sinks = model.tasks.iter().zip(ages).filter(|(task, _)| task.kind == TaskKind::Sink);
        sinks.map(|(task, age)| age * task.rate * task.copies as f64).sum::<f64>()
            / model.total_rate(TaskKind::Sink)
    }

    /// The seconds from a source to a sink that no event can beat.
    pub fn least_latency(&self, spots: &[Spot]) -> f64 {
        let model = self.model;
        // An event may be tiny where sizes vary, and one copy's may stay on its device within a host.
        let has_fixed_sizes = model.sources().all(|source| source.spread == 0.0);
        let own = |task: usize| self.runs[task][spots[task].host].latency;
        let at_first = |(index, task): (usize, &Task)| task.source.map_or(f64::INFINITY, |_| own(index));
        let mut ages: Vec<f64> = model.tasks.iter().enumerate().map(at_first).collect();
        for (index, flow) in model.flows.iter().enumerate() {
            let is_sure = has_fixed_sizes && spots[flow.from].host != spots[flow.to].host;
            let crossing = self.taken(index, spots).filter(|_| is_sure).map_or(0.0, |it| it.latency);
            ages[flow.to] = ages[flow.to].min(ages[flow.from] + crossing + own(flow.to));
        }
        let sinks = model.tasks.iter().zip(ages).filter(|(task, _)| task.kind == TaskKind::Sink);
        sinks.map(|(_, age)| age / 1e3).fold(f64::INFINITY, f64::min)
    }

    /// The crossing that a flow makes, unless it is local or has no route.
    fn taken(&self, index: usize, spots: &[Spot]) -> Option<&Choice> {
        let flow = self.model.flows[index];
        let crossing = self.crossings[index][spots[flow.from].host][spots[flow.to].host].as_ref();
        crossing.filter(|_| !self.is_local(flow, spots))
    }

    fn choices(&self, spots: &[Spot]) -> impl Iterator<Item = &Choice> {
        let runs = self.runs.iter().zip(spots).map(|(runs, spot)| &runs[spot.host]);
        runs.chain((0..self.crossings.len()).filter_map(|flow| self.taken(flow, spots)))
    }

    fn demands(&self, spots: &[Spot]) -> Vec<Demand> {
        let mut demands = vec![Demand::default(); self.model.limits.len()];
        for used in self.choices(spots).flat_map(|choice| &choice.uses) {
            let Demand { common, by_device } = &mut demands[used.limit];
            let common = common.get_or_insert(0.0);
            match used.bearer.map(|task| spots[task].device) {
                None => *common += used.amount,
                Some(device) => {
                    by_device.resize(by_device.len().max(device + 1), 0.0);
                    by_device[device] += used.amount;
                }
            }
        }
        demands
    }
}

impl Demand {
    fn loads(&self) -> impl Iterator<Item = f64> {
        let own = self.by_device.iter().copied().chain(self.by_device.is_empty().then_some(0.0));
        own.filter_map(|own| Some(self.common? + own))
    }
}
