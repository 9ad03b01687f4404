//! The ways out that show the frames.

use crate::support::*;

#[test]
fn colours_and_their_tags_survive() {
    let desk = Desk::new();
    let frames = [flat([200, 30, 40]), flat([20, 180, 90]), flat([5, 5, 250])];
    for (name, format, matrix, range) in [
        ("hd", "yuv420p", "bt709", "tv"),
        ("full", "yuvj420p", "smpte170m", "pc"),
        ("deep", "yuv420p10le", "bt2020nc", "tv"),
    ] {
        let convert =
            format!("scale=out_color_matrix={}:out_range={range},setsar=4/3", matrix.trim_end_matches("nc"));
        let tags =
            format!("-colorspace {matrix} -color_range {range} -color_primaries bt709 -color_trc bt709");
        desk.clip(&frames, &format!("-vf {convert} -pix_fmt {format} {tags} -c:v ffv1 {name}.mkv"));
        desk.run(&format!("ingest store {name}.mkv --preset guarded"));
        assert!(worst_change(&desk.pictures(name), &frames) < 6.0, "{name}");
        desk.run(&format!("export store --stream {name} -o {name}.mp4"));
        assert!(worst_change(&desk.play(&format!("{name}.mp4")), &frames) < 6.0, "{name}");
        let track = &desk.probe(&format!("-show_streams {name}.mp4"))["streams"][0];
        let keys = ["pix_fmt", "color_space", "color_range", "color_primaries", "sample_aspect_ratio"];
        assert_eq!(
            keys.map(|key| track[key].as_str().unwrap_or("")),
            [format, matrix, range, "bt709", "4:3"]
        );
    }
}

#[test]
fn smoothing_fades_only_the_end_of_a_replaced_run() {
    let desk = Desk::new();
    desk.write(&[vec![flat([50; 3]); 10], vec![flat([150; 3]); 2]].concat(), &desk.options());
    let levels = |flag: &str| {
        desk.run(&format!("export store --stream camera -o out.mp4 --force {flag}"));
        desk.play("out.mp4").iter().map(|frame| frame[(9, 9)][1].into()).collect::<Vec<f64>>()
    };
    assert_close(&levels("")[4..], &[50.0, 50.0, 50.0, 50.0, 50.0, 50.0, 150.0, 150.0], 4.0);
    assert_close(&levels("--smooth")[4..], &[50.0, 50.0, 70.0, 90.0, 110.0, 130.0, 150.0, 150.0], 4.0);
}

#[test]
fn a_time_range_reads_only_the_snippets_that_it_shows() {
    let desk = Desk::new();
    // The first scene has nothing in common with the others, which so take no key frame from it.
    for frames in [vec![image::RgbImage::new(160, 96); 50], street(2, 50), street(3, 50)] {
        desk.write(&frames, &desk.options());
    }
    let expected = desk.pictures("camera");
    desk.spoil_pack(0);
    desk.refuses("export store --stream camera -o all", 1, &["damaged"]);
    assert!(!desk.path("all").exists());

    let range = "export store --stream camera --from 11.5 --to 0:14";
    assert_eq!(desk.run(&format!("{range} -o part"))["items"], 25);
    assert!(image::open(desk.path("part/000139.png")).unwrap().into_rgb8() == expected[139]);
    desk.run(&format!("{range} -o part.mkv"));
    assert_close(
        &desk.times("part.mkv"),
        &(0..=25).map(|number| f64::from(number) / 10.0).collect::<Vec<_>>(),
        1e-6,
    );
    assert!(worst_change(&desk.play("part.mkv"), &expected[115..140]) < 25.0);

    desk.refuses("export store --stream camera --from 99 -o none", 1, &["no frames in that time range"]);
}

#[test]
fn the_representatives_stand_for_every_frame_of_a_range_once() {
    let desk = Desk::new();
    let (frames, mut options) = (street(1, 120), desk.options());
    options.crf = 0;
    desk.write(&frames, &options);
    desk.run("export store --stream camera --representatives --from 5 --to 8 -o set");
    let mut covered = Vec::new();
    for row in desk.manifest("set") {
        let picture = image::open(desk.path("set").join(&row["file"])).unwrap().into_rgb8();
        assert!(picture == frames[row["representative"].parse::<usize>().unwrap()]);
        for run in row["stands_for"].split(' ') {
            let (first, last) = run.split_once("..").unwrap_or((run, run));
            let run = first.parse::<usize>().unwrap()..=last.parse().unwrap();
            assert!(frames[run.clone()].iter().all(|frame| block_change(frame, &picture) <= 24.0));
            covered.extend(run);
        }
    }
    covered.sort_unstable();
    assert_eq!(covered, Vec::from_iter(50..80));
}

#[test]
fn names_stay_text_in_a_manifest_and_nothing_is_overwritten_unasked() {
    let desk = Desk::new();
    desk.save("in/=1+1.png", &flat([0; 3]));
    desk.run("ingest store in --stream @cam");
    desk.run("export store --stream @cam -o out");
    let row = &desk.manifest("out")[0];
    assert_eq!([&row["file"], &row["representative_stream"]], ["./=1+1.png", "'@cam"]);
    desk.refuses("export store --stream @cam -o out", 1, &["--force"]);
    desk.refuses("export store --stream @cam --from 2026-01-01 -o none", 2, &["no dates"]);
    desk.refuses("export store --stream @cam -o out.csv", 2, &[".mp4"]);
    desk.refuses("export store --stream @cam -o other --smooth", 2, &[".mp4"]);
}

#[test]
fn matroska_keeps_the_sound_that_mp4_needs_converted() {
    let desk = Desk::new();
    desk.clip(&street(1, 10), "-f lavfi -i sine=d=1:r=8000 -c:a pcm_mulaw -c:v libx264 phone.mkv");
    desk.run("ingest store phone.mkv");
    let told = notices(&desk.run("export store --stream phone -o out.mp4"));
    assert!(told.contains("pcm_mulaw") && told.contains(".mkv"), "{told}");
    desk.run("export store --stream phone -o out.mkv");
    assert_eq!(desk.ffmpeg("-i out.mkv -f s16le -"), desk.ffmpeg("-i phone.mkv -f s16le -"));
}

#[test]
fn an_option_of_the_other_kind_of_stream_is_refused() {
    let desk = Desk::new();
    desk.write(&street(1, 2), &desk.options());
    std::fs::write(desk.path("tank.csv"), "level\n1\n").unwrap();
    desk.run("ingest store tank.csv");
    desk.refuses("export store --stream camera -o out --blocks 32", 2, &["--blocks", "holds video"]);
    desk.refuses("export store --stream tank -o out.csv --crf 0", 2, &["--crf", "holds series"]);
}
