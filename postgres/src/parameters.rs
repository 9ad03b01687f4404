//! The values that a client binds to a statement.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use datafusion::arrow::datatypes::DataType;
use pg_interval::Interval;
use pgwire::api::Type;
use pgwire::api::portal::{Format, Portal};
use pgwire::types::FromSqlText;
use pgwire::types::format::FormatOptions;
use postgres_types::{FromSql, Kind};
use ripplestream_errors::{Error, Result};
use ripplestream_sql::Parameter;
use rust_decimal::Decimal;

use crate::values::arrow_type;

type Outcome<T> = std::result::Result<T, Box<dyn std::error::Error + Sync + Send>>;

/// Those of a portal. One without a type stays text, and the query makes of it what it needs.
pub(crate) fn bound<S>(portal: &Portal<S>, types: &[Option<Type>]) -> Result<Vec<Parameter>> {
    if matches!(&portal.parameter_format, Format::Individual(each) if each.len() != portal.parameters.len()) {
        return Err(Error::Usage("the parameters and their formats differ in number".into()));
    }
    let parameter = |(place, bytes): (usize, Option<&[u8]>)| {
        let kind = types.get(place).cloned().flatten().unwrap_or(Type::TEXT);
        let value = decode(bytes, &kind, portal.parameter_format.is_binary(place));
        value.map_err(|error| {
            Error::Usage(format!("the parameter ${} is no {}: {error}", place + 1, kind.name()))
        })
    };
    portal.parameters.iter().map(|bytes| bytes.as_deref()).enumerate().map(parameter).collect()
}

/// The null of a type.
pub(crate) fn null(kind: &Type) -> Parameter {
    Parameter::try_from(in_query(kind)).unwrap_or(Parameter::Null)
}

/// The type that a query gets a parameter in. Arithmetic on small integers would wrap.
fn in_query(kind: &Type) -> DataType {
    match kind.kind() {
        Kind::Array(member) => DataType::new_list(in_query(member), true),
        _ if *kind == Type::NUMERIC => DataType::Float64,
        _ if arrow_type(kind).is_integer() => DataType::Int64,
        _ => arrow_type(kind),
    }
}

fn decode(bytes: Option<&[u8]>, kind: &Type, is_binary: bool) -> Outcome<Parameter> {
    let Some(bytes) = bytes else { return Ok(null(kind)) };
    if let Kind::Array(member) = kind.kind() {
        let texts = match is_binary {
            true => Vec::<Option<Text>>::from_sql(kind, bytes)?
                .into_iter()
                .map(|it| it.map(|Text(text)| text))
                .collect(),
            false => {
                Vec::<Option<String>>::from_sql_text(&Type::TEXT_ARRAY, bytes, &FormatOptions::default())?
            }
        };
        let values = texts.iter().map(|text| decode(text.as_deref().map(str::as_bytes), member, false));
        return Ok(Parameter::List(Parameter::new_list_nullable(
            &values.collect::<Outcome<Vec<_>>>()?,
            &in_query(member),
        )));
    }
    let text = match *kind {
        _ if is_binary => Text::from_sql(kind, bytes)?.0,
        // Arrow reads `3 hours`, and not PostgreSQL's `03:00:00`.
        Type::INTERVAL if bytes.contains(&b':') => {
            spelled(Interval::from_sql_text(kind, bytes, &FormatOptions::default())?)
        }
        _ => str::from_utf8(bytes)?.into(),
    };
    Ok(Parameter::try_from_string(text, &in_query(kind))?)
}

/// A value that came in binary, as the text that Arrow reads.
struct Text(String);

impl FromSql<'_> for Text {
    fn from_sql(kind: &Type, bytes: &[u8]) -> Outcome<Self> {
        Ok(Self(match *kind {
            Type::BOOL => bool::from_sql(kind, bytes)?.to_string(),
            Type::INT2 => i16::from_sql(kind, bytes)?.to_string(),
            Type::INT4 => i32::from_sql(kind, bytes)?.to_string(),
            Type::INT8 => i64::from_sql(kind, bytes)?.to_string(),
            Type::OID => u32::from_sql(kind, bytes)?.to_string(),
            Type::FLOAT4 => f32::from_sql(kind, bytes)?.to_string(),
            Type::FLOAT8 => f64::from_sql(kind, bytes)?.to_string(),
            Type::NUMERIC => Decimal::from_sql(kind, bytes)?.to_string(),
            Type::DATE => NaiveDate::from_sql(kind, bytes)?.to_string(),
            Type::TIME => NaiveTime::from_sql(kind, bytes)?.to_string(),
            Type::TIMESTAMP => NaiveDateTime::from_sql(kind, bytes)?.to_string(),
            Type::TIMESTAMPTZ => DateTime::<Utc>::from_sql(kind, bytes)?.to_rfc3339(),
            Type::INTERVAL => spelled(<Interval as FromSql>::from_sql(kind, bytes)?),
            _ if <&str as FromSql>::accepts(kind) => <&str>::from_sql(kind, bytes)?.into(),
            _ => return Err("its type is not supported".into()),
        }))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

fn spelled(Interval { months, days, microseconds }: Interval) -> String {
    format!("{months} months {days} days {microseconds} microseconds")
}
