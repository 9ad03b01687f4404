//! Frames from pictures in memory.

use super::{Frame, SNIPPET_FRAMES, Snippet, Timing};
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
    /// The frames and pixels that the current snippet still has room for.
    room: (usize, usize),
}

impl Memory {
    /// For frames one `period` apart. Those that will be encoded without loss get shorter snippets.
    pub fn new(period: Ratio, is_lossless: bool) -> Self {
        let most_pixels = if is_lossless { LOSSLESS_SNIPPET_PIXELS } else { SNIPPET_PIXELS };
        Self { period, most_pixels, number: 0, room: (0, 0) }
    }

    /// The next frame. An image file is decoded, because a snippet holds either files or packets.
    pub fn frame(&mut self, picture: Picture) -> Result<Frame> {
        let (number, bytes) = (self.number, Frame::new(picture.clone()).bytes);
        let picture = picture.into_pixels().map_err(|error| error.at(format!("frame {number}")))?;
        let opens = (self.room.0 == 0 || self.room.1 == 0).then(|| {
            self.room = (SNIPPET_FRAMES, self.most_pixels);
            Snippet {
                timing: Timing::with_period(self.period),
                digest: None,
                packets: None,
                sound: Vec::new(),
            }
        });
        self.room = (self.room.0 - 1, self.room.1.saturating_sub(picture.pixels()));
        self.number += 1;
        let (time, duration) = (self.period.nanoseconds(number as i64), self.period.nanoseconds(1));
        Ok(Frame { time, duration, number, opens, bytes, ..Frame::new(picture) })
    }
}
