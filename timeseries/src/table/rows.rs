//! The rows of a delimited or JSON Lines table, with cells by column whatever their order in the line.

use std::collections::HashMap;

use csv::ByteRecord;
use ripplestream_cells::{Stamp, unescaped};

use super::dialect::Dialect;
use super::records::{Extent, NO_DELIMITER, NOT_UTF8, Records, at_line};
use super::sample::{Class, is_rule};
use super::{json, quotes};
use crate::{MAX_COLUMNS, Result};

/// How often something happened, and on which line first.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sightings {
    pub count: u64,
    pub first_line: u64,
}

impl Sightings {
    #[inline]
    pub fn note(&mut self, line: impl FnOnce() -> u64) {
        if self.count == 0 {
            self.first_line = line();
        }
        self.count += 1;
    }
}

/// Lines that are not ordinary rows.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Oddities {
    pub short_rows: Sightings,
    pub empty_rows: Sightings,
    pub comments: Sightings,
    pub headers: Sightings,
    pub unfinished: Sightings,
    pub footers: Sightings,
}

pub(super) struct Rows {
    pub records: Records,
    dialect: Dialect,
    /// The columns so far. More can appear with a new header, or a new key in JSON.
    pub names: Vec<String>,
    pub is_named: Vec<bool>,
    columns: HashMap<String, usize>,
    /// Where each column's cell is in the record.
    places: Vec<usize>,
    /// The cells of the current header, and how many of them a whole row has.
    header: Vec<String>,
    width: usize,
    json_cells: ByteRecord,
    /// For each of those, whether it was a string. In CSV, whether each cell has quotes that it does not need.
    are_quoted: Vec<bool>,
    /// Whether such quotes may say that a cell is text.
    heeds_quotes: bool,
    pub oddities: Oddities,
}

impl Rows {
    pub fn open(extent: &Extent, dialect: &Dialect) -> Result<Self> {
        let mut records = Records::open(extent, dialect.delimiter, !dialect.is_json)?;
        let mut heeds_quotes =
            dialect.header.is_some() && [b',', b'\t', NO_DELIMITER].contains(&dialect.delimiter);
        for _ in 0..dialect.preamble {
            records.advance()?;
            let written = records.with_quotes().unwrap_or_default();
            heeds_quotes &= !quotes::needless(&records.record, written, dialect.delimiter).any(|is| is);
        }
        let mut rows = Self {
            records,
            dialect: dialect.clone(),
            names: Vec::new(),
            is_named: Vec::new(),
            columns: HashMap::new(),
            places: Vec::new(),
            header: Vec::new(),
            width: 0,
            json_cells: ByteRecord::new(),
            are_quoted: Vec::new(),
            heeds_quotes,
            oddities: Oddities::default(),
        };
        if let Some(header) = &dialect.header {
            rows.use_header(header.clone())?;
        }
        Ok(rows)
    }

