//! Joining tasks into a graph, and carrying rates, sizes and copies down it.

use ripplestream_settings::Result;

use super::tasks::Declaration;
use super::values::unknown;
use super::{Flow, Host, TaskKind};

const MAX_COPIES: usize = 1_000_000;
const MAX_FLOWS: usize = 2000;

/// Returns the tasks, each after its inputs, and the flows between them.
pub(super) fn connect<'a>(
    declarations: Vec<Declaration<'a>>,
    hosts: &[Host],
) -> Result<(Vec<Declaration<'a>>, Vec<Flow>)> {
    let inputs = inputs(&declarations)?;
    let mut order = Vec::new();
    for task in 0..declarations.len() {
        visit(task, &inputs, &mut Vec::new(), &mut order).map_err(|cycle| {
            let names: Vec<&str> = cycle.iter().rev().map(|&task| &*declarations[task].task.name).collect();
            declarations[cycle[0]].section.fault("input", format!("it makes a cycle: {}", names.join(" -> ")))
        })?;
    }
    let is_unread =
        |&task: &usize| declarations[task].task.kind != TaskKind::Sink && !inputs.concat().contains(&task);
    if let Some(Declaration { section, task, .. }) =
        (0..declarations.len()).find(is_unread).map(|task| &declarations[task])
    {
        return Err(section.fault("name", format!("nothing reads {:?}; make it an `input`", task.name)));
    }
    let mut places = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &task)| places[task] = place);
    let mut sorted: Vec<_> = declarations.into_iter().enumerate().collect();
    sorted.sort_by_key(|(task, _)| places[*task]);

    let (mut declarations, mut flows, mut copies) = (Vec::<Declaration>::new(), Vec::new(), 0);
    for (task, mut declaration) in sorted {
        let from: Vec<usize> = inputs[task].iter().map(|&input| places[input]).collect();
        derive(&mut declaration, &from.iter().map(|&input| &declarations[input]).collect::<Vec<_>>(), hosts)?;
        flows.extend(from.into_iter().map(|from| Flow { from, to: declarations.len() }));
        copies += declaration.task.copies;
        if copies > MAX_COPIES {
            return Err(declaration
                .section
                .fault("name", "the tasks have more than a million copies between them"));
        }
        declarations.push(declaration);
    }
    Ok((declarations, flows))
}

fn inputs(declarations: &[Declaration]) -> Result<Vec<Vec<usize>>> {
    let names = declarations.iter().map(|declaration| &*declaration.task.name);
    let find = |name: &str| names.clone().position(|other| other == name);
    let (mut all, mut flows) = (Vec::new(), 0);
    for (index, Declaration { section, task, inputs, .. }) in declarations.iter().enumerate() {
        if find(&task.name) != Some(index) {
            return Err(section.fault("name", format!("another task is called {:?}", task.name)));
        }
        flows += inputs.len();
        if flows > MAX_FLOWS {
            return Err(
                section.fault("input", format!("the tasks have more than {MAX_FLOWS} inputs between them"))
            );
        }
        let mut found = Vec::new();
        for name in inputs {
            let fault = match find(name) {
                None => unknown("task", name, names.clone()),
                Some(input) if declarations[input].task.kind == TaskKind::Sink => {
                    format!("{name:?} is a sink")
                }
                Some(input) if found.contains(&input) => format!("{name:?} is named twice"),
                Some(input) => {
                    found.push(input);
                    continue;
                }
            };
            return Err(section.fault("input", fault));
        }
        all.push(found);
    }
    Ok(all)
}

/// Adds a task to the order, after its inputs. Fails with a cycle, which runs against the flows.
fn visit(
    task: usize,
    inputs: &[Vec<usize>],
    path: &mut Vec<usize>,
    order: &mut Vec<usize>,
) -> std::result::Result<(), Vec<usize>> {
    if let Some(start) = path.iter().position(|&other| other == task) {
        return Err([&path[start..], &[task]].concat());
    }
    if !order.contains(&task) {
        path.push(task);
        inputs[task].iter().try_for_each(|&input| visit(input, inputs, path, order))?;
        order.extend(path.pop());
    }
    Ok(())
}

fn derive(declaration: &mut Declaration, inputs: &[&Declaration], hosts: &[Host]) -> Result<()> {
    // Where different fleets meet, one task takes the events of all their copies.
    if let Some(first) = inputs.first() {
        declaration.fleet = first.fleet.filter(|_| inputs.iter().all(|input| input.fleet == first.fleet));
    }
    let task = &mut declaration.task;
    task.copies = declaration.fleet.map_or(1, |(host, each)| hosts[host].count * each);
    let rate_from = |input: &Declaration| input.task.rate_out() * (input.task.copies / task.copies) as f64;
    if !inputs.is_empty() {
        let rate: f64 = inputs.iter().map(|input| rate_from(input)).sum();
        let bytes: f64 = inputs.iter().map(|input| rate_from(input) * input.task.size).sum();
        task.rate = rate;
        if !task.fixes_size {
            task.size = bytes / rate * declaration.productivity;
        }
    }
    for (key, figure) in [("selectivity", task.rate_out()), ("productivity", task.size)] {
        if !(1e-15..=1e15).contains(&figure) {
            return Err(declaration
                .section
                .fault(key, "with those before it, this makes a flow absurdly large or small"));
        }
    }
    Ok(())
}
