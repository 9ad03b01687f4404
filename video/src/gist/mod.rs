//! The GIST descriptor of Oliva and Torralba: where in a picture there is texture, of what size, and
//! running which way.
//!
//! The grey picture, squeezed to 128x128, is whitened and evened out in contrast. It is then filtered at 4
//! scales and 8 orientations, and each response's magnitude is averaged over a 4x4 grid.

mod gabor;
mod prefilter;

use std::sync::LazyLock;

use image::RgbImage;
use ndarray::ArrayView2;

use crate::picture::resize;

/// The side of the grey picture that is described.
pub const SIDE: usize = 128;
/// The number of values: by scale, finest first, then orientation, then the grid's row, then its column.
pub const LENGTH: usize = 512;

/// The descriptor of a picture of any size, at unit length. That of a flat picture is all zeros.
pub fn of_image(image: &RgbImage) -> Vec<f32> {
    let small = resize(image, SIDE as u32, SIDE as u32);
    let luma = |[r, g, b]: [u8; 3]| 0.299 * f32::from(r) + 0.587 * f32::from(g) + 0.114 * f32::from(b);
    of_grey(&std::array::from_fn(|i| luma(small.as_chunks().0[i])))
}

/// The descriptor of rows of grey levels from 0 to 255.
pub fn of_grey(grey: &[f32; SIDE * SIDE]) -> Vec<f32> {
    static BANK: LazyLock<gabor::Bank> = LazyLock::new(gabor::Bank::new);
    let mut values = BANK.describe(&prefilter::prefilter(grey));
    let length = values.iter().map(|value| value * value).sum::<f32>().sqrt();
    // What is left of a flat picture is rounding error, which must not be blown up to unit length.
    let scale = if length > 1e-4 { length.recip() } else { 0.0 };
    values.iter_mut().for_each(|value| *value *= scale);
    values
}

/// A square of `SIDE` with a mirrored margin, in which the edge itself is repeated.
fn mirror_padded<T>(margin: usize, square: ArrayView2<f32>, convert: impl Fn(f32) -> T) -> Vec<T> {
    let mut padded = Vec::with_capacity((SIDE + 2 * margin).pow(2));
    for y in (0..margin).rev().chain(0..SIDE).chain((SIDE - margin..SIDE).rev()) {
        let row = square.row(y).to_slice().expect("rows are contiguous");
        padded.extend(row[..margin].iter().rev().map(|&value| convert(value)));
        padded.extend(row.iter().map(|&value| convert(value)));
        padded.extend(row[SIDE - margin..].iter().rev().map(|&value| convert(value)));
    }
    padded
}
