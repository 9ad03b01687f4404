//! Where frames come from: video files, image files and memory.
//!
//! Every source is an iterator of [`Frame`]s in order of display, divided into [`Snippet`]s.

mod cutter;
mod images;
mod known;
mod memory;
mod timestamps;
mod video;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use images::Images;
pub use known::Known;
pub use memory::Memory;
use serde::{Deserialize, Serialize};
pub use timestamps::{Timestamp, Timestamps};
pub use video::VideoFile;

use crate::{Coded, Object, Picture, Ratio, Sound};

/// A snippet ends at the first chance after this many frames. Each costs a key frame, and reading any of
/// its pictures decodes it from its start.
const SNIPPET_FRAMES: usize = 240;
/// A snippet of image files ends at this size, because reading one of its pictures reads them all.
const SNIPPET_FILE_BYTES: usize = 4 << 20;

/// One frame of a recording.
#[derive(Clone)]
#[non_exhaustive]
pub struct Frame {
    /// What it shows.
    pub picture: Picture,
    /// When, in nanoseconds on the source's clock. It does not fall from one frame to the next.
    pub time: i64,
    /// For how many nanoseconds it is shown if no frame follows.
    pub duration: i64,
    /// Its place in the recording, from 0.
    pub number: u64,
    /// The video file or image file that it is from.
    pub path: Option<Arc<Path>>,
    /// The snippet that starts with this frame. The first frame of a recording always has one.
    pub opens: Option<Snippet>,
    /// Its share of the source's bytes.
    pub bytes: u64,
    /// The caller's own detections, in place of the model's.
    pub objects: Option<Vec<Object>>,
    /// The caller's own signature, in place of GIST.
    pub embedding: Option<Vec<f32>>,
}

/// A run of frames that is stored as one piece.
#[derive(Clone, Debug)]
pub struct Snippet {
    /// The recording's clock.
    pub timing: Timing,
    /// A digest of the files or packets. Snippets with equal digests have the same pictures.
    pub digest: Option<[u8; 32]>,
    /// A video file's own packets. The frames are the first pictures that those decode to.
    pub packets: Option<Arc<Coded>>,
    /// The packets start at no key frame, and need the decoder as the snippet before left it.
    pub continues: bool,
    /// The next snippet continues this one.
    pub is_continued: bool,
    /// The sound that the source has beside these frames.
    pub sound: Vec<Sound>,
}

impl Snippet {
    /// Of image files, or of frames from memory.
    fn of_pictures(period: Ratio, digest: Option<[u8; 32]>) -> Self {
        let timing = Timing::with_period(period);
        Self { timing, digest, packets: None, continues: false, is_continued: false, sound: Vec::new() }
    }

    /// The packets, if no other snippet's go with them.
    pub fn lone_packets(&self) -> Option<&Arc<Coded>> {
        self.packets.as_ref().filter(|_| !self.continues && !self.is_continued)
    }
}

/// How a recording counts time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timing {
    /// The nominal time between frames.
    pub period: Ratio,
    /// A tick in which an exported file can give the frames' times.
    pub tick: Ratio,
}

impl Timing {
    /// For frames that come without a container, nominally one `period` apart.
    pub fn with_period(period: Ratio) -> Self {
        Self { period, tick: Ratio(1, 90_000) }
    }
}

impl Frame {
    /// A frame at time 0 that is from no file.
    pub fn new(picture: Picture) -> Self {
        let bytes = picture.file().map_or(3 * picture.pixels(), |file| file.len()) as u64;
        Self {
            picture,
            time: 0,
            duration: 0,
            number: 0,
            path: None,
            opens: None,
            bytes,
            objects: None,
            embedding: None,
        }
    }
}

/// Names the frame as the user would look for it.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) if self.picture.file().is_some() => write!(f, "{}", path.display()),
            Some(path) => write!(f, "{}, frame {}", path.display(), self.number),
            None => write!(f, "frame {}", self.number),
        }
    }
}
