//! Replication beside a broker, rsync and restic. `docs/benchmarks` has the method and the figures.

mod hotspots;
mod peers;
mod replay;
mod restic;
mod scale;
mod wire;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use ripplestream_benches::{Bench, act_as_command};
use ripplestream_testing::replicas::Daemon;

/// Counts the bytes that cross a line, on loopback. The peers are nats-server, rsync, SeaweedFS's weed and
/// restic. Hotspots need Java, and a Python with ripplestream and pyspark.
#[derive(Parser)]
struct Arguments {
    /// What to measure [default: everything]
    parts: Vec<Part>,
    /// The folder of the data sets
    #[arg(long, env = "RIPPLESTREAM_DATA")]
    data: PathBuf,
    /// The detector, for restic on KITTI
    #[arg(long, env = "RIPPLESTREAM_DETECTOR")]
    detector: Option<PathBuf>,
    /// The bounds at which hotspots are found from the values alone
    #[arg(
        long,
        value_name = "BOUND,...",
        value_delimiter = ',',
        default_value = "2,1,0.9,0.8,0.7,0.6,0.5,0.2,0.1,0.05,0.02"
    )]
    errors: Vec<f64>,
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
    /// The paper's experiment: the five busiest sensors by Spark, with and without a bound
    Hotspots,
    /// What restic keeps of original and of rewritten frames and series
    Restic,
}

fn main() -> Result<ExitCode> {
    if let Some(status) = act_as_command() {
        return Ok(status);
    }
    let Arguments { parts, data, detector, errors, json } = Arguments::parse();
    let mut bench = Bench::new(&data)?;
    detector.iter().try_for_each(|detector| bench.link("detector.onnx", detector))?;
    for part in if parts.is_empty() { Part::value_variants() } else { &parts } {
        match part {
            Part::Wire => with_s3(&mut bench, wire::measure),
            Part::Scale => with_s3(&mut bench, scale::measure),
            Part::Hotspots => hotspots::measure(&mut bench, &errors),
            Part::Restic => restic::measure(&mut bench),
        }?;
    }
    bench.finish(json)
}

fn with_s3(bench: &mut Bench, measure: fn(&mut Bench, u16) -> Result<()>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let s3 = Daemon::s3(folder.path(), &[])?;
    measure(bench, s3.port)
}
