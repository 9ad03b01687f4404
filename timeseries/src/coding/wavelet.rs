//! Signature-only storage: each streamlet as the Haar coefficients that the bound needs.
//!
//! The transform is the integer one: a mean `m` and a detail `d` stand for `m + ⌈d/2⌉` and `m − ⌊d/2⌋`.
//! Wherever one level suits both halves of a stretch, its detail is 0.

use super::candidates::candidates;
use super::choices::Choices;
use super::lattice::Levels;
use super::placed::Placed;
use super::{Decoded, Integers, Job, Method, Sequence};
use crate::rule::{PIECE, Rule};

/// Codes the values as Haar coefficients, in streamlets of at least `window`.
///
/// Nothing steers their totals, so where those must hold, tighter bounds are tried too. They need fewer patches.
pub(crate) fn encode_wavelet(job: Job, window: usize) -> (Sequence, Decoded) {
    let window = window.next_power_of_two();
    let shares: &[f64] = if job.balances.is_empty() { &[1.0] } else { &[1.0, 0.25, 0.0] };
    let rules = shares.iter().map(|&share| job.rule.with_bound(job.rule.bound.times(share)));
    let mut attempts = Vec::new();
    for rule in rules {
        for lattice in candidates(Job { rule: &rule, ..job }) {
            let levels = Levels::new(lattice, rule.domain);
            let mut coefficients = forward(ranges(&levels, &rule, job.words), window);
            let path = inverse(&coefficients, window, job.words.len());
            let (means, details) = coefficients.split_at_mut(job.words.len().div_ceil(window));
            for position in 1..details.len() {
                details[position] = details[position].wrapping_add(details[position - 1]);
            }
            let [means, details] = [means, details].map(|values| Box::new(Integers::encode(values)));
            let method = Method::Wavelet { lattice, scales: window.ilog2() as u8, means, details };
            attempts.push(Placed::settle(job, &levels, path, false).finish(job, method));
            attempts.sort_by_key(|(sequence, _)| sequence.size());
            attempts.truncate(1);
        }
    }
    attempts.pop().expect("there is always a candidate")
}

/// The lowest and the highest level of each word. What is no measurement has those of the word before.
fn ranges(levels: &Levels, rule: &Rule, words: &[i64]) -> Vec<(i128, i128)> {
    let (mut choices, mut ranges, mut range) = (Choices::default(), Vec::new(), (0, 0));
    for words in words.chunks(PIECE) {
        choices.set(levels, rule, words);
        for (&low, &count) in choices.lows.iter().zip(&choices.counts).take(words.len()) {
            if count > 0 {
                range = (low.into(), i128::from(low) + i128::from(count) - 1);
            }
            ranges.push(range);
        }
    }
    ranges
}

/// The coefficients of streamlets of `window` values, a power of two: all means, and then all details of
/// each scale in turn, coarsest first. The last streamlet is padded.
fn forward(mut finest: Vec<(i128, i128)>, window: usize) -> Vec<i64> {
    finest.resize(finest.len().next_multiple_of(window), finest.last().copied().unwrap_or_default());

    // Upward: the means that each stretch can have, and of those only the ones that need no detail, if any.
    let mut scales = vec![finest];
    for _ in 0..window.ilog2() {
        let halves = scales[scales.len() - 1].as_chunks().0.iter();
        let means = halves.map(|&[a, b]| match (a.0.max(b.0), a.1.min(b.1)) {
            (low, high) if low <= high => (low, high),
            _ => ((a.0 + b.0) >> 1, (a.1 + b.1) >> 1),
        });
        scales.push(means.collect());
    }
    let mut last = 0;
    let nearest_to_last = |(low, high)| {
        last = i128::clamp(last, low, high);
        last
    };
    let mut means: Vec<i128> = scales.pop().unwrap_or_default().into_iter().map(nearest_to_last).collect();

    // Downward: the smallest detail that puts both halves in range.
    let mut coefficients: Vec<i64> = means.iter().map(|&mean| mean as i64).collect();
    while let Some(halves) = scales.pop() {
        let split = |(&mean, &[a, b]): (&i128, &[(i128, i128); 2])| {
            let sum = (2 * mean).max(a.0 + b.0);
            let left = mean.clamp(a.0.max(sum - b.1), a.1.min(sum - b.0));
            coefficients.push((2 * left - sum) as i64);
            [left, sum - left]
        };
        means = means.iter().zip(halves.as_chunks().0).flat_map(split).collect();
    }
    coefficients
}

/// The first `length` levels that these coefficients stand for.
pub(super) fn inverse(coefficients: &[i64], window: usize, length: usize) -> Vec<i64> {
    let mut levels = coefficients[..coefficients.len() / window].to_vec();
    for _ in 0..window.ilog2() {
        let split = |(&mean, &detail): (&i64, &i64)| {
            let right = mean.wrapping_sub(detail >> 1);
            [right.wrapping_add(detail), right]
        };
        levels = levels.iter().zip(&coefficients[levels.len()..]).flat_map(split).collect();
    }
    levels.truncate(length);
    levels
}
