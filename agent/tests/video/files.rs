//! Footage that is stored without a preset comes back as it was, and is stored once.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use image::{ImageBuffer, Luma, Rgba, RgbaImage};
use ripplestream::video::{self, Footage, Frames, Options, Picture};
use ripplestream::{Mode, Store};

use crate::support::*;

/// Pictures and sound that zstd cannot shrink, so that a second copy of either would show.
const NOISE: &str =
    "-f lavfi -i color=gray:s=64x48:r=25:d=21,noise=alls=60:allf=t -f lavfi -i anoisesrc=d=21:r=16000";

#[test]
fn every_container_comes_back_from_the_core_and_costs_no_more_than_itself() {
    let desk = Desk::new();
    fs::create_dir(desk.path("in")).unwrap();
    desk.ffmpeg(&format!("{NOISE} -preset ultrafast -g 50 -c:a mp2 in/source.mkv"));
    desk.ffmpeg(
        "-i in/source.mkv -c copy in/a.ts -c copy in/b.mp4 -c:a copy -q:v 5 in/c.mpg -an -c copy in/d.h264",
    );
    let whole = desk.bytes("in/a.ts");
    fs::write(desk.path("in/cut.ts"), &whole[..whole.len() * 2 / 3]).unwrap();
    fs::write(
        desk.path("in/trailer.mp4"),
        [desk.bytes("in/b.mp4"), b"a maker's own trailer".into()].concat(),
    )
    .unwrap();

    for (name, bytes) in desk.files("in") {
        let name = name.to_str().unwrap();
        let summary = desk.run(&format!("ingest edge-{name} in/{name} --stream it"));
        assert!(number(&summary["bytes_stored"]) <= 1.01 * bytes.len() as f64 + 4096.0, "{name}: {summary}");
        assert!(
            summary["recoverable"] == true && summary["worst_error"] == serde_json::json!({}),
            "{summary}"
        );
        desk.run(&format!("push edge-{name} core-{name}"));
        assert!(
            desk.exported(&format!("core-{name} --stream it")) == [(name.into(), bytes)].into(),
            "{name}"
        );
    }
}

#[test]
fn a_plain_ingest_says_how_to_save_more_and_only_a_flag_that_asks_for_loss_loses() {
    let desk = Desk::new();
    (0..2).for_each(|number| desk.save(&format!("in/{number}.png"), &flat([number; 3])));
    for flags in ["", "--keep-exact", "--crf 0", "--fps 5", "--video-memory 1MB"] {
        let summary = desk.run(&format!("ingest store in --again {flags}"));
        assert!(summary["recoverable"] == true && summary["bytes_exact"] == 0, "{flags}: {summary}");
        assert!(summary["advice"].as_str().unwrap().contains("--preset guarded"));
    }
    for flags in
        ["--preset guarded", "--crf 23", "--block-limit 9", "--threshold 1", "--max-age 9", "--mask 0,0,1,1"]
    {
        let summary =
            desk.run(&format!("ingest other in --stream {} {flags}", flags.replace([' ', '-'], "")));
        assert!(summary["recoverable"] == false && summary["advice"].is_null(), "{flags}: {summary}");
    }
}

