//! The functions that clients' queries of the catalog call, and that the catalog is made with.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, ListBuilder, StringArray, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use pgwire::api::Type;

use crate::values::type_of;

/// The keywords that are likely names of a sensor's columns or streams.
const RESERVED: [&str; 14] = [
    "all",
    "column",
    "default",
    "end",
    "from",
    "group",
    "interval",
    "left",
    "offset",
    "order",
    "right",
    "table",
    "time",
    "timestamp",
];

pub(crate) fn function(name: &str) -> Option<Arc<ScalarUDF>> {
    use DataType::{Int64, Utf8};
    let (arguments, result, make): (_, _, fn(&ArrayRef) -> ArrayRef) = match name {
        "quote_ident" => (vec![Utf8], Utf8, |names| {
            Arc::new(StringArray::from_iter(texts(names).map(|it| it.map(quoted))))
        }),
        "parse_ident" => (vec![Utf8], DataType::new_list(Utf8, true), parts),
        "format_type" => (vec![Int64, Int64], Utf8, |oids| type_names(oids, long_name)),
        "type_name" => (vec![Int64], Utf8, |oids| type_names(oids, Type::name)),
        "type_oid" => (vec![Utf8], Int64, |kinds| {
            numbers(kinds, |kind| kind.parse().map_or(Type::TEXT, |it| type_of(&it)).oid())
        }),
        "table_oid" => (vec![Utf8], Int64, |names| numbers(names, oid_of)),
        _ => return None,
    };
    let call =
        move |arguments: &[ColumnarValue]| Ok(make(&ColumnarValue::values_to_arrays(arguments)?[0]).into());
    Some(Arc::new(create_udf(name, arguments, result, Volatility::Immutable, Arc::new(call))))
}

fn texts(array: &ArrayRef) -> impl Iterator<Item = Option<&str>> {
    array.as_string::<i32>().iter()
}

fn numbers(array: &ArrayRef, number: fn(&str) -> u32) -> ArrayRef {
    Arc::new(Int64Array::from_iter(texts(array).map(|text| text.map(|text| i64::from(number(text))))))
}

fn quoted(name: &str) -> String {
    let is_plain = |(place, letter): (usize, char)| {
        letter.is_ascii_lowercase() || letter == '_' || (place > 0 && letter.is_ascii_digit())
    };
    if !name.is_empty() && name.chars().enumerate().all(is_plain) && !RESERVED.contains(&name) {
        return name.into();
    }
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn parts(names: &ArrayRef) -> ArrayRef {
    let mut lists = ListBuilder::new(StringBuilder::new());
    for name in texts(names) {
        let parts = name.and_then(|name| {
            Parser::new(&GenericDialect).try_with_sql(name).ok()?.parse_multipart_identifier().ok()
        });
        lists.append_option(parts.map(|parts| parts.into_iter().map(|part| Some(part.value))));
    }
    Arc::new(lists.finish())
}

fn type_names(oids: &ArrayRef, name: fn(&Type) -> &str) -> ArrayRef {
    let name = |oid: Option<i64>| Some(name(&Type::from_oid(oid?.try_into().ok()?)?).to_owned());
    Arc::new(StringArray::from_iter(oids.as_primitive::<Int64Type>().iter().map(name)))
}

fn long_name(kind: &Type) -> &str {
    match *kind {
        Type::BOOL => "boolean",
        Type::INT2 => "smallint",
        Type::INT4 => "integer",
        Type::INT8 => "bigint",
        Type::FLOAT4 => "real",
        Type::FLOAT8 => "double precision",
        Type::TIME => "time without time zone",
        Type::TIMESTAMP => "timestamp without time zone",
        Type::TIMESTAMPTZ => "timestamp with time zone",
        _ => kind.name(),
    }
}

/// It stays the same while other streams come and go.
fn oid_of(table: &str) -> u32 {
    let mut hasher = DefaultHasher::new();
    table.hash(&mut hasher);
    (hasher.finish() >> 34) as u32 + (1 << 14)
}
