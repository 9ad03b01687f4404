//! Pruning real streams.

use std::fmt::Write;

use crate::support::{Desk, frame, notices, table};

#[test]
fn rows_that_link_to_pruned_ones_still_read_on_both_sides() {
    let desk = Desk::new();
    let pattern = ripplestream_datasets::series::walk(1, 5_120, 1.0);
    for day in 0..5 {
        let values = ripplestream_datasets::series::recurring(day, &pattern, 2, 0.02);
        desk.save(
            "day.csv",
            values.iter().fold("value\n".to_owned(), |mut text, value| {
                writeln!(text, "{value}").map(|()| text).unwrap()
            }),
        );
        let stored = desk.run("ingest edge day.csv --error 0.1");
        assert!(day == 0 || stored["linked"].as_u64() > Some(250), "{stored}");
        desk.run("push edge core");
        // The core keeps less than the edge, whose next rows link to what the core has pruned.
        (day == 2).then(|| desk.run("prune core --older-than 0s --discard unreplicated"));
    }
    let (all, size) = (desk.csv("edge", "--stream day"), desk.size("edge"));
    assert!(desk.run(&format!("prune edge --max-size {}", size - 1))["commits"].as_u64() > Some(0));
    for store in ["edge", "core"] {
        let left = desk.csv(store, "--stream day");
        assert!(all.ends_with(&left["value\n".len()..]) && left.len() < all.len());
        desk.run(&format!("verify {store}"));
    }
    assert_eq!(desk.csv("core", "--stream day").lines().count(), 1 + 2 * 10_240);
}

#[test]
fn frames_that_link_to_pruned_ones_still_read_and_the_stream_goes_on() {
    let desk = Desk::new();
    let record = |trip: u64, flags: &str| {
        std::fs::create_dir(desk.path(&format!("{trip}"))).unwrap();
        (0..20).for_each(|number| {
            frame(number + trip % 2).save(desk.path(&format!("{trip}/{trip}-{number:02}.png"))).unwrap()
        });
        desk.run(&format!("ingest edge {trip} --stream camera --preset guarded {flags}"))
    };
    record(0, "");
    desk.run("push edge core");
    assert_eq!(record(1, "")["linked"], 20);
    desk.run("export edge --stream camera --from 2 -o before");
    assert_eq!(desk.run("prune edge --older-than 0s")["commits"], 1);
    desk.run("export edge --stream camera -o after");
    assert_eq!(desk.files("after"), desk.files("before"));

    desk.run("push edge core");
    desk.run("prune edge --older-than 0s");
    record(2, "");
    desk.run("push edge core");
    assert_eq!(desk.run("export core --stream camera --from 4 -o third")["items"], 20);
    assert_eq!(desk.run("stats edge")["streams"][0]["pruned"], 40);
}

#[test]
fn a_stream_that_is_wholly_pruned_takes_no_space_and_remembers_its_columns_and_inputs() {
    let desk = Desk::new();
    desk.ingest("edge", 0..50_000, "--summary 1d");
    desk.run("push edge core");
    desk.run("prune edge --older-than 0s");
    assert!(desk.size("edge") < 1_200 && desk.size("core") > 10_000, "{}", desk.size("edge"));
    assert_eq!(desk.csv("edge", ""), table(0..0));
    assert!(notices(&desk.ingest("edge", 0..50_000, "")).contains("has since pruned or lost some rows"));
    assert_eq!(desk.ingest("edge", 0..50_010, "")["items"], 10);
    desk.run("push edge core");
    assert_eq!(desk.csv("core", ""), table(0..50_010));
    let last_day = desk.csv("core", "--summary --from 2026-02-04");
    assert!(last_day.contains(&format!(",{},", 50_010 % 1_440)), "{last_day}");
}

#[test]
fn limits_that_could_be_misread_are_refused() {
    let desk = Desk::new();
    desk.ingest("edge", 0..5, "");
    for arguments in [
        "prune edge",
        "prune edge --older-than 30",
        "prune edge --older-than 6M",
        "prune edge --max-size lots",
        "push edge core --limit 1Mb",
        "push edge core --from 2026-01-01",
    ] {
        assert_eq!(desk.ours(arguments).output().unwrap().status.code(), Some(2), "{arguments}");
    }
    assert_eq!(desk.run("prune edge --max-size 0")["commits"], 0);
}

#[test]
fn imported_history_is_pruned_by_its_own_times() {
    let (desk, now) = (Desk::new(), jiff::Timestamp::now().as_second());
    let ingest = |days_ago: &[i64]| {
        let row =
            |days: &i64| format!("{},{days}\n", jiff::Timestamp::from_second(now - 86_400 * days).unwrap());
        desk.save("boiler.csv", format!("time,days\n{}", days_ago.iter().map(row).collect::<String>()));
        desk.run("ingest core boiler.csv");
    };
    [&[90, 80][..], &[70, 60], &[40, 20], &[1]].into_iter().for_each(ingest);
    let prune = "prune core --older-than 30d --discard unreplicated";
    assert_eq!(desk.run(prune)["commits"], 0);
    let pruned = desk.run(&format!("{prune} --by-data-time"));
    assert!(
        pruned["commits"] == 2 && notices(&pruned).contains("\"boiler\" still has older data"),
        "{pruned}"
    );
    assert_eq!(
        desk.csv("core", "").lines().filter_map(|it| it.rsplit(',').next()).collect::<Vec<_>>(),
        ["days", "40", "20", "1"]
    );
    desk.refuses("prune core --max-size 1GB --by-data-time", 2, &["--older-than"]);
}

#[test]
fn a_writer_can_forget_old_inputs_and_end_emptied_streams_which_the_core_keeps() {
    let desk = Desk::new();
    for (stream, files) in [("first", 1), ("second", 1), ("busy", 6)] {
        (0..files).for_each(|file| {
            _ = desk.ingest("edge", 10 * file..10 * (file + 1), &format!("--stream {stream}"))
        });
    }
    desk.run("push edge core");
    desk.run("prune edge --older-than 0s");
    desk.ingest("edge", 60..70, "--stream busy");
    let mut edge = ripplestream::Store::open_as(desk.path("edge"), "edge").unwrap();
    edge.forget_inputs(3, |_| true).unwrap();
    assert_eq!((edge.end_emptied_streams(2).unwrap(), edge.end_emptied_streams(0).unwrap()), (1, 1));
    assert!(
        edge.streams()
            .map(|stream| (stream.name().to_owned(), stream.inputs().len()))
            .eq([("busy".into(), 3)])
    );
    drop(edge);
    // Neither its digest nor its rows are here any more.
    desk.save("old.csv", table(10..20));
    desk.refuses("ingest edge old.csv --stream busy", 1, &["may have had these rows", "--refill"]);

    desk.run("push edge core");
    desk.run("compact core");
    assert_eq!(desk.csv("core", "--stream first"), table(0..10));
    assert_eq!(desk.csv("core", "--stream busy"), table(0..70));
    assert_eq!(
        ripplestream::Store::open(desk.path("core")).unwrap().stream("busy").unwrap().inputs().len(),
        3
    );
    assert_eq!(desk.run("ingest edge old.csv --stream busy --refill")["items"], 10);
}
