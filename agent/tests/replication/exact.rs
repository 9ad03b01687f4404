//! The exact layer: delayed, and not dropped.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Float64Array, Int64Array, RecordBatch};
use proptest::prelude::*;
use ripplestream::series::{self, Bounds, Options, Selection};
use ripplestream::video::{self, Footage, Frames, Picture};
use ripplestream::{Mode, Store};

use crate::support::{Desk, frame, noise, notices, table};

#[test]
fn the_view_goes_first_and_the_originals_follow_by_time_range_or_whole() {
    let desk = Desk::new();
    let stored = desk.ingest("edge", 0..100_000, "--error 0.5 --keep-exact --summary 1h");
    assert_eq!((&stored["recoverable"], desk.csv("edge", "--exact")), (&true.into(), table(0..100_000)));
    let exact = stored["bytes_exact"].as_u64().unwrap();

    assert_eq!(desk.run("push edge core")["exact_bytes"], 0);
    assert!(desk.size("core") + exact <= desk.size("edge"));
    assert_eq!(desk.csv("core", ""), desk.csv("edge", ""));
    assert_ne!(desk.csv("core", ""), table(0..100_000));
    assert_eq!(desk.run("stats core")["recoverable"], false);
    assert!(desk.run("verify core")["exact_packs_absent"].as_u64() > Some(0));

    let day = "--from 2026-02-01 --to 2026-02-02";
    let refused = |range: &str| {
        desk.refuses(
            &format!("export core --stream boiler --exact -o exact.csv {range}"),
            1,
            &["not here", "push --exact"],
        );
        assert!(!desk.path("exact.csv").exists());
    };
    refused(day);
    assert!(desk.run(&format!("push edge core --exact {day}"))["exact_bytes"].as_u64() < Some(exact / 3));
    assert_eq!(desk.csv("core", &format!("--exact {day}")), table(31 * 1_440..32 * 1_440));
    refused("");
    refused("--from 2026-03-01");
    assert!(notices(&desk.run("push edge core --exact --from 2030-01-01")).contains("no exact layer"));
    desk.refuses("push edge core --exact --from yesterday", 2, &["yesterday"]);

    desk.run("push edge core --exact");
    assert_eq!(
        (desk.csv("core", "--exact"), &desk.run("stats core")["recoverable"]),
        (table(0..100_000), &true.into())
    );
}

#[test]
fn what_was_never_kept_is_an_error_and_what_was_never_changed_needs_no_layer() {
    let desk = Desk::new();
    assert_eq!(desk.ingest("edge", 0..1_440, "--keep-exact")["bytes_exact"], 0);
    desk.ingest("edge", 1_440..2_880, "--error 1 --keep-exact");
    desk.ingest("edge", 2_880..4_320, "--error 1");
    assert_eq!(desk.csv("edge", "--exact --to 2026-01-03"), table(0..2_880));
    desk.refuses("export edge --stream boiler --exact -o all.csv", 1, &["without --keep-exact"]);
}

