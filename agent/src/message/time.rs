//! The time in a message, and how it was spelled.

use jiff::Timestamp;
use jiff::tz::Offset;
use ripplestream_timeseries::table::{TimeUnit, parse_time};
use serde::{Deserialize, Serialize};

pub(super) const SECOND: i64 = 1_000_000_000;
/// A count is taken for a time, without a stated unit, if one unit puts it in the years 2000 to 2099.
const PLAUSIBLE_SECONDS: std::ops::Range<i128> = 946_684_800..4_102_444_800;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Time {
    /// Since 1970: in UTC, or without an offset on the sender's own clock.
    pub nanoseconds: i64,
    pub offset: Option<i32>,
}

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

impl Time {
    /// Reads the JSON of a time field. The error is worded to follow the field's name.
    pub(super) fn parse(json: &str, unit: Option<TimeUnit>) -> Result<(Self, Spelling), &'static str> {
        let string = json.starts_with('"').then(|| serde_json::from_str::<String>(json).ok()).flatten();
        let text = string.as_deref().unwrap_or(json);
        let decimals =
            text.split_once('.').map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
        let (nanoseconds, offset, spelling) = if let Some(billionths) = billionths(text) {
            let nanoseconds = |digits: u32| billionths / 10i128.pow(digits);
            let is_plausible =
                |&digits: &u32| PLAUSIBLE_SECONDS.contains(&(nanoseconds(digits) / SECOND as i128));
            let digits =
                unit.map(|unit| unit.digits().into()).or([0, 3, 6, 9].into_iter().find(is_plausible));
            let digits = digits.ok_or(
                "is no time in this century in any unit; set `time_unit`, or `time_field` to another field or \
                 to \"none\"",
            )?;
            (nanoseconds(digits), Some(0), Spelling::Count(digits, decimals, string.is_some()))
        } else {
            let (nanoseconds, offset) = parse_time(text).ok_or(
                "is not a time such as 2026-01-31T08:00:00Z; set `time_field` to another field or to \"none\"",
            )?;
            let zone = match (offset, text.as_bytes()) {
                (None, _) => Zone::None,
                (_, [.., b'Z']) => Zone::Z,
                (_, [.., b':', _, _]) => Zone::Extended,
                _ => Zone::Basic,
            };
            (nanoseconds, offset, Spelling::Iso(if text.contains(' ') { ' ' } else { 'T' }, decimals, zone))
        };
        let nanoseconds = nanoseconds.try_into().map_err(|_| "is outside the years 1678 to 2261")?;
        let time = Self { nanoseconds, offset };
        let is_faithful = time.spell(&spelling) == json;
        Ok((time, if is_faithful { spelling } else { Spelling::Literal(json.into()) }))
    }

    /// The time as JSON.
    pub(super) fn spell(self, spelling: &Spelling) -> String {
        match *spelling {
            Spelling::Literal(ref json) => json.clone(),
            Spelling::Count(digits, decimals, is_quoted) => {
                let places = 9u32.saturating_sub(digits);
                let (whole, rest) =
                    (self.nanoseconds / 10i64.pow(places), self.nanoseconds % 10i64.pow(places));
                let fraction = format!(".{:09}", rest.abs() * 10i64.pow(9 - places));
                let fraction = if decimals == 0 { "" } else { &fraction[..=decimals.min(9)] };
                let quote = if is_quoted { "\"" } else { "" };
                format!("{quote}{whole}{fraction}{quote}")
            }
            Spelling::Iso(separator, digits, zone) => {
                let east = self.offset.unwrap_or(0);
                let instant = Timestamp::from_nanosecond(self.nanoseconds.into()).unwrap_or_default();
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

/// A number times 10^9, without the rounding of a float.
fn billionths(text: &str) -> Option<i128> {
    let float = text.parse::<f64>().ok().filter(|float| float.abs() < 1e25)?;
    let plain = if text.contains(['e', 'E']) { &float.to_string() } else { text };
    let (whole, fraction) = plain.split_once('.').unwrap_or((plain, ""));
    format!("{whole}{fraction:0<9.9}").parse().ok()
}
