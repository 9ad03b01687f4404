//! One column's values, as stored and as written, reduced to what a chart can show.

use maud::{Markup, html};
use ripplestream_streams::report::{Chart, Point, Span, Unit, label, range_of};
use ripplestream_streams::text::short;
use ripplestream_streams::{Deviation, Total};

use crate::Bound;

const BINS: usize = 400;
/// The rows on each side of the worst error that its close-up shows.
const NEIGHBOURS: usize = 40;
/// A gap that is this many times the usual one breaks the line.
const GAP: usize = 8;

/// The least and greatest value in a bin.
type Extremes = Option<(f64, f64)>;

pub(super) struct Trace {
    pub column: String,
    /// The most that the commits say a value moved, in the blocks that hold this stream.
    worst: Option<f64>,
    total: Option<Total>,
    pub bounds: Vec<Bound>,
    span: Span,
    stored: Vec<Extremes>,
    original: Vec<Extremes>,
    /// Of all values and known originals, including those in rows without a time.
    range: Span,
    /// Of the values whose originals are known, which are some or all of the `values`.
    deviation: Deviation,
    values: u64,
    close_up: CloseUp,
}

/// The rows around the worst error.
#[derive(Default)]
struct CloseUp {
    place: f64,
    /// How many rows come before the worst.
    before: usize,
    stored: Vec<f64>,
    original: Vec<f64>,
}

impl Trace {
    pub fn new(column: String, worst: Option<f64>, total: Option<Total>, span: Span) -> Self {
        let (stored, original, close_up) = (vec![None; BINS], vec![None; BINS], CloseUp::default());
        let (bounds, deviation) = (Vec::new(), Deviation::default());
        let range = range_of([].into_iter());
        Self { column, worst, total, bounds, span, stored, original, range, deviation, values: 0, close_up }
    }

    /// Takes consecutive rows: their places, their stored values and, if known, how far each has moved.
    pub fn add(&mut self, places: &[f64], stored: &[f64], changes: Option<&[f64]>) {
        let bin = |row: usize| Some(places[row]).filter(|it| !it.is_nan()).map(|it| self.span.bin(it, BINS));
        let include = |bin: &mut Extremes, value: f64| {
            *bin = Some(bin.map_or((value, value), |(low, high)| (low.min(value), high.max(value))));
        };
        for (row, &value) in stored.iter().enumerate().filter(|(_, value)| !value.is_nan()) {
            self.values += 1;
            let written = changes.map_or(value, |changes| value - changes[row]);
            self.range.from = self.range.from.min(value).min(written);
            self.range.to = self.range.to.max(value).max(written);
            let Some(bin) = bin(row) else { continue };
            include(&mut self.stored[bin], value);
            if changes.is_some() {
                include(&mut self.original[bin], written);
            }
        }
        let Some(changes) = changes else { return };
        let worst_before = self.deviation.worst;
        self.deviation.add_changes(changes);

        // Small commits bring the rows after the worst a few at a time.
        let wanted = (self.close_up.before + 1 + NEIGHBOURS).saturating_sub(self.close_up.stored.len());
        let mut rows = 0..wanted.min(stored.len());
        if let Some(row) =
            changes.iter().position(|it| it.abs() == self.deviation.worst && it.abs() > worst_before)
        {
            rows = row.saturating_sub(NEIGHBOURS)..stored.len().min(row + 1 + NEIGHBOURS);
            self.close_up = CloseUp { place: places[row], before: row - rows.start, ..CloseUp::default() };
        }
        self.close_up.stored.extend(&stored[rows.clone()]);
        self.close_up.original.extend(rows.map(|row| stored[row] - changes[row]));
    }

    /// The one value that the column has, or nothing for a column without any. It is `None` if it is worth a chart.
    pub fn constant(&self) -> Option<String> {
        let Span { from, to, .. } = self.range;
        match self.worst.filter(|_| self.deviation.count < self.values) {
            _ if from > to => Some("has no numbers".into()),
            _ if from < to => None,
            Some(most) => Some(format!(
                "is always stored as {from}, which is off by at most {}{}",
                short(most, 4),
                self.total_moved()
            )),
            None => Some(format!("is always {from}")),
        }
    }

