//! Under a bound, totals hold, zeros stay zeros, and a meter never falls.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::series::{self, Bound, DedupOptions, Effort, Form, Options};

use crate::support::{Desk, column, floats, numbers, round_trip, within};

/// The first thing that the promise does not allow, found from its own words and without the product's running sums.
pub fn broken_promise(written: &[f64], read: &[f64], bounds: &[f64]) -> Option<String> {
    assert_eq!(written.len(), read.len());
    let rows: Vec<usize> = (0..written.len()).filter(|&row| written[row].is_finite()).collect();
    let falls =
        |values: &[f64]| rows.windows(2).find(|pair| values[pair[1]] < values[pair[0]]).map(|pair| pair[1]);
    if let Some(row) = falls(read).filter(|_| falls(written).is_none()) {
        return Some(format!("it falls at row {row}"));
    }
    let is_off = |&&row: &&usize| {
        (read[row] - written[row]).abs() > bounds[row] || (written[row] == 0.0 && read[row] != 0.0)
    };
    if let Some(&row) = rows.iter().find(is_off) {
        return Some(format!("row {row} is {}, not {}", read[row], written[row]));
    }
    // Every start of a short series is tried, and some hundred of a long one.
    for start in (0..rows.len()).step_by(1 + rows.len() * rows.len() / 8_000_000) {
        let (mut errors, mut magnitudes, mut largest) = (0.0, 0.0, 0.0f64);
        for &row in &rows[start..] {
            errors += read[row] - written[row];
            magnitudes += written[row].abs();
            largest = largest.max(bounds[row]);
            if errors.abs() > 0.01 * magnitudes + 16.0 * largest {
                return Some(format!("rows {} to {row} are off by {errors}", rows[start]));
            }
        }
    }
    None
}

fn at(bound: Bound, value: f64) -> f64 {
    match bound {
        Bound::Relative(share) => share * value.abs(),
        Bound::Absolute(error) => error,
        _ => unreachable!(),
    }
}

/// Series of the sorts that tempt a coder to lean one way.
fn tempting(random: &mut ChaCha8Rng, length: usize) -> Vec<f64> {
    let (sort, mut level) = (random.random_range(0..8), 0.0f64);
    let pattern: Vec<f64> = (0..64).map(|_| random.random_range(0.0..6.0)).collect();
    let mut value = |row: usize| match sort {
        0 => f64::from(random.random_bool(0.3)) * random.random_range(0.0..0.6),
        1 => random.random_range(0..4).into(),
        2 => {
            level += f64::from(random.random_bool(0.4)) * random.random_range(0.0..0.7);
            level
        }
        3 => {
            level = if random.random_bool(0.01) { random.random_range(-3.0..3.0) } else { level };
            level
        }
        // A pattern that comes back a little higher, so that every link errs one way.
        4 => pattern[row % 64] - 3.0 + 0.2 * f64::from(row >= 64) + random.random_range(0.0..0.02),
        5 => random.random_range(-0.8..1.0),
        6 => [2.0, 2000.0][row / 40 % 2] * random.random_range(0.97..1.0),
        _ => 10f64.powf(random.random_range(-3.0..3.0)),
    };
    let mut values: Vec<f64> = (0..length).map(&mut value).collect();
    if random.random_bool(0.3) {
        values.iter_mut().step_by(37).for_each(|value| *value = f64::NAN);
    }
    values
}

fn any_bound(random: &mut ChaCha8Rng) -> Bound {
    [Bound::Absolute(0.5), Bound::Absolute(1.0), Bound::Absolute(3.0), Bound::Relative(0.08)]
        [random.random_range(0..4)]
}

