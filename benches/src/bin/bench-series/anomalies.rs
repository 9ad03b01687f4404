//! What rewriting does to the anomalies that Numenta labelled in NAB.
//!
//! A window's peak is its value that is furthest from the series' median. The detector raises an alarm at a value
//! more than four standard deviations from the mean of the 288 before it, and flags a window that has an alarm.
//! Bounds and moves are shares of each series' range.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use ripplestream::series::arrow_array::RecordBatch;
use ripplestream::series::arrow_array::cast::AsArray;
use ripplestream::series::arrow_array::types::TimestampSecondType;
use ripplestream::series::arrow_schema::{DataType, TimeUnit};
use ripplestream_benches::values::{by_the_papers_rule, floats, table_of, within};
use ripplestream_benches::{Bench, percent};
use ripplestream_datasets::Set;
use serde_json::{Value, json};

/// The bounds, in percent of each series' range.
const BOUNDS: [f64; 4] = [0.1, 0.5, 1.0, 5.0];
/// The one at which every window is listed.
const LISTED: f64 = 1.0;
/// The detector raises an alarm at a value that is this many deviations from the mean of so many before it.
const DEVIATIONS: f64 = 4.0;
const HISTORY: usize = 288;

struct Series {
    name: String,
    values: Vec<f64>,
    median: f64,
    range: f64,
    /// Each one's start, and its rows.
    windows: Vec<(String, Range<usize>)>,
}

/// What an analyst sees of a series: the alarms, and in each window the value that is furthest from usual.
struct Seen {
    /// The row and the value.
    peaks: Vec<(usize, f64)>,
    flagged: Vec<bool>,
    false_alarms: usize,
}

pub fn measure(bench: &mut Bench) -> Result<()> {
    let all = load(bench)?;
    let originals: Vec<Seen> = all.iter().map(|series| series.look_at(&series.values)).collect();
    let (mut totals, mut listed) = (vec![Tally::of_originals(&originals).row("original", None)], Vec::new());
    for bound in BOUNDS {
        let mut tallies = [("the store", Tally::default()), ("the paper's rule", Tally::default())];
        for (series, before) in all.iter().zip(&originals) {
            let error = series.range * bound / 100.0;
            bench.store(&table_of(&series.values)?, &within(error))?;
            let rewritten = [bench.read_back("value")?, by_the_papers_rule(&series.values, error)?.values];
            let mut rows = Vec::from_iter(series.windows.iter().enumerate().map(|(window, (start, _))| {
                let (peak, flagged) = (before.peaks[window].1, before.flagged[window]);
                json!({ "series": series.name, "window": start, "peak": peak, "flagged": flagged })
            }));
            for ((method, tally), values) in tallies.iter_mut().zip(rewritten) {
                for (row, change) in rows.iter_mut().zip(tally.add(series, before, &series.look_at(&values)))
                {
                    row[format!("{method}: peak moves %")] = change.height.into();
                    row[format!("{method}: by rows")] = change.rows.into();
                    row[format!("{method}: verdict")] = change.verdict.into();
                }
            }
            listed.extend(rows.into_iter().filter(|_| bound == LISTED));
        }
        totals.extend(tallies.map(|(method, tally)| tally.row(method, Some(bound))));
    }
    bench.report(&format!("Each anomaly, at a bound of {LISTED}% of its series' range"), listed);
    bench.report("Anomalies", totals);
    Ok(())
}

fn load(bench: &Bench) -> Result<Vec<Series>> {
    let sensors = Set::Nab.sensors(Some(&bench.path("data/nab")))?;
    let root = sensors[0].files[0].ancestors().nth(3).context("NAB has no folder")?;
    let file = root.join("labels/combined_windows.json");
    let text = fs::read_to_string(&file).with_context(|| file.display().to_string())?;
    let labels: HashMap<String, Vec<[String; 2]>> = serde_json::from_str(&text)?;
    let mut all = Vec::new();
    for sensor in sensors {
        let Some(windows) = labels.get(&format!("{}.csv", sensor.name)) else { continue };
        let rows = sensor.read(&())?;
        let (values, seconds) = (floats(&rows, "value")?, seconds(&rows)?);
        ensure!(values.iter().all(|value| value.is_finite()), "{} lacks values", sensor.name);
        let rows_of = |[first, last]: &[String; 2]| {
            let span = second_of(first)?..=second_of(last)?;
            let is_in = |second: &i64| span.contains(second);
            let rows = seconds.iter().position(is_in).zip(seconds.iter().rposition(is_in));
            let (start, end) = rows.with_context(|| format!("{} has no rows at {first}", sensor.name))?;
            Ok((first.split('.').next().unwrap_or(first).into(), start..end + 1))
        };
        let windows = windows.iter().map(rows_of).collect::<Result<_>>()?;
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        let (median, range) = (sorted[sorted.len() / 2], sorted[sorted.len() - 1] - sorted[0]);
        all.push(Series { name: sensor.name, values, median, range, windows });
    }
    Ok(all)
}

