//! The GIST descriptor of Oliva and Torralba: where in a picture there is texture, of what size, and
//! running which way.
//!
//! The grey picture, squeezed to 128x128, is whitened and evened out in contrast. It is then filtered at 4
//! scales and 8 orientations, and each response's magnitude is averaged over a 4x4 grid.

mod gabor;
mod prefilter;

use std::sync::LazyLock;

use image::RgbImage;
use ndarray::Array2;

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
fn mirror_padded<T>(margin: usize, at: impl Fn(usize, usize) -> T) -> Array2<T> {
    let reflect = |i: usize| match i.checked_sub(margin) {
        None => margin - 1 - i,
        Some(inside) if inside < SIDE => inside,
        Some(beyond) => 2 * SIDE - 1 - beyond,
    };
    Array2::from_shape_fn((SIDE + 2 * margin, SIDE + 2 * margin), |(y, x)| at(reflect(y), reflect(x)))
}
