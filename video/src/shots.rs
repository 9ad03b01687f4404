//! Following what changes from one frame to the next, without a model.

use crate::blocks::Blocks;
use crate::noise::{has_moved, stands_out_in_any_light};
use crate::rule::{BLOCK_LIMIT, masked};
use crate::{Mask, Picture, Result};

/// Divides pictures into shots. By default one ends where the picture check of `guarded` would keep a frame.
#[derive(Default)]
pub struct Shots {
    ends_at_motion: bool,
    masks: Vec<Mask>,
    /// The size and the blocks of this shot's first picture.
    first: Option<((u32, u32), Blocks)>,
}

impl Shots {
    /// A shot ends where something has moved outside the masks.
    pub fn between_motions(masks: &[Mask]) -> Self {
        Self { ends_at_motion: true, masks: masks.into(), first: None }
    }

    /// Whether the next picture starts a shot.
    pub fn starts(&mut self, picture: &Picture) -> Result<bool> {
        let image = masked(picture, &self.masks)?;
        Ok(self.starts_with(image.dimensions(), &Blocks::of(&image)))
    }

    pub(crate) fn starts_with(&mut self, size: (u32, u32), blocks: &Blocks) -> bool {
        let differs = |first: &Blocks| match self.ends_at_motion {
            true => has_moved(blocks, first, &self.masks),
            false => {
                !blocks.means.is_within(&first.means, BLOCK_LIMIT)
                    || stands_out_in_any_light(blocks, first, BLOCK_LIMIT, &self.masks)
            }
        };
        let starts = self.first.as_ref().is_none_or(|(own, first)| *own != size || differs(first));
        if starts {
            self.first = Some((size, blocks.clone()));
        }
        starts
    }
}
