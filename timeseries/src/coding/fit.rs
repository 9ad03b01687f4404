//! Fitting a predictor to a series. Only the writer runs this, so none of it is part of the format.

use std::sync::{Arc, LazyLock};

use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::Part;
use super::linear::{Linear, Past, Season, TERMS, WEIGHT_BITS};
use super::model::Predictor;

/// The most values in which a period is looked for. It must come at least four times.
pub(super) const SEASON_SAMPLE: usize = 4096;

/// The median step of a few hundred.
pub(super) fn drift(levels: &[i64], parts: &[Part]) -> Predictor {
    let steps =
        Part::slices(parts, levels).flat_map(|own| own.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])));
    let mut steps: Vec<i64> = steps.step_by(levels.len() / 256 + 1).collect();
    steps.sort_unstable();
    // A series that wanders has a median near 0 by chance, and is better served by contexts on its level.
    let one_way = |steps: &[i64]| steps[steps.len() / 8].signum() == steps[steps.len() * 7 / 8].signum();
    Predictor::Drift(if steps.len() >= 2 && one_way(&steps) { steps[steps.len() / 2] } else { 0 })
}

/// Least squares, with less weight on stretches that are wild, since those cost many bits anyway.
pub(super) fn linear(levels: &[i64], parts: &[Part], period: u16) -> Predictor {
    // The ridge keeps the equations solvable.
    let mut rows: [[f64; TERMS + 1]; TERMS] =
        std::array::from_fn(|i| std::array::from_fn(|j| f64::from(i == j)));
    for own in Part::slices(parts, levels) {
        let (mut past, mut season, mut size) = (Past::default(), Season::new(period), 0.0);
        for pair in own.windows(2) {
            let terms = past.terms(&season);
            let step = past.push(pair[1].wrapping_sub(pair[0]), &mut season) as f64;
            let sample: [f64; TERMS + 1] =
                std::array::from_fn(|i| terms.get(i).map_or(step, |&term| term as f64));
            size += (step.abs() - size) / 4.0;
            let weight = 1.0 / ((256.0 + size) * (256.0 + size));
            for (row, term) in rows.iter_mut().zip(sample) {
                row.iter_mut().zip(sample).for_each(|(sum, other)| *sum += weight * term * other);
            }
        }
    }
    let weights = solve(rows).map(|weight| (weight * f64::from(1 << WEIGHT_BITS)).round() as i16);
    Predictor::Linear(Linear { weights, period })
}

/// Solves `N` normal equations, each with its right-hand side last.
pub(crate) fn solve<const N: usize, const WIDTH: usize>(mut rows: [[f64; WIDTH]; N]) -> [f64; N] {
    for pivot in 0..N {
        let pivot_row = rows[pivot];
        for (_, row) in rows.iter_mut().enumerate().filter(|(index, _)| *index != pivot) {
            let factor = row[pivot] / pivot_row[pivot];
            row.iter_mut().zip(pivot_row).for_each(|(value, other)| *value -= factor * other);
        }
    }
    std::array::from_fn(|row| rows[row][WIDTH - 1] / rows[row][row])
}

/// The lag at which the steps of up to [`SEASON_SAMPLE`] levels repeat best, if they do.
pub(super) fn period(levels: &[i64]) -> Option<u16> {
    static FFT: LazyLock<Arc<dyn Fft<f32>>> =
        LazyLock::new(|| FftPlanner::new().plan_fft_forward(2 * SEASON_SAMPLE));
    // The square root keeps a few great steps from deciding.
    let tamed = |step: f32| Complex32::from(step.abs().sqrt().copysign(step));
    let mut values: Vec<Complex32> =
        levels.windows(2).map(|pair| tamed(pair[1].wrapping_sub(pair[0]) as f32)).collect();
    let (length, mean) = (values.len(), values.iter().sum::<Complex32>() / values.len() as f32);
    values.iter_mut().for_each(|value| *value -= mean);
    values.resize(2 * SEASON_SAMPLE, Complex32::ZERO);
    // The transform of the power spectrum is the autocorrelation.
    FFT.process(&mut values);
    values.iter_mut().for_each(|value| *value = value.norm_sqr().into());
    FFT.process(&mut values);
    let correlation = |lag: usize| values[lag].re / values[0].re;
    // Short lags correlate in any smooth series, and the other terms cover those.
    let shortest = (1..length).find(|&lag| correlation(lag) <= 0.0)?.max(7);
    let scores =
        (shortest..length / 4).map(|lag| ((1..=3).map(|lap| correlation(lap * lag)).sum::<f32>() / 3.0, lag));
    let (score, lag) = scores.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score > 0.04).then_some(lag as u16)
}
