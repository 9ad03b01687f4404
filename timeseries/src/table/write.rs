//! Writing rows as CSV, TSV, JSON Lines or Parquet.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, Int32Array, RecordBatch, StringArray};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use ripplestream_cells::is_formula;

use super::quotes::write_cell;
use super::range::time_zone;
use crate::column_type::ColumnType;
use crate::rule::Value;
use crate::schema::{
    ATTRS, BOUND, LABEL, OFFSET_OF, TAGS, TEXT_OF, UNIT, companion, conform, is_time, principal,
};
use crate::{Error, Result};

/// A format in which a table can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub enum Format {
    Csv,
    Tsv,
    JsonLines,
    Parquet,
    /// Parquet with each time as its step from the one before, which is far smaller but needs a recent reader.
    DeltaParquet,
}

impl Format {
    /// The format that a file's extension asks for.
    pub fn of(path: &Path) -> Result<Self> {
        let advice = "a series is written to a .csv, .tsv, .jsonl or .parquet file";
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        extension.parse().map_err(|_| Error::Usage(format!("{}: {advice}", path.display())))
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "tsv" => Ok(Self::Tsv),
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "parquet" => Ok(Self::Parquet),
            _ => Err(Error::Usage(format!("{name:?} is not a format; choose csv, tsv, jsonl or parquet"))),
        }
    }
}

/// Writes batches of rows, and returns their number.
///
/// In the text formats, offsets and stray text go back into the cells that they came from.
pub fn write(
    output: impl Write + Send,
    format: Format,
    schema: &SchemaRef,
    batches: impl Iterator<Item = RecordBatch>,
) -> Result<u64> {
    let mut count = 0;
    let batches = batches.inspect(|rows| count += rows.num_rows() as u64);
    match format {
        Format::Csv => delimited(output, b',', schema, batches),
        Format::Tsv => delimited(output, b'\t', schema, batches),
        Format::JsonLines => write_json_lines(BufWriter::new(output), schema, batches),
        Format::Parquet | Format::DeltaParquet => parquet(output, format, schema, batches),
    }?;
    Ok(count)
}

fn parquet(
    output: impl Write + Send,
    format: Format,
    schema: &SchemaRef,
    batches: impl Iterator<Item = RecordBatch>,
) -> Result<()> {
    // Parquet has no unit of whole seconds.
    let in_parquet = |field: &Arc<Field>| match field.data_type() {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            (**field).clone().with_data_type(DataType::Timestamp(TimeUnit::Millisecond, zone.clone()))
        }
        DataType::Time32(TimeUnit::Second) => {
            (**field).clone().with_data_type(DataType::Time32(TimeUnit::Millisecond))
        }
        _ => (**field).clone(),
    };
    let schema = Arc::new(Schema::new_with_metadata(
        schema.fields().iter().map(in_parquet).collect::<Vec<_>>(),
        schema.metadata().clone(),
    ));
    let mut properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    for time in schema.fields().iter().filter(|field| format == Format::DeltaParquet && is_time(field)) {
        properties = properties
            .set_column_dictionary_enabled(time.name().as_str().into(), false)
            .set_column_encoding(time.name().as_str().into(), Encoding::DELTA_BINARY_PACKED);
    }
    let mut writer = ArrowWriter::try_new(output, schema.clone(), Some(properties.build()))?;
    // Readers that do not use Arrow's schema find these in the file's own metadata.
    let of_file =
        [TAGS, ATTRS].into_iter().filter_map(|key| Some((key, schema.metadata().get(key)?.clone())));
    let of_columns = [BOUND, UNIT].into_iter().filter_map(|key| {
        let values =
            schema.fields().iter().filter_map(|field| Some((field.name(), field.metadata().get(key)?)));
        let values: BTreeMap<_, _> = values.collect();
        (!values.is_empty()).then(|| (key, serde_json::json!(values).to_string()))
    });
    of_file
        .chain(of_columns)
        .for_each(|(key, json)| writer.append_key_value_metadata(KeyValue::new(key.into(), json)));
    for rows in batches {
        writer.write(&conform(&rows, &schema)?)?;
        if writer.memory_size() > 64 << 20 {
            writer.flush()?;
        }
    }
    writer.close()?;
    Ok(())
}

