//! The object stage and the other settings of a rule.

use std::fs;

use image::{Rgb, RgbImage};
use ripplestream::video::{self, Annotation, Object, Options, Preset};
use ripplestream_testing::detector;
use ripplestream_video::{Analyser, Detector, Frame, Matcher, Picture};
use similarity_core::Decision::{Keep, Link};

use crate::onnx::zoo_model;
use crate::support::*;

type Seen<'a> = &'a [(&'a str, f32)];

/// The links between copies of one picture in which a caller saw these objects.
fn links_of(seen: &[Seen], change: impl FnOnce(&mut video::Rule)) -> Vec<u64> {
    let mut options = Options::default();
    (options.rule.preset, options.detector) = (Preset::Semantic, Some("no such model".into()));
    change(&mut options.rule);
    let annotations = seen.iter().map(|seen| {
        let mut annotation = Annotation::default();
        let object = |&(label, score): &(&str, f32)| Object { label: label.into(), score, bounds: None };
        annotation.objects = Some(seen.iter().map(object).collect());
        Ok(annotation)
    });
    let frames = vec![flat([0; 3]); seen.len()];
    video::dedup(footage(&frames).annotated(annotations), &options, &()).unwrap().links
}

#[test]
fn a_score_that_flickers_around_the_threshold_keeps_no_frame_but_an_arrival_does() {
    let seen: &[Seen] =
        &[&[("car", 0.52)], &[("car", 0.45)], &[("car", 0.55)], &[("car", 0.5), ("dog", 0.6)], &[]];
    assert_eq!(links_of(seen, |_| ()), [0, 0, 0, 3, 4]);
    assert_eq!(links_of(seen, |rule| rule.score_margin = 0.0), [0, 1, 0, 3, 1]);
    assert_eq!(links_of(seen, |rule| rule.score = 0.9), [0; 5]);
}

#[test]
fn classes_counts_and_classes_that_always_keep_are_honoured() {
    let seen: &[Seen] = &[
        &[("car", 0.9)],
        &[("car", 0.9), ("car", 0.8)],
        &[("car", 0.9), ("person", 0.9)],
        &[("car", 0.9), ("person", 0.9)],
    ];
    assert_eq!(links_of(seen, |_| ()), [0, 0, 2, 2]);
    assert_eq!(links_of(seen, |rule| rule.match_counts = true), [0, 1, 2, 2]);
    assert_eq!(links_of(seen, |rule| rule.classes = vec!["car".into()]), [0; 4]);
    assert_eq!(links_of(seen, |rule| rule.always_keep = vec!["person".into()]), [0, 0, 2, 3]);
}

#[test]
fn a_class_matches_however_it_is_written_and_one_that_is_never_seen_is_reported() {
    let desk = Desk::new();
    (0..3).for_each(|number| desk.save(&format!("in/{number}.png"), &flat([0; 3])));
    let line = |label| format!(r#"{{"objects": [{{"label": "{label}", "score": 1}}]}}"#);
    fs::write(desk.path("own.jsonl"), utf16(&["car", " Car", "Person"].map(line).join("\r\n"))).unwrap();
    let summary = desk.run("ingest store in --annotations own.jsonl --classes cars,CAR --always-keep person");
    assert_eq!(summary["linked"], 1);
    assert_eq!(summary["notices"], serde_json::json!([r#"none of the detections is of the class "cars""#]));
}

#[test]
fn annotations_cover_the_whole_of_a_folder_that_has_grown() {
    let desk = Desk::new();
    let mut lines = String::new();
    for (number, label) in ["car", "dog", "car"].into_iter().enumerate() {
        desk.save(&format!("in/{number}.png"), &flat([0; 3]));
        lines += &format!("{{\"objects\": [{{\"label\": \"{label}\", \"score\": 1}}]}}\n");
        fs::write(desk.path("own.jsonl"), &lines).unwrap();
        let summary = desk.run("ingest store in --preset semantic --annotations own.jsonl");
        assert!(summary["items"] == 1 && summary["linked"] == u8::from(number == 2), "{summary}");
    }
}

#[test]
fn the_picture_check_can_be_added_to_semantic() {
    let desk = Desk::new();
    desk.save("in/0.png", &flat([50; 3]));
    desk.save("in/1.png", &flat([150; 3]));
    fs::write(desk.path("seen.jsonl"), "{\"objects\": []}\n".repeat(2)).unwrap();
    let semantic = "ingest store in --preset semantic --annotations seen.jsonl";
    assert_eq!(desk.run(&format!("{semantic} --stream a"))["worst_error"]["block mean"], 100.0);
    assert_eq!(desk.run(&format!("{semantic} --stream b --block-limit 60"))["linked"], 0);
}

#[test]
fn a_mask_hides_a_clock_and_nothing_beside_it() {
    let with_patch = |left: i64, level: u8| {
        let mut frame = flat([40; 3]);
        image::imageops::replace(&mut frame, &RgbImage::from_pixel(12, 8, Rgb([level; 3])), left, 3);
        frame
    };
    let (frames, mut options) =
        ([with_patch(5, 100), with_patch(5, 250), with_patch(17, 250)], Options::default());
    assert_eq!(links(&frames, &options), [0, 1, 2]);
    options.rule.masks.push("5,3,12,8".parse().unwrap());
    assert_eq!(links(&frames, &options), [0, 0, 2]);
}

#[test]
fn no_representative_stands_in_past_the_maximum_age_even_after_a_restart() {
    let (desk, frames) = (Desk::new(), vec![flat([9; 3]); 6]);
    let mut options = desk.options();
    options.rule.max_age = Some(0.3);
    desk.write(&frames, &options);
    desk.write(&frames, &options);
    let kept = desk.read("camera").into_iter().filter(|frame| frame.representative.is_none());
    assert_eq!(kept.map(|frame| frame.number).collect::<Vec<_>>(), [0, 4, 8]);
}

#[test]
fn embeddings_take_the_place_of_gist_and_the_model_and_bad_ones_are_refused() {
    let desk = Desk::new();
    (0..3).for_each(|number| desk.save(&format!("in/{number}.png"), &street(number, 1)[0]));
    let ingest = "ingest store in --again --preset semantic --detector absent.onnx --annotations own.jsonl";
    let annotate = |lines: &[&str]| {
        let lines: Vec<String> =
            lines.iter().map(|values| format!("{{\"embedding\": [{values}]}}\n")).collect();
        fs::write(desk.path("own.jsonl"), lines.concat()).unwrap();
    };
    annotate(&["1, 0", "0, 1", "50, 1"]);
    assert_eq!(desk.run(ingest)["linked"], 1);
    assert_eq!(desk.read("in")[2].representative, Some(("in".into(), 0)));
    assert_eq!(desk.run(ingest)["linked"], 3);

    for (lines, words) in [
        (&["1, 0", "0, 1"][..], ["2.png", "annotations end"]),
        (&["1", "1", "1", "1"], ["more annotations", "than frames"]),
        (&["1, 0", "1", "1, 0"], ["1.png", "has 1 values"]),
        (&["1, 0", "0, 0", "1, 0"], ["1.png", "all zeros"]),
        (&["1, 0", "1, 0", "one"], ["own.jsonl", "line 3"]),
    ] {
        annotate(lines);
        desk.refuses(ingest, 1, &words);
    }
    assert_eq!(desk.read("in").len(), 6);
}

#[test]
fn semantic_never_goes_on_without_its_detector() {
    let Some(_) = detector() else { return };
    let desk = Desk::new();
    desk.save("0.png", &flat([0; 3]));
    fs::write(desk.path("junk.onnx"), "not a model").unwrap();
    desk.refuses("ingest store 0.png --preset semantic --detector absent.onnx", 1, &["absent.onnx"]);
    desk.refuses(
        "ingest store 0.png --preset semantic --detector junk.onnx",
        1,
        &["junk.onnx", "cannot load"],
    );
    desk.refuses("ingest store 0.png --always-keep people", 2, &["people", "person"]);
}

#[test]
fn a_model_that_is_no_ssd_is_refused_with_the_cause() {
    let Some(_) = detector() else { return };
    let desk = Desk::new();
    fs::write(desk.path("other.onnx"), zoo_model("_of_something_else")).unwrap();
    (0..12).for_each(|number| desk.save(&format!("in/{number}.png"), &flat([number; 3])));
    for _ in 0..5 {
        desk.refuses(
            "ingest store in --preset semantic --detector other.onnx",
            1,
            &["other.onnx", "not an SSD"],
        );
    }
}

#[test]
fn no_link_rests_on_what_a_worker_says_of_either_frame() {
    let Some(_) = detector() else { return };
    let (desk, mut rule) = (Desk::new(), video::Rule::default());
    fs::write(desk.path("zoo.onnx"), zoo_model("")).unwrap();
    rule.preset = Preset::Semantic;
    // A person, nothing, a car, and the car again. The worker sees nothing in any of them.
    let frames = [[200, 0, 0], [0, 0, 0], [0, 200, 0], [0, 200, 0]]
        .map(|colour| Frame::new(Picture::from_rgb(64, 48, flat(colour).into_raw()).unwrap()));
    let blind = postcard::to_stdvec(&Vec::<Object>::new()).unwrap();
    let analyser =
        Analyser::new(&rule, &Detector::new(Some(desk.path("zoo.onnx"))), None, &frames[0], &()).unwrap();
    let decisions = |is_trusted| {
        let mut matcher = Matcher::new(&rule, 1 << 20);
        frames.each_ref().map(|frame| {
            let mut features = analyser.sketch(frame).unwrap().complete(Some(&blind), is_trusted).unwrap();
            matcher.vet(&mut features, &analyser, |_| true).unwrap();
            matcher.offer(&features)
        })
    };
    assert_eq!(decisions(false), [Keep, Keep, Keep, Link(2)]);
    assert_eq!(decisions(true), [Keep, Link(0), Link(0), Link(0)]);
}

#[test]
fn the_model_zoo_layout_is_read_and_its_objects_reach_the_training_set() {
    let Some(_) = detector() else { return };
    for suffix in ["", ":0"] {
        let desk = Desk::new();
        fs::write(desk.path("zoo.onnx"), zoo_model(suffix)).unwrap();
        for (number, colour) in [[200, 0, 0], [220, 0, 255], [0, 200, 0], [200, 0, 0]].into_iter().enumerate()
        {
            desk.save(&format!("in/{number}.png"), &flat(colour));
        }
        desk.run("ingest store in --preset semantic --detector zoo.onnx");
        desk.run("export store --stream in --representatives -o set");
        let cells = |row: &Row| ["file", "frames", "stands_for", "objects"].map(|name| row[name].clone());
        let rows: Vec<_> = desk.manifest("set").iter().map(cells).collect();
        assert_eq!(rows, [["0.png", "3", "0..1 3", "person"], ["2.png", "1", "2", "car"]]);
        let coco: serde_json::Value = serde_json::from_slice(&desk.bytes("set/coco.json")).unwrap();
        assert_eq!(coco["annotations"][1]["bbox"], serde_json::json!([32.0, 12.0, 32.0, 24.0]));
        assert_eq!(coco["categories"][1], serde_json::json!({ "id": 2, "name": "car" }));

        // A stream that was stored without objects gets them on the way out.
        desk.run("ingest store in --stream plain");
        desk.run("export store --stream plain --representatives --detector zoo.onnx -o plain");
        assert_eq!(desk.manifest("plain")[2]["objects"], "car");
    }
}
