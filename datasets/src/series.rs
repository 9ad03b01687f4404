//! Seeded series that recur, as the readings of machines do.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use jiff::ToSpan;
use jiff::civil::date;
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

/// Writes `pump-1.csv` and so on: a row a minute from pumps that run the same programme every day.
pub fn write_pumps(folder: &Path, pumps: u64, days: usize) -> io::Result<()> {
    const MINUTES: usize = 24 * 60;
    fs::create_dir_all(folder)?;
    for pump in 1..=pumps {
        let daily = |seed, deviation, noise| recurring(seed, &walk(seed, MINUTES, deviation), days, noise);
        let readings = daily(2 * pump, 0.2, 0.02).into_iter().zip(daily(2 * pump + 1, 3.0, 1.0));
        let times = date(2026, 1, 1).at(0, 0, 0, 0).series(1.minute());
        let mut file = BufWriter::new(File::create(folder.join(format!("pump-{pump}.csv")))?);
        writeln!(file, "time,pressure,flow,state")?;
        for (time, (pressure, flow)) in times.zip(readings) {
            let state = if (6..22).contains(&time.hour()) { "day" } else { "night" };
            writeln!(file, "{time},{:.3},{:.1},{state}", 40.0 + pressure, 600.0 + flow)?;
        }
        file.flush()?;
    }
    Ok(())
}
