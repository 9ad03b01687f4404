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

use super::reading::{Cell, MAX_FIELDS, Reading};
use super::time::SECOND;
use super::{ENVELOPE, FIELD, Form, JSON, KEY, USUAL_FORM, dotted, pointer, pointer_of};
use crate::widening::{MODEST, MODEST_INTEGERS};

const BATCH_CELLS: usize = 1 << 18;

/// In the order in which they get to use a field's plain name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Class {
    Number,
    Boolean,
    Text,
    Json,
    Tag,
    Count,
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
pub(super) struct NewRows {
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
                DataType::Utf8 if has(ENVELOPE) => (pointer, Class::Tag),
                _ if has(ENVELOPE) => (pointer, Class::Count),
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

    /// Adds a row that arrived at this many milliseconds since 1970, and returns any doubt about it. The error says why
    /// the stream cannot take it.
    pub fn add(
        &mut self,
        mut reading: Reading,
        key: Option<&[u8]>,
        arrival: i64,
    ) -> std::result::Result<Option<String>, String> {
        self.take_time(&mut reading);
        let Reading { time, mut form, cells, doubt, .. } = reading;
        let has_zone = self.clock.as_ref().is_none_or(|(_, has_zone)| *has_zone);
        let time = self.fitted(time.unwrap_or_else(|| arrival_time(arrival, has_zone)));
        let time = time.map_err(|fault| format!("its time {fault}"))?;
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
                hex::encode(key)
            })
        });
        let usual = self.usual.get_or_insert_with(|| form.lasting());
        let extras = [
            (Class::Key, key.map(Cell::Text)),
            (Class::Offset, time.offset.filter(|&east| east != 0).map(|east| Cell::Integer(east.into()))),
            (Class::Form, (form != *usual).then(|| Cell::Text(form.to_json()))),
        ];
        for (class, cell) in extras.into_iter().filter_map(|(class, cell)| Some((class, cell?))) {
            self.column(String::new(), class).cells.push((row, cell));
        }
        Ok(doubt)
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
            let field = field.with_data_type(column.data_type()).with_nullable(true);
            column.stored = Some(marked(field, column.is_modest()));
        }
        let (unit, scale) =
            [(TimeUnit::Second, SECOND), (TimeUnit::Millisecond, 1_000_000), (TimeUnit::Microsecond, 1000)]
                .into_iter()
                .find(|(_, scale)| self.times.iter().all(|time| time % scale == 0))
                .unwrap_or((TimeUnit::Nanosecond, 1));
        let time_type = DataType::Timestamp(unit, has_zone.then(|| "UTC".into()));
        let others = self.columns.iter().filter_map(|column| column.stored.clone());
        let fields: Vec<Field> =
            [marked(Field::new(&time, time_type.clone(), true), true)].into_iter().chain(others).collect();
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

    /// Makes the time in a field the row's, if it suits the stream. One such as `epoch` does so only if the stream began with it.
    fn take_time(&self, reading: &mut Reading) {
        let Some(stated) = reading.stated.take() else { return };
        let usual = self.usual.as_ref().and_then(|usual| usual.time.as_ref());
        let is_usual = usual.is_some_and(|(usual, _)| *usual == reading.cells[stated.place].0);
        match self.fitted(stated.time) {
            Ok(time) if stated.is_sure || is_usual || self.clock.is_none() => {
                reading.time = Some(time);
                reading.form.time = Some((reading.cells.remove(stated.place).0, stated.spelling));
            }
            Err(fault) if stated.is_sure => reading.pass_over_time(stated.place, fault),
            _ => {}
        }
    }

    /// A time as the stream can hold it.
    fn fitted(&self, time: Time) -> std::result::Result<Time, &'static str> {
        let began_untimed = self.usual.as_ref().is_some_and(|usual| usual.time.is_none());
        let has_zone = self.clock.as_ref().map(|(_, has_zone)| *has_zone);
        // A stream that began with an arrival time has only our zone, so it takes a device's time on our clock.
        let time = if began_untimed && has_zone == Some(true) { on_own_clock(time) } else { time };
        match (has_zone, time.offset.is_some()) {
            (Some(true), false) => Err("has no zone, and the stream's times have one"),
            (Some(false), true) => Err("has a zone, and the stream's times have none"),
            _ => Ok(time),
        }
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
        let is_envelope = matches!(class, Class::Tag | Class::Count);
        let marks = [ENVELOPE, LABEL].into_iter().filter(|_| is_envelope).map(|key| (key, String::new()));
        let metadata = role.into_iter().chain(field).chain(marks).map(|(key, value)| (key.to_owned(), value));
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

fn marked(mut field: Field, is_modest: bool) -> Field {
    if is_modest {
        field.metadata_mut().insert(MODEST.to_owned(), String::new());
    } else {
        field.metadata_mut().remove(MODEST);
    }
    field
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
            Self::Tag(_) => Class::Tag,
            Self::Count(_) => Class::Count,
        }
    }
}

impl Column {
    fn is_modest(&self) -> bool {
        let is_great =
            |cell: &Cell| matches!(cell, Cell::Integer(it) if it.unsigned_abs() >= MODEST_INTEGERS);
        self.class == Class::Number && !self.cells.iter().any(|(_, cell)| is_great(cell))
    }

    /// The narrowest type for the new values. The writer widens it to the stream's.
    fn data_type(&self) -> DataType {
        match self.class {
            Class::Number if self.cells.is_empty() => DataType::Null,
            Class::Number if self.cells.iter().any(|(_, cell)| matches!(cell, Cell::Float(_))) => {
                DataType::Float64
            }
            Class::Number | Class::Count => DataType::Int64,
            Class::Offset => DataType::Int32,
            Class::Boolean => DataType::Boolean,
            _ => DataType::Utf8,
        }
    }

    fn array(&self, rows: Range<usize>) -> Result<ArrayRef> {
        let first = self.cells.partition_point(|(row, _)| *row < rows.start);
        let mut cells = self.cells[first..].iter().peekable();
        let cells = rows.map(|row| cells.next_if(|(at, _)| *at == row).map(|(_, cell)| cell));
        let integer = |cell: Option<&Cell>| match *cell? {
            Cell::Integer(integer) | Cell::Count(integer) => Some(integer),
            _ => None,
        };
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
                Cell::Text(text) | Cell::Json(text) | Cell::Tag(text) => Some(text),
                _ => None,
            }))),
            integers => arrow_cast::cast(&Int64Array::from_iter(cells.map(integer)), integers)?,
        })
    }
}
