//! The one place that says whether a value may stand for another.
//!
//! Inside this crate every value is a *word*, an `i64`: an integer as it is, and a float as its bits.
//! Equal words are equal bit for bit, so copying and comparing them needs no knowledge of the type.

use crate::Bound;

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
        number.is_finite() && !self.sentinels.iter().any(|&sentinel| sentinel == number)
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
        written.len() == read.len()
            && written.iter().zip(read).all(|(&written, &read)| self.allows(written, read))
    }

    /// The greatest difference between two runs of words.
    pub fn worst_error(
        &self,
        written: impl IntoIterator<Item = i64>,
        read: impl IntoIterator<Item = i64>,
    ) -> f64 {
        let errors = written.into_iter().zip(read).map(|(written, read)| self.domain.distance(written, read));
        // NaN and infinities are always kept, and their distance is NaN, which this passes over.
        errors.fold(0.0, |worst, error| if error > worst { error } else { worst })
    }
}
