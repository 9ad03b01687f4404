//! What a message says, whichever way it was spelled.

use ripplestream_cells::{Numeral, Time, boolean};
use ripplestream_streams::messages::Clock;
use serde::de::IgnoredAny;

use super::time::Spelling;
use super::{BARE, Form, dotted, json, line};

/// The most fields in a message, and the most columns that messages may give a stream.
pub(super) const MAX_FIELDS: usize = 1024;
pub(super) const MAX_NAME_BYTES: usize = 256;

/// A value in a message.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cell {
    /// Small enough to stay exact if its column turns out to hold floats.
    Integer(i64),
    Float(f64),
    Boolean(bool),
    Text(String),
    /// An array, or anything else that no other kind holds exactly.
    Json(String),
    /// Text that says what the values are of.
    Tag(String),
    /// An integer that is no measurement, and so takes no bound.
    Count(i64),
}

/// A row that a message has been understood to give.
#[derive(Debug, Default)]
pub(super) struct Reading {
    /// A time that is in no field.
    pub time: Option<Time>,
    pub stated: Option<StatedTime>,
    pub form: Form,
    /// By JSON Pointer.
    pub cells: Vec<(String, Cell)>,
    /// What the user should know of how it was read.
    pub doubt: Option<String>,
}

/// The time in a field, which is among the cells until a stream takes it for the row's time.
#[derive(Debug)]
pub(super) struct StatedTime {
    /// Its place among the cells.
    pub place: usize,
    pub time: Time,
    pub spelling: Spelling,
    /// A field such as `epoch` may mean something else.
    pub is_sure: bool,
}

impl Cell {
    /// A measurement that is a whole number.
    pub fn whole(number: i128) -> Self {
        if number.unsigned_abs() < 1 << 53 {
            Self::Integer(number as i64)
        } else {
            Self::Json(number.to_string())
        }
    }

    /// The cell for a number, unless it is too great for one.
    pub fn number(numeral: Numeral) -> Option<Self> {
        if numeral.is_integer() {
            return numeral.scaled(0).map(Self::whole).filter(|cell| matches!(cell, Self::Integer(_)));
        }
        numeral.float(&mut Vec::new()).map(Self::Float)
    }
}

impl Reading {
    /// The rows of a payload that is text. The error says why it is of no use.
    pub fn all_in(text: &str, clock: &Clock) -> Result<Vec<Self>, String> {
        if text.starts_with('{') {
            return Ok(vec![json::read(text, clock)?]);
        }
        line::read(text, clock).unwrap_or_else(|| Ok(vec![Self::bare(text)?]))
    }

    /// A payload that is one value, which is read as a table's cell is.
    fn bare(text: &str) -> Result<Self, String> {
        let mut form = Form { bare: true, ..Form::default() };
        let cell = if text.is_empty() {
            return Err("it is empty".into());
        } else if let Some(numeral) = Numeral::alone(text.as_bytes()) {
            Cell::number(numeral).filter(|_| !numeral.is_padded()).unwrap_or_else(|| Cell::Text(text.into()))
        } else if b".,".iter().any(|&mark| Numeral::scan(text.as_bytes(), mark).is_some()) {
            return Err(
                "it may be one number or two; spell it with a decimal point, and no separators".into()
            );
        } else if let Some(flag) = boolean(text.as_bytes()) {
            form.literal = (text != flag.to_string()).then(|| text.into());
            Cell::Boolean(flag)
        } else if let Ok(content) = serde_json::from_str(text) {
            form.quoted = true;
            Cell::Text(content)
        } else if text.starts_with('[') && serde_json::from_str::<IgnoredAny>(text).is_ok() {
            Cell::Json(text.into())
        } else if text.contains(|letter: char| letter.is_control() && !letter.is_whitespace()) {
            return Err("it has control characters, and so is not text".into());
        } else {
            Cell::Text(text.into())
        };
        Ok(Self { form, cells: vec![(BARE.into(), cell)], ..Self::default() })
    }

    /// Notes that the cell at this place is meant to be the time, and is spelled so in JSON.
    pub fn state_time(&mut self, place: usize, json: &str, clock: &Clock) {
        match Spelling::read(json, clock.unit) {
            Ok((time, spelling)) => self.stated = Some(StatedTime { place, time, spelling, is_sure: true }),
            Err(fault) => self.pass_over_time(place, fault),
        }
    }

    /// Leaves the time at this place among the cells, where no bound may move it.
    pub fn pass_over_time(&mut self, place: usize, fault: &str) {
        let (name, cell) = &mut self.cells[place];
        self.doubt =
            Some(format!("has the time of its arrival, because its field {:?} {fault}", dotted(name)));
        match *cell {
            Cell::Integer(count) => *cell = Cell::Count(count),
            Cell::Float(count) => *cell = Cell::Json(count.to_string()),
            _ => {}
        }
    }

    /// Whether the message states its own time.
    pub fn is_timed(&self) -> bool {
        self.time.is_some() || self.stated.is_some()
    }
}

/// Fails unless these can be the pointers of a row's fields.
pub(super) fn check_fields<'a>(pointers: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let mut pointers: Vec<&String> = pointers.collect();
    pointers.sort_unstable();
    match pointers.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(format!("it has the field {:?} twice", dotted(pair[0]))),
        None => Ok(()),
    }
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    if name.len() > MAX_NAME_BYTES {
        return Err(format!("the name of one of its fields has more than {MAX_NAME_BYTES} bytes"));
    }
    Ok(())
}
