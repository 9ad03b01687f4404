//! Deciding, from the evidence, how each column of a text table is read.

use ripplestream_cells::{DateOrder, MARKS};

use super::evidence::{Evidence, Example, FEW_WORDS, Seen};
use super::records::{NOT_UTF8, at_line};
use super::survey::{Survey, SurveyedColumn};
use super::timeline::{self, TimeReading};
use super::{Context, Expected};
use crate::bound::find_column;
use crate::column_type::ColumnType;
use crate::{Error, Result};

/// How one of the file's columns becomes a column of the stream.
#[derive(Clone, Debug)]
pub(super) struct Reading {
    pub column: usize,
    pub name: String,
    pub column_type: ColumnType,
    pub parse: Parse,
    /// What follows the number in each cell, or stands below the header.
    pub unit: Option<String>,
    pub has_unit_in_cells: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Parse {
    Nothing,
    /// In a CSV file it may be `escaped` for a spreadsheet.
    Text {
        escaped: bool,
    },
    Boolean,
    /// With `strays`, cells that are not numbers go to a column of their own.
    Number {
        mark: u8,
        strays: bool,
    },
    Time(TimeReading),
}

/// How a file's columns become the stream's.
#[derive(Debug, Default)]
pub(super) struct Recipe {
    pub readings: Vec<Reading>,
    pub time: Option<String>,
    /// The order of its dates, if their spelling leaves that open.
    pub date_order: Option<DateOrder>,
    pub notices: Vec<String>,
}

impl Recipe {
    pub fn new(survey: &Survey, context: &Context) -> Result<Self> {
        for name in &context.options.text {
            find_column(survey.columns.iter().map(|column| column.name.as_str()), name)?;
        }
        let mut recipe = Self::default();
        let taken = timeline::add_times(&mut recipe, survey, context)?;
        for (index, column) in survey.columns.iter().enumerate() {
            if let Some(Example { line, text }) = column.evidence.not_utf8.as_deref() {
                return Err(at_line(*line, format!("{text:?} {NOT_UTF8}")));
            }
            // A delimiter at the end of each line makes a column with no name and no cells.
            let is_artefact = !column.is_named && column.evidence.filled == 0;
            if !taken.contains(&index) && !is_artefact {
                let measured = without_unit(column, context)?;
                let (column_type, parse) =
                    recipe.read_as(measured.as_ref().map_or(column, |it| &it.0), survey, context)?;
                let stated = survey.dialect.units.get(index).cloned().flatten();
                let stated = stated.filter(|_| matches!(parse, Parse::Number { .. }));
                recipe.readings.push(Reading {
                    column: index,
                    name: column.name.clone(),
                    column_type,
                    parse,
                    has_unit_in_cells: measured.is_some(),
                    unit: measured.map(|(_, unit)| unit).or(stated),
                });
            }
        }
        recipe.readings.sort_by_key(|reading| reading.column);
        Ok(recipe)
    }

    fn read_as(
        &mut self,
        column: &SurveyedColumn,
        survey: &Survey,
        context: &Context,
    ) -> Result<(ColumnType, Parse)> {
        let (name, evidence, expected) = (&column.name, &column.evidence, context.expected(&column.name));
        let (values, reason) = (evidence.values(), why_text(evidence));
        let may_be_boolean = expected == Some(Expected::Booleans) || !evidence.is_quoted();
        let reason = match (expected.filter(|expected| *expected != Expected::Booleans), reason) {
            _ if context.options.is_text(name) => String::new(),
            (Some(Expected::Text), None) if values > 0 => "it is text elsewhere in the stream".into(),
            (Some(Expected::Text), reason) => reason.unwrap_or_default(),
            (None, _) if values == 0 && evidence.is_quoted() => String::new(),
            _ if values == 0 => return Ok((ColumnType::Null, Parse::Nothing)),
            _ if evidence.has_only_placeholders() => return self.read_as_numbers(column, survey, context),
            (None, _) if evidence.booleans == values && may_be_boolean => {
                return Ok((ColumnType::Boolean, Parse::Boolean));
            }
            (None, Some(reason)) => reason,
            (_, Some(reason))
                if is_too_great(evidence)
                    || evidence.with_units == values
                    || (reason.is_empty() && context.is_text_everywhere(name)) =>
            {
                let example = evidence
                    .first_word
                    .as_ref()
                    .map_or(String::new(), |word| format!("it has {:?} on line {}", word.text, word.line));
                let reason = if reason.is_empty() { example } else { reason };
                return Err(Error::Data(format!("column {name:?} should hold numbers, but {reason}")));
            }
            _ => return self.read_as_numbers(column, survey, context),
        };
        if !reason.is_empty() {
            self.notices.push(format!("column {name:?} is read as text, because {reason}"));
        }
        Ok((ColumnType::Text, Parse::Text { escaped: !survey.dialect.is_json }))
    }

