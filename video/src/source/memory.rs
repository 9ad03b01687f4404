//! Frames from pictures in memory.

use super::{Frame, SNIPPET_FILE_BYTES, SNIPPET_FRAMES, Snippet};
use crate::{Picture, Ratio, Result};

/// A snippet's packets wait in memory, so it ends early at this many pixels: 240 frames of 1920x1080.
const SNIPPET_PIXELS: usize = SNIPPET_FRAMES * 1920 * 1080;
/// Lossless packets can be as large as the pixels.
const LOSSLESS_SNIPPET_PIXELS: usize = 24 << 20;

/// Numbers pictures as the frames of one recording, at a steady rate.
pub struct Memory {
    period: Ratio,
    most_pixels: usize,
    number: u64,
    /// What the current snippet has so far.
    snippet: Option<Filled>,
}

#[derive(Default)]
struct Filled {
    frames: usize,
    pixels: usize,
    file_bytes: usize,
}

impl Memory {
    /// For frames one `period` apart. Those that will be encoded without loss get shorter snippets.
    pub fn new(period: Ratio, is_lossless: bool) -> Self {
        let most_pixels = if is_lossless { LOSSLESS_SNIPPET_PIXELS } else { SNIPPET_PIXELS };
        Self { period, most_pixels, number: 0, snippet: None }
    }

    /// The next frame. A snippet holds either image files or pixels, so a change between them starts another.
    pub fn frame(&mut self, picture: Picture) -> Result<Frame> {
        let number = self.number;
        let picture = picture.into_file_or_rgb().map_err(|error| error.at(format!("frame {number}")))?;
        let has_room = |filled: &Filled| {
            filled.frames < SNIPPET_FRAMES
                && filled.pixels < self.most_pixels
                && filled.file_bytes < SNIPPET_FILE_BYTES
                && (filled.file_bytes > 0) == picture.file().is_some()
        };
        let current = self.snippet.take().filter(has_room);
        let opens = current.is_none().then(|| Snippet::of_pictures(self.period, None));
        let filled = self.snippet.insert(current.unwrap_or_default());
        filled.frames += 1;
        filled.pixels += picture.pixels();
        filled.file_bytes += picture.file().map_or(0, |file| file.len());
        self.number += 1;
        let (time, duration) = (self.period.nanoseconds(number as i64), self.period.nanoseconds(1));
        Ok(Frame { time, duration, number, opens, ..Frame::new(picture) })
    }
}
