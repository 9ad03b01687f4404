//! Numbers with units, and names. A fault is worded to follow its key.

use std::fmt::Display;
use std::ops::RangeInclusive;

use ripplestream_settings::units::{parse_quantity, parse_rate, parse_size};
use ripplestream_settings::{Section, nearest, spelled};
use toml::de::DeValue;

type Result<T> = std::result::Result<T, String>;

const MAX_NAME: usize = 100;

fn quantity(value: &DeValue, units: &[(&str, f64)], range: RangeInclusive<f64>, what: &str) -> Result<f64> {
    let text = spelled(value)?;
    within(parse_quantity(&text, units), &text, range, what)
}

fn within(number: Option<f64>, text: &str, range: RangeInclusive<f64>, what: &str) -> Result<f64> {
    number.filter(|number| range.contains(number)).ok_or_else(|| format!("{text:?} is not {what}"))
}

pub fn clock(value: &DeValue) -> Result<f64> {
    let units = [("Hz", 1.0), ("kHz", 1e3), ("MHz", 1e6), ("GHz", 1e9)];
    quantity(value, &units, 1e3..=1e12, r#"a clock from 1 kHz to 1000 GHz, such as "1.2 GHz""#)
}

pub fn power(value: &DeValue) -> Result<f64> {
    let units = [("W", 1.0), ("mW", 1e-3), ("uW", 1e-6), ("µW", 1e-6), ("kW", 1e3)];
    quantity(value, &units, 0.0..=1e6, r#"a power from 0 W to 1000 kW, such as "750 mW""#)
}

pub fn seconds(value: &DeValue) -> Result<f64> {
    let small = [("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("µs", 1e-6), ("μs", 1e-6), ("ns", 1e-9)];
    let units = [&small[..], &[("sec", 1.0), ("min", 60.0), ("h", 3600.0), ("d", 86_400.0)]].concat();
    match spelled(value)?.parse() {
        Ok(0.0) => Ok(0.0),
        _ => quantity(value, &units, 0.0..=604_800.0, r#"a time from 0 s to 7 d, such as "8.5 ms""#),
    }
}

pub fn rate(value: &DeValue) -> Result<f64> {
    let fast = [("/s", 1.0), ("events/s", 1.0), ("/sec", 1.0), ("fps", 1.0), ("Hz", 1.0), ("kHz", 1e3)];
    let units = [&fast[..], &[("/min", 1.0 / 60.0), ("/h", 1.0 / 3600.0), ("/d", 1.0 / 86_400.0)]].concat();
    quantity(value, &units, 1e-5..=1e9, r#"a rate from 1/d to 1e9/s, such as "500/s", "2/min" or "10 fps""#)
}

pub fn cycles(value: &DeValue) -> Result<f64> {
    let units = [("", 1.0), ("k", 1e3), ("M", 1e6), ("G", 1e9)];
    quantity(value, &units, 0.0..=1e15, r#"a number of cycles from 0 to 1e15, such as 24000 or "28M""#)
}

pub fn ratio(value: &DeValue) -> Result<f64> {
    quantity(
        value,
        &[("", 1.0), ("%", 0.01)],
        1e-9..=1e6,
        r#"a ratio from 1e-9 to 1e6, such as 0.8 or "80%""#,
    )
}

pub fn size(value: &DeValue) -> Result<f64> {
    let text = spelled(value)?;
    // In "1.024 B" the point may mark thousands.
    let has_part_of_a_byte =
        text.contains('.') && parse_quantity(&text, &[("", 1.0), ("B", 1.0), ("bytes", 1.0)]).is_some();
    let bytes = parse_size(&text).ok().filter(|_| !has_part_of_a_byte).map(|bytes| bytes as f64);
    within(bytes, &text, 1.0..=1e12, r#"a size from 1 B to 1 TB, such as "25 kB""#)
}

pub fn bandwidth(value: &DeValue) -> Result<f64> {
    let text = spelled(value)?;
    // A bare number may be of bits or of bytes.
    let rate = parse_rate(&text).ok().filter(|_| text.trim().parse::<f64>().is_err());
    let what = r#"a bandwidth from 1 B/s to 1000 TB/s, such as "6 Mbit/s" or "200 kB/s""#;
    within(rate.map(|rate| rate.get() as f64), &text, 1.0..=1e15, what)
}

pub fn whole(range: RangeInclusive<usize>) -> impl Fn(&DeValue) -> Result<usize> {
    move |value| {
        let text = spelled(value)?;
        let number = text.trim().parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| {
            format!("{text:?} is not a whole number from {} to {}", range.start(), range.end())
        })
    }
}

pub fn name(text: &str) -> Result<String> {
    // XML has no way to write the last two.
    let is_odd = |c: char| c.is_control() || ['\u{fffe}', '\u{ffff}'].contains(&c);
    match text.contains(is_odd) || text.chars().count() > MAX_NAME {
        true => Err(format!("give one line of at most {MAX_NAME} characters")),
        false => Ok(text.into()),
    }
}

/// One of a few words, whatever its case, spaces and dashes.
pub fn word<T: Copy>(text: &str, noun: &str, words: &[(&'static str, T)]) -> Result<T> {
    let plain = |text: &str| text.to_lowercase().replace([' ', '-', '_'], "");
    let found = words.iter().find(|(word, _)| plain(word) == plain(text));
    found.map(|(_, value)| *value).ok_or_else(|| unknown(noun, text, words.iter().map(|(word, _)| *word)))
}

pub fn unknown<'a>(noun: &str, given: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    let advice = match nearest(given, names.clone()) {
        Some(name) => format!("did you mean {name:?}?"),
        None => format!("choose from {}", names.collect::<Vec<_>>().join(", ")),
    };
    format!("there is no {noun} {given:?}; {advice}")
}

/// The value of a key that must be there.
pub fn required<T>(
    section: &Section,
    key: &str,
    value: Option<T>,
    example: impl Display,
) -> ripplestream_settings::Result<T> {
    value.ok_or_else(|| section.fault(key, format!("it is missing; add one such as {key} = {example}")))
}
