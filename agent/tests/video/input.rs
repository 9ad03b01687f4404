//! Footage as people have it.

use std::fs;

use image::RgbImage;
use ripplestream::video::{self, Footage, Picture};
use ripplestream::{Mode, Store};

use crate::support::*;

fn column(desk: &Desk, folder: &str, name: &str) -> Vec<String> {
    desk.manifest(folder).iter().map(|row| row[name].clone()).collect()
}

#[test]
fn a_folder_sorts_naturally_skips_other_files_and_may_change_size_and_format() {
    let desk = Desk::new();
    let tall = RgbImage::from_pixel(21, 40, image::Rgb([90; 3]));
    for (name, image) in
        [("1.png", &flat([90; 3])), ("2.png", &flat([91; 3])), ("10.png", &tall), ("11.jpg", &tall)]
    {
        desk.save(&format!("in/{name}"), image);
    }
    fs::write(desk.path("in/notes.txt"), "a,b\n1,2\n").unwrap();
    fs::write(desk.path("in/._1.png"), "left by macOS").unwrap();
    assert!(notices(&desk.run("ingest store in --preset guarded")).contains("10 a second"));

    desk.run("export store --stream in -o out");
    assert_eq!(column(&desk, "out", "file"), ["1.png", "2.png", "10.png", "11.jpg"]);
    assert_eq!(column(&desk, "out", "replaced"), ["false", "true", "false", "false"]);
    for (name, source) in [("1.png", "1.png"), ("2.png", "1.png"), ("10.png", "10.png"), ("11.jpg", "11.jpg")]
    {
        assert_eq!(desk.bytes(&format!("out/{name}")), desk.bytes(&format!("in/{source}")));
    }
    desk.run("export store --stream in -o out.mp4");
    let fitted = &desk.play("out.mp4")[2];
    assert!(
        fitted.dimensions() == (64, 48) && fitted[(2, 24)][0] < 9 && fitted[(32, 24)][0].abs_diff(90) < 5
    );
}

#[test]
fn pictures_from_memory_may_mix_files_and_pixels() {
    let desk = Desk::new();
    let frames = [flat([0; 3]), flat([100; 3]), flat([200; 3])];
    desk.save("1.png", &frames[1]);
    let raw = |frame: &RgbImage| Picture::from_rgb(64, 48, frame.to_vec());
    let pictures = [raw(&frames[0]), Picture::from_file(desk.bytes("1.png").into()), raw(&frames[2])];
    let footage = Footage::pictures(pictures.into_iter().map(|picture| Ok(picture?)));
    let mut store = Store::open_as(desk.path("store"), "edge").unwrap();
    video::write(&mut store, "camera", footage, Mode::Create, &desk.options(), &()).unwrap();
    assert!(worst_change(&desk.pictures("camera"), &frames) < 3.0);
}

#[test]
fn a_video_may_change_size_midway() {
    let desk = Desk::new();
    desk.clip(&street(1, 30), "-c:v libx264 -pix_fmt yuv420p -crf 2 wide.ts");
    desk.clip(&street(2, 30), "-c:v libx264 -pix_fmt yuv420p -crf 2 -s 96x64 small.ts");
    fs::write(desk.path("both.ts"), [desk.bytes("wide.ts"), desk.bytes("small.ts")].concat()).unwrap();
    assert!(notices(&desk.run("ingest store both.ts --preset guarded")).contains("clock steps back"));
    assert!(
        worst_change(&desk.pictures("both"), &[desk.play("wide.ts"), desk.play("small.ts")].concat()) < 40.0
    );
    assert_eq!(desk.read("both")[59].time, 5_900_000_000);
}

#[test]
fn a_folder_that_has_grown_adds_only_its_new_frames() {
    let desk = Desk::new();
    let add = |number: u8| desk.save(&format!("in/{number}.png"), &flat([60 * number; 3]));
    (0..2).for_each(add);
    desk.run("ingest store in --fps 2");
    (2..4).for_each(add);
    assert_eq!(desk.run("ingest store in --fps 2")["items"], 2);
    assert_eq!(desk.run("ingest store in --fps 2")["items"], 0);
    desk.run("export store --stream in -o out");
    assert_eq!(column(&desk, "out", "seconds"), ["0", "0.5", "1", "1.5"]);
}

