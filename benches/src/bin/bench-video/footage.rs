//! The footage, and the tools that only video needs.

use std::process::Command;

use anyhow::{Context, Result};
use ripplestream::Store;
use ripplestream::video::Frames;
use ripplestream_benches::{Bench, number_after};

pub const CLIPS: [&str; 3] = ["bottle-detection", "car-detection", "one-by-one-person-detection"];
pub const DRIVE: &str = "data/kitti/2011_09_26/2011_09_26_drive_0001_sync";
pub const QUEUE: &str = "data/kitti/2011_09_26/queue";
/// The encoder's settings for every peer. They are ours too.
pub const X264: &str = "-c:v libx264 -preset veryfast -c:a copy";

pub trait VideoBench {
    /// Runs `ffmpeg`, and returns how many frames it wrote.
    fn ffmpeg(&self, arguments: &str) -> Result<u64>;

    /// Reads a stream of the store.
    fn frames(&self, stream: &str) -> Result<Frames>;
}

impl VideoBench for Bench {
    fn ffmpeg(&self, arguments: &str) -> Result<u64> {
        let output = self.run(Command::new("ffmpeg"), &format!("-v error -y -progress - {arguments}"))?;
        number_after("frame=", &output.stdout).context("ffmpeg wrote no frames")
    }

    fn frames(&self, stream: &str) -> Result<Frames> {
        Ok(Frames::new(Store::open(self.path("store"))?.stream(stream)?, None, None)?)
    }
}
