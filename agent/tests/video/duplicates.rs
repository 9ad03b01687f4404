//! Copies in sets of images.

use std::collections::BTreeSet;
use std::fs;

use image::imageops::{self, FilterType};
use image::{DynamicImage, RgbImage};
use ripplestream_testing::{data, detector};
use serde_json::{Value, json};

use crate::support::*;

type Edit = fn(&RgbImage) -> RgbImage;

fn pairs(found: &Value) -> BTreeSet<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    found["duplicates"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (text(&it["file"]), text(&it["duplicate_of"])))
        .collect()
}

fn scene(seed: u64) -> RgbImage {
    street(seed, 1).remove(0)
}

#[test]
fn edited_copies_leak_and_the_next_photograph_of_the_same_path_does_not() {
    let Some(routes) = detector().and(data("routes")) else { return };
    let desk = Desk::with_models();
    let photo = |number: usize| {
        let photo =
            image::open(routes.join(format!("gardens-point/day_right/Image{number:03}.jpg"))).unwrap();
        photo.thumbnail(320, 180).into_rgb8()
    };
    let edits: [(&str, Edit); 6] = [
        ("small.png", |it| imageops::resize(it, 120, 68, FilterType::Triangle)),
        ("recoded.jpg", RgbImage::clone),
        ("cropped.png", |it| imageops::crop_imm(it, 70, 10, 230, 140).to_image()),
        ("mirrored.bmp", imageops::flip_horizontal),
        ("grey.JPG", |it| DynamicImage::from(imageops::grayscale(it)).into_rgb8()),
        ("all.png", |it| {
            imageops::brighten(&imageops::flip_horizontal(&*imageops::crop_imm(it, 9, 20, 260, 150)), 30)
        }),
    ];
    let mut planted = BTreeSet::new();
    for number in [10, 70, 150] {
        desk.save(&format!("train/{number}/<b>.png"), &photo(number));
        desk.save(&format!("val/next-{number}.png"), &photo(number + 1));
        for (name, edit) in edits {
            desk.save(&format!("val/{number}-{name}"), &edit(&photo(number)));
            planted.insert((format!("val/{number}-{name}"), format!("train/{number}/<b>.png")));
        }
    }
    // The corridor's second lap passes the same door, with the camera a little to the side.
    desk.link("train/door.jpg", &routes.join("corridor-loop/samples/18.jpg"));
    desk.link("val/door.jpg", &routes.join("corridor-loop/samples/58.jpg"));
    let found = desk.run("duplicates train val -o page.html");
    assert_eq!(pairs(&found), planted);
    assert!(
        found["images"] == 26 && found["duplicates"][0]["is_leak"] == true && !desk.path("store").exists()
    );
    let page = fs::read_to_string(desk.path("page.html")).unwrap();
    assert!(
        page.matches("<img").count() == 21
            && page.contains("train/70/&lt;b&gt;.png")
            && page.contains("18 leaks")
    );
}

#[test]
fn inputs_are_trees_files_or_lists_and_a_bad_image_is_named_and_left_out() {
    let desk = Desk::new();
    ["=a.png", "set/deep/b.png", "set/.hidden/c.png"].iter().for_each(|name| desk.save(name, &scene(1)));
    desk.save("set/other.png", &scene(2));
    fs::write(desk.path("set/cut.png"), &desk.bytes("=a.png")[..99]).unwrap();
    fs::write(desk.path("set/list.txt"), utf16("other.png\r\n\r\n./deep/b.png\r\n")).unwrap();
    for inputs in ["set set/deep", "set/list.txt", "set/deep/b.png set/other.png =a.png"] {
        let found = desk.run(&format!("duplicates {inputs} =a.png --embedder gist -o out.csv --force"));
        assert_eq!(desk.bytes("out.csv"), b"file,duplicate_of,distance\n./=a.png,set/deep/b.png,0.0000\n");
        assert!(
            found["images"] == 3 && notices(&found).contains("cut.png") == (inputs == "set set/deep"),
            "{found}"
        );
    }
    assert_eq!(pairs(&desk.run("duplicates set --embedder gist --threshold 1.4")).len(), 1);

    fs::create_dir(desk.path("empty")).unwrap();
    fs::write(desk.path("wrong.txt"), "\nabsent.png").unwrap();
    for (arguments, status, words) in [
        ("empty", 1, ["empty", "no images"]),
        ("wrong.txt", 1, ["line 2", "absent.png"]),
        ("set/cut.png", 1, ["no image", "cut.png"]),
        ("set -o out.csv", 1, ["out.csv", "--force"]),
        ("set -o out.pdf", 2, [".csv", ".html"]),
        ("set --most-different 2", 2, ["--most-different", "--export"]),
        ("set --export set --force", 2, ["set itself", "another folder"]),
    ] {
        desk.refuses(&format!("duplicates {arguments} --embedder gist"), status, &words);
    }
}

