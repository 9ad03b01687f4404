//! Finding the best placement, or showing that there is none.
//!
//! A mixed-integer program with a variable for each device drowns in placements that differ only in which of the
//! identical devices they use. Ours picks a host for each task, and for each flow within a host whether it leaves
//! its device. That is a relaxation. When its answer cannot be packed onto real devices, `devices.rs` makes
//! constraints that rule the answer out, and it is solved again.

mod conflict;
mod devices;
mod program;
mod search;

use std::time::{Duration, Instant};

pub(crate) use self::conflict::conflict;
use self::program::{Answer, Program};
pub(crate) use self::search::Search;
use crate::problem::{Choice, Spot};
use crate::score::{Score, TOLERANCE};

#[derive(Clone)]
pub(crate) struct Found {
    pub spots: Vec<Spot>,
    pub score: Score,
}

pub(crate) struct Solved {
    /// If nothing feasible was found, the nearest to it.
    pub best: Found,
    /// No feasible placement costs less. It is infinite if there is none.
    pub bound: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct Deadline<'a> {
    end: Option<Instant>,
    is_cancelled: &'a dyn Fn() -> bool,
}

impl Found {
    pub fn or_better(self, other: Self) -> Self {
        if other.score.beats(&self.score) { other } else { self }
    }
}

impl Solved {
    pub fn is_optimal(&self) -> bool {
        self.best.score.is_feasible() && self.best.score.cost <= self.bound * (1.0 + TOLERANCE)
    }
}

impl<'a> Deadline<'a> {
    pub fn after(time: Duration, is_cancelled: &'a dyn Fn() -> bool) -> Self {
        Self { end: Instant::now().checked_add(time), is_cancelled }
    }

    fn has_passed(&self) -> bool {
        self.end.is_some_and(|end| Instant::now() >= end) || (self.is_cancelled)()
    }
}

/// Works until the best placement is proven, or `is_enough`, or the time is up.
pub(crate) fn solve(search: &Search, is_enough: impl Fn(&Score) -> bool) -> Solved {
    let Search { problem, terms, deadline } = *search;
    let least = |(runs, allowed): (&Vec<Choice>, &Vec<bool>)| {
        runs.iter().zip(allowed).filter(|(_, is)| **is).map(|(run, _)| run.cost).fold(f64::INFINITY, f64::min)
    };
    let least: Vec<f64> = problem.runs.iter().zip(&terms.allowed).map(least).collect();
    let mut solved = Solved { best: search.run(), bound: least.iter().sum() };
    let is_done = |solved: &Solved| {
        solved.is_optimal()
            || solved.bound.is_infinite()
            || is_enough(&solved.best.score)
            || deadline.has_passed()
    };
    if is_done(&solved) {
        return solved;
    }
    let mut program = Program::new(problem, terms, &solved.best, &least);
    while !is_done(&solved) {
        let Answer { bound, layout } = program.solve(&solved.best, deadline);
        solved.bound = solved.bound.max(bound);
        let Some(layout) = layout else { break };
        let packed = devices::pack(&program, &layout);
        solved.best = solved.best.or_better(search.improve(search.judge(packed.spots)));
        if packed.cuts.is_empty() {
            break;
        }
        packed.cuts.into_iter().for_each(|cut| program.add(cut));
    }
    if solved.best.score.is_feasible() {
        solved.bound = solved.bound.min(solved.best.score.cost);
    }
    solved
}
