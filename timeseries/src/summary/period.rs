//! The stretches that summaries cover, and where each starts.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp};

use crate::{Error, Result};

const DAY: i64 = 86_400;

/// The stretch that one summary covers. It parses from `90s`, `15m`, `1h`, `1d`, `1w`, `1mo`, `1y` or `180rows`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Period {
    /// Periods start at multiples of this since 1970: in UTC for times with a zone, else by the clock.
    Seconds(u32),
    /// Periods start at multiples of this since the stream's first row.
    Rows(u32),
    /// Periods start at local midnight, at multiples of this since Monday, 5 January 1970.
    Days(u32),
    /// Periods start with a local month, at multiples of this since January 1970.
    Months(u32),
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let times = |size: u32| count.parse::<u32>().ok()?.checked_mul(size).filter(|&total| total > 0);
        let period = match unit.trim().to_ascii_lowercase().as_str() {
            "s" => times(1).map(Self::Seconds),
            "m" | "min" if unit != "M" => times(60).map(Self::Seconds),
            "h" => times(3600).map(Self::Seconds),
            "d" => times(1).map(Self::Days),
            "w" => times(7).map(Self::Days),
            "mo" => times(1).map(Self::Months),
            "y" => times(12).map(Self::Months),
            "rows" => times(1).map(Self::Rows),
            _ => None,
        };
        period.ok_or_else(|| {
            Error::Usage(format!(
                "{text:?} is not a period; write one as 90s, 15m, 1h, 1d, 1w, 1mo, 1y or 180rows"
            ))
        })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seconds(seconds) => write!(f, "{seconds}s"),
            Self::Rows(rows) => write!(f, "{rows}rows"),
            Self::Days(days) => write!(f, "{days}d"),
            Self::Months(months) => write!(f, "{months}mo"),
        }
    }
}

impl Period {
    /// Whether two periods are as long as each other, though one may be of days and the other of seconds.
    pub fn is_as_long_as(self, other: Self) -> bool {
        match (self, other) {
            (Self::Days(days), Self::Seconds(seconds)) | (Self::Seconds(seconds), Self::Days(days)) => {
                i64::from(days) * DAY == i64::from(seconds)
            }
            _ => self == other,
        }
    }

    /// More seconds than lie between any two times of one period.
    pub fn reach(self) -> i64 {
        match self {
            Self::Seconds(seconds) => seconds.into(),
            Self::Days(days) => (i64::from(days) + 2) * DAY,
            Self::Months(months) => (31 * i64::from(months) + 2) * DAY,
            Self::Rows(_) => i64::MAX,
        }
    }

    pub(crate) fn is_local(self) -> bool {
        matches!(self, Self::Days(_) | Self::Months(_))
    }

    /// The second at which the period of a second starts. A time that the calendar lacks is in none.
    pub(crate) fn start(self, second: i64, zone: &TimeZone) -> Option<i64> {
        let floor = |count: i64, size: u32| count.saturating_sub(count.rem_euclid(size.into()));
        let date = || Some(zone.to_datetime(Timestamp::from_second(second).ok()?).date());
        let first = match self {
            Self::Seconds(size) | Self::Rows(size) => return Some(floor(second, size)),
            Self::Days(size) => {
                let monday = Date::constant(1970, 1, 5);
                let days = floor((date()? - monday).get_days().into(), size);
                monday.checked_add(Span::new().try_days(days).ok()?).ok()?
            }
            Self::Months(size) => {
                let date = date()?;
                let months = floor(12 * (i64::from(date.year()) - 1970) + i64::from(date.month()) - 1, size);
                Date::constant(1970, 1, 1).checked_add(Span::new().try_months(months).ok()?).ok()?
            }
        };
        Some(zone.to_timestamp(first.into()).ok()?.as_second())
    }
}

/// Finds the starts of the periods of a stream's rows, which mostly have the start of the row before.
pub(super) struct Starts {
    period: Period,
    zone: TimeZone,
    /// The minute and the offset of the last row, and its start.
    last: Option<(i64, Option<i64>)>,
    last_start: Option<i64>,
}

impl Starts {
    pub fn new(period: Period, zone: TimeZone) -> Self {
        Self { period, zone, last: None, last_start: None }
    }

    /// A row's own offset from UTC takes the place of the stream's zone.
    pub fn of(&mut self, second: i64, offset: Option<i64>) -> Option<i64> {
        let key = Some((second.div_euclid(60), offset));
        if std::mem::replace(&mut self.last, key) != key || !self.period.is_local() {
            let own =
                offset.and_then(|east| Offset::from_seconds(east.try_into().ok()?).ok()).map(TimeZone::fixed);
            self.last_start = self.period.start(second, own.as_ref().unwrap_or(&self.zone));
        }
        self.last_start
    }
}
