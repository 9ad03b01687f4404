//! Spelling rows as messages.

use std::borrow::Cow;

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

use super::time::SECOND;
use super::{ENVELOPE, Form, JSON, KEY, USUAL_FORM, json, keys, line, pointer_of, sparkplug};

/// What becomes of the rows that one message gave, where its protocol numbers the messages.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Parts {
    Joined,
    Apart,
}

/// A value that a row has.
pub(super) struct Value<'a> {
    pub pointer: &'a str,
    pub text: String,
    path: &'a [String],
    field: &'a Field,
}

/// A column that holds a field of messages.
struct Column<'a> {
    pointer: String,
    path: Vec<String>,
    field: &'a Field,
    array: &'a dyn Array,
    formatter: ArrayFormatter<'a>,
}

/// A message for each row of a stream, unless it has been joined to the one before.
///
/// Rows that came as messages get the form that they had. Those of a table are spelled as in JSON Lines.
pub(crate) fn restore(stream: &str, rows: &RecordBatch, parts: Parts) -> Result<Vec<Option<Restored>>> {
    let (schema, times) = (rows.schema_ref(), times(rows)?);
    let Some(usual) = schema.metadata().get(USUAL_FORM) else {
        let mut lines = Vec::new();
        write_json_lines(&mut lines, schema, [rows.clone()].into_iter())?;
        let message =
            |(line, time): (&[u8], _)| Restored { time, topic: None, key: None, payload: line.into() };
        return Ok(lines.split(|&byte| byte == b'\n').zip(times).map(message).map(Some).collect());
    };
    let (usual, columns) = (form(usual)?, columns(rows)?);
    let with_role = |key| schema.fields().iter().position(|field| field.metadata().contains_key(key));
    let [forms, message_keys] = [FORM_OF, KEY].map(|key| rows.column(with_role(key)?).as_string_opt());
    let offsets = with_role(OFFSET_OF).and_then(|place| rows.column(place).as_primitive_opt::<Int32Type>());

    let (mut messages, mut numbered) = (Vec::new(), sparkplug::Speller::new(stream));
    for (row, time) in times.into_iter().enumerate() {
        let own = text_at(forms, row).map(form).transpose()?;
        let form = own.as_ref().unwrap_or(&usual);
        let present = columns.iter().filter(|column| column.array.is_valid(row));
        let values = present.map(|column| column.value(row)).collect::<Result<Vec<_>>>()?;
        if let Some(skeleton) = &form.sparkplug {
            numbered.add(&mut messages, skeleton, &values, time, form.continues && parts == Parts::Joined)?;
            continue;
        }
        let offset = offsets.filter(|offsets| offsets.is_valid(row)).map(|offsets| offsets.value(row));
        let payload = text(form, &values, time.map(|nanoseconds| Time { nanoseconds, offset })).into();
        let key = text_at(message_keys, row).map(|key| match hex::decode(key) {
            Ok(bytes) if form.hex_key => bytes,
            _ => key.into(),
        });
        messages.push(Some(Restored { time, topic: None, key, payload }));
    }
    Ok(messages)
}

fn form(json: &str) -> Result<Form> {
    serde_json::from_str(json).map_err(|error| Error::Data(format!("a message's form is invalid: {error}")))
}

fn columns(rows: &RecordBatch) -> Result<Vec<Column<'_>>> {
    let (schema, mut columns) = (rows.schema_ref(), Vec::new());
    for (place, (field, array)) in schema.fields().iter().zip(rows.columns()).enumerate() {
        let has_role = [FORM_OF, KEY, OFFSET_OF].iter().any(|key| field.metadata().contains_key(key));
        if !has_role && Some(place) != time_column(schema) && !field.data_type().is_null() {
            let owner = field.metadata().get(TEXT_OF).and_then(|name| schema.field_with_name(name).ok());
            let pointer = pointer_of(owner.unwrap_or(field));
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::default())?;
            columns.push(Column { path: keys(&pointer).collect(), pointer, field, array, formatter });
        }
    }
    Ok(columns)
}

/// The payload of a row that came as text.
fn text(form: &Form, values: &[Value], time: Option<Time>) -> String {
    let time =
        form.time.as_ref().zip(time).map(|((pointer, spelling), time)| (pointer, spelling.spell(time)));
    if let Some(letters) = &form.line {
        return line::spell(values, letters, time.map(|(_, count)| count));
    }
    match values {
        [value] if form.quoted => value.json(),
        [value] if form.bare => form.literal.as_ref().unwrap_or(&value.text).clone(),
        _ => {
            let is_unquoted = |value: &Value| form.unquoted.iter().any(|pointer| pointer == value.pointer);
            let json = |value: &Value| if is_unquoted(value) { value.text.clone() } else { value.json() };
            let time = time.map(|(pointer, json)| (keys(pointer).collect(), json));
            let values = values.iter().map(|value| (Cow::from(value.path), json(value)));
            let nulls = form.nulls.iter().map(|pointer| (keys(pointer).collect(), "null".into()));
            let members: Vec<_> = time.into_iter().chain(values).chain(nulls).collect();
            json::spell(members.iter().map(|(path, json)| (&path[..], json.as_str())).collect())
        }
    }
}

impl Column<'_> {
    fn value(&self, row: usize) -> Result<Value<'_>> {
        let text = self.formatter.value(row).try_to_string()?;
        Ok(Value { pointer: &self.pointer, text, path: &self.path, field: self.field })
    }
}

impl Value<'_> {
    pub fn is_envelope(&self) -> bool {
        self.field.metadata().contains_key(ENVELOPE)
    }

    pub fn is_text(&self) -> bool {
        *self.field.data_type() == DataType::Utf8 && !self.field.metadata().contains_key(JSON)
    }

    /// The nearest whole number. It may have a fraction if its column has since come to hold floats.
    pub fn whole(&self) -> i128 {
        self.text.parse().unwrap_or_else(|_| self.text.parse().map_or(0, |float: f64| float.round() as i128))
    }

    fn json(&self) -> String {
        let (field, text) = (self.field, self.text.as_str());
        let is_number = field.data_type().is_numeric() && text.parse().is_ok_and(f64::is_finite);
        let is_json =
            is_number || *field.data_type() == DataType::Boolean || field.metadata().contains_key(JSON);
        if is_json { text.into() } else { serde_json::Value::from(text).to_string() }
    }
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
