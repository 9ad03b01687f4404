//! Gathering one stream's messages into columns.
//!
//! A field gets a column for each class of value that it has had, so no value ever has to change its type.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, NullArray, RecordBatch, StringArray, make_array,
};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use ripplestream_cells::{Time, is_placeholder};
use ripplestream_errors::Result;
use ripplestream_timeseries::schema::{FORM_OF, LABEL, OFFSET_OF, TEXT_OF, TIME, principal, time_column};

use super::parse::{Cell, LikelyTime, MAX_FIELDS};
use super::time::SECOND;
use super::{FIELD, Form, JSON, KEY, Reading, USUAL_FORM, dotted, pointer, pointer_of};

const BATCH_CELLS: usize = 1 << 18;

/// In the order in which they get to use a field's plain name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Class {
    Number,
    Boolean,
    Text,
    Json,
    Key,
    Offset,
    Form,
}

struct Column {
    /// Empty for the classes that are no field.
    pointer: String,
    class: Class,
    /// The column as the stream has it.
    stored: Option<Field>,
    /// The rows that have a value, in order.
    cells: Vec<(usize, Cell)>,
}

/// The new rows of a stream.
#[derive(Default)]
pub(crate) struct NewRows {
    /// The names that are in use, in lower case.
    names: HashSet<String>,
    /// The time column's name, and whether it has a zone.
    clock: Option<(String, bool)>,
    usual: Option<Form>,
    times: Vec<i64>,
    columns: Vec<Column>,
    places: HashMap<(String, Class), usize>,
}

/// Each column that can take a bound, with the name of its field.
pub fn measurements(schema: &Schema) -> impl Iterator<Item = (&str, String)> {
    let is_measured = |field: &&Arc<Field>| {
        let is_number = field.data_type().is_integer() || field.data_type().is_floating();
        is_number && principal(field).is_none() && !field.metadata().contains_key(LABEL)
    };
    schema
        .fields()
        .iter()
        .filter(is_measured)
        .map(|field| (field.name().as_str(), dotted(&pointer_of(field))))
}

impl NewRows {
    /// For a stream with this schema, or a new one.
    pub fn new(stored: Option<&Schema>) -> Self {
        let mut draft = Self::default();
        let Some(stored) = stored else { return draft };
        draft.usual = stored.metadata().get(USUAL_FORM).and_then(|json| serde_json::from_str(json).ok());
        draft.clock = time_column(stored)
            .map(|place| stored.field(place))
            .map(|time| (time.name().clone(), matches!(time.data_type(), DataType::Timestamp(_, Some(_)))));
        for field in stored.fields() {
            draft.names.insert(field.name().to_lowercase());
            let has = |key| field.metadata().contains_key(key);
            let owner = field.metadata().get(TEXT_OF).and_then(|name| stored.field_with_name(name).ok());
            let pointer = pointer_of(owner.unwrap_or(field));
            let (pointer, class) = match field.data_type() {
                _ if has(OFFSET_OF) => (String::new(), Class::Offset),
                _ if has(FORM_OF) => (String::new(), Class::Form),
                _ if has(KEY) => (String::new(), Class::Key),
                _ if has(JSON) => (pointer, Class::Json),
                DataType::Utf8 => (pointer, Class::Text),
                DataType::Boolean => (pointer, Class::Boolean),
                // It could not take a negative number.
                DataType::UInt64 => continue,
                other if other.is_integer() || other.is_floating() || other.is_null() => {
                    (pointer, Class::Number)
                }
                _ => continue,
            };
            draft.column(pointer, class).stored.get_or_insert((**field).clone());
        }
        draft
    }

