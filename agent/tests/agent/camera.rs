//! Live streams that `ffmpeg` and MediaMTX serve, and recordings in a watched folder.

use std::fs;

use ripplestream::Store;
use ripplestream::video::Frames;
use ripplestream_testing::program;
use ripplestream_testing::proxy::Proxy;
use ripplestream_testing::replicas::Daemon;
use ripplestream_testing::servers::free_port;

use crate::support::{Desk, until};

/// A grey scene that turns white after two seconds, at 10 frames a second.
const SCENE: &str = "-v error -f lavfi -i color=gray:s=160x120:r=10,drawbox=c=white:t=fill:enable='gte(t,2)'";

/// The time and the brightness of each frame at the core.
fn frames(desk: &Desk, stream: &str) -> Vec<(f64, u8)> {
    let frames =
        Frames::new(Store::open(desk.path("core")).unwrap().stream(stream).unwrap(), None, None).unwrap();
    frames
        .map(Result::unwrap)
        .map(|frame| (frame.time as f64 / 1e9, frame.picture.to_rgb().unwrap().as_raw()[0]))
        .collect()
}

#[test]
fn every_frame_of_a_live_stream_arrives_and_the_camera_may_come_and_go() {
    let (desk, port) = (Desk::new(), free_port());
    let Some(_) = program("ffmpeg") else { return };
    let url = format!("127.0.0.1:{port}/live");
    desk.configure(&format!(
        "interval = \"1s\"\n[[source]]\ncamera = \"http://me:s3cret@{url}\"\nstream = \"door\"\npreset = \"guarded\""
    ));
    let agent = desk.spawn("agent agent.toml");
    desk.until_logged("cannot read the source");
    for round in 1..=2 {
        let serve = format!("-re {SCENE} -frames 40 -c:v libx264 -g 5 -f mpegts -listen 1 http://{url}");
        let _camera = desk.spawn_command(desk.command("ffmpeg", &serve));
        desk.until_at_core("door", 40 * round);
    }
    agent.terminate();

    let frames = frames(&desk, "door");
    assert_eq!(frames.len(), 80);
    for (number, (time, brightness)) in frames.iter().enumerate() {
        assert_eq!(*brightness > 200, number % 40 >= 20, "frame {number}");
        let since_first = time - frames[number / 40 * 40].0;
        assert!((since_first - (number % 40) as f64 / 10.0).abs() < 1e-6, "frame {number} is at {time}");
    }
    assert!(desk.run("stats core")["linked"].as_u64().unwrap() >= 50);
    assert!(!desk.log().contains("s3cret"));
}

#[test]
fn an_rtsp_camera_with_sound_and_a_password_is_read_again_after_its_connection_drops() {
    let desk = Desk::new();
    let Some(_) = program("ffmpeg").and(program("mediamtx")) else { return };
    let server = Daemon::rtsp(&desk.path(""), "s3cr@t").unwrap();
    let sound = "-f lavfi -i sine -c:a aac";
    let publish = format!(
        "-re {SCENE} -re {sound} -c:v libx264 -g 5 -pix_fmt yuv420p -t 170 -f rtsp -rtsp_transport tcp \
         rtsp://viewer:s3cr%40t@127.0.0.1:{}/door",
        server.port
    );
    let _camera = desk.spawn_command(desk.command("ffmpeg", &publish));
    let line = Proxy::to(server.port).unwrap();
    let start = |password: &str| {
        let url = format!("rtsp://viewer:{password}@127.0.0.1:{}/door", line.port);
        desk.configure(&format!("interval = \"1s\"\n[[source]]\ncamera = {url:?}\nstream = \"door\""));
        desk.spawn("agent agent.toml")
    };
    let refused = start("wr0ng");
    desk.until_logged("401");
    drop(refused);

    let agent = start("s3cr%40t");
    desk.until_at_core("door", 10);
    line.cut_after(1, false);
    until("it connected again", || desk.log().matches(" connected").count() >= 2);
    desk.until_at_core("door", desk.count("core", "door") + 30);
    agent.terminate();

    let frames = frames(&desk, "door");
    let steps: Vec<f64> = frames.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
    assert!(steps.iter().all(|step| *step > 0.0), "{steps:?}");
    // The connection's ends make a few steps uneven, and a busy machine makes the camera itself drop frames.
    assert!(4 * steps.iter().filter(|step| (*step - 0.1).abs() > 0.01).count() < steps.len(), "{steps:?}");
    assert!(frames.iter().all(|(_, brightness)| brightness.abs_diff(128) < 4 || *brightness > 250));
    assert!(frames.last().unwrap().1 > 250 && !desk.log().contains("s3cr") && !desk.log().contains("wr0ng"));
}

