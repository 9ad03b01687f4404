//! Searching footage.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use image::{Rgb, RgbImage};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::video::{Answer, Embed, Embedder, Embedding, Options, Picture};
use ripplestream::{Like, SearchOptions, Store};
use ripplestream_testing::{data, detector};
use serde_json::{Value, json};

use crate::onnx::zoo_model;
use crate::support::*;

/// Its embedding is the colours of a frame's four blocks. It counts its calls.
struct Corners(Arc<AtomicUsize>);

fn corners(image: &RgbImage) -> Vec<f32> {
    (0..4)
        .flat_map(|block| image[(block % 2 * 8, block / 2 * 8)].0)
        .map(|level| f32::from(level) - 128.0)
        .collect()
}

impl Embed for Corners {
    fn fingerprint(&self) -> String {
        "corners".into()
    }

    fn embed(&self, image: &RgbImage) -> Answer<Embedding> {
        self.0.fetch_add(1, Relaxed);
        Ok(Embedding { content: corners(image), layout: Vec::new() })
    }
}

fn distance(a: &RgbImage, b: &RgbImage) -> f64 {
    let product = |a, b| corners(a).iter().zip(corners(b)).map(|(a, b)| f64::from(a * b)).sum::<f64>();
    (2.0 - 2.0 * product(a, b) / (product(a, a) * product(b, b)).sqrt()).max(0.0).sqrt()
}

#[test]
fn an_index_gives_the_nearest_frames_grows_with_appends_and_mends_itself() {
    let (desk, calls, mut rng) = (Desk::new(), Arc::new(AtomicUsize::new(0)), ChaCha8Rng::seed_from_u64(1));
    let frames = Vec::from_iter((0..2600).map(|_| {
        let colours: [[u8; 3]; 4] = rng.random();
        RgbImage::from_fn(16, 16, |x, y| Rgb(colours[(y / 8 * 2 + x / 8) as usize]))
    }));
    let mut options = SearchOptions::default();
    options.video.plugins.embedder = Some(Embedder::of(Corners(calls.clone())));
    options.video.cache = Some(desk.path("cache"));
    let store = || Store::open(desk.path("store")).unwrap();
    let nearest = |frame: usize, options: &SearchOptions| {
        let like = Like::Image(Picture::of_image(frames[frame].clone()).to_file().unwrap().to_vec());
        ripplestream::similar(&store(), "cam*", &like, options, &()).unwrap().matches
    };

    for (written, new) in [(0, 300), (300, 2000), (2300, 300)] {
        desk.write(&frames[written..written + new], &Options::default());
        for embedded in [new + 1, 1] {
            let found = nearest(written + 7, &options);
            assert_eq!(
                (found[0].offset, found[0].distance, calls.swap(0, Relaxed)),
                (written as u64 + 7, 0.0, embedded)
            );
        }
    }
    options.video.exhaustive = true;
    let mut all = Vec::from_iter(frames.iter().map(|other| distance(&frames[9], other)));
    all.sort_by(f64::total_cmp);
    assert_close(&Vec::from_iter(nearest(9, &options).iter().map(|it| it.distance)), &all[..5], 1e-3);

    let (name, mut index) = desk
        .files("cache")
        .into_iter()
        .find(|(name, _)| name.extension().is_some_and(|it| it == "index"))
        .unwrap();
    let (before, middle) = (nearest(9, &options), index.len() / 2);
    index[middle] ^= 1;
    fs::write(desk.path("cache").join(name), index).unwrap();
    assert_eq!(nearest(9, &options), before);

    for odd in ripplestream::unusual(&store(), "camera", 1, &options, &()).unwrap().matches {
        let others = frames.iter().enumerate().filter(|(number, _)| *number as u64 != odd.offset);
        let least =
            others.map(|(_, other)| distance(&frames[odd.offset as usize], other)).fold(2.0, f64::min);
        assert_close(&[odd.distance], &[least], 1e-3);
    }
    desk.run("remove store --stream camera");
    assert!(desk.files("cache").is_empty());
}

