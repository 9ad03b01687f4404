//! Durations, sizes and rates as people type them.

use std::num::NonZero;
use std::time::Duration;

use ripplestream_errors::Result;
use ripplestream_settings::units;

/// Such as `90s`, `15m`, `12h`, `30d` or `2 weeks`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration> {
    Ok(units::parse_duration(text)?)
}

/// Such as `500MB` or `2 GiB`.
pub fn parse_size(text: &str) -> Result<u64> {
    Ok(units::parse_size(text)?)
}

/// Bytes a second, from such as `200kB`, `1MB/s` or `2Mbit/s`.
pub fn parse_rate(text: &str) -> Result<NonZero<u64>> {
    Ok(units::parse_rate(text)?)
}
