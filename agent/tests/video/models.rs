//! Models of the user's own, the default one's download, and how seldom they run.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use image::{Rgb, RgbImage};
use ripplestream::video::{
    self, Annotation, Answer, Detect, Detector, Embedder, Object, Options, Picture, Preset,
};
use ripplestream_testing::{data, detector};

use crate::onnx::{channel_means, giving};
use crate::support::*;

/// It sees nothing, and counts how often it has looked.
struct Blind(Arc<AtomicUsize>, Vec<String>);

impl Detect for Blind {
    fn fingerprint(&self) -> String {
        "blind".into()
    }

    fn classes(&self) -> &[String] {
        &self.1
    }

    fn detect(&self, _: &RgbImage, _: f32) -> Answer<Vec<Object>> {
        self.0.fetch_add(1, Relaxed);
        Ok(Vec::new())
    }
}

/// The links under `semantic`, and how often the detector ran.
fn looks(frames: &[RgbImage], always_keep: &[&str]) -> (Vec<u64>, usize) {
    let (mut options, runs) = (Options::default(), Arc::new(AtomicUsize::new(0)));
    options.rule.preset = Preset::Semantic;
    options.rule.always_keep = always_keep.iter().map(ToString::to_string).collect();
    options.plugins.detector = Some(Detector::of(Blind(runs.clone(), vec!["fox".into()])));
    (links(frames, &options), runs.load(Relaxed))
}

#[test]
fn the_detector_runs_only_where_a_link_rests_on_it() {
    let stripes = |across, down| {
        RgbImage::from_fn(96, 96, |x, y| Rgb([((x * across + y * down) / 8 % 2 * 200) as u8; 3]))
    };
    let scenes = [stripes(1, 0), stripes(0, 1), stripes(1, 1)];
    assert_eq!(looks(&scenes, &[]), (vec![0, 1, 2], 0));
    assert_eq!(looks(&vec![stripes(1, 0); 5], &[]), (vec![0; 5], 0));
    assert_eq!(looks(&vec![stripes(1, 0); 5], &["Fox"]), (vec![0; 5], 5));
    // A scene that returns is looked at, and so is its representative after all.
    assert_eq!(looks(&[&scenes[..], &scenes[..1]].concat(), &[]), (vec![0, 1, 2, 0], 2));
}

#[test]
fn a_box_that_has_moved_away_keeps_its_frame() {
    let links_at = |box_overlap| {
        let mut options = Options::default();
        (options.rule.preset, options.rule.box_overlap) = (Preset::Semantic, box_overlap);
        let annotations = [0.0, 0.05, 0.5].into_iter().map(|left| {
            let mut annotation = Annotation::default();
            let bounds = Some([left, 0.0, left + 0.2, 0.2]);
            annotation.objects = Some(vec![Object { label: "car".into(), score: 1.0, bounds }]);
            Ok(annotation)
        });
        video::dedup(footage(&vec![flat([0; 3]); 3]).annotated(annotations), &options, &()).unwrap().links
    };
    assert_eq!([None, Some(0.3), Some(0.9)].map(links_at), [[0, 0, 0], [0, 0, 2], [0, 1, 2]]);
}

#[test]
fn each_layout_of_yolo_gives_boxes_in_shares_of_the_frame() {
    let Some(_) = detector() else { return };
    // A hen from (16, 24) to (48, 40) of a 64x64 input, a weaker box on it, and a faint fox.
    let v8 = [
        [32.0, 33.0, 10.0],
        [32.0, 32.0, 30.0],
        [32.0, 32.0, 4.0],
        [16.0, 16.0, 4.0],
        [0.1, 0.0, 0.2],
        [0.9, 0.8, 0.0],
    ];
    let v5 = [
        [32.0, 32.0, 32.0, 16.0, 0.9, 0.1, 1.0],
        [33.0, 32.0, 32.0, 16.0, 0.8, 0.0, 1.0],
        [9.0, 30.0, 4.0, 4.0, 0.2, 1.0, 0.0],
    ];
    let v10 = [[16.0, 24.0, 48.0, 40.0, 0.9, 1.0], [8.0, 28.0, 12.0, 32.0, 0.2, 0.0]];
    for (output, model) in [
        ("yolov8", giving(&[1, 6, 3], v8.as_flattened())),
        ("YOLOv5", giving(&[1, 3, 7], v5.as_flattened())),
        ("yolov10", giving(&[1, 2, 6], v10.as_flattened())),
    ] {
        let desk = Desk::new();
        fs::write(desk.path("farm.onnx"), model).unwrap();
        fs::write(
            desk.path("farm.toml"),
            format!("output = {output:?}\nsize = [64, 64]\nclasses = ['fox', 'hen']"),
        )
        .unwrap();
        // A picture of 2:1 lies between bars of 16 pixels.
        let found = Detector::new(Some(desk.path("farm.toml")))
            .detect(&Picture::of_image(RgbImage::new(200, 100)), 0.5);
        assert_eq!(
            found.unwrap(),
            [Object { label: "hen".into(), score: 0.9, bounds: Some([0.25, 0.25, 0.75, 0.75]) }]
        );

        (0..2).for_each(|number| desk.save(&format!("in/{number}.png"), &flat([0; 3])));
        assert_eq!(desk.run("ingest store in --detector farm.toml --always-keep hen")["linked"], 0);
        desk.refuses(
            "ingest store in --again --detector farm.toml --always-keep person",
            2,
            &["person", "fox, hen"],
        );
    }
}

