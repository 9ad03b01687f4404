//! How near a copy of a clip is to it, by brightness.

use anyhow::{Result, ensure};
use ripplestream_video::Picture;

/// A pixel moves if it is further than this from the clip's median picture.
const MOVING: u8 = 25;
/// The median is that of about so many frames.
const MEDIAN_FRAMES: usize = 100;
/// SSIM is the mean over squares of this side.
const WINDOW: usize = 8;

/// The brightness of a clip's frames.
pub struct Reference {
    width: usize,
    frames: Vec<Vec<u8>>,
    median: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Quality {
    /// The PSNR of the moving pixels, and of all.
    pub moving: f64,
    pub whole: f64,
    pub ssim: f64,
}

impl Reference {
    pub fn of(pictures: impl Iterator<Item = Result<Picture>>) -> Result<Self> {
        let (mut width, mut frames) = (0, Vec::new());
        for picture in pictures {
            let picture = picture?;
            width = picture.size()?.0 as usize;
            frames.push(brightness(&picture)?);
        }
        let median_at = |pixel: usize| {
            let mut levels = Vec::from_iter(
                frames.iter().step_by(frames.len().div_ceil(MEDIAN_FRAMES)).map(|it| it[pixel]),
            );
            let middle = levels.len() / 2;
            *levels.select_nth_unstable(middle).1
        };
        let median = (0..frames.first().map_or(0, Vec::len)).map(median_at).collect();
        Ok(Self { width, frames, median })
    }

    /// The frames with the most moving pixels, one from each of so many stretches of the clip.
    pub fn busiest(&self, stretches: usize) -> Vec<usize> {
        let moving = |number: &usize| {
            self.frames[*number].iter().zip(&self.median).filter(|(a, b)| a.abs_diff(**b) > MOVING).count()
        };
        let edge = |stretch: usize| stretch * self.frames.len() / stretches;
        (0..stretches).filter_map(|stretch| (edge(stretch)..edge(stretch + 1)).max_by_key(moving)).collect()
    }

    pub fn compare(&self, copies: impl Iterator<Item = Result<Picture>>) -> Result<Quality> {
        let [mut all, mut moving, mut moving_pixels, mut frames] = [0u64; 4];
        let mut similarity = 0.0;
        for (original, copy) in self.frames.iter().zip(copies) {
            let copy = brightness(&copy?)?;
            for ((&level, &other), &usual) in original.iter().zip(&copy).zip(&self.median) {
                let (square, moves) =
                    (u32::from(level.abs_diff(other)).pow(2), u32::from(level.abs_diff(usual) > MOVING));
                all += u64::from(square);
                moving += u64::from(square * moves);
                moving_pixels += u64::from(moves);
            }
            similarity += ssim(original, &copy, self.width);
            frames += 1;
        }
        ensure!(frames == self.frames.len() as u64, "the copy has only {frames} frames");
        let psnr =
            |squares: u64, pixels: u64| 10.0 * (255.0 * 255.0 * pixels as f64 / squares as f64).log10();
        let whole = psnr(all, frames * self.median.len() as u64);
        Ok(Quality { moving: psnr(moving, moving_pixels), whole, ssim: similarity / frames as f64 })
    }
}

fn brightness(picture: &Picture) -> Result<Vec<u8>> {
    let level = |&[red, green, blue]: &[u8; 3]| {
        ((77 * u16::from(red) + 150 * u16::from(green) + 29 * u16::from(blue) + 128) >> 8) as u8
    };
    Ok(picture.to_rgb()?.as_chunks().0.iter().map(level).collect())
}

fn ssim(a: &[u8], b: &[u8], width: usize) -> f64 {
    let (mut total, mut windows) = (0.0, 0.0);
    for (a, b) in a.chunks_exact(width * WINDOW).zip(b.chunks_exact(width * WINDOW)) {
        let mut sums = [(); 4].map(|()| vec![0u32; width]);
        let [sums_a, sums_b, squares, products] = &mut sums;
        for (a, b) in a.chunks(width).zip(b.chunks(width)) {
            for x in 0..width {
                let (a, b) = (u32::from(a[x]), u32::from(b[x]));
                sums_a[x] += a;
                sums_b[x] += b;
                squares[x] += a * a + b * b;
                products[x] += a * b;
            }
        }
        for left in (0..=width - WINDOW).step_by(WINDOW) {
            let mean = |sums: &Vec<u32>| {
                f64::from(sums[left..][..WINDOW].iter().sum::<u32>()) / (WINDOW * WINDOW) as f64
            };
            let [a, b, squares, products] = sums.each_ref().map(mean);
            let (level, structure) = ((0.01f64 * 255.0).powi(2), (0.03f64 * 255.0).powi(2));
            total += (2.0 * a * b + level) * (2.0 * (products - a * b) + structure)
                / ((a * a + b * b + level) * (squares - a * a - b * b + structure));
            windows += 1.0;
        }
    }
    total / windows
}
