//! Exact summaries: the count, sum, minimum and maximum of each period, from the values as written.
//!
//! What is stored is a table of partial summaries. A period has several rows if its values came in
//! several batches, and reading merges them.

mod period;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Decimal128Array, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::{Field, Schema, SchemaRef};
use jiff::tz::TimeZone;

pub use self::period::Period;
use self::period::Starts;
use crate::column_type::ColumnType;
use crate::rule::{Domain, Rule};
use crate::schema::{LABEL, OFFSET_OF, TIME, companion, field, is_measured, time_column};
use crate::table::time_zone;
use crate::{Bound, Error, Result};

/// The summary table's metadata gives the period under this key.
pub const PERIOD: &str = "ripplestream.period";
/// The column that marks the periods whose figures a correction had to take from values that a bound had moved.
pub const APPROXIMATE: &str = "approximate";
/// What is stored of each column. A float's sum is held to 106 bits, as the sum and what rounding left out.
const STORED: [&str; 5] = ["count", "sum", "rest", "min", "max"];

/// One column's values in one period. Integers use `whole`, and floats `sum` and `rest`.
#[derive(Clone, Copy, Default)]
struct Total {
    count: i64,
    whole: i128,
    sum: f64,
    rest: f64,
    /// The words of the least and the greatest.
    extremes: Option<(i64, i64)>,
}

impl Total {
    fn add(&mut self, domain: Domain, word: i64) {
        match domain {
            Domain::Integer { .. } => self.whole += i128::from(word),
            Domain::U64 => self.whole += i128::from(word as u64),
            _ => {
                // Knuth's two-sum finds exactly what each addition rounds away.
                let two_sum = |a: f64, b: f64| (a + b, (a - ((a + b) - ((a + b) - a))) + (b - ((a + b) - a)));
                let (sum, lost) = two_sum(self.sum, domain.number(word));
                (self.sum, self.rest) =
                    if sum.is_finite() { two_sum(sum, self.rest + lost) } else { (sum, 0.0) };
            }
        }
    }

    fn include(&mut self, domain: Domain, word: i64) {
        let (least, most) = self.extremes.unwrap_or((word, word));
        self.extremes = Some((
            if domain.is_less(word, least) { word } else { least },
            if domain.is_less(most, word) { word } else { most },
        ));
    }
}

fn sum_type(column_type: &ColumnType) -> ColumnType {
    match column_type.domain() {
        Domain::Integer { .. } => ColumnType::I64,
        Domain::U64 => ColumnType::U64,
        _ => ColumnType::F64,
    }
}

fn fits(column_type: &ColumnType, whole: i128) -> bool {
    if *column_type == ColumnType::U64 { u64::try_from(whole).is_ok() } else { i64::try_from(whole).is_ok() }
}

fn array(column_type: &ColumnType, words: impl Iterator<Item = Option<i64>>) -> Result<ArrayRef> {
    let (present, words): (Vec<bool>, Vec<i64>) =
        words.map(|word| (word.is_some(), word.unwrap_or(0))).unzip();
    column_type.array(words.into(), Some(NullBuffer::from(present)).filter(|nulls| nulls.null_count() > 0))
}

fn optional_words(
    column_type: &ColumnType,
    array: &ArrayRef,
) -> Result<impl Iterator<Item = Option<i64>> + use<>> {
    let nulls = array.logical_nulls();
    Ok(column_type
        .words(array)?
        .into_iter()
        .enumerate()
        .map(move |(row, word)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(word)))
}

fn kind_of(field: &Field) -> Result<ColumnType> {
    ColumnType::of(field.name(), field.data_type())
}

/// Where a period starts, and the offset from UTC that its rows were written with, if that is kept.
type Start = (Option<i64>, Option<i64>);

