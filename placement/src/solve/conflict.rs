//! Naming the constraints that cannot all hold.

use super::{Deadline, Search, solve};
use crate::Resource;
use crate::problem::{Problem, Terms};
use crate::report::describe_limit;
use crate::score::Score;

/// Lifts each constraint of an infeasible problem in turn, and leaves it lifted if the rest still conflict. So
/// none of those that remain can be spared, unless the time ran out.
pub(crate) fn conflict(problem: &Problem, deadline: Deadline) -> Vec<String> {
    let model = problem.model;
    let limits = model.limits.iter().map(|limit| limit.capacity.is_finite());
    let mut in_force: Vec<bool> = model.rules.iter().map(|_| true).chain(limits).collect();
    // Limits go first, and a whole kind at once, since each that is lifted makes the later problems easier.
    let of_kind = |kind| {
        let numbered = (model.rules.len()..).zip(&model.limits);
        numbered.filter(|(_, limit)| limit.resource == kind).map(|(number, _)| number).collect::<Vec<_>>()
    };
    let kinds = [Resource::Power, Resource::Cpu, Resource::Bandwidth].map(of_kind);
    for lifted in kinds.into_iter().chain((0..in_force.len()).rev().map(|number| vec![number])) {
        if lifted.iter().any(|&number| in_force[number]) && !deadline.has_passed() {
            let terms = Terms::new(model, |number| in_force[number] && !lifted.contains(&number));
            if solve(&Search { problem, terms: &terms, deadline }, Score::is_feasible).bound.is_infinite() {
                lifted.into_iter().for_each(|number| in_force[number] = false);
            }
        }
    }
    let texts =
        model.rules.iter().map(|rule| rule.text.clone()).chain(model.limits.iter().map(describe_limit));
    let mut conflict: Vec<String> = texts.zip(in_force).filter(|(_, is)| *is).map(|(text, _)| text).collect();
    let pairs = (0..model.hosts.len()).flat_map(|from| (0..from).map(move |to| (to, from)));
    let unjoined = pairs.filter(|&(from, to)| model.route(from, to).is_none()).take(3);
    let name = |host: usize| &model.hosts[host].name;
    conflict.extend(unjoined.map(|(from, to)| format!("no route joins {} and {}", name(from), name(to))));
    conflict
}
