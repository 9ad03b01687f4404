//! Plans and simulations, as people read them.

use std::fmt;

use super::{Load, Outcome, Plan, Simulation, Table};
use crate::model::Limit;
use crate::simulator::is_overload;
use crate::{Objective, Resource};

impl Plan {
    /// What was made small, and what is proven of it.
    pub fn summary(&self) -> String {
        let (noun, show): (_, fn(f64) -> String) = match self.objective {
            Objective::Latency => ("sum of latencies", |ms| format!("{} ms", figure(ms))),
            Objective::Wan => ("WAN traffic", |bytes| amount(Resource::Bandwidth, bytes)),
            Objective::Energy => ("energy for each event", |mj| format!("{} mJ", figure(mj))),
        };
        let proof = match self.solver.optimal {
            true => "proven optimal".into(),
            false => format!("not proven optimal: the gap is {}%", figure(100.0 * self.solver.gap)),
        };
        match self.refined {
            false => format!("{noun} {}, {proof}", show(self.value)),
            true => format!(
                "{noun} {}; in simulation this plan is faster than the solver's ({}, {proof})",
                show(self.value),
                show(self.solver.value)
            ),
        }
    }

    /// Where the tasks run, and what that uses.
    pub fn tables(&self) -> Vec<Table> {
        let tasks = self.placement.tasks.iter().map(|task| {
            let outputs =
                self.placement.flows.iter().filter(|flow| flow.from == task.name && !flow.links.is_empty());
            let sent = outputs.map(|flow| flow.bytes_per_second).reduce(|a, b| a + b);
            let sent = sent.map_or(String::new(), |bytes| amount(Resource::Bandwidth, bytes));
            [task.name.clone(), task.runs_on.clone(), task.tier.name().into(), sent]
        });
        let loads = self.loads.iter().map(|load| {
            let capacity = load.capacity.map_or(String::new(), |capacity| amount(load.resource, capacity));
            let share = load.utilisation.map_or(String::new(), percent);
            [title(load.resource, &load.name), amount(load.resource, load.used), capacity, share]
        });
        vec![
            Table::new(["task", "runs on", "tier", "sends over links"], tasks),
            Table::new(["resource", "used", "of", "share"], loads),
        ]
    }
}

impl Simulation {
    /// The figures of the three placements side by side, their loads, and where their tasks run.
    pub fn tables(&self) -> Vec<Table> {
        let [(first, a), (second, b), (third, c)] = self.outcomes();
        let row = |title: &str, cell: &dyn Fn(&Outcome) -> String| [title.into(), cell(a), cell(b), cell(c)];
        let measure = |title: &str, unit: &str, field: fn(&Outcome) -> Option<f64>| {
            row(title, &|it| field(it).map_or("-".into(), |value| format!("{} {unit}", figure(value))))
        };
        let state = |outcome: &Outcome| match (outcome.overloaded, outcome.feasible) {
            (true, _) => "overloaded",
            (_, false) => "infeasible",
            _ => "feasible",
        };
        let figures = [
            row("state", &|it| state(it).into()),
            measure("mean latency", "ms", |it| it.latency_ms),
            measure("  median", "ms", |it| it.latency_p50_ms),
            measure("  95th percentile", "ms", |it| it.latency_p95_ms),
            measure("  99th percentile", "ms", |it| it.latency_p99_ms),
            measure("energy for each event", "mJ", |it| it.energy_mj),
            measure("  processing", "mJ", |it| it.processing_energy_mj),
            measure("  network", "mJ", |it| it.network_energy_mj),
            row("WAN traffic", &|it| amount(Resource::Bandwidth, it.placement.wan_bytes_per_second)),
        ];
        let mut resources: Vec<_> =
            [a, b, c].iter().flat_map(|it| &it.loads).map(|it| (it.resource, &it.name)).collect();
        resources.sort();
        resources.dedup();
        let loads = resources.into_iter().map(|(resource, name)| {
            row(&title(resource, name), &|outcome| {
                let load = outcome.loads.iter().find(|it| (it.resource, &it.name) == (resource, name));
                load.map_or("-".into(), |load| load.cell(outcome.overloaded))
            })
        });
        let tasks = a.placement.tasks.iter().enumerate();
        let tasks =
            tasks.map(|(index, task)| row(&task.name, &|it| it.placement.tasks[index].runs_on.clone()));
        let header = |corner| [corner, first, second, third];
        vec![
            Table::new(header(""), figures),
            Table::new(header("use"), loads),
            Table::new(header("task"), tasks),
        ]
    }
}

impl Load {
    fn cell(&self, is_overloaded: bool) -> String {
        match (self.resource, self.utilisation) {
            (Resource::Power, Some(share)) => {
                format!("{} ({})", amount(self.resource, self.used), percent(share))
            }
            (_, Some(share)) if is_overloaded && is_overload(self.resource, share, 1.0) => {
                format!("{} (too much)", percent(share))
            }
            (_, Some(share)) => percent(share),
            (_, None) => amount(self.resource, self.used),
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.tables().iter().try_for_each(|table| write!(f, "{table}\n\n"))?;
        f.write_str(&self.summary())
    }
}

impl fmt::Display for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.tables().iter().map(Table::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the {} at {}", title(self.resource, &self.name), amount(self.resource, self.used))?;
        self.utilisation.map_or(Ok(()), |share| write!(f, " ({})", percent(share)))
    }
}

/// A limit as a conflict names it.
pub(crate) fn describe_limit(limit: &Limit) -> String {
    let side = limit.side.as_ref().map_or(String::new(), |side| format!(", from {side},"));
    let each = if limit.owner.is_some() { " on each device" } else { "" };
    let share =
        if limit.hardness == 1.0 { String::new() } else { format!("{} of ", percent(limit.hardness)) };
    let (title, capacity) = (title(limit.resource, &limit.name), amount(limit.resource, limit.capacity));
    format!("the {title}{side} is limited to {share}{capacity}{each}")
}

fn title(resource: Resource, name: &str) -> String {
    match resource {
        Resource::Cpu => format!("CPU of {name}"),
        Resource::Bandwidth => format!("bandwidth of {name}"),
        Resource::Power => format!("power of {name}"),
    }
}

pub(super) fn amount(resource: Resource, value: f64) -> String {
    let (value, unit) = match resource {
        Resource::Cpu => (value, "cycles/s"),
        Resource::Bandwidth => (8.0 * value, "bit/s"),
        Resource::Power => return format!("{} W", figure(value)),
    };
    let prefixes = [("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)];
    let (prefix, factor) =
        prefixes.into_iter().find(|(_, factor)| value >= 0.9995 * factor).unwrap_or(("", 1.0));
    format!("{} {prefix}{unit}", figure(value / factor))
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// To four significant digits.
fn figure(value: f64) -> String {
    format!("{value:.3e}").parse().unwrap_or(value).to_string()
}
