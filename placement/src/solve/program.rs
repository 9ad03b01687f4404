//! The mixed-integer program, which microlp solves.

use std::collections::BTreeMap;
use std::time::Duration;

use microlp::{ComparisonOp, Error, OptimizationDirection, SolveOptions, Variable};

use super::{Deadline, Found};
use crate::problem::{Choice, Problem, Terms};
use crate::score::TOLERANCE;

/// How long the solver runs between looks at the deadline.
const SLICE: Duration = Duration::from_millis(100);
/// A smaller share of a limit would upset the solver's arithmetic. Answers are checked with it counted.
const NEGLIGIBLE: f64 = 1e-6;
/// Costs are scaled so that a placement's is about this.
const TYPICAL_COST: f64 = 1000.0;

/// A sum of variables with their factors.
pub(super) type Sum = Vec<(Variable, f64)>;

/// Requires that a sum is at most a number.
pub(super) type Cut = (Sum, f64);

/// One way to place a task or a flow. Its variable is 1 if it is taken.
#[derive(Clone, Copy)]
pub(super) struct Way<'a> {
    pub variable: Variable,
    /// A task's host twice, or those at a flow's ends.
    pub hosts: [usize; 2],
    /// There is none for a flow that stays within a device.
    pub choice: Option<&'a Choice>,
}

pub(super) struct Program<'a> {
    pub problem: &'a Problem<'a>,
    pub terms: &'a Terms,
    /// Those of each task, and then those of each flow.
    pub ways: Vec<Vec<Way<'a>>>,
    /// How many of each host's devices are in use.
    pub devices: Vec<Variable>,
    program: microlp::Problem,
    scale: f64,
}

pub(super) struct Answer<'a> {
    pub bound: f64,
    pub layout: Option<Layout<'a>>,
}

/// What an answer takes of [`Program::ways`] and [`Program::devices`].
pub(super) struct Layout<'a> {
    pub ways: Vec<Way<'a>>,
    pub devices: Vec<usize>,
}

impl<'a> Program<'a> {
    /// `least` is what each task costs at best. Ways that cannot match the `start` are left out.
    pub fn new(problem: &'a Problem<'a>, terms: &'a Terms, start: &Found, least: &[f64]) -> Self {
        let model = problem.model;
        let mut program = microlp::Problem::new(OptimizationDirection::Minimize);
        let scale = if start.score.cost > 0.0 { TYPICAL_COST / start.score.cost } else { 1.0 };
        let ceiling =
            if start.score.is_feasible() { start.score.cost * (1.0 + TOLERANCE) } else { f64::INFINITY };
        let slack = ceiling - least.iter().sum::<f64>();

        let mut ways: Vec<Vec<Way>> = Vec::new();
        for (task, runs) in problem.runs.iter().enumerate() {
            let is_open = |(host, run): &(usize, &Choice)| {
                terms.allowed[task][*host] && terms.admits(run) && run.cost - least[task] <= slack
            };
            let way = |(host, run): (usize, &'a Choice)| Way {
                variable: program.add_binary_var(run.cost * scale),
                hosts: [host; 2],
                choice: Some(run),
            };
            ways.push(runs.iter().enumerate().filter(is_open).map(way).collect());
        }
        for (index, &flow) in model.flows.iter().enumerate() {
            let mut own = Vec::new();
            for (from, to) in ways[flow.from].iter().flat_map(|a| ways[flow.to].iter().map(move |b| (a, b))) {
                let hosts = [from.hosts[0], to.hosts[0]];
                let (can_stay, can_leave) =
                    if hosts[0] == hosts[1] { problem.ways_within(flow, hosts[0]) } else { (false, true) };
                if can_stay {
                    own.push(Way { variable: program.add_var(0.0, (0.0, 1.0)), hosts, choice: None });
                }
                let crossing = problem.crossings[index][hosts[0]][hosts[1]].as_ref();
                let is_open = |it: &&Choice| can_leave && terms.admits(it) && it.cost <= slack;
                if let Some(crossing) = crossing.filter(is_open).filter(|_| !terms.collocated[index]) {
                    // Between two hosts, the tasks' variables already make it whole.
                    let variable = match can_stay {
                        true => program.add_binary_var(crossing.cost * scale),
                        false => program.add_var(crossing.cost * scale, (0.0, 1.0)),
                    };
                    own.push(Way { variable, hosts, choice: Some(crossing) });
                }
            }
            ways.push(own);
        }
        let devices = model.hosts.iter().zip(&problem.device_costs).map(|(host, &cost)| {
            let count = host.count as f64;
            if cost > 0.0 {
                program.add_integer_var(cost * scale, (0.0, count))
            } else {
                program.add_var(0.0, (count, count))
            }
        });
        let mut this = Self { problem, terms, ways, devices: devices.collect(), program, scale };
        this.require_one_way_each();
        this.require_limits();
        this.count_devices();
        this
    }

