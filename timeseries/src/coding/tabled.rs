//! The model for long series that move in small steps. It is several times as quick as the others.
//!
//! The levels are cut into *lanes* that are coded side by side, so that no symbol waits for the one before and most of
//! the work is vector instructions. Distributions are tables that change only now and then. Every constant here is part
//! of the format.

use std::hint::black_box;

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::ans::{self, Intervals, LANES};
use super::contexts::{Contexts, Learned};
use super::entropy::{Coder, Reader, Writer};
use super::tables::{self, Chosen, Tables};
use crate::Result;

/// Symbols 0 to 14 are the jumps −7 to 7. This one says that the jump is coded apart, as an integer.
const ESCAPE: u16 = 15;
/// So many steps are moved between the levels and the lanes at a time.
const TILE: usize = 64;
/// The tables are renewed each time the steps have grown by half, and at least this often.
const RENEWAL: usize = 2048;
/// After so many steps only every fourth is counted.
const ALL_COUNTED: usize = 4096;
/// About how many integers their contexts remember.
const MEMORY: i32 = 500;

/// Where the contexts by motion start. Those before are by level.
const BY_MOTION: i16 = 24 * 9 * 3;

/// Levels, as stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Tabled {
    #[serde(with = "serde_bytes")]
    symbols: Vec<u8>,
    /// Each lane's first level, and the jumps that have no symbol.
    #[serde(with = "serde_bytes")]
    integers: Vec<u8>,
}

impl Tabled {
    /// Whether this model suits these levels.
    pub fn suits(levels: &[i64]) -> bool {
        let pairs = levels.windows(2).step_by(16);
        20 * pairs.clone().filter(|pair| pair[1].abs_diff(pair[0]) > 7).count() < pairs.len()
    }

    pub fn write(levels: &[i64]) -> Self {
        let mut integers = Writer::default();
        let symbols = ans::write(&intervals(levels, &mut integers));
        Self { symbols, integers: integers.finish() }
    }

    pub fn read(&self, length: usize) -> Result<Vec<i64>> {
        let (mut symbols, mut integers) = (ans::Reader::new(&self.symbols)?, Reader::new(&self.integers));
        let mut levels = vec![0; length];
        read(&mut symbols, &mut integers, &mut levels);
        symbols.finish().and(integers.finish()).map(|()| levels)
    }
}

/// What is remembered of each lane.
#[derive(Default)]
struct Pasts {
    /// The low bits of the level.
    levels: [i16; LANES],
    /// The last jump that was not 0, and the number of values held since.
    jumps: [i16; LANES],
    helds: [i16; LANES],
    /// How far the mean of about the last 8 levels is above the last one, in 64ths, and the mean size of about the last
    /// 16 jumps, in 256ths.
    pulls: [i16; LANES],
    activities: [i16; LANES],
}

/// The number of these steps that a value is above.
#[inline(always)]
fn class<const N: usize>(value: i16, steps: [i16; N]) -> i16 {
    steps.iter().map(|&step| i16::from(value > step)).sum()
}

impl Pasts {
    /// Each lane's context by its level, and by its motion.
    #[inline(always)]
    fn contexts(&self) -> Chosen {
        let mut contexts = Chosen::default();
        for (lane, &level) in self.levels.iter().enumerate() {
            let (jump, held) = (self.jumps[lane], self.helds[lane]);
            let place = if (level as u16) < 20 { level } else { 20 + (level & 3) };
            let pull = class(self.pulls[lane], [-193, -97, -49, -17, 16, 48, 96, 192]);
            let arrival = if held > 0 { 0 } else { 1 + i16::from(jump > 0) };
            let rest = 10 + 3 * (held.min(16) + class(held, [23, 39, 99])) + class(jump, [-2, 0]);
            let motion = if held > 0 { rest } else { jump.clamp(-6, 6) + 6 };
            let activity = class(self.activities[lane], [24, 64, 128, 256, 512]);
            contexts[0][lane] = tables::place((9 * place + pull) * 3 + arrival);
            contexts[1][lane] = tables::place(BY_MOTION + (6 * motion + activity) * 3 + level.clamp(0, 2));
        }
        contexts
    }

    /// Moves each lane on by a jump, of which these are the low bits.
    #[inline(always)]
    fn push(&mut self, jumps: &[i16; LANES]) {
        let mut next = Self::default();
        for (lane, &whole) in jumps.iter().enumerate() {
            let (jump, is_held) = (whole.clamp(-12, 12), -i16::from(whole == 0));
            next.levels[lane] = self.levels[lane].wrapping_add(whole);
            next.jumps[lane] = jump | self.jumps[lane] & is_held;
            next.helds[lane] = self.helds[lane].wrapping_add(1).min(255) & is_held;
            let pull = self.pulls[lane].wrapping_sub(jump << 6);
            next.pulls[lane] = pull.wrapping_sub(pull >> 3);
            let gap = (jump.wrapping_abs() << 8).wrapping_sub(self.activities[lane]);
            next.activities[lane] = self.activities[lane].wrapping_add(gap >> 4);
        }
        *self = next;
    }
}

/// What a writer and a reader keep alike. The lanes have equal lengths, and where the levels end early the last is held.
struct Model {
    pasts: Pasts,
    tables: Tables,
    integers: Contexts,
    /// The number of steps so far, and at which the tables are next renewed.
    steps: usize,
    renewal: usize,
}

