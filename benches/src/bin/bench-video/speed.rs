//! Time, as a ratio to a peer in the same run, and memory.

use std::fs;
use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use ripplestream_benches::{Bench, number};
use ripplestream_video::gist::{self, SIDE};
use serde_json::{Value, json};

use crate::footage::{CLIPS, DRIVE, QUEUE, VideoBench, X264};

const ROUNDS: usize = 3;

pub fn gist(bench: &mut Bench) -> Result<()> {
    let sets = [
        &format!("{DRIVE}/image_02/data"),
        "data/cdnet-traffic/input",
        "data/routes/gardens-point/night_right",
        "data/routes/corridor-loop/samples",
    ];
    let mut levels = Vec::new();
    for folder in sets {
        let squeeze =
            format!("-vf select=not(mod(n\\,4)) -vsync vfr -frames:v 20 -s {SIDE}x{SIDE} -pix_fmt gray");
        bench.ffmpeg(&format!("-pattern_type glob -i {folder}/*.jpg {squeeze} -f rawvideo grey"))?;
        levels.extend(fs::read(bench.path("grey"))?.into_iter().map(f32::from));
    }
    fs::write(bench.path("grey"), levels.iter().flat_map(|level| level.to_ne_bytes()).collect::<Vec<_>>())?;
    let pictures = levels.as_chunks::<{ SIDE * SIDE }>().0;

    let round = |_| {
        let start = Instant::now();
        pictures.iter().for_each(|grey| _ = black_box(gist::of_grey(grey)));
        start.elapsed().as_secs_f64() / pictures.len() as f64
    };
    let ours = (0..ROUNDS).map(round).fold(f64::INFINITY, f64::min);
    let peer = bench.python("video/gist.py", "grey")?;
    let error = |(i, grey)| {
        let squares = (0..)
            .zip(gist::of_grey(grey))
            .map(|(j, value)| (f64::from(value) - number(&peer["descriptors"][i][j])).powi(2));
        squares.sum::<f64>().sqrt()
    };
    let worst = pictures.iter().enumerate().map(error).fold(0.0, f64::max);
    let row = |(name, key): (&str, &str)| {
        json!({
            "peer": name,
            "peer ms": 1000.0 * number(&peer[key]),
            "ours ms": 1000.0 * ours,
            "times as fast": number(&peer[key]) / ours,
            "our worst error %": 100.0 * worst,
        })
    };
    let peers = [("NumPy and SciPy", "direct"), ("the same, with our shortcut", "folded")];
    bench.report(&format!("GIST on one core, over {} photographs", pictures.len()), peers.map(row).into());
    Ok(())
}

pub fn ingest(bench: &mut Bench) -> Result<()> {
    let mut rows = Vec::new();
    for clip in CLIPS {
        let source = format!("data/fixed-camera/{clip}.mp4");
        let peer =
            || bench.ffmpeg(&format!("-i {source} -vf mpdecimate -vsync vfr {X264} -crf 23 fewer.mp4"));
        let (ours, peer, summary, _) = race(bench, &format!("ingest store {source} --preset guarded"), peer)?;
        rows.push(json!({
            "clip": clip,
            "ours s": ours,
            "mpdecimate s": peer,
            "times as long": ours / peer,
            "frames a second": number(&summary["items"]) / ours,
        }));
    }
    bench.report("guarded from end to end", rows);

    let drives = format!("{DRIVE}/image_02/data {QUEUE}/image_02/data");
    let peer = || bench.python("video/semantic.py", &format!("detector.onnx out {drives}"));
    let (ours, peer, summary, peers) =
        race(bench, &format!("ingest store {drives} --preset semantic"), peer)?;
    let row = json!({
        "ours s": ours,
        "Python s": peer,
        "times as fast": peer / ours,
        "frames a second": number(&summary["items"]) / ours,
        "our links": summary["linked"],
        "Python's links": peers["linked"],
    });
    bench.report("semantic from end to end, on both KITTI drives", vec![row]);
    Ok(())
}

/// Runs our command and a peer in turn. Returns the median seconds of each, and then what each gave.
fn race<T>(bench: &Bench, arguments: &str, peer: impl Fn() -> Result<T>) -> Result<(f64, f64, Value, T)> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        bench.clear()?;
        ours.push(timed(|| bench.ours(arguments))?);
        theirs.push(timed(&peer)?);
    }
    let ((ours, summary), (theirs, output)) = (median(ours), median(theirs));
    Ok((ours, theirs, summary, output))
}

fn timed<T>(run: impl Fn() -> Result<T>) -> Result<(f64, T)> {
    let start = Instant::now();
    run().map(|output| (start.elapsed().as_secs_f64(), output))
}

fn median<T>(mut runs: Vec<(f64, T)>) -> (f64, T) {
    runs.sort_by(|a, b| a.0.total_cmp(&b.0));
    runs.swap_remove(runs.len() / 2)
}

pub fn memory(bench: &mut Bench) -> Result<()> {
    // The hue turns slowly, so that no lap repeats another and the dictionary fills.
    let laps = "-stream_loop 9 -i data/fixed-camera/one-by-one-person-detection.mp4 -vf hue=h=t/4:s=2,scale=1280:720";
    let frames = bench
        .ffmpeg(&format!("{laps} -sws_flags fast_bilinear -c:v libx264 -preset ultrafast -crf 20 10.mp4"))?;
    let mut rows = Vec::new();
    for (preset, laps) in [("guarded", 1), ("guarded", 3), ("guarded", 10), ("semantic", 10)] {
        if laps < 10 {
            bench.ffmpeg(&format!("-i 10.mp4 -c copy -frames:v {} {laps}.mp4", frames * laps / 10))?;
        }
        bench.clear()?;
        let summary = bench.ours(&format!("ingest store {laps}.mp4 --preset {preset}"))?;
        rows.push(json!({
            "preset": preset,
            "length, in longest clips": laps,
            "frames": summary["items"],
            "links": summary["linked"],
            "peak MB": number(&summary["peak_kb"]) * 1024.0 / 1e6,
        }));
    }
    bench.report("peak memory at 720p", rows);
    Ok(())
}
