//! Payloads in InfluxDB's line protocol, as Telegraf sends them. Each line is a row.

use std::collections::BTreeMap;

use influxdb_line_protocol::{FieldValue, ParsedLine, parse_lines};
use ripplestream_streams::messages::Clock;

use super::payload::Value;
use super::reading::{Cell, Reading, check_fields, check_name};
use super::{dotted, pointer};

const MEASUREMENT: &str = "/measurement";
const TIME: &str = "/time";

/// It gives `None` unless the first line is of this protocol.
pub(super) fn read(text: &str, clock: &Clock) -> Option<Result<Vec<Reading>, String>> {
    // Most payloads that come here are one number.
    if !text.contains('=') {
        return None;
    }
    let mut lines = parse_lines(text).peekable();
    lines.peek()?.as_ref().ok()?;
    let read = |(line, number): (influxdb_line_protocol::Result<ParsedLine>, u32)| {
        let line =
            line.map_err(|error| format!("its point {number} is not InfluxDB's line protocol: {error}"))?;
        reading(&line, clock)
    };
    Some(lines.zip(1..).map(read).collect())
}

fn reading(line: &ParsedLine, clock: &Clock) -> Result<Reading, String> {
    let mut cells = vec![(MEASUREMENT.to_owned(), Cell::Tag(line.series.measurement.to_string()))];
    for (name, value) in line.series.tag_set.iter().flatten() {
        check_name(name)?;
        cells.push((pointer("", name), Cell::Tag(value.to_string())));
    }
    let (tags, mut letters) = (cells.len(), BTreeMap::new());
    for (name, value) in &line.field_set {
        check_name(name)?;
        let (cell, letter) = match *value {
            FieldValue::I64(number) => (Cell::whole(number.into()), Some('i')),
            FieldValue::U64(number) => (Cell::whole(number.into()), Some('u')),
            FieldValue::F64(number) => (Cell::Float(number), None),
            FieldValue::Boolean(flag) => (Cell::Boolean(flag), None),
            FieldValue::String(ref text) => (Cell::Text(text.to_string()), None),
        };
        letters.extend(letter.map(|letter| (pointer("", name), letter)));
        cells.push((pointer("", name), cell));
    }
    for named_alike in [&cells[..tags], &cells[tags..]] {
        check_fields(named_alike.iter().map(|(name, _)| name))?;
    }

    let mut reading = Reading { cells, ..Reading::default() };
    reading.form.line = Some(letters);
    if let Some(count) = line.timestamp {
        reading.cells.push((TIME.into(), Cell::Count(count)));
        if !clock.field.as_ref().is_some_and(|field| field.eq_ignore_ascii_case("none")) {
            reading.state_time(reading.cells.len() - 1, &count.to_string(), clock);
        }
    }
    Ok(reading)
}

/// The line that has these values. `letters` follow the integers, and `time` is the row's own count.
pub(super) fn spell(values: &[Value], letters: &BTreeMap<String, char>, mut time: Option<String>) -> String {
    let (mut measurement, mut tags, mut fields) = (String::new(), String::new(), Vec::new());
    for value in values {
        let name = escaped(&dotted(value.pointer), ",= ");
        match (value.is_envelope(), value.is_text(), letters.get(value.pointer)) {
            (true, true, _) if value.pointer == MEASUREMENT => measurement = escaped(&value.text, ", "),
            (true, true, _) => tags += &format!(",{name}={}", escaped(&value.text, ",= ")),
            (true, false, _) => time = Some(value.text.clone()),
            (false, true, _) => fields.push(format!("{name}=\"{}\"", escaped(&value.text, "\"\\"))),
            (false, false, Some('u')) => fields.push(format!("{name}={}u", value.whole().max(0))),
            (false, false, Some(letter)) => fields.push(format!("{name}={}{letter}", value.whole())),
            (false, false, None) => fields.push(format!("{name}={}", value.text)),
        }
    }
    [measurement + &tags, fields.join(",")].into_iter().chain(time).collect::<Vec<_>>().join(" ")
}

fn escaped(text: &str, special: &str) -> String {
    text.chars()
        .flat_map(|letter| special.contains(letter).then_some('\\').into_iter().chain([letter]))
        .collect()
}
