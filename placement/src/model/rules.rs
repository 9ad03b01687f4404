//! Where tasks may run: the paper's residency constraints.

use super::tasks::Declaration;
use super::{Flow, Host, TaskKind, Tier};

#[derive(Debug)]
pub(crate) struct Rule {
    /// How a conflict names it.
    pub text: String,
    pub effect: Effect,
}

#[derive(Debug)]
pub(crate) enum Effect {
    /// These tasks run only on the hosts that are marked.
    Confine { tasks: Vec<usize>, hosts: Vec<bool> },
    /// These flows stay within a device.
    Collocate(Vec<usize>),
}

pub(super) fn gather(declarations: &[Declaration], flows: &[Flow], hosts: &[Host]) -> Vec<Rule> {
    let of_tier = |tier| hosts.iter().map(|host| host.tier == tier).collect::<Vec<_>>();
    let mut rules = Vec::new();
    for (index, declaration) in declarations.iter().enumerate() {
        let mut confine = |key: &str, text: String, tasks, hosts| {
            let text = format!("{:?} {text} (line {})", declaration.task.name, declaration.section.line(key));
            rules.push(Rule { text, effect: Effect::Confine { tasks, hosts } });
        };
        let usual = match declaration.task.kind {
            TaskKind::Source => Some((Tier::Edge, "is a source, and so runs at the edge")),
            TaskKind::Sink => Some((Tier::Cloud, "is a sink, and so runs in the cloud")),
            TaskKind::Operator => None,
        };
        let is_open =
            |tier| (0..hosts.len()).any(|host| hosts[host].tier == tier && declaration.may_run_on(host));
        if let Some(on) = &declaration.on {
            confine("on", format!("is pinned to {}", on.names.join(" or ")), vec![index], on.has.clone());
        } else if let Some((tier, text)) = usual.filter(|(tier, _)| is_open(*tier)) {
            confine("on", text.into(), vec![index], of_tier(tier));
        }
        if let Some(not) = &declaration.not_on {
            let others = not.has.iter().map(|has| !has).collect();
            confine("not_on", format!("is forbidden on {}", not.names.join(" and ")), vec![index], others);
        }
        if let Some(reach) = declaration.cloud_region {
            let both_ways = flows.iter().flat_map(|flow| [(flow.from, flow.to), (flow.to, flow.from)]);
            let steps: Vec<_> =
                both_ways.filter(|(_, to)| declarations[*to].task.kind != TaskKind::Source).collect();
            let text = format!("has a cloud-only region of {reach}");
            confine("cloud_region", text, within(index, reach, &steps), of_tier(Tier::Cloud));
        }
    }

    // A source's neighbourhood is of operators that can run at the edge.
    let bars = |rule: &Rule, task: usize| match &rule.effect {
        Effect::Confine { tasks, hosts: open } => {
            tasks.contains(&task)
                && !hosts.iter().zip(open).any(|(host, &open)| open && host.tier == Tier::Edge)
        }
        Effect::Collocate(_) => false,
    };
    let joins = |task: usize| {
        declarations[task].task.kind == TaskKind::Operator && !rules.iter().any(|it| bars(it, task))
    };
    let steps: Vec<_> = flows.iter().filter(|flow| joins(flow.to)).map(|flow| (flow.from, flow.to)).collect();
    for (index, declaration) in
        declarations.iter().enumerate().filter(|(_, declaration)| declaration.neighbourhood > 0)
    {
        let near = within(index, declaration.neighbourhood, &steps);
        let inside =
            (0..flows.len()).filter(|&f| near.contains(&flows[f].from) && near.contains(&flows[f].to));
        let (name, reach, line) =
            (&declaration.task.name, declaration.neighbourhood, declaration.section.line("neighbourhood"));
        let text = format!("{name:?} shares its device with a neighbourhood of {reach} (line {line})");
        rules.push(Rule { text, effect: Effect::Collocate(inside.collect()) });
    }
    rules
}

/// The tasks that at most `reach` steps lead to from `start`.
fn within(start: usize, reach: usize, steps: &[(usize, usize)]) -> Vec<usize> {
    let (mut found, mut done) = (vec![start], 0);
    for _ in 0..reach {
        for index in std::mem::replace(&mut done, found.len())..found.len() {
            for &(from, to) in steps {
                if from == found[index] && !found.contains(&to) {
                    found.push(to);
                }
            }
        }
    }
    found
}
