//! Which rows and values of a block stay when it is redacted.

use std::collections::BTreeMap;
use std::ops::Range;

use super::layout::Layout;
use super::stored::{Kept, Stored};

/// What is to stay of a block. Rows are named by the offsets that they were written at.
#[derive(Clone, Debug, Default)]
pub struct Remaining {
    /// The rows that stay.
    pub rows: Vec<Range<u64>>,
    /// By column, the rows among those that lose their value.
    pub cleared: BTreeMap<String, Vec<Range<u64>>>,
}

/// The same, for the rows that a block still has.
pub(super) struct Sieve<'a> {
    block: &'a Stored,
    layout: &'a Layout,
    remaining: &'a Remaining,
    /// Whether each row stays.
    pub stays: Vec<bool>,
    /// The rows in each part, negated if they go or have gone. A part that loses only some is split.
    pub parts: Vec<i64>,
}

impl<'a> Sieve<'a> {
    pub fn new(block: &'a Stored, layout: &'a Layout, remaining: &'a Remaining) -> Self {
        let stays = among(block, &remaining.rows);
        let (mut parts, mut rest) = (Vec::new(), &stays[..]);
        for (part, &rows) in block.parts.iter().enumerate() {
            let own = rest.split_off(..rows).unwrap_or_default();
            parts.extend(
                own.chunk_by(|a, b| a == b).map(|run| run.len() as i64 * if run[0] { 1 } else { -1 }),
            );
            parts.extend((rows == 0).then(|| -(block.purged_rows(part) as i64)));
        }
        Self { block, layout, remaining, stays, parts }
    }

    /// The rows that each part will have.
    pub fn rows(&self) -> Vec<usize> {
        self.parts.iter().map(|&rows| rows.max(0) as usize).collect()
    }

    /// Whether each row keeps its value in a column. Columns that are stored as one lose only what all of them lose.
    pub fn cells(&self, column: usize) -> Vec<bool> {
        let mut is_wanted = vec![false; self.stays.len()];
        for twin in (0..self.layout.columns.len()).filter(|&other| self.block.own(other) == column) {
            let Some(cleared) = self.remaining.cleared.get(&self.layout.columns[twin].name) else {
                return self.stays.clone();
            };
            is_wanted.iter_mut().zip(among(self.block, cleared)).for_each(|(is, cleared)| *is |= !cleared);
        }
        is_wanted.iter().zip(&self.stays).map(|(is_wanted, stays)| is_wanted & stays).collect()
    }
}

/// The flags of those rows that have a value in a column.
pub(super) fn of_values(kept: &Kept, flags: &[bool]) -> Vec<bool> {
    match &kept.frame.present {
        Some(present) => flags.iter().zip(present).filter(|(_, is)| **is).map(|(flag, _)| *flag).collect(),
        None => flags.into(),
    }
}

/// For each row that a block still has, whether it is one of these.
fn among(block: &Stored, rows: &[Range<u64>]) -> Vec<bool> {
    let end = block.offsets().last().map_or(0, |last| last.end);
    let mut written = vec![false; end as usize];
    for rows in rows.iter().filter(|rows| rows.start < rows.end.min(end)) {
        written[rows.start as usize..rows.end.min(end) as usize].fill(true);
    }
    let parts = block.offsets().zip(&block.parts);
    parts.flat_map(|(offsets, &rows)| &written[offsets.start as usize..][..rows]).copied().collect()
}