#[test]
fn a_logo_leaves_a_copy_and_another_digit_does_not() {
    let desk = Desk::new();
    // Seven signs in a frame, each a bar that stands or lies.
    let plate = |lying: u32| {
        RgbImage::from_fn(256, 128, |x, y| {
            let (sign, across) = (x / 32, x % 32);
            let is_bar = if sign == lying {
                (60..68).contains(&y) && across > 4
            } else {
                (12..20).contains(&across) && (48..80).contains(&y)
            };
            let is_frame = !(6..250).contains(&x) || !(6..122).contains(&y);
            [if is_frame || (is_bar && sign > 0) { 0 } else { 255 }; 3].into()
        })
    };
    desk.save("in/a.png", &plate(2));
    desk.save("in/b.png", &plate(3));
    let mut marked = plate(2);
    imageops::replace(&mut marked, &RgbImage::new(24, 10), 200, 100);
    desk.save("in/c.png", &marked);
    assert_eq!(
        pairs(&desk.run("duplicates in --embedder gist")),
        [("in/c.png".into(), "in/a.png".into())].into()
    );
}

#[test]
fn pictures_that_differ_only_in_their_transparency_or_in_a_few_of_sixteen_bits_are_no_copies() {
    let desk = Desk::new();
    fs::create_dir(desk.path("in")).unwrap();
    for (name, (across, down)) in [("a", (1, 0)), ("b", (0, 1)), ("c", (1, 0))] {
        let is_inked = |x: u32, y: u32| (x * across + y * down) / 8 % 2;
        let icon = image::RgbaImage::from_fn(64, 64, |x, y| [0, 0, 0, 255 * is_inked(x, y) as u8].into());
        icon.save(desk.path(&format!("in/icon-{name}.png"))).unwrap();
        let depth = |x, y| image::Luma([1030 + (x / 20 + 40 * is_inked(x / 3, y / 3)) as u16]);
        image::ImageBuffer::from_fn(64, 64, depth).save(desk.path(&format!("in/depth-{name}.png"))).unwrap();
    }
    let expected = ["depth", "icon"].map(|kind| (format!("in/{kind}-c.png"), format!("in/{kind}-a.png")));
    assert_eq!(pairs(&desk.run("duplicates in --embedder gist")), expected.into());
}

#[test]
fn a_set_is_exported_without_its_copies_and_with_its_labels() {
    let desk = Desk::new();
    let coco = |ids: &[u64]| {
        let images =
            Vec::from_iter(ids.iter().map(|id| json!({ "id": id, "file_name": format!("{id}.png") })));
        let annotations = Vec::from_iter(ids.iter().map(|id| json!({ "id": 10 + id, "image_id": id })));
        json!({ "images": images, "annotations": annotations, "categories": [{ "id": 1, "name": "car" }] })
    };
    for folder in ["annotations", "labels/train", "labels/val"] {
        fs::create_dir_all(desk.path("set").join(folder)).unwrap();
    }
    for (split, seeds) in [("train", [1, 2]), ("val", [2, 3])] {
        for (number, seed) in seeds.into_iter().enumerate() {
            desk.save(&format!("set/images/{split}/{number}.png"), &scene(seed));
            fs::write(
                desk.path(&format!("set/labels/{split}/{number}.txt")),
                format!("0 0.{seed} 0.5 0.1 0.1"),
            )
            .unwrap();
        }
        fs::write(desk.path(&format!("set/annotations/instances_{split}.json")), coco(&[0, 1]).to_string())
            .unwrap();
    }
    fs::write(desk.path("set/classes.txt"), "car").unwrap();
    let before = desk.files("set");

    assert_eq!(
        desk.run("duplicates set/images/train set/images/val --embedder gist --export clean")["exported"],
        3
    );
    let mut expected = before.clone();
    expected.retain(|name, _| !name.with_extension("").ends_with("val/0"));
    expected.insert("annotations/instances_val.json".into(), coco(&[1]).to_string().into());
    assert!(
        desk.files("clean") == expected && desk.files("set") == before,
        "{:?}",
        desk.files("clean").keys()
    );
}

#[test]
fn the_most_different_are_one_of_each_scene() {
    let desk = Desk::new();
    for (scene, (across, down)) in [(1, 0), (0, 1), (1, 1)].into_iter().enumerate() {
        for seed in 0..3 {
            let level = |x: u32, y: u32| {
                (x * across + y * down) / 8 % 2 * 100 + (x / 3 * 7 + y / 3 * 13).pow(2) * (seed + 2) % 83
            };
            desk.save(
                &format!("in/{scene}-{seed}.png"),
                &RgbImage::from_fn(96, 96, |x, y| [level(x, y) as u8; 3].into()),
            );
        }
    }
    desk.run("duplicates in --embedder gist --export few --most-different 3");
    let scenes =
        Vec::from_iter(desk.files("few").into_keys().map(|name| name.to_str().unwrap()[..1].to_owned()));
    assert_eq!(scenes, ["0", "1", "2"]);
}
