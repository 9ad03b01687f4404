//! Faults that similar tools have had.

use image::{Rgb, RgbImage};
use ripplestream::video::Options;

use crate::support::*;

fn kept(frames: &[RgbImage]) -> Vec<u64> {
    let links = links(frames, &Options::default());
    (0..).zip(links).filter(|(number, link)| number == link).map(|(number, _)| number).collect()
}

#[test]
fn a_slow_fade_gets_a_new_representative_whenever_the_total_passes_the_limit() {
    let frames: Vec<RgbImage> = (0..=100).map(|level| flat([level; 3])).collect();
    assert_eq!(kept(&frames), [0, 25, 50, 75, 100]);
}

#[test]
fn a_small_object_is_kept_wherever_it_appears() {
    let empty = RgbImage::from_pixel(29, 19, Rgb([60; 3]));
    for (left, top) in (0..=21).flat_map(|left| (0..=11).map(move |top| (left, top))) {
        let mut frame = empty.clone();
        image::imageops::replace(&mut frame, &RgbImage::from_pixel(8, 8, Rgb([188; 3])), left, top);
        assert_eq!(kept(&[empty.clone(), frame]), [0, 1], "at {left}, {top}");
    }
}

#[test]
fn the_lights_going_on_and_a_switch_to_infrared_are_kept() {
    let lit = street(1, 1).remove(0);
    let dark = RgbImage::from_fn(160, 96, |x, y| Rgb(lit[(x, y)].0.map(|level| level / 2)));
    let infrared = image::DynamicImage::from(lit.clone()).grayscale().into_rgb8();
    assert_eq!(kept(&[dark.clone(), dark, lit.clone(), lit, infrared.clone(), infrared]), [0, 2, 4]);
}

#[test]
fn each_frame_keeps_its_time_when_the_rate_drops() {
    let desk = Desk::new();
    desk.clip(&street(1, 60), "-vf settb=1/1000,setpts=if(lt(N\\,30)\\,100*N\\,3000+370*(N-30)) -vsync passthrough -enc_time_base 1/1000 -bf 0 night.mp4");
    let times = desk.times("night.mp4");
    assert_close(&[times[1] - times[0], times[59] - times[58]], &[0.1, 0.37], 1e-6);

    assert!(number(&desk.run("ingest store night.mp4 --preset guarded")["linked"]) > 30.0);
    let stored: Vec<f64> = desk.read("night").iter().map(|frame| frame.time as f64 / 1e9).collect();
    assert_close(&stored, &times[..60], 1e-9);
    for file in ["out.mp4", "out.mkv"] {
        desk.run(&format!("export store --stream night -o {file}"));
        assert_close(&desk.times(file)[..60], &times[..60], 1e-6);
    }
}

#[test]
fn a_rotated_or_mirrored_clip_plays_upright_and_is_turned_once() {
    let desk = Desk::new();
    desk.clip(&street(1, 3), "-pix_fmt yuv420p -crf 5 plain.mp4");
    let matrices = [
        [0, 1, -1, 0],
        [-1, 0, 0, -1],
        [0, -1, 1, 0],
        [-1, 0, 0, 1],
        [1, 0, 0, -1],
        [0, 1, 1, 0],
        [0, -1, -1, 0],
    ];
    for (name, cells) in matrices.into_iter().enumerate() {
        // The matrix is 44 bytes after the name of the track's header.
        let mut bytes = desk.bytes("plain.mp4");
        let matrix = bytes.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
        for (offset, cell) in [0, 4, 12, 16].into_iter().zip(cells) {
            bytes[matrix + offset..][..4].copy_from_slice(&i32::to_be_bytes(cell << 16));
        }
        std::fs::write(desk.path(&format!("{name}.mp4")), bytes).unwrap();
        let shown = desk.play(&format!("{name}.mp4"));
        assert!(shown != desk.play("plain.mp4"));

        // At CRF 0 the source's packets are the cheaper, and at 18 they are not.
        let crf = if name % 2 == 0 { "0 --block-limit 0" } else { "18" };
        desk.run(&format!("ingest store {name}.mp4 --crf {crf}"));
        desk.run(&format!("export store --stream {name} -o out.mp4 --force"));
        assert!(worst_change(&desk.play("out.mp4"), &shown) < 20.0, "{cells:?}");
    }
}

/// The second at which a file's tone starts, and its length in seconds.
fn sound_of(desk: &Desk, file: &str) -> [f64; 2] {
    let samples = desk.ffmpeg(&format!(
        "-copyts -i {file} -af aresample=8000:async=1:first_pts=0:min_hard_comp=0.001 -f u8 -"
    ));
    let onset = samples.iter().position(|sample| sample.abs_diff(128) > 30).unwrap();
    [onset as f64 / 8000.0, samples.len() as f64 / 8000.0]
}

#[test]
fn sound_and_picture_keep_their_length_and_stay_in_step() {
    let desk = Desk::new();
    let tone = "-f lavfi -i aevalsrc=0.8*sin(2000*t)*gte(t\\,26):d=30:s=48000";
    desk.clip(&street(1, 300), &format!("{tone} -pix_fmt yuv420p -g 50 -preset ultrafast door.mp4"));
    assert!(number(&desk.run("ingest store door.mp4 --preset guarded")["linked"]) > 200.0);
    for file in ["out.mp4", "out.mkv"] {
        desk.run(&format!("export store --stream door -o {file}"));
        assert_close(&desk.times(file), &desk.times("door.mp4"), 1e-6);
        assert_close(&sound_of(&desk, file), &sound_of(&desk, "door.mp4"), 0.003);
    }

    desk.run("export store --stream door --from 24.5 --to 28 -o part.mp4");
    let [onset, length] = sound_of(&desk, "part.mp4");
    assert_close(&[onset, length / 10.0], &[1.5, 0.35], 0.003);

    desk.run("ingest store door.mp4 --again --preset guarded");
    desk.run("export store --stream door -o twice.mp4");
    assert_close(&sound_of(&desk, "twice.mp4"), &[26.0, 60.0], 0.03);
    desk.run("export store --stream door --from 30 -o second.mp4");
    assert_close(&sound_of(&desk, "second.mp4"), &[26.0, 30.0], 0.03);

    desk.run("export store --stream door -o mute.mp4 --no-sound");
    assert_eq!(desk.probe("-show_streams mute.mp4")["streams"].as_array().unwrap().len(), 1);
}

#[test]
fn old_data_is_not_read_again_as_a_stream_grows() {
    let desk = Desk::new();
    (1..=10).for_each(|seed| _ = desk.write(&street(seed, 2), &desk.options()));
    // Only the reel that is linked to and the last snippet are read, so only the cache can know the first scene.
    (1..9).for_each(|pack| desk.spoil_pack(pack));
    assert_eq!(desk.write(&street(1, 2), &desk.options()).linked, 2);
}
