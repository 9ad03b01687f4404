//! The model of a series of levels: what is expected next, and in which contexts the surprise is coded.
//!
//! Every constant here is part of the format.

use super::Part;
use super::contexts::{Contexts, NUMBERED, hashed};
use super::entropy::{Coder, Reader, Writer};
use super::predictor::{Past, Predictor, WEIGHT_BITS};
use crate::Result;

/// After this many values that were as expected, the number of further ones is coded in one go.
const RUN_AFTER: u32 = 8;
const LONGEST_RUN: usize = (1 << 15) - 2;

// Where each family of numbered contexts starts.
const BY_DIRECTION: usize = 0;
const BY_LEVEL: usize = BY_DIRECTION + 4;
const BY_JUMPS: usize = BY_LEVEL + 4 * 256;
const BY_PULL: usize = BY_JUMPS + 9 * 5 * 5;
const BY_LAST_RUN: usize = BY_PULL + 2 * 11 * 12;
const FIRST_VALUE: usize = BY_LAST_RUN + 9;
const _: () = assert!(FIRST_VALUE < NUMBERED);

/// What is remembered of one stream's series.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct History {
    pub past: Past,
    /// The mean size of the latest surprises, times 256, over about 8 and about 32 values.
    activity: [i64; 2],
    /// The classes of the last two surprises that were not 0.
    jumps: [i8; 2],
    /// The number of values as expected since the last surprise, and before it.
    run: u32,
    last_run: u32,
}

/// An adaptive model. It can carry on from one block to the next.
#[derive(Clone)]
pub(super) struct Model {
    pub predictor: Predictor,
    contexts: Contexts,
    /// Where each part of the last block ended.
    pub histories: Vec<Option<History>>,
}

