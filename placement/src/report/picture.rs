//! A placement as an SVG picture of its graph.

use unicode_width::UnicodeWidthStr;

use super::layout::{Point, arrange};
use super::text::amount;
use super::{PlacedTask, Placement};
use crate::{Resource, TaskKind, Tier};

const MARGIN: f64 = 16.0;
const BOX_HEIGHT: f64 = 38.0;
const ROW_HEIGHT: f64 = 72.0;
const LEGEND_HEIGHT: f64 = 20.0;
/// Generous for a letter of 13 pixels, since the reader's font is not known.
const LETTER: f64 = 8.2;
/// Warm colours for the edge, and cool ones for the cloud.
const EDGE: [&str; 6] = ["#fdd49e", "#fff3a8", "#f9b4ab", "#e3c9a5", "#fbc8e4", "#f5b461"];
const CLOUD: [&str; 6] = ["#b9dcf5", "#bfe8cf", "#d4cbf2", "#a3e0e0", "#d9dee3", "#8fbce8"];

impl Placement {
    /// The graph with a colour for each device, or set of devices, that runs tasks. Flows over links are dashed.
    pub fn svg(&self) -> String {
        let mut homes: Vec<(&PlacedTask, &str)> = Vec::new();
        for task in &self.tasks {
            if !homes.iter().any(|(known, _)| known.runs_on == task.runs_on) {
                let colours = if task.tier == Tier::Edge { EDGE } else { CLOUD };
                let before = homes.iter().filter(|(known, _)| known.tier == task.tier).count();
                homes.push((task, colours[before % colours.len()]));
            }
        }
        let number = |name: &str| self.tasks.iter().position(|task| task.name == name).unwrap_or(0);
        let ends: Vec<_> = self.flows.iter().map(|flow| (number(&flow.from), number(&flow.to))).collect();
        let width_of = |task: &PlacedTask| {
            (task.name.width().max(caption(task).width()) as f64 * LETTER + 24.0).max(96.0)
        };
        let widths: Vec<f64> = self.tasks.iter().map(width_of).collect();
        let layout = arrange(&widths, &ends);
        let top = |(row, middle): Point| (MARGIN + middle, MARGIN + row as f64 * ROW_HEIGHT);

        let (mut shapes, mut labels, mut width) = (Vec::new(), Vec::new(), layout.width);
        for (flow, points) in self.flows.iter().zip(&layout.flows) {
            let points: Vec<_> = points.iter().copied().map(top).collect();
            let rate = amount(Resource::Bandwidth, flow.bytes_per_second);
            let dashes = if flow.links.is_empty() { "" } else { r#" stroke-dasharray="5 3""# };
            shapes.push(format!(r##"<path d="{}" fill="none" stroke="#555"{dashes}/>"##, curve(&points)));
            let (x, y) = points[points.len() - 1];
            shapes.push(format!(r##"<path d="M{x:.1} {y:.1} l-4 -7 h8 z" fill="#555"/>"##));
            if !flow.links.is_empty() {
                let (x, y) =
                    ((points[0].0 + points[1].0) / 2.0, points[1].1 - (ROW_HEIGHT - BOX_HEIGHT) / 2.0 + 1.0);
                let style = r#"font-size="11" text-anchor="start" stroke="white" stroke-width="4" paint-order="stroke""#;
                labels.push(text(x + 7.0, y, style, &rate));
                width = width.max(x + rate.len() as f64 * LETTER - MARGIN);
            }
        }
        for ((task, &point), width) in self.tasks.iter().zip(&layout.tasks).zip(widths) {
            let (x, y) = top(point);
            let colour =
                homes.iter().find(|(known, _)| known.runs_on == task.runs_on).map_or("", |home| home.1);
            let radius = if task.kind == TaskKind::Operator { 4.0 } else { BOX_HEIGHT / 2.0 };
            shapes.push(rectangle([x - width / 2.0, y, width, BOX_HEIGHT], radius, colour));
            labels.push(text(x, y + 16.0, r#"font-size="13""#, &task.name));
            labels.push(text(x, y + 30.0, r##"font-size="11" fill="#444""##, &caption(task)));
        }

        let mut y = MARGIN + layout.rows as f64 * ROW_HEIGHT - LEGEND_HEIGHT / 2.0;
        for (task, colour) in homes {
            let entry = format!("{} ({})", task.runs_on, task.tier.name());
            shapes.push(rectangle([MARGIN, y, 14.0, 14.0], 3.0, colour));
            labels.push(text(MARGIN + 20.0, y + 11.0, r#"font-size="12" text-anchor="start""#, &entry));
            (width, y) = (width.max(20.0 + entry.width() as f64 * LETTER), y + LEGEND_HEIGHT);
        }
        let (width, height) = ((width + 2.0 * MARGIN).ceil(), y + MARGIN / 2.0);
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" text-anchor=\"middle\" fill=\"#111\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n{}\n</svg>\n",
            shapes.join("\n"),
            labels.join("\n")
        )
    }
}

fn caption(task: &PlacedTask) -> String {
    if task.copies == 1 { task.runs_on.clone() } else { format!("{} on {}", task.copies, task.runs_on) }
}

/// From the bottom of the first point's box to the top of the last's, and straight through the rows between.
fn curve(points: &[(f64, f64)]) -> String {
    let bends = points.windows(2).map(|pair| {
        let ((from, above), (to, below)) = (pair[0], pair[1]);
        let (start, half) = (above + BOX_HEIGHT, (above + BOX_HEIGHT + below - 7.0) / 2.0);
        format!("{from:.1} {start:.1} C{from:.1} {half:.1} {to:.1} {half:.1} {to:.1} {:.1}", below - 7.0)
    });
    format!("M{}", bends.collect::<Vec<_>>().join(" L"))
}

fn rectangle([x, y, width, height]: [f64; 4], radius: f64, colour: &str) -> String {
    let size = format!(r#"width="{width:.1}" height="{height}" rx="{radius}""#);
    format!(r##"<rect x="{x:.1}" y="{y:.1}" {size} fill="{colour}" stroke="#555"/>"##)
}

fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    let escaped = words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!(r#"<text x="{x:.1}" y="{y:.1}" {style}>{escaped}</text>"#)
}
