//! What `tune` says is what a write with its settings does.

use std::fmt::Write;

use ripplestream::series::Bound;
use ripplestream::tune::{self, Size};
use ripplestream::{Result, Store};
use serde_json::Value;

use crate::support::{Desk, floats, notices, numbers, read, within};

/// From 0 to 1, and the same on every run.
fn noise(row: usize) -> f64 {
    (row as f64 * row as f64).sin().abs() * 1e4 % 1.0
}

/// A slow wave with noise.
fn level(row: usize) -> f64 {
    ((20.0 * (row as f64 / 90.0).sin() + noise(row)) * 1000.0).round() / 1000.0
}

fn table(rows: std::ops::Range<usize>) -> String {
    rows.fold("sensor_id,level,count,mode,record\n".to_owned(), |mut text, row| {
        writeln!(
            text,
            "{},{},{},{},{row}",
            row * row % 1000,
            level(row),
            (noise(row + 1) * 200.0) as u8,
            row / 700 % 2
        )
        .unwrap();
        text
    })
}

fn flags(trial: &Value) -> String {
    let bounds = trial["settings"]["error"].as_object().unwrap().iter();
    let bounds: Vec<String> = bounds.map(|(column, bound)| format!("--error {column}={bound}")).collect();
    format!("{} --window {}", bounds.join(" "), trial["settings"]["window"])
}

fn columns(trial: &Value) -> Vec<&str> {
    trial["errors"].as_object().unwrap().keys().map(String::as_str).collect()
}

fn last(tuning: &Value) -> &Value {
    tuning["trials"].as_array().unwrap().last().unwrap()
}

#[test]
fn each_trial_has_the_bytes_and_errors_of_a_real_write() {
    let values: Vec<f64> = (0..6000).map(level).collect();
    let rows = floats(&values);
    let tuning =
        tune::rows(&rows.schema(), [Ok(rows.clone())], &tune::Options::default(), None, &()).unwrap();
    assert!(tuning.trials.len() >= 6 && tuning.trials[0].errors.is_empty());
    assert!(tuning.recommended().is_none());

    for trial in &tuning.trials[1..] {
        let desk = Desk::new();
        let mut options = within("0");
        trial.settings.apply(&mut options).unwrap();
        let bytes = desk.append("sample", &rows, &options).bytes_stored;
        assert!(trial.bytes.abs_diff(bytes) <= 64, "{trial:?} against {bytes}");

        let read = numbers(desk.read("sample").column(0));
        let changes: Vec<f64> = read.iter().zip(&values).map(|(read, written)| read - written).collect();
        let errors = trial.errors[0].1;
        assert_eq!(errors.worst, changes.iter().map(|change| change.abs()).fold(0.0, f64::max));
        assert!((errors.mean - changes.iter().map(|change| change.abs()).sum::<f64>() / 6000.0).abs() < 1e-9);
        assert!((errors.bias - changes.iter().sum::<f64>() / 6000.0).abs() < 1e-9);
    }
}

#[test]
fn the_recommendation_fits_the_size_and_the_trial_before_it_does_not() {
    let desk = Desk::new();
    desk.save("tank.csv", table(0..8000));
    let tuning = desk.run("tune tank.csv --size 7kB");
    let trials = tuning["trials"].as_array().unwrap();
    let place = trials.iter().position(|trial| *trial == tuning["recommended"]).unwrap();
    assert!(trials[place - 1]["bytes"].as_u64() > Some(7000));

    desk.run(&format!("ingest store tank.csv {}", flags(&trials[place])));
    assert!(desk.files().values().map(Vec::len).sum::<usize>() <= 7000);

    let (status, unmet) = desk.try_run("tune tank.csv --size 10B");
    assert_eq!((status, &unmet["recommended"]), (1, &Value::Null));
}

#[test]
fn a_sample_estimates_the_whole() {
    let desk = Desk::new();
    (0..4)
        .for_each(|tank| desk.save(&format!("tanks/{tank}.csv"), table(tank * 20_000..(tank + 1) * 20_000)));
    let tuning = desk.run("tune tanks --sample 16384 --bounds 1 --windows 32");
    assert_eq!(tuning["items"], 16_384);

    let stored =
        desk.run(&format!("ingest store tanks {}", flags(last(&tuning))))["bytes_stored"].as_f64().unwrap();
    let estimate = last(&tuning)["bytes"].as_f64().unwrap();
    assert!((0.85..1.15).contains(&(estimate / stored)), "{estimate} against {stored}");
}

