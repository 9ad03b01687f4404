//! Charts as inline SVG. The style sheet gives them their colours.

use std::fmt::Write;

use maud::{Markup, html};

use super::span::{Span, Unit, range_of};
use super::ticks::ticks;

/// The room for labels, in pixels.
const LEFT: f64 = 66.0;
const BELOW: f64 = 22.0;
const MARGIN: f64 = 8.0;

/// Axes, and the way from a share of the width and a value to a point between them.
pub struct Chart {
    size: (u32, u32),
    x: Span,
    y: Span,
    suffix: &'static str,
}

/// A point of a line: a share of the width, and a value. `None` lifts the pen.
pub type Point = Option<(f64, f64)>;

impl Chart {
    /// `suffix` follows each value on the axis.
    pub fn new(size: (u32, u32), x: Span, y: Span, suffix: &'static str) -> Self {
        Self { size, x, y, suffix }
    }

    fn left(&self, share: f64) -> f64 {
        tenths(LEFT + share * (f64::from(self.size.0) - LEFT - MARGIN))
    }

    fn top(&self, value: f64) -> f64 {
        tenths(MARGIN + (1.0 - self.y.share(value)) * (f64::from(self.size.1) - MARGIN - BELOW))
    }

    /// A line through some points, with this class of the style sheet.
    pub fn line(&self, points: impl IntoIterator<Item = Point>, class: &str) -> Markup {
        let (mut path, mut last) = (String::new(), None);
        for point in points {
            let point = point.map(|(share, value)| (self.left(share), self.top(value)));
            let _ = match (last, point) {
                // A stroke of no length shows a point that has no neighbour.
                (None, Some((x, y))) => write!(path, "M{x} {y}h0L{x} {y}"),
                (Some(_), Some((x, y))) if last != point => write!(path, " {x} {y}"),
                _ => Ok(()),
            };
            last = point;
        }
        html! { path.line.(class) d=(path) {} }
    }

    /// Bars of equal width from the foot of the chart.
    pub fn bars(&self, heights: &[Option<f64>], class: &str) -> Markup {
        let (mut path, mut start, foot) = (String::new(), 0, self.top(self.y.from));
        for equal in heights.chunk_by(|a, b| a.map(|it| self.top(it)) == b.map(|it| self.top(it))) {
            let [from, to] =
                [start, start + equal.len()].map(|bar| self.left(bar as f64 / heights.len() as f64));
            if let Some(height) = equal[0] {
                let _ = write!(path, "M{from} {foot}V{}H{to}V{foot}z", self.top(height));
            }
            start += equal.len();
        }
        html! { path.bars.(class) d=(path) {} }
    }

    /// An upright line at a place, with a label at its top.
    pub fn mark(&self, place: f64, label: &str) -> Markup {
        let x = self.left(self.x.share(place));
        html! {
            line.mark x1=(x) x2=(x) y1=(MARGIN) y2=(self.top(self.y.from)) {}
            text.mark x=(x + 3.0) y=(2.0 * MARGIN + 2.0) { (label) }
        }
    }

    /// The axes, with what has been drawn on them.
    pub fn draw(&self, title: &str, drawn: Markup) -> Markup {
        let (width, height) = self.size;
        let across = ticks(self.x, width / if self.x.unit == Unit::Date { 130 } else { 100 });
        let last_label = f64::from(width) - if self.x.unit == Unit::Date { 45.0 } else { 0.0 };
        html! {
            svg.chart viewBox={ "0 0 " (width) " " (height) } role="img" aria-label=(title) {
                @for (value, label) in ticks(self.y, height / 36) {
                    @let y = self.top(value);
                    line.grid x1=(LEFT) x2=(self.left(1.0)) y1=(y) y2=(y) {}
                    text x=(LEFT - 6.0) y=(y + 4.0) text-anchor="end" { (label) (self.suffix) }
                }
                @for (place, label) in across {
                    @let x = self.left(self.x.share(place));
                    line.grid x1=(x) x2=(x) y1=(MARGIN) y2=(f64::from(height) - BELOW + 4.0) {}
                    @if x <= last_label { text x=(x) y=(height - 5) text-anchor="middle" { (label) } }
                }
                (drawn)
            }
        }
    }
}

/// A small figure of a representative's values, for a gallery.
pub fn thumbnail(title: &str, values: &[f64], caption: Markup) -> Markup {
    let places = Span::numbers(0.0, values.len() as f64 - 1.0);
    let range = range_of(values.iter().copied().filter(|value| value.is_finite()));
    let chart = Chart::new((240, 130), places, range, "");
    let point =
        |(place, value): (usize, &f64)| value.is_finite().then(|| (places.share(place as f64), *value));
    html! {
        figure {
            (chart.draw(title, chart.line(values.iter().enumerate().map(point), "stored")))
            p.under { (caption) }
        }
    }
}

fn tenths(number: f64) -> f64 {
    (number * 10.0).round() / 10.0
}

/// Bars without axes, for a cell of a table.
pub fn sparkline(heights: &[Option<f64>]) -> Markup {
    const HEIGHT: f64 = 20.0;
    let highest = heights.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
    let tops: Vec<f64> =
        heights.iter().map(|it| (HEIGHT * (1.0 - it.unwrap_or(0.0) / highest)).round()).collect();
    let steps: String =
        tops.chunk_by(|a, b| a == b).map(|equal| format!("V{}h{}", equal[0], equal.len())).collect();
    html! {
        svg.spark viewBox={ "0 0 " (heights.len()) " " (HEIGHT) } preserveAspectRatio="none" aria-hidden="true" {
            path.bars.saving d={ "M0 " (HEIGHT) (steps) "V" (HEIGHT) "z" } {}
        }
    }
}
