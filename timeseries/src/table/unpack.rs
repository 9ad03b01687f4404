//! Reading a Parquet file's rows in little memory, and refusing a file that unpacks without end.
//!
//! Parquet can say in a few bytes that a long text comes a billion times. So texts are read as views, which share
//! their bytes, and are counted before they are copied.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Encoding;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::{int96, pages};
use crate::schema::{ATTRS, TAGS, UNIT, conform, unify};
use crate::{Error, Result};

/// A file may unpack to this much, and to so many times its size more. A value counts as 8 bytes and its text.
const FREE_BYTES: u64 = 256 << 20;
const MAX_RATIO: u64 = 100_000;
/// The text of one row.
const MAX_ROW_BYTES: usize = 16 << 20;
/// The reader takes at most so many values at a time, and about so many bytes.
const BATCH_VALUES: usize = 1 << 18;
const BATCH_BYTES: u64 = 64 << 20;
/// The text of the rows that are handed on at a time.
const PIECE_BYTES: usize = 8 << 20;

/// A file's rows, in the types that are stored.
pub(super) struct Unpacker {
    pub schema: SchemaRef,
    reader: ParquetRecordBatchReader,
    /// What has been read and is yet to be handed on, the next last.
    pieces: Vec<RecordBatch>,
    rows: u64,
    unpacked: u64,
    limit: u64,
}

impl Unpacker {
    pub fn open(path: &Path) -> Result<Self> {
        guarded(|| {
            let file = Arc::new(File::open(path)?);
            let limit = FREE_BYTES.saturating_add(file.metadata()?.len().saturating_mul(MAX_RATIO));
            let stated = ArrowReaderMetadata::load(&*file, ArrowReaderOptions::new())?;
            unify(None, stated.schema())?;
            check_stated_size(stated.metadata(), limit)?;
            pages::check(&file, stated.metadata())?;
            let types = int96::fitted(&file, &stated)?;
            let schema = described(&*unify(None, &types)?, &types);

            let mut rows = (BATCH_VALUES / schema.fields().len()).max(16);
            for group in stated.metadata().row_groups() {
                rows = rows.min((BATCH_BYTES / row_bytes(&file, group)?.max(1)).max(1) as usize);
            }
            let options = ArrowReaderOptions::new().with_schema(with_views(&types, &schema));
            let viewed = ArrowReaderMetadata::try_new(stated.metadata().clone(), options)?;
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone()?, viewed);
            let reader = builder.with_batch_size(rows).build()?;
            Ok(Self { schema, reader, pieces: Vec::new(), rows: 0, unpacked: 0, limit })
        })
    }

    fn read(&mut self) -> Result<Option<RecordBatch>> {
        while self.pieces.is_empty() {
            let Some(rows) = self.reader.next().transpose()? else { return Ok(None) };
            self.cut(&rows)?;
        }
        self.pieces.pop().map(|rows| conform(&rows, &self.schema)).transpose()
    }

    /// Checks rows against the limits, and cuts them into pieces.
    fn cut(&mut self, rows: &RecordBatch) -> Result<()> {
        let mut lengths = vec![0; rows.num_rows()];
        for texts in rows.columns().iter().filter_map(|array| array.as_string_view_opt()) {
            for (length, text) in lengths.iter_mut().zip(texts) {
                *length += text.map_or(0, str::len);
            }
        }
        if let Some(row) = lengths.iter().position(|&length| length > MAX_ROW_BYTES) {
            let row = self.rows + row as u64 + 1;
            let limit = MAX_ROW_BYTES >> 20;
            return Err(Error::Data(format!("row {row}: its text is longer than the limit of {limit} MiB")));
        }
        self.rows += rows.num_rows() as u64;
        self.unpacked += (8 * rows.num_rows() * rows.num_columns() + lengths.iter().sum::<usize>()) as u64;
        check_size(self.unpacked, self.limit)?;

        let mut end = rows.num_rows();
        let mut bytes = 0;
        for (row, length) in lengths.iter().enumerate().rev() {
            bytes += length;
            if bytes >= PIECE_BYTES || row == 0 {
                self.pieces.push(rows.slice(row, end - row));
                end = row;
                bytes = 0;
            }
        }
        Ok(())
    }
}

impl Iterator for Unpacker {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        guarded(|| self.read()).transpose()
    }
}

/// The schema in which a file is stored, with the units, tags and `attrs` of its `own`.
fn described(stored: &Schema, own: &Schema) -> SchemaRef {
    let field = |(stored, own): (&Arc<Field>, &Arc<Field>)| {
        let mut field = Field::clone(stored);
        field.metadata_mut().extend(own.metadata().get(UNIT).map(|unit| (UNIT.to_owned(), unit.clone())));
        field
    };
    let mut metadata = stored.metadata().clone();
    metadata.extend(
        [TAGS, ATTRS].into_iter().filter_map(|key| Some((key.to_owned(), own.metadata().get(key)?.clone()))),
    );
    Arc::new(Schema::new_with_metadata(
        Vec::from_iter(stored.fields().iter().zip(own.fields()).map(field)),
        metadata,
    ))
}

/// The parquet crate panics on some damaged files.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(pages::damaged()))
}

/// The file's own schema, with views for the columns that are `stored` as text.
fn with_views(own: &Schema, stored: &Schema) -> SchemaRef {
    let fields = own.fields().iter().zip(stored.fields()).map(|(own, stored)| match stored.data_type() {
        DataType::Utf8 => Field::clone(own).with_data_type(DataType::Utf8View),
        _ => Field::clone(own),
    });
    Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), own.metadata().clone()))
}

fn check_size(unpacked: u64, limit: u64) -> Result<()> {
    if unpacked <= limit {
        return Ok(());
    }
    Err(Error::Data(format!(
        "it unpacks to more than the limit, which is {} MiB and {MAX_RATIO} times the size of a Parquet file",
        FREE_BYTES >> 20
    )))
}

/// Refuses a file whose own figures pass a limit, before any of it is unpacked.
fn check_stated_size(metadata: &ParquetMetaData, limit: u64) -> Result<()> {
    let mut unpacked = 0u64;
    for group in metadata.row_groups() {
        let rows = group.num_rows().unsigned_abs();
        for column in group.columns() {
            let bytes = column.uncompressed_size().unsigned_abs();
            // A column's pages have headers too, and its dictionary may have texts that no row takes.
            if bytes > BATCH_BYTES && bytes / rows.max(1) > 2 * MAX_ROW_BYTES as u64 {
                let name = column.column_path().string();
                let limit = MAX_ROW_BYTES >> 20;
                return Err(Error::Data(format!(
                    "column {name:?} has text longer than the limit of {limit} MiB"
                )));
            }
            unpacked = unpacked.saturating_add(bytes.max(rows.saturating_mul(8)));
        }
    }
    check_size(unpacked, limit)
}

/// About the most memory that a row of a group takes while its texts are views.
fn row_bytes(file: &Arc<File>, group: &RowGroupMetaData) -> Result<u64> {
    let rows = group.num_rows().unsigned_abs().max(1);
    let mut bytes = 0;
    for column in group.columns() {
        let mut longest = column.uncompressed_size().unsigned_abs() / rows;
        // In this encoding each text is made anew from the one before, and may be as long as its page.
        if column.encodings().any(|encoding| encoding == Encoding::DELTA_BYTE_ARRAY) {
            for page in SerializedPageReader::new(file.clone(), column, rows as usize, None)? {
                longest = longest.max(page?.buffer().len() as u64);
            }
        }
        bytes += longest;
    }
    Ok(bytes)
}
