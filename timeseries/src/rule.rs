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
        let (padded, mut numbers);
        let words = match words.first_chunk::<PIECE>() {
            Some(whole) => whole,
            None => {
                padded = pad(words);
                &padded
            }
        };
        numbers = [0.0; PIECE];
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

    /// Values of a smaller magnitude, and their differences, are as exact as numbers as they are in this type.
    pub fn exact_below(self) -> f64 {
        match self {
            Self::F64 => f64::MAX,
            Self::F32 => 1e38,
            _ => (1u64 << 52) as f64,
        }
    }

    #[inline]
    pub fn is_less(self, a: i64, b: i64) -> bool {
        match self {
            Self::Integer { .. } => a < b,
            Self::U64 => (a as u64) < b as u64,
            Self::F32 | Self::F64 => self.number(a) < self.number(b),
        }
    }

    /// How far the second value is above the first.
    pub fn difference(self, from: i64, to: i64) -> f64 {
        match self {
            Self::Integer { .. } => (i128::from(to) - i128::from(from)) as f64,
            Self::U64 => (i128::from(to as u64) - i128::from(from as u64)) as f64,
            Self::F32 | Self::F64 => self.number(to) - self.number(from),
        }
    }

    /// How far apart two values are.
    #[inline]
    pub fn distance(self, a: i64, b: i64) -> f64 {
        // Past 2^53 the conversion could round a difference down to the bound.
        let rounded_up = |gap: u64| if gap < 1 << 53 { gap as i64 as f64 } else { (gap as f64).next_up() };
        match self {
            Self::Integer { .. } => rounded_up(a.abs_diff(b)),
            Self::U64 => rounded_up((a as u64).abs_diff(b as u64)),
            Self::F32 | Self::F64 => self.as_distance((self.number(a) - self.number(b)).abs()),
        }
    }

    /// An `f32` counts the greater of its own and the exact difference.
    #[inline]
    pub fn as_distance(self, exact: f64) -> f64 {
        if self == Self::F32 { exact.max(f64::from(exact as f32)) } else { exact }
    }
}

#[cold]
fn pad(words: &[i64]) -> [i64; PIECE] {
    std::array::from_fn(|place| words[place.min(words.len() - 1)])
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
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rule {
    pub domain: Domain,
    pub bound: Bound,
    /// The bound within which the values were rounded before, which tells what lattice they may be on.
    pub spent: Bound,
    /// Values that mean "missing". They stay exact, and no other value becomes one.
    pub sentinels: Vec<f64>,
    /// Whether a value that is not negative must stay so.
    pub keeps_sign: bool,
    /// Whether an exact zero must stay zero. The rest of what makes totals hold is up to a `Balance`.
    pub keeps_totals: bool,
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
        let sentinels = sentinels.iter().map(in_domain).collect();
        Self { domain, bound, spent: Bound::EXACT, sentinels, keeps_sign: false, keeps_totals: false }
    }

    pub fn with_bound(&self, bound: Bound) -> Self {
        Self { bound: Self::new(self.domain, bound, &[]).bound, ..self.clone() }
    }

    /// Whether this is a measurement, as opposed to NaN, an infinity or a sentinel.
    #[inline]
    pub fn is_ordinary(&self, number: f64) -> bool {
        number.is_finite() && !self.sentinels.contains(&number)
    }

    #[inline]
    pub fn is_measurement(&self, word: i64) -> bool {
        self.is_ordinary(self.domain.number(word))
    }

    #[inline]
    pub fn allows(&self, written: i64, read: i64) -> bool {
        let (from, to) = (self.domain.number(written), self.domain.number(read));
        // No short circuits: on noisy data their branches would cost more than the arithmetic.
        let is_near = self.domain.distance(written, read) <= self.bound.at(from);
        let is_sign_lost = self.keeps_sign & (from >= 0.0) & (to < 0.0);
        let may_change = !self.bound.is_exact() & self.is_ordinary(from) & self.is_ordinary(to);
        let is_zero_lost = self.keeps_totals & (from == 0.0) & (to != 0.0);
        (written == read) | (is_near & may_change & !is_sign_lost & !is_zero_lost)
    }

    pub fn allows_all(&self, written: &[i64], read: &[i64]) -> bool {
        let allows_each =
            |written: &[i64], read: &[i64]| written.iter().zip(read).all(|(&a, &b)| self.allows(a, b));
        if self.bound.is_exact() || written.len() != read.len() {
            return written == read;
        }
        let mut pieces = written.chunks(8 * PIECE).zip(read.chunks(8 * PIECE));
        pieces.all(|(written, read)| plainly_allows(self, written, read) || allows_each(written, read))
    }

    /// Whether any of these words is a measurement below 0.
    pub fn has_negatives(&self, words: &[i64]) -> bool {
        // A negative value of any type has a sign bit, which is quick to rule out.
        let sign = if self.domain == Domain::F32 { 1 << 31 } else { i64::MIN };
        let is_negative = |&word: &i64| self.domain.number(word) < 0.0 && self.is_measurement(word);
        words.chunks(8 * PIECE).any(|words| {
            words.iter().fold(0, |bits, word| bits | word) & sign != 0 && words.iter().any(is_negative)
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

/// A quick test, which nearly all values pass. It passes nothing that `allows` would refuse.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn plainly_allows(rule: &Rule, written: &[i64], read: &[i64]) -> bool {
    // Each loop is compiled for its own type.
    match rule.domain {
        Domain::F64 => count_doubts(rule, Domain::F64, written, read) == 0,
        Domain::F32 => count_doubts(rule, Domain::F32, written, read) == 0,
        Domain::U64 => count_doubts(rule, Domain::U64, written, read) == 0,
        Domain::Integer { .. } => count_doubts(rule, Domain::I64, written, read) == 0,
    }
}

#[inline(always)]
fn count_doubts(rule: &Rule, domain: Domain, written: &[i64], read: &[i64]) -> u64 {
    let (error, share) = match (rule.bound, domain) {
        // Rounding a difference to `f32` cannot take it past these.
        (Bound::Absolute(error), Domain::F32) => {
            (f64::from_bits(error.min(f32::MAX.into()).to_bits() & !0 << 29), 0.0)
        }
        (Bound::Relative(share), Domain::F32) => (0.0, share * (1.0 - 1e-6)),
        (Bound::Absolute(error), _) => (error, 0.0),
        (Bound::Relative(share), _) => (0.0, share),
    };
    let limit = domain.exact_below();
    let least = if rule.keeps_sign { 0.0 } else { f64::MIN };
    let kept = if rule.keeps_totals { 0.0 } else { f64::NAN };
    let mut doubts = 0;
    for (&written, &read) in written.iter().zip(read) {
        let (from, to) = (domain.number(written), domain.number(read));
        let is_near =
            ((from - to).abs() <= error + share * from.abs()) & (from.abs() < limit) & (to.abs() < limit);
        doubts += u64::from(!(is_near & ((from < 0.0) | (to >= least)) & ((from != kept) | (to == 0.0))));
    }
    for &sentinel in &rule.sentinels {
        for (&written, &read) in written.iter().zip(read) {
            doubts += u64::from((domain.number(written) == sentinel) | (domain.number(read) == sentinel));
        }
    }
    doubts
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
            keeps_totals: bool,
        ) {
            let rule = Rule { keeps_sign, keeps_totals, ..Rule::new(domain, bound, &[-200.0]) };
            let (written, read) = (domain.word(number), domain.word(number + way * bound.at(number)).wrapping_add(nudge));
            prop_assert_eq!(rule.allows_all(&[written], &[read]), rule.allows(written, read));
        }
    }
}