    pub fn figure(&self) -> Markup {
        let has_originals = self.deviation.worst > 0.0;
        let chart = Chart::new((if has_originals { 660 } else { 960 }, 170), self.span, self.range, "");
        let gap = self.longest_usual_gap();
        let lines = html! {
            @if has_originals { (chart.line(self.points(&self.original, gap), "original")) }
            (chart.line(self.points(&self.stored, gap), "stored"))
        };
        html! {
            figure.trace {
                figcaption { b { bdi { (self.column) } } " " (self.caption()) (self.total_moved()) }
                div.paired[has_originals] {
                    (chart.draw(&self.column, lines))
                    @if has_originals { (self.close_up()) }
                }
            }
        }
    }

    fn caption(&self) -> String {
        let bounds: Vec<String> = self.bounds.iter().map(Bound::to_string).collect();
        let bounds = match &bounds[..] {
            [first, _, _, .., last] => format!("Within bounds such as {first} and {last}"),
            _ => format!("Within {}", bounds.join(" or ")),
        };
        let Deviation { worst, mean, bias, count, .. } = self.deviation;
        let measured =
            format!("worst error {}, mean {}, bias {}", short(worst, 3), short(mean, 2), short(bias, 2));
        match self.worst {
            None => "Exact".into(),
            Some(_) if count == self.values => format!("{bounds}: {measured}"),
            Some(_) if worst > 0.0 => {
                let share = short((100.0 * count as f64 / self.values as f64).min(99.0), 2);
                format!("{bounds}. In the {share}% whose originals are here: {measured}")
            }
            Some(most) => format!("{bounds}: no value moved by more than {}", short(most, 4)),
        }
    }

    fn total_moved(&self) -> String {
        match self.total {
            Some(total) if total.shared => {
                format!(". With the streams that share its blocks, the total moved by {}", total.describe())
            }
            Some(total) => format!(". The total moved by {} ({})", short(total.moved, 3), total.describe()),
            None => String::new(),
        }
    }

    fn close_up(&self) -> Markup {
        let CloseUp { place, before, stored, original } = &self.close_up;
        let rows = Span::numbers(-(*before as f64), (stored.len() - before - 1) as f64);
        let chart = Chart::new((300, 170), rows, range_of(stored.iter().chain(original).copied()), "");
        let line = |values: &[f64], class| {
            let point = |(row, value): (usize, &f64)| {
                (!value.is_nan()).then(|| (rows.share(rows.from + row as f64), *value))
            };
            chart.line(values.iter().enumerate().map(point), class)
        };
        let at = match self.span.unit {
            _ if place.is_nan() => String::new(),
            Unit::Number => format!(", in row {place}"),
            unit => format!(", at {}", label(unit, *place, 1.0)),
        };
        html! {
            div {
                (chart.draw("The rows around the worst error", html! {
                    (chart.mark(0.0, "")) (line(original, "original")) (line(stored, "stored"))
                }))
                p.under { "The worst error" (at) }
            }
        }
    }

    /// In bins.
    fn longest_usual_gap(&self) -> usize {
        let filled: Vec<usize> = (0..BINS).filter(|&bin| self.stored[bin].is_some()).collect();
        let mut gaps: Vec<usize> = filled.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort_unstable();
        GAP * gaps.get(gaps.len() / 2).copied().unwrap_or(1)
    }

    /// A line through the extremes of each bin. It breaks at a long gap, and where only `stored` has values.
    fn points(&self, bins: &[Extremes], gap: usize) -> Vec<Point> {
        let (mut points, mut last) = (Vec::<Point>::new(), 0);
        for bin in (0..BINS).filter(|&bin| self.stored[bin].is_some()) {
            if bin - std::mem::replace(&mut last, bin) > gap || bins[bin].is_none() {
                points.push(None);
            }
            let Some((low, high)) = bins[bin] else { continue };
            let is_from_above =
                points.last().copied().flatten().is_some_and(|(_, last)| last > low.midpoint(high));
            let values = if is_from_above { [high, low] } else { [low, high] };
            points.extend(values.map(|value| Some(((bin as f64 + 0.5) / BINS as f64, value))));
        }
        points
    }
}
