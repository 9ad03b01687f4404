//! Working out a text table's delimiter and header from its first lines.

use std::collections::BTreeMap;

use super::ReadOptions;
use super::number::{MARKS, Numeral, boolean, is_missing, non_finite};
use super::records::{Extent, NO_DELIMITER, Records, at_line};
use super::time::{Clock, Stamp, is_time_name};
use crate::Result;

const SAMPLE_LINES: usize = 120;
const SAMPLE_BYTES: u64 = 4 << 20;
/// The most lines of units and the like that may lie between the header and the data.
const MAX_UNIT_LINES: usize = 4;

#[derive(Clone, Debug, Default)]
pub(super) struct Dialect {
    pub is_json: bool,
    pub delimiter: u8,
    /// Whether cells are padded with spaces, which are then no part of their text.
    pub is_padded: bool,
    /// The header's cells, if there is one.
    pub header: Option<Vec<String>>,
    /// A column whose name shows, wherever it turns up, that the line is a header.
    pub telltale: Option<usize>,
    /// The number of records before the data, and the lines among them that are not the header.
    pub preamble: usize,
    pub passed_over: Vec<u64>,
    /// Whether the first lines hold numbers or times, in as many cells each. Prose does not.
    pub is_recognised: bool,
}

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

struct Line {
    /// Its place among the records, and in the file.
    index: usize,
    number: u64,
    cells: Vec<String>,
    classes: Vec<Class>,
}

impl Line {
    fn is_comment(&self) -> bool {
        self.cells.first().is_some_and(|first| {
            (first.starts_with('#') && first.len() > 1 && !is_missing(first.as_bytes()))
                || first.starts_with("sep=")
        })
    }

    fn class(&self, column: usize) -> Class {
        self.classes.get(column).copied().unwrap_or(Class::Empty)
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }

    /// The number of cells up to the last that is not empty.
    fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }
}

/// The first lines that have anything in them, under one delimiter.
struct Sample {
    delimiter: u8,
    lines: Vec<Line>,
}

impl Sample {
    fn read(extent: &Extent, delimiter: u8, has_quotes: bool) -> Result<Self> {
        let (mut records, mut lines) = (Records::open(extent, delimiter, has_quotes)?, Vec::new());
        for index in 0.. {
            // A fault further down is for the full reading to report, under the right delimiter.
            let advanced =
                if lines.is_empty() { records.advance()? } else { records.advance().unwrap_or(false) };
            if !advanced || lines.len() == SAMPLE_LINES || (records.bytes() > SAMPLE_BYTES && lines.len() > 1)
            {
                break;
            }
            let cells =
                records.record.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect();
            let line = Line {
                index,
                number: records.line(),
                cells,
                classes: records.record.iter().map(Class::of).collect(),
            };
            lines.extend((line.filled() > 0).then_some(line));
        }
        Ok(Self { delimiter, lines })
    }

    fn content(&self) -> Vec<&Line> {
        let content: Vec<&Line> = self.lines.iter().filter(|line| !line.is_comment()).collect();
        // Where nearly every line starts with #, that is the data.
        if content.len() <= 1 && self.lines.len() > 8 { self.lines.iter().collect() } else { content }
    }

    /// The later half of the lines, which is past any title.
    fn body(&self) -> Vec<&Line> {
        let mut content = self.content();
        content.split_off(content.len() / 2)
    }

    /// The usual number of cells, the share of lines that have it, and the share of cells that are not text.
    fn shape(&self) -> (usize, f64, f64) {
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

/// On a tie, the greatest.
fn commonest<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(value, _)| value)
}