    pub fn add(&mut self, (sum, most): Cut) {
        let mut merged = BTreeMap::new();
        sum.into_iter().for_each(|(variable, factor)| *merged.entry(variable).or_insert(0.0) += factor);
        self.program.add_constraint(
            merged.into_iter().filter(|(_, factor)| *factor != 0.0),
            ComparisonOp::Le,
            most,
        );
    }

    pub fn solve(&self, best: &Found, deadline: Deadline) -> Answer<'a> {
        if self.ways.iter().any(Vec::is_empty) {
            return Answer { bound: f64::INFINITY, layout: None };
        }
        let mut options = SolveOptions::default();
        options.time_limit = Some(SLICE);
        options.warm_start = best.score.is_feasible().then(|| self.values_of(best));
        let mut outcome = self.program.solve_with(options);
        let outcome = loop {
            outcome = match outcome {
                Ok(outcome) if outcome.is_optimal() || deadline.has_passed() => break outcome,
                Ok(outcome) => outcome.resume(),
                Err(Error::Infeasible) if !best.score.is_feasible() => {
                    return Answer { bound: f64::INFINITY, layout: None };
                }
                // The solver's arithmetic failed, as it did if it denies a placement that we have. That proves nothing.
                Err(_) => return Answer { bound: 0.0, layout: None },
            };
        };
        let layout = outcome.solution().map(|solution| {
            let value = |way: &&Way| solution.var_value(way.variable);
            let taken =
                self.ways.iter().filter_map(|ways| ways.iter().max_by(|a, b| value(a).total_cmp(&value(b))));
            let devices = self.devices.iter().map(|&count| solution.var_value(count).round() as usize);
            Layout { ways: taken.copied().collect(), devices: devices.collect() }
        });
        let proven = outcome.solution().filter(|_| outcome.is_optimal()).map(|solution| solution.objective());
        Answer { bound: proven.or(outcome.stats().best_bound).unwrap_or(0.0) / self.scale, layout }
    }

    fn values_of(&self, Found { spots, .. }: &Found) -> Sum {
        let tasks = spots.iter().map(|spot| ([spot.host; 2], false));
        let flows = self.problem.model.flows.iter();
        let flows =
            flows.map(|&it| ([spots[it.from].host, spots[it.to].host], self.problem.is_local(it, spots)));
        let values = self.ways.iter().zip(tasks.chain(flows)).flat_map(|(ways, taken)| {
            ways.iter().map(move |way| (way.variable, f64::from((way.hosts, way.choice.is_none()) == taken)))
        });
        values.collect()
    }

    fn require_one_way_each(&mut self) {
        let (tasks, flows) = self.ways.split_at(self.problem.runs.len());
        for ways in tasks {
            self.program.add_constraint(ways.iter().map(|way| (way.variable, 1.0)), ComparisonOp::Eq, 1.0);
        }
        for (flow, ways) in self.problem.model.flows.iter().zip(flows) {
            for (end, task) in [flow.from, flow.to].into_iter().enumerate() {
                for run in &tasks[task] {
                    let there = ways.iter().filter(|way| way.hosts[end] == run.hosts[0]);
                    let sum = there.map(|way| (way.variable, 1.0)).chain([(run.variable, -1.0)]);
                    self.program.add_constraint(sum, ComparisonOp::Eq, 0.0);
                }
            }
        }
    }

    /// A limit that each device has is pooled over the host's devices.
    fn require_limits(&mut self) {
        let model = self.problem.model;
        let (mut common, mut own) =
            (vec![Sum::new(); model.limits.len()], vec![Sum::new(); model.limits.len()]);
        for way in self.ways.iter().flatten() {
            for used in way.choice.iter().flat_map(|choice| &choice.uses) {
                let share = used.amount / self.terms.room[used.limit];
                let sums = if used.bearer.is_some() { &mut own } else { &mut common };
                sums[used.limit].extend((share > NEGLIGIBLE).then_some((way.variable, share)));
            }
        }
        for ((limit, common), own) in model.limits.iter().zip(common).zip(own) {
            let mut pooled = common;
            if let Some(host) = limit.owner.filter(|_| !own.is_empty()) {
                let count = model.hosts[host].count.min(model.tasks.len()) as f64;
                pooled.extend(own.iter().map(|&(variable, share)| (variable, share / count)));
                if self.problem.device_costs[host] > 0.0 {
                    self.add(([own, vec![(self.devices[host], -1.0)]].concat(), 0.0));
                }
            }
            if pooled.iter().map(|(_, share)| share).sum::<f64>() > 1.0 {
                self.add((pooled, 1.0));
            }
        }
    }

    fn count_devices(&mut self) {
        let mut cuts = Vec::new();
        for (index, way) in
            self.ways.iter().enumerate().flat_map(|(i, ways)| ways.iter().map(move |way| (i, way)))
        {
            let [host, other] = way.hosts;
            if host == other && way.choice.is_some() && self.problem.device_costs[host] > 0.0 {
                let needed =
                    if index < self.problem.runs.len() { self.problem.breadth(index, host) } else { 2 };
                cuts.push((vec![(way.variable, needed as f64), (self.devices[host], -1.0)], 0.0));
            }
        }
        cuts.into_iter().for_each(|cut| self.add(cut));
    }
}