/// One row for each period's start, with these figures of each column. The starts' offsets come last, if it `has_offsets`.
fn table(
    (start_type, starts, has_offsets): (&ColumnType, Vec<Start>, bool),
    period: Period,
    columns: Vec<(&str, ColumnType, Vec<Total>)>,
    figures: &[&str],
) -> Result<RecordBatch> {
    let (mut fields, mut arrays) =
        (vec![field("start", start_type, [])], vec![array(start_type, starts.iter().map(|start| start.0))?]);
    for (name, column_type, totals) in columns {
        let words = |column_type: &ColumnType, word: fn(&Total) -> Option<i64>| {
            array(column_type, totals.iter().map(word))
        };
        for &figure in figures {
            let values = match figure {
                "count" => words(&ColumnType::I64, |total| Some(total.count))?,
                "sum" if column_type.domain().is_float() => {
                    words(&ColumnType::F64, |total| Some(Domain::F64.word(total.sum)))?
                }
                "sum" if totals.iter().all(|total| fits(&column_type, total.whole)) => {
                    words(&sum_type(&column_type), |total| Some(total.whole as i64))?
                }
                "sum" => Arc::new(
                    Decimal128Array::from_iter_values(totals.iter().map(|total| total.whole))
                        .with_precision_and_scale(38, 0)?,
                ),
                "rest" => words(&ColumnType::F64, |total| Some(Domain::F64.word(total.rest)))?,
                "min" => words(&column_type, |total| Some(total.extremes?.0))?,
                _ => words(&column_type, |total| Some(total.extremes?.1))?,
            };
            fields.push(Field::new(format!("{name}_{figure}"), values.data_type().clone(), true));
            arrays.push(values);
        }
    }
    if has_offsets {
        fields.push(field("start (offset)", &ColumnType::I32, [(OFFSET_OF.into(), "start".into())]));
        arrays.push(array(&ColumnType::I32, starts.iter().map(|start| start.1))?);
    }
    let metadata = HashMap::from([(TIME.into(), "start".into()), (PERIOD.into(), period.to_string())]);
    Ok(RecordBatch::try_new(Arc::new(Schema::new_with_metadata(fields, metadata)), arrays)?)
}

/// A number for the period of each row, which is its start on the local clock. The first is row `first_row` of its stream.
pub fn periods_of_rows(rows: &RecordBatch, first_row: u64, period: Period) -> Result<Vec<Option<i64>>> {
    Ok(starts(rows, first_row, period)?.1.iter().map(local).collect())
}

/// The same number for each of some partial summaries.
pub fn periods_of_partials(partials: &RecordBatch) -> Result<Vec<Option<i64>>> {
    Ok(starts_of_partials(partials)?.iter().map(local).collect())
}

/// A day on which the clocks change has rows of two offsets, and one local start.
fn local((start, offset): &Start) -> Option<i64> {
    start.map(|start| start.saturating_add(offset.unwrap_or(0)))
}

fn starts_of_partials(partials: &RecordBatch) -> Result<Vec<Start>> {
    let schema = partials.schema_ref();
    let starts = optional_words(&kind_of(schema.field(0))?, partials.column(0))?;
    let own = companion(schema, OFFSET_OF, "start");
    let offsets = own.map(|own| optional_words(&ColumnType::I32, partials.column(own))).transpose()?;
    Ok(starts.zip(offsets.into_iter().flatten().chain(std::iter::repeat(None))).collect())
}

/// Summaries with the column [`APPROXIMATE`].
pub fn marked(summaries: &RecordBatch, is_approximate: BooleanArray) -> Result<RecordBatch> {
    let (schema, mut columns, _) = summaries.clone().into_parts();
    let mark = field(APPROXIMATE, &ColumnType::Boolean, [(LABEL.into(), String::new())]);
    let fields = Vec::from_iter(schema.fields().iter().cloned().chain([Arc::new(mark)]));
    columns.push(Arc::new(is_approximate));
    Ok(RecordBatch::try_new(Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone())), columns)?)
}

