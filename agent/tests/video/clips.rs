//! Files that play: their sound, their clocks, and packets that are copied.

use std::fs;

use crate::support::*;

const X264: &str = "-c:v libx264 -preset veryfast -pix_fmt yuv420p";

/// When a file's white flash and its beep start, in seconds.
fn flash_and_beep(desk: &Desk, file: &str) -> [f64; 2] {
    let flash = desk.play(file).iter().position(|frame| frame[(0, 0)][0] > 200).unwrap();
    let sound = desk.ffmpeg(&format!("-copyts -i {file} -af aresample=8000:first_pts=0 -ac 1 -f s16le -"));
    let beep =
        sound.as_chunks().0.iter().position(|sample| i16::from_le_bytes(*sample).abs() > 8_000).unwrap();
    [desk.times(file)[flash], beep as f64 / 8_000.0]
}

#[test]
fn sound_comes_out_in_step_whatever_it_came_in() {
    let desk = Desk::new();
    let flash = "color=gray:s=160x96:r=10:d=6,drawbox=0:0:160:96:white:fill:enable='between(t,3,3.45)'";
    let beep = "aevalsrc='if(between(t,3,3.5),sin(2*PI*880*t),0)':s=44100:d=6";
    desk.ffmpeg(&format!("-f lavfi -i {flash} -f lavfi -i {beep} {X264} -c:a aac source.mp4"));
    for (name, codecs) in [
        ("aac.ts", "-c copy"),
        ("h264.avi", &format!("{X264} -bf 0 -c:a pcm_s16le")),
        ("alaw.mkv", "-c:v copy -c:a pcm_alaw -ar 8000"),
        ("vorbis.mkv", "-c:v copy -c:a libvorbis -ac 2"),
    ] {
        desk.ffmpeg(&format!("-i source.mp4 {codecs} {name}"));
        desk.run(&format!("ingest store {name} --stream {name}"));
        for (out, flags) in [("out.mp4", ""), ("out.mkv", ""), ("coded.mp4", "--crf 20")] {
            let told = notices(&desk.run(&format!("export store --stream {name} -o {out} --force {flags}")));
            assert_eq!(
                told.contains("converted"),
                out.ends_with("mp4") && name != "aac.ts",
                "{name}: {told}"
            );
            let [flash, beep] = flash_and_beep(&desk, out);
            assert!((flash - beep).abs() < 0.03, "{name} to {out}: {flash} and {beep}");
        }
    }
}

#[test]
fn frames_follow_on_when_a_transport_streams_clock_is_reset_or_wraps() {
    let desk = Desk::new();
    for (name, offset) in [("first.ts", 100), ("second.ts", 0), ("wrap.ts", 95_441)] {
        desk.ffmpeg(&format!(
            "-f lavfi -i testsrc2=s=160x96:r=10:d=3 {X264} -output_ts_offset {offset} {name}"
        ));
    }
    fs::write(desk.path("reset.ts"), [desk.bytes("first.ts"), desk.bytes("second.ts")].concat()).unwrap();
    for (stream, frames) in [("reset", 60), ("wrap", 30)] {
        assert!(!notices(&desk.run(&format!("ingest store {stream}.ts"))).contains("cut short"));
        let times = Vec::from_iter(desk.read(stream).iter().map(|frame| frame.time as f64 / 1e9));
        assert_close(&times, &Vec::from_iter((0..frames).map(|frame| f64::from(frame) / 10.0)), 0.001);
    }
}

#[test]
fn a_range_that_was_stored_without_loss_is_copied_and_shows_just_its_frames() {
    let desk = Desk::new();
    for (name, codec) in [
        ("a.mp4", X264),
        ("b.ts", X264),
        ("c.mkv", "-c:v libx265 -preset ultrafast -x265-params log-level=none:open-gop=0"),
    ] {
        desk.ffmpeg(&format!("-f lavfi -i testsrc2=s=160x96:r=10:d=30 {codec} -crf 35 -g 20 {name}"));
        desk.run(&format!("ingest store {name}"));
        let source = desk.play(name);
        for (frames, out) in [
            (0..300, "all.mkv"),
            (0..300, "all.mp4"),
            (40..80, "keys.mkv"),
            (33..71, "any.mp4"),
            (231..262, "across.mp4"),
            (5..6, "one.mp4"),
        ] {
            let [from, to] = [frames.start, frames.end].map(|frame| frame as f64 / 10.0);
            desk.run(&format!(
                "export store --stream {} --from {from} --to {to} -o {out} --force",
                &name[..1]
            ));
            assert!(desk.play(out) == source[frames.clone()], "{name} to {out}");
            let times = Vec::from_iter((0..frames.len()).map(|frame| frame as f64 / 10.0));
            assert_close(&desk.times(out)[..frames.len()], &times, 0.001);
            assert!(
                desk.bytes(out).len() < desk.bytes(name).len() * (frames.len() + 40) / 300 + 4_000,
                "{name} to {out}"
            );
        }
    }
    desk.run("export store --stream a --from 3.3 --to 7.1 -o any.mkv");
    assert_eq!(desk.play("any.mkv").len(), 38);
}