    /// Moves to the next row, and says whether there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        while self.records.advance()? {
            if self.is_ordinary() || self.is_row()? {
                if self.heeds_quotes {
                    self.are_quoted.clear();
                    if let Some(written) = self.records.with_quotes() {
                        self.are_quoted.extend(quotes::needless(
                            &self.records.record,
                            written,
                            self.dialect.delimiter,
                        ));
                    }
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The cell of a column, unless it is absent or empty.
    #[inline(always)]
    pub fn cell(&self, column: usize) -> Option<&[u8]> {
        let place = *self.places.get(column)?;
        if self.dialect.is_json {
            return self.json_cells.get(place);
        }
        let cell = self.records.record.get(place)?;
        Some(if self.dialect.is_padded { unpad(cell) } else { cell }).filter(|cell| !cell.is_empty())
    }

    /// The same for a column of text, where quotes tell an empty cell from a missing one.
    pub fn text(&self, column: usize) -> Option<&[u8]> {
        self.cell(column).or_else(|| (self.width > 1 && self.is_quoted(column)).then_some(b""))
    }

    #[inline]
    pub fn is_quoted(&self, column: usize) -> bool {
        self.places.get(column).and_then(|&place| self.are_quoted.get(place)) == Some(&true)
    }

    pub fn line(&self) -> u64 {
        self.records.line()
    }

    /// A quick test that nearly all rows pass.
    #[inline(always)]
    fn is_ordinary(&self) -> bool {
        let record = &self.records.record;
        let telltale = record.get(self.dialect.telltale.unwrap_or(0)).unwrap_or_default();
        record.len() == self.width
            && telltale.first().is_some_and(u8::is_ascii_digit)
            && self.dialect.telltale.is_some() == self.dialect.header.is_some()
            && self
                .header
                .get(self.dialect.telltale.unwrap_or(0))
                .is_none_or(|name| name.as_bytes() != telltale)
    }

    fn is_row(&mut self) -> Result<bool> {
        let (record, line) = (&self.records.record, self.records.line());
        let filled = record.iter().filter(|cell| !cell.trim_ascii().is_empty()).count();
        // In a table of one column, "" is how a missing value is written.
        if filled == 0 && (self.width != 1 || self.dialect.is_json) {
            if record.len() > 1 {
                self.oddities.empty_rows.note(|| line);
            }
            return Ok(false);
        }
        // A log's last line may be too little, as yet, to make anything of.
        let is_fragment = if self.dialect.is_json {
            !record.as_slice().trim_ascii().ends_with(b"}")
        } else {
            record.len() == 1 && self.width > 1
        };
        if self.records.is_cut() && is_fragment {
            self.oddities.unfinished.note(|| line);
            return Ok(false);
        }
        if self.dialect.is_json {
            return self.read_object().map(|()| true);
        }
        let first = record.get(0).unwrap_or_default();
        if [&b"#group"[..], b"#datatype", b"#default"].contains(&first)
            || (self.width > 1 && is_rule(record))
            || (first.starts_with(b"#") && record.len() == 1 && self.width > 1)
        {
            self.oddities.comments.note(|| line);
            return Ok(false);
        }
        if self.is_header() {
            self.oddities.headers.note(|| line);
            let cells =
                record.iter().map(|cell| String::from_utf8_lossy(without_bom(cell)).into_owned()).collect();
            return self.use_header(cells).map(|()| false);
        }
        if self.dialect.may_have_footer
            && first.first().is_some_and(u8::is_ascii_alphabetic)
            && Class::of(first) == Class::Text
            && !Stamp::has_unknown_zone(first)
        {
            self.oddities.footers.note(|| line);
            return Ok(false);
        }
        let cells = record.len();
        if self.dialect.header.is_none() && self.width == 0 {
            self.use_header(vec![String::new(); cells])?;
            self.width = cells;
        } else if cells < self.width && self.dialect.delimiter == b' ' && !self.records.is_cut() {
            let cause =
                "since spaces set its cells apart, it does not show which are missing; save the table as CSV";
            return Err(at_line(line, format!("it has {cells} of {} cells, and {cause}", self.width)));
        } else if cells < self.width {
            self.oddities.short_rows.note(|| line);
        } else if record.iter().skip(self.header.len()).any(|cell| !cell.trim_ascii().is_empty()) {
            return Err(at_line(
                line,
                format!("it has {cells} cells, and the table has {} columns", self.header.len()),
            ));
        }
        Ok(true)
    }

    /// The header comes again where files were joined, and changes where a logger gained or lost a sensor.
    fn is_header(&self) -> bool {
        let (Some(header), record) = (&self.dialect.header, &self.records.record) else { return false };
        let is_name = |cell: &[u8], name: &String| without_bom(cell).trim_ascii() == name.trim().as_bytes();
        let has_telltale = self
            .dialect
            .telltale
            .is_some_and(|column| record.get(column).is_some_and(|cell| is_name(cell, &header[column])));
        (record.len() == header.len()
            && header.len() > 1
            && record.iter().zip(header).all(|(cell, name)| is_name(cell, name)))
            || (has_telltale && record.iter().all(|cell| Class::of(cell) <= Class::Text))
    }

    fn use_header(&mut self, cells: Vec<String>) -> Result<()> {
        self.places.fill(usize::MAX);
        for (place, cell) in cells.iter().enumerate() {
            if cell.contains(char::REPLACEMENT_CHARACTER) {
                return Err(at_line(self.line(), format!("the name {cell:?} {NOT_UTF8}")));
            }
            let written = unescaped(cell.trim());
            let written = if self.dialect.is_padded { written.trim_matches('"') } else { written };
            let stem = if written.is_empty() { format!("column{}", place + 1) } else { written.into() };
            let is_free = |name: &String| {
                self.columns.get(name).is_none_or(|&column| self.places[column] == usize::MAX)
            };
            let name = (1..)
                .map(|copy| if copy == 1 { stem.clone() } else { format!("{stem} ({copy})") })
                .find(is_free)
                .unwrap_or_default();
            let column = self.column(&name, !written.is_empty())?;
            self.places[column] = place;
        }
        self.width =
            cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(cells.len(), |last| last + 1);
        self.header = cells;
        Ok(())
    }

    fn column(&mut self, name: &str, is_named: bool) -> Result<usize> {
        if let Some(&column) = self.columns.get(name) {
            return Ok(column);
        }
        if self.names.len() == MAX_COLUMNS {
            return Err(at_line(self.line(), format!("the table passes the limit of {MAX_COLUMNS} columns")));
        }
        self.columns.insert(name.into(), self.names.len());
        self.names.push(name.into());
        self.is_named.push(is_named);
        self.places.push(usize::MAX);
        Ok(self.names.len() - 1)
    }

    fn read_object(&mut self) -> Result<()> {
        let record = std::mem::take(&mut self.records.record);
        self.places.fill(usize::MAX);
        self.json_cells.clear();
        self.are_quoted.clear();
        let read = self.add_fields("", &json::quote_non_finite(record.as_slice()), 0);
        self.records.record = record;
        read
    }

    /// The fields of an inner object become columns such as `gps.lat`. An array stays JSON text.
    fn add_fields(&mut self, prefix: &str, object: &[u8], depth: usize) -> Result<()> {
        let line = self.line();
        let invalid = |error| at_line(line, json::describe(&error));
        for (key, value) in ripplestream_cells::fields(object).map_err(invalid)? {
            let (name, value) = (format!("{prefix}{key}"), value.get());
            if value.starts_with('{') && depth < 8 {
                self.add_fields(&format!("{name}."), value.as_bytes(), depth + 1)?;
                continue;
            }
            let column = self.column(&name, true)?;
            if self.places[column] != usize::MAX {
                return Err(at_line(line, format!("it has the key {name:?} twice")));
            }
            if value != "null" {
                let text: Option<String> = value
                    .starts_with('"')
                    .then(|| serde_json::from_str(value))
                    .transpose()
                    .map_err(invalid)?;
                self.places[column] = self.json_cells.len();
                self.are_quoted.push(text.is_some());
                self.json_cells.push_field(text.as_deref().unwrap_or(value).as_bytes());
            }
        }
        Ok(())
    }
}

/// The CSV reader sees no quotation marks where a space comes before them.
fn unpad(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] if cell.starts_with(b" ") => inner,
        trimmed => trimmed,
    }
}

/// Where files were joined, each header but the first still starts with its file's byte-order mark.
fn without_bom(cell: &[u8]) -> &[u8] {
    cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell)
}
