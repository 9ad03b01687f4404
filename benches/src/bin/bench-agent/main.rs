//! Measures the replication agent against real brokers on loopback. `docs/agent-benchmarks.md` has the results.

mod live;
mod rig;
mod width;
mod year;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use ripplestream_benches::{Bench, act_as_command};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// 450 sensors at one message a second: processor, memory, and the delay to the core
    Sensors,
    /// Their memory after a hundred commits
    Memory,
    /// 10,000 messages a second from each kind of broker
    Throughput,
    /// Steering toward a budget
    Budget,
    /// A commit's cost with many sets of fields, and when a column widens
    Width,
    /// Files and start-up time over a year of commits
    Year,
}

/// Measures the replication agent.
#[derive(Parser)]
struct Flags {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// The simulated year's interval, in minutes
    #[arg(long, default_value_t = 10)]
    minutes: u64,
    /// Also write the tables to this file
    #[arg(long)]
    json: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    if let Some(status) = act_as_command() {
        return Ok(status);
    }
    let flags = Flags::parse();
    let (mut bench, wants) =
        (Bench::new(".".as_ref())?, |part| flags.parts.is_empty() || flags.parts.contains(&part));
    if wants(Part::Sensors) {
        bench.report("450 sensors", live::sensors()?);
    }
    if wants(Part::Memory) {
        bench.report("Memory", live::memory()?);
    }
    if wants(Part::Throughput) {
        bench.report("10,000 messages a second", live::throughput()?);
    }
    if wants(Part::Budget) {
        bench.report("A budget", live::budget()?);
    }
    if wants(Part::Width) {
        bench.report("Sets of fields", width::field_sets()?);
        bench.report("A first float", width::widening()?);
    }
    if wants(Part::Year) {
        bench.report("A year", year::run(flags.minutes)?);
    }
    bench.finish(flags.json)
}
