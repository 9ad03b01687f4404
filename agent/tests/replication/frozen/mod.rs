//! Stores that earlier releases wrote. Every later one must read them, and write on. Never change one.

mod freeze;

use std::fs;
use std::path::{Path, PathBuf};

use ripplestream::video::Frames;
use ripplestream::{Store, items};

use crate::support::{Desk, frame, table};

/// The streams whose exports are kept beside the store, each with the flags that make it.
const EXPORTS: [(&str, &str); 5] = [
    ("boiler.csv", "--stream boiler"),
    ("summary.csv", "--stream boiler --summary"),
    ("pattern.csv", "--stream pattern"),
    ("signature.csv", "--stream signature"),
    ("kinds.csv", "--stream kinds/b"),
];

/// The series that only format 2 can hold. The export of each is kept under its name.
const OF_FORMAT_2: [&str; 7] = ["corrected", "folded", "long", "new-name", "newcomer", "stayed", "wide-7"];

fn frozen(format: u8) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/frozen/format-{format}"))
}

fn log(lines: u64) -> String {
    table(0..lines).repeat(3)
}

/// A desk with a copy of a frozen store.
fn thawed(format: u8) -> Desk {
    let desk = Desk::new();
    assert!(
        desk.command("cp", "-r").arg(frozen(format).join("store")).arg("store").status().unwrap().success()
    );
    desk
}

#[test]
fn format_1_reads_as_it_did_and_goes_on() {
    reads_as_it_did_and_goes_on(1);
}

#[test]
fn format_2_reads_as_it_did_and_goes_on() {
    reads_as_it_did_and_goes_on(2);
}

#[test]
fn what_format_2_adds_reads_as_it_did_in_the_store_and_in_a_replica() {
    let desk = thawed(2);
    desk.run("push store core --exact");
    for store in ["store", "core"] {
        for stream in OF_FORMAT_2 {
            let expected = fs::read_to_string(frozen(2).join(format!("{stream}.csv"))).unwrap();
            assert_eq!(desk.csv(store, &format!("--stream {stream}")), expected, "{stream}");
        }
        let answer = |query: &str| {
            let output = desk.ours(&format!("sql {store} -o -")).arg(query).output().unwrap();
            String::from_utf8(output.stdout).unwrap().lines().nth(1).unwrap().to_owned()
        };
        // The first is answered from outlines, and the second from the rows.
        assert_eq!(
            answer("SELECT sum(total), max(first) FROM long"),
            answer("SELECT sum(total + 0), max(first) FROM long")
        );
        assert_eq!(answer("SELECT tag, value FROM tags('corrected')"), "site,north");
        assert_eq!(answer("SELECT unit FROM columns('corrected') WHERE name = 'celsius'"), "°C");

        desk.run(&format!("export {store} --stream door --files -o {store}-files"));
        let files = desk.files(&format!("{store}-files"));
        assert_eq!(files.len(), 2);
        assert!(files.values().all(|bytes| *bytes == fs::read(frozen(2).join("clip.mp4")).unwrap()));

        let stream = Store::open(desk.path(store)).unwrap().stream("dated").unwrap();
        let mut originals = items::Selection::default();
        originals.exact = true;
        let entries =
            items::read_entries::<i32>(stream, "within one", &originals).unwrap().map(Result::unwrap);
        let described = |entry: items::Entry<i32>| (entry.item, entry.time, entry.metadata.is_some());
        assert!(entries.map(described).eq(freeze::dated().map(described)));
    }
}

