//! Whether a detector that is not ours finds the same things in a copy as in its source.
//!
//! It asks `facebook/detr-resnet-50` about the 16 busiest frames of each clip, and needs the Python packages `torch`,
//! `torchvision`, `timm` and `transformers`.

use std::fs;

use anyhow::Result;
use ripplestream_benches::Bench;
use ripplestream_video::Picture;

use crate::footage::{VideoBench, X264};
use crate::quality::Reference;

/// So many frames of each clip are looked at.
const SAMPLE: usize = 16;

pub fn measure(bench: &mut Bench, only: &[String]) -> Result<()> {
    for clip in bench.clips(only)? {
        bench.clear()?;
        let sample = Reference::of(bench.decode(&clip)?)?.busiest(SAMPLE);
        bench.ours(&format!("ingest store {clip} --stream ours --preset guarded"))?;
        encode_to_size(bench, &clip, bench.size("store")? as f64)?;
        let save = |version: &str, pictures: &mut dyn Iterator<Item = Result<Picture>>| {
            let folder = bench.path(&format!("sample/{clip}/{version}"));
            fs::create_dir_all(&folder)?;
            let mut wanted = pictures.enumerate().filter(|(number, _)| sample.contains(number));
            wanted.try_for_each(|(number, it)| {
                anyhow::Ok(fs::write(folder.join(format!("{number}.png")), it?.to_file()?)?)
            })
        };
        save("source", &mut bench.decode(&clip)?)?;
        save("x264", &mut bench.decode("peer.mp4")?)?;
        save("guarded", &mut bench.frames("ours")?.map(|frame| Ok(frame?.picture)))?;
    }
    let rows = bench.python("video/detr.py", "sample")?;
    bench.report("DETR on copies of equal bytes, against DETR on the source", serde_json::from_value(rows)?);
    Ok(())
}

/// Leaves `peer.mp4` with about so many bytes in its packets.
fn encode_to_size(bench: &Bench, clip: &str, bytes: f64) -> Result<()> {
    let encode = |crf: f64| {
        bench.ffmpeg(&format!("-i {clip} {X264} -crf {crf} peer.mp4"))?;
        anyhow::Ok((bench.packet_bytes("peer.mp4")? / bytes).log2())
    };
    let (mut crf, mut steps_to_halve) = (30.0, 5.0);
    let mut excess = encode(crf)?;
    for _ in 0..6 {
        if excess.abs() < 0.03 {
            break;
        }
        let (step, before) = (steps_to_halve * excess, excess);
        crf += step;
        excess = encode(crf)?;
        steps_to_halve = (step / (before - excess)).clamp(0.5, 12.0);
    }
    Ok(())
}