#[test]
fn identifiers_and_codes_stay_exact_unless_they_are_named() {
    let desk = Desk::new();
    desk.save("tank.csv", table(0..2000));
    let tuning = desk.run("tune tank.csv");
    assert_eq!(columns(last(&tuning)), ["level", "count"]);
    assert!(notices(&tuning).contains(r#"["sensor_id", "mode", "record"] stay exact"#));

    assert_eq!(columns(last(&desk.run("tune tank.csv --columns SENSOR_ID"))), ["sensor_id"]);
    assert_eq!(columns(last(&desk.run("tune tank.csv --error count=0"))), ["level"]);
    let fixed = desk.run("tune tank.csv --error level=0.25");
    let trials = &fixed["trials"].as_array().unwrap()[1..];
    assert!(trials.iter().all(|trial| trial["settings"]["error"]["level"] == 0.25));
}

#[test]
fn the_window_that_matches_a_period_wins() {
    // Seven shapes of 24 values, in no order.
    let shape = |day: usize| (noise(day) * 7.0) as usize;
    let rows = floats(&Vec::from_iter((0..24_000).map(|row| 1e3 * noise(row % 24 + 24 * shape(row / 24)))));
    let mut options = tune::Options::default();
    (options.bounds, options.windows) = (vec![Bound::Absolute(0.5)], vec![100, 24]);
    let tuning = tune::rows(&rows.schema(), [Ok(rows.clone())], &options, None, &()).unwrap();
    let trial = &tuning.trials[1];
    assert_eq!((trial.settings.number("window"), trial.bytes), (Some(24.0), trial.bytes_by_window[&24]));
    assert!(trial.bytes < trial.bytes_by_window[&100]);
}

#[test]
fn a_judge_gets_the_smallest_setting_before_the_first_change() {
    let values: Vec<f64> = (0..4000).map(level).collect();
    let rows = floats(&values);
    // The loosest settings agree again, by luck.
    let mut judge = |store: &Store| -> Result<bool> {
        let worst = crate::support::worst_error(&values, read(store, "sample").column(0));
        Ok(!(0.3..1.5).contains(&worst))
    };
    let mut options = tune::Options::default();
    let tuning = tune::rows(&rows.schema(), [Ok(rows.clone())], &options, Some(&mut judge), &()).unwrap();
    assert_eq!(tuning.trials.last().unwrap().same_answer, Some(true));
    assert!((0.25..0.3).contains(&tuning.recommended().unwrap().errors[0].1.worst), "{tuning}");

    options.size = Some(Size::Bytes(tuning.trials.last().unwrap().bytes));
    let both = tune::rows(&rows.schema(), [Ok(rows.clone())], &options, Some(&mut judge), &()).unwrap();
    assert!(both.to_string().contains("no setting that was tried fits in"), "{both}");
}

#[test]
fn values_that_mean_missing_are_no_part_of_the_range_or_the_errors() {
    let desk = Desk::new();
    let rows = (0..3000).map(|row| format!("{}\n", if row % 9 == 0 { -9999.0 } else { level(row) }));
    desk.save("tank.csv", "level\n".to_owned() + &rows.collect::<String>());
    let loosest = last(&desk.run("tune tank.csv --missing -9999")).clone();
    assert_eq!(loosest["settings"]["error"]["level"], 5.0);
    assert!(loosest["errors"]["level"]["worst"].as_f64() <= Some(5.0));
}

#[test]
fn the_flags_that_are_printed_are_safe_in_a_shell() {
    let desk = Desk::new();
    desk.save("tank.csv", table(0..2000).replacen("level", "it's $(touch x) = level", 1));
    let command = env!("CARGO_BIN_EXE_ripplestream");
    let printed = desk.command(command, "tune tank.csv --size 8%").output().unwrap().stdout;
    let printed = String::from_utf8(printed).unwrap();
    let flags = printed.lines().last().unwrap().split_once("B: ").unwrap().1;
    let ingest =
        desk.command("sh", "-c").arg(format!("{command} ingest store tank.csv {flags}")).output().unwrap();
    assert!(String::from_utf8_lossy(&ingest.stdout).contains("in it's $(touch x) = level"), "{ingest:?}");
    assert!(!desk.path("x").exists());
}

#[test]
fn extreme_values_and_tiny_tables_are_tuned() {
    for values in
        [&[f64::MAX, f64::MIN, 0.0][..], &[5e-324, 0.0, 1e-323], &[1.0, f64::NAN, f64::INFINITY, 2.0]]
    {
        let (rows, mut options) = (floats(values), tune::Options::default());
        options.size = Some(Size::Share(0.5));
        let tuning = tune::rows(&rows.schema(), [Ok(rows.clone())], &options, None, &()).unwrap();
        assert!(tuning.trials.len() > 1 && !tuning.to_string().contains("NaN"), "{tuning}");
    }
}

#[test]
fn what_cannot_be_tuned_is_refused() {
    let desk = Desk::new();
    desk.save("tank.csv", table(0..100));
    desk.save("names.csv", "name,id\na,1\nb,2\n");
    desk.save("empty.csv", "level\n");
    desk.refuses("tune names.csv", 1, &["no column of measurements", "\"id\"", "--columns"]);
    desk.refuses("tune empty.csv", 1, &["no rows"]);
    desk.refuses("tune absent.csv", 1, &["absent.csv"]);
    desk.refuses("tune tank.csv --columns depth", 1, &["depth", "level"]);
    assert!("0.05".parse::<Size>().unwrap_err().to_string().contains("5%"));
    desk.refuses("tune tank.csv --bounds 1,2%", 2, &["all numbers or all percentages"]);
    desk.refuses("tune tank.csv --sample 0", 2, &["at least one"]);
    desk.refuses("tune tank.csv --windows 0", 2, &["window"]);
}