#[test]
fn a_picture_that_the_ingest_did_not_examine_is_shown_to_the_same_model_later() {
    let Some(_) = detector() else { return };
    let desk = Desk::new();
    fs::write(desk.path("farm.onnx"), giving(&[1, 1, 6], &[0.0, 0.0, 9.0, 9.0, 0.9, 0.0])).unwrap();
    fs::write(desk.path("farm.toml"), "output = 'yolov10'\nclasses = ['hen']").unwrap();
    desk.save("in.png", &flat([0; 3]));
    desk.run("ingest store in.png --preset semantic --detector farm.toml");
    desk.run("export store --stream in --representatives -o set");
    assert_eq!(desk.manifest("set")[0]["objects"], "hen");
    assert_eq!(desk.run("find store hen")["events"][0]["frames"], 1);
}

#[test]
fn an_embedding_model_gets_the_input_that_its_description_says_and_can_replace_gist() {
    let Some(_) = detector() else { return };
    let desk = Desk::new();
    fs::write(desk.path("colour.onnx"), channel_means()).unwrap();
    let embed = |keys: &str| {
        fs::write(desk.path("own.toml"), format!("model = 'colour.onnx'\noutput = 'embedding'\n{keys}"))
            .unwrap();
        let embedder = Embedder::new(Some(desk.path("own.toml")));
        let content = embedder.embed(&flat([204, 153, 0])).unwrap().content;
        (Vec::from_iter(content.into_iter().map(f64::from)), embedder.prepare(&()).unwrap())
    };
    let (turned, other) = embed("bgr = true\nwhite = 255\nmean = [-3, 153, 200]\nstd = [1, 1, 1]");
    let (plain, fingerprint) = embed("");
    assert_close(&[plain, turned].concat(), &[0.8, 0.6, 0.0, 0.6, 0.0, 0.8], 1e-3);
    assert_ne!(fingerprint, other);

    for (number, colour) in [[200, 0, 0], [0, 200, 0], [100, 0, 0]].into_iter().enumerate() {
        desk.save(&format!("in/{number}.png"), &flat(colour));
    }
    desk.run("ingest store in --block-limit 255 --threshold 0.1 --embedder own.toml");
    assert_eq!(
        Vec::from_iter(desk.read("in").iter().map(|frame| frame.representative.is_some())),
        [false, false, true]
    );
}

#[test]
fn a_wrong_description_is_refused_with_its_cause() {
    let Some(_) = detector() else { return };
    let desk = Desk::new();
    desk.save("0.png", &flat([0; 3]));
    fs::write(desk.path("own.onnx"), giving(&[1, 6, 1], &[0.0; 6])).unwrap();
    for (keys, status, words) in [
        ("", 2, ["own.toml", "yolov8"]),
        ("output = 'yolo'", 2, ["line 1", "yolov5"]),
        ("output = 'yolov8'\nstd = [0, 1, 1]", 2, ["line 2", "std"]),
        ("output = 'yolov8'\nclases = ['a']", 2, ["clases", "classes"]),
        ("output = 'yolov8'\nsize = [0, 9]", 1, ["own.toml", "from 1 to 4096"]),
        ("output = 'yolov8'", 1, ["84 numbers", "`classes`"]),
        ("output = 'embedding'", 1, ["own.toml", "no detector"]),
        ("output = 'ssd'\nmodel = 'absent.onnx'", 1, ["absent.onnx", "cannot be read"]),
    ] {
        fs::write(desk.path("own.toml"), keys).unwrap();
        desk.refuses("ingest store 0.png --preset semantic --detector own.toml", status, &words);
    }
    desk.refuses("duplicates 0.png --embedder own.onnx", 1, &["own.onnx", ".toml"]);
    desk.refuses("ingest store 0.png --embedder gist", 2, &["--embedder", "places"]);
}

#[test]
fn dinov2_is_downloaded_from_its_publisher_once_or_read_from_a_folder() {
    let Some(routes) = data("routes") else { return };
    let desk = Desk::new();
    desk.link("0.jpg", &routes.join("gardens-point/day_right/Image000.jpg"));
    assert!(notices(&desk.run("duplicates 0.jpg")).contains("downloading DINOv2-small (88 MB)"));
    assert_eq!(notices(&desk.run("duplicates 0.jpg")), "");

    fs::rename(desk.path("cache/models/dinov2-small"), desk.path("weights")).unwrap();
    let image = RgbImage::from_fn(224, 126, |x, y| Rgb([x as u8, 2 * y as u8, (x * y) as u8]));
    let embedding = Embedder::new(Some(desk.path("weights"))).embed(&image).unwrap();
    // The class token of `transformers`' own Dinov2Model, at unit length.
    let expected = [-0.092_336, 0.025_385, -0.037_723, -0.007_652];
    assert_close(&Vec::from_iter(embedding.content[..4].iter().map(|&value| value.into())), &expected, 1e-4);
    assert_eq!(embedding.layout.len(), 12 * 384);

    fs::write(desk.path("weights/model.safetensors"), "other weights").unwrap();
    desk.refuses("duplicates 0.jpg --embedder weights", 1, &["model.safetensors", "SHA-256"]);
}