#[test]
fn totals_hold_in_every_form_over_any_cuts_into_appends() {
    for seed in 0..120 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let longest = [1, 12, 400, 3000][seed as usize % 4];
        let mut written = tempting(&mut random, (30 * longest).min(2500));
        let is_whole = random.random_bool(0.3) && written.iter().all(|value| value.is_finite());
        written.iter_mut().filter(|_| is_whole).for_each(|value| *value = value.round());
        let mut options = Options::default();
        options.form =
            [Form::Cheapest, Form::Cheapest, Form::Coded, Form::Signature][random.random_range(0..4)];
        options.effort = Effort::ALL[random.random_range(0..3)];

        let (desk, mut bound, mut bounds) = (Desk::new(), any_bound(&mut random), Vec::new());
        while bounds.len() < written.len() {
            let rows =
                &written[bounds.len()..written.len().min(bounds.len() + random.random_range(1..=longest))];
            bound = if random.random_bool(0.1) { any_bound(&mut random) } else { bound };
            let own = if random.random_bool(0.05) { Bound::EXACT } else { bound };
            options.error = own.into();
            let whole = || column(Int64Array::from_iter_values(rows.iter().map(|&value| value as i64)));
            desk.append("series", &if is_whole { whole() } else { floats(rows) }, &options);
            bounds.extend(rows.iter().map(|&value| at(own, value)));
        }
        assert_eq!(
            broken_promise(&written, &numbers(desk.read("series").column(0)), &bounds),
            None,
            "seed {seed}"
        );
    }
}

#[test]
fn totals_hold_in_long_series() {
    for seed in 0..24 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (written, bound) = (tempting(&mut random, 40_000), any_bound(&mut random));
        let mut options = Options::default();
        options.error = bound.into();
        let (read, _) = round_trip(&floats(&written), &options);
        let bounds: Vec<f64> = written.iter().map(|&value| at(bound, value)).collect();
        assert_eq!(broken_promise(&written, &numbers(read.column(0)), &bounds), None, "seed {seed}");
    }
}

#[test]
fn totals_hold_in_memory() {
    let mut linked = 0;
    for seed in 0..100 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let written = tempting(&mut random, 1500);
        let mut options = DedupOptions::default();
        (options.error, options.streamlets.window) = (any_bound(&mut random), random.random_range(1..=32));
        let result = series::dedup_series(&written, &options).unwrap();
        let bounds: Vec<f64> = written.iter().map(|&value| at(options.error, value)).collect();
        assert_eq!(broken_promise(&written, &result.values, &bounds), None, "seed {seed}");
        linked += result.links.iter().enumerate().filter(|(own, source)| own != *source).count();
    }
    assert!(linked > 2000, "{linked}");
}

#[test]
fn a_column_that_repeats_another_keeps_its_own_totals() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let (desk, mut written) = (Desk::new(), [Vec::new(), Vec::new()]);
    for append in 0..40 {
        let first: Vec<f64> = (0..60).map(|_| random.random_range(0.1..0.4)).collect();
        let second = first.iter().map(|value| if append % 3 == 0 { -value } else { *value }).collect();
        let columns = [("a", first), ("b", second)];
        written.iter_mut().zip(&columns).for_each(|(all, (_, values))| all.extend_from_slice(values));
        let columns = columns.map(|(name, values)| (name, Arc::new(Float64Array::from(values)) as ArrayRef));
        desk.append("series", &RecordBatch::try_from_iter(columns).unwrap(), &within("*=1"));
    }
    for (written, read) in written.iter().zip(desk.read("series").columns()) {
        assert_eq!(broken_promise(written, &numbers(read), &[1.0; 2400]), None);
    }
}

#[test]
fn a_meter_does_not_fall_between_two_ingests() {
    let desk = Desk::new();
    desk.save("first.csv", "meter\n100\n100\n");
    desk.save("second.csv", "meter\n100\n100.4\n");
    desk.run("ingest store first.csv --stream meter --error 0.5");
    desk.run("ingest store second.csv --stream meter --error 0.5");
    let read = numbers(desk.read("meter").column(0));
    assert_eq!(broken_promise(&[100.0, 100.0, 100.0, 100.4], &read, &[0.5; 4]), None);
}

