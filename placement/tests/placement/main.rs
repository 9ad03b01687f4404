//! Models, plans and simulations, checked against exhaustive search, Gecode and queueing theory.

#![allow(clippy::unwrap_used)]

mod cases;
mod constraints;
mod optimum;
mod queueing;
mod reading;

use ripplestream_placement::{Load, Model, Objective, Options, Plan, Resource, Result, Simulation};

const EXAMPLES: [&str; 5] = [
    include_str!("../../examples/linear.toml"),
    include_str!("../../examples/diamond.toml"),
    include_str!("../../examples/tree.toml"),
    include_str!("../../examples/etl-stats.toml"),
    include_str!("../../examples/dashcams.toml"),
];
const OBJECTIVES: [Objective; 3] = [Objective::Latency, Objective::Wan, Objective::Energy];

#[track_caller]
fn model(text: &str) -> Model {
    Model::parse(text, "model").unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn options(events: u64) -> Options {
    let mut options = Options::default();
    // A busy machine must not cut a proof short.
    (options.events, options.time_limit) = (events, std::time::Duration::from_secs(600));
    options
}

/// The solver's own plan.
fn solve(text: &str, objective: Objective) -> Result<Plan> {
    let mut options = options(1);
    (options.objective, options.refine) = (objective, false);
    ripplestream_placement::plan(&model(text), &options, &|| false)
}

#[track_caller]
fn simulate(text: &str, events: u64) -> Simulation {
    ripplestream_placement::simulate(&model(text), &options(events), &|| false).unwrap()
}

#[track_caller]
fn used(loads: &[Load], resource: Resource, name: &str) -> f64 {
    loads.iter().find(|load| load.resource == resource && load.name == name).unwrap().used
}

#[track_caller]
fn assert_near(actual: impl Into<Option<f64>>, expected: f64, share: f64) {
    let actual = actual.into().unwrap();
    assert!((actual - expected).abs() <= share * expected, "{actual} is not {expected}");
}

/// The text with a part, which must be there, replaced.
#[track_caller]
fn with(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "{old}");
    text.replacen(old, new, 1)
}