#[test]
fn images_that_differ_in_anything_are_all_kept_and_copies_are_shared() {
    let desk = Desk::new();
    let mut lamp = flat([40; 3]);
    desk.save("in/0.png", &lamp);
    lamp[(9, 9)].0[0] = 255;
    desk.save("in/1.png", &lamp);
    for (name, level) in [("2.png", 1000u16), ("3.png", 1001)] {
        ImageBuffer::from_pixel(9, 9, Luma([level])).save(desk.path("in").join(name)).unwrap();
    }
    for (name, alpha) in [("4.png", 255), ("5.png", 254)] {
        RgbaImage::from_pixel(9, 9, Rgba([1, 2, 3, alpha])).save(desk.path("in").join(name)).unwrap();
    }
    desk.save("in/6.jpg", &lamp);
    let jpeg = desk.bytes("in/6.jpg");
    let exif = b"\xFF\xE1\0\x16Exif\0\0II*\0\x08\0\0\0\0\0\0\0\0\0";
    fs::write(desk.path("in/7.jpg"), [&jpeg[..2], exif, &jpeg[2..]].concat()).unwrap();
    for odd in [b"8-\xFE.jpg", b"8-\xFF.jpg"] {
        fs::write(desk.path("in").join(OsStr::from_bytes(odd)), &jpeg).unwrap();
    }
    assert_eq!(desk.run("ingest store in")["linked"], 2);
    assert_eq!(desk.run("ingest store in --stream other")["linked"], 10);
    desk.run("remove store --stream in");
    assert!(desk.exported("store --stream other") == desk.files("in"));
}

#[test]
fn a_copy_of_a_video_costs_next_to_nothing_and_outlives_the_first() {
    let desk = Desk::new();
    desk.ffmpeg(&format!("{NOISE} -t 4 -preset ultrafast -c:a mp2 a.mkv"));
    let bytes = desk.bytes("a.mkv");
    ["b.mkv", "c.mkv"].iter().for_each(|name| fs::write(desk.path(name), &bytes).unwrap());
    desk.run("ingest store a.mkv");
    let copy = desk.run("ingest store b.mkv");
    assert!(copy["linked"] == 100 && number(&copy["bytes_stored"]) < 1000.0, "{copy}");
    assert!(number(&desk.run("stats store")["streams"][1]["bytes_stored"]) < 1000.0);

    // A stream does not get the same frames twice, but it does get each name.
    assert!(notices(&desk.run("ingest store c.mkv --stream b")).contains("only its name"));
    assert_eq!(desk.run("ingest store b.mkv c.mkv --stream b")["bytes_stored"], 0);
    desk.run("remove store --stream a");
    desk.run("compact store");
    desk.run("push store core");
    let expected = [("b.mkv".into(), bytes.clone()), ("c.mkv".into(), bytes)].into();
    assert!(desk.exported("core --stream b") == expected && desk.read("b").len() == 100);
}

#[test]
fn a_file_is_whole_after_the_commit_that_it_shares_with_is_pruned() {
    let desk = Desk::new();
    desk.ffmpeg(&format!("{NOISE} -t 2 -preset ultrafast -c:a mp2 a.ts"));
    desk.run("ingest store a.ts");
    desk.run("push store core");
    desk.run("ingest store a.ts --again");
    assert_eq!(desk.run("prune store --older-than 0s")["commits"], 1);
    assert!(desk.exported("store --stream a") == [("a.ts".into(), desk.bytes("a.ts"))].into());
}

#[test]
fn files_of_one_name_all_come_back() {
    let desk = Desk::new();
    for (seed, day) in [(1, "monday"), (2, "tuesday"), (3, "later")] {
        fs::create_dir_all(desk.path(&format!("in/{day}"))).unwrap();
        desk.clip(&street(seed, 3), &format!("-preset ultrafast in/{day}/door.mp4"));
    }
    desk.run("ingest store in/monday in/tuesday --stream door");
    let [monday, tuesday, later] =
        ["monday", "tuesday", "later"].map(|day| desk.bytes(&format!("in/{day}/door.mp4")));
    assert!(desk.exported("store --stream door --from 0.3") == [("door.mp4".into(), tuesday.clone())].into());

    desk.run("ingest store in/later --stream door");
    desk.run("ingest store in/monday --stream door --again");
    let names = ["monday/door.mp4", "tuesday/door.mp4", "door.mp4", "recording-4/door.mp4"].map(Into::into);
    assert!(
        desk.exported("store --stream door")
            == names.into_iter().zip([monday.clone(), tuesday, later, monday]).collect()
    );
    desk.refuses("export store --stream door --files -o exported", 1, &["--force"]);
    desk.refuses("export store --stream door --files -o door.mp4", 2, &["folder"]);
    desk.refuses("export store --stream door --files --no-sound -o mute", 2, &["as they were"]);
    desk.refuses("export store --stream door --files --from 99 -o none", 1, &["no frames"]);
}

