//! The bridge to constriction's range coder: symbols of a 16-letter alphabet, and raw bits.

use std::borrow::Borrow;
use std::num::NonZeroU16;

use constriction::UnwrapInfallible;
use constriction::stream::model::{DecoderModel, EncoderModel, EntropyModel};
use constriction::stream::queue::{DefaultRangeDecoder, DefaultRangeEncoder};
use constriction::stream::{Decode, Encode};
use wide::i16x16;

use crate::Result;
use crate::error::ensure;

const PRECISION: usize = 15;

/// Writes or reads, so that one piece of code describes both directions of the model.
///
/// A writer codes the value that it is given and returns it. A reader ignores it and returns what it read.
pub(super) trait Coder {
    const READS: bool;

    /// Lane `i` of `starts` is the probability, out of 2^15, of the symbols below `i`. The lanes must
    /// rise strictly from 0.
    fn symbol(&mut self, starts: i16x16, symbol: usize) -> usize;

    /// Codes up to 15 bits at even odds.
    fn few_bits(&mut self, count: u32, value: u16) -> u16;

    /// Codes the low `count` bits of `value` at even odds.
    fn bits(&mut self, count: u32, value: u64) -> u64 {
        let chunks =
            (0..count).step_by(PRECISION).map(|shift| (shift, (count - shift).min(PRECISION as u32)));
        chunks.fold(0, |all, (shift, count)| {
            all | u64::from(self.few_bits(count, (value >> shift) as u16 & ((1 << count) - 1))) << shift
        })
    }
}

#[derive(Default)]
pub(super) struct Writer(DefaultRangeEncoder);

impl Writer {
    pub fn finish(self) -> Vec<u8> {
        self.0.into_compressed().unwrap_infallible().into_iter().flat_map(u32::to_le_bytes).collect()
    }
}

impl Coder for Writer {
    const READS: bool = false;

    #[inline(always)]
    fn symbol(&mut self, starts: i16x16, symbol: usize) -> usize {
        self.0.encode_symbol(symbol, Symbols(starts)).expect("every symbol has a probability");
        symbol
    }

    fn few_bits(&mut self, count: u32, value: u16) -> u16 {
        self.0.encode_symbol(value, Bits(count)).expect("every value has a probability");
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
    fn symbol(&mut self, starts: i16x16, _: usize) -> usize {
        self.decoder.decode_symbol(Symbols(starts)).inspect_err(|_| self.is_sound = false).unwrap_or(0)
    }

    fn few_bits(&mut self, count: u32, _: u16) -> u16 {
        self.decoder.decode_symbol(Bits(count)).inspect_err(|_| self.is_sound = false).unwrap_or(0)
    }
}

struct Symbols(i16x16);

impl Symbols {
    #[inline(always)]
    fn range(&self, symbol: usize) -> (u16, NonZeroU16) {
        let starts = self.0.as_array();
        // The last symbol ends at 2^15, which is 0, the first start, in 15 bits.
        let (start, end) = (starts[symbol % 16] as u16, starts[(symbol + 1) % 16] as u16);
        (start, NonZeroU16::new(end.wrapping_sub(start) & 0x7FFF).unwrap_or(NonZeroU16::MIN))
    }
}

impl EntropyModel<PRECISION> for Symbols {
    type Symbol = usize;
    type Probability = u16;
}

impl EncoderModel<PRECISION> for Symbols {
    #[inline(always)]
    fn left_cumulative_and_probability(&self, symbol: impl Borrow<usize>) -> Option<(u16, NonZeroU16)> {
        Some(self.range(*symbol.borrow()))
    }
}

impl DecoderModel<PRECISION> for Symbols {
    #[inline(always)]
    fn quantile_function(&self, quantile: u16) -> (usize, u16, NonZeroU16) {
        let above = self.0.simd_gt(i16x16::splat(quantile as i16)).to_bitmask();
        let symbol = (above >> 1 | 1 << 15).trailing_zeros() as usize;
        let (start, probability) = self.range(symbol);
        (symbol, start, probability)
    }
}

struct Bits(u32);

impl Bits {
    fn width(&self) -> NonZeroU16 {
        NonZeroU16::new(1 << (PRECISION as u32 - self.0)).unwrap_or(NonZeroU16::MIN)
    }
}

impl EntropyModel<PRECISION> for Bits {
    type Symbol = u16;
    type Probability = u16;
}

impl EncoderModel<PRECISION> for Bits {
    fn left_cumulative_and_probability(&self, value: impl Borrow<u16>) -> Option<(u16, NonZeroU16)> {
        Some((value.borrow() * self.width().get(), self.width()))
    }
}

impl DecoderModel<PRECISION> for Bits {
    fn quantile_function(&self, quantile: u16) -> (u16, u16, NonZeroU16) {
        let value = quantile / self.width();
        (value, value * self.width().get(), self.width())
    }
}
