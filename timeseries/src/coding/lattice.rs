//! The values that a series is rounded to. Each has a number, its *level*.
//!
//! A level's value comes from integer arithmetic and single IEEE 754 operations, which give the same bits
//! on every processor.

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use crate::Bound;
use crate::rule::{Domain, PIECE, Rule};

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

/// The `count` levels, from `low` up, that may each stand for this many consecutive `values`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Choice {
    pub low: i64,
    pub count: u32,
    pub values: u32,
}

impl Choice {
    #[inline(always)]
    pub fn between(low: i64, high: i64) -> Self {
        Self { low, count: (high.wrapping_sub(low) as u32).wrapping_add(1), values: 1 }
    }

    #[inline(always)]
    pub fn high(self) -> i64 {
        self.low.wrapping_add(i64::from(self.count) - 1)
    }

    /// The same levels, once for each value.
    pub fn each(self) -> impl Iterator<Item = Self> {
        std::iter::repeat_n(Self { values: 1, ..self }, self.values as usize)
    }

    /// Gives this level to the values.
    #[inline(always)]
    pub fn take(self, level: i64, path: &mut Vec<i64>) {
        if self.values == 1 {
            path.push(level)
        } else {
            path.resize(path.len() + self.values as usize, level)
        }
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

    /// Replaces each level with its word.
    pub fn replace_with_words(&self, levels: &mut [i64]) {
        replace_with_words(self, levels);
    }

    /// The level of each word that is on the lattice, and a near one for any other. Readers use this too.
    pub fn nearest(&self, words: &[i64]) -> Vec<i64> {
        let level = |&word: &i64| {
            let number = self.domain.number(word);
            match self.lattice {
                Lattice::Words { origin, step } => word.wrapping_sub(origin).checked_div(step).unwrap_or(0),
                _ if !number.is_finite() => 0,
                Lattice::Grid { step, .. } => (number * self.scale / step as f64).round() as i64,
                Lattice::Ladder { .. } => {
                    // The margin is for rungs that were rounded up to an `f32`.
                    let rung = self.magnitudes.partition_point(|&rung| rung < number.abs() * (1.0 - 2e-7));
                    if number < 0.0 { -(rung as i64) } else { rung as i64 }
                }
            }
        };
        words.iter().map(level).collect()
    }

    /// The levels for each word. They are near enough to be worth checking, and not yet checked.
    /// A word that has none, such as NaN, repeats the choice before it, which costs least.
    pub fn choices(&self, words: &[i64], rule: &Rule) -> Vec<Choice> {
        match self.lattice {
            Lattice::Words { origin, step } => {
                let level = |word: &i64| {
                    if step == 1 { word.wrapping_sub(origin) } else { word.wrapping_sub(origin) / step }
                };
                words.iter().map(level).map(|level| Choice::between(level, level)).collect()
            }
            Lattice::Grid { step, span, .. } => {
                let (per_unit, reach) = (self.scale / step as f64, span as f64 / step as f64 / 2.0 + 1e-9);
                let least = if rule.keeps_sign { 0.0 } else { f64::MIN };
                each_number(
                    words,
                    rule,
                    1e15 / per_unit,
                    #[inline(always)]
                    move |number| {
                        let (middle, least) =
                            (number * per_unit, if number >= 0.0 { least } else { f64::MIN });
                        let greater = |a: f64, b: f64| if a > b { a } else { b };
                        let low = greater(-floor(reach - middle), least);
                        (whole(low), whole(greater(floor(middle + reach), low)))
                    },
                )
            }
            Lattice::Ladder { .. } => each_number(words, rule, f64::MAX, |number| {
                let (magnitude, reach) = (number.abs(), rule.bound.at(number));
                let low = self.magnitudes.partition_point(|&rung| rung < magnitude - reach);
                let within =
                    self.magnitudes[low..].iter().take_while(|&&rung| rung <= magnitude + reach).count();
                let (low, high) = (low as i64, (low + within.max(1) - 1) as i64);
                if number < 0.0 { (-high, -low) } else { (low, high) }
            }),
        }
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn replace_with_words(levels: &Levels, path: &mut [i64]) {
    for piece in path.chunks_mut(PIECE) {
        let first = piece[0];
        match (levels.lattice, levels.domain) {
            _ if piece.iter().fold(0, |changes, level| changes | (level ^ first)) == 0 => {
                piece.fill(levels.word(first))
            }
            // The loops are the same, but each is compiled for its own case.
            (Lattice::Words { .. }, _) => piece.iter_mut().for_each(|level| *level = levels.word(*level)),
            (Lattice::Grid { .. }, Domain::Integer { .. }) => {
                piece.iter_mut().for_each(|level| *level = levels.word(*level))
            }
            (Lattice::Grid { .. }, Domain::F64) => {
                piece.iter_mut().for_each(|level| *level = levels.word(*level))
            }
            _ => piece.iter_mut().for_each(|level| *level = levels.word(*level)),
        }
    }
}

/// Chooses for each measurement below the `limit` in magnitude.
///
/// Where the same levels suit all of two pieces running, no path has a reason to move, so the second and any
/// more are one choice. That is what makes quiet series quick.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn each_number<F: Fn(f64) -> (i64, i64)>(words: &[i64], rule: &Rule, limit: f64, choose: F) -> Vec<Choice> {
    let (mut choices, mut shared) = (Vec::<Choice>::with_capacity(words.len()), None);
    for words in words.chunks(PIECE) {
        let numbers = rule.domain.numbers(words);
        if !rule.are_plain(&numbers, limit) {
            for &number in &numbers[..words.len()] {
                let last = choices.last().map_or((0, 0), |last| (last.low, last.high()));
                let (low, high) =
                    if number.abs() < limit && rule.is_ordinary(number) { choose(number) } else { last };
                choices.push(Choice::between(low, high));
            }
            continue;
        }
        let (least, most) = extremes(&numbers);
        let (low, high) = (choose(most).0, choose(least).1);
        let before = std::mem::replace(&mut shared, (low <= high).then(|| Choice::between(low, high)));
        match (shared.filter(|_| shared == before), choices.last_mut()) {
            (Some(_), Some(last)) if last.values > 1 => last.values += words.len() as u32,
            (Some(shared), _) => choices.push(Choice { values: words.len() as u32, ..shared }),
            _ => {
                let (mut lows, mut highs) = ([0; PIECE], [0; PIECE]);
                for place in 0..PIECE {
                    (lows[place], highs[place]) = choose(numbers[place]);
                }
                choices.extend(
                    lows[..words.len()].iter().zip(highs).map(|(&low, high)| Choice::between(low, high)),
                );
            }
        }
    }
    choices
}

#[inline(always)]
fn extremes(numbers: &[f64; PIECE]) -> (f64, f64) {
    let (mut least, mut most) = ([f64::MAX; 4], [f64::MIN; 4]);
    for four in numbers.as_chunks::<4>().0 {
        for lane in 0..4 {
            least[lane] = if four[lane] < least[lane] { four[lane] } else { least[lane] };
            most[lane] = if four[lane] > most[lane] { four[lane] } else { most[lane] };
        }
    }
    (least.into_iter().fold(f64::MAX, f64::min), most.into_iter().fold(f64::MIN, f64::max))
}

/// Adding 1.5 × 2^52 rounds a number below 2^51 to a whole one, and leaves that in the low bits.
const SHIFT: f64 = 6_755_399_441_055_744.0;

/// `f64::floor` is a library call on baseline x86-64, and a cast is not vectorised.
#[inline(always)]
fn floor(value: f64) -> f64 {
    let nearest = value + SHIFT - SHIFT;
    nearest - if nearest > value { 1.0 } else { 0.0 }
}

#[inline(always)]
fn whole(value: f64) -> i64 {
    (value + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()) as i64
}
