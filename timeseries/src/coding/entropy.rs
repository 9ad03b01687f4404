//! The bridge to constriction's range coder: symbols of a 16-letter alphabet, and raw bits.

use std::borrow::Borrow;
use std::hint::select_unpredictable;
use std::num::NonZeroU16;

use constriction::UnwrapInfallible;
use constriction::stream::model::{DecoderModel, EncoderModel, EntropyModel};
use constriction::stream::queue::{DefaultRangeDecoder, DefaultRangeEncoder};
use constriction::stream::{Decode, Encode};
use wide::i16x16;

use crate::Result;
use crate::error::ensure;

const PRECISION: usize = 15;

/// One number for each symbol.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
pub(super) struct Lanes(pub [i16; 16]);

/// Writes or reads, so that one piece of code describes both directions of the model.
///
/// A writer codes the value that it is given and returns it. A reader ignores it and returns what it read.
pub(super) trait Coder {
    const READS: bool;

    /// Lane `i` of `starts` is the probability, out of 2^15, of the symbols below `i`. The lanes must
    /// rise strictly from 0. Lane 0 is taken as 0, whatever it holds.
    fn symbol(&mut self, starts: &Lanes, symbol: usize) -> usize;

    /// Codes up to 15 bits at even odds.
    fn few_bits(&mut self, count: u32, value: u16) -> u16;

    /// Codes the low `count` bits of `value` at even odds.
    #[inline(always)]
    fn bits(&mut self, count: u32, value: u64) -> u64 {
        let (mut all, mut done) = (0, 0);
        while done < count {
            let now = (count - done).min(PRECISION as u32);
            all |= u64::from(self.few_bits(now, (value >> done) as u16 & ((1 << now) - 1))) << done;
            done += now;
        }
        all
    }
}

/// The intervals wait until the end, because the model and the range coder each run faster in a loop of their own.
#[derive(Default)]
pub(super) struct Writer(Vec<Interval>);

impl Writer {
    pub fn finish(self) -> Vec<u8> {
        let mut encoder = DefaultRangeEncoder::new();
        for interval in self.0 {
            encoder.encode_symbol((), interval).expect("no interval is empty");
        }
        encoder.into_compressed().unwrap_infallible().into_iter().flat_map(u32::to_le_bytes).collect()
    }
}

impl Coder for Writer {
    const READS: bool = false;

    #[inline(always)]
    fn symbol(&mut self, starts: &Lanes, symbol: usize) -> usize {
        self.0.push(Symbols(starts).interval(symbol));
        symbol
    }

    #[inline(always)]
    fn few_bits(&mut self, count: u32, value: u16) -> u16 {
        self.0.push(Bits(count).interval(value));
        value
    }
}

pub(super) struct Reader {
    decoder: DefaultRangeDecoder,
    /// Invalid bytes read as zeros until the end, which keeps errors out of the inner loop.
    is_sound: bool,
}

impl Reader {
    pub fn new(bytes: &[u8]) -> Self {
        let words: Vec<u32> = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
        Self { decoder: DefaultRangeDecoder::from_compressed(words).unwrap_infallible(), is_sound: true }
    }

    pub fn finish(self) -> Result<()> {
        ensure(self.is_sound, "its range-coded values are invalid")
    }
}

impl Coder for Reader {
    const READS: bool = true;

    #[inline(always)]
    fn symbol(&mut self, starts: &Lanes, _: usize) -> usize {
        self.decoder.decode_symbol(Symbols(starts)).inspect_err(|_| self.is_sound = false).unwrap_or(0)
    }

    #[inline(always)]
    fn few_bits(&mut self, count: u32, _: u16) -> u16 {
        self.decoder.decode_symbol(Bits(count)).inspect_err(|_| self.is_sound = false).unwrap_or(0)
    }
}

/// A start and a width, out of 2^15.
#[derive(Clone, Copy)]
struct Interval(u16, NonZeroU16);

impl EntropyModel<PRECISION> for Interval {
    type Symbol = ();
    type Probability = u16;
}

impl EncoderModel<PRECISION> for Interval {
    #[inline(always)]
    fn left_cumulative_and_probability(&self, _: impl Borrow<()>) -> Option<(u16, NonZeroU16)> {
        Some((self.0, self.1))
    }
}

struct Symbols<'a>(&'a Lanes);

impl Symbols<'_> {
    #[inline(always)]
    fn interval(&self, symbol: usize) -> Interval {
        let starts = &self.0.0;
        let start = select_unpredictable(symbol == 0, 0, starts[symbol % 16] as u16);
        let end = select_unpredictable(symbol == 15, 1 << PRECISION, starts[(symbol + 1) % 16] as u16);
        Interval(start, NonZeroU16::new(end - start).unwrap_or(NonZeroU16::MIN))
    }
}

impl EntropyModel<PRECISION> for Symbols<'_> {
    type Symbol = usize;
    type Probability = u16;
}

impl DecoderModel<PRECISION> for Symbols<'_> {
    #[inline(always)]
    fn quantile_function(&self, quantile: u16) -> (usize, u16, NonZeroU16) {
        let above = i16x16::from_array(self.0.0).simd_gt(i16x16::splat(quantile as i16)).to_bitmask();
        let symbol = (above >> 1 | 1 << 15).trailing_zeros() as usize;
        let Interval(start, width) = self.interval(symbol);
        (symbol, start, width)
    }
}

struct Bits(u32);

impl Bits {
    #[inline(always)]
    fn interval(&self, value: u16) -> Interval {
        let shift = PRECISION as u32 - self.0;
        Interval(value << shift, NonZeroU16::new(1 << shift).unwrap_or(NonZeroU16::MIN))
    }
}

impl EntropyModel<PRECISION> for Bits {
    type Symbol = u16;
    type Probability = u16;
}

impl DecoderModel<PRECISION> for Bits {
    #[inline(always)]
    fn quantile_function(&self, quantile: u16) -> (u16, u16, NonZeroU16) {
        let value = quantile >> (PRECISION as u32 - self.0);
        let Interval(start, width) = self.interval(value);
        (value, start, width)
    }
}