/// A data frame's index and categories are labels too, and have a note of their own.
fn is_key(field: &Field) -> bool {
    field.metadata().contains_key(LABEL) && field.metadata().len() == 1
}

/// The columns that get cells of their own.
fn shown(schema: &Schema) -> impl Iterator<Item = (usize, &Arc<Field>)> {
    schema
        .fields()
        .iter()
        .enumerate()
        .filter(|(_, field)| principal(field).is_none_or(|name| schema.index_of(name).is_err()))
}

fn delimited(
    output: impl Write,
    delimiter: u8,
    schema: &Schema,
    batches: impl Iterator<Item = RecordBatch>,
) -> Result<()> {
    let mut output = BufWriter::with_capacity(1 << 16, output);
    let width = shown(schema).count();
    let mut write = |column: usize, cell: &str, is_text: bool| {
        // An empty line would be no row.
        write_cell(&mut output, cell, delimiter, is_text || (width == 1 && cell.is_empty()))?;
        output.write_all(&[if column + 1 == width { b'\n' } else { delimiter }])
    };
    for (column, (_, field)) in shown(schema).enumerate() {
        let mark = if is_formula(field.name()) { "'" } else { "" };
        write(column, &format!("{mark}{}", field.name()), false)?;
    }
    let mut cell = String::new();
    for rows in batches {
        let columns = Cells::of(&rows)?;
        for row in 0..rows.num_rows() {
            for (place, column) in columns.iter().enumerate() {
                let is_word = column.spell(row, &mut cell)? == Spelled::Text;
                if is_word && is_formula(&cell) {
                    cell.insert(0, '\'');
                }
                write(place, &cell, is_word && column.is_text)?;
            }
        }
    }
    Ok(output.flush()?)
}

/// Writes each row as a JSON object on a line of its own.
pub fn write_json_lines(
    mut output: impl Write,
    schema: &Schema,
    batches: impl Iterator<Item = RecordBatch>,
) -> Result<()> {
    let keys: Vec<String> = shown(schema)
        .map(|(_, field)| format!("{}:", serde_json::Value::from(field.name().as_str())))
        .collect();
    let mut cell = String::new();
    for rows in batches {
        let columns = Cells::of(&rows)?;
        for row in 0..rows.num_rows() {
            for (index, (key, column)) in keys.iter().zip(&columns).enumerate() {
                output.write_all(if index == 0 { b"{" } else { b"," })?;
                output.write_all(key.as_bytes())?;
                match column.spell(row, &mut cell)? {
                    Spelled::Missing => output.write_all(b"null")?,
                    Spelled::Literal => output.write_all(cell.as_bytes())?,
                    Spelled::Text | Spelled::Token => {
                        serde_json::to_writer(&mut output, &cell).map_err(io::Error::from)?
                    }
                }
            }
            output.write_all(b"}\n")?;
        }
    }
    Ok(output.flush()?)
}

/// One cell as CSV has it, without any quotes. A column of offsets or stray words gives the cell that it goes into.
pub fn spell(rows: &RecordBatch, column: usize, row: usize) -> Result<String> {
    let (schema, row) = (rows.schema_ref(), rows.slice(row, 1));
    let name = principal(schema.field(column)).unwrap_or(schema.field(column).name());
    let mut cell = String::new();
    for (cells, _) in
        Cells::of(&row)?.iter().zip(shown(schema)).filter(|(_, (_, field))| field.name() == name)
    {
        cells.spell(0, &mut cell)?;
    }
    Ok(cell)
}

#[derive(PartialEq)]
enum Spelled {
    Missing,
    /// A number or boolean that JSON has.
    Literal,
    /// A time, NaN or an infinity: not the user's text, and a string in JSON.
    Token,
    Text,
}

/// One column of one batch, ready to be spelled.
struct Cells<'a> {
    column_type: ColumnType,
    /// Whether it holds text that is no key. A key is text because `--key` says so, however it is quoted.
    is_text: bool,
    array: &'a dyn Array,
    words: Vec<i64>,
    /// Its stray words, and its own if it is text.
    texts: [Option<&'a StringArray>; 2],
    offsets: Option<&'a Int32Array>,
    zone: Option<TimeZone>,
}

