//! Each row once, however the files that bring it overlap.

use std::fmt::Write;
use std::ops::Range;

use crate::support::{Desk, notices};

pub fn time(row: u32) -> String {
    format!("2026-01-{:02}T{:02}:{:02}:00", 1 + row / 288, row % 288 / 12, row % 12 * 5)
}

pub fn level(row: u32) -> u32 {
    100 + row * 37 % 61
}

/// A row every five minutes.
pub fn table(rows: Range<u32>) -> String {
    with_columns("level", rows, |row| level(row).to_string())
}

pub fn with_columns(names: &str, rows: Range<u32>, cells: impl Fn(u32) -> String) -> String {
    rows.fold(format!("time,{names}\n"), |mut text, row| {
        writeln!(text, "{},{}", time(row), cells(row)).unwrap();
        text
    })
}

fn ingest(desk: &Desk, table: &str, flags: &str) -> serde_json::Value {
    desk.save("table.csv", table);
    desk.run(&format!("ingest store table.csv {flags}"))
}

#[test]
fn rolling_exports_and_backfills_add_only_their_new_rows() {
    for bound in ["", "--error 3", "--error 2%"] {
        let desk = Desk::new();
        ingest(&desk, &table(288..1728), &format!("{bound} --summary 1d"));
        let next = ingest(&desk, &table(576..2016), bound);
        assert_eq!((&next["items"], &next["skipped"]), (&288.into(), &1152.into()));
        assert!(notices(&next).contains("skipped 1,152 rows"));
        assert_eq!(ingest(&desk, &table(2015..2020), bound)["items"], 4);
        assert_eq!(ingest(&desk, &table(0..300), bound)["items"], 288);
        assert_eq!(ingest(&desk, &table(100..2000), bound)["items"], 0);

        let first_day: u32 = (0..288).map(level).sum();
        assert!(
            desk.export("table --summary", "csv").contains(&format!("2026-01-01T00:00:00,288,{first_day},"))
        );
        assert_eq!(ingest(&desk, &table(100..2000), "--again")["items"], 1900);
    }
}

#[test]
fn the_files_of_one_ingest_are_merged_with_each_other() {
    let desk = Desk::new();
    for day in 0..6 {
        desk.save(&format!("exports/{day}.csv"), table(288 * day..288 * (day + 20)));
    }
    desk.run("ingest store exports --stream all");
    assert_eq!(desk.export("all", "csv"), table(0..288 * 25));
}

#[test]
fn rows_that_repeat_inside_one_file_stay() {
    let (desk, row) = (Desk::new(), "2026-01-01T00:50:00,7\n");
    ingest(&desk, &(table(0..10) + &row.repeat(2)), "");
    ingest(&desk, &(table(5..10) + &row.repeat(3)), "");
    assert_eq!(desk.export("table", "csv"), table(0..10) + &row.repeat(3));
}

#[test]
fn a_conflict_is_refused_until_the_user_chooses() {
    let corrected = table(0..100).replace(&format!("{},{}", time(40), level(40)), &format!("{},9", time(40)));
    let both = table(0..100) + &format!("{},9\n", time(40));
    for (choice, expected) in [("replace", &corrected), ("keep", &table(0..100)), ("append", &both)] {
        let desk = Desk::new();
        ingest(&desk, &table(0..100), "");
        desk.save("table.csv", &corrected);
        let before = desk.files();
        desk.refuses(
            "ingest store table.csv",
            1,
            &[&time(40), "\"9\"", "\"level\"", "--on-conflict replace"],
        );
        assert_eq!(desk.files(), before);
        assert_eq!(ingest(&desk, &corrected, &format!("--on-conflict {choice}"))["conflicts"], 1);
        assert_eq!(&desk.export("table", "csv"), expected);
        // The choice stands when either file comes again, and can be undone.
        for again in [&table(0..100), &corrected] {
            assert_eq!(ingest(&desk, again, "")["items"], 0);
        }
        assert_eq!(&desk.export("table", "csv"), expected);
        ingest(&desk, &table(0..100), "--on-conflict replace");
        assert!(desk.export("table", "csv").starts_with(&table(0..100)));
    }
}

#[test]
fn other_columns_are_filled_in_and_take_their_bounds() {
    let desk = Desk::new();
    let flow = |row: u32| f64::from(level(row + 7)) / 8.0;
    ingest(&desk, &table(0..2000), "--summary 1d");
    let filled =
        ingest(&desk, &with_columns("flow", 0..2010, |row| flow(row).to_string()), "--error flow=0.5");
    assert_eq!((&filled["items"], &filled["corrected"]), (&10.into(), &2000.into()));

    let rows = desk.read("table");
    let written = Vec::from_iter((0..2010).map(flow));
    assert!((0.1..=0.5).contains(&crate::support::worst_error(&written, rows.column(2))));
    assert_eq!(rows.column(1).null_count(), 10);
    let summary = desk.export("table --summary --columns flow", "csv");
    assert!(summary.contains(&format!(",288,{},", written[..288].iter().sum::<f64>())), "{summary}");
    assert!(!summary.contains("approximate"));
    desk.refuses("export store --stream table --exact --to 2026-01-02 -o exact.csv", 1, &["originals"]);
    let both = with_columns("level,flow", 5..1000, |row| format!("{},{}", level(row), flow(row)));
    assert_eq!(ingest(&desk, &both, "")["skipped"], 995);
}