#[test]
fn one_row_commits_of_a_fleet_use_their_bound_and_survive_the_loss_of_the_cache() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let written: Vec<Vec<f64>> = (0..40)
        .map(|_| (0..60).map(|_| f64::from(random.random_range(1800..2200)) / 100.0).collect())
        .collect();
    let desk = Desk::new();
    for row in 0..60 {
        let lines =
            written.iter().enumerate().map(|(sensor, values)| format!("s{sensor},{:.2}\n", values[row]));
        desk.save("fleet.csv", format!("sensor,level\n{}", lines.collect::<String>()));
        if row == 20 {
            std::fs::remove_dir_all(desk.path("cache")).unwrap();
        }
        desk.run("ingest store fleet.csv --key sensor --error level=1");
    }
    let mut moved = 0;
    for (sensor, written) in written.iter().enumerate() {
        let read = numbers(&desk.read(&format!("fleet/s{sensor}"))["level"]);
        assert_eq!(broken_promise(written, &read, &[1.0; 60]), None);
        moved += written.iter().zip(read).skip(40).filter(|(a, b)| (**a - b).abs() > 0.25).count();
    }
    assert!(moved > 40 * 20 / 2, "{moved}");
}

#[test]
fn pointwise_is_smaller_and_the_figures_say_how_far_a_total_moved() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let rain: Vec<f64> =
        (0..5000).map(|_| f64::from(random.random_bool(0.3)) * random.random_range(0.0..0.4)).collect();
    let total: f64 = rain.iter().sum();
    let [held, free] = [false, true].map(|pointwise| {
        let mut options = within("0.5");
        options.pointwise = pointwise;
        let (read, figures) = round_trip(&floats(&rain), &options);
        let moved = numbers(read.column(0)).iter().sum::<f64>() - total;
        assert!((figures.totals["value"].moved - moved).abs() < 1e-3);
        assert!((figures.totals["value"].magnitude - total).abs() < 1e-3);
        (figures.bytes_stored, moved.abs() / total)
    });
    assert!(held.1 < 0.04 && free.1 > 0.5 && free.0 < held.0, "{held:?} {free:?}");
}

#[test]
fn ingest_stats_and_the_report_show_the_totals() {
    let desk = Desk::new();
    let lines = (0..500).map(|row| format!("{}\n", 0.1 + f64::from(row % 4) / 10.0));
    desk.save("rain.csv", format!("rain\n{}", lines.collect::<String>()));
    for command in ["ingest store rain.csv --error 0.5 --pointwise", "stats store"] {
        let output = desk.command(env!("CARGO_BIN_EXE_ripplestream"), command).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(text.contains("totals moved -100% in rain"), "{text}");
    }
    desk.run("report store -o store.html");
    assert!(std::fs::read_to_string(desk.path("store.html")).unwrap().contains("total moved by"));
}

#[test]
fn a_stream_reads_the_same_once_those_that_it_shares_a_block_with_are_purged() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let pattern: Vec<f64> = (0..64).map(|_| random.random_range(-30.0..30.0)).collect();
    let mut table = String::from("sensor,level,double\n");
    for (sensor, row) in (0..3).flat_map(|sensor| (0..1280).map(move |row| (sensor, row))) {
        // One lap is higher than its links, by more than the totals allow.
        let level = pattern[row % 64] + if row / 64 == 9 { 0.6 } else { 0.0 };
        table += &format!("s{sensor},{level:.2},{:.2}\n", 2.0 * level);
    }
    let desk = Desk::new();
    desk.save("fleet.csv", &table);
    desk.run("ingest store fleet.csv --key sensor --error level=1");
    let before = desk.read("fleet/s2");
    let written = Vec::from_iter(
        table.lines().skip(1 + 2 * 1280).map(|line| line.split(',').nth(1).unwrap().parse().unwrap()),
    );
    assert_eq!(broken_promise(&written, &numbers(&before["level"]), &[1.0; 1280]), None);
    desk.run("remove store --stream fleet/s0");
    desk.run("compact store");
    assert_eq!(desk.read("fleet/s2"), before);
}