    fn read_as_numbers(
        &mut self,
        column: &SurveyedColumn,
        survey: &Survey,
        context: &Context,
    ) -> Result<(ColumnType, Parse)> {
        let (name, evidence, numbers) = (&column.name, &column.evidence, &column.evidence.numbers);
        let mark = decimal_mark(column, survey, context)?;
        if let Some(Example { line, text }) = numbers.proof[1 - mark].as_deref() {
            let mark = char::from(MARKS[mark]);
            return Err(at_line(
                *line,
                format!(
                    "{text:?} in column {name:?} is not a number with '{mark}' as its decimal mark, as the others are"
                ),
            ));
        }
        let strays = evidence.values() - numbers.count(mark);
        if let Some(Example { line, text }) = evidence.first_word.as_deref() {
            let cells = if strays == 1 { "cell that is not a number" } else { "cells that are not numbers" };
            self.notices.push(format!("column {name:?} has {strays} {cells}, from {text:?} on line {line}; the text is kept in \"{name} (text)\""));
        }
        if let Some(Example { line, text }) =
            numbers.padded.as_deref().filter(|_| !context.bounds.names(name))
        {
            self.notices.push(format!(
                "column {name:?} holds numbers, so {text:?} on line {line} loses its leading zeros"
            ));
        }
        let column_type = match numbers.range.1 {
            _ if numbers.count(mark) == 0 => ColumnType::Null,
            _ if numbers.has_fraction[mark] || numbers.non_finite > 0 => ColumnType::F64,
            most if most > i64::MAX.into() => ColumnType::U64,
            _ => ColumnType::I64,
        };
        Ok((column_type, Parse::Number { mark: MARKS[mark], strays: strays > 0 }))
    }
}

/// A column that must hold numbers and has a unit in every cell, as its numbers alone, and that unit.
fn without_unit(column: &SurveyedColumn, context: &Context) -> Result<Option<(SurveyedColumn, String)>> {
    let SurveyedColumn { name, is_named, evidence } = column;
    let measured = evidence.measured.as_deref().filter(|measured| measured.bare.filled == evidence.values());
    let Some(measured) = measured.filter(|_| context.expected(name) == Some(Expected::Numbers)) else {
        return Ok(None);
    };
    if let Some(Example { line, text }) = measured.other_unit.as_deref() {
        let mixed =
            format!("{text:?} in column {name:?} is not in {}, as the cells before it are", measured.unit);
        return Err(at_line(*line, format!("{mixed}; export the column in one unit, or without any")));
    }
    let bare = SurveyedColumn { name: name.clone(), is_named: *is_named, evidence: measured.bare.clone() };
    Ok(Some((bare, measured.unit.clone())))
}

/// Whether the column has integers that no one type of number holds exactly.
fn is_too_great(Evidence { numbers, .. }: &Evidence) -> bool {
    let (least, most) = numbers.range;
    if numbers.has_fraction == [true; 2]
        || numbers.non_finite > 0
        || numbers.proof.iter().any(Option::is_some) && numbers.has_fraction.contains(&true)
    {
        return most.max(-least) > 1 << 53;
    }
    least < i64::MIN.into() || most > if least < 0 { i64::MAX.into() } else { u64::MAX.into() }
}

/// Why a column, taken by itself, is text. The reason is empty where nobody would take it for numbers.
pub(super) fn why_text(evidence: &Evidence) -> Option<String> {
    let count = evidence.numbers.count(0).max(evidence.numbers.count(1));
    let shown = |example: &Seen| {
        example.as_deref().map_or(String::new(), |Example { line, text }| format!("{text:?} on line {line}"))
    };
    if evidence.is_marked_as_text {
        let reason = "its numbers are in quotes; give it an error bound to read it as numbers";
        Some(if 2 * count > evidence.values() { reason.into() } else { String::new() })
    } else if 2 * evidence.with_units > evidence.values() {
        let has_one = evidence
            .measured
            .as_ref()
            .is_some_and(|it| it.other_unit.is_none() && it.bare.filled == evidence.values());
        let advice = if has_one { "; give it an error bound to read it as numbers" } else { "" };
        Some(format!("it has units or symbols, as in {}{advice}", shown(&evidence.first_word)))
    } else if count == evidence.numbers.non_finite && count < evidence.values() {
        Some(String::new())
    } else if 2 * count < evidence.values() && evidence.words.len() > FEW_WORDS {
        Some(format!("most of it is not numbers, such as {}", shown(&evidence.first_word)))
    } else if evidence.is_quoted() && evidence.values() > 0 {
        Some("its numbers are in quotes; give it an error bound to read it as numbers".into())
    } else if evidence.numbers.padded.is_some() && evidence.numbers.has_fraction == [false; 2] {
        Some(format!(
            "it has leading zeros, as in {}; give it an error bound to read it as numbers",
            shown(&evidence.numbers.padded)
        ))
    } else {
        is_too_great(evidence).then(|| "it has integers with more digits than a number holds exactly".into())
    }
}

/// For each decimal mark, whether these columns have a number that can be read with no other.
pub(super) fn proven_marks<'a>(columns: impl Iterator<Item = &'a SurveyedColumn>) -> [bool; 2] {
    let numeric = columns.map(|column| &column.evidence).filter(|evidence| why_text(evidence).is_none());
    numeric.fold([false; 2], |proven, evidence| {
        [0, 1].map(|mark| proven[mark] || evidence.numbers.proof[mark].is_some())
    })
}

