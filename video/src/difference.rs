//! How what a reader gets differs from an original.

use std::sync::Arc;

use crate::blocks::{Blocks, SIDE};
use crate::grid::LEVEL;
use crate::{Error, Mask, Picture, Result};

/// How the means of a picture's 8x8 blocks have moved, in R, G and B, out of 255.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Difference {
    /// The most that any has moved.
    pub worst: f64,
    /// How far they have moved on average.
    pub mean: f64,
    /// How much brighter they are on average.
    pub bias: f64,
    /// The left and top of the block that has moved most, in pixels.
    pub at: (u32, u32),
}

impl Difference {
    /// Compares two pictures of one size. What is masked counts as unchanged.
    pub fn between(original: &Picture, shown: &Picture, masks: &[Mask]) -> Result<Self> {
        let [mut before, mut after] = [original.to_rgb()?, shown.to_rgb()?];
        if before.dimensions() != after.dimensions() {
            return Err(Error::Footage("pictures of different sizes cannot be compared".into()));
        }
        for mask in masks {
            mask.paint(Arc::make_mut(&mut before));
            mask.paint(Arc::make_mut(&mut after));
        }
        let (mut worst, mut place, mut total, mut signed, mut count) = (0.0, 0, 0.0, 0.0, 0);
        let [before, after] = [before, after].map(|image| Blocks::of(&image).means.0);
        for (before, after) in before.iter().zip(&*after) {
            for (block, (&from, &to)) in before.values.iter().zip(&after.values).enumerate() {
                let change = (f64::from(to) - f64::from(from)) / f64::from(LEVEL);
                if change.abs() > worst {
                    worst = change.abs();
                    place = block;
                }
                total += change.abs();
                signed += change;
                count += 1;
            }
        }
        let (across, count) = (before[0].across, f64::from(count));
        let at = ((place % across * SIDE) as u32, (place / across * SIDE) as u32);
        Ok(Self { worst, mean: total / count, bias: signed / count, at })
    }
}
