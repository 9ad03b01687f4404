//! Deciding which columns of a text table hold times, how to read them, and which is *the* time.

use ripplestream_cells::{MARKS, is_clock_name, is_the_time_name, is_time_name};

use super::evidence::{Example, Times};
use super::recipe::{Parse, Reading, Recipe, decimal_mark};
use super::records::at_line;
use super::survey::{Survey, SurveyedColumn};
use super::{Context, DateOrder, Expected, TimeUnit};
use crate::bound::find_column;
use crate::column_type::{ColumnType, digits, unit};
use crate::error::list;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub(super) enum TimeReading {
    /// A date and time in words and figures. The time of day may be in a column of its own.
    Written { order: DateOrder, clock_column: Option<usize>, has_offsets: bool },
    /// A count of this unit since 1970.
    Epoch { unit: TimeUnit, mark: u8 },
    /// A date as one number, such as 20240313.
    Packed,
}

/// A column, or a pair of them, that could be the table's time.
struct Candidate {
    column: usize,
    clock_column: Option<usize>,
    name: String,
    epoch: Option<TimeUnit>,
    varies: bool,
}

/// Adds the readings of the time columns, and returns the file's columns that they take.
pub(super) fn add_times(recipe: &mut Recipe, survey: &Survey, context: &Context) -> Result<Vec<usize>> {
    let mut candidates = candidates(survey, context);
    if let Some(column) = packed_dates(survey, context).filter(|_| candidates.is_empty()) {
        let name = survey.columns[column].name.clone();
        let (column_type, parse) = (ColumnType::Date, Parse::Time(TimeReading::Packed));
        recipe.readings.push(Reading {
            column,
            name: name.clone(),
            column_type,
            parse,
            unit: None,
            has_unit_in_cells: false,
        });
        recipe.time = Some(name);
        return Ok(vec![column]);
    }
    let chosen = match &context.options.time {
        _ if context.options.has_no_time() => None,
        Some(name) => Some(named(name, &mut candidates, survey, context)?),
        None => {
            let described: Vec<_> = candidates
                .iter()
                .map(|candidate| (candidate.name.as_str(), candidate.varies && candidate.epoch.is_none()))
                .collect();
            choose(&described, context)?
        }
    };
    let mut taken = Vec::new();
    for (index, candidate) in candidates.iter().enumerate() {
        let (column, is_chosen) = (&survey.columns[candidate.column], chosen == Some(index));
        let read = match candidate.epoch {
            Some(unit) if is_chosen => Ok(epoch(column, unit, survey, context, &mut recipe.notices)?),
            Some(_) => continue,
            None => written(candidate, survey, context, &mut recipe.notices),
        };
        match read {
            Ok((column_type, reading)) => {
                if let TimeReading::Written { order, .. } = reading
                    && is_chosen
                    && column.evidence.times.open.is_some()
                {
                    recipe.date_order = Some(order);
                }
                taken.extend([Some(candidate.column), candidate.clock_column].into_iter().flatten());
                recipe.readings.push(Reading {
                    column: candidate.column,
                    name: candidate.name.clone(),
                    column_type,
                    parse: Parse::Time(reading),
                    unit: None,
                    has_unit_in_cells: false,
                });
            }
            Err(error) if is_chosen => return Err(error),
            Err(error) => {
                recipe.notices.push(format!("column {:?} is not read as times: {error}", candidate.name))
            }
        }
    }
    if let Some(Candidate { column, name, .. }) = chosen.map(|chosen| &candidates[chosen]) {
        recipe.time = Some(name.clone());
        let untimed = survey.rows - survey.columns[*column].evidence.values();
        let rows = if untimed == 1 { "row, which is" } else { "rows, which are" };
        recipe
            .notices
            .extend((untimed > 0).then(|| format!("column {name:?} has no time in {untimed} {rows} kept")));
    } else if !context.options.has_no_time() {
        refuse_unknown_zone(survey, context)?;
        note_counted_time(recipe, survey, context);
    }
    Ok(taken)
}

/// The column whose name says that it has times, and whose numbers are all dates such as 20240313. A stream that has
/// such a column as numbers keeps it so.
fn packed_dates(survey: &Survey, context: &Context) -> Option<usize> {
    survey.columns.iter().position(|SurveyedColumn { name, evidence, .. }| {
        let is_called = |other: &String| other.eq_ignore_ascii_case(name);
        let is_wanted = context.options.time.as_ref().map_or_else(|| is_time_name(name), is_called);
        is_wanted
            && (!context.is_stored || context.stream_time.as_ref().is_some_and(is_called))
            && context.options.time_unit.is_none()
            && !context.options.is_text(name)
            && evidence.values() > 0
            && evidence.numbers.dates == evidence.values()
    })
}

