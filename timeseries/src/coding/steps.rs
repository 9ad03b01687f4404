//! The model for series that mostly hold still, or mostly rise by one amount.
//!
//! Every constant here is part of the format.

use multiversion::multiversion;

use super::contexts::{Contexts, hashed};
use super::entropy::Coder;
use super::model::{FIRST_VALUE, History};
use super::spelling::{bit_length, half_octave};

/// The distributions change with the hour and the sensor, so they forget quickly.
pub(super) const MEMORY: i32 = 120;
/// After this many values that were as expected, the number of further ones is coded in one go.
const RUN_AFTER: usize = 8;
const LONGEST_RUN: usize = (1 << 15) - 2;

// Where each family of numbered contexts starts.
const BY_LEVEL: usize = 0;
const BY_JUMPS: usize = BY_LEVEL + 4 * 256;
const BY_PULL: usize = BY_JUMPS + 9 * 5 * 5;
const BY_LAST_RUN: usize = BY_PULL + 2 * 11 * 12;
const _: () = assert!(BY_LAST_RUN + 9 <= FIRST_VALUE);

/// For each symbol of a surprise, its class from 0 to 8, and its usual size.
const CLASSES: [usize; 16] = [1, 1, 2, 3, 4, 5, 6, 7, 7, 8, 0, 8, 0, 8, 0, 8];
const SIZES: [i32; 16] = [-4, -3, -2, -1, 0, 1, 2, 3, 4, 9, -9, 31, -31, 31, -31, 0];
const HELD: usize = 4;

/// The last two surprises that were not 0, as one of 9 and one of 5 classes, and the number of values held
/// since, up to `RUN_AFTER`. A motion's number is `(5 × last + before) × 9 + held`.
#[derive(Clone, Copy)]
struct Motion {
    /// The motion after each symbol.
    next: [u16; 16],
    context: u16,
    /// 0 after a hold, 1 after a run, 2 after a fall and 3 after a rise.
    direction: u8,
    last: u8,
}

static MOTIONS: [Motion; 9 * 5 * 9] = {
    let (mut motions, mut cell) = ([Motion { next: [0; 16], context: 0, direction: 0, last: 0 }; _], 0);
    while cell < 16 * motions.len() {
        let (number, class) = (cell / 16, CLASSES[cell % 16]);
        let (last, held, motion) = (number / 45, number % 9, &mut motions[number]);
        let next = if class == HELD {
            number + (held < RUN_AFTER) as usize
        } else {
            (5 * class + [0, 0, 0, 1, 2, 3, 4, 4, 4][last]) * 9
        };
        motion.next[cell % 16] = next as u16;
        motion.context = (BY_JUMPS + number / 9 * 5 + [0, 1, 2, 2, 3, 3, 3, 3, 4][held]) as u16;
        motion.direction = if held == 0 { 2 + (last > HELD) as u8 } else { (held == RUN_AFTER) as u8 };
        motion.last = last as u8;
        cell += 1;
    }
    motions
};

/// The context for each pull, in thirds of a level from −32 to 31.
const PULLS: [u16; 64] = {
    let (mut contexts, mut place) = ([0; 64], 0);
    while place < 64 {
        let class = match (2 * place as i32 - 63).unsigned_abs() / 2 {
            size @ 0..3 => size as usize,
            3..5 => 3,
            5..9 => 4,
            _ => 5,
        };
        contexts[place] = (BY_PULL + 2 * 12 * if place < 32 { 5 - class } else { 5 + class }) as u16;
        place += 1;
    }
    contexts
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Past {
    motion: u16,
    /// Over about the last 8 values, times 96: how far their mean is above the last one, and the mean
    /// size of their surprises.
    pull: i32,
    activity: i32,
    last_run: u16,
}

impl Default for Past {
    fn default() -> Self {
        Self { motion: (5 * 4 + 2) * 9, pull: 0, activity: 0, last_run: 0 }
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
pub(super) fn code<C: Coder>(
    coder: &mut C,
    contexts: &mut Contexts,
    mut levels: &mut [i64],
    history: &mut History,
    drift: i64,
) {
    let (mut level, mut past) = (history.level, history.steps);
    // Where a series rises all the time, its level says nothing.
    let telling = if drift == 0 { !0 } else { 0 };
    while !levels.is_empty() {
        let motion = &MOTIONS[usize::from(past.motion)];
        if motion.direction == 1 {
            let length = code_run(coder, contexts, levels, (past.last_run, motion.last), level, drift);
            (level, levels) = (level.wrapping_add(drift.wrapping_mul(length as i64)), &mut levels[length..]);
            // Each average halves about every fifth value.
            let halvings = (length / 5).min(30);
            past = Past {
                pull: past.pull / (1 << halvings),
                activity: past.activity >> halvings,
                last_run: length as u16,
                ..past
            };
            if length == LONGEST_RUN {
                continue;
            }
        }
        let Some(next) = levels.split_off_first_mut() else { break };
        let (place, pull) =
            ((level & telling) as u64, PULLS[((past.pull >> 5).clamp(-32, 31) + 32) as usize]);
        let chosen = [
            BY_LEVEL + 4 * (place as usize % 256) + usize::from(motion.direction),
            motion.context.into(),
            usize::from(pull)
                + 12 * usize::from(motion.direction == 1)
                + bit_length((past.activity >> 3).into()),
        ];
        let (expected, hint) =
            (level.wrapping_add(drift), if drift == 0 { place } else { motion.last.into() });
        let (surprise, symbol) = contexts.integer(coder, chosen, (0, hint), next.wrapping_sub(expected));
        level = expected.wrapping_add(surprise);
        if C::READS {
            *next = level;
        }
        let size = 96 * SIZES[symbol % 16];
        past.motion = motion.next[symbol % 16];
        past.pull -= size;
        past.pull -= past.pull >> 3;
        past.activity += (size.abs() - past.activity) >> 3;
    }
    (history.level, history.steps) = (level, past);
}

/// Codes how many of the next values are as expected, and returns that.
#[inline(always)]
fn code_run<C: Coder>(
    coder: &mut C,
    contexts: &mut Contexts,
    levels: &mut [i64],
    (last_run, last_jump): (u16, u8),
    start: i64,
    drift: i64,
) -> usize {
    let expected = |steps: usize| start.wrapping_add(drift.wrapping_mul(steps as i64));
    let is_expected = |(steps, level): &(usize, &i64)| **level == expected(*steps);
    let length = if C::READS {
        0
    } else {
        (1..).zip(&levels[..levels.len().min(LONGEST_RUN)]).take_while(is_expected).count()
    };
    let chosen = [
        hashed(4, if drift == 0 { start as u64 } else { 0 }),
        hashed(5, 16 * half_octave(last_run.into()) as u64 + u64::from(last_jump)),
        BY_LAST_RUN + bit_length(last_run.into()) / 2,
    ];
    let length = contexts.count(coder, chosen, length).min(levels.len());
    if C::READS {
        (1..).zip(&mut levels[..length]).for_each(|(steps, level)| *level = expected(steps));
    }
    length
}