    /// Adds a message that arrived at this many milliseconds since 1970, or says why the stream cannot take it.
    pub fn add(
        &mut self,
        reading: Reading,
        key: Option<&[u8]>,
        arrival: i64,
    ) -> std::result::Result<(), String> {
        let Reading { mut time, mut form, mut cells, likely_time } = reading;
        if let Some(likely) =
            likely_time.filter(|likely| self.takes_time_from(&cells[likely.place].0, likely))
        {
            time = Some(likely.time);
            form.time = Some((cells.remove(likely.place).0, likely.spelling));
        }
        let has_zone = self.clock.as_ref().map(|(_, has_zone)| *has_zone);
        let time = time.unwrap_or_else(|| arrival_time(arrival, has_zone != Some(false)));
        // A stream that began with an arrival time has only our zone, so it takes a device's time on our clock.
        let began_untimed = self.usual.as_ref().is_some_and(|usual| usual.time.is_none());
        let time = if began_untimed && has_zone == Some(true) { on_own_clock(time) } else { time };
        match (has_zone, time.offset.is_some()) {
            (Some(true), false) => return Err("its time has no zone, and the stream's times have one".into()),
            (Some(false), true) => return Err("its time has a zone, and the stream's times have none".into()),
            _ => {}
        }
        if self.columns.len() + cells.len() > MAX_FIELDS {
            let is_new =
                |(name, cell): &&(String, Cell)| !self.places.contains_key(&(name.clone(), cell.class()));
            let new = cells.iter().filter(is_new).count();
            if new > 0 && self.columns.len() + new > MAX_FIELDS {
                return Err(format!("its new fields would give the stream more than {MAX_FIELDS}"));
            }
        }
        if self.clock.is_none() {
            let name = self.claim(form.time.as_ref().map_or("time".into(), |(name, _)| dotted(name)));
            self.clock = Some((name, time.offset.is_some()));
        }

        let row = self.times.len();
        self.times.push(time.nanoseconds);
        for (pointer, cell) in cells {
            self.column(pointer, cell.class()).cells.push((row, cell));
        }
        let key = key.map(|key| {
            String::from_utf8(key.into()).unwrap_or_else(|_| {
                form.hex_key = true;
                key.iter().map(|byte| format!("{byte:02x}")).collect()
            })
        });
        let usual =
            self.usual.get_or_insert_with(|| Form { nulls: Vec::new(), literal: None, ..form.clone() });
        let extras = [
            (Class::Key, key.map(Cell::Text)),
            (Class::Offset, time.offset.filter(|&east| east != 0).map(|east| Cell::Integer(east.into()))),
            (Class::Form, (form != *usual).then(|| Cell::Text(form.to_json()))),
        ];
        for (class, cell) in extras.into_iter().filter_map(|(class, cell)| Some((class, cell?))) {
            self.column(String::new(), class).cells.push((row, cell));
        }
        Ok(())
    }

