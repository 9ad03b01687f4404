//! Arrow's columns as PostgreSQL's types and rows.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, IntervalUnit, Schema, Time64MicrosecondType, TimeUnit,
    TimestampMicrosecondType,
};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use pg_interval::Interval;
use pgwire::api::Type;
use pgwire::api::portal::Format;
use pgwire::api::results::{DataRowEncoder, FieldFormat, FieldInfo};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::data::DataRow;
use ripplestream_errors::{Error, Result};
use rust_decimal::Decimal;

const DAY: i64 = 86_400_000_000;

/// What PostgreSQL has no type for is sent as text.
pub(crate) fn type_of(kind: &DataType) -> Type {
    match kind {
        DataType::Boolean => Type::BOOL,
        DataType::Int8 | DataType::UInt8 | DataType::Int16 => Type::INT2,
        DataType::UInt16 | DataType::Int32 => Type::INT4,
        DataType::UInt32 | DataType::Int64 => Type::INT8,
        DataType::Float16 | DataType::Float32 => Type::FLOAT4,
        DataType::Float64 => Type::FLOAT8,
        DataType::Timestamp(_, None) | DataType::Date64 => Type::TIMESTAMP,
        DataType::Timestamp(_, Some(_)) => Type::TIMESTAMPTZ,
        DataType::Date32 => Type::DATE,
        DataType::Time32(_) | DataType::Time64(_) => Type::TIME,
        DataType::Duration(_) | DataType::Interval(_) => Type::INTERVAL,
        _ if kind.is_numeric() => Type::NUMERIC,
        _ => Type::TEXT,
    }
}

/// The type of Arrow's that holds one of PostgreSQL's. A numeric stays text, which keeps all its digits.
pub(crate) fn arrow_type(kind: &Type) -> DataType {
    match *kind {
        Type::BOOL => DataType::Boolean,
        Type::INT2 => DataType::Int16,
        Type::INT4 => DataType::Int32,
        Type::INT8 | Type::OID => DataType::Int64,
        Type::FLOAT4 => DataType::Float32,
        Type::FLOAT8 => DataType::Float64,
        Type::TIMESTAMP => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::TIMESTAMPTZ => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Type::DATE => DataType::Date32,
        Type::TIME => DataType::Time64(TimeUnit::Microsecond),
        Type::INTERVAL => DataType::Interval(IntervalUnit::MonthDayNano),
        _ => DataType::Utf8,
    }
}

pub(crate) fn fields(schema: &Schema, formats: &Format) -> Result<Vec<FieldInfo>> {
    let count = schema.fields().len();
    if count > i16::MAX as usize || matches!(formats, Format::Individual(each) if each.len() != count) {
        return Err(Error::Usage(format!("the answer has {count} columns, which does not fit the request")));
    }
    let fields = schema.fields().iter().enumerate();
    Ok(fields
        .map(|(place, it)| {
            FieldInfo::new(it.name().clone(), None, None, type_of(it.data_type()), formats.format_for(place))
        })
        .collect())
}

/// The rows of a batch, each as its message.
pub(crate) fn rows(
    batch: &RecordBatch,
    fields: &Arc<Vec<FieldInfo>>,
) -> Result<impl Iterator<Item = PgWireResult<DataRow>> + use<>> {
    let columns =
        batch.columns().iter().zip(fields.iter()).map(|(column, field)| convert(column, field.datatype()));
    let columns = columns.collect::<std::result::Result<Vec<_>, _>>()?;
    let (mut encoder, fields) = (DataRowEncoder::new(fields.clone()), fields.clone());
    Ok((0..batch.num_rows()).map(move |row| {
        columns
            .iter()
            .zip(fields.iter())
            .try_for_each(|(column, field)| encode(&mut encoder, column, row, field))?;
        Ok(encoder.take_row())
    }))
}

fn convert(column: &ArrayRef, kind: &Type) -> std::result::Result<ArrayRef, ArrowError> {
    let target = arrow_type(kind);
    if target != DataType::Utf8 || column.data_type() == &target {
        return cast_with_options(column, &target, &CastOptions { safe: false, ..CastOptions::default() });
    }
    let (formatter, nulls) =
        (ArrayFormatter::try_new(column, &FormatOptions::default())?, column.logical_nulls());
    let text = |row| {
        nulls
            .as_ref()
            .is_none_or(|it| it.is_valid(row))
            .then(|| formatter.value(row).try_to_string())
            .transpose()
    };
    Ok(Arc::new((0..column.len()).map(text).collect::<std::result::Result<StringArray, _>>()?))
}

fn encode(
    encoder: &mut DataRowEncoder,
    column: &ArrayRef,
    row: usize,
    field: &FieldInfo,
) -> PgWireResult<()> {
    let unsendable = || {
        PgWireError::ApiError(
            format!("a value of {:?} is outside what its type can send", field.name()).into(),
        )
    };
    let time =
        || column.as_primitive::<TimestampMicrosecondType>().value_as_datetime(row).ok_or_else(unsendable);
    match *field.datatype() {
        _ if column.is_null(row) => encoder.encode_field(&None::<bool>),
        Type::BOOL => encoder.encode_field(&column.as_boolean().value(row)),
        Type::INT2 => encoder.encode_field(&column.as_primitive::<Int16Type>().value(row)),
        Type::INT4 => encoder.encode_field(&column.as_primitive::<Int32Type>().value(row)),
        Type::INT8 => encoder.encode_field(&column.as_primitive::<Int64Type>().value(row)),
        Type::FLOAT4 => encoder.encode_field(&column.as_primitive::<Float32Type>().value(row)),
        Type::FLOAT8 => encoder.encode_field(&column.as_primitive::<Float64Type>().value(row)),
        Type::TIMESTAMP => encoder.encode_field(&time()?),
        Type::TIMESTAMPTZ => encoder.encode_field(&time()?.and_utc()),
        Type::DATE => encoder
            .encode_field(&column.as_primitive::<Date32Type>().value_as_date(row).ok_or_else(unsendable)?),
        Type::TIME => encoder.encode_field(
            &column.as_primitive::<Time64MicrosecondType>().value_as_time(row).ok_or_else(unsendable)?,
        ),
        Type::INTERVAL => {
            let own = column.as_primitive::<IntervalMonthDayNanoType>().value(row);
            let microseconds = own.nanoseconds / 1000;
            let days = own.days.saturating_add((microseconds / DAY) as i32);
            encoder.encode_field(&Interval::new(own.months, days, microseconds % DAY))
        }
        Type::NUMERIC if field.format() == FieldFormat::Binary => encoder.encode_field(
            &column.as_string::<i32>().value(row).parse::<Decimal>().map_err(|_| unsendable())?,
        ),
        _ => encoder.encode_field(&column.as_string::<i32>().value(row)),
    }
}
