//! Video from end to end. Clips are made and inspected with the `ffmpeg` and `ffprobe` commands.
#![cfg(feature = "video")]
#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

mod archive;
mod cache;
mod cases;
mod clips;
mod coding;
#[path = "../common/mod.rs"]
mod common;
mod damage;
mod duplicates;
mod export;
mod faint;
mod files;
mod growth;
mod input;
mod models;
mod objects;
mod onnx;
mod originals;
mod places;
mod promises;
mod real;
mod report;
mod search;
mod storage;
mod support;
mod tune;
