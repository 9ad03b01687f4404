//! Keeping a moving camera's playback from going backwards, as links by objects and GIST alone would make it.

use std::ops::Range;

use crate::Features;
use crate::blocks::Blocks;
use crate::grid::LEVEL;
use crate::plugin::distance;

/// Two frames whose signatures are further apart than this have a cut between them, and no movement.
const CUT: f32 = 0.6;
/// The camera is moving if the brightness of one cell in this many has changed by more than `MOVED` levels.
const MOVING_SHARE: usize = 50;
const MOVED: u16 = 8;

/// What has been shown of one recording.
#[derive(Default)]
pub(crate) struct Playback {
    /// From its first frame to the latest one whose picture has been shown.
    shown: Option<Range<i64>>,
    /// The last frame's blocks and signature.
    last: Option<(Blocks, Vec<f32>)>,
}

impl Playback {
    /// Notes a frame, which shows the picture of this time if that is of the same stream.
    pub fn show(&mut self, frame: &Features, picture: Option<i64>) {
        let shown = self.shown.get_or_insert(frame.time..frame.time);
        shown.end = picture.unwrap_or(i64::MIN).max(shown.end);
        self.last = Some((frame.blocks.clone(), frame.signature.clone()));
    }

    /// The times of the pictures that the next frame would go back to, if the camera is moving.
    pub fn behind(&self, frame: &Features) -> Range<i64> {
        let is_moving = |(last, signature): &(Blocks, Vec<f32>)| {
            let moved = frame.blocks.cells.gaps(&last.cells, MOVED * LEVEL).count();
            distance(signature, &frame.signature) <= CUT && moved * MOVING_SHARE > last.cells.values.len()
        };
        self.shown.clone().filter(|_| self.last.as_ref().is_some_and(is_moving)).unwrap_or(0..0)
    }
}
