//! Parquet's old type for times, which Spark writes. It reaches further than nanoseconds in 64 bits do.

use std::fs::File;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;

use crate::Result;

/// The schema of a file without nested columns, with microseconds for each such column that has a time like 9999-12-31.
/// In nanoseconds that would wrap around to another year.
pub(super) fn fitted(file: &File, stated: &ArrowReaderMetadata) -> Result<Schema> {
    let mut schema = (**stated.schema()).clone();
    for (place, column) in stated.parquet_schema().columns().iter().enumerate() {
        let Some(DataType::Timestamp(TimeUnit::Nanosecond, zone)) =
            schema.fields().get(place).map(|it| it.data_type())
        else {
            continue;
        };
        if column.physical_type() != Type::INT96 {
            continue;
        }
        let mut fields: Vec<Field> = schema.fields().iter().map(|field| (**field).clone()).collect();
        fields[place].set_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()));
        let coarser = Schema::new_with_metadata(fields, schema.metadata().clone());
        if has_far_time(file, stated, &coarser, place)? {
            schema = coarser;
        }
    }
    Ok(schema)
}

/// `schema` has microseconds at this place.
fn has_far_time(file: &File, stated: &ArrowReaderMetadata, schema: &Schema, place: usize) -> Result<bool> {
    let options = ArrowReaderOptions::new().with_schema(Arc::new(schema.clone()));
    let metadata = ArrowReaderMetadata::try_new(stated.metadata().clone(), options)?;
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone()?, metadata);
    for rows in builder.with_projection(ProjectionMask::leaves(stated.parquet_schema(), [place])).build()? {
        let rows = rows?;
        let mut times = rows.column(0).as_primitive::<TimestampMicrosecondType>().iter().flatten();
        if times.any(|time| time.checked_mul(1000).is_none()) {
            return Ok(true);
        }
    }
    Ok(false)
}