/// What every format holds.
fn reads_as_it_did_and_goes_on(format: u8) {
    let desk = thawed(format);
    assert_eq!(desk.run("verify store")["exact_packs_absent"], 0);
    for (file, flags) in EXPORTS {
        assert_eq!(
            desk.csv("store", flags),
            fs::read_to_string(frozen(format).join(file)).unwrap(),
            "{file}"
        );
    }
    assert_eq!(desk.csv("store", "--exact"), table(40..160));

    let queried = desk.ours("sql store -o -").arg("SELECT * FROM boiler").output().unwrap().stdout;
    assert_eq!(queried, fs::read(frozen(format).join("boiler.csv")).unwrap());

    let store = Store::open(desk.path("store")).unwrap();
    for name in ["images", "coded"] {
        let read = |exact| {
            let frames =
                if exact { Frames::exact } else { Frames::new }(store.stream(name).unwrap(), None, None)
                    .unwrap();
            frames.map(|frame| frame.unwrap()).collect::<Vec<_>>()
        };
        for (number, (view, exact)) in (0..).zip(read(false).iter().zip(read(true))) {
            let (view_pixels, original) = (view.picture.to_rgb().unwrap(), frame(number));
            assert_eq!(
                (view.time, view.representative.is_some()),
                (number as i64 * 100_000_000, number % 5 > 0)
            );
            assert!(view_pixels.iter().zip(original.iter()).all(|(a, b)| a.abs_diff(*b) < 12));
            assert_eq!(*exact.picture.to_rgb().unwrap(), original);
        }
        assert_eq!(read(false).len(), 10);
    }
    assert!(
        items::read::<i32>(&store, "numbers", "within one").unwrap().map(Result::unwrap).eq([1, 5, 1, 1, 9])
    );
    for (number, lines) in [(0, 20), (1, 30)] {
        desk.run(&format!("restore store --stream logs --number {number} -o logs --force"));
        assert_eq!(fs::read_to_string(desk.path("logs/a/1.log")).unwrap(), log(lines));
    }
    desk.run("export store --stream clip -o clip.mkv");
    assert!(
        String::from_utf8(desk.command("ffprobe", "clip.mkv").output().unwrap().stderr)
            .unwrap()
            .contains("Audio: aac")
    );

    desk.ingest("store", 160..170, "--keep-exact --error 0.5");
    desk.run("push store core --exact");
    assert_eq!(desk.csv("core", "--exact"), table(40..170));

    // A purge and a prune of format 1's packs leave every other stream as it was.
    desk.run("remove store --stream kinds/a");
    desk.run("push store new --exact");
    desk.run("push store core --exact");
    assert!(desk.run("prune store --older-than 0s")["commits"].as_u64() > Some(10));
    for (store, (file, flags)) in
        ["core", "new"].into_iter().flat_map(|it| EXPORTS[2..].iter().map(move |export| (it, export)))
    {
        assert_eq!(desk.csv(store, flags), fs::read_to_string(frozen(format).join(file)).unwrap(), "{file}");
        desk.run(&format!("verify {store}"));
    }
}

/// Release 4eb66d5 wrote `carried` in five commits of 40 rows to each of three streams. They share their blocks, and
/// each block carries on from the model and the texts of the one before.
#[test]
fn blocks_that_carry_on_from_others_are_read_and_purged() {
    let rows = |stream: u64| {
        let row = |row: u64| format!("{},state {} of {stream}\n", 100 * stream + row * row % 41, row / 30);
        format!("count,state\n{}", (0..200).map(row).collect::<String>())
    };
    let desk = Desk::new();
    let carried = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/replication/carried");
    assert!(desk.command("cp", "-r").arg(carried).arg("store").status().unwrap().success());
    let has_text = |stream: u64| {
        let text = format!(" of {stream}");
        desk.files("store").values().any(|bytes| bytes.windows(text.len()).any(|it| it == text.as_bytes()))
    };
    for removed in [1, 2] {
        for stream in removed..=3 {
            assert_eq!(desk.csv("store", &format!("--stream {stream}")), rows(stream));
        }
        assert!(has_text(removed));
        desk.run(&format!("remove store --stream {removed}"));
        assert!(!has_text(removed));
    }
    assert_eq!(desk.csv("store", "--stream 3"), rows(3));
    desk.run("verify store");
}
