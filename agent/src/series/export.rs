//! Writing a stream's rows or summaries to a file, or to a folder of blocks.

use std::fs::File;
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use ripplestream_timeseries::table::{self, Format};

use super::reader::summary_of;
use super::{ROWS, Rows, Selection, about, aligned};
use crate::error::At;
use crate::output::Output;
use crate::{Error, Observer, Result, Stream};

/// What [`export`](crate::export) writes of a series.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// Only these columns, in this order.
    pub columns: Vec<String>,
    /// The exact summaries instead of the rows.
    pub summary: bool,
    /// A folder in which every so many values of each numeric column are a file, for restic or borg.
    pub blocks: Option<usize>,
}

enum Layout {
    Table(Format),
    Blocks(usize),
}

/// Returns the number of rows written.
pub(crate) fn export(
    stream: Stream,
    path: &Path,
    options: &crate::ExportOptions,
    observer: &dyn Observer,
) -> Result<u64> {
    let layout = match options.series.blocks {
        Some(block) => aligned::check(path, block).map(|()| Layout::Blocks(block))?,
        None => Layout::Table(Format::of(path)?),
    };
    let selection = Selection {
        from: options.from.clone(),
        to: options.to.clone(),
        columns: options.series.columns.clone(),
        exact: options.exact,
    };
    let write = |schema: SchemaRef, batches: &mut dyn ExactSizeIterator<Item = Result<RecordBatch>>| {
        let output = Output::new(path, options.force)?;
        observer.expect(batches.len() as u64);
        let mut failure = Ok(());
        let sound = batches.map_while(|rows| {
            observer.step(1).map_err(Error::from).and(rows).map_err(|error| failure = Err(error)).ok()
        });
        let count = match layout {
            Layout::Table(format) => {
                table::write(File::create(output.path()).at(path)?, format, &schema, sound)
                    .map_err(about(path))?
            }
            Layout::Blocks(block) => {
                aligned::write(&output.path(), block, &schema, sound).map_err(about(path))?
            }
        };
        failure.and_then(|()| output.finish()).map(|()| count)
    };
    if options.series.summary {
        let summary = summary_of(stream, &selection)?;
        return write(summary.schema(), &mut [Ok(summary)].into_iter());
    }
    let mut rows = Rows::new(stream, ROWS, &selection)?;
    write(rows.schema(), &mut rows)
}
