//! Exact summaries beside values that are not exact.

use std::fs;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, TimestampSecondArray};
use ripplestream::Store;
use ripplestream::series::{self, Selection};

use crate::support::{Desk, column, floats, numbers, within};

#[test]
fn summaries_are_of_the_values_as_written_whatever_their_order_and_commit() {
    let desk = Desk::new();
    desk.save("1.csv", "time,n,t\n2024-01-01 00:10,1,0.5\n2024-01-01 01:00,7,-200\n2024-01-01 00:59,2,\n");
    desk.save(
        "2.csv",
        "time,n,t\n2024-01-01 00:20,4,0.25\n2024-01-01 03:00,,NaN\n2024-01-01 03:01,-200,-200\n",
    );
    desk.run("ingest store 1.csv --stream s --error *=100 --missing -200 --summary 1h");
    desk.run("ingest store 2.csv --stream s --error *=100");
    let expected = "start,n_count,n_sum,n_min,n_max,t_count,t_sum,t_min,t_max\n\
                    2024-01-01T00:00:00,3,7,1,4,2,0.75,0.25,0.5\n\
                    2024-01-01T01:00:00,1,7,7,7,0,0.0,,\n\
                    2024-01-01T03:00:00,0,0,,,0,0.0,,\n";
    assert_eq!(desk.export("s --summary", "csv"), expected);
    let one_hour =
        desk.export("s --summary --columns n --from 2024-01-01T01:00 --to 2024-01-01T02:00", "csv");
    assert_eq!(one_hour, "start,n_count,n_sum,n_min,n_max\n2024-01-01T01:00:00,1,7,7,7\n");
    desk.refuses("ingest store 2.csv --stream s --again --summary 1d", 2, &["has summaries of 3600s"]);
}

#[test]
fn streams_that_share_a_block_of_summaries_share_its_cost() {
    let desk = Desk::new();
    for name in ["a", "b"] {
        desk.save(
            &format!("{name}.csv"),
            (0..900).fold("v\n".to_owned(), |table, row| format!("{table}{}\n", row * row % 997)),
        );
    }
    let streams = &desk.run("ingest store a.csv b.csv --summary 2rows")["streams"];
    let [a, b] = [0, 1].map(|place| streams[place]["bytes_stored"].as_u64().unwrap());
    assert!(a.abs_diff(b) < 200, "{a} {b}");
}

#[test]
fn sums_lose_nothing_to_rounding_or_overflow() {
    let (desk, mut options) = (Desk::new(), within("1"));
    options.summary = Some("100rows".parse().unwrap());
    desk.append("floats", &floats(&[1e16, 1.0, 1.0]), &options);
    desk.append("floats", &floats(&[1.0, -1e16]), &options);
    desk.append("integers", &column(Int64Array::from(vec![i64::MAX; 3])), &options);
    assert!(desk.export("floats --summary", "csv").ends_with("\n0,5,3.0,-1e16,1e16\n"));
    assert!(desk.export("integers --summary", "csv").contains(",3,27670116110564327421,"));
}

#[test]
fn reading_summaries_reads_no_values() {
    let (desk, mut options) = (Desk::new(), within(""));
    options.summary = Some("50000rows".parse().unwrap());
    desk.append("s", &floats(&ripplestream_datasets::series::walk(1, 100_000, 1.0)), &options);
    let (path, mut bytes) =
        desk.files().into_iter().find(|(path, _)| path.extension().unwrap() == "pack").unwrap();
    bytes[300_000] ^= 1;
    fs::write(path, bytes).unwrap();
    let store = Store::open(desk.path("store")).unwrap();
    assert_eq!(
        numbers(&series::read_summary(&store, "s", &Selection::default()).unwrap()["value_count"]),
        [50_000.0; 2]
    );
    assert!(series::read(&store, "s", &Selection::default()).unwrap().any(|rows| rows.is_err()));
}

#[test]
fn days_weeks_and_months_are_those_of_the_local_calendar() {
    // Amsterdam's clocks went forward on 31 March 2024, between the second row and the third.
    let times =
        ["03-30T23:30:00+01:00", "03-31T00:30:00+01:00", "03-31T23:30:00+02:00", "04-01T00:30:00+02:00"];
    for (period, expected) in [
        (
            "1d",
            &["2024-03-30T00:00:00+01:00,1", "2024-03-31T00:00:00+01:00,2", "2024-04-01T00:00:00+02:00,1"][..],
        ),
        ("1w", &["2024-03-25T00:00:00+01:00,3", "2024-04-01T00:00:00+02:00,1"]),
        ("1mo", &["2024-03-01T00:00:00+01:00,3", "2024-04-01T00:00:00+02:00,1"]),
    ] {
        let desk = Desk::new();
        for pair in times.chunks(2) {
            desk.save("gas.csv", format!("time,gas\n2024-{},1\n2024-{},1\n", pair[0], pair[1]));
            desk.run(&format!("ingest store gas.csv --summary {period}"));
        }
        let seconds =
            times.map(|time| format!("2024-{time}").parse::<jiff::Timestamp>().unwrap().as_second());
        let zoned = TimestampSecondArray::from(seconds.to_vec()).with_timezone("Europe/Amsterdam");
        let columns: [(&str, ArrayRef); 2] =
            [("time", Arc::new(zoned)), ("gas", Arc::new(Int64Array::from(vec![1; 4])))];
        let mut options = series::Options::default();
        options.summary = Some(period.parse().unwrap());
        desk.append("zoned", &RecordBatch::try_from_iter(columns).unwrap(), &options);

        for stream in ["gas", "zoned", "gas --columns gas"] {
            let table = desk.export(&format!("{stream} --summary"), "csv");
            let rows =
                table.lines().skip(1).map(|line| line.split(',').take(2).collect::<Vec<_>>().join(","));
            assert_eq!(rows.collect::<Vec<_>>(), expected, "{stream}");
        }
    }
}
