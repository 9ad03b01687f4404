//! A recorder's folder of segments as one camera, with its true times.

use std::fs;

use crate::support::*;

impl Desk {
    /// Two seconds of one shade of grey, at 5 frames a second.
    fn segment(&self, name: &str, shade: u8, flags: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let colour = format!("0x{shade:02X}{shade:02X}{shade:02X}");
        self.ffmpeg(&format!(
            "-f lavfi -i color={colour}:s=64x48:r=5:d=2 -f lavfi -i sine=d=2 {flags} {name}"
        ));
    }

    /// The date of each frame of a stream at which its shade changes, with that shade in tens.
    fn scenes(&self, arguments: &str) -> Vec<(String, u8)> {
        self.run(&format!("export store {arguments} -o out --force"));
        let shade = |row: &Row| {
            (image::open(self.path("out").join(&row["file"])).unwrap().into_rgb8()[(0, 0)][1] + 5) / 10
        };
        let mut scenes =
            Vec::from_iter(self.manifest("out").iter().map(|row| (row["time"].clone(), shade(row))));
        scenes.dedup_by_key(|(_, shade)| *shade);
        scenes
    }
}

fn at(scenes: &[(&str, u8)]) -> Vec<(String, u8)> {
    scenes.iter().map(|(time, shade)| (format!("2026-03-01T{time}"), *shade)).collect()
}

#[test]
fn frigates_folder_gives_a_stream_for_each_camera_and_a_range_has_only_its_own_footage() {
    let desk = Desk::new();
    for (name, shade) in
        [("08/door/59.30", 50), ("08/yard/59.31", 100), ("09/door/00.00", 150), ("14/door/00.00", 200)]
    {
        desk.segment(&format!("recordings/2026-03-01/{name}.mp4"), shade, "");
    }
    assert_eq!(notices(&desk.run("ingest store recordings")), "");
    assert_eq!(desk.scenes("--stream yard"), at(&[("08:59:31+00:00", 10)]));
    let door = [("08:59:30+00:00", 5), ("09:00:00+00:00", 15), ("14:00:00+00:00", 20)];
    assert_eq!(desk.scenes("--stream door"), at(&door));
    assert_eq!(
        desk.scenes("--stream door --from 2026-03-01T08:59:40 --to 2026-03-01T13:00"),
        at(&door[1..2])
    );

    desk.run("export store --stream door -o long.mkv");
    assert_close(&desk.times("long.mkv")[20..21], &[18_030.0], 0.002);
    desk.run("export store --stream door --skip-gaps -o short.mp4");
    assert_close(
        &desk.times("short.mp4")[..30],
        &Vec::from_iter((0..30).map(|frame| f64::from(frame) / 5.0)),
        0.002,
    );
    assert_close(&[number(&desk.probe("-show_format short.mp4")["format"]["duration"])], &[6.0], 0.1);

    // It has the name and the bytes of the one before.
    desk.segment("recordings/2026-03-02/00/door/00.00.mp4", 200, "");
    let told = notices(&desk.run("ingest store recordings"));
    assert!(told.lines().all(|line| line.starts_with("skipped")), "{told}");
    assert_eq!(desk.exported("store --stream door").len(), 4);
}

#[test]
fn a_segment_that_is_late_or_overlaps_is_stored_in_its_place() {
    let desk = Desk::new();
    for (time, shade) in [("085930", 100), ("085940", 200), ("085920", 50), ("085931", 150), ("085950", 250)]
    {
        desk.segment(&format!("door_20260301_{time}.mp4"), shade, "");
        assert_eq!(notices(&desk.run(&format!("ingest store door_20260301_{time}.mp4 --stream door"))), "");
    }
    let scenes = [("08:59:20", 5), ("08:59:30", 10), ("08:59:31", 15), ("08:59:40", 20), ("08:59:50", 25)];
    assert_eq!(desk.scenes("--stream door"), at(&scenes));
    assert_eq!(desk.manifest("out")[1]["seconds"], "-9.8");
    assert_eq!(desk.scenes("--stream door --to 2026-03-01T08:59:25"), at(&scenes[..1]));
    desk.run("export store --stream door -o door.mp4");
    let times = desk.times("door.mp4");
    assert_close(&[0, 10, 20, 30, 40].map(|frame| times[frame]), &[0.0, 10.0, 12.0, 20.0, 30.0], 0.002);
    assert_eq!(desk.exported("store --stream door").len(), 5);
}

#[test]
fn times_come_from_the_container_or_a_pattern_and_a_start_puts_all_of_them_right() {
    let desk = Desk::new();
    desk.segment("in/01.03.2026/a0900.mp4", 100, "-metadata creation_time=2026-03-01T12:00:00Z");
    desk.segment("in/01.03.2026/b0800.mp4", 200, "-metadata creation_time=2026-03-01T11:00:00Z");
    for (flags, scenes) in [
        ("", [("11:00:00+00:00", 20), ("12:00:00+00:00", 10)]),
        ("--time-pattern %d.%m.%Y/*%H%M", [("08:00:00", 20), ("09:00:00", 10)]),
        ("--start 2026-03-01T06:00+01:00", [("06:00:00+01:00", 20), ("07:00:00+01:00", 10)]),
        ("--time-pattern none --start 2026-03-01", [("00:00:00", 10), ("00:00:02", 20)]),
    ] {
        let _ = fs::remove_dir_all(desk.path("store"));
        desk.run(&format!("ingest store in --stream in {flags}"));
        assert_eq!(desk.scenes("--stream in"), at(&scenes), "{flags}");
    }
    desk.refuses("ingest store in --stream other --time-pattern %Y%m%d%H%M", 2, &["a0900.mp4", "%Y%m%d%H%M"]);
}

#[test]
fn files_that_all_claim_one_time_follow_each_other() {
    let desk = Desk::new();
    for (name, shade) in [("in/1.mp4", 50), ("in/2.mp4", 100)] {
        desk.segment(name, shade, "-metadata creation_time=2026-03-01T12:00:00Z");
    }
    assert!(notices(&desk.run("ingest store in --stream in")).contains("stored after"));
    assert!(desk.read("in").iter().map(|frame| frame.time).eq((0..20).map(|frame| frame * 200_000_000)));
}
