//! The values that a series is rounded to. Each has a number, its *level*.
//!
//! A level's value comes from integer arithmetic and single IEEE 754 operations, which give the same bits
//! on every processor.

use serde::{Deserialize, Serialize};

use crate::Bound;
use crate::rule::{Domain, Rule};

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

/// The levels, from `low` to `high`, that may stand for a value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Choice {
    pub low: i64,
    pub high: i64,
}

impl Choice {
    #[inline(always)]
    pub fn count(self) -> usize {
        self.high.wrapping_sub(self.low) as usize + 1
    }
}

impl Lattice {
    /// Each word is its own level.
    pub const RAW: Self = Self::Words { origin: 0, step: 1 };

    /// Whether values have several levels to choose from, other than on a tie.
    pub(super) fn is_fine(&self, rule: &Rule) -> bool {
        match (*self, rule.bound) {
            (Self::Grid { step, span, .. }, _) => span > step,
            (Self::Ladder { share, .. }, Bound::Relative(allowed)) => share < 0.9 * allowed,
            _ => false,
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
    lattice: Lattice,
    domain: Domain,
    scale: f64,
    magnitudes: Vec<f64>,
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

    /// The levels for each word. They are near enough to be worth checking, and not yet checked.
    /// A word that has none, such as NaN, repeats the choice before it, which costs least.
    pub fn choices(&self, words: &[i64], rule: &Rule) -> Vec<Choice> {
        match self.lattice {
            Lattice::Words { origin, step } => {
                let level = |word: &i64| {
                    if step == 1 { word.wrapping_sub(origin) } else { word.wrapping_sub(origin) / step }
                };
                words.iter().map(level).map(|level| Choice { low: level, high: level }).collect()
            }
            Lattice::Grid { step, span, .. } => {
                let (per_unit, reach) = (self.scale / step as f64, span as f64 / step as f64 / 2.0 + 1e-9);
                let least = if rule.keeps_sign { 0 } else { i64::MIN };
                each_number(words, rule, |number| {
                    let middle = number * per_unit;
                    let low = (-floor(reach - middle)).max(if number >= 0.0 { least } else { i64::MIN });
                    (middle.abs() < 1e15).then_some(Choice { low, high: floor(middle + reach).max(low) })
                })
            }
            Lattice::Ladder { .. } => each_number(words, rule, |number| {
                let (magnitude, reach) = (number.abs(), rule.bound.at(number));
                let low = self.magnitudes.partition_point(|&rung| rung < magnitude - reach);
                let within =
                    self.magnitudes[low..].iter().take_while(|&&rung| rung <= magnitude + reach).count();
                let (low, high) = (low as i64, (low + within.max(1) - 1) as i64);
                Some(if number < 0.0 { Choice { low: -high, high: -low } } else { Choice { low, high } })
            }),
        }
    }
}

#[inline(always)]
fn each_number(words: &[i64], rule: &Rule, choose: impl Fn(f64) -> Option<Choice>) -> Vec<Choice> {
    let mut last = Choice::default();
    let choices = words.iter().map(|&word| {
        let number = rule.domain.number(word);
        last = choose(number).filter(|_| rule.is_ordinary(number)).unwrap_or(last);
        last
    });
    choices.collect()
}

/// Rounds down without `f64::floor`, which is a library call on baseline x86-64.
#[inline(always)]
fn floor(value: f64) -> i64 {
    // Adding 1.5 × 2^52 leaves the nearest integer in the low bits.
    const SHIFT: f64 = 6_755_399_441_055_744.0;
    let shifted = value + SHIFT;
    (shifted.to_bits() as i64 & ((1 << 52) - 1)) - (1 << 51) - i64::from(shifted - SHIFT > value)
}
