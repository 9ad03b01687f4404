//! Improving the solver's plan with the simulator, which sees the queues that the objective leaves out.
//!
//! Candidates are sifted in short runs and compared in full ones. With the same events and seed, the result is never
//! slower than a feasible naive placement. Under `wan` and `energy` it chooses only among plans that meet the
//! objective equally well.

use std::collections::{HashMap, HashSet};

use crate::model::Source;
use crate::problem::Spot;
use crate::score::TOLERANCE;
use crate::simulator::Simulator;
use crate::solve::{Found, Search};
use crate::{Error, Objective, Result, TaskKind};

/// The length of the runs that sift candidates.
const TRIAL_EVENTS: u64 = 2000;
/// What those runs may take between them. It is not a time, so that a plan does not depend on the machine.
const TRIAL_EXECUTIONS: u64 = 1_000_000;
/// How many of a placement's neighbours are tried.
const NEIGHBOURS: usize = 8;
/// A neighbour must be faster by this share, so that noise does not scatter tasks.
const GAIN: f64 = 0.005;
/// Under a steady load, a placement that was slower by this share in a short run needs no full one.
const DOUBT: f64 = 0.03;

struct Trials<'a> {
    simulator: Simulator<'a>,
    latencies: HashMap<Vec<Spot>, f64>,
    /// The placements whose queues had filled.
    settled: HashSet<Vec<Spot>>,
    executions: u64,
}

/// Returns a feasible placement that in a full simulation is no slower than the solver's, nor than a feasible
/// naive one. Under an objective other than latency, only those that meet it as well as the solver's count.
pub(crate) fn refine(
    search: &Search,
    simulator: Simulator,
    solved: &Found,
    naive: &[Found],
) -> Result<Found> {
    let is_fit = |found: &Found| {
        let is_as_cheap = found.score.cost <= solved.score.cost * (1.0 + TOLERANCE);
        found.score.is_feasible() && (search.problem.objective == Objective::Latency || is_as_cheap)
    };
    let mut finalists: Vec<Found> =
        [solved].into_iter().chain(naive).filter(|it| is_fit(it)).cloned().collect();
    let short = Simulator { events: simulator.events.min(TRIAL_EVENTS), is_hasty: true, ..simulator };
    let mut trials = Trials::new(short);
    let cannot_beat = |found: &Found, latency: f64| search.problem.least_latency(&found.spots) > latency;

    let mut best = (f64::INFINITY, solved.clone());
    for start in &finalists {
        if trials.is_spent() && cannot_beat(start, best.0) {
            continue;
        }
        let mut here = (trials.latency(&start.spots)?, start.clone());
        while let Some(next) = trials.step(search, &here, is_fit)? {
            here = next;
        }
        if here.0 < best.0 * (1.0 - GAIN) {
            best = here;
        }
    }
    if is_steady(short) && best.0.is_finite() {
        let most = best.0 * (1.0 + DOUBT);
        finalists
            .retain(|it| trials.latencies.get(&it.spots).map_or(!cannot_beat(it, most), |&it| it <= most));
    }
    if finalists.iter().all(|it| it.spots == best.1.spots) {
        return Ok(best.1);
    }
    finalists.push(best.1);

    let mut finals = Trials::new(simulator);
    // For a large fleet or a long period, the shortest run is already a full one.
    if short.window() == simulator.window() {
        finals.latencies.extend(trials.latencies.into_iter().filter(|it| trials.settled.contains(&it.0)));
    }
    let mut winner = (f64::INFINITY, solved.clone());
    for finalist in finalists {
        if cannot_beat(&finalist, winner.0) {
            continue;
        }
        let latency = finals.latency(&finalist.spots)?;
        if latency < winner.0 {
            winner = (latency, finalist);
        }
    }
    Ok(winner.1)
}

/// Whether a short run shows all that a long one would: the sources tick in step with events of one size, and
/// every task has run many times.
fn is_steady(Simulator { model, events, .. }: Simulator) -> bool {
    let seconds = events as f64 / model.total_rate(TaskKind::Source);
    model.tasks.iter().all(|task| {
        let ticks = |it: Source| it.is_regular() && task.rate == model.tasks[0].rate;
        task.source.is_none_or(ticks) && task.rate.min(task.rate_out()) * seconds >= 100.0
    })
}

impl<'a> Trials<'a> {
    fn new(simulator: Simulator<'a>) -> Self {
        Self { simulator, latencies: HashMap::new(), settled: HashSet::new(), executions: 0 }
    }

    fn is_spent(&self) -> bool {
        self.executions > TRIAL_EXECUTIONS
    }

    fn latency(&mut self, spots: &[Spot]) -> Result<f64> {
        if let Some(&latency) = self.latencies.get(spots) {
            return Ok(latency);
        }
        let simulated = self.simulator.simulate(spots)?;
        self.executions += simulated.measured.as_ref().map_or(TRIAL_EVENTS, |measured| measured.executions);
        if simulated.measured.as_ref().is_none_or(|measured| measured.events_to_settle.is_none()) {
            self.settled.insert(spots.into());
        }
        self.latencies.insert(spots.into(), simulated.mean_latency());
        Ok(simulated.mean_latency())
    }

    /// The fastest of the likeliest neighbours, if it is faster.
    fn step(
        &mut self,
        search: &Search,
        (latency, here): &(f64, Found),
        is_fit: impl Fn(&Found) -> bool,
    ) -> Result<Option<(f64, Found)>> {
        if self.is_spent() {
            return Ok(None);
        }
        let is_cancelled = self.simulator.is_cancelled;
        let tasks = (0..here.spots.len()).take_while(|_| !is_cancelled());
        let moves = tasks.flat_map(|task| search.moves(&here.spots, task));
        let fit = moves.map(|spots| search.judge(spots)).filter(|it| is_fit(it) && it.spots != here.spots);
        let mut neighbours: Vec<_> = fit.map(|it| (search.problem.estimate(&it.spots), it)).collect();
        if is_cancelled() {
            return Err(Error::Cancelled);
        }
        neighbours.sort_by(|a, b| a.0.total_cmp(&b.0));
        neighbours.dedup_by(|a, b| a.0 == b.0);
        let (mut best, mut to_beat) = (None, latency * (1.0 - GAIN));
        for (_, neighbour) in neighbours.into_iter().take(NEIGHBOURS) {
            if self.is_spent() {
                break;
            }
            let latency = self.latency(&neighbour.spots)?;
            if latency < to_beat {
                (best, to_beat) = (Some((latency, neighbour)), latency);
            }
        }
        Ok(best)
    }
}
