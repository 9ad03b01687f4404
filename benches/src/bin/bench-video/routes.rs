//! Links from a second trip to the first, which another process stored in another stream.
//!
//! The corridor's own ground truth says which places are the same. At Gardens Point they are those within 3 frames.
//! An uneven trip changes its speed every few frames, to between 0.4 and 2.2 times, by dropping and repeating them.

use std::fs;
use std::time::Instant;

use anyhow::Result;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream_benches::{Bench, number, percent};
use ripplestream_video::Picture;
use serde_json::{Value, json};

use crate::footage::{CLIPS, DRIVE, VideoBench, X264};

/// The corridor's ground truth has its first repeated place at this frame.
const SECOND_LAP: usize = 40;
/// On the two walks, frames this near in number show the same place.
const SAME_PLACE: usize = 3;
/// An uneven trip goes at one of these speeds for a few frames, and then at another.
const SPEEDS: [f64; 5] = [0.4, 0.7, 1.0, 1.5, 2.2];
const UNEVEN_TRIPS: u64 = 3;

/// Some frames of a set, by their numbers in it.
#[derive(Clone)]
struct Trip {
    name: String,
    file: fn(usize) -> String,
    frames: Vec<usize>,
}

impl Trip {
    fn new(name: &str, file: fn(usize) -> String, frames: impl Iterator<Item = usize>) -> Self {
        Self { name: name.into(), file, frames: frames.collect() }
    }

    /// With frames dropped and repeated.
    fn uneven(&self, seed: u64) -> Self {
        let (mut rng, mut place, mut frames) = (ChaCha8Rng::seed_from_u64(seed), 0.0, Vec::new());
        while (place as usize) < self.frames.len() {
            let speed = SPEEDS.choose(&mut rng).copied().unwrap_or(1.0);
            for _ in 0..rng.random_range(4..12) {
                frames.extend(self.frames.get(place as usize));
                place += speed;
            }
        }
        Self { name: format!("{}, uneven {seed}", self.name), file: self.file, frames }
    }

    /// Stores it as a stream, and returns the summary with the frames a second.
    fn ingest(&self, bench: &Bench, flags: &str) -> Result<Value> {
        let _ = fs::remove_dir_all(bench.path("out"));
        fs::create_dir(bench.path("out"))?;
        for (number, &frame) in self.frames.iter().enumerate() {
            bench.link(&format!("out/{number}.jpg"), &bench.path(&(self.file)(frame)))?;
        }
        let start = Instant::now();
        let mut summary = bench.ours(&format!("ingest store out {flags}"))?;
        summary["rate"] = (self.frames.len() as f64 / start.elapsed().as_secs_f64()).into();
        Ok(summary)
    }
}

pub fn measure(bench: &mut Bench) -> Result<()> {
    let corridor = |frame| format!("data/routes/corridor-loop/samples/{}.jpg", frame + 1);
    let by_day = |frame| format!("data/routes/gardens-point/day_right/Image{frame:03}.jpg");
    let by_night = |frame| format!("data/routes/gardens-point/night_right/Image{frame:03}.jpg");
    let (day, night) = (Trip::new("day", by_day, 0..200), Trip::new("night", by_night, 0..200));
    let (lap, again) =
        (Trip::new("first lap", corridor, 0..SECOND_LAP), Trip::new("second lap", corridor, SECOND_LAP..84));
    let drive = Trip::new("KITTI", |frame| format!("{DRIVE}/image_02/data/{frame:010}.jpg"), 0..108);
    let with_uneven = |trip: &Trip| {
        Vec::from_iter([trip.clone()].into_iter().chain((1..=UNEVEN_TRIPS).map(|it| trip.uneven(it))))
    };

    let truth = fs::read(bench.path("data/routes/corridor-loop/samples_GT.bmp"))?;
    let truth = Picture::from_file(truth.into())?.to_rgb()?;
    let in_corridor = |second: usize, first: usize| truth[(first as u32, second as u32)][0] > 0;
    let on_walk = |second: usize, first: usize| second.abs_diff(first) <= SAME_PLACE;
    let nowhere = |_, _| false;
    let rows = [
        compare(bench, &day, &with_uneven(&night), "places", on_walk)?,
        compare(bench, &night, std::slice::from_ref(&day), "places", on_walk)?,
        compare(bench, &lap, &with_uneven(&again), "places", in_corridor)?,
        compare(bench, &lap, std::slice::from_ref(&again), "semantic", in_corridor)?,
        compare(bench, &day, &[again, drive], "places", nowhere)?,
        compare(
            bench,
            &Trip::new("day, first half", by_day, 0..100),
            &[Trip::new("night, second half", by_night, 105..200)],
            "places",
            nowhere,
        )?,
        compare(
            bench,
            &Trip::new("day, second half", by_day, 100..200),
            &[Trip::new("night, first half", by_night, 0..95)],
            "places",
            nowhere,
        )?,
    ];
    bench.report("A second trip against the first", rows.concat());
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
            fs::remove_dir_all(bench.path("cache/dictionaries"))?;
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
    first: &Trip,
    seconds: &[Trip],
    preset: &str,
    is_same: impl Fn(usize, usize) -> bool,
) -> Result<Vec<Value>> {
    bench.clear()?;
    first.ingest(bench, &format!("--stream first --preset {preset}"))?;
    let measure = |(stream, second): (usize, &Trip)| {
        let summary =
            second.ingest(bench, &format!("--stream {stream} --share-with first --preset {preset}"))?;
        let (mut across, mut wrong) = (0, 0);
        for (frame, &own) in bench.frames(&stream.to_string())?.zip(&second.frames) {
            if let Some((_, other)) = frame?.representative.filter(|(stream, _)| stream == "first") {
                (across, wrong) =
                    (across + 1, wrong + u32::from(!is_same(own, first.frames[other as usize])));
            }
        }
        Ok(json!({
            "preset": preset,
            "first trip": first.name,
            "second trip": second.name,
            "frames": summary["items"],
            "linked to the first": across,
            "%": percent(across.into(), number(&summary["items"])),
            "to the wrong place": wrong,
            "% of bytes saved": 100.0 - percent(number(&summary["bytes_stored"]), number(&summary["bytes_in"])),
            "frames a second": summary["rate"],
        }))
    };
    seconds.iter().enumerate().map(measure).collect()
}
