//! The first of two passes over a text table: check every line, and gather evidence about every column.

use ripplestream_cells::is_time_name;

use super::dialect::Dialect;
use super::evidence::Evidence;
use super::quotes::Quoting;
use super::records::Extent;
use super::rows::{Oddities, Rows};
use super::{Digests, Progress};
use crate::Result;

#[derive(Debug, Default)]
pub(super) struct Survey {
    pub dialect: Dialect,
    pub columns: Vec<SurveyedColumn>,
    pub rows: u64,
    pub oddities: Oddities,
}

#[derive(Debug)]
pub(super) struct SurveyedColumn {
    pub name: String,
    pub is_named: bool,
    pub evidence: Evidence,
}

impl Survey {
    pub fn of(extent: &Extent, dialect: Dialect, digests: &mut Digests, progress: Progress) -> Result<Self> {
        let (mut rows, fresh) = (Rows::open(extent, &dialect)?, digests.clone());
        let (mut columns, mut reported) = (Vec::<Evidence>::new(), 0);
        let mut quoting = Vec::<Quoting>::new();
        rows.names.iter().for_each(|name| digests.add_cell(name.to_lowercase().as_bytes()));
        while rows.advance()? {
            // What is followed by a row was no footer.
            if rows.oddities.footers.count > 0 {
                *digests = fresh;
                return Self::of(extent, Dialect { may_have_footer: false, ..dialect }, digests, progress);
            }
            if columns.len() < rows.names.len() {
                columns.resize_with(rows.names.len(), Evidence::default);
                quoting.resize_with(rows.names.len(), Quoting::default);
            }
            for (column, evidence) in columns.iter_mut().enumerate() {
                let cell = rows.cell(column);
                digests.add_length(cell.map_or(0, <[u8]>::len));
                if let Some(cell) = cell {
                    evidence.add(cell, || rows.line());
                    match dialect.is_json {
                        true => evidence.quoted += u64::from(rows.is_quoted(column)),
                        false => quoting[column].add(cell, rows.is_quoted(column)),
                    }
                }
            }
            digests.add_row(rows.records.record.as_slice());
            if digests.rows.is_multiple_of(8192) {
                let read = rows.records.bytes().min(extent.length);
                progress(read - std::mem::replace(&mut reported, read))?;
            }
        }
        progress(extent.length - reported)?;
        digests.finish(rows.records.is_cut() && rows.oddities.unfinished.count == 0);
        let has_times = columns
            .iter()
            .zip(&rows.names)
            .map(|(Evidence { times, .. }, name)| times.stamps + times.bare_clocks > 0 || is_time_name(name));
        let are_text = Quoting::say_text(&quoting.into_iter().zip(has_times).collect::<Vec<_>>());
        columns.iter_mut().zip(are_text).for_each(|(evidence, is_text)| evidence.is_marked_as_text = is_text);
        columns.resize_with(rows.names.len(), Evidence::default);
        let named = rows.names.into_iter().zip(rows.is_named).zip(columns);
        let columns =
            named.map(|((name, is_named), evidence)| SurveyedColumn { name, is_named, evidence }).collect();
        Ok(Self { dialect, columns, rows: digests.rows, oddities: rows.oddities })
    }

    /// As [`Table::digests_when_cut`](super::Table::digests_when_cut).
    pub fn digests_when_cut(&self, extent: &Extent, last: u64) -> Result<Vec<[u8; 8]>> {
        let (mut rows, mut digests) = (Rows::open(extent, &self.dialect)?, Digests::default());
        rows.names.iter().for_each(|name| digests.add_cell(name.to_lowercase().as_bytes()));
        while rows.advance()? {
            let lengths = (0..rows.names.len()).map(|column| rows.cell(column).map_or(0, <[u8]>::len));
            if digests.rows + 1 == last {
                return Ok(digests.when_cut(&lengths.collect::<Vec<_>>(), &rows.records.record));
            }
            lengths.for_each(|length| digests.add_length(length));
            digests.add_row(rows.records.record.as_slice());
        }
        Ok(Vec::new())
    }

    /// What the user should know about lines that are not rows, or not whole ones.
    pub fn notices(&self) -> Vec<String> {
        let Oddities { short_rows, empty_rows, comments, headers, unfinished, footers } = self.oddities;
        let mut notices = Vec::new();
        if !self.dialect.passed_over.is_empty() {
            let lines: Vec<String> = self.dialect.passed_over.iter().map(u64::to_string).collect();
            notices.push(format!(
                "read no rows from the titles, units or comments on line {}",
                lines.join(", ")
            ));
        }
        if self.dialect.header.is_none() && !self.dialect.is_json && !self.columns.is_empty() {
            notices.push("it has no header, so its columns are called column1 and so on".into());
        }
        let sightings = [
            (short_rows, "with too few cells, kept with the rest missing"),
            (empty_rows, "with only empty cells, left out"),
            (comments, "of comment, left out"),
            (headers, "with a header again"),
            (footers, "below the table, such as a total, left out"),
            (unfinished, "that is not finished, left out until it is"),
        ];
        for (seen, what) in sightings.into_iter().filter(|(seen, _)| seen.count > 0) {
            let lines = if seen.count == 1 { "line" } else { "lines" };
            notices.push(format!("{} {lines} {what}, from line {}", seen.count, seen.first_line));
        }
        notices
    }
}
