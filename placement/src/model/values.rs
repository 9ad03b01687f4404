//! Numbers with units, and names. A fault is worded to follow its key.

use std::fmt::Display;
use std::ops::RangeInclusive;

use ripplestream_settings::units::{parse_bandwidth, parse_quantity, parse_size};
use ripplestream_settings::{NO_COMMAS, Section, nearest, spelled};
use toml::de::DeValue;

type Result<T> = std::result::Result<T, String>;

const MAX_NAME: usize = 100;

fn quantity(value: &DeValue, units: &[(&str, f64)], range: RangeInclusive<f64>, what: &str) -> Result<f64> {
    let text = spelled(value)?;
    within(parse_quantity(&text, units), &text, range, what)
}

fn within(number: Option<f64>, text: &str, range: RangeInclusive<f64>, what: &str) -> Result<f64> {
    number.filter(|number| range.contains(number)).ok_or_else(|| match text.contains(',') {
        true => format!("{text:?} is not {what}; {NO_COMMAS}"),
        false => format!("{text:?} is not {what}"),
    })
}

/// Refuses such as "1.024" for what comes whole, since the point marks thousands or a prefix is missing.
fn refuse_point(text: &str, units: &[(&str, f64)], noun: &str) -> Result<()> {
    match parse_quantity(text, units) {
        Some(number) if text.contains('.') && number > 0.0 && number < 1000.0 => Err(format!(
            "{text:?} has a part of a {noun}; leave out the point, or add a prefix such as k or M"
        )),
        _ => Ok(()),
    }
}

/// Refuses such as "Mb" and "Mb/s".
fn refuse_small_b(text: &str, advice: &str) -> Result<()> {
    match text.split('/').next().is_some_and(|amount| amount.trim_end().ends_with('b')) {
        true => Err(format!("in {text:?} the small b may mean bits or bytes; {advice}")),
        false => Ok(()),
    }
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
    let others = [("msec", 1e-3), ("sec", 1.0), ("min", 60.0), ("h", 3600.0), ("d", 86_400.0)];
    let units = [&small[..], &others].concat();
    match spelled(value)?.parse() {
        Ok(0.0) => Ok(0.0),
        _ => quantity(value, &units, 0.0..=604_800.0, r#"a time from 0 s to 7 d, such as "8.5 ms""#),
    }
}

pub fn rate(value: &DeValue) -> Result<f64> {
    let spellings: [(&[&str], f64); 5] = [
        (&["kHz"], 1e3),
        (&["/s", "/sec", "/second", "events/s", "frames/s", "fps", "Hz"], 1.0),
        (&["/min", "/minute"], 1.0 / 60.0),
        (&["/h", "/hour"], 1.0 / 3600.0),
        (&["/d", "/day"], 1.0 / 86_400.0),
    ];
    let units: Vec<_> =
        spellings.iter().flat_map(|&(names, factor)| names.iter().map(move |&name| (name, factor))).collect();
    quantity(value, &units, 1e-5..=1e9, r#"a rate from 1/d to 1e9/s, such as "500/s", "2/min" or "10 fps""#)
}

pub fn cycles(value: &DeValue) -> Result<f64> {
    let units = [("", 1.0), ("k", 1e3), ("M", 1e6), ("G", 1e9)];
    refuse_point(&spelled(value)?, &units[..1], "cycle")?;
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
    refuse_point(&text, &[("", 1.0), ("B", 1.0), ("byte", 1.0), ("bytes", 1.0)], "byte")?;
    refuse_small_b(&text, r#"give bytes, as in "25 kB""#)?;
    let bytes = parse_size(&text).ok().map(|bytes| bytes as f64);
    within(bytes, &text, 1.0..=1e12, r#"a size from 1 B to 1 TB, such as "25 kB""#)
}

pub fn bandwidth(value: &DeValue) -> Result<f64> {
    let text = spelled(value)?;
    refuse_small_b(&text, r#"write as in "6 Mbit/s" or "6 MB/s""#)?;
    // A bare number, or such as "100M", may be of bits or of bytes.
    let rate = parse_bandwidth(&text).filter(|_| text.contains(['b', 'B']));
    let what = r#"a bandwidth from 1 B/s to 1000 TB/s, such as "6 Mbit/s" or "200 kB/s""#;
    within(rate, &text, 1.0..=1e15, what)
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