#[test]
fn times_come_from_timestamps_txt_to_the_nanosecond_or_the_line_is_named() {
    let desk = Desk::new();
    (0..3).for_each(|number| desk.save(&format!("drive/data/{number}.png"), &flat([0; 3])));
    let stamp = |text: &str| fs::write(desk.path("drive/timestamps.txt"), text).unwrap();
    for (text, words) in [
        ("2011-09-26 13:02:25\n2011-09-26 13:02:26\n", "2 times for 3 frames"),
        ("2011-09-26 13:02:25\n26/09/2011 13:02\n2011-09-26 13:02:27\n", "line 2"),
        ("2011-09-26 13:02:25\n2011-09-26 13:02:27\n2011-09-26 13:02:26\n", "line 3"),
    ] {
        stamp(text);
        desk.refuses("ingest store drive/data", 1, &["timestamps.txt", words]);
    }
    stamp(
        "\u{FEFF}2011-09-26 13:02:25.961661696\r\n2011-09-26 13:02:26.064785789\r\n2011-09-26 13:02:29\r\n\r\n",
    );
    desk.run("ingest store drive/data");
    desk.run("export store --stream drive/data -o out");
    assert_eq!(column(&desk, "out", "seconds"), ["0", "0.103124093", "3.038338304"]);
    assert_eq!(column(&desk, "out", "time")[1], "2011-09-26T13:02:26.064785789");

    let text = utf16("2011-09-26 13:02:25\r2011-09-26 13:02:27\r2011-09-26 13:02:28");
    fs::write(desk.path("drive/timestamps.txt"), text).unwrap();
    assert_eq!(notices(&desk.run("ingest store drive --stream tree")), "");
    assert_eq!(desk.read("tree")[2].time, 3_000_000_000);
}

#[test]
fn a_recording_follows_the_one_before_unless_it_is_given_a_start() {
    let desk = Desk::new();
    desk.save("in/0.png", &flat([0; 3]));
    let ingest = "ingest store in --again --fps 1";
    for start in ["--start 2026-03-01T08:00:00+01:00", "", "--start 2026-03-01T08:00:00Z", "--start 1:30:00"]
    {
        desk.run(&format!("{ingest} {start}"));
    }
    desk.run("export store --stream in -o out");
    assert_eq!(column(&desk, "out", "seconds"), ["0", "1", "3600", "5400"]);
    assert_eq!(column(&desk, "out", "time")[1], "2026-03-01T08:00:01+01:00");
    assert_eq!(column(&desk, "out", "file")[3], "recording-4/0.png");
    assert_eq!(desk.run("export store --stream in -o late --from 2026-03-01T07:30:00Z")["items"], 2);
    desk.run("export store --stream in -o out.mp4");
    assert_close(&desk.times("out.mp4")[..4], &[0.0, 1.0, 3600.0, 5400.0], 1e-6);
}

#[test]
fn a_recording_that_is_cut_short_keeps_its_good_part_with_a_warning() {
    let desk = Desk::new();
    for file in ["cut.mp4", "cut.mkv", "cut.ts", "cut.avi"] {
        let flags = if file == "cut.mp4" { "-movflags +faststart" } else { "" };
        desk.clip(&street(1, 40), &format!("-c:v libx264 -pix_fmt yuv420p -bf 0 -crf 8 {flags} {file}"));
        let (whole, bytes) = (desk.play(file), desk.bytes(file));
        fs::write(desk.path(file), &bytes[..bytes.len() * 6 / 10]).unwrap();
        let summary = desk.run(&format!("ingest store {file} --stream {file} --crf 0 --block-limit 0"));
        assert!(notices(&summary).contains("cut short"), "{file}: {summary}");
        let good = desk.pictures(file);
        assert!((15..30).contains(&good.len()) && good == whole[..good.len()], "{file}: {}", good.len());
    }

    // These state no duration.
    for (file, flags) in [("live.mkv", "-c:v libx264 -bf 0 -live 1"), ("raw.mjpeg", ""), ("raw.y4m", "")] {
        desk.clip(&street(1, 40), &format!("-pix_fmt yuvj420p {flags} {file}"));
        let ingest = format!("ingest store {file} --crf 0 --block-limit 0 --stream");
        assert_eq!(notices(&desk.run(&format!("{ingest} whole-{file}"))), "");
        let (whole, bytes) = (desk.play(file), desk.bytes(file));
        fs::write(desk.path(file), &bytes[..bytes.len() * 91 / 100]).unwrap();
        assert!(notices(&desk.run(&format!("{ingest} {file}"))).contains("cut short"), "{file}");
        let good = desk.pictures(file);
        assert!((15..40).contains(&good.len()) && good == whole[..good.len()], "{file}: {}", good.len());
    }

    (0..3).for_each(|number| desk.save(&format!("in/{number}.jpg"), &street(number, 1)[0]));
    let whole = desk.bytes("in/2.jpg");
    fs::write(desk.path("in/2.jpg"), &whole[..whole.len() / 2]).unwrap();
    let summary = desk.run("ingest store in");
    assert!(summary["items"] == 2 && notices(&summary).contains("2.jpg: it is cut short"));
    fs::write(desk.path("in/2.jpg"), &whole).unwrap();
    assert_eq!(desk.run("ingest store in")["items"], 1);
}