#[test]
fn a_long_table_has_no_conflicts_and_no_repeats() {
    let long = |rows: Range<u32>, sensors: &[&str], raised: u32| {
        let lines = rows.flat_map(|row| {
            sensors.iter().map(move |id| format!("{},{id},{}\n", time(row), level(row) + raised))
        });
        format!("time,sensor,level\n{}", lines.collect::<String>())
    };
    let desk = Desk::new();
    ingest(&desk, &long(0..50, &["a", "b"], 0), "");
    assert_eq!(ingest(&desk, &long(40..60, &["c", "b", "a"], 0), "")["items"], 40);
    assert_eq!(ingest(&desk, &long(0..5, &["a"], 1), "--on-conflict replace")["corrected"], 5);
    let beside = ingest(&desk, &long(10..15, &["a", "b"], 1), "");
    assert_eq!(beside["items"], 10);
    assert!(notices(&beside).contains("many rows share each time"));
}

#[test]
fn joined_sensors_keep_the_rows_in_which_they_agree_by_chance() {
    let desk = Desk::new();
    let sensor =
        |number: u32, rows| with_columns("open", rows, |row| u32::from(row % (number + 2) == 0).to_string());
    (0..3).for_each(|number| desk.save(&format!("doors/{number}.csv"), sensor(number, 0..200)));
    assert_eq!(desk.run("ingest store doors --stream table")["items"], 600);
    assert_eq!(ingest(&desk, &sensor(9, 0..200).replace(",0\n", ",2\n"), "")["items"], 200);
    assert_eq!(ingest(&desk, &sensor(1, 100..210), "")["items"], 10);

    let named = |id: &str| with_columns("device,level", 0..20, |row| format!("{id},{}", level(row)));
    ingest(&desk, &named("a"), "--stream named");
    assert_eq!(ingest(&desk, &named("b"), "--stream named")["items"], 20);
}

#[test]
fn a_line_that_was_cut_off_is_stored_once_it_is_whole() {
    let timed = table(0..5) + "2026-01-01T01:00:00,12";
    let cases =
        [(timed.as_str(), "35\n"), ("a,b\n1,2\n3,4\n5,12", "35\n7,8\n"), ("a,b,c\n1,2,3\n4,5", "6,7\n")];
    for (start, rest) in cases {
        let desk = Desk::new();
        ingest(&desk, start, "--summary 2rows");
        ingest(&desk, &format!("{start}{rest}"), "");
        assert_eq!(desk.export("table", "csv"), format!("{start}{rest}"));
        assert_eq!(desk.export("table --summary", "csv").matches(",12,").count(), 0);
    }
    // A last line that was whole, and has other values now, is a conflict.
    let desk = Desk::new();
    ingest(&desk, &timed, "");
    desk.save("table.csv", timed.replace(":00,12", ":00,73"));
    desk.refuses("ingest store table.csv", 1, &["--on-conflict"]);
}

#[test]
fn several_keys_name_a_stream() {
    let desk = Desk::new();
    let rows = "time,site,room,co2\n2026-01-01,a/b,c,1\n2026-01-01,a,b/c,2\n2026-01-02,a,,3\n";
    ingest(&desk, rows, "--key site,room");
    assert_eq!(ingest(&desk, &format!("{rows}2026-01-03,a,,4\n"), "--key site --key room")["items"], 1);
    let stats = desk.run("stats store");
    let names =
        Vec::from_iter(stats["streams"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()));
    assert_eq!(names, ["table/a%2Fb/c", "table/a/(none)", "table/a/b%2Fc"]);
}

#[test]
fn an_ingest_without_the_last_bounds_says_so() {
    let desk = Desk::new();
    ingest(&desk, &table(0..500), "--error level=3");
    for start in [500, 1000] {
        let lossless = ingest(&desk, &table(start..start + 500), "");
        assert!(notices(&lossless).contains("level=3") && notices(&lossless).contains("--reuse-bounds"));
        assert_eq!(lossless["worst_error"], serde_json::json!({}));
    }
    assert_eq!(notices(&ingest(&desk, &table(1500..1510), "--error 0")), "");
    assert_eq!(ingest(&desk, &table(1510..2000), "--reuse-bounds")["worst_error"]["level"], 3.0);
}
