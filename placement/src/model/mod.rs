//! The hosts, the links and the graph of tasks, whose keys `model.toml` explains.
//!
//! Quantities are in seconds, bytes, cycles and watts.

mod graph;
mod hosts;
mod limits;
mod routes;
mod rules;
mod tasks;
mod values;

use std::path::Path;

use ripplestream_settings::{Document, Section};
use serde::Serialize;

pub(crate) use self::limits::Limit;
pub use self::limits::Resource;
pub(crate) use self::routes::{End, Hop};
pub(crate) use self::rules::{Effect, Rule};
use crate::Result;

const TABLES: [(&str, usize); 5] =
    [("host", 100), ("link", 200), ("source", 100), ("operator", 300), ("sink", 100)];
/// The planner weighs every pair of hosts for every flow.
const MAX_CROSSINGS: usize = 250_000;

/// Hosts, the links between them, and a graph of tasks to place on them.
#[derive(Debug)]
pub struct Model {
    pub(crate) hosts: Vec<Host>,
    pub(crate) links: Vec<NetworkLink>,
    /// Each comes after its inputs.
    pub(crate) tasks: Vec<Task>,
    /// In the order of the tasks that they lead to.
    pub(crate) flows: Vec<Flow>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) limits: Vec<Limit>,
    routes: Vec<Vec<Option<Vec<Hop>>>>,
}

/// Which side of the WAN a host is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Near the sources. Only these hosts' energy is counted.
    Edge,
    /// Across the WAN.
    Cloud,
}

/// A task's part in the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskKind {
    /// It makes events.
    Source,
    /// It turns events into others.
    Operator,
    /// Events end at it.
    Sink,
}

/// A group of `count` identical devices.
#[derive(Debug)]
pub(crate) struct Host {
    pub name: String,
    pub preset: Option<&'static str>,
    pub tier: Tier,
    pub count: usize,
    pub clock: f64,
    /// Of all cores together.
    pub threads: usize,
    pub power: Power,
    pub power_limit: Option<f64>,
}

/// What a device draws at rest, and what each activity adds to that.
#[derive(Debug)]
pub(crate) struct Power {
    pub idle: f64,
    /// 0 unless a wireless link joins the host.
    pub radio_idle: f64,
    pub per_thread: f64,
    pub receiving: f64,
    pub transmitting: f64,
}

/// A `[[link]]` of the model.
#[derive(Debug)]
pub(crate) struct NetworkLink {
    pub name: String,
    pub joins: Vec<Node>,
    pub bandwidth: f64,
    pub delay: f64,
    pub is_wireless: bool,
    /// The host whose several devices have such a link each.
    pub owner: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Node {
    Host(usize),
    Link(usize),
}

/// Rates are those of one copy.
#[derive(Debug)]
pub(crate) struct Task {
    pub name: String,
    pub kind: TaskKind,
    /// For an event, on each host.
    pub cycles: Vec<f64>,
    /// Of the events that it handles.
    pub rate: f64,
    pub selectivity: f64,
    /// The mean of the events that it sends.
    pub size: f64,
    /// Whether their size is the same whatever came in.
    pub fixes_size: bool,
    /// Copy `c` runs on device `c % count` of the task's host.
    pub copies: usize,
    pub source: Option<Source>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    pub arrivals: Arrivals,
    /// The standard deviation of the size, over its mean.
    pub spread: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Arrivals {
    Uniform,
    Poisson,
    /// Poisson, at a rate that twice in a period swings this share above and below its mean.
    Bimodal {
        period: f64,
        swing: f64,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Flow {
    pub from: usize,
    pub to: usize,
}

impl Model {
    /// Reads TOML. Messages call it `name`.
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        let mut top = Document { text, name, folder: Path::new(""), top_keys: &[] }.root()?;
        let mut tables: [Vec<Section>; 5] = Default::default();
        for (sections, (key, most)) in tables.iter_mut().zip(TABLES) {
            *sections = top.sections(key)?;
            if sections.len() > most {
                let advice =
                    "give identical devices one [[host]] with a `count`, and their sources `per_host`";
                return Err(top.fault(key, format!("there are more than {most}; {advice}")).into());
            }
        }
        let hardness = top.section("hardness")?;
        top.finish("at the top")?;
        let [host_tables, link_tables, sources, operators, sinks] = tables;
        for (key, sections) in [("host", &host_tables), ("source", &sources), ("sink", &sinks)] {
            if sections.is_empty() {
                return Err(top.fault(key, format!("there is none; add a [[{key}]]")).into());
            }
        }
        let (hosts, links) = hosts::read(host_tables, link_tables)?;
        let declarations = tasks::read([sources, operators, sinks], &hosts)?;
        let (declarations, flows) = graph::connect(declarations, &hosts)?;
        if flows.len() * hosts.len().pow(2) > MAX_CROSSINGS {
            let (flows, hosts) = (flows.len(), hosts.len());
            let advice = "give identical devices one [[host]] with a `count`";
            return Err(top
                .fault("host", format!("{hosts} are too many for {flows} flows; {advice}"))
                .into());
        }
        let rules = rules::gather(&declarations, &flows, &hosts);
        let (routes, channels) = routes::find(&hosts, &links);
        let limits = limits::gather(hardness, &hosts, &links, &channels)?;
        let tasks = declarations.into_iter().map(|declaration| declaration.task).collect();
        Ok(Self { hosts, links, tasks, flows, rules, limits, routes })
    }

    /// The way from a device of one host to a different device of another, or of the same.
    pub(crate) fn route(&self, from: usize, to: usize) -> Option<&[Hop]> {
        self.routes[from][to].as_deref()
    }

    /// How many times that way passes between the edge and the cloud, as it does twice if a cloud host relays it.
    pub(crate) fn wan_passes(&self, from: usize, to: usize) -> f64 {
        self.route(from, to).unwrap_or_default().iter().filter(|hop| hop.changes_tier).count() as f64
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = Source> {
        self.tasks.iter().filter_map(|task| task.source)
    }

    /// The events a second that all tasks of this kind handle.
    pub(crate) fn total_rate(&self, kind: TaskKind) -> f64 {
        self.tasks.iter().filter(|task| task.kind == kind).map(|task| task.rate * task.copies as f64).sum()
    }
}

impl Tier {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Edge => "edge",
            Self::Cloud => "cloud",
        }
    }
}

impl Source {
    /// Whether nothing but its phase is random.
    pub fn is_regular(self) -> bool {
        self.arrivals == Arrivals::Uniform && self.spread == 0.0
    }
}

impl Task {
    /// The events a second that one copy sends to each task that it feeds.
    pub fn rate_out(&self) -> f64 {
        self.rate * self.selectivity
    }
}