    /// The rows and their schema, if there are any. `has_bound` says which fields the user takes for numbers.
    pub fn finish(
        mut self,
        has_bound: impl Fn(&str) -> bool,
    ) -> Option<(SchemaRef, impl Iterator<Item = Result<RecordBatch>>)> {
        let (time, has_zone) = self.clock.clone().filter(|_| !self.times.is_empty())?;
        // A sensor that is unavailable at first still gets a column of numbers.
        let awaits_numbers = |column: &&Column| {
            let is_placeholder = |(_, cell): &(usize, Cell)| matches!(cell, Cell::Text(text) if is_placeholder(text.as_bytes()));
            (column.class, &column.stored) == (Class::Text, &None)
                && (column.cells.iter().all(is_placeholder) || has_bound(&dotted(&column.pointer)))
        };
        for pointer in
            self.columns.iter().filter(awaits_numbers).map(|it| it.pointer.clone()).collect::<Vec<_>>()
        {
            self.column(pointer, Class::Number);
        }

        let mut order: Vec<usize> = (0..self.columns.len()).collect();
        order.sort_by_key(|&place| self.columns[place].class);
        for place in order {
            let field = self.columns[place].stored.take().unwrap_or_else(|| self.new_field(place, &time));
            let column = &mut self.columns[place];
            column.stored = Some(field.with_data_type(column.data_type()).with_nullable(true));
        }
        let (unit, scale) =
            [(TimeUnit::Second, SECOND), (TimeUnit::Millisecond, 1_000_000), (TimeUnit::Microsecond, 1000)]
                .into_iter()
                .find(|(_, scale)| self.times.iter().all(|time| time % scale == 0))
                .unwrap_or((TimeUnit::Nanosecond, 1));
        let time_type = DataType::Timestamp(unit, has_zone.then(|| "UTC".into()));
        let others = self.columns.iter().filter_map(|column| column.stored.clone());
        let fields: Vec<Field> =
            [Field::new(&time, time_type.clone(), true)].into_iter().chain(others).collect();
        let usual = self.usual.take().unwrap_or_default().to_json();
        let metadata = HashMap::from([(TIME.to_owned(), time), (USUAL_FORM.to_owned(), usual)]);
        let schema = Arc::new(Schema::new_with_metadata(fields, metadata));

        let step = BATCH_CELLS / schema.fields().len();
        let batches = (0..self.times.len()).step_by(step);
        Some((
            schema.clone(),
            batches.map(move |start| {
                let rows = start..self.times.len().min(start + step);
                let times =
                    Int64Array::from_iter_values(self.times[rows.clone()].iter().map(|time| time / scale));
                let times =
                    make_array(times.into_data().into_builder().data_type(time_type.clone()).build()?);
                let others = self.columns.iter().map(|column| column.array(rows.clone()));
                Ok(RecordBatch::try_new(
                    schema.clone(),
                    [Ok(times)].into_iter().chain(others).collect::<Result<_>>()?,
                )?)
            }),
        ))
    }

    /// Whether a field such as `epoch` gives a row its time. In a stream that began without, it stays a column.
    fn takes_time_from(&self, field: &str, likely: &LikelyTime) -> bool {
        let Some((_, has_zone)) = self.clock else { return true };
        let usual = self.usual.as_ref().and_then(|usual| usual.time.as_ref());
        usual.is_some_and(|(usual, _)| usual == field) && has_zone == likely.time.offset.is_some()
    }

    fn column(&mut self, pointer: String, class: Class) -> &mut Column {
        let place = *self.places.entry((pointer, class)).or_insert_with_key(|(pointer, _)| {
            self.columns.push(Column { pointer: pointer.clone(), class, stored: None, cells: Vec::new() });
            self.columns.len() - 1
        });
        &mut self.columns[place]
    }

    /// Names a column that the stream lacks. Its type is still to be set.
    fn new_field(&mut self, place: usize, time: &str) -> Field {
        let (own, class) = (self.columns[place].pointer.clone(), self.columns[place].class);
        let numbers =
            self.places.get(&(own.clone(), Class::Number)).and_then(|&it| self.columns[it].stored.as_ref());
        let (plain, suffix) = (dotted(&own), format!("{class:?}").to_lowercase());
        let (wanted, role) = match (class, numbers.map(Field::name)) {
            (Class::Key, _) => ("key".into(), Some((KEY, String::new()))),
            (Class::Offset, _) => (format!("{time} (offset)"), Some((OFFSET_OF, time.into()))),
            (Class::Form, _) => (format!("{time} (form)"), Some((FORM_OF, time.into()))),
            (Class::Text, Some(numbers)) => (format!("{numbers} (text)"), Some((TEXT_OF, numbers.clone()))),
            _ => {
                // Among bounds, * means every column.
                let is_free = !["", "*"].contains(&&*plain) && !self.names.contains(&plain.to_lowercase());
                let name = if is_free { plain } else { format!("{plain} ({suffix})") };
                (name, (class == Class::Json).then(|| (JSON, String::new())))
            }
        };
        let name = self.claim(wanted);
        let is_field = !own.is_empty() && role.as_ref().is_none_or(|(key, _)| *key != TEXT_OF);
        let field = (is_field && own != pointer("", &name)).then_some((FIELD, own));
        let metadata = role.into_iter().chain(field).map(|(key, value)| (key.to_owned(), value));
        Field::new(name, DataType::Null, true).with_metadata(HashMap::from_iter(metadata))
    }

