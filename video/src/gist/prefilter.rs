//! Whitening and local contrast normalisation.

use std::f64::consts::{LN_2, TAU};
use std::sync::LazyLock;

use ndarray::{Array2, aview2, s};

use super::{SIDE, mirror_padded};

const MARGIN: usize = 5;
const PADDED: usize = SIDE + 2 * MARGIN;
/// Above this many cycles per image, the low-pass lets through less than a millionth.
const HIGHEST: usize = 18;

/// The low-pass exp(-r²/s²) is separable and passes few frequencies. So along each axis it is BᵀB, where
/// the rows of B are those sines and cosines, each scaled by the root of its gain.
static BASIS: LazyLock<Array2<f32>> = LazyLock::new(|| {
    Array2::from_shape_fn((2 * HIGHEST + 1, PADDED), |(row, x)| {
        let cycles = row.div_ceil(2) as f64;
        let gain = (-cycles * cycles * LN_2 / 16.0).exp() * if row == 0 { 1.0 } else { 2.0 };
        let (sine, cosine) = (TAU * cycles * x as f64 / PADDED as f64).sin_cos();
        ((gain / PADDED as f64).sqrt() * if row % 2 == 0 { cosine } else { sine }) as f32
    })
});

fn low_pass(image: &Array2<f32>) -> Array2<f32> {
    let coefficients = BASIS.dot(image).dot(&BASIS.t());
    BASIS.t().dot(&coefficients.dot(&*BASIS))
}

pub(super) fn prefilter(grey: &[f32; SIDE * SIDE]) -> Array2<f32> {
    // The mean is filtered out anyway. Taking a level off first keeps rounding error from a flat picture.
    let level = (1.0 + grey[0]).ln();
    let grey = aview2(grey.as_chunks::<SIDE>().0);
    let logs = mirror_padded(MARGIN, grey, |value| (1.0 + value).ln() - level);
    let mut image = Array2::from_shape_vec((PADDED, PADDED), logs).expect("the margin was added");
    image -= &low_pass(&image);
    let energy = low_pass(&image.mapv(|value| value * value));
    image.zip_mut_with(&energy, |value, energy| *value /= 0.2 + energy.abs().sqrt());
    image.slice_move(s![MARGIN..MARGIN + SIDE, MARGIN..MARGIN + SIDE])
}
