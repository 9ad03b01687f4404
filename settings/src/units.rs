//! Durations, sizes, rates and other quantities as people type them.

use std::num::NonZero;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::{Span, SpanRelativeTo};

use crate::{Fault, Result};

/// Such as `90s`, `15m`, `12h`, `30d` or `2 weeks`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let (given, lower) = (text.trim(), text.trim().to_lowercase());
    // As a capital, it may stand for months.
    let span = lower.parse::<Span>().ok().filter(|_| given.starts_with('P') || !given.ends_with('M'));
    let length =
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok());
    length.or((given == "0").then_some(Duration::ZERO)).ok_or_else(|| {
        Fault(format!("{text:?} is not a duration; give seconds, minutes, hours, days or weeks, as in 90s, 15m, 12h, 30d or 2w"))
    })
}

/// Such as `500MB` or `2 GiB`.
pub fn parse_size(text: &str) -> Result<u64> {
    let given = text.trim();
    let given = without(given, &["ytes", "yte"]).unwrap_or(given);
    let size = given.parse::<ByteSize>().ok().filter(|_| !text.contains(','));
    size.map(|size| size.0).ok_or_else(|| Fault(format!("{text:?} is not a size, such as 500MB or 2GiB")))
}

/// Whole bytes a second, from such as `200kB`, `1MB/s` or `2Mbit/s`.
pub fn parse_rate(text: &str) -> Result<NonZero<u64>> {
    parse_bandwidth(text).and_then(|rate| NonZero::new(rate as u64)).ok_or_else(|| {
        Fault(format!("{text:?} is not a rate; give bytes or bits a second, as in 200kB/s or 2Mbit/s"))
    })
}

/// As [`parse_rate`], but bits need not make whole bytes.
pub fn parse_bandwidth(text: &str) -> Option<f64> {
    let given = text.trim();
    let given = without(given, &["/s", "/ s", "/sec", "/second"]).unwrap_or(given).trim_end();
    match without(given, &["bits", "bit"]).or(given.strip_suffix("bps")) {
        Some(bits) => Some(parse_size(bits).ok()? as f64 / 8.0),
        // A small b means bits to some, and bytes to others.
        None if given.ends_with('b') => None,
        None => Some(parse_size(given.trim_end_matches("ps")).ok()? as f64),
    }
}

/// A number and one of these units, in any case, as a multiple of the unit whose factor is 1.
pub fn parse_quantity(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text: String = text.chars().filter(|&c| c != '_').collect();
    let text = text.trim().replace(" /", "/").replace("/ ", "/");
    let quantity = |(unit, factor): &(&str, f64)| {
        Some(without(&text, &[unit])?.trim_end().parse::<f64>().ok()? * factor)
    };
    units.iter().find_map(quantity).filter(|quantity| quantity.is_finite())
}

/// What comes before the first of these endings that the text has, in any case.
fn without<'a>(text: &'a str, endings: &[&str]) -> Option<&'a str> {
    endings.iter().find_map(|ending| {
        let (start, end) = text.split_at_checked(text.len().checked_sub(ending.len())?)?;
        end.eq_ignore_ascii_case(ending).then_some(start)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_as_meant_or_refused() {
        for (text, seconds) in [
            ("90s", 90),
            ("15m", 900),
            ("1h 30m", 5400),
            ("30D", 2_592_000),
            ("2 weeks", 1_209_600),
            ("0", 0),
        ] {
            assert_eq!(parse_duration(text).ok(), Some(Duration::from_secs(seconds)), "{text}");
        }
        for (text, rate) in [
            ("200kB", 200_000),
            ("1 MiB/s", 1 << 20),
            ("2Mbit/s", 250_000),
            ("8 kbps", 1000),
            ("1MBps", 1_000_000),
            ("512", 512),
            ("5.5 MBIT/S", 687_500),
            ("100 Bytes/sec", 100),
            ("2 MByte/s", 2_000_000),
        ] {
            assert_eq!(parse_rate(text).ok(), NonZero::new(rate), "{text}");
        }
        assert!(
            ["30", "6M", "1 month", "-1d", "1d ago", ""].iter().all(|text| parse_duration(text).is_err())
        );
        assert!(["1Mb", "0", "1,5MB", "-1", "fast"].iter().all(|text| parse_rate(text).is_err()));
    }
}
