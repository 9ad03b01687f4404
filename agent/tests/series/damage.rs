//! Damage costs only its own commit. Writers go on after it, and what they write then does not depend on it.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use ripplestream::series::{self, Period, Selection};
use ripplestream::{Store, items};

use crate::plugin::WithinOne;
use crate::support::{Desk, floats, numbers, within, worst_error};

/// Some files of a store, with the bytes that they had before they were spoiled.
struct Spoiled(Vec<(PathBuf, Vec<u8>)>);

impl Spoiled {
    /// Overwrites the packs that `write` adds, past what any repair could work out.
    fn by(desk: &Desk, write: impl FnOnce()) -> Self {
        let before = desk.files();
        write();
        let new = desk.files().into_iter().filter(|(path, _)| !before.contains_key(path));
        let packs: Vec<_> = new.filter(|(_, bytes)| bytes.starts_with(b"RPLP")).collect();
        assert!(!packs.is_empty());
        packs.iter().for_each(|(path, bytes)| fs::write(path, vec![0; bytes.len()]).unwrap());
        Self(packs)
    }

    fn repair(self) {
        self.0.into_iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    }
}

fn pattern() -> Vec<f64> {
    (0..256).map(|row| f64::from(row * row * 37 % 1009) + 0.3).collect()
}

fn rows_since(desk: &Desk, offset: u64, exact: bool) -> ArrayRef {
    let (_, stream) =
        Store::open(desk.path("store")).unwrap().stream("s").unwrap().since(Some(offset)).unwrap();
    let mut selection = Selection::default();
    selection.exact = exact;
    series::read_stream(stream, &selection).unwrap().next().unwrap().unwrap().column(0).clone()
}

#[test]
fn a_series_goes_on_after_damage_to_its_last_block_or_to_its_layout() {
    for sound_commits in [0, 2] {
        let (desk, mut options) = (Desk::new(), within("value=1"));
        options.keep_exact = true;
        options.summary = Some(Period::Rows(256));
        for _ in 0..sound_commits {
            desk.append("s", &floats(&pattern()), &options);
        }
        let spoiled = Spoiled::by(&desk, || _ = desk.append("s", &floats(&pattern()), &options));

        options.summary = None;
        for commit in sound_commits + 1..sound_commits + 3 {
            desk.append("s", &floats(&pattern()), &options);
            assert!(worst_error(&pattern(), &rows_since(&desk, 256 * commit, false)) <= 1.0);
            assert_eq!(numbers(&rows_since(&desk, 256 * commit, true)), pattern());
        }
        spoiled.repair();
        let summary =
            series::read_summary(&Store::open(desk.path("store")).unwrap(), "s", &Selection::default());
        assert_eq!(numbers(summary.unwrap().column(1)), vec![256.0; sound_commits as usize + 3]);
    }
}

/// One commit's rows, as `export` writes them. The first 32 values are the same in every commit.
fn readings(commit: u64) -> String {
    let row = |row: u64| {
        let value = blake3::hash(&[row as u8, (row >> 8) as u8, if row < 32 { 0 } else { commit as u8 }]);
        format!("{},{}\n", value.as_bytes()[0], ["on", "off", "idle"][(row % 3) as usize])
    };
    (0..500).map(row).collect()
}

#[test]
fn a_commit_that_no_copy_has_costs_only_its_own_rows_originals_and_summaries() {
    for (lost, kinds) in
        [(1, &["pack", "exact"][..]), (2, &["pack", "exact"]), (1, &["commit"]), (3, &["commit"])]
    {
        let desk = Desk::new();
        for commit in 1..=4 {
            for name in ["a.csv", "b.csv"] {
                desk.save(name, format!("value,state\n{}", readings(commit)));
            }
            desk.run("ingest store a.csv b.csv --error value=1 --keep-exact --summary 500rows");
        }
        for path in desk.files().into_keys() {
            let name = path.file_name().unwrap().to_str().unwrap();
            if name.starts_with(&format!("{lost:012}")) && kinds.iter().any(|kind| name.ends_with(kind)) {
                fs::remove_file(path).unwrap();
            }
        }
        assert_eq!(desk.try_run("verify store --repair").0, 1);
        let rest: String = (1..=4).filter(|commit| *commit != lost).map(readings).collect();
        assert_eq!(desk.export("b --exact", "csv"), format!("value,state\n{rest}"), "{lost} {kinds:?}");
        assert_eq!(desk.export("a", "csv").lines().count(), 1 + 1500);
        let summary =
            series::read_summary(&Store::open(desk.path("store")).unwrap(), "a", &Selection::default());
        assert_eq!(numbers(&summary.unwrap()["value_count"]).iter().sum::<f64>(), 1500.0);
    }
}

#[test]
fn a_column_that_only_a_damaged_layout_had_is_back_after_a_repair() {
    let (desk, options) = (Desk::new(), within(""));
    let one = || Arc::new(Float64Array::from(vec![1.0])) as ArrayRef;
    let wide = RecordBatch::try_from_iter([("value", one()), ("other", one())]).unwrap();
    let spoiled = Spoiled::by(&desk, || _ = desk.append("s", &wide, &options));
    desk.append("s", &floats(&[2.0]), &options);
    spoiled.repair();
    assert_eq!(desk.export("s", "csv"), "value,other\n1.0,1.0\n2.0,\n");
}

#[test]
fn items_link_only_to_blocks_that_can_be_read() {
    let desk = Desk::new();
    let write = |items: &[i32]| {
        let mut store = Store::open_as(desk.path("store"), "edge").unwrap();
        items::write(&mut store, "s", WithinOne, items.to_vec(), &items::Options::new("count")).unwrap().total
    };
    write(&[10, 20]);
    Spoiled::by(&desk, || _ = write(&[30, 40]));
    assert_eq!(write(&[11, 31, 41]).linked, 1);

    let (_, stream) = Store::open(desk.path("store")).unwrap().stream("s").unwrap().since(Some(4)).unwrap();
    let read: Vec<i32> = items::read_stream(stream, "count").unwrap().map(Result::unwrap).collect();
    assert_eq!(read, [10, 31, 41]);
}

#[test]
fn a_snapshot_stores_again_what_a_damaged_one_held() {
    let desk = Desk::new();
    desk.save("logs/1.log", "a message");
    Spoiled::by(&desk, || _ = desk.run("snapshot store logs"));
    desk.run("snapshot store logs");
    desk.run("restore store --stream logs -o out");
    assert_eq!(fs::read_to_string(desk.path("out/1.log")).unwrap(), "a message");
}