/// A table has no time column, and would have had one but for its zone. A stream that has none goes on without.
fn refuse_unknown_zone(survey: &Survey, context: &Context) -> Result<()> {
    let mut columns = survey.columns.iter().filter(|column| !context.options.is_text(&column.name));
    let found =
        columns.find_map(|column| Some((&column.name, column.evidence.times.unknown_zone.as_deref()?)));
    match found
        .filter(|(name, _)| is_time_name(name) && (!context.is_stored || context.stream_time.is_some()))
    {
        Some((name, example)) => Err(unknown_zone(name, example)),
        None => Ok(()),
    }
}

fn unknown_zone(name: &str, Example { line, text }: &Example) -> Error {
    let advice = "write an offset such as +01:00 in its place, or keep the column as text with --time=none";
    at_line(
        *line,
        format!("{text:?} in column {name:?} has a zone that is unknown, or may be one of several; {advice}"),
    )
}

/// A column of numbers that is called the time may count seconds from the start, or a spreadsheet's days.
fn note_counted_time(recipe: &mut Recipe, survey: &Survey, context: &Context) {
    let is_counted = |column: &&SurveyedColumn| {
        is_the_time_name(&column.name) && column.evidence.values() > 0 && !context.bounds.names(&column.name)
    };
    if let Some(SurveyedColumn { name, .. }) = survey.columns.iter().find(is_counted) {
        let advice = "if it counts from 1970, give --time-unit; if it has a spreadsheet's day numbers, save them as dates";
        recipe
            .notices
            .push(format!("column {name:?} is kept exactly, and not read as dates or times; {advice}"));
    }
}

/// Which of some columns of times is the table's time, given each one's name and whether it is a likely one.
pub(super) fn choose(candidates: &[(&str, bool)], context: &Context) -> Result<Option<usize>> {
    let only = |is_wanted: &dyn Fn(&(&str, bool)) -> bool| {
        let mut wanted = candidates.iter().enumerate().filter(|(_, candidate)| is_wanted(candidate));
        wanted.next().filter(|_| wanted.next().is_none()).map(|(index, _)| index)
    };
    let chosen =
        (only(&|(name, _)| context.stream_time.as_ref().is_some_and(|time| time.eq_ignore_ascii_case(name))))
            .or_else(|| only(&|(name, _)| is_the_time_name(name)))
            .or_else(|| only(&|(_, is_likely)| *is_likely))
            .or_else(|| only(&|_| true));
    if chosen.is_none() && !candidates.is_empty() {
        let names = list(candidates.iter().map(|(name, _)| name));
        return Err(Error::Data(format!(
            "several columns hold times: {names}; say which is the time of each row with --time=COLUMN"
        )));
    }
    Ok(chosen)
}

fn candidates(survey: &Survey, context: &Context) -> Vec<Candidate> {
    let mut candidates: Vec<Candidate> = Vec::new();
    for (index, column) in survey.columns.iter().enumerate() {
        let (evidence, name) = (&column.evidence, column.name.clone());
        if candidates.last().is_some_and(|last| last.clock_column == Some(index))
            || context.expected(&name) == Some(Expected::Text)
        {
            continue;
        }
        // 10.11.12 is as likely a version, unless its place or its name says that it is a date.
        let may_be_version =
            evidence.times.is_dotted && evidence.times.has_short_year && !evidence.times.has_clock;
        let is_called = context
            .options
            .time
            .iter()
            .chain(&context.stream_time)
            .any(|time| time.to_lowercase().contains(&name.to_lowercase()));
        let is_date =
            is_called || !column.is_named || is_time_name(&name) || name.to_lowercase().contains("dat");
        let is_first =
            index == 0 && survey.columns.iter().filter(|other| other.evidence.times.stamps > 0).count() == 1;
        if may_be_version && !is_date && !is_first {
            continue;
        }
        if evidence.times.stamps > 0 && 2 * evidence.times.stamps >= evidence.values() {
            let clock_column = clock_of(index, survey, context);
            let clock = clock_column.map(|place| &survey.columns[place]);
            let varies = evidence.times.varies || clock.is_some();
            let name = clock.map_or(name, |clock| format!("{} {}", column.name, clock.name));
            candidates.push(Candidate { column: index, clock_column, name, epoch: None, varies });
        } else if let Some(unit) = epoch_unit(column, context).filter(|_| evidence.first_word.is_none()) {
            let is_rising =
                evidence.numbers.rises > 1 && evidence.numbers.falls <= evidence.numbers.rises / 10;
            if if column.is_named { is_time_name(&name) } else { is_rising } {
                candidates.push(Candidate {
                    column: index,
                    clock_column: None,
                    name,
                    epoch: Some(unit),
                    varies: true,
                });
            }
        }
    }
    candidates
}

