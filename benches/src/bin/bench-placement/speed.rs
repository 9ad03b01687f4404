//! How long whole commands take.

use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use ripplestream_benches::{Bench, number};
use serde_json::{Value, json};

use crate::prepare;

const RUNS: usize = 5;
const GECODE_MS: u32 = 20_000;
const PI_B: (&str, &str) = (r#"preset = "pi-3b""#, r#"preset = "pi-b""#);
/// No one Pi can run the operators, and the cloud may run only the sinks.
const SPREAD: [(&str, &str); 3] = [
    ("count = 50", "count = 50\ncores = 1"),
    ("[[operator]]", "[[operator]]\non = \"edge\""),
    ("5.5 Mbit/s", "54 Mbit/s"),
];

pub fn planner(bench: &Bench) -> Result<Vec<Value>> {
    let cases = [
        ("etl-stats", "etl-stats", &[][..]),
        ("etl-stats, Pi B", "etl-stats", &[PI_B]),
        ("etl-stats, spread over one-core Pis", "etl-stats", &SPREAD),
        ("1,000 dashcams", "dashcams", &[]),
    ];
    let mut rows = Vec::new();
    for (name, example, changes) in cases {
        prepare(bench, example, changes)?;
        bench.ours("plan model.toml --no-refine --minizinc model.mzn --force")?;
        let (solving, plan) = median(|| bench.ours("plan model.toml --no-refine"))?;
        let (refining, _) = median(|| bench.ours("plan model.toml"))?;
        let arguments = format!("--solver gecode --time-limit {GECODE_MS} model.mzn");
        let (theirs, output) = median(|| bench.run(Command::new("minizinc"), &arguments))?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let value =
            printed.lines().find_map(|line| line.strip_prefix("value = ")?.split(' ').next()?.parse().ok());
        let result =
            |value: f64, is_proven: bool| format!("{value:.3}{}", if is_proven { "" } else { ", unproven" });
        rows.push(json!({
            "case": name,
            "solver alone, ms": solving,
            "with refinement, ms": refining,
            "Gecode, ms": theirs,
            "our optimum": result(number(&plan["value"]), plan["solver"]["optimal"] == true),
            "Gecode's": result(value.unwrap_or(f64::NAN), printed.contains("==========")),
        }));
    }
    Ok(rows)
}

pub fn simulator(bench: &Bench) -> Result<Vec<Value>> {
    let random = [("[[source]]", "[[source]]\narrivals = \"poisson\"\nsize_deviation = \"500 B\"")];
    let cases = [
        ("linear", "linear", &[][..]),
        ("etl-stats", "etl-stats", &[]),
        ("etl-stats, Poisson and variable sizes", "etl-stats", &random),
        ("1,000 dashcams", "dashcams", &[]),
    ];
    let mut rows = Vec::new();
    for (name, example, changes) in cases {
        prepare(bench, example, changes)?;
        let (milliseconds, all) = median(|| bench.ours("simulate model.toml --no-refine --events 300000"))?;
        // A naive placement that is the plan too is run once.
        let naive = [&all["edge_only"], &all["cloud_only"]].into_iter().filter(|it| **it != all["optimised"]);
        let executions: u64 =
            naive.chain([&all["optimised"]]).filter_map(|it| it["executions"].as_u64()).sum();
        let rate = executions as f64 / milliseconds / 1e3;
        rows.push(
            json!({ "case": name, "executions": executions, "ms": milliseconds, "millions a second": rate }),
        );
    }
    Ok(rows)
}

/// The median milliseconds of a few runs, or of one that meets Gecode's time limit, and the last result.
fn median<T>(run: impl Fn() -> Result<T>) -> Result<(f64, T)> {
    let mut times = Vec::new();
    loop {
        let (start, result) = (Instant::now(), run()?);
        times.push(1e3 * start.elapsed().as_secs_f64());
        if times.len() == RUNS || times[0] >= f64::from(GECODE_MS) {
            times.sort_by(f64::total_cmp);
            return Ok((times[times.len() / 2], result));
        }
    }
}
