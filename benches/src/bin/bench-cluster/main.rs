//! Measures offloading. `docs/benchmarks/cluster.md` has the method and the figures.

mod churn;
mod load;
mod rig;
mod scale;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use ripplestream_benches::{Bench, act_as_command};

use crate::load::Load;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Two real one-thread workers against one
    Real,
    /// 1 to 6 emulated devices on loopback
    Loopback,
    /// The same on the paper's Wi-Fi, emulated, against its cloud link
    Wifi,
    /// How soon a new worker is at work, and what a kill costs
    Churn,
}

/// Measures the cluster on KITTI's frames. It needs `nats-server`.
#[derive(Parser)]
struct Flags {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// The folder of the data sets
    #[arg(long, env = "RIPPLESTREAM_DATA")]
    data: PathBuf,
    /// The detector
    #[arg(long, env = "RIPPLESTREAM_DETECTOR")]
    detector: PathBuf,
    /// Also write the tables to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    if let Some(status) = act_as_command() {
        return Ok(status);
    } else if let Some(ended) = rig::act_as_device() {
        return ended.map(|()| ExitCode::SUCCESS);
    }
    let flags = Flags::parse();
    let mut bench = Bench::new(&flags.data)?;
    bench.link("detector.onnx", &flags.detector)?;
    let load = Load::kitti(&bench)?;
    let wants = |part| flags.parts.is_empty() || flags.parts.contains(&part);
    if wants(Part::Real) {
        bench.report("Real workers, with one thread each", scale::real(&bench, &load)?);
    }
    if wants(Part::Loopback) {
        bench.report("Emulated devices on loopback", scale::loopback(&bench, &load, &[1, 2, 3, 4, 5, 6])?);
        bench.report("The same at 1920x1080", scale::loopback(&bench, &load.in_full_hd()?, &[1, 6])?);
    }
    if wants(Part::Wifi) {
        bench.report("Emulated devices on emulated links", scale::wifi(&bench, &load)?);
    }
    if wants(Part::Churn) {
        bench.report("Churn, in seconds", churn::run(&bench, &load)?);
    }
    bench.finish(flags.json)
}