/// The column that holds the time of day for a column of dates: the next one, or else the only one that there is.
/// A version or a duration looks the same, so its name has to say what it is, or the user or the stream has to.
fn clock_of(date: usize, survey: &Survey, context: &Context) -> Option<usize> {
    let columns = &survey.columns;
    let is_clock = |place: &usize| {
        let (name, evidence) = (&columns[*place].name, &columns[*place].evidence);
        let joined = format!("{} {name}", columns[date].name);
        let is_asked = |time: &String| time.eq_ignore_ascii_case(&joined) || time.eq_ignore_ascii_case(name);
        let is_called_so = !columns[*place].is_named
            || is_clock_name(name, &columns[date].name)
            || context.options.time.iter().chain(&context.stream_time).any(is_asked);
        // 13.03.24 is both a date and a time of day, and counts as a time only right after a date.
        let is_date = *place == date || (evidence.times.stamps == evidence.values() && *place != date + 1);
        evidence.values() > 0
            && evidence.times.bare_clocks == evidence.values()
            && evidence.times.stretch().is_none()
            && is_called_so
            && !is_date
            && context.expected(name) != Some(Expected::Text)
    };
    if columns[date].evidence.times.has_clock || context.options.has_no_time() {
        return None;
    }
    let clocks: Vec<usize> = (0..columns.len()).filter(is_clock).collect();
    let is_next = |place: &usize| *place == date + 1;
    let is_only_date = || {
        columns.iter().filter(|column| 2 * column.evidence.times.stamps > column.evidence.values()).count()
            == 1
    };
    clocks
        .iter()
        .copied()
        .find(is_next)
        .or_else(|| clocks.first().copied().filter(|_| clocks.len() == 1 && is_only_date()))
}

/// The unit in which nearly all of a column's numbers are times of this age, or the one that the user gave.
fn epoch_unit(column: &SurveyedColumn, context: &Context) -> Option<TimeUnit> {
    let (epochs, values) = (column.evidence.numbers.epochs, column.evidence.values());
    let plausible =
        TimeUnit::ALL.into_iter().find(|&unit| values > 0 && 5 * epochs[unit as usize] >= 4 * values);
    context.options.time_unit.filter(|_| plausible.is_some() || is_the_time_name(&column.name)).or(plausible)
}

/// The candidate that the user named. A column of numbers becomes one by being named.
fn named(name: &str, candidates: &mut Vec<Candidate>, survey: &Survey, context: &Context) -> Result<usize> {
    if let Some(found) = candidates.iter().position(|candidate| candidate.name.eq_ignore_ascii_case(name)) {
        return Ok(found);
    }
    let index = find_column(survey.columns.iter().map(|column| column.name.as_str()), name)?;
    if let Some(found) = candidates
        .iter()
        .position(|candidate| candidate.column == index || candidate.clock_column == Some(index))
    {
        return Ok(found);
    }
    let column = &survey.columns[index];
    if let Some(word) = &column.evidence.first_word {
        return Err(not_a_time(&column.name, column.evidence.times.first_other.as_ref().unwrap_or(word)));
    }
    let unit = context.options.time_unit.or(epoch_unit(column, context));
    if unit.is_none() && column.evidence.values() > 0 {
        return Err(Error::Data(format!(
            "the numbers in column {name:?} are not plainly times since 1970; give their unit with --time-unit=s, ms, us or ns"
        )));
    }
    candidates.push(Candidate {
        column: index,
        clock_column: None,
        name: column.name.clone(),
        epoch: unit,
        varies: true,
    });
    Ok(candidates.len() - 1)
}

fn not_a_time(name: &str, Example { line, text }: &Example) -> Error {
    at_line(
        *line,
        format!(
            "{text:?} in column {name:?} is not a date or time; correct it, or keep the column as text with --time=none"
        ),
    )
}

