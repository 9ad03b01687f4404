//! What is left of later commits that link into a lost one.

use std::fs;
use std::ops::Range;

use ripplestream::{Store, items};

use crate::plugin::WithinOne;
use crate::support::{Desk, noise, notices};

/// Deletes the pack of a commit that no other copy has, and has a repair give it up.
fn lose(desk: &Desk, commit: u64) {
    let is_its = |name: &str| name.starts_with(&format!("edge/{commit:012}")) && name.ends_with(".pack");
    let pack = desk.files("edge").into_keys().find(|path| is_its(path.to_str().unwrap())).unwrap();
    fs::remove_file(desk.path("edge").join(pack)).unwrap();
    assert_eq!(desk.try_run("verify edge --repair").0, 1);
}

#[test]
fn a_series_keeps_its_rows_and_lacks_only_the_values_that_repeat_the_lost_ones() {
    let (desk, values) = (Desk::new(), noise(1, 12_288));
    let lines = |rows: Range<usize>, from: usize| -> Vec<String> {
        rows.zip(&values[from..]).map(|(row, value)| format!("{row},{value}")).collect()
    };
    let repeating = [lines(20_000..24_096, 4_096), lines(24_096..28_192, 8_192)].concat();
    for rows in [&lines(0..4_096, 0), &lines(10_000..14_096, 4_096), &repeating] {
        desk.save("boiler.csv", format!("count,level\n{}\n", rows.join("\n")));
        desk.run("ingest edge boiler.csv");
    }
    lose(&desk, 2);

    assert!(notices(&desk.run("export edge --stream boiler -o left.csv")).contains("commit 2"));
    let emptied = (20_000..24_096).map(|row| format!("{row},"));
    let expected = [lines(0..4_096, 0), emptied.collect(), lines(24_096..28_192, 8_192)].concat();
    assert_eq!(desk.csv("edge", "").lines().skip(1).collect::<Vec<_>>(), expected);
}

#[test]
fn a_plugins_items_stay_but_for_the_links_to_lost_ones() {
    let desk = Desk::new();
    for commit in [&[10, 20][..], &[30, 40], &[11, 31, 50, 41, 51]] {
        let mut store = Store::open_as(desk.path("edge"), "edge").unwrap();
        items::write(&mut store, "counts", WithinOne, commit.iter().copied(), &items::Options::new("count"))
            .unwrap();
    }
    lose(&desk, 2);
    let store = Store::open(desk.path("edge")).unwrap();
    let left: Vec<i32> = items::read(&store, "counts", "count").unwrap().map(Result::unwrap).collect();
    assert_eq!(left, [10, 20, 10, 50, 50]);
}

#[test]
fn a_snapshot_gives_its_other_files_but_replaces_no_folder() {
    let desk = Desk::new();
    for (seed, name) in [(1, "first"), (2, "second"), (3, "third")] {
        desk.save(&format!("logs/{name}"), noise(seed, 1_000));
        desk.run("snapshot edge logs");
    }
    lose(&desk, 2);
    desk.refuses("restore edge --stream logs -o logs --force", 1, &["\"second\"", "empty folder"]);
    let mut files = desk.files("logs");
    assert_eq!(files.remove(std::path::Path::new("second")), Some(noise(2, 1_000)));
    desk.refuses("restore edge --stream logs -o left", 1, &["1 file", "\"second\""]);
    assert_eq!(desk.files("left"), files);
}

#[test]
fn footage_keeps_the_frames_that_do_not_repeat_lost_ones() {
    let desk = Desk::new();
    for (folder, scenes) in [("a", &[0, 5][..]), ("b", &[10, 15]), ("c", &[0, 10, 1, 15, 2])] {
        fs::create_dir(desk.path(folder)).unwrap();
        for (number, scene) in scenes.iter().enumerate() {
            crate::support::frame(*scene).save(desk.path(&format!("{folder}/{folder}{number}.png"))).unwrap();
        }
        desk.run(&format!("ingest edge {folder} --stream door"));
    }
    lose(&desk, 2);
    desk.run("export edge --stream door -o left");
    let names: Vec<_> = desk.files("left").into_keys().map(|path| path.display().to_string()).collect();
    assert_eq!(names, ["a0.png", "a1.png", "c0.png", "c2.png", "c4.png", "manifest.csv"]);
}
