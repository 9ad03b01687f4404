//! A series in detail: its columns over their originals, and its most reused streamlets.

mod health;
mod trace;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, TimeUnit};
use maud::{Markup, html};
use ripplestream_errors::Result;
use ripplestream_store::{Chain, Observer, RecordId, StreamId};
use ripplestream_streams::report::{BINS, Chart, Section, Span, Unit, thumbnail};
use ripplestream_streams::text::count;
use ripplestream_timeseries::block::Representative;
use ripplestream_timeseries::schema::time_column;

pub(crate) use self::health::health;
use self::trace::Trace;
use crate::changes::{changes, numbers};
use crate::inspect::{Inspector, Piece};
use crate::{Selection, measured_columns, read_stream};

/// The most columns and streamlets that are drawn of a stream.
const COLUMNS: usize = 8;
const STREAMLETS: usize = 4;

/// What is gathered of a stream.
struct Detail {
    span: Span,
    has_zone: bool,
    /// The offset of the next row.
    next: f64,
    traces: Vec<Trace>,
    other_columns: usize,
    has_exact_layer: bool,
    lacks_originals: bool,
    /// How often each representative is linked to, and one block that does so.
    uses: HashMap<Representative, (u64, RecordId)>,
    /// How many links start in each stretch.
    links: Vec<f64>,
    rows: u64,
    timeless_rows: u64,
    /// In how many rows one column repeats another.
    repeats: BTreeMap<(String, String), u64>,
}

/// The details of some series of a chain.
pub(crate) fn describe(chain: &Chain, sections: &[&Section], observer: &dyn Observer) -> Result<Vec<Markup>> {
    let mut details: HashMap<StreamId, Detail> = sections
        .iter()
        .map(|section| Ok((section.stream.id(), Detail::new(section)?)))
        .collect::<Result<_>>()?;
    let mut inspector = Inspector::new(chain, sections.iter().map(|section| &section.stream))?;
    let wanted = BTreeSet::from_iter(details.keys().copied());
    for commit in chain.commits_after(0).take_while(|_| !wanted.is_empty()) {
        inspector.visit(
            &*commit?,
            |stream| wanted.contains(&stream),
            |stream, piece| {
                observer.step(piece.stored.num_rows() as u64)?;
                details.get_mut(&stream).map_or(Ok(()), |detail| detail.add(piece))
            },
        )?;
    }
    let in_order = sections.iter().filter_map(|section| details.remove(&section.stream.id()));
    in_order.map(|detail| detail.render(&mut inspector)).collect()
}

impl Detail {
    fn new(Section { stream, figures, pruned, span }: &Section) -> Result<Self> {
        let nothing = stream.since(Some(stream.items()))?.1;
        let schema = read_stream(nothing, &Selection::default())?.schema();
        let trace = |column: usize| {
            let name = schema.field(column).name();
            (name, figures.worst_error.get(name).copied())
        };
        let mut columns: Vec<_> = measured_columns(&schema)?.into_iter().map(trace).collect();
        columns.sort_by_key(|(_, worst)| worst.is_none());
        let time = time_column(&schema).map(|time| schema.field(time).data_type());
        Ok(Self {
            span: *span,
            has_zone: matches!(time, Some(DataType::Timestamp(_, Some(_)))),
            next: *pruned as f64,
            other_columns: columns.len().saturating_sub(COLUMNS),
            traces: (columns.into_iter().take(COLUMNS))
                .map(|(name, worst)| {
                    Trace::new(name.clone(), worst, figures.totals.get(name).copied(), *span)
                })
                .collect(),
            has_exact_layer: figures.bytes_exact > 0,
            lacks_originals: false,
            uses: HashMap::new(),
            links: vec![0.0; BINS],
            rows: 0,
            timeless_rows: 0,
            repeats: BTreeMap::new(),
        })
    }

