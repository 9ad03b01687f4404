//! Replication beside a broker and rsync. `docs/replication-benchmarks.md` has the method and the current figures.

mod peers;
mod replay;
mod scale;
mod wire;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use ripplestream_benches::Bench;
use ripplestream_testing::replicas::Daemon;

/// Counts the bytes that cross a line, on loopback. It needs nats-server, rsync and SeaweedFS's weed.
#[derive(Parser)]
struct Arguments {
    /// What to measure [default: everything]
    parts: Vec<Part>,
    /// The folder of the data sets
    #[arg(long, env = "RIPPLESTREAM_DATA")]
    data: PathBuf,
    /// Also write the tables to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Replayed CityPulse traffic, by payload and interval
    Wire,
    /// Opening and pushing at 100 and at 100,000 commits
    Scale,
}

fn main() -> Result<ExitCode> {
    let Arguments { parts, data, json } = Arguments::parse();
    let (mut bench, folder) = (Bench::new(&data)?, tempfile::tempdir()?);
    let s3 = Daemon::s3(folder.path(), &[])?;
    for part in if parts.is_empty() { Part::value_variants() } else { &parts } {
        match part {
            Part::Wire => wire::measure(&mut bench, s3.port),
            Part::Scale => scale::measure(&mut bench, s3.port),
        }?;
    }
    bench.finish(json)
}
