//! A JSON array of objects, as JSON Lines.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read, Write};

use serde::Deserializer;
use serde::de::{Error as _, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::table::Progress;
use crate::{Error, MAX_LINE_BYTES, Result};

/// A header such as `[Wh],[V]` starts with a bracket too, and no brace after it.
pub(super) fn starts(head: &[u8]) -> bool {
    let rest = head.trim_ascii_start().strip_prefix(b"[").map(<[u8]>::trim_ascii_start);
    rest.is_some_and(|rest| rest.starts_with(b"{") || rest.trim_ascii() == b"]")
}

pub(super) fn to_json_lines(input: &mut dyn Read, output: &mut dyn Write, progress: Progress) -> Result<()> {
    let unused = Cell::new(0);
    let mut parser =
        serde_json::Deserializer::from_reader(BufReader::new(Counted { input, unused: &unused }));
    let mut failure = Ok(());
    let each = |object: &RawValue| {
        unused.set(0);
        // In JSON a line break is never part of a text.
        let line = object.get().replace(['\n', '\r'], " ");
        failure = writeln!(output, "{line}").map_err(Error::from).and_then(|()| progress(0));
        failure.is_ok()
    };
    let parsed = parser.deserialize_seq(Elements(each)).and_then(|()| parser.end());
    failure.and(parsed.map_err(|error| Error::Data(format!("it is not a JSON array of objects: {error}"))))
}

/// Refuses an element without end, before it has filled the memory.
struct Counted<'a> {
    input: &'a mut dyn Read,
    unused: &'a Cell<usize>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unused.get() > 2 * MAX_LINE_BYTES {
            return Err(io::Error::other(format!(
                "one is longer than the limit of {} MiB",
                MAX_LINE_BYTES >> 20
            )));
        }
        self.input.read(buffer).inspect(|length| self.unused.set(self.unused.get() + length))
    }
}

/// Hands on each element, for as long as that says to go on.
struct Elements<F>(F);

impl<'de, F: FnMut(&RawValue) -> bool> Visitor<'de> for Elements<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut elements: S) -> std::result::Result<(), S::Error> {
        while let Some(element) = elements.next_element::<Box<RawValue>>()? {
            if !element.get().starts_with('{') || !self.0(&element) {
                return Err(S::Error::custom("an element is no object"));
            }
        }
        Ok(())
    }
}
