//! Choosing the column to search, and reading a pattern.

use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use arrow_select::concat::concat_batches;
use rayon::prelude::*;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Observer, Store, Stream};
use ripplestream_streams::inputs::Finder;
use ripplestream_streams::output::scratch;
use ripplestream_streams::search::Like;
use ripplestream_streams::text::count;
use ripplestream_timeseries::block::Decoder;
use ripplestream_timeseries::schema::find_column;

use crate::changes::numbers;
use crate::ingest::ingest;
use crate::{KIND, Options, ROWS, Selection, Series, blocks, measured_columns};

pub(super) struct Searched<'a> {
    pub name: &'a str,
    pub stream: &'a Stream,
    pub column: String,
}

pub(super) fn schema(stream: &Stream) -> Result<SchemaRef> {
    stream.require_kind(KIND)?;
    blocks::last_schema(stream, ROWS, &mut Decoder::default())
}

/// The streams that have the column. Those that lack a `named` one are left out, unless all do.
pub(super) fn choose<'a>(
    streams: &'a [(String, Stream)],
    named: Option<&str>,
    hint: Option<&str>,
    observer: &dyn Observer,
) -> Result<Vec<Searched<'a>>> {
    let schemas: Vec<SchemaRef> =
        streams.par_iter().map(|(_, stream)| schema(stream)).collect::<Result<_>>()?;
    let (mut searched, mut faults) = (Vec::new(), Vec::new());
    for ((name, stream), schema) in streams.iter().zip(schemas) {
        match find(&schema, named, hint) {
            Ok(column) => searched.push(Searched { name, stream, column }),
            Err(fault) => faults.push(fault.about(format!("stream {name:?}"))),
        }
    }
    let left_out = count(faults.len() as u64, "stream");
    match faults.into_iter().next() {
        Some(fault) if searched.is_empty() || named.is_none() => return Err(fault),
        Some(fault) => observer.tell(&format!("{left_out} left out, such as {}", fault.message())),
        None => {}
    }
    Ok(searched)
}

/// The column that is `named`, or else that of the `hint` if there is one, or else the only one of measurements.
pub(super) fn find(schema: &Schema, named: Option<&str>, hint: Option<&str>) -> Result<String> {
    let names = schema.fields().iter().map(|field| field.name().as_str());
    let is_numeric = |column: &usize| schema.field(*column).data_type().is_numeric();
    let hinted = hint.and_then(|hint| find_column(names.clone(), hint).ok()).filter(is_numeric);
    let name = |column: usize| schema.field(column).name().clone();
    match named.map(|named| find_column(names.clone(), named)).transpose()?.or(hinted) {
        Some(column) if is_numeric(&column) => Ok(name(column)),
        Some(column) => Err(Error::Usage(format!("the column {:?} does not hold numbers", name(column)))),
        None => match &Vec::from_iter(measured_columns(schema)?.into_iter().map(name))[..] {
            [only] => Ok(only.clone()),
            [] => Err(Error::Usage("it has no column of measurements; name one with --column".into())),
            several => {
                Err(Error::Usage(format!("choose a column with --column: it has {}", several.join(", "))))
            }
        },
    }
}

/// A pattern's values, and the name of the column that they are from.
pub(super) fn pattern_of(like: &Like, column: Option<&str>) -> Result<(Vec<f64>, Option<String>)> {
    let (values, name) = match like {
        Like::Values(values, name) => (values.clone(), name.clone()),
        Like::File(path) => {
            let rows = read_table(path)?;
            let name = find(rows.schema_ref(), None, column).map_err(crate::about(path))?;
            (numbers(&rows[&*name], &[])?, Some(name))
        }
        _ => return Err(Error::Usage("series are searched for some values, and not for an image".into())),
    };
    match values.iter().position(|value| !value.is_finite()) {
        Some(place) => {
            Err(Error::Data(format!("value {} of the pattern is missing or not finite", place + 1)))
        }
        None => Ok((values, name)),
    }
}

/// Reads a file just as `ingest` does, by way of a scratch store.
fn read_table(path: &Path) -> Result<RecordBatch> {
    const NAME: &str = "pattern";
    let folder = scratch()?;
    let mut store = Store::open_as(folder.path(), NAME)?;
    let finder = Finder { kinds: &[&Series], include: &[], joined_as: Some(NAME), store: folder.path() };
    let mut transaction = store.begin()?;
    ingest(&mut transaction, &finder.find(&[path])?.feeds, true, &Options::default(), &())?;
    transaction.commit()?;
    let rows = crate::read(&store, NAME, &Selection::default())?;
    Ok(concat_batches(&rows.schema(), &rows.collect::<Result<Vec<_>>>()?)?)
}
