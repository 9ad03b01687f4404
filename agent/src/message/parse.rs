//! From a payload to its fields.

use std::fmt;

use ripplestream_brokers::MAX_PAYLOAD_BYTES;
use ripplestream_timeseries::table::TimeUnit;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::time::Time;
use super::{BARE, Form, dotted, pointer};

/// The most fields in a message, and the most columns that messages may give a stream.
pub(super) const MAX_FIELDS: usize = 1024;
/// An object that lies deeper, or under a longer name, is kept as JSON.
const MAX_DEPTH: usize = 8;
const MAX_NAME_BYTES: usize = 256;
/// The fields that are tried for the time, in this order.
const TIME_FIELDS: [&str; 4] = ["/time", "/timestamp", "/ts", "/datetime"];

/// Where a source's messages have their time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock {
    /// A field's name, or `none`.
    pub field: Option<String>,
    pub unit: Option<TimeUnit>,
}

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
}

/// A message that has been understood.
#[derive(Debug, Default)]
pub(crate) struct Reading {
    pub(super) time: Option<Time>,
    pub(super) form: Form,
    /// By JSON Pointer.
    pub(super) cells: Vec<(String, Cell)>,
}

impl Reading {
    /// The error says why the message is of no use.
    pub fn parse(payload: &[u8], clock: &Clock) -> Result<Self, String> {
        if payload.len() > MAX_PAYLOAD_BYTES {
            return Err(format!("it has more than {MAX_PAYLOAD_BYTES} bytes, and only those are kept"));
        }
        let text = str::from_utf8(payload).map_err(|_| "it is not UTF-8 text")?;
        // Firmware in C often sends the string's terminator too.
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0' || c == '\u{feff}');
        if !text.starts_with('{') {
            let form = Form { bare: true, ..Form::default() };
            return Ok(Self { time: None, form, cells: vec![(BARE.into(), bare(text)?)] });
        }
        let mut fields = Vec::new();
        flatten("", text, 1, &mut fields)?;
        let mut names: Vec<&String> = fields.iter().map(|(name, _)| name).collect();
        names.sort_unstable();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("it has the field {:?} twice", dotted(pair[0])));
        }

        let mut reading = Self::default();
        if let Some((name, json)) = clock.find(&fields).map(|place| fields.remove(place)) {
            let (time, spelling) = Time::parse(json, clock.unit)
                .map_err(|fault| format!("its field {:?} {fault}", dotted(&name)))?;
            (reading.time, reading.form.time) = (Some(time), Some((name, spelling)));
        }
        for (name, json) in fields {
            match json {
                "null" => reading.form.nulls.push(name),
                _ => reading.cells.push((name, cell(json))),
            }
        }
        Ok(reading)
    }

    /// Whether the message states its own time.
    pub fn is_timed(&self) -> bool {
        self.time.is_some()
    }
}

impl Clock {
    fn find(&self, fields: &[(String, &str)]) -> Option<usize> {
        let find = |is_it: &dyn Fn(&str) -> bool| {
            fields.iter().position(|(name, json)| *json != "null" && is_it(name))
        };
        match &self.field {
            Some(wanted) if wanted.eq_ignore_ascii_case("none") => None,
            Some(wanted) => find(&|name| dotted(name) == *wanted)
                .or_else(|| find(&|name| dotted(name).eq_ignore_ascii_case(wanted))),
            None => TIME_FIELDS.iter().find_map(|wanted| find(&|name| name.eq_ignore_ascii_case(wanted))),
        }
    }
}

/// Whether a sensor would say this in place of a number.
pub(super) fn is_placeholder(text: &str) -> bool {
    let words = [
        "",
        "-",
        "error",
        "inf",
        "-inf",
        "n/a",
        "na",
        "nan",
        "none",
        "null",
        "offline",
        "unavailable",
        "unknown",
    ];
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn bare(text: &str) -> Result<Cell, String> {
    match text {
        "" => Err("it is empty".into()),
        "true" | "false" => Ok(cell(text)),
        _ if is_placeholder(text) => Ok(Cell::Text(text.into())),
        _ if text.parse::<f64>().is_ok() => match cell(text) {
            Cell::Json(text) => Ok(Cell::Text(text)),
            number => Ok(number),
        },
        _ => Err("it is neither a JSON object nor a number".into()),
    }
}

fn cell(json: &str) -> Cell {
    let exact = match json.as_bytes()[0] {
        b't' | b'f' => json.parse().ok().map(Cell::Boolean),
        b'"' => serde_json::from_str(json).ok().map(Cell::Text),
        b'[' | b'{' => None,
        _ if json.contains(['.', 'e', 'E']) => {
            json.parse().ok().filter(|it: &f64| it.is_finite()).map(Cell::Float)
        }
        _ => json.parse().ok().filter(|it: &i64| it.unsigned_abs() < 1 << 53).map(Cell::Integer),
    };
    exact.unwrap_or_else(|| Cell::Json(json.into()))
}

/// Adds the pointer and the JSON of each of an object's fields, and of those of the objects in it.
fn flatten<'a>(
    parent: &str,
    object: &'a str,
    depth: usize,
    fields: &mut Vec<(String, &'a str)>,
) -> Result<(), String> {
    let Members(members) =
        serde_json::from_str(object).map_err(|error| format!("it is not JSON: {error}"))?;
    if members.is_empty() && depth > 1 {
        fields.push((parent.into(), object));
    }
    for (key, value) in members {
        if key.len() > MAX_NAME_BYTES {
            return Err(format!("the name of one of its fields has more than {MAX_NAME_BYTES} bytes"));
        }
        let name = pointer(parent, &key);
        match value.get() {
            json if json.starts_with('{') && depth < MAX_DEPTH && name.len() < MAX_NAME_BYTES => {
                flatten(&name, json, depth + 1, fields)?;
            }
            json => fields.push((name, json)),
        }
        if fields.len() > MAX_FIELDS {
            return Err(format!("it has more than {MAX_FIELDS} fields"));
        }
    }
    Ok(())
}

/// An object's members, with any repeats, and with numbers as they were written.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
