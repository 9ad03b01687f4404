//! Frames and bytes saved in folders of images.

use anyhow::Result;
use ripplestream_benches::{Bench, number, percent};
use serde_json::json;

use crate::footage::{DRIVE, QUEUE, VideoBench};

pub fn measure(bench: &mut Bench) -> Result<()> {
    let mut rows = Vec::new();
    for (name, folder, files, preset) in [
        ("cdnet-traffic", "data/cdnet-traffic/input".into(), "*.jpg", "guarded"),
        ("KITTI drive 0001", format!("{DRIVE}/image_02/data"), "*.jpg", "semantic"),
        ("KITTI queue", format!("{QUEUE}/image_02/data"), "*.png", "semantic"),
    ] {
        bench.clear()?;
        let ours = bench.ours(&format!("ingest store {folder} --preset {preset}"))?;
        let left = bench
            .ffmpeg(&format!("-pattern_type glob -i {folder}/{files} -vf mpdecimate -vsync vfr -f null -"))?;
        let frames = number(&ours["items"]);
        rows.push(json!({
            "folder": name,
            "preset": preset,
            "replaced %": percent(number(&ours["linked"]), frames),
            "by mpdecimate %": 100.0 - percent(left as f64, frames),
            "source bytes": ours["bytes_in"],
            "store": ours["bytes_stored"],
            "fewer %": 100.0 - percent(number(&ours["bytes_stored"]), number(&ours["bytes_in"])),
        }));
    }
    bench.report("folders of images", rows);
    Ok(())
}
