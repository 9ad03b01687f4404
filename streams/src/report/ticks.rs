//! Round places along an axis, and their labels.

use jiff::Timestamp;

use super::span::{Span, Unit};
use crate::text::{grouped, short};

const DAY: f64 = 86_400.0;
/// The steps of a clock and a calendar, in seconds.
const TIME_STEPS: [u32; 17] =
    [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400, 172_800];

/// About so many places in a span, each with its label.
pub(super) fn ticks(span: Span, most: u32) -> Vec<(f64, String)> {
    let least = span.to / f64::from(most) - span.from / f64::from(most);
    if !least.is_normal() {
        return vec![(span.from, label(span.unit, span.from, 1.0))];
    }
    let step = match TIME_STEPS.into_iter().map(f64::from).find(|step| *step >= least) {
        _ if span.unit == Unit::Number => round_up(0.7 * least),
        Some(step) => step,
        None => DAY * round_up(least / DAY),
    };
    let first = (span.from / step).ceil();
    let places =
        (0..=2 * most).map(|tick| (first + f64::from(tick)) * step).filter(|place| *place <= span.to);
    let mut ticks: Vec<_> = places.map(|place| (place, label(span.unit, place, step))).collect();
    ticks.dedup_by(|a, b| a.1 == b.1);
    ticks
}

/// The least of 1, 2 and 5 times a power of ten that is no smaller.
fn round_up(size: f64) -> f64 {
    let decade = 10f64.powf(size.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|digit| digit * decade)
        .find(|step| *step >= size)
        .unwrap_or(10.0 * decade)
}

/// A place, as precisely as a step of this size needs.
pub fn label(unit: Unit, place: f64, step: f64) -> String {
    match (unit, Timestamp::from_second(place.floor() as i64)) {
        (Unit::Date, Ok(time)) if step >= DAY => time.strftime("%F").to_string(),
        (Unit::Date, Ok(time)) if step >= 60.0 => time.strftime("%F %R").to_string(),
        (Unit::Date, Ok(time)) => time.strftime("%F %T").to_string(),
        (Unit::Elapsed, _) => match place as u64 {
            seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
            seconds => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
        },
        _ if step >= 1.0 && (1e4..1e8).contains(&place) => grouped(place.round() as u64),
        _ => short(place, ((place / step).abs().log10().max(0.0) as usize + 2).min(16)),
    }
}
