//! Quotes that say that a cell of a CSV file is text, though it looks like a number.
//!
//! An export quotes such cells and no others without need, which every reader of CSV accepts. Programs that quote
//! every cell, or all their text, quote the header too, so in their files quotes say nothing.

use std::io::{self, Write};

use csv::ByteRecord;
use ripplestream_cells::{Stamp, boolean, is_missing};

use super::sample::Class;

fn needs_quotes(cell: &[u8], delimiter: u8) -> bool {
    cell.iter().any(|byte| [delimiter, b'"', b'\r', b'\n'].contains(byte))
}

/// Whether a cell is read as a number, a boolean or a date, and not as text. A code with leading zeros is text, and
/// so are a version and a time of day alone.
fn is_value(cell: &[u8]) -> bool {
    match Class::of(cell) {
        Class::Number => !(cell.len() > 1 && cell[0] == b'0' && cell.iter().all(u8::is_ascii_digit)),
        Class::Time => cell.len() >= "2026-01-01".len() && Stamp::parse(cell.trim_ascii()).is_some(),
        Class::Text | Class::Empty => false,
    }
}

/// Writes a cell. One that `is_text` is quoted if it would otherwise be read as anything else.
pub(super) fn write_cell(
    output: &mut impl Write,
    cell: &str,
    delimiter: u8,
    is_text: bool,
) -> io::Result<()> {
    let bytes = cell.as_bytes();
    if needs_quotes(bytes, delimiter) || (is_text && (is_missing(bytes.trim_ascii()) || is_value(bytes))) {
        return write!(output, "\"{}\"", cell.replace('"', "\"\""));
    }
    output.write_all(bytes)
}

/// Whether each cell of a record stands in quotes that it does not need, given the record as it was `written`.
pub(super) fn needless<'a>(
    record: &'a ByteRecord,
    written: &'a [u8],
    delimiter: u8,
) -> impl Iterator<Item = bool> + 'a {
    let mut rest = &written[written.iter().take_while(|byte| b"\r\n".contains(byte)).count()..];
    record.iter().map(move |cell| {
        let is_quoted = rest.starts_with(b"\"");
        let quotes = if is_quoted { 2 + cell.iter().filter(|&&byte| byte == b'"').count() } else { 0 };
        rest = rest.get(cell.len() + quotes + 1..).unwrap_or_default();
        is_quoted && !needs_quotes(cell, delimiter) && !(delimiter != b'\t' && cell.contains(&b','))
    })
}

/// How the cells of one column are quoted.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Quoting {
    /// Whether any has quotes that it does not need, whether any has none, and whether one of those is a value.
    has_quoted: bool,
    has_bare: bool,
    has_bare_value: bool,
}

impl Quoting {
    #[inline(always)]
    pub fn add(&mut self, cell: &[u8], is_quoted: bool) {
        if self.has_bare_value {
            return;
        }
        self.has_quoted |= is_quoted;
        self.has_bare |= !is_quoted;
        let may_be_value = || cell.iter().take(2).any(u8::is_ascii_digit) || boolean(cell).is_some();
        self.has_bare_value = !is_quoted && may_be_value() && is_value(cell);
    }

    /// Whether each of a table's columns is text by its quotes, given whether each holds times. Many programs quote
    /// the time of each row, for the space in it.
    pub fn say_text(columns: &[(Self, bool)]) -> Vec<bool> {
        let is_selective = columns.len() == 1 || columns.iter().any(|(quoting, _)| quoting.has_bare);
        let has_bare_times = columns.iter().any(|(quoting, has_times)| *has_times && quoting.has_bare_value);
        let is_text = |(quoting, has_times): &(Self, bool)| {
            is_selective && quoting.has_quoted && !quoting.has_bare_value && (has_bare_times || !has_times)
        };
        columns.iter().map(is_text).collect()
    }
}
