//! Ruling out most windows by their signatures alone.
//!
//! The wavelet is orthonormal, so two windows are at least as far apart as their signatures. Running sums give the
//! signature of a window at any row in a few steps. Their rounding is allowed for, so no match is ever ruled out.

use multiversion::multiversion;

use super::Pattern;

/// A piece has about so many windows, so that its sums stay precise and in the processor's cache.
const WINDOWS: usize = 2048;
/// A variance from running sums is trusted to a millionth, if it is at least this share of their size.
const PRECISE: f64 = 1e-9;

/// Some windows in a row.
pub(super) struct Piece<'a> {
    values: &'a [f64],
    /// The sum of all values before each, with `origin` taken from each, and the missing ones left out.
    sums: Vec<f64>,
    origin: f64,
    /// For comparing shapes: each window's mean, less the origin, and 1 over its deviation. That is NaN if it is imprecise.
    moments: Option<(Vec<f64>, Vec<f64>)>,
    /// The most by which rounding can have moved the mean of any part.
    rounding: f64,
}

/// The pieces of a series, each after the row at which it starts.
pub(super) fn pieces(
    values: &[f64],
    window: usize,
    normalize: bool,
) -> impl Iterator<Item = (usize, Piece<'_>)> {
    let step = WINDOWS.max(2 * window);
    (0..(values.len() + 1).saturating_sub(window)).step_by(step).map(move |first| {
        (first, Piece::new(&values[first..values.len().min(first + step + window - 1)], window, normalize))
    })
}

impl<'a> Piece<'a> {
    fn new(values: &'a [f64], window: usize, normalize: bool) -> Self {
        let origin = values.iter().copied().find(|value| value.is_finite()).unwrap_or(0.0);
        let (mut sums, mut squares) = (vec![0.0; values.len() + 1], vec![0.0; values.len() + 1]);
        let (mut total, mut energy) = (0.0, 0.0);
        for ((value, sum), square) in values.iter().zip(&mut sums[1..]).zip(&mut squares[1..]) {
            let value = if value.is_finite() { value - origin } else { 0.0 };
            (total, energy) = (total + value, energy + value * value);
            (*sum, *square) = (total, energy);
        }
        // No running sum can be larger than this.
        let size = (energy * values.len() as f64).sqrt();
        let moments = normalize.then(|| moments(&sums, &squares, window, PRECISE * size * energy.sqrt()));
        Self { values, sums, origin, moments, rounding: 4.0 * f64::EPSILON * (size + origin.abs()) }
    }

    /// Shows `found` each window that is within a limit, as its place here and the square of its distance. The limit
    /// is a square too, and `found` returns the next.
    pub fn scan(&self, pattern: &Pattern, mut limit: f64, mut found: impl FnMut(usize, f64) -> f64) {
        let window = pattern.values.len();
        let mut bounds = vec![0.0; self.values.len() + 1 - window];
        for (part, mean) in &pattern.signature {
            let (ends, length) = ((&self.sums[part.start..], &self.sums[part.end..]), part.len() as f64);
            match &self.moments {
                Some((means, scales)) => add_shape(&mut bounds, ends, length, *mean, (means, scales)),
                None => add_level(&mut bounds, ends, length, mean - self.origin),
            }
        }
        let largest = pattern.values.iter().fold(0.0, |largest, value| value.abs().max(largest));
        let own_rounding = f64::EPSILON * largest * window as f64;
        let slack =
            (window as f64).sqrt() * if pattern.normalize { 1e-5 } else { self.rounding + own_rounding };
        let loosened = |limit: f64| (limit.sqrt() * (1.0 + 1e-9) + slack).powi(2);
        let mut loose = loosened(limit);
        let moments = self.moments.as_ref().map(|(means, scales)| (self.origin, &means[..], &scales[..]));
        let mut from = 0;
        while let Some(place) = next_near(&pattern.compared, self.values, moments, (&bounds, from), loose) {
            if let Some(square) = pattern.square_to(&self.values[place..place + window], limit) {
                limit = found(place, square);
                loose = loosened(limit);
            }
            from = place + 1;
        }
    }
}

/// The first window from a place on that neither its bound nor a quick comparison puts past a limit. For shapes,
/// `moments` has the origin, and each window's mean and scale.
#[multiversion(targets("x86_64+avx2"))]
fn next_near(
    pattern: &[f64],
    values: &[f64],
    moments: Option<(f64, &[f64], &[f64])>,
    (bounds, from): (&[f64], usize),
    limit: f64,
) -> Option<usize> {
    const LANES: usize = 16;
    let runs = pattern.as_chunks::<LANES>().0;
    'windows: for (place, &bound) in bounds.iter().enumerate().skip(from) {
        if bound > limit {
            continue;
        }
        let (origin, mean, scale) = moments.map_or((0.0, 0.0, 1.0), |it| (it.0, it.1[place], it.2[place]));
        let mut sums = [0.0; 4];
        for (own, wanted) in values[place..].as_chunks::<LANES>().0.iter().zip(runs) {
            for lane in 0..LANES {
                let gap = (own[lane] - origin - mean) * scale - wanted[lane];
                sums[lane % 4] += gap * gap;
            }
            if (sums[0] + sums[2]) + (sums[1] + sums[3]) > limit {
                continue 'windows;
            }
        }
        return Some(place);
    }
    None
}

#[multiversion(targets("x86_64+avx2"))]
fn moments(sums: &[f64], squares: &[f64], window: usize, least_variance: f64) -> (Vec<f64>, Vec<f64>) {
    let share = (window as f64).recip();
    let means = Vec::from_iter(sums.iter().zip(&sums[window..]).map(|(start, end)| (end - start) * share));
    let scale = |((start, end), mean): ((&f64, &f64), &f64)| {
        let variance = (end - start) * share - mean * mean;
        if variance > least_variance { variance.sqrt().recip() } else { f64::NAN }
    };
    let scales = squares.iter().zip(&squares[window..]).zip(&means).map(scale).collect();
    (means, scales)
}

/// Adds one coefficient's share to each window's bound. `ends` has the running sums before and after that part.
#[multiversion(targets("x86_64+avx2"))]
fn add_level(bounds: &mut [f64], ends: (&[f64], &[f64]), length: f64, wanted: f64) {
    let share = length.recip();
    for (bound, (start, end)) in bounds.iter_mut().zip(ends.0.iter().zip(ends.1)) {
        *bound += length * ((end - start) * share - wanted).powi(2);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn add_shape(
    bounds: &mut [f64],
    ends: (&[f64], &[f64]),
    length: f64,
    wanted: f64,
    moments: (&[f64], &[f64]),
) {
    let (share, moments) = (length.recip(), moments.0.iter().zip(moments.1));
    for ((bound, (start, end)), (mean, scale)) in
        bounds.iter_mut().zip(ends.0.iter().zip(ends.1)).zip(moments)
    {
        *bound += length * (((end - start) * share - mean) * scale - wanted).powi(2);
    }
}