#[test]
fn small_commits_of_many_sensors_stay_exact_after_older_ones_are_discarded() {
    let desk = Desk::new();
    let long = |rows: std::ops::Range<u64>| {
        let lines = |sensor: u64| {
            table(rows.start * sensor..rows.start * sensor + 5)
                .lines()
                .skip(1)
                .map(|line| format!("{sensor},{line}\n"))
                .collect::<String>()
        };
        format!("sensor,time,celsius,state\n{}", (1..4).map(lines).collect::<String>())
    };
    let mut expected = Vec::new();
    for commit in 0..24 {
        desk.save("long.csv", long(5 * commit..5 * commit + 5));
        desk.run("ingest edge long.csv --key sensor --error celsius=1 --keep-exact");
        expected.extend(long(5 * commit..0).lines().filter(|line| line.starts_with("1,")).map(String::from));
        match commit {
            5 => _ = desk.run("prune edge --older-than 0s --only-exact --discard exact"),
            12 => _ = (desk.run("push edge core"), desk.run("prune edge --older-than 0s --discard exact")),
            _ => {}
        }
    }
    desk.run("push edge core --exact");
    for store in ["edge", "core"] {
        let read = desk.csv(store, "--stream long/1 --exact --from 2026-01-01T01:05:00Z");
        assert_eq!(read.lines().skip(1).collect::<Vec<_>>(), expected[65..]);
        desk.run(&format!("verify {store}"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: prop::test_runner::RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_values_come_back_bit_for_bit(
        cells in prop::collection::vec((prop::option::of(any::<u64>()), -50.0..50.0f32, any::<i64>()), 1..200),
        (repeats, error) in (prop::sample::select(vec![1, 3, 120]), prop::sample::select(vec!["*=0.5", "*=10%", "b=3"])),
    ) {
        let cells = cells.repeat(repeats);
        let rows = RecordBatch::try_from_iter_with_nullable([
            ("a", Arc::new(Float64Array::from_iter(cells.iter().map(|cell| cell.0.map(f64::from_bits)))) as ArrayRef, true),
            ("b", Arc::new(Float32Array::from_iter_values(cells.iter().map(|cell| cell.1))), true),
            ("c", Arc::new(Int64Array::from_iter_values(cells.iter().map(|cell| cell.2))), true),
        ]).unwrap();
        let (desk, mut options, mut selection) = (Desk::new(), Options::default(), Selection::default());
        (options.error, options.keep_exact, selection.exact) = (Bounds::default().with_text(error).unwrap(), true, true);
        let mut store = Store::open_as(desk.path("edge"), "edge").unwrap();
        for _ in 0..2 {
            series::write(&mut store, "s", &rows.schema(), [Ok(rows.clone())], Mode::Append, &options, &()).unwrap();
        }
        let skipped = rows.num_rows() / 2;
        let read = series::read_stream(store.stream("s").unwrap().since(Some(skipped as u64)).unwrap().1, &selection).unwrap();
        let read: Vec<_> = read.map(|batch| batch.unwrap().columns().to_vec()).collect();
        prop_assert_eq!(read, [rows.slice(skipped, rows.num_rows() - skipped), rows].map(|rows| rows.columns().to_vec()));
    }
}

#[test]
fn image_files_come_back_byte_for_byte() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("camera")).unwrap();
    for number in 0..500 {
        let mut grainy = frame(number);
        grainy.iter_mut().zip(noise(number, 300)).for_each(|(level, grain)| *level ^= grain & 1);
        grainy.save(desk.path(&format!("camera/{number:03}.png"))).unwrap();
    }
    assert!(desk.run("ingest edge camera --keep-exact --preset guarded")["linked"].as_u64() > Some(400));
    desk.run("push edge core");
    desk.refuses("export core --stream camera --exact -o all", 1, &["not here"]);

    desk.run("push edge core --exact --stream camera --from 1 --to 2");
    assert_eq!(desk.run("export core --stream camera --exact --from 1 --to 2 -o some")["items"], 10);
    desk.refuses("export core --stream camera --exact -o all", 1, &["not here"]);
    desk.run("push edge core --exact");
    desk.run("export core --stream camera --exact -o all");
    let mut exported = desk.files("all");
    assert!(
        !String::from_utf8(exported.remove(std::path::Path::new("manifest.csv")).unwrap())
            .unwrap()
            .contains("true")
    );
    assert_eq!(exported, desk.files("camera"));
}

#[test]
fn frames_from_memory_and_from_a_video_come_back_pixel_for_pixel() {
    let desk = Desk::new();
    let (mut options, frames) = (video::Options::default(), Vec::from_iter((0..40).map(frame)));
    (options.cache, options.keep_exact) = (Some(desk.path("cache")), true);
    options.rule.preset = video::Preset::Guarded;
    let pictures = frames.iter().map(|frame| Ok(Picture::from_rgb(32, 24, frame.to_vec())?));
    let mut store = Store::open_as(desk.path("edge"), "edge").unwrap();
    video::write(&mut store, "memory", Footage::pictures(pictures), Mode::Create, &options, &()).unwrap();
    let read = Frames::exact(store.stream("memory").unwrap(), None, None).unwrap();
    assert!(read.map(|frame| (*frame.unwrap().picture.to_rgb().unwrap()).clone()).eq(frames.iter().cloned()));
    drop(store);

    let decoded = |file: &str, format: &str| {
        desk.command("ffmpeg", &format!("-v error -i {file} -pix_fmt {format} -f rawvideo -"))
            .output()
            .unwrap()
            .stdout
    };
    desk.run("export edge --stream memory --exact -o memory.mkv");
    assert_eq!(
        decoded("memory.mkv", "rgb24"),
        frames.iter().flat_map(|frame| frame.to_vec()).collect::<Vec<_>>()
    );

    assert!(
        desk.command("ffmpeg", "-v error -i memory.mkv -pix_fmt yuv420p -crf 2 clip.mp4")
            .status()
            .unwrap()
            .success()
    );
    desk.run("ingest edge clip.mp4 --keep-exact --preset guarded");
    assert!(desk.run("ingest edge clip.mp4 --keep-exact --again --preset guarded")["linked"] == 40);
    desk.run("push edge core --exact");
    desk.run("export core --stream clip --exact -o exact.mp4");
    desk.run("export core --stream clip --crf 0 -o view.mp4");
    assert_eq!(decoded("exact.mp4", "yuv420p"), decoded("clip.mp4", "yuv420p").repeat(2));
    assert_ne!(decoded("view.mp4", "yuv420p"), decoded("exact.mp4", "yuv420p"));
    desk.refuses("export core --stream clip --exact --smooth -o smooth.mp4", 2, &["smoothed"]);
}