    fn add(&mut self, Piece { block, layout, stored, original, links, repeats }: Piece) -> Result<()> {
        let places: Vec<f64> = match self.span.unit {
            Unit::Number => (0..stored.num_rows()).map(|row| self.next + row as f64).collect(),
            _ => seconds(&stored)?,
        };
        self.next += stored.num_rows() as f64;
        self.rows += places.len() as u64;
        self.timeless_rows += places.iter().filter(|place| place.is_nan()).count() as u64;
        self.lacks_originals |= original.is_none();
        let missing = layout.sentinels();
        for trace in &mut self.traces {
            let Some(column) = stored.column_by_name(&trace.column) else { continue };
            let bound = layout.bounds().find(|(name, _)| *name == trace.column).map(|(_, bound)| bound);
            trace.bounds.extend(bound.filter(|bound| !trace.bounds.contains(bound)));
            let written = original.as_ref().and_then(|rows| rows.column_by_name(&trace.column));
            let written = written.or(Some(column).filter(|_| bound.is_none()));
            let changes = written.map(|written| changes(written, column, &missing)).transpose()?;
            trace.add(&places, &numbers(column, &missing)?, changes.as_deref());
        }
        for (row, kept) in links {
            self.uses.entry(kept).or_insert((0, block)).0 += 1;
            self.links[self.span.bin(places[row], BINS)] += f64::from(!places[row].is_nan());
        }
        // Two columns that are absent from a block are stored as one, too.
        let has_values =
            |name: &str| stored.column_by_name(name).is_some_and(|it| it.logical_null_count() < it.len());
        for pair in repeats.iter().filter(|(column, _)| has_values(column)) {
            *self.repeats.entry(pair.clone()).or_default() += places.len() as u64;
        }
        Ok(())
    }

    fn render(self, inspector: &mut Inspector) -> Result<Markup> {
        let mut uses = Vec::from_iter(self.uses);
        uses.sort_by_key(|&(kept, (uses, _))| (Reverse(uses), kept));
        let mut reused = Vec::new();
        for (kept, (uses, user)) in uses.into_iter().take(STREAMLETS) {
            let (column, values) = inspector.streamlet(user, kept)?;
            let caption = html! { bdi { (column) } ": stands in for " (count(uses, "other")) };
            reused.push(thumbnail("A representative streamlet", &values, caption));
        }
        let most = self.links.iter().copied().fold(0.0, f64::max);
        let chart = Chart::new((960, 110), self.span, Span::numbers(0.0, (1.2 * most).max(4.0)), "");
        Ok(html! {
            @if self.has_exact_layer {
                p { span.key.stored { "Stored" } " values are drawn over the " span.key.original { "originals" } "." }
            }
            @if most > 0.0 {
                figure {
                    figcaption { b { "Links" } " How many streamlets in each stretch copy an earlier one" }
                    (chart.draw("Links over time", chart.bars(&Vec::from_iter(self.links.into_iter().map(Some)), "replaced")))
                }
            }
            @for trace in self.traces.iter().filter(|trace| trace.constant().is_none()) { (trace.figure()) }
            p.remarks {
                @for trace in &self.traces {
                    @if let Some(remark) = trace.constant() { code { (trace.column) } " " (remark) ". " }
                }
                @if self.other_columns > 0 { "Not drawn: " (count(self.other_columns as u64, "more numeric column")) ". " }
                @if self.timeless_rows > 0 { "Not drawn: " (count(self.timeless_rows, "row")) " without a time. " }
                @if self.has_zone { "Times are in UTC. " }
                @if self.lacks_originals { "Originals are drawn only where this copy has the exact layer. " }
            }
            h4 { "Most reused streamlets" }
            div.gallery { @for figure in &reused { (figure) } }
            p.remarks {
                @if reused.is_empty() { "No streamlet is a link to another. " }
                @for ((column, other), rows) in self.repeats.iter().take(COLUMNS) {
                    code { (column) } " repeats " code { (other) }
                    @if *rows < self.rows { " in " (count(*rows, "row")) }
                    ", and is stored as a link to it. "
                }
            }
        })
    }
}

/// Each row's seconds since 1970, or NaN.
fn seconds(rows: &RecordBatch) -> Result<Vec<f64>> {
    let time = time_column(rows.schema_ref()).map(|time| rows.column(time));
    time.map_or_else(|| Ok(vec![f64::NAN; rows.num_rows()]), seconds_in)
}

fn seconds_in(time: &ArrayRef) -> Result<Vec<f64>> {
    let tick = match time.data_type() {
        DataType::Timestamp(TimeUnit::Second, _) => 1.0,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 1e-3,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1e-6,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1e-9,
        _ => 86_400.0,
    };
    let ticks = numbers(&arrow_cast::cast(time, &DataType::Int64)?, &[])?;
    Ok(ticks.into_iter().map(|ticks| ticks * tick).collect())
}
