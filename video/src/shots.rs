//! Following what changes from one frame to the next, without a model.

use crate::blocks::Blocks;
use crate::noise::stands_out_in_any_light;
use crate::rule::{BLOCK_LIMIT, masked};
use crate::{Mask, Picture, Result};

/// Under this limit, the least change that stands out is 13 levels. A codec's key frames change less.
const MOTION_LIMIT: u8 = 40;

/// Divides pictures into shots: runs in which nothing stands out from the noise against the first.
pub struct Shots {
    limit: u8,
    /// Whether the light may change by more than the limit.
    is_in_any_light: bool,
    masks: Vec<Mask>,
    first: Option<((u32, u32), Blocks)>,
}

impl Default for Shots {
    /// A shot ends where the picture check of `guarded` would keep a frame.
    fn default() -> Self {
        Self { limit: BLOCK_LIMIT, is_in_any_light: false, masks: Vec::new(), first: None }
    }
}

impl Shots {
    /// A shot ends where something has moved outside the masks.
    pub fn between_motions(masks: &[Mask]) -> Self {
        Self { limit: MOTION_LIMIT, is_in_any_light: true, masks: masks.into(), first: None }
    }

    /// Whether the next picture starts a shot.
    pub fn starts(&mut self, picture: &Picture) -> Result<bool> {
        let image = masked(picture, &self.masks)?;
        Ok(self.starts_with(image.dimensions(), &Blocks::of(&image)))
    }

    pub(crate) fn starts_with(&mut self, size: (u32, u32), blocks: &Blocks) -> bool {
        let goes_on = self.first.as_ref().is_some_and(|(own, first)| {
            *own == size
                && (self.is_in_any_light || blocks.means.is_within(&first.means, self.limit))
                && !stands_out_in_any_light(blocks, first, self.limit, &self.masks)
        });
        if !goes_on {
            self.first = Some((size, blocks.clone()));
        }
        !goes_on
    }
}
