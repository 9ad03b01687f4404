//! What a user may have to say about a time: the order of its date, or the unit of its count.

use std::ops::Range;
use std::str::FromStr;

use crate::ParseError;

/// The years 1980 to 2099, in seconds since 1970. Without a stated unit, only a count that falls in them is a time.
pub const PLAUSIBLE_SECONDS: Range<i128> = 315_532_800..4_102_444_800;

/// The order of the fields in a date. It parses from `dmy`, `mdy` or `ymd`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

impl DateOrder {
    /// Every order, each at the place of its discriminant.
    pub const ALL: [Self; 3] = [Self::DayFirst, Self::MonthFirst, Self::YearFirst];
    /// The order of a date with dots. Nobody writes those with the month first.
    pub const DOTTED: Self = Self::DayFirst;
}

impl FromStr for DateOrder {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let place = ["dmy", "mdy", "ymd"].iter().position(|name| name.eq_ignore_ascii_case(text));
        place
            .map(|place| Self::ALL[place])
            .ok_or_else(|| ParseError::new(text, "is not a date order; choose dmy, mdy or ymd"))
    }
}

/// The unit of times that count from 1970. It parses from `s`, `ms`, `us` or `ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

impl TimeUnit {
    /// Every unit, each at the place of its discriminant.
    pub const ALL: [Self; 4] = [Self::Seconds, Self::Milliseconds, Self::Microseconds, Self::Nanoseconds];

    /// The digits of a second that the unit counts.
    #[inline]
    pub fn digits(self) -> u8 {
        3 * self as u8
    }

    /// The unit that puts a count within [`PLAUSIBLE_SECONDS`]. At most one does.
    #[inline]
    pub fn of_count(count: i128) -> Option<Self> {
        Self::ALL.into_iter().find(|unit| {
            let per_second = 10i128.pow(unit.digits().into());
            (PLAUSIBLE_SECONDS.start * per_second..PLAUSIBLE_SECONDS.end * per_second).contains(&count)
        })
    }
}

impl FromStr for TimeUnit {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let place = ["s", "ms", "us", "ns"].iter().position(|name| name.eq_ignore_ascii_case(text));
        place
            .map(|place| Self::ALL[place])
            .ok_or_else(|| ParseError::new(text, "is not a unit of time; choose s, ms, us or ns"))
    }
}