/// The index of a column's decimal mark: by its own cells, by the other columns', by the stream's other
/// tables, or by the delimiter.
pub(super) fn decimal_mark(column: &SurveyedColumn, survey: &Survey, context: &Context) -> Result<usize> {
    let numbers = &column.evidence.numbers;
    if let Some(mark) = context.options.decimal {
        return Ok(usize::from(mark == ','));
    }
    if numbers.proof.iter().any(Option::is_some) {
        return Ok(usize::from(numbers.marked[1] > numbers.marked[0]));
    }
    let own = proven_marks(survey.columns.iter());
    let doubt = match (if own == [false; 2] { context.marks } else { own }, &numbers.doubt) {
        ([false, true], _) if !survey.dialect.is_json => return Ok(1),
        ([true, false], _) | (_, [None, None]) => return Ok(0),
        // A table set apart by anything but semicolons comes from a place that writes decimal points.
        ([false, false], [Some(_), None]) if survey.dialect.delimiter != b';' => return Ok(0),
        (_, [_, Some(doubt)] | [Some(doubt), _]) => doubt,
    };
    let (name, Example { line, text }) = (&column.name, &**doubt);
    let advice = "give the decimal mark with --decimal=. or --decimal=,";
    Err(Error::Data(format!(
        "line {line}: {text:?} in column {name:?} may have a decimal mark or a separator of thousands; {advice}"
    )))
}
