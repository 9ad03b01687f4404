//! Writing a stream's rows or summaries to a file, or to a folder of blocks.

use std::fs::File;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use ripplestream_errors::{At, Error, Result};
use ripplestream_store::{Observer, Stream};
use ripplestream_streams::Export;
use ripplestream_streams::output::Output;
use ripplestream_timeseries::table::{self, Format};

use super::reader::summary_of;
use super::{ROWS, Rows, Selection, about, aligned};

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
}

enum Shape {
    Table(Format),
    Blocks(usize),
}

/// Returns the number of rows written.
pub(crate) fn export(stream: Stream, export: &Export, observer: &dyn Observer) -> Result<u64> {
    let Export { path, force, from, to, exact, .. } = *export;
    let ExportOptions { columns, summary, blocks } = export.options.get();
    let shape = match blocks {
        Some(block) => aligned::check(path, block).map(|()| Shape::Blocks(block))?,
        None => Shape::Table(Format::of(path)?),
    };
    let selection = Selection { from: from.map(Into::into), to: to.map(Into::into), columns, exact };
    let write = |schema: SchemaRef, batches: &mut dyn ExactSizeIterator<Item = Result<RecordBatch>>| {
        let output = Output::new(path, force)?;
        observer.expect(batches.len() as u64);
        let mut failure = Ok(());
        let sound = batches.map_while(|rows| {
            observer.step(1).map_err(Error::from).and(rows).map_err(|error| failure = Err(error)).ok()
        });
        let count = match shape {
            Shape::Table(format) => {
                table::write(File::create(output.path()).at(path)?, format, &schema, sound)
                    .map_err(about(path))?
            }
            Shape::Blocks(block) => {
                aligned::write(&output.path(), block, &schema, sound).map_err(about(path))?
            }
        };
        failure.and_then(|()| output.finish()).map(|()| count)
    };
    if summary {
        let summary = summary_of(stream, &selection)?;
        return write(summary.schema(), &mut [Ok(summary)].into_iter());
    }
    let mut rows = Rows::new(stream, ROWS, &selection)?;
    write(rows.schema(), &mut rows)
}
