//! A model as choices, each with what it costs and what it uses.
//!
//! The solver, the local search and the MiniZinc text all work from these tables.

use crate::model::{Effect, End, Flow, Limit};
use crate::{Model, Objective, TaskKind, Tier};

/// Where a task runs. The copies of a task are spread over its host's devices, and it has device 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spot {
    pub host: usize,
    pub device: usize,
}

/// Running a task on a host, or sending a flow from one device to another.
#[derive(Default)]
pub(crate) struct Choice {
    /// In the objective's unit.
    pub cost: f64,
    /// Milliseconds, without queueing.
    pub latency: f64,
    pub uses: Vec<Use>,
}

pub(crate) struct Use {
    pub limit: usize,
    pub amount: f64,
    /// The task whose device bears it. There is none if every device does, or if the limit is not a device's.
    pub bearer: Option<usize>,
}

pub(crate) struct Problem<'m> {
    pub model: &'m Model,
    pub objective: Objective,
    /// By task and host.
    pub runs: Vec<Vec<Choice>>,
    /// By flow, sending host and receiving host.
    pub crossings: Vec<Vec<Vec<Option<Choice>>>>,
    /// What each device of a host costs once it runs a task.
    pub device_costs: Vec<f64>,
}

/// The constraints that are in force.
#[derive(Clone)]
pub(crate) struct Terms {
    /// By task and host.
    pub allowed: Vec<Vec<bool>>,
    /// By flow.
    pub collocated: Vec<bool>,
    /// By limit. It is infinite where the limit is lifted.
    pub room: Vec<f64>,
}

impl<'m> Problem<'m> {
    pub fn new(model: &'m Model, objective: Objective) -> Self {
        let mut problem =
            Self { model, objective, runs: Vec::new(), crossings: Vec::new(), device_costs: Vec::new() };
        let hosts = || 0..model.hosts.len();
        problem.runs = (0..model.tasks.len()).map(|t| hosts().map(|h| problem.run(t, h)).collect()).collect();
        let table =
            |&flow| hosts().map(|a| hosts().map(|b| problem.crossing(flow, a, b)).collect()).collect();
        problem.crossings = model.flows.iter().map(table).collect();
        problem.device_costs =
            hosts().map(|h| problem.energy(h, model.limits[Limit::power(h)].floor)).collect();
        problem
    }

    /// Whether a flow whose tasks are both on this host can stay within a device, and whether it can leave one.
    pub fn ways_within(&self, flow: Flow, host: usize) -> (bool, bool) {
        let [from, to] = [flow.from, flow.to].map(|task| self.model.tasks[task].copies);
        match self.model.hosts[host].count {
            1 => (true, false),
            _ => (from == to, to == 1),
        }
    }

    pub fn is_local(&self, flow: Flow, spots: &[Spot]) -> bool {
        spots[flow.from] == spots[flow.to] && self.ways_within(flow, spots[flow.to].host).0
    }

    /// How many of a host's devices a task occupies there.
    pub fn breadth(&self, task: usize, host: usize) -> usize {
        self.model.tasks[task].copies.min(self.model.hosts[host].count)
    }

    fn run(&self, index: usize, host: usize) -> Choice {
        let (task, device) = (&self.model.tasks[index], &self.model.hosts[host]);
        let seconds = task.cycles[host] / device.clock;
        let watts = task.rate * seconds * device.power.per_thread;
        let mut choice = Choice { latency: 1e3 * seconds, ..Choice::default() };
        self.charge(&mut choice, Limit::cpu(host), task.rate * task.cycles[host], index, index);
        self.charge(&mut choice, Limit::power(host), watts, index, index);
        choice.cost = match self.objective {
            Objective::Latency => choice.latency,
            _ => self.energy(host, watts * task.copies as f64),
        };
        choice
    }

    fn crossing(&self, flow: Flow, from: usize, to: usize) -> Option<Choice> {
        let (model, mut choice) = (self.model, Choice::default());
        let task = &model.tasks[flow.from];
        let (bytes, copies) = (task.rate_out() * task.size, task.copies as f64);
        let task_at = |end| if end == End::Receiver { flow.to } else { flow.from };
        for hop in model.route(from, to)? {
            let link = &model.links[hop.link];
            choice.latency += 1e3 * (link.delay + task.size / link.bandwidth);
            self.charge(&mut choice, hop.limit, bytes, flow.from, hop.owner.map_or(flow.from, task_at));
            for &(host, end, watts) in &hop.radios {
                let watts = watts * bytes / link.bandwidth;
                self.charge(&mut choice, Limit::power(host), watts, flow.from, task_at(end));
                choice.cost += self.energy(host, watts * copies);
            }
        }
        match self.objective {
            Objective::Latency => choice.cost = choice.latency,
            Objective::Wan => choice.cost = bytes * copies * model.wan_passes(from, to),
            Objective::Energy => {}
        }
        Some(choice)
    }

    /// Adds an amount for each copy of the task `maker`, on the device of the task `bearer`. Where that has
    /// copies too, every device is charged as the one with the most.
    fn charge(&self, choice: &mut Choice, limit: usize, each: f64, maker: usize, bearer: usize) {
        let copies = self.model.tasks[maker].copies;
        let (copies, bearer) = match self.model.limits[limit].owner {
            None => (copies, None),
            Some(_) if self.model.tasks[bearer].copies == 1 => (copies, Some(bearer)),
            Some(host) => (copies.div_ceil(self.model.hosts[host].count), None),
        };
        let amount = each * copies as f64;
        match choice.uses.iter_mut().find(|it| (it.limit, it.bearer) == (limit, bearer)) {
            Some(known) => known.amount += amount,
            None => choice.uses.push(Use { limit, amount, bearer }),
        }
    }

    /// What watts on a host cost, if the objective is energy.
    fn energy(&self, host: usize, watts: f64) -> f64 {
        match (self.objective, self.model.hosts[host].tier) {
            (Objective::Energy, Tier::Edge) => 1e3 * watts / self.model.total_rate(TaskKind::Source),
            _ => 0.0,
        }
    }
}

impl Terms {
    /// The constraints are numbered: the model's rules, and then its limits.
    pub fn new(model: &Model, is_in_force: impl Fn(usize) -> bool) -> Self {
        let mut allowed = vec![vec![true; model.hosts.len()]; model.tasks.len()];
        let mut collocated = vec![false; model.flows.len()];
        for (_, rule) in model.rules.iter().enumerate().filter(|(number, _)| is_in_force(*number)) {
            match &rule.effect {
                Effect::Collocate(flows) => flows.iter().for_each(|&flow| collocated[flow] = true),
                Effect::Confine { tasks, hosts } => tasks.iter().for_each(|&task| {
                    allowed[task].iter_mut().zip(hosts).for_each(|(allowed, open)| *allowed &= open);
                }),
            }
        }
        let room =
            |(number, limit): (usize, &Limit)| if is_in_force(number) { limit.room() } else { f64::INFINITY };
        Self { allowed, collocated, room: (model.rules.len()..).zip(&model.limits).map(room).collect() }
    }

    /// Whether a choice would fit if nothing else were running.
    pub fn admits(&self, choice: &Choice) -> bool {
        choice.uses.iter().all(|it| it.amount <= self.room[it.limit])
    }
}
