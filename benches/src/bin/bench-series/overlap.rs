//! What it costs to find the rows that a stream holds already.
//!
//! A file of five days goes into a stream that holds four of them. Each time is of a whole process, as the best of
//! three, and is set against that of the same file into a new store.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream_benches::{Bench, number};
use serde_json::{Value, json};

use crate::cases::files;
use crate::table::BOUNDS;

const RUNS: usize = 3;

/// The header of the traffic table, and the lines of some of its sensors for each day.
fn days(bench: &Bench, sensors: usize) -> Result<(String, Vec<String>)> {
    let (mut header, mut days) = (String::new(), BTreeMap::<String, String>::new());
    for path in files(bench, "citypulse-traffic", "stream")?.into_iter().take(sensors) {
        let text = fs::read_to_string(path)?;
        let (names, lines) = text.split_once('\n').context("a table has no header")?;
        header = format!("{names}\n");
        for (line, at) in lines.lines().filter_map(|line| Some((line, line.find("2014-")?))) {
            days.entry(line[at..at + 10].into()).or_default().extend([line, "\n"]);
        }
    }
    Ok((header, days.into_values().collect()))
}

/// The same of a generated sensor that has a row for each second, in the traffic table's bounded columns.
fn seconds() -> Result<(String, Vec<String>)> {
    let (mut rng, mut speed) = (ChaCha8Rng::seed_from_u64(1), 60.0f64);
    let mut row = |second: i64| {
        speed = (speed + rng.random_range(-0.5..0.5)).clamp(10.0, 120.0);
        let (time, count, taken) =
            (Timestamp::from_second(1_400_000_000 + second)?, rng.random_range(0..20), 3600.0 / speed);
        Ok(format!("{time},{speed:.1},{count},{taken:.0},{:.0}\n", taken + rng.random_range(-2.0..2.0)))
    };
    let days = (0..51)
        .map(|day| (day * 86_400..(day + 1) * 86_400).map(&mut row).collect())
        .collect::<Result<_>>()?;
    Ok(("time,avgSpeed,vehicleCount,avgMeasuredTime,medianMeasuredTime\n".into(), days))
}

/// The least seconds of ingesting `new.csv` into a copy of a store, or into none, and its summary.
fn time(bench: &Bench, store: Option<&str>, flags: &str) -> Result<(f64, Value)> {
    let (mut seconds, mut summary) = (f64::MAX, Value::Null);
    for _ in 0..RUNS {
        bench.clear()?;
        store.map(|store| bench.run(Command::new("cp"), &format!("-a {store} store"))).transpose()?;
        let start = Instant::now();
        summary = bench.ours(&format!("ingest store new.csv {flags}"))?;
        seconds = seconds.min(start.elapsed().as_secs_f64());
    }
    Ok((seconds, summary))
}

pub fn measure(bench: &mut Bench) -> Result<()> {
    let mut rows = Vec::new();
    for (shape, sensors, key) in [
        ("one sensor", Some(1), ""),
        ("a row a second", None, ""),
        ("a long table", Some(449), ""),
        ("a stream for each sensor", Some(449), "--key REPORT_ID"),
    ] {
        let (header, days) = sensors.map_or_else(seconds, |sensors| days(bench, sensors))?;
        let save = |name: &str, days: &[String]| {
            fs::write(bench.path(name), [header.clone(), days.concat()].concat())
        };
        save("new.csv", &days[46..51])?;
        for (bounds, flags) in [("none", ""), ("bounded", BOUNDS)] {
            let flags = format!("--stream traffic --writer bench {key} {flags}");
            let (first, _) = time(bench, None, &flags)?;
            let mut row = json!({ "table": shape, "bounds": bounds, "first ingest, s": first });
            for (length, stored) in [("5 days", &days[45..50]), ("50 days", &days[..50])] {
                save("old.csv", stored)?;
                bench.ours(&format!("ingest earlier old.csv {flags}"))?;
                let (seconds, summary) = time(bench, Some("earlier"), &flags)?;
                fs::remove_dir_all(bench.path("earlier"))?;
                let skipped = number(&summary["skipped"]);
                row["% overlap"] = (100.0 * skipped / (skipped + number(&summary["items"]))).into();
                row[format!("after {length} / first")] = (seconds / first).into();
            }
            rows.push(row);
        }
    }
    bench.report("Five days of traffic, of which the stream holds four", rows);
    Ok(())
}
