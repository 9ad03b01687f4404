//! How numbers are spelled in symbols of 16 letters. Every constant here is part of the format.

use super::contexts::{Contexts, Prior, hashed};
use super::entropy::Coder;

impl Contexts {
    /// Codes any integer. The symbols 0 to 8 are −4 to 4. The next six give a sign and a class, whose remaining
    /// digits follow in contexts chosen by `family` and `hint`. Also returns the symbol.
    #[inline(always)]
    pub fn integer<C: Coder, const N: usize>(
        &mut self,
        coder: &mut C,
        contexts: [usize; N],
        (family, hint): (u64, u64),
        value: i64,
    ) -> (i64, usize) {
        let magnitude = value.unsigned_abs();
        let symbol = match value {
            -4..=4 => (value + 4) as usize,
            _ => {
                9 + 2 * (usize::from(magnitude > 20) + usize::from(magnitude > 276)) + usize::from(value < 0)
            }
        };
        let symbol = self.digit(coder, contexts, 4, symbol);
        if symbol < 9 {
            return (if C::READS { symbol as i64 - 4 } else { value }, symbol);
        }
        let magnitude =
            self.large(coder, family * 16 + symbol as u64, hint, (symbol - 9) / 2, magnitude) as i64;
        (if symbol % 2 == 1 { magnitude } else { magnitude.wrapping_neg() }, symbol)
    }

    /// Codes a count below 2^15 − 1: the place of its leading bit, then the rest.
    #[inline(always)]
    pub fn count(&mut self, coder: &mut impl Coder, contexts: [usize; 3], count: usize) -> usize {
        let value = count as u64 + 1;
        let length = self.digit(coder, contexts, 4, value.ilog2() as usize) as u32;
        let (modelled, raw) = (length.min(2), length.saturating_sub(2));
        let mut read = 1 << length;
        if modelled > 0 {
            let contexts = [hashed(contexts[0] as u64, length.into()), hashed(1, length.into())];
            let top = (value >> raw) as usize & ((1 << modelled) - 1);
            read += (self.digit(coder, contexts, modelled, top) as u64) << raw | coder.bits(raw, value);
        }
        read as usize - 1
    }

    /// The magnitudes 5 to 20 take one more hexadecimal digit, and 21 to 276 two. Greater ones say how
    /// many they take. The first three digits are modelled, each given those before it.
    fn large(
        &mut self,
        coder: &mut impl Coder,
        mut prefix: u64,
        hint: u64,
        class: usize,
        magnitude: u64,
    ) -> u64 {
        let least = [5, 21, 277][class.min(2)];
        let rest = magnitude.wrapping_sub(least);
        let digits = if class < 2 {
            class as u32 + 1
        } else {
            let digits = self.digit(coder, [hashed(2, prefix)], 4, (rest | 1).ilog2() as usize / 4);
            prefix = prefix << 8 | digits as u64;
            digits as u32 + 1
        };
        let raw = 4 * digits.saturating_sub(3);
        let mut read = 0;
        for shift in (raw..4 * digits).step_by(4).rev() {
            let (general, digit) = (hashed(3, prefix), (rest >> shift) as usize % 16);
            let digit = if shift + 4 == 4 * digits {
                self.digit(coder, [hashed(hint, prefix << 32), general], 4, digit)
            } else {
                self.digit(coder, [general], 4, digit)
            };
            prefix = prefix << 8 | (16 + digit as u64);
            read |= (digit as u64) << shift;
        }
        (read | coder.bits(raw, rest)).wrapping_add(least)
    }

    /// Codes a symbol below `2^bits`. The most general context comes last.
    #[inline(always)]
    fn digit<const N: usize>(
        &mut self,
        coder: &mut impl Coder,
        contexts: [usize; N],
        bits: u32,
        symbol: usize,
    ) -> usize {
        self.symbol(coder, contexts, Prior::Even { bits }, symbol)
    }
}

/// The number of bits in a value that is not negative.
#[inline(always)]
pub(super) fn bit_length(value: i64) -> usize {
    (64 - value.leading_zeros()) as usize
}

/// Like `bit_length`, with two classes for each bit.
#[inline(always)]
pub(super) fn half_octave(value: i64) -> usize {
    let dropped = bit_length(value >> 2);
    2 * dropped + (value >> dropped) as usize
}