impl Dialect {
    pub fn of(extent: &Extent, options: &ReadOptions) -> Result<Self> {
        let whole_lines = Sample::read(extent, NO_DELIMITER, false)?;
        let is_object = |line: &&Line| {
            line.cells[0].trim_start().starts_with("{\"") && line.cells[0].trim_end().ends_with('}')
        };
        match whole_lines.lines.first().map(|line| line.cells[0].trim()) {
            // A stray first line is then refused as such, and does not make the objects pass for CSV.
            Some(first)
                if first.starts_with('{')
                    || (!first.starts_with('[') && whole_lines.body().iter().any(is_object)) =>
            {
                let is_recognised = first.ends_with('}');
                return Ok(Self { is_json: true, delimiter: NO_DELIMITER, is_recognised, ..Self::default() });
            }
            Some(first) if first == "[" || first.starts_with("[{") => {
                return Err(at_line(1, "this is a JSON array; a table in JSON has one object to a line"));
            }
            _ => {}
        }
        let sample = match options.delimiter {
            Some(delimiter) => Sample::read(extent, delimiter as u8, true)?,
            None => best_split(extent, &whole_lines)?,
        };
        let ((_, regular, typed), body) = (sample.shape(), sample.body());
        let mut inner_cells =
            body.iter().flat_map(|line| line.cells.windows(2)).filter(|pair| !pair[1].is_empty()).peekable();
        let is_padded = inner_cells.peek().is_some()
            && inner_cells.all(|pair| pair[1].starts_with(' ') || pair[0].ends_with(' '));
        let mut dialect = Self {
            delimiter: sample.delimiter,
            is_padded,
            is_recognised: regular > 0.6 && typed > 0.15,
            ..Self::default()
        };
        dialect.find_header(&sample, options)?;
        Ok(dialect)
    }

    fn find_header(&mut self, sample: &Sample, options: &ReadOptions) -> Result<()> {
        let (content, profile) = (sample.content(), Profile::of(sample));
        let first_data = content.iter().position(|line| profile.is_data(line));
        let (above, data) = (&content[..first_data.unwrap_or(0)], first_data.map(|first| content[first]));
        let header = match (options.header, data) {
            (Some(0), _) => None,
            (Some(number), _) => {
                let absent = || {
                    at_line(
                        number,
                        format!(
                            "it is empty, or not among the first {SAMPLE_LINES} lines, so it cannot be the header"
                        ),
                    )
                };
                Some(sample.lines.iter().find(|line| line.number == number).ok_or_else(absent)?)
            }
            // With no numbers or times to go by, the first line of the usual width is the header.
            (None, None) => content
                .iter()
                .copied()
                .find(|line| {
                    line.cells.len() == profile.classes.len() && 2 * line.filled() >= line.cells.len()
                })
                .or(content.first().copied()),
            (None, Some(data)) => profile.header(sample, above, data)?,
        };
        let below = |line: &&&Line| header.is_none_or(|header| line.index > header.index);
        // Lines of units have no numbers or times. Without a time column, they cannot be told from data.
        let is_units = |line: &&&Line| {
            profile.classes.contains(&Class::Time) && line.classes.iter().all(|&class| class <= Class::Text)
        };
        let is_title = |line: &&&Line| {
            line.filled() == 1 && line.classes.contains(&Class::Text) && profile.classes.len() > 1
        };
        let skipped = match header {
            Some(_) => above.iter().filter(below).take(MAX_UNIT_LINES).take_while(is_units).count(),
            None => above.iter().take_while(is_title).count(),
        };
        let start = content.iter().filter(below).nth(skipped).map(|line| line.index);
        self.preamble = start.or(sample.lines.last().map(|line| line.index + 1)).unwrap_or(0);
        let is_passed_over = |line: &&Line| {
            line.index < self.preamble && header.is_none_or(|header| header.index != line.index)
        };
        self.passed_over = sample.lines.iter().filter(is_passed_over).map(|line| line.number).collect();

        self.header = header.map(|header| {
            let mut names = header.cells.clone();
            if header.is_comment() && names[0].starts_with("# ") {
                names[0].replace_range(..2, "");
            }
            self.telltale = (0..names.len())
                .find(|&column| header.class(column) == Class::Text && profile.class(column) > Class::Text);
            names
        });
        Ok(())
    }
}

/// The delimiter under which the lines are most regular, and most cells are numbers or times.
fn best_split(extent: &Extent, whole_lines: &Sample) -> Result<Sample> {
    let occurs =
        |delimiter: &u8| whole_lines.body().iter().any(|line| line.cells[0].contains(char::from(*delimiter)));
    let mut best: Option<(f64, Sample)> = None;
    for delimiter in [b'\t', b';', b'|', b','].into_iter().filter(occurs) {
        let sample = Sample::read(extent, delimiter, true)?;
        let (width, regular, typed) = sample.shape();
        let is_header_wide = sample
            .content()
            .first()
            .is_some_and(|first| first.cells.len() > 1 && first.classes.contains(&Class::Text));
        if (width > 1 || is_header_wide) && best.as_ref().is_none_or(|(score, _)| regular + typed > *score) {
            best = Some((regular + typed, sample));
        }
    }
    if let Some((_, sample)) = best {
        return Ok(sample);
    }
    let single = Sample::read(extent, NO_DELIMITER, true)?;
    if single.shape().2 < 0.5 && occurs(&b' ') {
        let spaced = Sample::read(extent, b' ', true)?;
        if matches!(spaced.shape(), (2.., 0.6.., 0.5..)) {
            return Ok(spaced);
        }
    }
    Ok(single)
}

