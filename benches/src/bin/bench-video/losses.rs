//! What replacing frames loses, by the labels of the data sets' publishers.
//!
//! Each frame's labels are compared with those of the frame that stands in for it. The peers keep as near to our
//! number of frames as they can: every nth frame, and a 256-bit DCT hash that may link to any kept frame. One of
//! CDnet's frames shows a vehicle if 200 of its pixels are labelled as moving.

use std::fs;

use anyhow::{Context, Result};
use ripplestream_benches::Bench;
use serde_json::{Map, Value};

use crate::footage::{DRIVE, VideoBench};

pub fn measure(bench: &mut Bench) -> Result<()> {
    let kitti =
        ["semantic", "semantic --box-overlap 0.3", "semantic --box-overlap 0.5", "semantic --score-margin 0"];
    let rows = compare(bench, &format!("kitti {DRIVE}"), &format!("{DRIVE}/image_02/data"), &kitti)?;
    bench.report("lost by the tracklets of KITTI drive 0001", rows);

    let labelled = "data/cdnet-traffic/input --include in0009* --include in001*";
    let rows = compare(bench, "cdnet data/cdnet-traffic", labelled, &["guarded", "semantic"])?;
    bench.report("lost by the masks of cdnet-traffic, frames 900 to 1570", rows);
    Ok(())
}

fn compare(bench: &Bench, labels: &str, input: &str, presets: &[&str]) -> Result<Vec<Value>> {
    let mut rows = Vec::new();
    for preset in presets {
        bench.clear()?;
        bench.ours(&format!("ingest store {input} --stream frames --preset {preset}"))?;
        let links = bench
            .frames("frames")?
            .map(|frame| frame.map(|frame| frame.representative.map_or(frame.number, |(_, number)| number)));
        fs::write(bench.path("links.json"), serde_json::to_vec(&links.collect::<Result<Vec<_>, _>>()?)?)?;
        let measured = bench.python("video/losses.py", &format!("{labels} links.json"))?;
        for row in measured.as_array().context("the peer gave no rows")? {
            let mut cells = Map::from_iter([("setting".into(), Value::from(*preset))]);
            cells.extend(row.as_object().cloned().unwrap_or_default());
            rows.push(cells.into());
        }
    }
    Ok(rows)
}
