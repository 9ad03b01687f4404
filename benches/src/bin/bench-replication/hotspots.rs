//! The RippleStream paper's experiment: an edge replicates moving averages of traffic, and a Spark job at the
//! core finds the five busiest sensors of each period.
//!
//! A sample is the mean of the last 12 vehicle counts, to two decimals. Each period of 180 samples is one commit and
//! one push to a directory. Spark ranks the sensors by their sums, with ties going by name, and its answer without a
//! bound is checked against one worked out from the samples. The batches are each period's JSON messages, by sensor,
//! at zstd's level 9. No protocol is counted on any side.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use jiff::civil::date;
use ripplestream_benches::values::floats;
use ripplestream_benches::{Bench, number, percent};
use ripplestream_datasets::Set;
use serde_json::{Value, json};

/// Each sensor sends a sample a second. The edge commits and pushes once in each period.
const PERIOD: usize = 180;
/// The number of counts in a moving average.
const AVERAGED: usize = 12;
const BUSIEST: usize = 5;
/// The bound of the run that also sends exact summaries.
const WITH_SUMMARIES: f64 = 0.5;

/// For each period, the busiest sensors, the busiest first.
type Rankings = Vec<Vec<String>>;

struct Sensor {
    name: String,
    /// The moving average, in hundredths of a vehicle, for as many whole periods as there are.
    averages: Vec<i64>,
}

/// An edge and its core.
struct Run {
    error: f64,
    has_summaries: bool,
    sent: u64,
}

pub fn measure(bench: &mut Bench, errors: &[f64]) -> Result<()> {
    let sensors = load(bench)?;
    let periods = sensors.iter().map(|sensor| sensor.averages.len() / PERIOD).max().unwrap_or(0);
    ensure!(periods > 0, "no sensor has {PERIOD} rows");
    let mut errors = errors.to_vec();
    errors.sort_by(|a, b| b.total_cmp(a));
    let settings =
        [(0.0, false), (WITH_SUMMARIES, true)].into_iter().chain(errors.iter().map(|&it| (it, false)));
    let mut runs =
        Vec::from_iter(settings.map(|(error, has_summaries)| Run { error, has_summaries, sent: 0 }));

    let (mut plain, mut compressed) = (0, 0);
    for period in 0..periods {
        let messages = messages(&sensors, period)?;
        plain += messages.len() as u64;
        compressed += zstd::bulk::compress(messages.as_bytes(), 9)?.len() as u64;
        fs::write(bench.path("traffic.jsonl"), messages)?;
        for (index, run) in runs.iter_mut().enumerate() {
            let summary = if run.has_summaries { format!("--summary {PERIOD}s") } else { String::new() };
            let flags = format!("--key sensor --error average={} {summary}", run.error);
            bench.ours(&format!("ingest edge-{index} traffic.jsonl {flags}"))?;
            run.sent += number(&bench.ours(&format!("push edge-{index} core-{index}"))?["bytes"]) as u64;
        }
    }

    let source = |(index, run): (usize, &Run)| {
        format!("{}:core-{index}", if run.has_summaries { "summaries" } else { "values" })
    };
    let sources = Vec::from_iter(runs.iter().enumerate().map(source)).join(" ");
    let found: Vec<Rankings> =
        serde_json::from_value(bench.python("hotspots.py", &format!("{PERIOD} {BUSIEST} {sources}"))?)?;
    let truth = Vec::from_iter((0..periods).map(|period| busiest(&sensors, period)));
    ensure!(found[0] == truth, "without a bound, Spark's answer differs from the one worked out here");

    let row = |way: &str, error: Option<f64>, bytes: u64, rankings: Option<&Rankings>| {
        // The peers are compared with the messages alone.
        let less = |than: u64| {
            (error.is_some() || than == plain).then(|| 100.0 - percent(bytes as f64, than as f64))
        };
        let (same, in_order) = rankings.map(|rankings| agreement(rankings, &truth)).unzip();
        json!({
            "sent as": way, "bound": error.map(|error| error.to_string()), "bytes": bytes,
            "less than messages %": less(plain), "than zstd %": less(compressed),
            "than lossless %": less(runs[0].sent), "periods with the same five": same, "in the same order": in_order,
        })
    };
    let mut rows = vec![row("messages", None, plain, None), row("zstd batches", None, compressed, None)];
    for (run, rankings) in runs.iter().zip(&found) {
        let way = if run.has_summaries { "values and summaries" } else { "values" };
        rows.push(row(way, Some(run.error), run.sent, Some(rankings)));
    }
    let complete = errors.iter().zip(&found[2..]).find(|(_, found)| agreement(found, &truth).0 == periods);
    let replay: Value = json!({
        "sensors": sensors.len(), "periods": periods,
        "samples": sensors.iter().map(|sensor| sensor.averages.len()).sum::<usize>(),
        "largest bound at which the values alone agree": complete.map_or(0.0, |(error, _)| *error).to_string(),
    });
    bench.report("Hotspots", rows);
    bench.report("Hotspots: the replay", vec![replay]);
    Ok(())
}

fn load(bench: &Bench) -> Result<Vec<Sensor>> {
    let mut sensors = Vec::new();
    for sensor in Set::CityPulseTraffic.sensors(Some(&bench.path("data/citypulse-traffic")))? {
        let mut counts = floats(&sensor.read(&())?, "vehicleCount")?;
        counts.retain(|count| count.is_finite());
        let average = |end: usize| {
            let recent = &counts[end.saturating_sub(AVERAGED)..end];
            (100.0 * recent.iter().sum::<f64>() / recent.len() as f64).round() as i64
        };
        let averages = (1..=counts.len() / PERIOD * PERIOD).map(average).collect();
        sensors.push(Sensor { name: sensor.name, averages });
    }
    Ok(sensors)
}

impl Sensor {
    fn period(&self, period: usize) -> Option<&[i64]> {
        self.averages.chunks(PERIOD).nth(period)
    }
}

/// A period's messages as JSON Lines, by sensor, which zstd likes best.
fn messages(sensors: &[Sensor], period: usize) -> Result<String> {
    let start = date(2014, 8, 1).at(0, 0, 0, 0);
    let time = |second| (start + SignedDuration::from_secs((period * PERIOD + second) as i64)).to_string();
    let (times, mut lines) = (Vec::from_iter((0..PERIOD).map(time)), String::new());
    for sensor @ Sensor { name, .. } in sensors {
        for (time, average) in times.iter().zip(sensor.period(period).unwrap_or_default()) {
            writeln!(
                lines,
                r#"{{"sensor":{name},"time":"{time}","average":{:?}}}"#,
                *average as f64 / 100.0
            )?;
        }
    }
    Ok(lines)
}

/// Of sensors that are equally busy, the first by name goes first.
fn busiest(sensors: &[Sensor], period: usize) -> Vec<String> {
    let totals = sensors.iter().filter_map(|sensor| {
        Some((Reverse(sensor.period(period)?.iter().sum::<i64>()), format!("traffic/{}", sensor.name)))
    });
    BTreeSet::from_iter(totals).into_iter().take(BUSIEST).map(|(_, stream)| stream).collect()
}

/// The number of periods that have the same sensors, and of those that have them in the same order.
fn agreement(found: &Rankings, truth: &Rankings) -> (usize, usize) {
    let pairs = found.iter().zip(truth);
    let same = pairs.clone().filter(|(a, b)| BTreeSet::from_iter(*a) == BTreeSet::from_iter(*b));
    (same.count(), pairs.filter(|(a, b)| a == b).count())
}
