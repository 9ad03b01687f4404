//! Solving, refining and simulating, put together.

use std::time::Duration;

use crate::model::Host;
use crate::problem::{Problem, Spot, Terms};
use crate::refine::refine;
use crate::report::{breaches, loads};
use crate::simulator::{Simulator, is_overload};
use crate::solve::{Deadline, Found, Search, Solved, conflict, solve};
use crate::{
    Error, Load, Model, Objective, Options, Outcome, Placement, Plan, Proof, Result, Simulation, Tier,
};

/// The version of a plan's JSON, which rises if a key changes its meaning.
const FORMAT: u32 = 1;
/// The naive placements get at least this long, so that a short time limit does not change them.
const NAIVE_TIME: Duration = Duration::from_secs(2);
/// Above this utilisation a queue takes very long to settle.
const CROWDED: f64 = 0.95;

struct Planner<'a> {
    problem: Problem<'a>,
    terms: Terms,
    options: &'a Options,
    simulator: Simulator<'a>,
    notices: Vec<String>,
}

/// Finds the best placement. `is_cancelled` is polled, and stops the work once it is true.
pub fn plan(model: &Model, options: &Options, is_cancelled: &dyn Fn() -> bool) -> Result<Plan> {
    let mut planner = Planner::new(model, options, is_cancelled)?;
    let solved = planner.solve()?;
    if !solved.best.score.is_feasible() {
        return Err(planner.failure(&solved));
    }
    let naive = if options.refine { planner.naive().into() } else { Vec::new() };
    let chosen = match planner.refine(&solved.best, &naive) {
        Err(Error::Usage(reason)) => {
            planner.notices.push(format!("the plan is not refined, because {reason}"));
            solved.best.clone()
        }
        refined => refined?,
    };
    let Planner { problem, mut notices, .. } = planner;
    let loads = loads(model, &problem.peaks(&chosen.spots));
    let full =
        loads.iter().filter(|it| is_overload(it.resource, it.used, it.capacity.unwrap_or(f64::INFINITY)));
    notices
        .extend(full.map(|load| format!("with {load}, a queue will grow without end; lower the hardness")));
    Ok(Plan {
        format: FORMAT,
        objective: options.objective,
        unit: options.objective.unit(),
        value: chosen.score.cost,
        solver: proof(&solved),
        refined: chosen.spots != solved.best.spots,
        placement: Placement::new(&problem, &chosen.spots),
        loads,
        notices,
    })
}

/// Simulates the plan that [`plan`] gives, and the two naive placements.
///
/// If no plan is feasible, the nearest placement that was found takes its place, so that the overload shows.
pub fn simulate(model: &Model, options: &Options, is_cancelled: &dyn Fn() -> bool) -> Result<Simulation> {
    let mut planner = Planner::new(model, options, is_cancelled)?;
    let (solved, naive) = (planner.solve()?, planner.naive());
    let chosen = match solved.best.score {
        score if score.is_feasible() => planner.refine(&solved.best, &naive)?,
        score if score.faults > 0 => return Err(planner.failure(&solved)),
        _ => {
            let failure = planner.failure(&solved);
            planner
                .notices
                .push(format!("the optimised placement is only the nearest to feasible: {failure}"));
            solved.best
        }
    };
    let optimised = planner.outcome("optimised", &chosen)?;
    let mut of = |name, found: &Found| {
        if found.spots == chosen.spots { Ok(optimised.clone()) } else { planner.outcome(name, found) }
    };
    let (edge_only, cloud_only) = (of("edge only", &naive[0])?, of("cloud only", &naive[1])?);
    Ok(Simulation { optimised, edge_only, cloud_only, notices: planner.notices })
}

fn proof(solved: &Solved) -> Proof {
    let (optimal, value) = (solved.is_optimal(), solved.best.score.cost);
    let bound = if optimal { value } else { solved.bound };
    Proof { optimal, value, bound, gap: if optimal { 0.0 } else { 1.0 - bound / value } }
}