/// The type of the starts of some rows' periods, each row's start, and whether those have offsets.
fn starts(rows: &RecordBatch, first_row: u64, period: Period) -> Result<(ColumnType, Vec<Start>, bool)> {
    if let Period::Rows(_) = period {
        let start = |row| (period.start(row, &TimeZone::UTC), None);
        return Ok((ColumnType::I64, (first_row as i64..).take(rows.num_rows()).map(start).collect(), false));
    }
    let schema = rows.schema_ref();
    let advice =
        "a summary by time needs a time column; for a table without one, give a period such as 180rows";
    let time = time_column(schema).ok_or_else(|| Error::Usage(advice.into()))?;
    let column_type = kind_of(schema.field(time))?;
    let name = if let ColumnType::Timestamp(_, zone) = &column_type { zone.clone() } else { None };
    let zone = match name.as_deref().filter(|_| period.is_local()) {
        Some(name) => time_zone(name).ok_or_else(|| {
            Error::Usage(format!("the zone {name} is unknown here, so give the summary in hours"))
        })?,
        None => TimeZone::UTC,
    };
    let own = companion(schema, OFFSET_OF, schema.field(time).name()).filter(|_| period.is_local());
    let mut offsets =
        own.map(|own| optional_words(&kind_of(schema.field(own))?, rows.column(own))).transpose()?;
    let mut starts = Starts::new(period, zone);
    let start = |word: Option<i64>| {
        let offset = offsets.as_mut().and_then(Iterator::next).flatten();
        (word.and_then(|word| starts.of(column_type.instant(word)?.0, offset)), offset)
    };
    let starts = optional_words(&column_type, rows.column(time))?.map(start).collect();
    Ok((ColumnType::Timestamp(0, name), starts, own.is_some()))
}

/// The partial summaries of some rows, of which the first is row `first_row` of its stream.
///
/// Missing values, NaN, infinities and `sentinels` are left out. Rows without a time form a period of
/// their own, which has no start.
pub fn summarize(
    rows: &RecordBatch,
    first_row: u64,
    period: Period,
    sentinels: &[f64],
) -> Result<RecordBatch> {
    partials(rows, starts(rows, first_row, period)?, period, sentinels)
}

/// As [`summarize`], for rows whose periods have these [numbers](periods_of_rows), which take the place of the starts.
pub fn summarize_in(
    rows: &RecordBatch,
    periods: &[Option<i64>],
    period: Period,
    sentinels: &[f64],
) -> Result<RecordBatch> {
    let starts = periods.iter().map(|&number| (number, None)).collect();
    partials(rows, (ColumnType::I64, starts, false), period, sentinels)
}

fn partials(
    rows: &RecordBatch,
    (start_kind, starts, has_offsets): (ColumnType, Vec<Start>, bool),
    period: Period,
    sentinels: &[f64],
) -> Result<RecordBatch> {
    // Each row's partial summary. A new one starts with each period, and before any sum would overflow.
    let mut columns = Vec::new();
    for (field, array) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let column_type = kind_of(field)?;
        if column_type.is_number() && is_measured(field) {
            let rule = Rule::new(column_type.domain(), Bound::EXACT, sentinels);
            let words = optional_words(&column_type, array)?
                .map(|word| word.filter(|&word| rule.is_ordinary(rule.domain.number(word))));
            columns.push((
                field.name().as_str(),
                column_type,
                words.collect::<Vec<_>>(),
                Vec::<Total>::new(),
            ));
        }
    }
    let mut periods = Vec::new();
    for (row, start) in starts.into_iter().enumerate() {
        let would_overflow =
            |(_, column_type, words, totals): &(&str, ColumnType, Vec<Option<i64>>, Vec<Total>)| {
                let mut total = Total { whole: totals[totals.len() - 1].whole, ..Total::default() };
                words[row]
                    .filter(|_| !column_type.domain().is_float())
                    .inspect(|&word| total.add(column_type.domain(), word));
                !fits(column_type, total.whole)
            };
        if periods.last() != Some(&start) || columns.iter().any(would_overflow) {
            periods.push(start);
            columns.iter_mut().for_each(|(.., totals)| totals.push(Total::default()));
        }
        for (_, column_type, words, totals) in &mut columns {
            if let Some((word, total)) = words[row].zip(totals.last_mut()) {
                total.count += 1;
                total.add(column_type.domain(), word);
                total.include(column_type.domain(), word);
            }
        }
    }
    let columns =
        columns.into_iter().map(|(name, column_type, _, totals)| (name, column_type, totals)).collect();
    table((&start_kind, periods, has_offsets), period, columns, &STORED)
}

