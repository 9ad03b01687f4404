//! Frames from image files.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::{Frame, SNIPPET_FILE_BYTES, SNIPPET_FRAMES, Snippet, Timestamps};
use crate::{Error, MAX_PIXELS, Notice, Picture, Ratio, Result, SECOND};

/// No image within the limit on size needs more: four channels of 16 bits, uncompressed.
const MAX_FILE_BYTES: u64 = 9 * MAX_PIXELS;

/// Image files as the frames of one recording. They keep their bytes, and are decoded only when looked at.
pub struct Images<'a> {
    files: &'a [PathBuf],
    times: Option<Vec<i64>>,
    period: Ratio,
    notice: Notice<'a>,
    /// How many files have been read.
    position: usize,
    ready: VecDeque<Frame>,
}

impl<'a> Images<'a> {
    /// Frames one `period` apart.
    pub fn at_rate(files: &'a [PathBuf], period: Ratio, notice: Notice<'a>) -> Self {
        Self { files, times: None, period, notice, position: 0, ready: VecDeque::new() }
    }

    /// Frames at the times that were read for these files. A lone frame lasts `fallback`.
    pub fn at_times(files: &'a [PathBuf], times: &Timestamps, fallback: Ratio, notice: Notice<'a>) -> Self {
        let span = times.offsets.last().copied().unwrap_or(0);
        let fps = (files.len() as f64 - 1.0) * SECOND as f64 / span as f64;
        let period = Ratio::period_of(fps).unwrap_or(fallback);
        Self { times: Some(times.offsets.clone()), ..Self::at_rate(files, period, notice) }
    }

    /// Leaves out the first files, which have been read before.
    #[must_use]
    pub fn after(self, files: usize) -> Self {
        Self { position: files, ..self }
    }

    /// What is wrong with each of some files that cannot be a frame, after its place among them.
    pub fn faults(files: &[PathBuf]) -> Vec<(usize, Error)> {
        let decode = |path: &PathBuf| {
            let picture = Picture::from_file(read(path)?).and_then(|picture| picture.to_rgb());
            picture.map_err(|error| error.at(path.display()))
        };
        files.par_iter().enumerate().filter_map(|(place, path)| Some((place, decode(path).err()?))).collect()
    }

    fn read_snippet(&mut self) -> Result<()> {
        let (mut hasher, mut bytes) = (blake3::Hasher::new(), 0);
        while let Some(path) = self.files.get(self.position)
            && self.ready.len() < SNIPPET_FRAMES
            && bytes < SNIPPET_FILE_BYTES
        {
            let number = self.position;
            self.position += 1;
            let file = read(path)?;
            // A camera that loses power leaves its last file incomplete.
            if number > 0 && self.position == self.files.len() && Picture::is_incomplete(&file) {
                (self.notice)(&format!("{}: it is cut short; the frames before it are kept", path.display()));
                break;
            }
            hasher.update(&file.len().to_le_bytes()).update(&file);
            bytes += file.len();
            let picture = Picture::from_file(file).map_err(|error| error.at(path.display()))?;
            let steady = || self.period.nanoseconds(number as i64);
            self.ready.push_back(Frame {
                time: self.times.as_ref().and_then(|times| times.get(number).copied()).unwrap_or_else(steady),
                duration: self.period.nanoseconds(1),
                number: number as u64,
                path: Some(path.as_path().into()),
                ..Frame::new(picture)
            });
        }
        if let Some(first) = self.ready.front_mut() {
            first.opens = Some(Snippet::of_pictures(self.period, Some(hasher.finalize().into())));
        }
        Ok(())
    }
}

fn read(path: &Path) -> Result<Arc<[u8]>> {
    let unreadable = |error: std::io::Error| Error::in_file(path, error);
    if fs::metadata(path).map_err(unreadable)?.len() > MAX_FILE_BYTES {
        return Err(Error::in_file(path, "this file is too large to be a frame"));
    }
    Ok(fs::read(path).map_err(unreadable)?.into())
}

impl Iterator for Images<'_> {
    type Item = Result<Frame>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty()
            && let Err(error) = self.read_snippet()
        {
            (self.position, self.ready) = (self.files.len(), VecDeque::new());
            return Some(Err(error));
        }
        self.ready.pop_front().map(Ok)
    }
}
