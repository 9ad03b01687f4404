//! Spelling rows as messages.

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch, StringArray, make_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field, TimeUnit};
use ripplestream_cells::Time;
use ripplestream_errors::{Error, Result};
use ripplestream_streams::messages::Restored;
use ripplestream_timeseries::schema::{FORM_OF, OFFSET_OF, TEXT_OF, time_column};
use ripplestream_timeseries::table::write_json_lines;
use serde_json::Value;

use super::time::SECOND;
use super::{Form, JSON, KEY, USUAL_FORM, keys, pointer_of};

/// Rows that came as messages get the form that they had. Those of a table are spelled as in JSON Lines.
pub(crate) fn restore(rows: &RecordBatch) -> Result<Vec<Restored>> {
    let (schema, times) = (rows.schema_ref(), times(rows)?);
    let Some(usual) = schema.metadata().get(USUAL_FORM) else {
        let mut lines = Vec::new();
        write_json_lines(&mut lines, schema, [rows.clone()].into_iter())?;
        let message = |(line, time): (&[u8], _)| Restored { time, key: None, payload: line.into() };
        return Ok(lines.split(|&byte| byte == b'\n').zip(times).map(message).collect());
    };
    let parse = |json: &str| {
        serde_json::from_str::<Form>(json)
            .map_err(|error| Error::Data(format!("a message's form is invalid: {error}")))
    };
    let usual = parse(usual)?;
    let columns = || schema.fields().iter().zip(rows.columns());
    let with_role =
        |key| columns().find(|(field, _)| field.metadata().contains_key(key)).map(|(_, array)| array);
    let [forms, message_keys] =
        [FORM_OF, KEY].map(|key| with_role(key).and_then(|array| array.as_string_opt()));
    let offsets = with_role(OFFSET_OF).and_then(|array| array.as_primitive_opt::<Int32Type>());
    let mut fields = Vec::new();
    for (place, (field, array)) in columns().enumerate() {
        let has_role = [FORM_OF, KEY, OFFSET_OF].iter().any(|key| field.metadata().contains_key(key));
        if !has_role && Some(place) != time_column(schema) && !field.data_type().is_null() {
            let owner = field.metadata().get(TEXT_OF).and_then(|name| schema.field_with_name(name).ok());
            let path: Vec<String> = keys(&pointer_of(owner.unwrap_or(field))).collect();
            fields.push((path, field, array, ArrayFormatter::try_new(array, &FormatOptions::default())?));
        }
    }

    let restore = |(row, time): (usize, Option<i64>)| {
        let own = text_at(forms, row).map(parse).transpose()?;
        let form = own.as_ref().unwrap_or(&usual);
        let mut members = Vec::new();
        if let Some(((pointer, spelling), nanoseconds)) = form.time.as_ref().zip(time) {
            let offset = offsets.filter(|offsets| offsets.is_valid(row)).map(|offsets| offsets.value(row));
            members.push((keys(pointer).collect(), spelling.spell(Time { nanoseconds, offset })));
        }
        for (path, field, _, formatter) in fields.iter().filter(|(_, _, array, _)| array.is_valid(row)) {
            let text = formatter.value(row).try_to_string()?;
            members.push((path.clone(), if form.bare { text } else { json_of(field, text) }));
        }
        members.extend(form.nulls.iter().map(|pointer| (keys(pointer).collect(), "null".into())));
        let payload = match &members[..] {
            [(_, value)] if form.bare => form.literal.as_ref().unwrap_or(value).clone(),
            _ => object(members.iter().map(|(path, json)| (&path[..], json.as_str())).collect()),
        };
        let key = text_at(message_keys, row).map(|key| if form.hex_key { from_hex(key) } else { key.into() });
        Ok(Restored { time, key, payload: payload.into() })
    };
    times.into_iter().enumerate().map(restore).collect()
}

fn text_at(texts: Option<&StringArray>, row: usize) -> Option<&str> {
    texts.filter(|texts| texts.is_valid(row)).map(|texts| texts.value(row))
}

fn times(rows: &RecordBatch) -> Result<Vec<Option<i64>>> {
    let column = time_column(rows.schema_ref()).map(|place| rows.column(place));
    let Some((column, DataType::Timestamp(unit, _))) = column.map(|column| (column, column.data_type()))
    else {
        return Ok(vec![None; rows.num_rows()]);
    };
    let scale = match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    };
    let counts = make_array(column.to_data().into_builder().data_type(DataType::Int64).build()?);
    Ok(counts.as_primitive::<Int64Type>().iter().map(|count| Some(count?.saturating_mul(scale))).collect())
}

fn json_of(field: &Field, text: String) -> String {
    let is_number = field.data_type().is_numeric() && text.parse().is_ok_and(f64::is_finite);
    let is_json = is_number || *field.data_type() == DataType::Boolean || field.metadata().contains_key(JSON);
    if is_json { text } else { Value::String(text).to_string() }
}

/// The object that has this JSON at each of these paths.
fn object(mut members: Vec<(&[String], &str)>) -> String {
    let mut parts = Vec::new();
    members.reverse();
    while let Some((path, json)) = members.pop() {
        let Some((key, rest)) = path.split_first() else { continue };
        let value = if rest.is_empty() {
            json.into()
        } else {
            let siblings: Vec<_> =
                members.extract_if(.., |(other, _)| other.len() > 1 && other[0] == *key).collect();
            let inner = siblings.into_iter().rev().map(|(other, json)| (&other[1..], json));
            object([(rest, json)].into_iter().chain(inner).collect())
        };
        parts.push(format!("{}:{value}", Value::from(key.as_str())));
    }
    format!("{{{}}}", parts.join(","))
}

fn from_hex(text: &str) -> Vec<u8> {
    let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    text.as_bytes().chunks(2).filter_map(byte).collect()
}
