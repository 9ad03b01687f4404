//! Table 2 of the RippleStream paper: the frames and bytes saved on recordings from cars, beside gzip.
//!
//! Bytes saved compares the store with the image files, and gzip is of a `tar` file of them. Video compares two H.264
//! files of every frame at CRF 23, before and after replacement, which is how we read the paper's last column.

use std::path::PathBuf;

use anyhow::Result;
use ripplestream_benches::{Bench, number, percent};
use ripplestream_datasets::{Drive, Error, Frames};
use serde_json::{Value, json};

/// A set, its size, and its savings in frames, by gzip and as video.
const PUBLISHED: [(&str, &str, [f64; 3]); 4] = [
    ("KITTI", "6.3 GB", [42.0, 1.5, 13.0]),
    ("UMich Downtown", "78 GB", [66.0, 26.0, 60.0]),
    ("UMich Ford", "119 GB", [66.0, 27.0, 51.0]),
    ("CCSAD", "8 MB", [38.0, 17.0, 23.0]),
];

/// What one preset makes of some recordings.
#[derive(Clone, Copy, Default)]
struct Totals {
    frames: f64,
    replaced: f64,
    files: f64,
    stored: f64,
    gzip: f64,
    /// As H.264, before and after frames are replaced.
    videos: [f64; 2],
}

pub fn measure(bench: &mut Bench, folders: &[PathBuf]) -> Result<()> {
    let drives = match Drive::all(Some(&bench.path("data/kitti")), 2) {
        Err(Error::Absent(_)) if !folders.is_empty() => Vec::new(),
        drives => drives?,
    };
    let mut recordings = Vec::new();
    for drive in &drives {
        recordings.push((format!("KITTI {}", drive.name), drive.frames()?));
    }
    for folder in folders {
        recordings.push((folder.display().to_string(), Frames::open(folder)?));
    }

    let (mut rows, mut kitti) = (Vec::new(), Totals::default());
    for (index, (name, frames)) in recordings.iter().enumerate() {
        let input = format!("frames-{index}");
        bench.link(&input, &frames.folder)?;
        // At a limit of 0 a frame is replaced only by its like, so both videos come from one encoder.
        let (_, before) = encode(bench, &input, "--block-limit 0")?;
        let gzip = bench.gzip(&frames.files)? as f64;
        for preset in ["semantic", "guarded"] {
            let (summary, after) = encode(bench, &input, &format!("--preset {preset}"))?;
            let [frames, replaced, files] = ["items", "linked", "bytes_in"].map(|key| number(&summary[key]));
            let stored = bench.size("store")? as f64;
            let own = Totals { frames, replaced, files, stored, gzip, videos: [before, after] };
            rows.push(own.row(name, preset));
            if index < drives.len() && preset == "semantic" {
                kitti = kitti.plus(own);
            }
        }
        if index + 1 == drives.len() {
            rows.push(kitti.row("KITTI, all drives", "semantic"));
        }
    }
    let published = PUBLISHED.map(|(name, size, [frames, gzip, video])| {
        json!({ "set": name, "size": size, "frames saved %": frames, "gzip saves %": gzip, "video saved %": video })
    });
    bench.report("Table 2, as published", published.into());
    bench.report("Table 2", rows);
    Ok(())
}

/// The summary of an ingest, and the bytes of a video of all its frames as they are read back.
fn encode(bench: &Bench, input: &str, flags: &str) -> Result<(Value, f64)> {
    bench.clear()?;
    let summary = bench.ours(&format!("ingest store {input} --stream frames {flags}"))?;
    bench.ours("export store --stream frames --crf 23 -o out/frames.mp4")?;
    Ok((summary, bench.size("out")? as f64))
}

impl Totals {
    fn plus(self, other: Self) -> Self {
        Self {
            frames: self.frames + other.frames,
            replaced: self.replaced + other.replaced,
            files: self.files + other.files,
            stored: self.stored + other.stored,
            gzip: self.gzip + other.gzip,
            videos: [0, 1].map(|which| self.videos[which] + other.videos[which]),
        }
    }

    fn row(&self, name: &str, preset: &str) -> Value {
        let saved = |after, before| 100.0 - percent(after, before);
        json!({
            "recording": name, "preset": preset, "frames": self.frames as u64, "bytes": self.files as u64,
            "frames saved %": percent(self.replaced, self.frames), "bytes saved %": saved(self.stored, self.files),
            "gzip saves %": saved(self.gzip, self.files), "video saved %": saved(self.videos[1], self.videos[0]),
        })
    }
}
