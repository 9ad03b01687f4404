//! Seeded series that recur, as the readings of machines do.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampSecondArray};
use jiff::ToSpan;
use jiff::civil::{DateTime, date};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// A random walk from 0, whose steps are close to normal with this standard deviation.
pub fn walk(seed: u64, length: usize, deviation: f64) -> Vec<f64> {
    let (mut random, mut level) = (ChaCha8Rng::seed_from_u64(seed), 0.0);
    let step = |_| {
        // Twelve uniform values add up to a variance of 1.
        level += deviation * (0..12).map(|_| random.random_range(-0.5..0.5)).sum::<f64>();
        level
    };
    (0..length).map(step).collect()
}

/// A pattern, this many times, with each value moved by up to `noise`.
pub fn recurring(seed: u64, pattern: &[f64], times: usize, noise: f64) -> Vec<f64> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    pattern.repeat(times).into_iter().map(|value| value + noise * random.random_range(-1.0..=1.0)).collect()
}

/// A row a minute from a pump that runs the same programme every day: `time`, `pressure`, `flow` and `state`.
pub fn pump(number: u32, days: u16) -> RecordBatch {
    let rows: Vec<Reading> = readings(number.into(), days.into()).collect();
    let seconds = rows.iter().map(|row| row.time.duration_since(date(1970, 1, 1).into()).as_secs());
    let columns: [(_, ArrayRef); 4] = [
        ("time", Arc::new(TimestampSecondArray::from_iter_values(seconds))),
        ("pressure", Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.pressure)))),
        ("flow", Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.flow)))),
        ("state", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.state)))),
    ];
    RecordBatch::try_from_iter(columns).expect("the columns are equally long")
}

/// Writes the rows of each [`pump`] to `pump-1.csv` and so on.
pub fn write_pumps(folder: &Path, pumps: u64, days: usize) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    for pump in 1..=pumps {
        let mut file = BufWriter::new(File::create(folder.join(format!("pump-{pump}.csv")))?);
        writeln!(file, "time,pressure,flow,state")?;
        for Reading { time, pressure, flow, state } in readings(pump, days) {
            writeln!(file, "{time},{pressure:.3},{flow:.1},{state}")?;
        }
        file.flush()?;
    }
    Ok(())
}

struct Reading {
    time: DateTime,
    pressure: f64,
    flow: f64,
    state: &'static str,
}

fn readings(pump: u64, days: usize) -> impl Iterator<Item = Reading> {
    const MINUTES: usize = 24 * 60;
    let daily = |seed, deviation, noise| recurring(seed, &walk(seed, MINUTES, deviation), days, noise);
    let values = daily(2 * pump, 0.2, 0.02).into_iter().zip(daily(2 * pump + 1, 3.0, 1.0));
    let times = date(2026, 1, 1).at(0, 0, 0, 0).series(1.minute());
    times.zip(values).map(|(time, (pressure, flow))| Reading {
        time,
        pressure: ((40.0 + pressure) * 1000.0).round() / 1000.0,
        flow: ((600.0 + flow) * 10.0).round() / 10.0,
        state: if (6..22).contains(&time.hour()) { "day" } else { "night" },
    })
}
