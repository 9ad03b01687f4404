//! Distributions over 16 symbols that follow the counts of what has been coded, but only when they are renewed.
//!
//! They come from integers and single IEEE 754 operations, so every processor decodes alike. Every constant here is part
//! of the format.

use multiversion::multiversion;
use wide::{i16x16, u16x16};

use super::ans::{Intervals, LANES, PRECISION};

const SYMBOLS: usize = 16;
const CONTEXTS: usize = 2048;
/// A symbol is coded by the sum of two distributions, so each has half of the probability. Of that each symbol has at least 1.
const SHARED: f32 = ((1 << (PRECISION - 1)) - SYMBOLS) as f32;
/// A context starts as if it had seen so many symbols that are like those of all contexts.
const PRIOR: f32 = 6.0;
/// What is expected before anything is counted, as the sum up to each symbol.
const FIRST: Sums =
    [0.05, 0.1, 0.2, 0.3, 0.5, 1.0, 3.0, 13.0, 15.0, 15.5, 15.7, 15.8, 15.9, 15.95, 16.0, 16.1];

/// For each symbol, the count of it and those below it.
type Sums = [f32; SYMBOLS];

/// Each lane's two contexts, as the places at which their symbols start.
pub(super) type Chosen = [[u16; LANES]; 2];

#[inline(always)]
pub(super) fn place(context: i16) -> u16 {
    (context as u16).wrapping_mul(SYMBOLS as u16)
}

pub(super) struct Tables {
    /// For each context and symbol, the probability of the symbols below it. One more 0 ends the last context.
    starts: Box<[i16; CONTEXTS * SYMBOLS + 1]>,
    /// The symbols since the last renewal, and those before it.
    fresh: Box<[u16; CONTEXTS * SYMBOLS]>,
    counts: Vec<Sums>,
    overall: Sums,
}

impl Tables {
    pub fn new() -> Self {
        let mut first = Vec::with_capacity(CONTEXTS * SYMBOLS + 1);
        first.extend(std::iter::repeat_n(starts(&FIRST), CONTEXTS).flatten().chain([0]));
        Self {
            starts: first.try_into().expect("the length is right"),
            fresh: vec![0; CONTEXTS * SYMBOLS].try_into().expect("the length is right"),
            counts: vec![[0.0; SYMBOLS]; CONTEXTS],
            overall: FIRST,
        }
    }

    /// For each lane, the symbol in whose interval a number lies.
    #[inline(always)]
    pub fn find(&self, chosen: &Chosen, quantiles: &[i16; LANES]) -> [u16; LANES] {
        let (all, mut symbols) = (&*self.starts, [0; LANES]);
        let starts = |place: u16| {
            let own = all[usize::from(place) & ((CONTEXTS - 1) * SYMBOLS)..].first_chunk();
            i16x16::from_array(*own.expect("a context is whole"))
        };
        for lane in 0..LANES {
            let above =
                (starts(chosen[0][lane]) + starts(chosen[1][lane])).simd_gt(i16x16::splat(quantiles[lane]));
            symbols[lane] = 15u16.wrapping_sub(above.to_bitmask().count_ones() as u16);
        }
        symbols
    }

    #[inline(always)]
    pub fn intervals(&self, chosen: &Chosen, symbols: &[u16; LANES]) -> Intervals {
        let (starts, mut intervals) = (&*self.starts, Intervals::default());
        for lane in 0..LANES {
            for places in chosen {
                let place = usize::from(places[lane] | symbols[lane]) % (CONTEXTS * SYMBOLS);
                let interval = u32::from(starts[place] as u16) | u32::from(starts[place + 1] as u16) << 16;
                intervals[lane] = intervals[lane].wrapping_add(interval);
            }
        }
        intervals
    }

    /// There must be fewer than 2^16 symbols between renewals.
    #[inline(always)]
    pub fn count(&mut self, chosen: &Chosen, symbols: &[u16; LANES]) {
        let fresh = &mut *self.fresh;
        for places in chosen {
            for (place, symbol) in places.iter().zip(symbols) {
                let count = &mut fresh[usize::from(place | symbol) % (CONTEXTS * SYMBOLS)];
                *count = count.wrapping_add(1);
            }
        }
    }

    /// Renews the distribution of each context that has been used, after multiplying its earlier counts by `fade`.
    pub fn renew(&mut self, fade: f32) {
        let (fresh, starts) = (self.fresh.as_chunks_mut().0, self.starts.as_chunks_mut().0);
        renew(fresh, &mut self.counts, starts, &mut self.overall, fade);
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn renew(
    fresh: &mut [[u16; SYMBOLS]],
    counts: &mut [Sums],
    all: &mut [[i16; SYMBOLS]],
    overall: &mut Sums,
    fade: f32,
) {
    let prior = overall.map(|sum| sum * (PRIOR / overall[SYMBOLS - 1]));
    for ((fresh, counts), own) in fresh.iter_mut().zip(counts).zip(all) {
        if u16x16::from_array(*fresh) == u16x16::ZERO {
            continue;
        }
        let (sums, mut weights) = (running_sums(std::mem::take(fresh)), [0.0; SYMBOLS]);
        for symbol in 0..SYMBOLS {
            overall[symbol] += f32::from(sums[symbol]);
            // The last term keeps a count from becoming subnormal, which is slow.
            counts[symbol] = counts[symbol] * fade + f32::from(sums[symbol]) + 1e-9;
            weights[symbol] = counts[symbol] + prior[symbol];
        }
        *own = starts(&weights);
    }
}

/// One multiplication adds up four counts at a time. Their total must be below 2^16.
#[inline(always)]
fn running_sums(counts: [u16; SYMBOLS]) -> [u16; SYMBOLS] {
    let (mut sums, mut carried) = ([0; SYMBOLS], 0);
    for (sums, counts) in sums.as_chunks_mut::<4>().0.iter_mut().zip(counts.as_chunks::<4>().0) {
        let packed = counts.iter().rfold(0, |packed, &count| packed << 16 | u64::from(count));
        let packed = packed.wrapping_add(carried).wrapping_mul(0x0001_0001_0001_0001);
        (*sums, carried) = ([0, 16, 32, 48].map(|shift| (packed >> shift) as u16), packed >> 48);
    }
    sums
}

#[inline(always)]
fn starts(weights: &Sums) -> [i16; SYMBOLS] {
    /// Adding 2^23 rounds a number to a whole one, and leaves that in the low bits.
    const SHIFT: f32 = 8_388_608.0;
    let scale = SHARED / weights[SYMBOLS - 1];
    let mut starts = [0; SYMBOLS];
    for symbol in 1..SYMBOLS {
        starts[symbol] = ((weights[symbol - 1] * scale + SHIFT).to_bits() as i16).wrapping_add(symbol as i16);
    }
    starts
}
