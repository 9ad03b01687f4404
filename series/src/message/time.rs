//! How the time in a message was spelled.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::Offset;
use ripplestream_cells::{Time, TimeUnit};
use serde::{Deserialize, Serialize};

pub(super) const SECOND: i64 = 1_000_000_000;
/// A clock that has not been set counts from the start of 1970, in some zone.
const UNSET: Range<i64> = -86_400 * SECOND..365 * 86_400 * SECOND;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Spelling {
    /// ISO 8601, with this between date and time, this many digits of a second, and this for a zone.
    Iso(char, usize, Zone),
    /// A count since 1970 of units with this many digits of a second, with this many decimals, perhaps quoted.
    Count(u32, usize, bool),
    /// This JSON.
    Literal(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Zone {
    #[serde(rename = "")]
    None,
    Z,
    #[serde(rename = "+hh:mm")]
    Extended,
    #[serde(rename = "+hhmm")]
    Basic,
}

impl Spelling {
    /// Reads the JSON of a time field. The error is worded to follow the field's name.
    pub(super) fn read(json: &str, unit: Option<TimeUnit>) -> Result<(Time, Self), &'static str> {
        let (time, counted) = Time::with_unit_from_json(json, unit)?;
        if counted.is_none() && UNSET.contains(&time.nanoseconds) {
            return Err("is in 1970, so the device's clock has not been set");
        }
        let decimals =
            json.split_once('.').map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
        let zone = match (time.offset, json.trim_end_matches('"').as_bytes()) {
            (None, _) => Zone::None,
            (_, [.., b'Z']) => Zone::Z,
            (_, [.., b':', _, _]) => Zone::Extended,
            _ => Zone::Basic,
        };
        let likely = match counted {
            Some(unit) => Self::Count(unit.digits().into(), decimals, json.starts_with('"')),
            None => Self::Iso(if json.contains(' ') { ' ' } else { 'T' }, decimals, zone),
        };
        let is_faithful = likely.spell(time) == json;
        Ok((time, if is_faithful { likely } else { Self::Literal(json.into()) }))
    }

    /// A time as JSON.
    pub(super) fn spell(&self, time: Time) -> String {
        match *self {
            Self::Literal(ref json) => json.clone(),
            Self::Count(digits, decimals, is_quoted) => {
                let places = 9u32.saturating_sub(digits);
                let (whole, rest) =
                    (time.nanoseconds / 10i64.pow(places), time.nanoseconds % 10i64.pow(places));
                let fraction = format!(".{:09}", rest.abs() * 10i64.pow(9 - places));
                let fraction = if decimals == 0 { "" } else { &fraction[..=decimals.min(9)] };
                let quote = if is_quoted { "\"" } else { "" };
                format!("{quote}{whole}{fraction}{quote}")
            }
            Self::Iso(separator, digits, zone) => {
                let east = time.offset.unwrap_or(0);
                let instant = Timestamp::from_nanosecond(time.nanoseconds.into()).unwrap_or_default();
                let local = Offset::from_seconds(east).unwrap_or(Offset::UTC).to_datetime(instant);
                let (sign, hours, minutes) =
                    (if east < 0 { '-' } else { '+' }, east.abs() / 3600, east.abs() / 60 % 60);
                let zone = match zone {
                    Zone::None => String::new(),
                    Zone::Z => "Z".into(),
                    Zone::Extended => format!("{sign}{hours:02}:{minutes:02}"),
                    Zone::Basic => format!("{sign}{hours:02}{minutes:02}"),
                };
                format!("\"{}{separator}{:.*}{zone}\"", local.date(), digits.min(9), local.time())
            }
        }
    }
}
