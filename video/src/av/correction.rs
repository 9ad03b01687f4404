//! Coding single blocks of a picture again, more finely, on top of what the codec gives.
//!
//! The order and types of the fields, and the arithmetic of [`Raster::correct`], are part of the store's format.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Raster;
use crate::blocks::SIDE;
use crate::{Error, Result};

/// What to add to one 8x8 block of a decoded picture.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Correction {
    /// The block's place, counted row by row.
    pub(crate) block: usize,
    step: u16,
    /// For each of the block's samples, row by row in each plane, how many steps to add.
    counts: Vec<i16>,
}

impl Correction {
    /// About how many bytes it takes in a store.
    pub(crate) fn bytes(&self) -> usize {
        8 + self.counts.iter().filter(|count| **count != 0).count()
    }
}

impl Raster {
    /// What brings a block to within half a `step` of the original's, which has the same planar layout. The step is
    /// in levels of 8 bits, and 0 is exact.
    pub fn correction(&self, original: &Self, block: usize, step: u16) -> Correction {
        let step = (if self.layout().is_deep() { 4 * step } else { step }).max(1);
        let count = |(plane, x, y)| {
            let error = f32::from(original.sample(plane, x, y)) - f32::from(self.sample(plane, x, y));
            (error / f32::from(step)).round() as i16
        };
        Correction { block, step, counts: self.places(block).into_iter().map(count).collect() }
    }

    /// Applies corrections in order, to a copy if the pixels are shared.
    pub fn correct(&mut self, corrections: &[Correction]) -> Result<()> {
        let layout = self.layout();
        let misfit = || Error::Footage("a correction does not fit its picture".into());
        if layout.encodable().with_plain_name().format != layout.with_plain_name().format {
            return Err(misfit());
        }
        self.own()?;
        let highest = if layout.is_deep() { 1023 } else { 255 };
        for Correction { block, step, counts } in corrections {
            let places = self.places(*block);
            if places.len() != counts.len() {
                return Err(misfit());
            }
            for ((plane, x, y), &count) in places.into_iter().zip(counts) {
                let level = i64::from(self.sample(plane, x, y)) + i64::from(count) * i64::from(*step);
                self.set_sample(plane, x, y, level.clamp(0, highest) as u16);
            }
        }
        Ok(())
    }

    /// The plane, column and row of each sample of a block.
    fn places(&self, block: usize) -> Vec<(usize, usize, usize)> {
        let (width, height) = (self.frame.width() as usize, self.frame.height() as usize);
        let across = width.div_ceil(SIDE);
        let span = |index: usize, whole: usize, own: usize| -> Range<usize> {
            let side = if own < whole { SIDE / 2 } else { SIDE };
            index.saturating_mul(side)..own.min(index.saturating_add(1).saturating_mul(side))
        };
        let mut places = Vec::new();
        for plane in 0..3 {
            let columns = span(block % across, width, self.frame.plane_width(plane) as usize);
            for y in span(block / across, height, self.frame.plane_height(plane) as usize) {
                places.extend(columns.clone().map(|x| (plane, x, y)));
            }
        }
        places
    }

    fn sample(&self, plane: usize, x: usize, y: usize) -> u16 {
        let row = &self.frame.data(plane)[y * self.frame.stride(plane)..];
        if self.layout().is_deep() { u16::from_le_bytes([row[2 * x], row[2 * x + 1]]) } else { row[x].into() }
    }

    fn set_sample(&mut self, plane: usize, x: usize, y: usize, level: u16) {
        let (start, is_deep) = (y * self.frame.stride(plane), self.layout().is_deep());
        let row = &mut self.frame.data_mut(plane)[start..];
        if is_deep {
            row[2 * x..][..2].copy_from_slice(&level.to_le_bytes());
        } else {
            row[x] = level as u8;
        }
    }
}
