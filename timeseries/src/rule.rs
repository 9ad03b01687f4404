//! The one place that says whether a value may stand for another.
//!
//! Inside this crate every value is a *word*, an `i64`: an integer as it is, and a float as its bits.
//! Equal words are equal bit for bit, so copying and comparing them needs no knowledge of the type.

use multiversion::multiversion;

use crate::Bound;

/// Loops over many words take this many at a time as numbers, which the compiler turns into vector code.
pub(crate) const PIECE: usize = 32;

/// How to read a word as a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Domain {
    /// An integer in this range.
    Integer {
        min: i64,
        max: i64,
    },
    /// The upper half of its range has negative words.
    U64,
    F32,
    F64,
}

impl Domain {
    pub const I64: Self = Self::Integer { min: i64::MIN, max: i64::MAX };

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    #[inline]
    pub fn number(self, word: i64) -> f64 {
        match self {
            Self::Integer { .. } => word as f64,
            Self::U64 => word as u64 as f64,
            Self::F32 => f32::from_bits(word as u32).into(),
            Self::F64 => f64::from_bits(word as u64),
        }
    }

    /// The numbers of 1 to [`PIECE`] words. The last one is repeated to fill the piece.
    #[inline(always)]
    pub fn numbers(self, words: &[i64]) -> [f64; PIECE] {
        let padded = || std::array::from_fn(|place| words[place.min(words.len() - 1)]);
        let (words, mut numbers) =
            (words.first_chunk::<PIECE>().copied().unwrap_or_else(padded), [0.0; PIECE]);
        match self {
            Self::F64 => (0..PIECE).for_each(|place| numbers[place] = Self::F64.number(words[place])),
            Self::F32 => (0..PIECE).for_each(|place| numbers[place] = Self::F32.number(words[place])),
            Self::U64 => (0..PIECE).for_each(|place| numbers[place] = Self::U64.number(words[place])),
            Self::Integer { .. } => (0..PIECE).for_each(|place| numbers[place] = words[place] as f64),
        }
        numbers
    }

    /// The word of the value nearest to `number`, which for integers must be whole.
    #[inline]
    pub fn word(self, number: f64) -> i64 {
        match self {
            Self::Integer { min, max } => (number as i64).max(min).min(max),
            Self::U64 => number as u64 as i64,
            Self::F32 => (number as f32).word(),
            Self::F64 => number.word(),
        }
    }

    /// How far apart two values are. An `f32` counts the greater of its own and the exact difference.
    #[inline]
    pub fn distance(self, a: i64, b: i64) -> f64 {
        // Past 2^53 the conversion could round a difference down to the bound.
        let rounded_up = |gap: u64| if gap < 1 << 53 { gap as i64 as f64 } else { (gap as f64).next_up() };
        match self {
            Self::Integer { .. } => rounded_up(a.abs_diff(b)),
            Self::U64 => rounded_up((a as u64).abs_diff(b as u64)),
            Self::F32 => {
                let exact = (self.number(a) - self.number(b)).abs();
                exact.max(f64::from(exact as f32))
            }
            Self::F64 => (self.number(a) - self.number(b)).abs(),
        }
    }
}

/// A type of number that a series can hold: an integer of any width, `f32` or `f64`.
pub trait Value: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const DOMAIN: Domain;
    #[doc(hidden)]
    fn word(self) -> i64;
    #[doc(hidden)]
    fn from_word(word: i64) -> Self;
}

macro_rules! values {
    ($($type:ty: $domain:expr, $word:expr, $from_word:expr;)*) => {$(
        impl Value for $type {
            const DOMAIN: Domain = $domain;
            #[inline]
            fn word(self) -> i64 {
                $word(self)
            }
            #[inline]
            fn from_word(word: i64) -> Self {
                $from_word(word)
            }
        }
    )*};
    ($($type:ty),*) => {
        values! { $($type: Domain::Integer { min: <$type>::MIN as i64, max: <$type>::MAX as i64 }, i64::from, |word| word as $type;)* }
    };
}

values!(i8, i16, i32, i64, u8, u16, u32);
values! {
    u64: Domain::U64, u64::cast_signed, i64::cast_unsigned;
    f32: Domain::F32, |value: f32| i64::from(value.to_bits()), |word| f32::from_bits(word as u32);
    f64: Domain::F64, |value: f64| value.to_bits() as i64, |word| f64::from_bits(word as u64);
}

/// What may be read back in place of a column's values.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub domain: Domain,
    pub bound: Bound,
    /// Values that mean "missing". They stay exact, and no other value becomes one.
    pub sentinels: Vec<f64>,
    /// Whether a value that is not negative must stay so.
    pub keeps_sign: bool,
}

impl Rule {
    pub fn exact(domain: Domain) -> Self {
        Self::new(domain, Bound::EXACT, &[])
    }

    pub fn new(domain: Domain, bound: Bound, sentinels: &[f64]) -> Self {
        let in_domain = |&number: &f64| if domain == Domain::F32 { f64::from(number as f32) } else { number };
        let bound = match bound {
            Bound::Absolute(error) if !domain.is_float() => Bound::Absolute(error.floor()),
            bound => bound,
        };
        Self { domain, bound, sentinels: sentinels.iter().map(in_domain).collect(), keeps_sign: false }
    }

