//! What is stored, what it costs, and what later footage links to.

use std::fs;

use image::RgbImage;

use crate::support::*;

fn assert_never_worse(desk: &Desk, file: &str, summary: &serde_json::Value) {
    let (source, stored) = (desk.bytes(file).len() as f64, number(&summary["bytes_stored"]));
    assert!(stored <= 1.01 * source + 4096.0, "{file} has {source} bytes, and takes {stored}");
}

#[test]
fn a_source_that_is_cheaper_is_kept_exactly_and_reports_no_links() {
    let desk = Desk::new();
    let frames = street(1, 520);
    for (file, codec) in [
        ("closed.mp4", "-crf 38 -g 100"),
        ("open.mp4", "-crf 38 -g 50 -x264-params open-gop=1"),
        ("refresh.ts", "-c:v libx264 -crf 38 -g 50 -x264-params intra-refresh=1"),
        ("open.mkv", "-c:v libx265 -preset ultrafast -crf 38 -g 50 -x265-params log-level=none"),
        ("bframes.avi", "-c:v mpeg4 -q:v 31 -bf 2 -g 50"),
        ("raw.h264", "-crf 38 -g 100"),
    ] {
        desk.clip(&frames, &format!("-pix_fmt yuv420p {codec} {file}"));
        let summary = desk.run(&format!("ingest store {file} --stream {file} --crf 0 --block-limit 1"));
        assert_never_worse(&desk, file, &summary);
        assert!(summary["linked"] == 0 && summary["recoverable"] == true, "{file}: {summary}");
        assert_eq!(notices(&summary), "");
        assert!(desk.pictures(file) == desk.play(file), "{file}");
        let times: Vec<i64> = desk.read(file).iter().map(|frame| frame.time).collect();
        assert!(times.iter().copied().eq((0..520).map(|number| number * 100_000_000)), "{file}: {times:?}");
    }
}

#[test]
fn an_open_gop_is_cut_without_losing_or_repeating_a_frame() {
    let desk = Desk::new();
    // Key frames here are no larger than the rest, so that sharing one between two snippets is worth it.
    desk.ffmpeg("-f lavfi -i color=gray:s=64x48:r=25:d=32,noise=alls=60:allf=t -c:v mpeg2video -q:v 8 -bf 2 -g 12 noise.mpg");
    let summary = desk.run("ingest store noise.mpg --crf 0 --block-limit 0");
    assert_never_worse(&desk, "noise.mpg", &summary);
    assert!(desk.pictures("noise") == desk.play("noise.mpg"));
    let stream = ripplestream::Store::open(desk.path("store")).unwrap().stream("noise").unwrap();
    assert!(stream.track(0).count() >= 3);
}

#[test]
fn each_snippet_takes_the_cheapest_form_and_the_summary_describes_that() {
    let desk = Desk::new();
    let busy: Vec<RgbImage> = (0..240).map(|seed| street(seed % 120, 1).remove(0)).collect();
    let encode = |frames: &[RgbImage], crf, file| {
        desk.clip(frames, &format!("-pix_fmt yuv420p -g 240 -bf 0 -crf {crf} {file}"))
    };
    encode(&busy, 40, "busy.h264");
    encode(&street(7, 240), 5, "idle.h264");
    fs::write(desk.path("both.h264"), [desk.bytes("busy.h264"), desk.bytes("idle.h264")].concat()).unwrap();

    let summary = desk.run("ingest store both.h264 --crf 15");
    let (stored, pictures, source) = (desk.read("both"), desk.pictures("both"), desk.play("both.h264"));
    assert!(pictures[..240] == source[..240]);
    let linked = stored.iter().filter(|frame| frame.representative.is_some());
    assert!(linked.clone().all(|frame| frame.number >= 240) && linked.clone().count() > 150);
    assert_eq!(summary["linked"], linked.count());
    let errors = &summary["worst_error"];
    assert_close(&[number(&errors["block mean"])], &[worst_change(&pictures, &source)], 0.01);
    assert!(
        number(&errors["block mean by links"]) <= 24.0 && number(&errors["block mean by the codec"]) > 0.0
    );
    assert_eq!(&desk.run("stats store")["worst_error"], errors);
}

#[test]
fn a_higher_crf_stores_fewer_bytes_and_reports_the_price() {
    let [fine, coarse] = [10, 35].map(|crf| {
        let desk = Desk::new();
        let mut options = desk.options();
        options.crf = crf;
        desk.write(&street(1, 60), &options)
    });
    assert!(fine.linked == coarse.linked && fine.bytes_stored > 2 * coarse.bytes_stored);
    assert!(fine.worst_error["block mean by the codec"] < coarse.worst_error["block mean by the codec"]);
}

