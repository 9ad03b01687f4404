//! The footage, and the tools that only video needs.

use std::process::Command;

use anyhow::{Context, Result};
use ripplestream::Store;
use ripplestream::video::Frames;
use ripplestream_benches::{Bench, number_after};
use ripplestream_video::Picture;
use ripplestream_video::source::VideoFile;

pub const CLIPS: [&str; 3] = ["bottle-detection", "car-detection", "one-by-one-person-detection"];
pub const DRIVE: &str = "data/kitti/2011_09_26/2011_09_26_drive_0001_sync";
pub const QUEUE: &str = "data/kitti/2011_09_26/queue";
/// What a camera's owner would otherwise use.
pub const X264: &str = "-c:v libx264 -preset veryfast -c:a copy";

/// Noise of about 5 levels in each plane, coded finely enough to keep most of it.
const NOISY: &str =
    "-vf noise=alls=10:allf=t:all_seed=1 -c:v libx264 -preset superfast -crf 20 -g 60 -threads 3";

pub trait VideoBench {
    /// Runs `ffmpeg`, and returns how many frames it wrote.
    fn ffmpeg(&self, arguments: &str) -> Result<u64>;

    /// Makes the fixed cameras' clips without their sound, and a noisy copy of each, or `only` some. Returns their names.
    fn clips(&self, only: &[String]) -> Result<Vec<String>>;

    /// The pictures of a video file.
    fn decode(&self, file: &str) -> Result<Box<dyn Iterator<Item = Result<Picture>>>>;

    /// The size of a file without its container.
    fn packet_bytes(&self, file: &str) -> Result<f64>;

    /// Reads a stream of the store.
    fn frames(&self, stream: &str) -> Result<Frames>;
}

impl VideoBench for Bench {
    fn ffmpeg(&self, arguments: &str) -> Result<u64> {
        let output = self.run(Command::new("ffmpeg"), &format!("-v error -y -progress - {arguments}"))?;
        number_after("frame=", &output.stdout).context("ffmpeg wrote no frames")
    }

    fn clips(&self, only: &[String]) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (prefix, arguments) in [("", "-c copy"), ("noisy-", NOISY)] {
            for clip in CLIPS {
                let name = format!("{prefix}{}.mp4", clip.trim_end_matches("-detection"));
                if !only.is_empty() && !only.iter().any(|wanted| name == format!("{wanted}.mp4")) {
                    continue;
                }
                if !self.path(&name).exists() {
                    self.ffmpeg(&format!("-i data/fixed-camera/{clip}.mp4 -an {arguments} {name}"))?;
                }
                names.push(name);
            }
        }
        Ok(names)
    }

    fn decode(&self, file: &str) -> Result<Box<dyn Iterator<Item = Result<Picture>>>> {
        Ok(Box::new(VideoFile::open(&self.path(file), &|_| ())?.map(|frame| Ok(frame?.picture))))
    }

    fn packet_bytes(&self, file: &str) -> Result<f64> {
        let sizes = self.run(
            Command::new("ffprobe"),
            &format!("-show_entries packet=size -of default=nw=1:nk=1 {file}"),
        )?;
        Ok(String::from_utf8(sizes.stdout)?.lines().flat_map(str::parse::<f64>).sum())
    }

    fn frames(&self, stream: &str) -> Result<Frames> {
        Ok(Frames::new(Store::open(self.path("store"))?.stream(stream)?, None, None)?)
    }
}
