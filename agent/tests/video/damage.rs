//! Damage to what is stored stops no write, and reaches nothing new.

use std::fs;

use ripplestream::Store;
use ripplestream::video::Frames;

use crate::support::*;

#[test]
fn new_footage_rests_on_nothing_that_is_damaged() {
    for (flags, has_cache) in [("", true), ("--preset guarded", true), ("--preset guarded", false)] {
        let desk = Desk::new();
        desk.clip(&street(1, 10), "-f lavfi -i sine=d=1 -preset ultrafast -crf 5 door.mp4");
        (0..2).for_each(|number| desk.save(&format!("in/{number}.png"), &street(number, 1)[0]));
        let ingest = format!("ingest store door.mp4 in --stream door --again --fps 10 {flags}");
        desk.run(&ingest);
        let expected = desk.pictures("door");
        desk.spoil_pack(0);
        if !has_cache {
            fs::remove_dir_all(desk.path("cache")).unwrap();
        }
        assert!(notices(&desk.run(&ingest)).contains("cannot be read"), "{flags}");

        // The last snippet is lost too, so the stream goes on from its next whole second.
        let stream = Store::open(desk.path("store")).unwrap().stream("door").unwrap();
        let frames: Vec<_> = Frames::new(stream, Some("2"), None).unwrap().map(Result::unwrap).collect();
        assert!(frames.iter().map(|frame| frame.number).eq(12..24));
        assert!(frames.iter().map(|frame| (*frame.picture.to_rgb().unwrap()).clone()).eq(expected));
        desk.run("export store --stream door --from 2 -o with-sound.mkv");
    }
}

#[test]
fn an_input_that_is_no_longer_whole_is_named_and_the_others_come_back() {
    let desk = Desk::new();
    let noise = "-f lavfi -i color=gray:s=320x240:d=1,noise=alls=60:allf=t -preset ultrafast";
    desk.ffmpeg(&format!("{noise} -crf 10 a.mp4 -preset ultrafast -crf 40 b.mp4"));
    ["a", "b"].iter().for_each(|name| _ = desk.run(&format!("ingest store {name}.mp4 --stream door")));
    let is_pack = |(path, _): &(std::path::PathBuf, _)| path.extension().is_some_and(|it| it == "pack");
    let (name, mut bytes) = desk.files("store").into_iter().find(is_pack).unwrap();
    bytes[1000] ^= 1;
    fs::write(desk.path("store").join(name), bytes).unwrap();
    desk.refuses("export store --stream door --files -o out", 1, &["a.mp4", "no longer whole"]);
    assert!(desk.files("out") == [("b.mp4".into(), desk.bytes("b.mp4"))].into());
}
