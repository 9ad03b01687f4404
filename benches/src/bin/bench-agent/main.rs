//! Measures the replication agent against real brokers on loopback. `docs/benchmarks/agent.md` has the results.

mod churn;
mod line;
mod live;
mod memory;
mod month;
mod rig;
mod site;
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
    /// Peak memory with 450 to 50,000 streams
    Memory,
    /// A million topics that come and go: the edge's size, and the agent's processor and memory
    Churn,
    /// 10,000 messages a second from each kind of broker
    Throughput,
    /// Steering toward a budget
    Budget,
    /// A commit's cost with many sets of fields, and when a column widens
    Width,
    /// The bytes on the line to a bucket at commits of a second, beside zstd batches
    Line,
    /// A month of one-minute commits after compaction, beside the same rows in one commit
    Month,
    /// Appending, pushing, opening and reading over a year of one-minute commits
    Year,
}

/// Measures the replication agent.
#[derive(Parser)]
struct Flags {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// The number of sensors in the month and the year
    #[arg(long, default_value_t = 50)]
    sensors: usize,
    /// End the month or the year after this many days
    #[arg(long)]
    days: Option<u64>,
    /// The bounds to run the month with
    #[arg(long, value_delimiter = ',', default_value = "0,0.5,1%")]
    bounds: Vec<String>,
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
        bench.report("Memory", memory::run()?);
    }
    if wants(Part::Churn) {
        bench.report("Topics that come and go", churn::run()?);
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
    if wants(Part::Line) {
        bench.report("Commits of a second", line::run()?);
    }
    if wants(Part::Month) {
        bench.report("A month", month::run(flags.sensors, flags.days.unwrap_or(30), &flags.bounds)?);
    }
    if wants(Part::Year) {
        bench.report("A year", year::run(flags.sensors, flags.days.unwrap_or(365))?);
    }
    bench.finish(flags.json)
}
