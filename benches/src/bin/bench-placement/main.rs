//! Measures the planner and the simulator. `docs/benchmarks/placement.md` has the results.

mod paper;
mod speed;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use ripplestream_benches::{Bench, act_as_command};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Optimised, edge-only and cloud-only placement on both kinds of Pi, beside the paper's ratios
    Paper,
    /// The time to plan, beside MiniZinc with Gecode
    Planner,
    /// Task executions a second
    Simulator,
}

/// Measures the planner and the simulator.
#[derive(Parser)]
struct Flags {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// Also write the tables to this file
    #[arg(long)]
    json: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    if let Some(status) = act_as_command() {
        return Ok(status);
    }
    let flags = Flags::parse();
    let mut bench = Bench::new(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../placement/examples"))?;
    let wants = |part| flags.parts.is_empty() || flags.parts.contains(&part);
    if wants(Part::Paper) {
        let (latency, energy) = paper::run(&bench)?;
        bench.report("Mean latency", latency);
        bench.report("Energy for each event", energy);
    }
    if wants(Part::Planner) {
        bench.report("Planning", speed::planner(&bench)?);
    }
    if wants(Part::Simulator) {
        bench.report("Simulating", speed::simulator(&bench)?);
    }
    bench.finish(flags.json)
}

/// Writes an example, with some of its text replaced, as `model.toml`.
fn prepare(bench: &Bench, example: &str, changes: &[(&str, &str)]) -> Result<()> {
    let mut text = fs::read_to_string(bench.path(&format!("data/{example}.toml")))?;
    for (old, new) in changes {
        ensure!(text.contains(old), "{example} has no {old}");
        text = text.replace(old, new);
    }
    Ok(fs::write(bench.path("model.toml"), text)?)
}
