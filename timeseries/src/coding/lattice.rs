//! The values that a series is rounded to. Each has a number, its *level*.
//!
//! A level's value comes from integer arithmetic and single IEEE 754 operations, which give the same bits
//! on every processor.

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use crate::Bound;
use crate::rule::{Domain, PIECE, Rule, Value};

/// A ladder that would need more rungs is not used.
pub(super) const MAX_RUNGS: u32 = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Lattice {
    /// The word is `origin + level × step`. This is exact.
    Words { origin: i64, step: i64 },
    /// The value is `level × step / 10^digits`, and stands for those within half of `span` in that unit.
    Grid { digits: i16, step: i64, span: i64 },
    /// For relative bounds: 0, then magnitudes from `least` upward, each standing for those within `share`.
    Ladder { least: f64, share: f64, rungs: u32 },
}

impl Lattice {
    /// Each word is its own level.
    pub const RAW: Self = Self::Words { origin: 0, step: 1 };

    /// The most levels that a value has to choose from, other than on a tie.
    pub(super) fn breadth(&self, rule: &Rule) -> usize {
        match (*self, rule.bound) {
            (Self::Grid { step, span, .. }, _) => (span as f64 / step as f64).ceil() as usize,
            (Self::Ladder { share, .. }, Bound::Relative(allowed)) => {
                (allowed / share - 0.05).ceil() as usize
            }
            _ => 1,
        }
    }
}

pub(super) fn power_of_ten(digits: i16) -> f64 {
    let magnitude = (0..digits.unsigned_abs()).fold(1.0, |power, _| power * 10.0);
    if digits < 0 { 1.0 / magnitude } else { magnitude }
}

/// A ladder's magnitudes above 0, without end.
pub(super) fn rungs(domain: Domain, least: f64, share: f64) -> impl Iterator<Item = f64> {
    let whole = move |number: f64| if domain.is_float() { number } else { number.floor() };
    let covering = move |lowest: f64| lowest + whole(lowest * share);
    let next = move |rung: &f64| Some(covering(whole(rung / (1.0 - share)) + f64::from(!domain.is_float())));
    std::iter::successors(Some(covering(least)), next)
}

/// A lattice, ready for use on one type of value.
pub(super) struct Levels {
    pub lattice: Lattice,
    domain: Domain,
    /// A grid's unit is 1 divided by this.
    pub scale: f64,
    /// A ladder's rungs, after 0.
    pub magnitudes: Vec<f64>,
}

impl Levels {
    pub fn new(lattice: Lattice, domain: Domain) -> Self {
        let (mut scale, mut magnitudes) = (1.0, Vec::new());
        match lattice {
            Lattice::Words { .. } => {}
            Lattice::Grid { digits, .. } => scale = power_of_ten(digits),
            Lattice::Ladder { least, share, rungs: count } => {
                magnitudes.push(0.0);
                magnitudes.extend(rungs(domain, least, share).take(count.min(MAX_RUNGS) as usize));
            }
        }
        Self { lattice, domain, scale, magnitudes }
    }

    #[inline(always)]
    pub fn word(&self, level: i64) -> i64 {
        match (self.lattice, self.domain) {
            (Lattice::Words { origin, step }, _) => origin.wrapping_add(level.wrapping_mul(step)),
            (Lattice::Grid { step, .. }, Domain::Integer { min, max }) => {
                level.wrapping_mul(step).max(min).min(max)
            }
            (Lattice::Grid { step, .. }, domain) => domain.word(level.wrapping_mul(step) as f64 / self.scale),
            (Lattice::Ladder { .. }, domain) => {
                let magnitude = self.magnitudes.get(level.unsigned_abs() as usize).copied().unwrap_or(0.0);
                domain.word(if level < 0 { -magnitude } else { magnitude })
            }
        }
    }

    /// Replaces each level with its word.
    pub fn replace_with_words(&self, levels: &mut [i64]) {
        replace_with_words(self, levels);
    }

