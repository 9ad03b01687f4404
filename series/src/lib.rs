//! Storing time series, as Arrow batches or from tables, and reading them back.
//!
//! ```
//! use std::sync::Arc;
//!
//! use ripplestream_series::arrow_array::{Float64Array, RecordBatch};
//! use ripplestream_series::{self as series, Bound};
//! use ripplestream_store::Store;
//! use ripplestream_streams::Mode;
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
mod changes;
mod correction;
mod description;
mod dictionary;
mod exact;
mod export;
mod figures;
mod follow;
mod ingest;
mod inspect;
mod kind;
mod layouts;
mod ledger;
mod merge;
mod message;
mod offsets;
mod options;
mod partition;
mod periods;
#[doc(hidden)]
pub mod pieces;
mod reader;
mod recode;
mod redact;
mod relayed;
mod replaced;
mod report;
mod search;
mod stretches;
mod times;
mod track;
mod tune;
mod widening;
mod writer;

use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Input, Observer, Store};
use ripplestream_streams::{Mode, Nouns, Stats, commit};
use ripplestream_timeseries::block::Layout;
use ripplestream_timeseries::schema::{time_column, with_time};

use self::description::Description;
use self::merge::{Counts, Merger};
use self::writer::Writer;

pub use arrow_array;
pub use arrow_schema;
pub use ripplestream_settings::Effort;
pub use ripplestream_timeseries::block::Form;
pub use ripplestream_timeseries::summary::Period;
pub use ripplestream_timeseries::table::{DateOrder, Format, ReadOptions, TimeUnit};
pub use ripplestream_timeseries::{
    Bound, Bounds, DedupOptions, Deduplicated, Streamlets, Transform, Value, dedup_series,
};

pub use self::appender::append;
pub use self::correction::delete::{DeleteOptions, delete};
pub use self::export::ExportOptions;
pub use self::follow::{Revision, revisions, runs};
pub use self::kind::Series;
pub use self::merge::OnConflict;
pub use self::message::{forget_births, measurements, stream_for};
pub use self::options::{BoundChooser, Options};
pub use self::partition::{Partition, PartitionRows, Scan};
pub use self::reader::{Rows, Selection, read, read_stream, read_summary, summary_of};
pub use self::search::{SearchOptions, values_at};
pub use self::stretches::{BoundStretch, stretches};
pub use self::tune::sample_of_rows;

/// The kind of a stream of rows.
const KIND: &str = "series";
const NOUNS: Nouns = Nouns { item: "row", unit: "streamlet" };
/// The tracks of such a stream.
const ROWS: u8 = 0;
const SUMMARIES: u8 = 1;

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
    let mut writer = Writer::new(&mut transaction, options);
    let schema = Arc::new(with_time(schema));
    let is_merged = mode == Mode::Merge;
    if is_merged && time_column(&schema).is_none() {
        return Err(Error::Usage("rows are merged by their times, and these have none; append them".into()));
    } else if !is_merged && (options.on_conflict.is_some() || options.refill) {
        return Err(Error::Usage(r#"--on-conflict and --refill apply only with mode "merge""#.into()));
    }
    let target = writer.open(stream, if is_merged { Mode::Append } else { mode }, &schema, None)?;
    writer.describe(target, &Description::of_table(&schema))?;
    let mut counts = Counts::default();
    let mut merger = Merger::new(&mut counts);
    let mut input = Input { bytes: 0, digest: None, items: 0 };
    for rows in batches {
        let rows = rows?;
        input.bytes += writer::size(&rows) as u64;
        input.items += rows.num_rows() as u64;
        if is_merged { merger.push(&mut writer, target, &rows) } else { writer.push(target, &rows) }?;
        observer.step(rows.num_rows() as u64)?;
    }
    merger.end_input(&mut writer)?;
    drop(merger);
    let added = writer.track(target).new_rows();
    let bytes = (u128::from(input.bytes) * u128::from(added)).checked_div(input.items.into());
    writer.add_input(
        target,
        Input { bytes: bytes.map_or(input.bytes, |it| it as u64), items: added, ..input },
    )?;
    writer.finish()?;
    writer.tell(observer);
    drop(writer);
    let mut stats = commit(transaction)?.of(NOUNS);
    stats.merged = counts.tell(observer);
    Ok(stats)
}

/// Writes whole streams in one commit, as ingesting their tables would.
fn write_all<'a>(
    store: &mut Store,
    streams: impl Iterator<Item = (&'a str, &'a RecordBatch, &'a [Input])>,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Stats> {
    let mut transaction = store.begin()?;
    let mut writer = Writer::new(&mut transaction, options);
    for (name, rows, inputs) in streams {
        let target = writer.open(name, Mode::Create, rows.schema_ref(), None)?;
        writer.push(target, rows)?;
        inputs.iter().try_for_each(|input| writer.add_input(target, *input))?;
        writer.pause(target)?;
        observer.step(0)?;
    }
    writer.finish()?;
    drop(writer);
    Ok(commit(transaction)?.of(NOUNS))
}

/// The places of the columns that `'*=E'` gives a bound.
fn measured_columns(schema: &Schema) -> Result<Vec<usize>> {
    let all = Bounds::default().with("*", Bound::Absolute(1.0));
    Ok(Layout::new(schema, &all, &[], &Streamlets::default())?.bounded_columns())
}

/// Says which file an error is about.
fn about<E: Into<Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| error.into().about(path.display())
}
