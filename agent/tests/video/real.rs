//! The public data sets.

use std::fs;

use ripplestream_testing::{data, detector};

use crate::support::*;

#[test]
fn semantic_replaces_the_papers_share_of_kitti_and_links_it_all_the_second_time() {
    let Some((kitti, _)) = data("kitti").zip(detector()) else { return };
    let desk = Desk::new();
    desk.link("drive", &kitti.join("2011_09_26/2011_09_26_drive_0001_sync/image_02/data"));
    desk.link("queue", &kitti.join("2011_09_26/queue/image_02/data"));
    let ingest = "ingest store drive queue --preset semantic";
    let summary = desk.run(ingest);
    assert_eq!(summary["items"], 108 + 78);
    assert!(number(&summary["linked"]) >= 0.42 * 186.0, "{summary}");
    assert!(number(&summary["bytes_stored"]) <= 0.58 * number(&summary["bytes_in"]), "{summary}");

    let mut replaced = 0;
    for drive in ["drive", "queue"] {
        desk.run(&format!("export store --stream {drive} -o out-{drive}"));
        let rows = desk.manifest(&format!("out-{drive}"));
        assert_eq!(rows.len(), fs::read_dir(desk.path(drive)).unwrap().count());
        for row in &rows {
            let representative = &rows[row["representative"].parse::<usize>().unwrap()];
            assert_eq!(representative["replaced"], "false");
            let source = desk.bytes(&format!("{drive}/{}", representative["file"]));
            assert!(desk.bytes(&format!("out-{drive}/{}", row["file"])) == source);
            replaced += usize::from(row["replaced"] == "true");
        }
    }
    assert_eq!(summary["linked"], replaced);
    assert_eq!(desk.manifest("out-drive")[0]["time"], "2011-09-26T13:02:25.961661696");
    desk.run("export store --stream drive --representatives -o set");
    assert!(desk.manifest("set").iter().any(|row| row["objects"].contains("car")));

    assert_eq!(desk.run(&format!("{ingest} --again"))["linked"], 186);
    fs::remove_dir_all(desk.path("cache")).unwrap();
    assert_eq!(desk.run(&format!("{ingest} --again"))["linked"], 186);
    // A selection repeats no snippet, so these links come from a dictionary that is rebuilt from the store.
    assert_eq!(desk.run(&format!("{ingest} --again --include *7.*"))["linked"], 11 + 8);
}

#[test]
fn every_file_of_the_media_set_comes_back_whole_and_with_its_frames_duration_and_orientation() {
    let Some(media) = data("media") else { return };
    let desk = Desk::new();
    desk.link("media", &media);
    for entry in fs::read_dir(&media).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let (file, out) = (format!("media/{name}"), format!("{name}.mp4"));
        let summary = desk.run(&format!("ingest store {file} --stream {name}"));
        assert!(number(&summary["bytes_stored"]) <= 1.01 * desk.bytes(&file).len() as f64 + 4096.0, "{name}");
        assert!(
            desk.exported(&format!("store --stream {name}"))
                == [(name.clone().into(), desk.bytes(&file))].into()
        );
        desk.run(&format!("export store --stream {name} -o {out}"));
        if name.ends_with(".jpg") || name.ends_with(".png") {
            desk.run(&format!("export store --stream {name} -o frames --force"));
            assert_eq!(desk.bytes(&format!("frames/{name}")), desk.bytes(&file));
            continue;
        }
        let [source, exported] = [&file, &out].map(|file| {
            let times = desk.times(file);
            let first =
                desk.ffmpeg(&format!("-i {file} -frames:v 1 -vf scale=iw/8:ih/8 -c:v bmp -f image2pipe -"));
            let times: Vec<f64> = times.iter().map(|time| time - times[0]).collect();
            (times, image::load_from_memory(&first).unwrap().into_rgb8())
        });
        assert!(block_change(&source.1, &exported.1) < 8.0, "{name}");
        let frames = source.0.len() - 1;
        assert_close(&exported.0[..exported.0.len() - 1], &source.0[..frames], 1e-5);

        // An edit list may end in the middle of the last frame, and a header may be absent or absurd.
        let stated = |file: &str| {
            desk.probe(&format!("-select_streams v -show_streams {file}"))["streams"][0]
                .get("duration")
                .map(number)
        };
        let duration = stated(&file).filter(|seconds| *seconds < 60.0).unwrap_or(source.0[frames]);
        assert_close(&[stated(&out).unwrap()], &[duration], 0.002);
    }
    // The two show one scene with different digits, and one has its EXIF orientation set.
    let [upright, turned] = ["Landscape_1.jpg", "Landscape_6.jpg"]
        .map(|name| image::imageops::thumbnail(&desk.play(&format!("{name}.mp4"))[0], 24, 16));
    assert!(block_change(&upright, &turned) < 10.0);
}

#[test]
fn guarded_takes_a_tenth_of_a_fixed_cameras_bytes_within_its_limit() {
    let Some(clips) = data("fixed-camera") else { return };
    let desk = Desk::new();
    desk.link("cars.mp4", &clips.join("car-detection.mp4"));
    let summary = desk.run("ingest store cars.mp4 --preset guarded");
    assert!(
        summary["items"] == 377 && 10.0 * number(&summary["bytes_stored"]) < number(&summary["bytes_in"]),
        "{summary}"
    );
    assert!(number(&summary["worst_error"]["block mean"]) <= 24.0);
    let worst = worst_change(&desk.pictures("cars"), &desk.play("cars.mp4"));
    assert_close(&[number(&summary["worst_error"]["block mean"])], &[worst], 0.01);
}
