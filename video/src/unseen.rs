//! The check on what 8-bit RGB does not show of an image file: its transparency, and the levels of a deep one.

use image::{DynamicImage, GenericImageView};
use serde::{Deserialize, Serialize};

use crate::Mask;
use crate::blocks::SIDE;

/// The mean of every 8x8 block in the file's own levels: of every channel if it is deep, and else of its alpha.
///
/// Depth and thermal cameras use a small part of 16 bits, so a limit is not scaled to them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Unseen {
    /// The bytes and the channels of a pixel.
    layout: (u8, u8),
    means: Vec<f32>,
}

impl Unseen {
    pub fn of(image: &DynamicImage, masks: &[Mask]) -> Self {
        let colour = image.color();
        let channels = usize::from(colour.channel_count());
        let grid = Grid { size: image.dimensions(), channels, masks };
        let means = if let Some(deep) = image.as_flat_samples_u16() {
            grid.means(deep.samples, 0, 1.0)
        } else if let Some(floats) = image.as_flat_samples_f32() {
            grid.means(floats.samples, 0, u16::MAX.into())
        } else {
            grid.means(image.as_bytes(), channels - 1, 1.0)
        };
        Self { layout: (colour.bytes_per_pixel(), colour.channel_count()), means }
    }

    pub fn is_within(&self, other: &Self, limit: u8) -> bool {
        let is_near = |(a, b): (&f32, &f32)| (a - b).abs() <= f32::from(limit);
        self.layout == other.layout && self.means.iter().zip(&other.means).all(is_near)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.means)
    }
}

struct Grid<'a> {
    size: (u32, u32),
    channels: usize,
    masks: &'a [Mask],
}

impl Grid<'_> {
    /// Of the channels from `first` on. A masked pixel counts as 0.
    fn means<T: Copy + Into<f32>>(&self, samples: &[T], first: usize, scale: f32) -> Vec<f32> {
        let (width, height) = (self.size.0 as usize, self.size.1 as usize);
        let (across, checked) = (width.div_ceil(SIDE), self.channels - first);
        let mut means = vec![0.0; across * height.div_ceil(SIDE) * checked];
        for (y, row) in samples.chunks_exact(width * self.channels).enumerate() {
            for (x, pixel) in row.chunks_exact(self.channels).enumerate() {
                if self.masks.iter().any(|mask| mask.covers(x as u32, y as u32)) {
                    continue;
                }
                let sums = &mut means[(y / SIDE * across + x / SIDE) * checked..];
                sums.iter_mut().zip(&pixel[first..]).for_each(|(sum, &sample)| *sum += sample.into());
            }
        }
        for (block, sums) in means.chunks_exact_mut(checked).enumerate() {
            let (left, top) = (block % across * SIDE, block / across * SIDE);
            let pixels = SIDE.min(width - left) * SIDE.min(height - top);
            sums.iter_mut().for_each(|sum| *sum = *sum * scale / pixels as f32);
        }
        means
    }
}
