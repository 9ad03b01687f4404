//! The problem as MiniZinc: `placement.mzn`, followed by the data.

use crate::problem::{Choice, Problem, Terms};
use crate::{Model, Objective};

/// Gecode counts in 32 bits, so the dearest placement is scaled to this, and each limit to `CAPACITY`.
const DEAREST: f64 = 2e9;
const CAPACITY: f64 = 1e6;

/// The problem that [`plan`](crate::plan) solves, as a MiniZinc model with its data.
pub fn minizinc(model: &Model, objective: Objective) -> String {
    let (problem, terms) = (Problem::new(model, objective), Terms::new(model, |_| true));
    let (tasks, hosts) = (0..model.tasks.len(), 0..model.hosts.len());
    // Each task that has no copies may want a device of its own.
    let singles = model.tasks.iter().filter(|task| task.copies == 1).count().max(1);
    let listed = |host: usize| model.hosts[host].count.min(singles);
    let devices = hosts.clone().flat_map(|host| (0..listed(host)).map(move |number| (host, number)));

    // Each way is of a task or a flow, with its hosts. A flow that stays within a device has no choice.
    let mut ways: Vec<(usize, [usize; 2], Option<&Choice>)> = Vec::new();
    for (task, runs) in problem.runs.iter().enumerate() {
        let open = runs.iter().enumerate().filter(|&(host, _)| terms.allowed[task][host]);
        ways.extend(open.map(|(host, run)| (task, [host; 2], Some(run))));
    }
    for (index, &flow) in model.flows.iter().enumerate() {
        for (from, to) in hosts.clone().flat_map(|from| hosts.clone().map(move |to| (from, to))) {
            let (can_stay, can_leave) =
                if from == to { problem.ways_within(flow, to) } else { (false, true) };
            let crossing =
                problem.crossings[index][from][to].as_ref().filter(|_| can_leave && !terms.collocated[index]);
            let choices = can_stay.then_some(None).into_iter().chain(crossing.map(Some));
            ways.extend(choices.map(|choice| (tasks.end + index, [from, to], choice)));
        }
    }
    ways.retain(|(.., choice)| choice.is_none_or(|choice| terms.admits(choice)));

    let cost = |choice: Option<&Choice>| choice.map_or(0.0, |choice| choice.cost);
    let dearest =
        ways.chunk_by(|a, b| a.0 == b.0).map(|own| own.iter().map(|it| cost(it.2)).fold(0.0, f64::max));
    let most_devices =
        |host| tasks.clone().map(|task| problem.breadth(task, host)).fold(listed(host), usize::max);
    let dearest: f64 =
        dearest.chain(hosts.clone().map(|it| most_devices(it) as f64 * problem.device_costs[it])).sum();
    let unit = if dearest > 0.0 { dearest / DEAREST } else { 1.0 };
    let mut uses = Vec::new();
    for (way, (.., choice)) in ways.iter().enumerate() {
        for used in choice.iter().flat_map(|choice| &choice.uses) {
            let share = (CAPACITY * used.amount / terms.room[used.limit]).round() as usize;
            uses.extend(
                (share > 0).then(|| [way + 1, used.limit + 1, used.bearer.map_or(0, |it| it + 1), share]),
            );
        }
    }

    let data = [
        format!("unit = {unit:.15e};\nunit_name = {};\ncapacity = {CAPACITY};", quoted(objective.unit())),
        array("task_name", model.tasks.iter().map(|task| quoted(&task.name))),
        array("task_copies", model.tasks.iter().map(|task| task.copies)),
        array("flow_from", model.flows.iter().map(|flow| flow.from + 1)),
        array("flow_to", model.flows.iter().map(|flow| flow.to + 1)),
        array("host_name", model.hosts.iter().map(|host| quoted(&host.name))),
        array("host_count", model.hosts.iter().map(|host| host.count)),
        array("host_device_cost", problem.device_costs.iter().map(|cost| (cost / unit).round())),
        array("device_host", devices.clone().map(|(host, _)| host + 1)),
        array("device_number", devices.map(|(_, number)| number)),
        array("limit_host", model.limits.iter().map(|limit| limit.owner.map_or(0, |host| host + 1))),
        array("way_item", ways.iter().map(|(item, ..)| item + 1)),
        array("way_from", ways.iter().map(|(_, [from, _], _)| from + 1)),
        array("way_to", ways.iter().map(|(_, [_, to], _)| to + 1)),
        array("way_is_local", ways.iter().map(|(.., choice)| choice.is_none())),
        array("way_cost", ways.iter().map(|way| (cost(way.2) / unit).round())),
    ];
    let columns = ["use_way", "use_limit", "use_bearer", "use_amount"].into_iter().enumerate();
    let columns = columns.map(|(column, name)| array(name, uses.iter().map(|row| row[column])));
    format!(
        "{}\n{}\n",
        include_str!("placement.mzn"),
        data.into_iter().chain(columns).collect::<Vec<_>>().join("\n")
    )
}

fn array(name: &str, items: impl Iterator<Item: ToString>) -> String {
    format!("{name} = [{}];", items.map(|item| item.to_string()).collect::<Vec<_>>().join(", "))
}

/// Names have no control characters. Doubling a backslash also keeps `\(` from starting an expression.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
