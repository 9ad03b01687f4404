//! The picture check: the mean of every 8x8 block, in each of R, G and B.

use std::sync::Arc;

use image::RgbImage;
use multiversion::multiversion;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) const SIDE: usize = 8;
/// Means are held in 256ths of a level, which is exact for a whole block.
const LEVEL: u16 = 256;

/// A picture's block means. Blocks at the right and bottom edges may have fewer pixels.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blocks(Arc<[u16]>);

impl Blocks {
    pub fn of(image: &RgbImage) -> Self {
        Self(means(image, image.width() as usize).into())
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }

    /// The means out of 255: R, G and B of each block, row by row.
    pub fn levels(&self) -> impl Iterator<Item = f64> {
        self.0.iter().map(|&mean| f64::from(mean) / f64::from(LEVEL))
    }

    /// Whether no mean differs by more than `limit` levels. Most refusals come after a few rows.
    pub fn is_within(&self, other: &Self, limit: u8) -> bool {
        let mut pieces = self.0.chunks(1024).zip(other.0.chunks(1024));
        self.0.len() == other.0.len() && pieces.all(|(a, b)| widest_gap(a, b) <= u16::from(limit) * LEVEL)
    }

    /// The greatest difference between two means, in levels.
    pub fn change(&self, other: &Self) -> f32 {
        f32::from(widest_gap(&self.0, &other.0)) / f32::from(LEVEL)
    }
}

/// The least and greatest means of some pictures, which is enough to find the worst change from any other.
pub(crate) struct Envelope {
    low: Vec<u16>,
    high: Vec<u16>,
}

impl Envelope {
    pub fn of(blocks: &Blocks) -> Self {
        Self { low: blocks.0.to_vec(), high: blocks.0.to_vec() }
    }

    pub fn include(&mut self, blocks: &Blocks) {
        for ((low, high), &mean) in self.low.iter_mut().zip(&mut self.high).zip(&*blocks.0) {
            (*low, *high) = (mean.min(*low), mean.max(*high));
        }
    }

    pub fn change(&self, blocks: &Blocks) -> f32 {
        f32::from(widest_gap(&self.low, &blocks.0).max(widest_gap(&self.high, &blocks.0))) / f32::from(LEVEL)
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn widest_gap(a: &[u16], b: &[u16]) -> u16 {
    a.iter().zip(b).fold(0, |widest, (a, b)| widest.max(a.abs_diff(*b)))
}

#[multiversion(targets("x86_64+avx2"))]
fn means(pixels: &[u8], width: usize) -> Vec<u16> {
    let mut means = Vec::with_capacity(pixels.len() / (SIDE * SIDE));
    let mut columns = vec![0u16; 3 * width];
    for band in pixels.chunks(3 * width * SIDE) {
        columns.fill(0);
        for row in band.chunks_exact(3 * width) {
            columns.iter_mut().zip(row).for_each(|(sum, &value)| *sum = sum.wrapping_add(value.into()));
        }
        let rows = band.len() / (3 * width);
        let (whole, partial) = columns.as_chunks::<3>().0.as_chunks::<SIDE>();
        for block in whole {
            means.extend(if rows == SIDE { block_mean(block, SIDE) } else { block_mean(block, rows) });
        }
        if !partial.is_empty() {
            means.extend(block_mean(partial, rows));
        }
    }
    means
}

/// Inlined so that, for a whole block, the division is by a constant.
#[inline(always)]
fn block_mean(columns: &[[u16; 3]], rows: usize) -> [u16; 3] {
    std::array::from_fn(|channel| {
        let sum: u32 = columns.iter().map(|column| u32::from(column[channel])).sum();
        (sum * u32::from(LEVEL) / (rows * columns.len()) as u32) as u16
    })
}

/// As plain bytes: a dictionary has millions of means, too many to encode one by one.
impl Serialize for Blocks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes: Vec<[u8; 2]> = self.0.iter().map(|mean| mean.to_le_bytes()).collect();
        serializer.serialize_bytes(bytes.as_flattened())
    }
}

impl<'de> Deserialize<'de> for Blocks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = <&[u8]>::deserialize(deserializer)?;
        Ok(Self(bytes.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair)).collect()))
    }
}
