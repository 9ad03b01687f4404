//! Adaptive distributions over 16 symbols, and how numbers are spelled in those symbols.
//!
//! All arithmetic is on integers, so every processor decodes alike. Every constant here is part of the
//! format.

use wide::i16x16;

use super::entropy::Coder;

/// The total of a distribution. The other 16 of 2^15 give each symbol a floor.
const TOTAL: i16 = 32752;
const LANES: i16x16 = i16x16::from_array([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
/// A distribution is the mean of its first symbols, and from this many on a moving average.
const MEMORY: usize = 120;
/// The weight of a new symbol, out of 2^16, after each number of symbols.
const RATES: [i16; MEMORY + 1] = {
    let (mut rates, mut seen) = ([0; MEMORY + 1], 0);
    while seen <= MEMORY {
        rates[seen] = (65535 / (seen + 3)) as i16;
        seen += 1;
    }
    rates
};

/// Contexts below this are numbered by the model. Those above are hashed, and may collide.
pub(super) const NUMBERED: usize = 2048;
const HASH_BITS: u32 = 11;

#[inline(always)]
pub(super) fn hashed(a: u64, b: u64) -> usize {
    let mixed = a.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(b).wrapping_mul(0xC2B2_AE3D_27D4_EB4F);
    NUMBERED + (mixed >> (64 - HASH_BITS)) as usize
}

/// A distribution for each context that has occurred.
#[derive(Clone)]
pub(super) struct Contexts {
    /// Where each context is in `starts` and `seen`. Place 0 is never used, and means "not yet".
    places: Box<[u16; NUMBERED + (1 << HASH_BITS)]>,
    starts: Vec<i16x16>,
    seen: Vec<u8>,
}

impl Contexts {
    pub fn new() -> Self {
        Self { places: Box::new([0; _]), starts: vec![i16x16::ZERO], seen: vec![0] }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.places) + size_of_val(&self.starts[..])
    }

    /// Codes a symbol below `2^bits` by the mean of some specific contexts' distributions.
    ///
    /// A context that is new starts as a copy of the `general` one, which itself starts even.
    #[inline(always)]
    pub fn symbol<const N: usize>(
        &mut self,
        coder: &mut impl Coder,
        (general, specific): (usize, [usize; N]),
        bits: u32,
        symbol: usize,
    ) -> usize {
        let general = match self.places[general] {
            0 => self.add(general, even(bits), 0),
            place => place.into(),
        };
        let places = specific.map(|context| match self.places[context] {
            0 => self.add(context, self.starts[general], 2),
            place => place.into(),
        });
        let mixed = match N {
            0 => self.starts[general],
            1 => self.starts[places[0]],
            _ => {
                let share = i16x16::splat((65535 / N.max(2)) as i16);
                places.iter().fold(i16x16::ZERO, |sum, &place| sum + self.starts[place].mul_keep_high(share))
            }
        };
        let symbol = coder.symbol(mixed + LANES, symbol);
        let target = LANES.simd_gt(i16x16::splat(symbol as i16)) & i16x16::splat(TOTAL);
        self.learn(general, target);
        for place in places {
            self.learn(place, target);
        }
        symbol
    }

    /// Codes any integer. One symbol gives the sign and a magnitude up to 4, or else a class whose
    /// remaining digits follow in contexts chosen by `family` and `hint`.
    #[inline(always)]
    pub fn integer<C: Coder, const N: usize>(
        &mut self,
        coder: &mut C,
        contexts: (usize, [usize; N]),
        (family, hint): (u64, u64),
        value: i64,
    ) -> i64 {
        const SMALL: [i64; 9] = [0, 1, -1, 2, -2, 3, -3, 4, -4];
        let magnitude = value.unsigned_abs();
        let class = magnitude.min(5) as usize + usize::from(magnitude > 20) + usize::from(magnitude > 276);
        let symbol = self.symbol(coder, contexts, 4, 2 * class - usize::from(value > 0));
        match SMALL.get(symbol) {
            Some(&small) => {
                if C::READS {
                    small
                } else {
                    value
                }
            }
            None => {
                let magnitude =
                    self.large(coder, family * 16 + symbol as u64, hint, symbol.div_ceil(2), magnitude);
                if symbol % 2 == 1 { magnitude as i64 } else { (magnitude as i64).wrapping_neg() }
            }
        }
    }

    /// Codes a count below 2^15 − 1: the place of its leading bit, then the rest.
    #[inline(always)]
    pub fn count(&mut self, coder: &mut impl Coder, contexts: (usize, [usize; 2]), count: usize) -> usize {
        let value = count as u64 + 1;
        let length = self.symbol(coder, contexts, 4, value.ilog2() as usize) as u32;
        let (modelled, raw) = (length.min(2), length.saturating_sub(2));
        let mut read = 1 << length;
        if modelled > 0 {
            let contexts = (hashed(1, length.into()), [hashed(contexts.1[0] as u64, length.into())]);
            let top = (value >> raw) as usize & ((1 << modelled) - 1);
            read += (self.symbol(coder, contexts, modelled, top) as u64) << raw | coder.bits(raw, value);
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
        let least = [5, 21, 277][class.min(7) - 5];
        let rest = magnitude.wrapping_sub(least);
        let digits = if class < 7 {
            class as u32 - 4
        } else {
            let digits = self.symbol(coder, (hashed(2, prefix), []), 4, (rest | 1).ilog2() as usize / 4);
            prefix = prefix << 8 | digits as u64;
            digits as u32 + 1
        };
        let raw = 4 * digits.saturating_sub(3);
        let mut read = 0;
        for shift in (raw..4 * digits).step_by(4).rev() {
            let (general, digit) = (hashed(3, prefix), (rest >> shift) as usize % 16);
            let digit = if shift + 4 == 4 * digits {
                self.symbol(coder, (general, [hashed(hint, prefix << 32), general]), 4, digit)
            } else {
                self.symbol(coder, (general, []), 4, digit)
            };
            prefix = prefix << 8 | (16 + digit as u64);
            read |= (digit as u64) << shift;
        }
        (read | coder.bits(raw, rest)).wrapping_add(least)
    }

    #[cold]
    fn add(&mut self, context: usize, starts: i16x16, seen: u8) -> usize {
        self.places[context] = self.starts.len() as u16;
        self.starts.push(starts);
        self.seen.push(seen);
        self.starts.len() - 1
    }

    #[inline(always)]
    fn learn(&mut self, place: usize, target: i16x16) {
        let seen = usize::from(self.seen[place]).min(MEMORY);
        let starts = &mut self.starts[place];
        *starts += (target - *starts).mul_keep_high(i16x16::splat(RATES[seen]));
        self.seen[place] = seen as u8 + 1;
    }
}

/// Even odds on the symbols below `2^bits`.
#[cold]
fn even(bits: u32) -> i16x16 {
    i16x16::from_array(std::array::from_fn(|lane| {
        ((lane as i32 * i32::from(TOTAL)) >> bits).min(TOTAL.into()) as i16
    }))
}
