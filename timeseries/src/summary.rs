//! Exact summaries: the count, sum, minimum and maximum of each period, from the values as written.
//!
//! What is stored is a table of partial summaries. A period has several rows if its values came in
//! several batches, and reading merges them.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Decimal128Array, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::{Field, Schema, SchemaRef};

use crate::column_type::ColumnType;
use crate::rule::{Domain, Rule};
use crate::schema::{TIME, field, is_measured, time_column};
use crate::{Bound, Error, Result};

/// The summary table's metadata gives the period under this key.
pub const PERIOD: &str = "ripplestream.period";
/// What is stored of each column. A float's sum is held to 106 bits, as the sum and what rounding left out.
const STORED: [&str; 5] = ["count", "sum", "rest", "min", "max"];

/// The stretch that one summary covers. It parses from `90s`, `15m`, `1h`, `1d`, `1w` or `180rows`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Period {
    /// Periods start at multiples of this since 1970: in UTC for times with a zone, else by the clock.
    Seconds(u32),
    /// Periods start at multiples of this since the stream's first row.
    Rows(u32),
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let times = |size: u32| count.parse::<u32>().ok()?.checked_mul(size).filter(|&total| total > 0);
        let period = match unit.trim().to_ascii_lowercase().as_str() {
            "s" => times(1).map(Self::Seconds),
            "m" | "min" if unit != "M" => times(60).map(Self::Seconds),
            "h" => times(3600).map(Self::Seconds),
            "d" => times(86_400).map(Self::Seconds),
            "w" => times(7 * 86_400).map(Self::Seconds),
            "rows" => times(1).map(Self::Rows),
            _ => None,
        };
        period.ok_or_else(|| {
            Error::Usage(format!("{text:?} is not a period; write one as 90s, 15m, 1h, 1d, 1w or 180rows"))
        })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seconds(seconds) => write!(f, "{seconds}s"),
            Self::Rows(rows) => write!(f, "{rows}rows"),
        }
    }
}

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
        let is_less = |a: i64, b: i64| match domain {
            Domain::Integer { .. } => a < b,
            Domain::U64 => (a as u64) < b as u64,
            _ => domain.number(a) < domain.number(b),
        };
        let (least, most) = self.extremes.unwrap_or((word, word));
        self.extremes = Some((
            if is_less(word, least) { word } else { least },
            if is_less(most, word) { word } else { most },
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
    column_type.array(words, Some(NullBuffer::from(present)).filter(|nulls| nulls.null_count() > 0))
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

/// One row for each period's start, with these figures of each column.
fn table(
    start: (&ColumnType, Vec<Option<i64>>),
    period: Period,
    columns: Vec<(&str, ColumnType, Vec<Total>)>,
    figures: &[&str],
) -> Result<RecordBatch> {
    let (mut fields, mut arrays) =
        (vec![field("start", start.0, [])], vec![array(start.0, start.1.into_iter())?]);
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
    let metadata = HashMap::from([(TIME.into(), "start".into()), (PERIOD.into(), period.to_string())]);
    Ok(RecordBatch::try_new(Arc::new(Schema::new_with_metadata(fields, metadata)), arrays)?)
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
    let (start_kind, starts): (ColumnType, Vec<Option<i64>>) = match (period, time_column(rows.schema_ref()))
    {
        (Period::Rows(size), _) => (
            ColumnType::I64,
            (first_row as i64..).take(rows.num_rows()).map(|row| Some(row - row % i64::from(size))).collect(),
        ),
        (Period::Seconds(size), Some(time)) => {
            let column_type = kind_of(rows.schema_ref().field(time))?;
            let start = |word: Option<i64>| {
                column_type
                    .instant(word?)
                    .map(|(seconds, _)| seconds.saturating_sub(seconds.rem_euclid(size.into())))
            };
            let zone = if let ColumnType::Timestamp(_, zone) = &column_type { zone.clone() } else { None };
            (
                ColumnType::Timestamp(0, zone),
                optional_words(&column_type, rows.column(time))?.map(start).collect(),
            )
        }
        _ => return Err(Error::Usage(
            "a summary by time needs a time column; for a table without one, give a period such as 180rows"
                .into(),
        )),
    };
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
    table((&start_kind, periods), period, columns, &STORED)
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
    let starts: Vec<Option<i64>> = optional_words(&start_kind, partials.column(0))?.collect();
    let mut places: BTreeMap<Option<i64>, usize> = starts.iter().map(|&start| (start, 0)).collect();
    places.values_mut().zip(0..).for_each(|(place, index)| *place = index);

    let mut columns = Vec::new();
    for (fields, arrays) in schema.fields()[1..]
        .chunks_exact(STORED.len())
        .zip(partials.columns()[1..].chunks_exact(STORED.len()))
    {
        let (column_type, mut totals) = (kind_of(&fields[3])?, vec![Total::default(); places.len()]);
        for (figure, (field, array)) in STORED.into_iter().zip(fields.iter().zip(arrays)) {
            let stored = kind_of(field)?;
            for (start, word) in starts.iter().zip(optional_words(&stored, array)?) {
                let (Some(word), total) = (word, &mut totals[places[start]]) else { continue };
                match figure {
                    "count" => total.count += word,
                    "sum" | "rest" => total.add(stored.domain(), word),
                    _ => total.include(column_type.domain(), word),
                }
            }
        }
        columns.push((fields[0].name().strip_suffix("_count").unwrap_or_default(), column_type, totals));
    }
    table(
        (&start_kind, places.into_keys().collect()),
        period_of(schema)?,
        columns,
        &["count", "sum", "min", "max"],
    )
}
