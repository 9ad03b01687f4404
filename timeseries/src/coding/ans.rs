//! Range ANS with a state for each lane and one stream of words, so that all lanes move on in vector instructions.
//!
//! Every constant here is part of the format.

use multiversion::multiversion;

use crate::Result;
use crate::error::ensure;

pub(super) const LANES: usize = 16;
/// Probabilities are out of 2 to this power.
pub(super) const PRECISION: u32 = 15;
const MASK: u32 = (1 << PRECISION) - 1;
/// A state is at least this, and less than 2^16 times as much.
const LEAST: u64 = 1 << 24;
const STATE_BYTES: usize = 5;

/// For each lane: where its symbol's probability starts in the low half, and where it ends in the high half.
/// An end of 0 is that of the last symbol.
pub(super) type Intervals = [u32; LANES];

#[inline(always)]
fn start_and_width(interval: u32) -> (u32, u32) {
    (interval & MASK, (interval >> 16).wrapping_sub(interval) & MASK)
}

/// The states, and then the words in the order in which a reader takes them. ANS codes the last step first.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
pub(super) fn write(steps: &[Intervals]) -> Vec<u8> {
    // States are whole numbers below 2^40, so floats hold them exactly, and divide them in vector instructions.
    let (mut states, mut words) = ([LEAST as f64; LANES], Vec::new());
    for intervals in steps.iter().rev() {
        let (before, mut full) = (states, 0u32);
        for lane in 0..LANES {
            let (start, width) = start_and_width(intervals[lane]);
            let (start, width) = (f64::from(start as i32), f64::from(width as i32));
            let is_full = before[lane] >= (LEAST >> PRECISION << 16) as f64 * width;
            let state = if is_full { (before[lane] / 65_536.0).floor() } else { before[lane] };
            states[lane] = state + (state / width).floor() * (f64::from(1 << PRECISION) - width) + start;
            full |= u32::from(is_full) << lane;
        }
        while let Some(lane) = full.checked_ilog2() {
            words.push(before[lane as usize % LANES] as i64 as u16);
            full ^= 1 << lane;
        }
    }
    let states =
        states.into_iter().flat_map(|state| (state as u64).to_le_bytes().into_iter().take(STATE_BYTES));
    states.chain(words.into_iter().rev().flat_map(u16::to_le_bytes)).collect()
}

pub(super) struct Reader<'a> {
    states: [u64; LANES],
    words: std::slice::Iter<'a, [u8; 2]>,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        ensure(bytes.len() >= LANES * STATE_BYTES, "its ANS states are cut short")?;
        let (states, words) = bytes.split_at(LANES * STATE_BYTES);
        let state = |lane: usize| {
            states[lane * STATE_BYTES..][..STATE_BYTES]
                .iter()
                .rfold(0, |state, &byte| state << 8 | u64::from(byte))
        };
        Ok(Self { states: std::array::from_fn(state), words: words.as_chunks().0.iter() })
    }

    /// For each lane, a number that lies in the interval of its next symbol.
    #[inline(always)]
    pub fn quantiles(&self) -> [i16; LANES] {
        self.states.map(|state| (state as u32 & MASK) as i16)
    }

    /// Moves past the symbols that have these intervals. Missing words read as zeros.
    #[inline(always)]
    pub fn advance(&mut self, intervals: &Intervals) {
        let mut low = 0u32;
        for (lane, (state, &interval)) in self.states.iter_mut().zip(intervals).enumerate() {
            let (start, width) = start_and_width(interval);
            let within = (*state as u32 & MASK).wrapping_sub(start);
            *state = u64::from((*state >> PRECISION) as u32) * u64::from(width) + u64::from(within);
            low |= u32::from((*state as i64) < LEAST as i64) << lane;
        }
        while low != 0 {
            let state = &mut self.states[low.trailing_zeros() as usize % LANES];
            *state = *state << 16 | u64::from(self.words.next().map_or(0, |word| u16::from_le_bytes(*word)));
            low &= low - 1;
        }
    }

    /// Sound bytes leave the states as the writer started them.
    pub fn finish(self) -> Result<()> {
        ensure(self.states == [LEAST; LANES], "its ANS-coded values are invalid")
    }
}
