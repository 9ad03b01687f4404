//! What a preset leaves of the originals, and what the store says about that.

use std::fs;

use image::{ImageBuffer, Luma, Rgba, RgbaImage};

use crate::support::*;

#[test]
fn a_movie_with_two_cameras_subtitles_a_timecode_and_tags_is_recovered_only_if_it_is_all_there() {
    let desk = Desk::new();
    fs::write(desk.path("gps.srt"), "1\n00:00:00,000 --> 00:00:02,000\n52.37N 4.89E\n").unwrap();
    let tracks = "-f lavfi -i testsrc2=s=64x48:r=10:d=3 -i gps.srt -map 0 -map 1 -map 2 -c:s mov_text";
    let tags = "-timecode 10:00:00:00 -metadata title=Journey";
    desk.clip(&street(1, 30), &format!("{tracks} {tags} -preset ultrafast -crf 5 drive.mov"));
    let expected = [("drive.mov".into(), desk.bytes("drive.mov"))].into();

    assert_eq!(notices(&desk.run("ingest store drive.mov --stream plain")), "");
    assert!(desk.exported("store --stream plain") == expected);

    let kept = desk.run("ingest edge drive.mov --preset guarded --keep-exact");
    assert!(
        number(&kept["linked"]) > 0.0 && kept["recoverable"] == true && notices(&kept).is_empty(),
        "{kept}"
    );
    assert!(number(&kept["bytes_exact"]) <= 1.01 * desk.bytes("drive.mov").len() as f64, "{kept}");
    desk.run("push edge core");
    assert_eq!(desk.run("stats core")["recoverable"], false);
    desk.refuses(
        "export core --stream drive --files -o early",
        1,
        &["drive.mov", "not here", "push --exact"],
    );
    desk.run("push edge core --exact");
    assert!(
        desk.run("stats core")["recoverable"] == true && desk.exported("core --stream drive") == expected
    );

    // Every picture of the first camera is kept here, and the file is still gone.
    let lossy = desk.run("ingest lossy drive.mov --block-limit 0 --crf 0");
    assert!(
        ["(video)", "(subtitle)", "(data)"].iter().all(|track| notices(&lossy).contains(track)),
        "{lossy}"
    );
    assert!(lossy["recoverable"] == false && desk.run("stats lossy")["recoverable"] == false);
    desk.refuses("export lossy --stream drive --files -o gone", 1, &["drive.mov", "--keep-exact"]);
    assert!(!desk.path("early").exists() && !desk.path("gone").exists());
    assert!(notices(&desk.run("ingest lossy drive.mov")).contains("lacks the originals"));
}

#[test]
fn a_time_range_moves_the_files_that_it_covers_and_only_the_frames_of_others() {
    let desk = Desk::new();
    for (name, seed, frames) in [("a.mp4", 1, 30), ("b.mp4", 2, 300)] {
        desk.clip(&street(seed, frames), &format!("-preset ultrafast -crf 10 -g 60 {name}"));
    }
    desk.run("ingest edge a.mp4 b.mp4 --stream door --preset guarded --keep-exact");
    desk.run("push edge core --exact --to 5");
    assert!(desk.exported("core --stream door --to 3") == [("a.mp4".into(), desk.bytes("a.mp4"))].into());
    assert_eq!(desk.run("export core --stream door --exact --from 4 --to 5 -o frames")["items"], 10);
    desk.refuses(
        "export core --stream door --files --to 5 -o both",
        1,
        &["b.mp4, at seconds 3 to 33", "not here"],
    );
    desk.run("push edge core --exact --from 3 --to 33");
    assert!(
        desk.exported("core --stream door").into_values().eq(["a.mp4", "b.mp4"].map(|it| desk.bytes(it)))
    );
}

#[test]
fn a_folder_under_a_preset_comes_back_only_with_keep_exact() {
    let desk = Desk::new();
    (0..2).for_each(|number| desk.save(&format!("in/{number}.png"), &flat([number; 3])));
    fs::write(desk.path("in/timestamps.txt"), "2026-03-01 08:00:00\n2026-03-01 08:00:01\n").unwrap();
    assert_eq!(desk.run("ingest store in --preset guarded --keep-exact")["linked"], 1);
    assert!(desk.exported("store --stream in") == desk.files("in"));
    desk.run("ingest store in --preset guarded --stream lossy");
    desk.refuses("export store --stream lossy --files -o gone", 1, &["--keep-exact"]);
}

#[test]
fn a_preset_checks_depth_and_transparency_in_their_own_levels() {
    let desk = Desk::new();
    ["depth", "alpha"].iter().for_each(|folder| fs::create_dir(desk.path(folder)).unwrap());
    for (number, (level, alpha)) in [(1000u16, 255), (1010, 245), (1060, 100)].into_iter().enumerate() {
        let name = |folder| desk.path(&format!("{folder}/{number}.png"));
        ImageBuffer::from_pixel(9, 9, Luma([level])).save(name("depth")).unwrap();
        RgbaImage::from_pixel(9, 9, Rgba([4, 4, 4, alpha])).save(name("alpha")).unwrap();
    }
    // These look the same in 8-bit RGB.
    ImageBuffer::from_pixel(9, 9, Luma([4u8])).save(desk.path("depth/3.png")).unwrap();
    ImageBuffer::from_pixel(9, 9, Luma([4u8])).save(desk.path("alpha/3.png")).unwrap();
    fs::write(desk.path("seen.jsonl"), "{\"objects\": []}\n".repeat(4)).unwrap();
    for (folder, preset) in
        [("depth", "guarded"), ("alpha", "guarded"), ("depth", "semantic"), ("alpha", "semantic")]
    {
        desk.run(&format!(
            "ingest store {folder} --stream {folder}-{preset} --preset {preset} --annotations seen.jsonl"
        ));
        let frames = desk.read(&format!("{folder}-{preset}"));
        assert!(frames.iter().map(|frame| frame.representative.is_some()).eq([false, true, false, false]));
    }

    desk.ffmpeg(
        "-f lavfi -i color=gray:s=64x48:d=1,noise=alls=9:allf=t -pix_fmt gray16le -c:v ffv1 thermal.mkv",
    );
    let summary = desk.run("ingest store thermal.mkv --preset guarded");
    assert!(summary["linked"] == 0 && summary["recoverable"] == true, "{summary}");
}

#[test]
fn a_store_of_the_first_format_has_its_images_and_not_its_video_files() {
    let desk = Desk::new();
    let frozen = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen/format-1/store");
    assert!(desk.command("cp", "-r").args([frozen, "store"]).status().unwrap().success());
    let is_recoverable = |name: &str| {
        let stats = desk.run("stats store");
        stats["streams"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["recoverable"]
            == true
    };
    assert_eq!(["images", "coded", "clip"].map(is_recoverable), [true, true, false]);
    assert_eq!(desk.exported("store --stream images").len(), 10);

    desk.clip(&street(1, 3), "-preset ultrafast new.mp4");
    assert_eq!(desk.run("ingest store new.mp4 --stream clip")["recoverable"], true);
    assert!(!is_recoverable("clip"));
    desk.refuses("export store --stream clip --files -o all", 1, &["an earlier release"]);
    assert!(desk.exported("store --stream clip --from 0.5").into_values().eq([desk.bytes("new.mp4")]));
}
