//! Writing an answer to a file, or as a table for people.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::util::display::{ArrayFormatter, DurationFormat, FormatOptions};
use ripplestream_errors::{At, Error, Result};
use ripplestream_series::Format;
use ripplestream_store::Observer;
use ripplestream_streams::output::Output;
use ripplestream_streams::text::count;
use ripplestream_timeseries::schema::unify;
use ripplestream_timeseries::table;

use crate::Answer;
use crate::plan::BOUNDS;

/// A table for people takes the widths of its columns from so many rows, and then prints the rest as they come.
const MEASURED_ROWS: usize = 1000;
const STANDARD_OUTPUT: &str = "standard output";

/// How an answer is written.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct OutputOptions {
    /// Write csv, tsv, jsonl or parquet, whatever the output is called.
    #[option(value = "NAME")]
    pub format: Option<Format>,
    /// Overwrite the output if it exists.
    pub force: bool,
}

impl Answer {
    /// Writes the rows to a file that appears whole or not at all, and returns their number. The path `-` is standard
    /// output, which gets CSV by default.
    pub fn write(mut self, path: &Path, options: &OutputOptions, observer: &dyn Observer) -> Result<u64> {
        let is_piped = path == "-";
        let format =
            options.format.or(is_piped.then_some(Format::Csv)).map_or_else(|| Format::of(path), Ok)?;
        let output = (!is_piped).then(|| Output::new(path, options.force)).transpose()?;
        let schema = writable(&RecordBatch::new_empty(self.schema()), format)?.schema();
        let mut failure = Ok(());
        let batches = std::iter::from_fn(|| {
            let next = self
                .next_batch(observer)
                .and_then(|rows| rows.map(|rows| writable(&rows, format)).transpose());
            next.unwrap_or_else(|error| {
                failure = Err(error);
                None
            })
        });
        let written = match &output {
            Some(output) => table::write(File::create(output.path()).at(path)?, format, &schema, batches),
            None => table::write(io::stdout(), format, &schema, batches),
        };
        let rows = written.map_err(|error| Error::from(error).about(path.display()))?;
        failure?;
        output.map_or(Ok(()), Output::finish).map(|()| rows)
    }

    /// Prints the rows in aligned columns, and then their number and the bounds of what was read.
    pub fn print(mut self, output: &mut dyn Write, observer: &dyn Observer) -> Result<u64> {
        let schema = self.schema();
        let header = Vec::from_iter(schema.fields().iter().map(|field| shown(field.name())));
        let (mut waiting, mut widths, mut rows) = (vec![header], None, 0);
        loop {
            let next = self.next_batch(observer)?;
            if let Some(batch) = &next {
                rows += batch.num_rows() as u64;
                waiting.extend(cells(batch)?);
                if widths.is_none() && waiting.len() < MEASURED_ROWS {
                    continue;
                }
            }
            let widths = widths.get_or_insert_with(|| {
                let width = |column: usize| waiting.iter().map(|row| row[column].chars().count()).max();
                Vec::from_iter((0..schema.fields().len()).filter_map(width))
            });
            let text = String::from_iter(waiting.drain(..).map(|row| line(&row, widths, &schema)));
            output.write_all(text.as_bytes()).at(STANDARD_OUTPUT.as_ref())?;
            if next.is_none() {
                writeln!(output, "({}{})", count(rows, "row"), bounds(&schema))
                    .at(STANDARD_OUTPUT.as_ref())?;
                return Ok(rows);
            }
        }
    }
}

/// The rows with text in place of each column that the format has no type for, such as a list or an interval.
fn writable(rows: &RecordBatch, format: Format) -> Result<RecordBatch> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let is_held = match (format, field.data_type()) {
            (Format::Parquet, kind) => !matches!(kind, DataType::Interval(_)),
            _ => unify(None, &Schema::new([field.clone()]))
                .is_ok_and(|it| it.field(0).data_type() == field.data_type()),
        };
        if is_held {
            fields.push(field.clone());
            columns.push(column.clone());
        } else {
            fields.push(Arc::new(Field::clone(field).with_data_type(DataType::Utf8)));
            columns.push(Arc::new(StringArray::from(texts(column)?)) as ArrayRef);
        }
    }
    let schema = Schema::new_with_metadata(fields, rows.schema_ref().metadata().clone());
    Ok(RecordBatch::try_new(Arc::new(schema), columns)?)
}

fn texts(column: &ArrayRef) -> Result<Vec<Option<String>>> {
    let options = FormatOptions::default().with_duration_format(DurationFormat::Pretty);
    let (formatter, nulls) = (ArrayFormatter::try_new(column, &options)?, column.logical_nulls());
    let text = |row| {
        let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        Ok((!is_null).then(|| formatter.value(row).try_to_string()).transpose()?)
    };
    (0..column.len()).map(text).collect()
}

fn cells(rows: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let columns = rows.columns().iter().map(texts).collect::<Result<Vec<_>>>()?;
    let row = |row: usize| {
        columns.iter().map(|column| column[row].as_deref().map_or(String::new(), shown)).collect()
    };
    Ok((0..rows.num_rows()).map(row).collect())
}

/// Stored text must not steer the terminal.
fn shown(text: &str) -> String {
    let is_plain = |letter: char| letter == '\n' || !letter.is_control();
    text.chars().map(|it| if is_plain(it) { it.to_string() } else { it.escape_debug().to_string() }).collect()
}

fn line(cells: &[String], widths: &[usize], schema: &Schema) -> String {
    let padded = cells.iter().zip(widths).zip(schema.fields()).map(|((cell, width), field)| {
        let room = " ".repeat(width.saturating_sub(cell.chars().count()));
        if field.data_type().is_numeric() { room + cell } else { format!("{cell}{room}") }
    });
    format!("{}\n", Vec::from_iter(padded).join("  ").trim_end())
}

fn bounds(schema: &Schema) -> String {
    let all = schema.metadata().get(BOUNDS).and_then(|json| serde_json::from_str(json).ok());
    let all: std::collections::BTreeMap<String, String> = all.unwrap_or_default();
    all.iter().map(|(column, bound)| format!("; {} is stored within {bound}", shown(column))).collect()
}
