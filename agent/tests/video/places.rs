//! A second trip, under the preset `places`.

use std::fs;
use std::ops::Range;

use image::ImageFormat;
use ripplestream_testing::{data, detector};

use crate::onnx::zoo_model;
use crate::support::*;

fn desk() -> Option<Desk> {
    let (desk, routes) = (Desk::with_models(), detector().and(data("routes"))?);
    desk.link("walks", &routes.join("gardens-point"));
    desk.link("corridor", &routes.join("corridor-loop/samples"));
    Some(desk)
}

/// Makes a folder of some frames of the walk by `day` or by `night`.
fn walk(desk: &Desk, light: &str, frames: impl IntoIterator<Item = usize>) {
    fs::create_dir(desk.path(light)).unwrap();
    for (number, frame) in frames.into_iter().enumerate() {
        desk.link(
            &format!("{light}/{number}.jpg"),
            &desk.path(&format!("walks/{light}_right/Image{frame:03}.jpg")),
        );
    }
}

/// For each frame of a stream, the number of the day's frame that it shows.
fn links_to_day(desk: &Desk, stream: &str) -> Vec<Option<usize>> {
    let link = |(stream, number): (String, u64)| (stream == "day").then_some(number as usize);
    desk.read(stream).into_iter().map(|frame| frame.representative.and_then(link)).collect()
}

#[test]
fn the_night_links_to_the_day_at_an_uneven_pace_and_no_other_route_does() {
    let Some(desk) = desk() else { return };
    let slow = (20..40).flat_map(|frame| [frame, frame]);
    let frames = Vec::from_iter((0..20).chain(slow).chain((40..90).step_by(2)));
    walk(&desk, "day", 0..100);
    walk(&desk, "night", frames.iter().copied());
    assert_eq!(desk.run("ingest store day --preset places")["linked"], 0);
    let summary = desk.run("ingest store night --preset places --share-with day");
    let links = Vec::from_iter(
        frames.iter().zip(links_to_day(&desk, "night")).filter_map(|(own, link)| Some((own, link?))),
    );
    assert!(
        4 * links.len() >= 3 * frames.len() && links.iter().all(|(own, link)| own.abs_diff(*link) <= 3),
        "{links:?}"
    );
    assert!(
        summary["recoverable"] == false && number(&summary["worst_error"]["block mean"]) > 100.0,
        "{summary}"
    );

    desk.run("ingest store corridor --include ?.jpg --include [12]?.jpg --preset places --share-with day");
    assert_eq!(links_to_day(&desk, "corridor"), [None; 29]);
}

/// Twenty frames of each walk, of which the day's are stored.
fn short_walks() -> Option<Desk> {
    const FRAMES: Range<usize> = 30..50;
    let desk = desk()?;
    ["day", "night"].into_iter().for_each(|light| walk(&desk, light, FRAMES));
    desk.run("ingest store day");
    Some(desk)
}

#[test]
fn a_linked_frame_comes_back_in_its_own_size_and_format_even_once_the_first_trip_is_removed() {
    let Some(desk) = short_walks() else { return };
    desk.ffmpeg("-i night/%d.jpg -s 320x200 -pix_fmt yuv420p clip.mp4");
    fs::create_dir(desk.path("small")).unwrap();
    desk.ffmpeg("-i night/%d.jpg -s 301x170 small/%d.png");
    for input in ["clip.mp4", "small"] {
        let summary =
            desk.run(&format!("ingest store {input} --preset places --share-with day --keep-exact"));
        assert!(summary["linked"].as_u64() >= Some(15), "{summary}");
        // What is reported is what a reader gets.
        let stream = input.trim_end_matches(".mp4");
        desk.run(&format!("export store --stream {stream} --exact -o exact-{stream}"));
        let files = desk
            .manifest(&format!("exact-{stream}"))
            .into_iter()
            .map(|row| format!("exact-{stream}/{}", row["file"]));
        let originals = Vec::from_iter(files.map(|file| image::open(desk.path(&file)).unwrap().into_rgb8()));
        let worst = worst_change(&originals, &desk.pictures(stream));
        assert_close(&[number(&summary["worst_error"]["block mean"])], &[worst], 0.01);
    }
    assert_eq!(desk.exported("store --stream small"), desk.files("small"));
    desk.run("report store -o report.html");

    desk.run("remove store --stream day");
    desk.run("verify store");
    desk.run("export store --stream small -o out");
    for (_, file) in desk.files("out").iter().filter(|(name, _)| !name.ends_with("manifest.csv")) {
        let image = image::load_from_memory_with_format(file, ImageFormat::Png).unwrap();
        assert_eq!((image.width(), image.height()), (301, 170));
    }
    desk.run("export store --stream clip -o out.mp4");
    assert_eq!(Vec::from_iter(desk.play("out.mp4").iter().map(|frame| frame.dimensions())), [(320, 200); 20]);
}

#[test]
fn the_checks_that_are_named_hold_across_trips_too() {
    let Some(desk) = short_walks() else { return };
    fs::write(desk.path("zoo.onnx"), zoo_model("")).unwrap();
    let linked = |stream: &str, flags: &str| {
        desk.run(&format!("ingest store night --stream {stream} --preset places --share-with day --detector zoo.onnx {flags}"));
        links_to_day(&desk, stream).into_iter().flatten().count()
    };
    // This model sees a faint person in every frame, and never a dog.
    assert!(linked("dogs", "--always-keep dog --classes dog") >= 15);
    assert_eq!(linked("people", "--always-keep person --score 0.1"), 0);
    assert_eq!(linked("limited", "--block-limit 60"), 0);
}