fn seconds(rows: &RecordBatch) -> Result<Vec<i64>> {
    let times = arrow_cast::cast(&rows["time"], &DataType::Timestamp(TimeUnit::Second, None))?;
    Ok(times.as_primitive::<TimestampSecondType>().values().to_vec())
}

fn second_of(text: &str) -> Result<i64> {
    Ok(TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?)?.as_second())
}

impl Series {
    fn look_at(&self, values: &[f64]) -> Seen {
        let mut alarms = alarms(values);
        let (mut peaks, mut flagged) = (Vec::new(), Vec::new());
        for (_, rows) in &self.windows {
            let nearness = |row: &usize| -(values[*row] - self.median).abs();
            let peak = rows.clone().min_by(|a, b| nearness(a).total_cmp(&nearness(b))).unwrap_or(rows.start);
            peaks.push((peak, values[peak]));
            flagged.push(alarms.iter().any(|row| rows.contains(row)));
        }
        alarms.retain(|row| self.windows.iter().all(|(_, rows)| !rows.contains(row)));
        Seen { peaks, flagged, false_alarms: alarms.len() }
    }
}

/// The rows at which the detector raises one.
fn alarms(values: &[f64]) -> Vec<usize> {
    let is_alarm = |row: &usize| {
        // Measured from the new value, a flat history has a mean and a variance of exactly 0.
        let (mut sum, mut squares) = (0.0, 0.0);
        for earlier in &values[row - HISTORY..*row] {
            let gap = earlier - values[*row];
            (sum, squares) = (sum + gap, squares + gap * gap);
        }
        let mean = sum / HISTORY as f64;
        mean.abs() > DEVIATIONS * (squares / HISTORY as f64 - mean * mean).max(0.0).sqrt()
    };
    (HISTORY..values.len()).filter(is_alarm).collect()
}

/// How one window differs from the original.
#[derive(Clone, Copy)]
struct Change {
    /// How much further from the median the peak is, or how much nearer, in percent of the series' range.
    height: f64,
    rows: usize,
    verdict: &'static str,
}

#[derive(Default)]
struct Tally {
    changes: Vec<Change>,
    flagged: usize,
    false_alarms: usize,
}

impl Tally {
    fn of_originals(originals: &[Seen]) -> Self {
        let flagged = originals.iter().flat_map(|seen| &seen.flagged);
        Self {
            changes: flagged.clone().map(|_| Change { height: 0.0, rows: 0, verdict: "same" }).collect(),
            flagged: flagged.filter(|is| **is).count(),
            false_alarms: originals.iter().map(|seen| seen.false_alarms).sum(),
        }
    }

    fn add(&mut self, series: &Series, before: &Seen, after: &Seen) -> Vec<Change> {
        let change = |window: usize| {
            let [(row, peak), (new_row, new_peak)] = [before, after].map(|seen| seen.peaks[window]);
            let growth = (new_peak - series.median).abs() - (peak - series.median).abs();
            let verdict = match (before.flagged[window], after.flagged[window]) {
                (true, false) => "lost",
                (false, true) => "gained",
                _ => "same",
            };
            Change { height: percent(growth, series.range), rows: row.abs_diff(new_row), verdict }
        };
        let changes = Vec::from_iter((0..series.windows.len()).map(change));
        self.changes.extend(&changes);
        self.flagged += after.flagged.iter().filter(|is| **is).count();
        self.false_alarms += after.false_alarms;
        changes
    }

    fn row(&self, method: &str, bound: Option<f64>) -> Value {
        let count = |test: fn(&Change) -> bool| self.changes.iter().filter(|change| test(change)).count();
        let heights = self.changes.iter().map(|change| change.height.abs());
        json!({
            "values of": method, "bound, % of range": bound, "windows": self.changes.len(),
            "peak moves, mean %": heights.clone().sum::<f64>() / self.changes.len() as f64,
            "worst %": heights.fold(0.0, f64::max), "peaks in another row": count(|it| it.rows > 0),
            "flagged": self.flagged, "lost": count(|it| it.verdict == "lost"),
            "gained": count(|it| it.verdict == "gained"), "alarms outside the windows": self.false_alarms,
        })
    }
}
