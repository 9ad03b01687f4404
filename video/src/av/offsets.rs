//! Telling an encoder where to spend its bits.
#![allow(unsafe_code, reason = "ffmpeg-next cannot fill a frame's side data")]

use ffmpeg_next::ffi::{self, AVRational, AVRegionOfInterest};
use ffmpeg_next::frame;

/// What to add to the quantiser in each square of a picture. Six steps double it.
pub(crate) struct Offsets {
    /// Of a square, in pixels.
    pub side: usize,
    pub across: usize,
    pub steps: Vec<i8>,
}

impl Offsets {
    /// As fine as the encoder can be, everywhere.
    pub fn finest() -> Self {
        Self { side: crate::MAX_SIDE as usize, across: 1, steps: vec![i8::MIN] }
    }

    /// Adds them to a frame, for an encoder whose quantiser has so many steps in all.
    pub(super) fn attach(&self, frame: &mut frame::Video, range: i32) {
        let mut regions = Vec::new();
        for (y, row) in self.steps.chunks(self.across).enumerate() {
            let mut x = 0;
            for run in row.chunk_by(|a, b| a == b) {
                regions.push(AVRegionOfInterest {
                    self_size: size_of::<AVRegionOfInterest>() as u32,
                    top: (y * self.side) as i32,
                    bottom: ((y + 1) * self.side) as i32,
                    left: (x * self.side) as i32,
                    right: ((x + run.len()) * self.side) as i32,
                    qoffset: AVRational { num: i32::from(run[0]).max(-range), den: range },
                });
                x += run.len();
            }
        }
        let kind = ffi::AVFrameSideDataType::AV_FRAME_DATA_REGIONS_OF_INTEREST;
        // SAFETY: the frame is live and ours. FFmpeg returns null, or an aligned buffer of the length asked for.
        unsafe {
            if let Some(side) =
                ffi::av_frame_new_side_data(frame.as_mut_ptr(), kind, size_of_val(&*regions)).as_ref()
            {
                side.data
                    .cast::<AVRegionOfInterest>()
                    .copy_from_nonoverlapping(regions.as_ptr(), regions.len());
            }
        }
    }
}