/// What the body of a table has in each column.
struct Profile {
    classes: Vec<Class>,
    has_text: Vec<bool>,
}

impl Profile {
    fn of(sample: &Sample) -> Self {
        let (body, columns) = (sample.body(), 0..sample.shape().0);
        let cells =
            |column| body.iter().map(move |line| line.class(column)).filter(|&class| class != Class::Empty);
        let class = |column| {
            commonest(cells(column).filter(|&class| class != Class::Text)).filter(|_| {
                4 * cells(column).filter(|&class| class == Class::Text).count() <= 3 * cells(column).count()
            })
        };
        Self {
            classes: columns.clone().map(|column| class(column).unwrap_or(Class::Text)).collect(),
            has_text: columns.map(|column| cells(column).any(|class| class == Class::Text)).collect(),
        }
    }

    fn class(&self, column: usize) -> Class {
        self.classes.get(column).copied().unwrap_or(Class::Empty)
    }

    fn typed(&self) -> impl Iterator<Item = (usize, Class)> {
        self.classes.iter().copied().enumerate().filter(|(_, class)| *class > Class::Text)
    }

    fn is_data(&self, line: &Line) -> bool {
        let has =
            |wanted| self.typed().any(|(column, class)| class == wanted && line.class(column) == wanted);
        let has_stray_text =
            self.typed().any(|(column, _)| !self.has_text[column] && line.class(column) == Class::Text);
        let is_wide =
            line.filled() >= self.typed().count().min(2) && 2 * line.cells.len() > self.classes.len();
        is_wide && (has(Class::Time) || (has(Class::Number) && !has_stray_text))
    }

    /// The header among the lines `above` the first line of data, or in a comment just before it.
    fn header<'a>(&self, sample: &'a Sample, above: &[&'a Line], data: &Line) -> Result<Option<&'a Line>> {
        let is_wide = |line: &&Line| {
            line.cells.len() >= data.used()
                && line.filled() + 1 >= data.filled().max(2)
                && (line.filled() > 1 || line.used() == data.used())
        };
        let all_text = |line: &&Line| self.typed().all(|(column, _)| line.class(column) <= Class::Text);
        let first_typed =
            |line: &&Line| self.typed().next().is_some_and(|(column, _)| line.class(column) <= Class::Text);
        let names_time = |line: &&Line| {
            self.typed()
                .any(|(column, _)| line.class(column) == Class::Text && is_time_name(&line.cells[column]))
        };
        let wide = || above.iter().copied().filter(is_wide);
        // Under a time column a header may be followed by units. Otherwise what comes last is the header.
        let has_time = self.classes.contains(&Class::Time);
        let after_gap = |line: &&Line| line.number as usize - line.index == data.number as usize - data.index;
        let header = (wide().filter(all_text).filter(after_gap).find(names_time))
            .or_else(|| {
                wide().filter(all_text).find(after_gap).filter(|_| has_time || self.classes.len() == 1)
            })
            .or_else(|| wide().rfind(all_text))
            .or_else(|| wide().rfind(first_typed))
            .or_else(|| {
                sample
                    .lines
                    .iter()
                    .rfind(|line| line.index < data.index)
                    .filter(|line| line.is_comment() && is_wide(line) && line.filled() > 1)
            });
        match above.last().filter(|line| header.is_none() && line.cells.len() < data.used()) {
            Some(line) if line.filled() > 1 || data.used() == 2 => {
                let counts = format!(
                    "it has {} of the {} cells that line {} has",
                    line.cells.len(),
                    data.used(),
                    data.number
                );
                let advice = "name the missing columns, or give --header 0 if it is a title, or --delimiter if the cells are split wrongly";
                Err(at_line(line.number, format!("{counts}; {advice}")))
            }
            _ => Ok(header),
        }
    }
}
