//! The closed loop, the choice of encoder, and key frames that are shared.

use image::{Rgb, RgbImage};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::video::{Effort, Standard};

use crate::support::*;

#[test]
fn the_limit_holds_for_a_reader_with_every_encoder_where_the_codec_alone_would_pass_it() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut sparkling = street(1, 12);
    for frame in &mut sparkling {
        for _ in 0..40 {
            let (left, top, colour) =
                (random.random_range(0..152), random.random_range(0..88), random.random());
            image::imageops::replace(frame, &RgbImage::from_pixel(7, 7, Rgb(colour)), left, top);
        }
    }
    for (codec, effort, limit) in [
        (Standard::H264, Effort::Low, 24),
        (Standard::H264, Effort::High, 7),
        (Standard::Hevc, Effort::Normal, 24),
        (Standard::Av1, Effort::Normal, 24),
    ] {
        let desk = Desk::new();
        let mut options = desk.options();
        options.codec = codec;
        options.effort = effort;
        options.crf = 51;
        options.rule.block_limit = Some(limit);
        let reported = desk.write(&sparkling, &options).worst_error["block mean"];
        let worst = worst_change(&sparkling, &desk.pictures("camera"));
        assert!(worst <= limit.into(), "{codec:?} is {worst} off");
        assert_close(&[reported], &[worst], 0.01);
    }
}

#[test]
fn a_link_at_the_edge_of_the_limit_does_not_pass_it_by_the_codecs_error() {
    for colour in [[100, 100, 100], [37, 201, 90], [180, 31, 143]] {
        let frames = [0, 21, 22, 23, 24].map(|step| flat(colour.map(|level| level + step)));
        let desk = Desk::new();
        assert!(desk.write(&frames, &desk.options()).linked > 0);
        assert!(worst_change(&frames, &desk.pictures("camera")) <= 24.0, "{colour:?}");
    }
}

#[test]
fn a_codec_needs_a_preset_and_says_what_it_cannot_code() {
    let desk = Desk::new();
    desk.ffmpeg("-f lavfi -i testsrc=s=48x32:d=1 -qp 0 small.mp4");
    desk.refuses("ingest store small.mp4 --codec hevc", 2, &["--preset"]);
    desk.refuses("ingest store small.mp4 --codec vp9", 2, &["h264, hevc or av1"]);
    desk.refuses("ingest store small.mp4 --codec AV1 --preset guarded", 2, &["48x32", "--codec h264"]);
}

#[test]
fn a_later_recording_of_a_scene_is_coded_from_its_stored_key_frame() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let tiles = RgbImage::from_fn(80, 48, |_, _| Rgb([random.random_range(40..200); 3]));
    let frame = |number: u32| {
        let is_lamp = |x: u32, y: u32| x.abs_diff(20 + 7 * number) < 6 && y.abs_diff(90) < 6;
        RgbImage::from_fn(320, 192, |x, y| if is_lamp(x, y) { Rgb([255; 3]) } else { tiles[(x / 4, y / 4)] })
    };
    let (desk, frames) = (Desk::new(), Vec::from_iter((0..36).map(frame)));
    let bytes = Vec::from_iter(frames.chunks(2).map(|pair| desk.write(pair, &desk.options()).bytes_stored));
    let is_new_key = |bytes: &u64| *bytes > 2_000;
    assert_eq!(Vec::from_iter((0..18).filter(|write| is_new_key(&bytes[*write]))), [0, 16], "{bytes:?}");
    let pictures = desk.pictures("camera");
    assert!(worst_change(&frames, &pictures) <= 24.0);

    desk.run("export store --stream camera --from 0.4 --to 0.6 -o range");
    assert!(image::open(desk.path("range/000005.png")).unwrap().into_rgb8() == pictures[5]);
    desk.run("prune store --max-size 9kB --discard unreplicated");
    let left = desk.pictures("camera");
    assert!(left.len() < 36 && left.len() > 4 && pictures.ends_with(&left), "{}", left.len());
}

#[test]
fn playback_never_goes_back_while_the_camera_moves() {
    let Some((dashcam, _)) = ripplestream_testing::data("dashcam").zip(ripplestream_testing::detector())
    else {
        return;
    };
    let desk = Desk::new();
    desk.link("road.mp4", &dashcam.join("solidWhiteRight.mp4"));
    desk.run("ingest store road.mp4 --preset semantic --effort low");
    let frames = desk.read("road").into_iter();
    let shown =
        Vec::from_iter(frames.map(|frame| frame.representative.map_or(frame.number, |(_, number)| number)));
    assert!(
        shown.is_sorted() && shown.windows(2).filter(|pair| pair[0] == pair[1]).count() > 100,
        "{shown:?}"
    );
}
