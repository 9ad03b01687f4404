//! A window that others are compared with.

use std::ops::Range;

const LANES: usize = 8;
/// A sum is given up once it has passed its limit, which is looked at after so many values.
const RUN: usize = 4 * LANES;
/// A signature has so many coefficients.
const PARTS: usize = 8;

/// Some values, with their signature: the coarse coefficients of the Haar wavelet, which are the means of their parts.
pub struct Pattern<'a> {
    pub(super) values: &'a [f64],
    pub(super) normalize: bool,
    standard: Standard,
    /// The values as they are compared.
    pub(super) compared: Vec<f64>,
    pub(super) signature: Vec<(Range<usize>, f64)>,
}

/// Brings a window to a mean of 0 and a deviation of 1, or leaves it as it is. A flat one becomes all zeros.
#[derive(Clone, Copy)]
struct Standard {
    /// Taking this first keeps the digits of small changes to large values.
    origin: f64,
    mean: f64,
    scale: f64,
}

impl Standard {
    fn of(window: &[f64], normalize: bool) -> Self {
        if !normalize {
            return Self { origin: 0.0, mean: 0.0, scale: 1.0 };
        }
        let (origin, count) = (window[0], window.len() as f64);
        let mean = sum(window, window, |value, _| value - origin) / count;
        let variance = sum(window, window, |value, _| (value - origin - mean).powi(2)) / count;
        Self { origin, mean, scale: if variance == 0.0 { 0.0 } else { variance.sqrt().recip() } }
    }

    fn apply(self, value: f64) -> f64 {
        (value - self.origin - self.mean) * self.scale
    }
}

impl<'a> Pattern<'a> {
    /// There must be at least one value. With `normalize`, shapes are compared, whatever their level and scale.
    pub fn new(values: &'a [f64], normalize: bool) -> Self {
        let (standard, parts) = (Standard::of(values, normalize), PARTS.min(values.len()));
        let compared = Vec::from_iter(values.iter().map(|&value| standard.apply(value)));
        let coefficient = |part: usize| {
            let rows = part * values.len() / parts..(part + 1) * values.len() / parts;
            let mean = compared[rows.clone()].iter().sum::<f64>() / rows.len() as f64;
            (rows, mean)
        };
        Self { values, normalize, standard, signature: (0..parts).map(coefficient).collect(), compared }
    }

    /// The square of its distance to a window, unless that is above `limit`.
    pub(super) fn square_to(&self, window: &[f64], limit: f64) -> Option<f64> {
        square((self.values, self.standard), (window, Standard::of(window, self.normalize)), limit)
    }
}

/// The square of the distance between two windows, unless that is above `limit`.
pub(super) fn square_between(a: &[f64], b: &[f64], normalize: bool, limit: f64) -> Option<f64> {
    square((a, Standard::of(a, normalize)), (b, Standard::of(b, normalize)), limit)
}

fn square((a, of_a): (&[f64], Standard), (b, of_b): (&[f64], Standard), limit: f64) -> Option<f64> {
    a.chunks(RUN).zip(b.chunks(RUN)).try_fold(0.0, |total, (a, b)| {
        let total = total + sum(a, b, |a, b| (of_a.apply(a) - of_b.apply(b)).powi(2));
        (total <= limit && total.is_finite()).then_some(total)
    })
}

/// Separate sums let the compiler use vector instructions without reordering any addition.
fn sum(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a_lanes, a_rest), (b_lanes, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_lanes.iter().zip(b_lanes) {
        sums = std::array::from_fn(|lane| sums[lane] + term(a[lane], b[lane]));
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum::<f64>()
}
