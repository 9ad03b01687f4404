//! Finding planted copies, beside a perceptual hash.
//!
//! It takes 80 photographs of the two routes and of KITTI, and plants eight copies of every other one. The rest are
//! decoys from a few steps further on. The peer is `imagehash`'s pHash, at a distance of 10.

use std::time::Instant;

use anyhow::Result;
use ripplestream_benches::{Bench, number};
use serde_json::Value;

pub fn measure(bench: &mut Bench) -> Result<()> {
    bench.clear()?;
    bench.python("video/copies.py", "plant data out")?;
    // This fetches the model, which is no part of the time.
    bench.ours("duplicates out/originals/0-original.jpg")?;
    let start = Instant::now();
    let found = bench.ours("duplicates out/originals out/copies -o out/ours.csv")?;
    let rate = number(&found["images"]) / start.elapsed().as_secs_f64();
    let mut rows: Vec<Value> =
        serde_json::from_value(bench.python("video/copies.py", "score out out/ours.csv")?)?;
    rows[0]["images a second"] = rate.into();
    bench.report(&format!("Planted copies among {} images", found["images"]), rows);
    Ok(())
}
