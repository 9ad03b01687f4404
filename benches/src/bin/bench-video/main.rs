//! Video beside its peers. `docs/benchmarks` has the method and the figures.

mod bytes;
mod copies;
mod detector;
mod encoders;
mod footage;
mod index;
mod losses;
mod quality;
mod routes;
mod speed;
mod table2;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use ripplestream_benches::{Bench, act_as_command};

/// Measures video on the public data sets. The peers need `ffmpeg`, and a Python with NumPy, SciPy, OpenCV,
/// imagehash and onnxruntime.
#[derive(Parser)]
struct Arguments {
    /// What to measure [default: everything]
    parts: Vec<Part>,
    /// The folder of the data sets
    #[arg(long, env = "RIPPLESTREAM_DATA")]
    data: PathBuf,
    /// The detector
    #[arg(long, env = "RIPPLESTREAM_DETECTOR")]
    detector: PathBuf,
    /// Only this clip of the fixed cameras, such as car or noisy-car. Repeatable
    #[arg(long)]
    clip: Vec<String>,
    /// A folder of frames for table2. Repeatable
    #[arg(long)]
    folder: Vec<PathBuf>,
    /// Also write the tables to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Fixed cameras beside x264, x265 and SVT-AV1, at equal quality on what moves
    Encoders,
    /// What DETR finds in our copy and in x264's. It needs torch and transformers, so it runs only if it is named
    Detector,
    /// Frames and bytes saved in folders of images, beside mpdecimate
    Bytes,
    /// What is lost by the publishers' labels, beside every nth frame and a perceptual hash
    Losses,
    /// Links between two trips along one route
    Routes,
    /// Edited copies of photographs, beside pHash
    Copies,
    /// A query among 100,000 frames, beside a full scan
    Index,
    /// GIST beside NumPy and SciPy
    Gist,
    /// Whole ingests beside ffmpeg and Python
    Speed,
    /// Peak memory on long footage at 720p and 1080p
    Memory,
    /// The paper's Table 2, on KITTI and on each --folder
    Table2,
}

fn main() -> Result<ExitCode> {
    if let Some(status) = act_as_command() {
        return Ok(status);
    }
    let Arguments { parts, data, detector, clip, folder, json } = Arguments::parse();
    let mut bench = Bench::new(&data)?;
    bench.link("detector.onnx", &detector)?;
    for part in if parts.is_empty() { Part::value_variants() } else { &parts } {
        match part {
            Part::Encoders => encoders::measure(&mut bench, &clip),
            Part::Detector if parts.is_empty() => Ok(()),
            Part::Detector => detector::measure(&mut bench, &clip),
            Part::Bytes => bytes::measure(&mut bench),
            Part::Losses => losses::measure(&mut bench),
            Part::Routes => routes::measure(&mut bench),
            Part::Copies => copies::measure(&mut bench),
            Part::Index => index::measure(&mut bench),
            Part::Gist => speed::gist(&mut bench),
            Part::Speed => speed::ingest(&mut bench, &clip),
            Part::Memory => speed::memory(&mut bench),
            Part::Table2 => table2::measure(&mut bench, &folder),
        }?;
    }
    bench.finish(json)
}