/// The period that a table of partial summaries was made for.
pub fn period_of(schema: &Schema) -> Result<Period> {
    schema
        .metadata()
        .get(PERIOD)
        .and_then(|text| text.parse().ok())
        .ok_or(Error::Corrupt("its summary has no period"))
}

/// Merges partial summaries into one row for each period, in order: `start`, then `COLUMN_count`,
/// `COLUMN_sum`, `COLUMN_min` and `COLUMN_max` for each numeric column.
pub fn merge(schema: &SchemaRef, partials: &[RecordBatch]) -> Result<RecordBatch> {
    let partials = arrow_select::concat::concat_batches(schema, partials)?;
    let start_kind = kind_of(schema.field(0))?;
    let starts = starts_of_partials(&partials)?;
    // A period starts where the first of its rows says.
    let mut periods = BTreeMap::<Option<i64>, Start>::new();
    for start in &starts {
        periods.entry(local(start)).or_insert(*start);
    }
    let (keys, periods): (Vec<Option<i64>>, Vec<Start>) = periods.into_iter().unzip();
    let places: Vec<usize> =
        starts.iter().map(|start| keys.partition_point(|key| *key < local(start))).collect();

    let figures =
        schema.fields().iter().zip(partials.columns()).skip(1).filter(|(field, _)| is_measured(field));
    let mut columns = Vec::new();
    for own in Vec::from_iter(figures).as_chunks::<{ STORED.len() }>().0 {
        let (column_type, mut totals) = (kind_of(own[3].0)?, vec![Total::default(); periods.len()]);
        let domain = column_type.domain();
        for (figure, (field, array)) in own.iter().enumerate() {
            let stored = kind_of(field)?;
            let stored_domain = stored.domain();
            for (&place, word) in places.iter().zip(optional_words(&stored, array)?) {
                let (Some(word), total) = (word, &mut totals[place]) else { continue };
                match figure {
                    0 => total.count += word,
                    1 | 2 => total.add(stored_domain, word),
                    _ => total.include(domain, word),
                }
            }
        }
        columns.push((own[0].0.name().strip_suffix("_count").unwrap_or_default(), column_type, totals));
    }
    let starts = (&start_kind, periods, companion(schema, OFFSET_OF, "start").is_some());
    let merged = table(starts, period_of(schema)?, columns, &["count", "sum", "min", "max"])?;
    let Some(marks) = partials.column_by_name(APPROXIMATE).and_then(|marks| marks.as_boolean_opt()) else {
        return Ok(merged);
    };
    let mut is_approximate = vec![false; merged.num_rows()];
    places.iter().zip(marks).for_each(|(&place, mark)| is_approximate[place] |= mark == Some(true));
    marked(&merged, is_approximate.into())
}

/// The names of the columns that a table of partial summaries has figures of.
pub fn summarised(schema: &Schema) -> impl Iterator<Item = &str> + Clone {
    let figures = schema.fields().iter().skip(1).filter(|field| is_measured(field));
    figures.step_by(STORED.len()).map(|field| field.name().strip_suffix("_count").unwrap_or_default())
}

/// The names that such a table has for one column's figures.
pub fn figures_of(column: &str) -> [String; STORED.len()] {
    STORED.map(|figure| format!("{column}_{figure}"))
}
