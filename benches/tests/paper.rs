//! Each of the paper's benchmarks, on generated data whose right answers are known.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;
use std::process::Command;

use jiff::ToSpan;
use jiff::civil::date;
use ripplestream_datasets::footage::Street;
use ripplestream_testing::{detector, program, python};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

/// Runs a benchmark in the folder of its data, and returns its tables.
fn run(binary: &str, arguments: &str, data: &TempDir) -> Value {
    let mut command = Command::new(binary);
    command.args(arguments.split(' ')).args(["--data", ".", "--json", "tables.json"]).current_dir(data);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tables: Value = serde_json::from_slice(&fs::read(data.path().join("tables.json")).unwrap()).unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(tables.as_object().unwrap().keys().all(|title| printed.contains(&format!("{title}\n\n| "))));
    tables
}

/// The first row that has all these values.
#[track_caller]
fn row<'a>(table: &'a Value, values: &[&str]) -> &'a Value {
    let has = |row: &Value, value: &str| row.as_object().unwrap().values().any(|cell| cell == value);
    table.as_array().unwrap().iter().find(|row| values.iter().all(|value| has(row, value))).unwrap()
}

#[track_caller]
fn number(row: &Value, column: &str) -> f64 {
    row[column].as_f64().unwrap()
}

/// Writes a row every five minutes, whose first cell is the time.
fn write_table(path: &Path, header: &str, rows: usize, cells: impl Fn(usize) -> String) {
    let times = date(2014, 8, 1).at(0, 0, 0, 0).series(5.minutes()).take(rows);
    let lines: String = times.enumerate().map(|(row, time)| format!("{time},{}\n", cells(row))).collect();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("{header}\n{lines}")).unwrap();
}

fn write_traffic(data: &TempDir, sensor: usize, rows: usize, count: impl Fn(usize) -> usize) {
    let header =
        "TIMESTAMP,status,avgMeasuredTime,avgSpeed,extID,medianMeasuredTime,vehicleCount,_id,REPORT_ID";
    let path = data.path().join(format!("citypulse-traffic/trafficData{sensor}.csv"));
    write_table(&path, header, rows, |row| format!("OK,60,50,1,60,{},{row},{sensor}", count(row)));
}

#[test]
fn table_1_shows_the_error_that_the_papers_rule_hides() {
    let Some(_) = python(&["pandas", "pcodec", "pysz"]) else { return };
    // Streamlets of 10, 0, 10, 0 and of 0, 10, 0, 10 have the same four coefficients.
    let data = tempdir().unwrap();
    write_traffic(&data, 1, 3200, |row| (row + row / 1600) % 2 * 10);
    let tables = run(env!("CARGO_BIN_EXE_bench-series"), "table1", &data);

    let traffic = row(&tables["Table 1"], &["citypulse-traffic"]);
    assert_eq!(number(traffic, "published saving %"), 97.71);
    assert_eq!(number(traffic, "linked by its rule %"), 99.0);
    assert_eq!(traffic["worst error"], "10 in vehicleCount");
    assert_eq!(number(&tables["Table 1: the paper's rule"][0], "values past our bounds %"), 12.5);
    assert_eq!(row(&tables["Table 1"], &["greend"])["not run, because"], "it is absent");
    let sizes = tables["Table 1: bytes"].as_array().unwrap();
    assert_eq!(sizes.len(), 8);
    assert!(sizes.iter().all(|size| (50.0..100.0).contains(&number(size, "saved %"))), "{sizes:?}");
}

#[test]
fn an_anomaly_survives_the_store_and_not_the_papers_rule() {
    // A spike up and at once down again leaves the signature as it was.
    let data = tempdir().unwrap();
    let level =
        |row| [(400, 500), (401, -499)].iter().find(|it| it.0 == row).map_or(row as i64 % 2, |it| it.1);
    write_table(&data.path().join("nab/data/made/spike.csv"), "timestamp,value", 640, |row| {
        (level(row) + 100 * (row as i64 / 16 % 2)).to_string()
    });
    let labels = json!({ "made/spike.csv": [["2014-08-02 09:00:00.000000", "2014-08-02 10:00:00.000000"]] });
    fs::create_dir(data.path().join("nab/labels")).unwrap();
    fs::write(data.path().join("nab/labels/combined_windows.json"), labels.to_string()).unwrap();
    let tables = run(env!("CARGO_BIN_EXE_bench-series"), "anomalies", &data);

    let window = &tables["Each anomaly, at a bound of 1% of its series' range"][0];
    assert_eq!((number(window, "peak"), &window["flagged"]), (600.0, &json!(true)));
    assert_eq!([&window["the store: verdict"], &window["the paper's rule: verdict"]], ["same", "lost"]);
    assert!(number(window, "the store: peak moves %").abs() <= 1.0);
    assert!(number(window, "the paper's rule: peak moves %") < -30.0);
}

#[test]
fn spark_finds_the_hotspots_unless_the_bound_is_too_wide() {
    let (Some(_), Some(_)) = (program("java"), python(&["pyspark", "ripplestream"])) else { return };
    let data = tempdir().unwrap();
    for sensor in 1..=8 {
        let swing = move |row: usize| 5 * ((row / 15 + sensor) % 4);
        write_traffic(&data, sensor, 400, |row| swing(row) + if row < 180 { sensor } else { 9 - sensor });
    }
    let tables = run(env!("CARGO_BIN_EXE_bench-replication"), "hotspots --errors 1000,0.1", &data);

    let agreement = |values: &[&str]| number(row(&tables["Hotspots"], values), "periods with the same five");
    assert_eq!([agreement(&["values and summaries"]), agreement(&["0.1"])], [2.0, 2.0]);
    assert!(agreement(&["1000"]) < 2.0);
    assert!(number(row(&tables["Hotspots"], &["values and summaries"]), "less than messages %") > 95.0);
    assert_eq!(tables["Hotspots: the replay"][0]["largest bound at which the values alone agree"], "0.1");
}

#[test]
fn restic_keeps_less_of_what_is_rewritten() {
    let Some(_) = program("restic") else { return };
    let data = tempdir().unwrap();
    Street::new(1, 160, 90).write_frames(&data.path().join("cdnet-traffic/input"), 10).unwrap();
    let tables = run(env!("CARGO_BIN_EXE_bench-replication"), "restic", &data);

    assert!(number(row(&tables["restic: frames"], &["on"]), "fewer %") > 70.0);
    let series = &tables["restic: series in blocks of 1440 values"];
    assert!(number(row(series, &["dedup_series"]), "uncompressed: fewer %") > 85.0);
    assert!(number(row(series, &["rounded"]), "uncompressed: fewer %") < 1.0);
}

#[test]
fn table_2_takes_any_folder() {
    let Some(_) = detector() else { return };
    let data = tempdir().unwrap();
    // The street is empty for its first ten frames.
    Street::new(1, 160, 90).write_frames(&data.path().join("street"), 10).unwrap();
    let tables = run(env!("CARGO_BIN_EXE_bench-video"), "table2 --folder street", &data);

    let street = row(&tables["Table 2"], &["street", "guarded"]);
    assert_eq!((number(street, "frames"), number(street, "frames saved %")), (10.0, 90.0));
    assert!(number(street, "bytes saved %") > 80.0 && number(street, "gzip saves %") < 30.0, "{street}");
    assert!(number(row(&tables["Table 2"], &["street", "semantic"]), "frames saved %") > 0.0);
}
