//! Reading sources, operators and sinks.

use ripplestream_settings::{Result, Section};
use toml::de::DeValue;

use super::hosts::PRESETS;
use super::values::{self, required, unknown, whole, word};
use super::{Arrivals, Host, Source, Task, TaskKind};

const DEFAULT_PERIOD: f64 = 60.0;
const MAX_SPREAD: f64 = 10.0;

/// A task as the file gives it. Its rate, size and copies are not yet those that its inputs make.
pub(super) struct Declaration<'a> {
    pub section: Section<'a>,
    pub task: Task,
    pub inputs: Vec<String>,
    pub productivity: f64,
    pub on: Option<Named>,
    pub not_on: Option<Named>,
    /// The host that has this task on every device, and how many times.
    pub fleet: Option<(usize, usize)>,
    pub neighbourhood: usize,
    pub cloud_region: Option<usize>,
}

/// Some of the hosts.
pub(super) struct Named {
    pub names: Vec<String>,
    pub has: Vec<bool>,
}

pub(super) fn read<'a>(tables: [Vec<Section<'a>>; 3], hosts: &[Host]) -> Result<Vec<Declaration<'a>>> {
    let kinds = [TaskKind::Source, TaskKind::Operator, TaskKind::Sink].into_iter().zip(tables);
    kinds
        .flat_map(|(kind, sections)| sections.into_iter().map(move |it| declaration(it, kind, hosts)))
        .collect()
}

impl Declaration<'_> {
    /// Whether its own `on` and `not_on` let it run on a host.
    pub fn may_run_on(&self, host: usize) -> bool {
        self.on.as_ref().is_none_or(|on| on.has[host])
            && self.not_on.as_ref().is_none_or(|not| !not.has[host])
    }
}

