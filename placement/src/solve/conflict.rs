//! Naming the constraints that cannot all hold.

use super::{Deadline, Search, solve};
use crate::problem::{Choice, Problem, Terms};
use crate::report::describe_limit;
use crate::score::Score;
use crate::{Model, Objective, Resource};

/// Lifts each constraint of an infeasible model in turn, and leaves it lifted if the rest still conflict. So
/// none of those that remain can be spared, unless the time ran out.
///
/// The constraints are numbered as in [`Terms`], and then come the pairs of hosts that no route joins.
pub(crate) fn conflict(model: &Model, deadline: Deadline) -> Vec<String> {
    let (mut problem, unjoined) = (Problem::new(model, Objective::Latency), unjoined(model));
    let first_pair = model.rules.len() + model.limits.len();
    let limits = model.limits.iter().map(|limit| limit.capacity.is_finite());
    let mut in_force: Vec<bool> = model.rules.iter().map(|_| true).chain(limits).collect();
    in_force.resize(first_pair + unjoined.len(), true);

    // Whole kinds go first, since each constraint that is lifted makes the later problems easier.
    let of_kind = |kind| {
        let numbered = (model.rules.len()..).zip(&model.limits);
        numbered.filter(|(_, limit)| limit.resource == kind).map(|(number, _)| number).collect::<Vec<_>>()
    };
    let routes = Vec::from_iter(first_pair..in_force.len());
    let kinds =
        [routes].into_iter().chain([Resource::Power, Resource::Cpu, Resource::Bandwidth].map(of_kind));
    for lifted in kinds.chain((0..in_force.len()).rev().map(|number| vec![number])) {
        if !lifted.iter().any(|&number| in_force[number]) || deadline.has_passed() {
            continue;
        }
        let mut rest = in_force.clone();
        lifted.into_iter().for_each(|number| rest[number] = false);
        for (&(a, b), &is_missing) in unjoined.iter().zip(&rest[first_pair..]) {
            for crossings in &mut problem.crossings {
                let free = || (!is_missing).then(Choice::default);
                (crossings[a][b], crossings[b][a]) = (free(), free());
            }
        }
        let search = Search { problem: &problem, terms: &Terms::new(model, |number| rest[number]), deadline };
        if solve(&search, Score::is_feasible).bound.is_infinite() {
            in_force = rest;
        }
    }

    let texts =
        model.rules.iter().map(|rule| rule.text.clone()).chain(model.limits.iter().map(describe_limit));
    let mut conflict: Vec<String> =
        texts.zip(&in_force).filter(|(_, is)| **is).map(|(text, _)| text).collect();
    let missing: Vec<_> =
        (first_pair..).zip(unjoined).filter(|(it, _)| in_force[*it]).map(|it| it.1).collect();
    for pairs in missing.chunk_by(|a, b| a.0 == b.0) {
        let name = |&(from, to): &(usize, usize)| {
            if from == to { "its other devices" } else { &model.hosts[to].name }
        };
        let others = pairs.iter().map(name).collect::<Vec<_>>().join(" or ");
        conflict.push(format!("no route joins {} to {others}", model.hosts[pairs[0].0].name));
    }
    conflict
}

/// A host is paired with itself if its devices cannot reach each other.
fn unjoined(model: &Model) -> Vec<(usize, usize)> {
    let hosts = &model.hosts;
    let pairs = (0..hosts.len()).flat_map(|from| (from..hosts.len()).map(move |to| (from, to)));
    pairs
        .filter(|&(from, to)| (from != to || hosts[from].count > 1) && model.route(from, to).is_none())
        .collect()
}
