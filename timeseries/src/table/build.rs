//! The second pass over a text table: its cells as typed columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_buffer::NullBufferBuilder;
use arrow_schema::{Field, Schema, SchemaRef};
use ripplestream_cells::{
    Clock, DateOrder, Day, Numeral, Stamp, Zone, boolean, is_missing, non_finite, plain_integer, split_unit,
    unescaped,
};

use super::recipe::{Parse, Reading, Recipe};
use super::records::at_line;
use super::rows::Rows;
use super::timeline::TimeReading;
use crate::column_type::ColumnType;
use crate::rule::Value;
use crate::schema::{DATE_ORDER, OFFSET_OF, TEXT_OF, TIME, UNIT, field};
use crate::{Error, Result};

const BATCH_CELLS: usize = 1 << 18;
const BATCH_BYTES: u64 = 8 << 20;

impl Recipe {
    pub fn schema(&self) -> SchemaRef {
        let fields: Vec<Field> = self.readings.iter().flat_map(Reading::fields).collect();
        let order =
            self.date_order.map(|order| (DATE_ORDER.into(), ["dmy", "mdy", "ymd"][order as usize].into()));
        let metadata: HashMap<String, String> =
            self.time.iter().map(|name| (TIME.into(), name.clone())).chain(order).collect();
        Arc::new(Schema::new_with_metadata(fields, metadata))
    }
}

impl Reading {
    /// The column, and its companion if it has one.
    pub fn fields(&self) -> impl Iterator<Item = Field> {
        let companion = match self.parse {
            Parse::Number { strays: true, .. } => Some(("text", ColumnType::Text, TEXT_OF)),
            Parse::Time(TimeReading::Written { has_offsets: true, .. }) => {
                Some(("offset", ColumnType::I32, OFFSET_OF))
            }
            _ => None,
        };
        let companion = companion.map(|(what, column_type, key)| {
            field(&format!("{} ({what})", self.name), &column_type, [(key.into(), self.name.clone())])
        });
        [field(&self.name, &self.column_type, self.unit.clone().map(|unit| (UNIT.into(), unit)))]
            .into_iter()
            .chain(companion)
    }
}

/// Reads up to a batch of rows.
pub(super) fn next_batch(
    rows: &mut Rows,
    recipe: &Recipe,
    schema: &SchemaRef,
) -> Result<Option<RecordBatch>> {
    let most_rows = (BATCH_CELLS / recipe.readings.len().max(1)).max(16);
    let mut columns: Vec<Column> = recipe.readings.iter().map(Column::new).collect();
    let (mut count, start) = (0, rows.records.bytes());
    while count < most_rows && rows.records.bytes() - start < BATCH_BYTES && rows.advance()? {
        for column in &mut columns {
            let is_text = matches!(column.reading.parse, Parse::Text { .. });
            if column.add(&|column| if is_text { rows.text(column) } else { rows.cell(column) }).is_none() {
                return Err(at_line(rows.line(), column.misfit(rows.cell(column.reading.column))));
            }
        }
        count += 1;
    }
    if count == 0 {
        return Ok(None);
    }
    let mut arrays = Vec::new();
    columns.into_iter().try_for_each(|column| column.finish(&mut arrays))?;
    Ok(Some(RecordBatch::try_new(schema.clone(), arrays)?))
}

/// Reads one column, and its companion if it has one, from cells that are in memory.
pub(super) fn arrays(reading: &Reading, cells: &[StringArray], rows: usize) -> Result<Vec<ArrayRef>> {
    let (mut column, mut arrays) = (Column::new(reading), Vec::new());
    for row in 0..rows {
        let cell = |column: usize| cell_of(&cells[column], row);
        column.add(&cell).ok_or_else(|| Error::Data(column.misfit(cell(reading.column))))?;
    }
    column.finish(&mut arrays).map(|()| arrays)
}

/// A cell, unless it is absent or empty.
pub(super) fn cell_of(cells: &StringArray, row: usize) -> Option<&[u8]> {
    cells.is_valid(row).then(|| cells.value(row).as_bytes()).filter(|cell| !cell.is_empty())
}

struct Words {
    words: Vec<i64>,
    nulls: NullBufferBuilder,
}

impl Words {
    fn new() -> Self {
        Self { words: Vec::new(), nulls: NullBufferBuilder::new(0) }
    }

    #[inline(always)]
    fn push(&mut self, word: Option<i64>) {
        self.words.push(word.unwrap_or(0));
        self.nulls.append(word.is_some());
    }

    fn finish(mut self, column_type: &ColumnType) -> Result<ArrayRef> {
        column_type.array(self.words.into(), self.nulls.finish())
    }
}

struct Column<'a> {
    reading: &'a Reading,
    values: Words,
    offsets: Words,
    texts: StringBuilder,
    scratch: Vec<u8>,
}

impl<'a> Column<'a> {
    fn new(reading: &'a Reading) -> Self {
        Self {
            reading,
            values: Words::new(),
            offsets: Words::new(),
            texts: StringBuilder::with_capacity(0, 0),
            scratch: Vec::new(),
        }
    }

