//! A text table's first lines, with each cell classed as a number, a time or text.

use std::collections::BTreeMap;

use csv::ByteRecord;
use ripplestream_cells::{Clock, MARKS, Numeral, Stamp, boolean, is_missing, non_finite};

use super::records::{Extent, Records};
use crate::Result;

pub(super) const SAMPLE_LINES: usize = 120;
const SAMPLE_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    Empty,
    Text,
    Number,
    Time,
}

impl Class {
    pub fn of(cell: &[u8]) -> Self {
        match cell.trim_ascii() {
            cell if is_missing(cell) => Self::Empty,
            cell if MARKS.iter().any(|&mark| Numeral::scan(cell, mark).is_some()) => Self::Number,
            cell if non_finite(cell).is_some() || boolean(cell).is_some() => Self::Number,
            cell if Stamp::parse(cell).is_some() || Clock::parse(cell).is_some() => Self::Time,
            _ => Self::Text,
        }
    }
}

pub(super) struct Line {
    /// Its place among the records, and in the file.
    pub index: usize,
    pub number: u64,
    pub cells: Vec<String>,
    pub classes: Vec<Class>,
    pub is_comment: bool,
    /// Whether it only draws a line.
    pub is_rule: bool,
}

impl Line {
    pub fn class(&self, column: usize) -> Class {
        self.classes.get(column).copied().unwrap_or(Class::Empty)
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }

    /// The number of cells up to the last that is not empty.
    pub fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }
}

/// The first lines that have anything in them, under one delimiter.
pub(super) struct Sample {
    pub delimiter: u8,
    pub lines: Vec<Line>,
}

impl Sample {
    pub fn read(extent: &Extent, delimiter: u8, has_quotes: bool) -> Result<Self> {
        let (mut records, mut lines) = (Records::open(extent, delimiter, has_quotes)?, Vec::new());
        for index in 0.. {
            // A fault further down is for the full reading to report, under the right delimiter.
            let advanced =
                if lines.is_empty() { records.advance()? } else { records.advance().unwrap_or(false) };
            if !advanced || lines.len() == SAMPLE_LINES || (records.bytes() > SAMPLE_BYTES && lines.len() > 1)
            {
                break;
            }
            let cells: Vec<String> =
                records.record.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect();
            let is_rule = is_rule(&records.record);
            let line = Line {
                index,
                number: records.line(),
                is_comment: is_rule || is_comment(&cells, lines.iter().all(|line: &Line| line.is_comment)),
                is_rule,
                cells,
                classes: records.record.iter().map(Class::of).collect(),
            };
            lines.extend((line.filled() > 0).then_some(line));
        }
        // LabVIEW's settings look like rows, and it says where they end.
        if let Some(end) = lines.iter().rposition(|line| line.cells[0].starts_with("***End_of_Header***")) {
            lines[..=end].iter_mut().for_each(|line| line.is_comment = true);
        }
        Ok(Self { delimiter, lines })
    }

    /// Gives the header a first cell if it lacks one for the rows' numbers, as R writes it.
    pub fn name_row_numbers(&mut self) {
        let content = self.content();
        let [header, rows @ ..] = &content[..] else { return };
        let numbers = rows
            .iter()
            .map(|row| row.cells[0].parse::<u64>().ok().filter(|_| row.used() > header.cells.len()));
        let is_numbered = numbers
            .collect::<Option<Vec<_>>>()
            .is_some_and(|all| all.len() > 1 && all.is_sorted_by(|a, b| a < b));
        let is_one_short = rows.iter().all(|row| row.cells.len() == header.cells.len() + 1);
        let is_named = header.cells.len() > 1 && header.classes.iter().all(|&class| class == Class::Text);
        let index = header.index;
        if let Some(header) = self
            .lines
            .iter_mut()
            .find(|line| line.index == index)
            .filter(|_| is_numbered && is_one_short && is_named)
        {
            header.cells.insert(0, "row".into());
            header.classes.insert(0, Class::Text);
        }
    }

    pub fn content(&self) -> Vec<&Line> {
        let content: Vec<&Line> = self.lines.iter().filter(|line| !line.is_comment).collect();
        // Where nearly every line starts with #, that is the data.
        if content.len() <= 1 && self.lines.len() > 8 { self.lines.iter().collect() } else { content }
    }

    /// The later half of the lines, which is past any title.
    pub fn body(&self) -> Vec<&Line> {
        let mut content = self.content();
        content.split_off(content.len() / 2)
    }

    /// The usual number of cells, the share of lines that have it, and the share of cells that are not text.
    pub fn shape(&self) -> (usize, f64, f64) {
        let (content, body) = (self.content(), self.body());
        let width = commonest(body.iter().map(|line| line.cells.len())).unwrap_or(0);
        let count = |is_counted: fn(Class) -> bool| {
            body.iter().flat_map(|line| &line.classes).filter(|&&class| is_counted(class)).count() as f64
        };
        let regular = content.iter().filter(|line| line.cells.len() == width).count() as f64
            / content.len().max(1) as f64;
        (width, regular, count(|class| class > Class::Text) / count(|class| class > Class::Empty).max(1.0))
    }
}

/// Whether every cell is a row of dashes or equals signs. One dash may stand for a missing value.
pub(super) fn is_rule(record: &ByteRecord) -> bool {
    let is_drawn = |cell: &[u8]| cell.len() >= 3 && cell.iter().all(|byte| b"-= ".contains(byte));
    let mut cells = record.iter().map(<[u8]>::trim_ascii);
    record.get(0).is_some_and(|first| record.len() > 1 || first.len() >= 10) && cells.all(is_drawn)
}

/// A row may start with `#1001` or `#ff0000`, so below the first lines only what looks like prose is a comment.
fn is_comment(cells: &[String], is_at_top: bool) -> bool {
    let Some(first) = cells.first().filter(|first| !is_missing(first.as_bytes())) else { return false };
    match first.strip_prefix('#').and_then(|rest| rest.chars().next()) {
        Some(next) => !next.is_ascii_digit() && (is_at_top || next == ' ' || cells.len() == 1),
        None => first.starts_with("sep="),
    }
}

/// On a tie, the greatest.
pub(super) fn commonest<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(value, _)| value)
}
