//! Time, as a ratio to a peer in the same run, and memory.

use std::fs;
use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use ripplestream_benches::{Bench, number};
use ripplestream_video::gist::{self, SIDE};
use serde_json::{Value, json};

use crate::footage::{DRIVE, QUEUE, VideoBench, X264};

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

pub fn ingest(bench: &mut Bench, only: &[String]) -> Result<()> {
    let mut rows = Vec::new();
    for clip in bench.clips(only)? {
        let mut runs = [(); 3].map(|()| Vec::new());
        for _ in 0..ROUNDS {
            runs[0].push(timed(|| bench.ffmpeg(&format!("-i {clip} {X264} peer.mp4")))?);
            for (runs, effort) in runs[1..].iter_mut().zip(["normal", "low"]) {
                bench.clear()?;
                let (seconds, _) =
                    timed(|| bench.ours(&format!("ingest store {clip} --preset guarded --effort {effort}")))?;
                runs.push((seconds, bench.size("store")?));
            }
        }
        let [(peer, _), (normal, _), (low, low_bytes)] = runs.map(median);
        rows.push(json!({
            "clip": clip,
            "ffmpeg s": peer,
            "times as long": normal / peer,
            "at low effort": low / peer,
            "bytes at low effort": low_bytes,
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
    let mut rows = Vec::new();
    for (size, laps) in [("1280x720", 1), ("1280x720", 4), ("1920x1080", 1)] {
        // The hue turns slowly, so that no lap repeats another and the dictionary fills.
        let source =
            format!("-stream_loop {} -i data/fixed-camera/one-by-one-person-detection.mp4", laps - 1);
        bench.ffmpeg(&format!(
            "{source} -vf hue=h=t/4:s=2 -s {size} -c:v libx264 -preset ultrafast -crf 20 long.mp4"
        ))?;
        let (peer, _) = timed(|| bench.ffmpeg(&format!("-i long.mp4 {X264} peer.mp4")))?;
        for effort in ["normal", "low"].into_iter().take(if laps == 1 { 2 } else { 1 }) {
            bench.clear()?;
            let (ours, summary) =
                timed(|| bench.ours(&format!("ingest store long.mp4 --preset guarded --effort {effort}")))?;
            rows.push(json!({
                "size": size,
                "effort": effort,
                "frames": summary["items"],
                "peak MB": number(&summary["peak_kb"]) * 1024.0 / 1e6,
                "times as long as ffmpeg": ours / peer,
            }));
        }
    }
    bench.report("guarded on large frames", rows);
    Ok(())
}