impl<'a> Cells<'a> {
    fn of(rows: &'a RecordBatch) -> Result<Vec<Self>> {
        let schema = rows.schema_ref();
        let has_companions = schema.fields().iter().any(|field| principal(field).is_some());
        let cells = shown(schema).map(|(column, field)| {
            let (column_type, array) =
                (ColumnType::of(field.name(), field.data_type())?, rows.column(column));
            let companion = |key| {
                has_companions
                    .then(|| companion(schema, key, field.name()))?
                    .map(|column| rows.column(column))
            };
            Ok(Self {
                words: if matches!(column_type, ColumnType::Decimal(..)) {
                    Vec::new()
                } else {
                    column_type.words(array)?
                },
                texts: [companion(TEXT_OF), Some(array)].map(|texts| texts?.as_string_opt()),
                offsets: companion(OFFSET_OF).and_then(|offsets| offsets.as_primitive_opt::<Int32Type>()),
                zone: if let ColumnType::Timestamp(_, Some(name)) = &column_type {
                    time_zone(name).filter(|_| name != "UTC")
                } else {
                    None
                },
                is_text: column_type == ColumnType::Text && !is_key(field),
                column_type,
                array,
            })
        });
        cells.collect()
    }

    fn spell(&self, row: usize, cell: &mut String) -> Result<Spelled> {
        cell.clear();
        if let Some(texts) = self.texts.iter().flatten().find(|texts| texts.is_valid(row)) {
            cell.push_str(texts.value(row));
            return Ok(Spelled::Text);
        }
        if self.column_type == ColumnType::Null || self.array.is_null(row) {
            return Ok(Spelled::Missing);
        }
        let word = self.words.get(row).copied().unwrap_or(0);
        match self.column_type {
            ColumnType::Boolean => cell.push_str(if word != 0 { "true" } else { "false" }),
            ColumnType::U64 => cell.push_str(itoa::Buffer::new().format(word as u64)),
            ColumnType::F32 => cell.push_str(ryu::Buffer::new().format(f32::from_word(word))),
            ColumnType::F64 => cell.push_str(ryu::Buffer::new().format(f64::from_word(word))),
            ColumnType::Timestamp(digits, ref zone) => {
                return self.spell_time(row, digits.into(), zone.is_some(), cell).map(|()| Spelled::Token);
            }
            ColumnType::Date
            | ColumnType::Duration(_)
            | ColumnType::TimeOfDay(_)
            | ColumnType::Decimal(..) => {
                ArrayFormatter::try_new(self.array, &FormatOptions::default())?.value(row).write(cell)?;
                return Ok(if matches!(self.column_type, ColumnType::Decimal(..)) {
                    Spelled::Literal
                } else {
                    Spelled::Token
                });
            }
            _ => cell.push_str(itoa::Buffer::new().format(word)),
        }
        Ok(if self.column_type.domain().number(word).is_finite() { Spelled::Literal } else { Spelled::Token })
    }

    fn spell_time(&self, row: usize, digits: usize, has_zone: bool, cell: &mut String) -> Result<()> {
        let time = self
            .column_type
            .instant(self.words[row])
            .and_then(|(seconds, nanoseconds)| Timestamp::new(seconds, nanoseconds as i32).ok());
        let time = time.ok_or_else(|| {
            Error::Data("a time is outside the years that ISO 8601 can spell; export to Parquet".into())
        })?;
        let written = self
            .offsets
            .filter(|offsets| offsets.is_valid(row))
            .and_then(|offsets| Offset::from_seconds(offsets.value(row)).ok());
        // ISO 8601 has no seconds in an offset, so the local mean times of long ago are given in UTC.
        let offset = written
            .or(self.zone.as_ref().map(|zone| zone.to_offset(time)))
            .filter(|offset| offset.seconds() % 60 == 0);
        let _ = write!(cell, "{:.digits$}", offset.unwrap_or(Offset::UTC).to_datetime(time));
        match offset.map(|offset| offset.seconds() / 60) {
            Some(east) => {
                _ = write!(
                    cell,
                    "{}{:02}:{:02}",
                    if east < 0 { '-' } else { '+' },
                    east.abs() / 60,
                    east.abs() % 60
                )
            }
            None if has_zone => cell.push('Z'),
            None => {}
        }
        Ok(())
    }
}
