//! InfluxDB's line protocol, as JSON Lines with the same line numbers.

use std::io::{BufRead, BufReader, Read, Write};

use influxdb_line_protocol::{FieldValue, ParsedLine, parse_lines};
use serde_json::Value;

use crate::table::Progress;
use crate::table::records::at_line;
use crate::{MAX_LINE_BYTES, Result};

pub(super) fn starts(head: &[u8]) -> bool {
    let head = String::from_utf8_lossy(head);
    let first = head.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    first.is_some_and(|line| {
        !line.starts_with('{') && parse_lines(line).next().is_some_and(|point| point.is_ok())
    })
}

pub(super) fn to_json_lines(input: &mut dyn Read, output: &mut dyn Write, progress: Progress) -> Result<()> {
    let (mut input, mut line) = (BufReader::new(input), Vec::new());
    for number in 1.. {
        line.clear();
        match input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? {
            0 => break,
            length if length > MAX_LINE_BYTES => {
                return Err(at_line(
                    number,
                    format!("it is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20),
                ));
            }
            _ => {}
        }
        let text = str::from_utf8(&line).map_err(|_| at_line(number, "it is not UTF-8 text"))?;
        let point = parse_lines(text.trim()).next().transpose();
        let point =
            point.map_err(|error| at_line(number, format!("it is not InfluxDB's line protocol: {error}")))?;
        writeln!(output, "{}", point.as_ref().map(object).unwrap_or_default())?;
        progress(0)?;
    }
    Ok(())
}

/// A name that comes twice stays so, and is refused as it would be in JSON.
fn object(point: &ParsedLine) -> String {
    let time = point.timestamp.map(|count| ("time", Value::from(count)));
    let measurement = ("measurement", point.series.measurement.as_str().into());
    let tags =
        point.series.tag_set.iter().flatten().map(|(name, value)| (name.as_str(), value.as_str().into()));
    let fields = point.field_set.iter().map(|(name, value)| {
        let value = match value {
            FieldValue::I64(number) => Value::from(*number),
            FieldValue::U64(number) => Value::from(*number),
            FieldValue::F64(number) => Value::from(*number),
            FieldValue::Boolean(flag) => Value::from(*flag),
            FieldValue::String(text) => Value::from(text.as_str()),
        };
        (name.as_str(), value)
    });
    let members = time.into_iter().chain([measurement]).chain(tags).chain(fields);
    let members: Vec<String> =
        members.map(|(name, value)| format!("{}:{value}", Value::from(name))).collect();
    format!("{{{}}}", members.join(","))
}
