//! Writing the rows or summaries of streams to a file, to standard output, or to a folder of blocks.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use ripplestream_errors::{At, Error, Result};
use ripplestream_store::{Observer, Stream};
use ripplestream_streams::Export;
use ripplestream_streams::output::Output;
use ripplestream_timeseries::schema::{BOUND, TIME, conform, find_column, unify, widened};
use ripplestream_timeseries::table::{self, Format};

use super::description::Description;
use super::reader::summary_of;
use super::{Bound, ROWS, Rows, Selection, about, aligned};

const STANDARD_OUTPUT: &str = "-";

/// What is exported of a series.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[options(heading = "Series")]
#[non_exhaustive]
pub struct ExportOptions {
    /// Write only these columns, in this order.
    #[option(value = "COLUMN,...")]
    pub columns: Vec<String>,
    /// Write the exact summaries instead of the rows.
    pub summary: bool,
    /// Write a folder with a file for every so many values of each numeric column, for restic or borg.
    #[option(value = "VALUES")]
    pub blocks: Option<usize>,
    /// Write csv, tsv, jsonl or parquet, whatever the output is called. Standard output gets csv by default.
    #[option(value = "NAME")]
    pub format: Option<Format>,
}

enum Shape {
    Table(Format),
    Blocks(usize),
}

/// What is written of one stream.
struct Source {
    schema: SchemaRef,
    bounds: BTreeMap<String, Vec<Bound>>,
    batches: Box<dyn ExactSizeIterator<Item = Result<RecordBatch>>>,
}

impl Source {
    fn new(stream: Stream, export: &Export) -> Result<Self> {
        let ExportOptions { columns, summary, .. } = export.options.get();
        let Export { from, to, exact, .. } = *export;
        let selection = Selection { from: from.map(Into::into), to: to.map(Into::into), columns, exact };
        if summary {
            let summary = summary_of(stream, &selection)?;
            return Ok(Self {
                schema: summary.schema(),
                bounds: BTreeMap::new(),
                batches: Box::new([Ok(summary)].into_iter()),
            });
        }
        let mut rows = Rows::new(stream, ROWS, &selection)?;
        Ok(Self { schema: rows.schema(), bounds: rows.bounds()?, batches: Box::new(rows) })
    }
}

/// Returns the number of rows written.
pub(crate) fn export(stream: Stream, export: &Export, observer: &dyn Observer) -> Result<u64> {
    let shape = shape(export)?;
    let Source { schema, bounds, batches } = Source::new(stream, export)?;
    observer.expect(batches.len() as u64);
    write(shape, export, &with_bounds(&schema, &bounds), batches, observer)
}

/// As [`export`], for streams that are joined by their columns' names. A first column has each row's stream.
pub(crate) fn export_together(
    streams: &[(String, Stream)],
    export: &Export,
    observer: &dyn Observer,
) -> Result<u64> {
    let shape = shape(export)?;
    let source = |(name, stream): &(String, Stream)| {
        Source::new(stream.clone(), export).map_err(|error| error.about(format_args!("stream {name:?}")))
    };
    let (mut joined, mut bounds) = (None::<SchemaRef>, BTreeMap::<String, Vec<Bound>>::new());
    let mut units = Description::default();
    for stream in streams {
        let own = source(stream)?;
        observer.expect(own.batches.len() as u64);
        let of_stream =
            |error: Error| error.about(format_args!("stream {:?} does not fit the others", stream.0));
        let schema =
            joined.as_ref().map_or_else(|| unify(None, &own.schema), |joined| widened(joined, &own.schema));
        let schema = joined.insert(schema.map_err(|error| of_stream(error.into()))?);
        units.add_units(&Description::of_table(&own.schema), schema, &[]).map_err(of_stream)?;
        for (column, own) in own.bounds {
            let known = bounds.entry(column).or_default();
            known.extend(Vec::from_iter(own.into_iter().filter(|bound| !known.contains(bound))));
        }
    }
    let joined = with_bounds(&units.on(&joined.expect("there is a stream")), &bounds);
    let is_free =
        |name: &String| find_column(joined.fields().iter().map(|it| it.name().as_str()), name).is_err();
    let name =
        (0..).map(|taken| format!("{}stream", "_".repeat(taken))).find(is_free).expect("some name is free");
    let fields = Vec::from_iter(
        [Arc::new(Field::new(name, DataType::Utf8, true))].into_iter().chain(joined.fields().iter().cloned()),
    );
    let time = joined.metadata().get(TIME).map(|time| (TIME.to_owned(), time.clone()));
    let schema = Arc::new(Schema::new_with_metadata(fields, HashMap::from_iter(time)));

    let labelled = |name: &str, rows: RecordBatch| -> Result<RecordBatch> {
        let names: ArrayRef =
            Arc::new(StringArray::from_iter_values(std::iter::repeat_n(name, rows.num_rows())));
        Ok(RecordBatch::try_new(schema.clone(), [&[names], conform(&rows, &joined)?.columns()].concat())?)
    };
    let batches = streams.iter().flat_map(|stream| {
        let batches =
            source(stream).map_or_else(|error| Box::new([Err(error)].into_iter()) as _, |own| own.batches);
        batches.map(|rows| labelled(&stream.0, rows?))
    });
    write(shape, export, &schema, batches, observer)
}

fn shape(export: &Export) -> Result<Shape> {
    let (ExportOptions { blocks, format, .. }, path) = (export.options.get(), export.path);
    Ok(match (blocks, format) {
        (Some(_), _) if path == STANDARD_OUTPUT => return Err(Error::Usage("blocks go to a folder".into())),
        (Some(block), _) => aligned::check(path, block).map(|()| Shape::Blocks(block))?,
        (None, Some(format)) => Shape::Table(format),
        (None, None) if path == STANDARD_OUTPUT => Shape::Table(Format::Csv),
        (None, None) => Shape::Table(Format::of(path)?),
    })
}

/// A schema in which each column that has bounds says so.
fn with_bounds(schema: &Schema, bounds: &BTreeMap<String, Vec<Bound>>) -> SchemaRef {
    let mut fields: Vec<Field> = schema.fields().iter().map(|field| (**field).clone()).collect();
    for field in &mut fields {
        let own =
            bounds.get(field.name()).map(|own| Vec::from_iter(own.iter().map(Bound::to_string)).join(", "));
        field.metadata_mut().extend(own.map(|own| (BOUND.to_owned(), own)));
    }
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

fn write(
    shape: Shape,
    &Export { path, force, .. }: &Export,
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    observer: &dyn Observer,
) -> Result<u64> {
    let output = (path != STANDARD_OUTPUT).then(|| Output::new(path, force)).transpose()?;
    let mut failure = Ok(());
    let sound = batches.map_while(|rows| {
        observer.step(1).map_err(Error::from).and(rows).map_err(|error| failure = Err(error)).ok()
    });
    let count = match (shape, &output) {
        (Shape::Table(format), Some(output)) => {
            table::write(File::create(output.path()).at(path)?, format, schema, sound).map_err(about(path))?
        }
        (Shape::Table(format), None) => {
            table::write(io::stdout(), format, schema, sound).map_err(about("standard output".as_ref()))?
        }
        (Shape::Blocks(block), output) => {
            let folder = output.as_ref().expect("blocks go to a folder").path();
            aligned::write(&folder, block, schema, sound).map_err(about(path))?
        }
    };
    failure?;
    output.map_or(Ok(()), Output::finish).map(|()| count)
}
