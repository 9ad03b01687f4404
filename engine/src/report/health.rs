//! The table of a fleet's health, in which the sensors that look broken come first.

use jiff::Timestamp;
use maud::{Markup, html};
use ripplestream_streams::report::{Health, Span};
use ripplestream_streams::text::{count, grouped, percent, short};

/// The stretches into which a timeline is divided.
const BINS: usize = 160;
/// A stream has stopped if it ends so many seconds and so many of its gaps before the others.
const LEAST_SILENCE: f64 = 900.0;
const SILENT_GAPS: f64 = 3.0;
/// Gaps are a fault once they take this share of a stream's time.
const MISSING_SHARE: f64 = 0.2;
const SHOWN_VALUES: usize = 4;

pub(super) fn render(fleet: &[(&str, &Health)]) -> Markup {
    let mut ends = Vec::from_iter(fleet.iter().map(|(_, health)| health.range().end));
    ends.sort_by(f64::total_cmp);
    // One clock that runs ahead must not make all the others look late.
    let Some(&usual_end) = ends.get(ends.len() * 3 / 4) else { return Markup::default() };
    let start = fleet.iter().map(|(_, health)| health.range().start).fold(usual_end, f64::min);
    let span = Span::numbers(start, ends[ends.len() - 1]);

    let mut rows =
        Vec::from_iter(fleet.iter().map(|&(name, health)| (name, health, faults(health, usual_end))));
    rows.sort_by_key(|(.., faults)| faults.is_empty());
    let broken = rows.iter().filter(|(.., faults)| !faults.is_empty()).count() as u64;
    html! {
        h2 #health { "Health" }
        p {
            @if broken == 0 { "No series has stopped, is stuck or has long gaps." }
            @else { b.fault { (grouped(broken)) " of " (grouped(rows.len() as u64)) " series may need a look." } }
            " Each bar shows when there were readings, from " (date(span.from)) " to " (date(span.to)) "."
        }
        div.scroll {
            table {
                thead {
                    tr {
                        th.text { "Stream" } th.text { "Readings" } th.text { "First and last" } th { "Every" }
                        th { "Gaps" } th.text { "Last values" }
                    }
                }
                tbody { @for (name, health, faults) in &rows { (row(name, health, faults, span)) } }
            }
        }
    }
}

fn row(name: &str, health: &Health, faults: &[String], span: Span) -> Markup {
    let (range, longest) = (health.range(), health.gaps().reduce(f64::max));
    html! {
        tr {
            td.text.name { (name) @for fault in faults { div.fault { (fault) } } }
            td.text { (timeline(health, span)) }
            td.text { (date(range.start)) br; (date(range.end)) }
            td { (health.step.map(duration).unwrap_or_default()) }
            td {
                @match longest {
                    Some(longest) => { (grouped(health.gaps().count() as u64)) br; "up to " (duration(longest)) },
                    None => "none",
                }
            }
            td.text.errors {
                @for (place, (column, value)) in health.last_values.iter().take(SHOWN_VALUES).enumerate() {
                    @if place > 0 { ", " }
                    bdi { (column) } "\u{a0}" (short(*value, 6))
                }
                @if health.last_values.len() > SHOWN_VALUES { ", …" }
            }
        }
    }
}

fn faults(health: &Health, usual_end: f64) -> Vec<String> {
    let (range, mut faults) = (health.range(), Vec::new());
    if usual_end - range.end > LEAST_SILENCE.max(SILENT_GAPS * health.longest_pause) {
        faults.push(format!("stopped {} before the others", duration(usual_end - range.end)));
    }
    for (columns, state) in [(&health.empty, "has had no value"), (&health.stuck, "has not changed")] {
        if let Some((column, since)) = columns.first() {
            let others = columns.len() as u64 - 1;
            let others =
                if others > 0 { format!(", like {}", count(others, "other column")) } else { String::new() };
            faults.push(format!("{column} {state} for {}{others}", duration(range.end - since)));
        }
    }
    let missing = health.gaps().sum::<f64>() / (range.end - range.start);
    if missing > MISSING_SHARE {
        faults.push(format!("gaps take {} of its time", percent(missing)));
    }
    faults
}

fn timeline(health: &Health, span: Span) -> Markup {
    let mut is_covered = [false; BINS];
    for stretch in &health.stretches {
        is_covered[span.bin(stretch.start, BINS)..=span.bin(stretch.end, BINS)].fill(true);
    }
    let (mut path, mut left) = (String::new(), 0);
    for run in is_covered.chunk_by(|a, b| a == b) {
        path.extend(run[0].then(|| format!("M{left} 0h{0}v12h-{0}z", run.len())));
        left += run.len();
    }
    html! { svg.cover viewBox={ "0 0 " (BINS) " 12" } role="img" aria-label="When it had readings" { path d=(path) {} } }
}

fn date(seconds: f64) -> String {
    Timestamp::from_second(seconds.floor() as i64)
        .map_or("?".into(), |time| time.strftime("%F %T").to_string())
}

fn duration(seconds: f64) -> String {
    let units = [(86_400.0, "d"), (3600.0, "h"), (60.0, "min"), (1.0, "s")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1e-3, "ms"));
    format!("{}\u{a0}{unit}", short(seconds / size, 3))
}
