//! A time that is understood by itself.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::{DateOrder, Day, Numeral, ParseError, Stamp, TimeUnit, Zone};

const SECOND: i128 = 1_000_000_000;
const OUT_OF_RANGE: &str = "is outside the years 1678 to 2261";

/// A date and time. One that was written without a zone stays without one.
///
/// It parses from whatever [`parse_time`] takes, and displays as ISO 8601.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Time {
    /// Since 1970: in UTC if there is an offset, or else on the writer's own clock.
    pub nanoseconds: i64,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

impl Time {
    /// Reads a JSON value that is a date and time, or a count since 1970 with or without quotes.
    ///
    /// Without a `unit`, a count must [show its own](TimeUnit::of_count). The error is worded to follow a field's name.
    pub fn from_json(json: &str, unit: Option<TimeUnit>) -> Result<Self, &'static str> {
        Self::with_unit_from_json(json, unit).map(|(time, _)| time)
    }

    /// As [`from_json`](Self::from_json), and with the unit in which the time was counted, if it was a count.
    pub fn with_unit_from_json(
        json: &str,
        unit: Option<TimeUnit>,
    ) -> Result<(Self, Option<TimeUnit>), &'static str> {
        let string = json.starts_with('"').then(|| serde_json::from_str::<String>(json).ok()).flatten();
        let text = string.as_deref().unwrap_or(json);
        let Some(count) = Numeral::alone(text.as_bytes()) else {
            let (nanoseconds, offset) = parse_time(text).ok_or(
                "is not a time such as 2026-01-31T08:00:00Z; set `time_field` to another field or to \"none\"",
            )?;
            return Ok((Self::new(nanoseconds, offset)?, None));
        };
        let unit = unit.or_else(|| TimeUnit::of_count(count.scaled(0)?)).ok_or(
            "is no time from 1980 to 2099 in any unit; set `time_unit`, or `time_field` to another field or to \
             \"none\"",
        )?;
        let nanoseconds = count.scaled(9 - unit.digits()).ok_or(OUT_OF_RANGE)?;
        Ok((Self::new(nanoseconds, Some(0))?, Some(unit)))
    }

    fn new(nanoseconds: i128, offset: Option<i32>) -> Result<Self, &'static str> {
        Ok(Self { nanoseconds: nanoseconds.try_into().map_err(|_| OUT_OF_RANGE)?, offset })
    }
}

impl FromStr for Time {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (nanoseconds, offset) = parse_time(text)
            .ok_or_else(|| ParseError::new(text, "is not a time such as 2026-01-31T08:00:00Z"))?;
        Self::new(nanoseconds, offset).map_err(|fault| ParseError::new(text, fault))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let east = self.offset.unwrap_or(0);
        let on_the_clock =
            Timestamp::from_nanosecond(i128::from(self.nanoseconds) + i128::from(east) * SECOND)
                .expect("64 bits of nanoseconds and 32 of seconds span far fewer than 9,999 years");
        write!(f, "{}", Offset::UTC.to_datetime(on_the_clock))?;
        let sign = if east < 0 { '-' } else { '+' };
        match self.offset.map(i32::unsigned_abs) {
            None => Ok(()),
            Some(0) => f.write_str("Z"),
            Some(size) if size % 60 == 0 => write!(f, "{sign}{:02}:{:02}", size / 3600, size / 60 % 60),
            Some(size) => write!(f, "{sign}{:02}:{:02}:{:02}", size / 3600, size / 60 % 60, size % 60),
        }
    }
}

/// Reads a time that needs no other to be understood.
///
/// Returns nanoseconds since 1970, which are in UTC if the text has a zone, and the zone's offset in seconds.
/// It refuses 13/02/2024 as it does 01/02/2024, so that a source does not work on some days and fail on others.
pub fn parse_time(text: &str) -> Option<(i128, Option<i32>)> {
    let Stamp { day, clock } = Stamp::parse(text.trim().as_bytes())?;
    let days = match day {
        Day::Known(days) => days,
        Day::Unordered { is_dotted: true, has_short_year: false, .. } => day.in_order(DateOrder::DOTTED)?,
        Day::Unordered { .. } => return None,
    };
    let clock = clock.unwrap_or_default();
    let offset = clock.zone.map(|zone| match zone {
        Zone::Utc => 0,
        Zone::Offset(east) => east,
    });
    let seconds = i128::from(days) * 86_400 + i128::from(clock.seconds - offset.unwrap_or(0));
    Some((seconds * SECOND + i128::from(clock.nanoseconds), offset))
}