    /// Adds the current row's cell, unless it cannot be read as planned.
    #[inline(always)]
    fn add<'c>(&mut self, cells: &impl Fn(usize) -> Option<&'c [u8]>) -> Option<()> {
        let written = cells(self.reading.column);
        let value = || written.map(<[u8]>::trim_ascii).filter(|cell| !is_missing(cell));
        let word = match self.reading.parse {
            Parse::Number { strays: false, .. }
                if self.reading.column_type == ColumnType::I64
                    && let Some(integer) = written.and_then(plain_integer) =>
            {
                Some(integer)
            }
            Parse::Nothing => None,
            Parse::Text { escaped } => return self.add_text(written, escaped),
            Parse::Boolean => optional(value(), |cell| boolean(cell).map(i64::from))?,
            Parse::Number { mark, strays: false } => optional(value(), |cell| self.number(cell, mark))?,
            Parse::Number { mark, strays: true } => {
                let word = value().and_then(|cell| self.number(cell, mark));
                self.add_text(value().filter(|_| word.is_none()), true)?;
                word
            }
            Parse::Time(reading) => {
                let time = optional(value().filter(|cell| non_finite(cell).is_none()), |cell| {
                    self.time(cell, reading, cells)
                })?;
                if let TimeReading::Written { has_offsets: true, .. } = reading {
                    self.offsets.push(time.and_then(|(_, offset)| offset).map(i64::from));
                }
                time.map(|(word, _)| word)
            }
        };
        self.values.push(word);
        Some(())
    }

    fn misfit(&self, cell: Option<&[u8]>) -> String {
        let (cell, Reading { name, column_type, .. }) =
            (String::from_utf8_lossy(cell.unwrap_or_default()), self.reading);
        format!("{cell:?} in column {name:?} does not fit the column's type, {}", column_type.data_type())
    }

    fn add_text(&mut self, cell: Option<&[u8]>, is_escaped: bool) -> Option<()> {
        let text = optional(cell, |cell| str::from_utf8(cell).ok())?;
        self.texts.append_option(if is_escaped { text.map(unescaped) } else { text });
        Some(())
    }

    fn number(&mut self, cell: &[u8], mark: u8) -> Option<i64> {
        let cell = if self.reading.has_unit_in_cells { split_unit(cell)?.0 } else { cell };
        match (Numeral::scan(cell, mark), &self.reading.column_type) {
            (Some(numeral), ColumnType::F64) => numeral.float(&mut self.scratch).map(Value::word),
            (None, ColumnType::F64) => non_finite(cell).map(Value::word),
            (Some(numeral), ColumnType::U64) if numeral.is_integer() => {
                u64::try_from(numeral.scaled(0)?).ok().map(Value::word)
            }
            (Some(numeral), ColumnType::I64) if numeral.is_integer() => numeral.scaled(0)?.try_into().ok(),
            _ => None,
        }
    }

    /// The word, and the offset that was written with it.
    fn time<'c>(
        &self,
        cell: &[u8],
        reading: TimeReading,
        cells: &impl Fn(usize) -> Option<&'c [u8]>,
    ) -> Option<(i64, Option<i32>)> {
        let digits = if let ColumnType::Timestamp(digits, _) = self.reading.column_type { digits } else { 0 };
        let (order, clock_column) = match reading {
            TimeReading::Epoch { unit, mark } => {
                return Some((
                    Numeral::scan(cell, mark)?.scaled(digits - unit.digits())?.try_into().ok()?,
                    None,
                ));
            }
            TimeReading::Packed => {
                return Some((
                    Day::packed(plain_integer(cell)?.into())?.in_order(DateOrder::YearFirst)?.into(),
                    None,
                ));
            }
            TimeReading::Written { order, clock_column, .. } => (order, clock_column),
        };
        let stamp = Stamp::parse(cell)?;
        let days = i64::from(stamp.day.in_order(order)?);
        if self.reading.column_type == ColumnType::Date {
            return Some((days, None));
        }
        let clock = match clock_column {
            Some(column) => Clock::parse(cells(column)?.trim_ascii())?,
            None => stamp.clock.unwrap_or_default(),
        };
        let offset = if let Some(Zone::Offset(east)) = clock.zone { Some(east) } else { None };
        let seconds = days * 86_400 + i64::from(clock.seconds - offset.unwrap_or(0));
        let fraction = if digits == 0 { 0 } else { clock.nanoseconds / 10u32.pow(9 - u32::from(digits)) };
        Some((seconds.checked_mul(10i64.pow(digits.into()))?.checked_add(fraction.into())?, offset))
    }

    fn finish(mut self, arrays: &mut Vec<ArrayRef>) -> Result<()> {
        if !matches!(self.reading.parse, Parse::Text { .. }) {
            arrays.push(self.values.finish(&self.reading.column_type)?);
        }
        match self.reading.parse {
            Parse::Text { .. } | Parse::Number { strays: true, .. } => {
                arrays.push(Arc::new(self.texts.finish()))
            }
            Parse::Time(TimeReading::Written { has_offsets: true, .. }) => {
                arrays.push(self.offsets.finish(&ColumnType::I32)?)
            }
            _ => {}
        }
        Ok(())
    }
}

/// `Some(None)` for a cell that is missing, and `None` for one that does not parse.
#[inline(always)]
fn optional<'a, T>(cell: Option<&'a [u8]>, parse: impl FnOnce(&'a [u8]) -> Option<T>) -> Option<Option<T>> {
    cell.map_or(Some(None), |cell| parse(cell).map(Some))
}