fn declaration<'a>(mut section: Section<'a>, kind: TaskKind, hosts: &[Host]) -> Result<Declaration<'a>> {
    let name = section.parsed("name", values::name)?;
    let (on, not_on) = (named(&mut section, "on", hosts)?, named(&mut section, "not_on", hosts)?);
    let cycles = section.get("cycles", |value| cycles(value, hosts))?;
    let task = Task {
        name: name.clone().unwrap_or_default(),
        kind,
        cycles: vec![0.0; hosts.len()],
        rate: 0.0,
        selectivity: 1.0,
        size: 0.0,
        fixes_size: false,
        copies: 1,
        source: None,
    };
    let (inputs, fleet, cloud_region) = Default::default();
    let mut declaration = Declaration {
        section,
        task,
        inputs,
        productivity: 1.0,
        on,
        not_on,
        fleet,
        neighbourhood: 0,
        cloud_region,
    };
    match kind {
        TaskKind::Source => source(&mut declaration)?,
        _ => consumer(&mut declaration)?,
    }
    required(&declaration.section, "name", name, r#""filter""#)?;
    if kind == TaskKind::Operator {
        required(&declaration.section, "cycles", cycles.as_ref(), r#""2M""#)?;
    }
    if let Some(cycles) = cycles {
        if let Some(host) =
            (0..hosts.len()).find(|&host| cycles[host].is_none() && declaration.may_run_on(host))
        {
            let message = format!("there is none for {:?}; add it, or name it in `not_on`", hosts[host].name);
            return Err(declaration.section.fault("cycles", message));
        }
        // The search for a conflict tries a task where it may not run.
        let most = cycles.iter().flatten().copied().fold(0.0, f64::max);
        declaration.task.cycles = cycles.iter().map(|cycles| cycles.unwrap_or(most)).collect();
    }
    Ok(declaration)
}

fn source(declaration: &mut Declaration) -> Result<()> {
    let section = &mut declaration.section;
    let (rate, size) = (section.get("rate", values::rate)?, section.get("size", values::size)?);
    let bimodal = Arrivals::Bimodal { period: DEFAULT_PERIOD, swing: 1.0 };
    let patterns = [("uniform", Arrivals::Uniform), ("poisson", Arrivals::Poisson), ("bimodal", bimodal)];
    let arrivals = section.parsed("arrivals", |text| word(text, "pattern", &patterns))?;
    let (period, peak) = (section.get("period", values::seconds)?, section.get("peak_rate", values::rate)?);
    let deviation = section.get("size_deviation", values::size)?;
    let per_host = section.get("per_host", whole(1..=10_000))?;
    declaration.neighbourhood = section.get("neighbourhood", whole(0..=1000))?.unwrap_or(0);
    section.finish("in a source")?;

    let rate = required(section, "rate", rate, r#""10/s""#)?;
    let size = required(section, "size", size, r#""1 kB""#)?;
    let mut arrivals = arrivals.unwrap_or(Arrivals::Uniform);
    if arrivals == bimodal {
        let (period, swing) = (period.unwrap_or(DEFAULT_PERIOD), peak.map_or(1.0, |peak| peak / rate - 1.0));
        if period == 0.0 {
            return Err(section.fault("period", "give more than 0 s"));
        } else if !(0.0..1.000_001).contains(&swing) {
            return Err(section.fault("peak_rate", "give from once to twice the `rate`, which is the mean"));
        }
        arrivals = Arrivals::Bimodal { period, swing };
    } else if let Some(key) = ["period", "peak_rate"].into_iter().find(|key| section.has(key)) {
        return Err(section.fault(key, r#"it needs arrivals = "bimodal""#));
    }
    let spread = deviation.unwrap_or(0.0) / size;
    if spread > MAX_SPREAD {
        return Err(section.fault("size_deviation", format!("give at most {MAX_SPREAD} times the `size`")));
    }
    if let Some(per_host) = per_host {
        let mut hosts = declaration.on.iter().flat_map(|on| (0..on.has.len()).filter(|&host| on.has[host]));
        let (Some(host), None) = (hosts.next(), hosts.next()) else {
            return Err(section.fault("per_host", "it needs `on` to name one host"));
        };
        declaration.fleet = Some((host, per_host));
    }
    (declaration.task.rate, declaration.task.size, declaration.task.source) =
        (rate, size, Some(Source { arrivals, spread }));
    Ok(())
}

fn consumer(declaration: &mut Declaration) -> Result<()> {
    let (section, task) = (&mut declaration.section, &mut declaration.task);
    declaration.inputs = section.texts("input")?;
    declaration.cloud_region = section.get("cloud_region", whole(0..=1000))?;
    if task.kind == TaskKind::Operator {
        task.selectivity = section.get("selectivity", values::ratio)?.unwrap_or(1.0);
        declaration.productivity = section.get("productivity", values::ratio)?.unwrap_or(1.0);
        if let Some(size) = section.get("size", values::size)? {
            (task.size, task.fixes_size) = (size, true);
        }
    }
    section.finish(if task.kind == TaskKind::Sink { "in a sink" } else { "in an operator" })?;
    if task.fixes_size && section.has("productivity") {
        return Err(section.fault("size", "give it or `productivity`, and not both"));
    }
    required(section, "input", declaration.inputs.first(), r#""sensor""#).map(drop)
}

/// The hosts that a name stands for: one of its own, or else those of a preset or a tier. The rank is lower for
/// the more particular kind of name.
fn meaning(name: &str, hosts: &[Host]) -> std::result::Result<(u8, Vec<bool>), String> {
    let kinds = || PRESETS.iter().map(|preset| preset.name).chain(["edge", "cloud"]);
    let those = |is_meant: &dyn Fn(&Host) -> bool| hosts.iter().map(is_meant).collect();
    match kinds().find(|kind| kind.eq_ignore_ascii_case(name)) {
        _ if hosts.iter().any(|host| host.name == name) => Ok((0, those(&|host| host.name == name))),
        Some(tier @ ("edge" | "cloud")) => Ok((2, those(&|host| host.tier.name() == tier))),
        Some(preset) => Ok((1, those(&|host| host.preset == Some(preset)))),
        None => Err(unknown("host", name, hosts.iter().map(|host| &*host.name).chain(["edge", "cloud"]))),
    }
}

fn named(section: &mut Section, key: &str, hosts: &[Host]) -> Result<Option<Named>> {
    let (names, mut has) = (section.texts(key)?, vec![false; hosts.len()]);
    for name in &names {
        let (_, meant) = meaning(name, hosts).map_err(|fault| section.fault(key, fault))?;
        has.iter_mut().zip(meant).for_each(|(has, meant)| *has |= meant);
    }
    if key == "on" && section.has(key) && !has.contains(&true) {
        return Err(section.fault(key, "this names none of the hosts"));
    }
    Ok((!names.is_empty()).then_some(Named { names, has }))
}

/// One figure, or a table of them by host, preset or tier.
fn cycles(value: &DeValue, hosts: &[Host]) -> std::result::Result<Vec<Option<f64>>, String> {
    let Some(table) = value.as_table() else { return Ok(vec![Some(values::cycles(value)?); hosts.len()]) };
    let mut figures = Vec::new();
    for (name, value) in table {
        figures.push((meaning(name.get_ref(), hosts)?, values::cycles(value.get_ref())?));
    }
    figures.sort_by_key(|((rank, _), _)| *rank);
    let of = |host: usize| figures.iter().find(|((_, has), _)| has[host]).map(|(_, cycles)| *cycles);
    Ok((0..hosts.len()).map(of).collect())
}
