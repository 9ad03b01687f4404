//! From a payload to its fields.

use ripplestream_cells::{
    Numeral, Stamp, Time, TimeUnit, boolean, is_placeholder, is_surely_the_time, time_field,
};
use ripplestream_streams::messages::Clock;

use super::time::Spelling;
use super::{BARE, Form, dotted, pointer};

/// The most fields in a message, and the most columns that messages may give a stream.
pub(super) const MAX_FIELDS: usize = 1024;
/// An object that lies deeper, or under a longer name, is kept as JSON.
const MAX_DEPTH: usize = 8;
const MAX_NAME_BYTES: usize = 256;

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
    pub(super) likely_time: Option<LikelyTime>,
}

/// A time in a field such as `epoch`, which is among the cells until a stream takes it for the row's time.
#[derive(Debug)]
pub(super) struct LikelyTime {
    /// Its place among the cells.
    pub place: usize,
    pub time: Time,
    pub spelling: Spelling,
}

impl Reading {
    /// The error says why the message is of no use.
    pub fn parse(text: &str, clock: &Clock) -> Result<Self, String> {
        if !text.starts_with('{') {
            return Self::bare(text);
        }
        let mut fields = Vec::new();
        flatten("", text, 1, &mut fields)?;
        let mut names: Vec<&String> = fields.iter().map(|(name, _)| name).collect();
        names.sort_unstable();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("it has the field {:?} twice", dotted(pair[0])));
        }

        let mut reading = Self::default();
        let nulls = fields.extract_if(.., |(_, json)| *json == "null");
        reading.form.nulls = nulls.map(|(name, _)| name).collect();
        match find_time(&fields, clock) {
            Some(place) if clock.field.is_some() || is_surely_the_time(top_level(&fields[place].0)) => {
                let (name, json) = fields.remove(place);
                let (time, spelling) = Spelling::read(json, clock.unit)
                    .map_err(|fault| format!("its field {:?} {fault}", dotted(&name)))?;
                reading.time = Some(time);
                reading.form.time = Some((name, spelling));
            }
            Some(place) => reading.likely_time = LikelyTime::read(place, fields[place].1, clock.unit),
            None => {}
        }
        reading.cells = fields.into_iter().map(|(name, json)| (name, cell(json))).collect();
        Ok(reading)
    }

    /// A payload that is one value, which is read as a table's cell is.
    fn bare(text: &str) -> Result<Self, String> {
        let mut form = Form { bare: true, ..Form::default() };
        let cell = if text.is_empty() {
            return Err("it is empty".into());
        } else if let Some(numeral) = Numeral::alone(text.as_bytes()) {
            number(numeral).filter(|_| !numeral.is_padded()).unwrap_or_else(|| Cell::Text(text.into()))
        } else if let Some(flag) = boolean(text.as_bytes()) {
            form.literal = (text != flag.to_string()).then(|| text.into());
            Cell::Boolean(flag)
        } else if is_placeholder(text.as_bytes()) {
            Cell::Text(text.into())
        } else {
            return Err("it is neither a JSON object nor a number".into());
        };
        Ok(Self { form, cells: vec![(BARE.into(), cell)], ..Self::default() })
    }

    /// Whether the message states its own time.
    pub fn is_timed(&self) -> bool {
        self.time.is_some() || self.likely_time.is_some()
    }
}

impl LikelyTime {
    fn read(place: usize, json: &str, unit: Option<TimeUnit>) -> Option<Self> {
        let (time, spelling) = Spelling::read(json, unit).ok()?;
        // The time of arrival says more than a date without a time of day.
        let stamp = Stamp::parse(json.trim_matches('"').as_bytes());
        stamp.is_none_or(|stamp| stamp.clock.is_some()).then_some(Self { place, time, spelling })
    }
}

/// The place of the field that has the time.
fn find_time(fields: &[(String, &str)], clock: &Clock) -> Option<usize> {
    let find = |is_it: &dyn Fn(&str) -> bool| fields.iter().position(|(name, _)| is_it(&dotted(name)));
    match &clock.field {
        Some(wanted) if wanted.eq_ignore_ascii_case("none") => None,
        Some(wanted) => {
            find(&|name| name == wanted).or_else(|| find(&|name| name.eq_ignore_ascii_case(wanted)))
        }
        None => time_field(fields.iter().map(|(name, _)| top_level(name))),
    }
}

/// The key of a field, or nothing if it is in an inner object.
fn top_level(pointer: &str) -> &str {
    pointer.strip_prefix('/').filter(|key| !key.contains('/')).unwrap_or_default()
}

fn cell(json: &str) -> Cell {
    let exact = match json.as_bytes()[0] {
        b't' | b'f' => boolean(json.as_bytes()).map(Cell::Boolean),
        b'"' => serde_json::from_str(json).ok().map(Cell::Text),
        b'[' | b'{' => None,
        _ => Numeral::alone(json.as_bytes()).and_then(number),
    };
    exact.unwrap_or_else(|| Cell::Json(json.into()))
}

/// The cell for a number, unless it is too great for one.
fn number(numeral: Numeral) -> Option<Cell> {
    if numeral.is_integer() {
        let integer = numeral.scaled(0).filter(|integer| integer.unsigned_abs() < 1 << 53)?;
        return Some(Cell::Integer(integer as i64));
    }
    numeral.float(&mut Vec::new()).map(Cell::Float)
}

/// Adds the pointer and the JSON of each of an object's fields, and of those of the objects in it.
fn flatten<'a>(
    parent: &str,
    object: &'a str,
    depth: usize,
    fields: &mut Vec<(String, &'a str)>,
) -> Result<(), String> {
    let members =
        ripplestream_cells::fields(object.as_bytes()).map_err(|error| format!("it is not JSON: {error}"))?;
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
