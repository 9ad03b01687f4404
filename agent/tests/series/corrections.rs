//! Deleting and replacing, as the command, replicas and followers see it.

use std::process::Output;

use serde_json::{Value, json};

use crate::merging::{level, table, time, with_columns};
use crate::support::{Desk, notices};

fn delete(desk: &Desk, rows: std::ops::Range<u32>, flags: &str) -> Value {
    desk.run(&format!(
        "delete store --stream table --from {} --to {} {flags}",
        time(rows.start),
        time(rows.end)
    ))
}

fn rest(table: String) -> String {
    table.split_once('\n').unwrap().1.into()
}

fn follow(desk: &Desk, flags: &str) -> (Vec<Value>, String) {
    let arguments = format!("follow store --stream table --once {flags}");
    let Output { stdout, stderr, status } =
        desk.command(env!("CARGO_BIN_EXE_ripplestream"), &arguments).output().unwrap();
    let notices = String::from_utf8(stderr).unwrap();
    assert!(status.success(), "{notices}");
    (String::from_utf8(stdout).unwrap().lines().map(|line| line.parse().unwrap()).collect(), notices)
}

#[test]
fn deleted_rows_do_not_come_back_unless_they_are_asked_for() {
    let desk = Desk::new();
    desk.save("table.csv", table(0..100));
    desk.run("ingest store table.csv");
    assert_eq!(delete(&desk, 10..20, "")["deleted"], 10);
    assert_eq!(desk.run(&format!("delete store --stream table --from {}", time(90)))["deleted"], 10);
    desk.run("compact store");
    let stream = &desk.run("stats store")["streams"][0];
    assert_eq!([&stream["items"], &stream["deleted"], &stream["pruned"]], [80, 20, 0]);
    assert_eq!([&stream["first_time"], &stream["last_time"]], [&json!(time(0)), &json!(time(89))]);

    desk.save("table.csv", table(5..110));
    assert!(
        notices(&desk.run("ingest store table.csv --on-conflict replace"))
            .contains("20 rows of times that were deleted")
    );
    assert_eq!(desk.export("table", "csv"), table(0..10) + &rest(table(20..90)) + &rest(table(100..110)));
    assert_eq!(desk.run("ingest store table.csv --refill")["items"], 20);
    assert_eq!(desk.read("table").num_rows(), 110);
}

#[test]
fn a_deletion_that_cannot_be_is_refused() {
    let desk = Desk::new();
    desk.save("table.csv", table(0..10));
    desk.save("plain.csv", "a\n1\n");
    desk.run("ingest store table.csv plain.csv");
    desk.run("push store core");
    let before = desk.files();
    desk.refuses("delete store --stream table", 2, &["--from", "remove"]);
    desk.refuses("delete store --stream table --from 2026-01-01 --columns time", 2, &["lose their time"]);
    desk.refuses("delete store --stream table --from 2026-01-01 --columns flow", 1, &["no column \"flow\""]);
    desk.refuses("delete store --stream plain --from 2026-01-01", 2, &["no time column"]);
    desk.refuses("delete core --stream table --from 2026-01-01", 1, &["edge"]);
    assert_eq!(desk.run("delete store --stream table --from 2030-01-01")["deleted"], 0);
    assert_eq!(desk.files(), before);
}

#[test]
fn compaction_purges_what_was_deleted_or_replaced_in_every_copy() {
    let desk = Desk::new();
    let noted = |secret: &'static str| {
        let note = move |row| match row {
            3 => "deleted-row",
            5 => "cleared-cell",
            7 => secret,
            _ => "fine",
        };
        with_columns("note,level", 0..10, move |row| format!("{},{}", note(row), level(row)))
    };
    for (secret, flags) in [
        ("first-value", "--keep-exact"),
        ("second-value", "--on-conflict replace"),
        ("last-value", "--on-conflict replace"),
    ] {
        desk.save("table.csv", noted(secret));
        desk.run(&format!("ingest store table.csv --error 3 {flags}"));
    }
    delete(&desk, 3..4, "");
    delete(&desk, 5..6, "--columns note");
    desk.run("push store core --exact");
    let expected = desk.export("table --exact", "csv");

    let holds = |store: &str, text: &str| {
        let files = walkdir::WalkDir::new(desk.path(store)).into_iter().flatten();
        let mut contents = files.filter_map(|file| std::fs::read(file.path()).ok()).map(|bytes| match bytes
            .starts_with(b"RPLP")
        {
            true => bytes,
            // Record files, alone or in a bundle, are frames of zstd.
            false => {
                (0..bytes.len()).flat_map(|start| unpacked(&bytes[start..])).chain(bytes.clone()).collect()
            }
        });
        contents.any(|bytes| bytes.windows(text.len()).any(|window| window == text.as_bytes()))
    };
    for store in ["store", "core"] {
        assert!(holds(store, "second-value"));
        desk.run(&format!("compact {store}"));
        desk.run(&format!("verify {store}"));
        for gone in ["deleted-row", "cleared-cell", "first-value", "second-value"] {
            assert!(!holds(store, gone), "{store} has {gone}");
        }
        assert!(holds(store, "last-value"));
        desk.run(&format!("export {store} --stream table --exact -o {store}.csv"));
        assert_eq!(std::fs::read_to_string(desk.path(&format!("{store}.csv"))).unwrap(), expected);
    }
}