#[test]
fn a_folder_comes_back_as_it_was_last_seen_with_its_times_and_a_cut_image() {
    let desk = Desk::new();
    let mut times = String::new();
    for number in 0..4 {
        times += &format!("2026-03-01 08:00:0{number}\r\n");
        desk.save(&format!("in/{number}.jpg"), &street(number, 1)[0]);
        fs::write(desk.path("in/timestamps.txt"), &times).unwrap();
        if number == 1 {
            let whole = desk.bytes("in/1.jpg");
            fs::write(desk.path("in/1.jpg"), &whole[..whole.len() / 2]).unwrap();
            assert_eq!(desk.run("ingest store in")["items"], 1);
            assert!(desk.exported("store --stream in") == desk.files("in"));
            fs::write(desk.path("in/1.jpg"), whole).unwrap();
        }
    }
    assert_eq!(desk.run("ingest store in")["items"], 3);
    assert!(desk.exported("store --stream in") == desk.files("in"));
    let some = desk.exported("store --stream in --from 2026-03-01T08:00:02");
    assert!(some.keys().eq(["2.jpg", "3.jpg"].map(Path::new)));
}

#[test]
fn frames_from_memory_keep_every_pixel_and_every_byte_and_copies_are_shared() {
    let desk = Desk::new();
    let frames = [street(1, 3), street(1, 2), vec![flat([7, 8, 9])]].concat();
    let written = desk.write(&frames, &Options::default());
    assert!(written.linked == 2 && written.recoverable && desk.pictures("camera") == frames);
    assert_eq!(desk.write(&frames[1..], &Options::default()).linked, 5);
    let first = desk.exported("store --stream camera --to 0.1").remove(Path::new("000000.png")).unwrap();
    assert!(image::load_from_memory(&first).unwrap().into_rgb8() == frames[0]);

    ImageBuffer::from_pixel(9, 9, Luma([1234u16])).save(desk.path("deep.tiff")).unwrap();
    let footage =
        Footage::pictures([Ok(Picture::from_file(desk.bytes("deep.tiff").into()).unwrap())].into_iter());
    let mut store = Store::open_as(desk.path("store"), "edge").unwrap();
    video::write(&mut store, "deep", footage, Mode::Create, &Options::default(), &()).unwrap();
    assert!(desk.exported("store --stream deep") == [("000000.tiff".into(), desk.bytes("deep.tiff"))].into());
}

#[test]
fn a_video_with_no_key_frame_to_cut_at_is_stored_once_and_read_by_time() {
    let desk = Desk::new();
    let noise = "-f lavfi -i color=gray:s=1280x720:r=10:d=5.5,noise=alls=100:allf=t+u";
    desk.ffmpeg(&format!("{noise} -preset ultrafast -qp 0 -g 999 -sc_threshold 0 long.mkv"));
    let (bytes, summary) = (desk.bytes("long.mkv"), desk.run("ingest store long.mkv"));
    assert!(number(&summary["bytes_stored"]) <= 1.01 * bytes.len() as f64, "{summary}");
    assert!(desk.exported("store --stream long").into_values().eq([bytes]));

    let stream = Store::open(desk.path("store")).unwrap().stream("long").unwrap();
    assert_eq!(stream.track(0).count(), 2);
    let last = Frames::new(stream, Some("5.4"), None).unwrap().next().unwrap().unwrap();
    let expected = desk.ffmpeg("-i long.mkv -ss 5.4 -pix_fmt rgb24 -f rawvideo -");
    assert!(*last.picture.to_rgb().unwrap().as_raw() == expected);
}
