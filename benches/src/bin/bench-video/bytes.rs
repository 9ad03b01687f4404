//! Frames and bytes saved, and what the same bytes would buy at a higher CRF.

use anyhow::Result;
use ripplestream_benches::{Bench, number, percent};
use ripplestream_video::source::VideoFile;
use ripplestream_video::{Picture, RgbImage};
use serde_json::{Value, json};

use crate::footage::{CLIPS, DRIVE, QUEUE, VideoBench, X264};

pub fn measure(bench: &mut Bench) -> Result<()> {
    let (mut clips, mut qualities) = (Vec::new(), Vec::new());
    for clip in CLIPS {
        bench.clear()?;
        let source = format!("data/fixed-camera/{clip}.mp4");
        let ours = bench.ours(&format!("ingest store {source} --preset guarded"))?;
        let frames = bench.ffmpeg(&format!("-i {source} {X264} -crf 23 all.mp4"))? as f64;
        let left =
            bench.ffmpeg(&format!("-i {source} -vf mpdecimate -vsync vfr {X264} -crf 23 fewer.mp4"))?;
        let (all, stored) = (bench.size("all.mp4")?, number(&ours["bytes_stored"]));
        clips.push(json!({
            "clip": clip,
            "replaced %": percent(number(&ours["linked"]), frames),
            "by mpdecimate %": 100.0 - percent(left as f64, frames),
            "source bytes": bench.size(&source)?,
            "every frame": all,
            "mpdecimate": bench.size("fewer.mp4")?,
            "store": ours["bytes_stored"],
            "fewer than every frame %": 100.0 - percent(stored, all as f64),
        }));
        qualities.extend(against_higher_crf(bench, clip, &source, stored)?);
    }
    bench.report("guarded on the fixed cameras", clips);
    bench.report("a higher CRF at equal bytes", qualities);
    folders(bench)
}

fn folders(bench: &mut Bench) -> Result<()> {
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

/// Encodes every frame at the CRF that comes nearest to our bytes, and compares both with the source.
fn against_higher_crf(bench: &Bench, clip: &str, source: &str, bytes: f64) -> Result<[Value; 2]> {
    let (mut crf, mut size) = (23.0, bench.size("all.mp4")? as f64);
    let mut steps_to_halve = 6.0;
    for _ in 0..6 {
        if (size / bytes - 1.0).abs() < 0.01 {
            break;
        }
        let (step, before) = (steps_to_halve * (size / bytes).log2(), size);
        crf += step;
        bench.ffmpeg(&format!("-i {source} {X264} -crf {crf} all.mp4"))?;
        size = bench.size("all.mp4")? as f64;
        steps_to_halve = (step / (before / size).log2()).clamp(2.0, 12.0);
    }
    let decode = |name: &str| VideoFile::open(&bench.path(name), &|_| ());
    let (mut ours, mut peer) = (Quality::default(), Quality::default());
    for ((original, stored), other) in decode(source)?.zip(bench.frames(clip)?).zip(decode("all.mp4")?) {
        let (original, stored) = (original?.picture.to_rgb()?, stored?);
        let is_kept = stored.representative.is_none();
        ours.add(&original, &stored.picture, is_kept)?;
        peer.add(&original, &other?.picture, is_kept)?;
    }
    Ok([
        ours.row(clip, "ours, CRF 23".into(), bytes),
        peer.row(clip, format!("every frame, CRF {crf:.1}"), size),
    ])
}

#[derive(Default)]
struct Quality {
    /// Each frame's mean squared error, and whether we keep it.
    frames: Vec<(f64, bool)>,
    worst_block: f64,
}

impl Quality {
    /// The clips' sides are multiples of 8, so every block is whole.
    fn add(&mut self, original: &RgbImage, copy: &Picture, is_kept: bool) -> Result<()> {
        let (copy, across) = (copy.to_rgb()?, original.width() / 8);
        let (mut squares, mut blocks) = (0, vec![[0i64; 3]; (across * original.height() / 8) as usize]);
        for ((x, y, a), b) in original.enumerate_pixels().zip(copy.pixels()) {
            for (channel, sum) in blocks[(y / 8 * across + x / 8) as usize].iter_mut().enumerate() {
                let error = i64::from(a[channel]) - i64::from(b[channel]);
                (*sum, squares) = (*sum + error, squares + error * error);
            }
        }
        self.frames.push((squares as f64 / original.len() as f64, is_kept));
        let worst = blocks.as_flattened().iter().map(|sum| sum.abs()).max().unwrap_or(0);
        self.worst_block = self.worst_block.max(worst as f64 / 64.0);
        Ok(())
    }

    fn row(&self, clip: &str, method: String, bytes: f64) -> Value {
        let psnr = |only_kept: bool| {
            let errors: Vec<f64> =
                self.frames.iter().filter(|frame| frame.1 || !only_kept).map(|frame| frame.0).collect();
            10.0 * (255.0 * 255.0 * errors.len() as f64 / errors.iter().sum::<f64>()).log10()
        };
        json!({
            "clip": clip,
            "method": method,
            "bytes": bytes as u64,
            "PSNR, all frames": psnr(false),
            "PSNR, frames that we keep": psnr(true),
            "worst block": self.worst_block,
        })
    }
}