impl Model {
    pub fn new(predictor: Predictor) -> Self {
        Self { predictor, contexts: Contexts::new(), histories: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        self.contexts.bytes() + size_of_val(&self.histories[..])
    }

    /// The levels are left as they are.
    pub fn write(&mut self, levels: &mut [i64], parts: &[Part]) -> Vec<u8> {
        let mut writer = Writer::default();
        self.code(&mut writer, levels, parts);
        writer.finish()
    }

    pub fn read(&mut self, bytes: &[u8], parts: &[Part]) -> Result<Vec<i64>> {
        let mut levels = vec![0; Part::total(parts)];
        let mut reader = Reader::new(bytes);
        self.code(&mut reader, &mut levels, parts);
        reader.finish().map(|()| levels)
    }

    pub fn history(&self, part: &Part) -> Option<History> {
        *self.histories.get(part.anchor?)?
    }

    fn code<C: Coder>(&mut self, coder: &mut C, mut levels: &mut [i64], parts: &[Part]) {
        let mut last_first: i64 = 0;
        let mut histories = Vec::with_capacity(parts.len());
        for part in parts {
            let mut own = levels.split_off_mut(..part.length).unwrap_or_default();
            let mut history = self.history(part);
            // A stream that is new here most likely starts near where the one before it did.
            if history.is_none()
                && let Some(first) = own.split_off_first_mut()
            {
                let step =
                    self.contexts.integer(coder, (FIRST_VALUE, []), (1, 0), first.wrapping_sub(last_first));
                last_first = last_first.wrapping_add(step);
                *first = last_first;
                history = Some(History { past: Past::at(last_first), ..History::default() });
            }
            if let Some(history) = &mut history {
                match self.predictor {
                    Predictor::Drift(drift) => self.code_steps(coder, own, history, drift),
                    Predictor::Linear(weights) => self.code_linear(coder, own, history, &weights),
                }
            }
            histories.push(history);
        }
        self.histories = histories;
    }

    /// For series that mostly hold still, or mostly rise by one amount.
    fn code_steps<C: Coder>(&mut self, coder: &mut C, levels: &mut [i64], saved: &mut History, drift: i64) {
        let (mut history, mut position) = (*saved, 0);
        while position < levels.len() {
            let is_after_run = history.run >= RUN_AFTER;
            if is_after_run {
                let length = self.code_run(coder, &mut levels[position..], &mut history, drift);
                position += length;
                if position == levels.len() || length == LONGEST_RUN {
                    continue;
                }
            }
            let History { past, activity, jumps, run, .. } = history;
            let direction = match run {
                0 => 2 + usize::from(jumps[0] > 0),
                _ => usize::from(is_after_run),
            };
            let level = if drift == 0 { past.level as usize % 256 } else { 0 };
            let [last, before] = [jumps[0] + 4, jumps[1].clamp(-2, 2) + 2].map(|class| class as usize);
            let pull = (class(past.pull / 96).clamp(-5, 5) + 5) as usize;
            let contexts = [
                BY_LEVEL + 4 * level + direction,
                BY_JUMPS + (5 * last + before) * 5 + bit_length(run.min(RUN_AFTER).into()),
                BY_PULL + (2 * pull + usize::from(is_after_run)) * 12 + bit_length(activity[0] >> 4).min(11),
            ];
            let expected = past.level.wrapping_add(drift);
            let hint = if drift == 0 { past.level as u64 } else { last as u64 };
            let surprise = levels[position].wrapping_sub(expected);
            let surprise =
                self.contexts.integer(coder, (BY_DIRECTION + direction, contexts), (0, hint), surprise);
            levels[position] = expected.wrapping_add(surprise);
            history.past.step(levels[position], surprise);
            history.note(surprise);
            position += 1;
        }
        *saved = history;
    }

    /// Codes how many of the next values are as expected, and returns that.
    #[inline(always)]
    fn code_run<C: Coder>(
        &mut self,
        coder: &mut C,
        levels: &mut [i64],
        history: &mut History,
        drift: i64,
    ) -> usize {
        let start = history.past.level;
        let expected = |steps: usize| start.wrapping_add(drift.wrapping_mul(steps as i64));
        let is_expected = |(steps, level): &(usize, &i64)| **level == expected(*steps);
        let length =
            if C::READS { 0 } else { (1..).zip(&*levels).take(LONGEST_RUN).take_while(is_expected).count() };

        let last_run = history.last_run.into();
        let specific = [
            hashed(4, if drift == 0 { start as u64 } else { 0 }),
            hashed(5, (16 * half_octave(last_run) as i64 + i64::from(history.jumps[0])) as u64),
        ];
        let general = BY_LAST_RUN + bit_length(last_run).min(16) / 2;
        let length = self.contexts.count(coder, (general, specific), length).min(levels.len());
        if C::READS {
            (1..).zip(&mut levels[..length]).for_each(|(steps, level)| *level = expected(steps));
        }
        // Each average halves about every fifth value.
        let halvings = (length / 5).min(62);
        history.past.level = expected(length);
        history.past.pull /= 1 << halvings;
        history.activity[0] >>= halvings;
        history.run = history.run.saturating_add(length as u32);
        length
    }

    /// For lively series, whose next step follows from the last few.
    fn code_linear(
        &mut self,
        coder: &mut impl Coder,
        levels: &mut [i64],
        history: &mut History,
        weights: &[i16; 8],
    ) {
        for level in levels {
            let exact = history.past.weighted(weights) + (1 << (WEIGHT_BITS - 1));
            let (step, quarter) = (exact >> WEIGHT_BITS, (exact >> (WEIGHT_BITS - 2)) as usize % 4);
            let [quick, slow] = history.activity.map(|activity| half_octave(activity >> 4).min(31));
            let last = if history.run == 0 { history.jumps[0].unsigned_abs().into() } else { 0 };
            // This predictor has the contexts of the other to itself.
            let contexts = [
                32 + 4 * quick + quarter,
                160 + 5 * slow + last,
                320 + 16 * (class(step) + 9) as usize + quick / 2,
            ];
            let expected = history.past.level.wrapping_add(step);
            let surprise = self.contexts.integer(
                coder,
                (quick / 2, contexts),
                (0, quick as u64),
                level.wrapping_sub(expected),
            );
            *level = expected.wrapping_add(surprise);
            history.past.push(*level);
            history.note(surprise);
        }
    }
}

impl History {
    #[inline(always)]
    fn note(&mut self, surprise: i64) {
        let size = surprise.unsigned_abs().min(1 << 32) as i64 * 256;
        self.activity[0] += (size - self.activity[0]) >> 3;
        self.activity[1] += (size - self.activity[1]) >> 5;
        let jumped = ([class(surprise).clamp(-4, 4), self.jumps[0]], 0, self.run);
        let held = (self.jumps, self.run.saturating_add(1), self.last_run);
        (self.jumps, self.run, self.last_run) = std::hint::select_unpredictable(surprise == 0, held, jumped);
    }
}

/// A signed class from −9 to 9: 0, 1, 2, 3 to 4, 5 to 8, and so on.
#[inline(always)]
fn class(value: i64) -> i8 {
    const CLASSES: [i8; 259] = {
        let (mut classes, mut magnitude) = ([0; 259], 1usize);
        while magnitude <= 129 {
            let class = magnitude.next_power_of_two().ilog2() as i8 + 1;
            (classes[129 + magnitude], classes[129 - magnitude]) = (class, -class);
            magnitude += 1;
        }
        classes
    };
    CLASSES[(value.clamp(-129, 129) + 129) as usize]
}

/// The number of bits in a value that is not negative.
#[inline(always)]
fn bit_length(value: i64) -> usize {
    (2 * value + 1).ilog2() as usize
}

/// Like `bit_length`, with two classes for each bit.
#[inline(always)]
fn half_octave(value: i64) -> usize {
    match bit_length(value) {
        short @ 0..2 => short,
        length => 2 * length - 2 + (value >> (length - 2)) as usize % 2,
    }
}
