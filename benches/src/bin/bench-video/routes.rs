//! Links from a second trip to the first, which another process stored in another stream.

use std::fs;

use anyhow::Result;
use ripplestream_benches::Bench;
use ripplestream_video::Picture;
use serde_json::{Value, json};

use crate::footage::{CLIPS, VideoBench, X264};

const SETTINGS: [&str; 5] = [
    "guarded",
    "semantic",
    "semantic --threshold 0.3",
    "semantic --threshold 0.4",
    "semantic --threshold 0.5",
];
/// The corridor's ground truth has its first repeated place at this frame.
const SECOND_LAP: u64 = 40;
/// On the two walks, frames this near in number show the same place.
const SAME_PLACE: u64 = 3;

pub fn measure(bench: &mut Bench) -> Result<()> {
    let routes = "data/routes";
    for (lap, frames) in [("lap1", 0..SECOND_LAP), ("lap2", SECOND_LAP..84)] {
        fs::create_dir_all(bench.path(lap))?;
        for name in frames.map(|frame| format!("{}.jpg", frame + 1)) {
            fs::copy(
                bench.path(&format!("{routes}/corridor-loop/samples/{name}")),
                bench.path(lap).join(&name),
            )?;
        }
    }
    let truth = fs::read(bench.path(&format!("{routes}/corridor-loop/samples_GT.bmp")))?;
    let truth = Picture::from_file(truth.into())?.to_rgb()?;
    let is_same = |second: u64, first: u64| truth[(first as u32, (SECOND_LAP + second) as u32)][0] > 0;
    let rows = compare(bench, "lap1", "lap2", is_same)?;
    bench.report("corridor-loop: the second lap against the first", rows);

    // Frames link only to frames of their own size, and the night's are smaller.
    fs::create_dir_all(bench.path("day"))?;
    bench.ffmpeg(&format!(
        "-i {routes}/gardens-point/day_right/Image%03d.jpg -s 640x360 -q:v 2 day/%03d.jpg"
    ))?;
    let night = format!("{routes}/gardens-point/night_right");
    let rows = compare(bench, "day", &night, |second, first| second.abs_diff(first) <= SAME_PLACE)?;
    bench.report("gardens-point: night against day", rows);
    replay(bench)
}

/// A clip that comes back with other bytes, after a restart and perhaps the two other clips.
fn replay(bench: &mut Bench) -> Result<()> {
    let [other, clip, third] = CLIPS.map(|clip| format!("data/fixed-camera/{clip}.mp4"));
    bench.ffmpeg(&format!("-i {clip} {X264} -crf 18 copy.mp4"))?;
    let mut rows = Vec::new();
    for (dictionary, has_others) in [("cached", false), ("rebuilt from the store", false), ("cached", true)] {
        bench.clear()?;
        let first = bench.ours(&format!("ingest store {clip} --stream camera --preset guarded"))?;
        if has_others {
            bench.ours(&format!("ingest store {other} {third} --stream camera --preset guarded"))?;
        }
        if dictionary != "cached" {
            fs::remove_dir_all(bench.path("cache"))?;
        }
        let second = bench.ours("ingest store copy.mp4 --stream camera --preset guarded")?;
        rows.push(json!({
            "dictionary": dictionary,
            "other clips between": has_others,
            "frames": second["items"],
            "links": second["linked"],
            "bytes the first time": first["bytes_stored"],
            "bytes the second time": second["bytes_stored"],
        }));
    }
    bench.report("car-detection again, encoded anew", rows);
    Ok(())
}

fn compare(
    bench: &Bench,
    first: &str,
    second: &str,
    is_same: impl Fn(u64, u64) -> bool,
) -> Result<Vec<Value>> {
    let measure = |setting: &str| {
        bench.clear()?;
        bench.ours(&format!("ingest store {first} --stream first --preset {setting}"))?;
        let summary = bench
            .ours(&format!("ingest store {second} --stream second --share-with first --preset {setting}"))?;
        let (mut across, mut wrong) = (0, 0);
        for frame in bench.frames("second")? {
            let frame = frame?;
            if let Some((_, number)) = frame.representative.filter(|(stream, _)| stream == "first") {
                (across, wrong) = (across + 1, wrong + u64::from(!is_same(frame.number, number)));
            }
        }
        Ok(json!({
            "setting": setting,
            "frames": summary["items"],
            "links": summary["linked"],
            "to the first trip": across,
            "of those, to the wrong place": wrong,
        }))
    };
    SETTINGS.into_iter().map(measure).collect()
}
