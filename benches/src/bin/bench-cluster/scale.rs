//! Response time, throughput and speed-up, by the number of workers.
//!
//! A response runs from before a frame is resized until its reply has been checked and read, with one frame out for
//! each worker. Processing is the worker's time, and the rest is overhead. Throughput is measured through the whole
//! deduplication, in a run of its own, whose links are checked against a local run's.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ripplestream_benches::{Bench, number};
use ripplestream_testing::line::Shape;
use ripplestream_video::{Frame, Request};
use serde_json::{Value, json};

use crate::load::{Initiator, Load, median};
use crate::rig::{CLOUD, Kind, PACE, Rig, WIFI, paced};

pub fn real(bench: &Bench, load: &Load) -> Result<Vec<Value>> {
    let mut rows = vec![local(load, Kind::Real)?];
    for workers in 1..=2 {
        rows.push(cluster(bench, load, ("loopback", None), Kind::Real, workers, 540)?);
    }
    Ok(with_speed_ups(rows))
}

pub fn loopback(bench: &Bench, load: &Load, counts: &[usize]) -> Result<Vec<Value>> {
    let mut rows = vec![local(load, Kind::Emulated)?];
    for &workers in counts {
        rows.push(cluster(bench, load, ("loopback", None), Kind::Emulated, workers, 100 * workers)?);
    }
    Ok(with_speed_ups(rows))
}

/// The cloud's one worker is not slowed.
pub fn wifi(bench: &Bench, load: &Load) -> Result<Vec<Value>> {
    let mut rows = vec![local(load, Kind::Emulated)?];
    for workers in 1..=6 {
        rows.push(cluster(bench, load, ("Wi-Fi", Some(WIFI)), Kind::Emulated, workers, 216)?);
    }
    let cloud = cluster(bench, load, ("cloud", Some(CLOUD)), Kind::Real, 1, 30)?;
    let slowest = number(&cloud["frames/s"]);
    rows.push(cloud);
    let mut rows = with_speed_ups(rows);
    rows.iter_mut().for_each(|row| row["x cloud"] = (number(&row["frames/s"]) / slowest).into());
    Ok(rows)
}

/// The first row is local, and the second has one worker.
fn with_speed_ups(mut rows: Vec<Value>) -> Vec<Value> {
    for (title, base) in [("x local", 0), ("x one worker", 1)] {
        let base = number(&rows[base]["frames/s"]);
        rows.iter_mut().for_each(|row| row[title] = (number(&row["frames/s"]) / base).into());
    }
    rows
}

/// One thread, with no cluster.
fn local(load: &Load, kind: Kind) -> Result<Value> {
    let time = |picture| {
        let (frame, start) = (Frame::new(picture), Instant::now());
        let analyse = || -> Result<_> {
            let request = load.analyser.sketch(&frame)?.request.context("a frame needs no detector")?;
            Ok(load.measurer.measure(&Request::decode(&request)?)?)
        };
        if kind == Kind::Emulated { paced(analyse) } else { analyse() }?;
        Ok((start.elapsed(), start.elapsed()))
    };
    let times = load.pictures().take(109).map(time).collect::<Result<Vec<_>>>()?;
    let total: Duration = times[1..].iter().map(|(response, _)| response).sum();
    Ok(row("local", 0, &times[1..], 108.0 / total.as_secs_f64(), 0.0))
}

fn cluster(
    bench: &Bench,
    load: &Load,
    (name, link): (&str, Option<Shape>),
    kind: Kind,
    workers: usize,
    frames: usize,
) -> Result<Value> {
    let rig = Rig::new(bench, link)?;
    let _workers = (0..workers).map(|it| rig.spawn(kind, format!("w{it}"))).collect::<Result<Vec<_>>>()?;

    // Response times are taken with one frame for each worker, so that they hold no wait for a free one.
    let (mut initiator, mut times) = (Initiator::start(load, &rig.server()?, workers)?, Vec::new());
    for _ in 0..frames / 2 {
        let (outcome, response) = initiator.next(workers)?;
        times.push((response, if kind == Kind::Emulated { PACE } else { outcome.processing }));
    }
    (1..workers).try_for_each(|_| initiator.next(0).map(drop))?;
    let kilobytes = initiator.bytes as f64 / (times.len() + workers - 1) as f64 / 1e3;
    drop(initiator);

    let mut options = load.options.clone();
    (options.cluster, options.trust_workers) = (Some(rig.server()?), true);
    load.dedup(workers, &options)?;
    let (links, rate) = load.dedup(frames, &options)?;
    ensure!(links == load.dedup(frames, &load.options)?.0, "the links are not those of a local run");
    Ok(row(name, workers, &times, rate, kilobytes))
}

/// `times` has each frame's response time and processing time.
fn row(link: &str, workers: usize, times: &[(Duration, Duration)], rate: f64, kilobytes: f64) -> Value {
    let ms = |part: fn(&(Duration, Duration)) -> Duration| {
        median(times.iter().map(|time| 1e3 * part(time).as_secs_f64()).collect())
    };
    json!({
        "link": link,
        "workers": workers,
        "kB a frame": kilobytes,
        "response ms": ms(|time| time.0),
        "overhead ms": ms(|time| time.0.saturating_sub(time.1)),
        "processing ms": ms(|time| time.1),
        "frames/s": rate,
    })
}
