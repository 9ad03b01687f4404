//! The public data sets.

use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use ripplestream::{ExportOptions, Store};
use ripplestream_testing::data;
use walkdir::WalkDir;

use crate::support::{Desk, numbers, read};

/// Each file with this extension, and the name of its stream.
fn tables(folder: &Path, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    let name =
        |path: &Path| path.strip_prefix(folder).unwrap().with_extension("").to_str().unwrap().to_owned();
    paths
        .filter(|path| path.extension().is_some_and(|own| own == extension))
        .map(|path| (path.clone(), name(&path)))
        .collect()
}

/// Ingests a set, and hands over each line of each file beside the same line of its export.
fn compare(
    set: &str,
    extension: &str,
    flags: &str,
    check: impl Fn(&str, &str) + Sync,
) -> Option<serde_json::Value> {
    let (desk, folder) = (Desk::new(), data(set)?);
    desk.link("set", &folder);
    let summary = desk.run(&format!("ingest store set --include *.{extension} {flags}"));
    let (store, tables) = (Store::open(desk.path("store")).unwrap(), tables(&folder, extension));
    assert_eq!(store.streams().count(), tables.len());
    tables.par_iter().for_each(|(path, name)| {
        let output = desk.path(&format!("out/{name}.csv"));
        ripplestream::export(&store, name, &output, &ExportOptions::default(), &()).unwrap();
        let [written, read] = [path, &output].map(|path| fs::read_to_string(path).unwrap());
        let added_header = usize::from(read.starts_with("column1,"));
        assert_eq!(written.lines().count() + added_header, read.lines().count(), "{name}");
        written.lines().zip(read.lines().skip(added_header)).for_each(|(written, read)| check(written, read));
        fs::remove_file(output).unwrap();
    });
    Some(summary)
}

/// Whether two lines have the same numbers and times, in whatever spelling.
fn assert_same_values(written: &str, read: &str) {
    assert_eq!(written.split(',').count(), read.split(',').count());
    for (written, read) in written.split(',').zip(read.split(',')) {
        let is_same_number = written.parse::<f64>().is_ok_and(|number| read.parse() == Ok(number));
        assert!(
            is_same_number || written.replace(' ', "T") == read || (written, read) == ("NULL", ""),
            "{written} became {read}"
        );
    }
}

#[test]
fn citypulse_counts_come_back_within_1_and_all_else_exact() {
    let check = |written: &str, read: &str| {
        let [mut written, mut read] = [written, read].map(|line| line.split(',').collect::<Vec<_>>());
        let [before, after] = [written.remove(6), read.remove(6)];
        assert_eq!(written, read);
        assert!(before == after || before.parse::<u32>().unwrap().abs_diff(after.parse().unwrap()) <= 1);
    };
    let Some(summary) = compare("citypulse-traffic", "stream", "--error vehicleCount=1", check) else {
        return;
    };
    assert_eq!((summary["streams"].as_array().unwrap().len(), &summary["items"]), (449, &7_137_361.into()));
    assert_eq!(summary["worst_error"], serde_json::json!({ "vehicleCount": 1.0 }));
}

#[test]
fn the_traffic_table_saves_as_much_as_the_paper() {
    let (desk, Some(folder)) = (Desk::new(), data("citypulse-traffic")) else { return };
    desk.link("set", &folder);
    let bounds =
        "--error vehicleCount=1 --error avgSpeed=2 --error avgMeasuredTime=5 --error medianMeasuredTime=5";
    for (store, flags, target) in [("lossy", bounds, 0.9771), ("lossless", "", 0.965)] {
        let summary = desk.run(&format!("ingest {store} set --include *.stream {flags}"));
        let saved = 1.0 - summary["bytes_stored"].as_f64().unwrap() / summary["bytes_in"].as_f64().unwrap();
        assert!(saved >= target, "{store}: {saved}");
    }
}

#[test]
fn pollution_and_nab_come_back_exact() {
    compare("citypulse-pollution", "stream", "", assert_same_values);
    compare("nab", "csv", "", assert_same_values);
}

#[test]
fn tracebase_comes_back_exact_with_its_day_first() {
    compare("tracebase", "csv", "", |written, read| {
        let (day, month, year) = (&written[..2], &written[3..5], &written[6..10]);
        assert_eq!(format!("{year}-{month}-{day}T{}", written[11..].replace(';', ",")), read);
    });
}

#[test]
fn greend_comes_back_exact_with_its_times_in_seconds_since_1970() {
    compare("greend", "csv", "", |written, read| {
        let [(seconds, written), (time, read)] = [written, read].map(|line| line.split_once(',').unwrap());
        assert_same_values(written, read);
        if let Ok(time) = time.parse::<jiff::Timestamp>() {
            assert_eq!(
                format!("{}.{:09}", time.as_second(), time.subsec_nanosecond()).trim_end_matches('0'),
                seconds.trim_end_matches('0')
            );
        } else {
            assert_eq!(seconds, time);
        }
    });
}

/// The rows and sums are from pandas, with each file's dialect spelled out.
#[test]
fn real_exports_have_the_right_rows_times_and_values() {
    let (desk, Some(folder)) = (Desk::new(), data("exports")) else { return };
    desk.link("set", &folder);
    desk.refuses("ingest store set", 1, &["fluvius", "From (date) From (time)", "--time"]);
    let mut ingest =
        desk.command(env!("CARGO_BIN_EXE_ripplestream"), "ingest store set --include fluvius* --time");
    assert!(ingest.arg("From (date)").output().unwrap().status.success());
    desk.run("ingest store set");

    let store = Store::open(desk.path("store")).unwrap();
    let hobo = "Temp, °C (LGR S/N: 20889887, SEN S/N: 20889887)";
    let expected = [
        ("AirQualityUCI", 9357, "2005-04-04T14:00:00", "T", 91533.0),
        ("campbell_toa5_10hz", 18_000, "2023-08-01T15:30:00.100", "Ux", 19_903.060_1),
        ("dsmr_iso_offsets_dst", 8754, "2024-12-31T23:00:00+01:00", "Gas", 621.827),
        ("enphase_report", 5591, "2024-08-20T23:00:00", "Energy Produced (Wh)", 2_000_524.0),
        ("fluvius_gas_bom_semicolon_dst", 3398, "2023-12-31T23:00:00", "Volume", 7724.157),
        ("grafana_export", 721, "2026-03-15T12:00:00", "kWh.first", 20_733_874.0),
        ("hobo_little_drisko", 9169, "2021-08-17T18:31:45", hobo, 103_971.573),
        ("home_assistant_history", 1184, "2025-09-17T19:29:57.199Z", "state", 84_641.882),
        ("influx_annotated", 1874, "2016-08-17T21:59:47Z", "_value", 10_225.699),
        ("room_climate_epoch_ms_headerless", 2230, "2016-03-15T13:09:23.424Z", "column5", 47_238.6),
    ];
    assert_eq!(store.streams().count(), expected.len());
    for (name, rows, last_time, column, sum) in expected {
        let table = read(&store, name);
        let total: f64 = numbers(&table[column]).into_iter().filter(|value| !value.is_nan()).sum();
        assert!(
            table.num_rows() == rows && (total - sum).abs() < 1e-3,
            "{name}: {} rows, {total}",
            table.num_rows()
        );
        assert!(desk.export(name, "csv").lines().last().unwrap().contains(last_time), "{name}");
    }
}
