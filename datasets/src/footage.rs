//! Generated footage of a fixed camera: a street that is empty for a while, and then a car goes by.

use std::path::Path;
use std::{fs, io};

use image::codecs::jpeg::JpegEncoder;
use image::{Rgb, RgbImage};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// One car goes by in every stretch of this many frames.
const STRETCH: u64 = 60;
/// It is in view for this many.
const CROSSING: u64 = 18;
/// The sensor's noise moves a pixel by up to this many levels.
const NOISE: i16 = 3;

/// A street and its traffic. The same seed always gives the same frames.
#[derive(Clone, Debug)]
pub struct Street {
    seed: u64,
    background: RgbImage,
}

impl Street {
    /// A street with houses of its own, seen at this size.
    pub fn new(seed: u64, width: u32, height: u32) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut background = RgbImage::from_fn(width, height, |_, y| {
            let depth = (100 * y / height) as u8;
            if depth < 60 { Rgb([130 + depth, 170 + depth, 235]) } else { Rgb([40 + depth / 2; 3]) }
        });
        let mut left = 0.0;
        while left < 1.0 {
            let (wide, top) = (random.random_range(0.1..0.2), random.random_range(0.15..0.4));
            fill(&mut background, [left, top, left + wide - 0.01, 0.6], colour(&mut random, 90..200));
            for (column, floor) in (0..3).flat_map(|column| (0..3).map(move |floor| (column, floor))) {
                let x = left + wide * (0.12 + 0.28 * f64::from(column));
                let y = top + (0.6 - top) * (0.1 + 0.3 * f64::from(floor));
                fill(&mut background, [x, y, x + wide * 0.14, y + 0.04], colour(&mut random, 30..80));
            }
            left += wide;
        }
        for dash in (0..8).map(|dash| f64::from(dash) / 8.0) {
            fill(&mut background, [dash, 0.8, dash + 0.07, 0.815], Rgb([225; 3]));
        }
        Self { seed, background }
    }

    /// The frame with this number.
    pub fn frame(&self, number: u64) -> RgbImage {
        let mut image = self.background.clone();
        let mut random = self.random(2 * (number / STRETCH));
        let enters = random.random_range(10..STRETCH - CROSSING);
        let (paint, is_near) = (colour(&mut random, 20..250), random.random_bool(0.5));
        if let Some(step) = (number % STRETCH).checked_sub(enters).filter(|step| *step < CROSSING) {
            let travelled = 1.1 * step as f64 / CROSSING as f64;
            let (x, y) = if is_near { (travelled - 0.1, 0.84) } else { (0.92 - travelled, 0.66) };
            fill(&mut image, [x, y, x + 0.18, y + 0.08], paint);
            fill(&mut image, [x + 0.04, y - 0.05, x + 0.14, y], Rgb([190, 215, 230]));
            for wheel in [x + 0.025, x + 0.125] {
                fill(&mut image, [wheel, y + 0.06, wheel + 0.03, y + 0.11], Rgb([15; 3]));
            }
        }
        let mut random = self.random(2 * number + 1);
        for pixel in image.pixels_mut() {
            let noise = random.random_range(-NOISE..=NOISE);
            pixel.0 = pixel.0.map(|level| (i16::from(level) + noise).clamp(0, 255) as u8);
        }
        image
    }

    /// Writes the first `frames` frames into a folder, as numbered JPEG files.
    pub fn write_frames(&self, folder: &Path, frames: u64) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        (0..frames).try_for_each(|number| {
            let mut jpeg = Vec::new();
            let encoder = JpegEncoder::new_with_quality(&mut jpeg, 90);
            self.frame(number).write_with_encoder(encoder).map_err(io::Error::other)?;
            fs::write(folder.join(format!("{number:06}.jpg")), jpeg)
        })
    }

    /// Independent numbers for each `purpose`, so that any frame can be made without the ones before it.
    fn random(&self, purpose: u64) -> ChaCha8Rng {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(1 + purpose);
        random
    }
}

fn colour(random: &mut ChaCha8Rng, levels: std::ops::Range<u8>) -> Rgb<u8> {
    Rgb(std::array::from_fn(|_| random.random_range(levels.clone())))
}

/// Paints a rectangle whose left, top, right and bottom are shares of the image.
fn fill(image: &mut RgbImage, [left, top, right, bottom]: [f64; 4], colour: Rgb<u8>) {
    let at = |share: f64, side: u32| (share.clamp(0.0, 1.0) * f64::from(side)) as u32;
    for y in at(top, image.height())..at(bottom, image.height()) {
        for x in at(left, image.width())..at(right, image.width()) {
            image.put_pixel(x, y, colour);
        }
    }
}