    /// The level of each word that is on the lattice, and a near one for any other. Readers use this too.
    pub fn nearest(&self, words: &[i64]) -> Vec<i64> {
        match self.lattice {
            Lattice::Words { origin, step: 1 } => {
                words.iter().map(|word| word.wrapping_sub(origin)).collect()
            }
            Lattice::Words { origin, step } => {
                words.iter().map(|word| word.wrapping_sub(origin).checked_div(step).unwrap_or(0)).collect()
            }
            Lattice::Grid { step, .. } => nearest_on_grid(self.domain, self.scale / step as f64, words),
            Lattice::Ladder { share, .. } => {
                let level = |&word: &i64| {
                    let number = self.domain.number(word);
                    // The margin is for rungs that were rounded up to an `f32`.
                    let least = number.abs() * (1.0 - share.max(2e-7));
                    let rung = self.magnitudes.partition_point(|&rung| rung < least) as i64;
                    let is_exact = |rung: &i64| self.word(*rung) == self.domain.word(number.abs());
                    let rung = (rung..rung + 2).find(is_exact).unwrap_or(rung);
                    if number < 0.0 { -rung } else { rung }
                };
                words.iter().map(level).collect()
            }
        }
    }

    /// As [`nearest`](Self::nearest), where what is no measurement repeats the level before it, which costs least.
    pub fn rounded(&self, words: &[i64], rule: &Rule) -> Vec<i64> {
        let mut levels = self.nearest(words);
        if matches!(self.lattice, Lattice::Words { .. }) {
            return levels;
        }
        for (start, words) in (0..).step_by(PIECE).zip(words.chunks(PIECE)) {
            if !rule.are_plain(&rule.domain.numbers(words), f64::MAX) {
                for (place, _) in (start..).zip(words).filter(|(_, word)| !rule.is_measurement(**word)) {
                    levels[place] = usize::checked_sub(place, 1).map_or(0, |last| levels[last]);
                }
            }
        }
        levels
    }
}

/// There are so many levels `per_unit`. A number that is too great for any, or NaN, is given 0.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn nearest_on_grid(domain: Domain, per_unit: f64, words: &[i64]) -> Vec<i64> {
    let mut levels = Vec::with_capacity(words.len());
    for words in words.chunks(PIECE) {
        let mut piece = [0; PIECE];
        for (level, number) in piece.iter_mut().zip(domain.numbers(words)) {
            let middle = number * per_unit;
            *level = whole(if middle.abs() < 1e15 { middle } else { 0.0 });
        }
        levels.extend_from_slice(&piece[..words.len()]);
    }
    levels
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn replace_with_words(levels: &Levels, path: &mut [i64]) {
    // Such levels convert to floats in vector instructions, and their products are exact.
    let are_small =
        |piece: &[i64]| piece.iter().fold(0, |bits, level| bits | level.wrapping_add(1 << 31)) >> 32 == 0;
    for piece in path.chunks_mut(PIECE) {
        let first = piece[0];
        match (levels.lattice, levels.domain) {
            _ if piece.iter().fold(0, |changes, level| changes | (level ^ first)) == 0 => {
                piece.fill(levels.word(first))
            }
            // Each loop is compiled for its own case.
            (Lattice::Words { .. }, _) => piece.iter_mut().for_each(|level| *level = levels.word(*level)),
            (Lattice::Grid { .. }, Domain::Integer { .. }) => {
                piece.iter_mut().for_each(|level| *level = levels.word(*level))
            }
            (Lattice::Grid { step: step @ 1..=0x7FFF, .. }, Domain::F64) if are_small(piece) => {
                let (step, scale) = (step as f64, levels.scale);
                piece.iter_mut().for_each(|level| *level = (f64::from(*level as i32) * step / scale).word())
            }
            _ => piece.iter_mut().for_each(|level| *level = levels.word(*level)),
        }
    }
}

/// Adding 1.5 × 2^52 rounds a number below 2^51 to a whole one, and leaves that in the low bits.
const SHIFT: f64 = 6_755_399_441_055_744.0;

/// `f64::floor` is a library call on baseline x86-64, and a cast is not vectorised.
#[inline(always)]
pub(super) fn floor(value: f64) -> f64 {
    let nearest = value + SHIFT - SHIFT;
    nearest - if nearest > value { 1.0 } else { 0.0 }
}

#[inline(always)]
pub(super) fn whole(value: f64) -> i64 {
    (value + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()) as i64
}
