//! Inputs that come again with more in them, and images that are not what they seem.

use std::fs;

use crate::support::*;

#[test]
fn a_video_that_is_ingested_as_it_grows_has_each_frame_once_and_comes_back_whole() {
    for (name, codec, flags) in [
        ("a.ts", "-f lavfi -i sine=d=30 -c:v libx264", ""),
        ("b.ts", "-c:v libx264 -bf 0 -qp 5", "--preset guarded --keep-exact"),
        ("c.h264", "", ""),
    ] {
        let desk = Desk::new();
        desk.clip(&street(1, 300), &format!("{codec} -pix_fmt yuv420p -g 50 whole-{name}"));
        let (whole, stream) = (desk.bytes(&format!("whole-{name}")), &name[..1]);
        for share in [10, 37, 38, 93, 100] {
            fs::write(desk.path(name), &whole[..whole.len() * share / 100]).unwrap();
            desk.run(&format!("ingest store {name} {flags}"));
        }
        let mut frames = desk.read(stream);
        frames.sort_by_key(|frame| frame.time);
        assert!(
            frames.iter().map(|frame| frame.time).eq((0..300).map(|frame| frame * 100_000_000)),
            "{name}: {}",
            frames.len()
        );
        let pictures = Vec::from_iter(frames.iter().map(|frame| (*frame.picture.to_rgb().unwrap()).clone()));
        let limit = if flags.is_empty() { 0.0 } else { 24.0 };
        assert!(worst_change(&pictures, &desk.play(name)) <= limit, "{name}");
        assert!(
            desk.exported(&format!("store --stream {stream}")) == [(name.into(), whole.clone())].into(),
            "{name}"
        );
        assert_eq!(desk.run("stats store")["bytes_in"], whole.len());
        desk.run(&format!("export store --stream {stream} -o out.mp4"));
        assert_eq!(desk.play("out.mp4").len(), 300, "{name}");
    }
}

#[test]
fn a_folder_that_drops_its_oldest_frames_has_each_once() {
    let (desk, frames) = (Desk::new(), street(1, 50));
    for window in [0..20, 10..30, 15..40, 30..40, 39..50] {
        let _ = fs::remove_dir_all(desk.path("in"));
        window.for_each(|number| desk.save(&format!("in/{number}.png"), &frames[number]));
        desk.run("ingest store in");
    }
    assert!(desk.pictures("in") == frames);
    assert_eq!(desk.exported("store --stream in").len(), 50);

    // The same names with other pictures are another recording.
    (39..50).for_each(|number| desk.save(&format!("in/{number}.png"), &frames[number - 39]));
    assert_eq!(desk.run("ingest store in")["items"], 11);
}

#[test]
fn images_are_read_by_content_and_all_bad_ones_are_named_or_skipped() {
    let desk = Desk::new();
    for (number, extension) in ["jpg", "jfif", "HEIC", "png", "jpg", "jpg"].into_iter().enumerate() {
        desk.save("frame.jpg", &flat([40 * number as u8; 3]));
        fs::create_dir_all(desk.path("in")).unwrap();
        fs::rename(desk.path("frame.jpg"), desk.path(&format!("in/{number}.{extension}"))).unwrap();
    }
    fs::write(
        desk.path("in/timestamps.txt"),
        String::from_iter((0..6).map(|it| format!("2026-03-01T00:00:0{it}\n"))),
    )
    .unwrap();
    assert_eq!(desk.run("ingest store in --stream all")["items"], 6);

    fs::write(desk.path("in/0.jpg"), "nothing").unwrap();
    fs::write(desk.path("in/4.jpg"), &desk.bytes("in/4.jpg")[..300]).unwrap();
    desk.refuses("ingest store in", 1, &["0.jpg", "4.jpg", "--skip-bad"]);
    let told = notices(&desk.run("ingest store in --skip-bad"));
    assert!(told.contains("0.jpg") && told.contains("4.jpg"), "{told}");
    desk.run("export store --stream in -o out");
    let seconds = desk.manifest("out").into_iter().map(|row| row["time"][18..].to_owned());
    assert_eq!(Vec::from_iter(seconds), ["1", "2", "3", "5"]);
}
