//! A block's columns before they are coded, and what can be told from them alone.

use rustc_hash::FxHashMap;

use super::cells::Cells;
use super::format::Origin;
use super::stored::{Kept, Stored};
use super::{Layout, Slice};
use crate::coding::Part;
use crate::column_type::ColumnType;
use crate::rule::Rule;
use crate::{Balance, Error, Result};

/// One column on its way into a block.
pub(super) struct ColumnDraft {
    pub cells: Cells,
    pub lengths: Vec<usize>,
    pub rule: Rule,
    /// What each part starts from, or nothing where totals need not hold.
    pub balances: Vec<Balance>,
}

impl ColumnDraft {
    pub fn new(layout: &Layout, index: usize, slices: &[Slice], parts: &[usize]) -> Result<Self> {
        let column = &layout.columns[index];
        let cells = Cells::gather(&column.column_type, index, slices)
            .map_err(|error| Error::Data(format!("column {:?}: {error}", column.name)))?;
        let (lengths, mut rule) = (cells.frame.lengths(parts), layout.rule(column));
        let mut balances = Vec::new();
        if !rule.bound.is_exact() {
            let place = layout.bounded_columns().partition_point(|&other| other < index);
            balances.extend(slices.iter().filter_map(|slice| slice.balances.get(place)));
            rule.keeps_totals = !balances.is_empty();
            let mut rest = &cells.words[..];
            rule.keeps_sign = lengths
                .iter()
                .any(|&length| !rule.has_negatives(rest.split_off(..length).unwrap_or_default()));
        }
        Ok(Self { cells, lengths, rule, balances })
    }

    pub fn parts(&self) -> Vec<Part> {
        self.lengths.iter().flat_map(|&length| Part::alone(length)).collect()
    }
}

/// For each column, another with the same values whose bound is good enough for both.
pub(super) fn repeats(layout: &Layout, drafts: &[ColumnDraft]) -> Vec<Option<usize>> {
    let columns = &layout.columns;
    // A few values tell most columns apart, at no cost for their length.
    let mut alike = FxHashMap::<_, Vec<usize>>::default();
    let mut by_bound: Vec<usize> = (0..drafts.len()).collect();
    by_bound.sort_by(|&a, &b| drafts[a].rule.bound.at(1.0).total_cmp(&drafts[b].rule.bound.at(1.0)));
    let mut repeats = vec![None; drafts.len()];
    for index in by_bound {
        let ColumnDraft { cells, rule, .. } = &drafts[index];
        let glance: Vec<i64> = cells.words.iter().copied().step_by(cells.words.len() / 16 + 1).collect();
        let others = alike.entry(glance).or_default();
        let serves = |&other: &usize| {
            columns[other].column_type == columns[index].column_type
                && drafts[other].rule.bound.is_within(rule.bound)
                && drafts[other].cells == *cells
        };
        repeats[index] = others.iter().copied().take(64).find(serves);
        others.extend(repeats[index].is_none().then_some(index));
    }
    repeats
}

/// The number of streamlets in the numeric columns, and how many are linked.
pub(super) fn count_streamlets(layout: &Layout, drafts: &[ColumnDraft], stored: &Stored) -> (u64, u64) {
    let numeric =
        drafts.iter().enumerate().filter(|(column, _)| layout.columns[*column].column_type.is_number());
    numeric.fold((0, 0), |(all, linked), (column, draft)| {
        let own: usize = draft.lengths.iter().map(|length| length.div_ceil(layout.window)).sum();
        let links = |kept: &Kept| {
            kept.runs
                .iter()
                .filter(|run| matches!(run.origin, Origin::Link { .. }))
                .map(|run| run.length)
                .sum::<usize>()
        };
        (
            all + own as u64,
            linked + stored.kept(column).map_or(own, |kept| links(kept) / layout.window) as u64,
        )
    })
}

/// Each part's least and greatest time, and then `None` without end.
pub(super) fn seconds(layout: &Layout, drafts: &[ColumnDraft]) -> impl Iterator<Item = Option<(i64, i64)>> {
    let spans = layout.time().into_iter().flat_map(move |time| {
        let (column_type, mut rest) = (&layout.columns[time].column_type, &drafts[time].cells.words[..]);
        drafts[time].lengths.iter().map(move |&length| seconds_of(column_type, rest.split_off(..length)?))
    });
    spans.chain(std::iter::repeat(None))
}

pub(super) fn seconds_of(column_type: &ColumnType, times: &[i64]) -> Option<(i64, i64)> {
    Some((column_type.instant(*times.iter().min()?)?.0, column_type.instant(*times.iter().max()?)?.0))
}