#[test]
fn a_photograph_finds_its_place_and_a_stranger_is_the_most_unusual() {
    let Some(routes) = detector().and(data("routes")) else { return };
    let desk = Desk::with_models();
    desk.link("routes", &routes);
    fs::create_dir(desk.path("walk")).unwrap();
    for number in 0..24 {
        let own = format!("routes/gardens-point/day_right/Image{:03}.jpg", number / 4 * 30 + number % 4);
        let file = if number == 13 { "routes/corridor-loop/samples/5.jpg".into() } else { own };
        desk.link(&format!("walk/{number}.jpg"), &desk.path(&file));
    }
    fs::write(desk.path("table.csv"), "value\n1\n2\n").unwrap();
    desk.run("ingest store walk table.csv --fps 2");
    let found = desk.run("similar store --like routes/gardens-point/day_right/Image064.jpg --k 2");
    let offset = found["matches"][0]["offset"].as_u64().unwrap();
    assert!((8..12).contains(&offset) && found["matches"][0]["time"] == offset as f64 / 2.0, "{found}");
    assert_eq!(desk.run("unusual store --stream walk --window 1")["matches"][0]["offset"], 13);
    desk.refuses("similar store --stream walk --like 1,2", 2, &["image"]);
    desk.refuses("similar store --stream table --like walk/0.jpg", 1, &["0.jpg"]);
}

fn ranges(found: &Value) -> Value {
    found["events"].as_array().unwrap().iter().map(|it| json!([it["start"], it["stop"]])).collect()
}

#[test]
fn motion_is_found_through_noise_a_codec_and_a_masked_clock() {
    let (desk, mut rng) = (Desk::new(), ChaCha8Rng::seed_from_u64(2));
    let yard = street(1, 1).remove(0);
    let frames = Vec::from_iter((0..300i64).map(|number| {
        let mut frame = yard.clone();
        let left = 10 + 4 * (number.clamp(49, 59) - 49) + 4 * (number.clamp(234, 244) - 234);
        image::imageops::replace(&mut frame, &RgbImage::from_pixel(8, 16, Rgb([250, 250, 30])), left, 60);
        image::imageops::replace(
            &mut frame,
            &RgbImage::from_pixel(16, 8, Rgb([(number * 90) as u8; 3])),
            0,
            0,
        );
        frame.iter_mut().for_each(|level| *level = level.saturating_add_signed(rng.random_range(-6..=6)));
        frame
    }));
    desk.clip(&frames, "-g 30 -pix_fmt yuv420p yard.mp4");
    desk.run("ingest store yard.mp4");
    let find = |flags: &str| ranges(&desk.run(&format!("find store motion {flags}")));
    for _ in ["computed", "cached"] {
        assert_eq!(find("--mask 0,0,24,16"), json!([[5.0, 6.0], [23.5, 24.5]]));
    }
    assert_eq!(find("--mask 0,0,24,16 --gap 20s"), json!([[5.0, 24.5]]));
    assert_eq!(find("--mask 0,0,24,16 --from 10"), json!([[23.5, 24.5]]));
    assert_eq!(find(""), json!([[0.1, 30.0]]));
}

#[test]
fn a_class_is_found_among_stored_objects_or_else_by_the_detector() {
    let Some(_) = detector() else { return };
    let desk = Desk::new();
    fs::write(desk.path("zoo.onnx"), zoo_model("")).unwrap();
    let reds = [0, 200, 220, 0, 0, 0, 140];
    reds.iter()
        .enumerate()
        .for_each(|(number, &red)| desk.save(&format!("in/{number}.png"), &flat([red, number as u8, 0])));
    let line = |red| {
        format!(
            "{}\n",
            json!({ "objects": if red == 0 { json!([]) } else { json!([{ "label": "fox", "score": 1 }]) } })
        )
    };
    fs::write(desk.path("own.jsonl"), reds.map(line).concat()).unwrap();
    desk.run("ingest store in --fps 1");
    desk.run("ingest store in --fps 1 --stream told --annotations own.jsonl");

    let find = |arguments: &str| ranges(&desk.run(&format!("find store {arguments}")));
    let expected = json!([[1.0, 3.0], [6.0, 7.0]]);
    assert_eq!(find("--stream told Fox"), expected);
    assert_eq!(find("--stream in car,person --detector zoo.onnx"), expected);
    assert_eq!(find("--stream in person --detector zoo.onnx --score 0.7"), json!([[1.0, 3.0]]));
    desk.refuses("find store --stream in people --detector zoo.onnx", 2, &["people", "person"]);
}
