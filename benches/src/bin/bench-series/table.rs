//! The whole CityPulse traffic table, through the command.

use std::collections::BTreeMap;
use std::fs;
use std::time::Instant;

use anyhow::{Context, Result};
use ripplestream::Store;
use ripplestream::series::{self, Selection};
use ripplestream_benches::{Bench, number, percent};
use serde_json::{Value, json};

use crate::cases::files;

const TRAFFIC: &str = "data/citypulse-traffic";
pub const BOUNDS: &str =
    "--error vehicleCount=1 --error avgSpeed=2 --error avgMeasuredTime=5 --error medianMeasuredTime=5";

/// Ingests into a new store, and adds `seconds` to the summary: the least of some runs.
fn ingest(bench: &Bench, arguments: &str, runs: usize) -> Result<Value> {
    let (mut summary, mut seconds) = (Value::Null, f64::MAX);
    for _ in 0..runs {
        bench.clear()?;
        let start = Instant::now();
        summary = bench.ours(&format!("ingest store --include *.stream {arguments}"))?;
        seconds = seconds.min(start.elapsed().as_secs_f64());
    }
    summary["seconds"] = seconds.into();
    Ok(summary)
}

pub fn whole(bench: &mut Bench) -> Result<()> {
    let pandas = bench.python("series.py", &format!("pandas {TRAFFIC} out"))?;
    let (mut rows, mut bytes_in) = (Vec::new(), 0.0);
    let row = |name: &str, bytes: f64, bytes_in: f64, seconds: f64| {
        let speed = number(&pandas["seconds"]) / seconds;
        json!({ "store": name, "bytes": bytes as u64, "% saved": 100.0 - percent(bytes, bytes_in), "seconds": seconds, "speed / pandas": speed })
    };
    for (name, flags) in [
        ("bounded", BOUNDS),
        ("bounded, effort high", &format!("{BOUNDS} --effort high")),
        ("bounded, pointwise", &format!("{BOUNDS} --pointwise")),
        ("lossless", ""),
    ] {
        let summary = ingest(bench, &format!("{TRAFFIC} {flags}"), 2)?;
        bytes_in = number(&summary["bytes_in"]);
        rows.push(row(name, bench.size("store")? as f64, bytes_in, number(&summary["seconds"])));
    }
    rows.push(row("pandas to Parquet", number(&pandas["bytes"]), bytes_in, number(&pandas["seconds"])));
    bench.report("The traffic table", rows);
    Ok(())
}

pub fn scale(bench: &mut Bench) -> Result<()> {
    fs::create_dir_all(bench.path("tenfold"))?;
    (0..10).try_for_each(|copy| bench.link(&format!("tenfold/{copy}"), &bench.path(TRAFFIC)))?;
    let mut rows = Vec::new();
    for (name, input) in [
        ("the traffic set", TRAFFIC),
        ("ten copies", "tenfold"),
        ("ten copies as one stream", "tenfold --stream all --again"),
    ] {
        let summary = ingest(bench, &format!("{input} {BOUNDS}"), 1)?;
        let (seconds, items) = (number(&summary["seconds"]), number(&summary["items"]));
        let peak = number(&summary["peak_kb"]) * 1024.0 / 1e6;
        rows.push(json!({ "input": name, "rows": summary["items"], "seconds": seconds, "ns a row": 1e9 * seconds / items, "peak MB": peak }));
    }
    bench.report("Ten times the traffic set", rows);
    Ok(())
}

pub fn summaries(bench: &mut Bench) -> Result<()> {
    let (mut rows, all) = (Vec::new(), Selection::default());
    for (streams, period) in [(150, "1h"), (449, "1h"), (449, "1d")] {
        let sensors = &files(bench, "citypulse-traffic", "stream")?[..streams];
        bench.clear()?;
        let (mut store, mut options) =
            (Store::open_as(bench.path("store"), "bench")?, ripplestream::IngestOptions::default());
        options.series.summary = Some(period.parse()?);
        ripplestream::ingest(&mut store, sensors, &options, &())?;
        let names: Vec<String> = store.streams().map(|stream| stream.name().into()).collect();
        let start = Instant::now();
        names.iter().try_for_each(|name| series::read_summary(&store, name, &all).map(drop))?;
        let (summaries, start) = (start.elapsed().as_secs_f64(), Instant::now());
        names
            .iter()
            .try_for_each(|name| series::read(&store, name, &all)?.try_for_each(|rows| rows.map(drop)))?;
        let raw = start.elapsed().as_secs_f64();
        rows.push(json!({ "streams": streams, "period": period, "summaries, s": summaries, "rows, s": raw, "rows / summaries": raw / summaries }));
    }
    bench.report("Reading each stream's summaries, and its rows", rows);
    Ok(())
}

pub fn appends(bench: &mut Bench) -> Result<()> {
    let (mut header, mut hours) = (String::new(), BTreeMap::<String, String>::new());
    for path in files(bench, "citypulse-traffic", "stream")? {
        let text = fs::read_to_string(path)?;
        let (names, lines) = text.split_once('\n').context("a table has no header")?;
        header = format!("{names}\n");
        for (line, at) in lines.lines().filter_map(|line| {
            Some((line, line.find("2014-08-0").filter(|&at| matches!(&line[at + 9..][..1], "4" | "5"))?))
        }) {
            hours.entry(line[at..at + 13].into()).or_default().extend([line, "\n"]);
        }
    }
    let mut rows = Vec::new();
    for (name, size) in [("an hour", 1), ("a day", 24), ("both days", hours.len())] {
        bench.clear()?;
        let commits: Vec<String> =
            Vec::from_iter(hours.values().map(String::as_str)).chunks(size).map(<[_]>::concat).collect();
        let (start, mut items) = (Instant::now(), 0.0);
        for lines in &commits {
            fs::write(bench.path("traffic.csv"), [&*header, lines].concat())?;
            items +=
                number(&bench.ours(&format!("ingest store traffic.csv --key REPORT_ID {BOUNDS}"))?["items"]);
        }
        let (bytes, seconds) = (bench.size("store")?, start.elapsed().as_secs_f64() / commits.len() as f64);
        rows.push(json!({ "a commit holds": name, "commits": commits.len(), "bytes": bytes, "bytes a row": bytes as f64 / items, "seconds a commit": seconds }));
    }
    bench.report("Two days of 449 sensors, appended by separate runs", rows);
    Ok(())
}
