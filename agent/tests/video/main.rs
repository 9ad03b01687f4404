//! Video from end to end. Clips are made and inspected with the `ffmpeg` and `ffprobe` commands.
#![cfg(feature = "video")]
#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

mod cases;
#[path = "../common/mod.rs"]
mod common;
mod export;
mod input;
mod objects;
mod promises;
mod real;
mod report;
mod storage;
mod support;
mod tune;