#[test]
fn bad_footage_is_refused_by_name_and_leaves_the_store_as_it_was() {
    let desk = Desk::new();
    desk.clip(&street(1, 10), "good.mp4");
    desk.run("ingest store good.mp4");
    let before = desk.run("stats store");

    let mp4 = desk.bytes("good.mp4");
    fs::write(desk.path("headless.mp4"), &mp4[..mp4.len() / 2]).unwrap();
    fs::write(desk.path("empty.mkv"), "").unwrap();
    desk.ffmpeg("-f lavfi -i sine=d=1 sound.mp4");
    desk.ffmpeg("-f lavfi -i color=s=16400x16:d=0.04 -c:v ffv1 wide.mkv");
    fs::write(desk.path("huge.ppm"), "P6 9000 9000 255 ").unwrap();
    (0..3).for_each(|number| desk.save(&format!("in/{number}.png"), &street(number, 1)[0]));
    fs::write(desk.path("in/1.png"), &desk.bytes("in/1.png")[..500]).unwrap();
    desk.clip(&street(1, 3), "-f apng moving.png");
    desk.save("pages.tif", &flat([0; 3]));
    let mut tiff = desk.bytes("pages.tif");
    let directory = u32::from_le_bytes(*tiff[4..].first_chunk().unwrap());
    let next = directory as usize + 2 + 12 * usize::from(tiff[directory as usize]);
    let page = tiff[directory as usize..next + 4].to_vec();
    let end = tiff.len() as u32;
    tiff[next..next + 4].copy_from_slice(&end.to_le_bytes());
    fs::write(desk.path("pages.tif"), [tiff, page].concat()).unwrap();
    for (input, words) in [
        ("moving.png", ["moving.png", "several pictures"]),
        ("pages.tif", ["pages.tif", "several pictures"]),
        ("headless.mp4", ["headless.mp4", "cut short before its index"]),
        ("empty.mkv", ["empty.mkv", "not a video"]),
        ("sound.mp4", ["sound.mp4", "no video track"]),
        ("wide.mkv", ["wide.mkv", "16400x16 is past the limit"]),
        ("huge.ppm", ["huge.ppm", "9000x9000 is past the limit"]),
        ("in", ["1.png", "cannot be decoded"]),
    ] {
        desk.refuses(&format!("ingest store good.mp4 {input} --again"), 1, &words);
    }
    for setting in ["--crf 52", "--fps 0", "--threshold NaN", "--score 50", "--start noon"] {
        desk.refuses(&format!("ingest store good.mp4 --again {setting}"), 2, &[]);
    }
    desk.refuses("ingest store good.mp4 --again --mask 0,0,0,9", 2, &["0,0,0,9 is empty"]);
    desk.refuses("ingest store good.mp4 --again --mask 0,96,9,9", 2, &["outside", "160x96"]);
    assert_eq!(desk.run("stats store"), before);
}

#[test]
fn whatever_bytes_of_a_video_are_damaged_it_is_refused_or_reads_back() {
    let desk = Desk::new();
    desk.clip(&street(1, 20), "-f lavfi -i sine=d=2 -pix_fmt yuv420p good.mp4 -pix_fmt yuv420p good.ts");
    for (file, round) in
        ["good.mp4", "good.ts"].into_iter().flat_map(|file| (0..12).map(move |round| (file, round)))
    {
        let (mut bytes, name) = (desk.bytes(file), format!("{round}-{file}"));
        bytes.iter_mut().skip(100 + 37 * round).step_by(211 + 150 * round).for_each(|byte| *byte ^= 0x55);
        fs::write(desk.path(&name), bytes).unwrap();
        match desk.try_run(&format!("ingest store {name} --stream {name}")) {
            (0, summary) => {
                assert_eq!(summary["items"], desk.read(&name).len());
                assert!(
                    desk.exported(&format!("store --stream {name}")).into_values().eq([desk.bytes(&name)])
                );
                assert!(desk.try_run(&format!("export store --stream {name} -o out-{name}.mkv")).0 <= 1);
            }
            (status, json) => assert!(status == 1 && json.to_string().contains(&name), "{json}"),
        }
    }
}
