//! Payloads that are JSON objects.

use ripplestream_cells::{Numeral, Stamp, TimeUnit, boolean, is_surely_the_time, non_finite, time_field};
use ripplestream_streams::messages::Clock;
use serde_json::Value;

use super::reading::{Cell, MAX_FIELDS, MAX_NAME_BYTES, Reading, StatedTime, check_fields, check_name};
use super::time::Spelling;
use super::{dotted, pointer};

/// An object that lies deeper, or under a longer name, is kept as JSON.
const MAX_DEPTH: usize = 8;

/// A field's pointer and its JSON.
type Member<'a> = (String, &'a str);

pub(super) fn read(text: &str, clock: &Clock) -> Result<Reading, String> {
    let mut fields = fields(text)?;
    check_fields(fields.iter().map(|(name, _)| name))?;

    let mut reading = Reading::default();
    let nulls = fields.extract_if(.., |(_, json)| *json == "null");
    reading.form.nulls = nulls.map(|(name, _)| name).collect();
    let words = fields.iter().filter(|(_, json)| non_finite(json.as_bytes()).is_some());
    reading.form.unquoted = words.map(|(name, _)| name.clone()).collect();
    let time = find_time(&fields, clock).map(|place| (place, fields[place].1));
    reading.cells = fields.into_iter().map(|(name, json)| (name, cell(json))).collect();
    match time {
        Some((place, json))
            if clock.field.is_some() || is_surely_the_time(top_level(&reading.cells[place].0)) =>
        {
            reading.state_time(place, json, clock);
        }
        Some((place, json)) => reading.stated = likely_time(place, json, clock.unit),
        None => {}
    }
    Ok(reading)
}

/// The object that has this JSON at each of these paths.
pub(super) fn spell(mut members: Vec<(&[String], &str)>) -> String {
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
            spell([(rest, json)].into_iter().chain(inner).collect())
        };
        parts.push(format!("{}:{value}", Value::from(key.as_str())));
    }
    format!("{{{}}}", parts.join(","))
}

/// Firmware prints a failed reading as `nan` or `inf`, which JSON lacks. So a text that is no JSON is read again with
/// digits in their places, and each field then takes what the text has there.
fn fields(text: &str) -> Result<Vec<Member<'_>>, String> {
    let mut fields = Vec::new();
    if flatten("", text, 1, &mut fields).is_ok() {
        return Ok(fields);
    }
    let (valid, mut fields) = (with_digits_for_words(text), Vec::new());
    flatten("", &valid, 1, &mut fields)?;
    let original = |json: &str| &text[json.as_ptr().addr() - valid.as_ptr().addr()..][..json.len()];
    Ok(fields.into_iter().map(|(name, json)| (name, original(json))).collect())
}

fn with_digits_for_words(text: &str) -> String {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || "+-.".contains(letter);
    let (mut valid, mut is_in_string, mut is_escaped) = (String::new(), false, false);
    for piece in text.split_inclusive(|letter| !is_in_word(letter)) {
        let word = piece.trim_end_matches(|letter| !is_in_word(letter));
        let end = &piece[word.len()..];
        if !is_in_string && non_finite(word.as_bytes()).is_some() {
            valid += &"1".repeat(word.len());
        } else {
            valid += word;
        }
        valid += end;
        let end_is_escaped = is_escaped && word.is_empty();
        is_in_string ^= end == "\"" && !end_is_escaped;
        is_escaped = end == "\\" && !end_is_escaped;
    }
    valid
}

fn likely_time(place: usize, json: &str, unit: Option<TimeUnit>) -> Option<StatedTime> {
    let (time, spelling) = Spelling::read(json, unit).ok()?;
    // The time of arrival says more than a date without a time of day.
    let stamp = Stamp::parse(json.trim_matches('"').as_bytes());
    stamp.is_none_or(|stamp| stamp.clock.is_some()).then_some(StatedTime {
        place,
        time,
        spelling,
        is_sure: false,
    })
}

/// The place of the field that has the time.
fn find_time(fields: &[Member], clock: &Clock) -> Option<usize> {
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
        _ if non_finite(json.as_bytes()).is_some() => Some(Cell::Text(json.into())),
        _ => Numeral::alone(json.as_bytes()).and_then(Cell::number),
    };
    exact.unwrap_or_else(|| Cell::Json(json.into()))
}

/// Adds the pointer and the JSON of each of an object's fields, and of those of the objects in it.
fn flatten<'a>(
    parent: &str,
    object: &'a str,
    depth: usize,
    fields: &mut Vec<Member<'a>>,
) -> Result<(), String> {
    let members =
        ripplestream_cells::fields(object.as_bytes()).map_err(|error| format!("it is not JSON: {error}"))?;
    if members.is_empty() && depth > 1 {
        fields.push((parent.into(), object));
    }
    for (key, value) in members {
        check_name(&key)?;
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