fn epoch(
    column: &SurveyedColumn,
    counted: TimeUnit,
    survey: &Survey,
    context: &Context,
    notices: &mut Vec<String>,
) -> Result<(ColumnType, TimeReading)> {
    let (name, evidence, options) = (&column.name, &column.evidence, &context.options);
    if options.time_unit.is_none() && evidence.numbers.packed == evidence.values() {
        let advice = "give --time-unit=s if they count from 1970, or keep them as numbers with --time=none";
        return Err(Error::Data(format!(
            "the numbers in column {name:?} may be dates and hours, as YYYYMMDDHH; {advice}"
        )));
    }
    if options.time.is_none() && !is_the_time_name(name) {
        notices.push(format!(
            "column {name:?} is read as times since 1970; if it is not that, give --time=none"
        ));
    }
    let written = usize::from(counted.digits()) + column.evidence.numbers.decimals;
    let mark = MARKS[decimal_mark(column, survey, context)?];
    Ok((
        ColumnType::Timestamp(digits(unit(written.min(9) as u8)), Some("UTC".into())),
        TimeReading::Epoch { unit: counted, mark },
    ))
}

fn written(
    candidate: &Candidate,
    survey: &Survey,
    context: &Context,
    notices: &mut Vec<String>,
) -> Result<(ColumnType, TimeReading)> {
    let (name, dates) = (&candidate.name, &survey.columns[candidate.column].evidence.times);
    let clocks = candidate.clock_column.map_or(dates, |column| &survey.columns[column].evidence.times);
    if let Some(example) = &dates.unknown_zone {
        return Err(unknown_zone(name, example));
    }
    if let Some(other) = &dates.first_other {
        return Err(not_a_time(name, other));
    }
    if let Some(stretch) = clocks.stretch() {
        return Err(not_a_time(name, stretch));
    }
    if let (Some(zoned), Some(Example { line, text })) = (&clocks.zoned, clocks.unzoned.as_deref()) {
        return Err(at_line(
            *line,
            format!(
                "{text:?} in column {name:?} has no zone, while {:?} on line {} has one",
                zoned.text, zoned.line
            ),
        ));
    }
    let order = date_order(name, dates, context, notices)?;
    if let Some(impossible) = &dates.impossible[order as usize] {
        return Err(not_a_time(name, impossible));
    }
    let column_type = match dates.has_clock || candidate.clock_column.is_some() || dates.stamps == 0 {
        true => {
            ColumnType::Timestamp(digits(unit(clocks.digits)), clocks.zoned.as_ref().map(|_| "UTC".into()))
        }
        false => ColumnType::Date,
    };
    Ok((
        column_type,
        TimeReading::Written { order, clock_column: candidate.clock_column, has_offsets: clocks.has_offsets },
    ))
}

fn date_order(name: &str, dates: &Times, context: &Context, notices: &mut Vec<String>) -> Result<DateOrder> {
    let Some(Example { line, text }) = dates.open.as_deref().filter(|_| context.options.date_order.is_none())
    else {
        return Ok(context.options.date_order.unwrap_or(DateOrder::DayFirst));
    };
    let ambiguous = |doubt: &str, orders: &str| {
        at_line(*line, format!("{text:?} in column {name:?} {doubt}; say which with --date-order={orders}"))
    };
    // A year is what changes least. If the last field changes more than the first, it may be the day.
    if dates.has_short_year
        && dates.impossible[2].is_none()
        && dates.changes[2] > dates.changes[0].max(dates.changes[1])
    {
        return Err(ambiguous("may have its year first or last", "ymd, dmy or mdy"));
    }
    let own = dates.proven_order().or(context.stream_order.filter(|_| !dates.is_dotted));
    let borrowed = context.run_order.filter(|_| own.is_none() && !dates.is_dotted);
    if let Some(order) = borrowed {
        let first = if order == DateOrder::DayFirst { "day" } else { "month" };
        notices.push(format!(
            "column {name:?} is read with its {first} first, as other files have it; if that is wrong, give --date-order"
        ));
    }
    let order = match (own.or(borrowed), &dates.impossible) {
        // Neither order fits all. The one that holds out longer shows which line is at fault.
        (_, [Some(day_first), Some(month_first), _]) => {
            DateOrder::ALL[usize::from(month_first.line > day_first.line)]
        }
        (Some(order), _) => order,
        _ if dates.is_dotted => DateOrder::DOTTED,
        _ => {
            return Err(ambiguous(
                "may have its day or its month first, and no date in the run settles it",
                "dmy or mdy",
            ));
        }
    };
    if dates.has_short_year && dates.impossible[2].is_none() {
        notices.push(format!(
            "{text:?} in column {name:?} is read with its year last; if that is first, give --date-order=ymd"
        ));
    }
    Ok(order)
}