#[test]
fn a_kill_keeps_the_frames_that_had_come() {
    let (desk, port) = (Desk::new(), free_port());
    let Some(_) = program("ffmpeg") else { return };
    let url = format!("http://127.0.0.1:{port}/live");
    let _camera =
        desk.spawn_command(desk.command("ffmpeg", &format!("-re {SCENE} -t 60 -f mpjpeg -listen 1 {url}")));
    desk.configure(&format!("interval = \"1h\"\n[[source]]\ncamera = {url:?}\nstream = \"door\""));
    let agent = desk.agent(1);
    let files = || walkdir::WalkDir::new(desk.path("edge/.agent")).into_iter().flatten();
    let pictures = |path: &std::path::Path| {
        fs::read(path).map_or(0, |bytes| bytes.windows(2).filter(|it| it == b"\xFF\xD9").count())
    };
    until("ten frames were recorded", || files().any(|file| pictures(file.path()) >= 10));
    drop(agent);

    let _agent = desk.spawn("agent agent.toml");
    desk.until_at_core("door", 10);
    assert!(frames(&desk, "door")[0].1.abs_diff(128) < 4);
    assert_eq!(desk.run("stats core")["recoverable"], true);
}

#[test]
fn a_recording_in_a_folder_is_stored_once_it_is_whole() {
    let desk = Desk::new();
    let Some(_) = program("ffmpeg") else { return };
    fs::create_dir(desk.path("in")).unwrap();
    desk.configure("[[source]]\nfolder = \"in\"\nstream = \"yard\"\ninclude = \"*.mp4\"");
    let _agent = desk.agent(1);
    assert!(desk.command("ffmpeg", &format!("{SCENE} -frames 30 in/1.mp4")).status().unwrap().success());
    desk.until_at_core("yard", 30);
    assert_eq!(frames(&desk, "yard").iter().filter(|(_, brightness)| *brightness > 200).count(), 10);
    desk.run("export core --stream yard --files -o out");
    assert!(fs::read(desk.path("out/1.mp4")).unwrap() == fs::read(desk.path("in/1.mp4")).unwrap());
}

#[test]
fn a_camera_whose_key_frames_are_far_apart_gives_every_frame_from_the_first_of_those() {
    let (desk, port) = (Desk::new(), free_port());
    let Some(_) = program("ffmpeg") else { return };
    let url = format!("http://127.0.0.1:{port}/live");
    // The stream starts just after a key frame, as it does for whoever connects to a camera.
    let late = "-c:v libx264 -g 40 -sc_threshold 0 -bf 0 -bsf:v noise=drop=lt(n\\,2)";
    let _camera = desk.spawn_command(
        desk.command("ffmpeg", &format!("{SCENE} -frames 120 {late} -f mpegts -listen 1 {url}")),
    );
    desk.configure(&format!("interval = \"1s\"\n[[source]]\ncamera = {url:?}\nstream = \"door\""));
    let agent = desk.spawn("agent agent.toml");
    desk.until_at_core("door", 80);
    agent.terminate();
    assert_eq!(frames(&desk, "door").len(), 80);
}

#[test]
fn a_recorders_segments_become_one_camera_with_their_own_times() {
    let desk = Desk::new();
    let Some(_) = program("ffmpeg") else { return };
    for (name, frames) in [("08/door/59.30", 10), ("09/door/00.00", 30)] {
        let name = format!("in/2026-03-01/{name}.mp4");
        fs::create_dir_all(desk.path(&name).parent().unwrap()).unwrap();
        assert!(
            desk.command("ffmpeg", &format!("{SCENE} -frames {frames} {name}")).status().unwrap().success()
        );
    }
    desk.configure("[[source]]\nfolder = \"in\"");
    let agent = desk.agent(1);
    desk.until_at_core("door", 40);
    agent.terminate();
    assert_eq!(frames(&desk, "door")[10].0, 30.0);
}
