//! Parquet files, which state their own types.

use std::collections::HashMap;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Schema, SchemaRef};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::{Context, Digests, Progress, timeline};
use crate::bound::find_column;
use crate::kind::Kind;
use crate::schema::{TIME, conform, own_metadata, time_column, unify};
use crate::{Error, Result};

/// The file's schema, in the types that are stored, and its rows.
pub(super) fn open(
    path: &Path,
) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>> + Send + use<>)> {
    let builder = guarded(|| Ok(ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?))?;
    let schema = unify(None, builder.schema())?;
    let mut reader =
        guarded(|| Ok(builder.with_batch_size(((1 << 18) / schema.fields().len()).max(16)).build()?))?;
    let wanted = schema.clone();
    let mut next = move || reader.next().map(|rows| conform(&rows?, &wanted)).transpose();
    Ok((schema, std::iter::from_fn(move || guarded(&mut next).transpose())))
}

/// The parquet crate panics on some damaged files.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(Error::Data("the Parquet file is damaged".into())))
}

/// Reads the whole file once, to check it and to take its digests.
pub(super) fn survey(
    path: &Path,
    length: u64,
    digests: &mut Digests,
    progress: Progress,
) -> Result<SchemaRef> {
    let (schema, batches) = open(path)?;
    schema.fields().iter().for_each(|field| digests.add_cell(field.name().to_lowercase().as_bytes()));
    for rows in batches {
        let rows = rows?;
        let words = |(field, array): (&Arc<arrow_schema::Field>, _)| {
            Kind::of(field.name(), field.data_type())?.words(array)
        };
        let words = schema
            .fields()
            .iter()
            .zip(rows.columns().iter().map(AsRef::as_ref))
            .map(words)
            .collect::<Result<Vec<_>>>()?;
        for row in 0..rows.num_rows() {
            for (array, words) in rows.columns().iter().zip(&words) {
                match array.as_string_opt::<i32>() {
                    _ if array.is_null(row) => digests.add_length(255),
                    Some(texts) => digests.add_cell(texts.value(row).as_bytes()),
                    None => digests.add_cell(&words[row].to_le_bytes()),
                }
            }
            digests.add_row(&[]);
        }
        progress(0)?;
    }
    digests.finish(false);
    progress(length).map(|()| schema)
}

/// The schema with its time column marked. Only a column that is typed as times can be that.
pub(super) fn with_time(schema: &Schema, context: &Context) -> Result<SchemaRef> {
    let is_time = |data_type: &DataType| matches!(data_type, DataType::Timestamp(..) | DataType::Date32);
    let time = match (&context.options.time, time_column(schema)) {
        _ if context.options.has_no_time() => None,
        (Some(name), _) => {
            let field =
                schema.field(find_column(schema.fields().iter().map(|field| field.name().as_str()), name)?);
            if !is_time(field.data_type()) {
                return Err(Error::Data(format!(
                    "column {name:?} holds {}, and in Parquet a time must be typed as one",
                    field.data_type()
                )));
            }
            Some(field.name().as_str())
        }
        (None, Some(marked)) => Some(schema.field(marked).name().as_str()),
        (None, None) => {
            let times = schema.fields().iter().filter(|field| is_time(field.data_type()));
            let candidates: Vec<(&str, bool)> = times.map(|field| (field.name().as_str(), true)).collect();
            timeline::choose(&candidates, context)?.map(|chosen| candidates[chosen].0)
        }
    };
    let others = own_metadata(schema.metadata()).into_iter().filter(|(key, _)| key != TIME);
    let metadata: HashMap<String, String> =
        others.chain(time.map(|name| (TIME.into(), name.into()))).collect();
    Ok(Arc::new(schema.clone().with_metadata(metadata)))
}
