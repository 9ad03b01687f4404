//! Tables and messages read times, numbers and missing values alike.

use std::fs;

use arrow_array::ArrayRef;
use ripplestream::Store;
use ripplestream::series::{self, Selection};
use serde_json::json;

use crate::support::Desk;

/// A column as the store has it, without the companions that keep its spelling.
fn column(desk: &Desk, store: &str, stream: &str, name: &str) -> ArrayRef {
    let store = Store::open(desk.path(store)).unwrap();
    let mut batches = series::read(&store, stream, &Selection::default()).unwrap();
    batches.next().unwrap().unwrap().column_by_name(name).unwrap().clone()
}

#[test]
fn times_give_the_same_rows() {
    let cases = [
        ("time", ["\"2026-01-01T00:00:00+01:00\"", "\"2026-01-01 02:00:01.5-03:30\""]),
        ("Timestamp", ["\"13-Mar-2024 7:05 AM\"", "\"March 14, 2024 07:05\""]),
        ("datetime", ["\"01.02.2026 10:00\"", "\"02.02.2026 10:00:30\""]),
        ("ts", ["631152000", "\"631152001\""]),
        ("@timestamp", ["\"20260101T000000Z\"", "\"2026-01-01T00:00:01Z\""]),
        ("unix_time", ["1767225600.25", "1767225601.5"]),
        ("epoch", ["1767225600000001", "1767225600000002"]),
        ("date", ["\"2026/01/01 08:00\"", "\"2026/01/01 09:00\""]),
    ];
    let desk = Desk::new();
    let mut messages = Vec::new();
    fs::create_dir(desk.path("in")).unwrap();
    for (name, times) in cases {
        let lines = times.map(|time| format!(r#"{{"{name}":{time},"value":1.5e1,"on":true,"gust":null}}"#));
        let lines = [lines[0].replace("null", "-7"), lines[1].clone()];
        fs::write(desk.path(&format!("in/{name}.jsonl")), lines.join("\n") + "\n").unwrap();
        messages.extend(lines.map(|line| (name, line)));
    }
    desk.submit(messages);
    desk.run("ingest tables in");
    for (name, _) in cases {
        assert_eq!(desk.rows("core", name), desk.rows("tables", name), "{name}");
    }
}

#[test]
fn bare_values_give_the_same_columns() {
    let cases = [
        ("floats", &["21.5", "+3", "\u{2212}2e3", ".5", "#N/A", "NaT", "None", "\\N", "unavailable"][..]),
        ("integers", &["7", "-12", "<NA>", "null"]),
        ("booleans", &["true", "False", "TRUE"]),
    ];
    let desk = Desk::new();
    desk.submit(cases.iter().flat_map(|(name, cells)| cells.iter().map(move |cell| (name, cell))));
    for (name, cells) in cases {
        let lines: String = cells.iter().zip(0..).map(|(cell, row)| format!("{row},{cell}\n")).collect();
        fs::write(desk.path(&format!("{name}.csv")), format!("row,value\n{lines}")).unwrap();
        desk.run(&format!("ingest tables {name}.csv"));
        assert_eq!(&column(&desk, "core", name, "value"), &column(&desk, "tables", name, "value"), "{name}");
    }
}

#[test]
fn a_field_that_may_not_be_the_time_stays_a_column() {
    let desk = Desk::new();
    desk.submit([
        ("training", r#"{"epoch": 3}"#),
        ("training", r#"{"epoch": 1767225600}"#),
        ("daily", r#"{"date": "2026-01-01"}"#),
    ]);
    assert_eq!(desk.column("core", "training", "epoch"), [3, 1_767_225_600]);
    assert_eq!(desk.column("core", "daily", "date"), [json!("2026-01-01")]);
}
