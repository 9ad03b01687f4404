//! Storing time series, as Arrow batches or from tables, and reading them back.
//!
//! ```
//! use std::sync::Arc;
//!
//! use ripplestream::series::arrow_array::{Float64Array, RecordBatch};
//! use ripplestream::series::{self, Bound};
//! use ripplestream::{Mode, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! let mut store = Store::open_as(folder.path(), "edge")?;
//! let rows = RecordBatch::try_from_iter([("celsius", Arc::new(Float64Array::from(vec![21.3, 21.4])) as _)])?;
//! let mut options = series::Options::default();
//! options.error = Bound::Absolute(0.5).into();
//! series::write(&mut store, "boiler", &rows.schema(), [Ok(rows)], Mode::Create, &options, &())?;
//!
//! for rows in series::read(&store, "boiler", &series::Selection::default())? {
//!     assert_eq!(rows?.num_rows(), 2);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod aligned;
mod appender;
mod blocks;
mod dictionary;
mod exact;
mod export;
mod ingest;
mod inspect;
mod keys;
mod notices;
mod partition;
mod periods;
mod reader;
mod redact;
mod replaced;
mod spool;
mod stretches;
mod track;
mod writer;

use std::path::Path;
use std::sync::Arc;

pub use arrow_array;
use arrow_array::RecordBatch;
pub use arrow_schema;
use arrow_schema::Schema;
use ripplestream_store::Input;
use ripplestream_timeseries as timeseries;
pub use timeseries::block::Form;
use timeseries::schema::with_time;
pub use timeseries::summary::Period;
pub use timeseries::table::{DateOrder, ReadOptions, TimeUnit};
pub use timeseries::{Bound, Bounds, DedupOptions, Deduplicated, Streamlets, Transform, Value, dedup_series};

pub(crate) use self::appender::Appender;
pub(crate) use self::blocks::Segments;
pub use self::export::ExportOptions;
pub(crate) use self::export::export;
pub(crate) use self::ingest::ingest;
pub(crate) use self::inspect::{Inspector, Piece};
pub use self::partition::{Partition, PartitionRows, Scan};
pub(crate) use self::reader::exact_records;
pub use self::reader::{Rows, Selection, read, read_stream, read_summary};
pub(crate) use self::redact::{Redaction, redact};
pub use self::stretches::{BoundStretch, stretches};
pub(crate) use self::writer::ChooseBounds;
use self::writer::Writer;
use crate::{Error, Mode, Observer, Result, Stats, Store};

/// The kind of a stream of rows.
pub(crate) const KIND: &str = "series";
/// The tracks of such a stream.
const ROWS: u8 = 0;
const SUMMARIES: u8 = 1;

/// How series are stored. The default is lossless.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How far each column's values may move.
    pub error: Bounds,
    /// Values, such as −200, that mean "missing". They stay exact, and summaries leave them out.
    pub missing: Vec<f64>,
    /// Also keeps the exact count, sum, minimum and maximum of each period. Later appends keep it up.
    pub summary: Option<Period>,
    /// The window, the signature and the dictionary's memory.
    pub streamlets: Streamlets,
    /// The forms that a streamlet may take.
    pub form: Form,
    /// Also keeps the values that the bounds change, as they were, in the exact layer.
    pub keep_exact: bool,
    /// When ingesting: splits a long table into a stream `NAME/KEY` for each value of this column.
    pub key: Option<String>,
    /// When ingesting: what a table leaves ambiguous.
    pub table: ReadOptions,
}

/// Writes batches of rows to a stream, in one commit.
///
/// The time column is the one that the schema's `ripplestream.time` metadata names, or else the first
/// that holds timestamps or dates.
pub fn write(
    store: &mut Store,
    stream: &str,
    schema: &Schema,
    batches: impl IntoIterator<Item = Result<RecordBatch>>,
    mode: Mode,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Stats> {
    let mut transaction = store.begin()?;
    let mut writer = Writer::new(&mut transaction, options)?;
    let target = writer.open(stream, mode, &Arc::new(with_time(schema)), None)?;
    let mut input = Input { bytes: 0, digest: None, items: 0 };
    for rows in batches {
        let rows = rows?;
        (input.bytes, input.items) =
            (input.bytes + writer::size(&rows) as u64, input.items + rows.num_rows() as u64);
        writer.push(target, &rows)?;
        observer.step(rows.num_rows() as u64)?;
    }
    writer.add_input(target, input)?;
    writer.finish()?;
    drop(writer);
    crate::write::commit(transaction)
}

/// Writes whole streams in one commit, as ingesting their tables would.
pub(crate) fn write_all<'a>(
    store: &mut Store,
    streams: impl Iterator<Item = (&'a str, &'a RecordBatch, &'a [Input])>,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Stats> {
    let mut transaction = store.begin()?;
    let mut writer = Writer::new(&mut transaction, options)?;
    for (name, rows, inputs) in streams {
        let target = writer.open(name, Mode::Create, rows.schema_ref(), None)?;
        writer.push(target, rows)?;
        inputs.iter().try_for_each(|input| writer.add_input(target, *input))?;
        writer.pause(target)?;
        observer.step(0)?;
    }
    writer.finish()?;
    drop(writer);
    crate::write::commit(transaction)
}

/// The places of the columns that `'*=E'` gives a bound.
pub(crate) fn measurements(schema: &Schema) -> Result<Vec<usize>> {
    let all = Bounds::default().with("*", Bound::Absolute(1.0));
    Ok(timeseries::block::Layout::new(schema, &all, &[], &Streamlets::default())?.bounded_columns())
}

impl From<timeseries::Error> for Error {
    fn from(error: timeseries::Error) -> Self {
        match error {
            timeseries::Error::Usage(message) => Self::Usage(message),
            other => Self::Data(other.to_string()),
        }
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::Data(error.to_string())
    }
}

/// Says which file an error is about.
fn about<E: Into<Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| match error.into() {
        Error::Usage(message) => Error::Usage(format!("{}: {message}", path.display())),
        Error::Data(message) => Error::in_file(path, message),
        other => other,
    }
}
