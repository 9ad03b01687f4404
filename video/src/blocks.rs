//! What the checks see of a picture: the mean of every 8x8 block in R, G and B, and the brightness of every 4x4 cell.

use std::sync::Arc;

use image::RgbImage;
use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use crate::grid::{Grid, LEVEL, widest_gap};

pub(crate) const SIDE: usize = 8;
pub(crate) const CELL: usize = 4;
/// What R, G and B count for in brightness, out of 256.
const WEIGHTS: [u32; 3] = [77, 150, 29];
/// An outline has this many values across, and as many down.
const OUTLINE: usize = 12;

/// A picture's means. Blocks and cells at the right and bottom edges may have fewer pixels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Blocks {
    pub means: Means,
    pub cells: Arc<Grid>,
}

/// The means of the blocks in R, G and B, which the limit is about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Means(pub Arc<[Grid; 3]>);

impl Blocks {
    pub fn of(image: &RgbImage) -> Self {
        let (means, cells) = measure(image, image.width() as usize, image.height() as usize);
        Self { means: Means(means.into()), cells: cells.into() }
    }

    pub fn bytes(&self) -> usize {
        self.means.bytes() + self.cells.bytes()
    }

    /// The cells, and then the blocks in each colour.
    pub fn grids(&self) -> [&Grid; 4] {
        let [red, green, blue] = &*self.means.0;
        [&self.cells, red, green, blue]
    }

    /// A very small copy of the picture, by which to look for ones that may pass the checks.
    pub fn outline(&self) -> Vec<f64> {
        let green = &self.means.0[1];
        let (mut sums, rows) = (vec![0; OUTLINE * OUTLINE], green.rows().len());
        for (y, row) in green.rows().enumerate() {
            let pieces = row.chunks(row.len().div_ceil(OUTLINE));
            for (sum, piece) in sums[y * OUTLINE / rows * OUTLINE..].iter_mut().zip(pieces) {
                *sum += piece.iter().map(|&mean| u64::from(mean)).sum::<u64>();
            }
        }
        sums.into_iter().map(|sum| sum as f64 / green.values.len() as f64).collect()
    }
}

impl Means {
    pub fn bytes(&self) -> usize {
        self.0.iter().map(Grid::bytes).sum()
    }

    /// Whether no mean differs by more than `limit` levels. Most refusals come after a few rows.
    pub fn is_within(&self, other: &Self, limit: u8) -> bool {
        self.0.iter().zip(&*other.0).all(|(a, b)| {
            let mut pieces = a.values.chunks(1024).zip(b.values.chunks(1024));
            a.values.len() == b.values.len()
                && pieces.all(|(a, b)| widest_gap(a, b) <= u16::from(limit) * LEVEL)
        })
    }

    /// The greatest difference between two means, in levels.
    pub fn change(&self, other: &Self) -> f32 {
        let gaps = self.0.iter().zip(&*other.0).map(|(a, b)| widest_gap(&a.values, &b.values));
        f32::from(gaps.max().unwrap_or(0)) / f32::from(LEVEL)
    }
}

/// The least and greatest means of some pictures, which is enough to find the worst change from any other.
pub(crate) struct Envelope {
    pub low: Means,
    pub high: Means,
}

impl Envelope {
    pub fn of(means: &Means) -> Self {
        Self { low: means.clone(), high: means.clone() }
    }

    pub fn include(&mut self, means: &Means) {
        let (low, high) = (Arc::make_mut(&mut self.low.0), Arc::make_mut(&mut self.high.0));
        for ((low, high), new) in low.iter_mut().zip(high).zip(&*means.0) {
            for ((low, high), &mean) in low.values.iter_mut().zip(&mut high.values).zip(&new.values) {
                *low = mean.min(*low);
                *high = mean.max(*high);
            }
        }
    }

    pub fn change(&self, means: &Means) -> f32 {
        self.low.change(means).max(self.high.change(means))
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn measure(pixels: &[u8], width: usize, height: usize) -> ([Grid; 3], Grid) {
    let mut means = [(); 3].map(|()| Grid::new(width, height, SIDE));
    let mut cells = Grid::new(width, height, CELL);
    // The sums down each column of pixels, for each of the two rows of cells in a row of blocks.
    let mut columns = [(); 2].map(|()| vec![0u16; 3 * width]);
    for (y, band) in pixels.chunks(3 * width * SIDE).enumerate() {
        columns[1].fill(0);
        for (half, (rows, sums)) in band.chunks(3 * width * CELL).zip(&mut columns).enumerate() {
            sums.fill(0);
            for row in rows.chunks_exact(3 * width) {
                sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum = sum.wrapping_add(value.into()));
            }
            fill_cells(cells.row_mut(2 * y + half), sums.as_chunks().0, rows.len() / (3 * width));
        }
        let [upper, lower] = &mut columns;
        upper.iter_mut().zip(&*lower).for_each(|(upper, lower)| *upper = upper.wrapping_add(*lower));
        fill_blocks(
            means.each_mut().map(|grid| grid.row_mut(y)),
            upper.as_chunks().0,
            band.len() / (3 * width),
        );
    }
    (means, cells)
}

/// This and the three below are inlined so that, for whole cells and blocks, they divide by a constant.
#[inline(always)]
fn fill_cells(cells: &mut [u16], columns: &[[u16; 3]], rows: usize) {
    let (whole, partial) = columns.as_chunks::<CELL>();
    if rows == CELL {
        cells.iter_mut().zip(whole).for_each(|(cell, columns)| *cell = brightness(columns, CELL));
    } else {
        cells.iter_mut().zip(whole).for_each(|(cell, columns)| *cell = brightness(columns, rows));
    }
    if let Some(last) = cells.get_mut(whole.len()) {
        *last = brightness(partial, rows);
    }
}

#[inline(always)]
fn fill_blocks(mut means: [&mut [u16]; 3], columns: &[[u16; 3]], rows: usize) {
    let mut set = |x: usize, mean: [u16; 3]| means.iter_mut().zip(mean).for_each(|(row, mean)| row[x] = mean);
    let (whole, partial) = columns.as_chunks::<SIDE>();
    for (x, block) in whole.iter().enumerate() {
        set(x, if rows == SIDE { mean(block, SIDE) } else { mean(block, rows) });
    }
    if !partial.is_empty() {
        set(whole.len(), mean(partial, rows));
    }
}

#[inline(always)]
fn brightness(columns: &[[u16; 3]], rows: usize) -> u16 {
    let weighted = |channel: usize| u32::from(mean(columns, rows)[channel]).wrapping_mul(WEIGHTS[channel]);
    (weighted(0).wrapping_add(weighted(1)).wrapping_add(weighted(2)) >> 8) as u16
}

#[inline(always)]
fn mean(columns: &[[u16; 3]], rows: usize) -> [u16; 3] {
    std::array::from_fn(|channel| {
        let sum = columns.iter().fold(0u16, |sum, column| sum.wrapping_add(column[channel]));
        (u32::from(sum) * u32::from(LEVEL) / (rows * columns.len()) as u32) as u16
    })
}
