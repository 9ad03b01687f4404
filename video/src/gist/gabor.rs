//! The bank of 32 filters.
//!
//! Only each response's mean over 32x32 cells is wanted, so it is computed at every second or fourth pixel.
//! Folding the filtered spectrum onto a smaller square, and inverting that, gives those pixels exactly.

use std::f32::consts::{PI, TAU};
use std::sync::Arc;

use multiversion::multiversion;
use ndarray::Array2;
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::{LENGTH, SIDE, mirror_padded};

const MARGIN: usize = 32;
const PADDED: usize = SIDE + 2 * MARGIN;
const GRID: usize = 4;
/// Gains below this are taken as zero.
const NEGLIGIBLE: f32 = 1e-3;

pub(super) struct Bank {
    forward: Arc<dyn Fft<f32>>,
    groups: [Group; 2],
}

/// Filters whose responses are sampled alike.
struct Group {
    /// The distance between samples, in pixels.
    stride: usize,
    inverse: Arc<dyn Fft<f32>>,
    /// For each frequency along an axis, the phase that puts a sample in the middle of the pixels it stands for.
    centring: Vec<Complex32>,
    filters: Vec<Vec<Run>>,
}

/// Neighbouring frequencies that a filter passes.
struct Run {
    in_spectrum: usize,
    in_folded: usize,
    gains: Vec<f32>,
}

impl Bank {
    pub fn new() -> Self {
        let mut planner = FftPlanner::new();
        let mut group = |stride: usize, scales: std::ops::Range<i32>| {
            let shift = (stride - 1) as f32 / 2.0;
            let centring = (0..PADDED).map(|i| Complex32::cis(TAU * frequency(i) * shift / PADDED as f32));
            let filters =
                scales.flat_map(|scale| (0..8).map(move |turn| filter(scale, turn, PADDED / stride)));
            let inverse = planner.plan_fft_inverse(PADDED / stride);
            Group { stride, inverse, centring: centring.collect(), filters: filters.collect() }
        };
        let groups = [group(2, 0..2), group(4, 2..4)];
        Self { forward: planner.plan_fft_forward(PADDED), groups }
    }

    /// The mean magnitude of each filter's response in each cell.
    pub fn describe(&self, image: &Array2<f32>) -> Vec<f32> {
        // The spectrum is held transposed, with a row for each horizontal frequency.
        let mut rows = mirror_padded(MARGIN, image.view(), Complex32::from);
        let mut spectrum = vec![Complex32::ZERO; PADDED * PADDED];
        self.forward.process(&mut rows);
        transpose(&rows, PADDED, 0, &mut spectrum);
        self.forward.process(&mut spectrum);

        let mut values = Vec::with_capacity(LENGTH);
        for group in &self.groups {
            respond(group, &spectrum, &mut rows, &mut values);
        }
        values
    }
}

/// In cycles per image.
fn frequency(index: usize) -> f32 {
    if index < PADDED / 2 { index as f32 } else { index as f32 - PADDED as f32 }
}

/// The transfer function of one scale and orientation, laid out for folding onto a square of `side`.
fn filter(scale: i32, turn: u8, side: usize) -> Vec<Run> {
    let peak = PADDED as f32 * 0.3 / 1.85f32.powi(scale);
    let gain = |x: f32, y: f32| {
        let radial = -3.5 * ((x * x + y * y).sqrt() / peak - 1.0).powi(2);
        if radial < NEGLIGIBLE.ln() {
            return 0.0;
        }
        let angle = y.atan2(x) + PI * f32::from(turn) / 8.0;
        (radial - TAU * (if angle > PI { angle - TAU } else { angle }).powi(2)).exp()
    };
    let run = |start: usize| {
        let (row, column) = (start / PADDED, start % PADDED);
        let gains: Vec<f32> = (column..column + side).map(|i| gain(frequency(row), frequency(i))).collect();
        let first = gains.iter().position(|&gain| gain >= NEGLIGIBLE)?;
        let last = gains.iter().rposition(|&gain| gain >= NEGLIGIBLE)?;
        Some(Run {
            in_spectrum: start + first,
            in_folded: row % side * side + first,
            gains: gains[first..=last].into(),
        })
    };
    (0..PADDED * PADDED).step_by(side).filter_map(run).collect()
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn respond(group: &Group, spectrum: &[Complex32], centred: &mut [Complex32], values: &mut Vec<f32>) {
    let rows = centred.chunks_exact_mut(PADDED).zip(spectrum.chunks_exact(PADDED));
    for ((target, source), across) in rows.zip(&group.centring) {
        for ((target, source), down) in target.iter_mut().zip(source).zip(&group.centring) {
            *target = source * across * down;
        }
    }
    let (side, margin, inner) = (PADDED / group.stride, MARGIN / group.stride, SIDE / group.stride);
    let cell = inner / GRID;
    let mut folded = vec![Complex32::ZERO; side * side];
    let mut response = vec![Complex32::ZERO; inner * side];
    let mut scratch = vec![Complex32::ZERO; group.inverse.get_inplace_scratch_len()];
    for filter in &group.filters {
        folded.fill(Complex32::ZERO);
        for run in filter {
            let pairs = folded[run.in_folded..].iter_mut().zip(&centred[run.in_spectrum..]);
            pairs.zip(&run.gains).for_each(|((sum, value), gain)| *sum += value * gain);
        }
        group.inverse.process_with_scratch(&mut folded, &mut scratch);
        transpose(&folded, side, margin, &mut response);
        group.inverse.process_with_scratch(&mut response, &mut scratch);

        for band in response.chunks_exact(cell * side) {
            let mut columns = [0.0f32; SIDE];
            for row in band.chunks_exact(side) {
                let samples = columns.iter_mut().zip(&row[margin..margin + inner]);
                samples.for_each(|(sum, value)| *sum += value.norm_sqr().sqrt());
            }
            let mean = |columns: &[f32]| columns.iter().sum::<f32>() / (cell * cell * PADDED * PADDED) as f32;
            values.extend(columns[..inner].chunks_exact(cell).map(mean));
        }
    }
}

/// Fills the rows of `target` with the columns of a square, from column `first` on.
#[inline(always)]
fn transpose(square: &[Complex32], side: usize, first: usize, target: &mut [Complex32]) {
    const TILE: usize = 4;
    for (band, rows) in target.chunks_exact_mut(TILE * side).enumerate() {
        for x in (0..side).step_by(TILE) {
            let tile: [&[Complex32]; TILE] =
                std::array::from_fn(|i| &square[(x + i) * side + first + band * TILE..][..TILE]);
            for y in 0..TILE {
                rows[y * side + x..][..TILE].copy_from_slice(&tile.map(|row| row[y]));
            }
        }
    }
}