impl<'a> Planner<'a> {
    fn new(model: &'a Model, options: &'a Options, is_cancelled: &'a dyn Fn() -> bool) -> Result<Self> {
        options.check()?;
        let mut notices = Vec::new();
        let mut edge = model.hosts.iter().filter(|host| host.tier == Tier::Edge);
        if let Some(host) = edge.find(|host| host.power.idle + host.power.per_thread == 0.0) {
            notices.push(format!(
                "{} has no `idle_power` or `busy_power`, so its energy is not counted",
                host.name
            ));
        }
        let simulator =
            Simulator { model, events: options.events, seed: options.seed, is_hasty: false, is_cancelled };
        let (problem, terms) = (Problem::new(model, options.objective), Terms::new(model, |_| true));
        Ok(Self { problem, terms, options, simulator, notices })
    }

    fn search(&self, time: Duration) -> Search<'_> {
        let deadline = Deadline::after(time, self.simulator.is_cancelled);
        Search { problem: &self.problem, terms: &self.terms, deadline }
    }

    fn solve(&self) -> Result<Solved> {
        let mut solved = solve(&self.search(self.options.time_limit), |_| false);
        // The time may have run out before the search came upon even a naive placement.
        if !solved.best.score.is_feasible() && solved.bound.is_finite() {
            solved.best = self.naive().into_iter().fold(solved.best, Found::or_better);
        }
        if (self.simulator.is_cancelled)() { Err(Error::Cancelled) } else { Ok(solved) }
    }

    /// Edge-only and cloud-only, which are the same under every objective.
    fn naive(&self) -> [Found; 2] {
        let problem = Problem::new(self.problem.model, Objective::Latency);
        [Tier::Edge, Tier::Cloud].map(|tier| {
            let search = self.search(self.options.time_limit.max(NAIVE_TIME));
            search.judge(Search { problem: &problem, ..search }.naive(tier).spots)
        })
    }

    fn refine(&self, solved: &Found, naive: &[Found]) -> Result<Found> {
        match self.options.refine {
            true => refine(&self.search(self.options.time_limit), self.simulator, solved, naive),
            false => Ok(solved.clone()),
        }
    }

    fn failure(&self, solved: &Solved) -> Error {
        if solved.bound.is_finite() {
            return Error::Undecided;
        }
        let (model, Found { spots, score }) = (self.problem.model, &solved.best);
        let conflict = conflict(model, self.search(self.options.time_limit).deadline);
        if (self.simulator.is_cancelled)() {
            return Error::Cancelled;
        }
        let mut nearest = Vec::new();
        if score.faults == 0 {
            nearest = breaches(model, &self.problem.peaks(spots));
            nearest.extend(narrow_fleets(model, spots));
        }
        Error::Infeasible { conflict, nearest }
    }

    /// Simulates a placement, and gives notice if its latency is in doubt.
    fn outcome(&mut self, name: &str, found: &Found) -> Result<Outcome> {
        let simulated =
            (found.score.faults == 0).then(|| self.simulator.simulate(&found.spots)).transpose()?;
        let events_to_settle = simulated.as_ref().and_then(|it| it.measured.as_ref()?.events_to_settle);
        let outcome = Outcome::new(&self.problem, found, simulated);
        let is_crowded = |it: &&Load| is_overload(it.resource, it.utilisation.unwrap_or(0.0), CROWDED);
        if let Some(events) = events_to_settle {
            let advice = format!("they need --events={events}");
            self.notices.push(format!(
                "the latency of {name} is too low, as its queues were still filling; {advice}"
            ));
        } else if let Some(load) = outcome.loads.iter().find(is_crowded).filter(|_| !outcome.overloaded) {
            self.notices.push(format!("{name} has {load}, so more --events may change its latency"));
        }
        Ok(outcome)
    }
}

/// The hosts that have more devices than any task of a fleet on them can use.
fn narrow_fleets(model: &Model, spots: &[Spot]) -> impl Iterator<Item = String> {
    model.hosts.iter().enumerate().filter_map(move |(index, Host { name, count, .. })| {
        let there = model.tasks.iter().zip(spots).filter(|(_, spot)| spot.host == index);
        let copies = there.map(|(task, _)| task.copies).max().filter(|it| (2..*count).contains(it))?;
        Some(format!(
            "a fleet on only {copies} of the {count} devices of {name}; make the others another host"
        ))
    })
}
