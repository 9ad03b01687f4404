//! Telling whether one picture is an edited copy of another.
//!
//! An embedding only says that two pictures show the same things, as two photographs of one street do. In a copy, the
//! fine detail agrees too once it has been laid over the original. That is checked here, in brightness alone.

mod align;
mod plane;
mod tiles;

use image::RgbImage;

use self::align::{Warp, refine, window_of};
use self::plane::Plane;
use crate::picture::resize;

const SIDE: usize = 128;
/// Pictures are laid over each other at these sizes in turn, and each with the least correlation that is worth going on from.
const STAGES: [(usize, f32); 3] = [(16, 0.4), (32, 0.65), (64, 0.8)];

/// A small grey copy of a picture.
pub struct Miniature {
    /// The picture's width over its height.
    proportion: f32,
    levels: Vec<u8>,
}

impl Miniature {
    /// The length of what [`to_bytes`](Self::to_bytes) gives.
    pub const BYTES: usize = 4 + SIDE * SIDE;

    /// That of a picture of any size.
    pub fn of(image: &RgbImage) -> Self {
        let luma =
            |&[r, g, b]: &[u8; 3]| ((77 * u32::from(r) + 150 * u32::from(g) + 29 * u32::from(b)) >> 8) as u8;
        let levels = resize(image, SIDE as u32, SIDE as u32).as_chunks().0.iter().map(luma).collect();
        Self { proportion: image.width() as f32 / image.height() as f32, levels }
    }

    /// For putting it aside.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.proportion.to_le_bytes()[..], &self.levels].concat()
    }

    /// Takes what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes([a, b, c, d, levels @ ..]: &[u8; Self::BYTES]) -> Self {
        Self { proportion: f32::from_le_bytes([*a, *b, *c, *d]), levels: levels.into() }
    }

    /// Whether either is the other, or at least a quarter of it, but for its size, its colours, a mirror or a slight turn.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        if self.levels == other.levels {
            return true;
        }
        let planes =
            [self, other].map(|it| Plane::new(SIDE, it.levels.iter().map(|&level| level.into()).collect()));
        let ratio = self.proportion / other.proportion;
        let ways = [(&planes[1], &planes[0], ratio), (&planes[0], &planes[1], ratio.recip())];
        let mut guesses = Vec::new();
        for (whole, part, ratio) in ways {
            for part in [part.clone(), part.mirrored()] {
                let (likeness, warp) = window_of(whole, &part, ratio);
                guesses.push((likeness, warp, whole, part));
            }
        }
        guesses.sort_by(|a, b| b.0.total_cmp(&a.0));
        guesses.iter().take(2).any(|(_, warp, whole, part)| fits(whole, part, *warp))
    }
}

fn fits(whole: &Plane, part: &Plane, mut warp: Warp) -> bool {
    for (side, least) in STAGES {
        let correlation;
        (warp, correlation) = refine(whole, part, warp, side);
        if correlation < least {
            return false;
        }
    }
    let (side, _) = STAGES[STAGES.len() - 1];
    warp.is_edit() && tiles::agree([&whole.through(&warp, side), &part.shrunk(side)], !warp.is_upright())
}
