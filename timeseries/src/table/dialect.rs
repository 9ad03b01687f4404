//! Working out a text table's delimiter and header from its first lines.

use super::ReadOptions;
use super::records::{Extent, NO_DELIMITER, at_line};
use super::sample::{Class, Line, Sample};
use crate::Result;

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
    /// What the line below the header gives as the unit of each column.
    pub units: Vec<Option<String>>,
    /// Whether each row starts with its time, so that last lines that start with a word are a footer.
    pub may_have_footer: bool,
    /// Whether the first lines hold numbers or times, in as many cells each. Prose does not.
    pub is_recognised: bool,
}

impl Dialect {
    pub fn of(extent: &Extent, options: &ReadOptions) -> Result<Self> {
        let whole_lines = Sample::read(extent, NO_DELIMITER, false)?;
        let is_object = |line: &&Line| {
            line.cells[0].trim_start().starts_with("{\"") && line.cells[0].trim_end().ends_with('}')
        };
        // A stray first line is then refused as such, and does not make the objects pass for CSV.
        if let Some(first) = whole_lines.lines.first().map(|line| line.cells[0].trim())
            && (first.starts_with('{')
                || (!first.starts_with('[') && whole_lines.body().iter().any(is_object)))
        {
            let is_recognised = first.ends_with('}');
            return Ok(Self { is_json: true, delimiter: NO_DELIMITER, is_recognised, ..Self::default() });
        }
        // An array of objects has become JSON Lines by now.
        let opens_array = |line: &&Line| line.cells[0].trim() == "[" || line.cells[0].starts_with("[{");
        if let Some(line) = whole_lines.lines.iter().take(3).find(opens_array) {
            return Err(at_line(
                line.number,
                "a JSON array is read only if it is all of its file, and holds objects",
            ));
        }
        let mut sample = match options.delimiter {
            Some(delimiter) => Sample::read(extent, delimiter as u8, true)?,
            None => best_split(extent, &whole_lines)?,
        };
        if options.header.is_none() {
            refuse_other_shapes(&sample)?;
        }
        sample.name_row_numbers();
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
}

/// Refuses what would otherwise be read as nonsense: a report of several tables, and a table with a column for each time.
fn refuse_other_shapes(sample: &Sample) -> Result<()> {
    let rules = Vec::from_iter(sample.lines.iter().filter(|line| line.is_rule));
    let (width, _, typed) = sample.shape();
    // One table may have a banner above it, and a rule under its header and its last row.
    if let [first, _, _, ..] = rules[..]
        && (rules.len() > 5 || width == 1 || typed < 0.15)
    {
        return Err(at_line(
            first.number,
            "this is a report with banners, and not one table; save its table as a file of its own",
        ));
    }
    if let [first, rows @ ..] = &sample.content()[..] {
        let times = Vec::from_iter(
            (0..first.cells.len())
                .filter(|&column| first.class(column) == Class::Time && first.cells[column].len() >= 8),
        );
        let is_numbers = |line: &&Line| {
            times.iter().all(|&column| matches!(line.class(column), Class::Number | Class::Empty))
        };
        if times.len() > 1 && !rows.is_empty() && rows.iter().all(is_numbers) {
            let advice = "turn the table so that each time has a row, or keep it as it is with";
            return Err(at_line(
                first.number,
                format!("its columns are named by times; {advice} --header={}", first.number),
            ));
        }
    }
    Ok(())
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
    if !occurs(&b' ') {
        return Ok(single);
    }
    let spaced = Sample::read(extent, b' ', true)?;
    Ok(if is_spaced(&single, &spaced)? { spaced } else { single })
}

/// Whether spaces set cells apart. They may instead be inside a time, or between a number's thousands.
fn is_spaced(single: &Sample, spaced: &Sample) -> Result<bool> {
    let ((width @ 2.., 0.6.., 0.5..), (.., whole)) = (spaced.shape(), single.shape()) else {
        return Ok(false);
    };
    if whole < 0.5 {
        return Ok(true);
    }
    let (content, body) = (spaced.content(), spaced.body());
    if single.body().iter().any(|line| line.class(0) == Class::Time)
        || body.iter().any(|line| line.cells.len() != width)
    {
        return Ok(false);
    }
    match content.iter().rfind(|line| line.classes.iter().all(|&class| class == Class::Text)) {
        Some(header) => Ok(header.cells.len() == width),
        None if whole < 1.0 => Ok(true),
        None => {
            let advice = "give --delimiter=' ' for several, or --delimiter='|' for one";
            Err(at_line(
                body[0].number,
                format!("{:?} may be one number or several; {advice}", body[0].cells.join(" ")),
            ))
        }
    }
}
