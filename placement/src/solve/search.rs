//! A local search. It gives the solver a start, and makes the naive placements.

use std::collections::HashSet;

use super::{Deadline, Found};
use crate::problem::{Problem, Spot, Terms};
use crate::{TaskKind, Tier};

/// How many of the best starts are improved.
const STARTS: usize = 4;

pub(crate) struct Search<'a> {
    pub problem: &'a Problem<'a>,
    pub terms: &'a Terms,
    pub deadline: Deadline<'a>,
}

impl Search<'_> {
    /// The best that is found, which need not be feasible.
    pub fn run(&self) -> Found {
        let improved = self.starts().into_iter().take(STARTS).map(|start| self.improve(start));
        improved.reduce(Found::or_better).expect("a model has a host")
    }

    /// Every operator in one tier, as far as the rules let it be. It spills onto further devices only if that
    /// makes it feasible.
    pub fn naive(&self, tier: Tier) -> Found {
        let (model, mut terms) = (self.problem.model, self.terms.clone());
        let is_tied =
            |task| model.flows.iter().zip(&self.terms.collocated).any(|(flow, &is)| is && flow.to == task);
        for (task, allowed) in terms.allowed.iter_mut().enumerate() {
            let narrow: Vec<_> =
                allowed.iter().zip(&model.hosts).map(|(&is, host)| is && host.tier == tier).collect();
            if model.tasks[task].kind == TaskKind::Operator && !is_tied(task) && narrow.contains(&true) {
                *allowed = narrow;
            }
        }
        let search = Search { terms: &terms, ..*self };
        let (plain, improved) = (search.starts().swap_remove(0), search.run());
        if improved.score.is_feasible() || improved.score.faults < plain.score.faults {
            improved
        } else {
            plain
        }
    }

    /// Takes every move that helps, until none does.
    pub fn improve(&self, mut best: Found) -> Found {
        let tasks = best.spots.len();
        let (mut task, mut unchanged) = (0, 0);
        while unchanged < tasks && !self.deadline.has_passed() {
            let before = best.score;
            best = self
                .moves(&best.spots, task)
                .into_iter()
                .map(|it| self.judge(it))
                .fold(best, Found::or_better);
            unchanged = if best.score.beats(&before) { 0 } else { unchanged + 1 };
            task = (task + 1) % tasks;
        }
        best
    }

    pub fn judge(&self, mut spots: Vec<Spot>) -> Found {
        // Devices are numbered as they first appear, so that equal placements look equal.
        let mut seen: Vec<Spot> = Vec::new();
        for (spot, _) in spots.iter_mut().zip(&self.problem.model.tasks).filter(|(_, task)| task.copies == 1)
        {
            if !seen.contains(spot) {
                seen.push(*spot);
            }
            spot.device = seen.iter().filter(|it| it.host == spot.host).take_while(|it| *it != spot).count();
        }
        Found { score: self.problem.score(self.terms, &spots), spots }
    }

    /// The placements in which a task is elsewhere: alone, or with the tasks beside it on its device that are
    /// downstream of it, upstream, or either.
    pub fn moves(&self, spots: &[Spot], task: usize) -> Vec<Vec<Spot>> {
        let model = self.problem.model;
        let mut parties: Vec<Vec<bool>> = Vec::new();
        for (down, up) in [(false, false), (true, false), (false, true), (true, true)] {
            let mut party: Vec<bool> = (0..spots.len()).map(|other| other == task).collect();
            let flows = model.flows.iter().zip(&self.terms.collocated);
            let flows = flows.filter(|(flow, _)| spots[flow.from] == spots[flow.to]);
            let draws = |party: &[bool], from: usize, to: usize, is_tied: bool| {
                party[from] != party[to] && (is_tied || if party[from] { down } else { up })
            };
            while let Some((flow, _)) =
                flows.clone().find(|(flow, is)| draws(&party, flow.from, flow.to, **is))
            {
                (party[flow.from], party[flow.to]) = (true, true);
            }
            if !parties.contains(&party) {
                parties.push(party);
            }
        }
        let mut moves = Vec::new();
        for host in (0..model.hosts.len()).filter(|&host| self.terms.allowed[task][host]) {
            let in_use = spots.iter().filter(|it| it.host == host).map(|it| it.device + 1).max().unwrap_or(0);
            let devices = (0..model.hosts[host].count.min(in_use + 1)).map(|device| Spot { host, device });
            for (to, party) in devices.flat_map(|to| parties.iter().map(move |party| (to, party))) {
                let moved =
                    |(other, &spot): (usize, &Spot)| match party[other] && self.terms.allowed[other][host] {
                        true if model.tasks[other].copies > 1 => Spot { host, device: 0 },
                        true => to,
                        false => spot,
                    };
                moves.push(spots.iter().enumerate().map(moved).collect());
            }
        }
        moves.retain(|moved| moved != spots);
        moves
    }

    /// Best first: each task beside its input, or else all on one host, as far as they are allowed.
    fn starts(&self) -> Vec<Found> {
        let model = self.problem.model;
        let start = |wanted: Option<usize>| {
            let mut spots: Vec<Spot> = Vec::new();
            for (task, allowed) in self.terms.allowed.iter().enumerate() {
                let inputs =
                    model.flows.iter().zip(&self.terms.collocated).filter(|(flow, _)| flow.to == task);
                let beside = |only_tied: bool| {
                    inputs
                        .clone()
                        .filter(move |(_, is)| **is || !only_tied)
                        .map(|(flow, _)| spots[flow.from].host)
                };
                let mut hosts = beside(true).chain(wanted).chain(beside(false)).chain(0..allowed.len());
                let host = hosts.find(|&host| allowed[host]).unwrap_or(0);
                drop(hosts);
                spots.push(Spot { host, device: 0 });
            }
            spots
        };
        let mut seen = HashSet::new();
        let all = [None].into_iter().chain((0..model.hosts.len()).map(Some)).map(start);
        let mut starts: Vec<Found> =
            all.filter(|it| seen.insert(it.clone())).map(|it| self.judge(it)).collect();
        // The bits of figures that are not negative are in their order.
        starts
            .sort_by_key(|Found { score, .. }| (score.faults, score.excess.to_bits(), score.cost.to_bits()));
        starts
    }
}
