//! Figures as people read them.

use bytesize::ByteSize;

/// Such as "1.5 MB".
pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// The share of the bytes that is saved. It is rounded down, so that it never claims 100%.
pub fn saved(bytes_in: u64, bytes_stored: u64) -> String {
    let hundredths =
        (10_000 * (i128::from(bytes_in) - i128::from(bytes_stored))).div_euclid(bytes_in.max(1).into());
    format!("{:.2}%", hundredths as f64 / 100.0)
}

/// A share from 0 to 1. Only all is 100%.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", if share < 1.0 { (100.0 * share).min(99.9) } else { 100.0 })
}

/// A number with this many significant digits.
pub fn rounded(number: f64, digits: usize) -> f64 {
    format!("{number:.*e}", digits - 1).parse().unwrap_or(number)
}

/// A number for people: rounded, and with an exponent if it would be long without one.
pub fn short(number: f64, digits: usize) -> String {
    match rounded(number, digits) {
        0.0 => "0".into(),
        plain if (1e-4..1e9).contains(&plain.abs()) => plain.to_string(),
        long => format!("{long:e}"),
    }
}

/// Lines of cells in columns, two spaces apart. The columns for which `is_left` is false are aligned to the right.
pub fn aligned(table: &[Vec<String>], is_left: impl Fn(usize) -> bool) -> Vec<String> {
    let width = |place: usize| table.iter().filter_map(|line| Some(line.get(place)?.chars().count())).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let pad = |(place, (text, &width)): (usize, (&String, &usize))| {
        if is_left(place) { format!("{text:<width$}") } else { format!("{text:>width$}") }
    };
    let line =
        |cells: &Vec<String>| Vec::from_iter(cells.iter().zip(&widths).enumerate().map(pad)).join("  ");
    table.iter().map(|cells| line(cells).trim_end().into()).collect()
}

/// "1 row", "1,200 rows".
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// "1,200".
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}