fn unpacked(bytes: &[u8]) -> Vec<u8> {
    let length = zstd::zstd_safe::find_frame_compressed_size(bytes).ok();
    length.and_then(|length| zstd::decode_all(&bytes[..length]).ok()).unwrap_or_default()
}

#[test]
fn an_edge_deletes_at_the_core_what_it_has_pruned_itself() {
    let desk = Desk::new();
    desk.save("table.csv", table(0..120));
    desk.run("ingest store table.csv --summary 1h");
    desk.run("push store core");
    desk.run("prune store --older-than 0s");
    desk.refuses(&format!("delete store --stream table --from {}", time(30)), 2, &["summaries exact"]);
    assert!(notices(&delete(&desk, 24..48, "")).contains("replicas"));
    desk.run("push store core");
    desk.run("compact core");
    assert_eq!(desk.run("export core --stream table -o rows.csv")["items"], 96);
    assert_eq!(desk.run("export core --stream table --summary -o hours.csv")["items"], 8);
}

#[test]
fn summaries_say_where_a_bound_has_made_them_approximate() {
    let desk = Desk::new();
    desk.save("table.csv", table(0..48));
    desk.run("ingest store table.csv --summary 1h --error 5");
    desk.save(
        "table.csv",
        with_columns("level", 0..48, |row| if row == 3 { 7 } else { level(row) }.to_string()),
    );
    desk.run("ingest store table.csv --error 5 --on-conflict replace");
    assert_eq!(notices(&delete(&desk, 12..24, "")), "");
    let sum = (0..12).map(level).sum::<u32>() - level(3) + 7;
    let exact = desk.export("table --summary", "csv");
    assert!(exact.contains(&format!("T00:00:00,12,{sum},7,")) && !exact.contains("approximate"), "{exact}");

    assert!(notices(&delete(&desk, 24..30, "")).contains("1 period"));
    let marked = desk.export("table --summary", "csv");
    let marks = Vec::from_iter(marked.lines().map(|line| line.rsplit(',').next().unwrap()));
    assert_eq!(marks, ["approximate", "false", "true", "false"]);
}

#[test]
fn a_follower_is_told_of_corrections_and_its_offsets_stay() {
    let desk = Desk::new();
    desk.save("table.csv", table(0..20));
    desk.run("ingest store table.csv");
    for consumer in ["told", "plain"] {
        assert_eq!(follow(&desk, &format!("--consumer {consumer}")).0.len(), 20);
    }
    delete(&desk, 5..8, "");
    desk.save("table.csv", with_columns("level", 10..11, |_| "1".into()));
    desk.run("ingest store table.csv --on-conflict replace");
    desk.run("compact store");

    let deleted =
        json!({ "$deleted": { "offsets": [[5, 8]], "from": time(5), "to": time(8), "columns": [] } });
    let replaced = json!({ "$replaced": { "offset": 10, "row": { "time": time(10), "level": 1 } } });
    assert_eq!(follow(&desk, "--consumer told --corrections").0, [deleted, replaced]);
    assert_eq!(follow(&desk, "--consumer told --corrections"), (Vec::new(), String::new()));
    let (rows, notice) = follow(&desk, "--consumer plain");
    assert!(rows.is_empty() && notice.contains("--corrections"));
    assert_eq!(follow(&desk, "--offset 19").0, [json!({ "time": time(19), "level": level(19) })]);
    assert_eq!(follow(&desk, "--corrections").0.len(), 17);
}