    pub fn with_bound(&self, bound: Bound) -> Self {
        Self { keeps_sign: self.keeps_sign, ..Self::new(self.domain, bound, &self.sentinels) }
    }

    /// Whether this is a measurement, as opposed to NaN, an infinity or a sentinel.
    #[inline]
    pub fn is_ordinary(&self, number: f64) -> bool {
        number.is_finite() && !self.sentinels.contains(&number)
    }

    #[inline]
    pub fn allows(&self, written: i64, read: i64) -> bool {
        let (from, to) = (self.domain.number(written), self.domain.number(read));
        // No short circuits: on noisy data their branches would cost more than the arithmetic.
        let is_near = self.domain.distance(written, read) <= self.bound.at(from);
        let is_sign_lost = self.keeps_sign & (from >= 0.0) & (to < 0.0);
        let may_change = !self.bound.is_exact() & self.is_ordinary(from) & self.is_ordinary(to);
        (written == read) | (is_near & may_change & !is_sign_lost)
    }

    pub fn allows_all(&self, written: &[i64], read: &[i64]) -> bool {
        let allows_each =
            |written: &[i64], read: &[i64]| written.iter().zip(read).all(|(&a, &b)| self.allows(a, b));
        if self.bound.is_exact() || written.len() != read.len() {
            return written == read;
        }
        let mut pieces = written.chunks(PIECE).zip(read.chunks(PIECE));
        pieces.all(|(written, read)| {
            plainly_allows(self, self.bound, written, read) || allows_each(written, read)
        })
    }

    /// The greatest difference between two runs of words, all of which the rule allows. So the search ends at a
    /// difference of the whole bound.
    pub fn worst_error(&self, written: &[i64], read: &[i64]) -> f64 {
        let mut worst = 0.0;
        for (written, read) in written.chunks(PIECE).zip(read.chunks(PIECE)) {
            if !plainly_allows(self, Bound::Absolute(worst), written, read) {
                // NaN and infinities are always kept, and their distance is NaN, which `max` passes over.
                worst =
                    written.iter().zip(read).map(|(&a, &b)| self.domain.distance(a, b)).fold(worst, f64::max);
                if self.bound == Bound::Absolute(worst) {
                    break;
                }
            }
        }
        worst
    }

    /// Whether any of these words is a measurement below 0.
    pub fn has_negatives(&self, words: &[i64]) -> bool {
        words.chunks(PIECE).map(|words| self.domain.numbers(words)).any(|numbers| {
            numbers.iter().fold(false, |any, &number| any | (number < 0.0))
                && numbers.iter().any(|&number| number < 0.0 && self.is_ordinary(number))
        })
    }

    /// Whether all of a piece's numbers are measurements below this magnitude.
    #[inline(always)]
    pub fn are_plain(&self, numbers: &[f64; PIECE], limit: f64) -> bool {
        let mut are_plain = true;
        for number in numbers {
            are_plain &= number.abs() < limit;
        }
        for sentinel in &self.sentinels {
            for number in numbers {
                are_plain &= number != sentinel;
            }
        }
        are_plain
    }
}

/// A quick test of one piece, which nearly all pass. It passes nothing that `allows` would refuse under `bound`.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn plainly_allows(rule: &Rule, bound: Bound, written: &[i64], read: &[i64]) -> bool {
    let (error, share) = match (bound, rule.domain) {
        // Rounding a difference to `f32` cannot take it past these.
        (Bound::Absolute(error), Domain::F32) => {
            (f64::from_bits(error.min(f32::MAX.into()).to_bits() & !0 << 29), 0.0)
        }
        (Bound::Relative(share), Domain::F32) => (0.0, share * (1.0 - 1e-6)),
        (Bound::Absolute(error), _) => (error, 0.0),
        (Bound::Relative(share), _) => (0.0, share),
    };
    // Below 2^52 integers and their differences are exact as numbers.
    let limit = match rule.domain {
        Domain::F64 => f64::MAX,
        Domain::F32 => 1e38,
        _ => (1u64 << 52) as f64,
    };
    let (written, read) = (rule.domain.numbers(written), rule.domain.numbers(read));
    let least = if rule.keeps_sign { 0.0 } else { f64::MIN };
    let mut are_near = true;
    for (from, to) in written.iter().zip(&read) {
        are_near &= ((from - to).abs() <= error + share * from.abs()) & ((*from < 0.0) | (*to >= least));
    }
    are_near && rule.are_plain(&written, limit) && rule.are_plain(&read, limit)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_quick_test_agrees_with_the_rule_at_the_edge_of_the_bound(
            domain in select(&[Domain::I64, Domain::U64, Domain::F32, Domain::F64]),
            bound in select(&[Bound::Absolute(0.1), Bound::Absolute(3.0), Bound::Absolute(1e39), Bound::Relative(0.1)]),
            number in select(&[0.0, -0.05, 0.03, 0.3, 1.0, -197.0, -200.0, 16_777_216.0, 9.1e15, 3e38, f64::NAN]),
            (way, nudge) in (select(&[-1.0, 0.0, 1.0]), -2..=2i64),
            keeps_sign: bool,
        ) {
            let rule = Rule { keeps_sign, ..Rule::new(domain, bound, &[-200.0]) };
            let (written, read) = (domain.word(number), domain.word(number + way * bound.at(number)).wrapping_add(nudge));
            prop_assert_eq!(rule.allows_all(&[written], &[read]), rule.allows(written, read));
        }
    }
}