    /// Takes this name, or the nearest that is free.
    fn claim(&mut self, wanted: String) -> String {
        let mut name = wanted.clone();
        for number in 2.. {
            if self.names.insert(name.to_lowercase()) {
                break;
            }
            name = format!("{wanted} {number}");
        }
        name
    }
}

/// A stream whose times have no zone is taken to be on the gateway's own clock.
fn arrival_time(milliseconds: i64, has_zone: bool) -> Time {
    let instant = Timestamp::from_millisecond(milliseconds).unwrap_or_default();
    let east = if has_zone { 0 } else { TimeZone::system().to_offset(instant).seconds() };
    let nanoseconds = (milliseconds + 1000 * i64::from(east)).saturating_mul(1_000_000);
    Time { nanoseconds, offset: has_zone.then_some(0) }
}

/// Gives a time that has no zone the gateway's. It is still spelled as it came.
fn on_own_clock(time: Time) -> Time {
    let civil =
        Offset::UTC.to_datetime(Timestamp::from_nanosecond(time.nanoseconds.into()).unwrap_or_default());
    match (time.offset, TimeZone::system().to_timestamp(civil)) {
        (None, Ok(instant)) => {
            let east = i128::from(time.nanoseconds) - instant.as_nanosecond();
            Time {
                nanoseconds: instant.as_nanosecond() as i64,
                offset: Some((east / i128::from(SECOND)) as i32),
            }
        }
        _ => time,
    }
}

impl Cell {
    fn class(&self) -> Class {
        match self {
            Self::Integer(_) | Self::Float(_) => Class::Number,
            Self::Boolean(_) => Class::Boolean,
            Self::Text(_) => Class::Text,
            Self::Json(_) => Class::Json,
        }
    }
}

impl Column {
    /// The narrowest type for the new values. The writer widens it to the stream's.
    fn data_type(&self) -> DataType {
        match self.class {
            Class::Number if self.cells.is_empty() => DataType::Null,
            Class::Number if self.cells.iter().any(|(_, cell)| matches!(cell, Cell::Float(_))) => {
                DataType::Float64
            }
            Class::Number => DataType::Int64,
            Class::Offset => DataType::Int32,
            Class::Boolean => DataType::Boolean,
            _ => DataType::Utf8,
        }
    }

    fn array(&self, rows: Range<usize>) -> Result<ArrayRef> {
        let first = self.cells.partition_point(|(row, _)| *row < rows.start);
        let mut cells = self.cells[first..].iter().peekable();
        let cells = rows.map(|row| cells.next_if(|(at, _)| *at == row).map(|(_, cell)| cell));
        let integer = |cell: Option<&Cell>| if let Some(&Cell::Integer(it)) = cell { Some(it) } else { None };
        Ok(match self.stored.as_ref().map_or(&DataType::Null, Field::data_type) {
            DataType::Null => Arc::new(NullArray::new(cells.len())),
            DataType::Boolean => {
                Arc::new(BooleanArray::from_iter(cells.map(|cell| Some(cell? == &Cell::Boolean(true)))))
            }
            DataType::Float64 => Arc::new(Float64Array::from_iter(cells.map(|cell| match cell {
                Some(&Cell::Float(float)) => Some(float),
                _ => integer(cell).map(|integer| integer as f64),
            }))),
            DataType::Utf8 => Arc::new(StringArray::from_iter(cells.map(|cell| match cell? {
                Cell::Text(text) | Cell::Json(text) => Some(text),
                _ => None,
            }))),
            integers => arrow_cast::cast(&Int64Array::from_iter(cells.map(integer)), integers)?,
        })
    }
}