#[test]
fn a_video_that_is_ingested_again_costs_next_to_nothing_even_without_the_cache() {
    let desk = Desk::new();
    desk.clip(
        &street(1, 300),
        "-f lavfi -i anoisesrc=d=30:seed=1 -pix_fmt yuv420p -g 50 -preset ultrafast yard.mp4",
    );
    desk.run("ingest store yard.mp4 --crf 35");
    assert!(notices(&desk.run("ingest store yard.mp4")).contains("already holds"));
    fs::remove_dir_all(desk.path("cache")).unwrap();
    let again = desk.run("ingest store yard.mp4 --crf 35 --again");
    assert!(again["linked"] == 300 && number(&again["bytes_stored"]) < 1000.0, "{again}");
    let pictures = desk.pictures("yard");
    assert!(pictures[..300] == pictures[300..]);
}

#[test]
fn a_stricter_rule_does_not_reuse_the_links_of_a_looser_one() {
    let desk = Desk::new();
    (0..3).for_each(|number| desk.save(&format!("fade/{number}.png"), &flat([10 * number; 3])));
    assert_eq!(desk.run("ingest store fade --preset guarded")["linked"], 2);
    assert_eq!(desk.run("ingest store fade --again --block-limit 5")["linked"], 1);
}

#[test]
fn a_scene_links_after_a_restart_whether_the_cache_is_there_gone_or_damaged() {
    let desk = Desk::new();
    let frames = street(1, 8);
    desk.write(&frames[..2], &desk.options());
    desk.write(&street(2, 2), &desk.options());
    assert_eq!(desk.write(&frames[2..4], &desk.options()).linked, 2);

    fs::remove_dir_all(desk.path("cache")).unwrap();
    assert_eq!(desk.write(&frames[4..6], &desk.options()).linked, 2);

    let file = fs::read_dir(desk.path("cache/dictionaries")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(&file).unwrap();
    bytes[200..].iter_mut().step_by(7).for_each(|byte| *byte ^= 0x40);
    fs::write(&file, bytes).unwrap();
    assert_eq!(desk.write(&frames[6..], &desk.options()).linked, 2);
    assert!(desk.read("camera")[4..].iter().all(|frame| frame.representative == Some(("camera".into(), 0))));
}

#[test]
fn a_quiet_scene_outlasts_a_busy_stretch_that_overflows_the_dictionary() {
    let (quiet, mut options) = (street(1, 10), Desk::new().options());
    options.memory = 150_000;
    let busy: Vec<RgbImage> = (2..62).map(|seed| street(seed, 1).remove(0)).collect();
    let links = links(&[&quiet[..], &busy, &quiet[..1], &busy[..1]].concat(), &options);
    assert_eq!(links[70..], [0, 71]);
}

#[test]
fn streams_share_representatives_only_when_asked_and_outlive_each_other() {
    let desk = Desk::new();
    for (name, frame) in ["monday", "tuesday", "wednesday"].into_iter().zip(street(1, 3)) {
        desk.save(&format!("{name}/0.png"), &frame);
    }
    desk.run("ingest store monday --preset guarded");
    assert_eq!(desk.run("ingest store tuesday --preset guarded")["linked"], 0);
    desk.refuses("ingest store wednesday --share-with sunday", 2, &["sunday"]);
    assert_eq!(desk.run("ingest store wednesday --share-with mon* --preset guarded")["linked"], 1);

    desk.run("remove store --stream monday");
    desk.run("export store --stream wednesday -o out");
    assert_eq!(desk.bytes("out/0.png"), desk.bytes("monday/0.png"));
    assert_eq!(desk.manifest("out")[0]["representative_stream"], "monday");
}

#[test]
fn only_links_to_copies_of_a_file_leave_the_originals_recoverable() {
    let desk = Desk::new();
    let speck = |x| RgbImage::from_fn(8, 8, |at, _| image::Rgb([if at == x { 9 } else { 0 }; 3]));
    for (name, x) in [("copies/0.png", 0), ("copies/1.png", 0), ("moved/0.png", 0), ("moved/1.png", 1)] {
        desk.save(name, &speck(x));
    }
    let [copies, moved] =
        ["copies", "moved"].map(|folder| desk.run(&format!("ingest store {folder} --preset guarded")));
    assert!(copies["linked"] == 1 && copies["recoverable"] == true, "{copies}");
    assert!(moved["linked"] == 1 && moved["recoverable"] == false, "{moved}");
    assert_eq!(moved["worst_error"]["block mean"], 0.0);
}

#[test]
fn large_frames_from_memory_go_in_shorter_snippets() {
    let desk = Desk::new();
    let (frames, mut options) = (vec![RgbImage::new(2048, 2048); 7], desk.options());
    options.crf = 0;
    assert_eq!(desk.write(&frames, &options).linked, 6);
    let stream = ripplestream::Store::open(desk.path("store")).unwrap().stream("camera").unwrap();
    assert_eq!(stream.track(0).count(), 2);
}