impl Model {
    /// Codes the first level of each lane, and returns those.
    fn start(coder: &mut impl Coder, lanes: std::slice::Chunks<i64>) -> (Self, [i64; LANES]) {
        let mut integers = Contexts::new(&Learned::default(), MEMORY);
        let (mut firsts, mut last) = ([0; LANES], 0i64);
        for (first, own) in firsts.iter_mut().zip(lanes) {
            last = last.wrapping_add(integers.integer(coder, [0], (1, 0), own[0].wrapping_sub(last)).0);
            *first = last;
        }
        let pasts = Pasts { levels: firsts.map(|level| level as i16), ..Pasts::default() };
        (Self { pasts, tables: Tables::new(), integers, steps: 0, renewal: 4 }, firsts)
    }

    /// Starts a step, and returns its contexts.
    #[inline(always)]
    fn contexts(&mut self) -> Chosen {
        if self.steps == self.renewal {
            self.tables.renew(if self.steps > RENEWAL / 2 { 0.8 } else { 1.0 });
            self.renewal += (self.steps / 2).min(RENEWAL);
        }
        self.steps += 1;
        // This keeps the compiler from mixing the vector code with the loop that follows.
        black_box(self.pasts.contexts())
    }

    /// Ends a step by coding the jumps that have no symbol.
    #[inline(always)]
    fn finish(
        &mut self,
        coder: &mut impl Coder,
        chosen: &Chosen,
        symbols: &[u16; LANES],
        jumps: &mut [i64; LANES],
    ) {
        if self.steps < ALL_COUNTED || self.steps.is_multiple_of(4) {
            self.tables.count(chosen, symbols);
        }
        let mut low_bits = symbols.map(|symbol| symbol as i16 - 7);
        if symbols.iter().fold(false, |any, &symbol| any | (symbol == ESCAPE)) {
            self.escape(coder, &mut low_bits, jumps);
        }
        self.pasts.push(&low_bits);
    }

    #[inline(never)]
    fn escape(&mut self, coder: &mut impl Coder, low_bits: &mut [i16; LANES], jumps: &mut [i64; LANES]) {
        for ((low_bits, jump), level) in low_bits.iter_mut().zip(jumps).zip(self.pasts.levels) {
            if *low_bits == ESCAPE as i16 - 7 {
                *jump =
                    self.integers.integer(coder, [2 + level as usize % 256, 1], (0, level as u64), *jump).0;
                *low_bits = *jump as i16;
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn intervals(levels: &[i64], integers: &mut Writer) -> Vec<Intervals> {
    let length = levels.len().div_ceil(LANES).max(1);
    let (mut model, mut lasts) = Model::start(integers, levels.chunks(length));
    let mut steps = vec![Intervals::default(); length];
    for (start, steps) in (0..).step_by(TILE).zip(steps.chunks_mut(TILE)) {
        let mut tile = [[0i64; LANES]; TILE];
        for (lane, own) in levels.chunks(length).enumerate().take(LANES) {
            for (jumps, &level) in tile.iter_mut().zip(own.get(start..).unwrap_or_default()) {
                jumps[lane] = level.wrapping_sub(std::mem::replace(&mut lasts[lane], level));
            }
        }
        for (intervals, jumps) in steps.iter_mut().zip(&mut tile) {
            let chosen = model.contexts();
            let symbols = jumps.map(|jump| (jump.wrapping_add(7) as u64).min(ESCAPE.into()) as u16);
            *intervals = model.tables.intervals(&chosen, &symbols);
            model.finish(integers, &chosen, &symbols, jumps);
        }
    }
    steps
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn read(reader: &mut ans::Reader, integers: &mut Reader, levels: &mut [i64]) {
    let length = levels.len().div_ceil(LANES).max(1);
    let (mut model, mut lasts) = Model::start(integers, levels.chunks(length));
    let mut tile = [[0i64; LANES]; TILE];
    for start in (0..length).step_by(TILE) {
        for jumps in tile.iter_mut().take(length - start) {
            let chosen = model.contexts();
            let symbols = black_box(model.tables.find(&chosen, &black_box(reader.quantiles())));
            reader.advance(&model.tables.intervals(&chosen, &symbols));
            *jumps = symbols.map(|symbol| i64::from(symbol) - 7);
            model.finish(integers, &chosen, &symbols, jumps);
        }
        for (lane, own) in levels.chunks_mut(length).enumerate().take(LANES) {
            let mut last = lasts[lane];
            for (jumps, level) in tile.iter().zip(own.get_mut(start..).unwrap_or_default()) {
                last = last.wrapping_add(jumps[lane]);
                *level = last;
            }
            lasts[lane] = last;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Mostly small steps, with a few of any size.
    fn levels(length: usize) -> Vec<i64> {
        let step = |level: &mut i64, place: usize| {
            let random = (place as i64)
                .wrapping_mul(0x2545_F491_4F6C_DD1D)
                .rotate_left(29)
                .wrapping_mul(0x2545_F491_4F6C_DD1D);
            *level = level.wrapping_add(if place.is_multiple_of(97) {
                random >> (place % 64)
            } else {
                (random >> 40) % 3
            });
            Some(*level)
        };
        (0..length).scan(0, step).collect()
    }

    #[test]
    fn levels_of_any_number_and_size_come_back() {
        for length in [0, 1, 15, 17, 1023, 1025, 100_003] {
            assert_eq!(Tabled::write(&levels(length)).read(length).expect("it is sound"), levels(length));
        }
    }

    #[test]
    fn damaged_symbols_are_refused() {
        let sound = Tabled::write(&levels(2000));
        for place in 0..sound.symbols.len() {
            let mut damaged = sound.clone();
            damaged.symbols[place] ^= 0x40;
            assert!(damaged.read(2000).is_err(), "byte {place}");
        }
    }
}
