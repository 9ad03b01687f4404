//! The model for lively series, whose next step follows from the last few and from the time of day.
//!
//! A surprise is divided by a power of two that suits the latest ones. The quotient is one symbol, and the
//! remainder is raw bits. Every constant here is part of the format.

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::contexts::{Contexts, Prior};
use super::entropy::Coder;
use super::model::{FIRST_VALUE, History};
use super::spelling::{bit_length, half_octave};

/// The last steps, the pull, and the season's usual step now and one value ago.
pub(super) const TERMS: usize = STEPS + 3;
const STEPS: usize = 6;
/// Weights are in units of 2^-10, and terms and sizes in units of 2^-8.
pub(super) const WEIGHT_BITS: u32 = 10;
const ONE: i64 = 256;
/// About how many symbols a context remembers.
pub(super) const MEMORY: i32 = 200;
/// Symbols 0 to 14 are the quotients −7 to 7. This one says that the quotient follows as an integer.
const ESCAPE: usize = 15;

// Where each family of numbered contexts starts.
const BY_FRACTION: usize = 0;
const BY_LAST: usize = BY_FRACTION + 32 * 8;
const ESCAPED: usize = BY_LAST + 32 * 16;
const _: () = assert!(ESCAPED < FIRST_VALUE);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Linear {
    pub(super) weights: [i16; TERMS],
    /// The number of values in a season, or 0.
    pub(super) period: u16,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Past {
    steps: [i64; STEPS],
    /// How far the mean of about the last 8 levels is above the last one.
    pull: i64,
    /// The size of the last surprise, and the mean size of about the last 4 and the last 32.
    last: i64,
    quick: i64,
    slow: i64,
}

/// The usual step at each place in a period. It starts afresh with each part.
pub(super) struct Season {
    usual: Vec<i64>,
    place: usize,
    laps: u32,
    before: i64,
}

impl Season {
    pub fn new(period: u16) -> Self {
        Self { usual: vec![0; period.into()], place: 0, laps: 0, before: 0 }
    }

    /// The first laps count fully, and later ones by an eighth.
    #[inline(always)]
    fn note(&mut self, step: i64) {
        let Some(usual) = self.usual.get_mut(self.place) else { return };
        self.before = *usual;
        *usual += (step - *usual) >> (self.laps + 1).ilog2().min(3);
        self.place += 1;
        if self.place == self.usual.len() {
            (self.place, self.laps) = (0, self.laps + 1);
        }
    }
}

impl Past {
    #[inline(always)]
    pub fn terms(&self, season: &Season) -> [i64; TERMS] {
        let [a, b, c, d, e, f] = self.steps;
        [a, b, c, d, e, f, self.pull, season.usual.get(season.place).copied().unwrap_or(0), season.before]
    }

    /// Moves on by a step, and returns that in the unit of the terms.
    #[inline(always)]
    pub fn push(&mut self, step: i64, season: &mut Season) -> i64 {
        let (step, [a, b, c, d, e, _]) = (step.clamp(-1 << 32, 1 << 32) * ONE, self.steps);
        self.steps = [step, a, b, c, d, e];
        self.pull -= step;
        self.pull -= self.pull >> 3;
        season.note(step);
        step
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
pub(super) fn code<C: Coder>(
    coder: &mut C,
    contexts: &mut Contexts,
    levels: &mut [i64],
    history: &mut History,
    linear: &Linear,
) {
    let (mut level, mut past, mut season) = (history.level, history.linear, Season::new(linear.period));
    for next in levels {
        let mut sum = 0;
        for (term, &weight) in past.terms(&season).iter().zip(&linear.weights) {
            sum += term * i64::from(weight);
        }
        let exact = (sum >> WEIGHT_BITS) + ONE / 2;
        let (expected, fraction) = (level.wrapping_add(exact >> 8), exact & (ONE - 1));

        // The shift leaves a mean size below 2.9, and unless it is 0, above 1.4.
        let size = (past.quick + past.slow) >> 1;
        let shift = bit_length((size * 90) >> 16) as u32;
        let (size, slow) = (size >> shift, past.slow >> shift);
        let eighth = if shift == 0 { fraction >> 5 } else { 4 };
        let last = (4 * (past.last >> shift) / ONE).min(63);
        let chosen = [
            BY_FRACTION + 8 * half_octave(size >> 4) + eighth as usize,
            BY_LAST + 16 * (half_octave(slow >> 4).min(15) + 16 * usize::from(shift > 0)) + half_octave(last),
        ];
        let prior = Prior::Bell { centre: 7 * ONE + 32 * (eighth - 4) + 16, spread: size + 16 };

        let surprise = next.wrapping_sub(expected).wrapping_add((1 << shift) >> 1);
        let mut quotient = surprise >> shift;
        quotient =
            match contexts.symbol(coder, chosen, prior, (quotient.wrapping_add(7) as u64).min(15) as usize) {
                ESCAPE => contexts.integer(coder, [ESCAPED], (2, 0), quotient).0,
                symbol if C::READS => symbol as i64 - 7,
                _ => quotient,
            };
        let surprise =
            (quotient << shift | coder.bits(shift, surprise as u64) as i64).wrapping_sub((1 << shift) >> 1);
        *next = expected.wrapping_add(surprise);

        past.push(next.wrapping_sub(level), &mut season);
        level = *next;
        past.last = (surprise.clamp(-1 << 46, 1 << 46) * ONE + ONE / 2 - fraction).abs();
        past.quick += (past.last - past.quick) >> 2;
        past.slow += (past.last - past.slow) >> 5;
    }
    (history.level, history.linear) = (level, past);
}
