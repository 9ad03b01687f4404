//! Decoding the kept values of a block's columns.

use rayon::prelude::*;

use super::cells::Frame;
use super::format::{Column, Linkable, Move, Origin, Run, Values};
use super::guide::{Given, Guide};
use super::layout::{Layout, MAX_ROWS};
use super::redact::redacted_parts;
use super::stored::{Kept, Stored, StoredColumn, coarse_parts, gather};
use crate::coding::{Part, Patches};
use crate::error::ensure;
use crate::{Error, Result};

/// The block that one of format 1 carries on from, and for each part the same stream's part in it.
pub(super) struct Parent<'a> {
    pub block: &'a Stored,
    pub anchors: Vec<Option<usize>>,
}

/// Decodes those of these columns that are still coded, and the ones that they need.
pub(super) fn open(
    block: &mut Stored,
    layout: &Layout,
    columns: &[usize],
    parent: Option<&Parent>,
) -> Result<()> {
    let needs = |column: usize| match block.columns.get(column) {
        Some(StoredColumn::Coded(coded)) => coded.needs(),
        _ => Vec::new(),
    };
    // A column may repeat one that has a guide, whose own columns stand alone.
    let mut due = columns.to_vec();
    for _ in 0..2 {
        due.sort_unstable();
        due.dedup();
        due.extend(due.iter().flat_map(|&column| needs(column)).collect::<Vec<_>>());
    }
    due.sort_unstable();
    due.dedup();
    let (alone, others): (Vec<usize>, Vec<usize>) =
        due.into_iter().partition(|&column| needs(column).is_empty());
    let grain = super::grain(block.parts.iter().sum());
    for wave in [alone, others] {
        let opened = |&column: &usize| match block.columns.get(column) {
            Some(StoredColumn::Coded(coded)) => {
                Some(Opening { block, layout, column, parent }.open(coded).map(|opened| (column, opened)))
            }
            _ => None,
        };
        for (column, opened) in
            wave.par_iter().with_min_len(grain).filter_map(opened).collect::<Result<Vec<_>>>()?
        {
            block.columns[column] = opened;
        }
    }
    Ok(())
}

struct Opening<'a> {
    block: &'a Stored,
    layout: &'a Layout,
    column: usize,
    parent: Option<&'a Parent<'a>>,
}

impl Opening<'_> {
    fn open(&self, coded: &Column) -> Result<StoredColumn> {
        let kept = match coded {
            Column::Same(other) => return Ok(StoredColumn::Same(*other)),
            Column::Own(values) => self.own(values, None)?,
            Column::Amended { values, guide, patches } => {
                self.patched(self.own(values, guide.as_ref())?, patches.as_deref())?
            }
            Column::Redacted(values, linkable) => self.redacted(values, linkable.as_deref())?,
            Column::RedactedAndPatched(values, linkable, patches) => {
                self.patched(self.redacted(values, linkable.as_deref())?, Some(patches))?
            }
        };
        Ok(StoredColumn::Own(Box::new(kept)))
    }

    fn own(&self, values: &Values, guide: Option<&Guide>) -> Result<Kept> {
        let anchors = self.parent.map_or(&[][..], |parent| &parent.anchors);
        self.kept(values, guide, |runs, lengths| coarse_parts(runs, lengths, anchors), 0)
    }

    fn redacted(&self, values: &Values, linkable: Option<&Linkable>) -> Result<Kept> {
        let [coarse, fine] = linkable.map_or([0, 0], |linkable| linkable.borrowed);
        ensure(coarse.max(fine) <= MAX_ROWS, "it has too many values")?;
        let kept = self.kept(values, None, |runs, lengths| redacted_parts(runs, lengths, coarse), fine)?;
        let moves = linkable.map(|linkable| Move::decode(&linkable.moves, kept.words.len())).transpose()?;
        Ok(Kept { snapshot: None, moves: Some(moves.unwrap_or_default()), ..kept })
    }

    fn patched(&self, kept: Kept, patches: Option<&Patches>) -> Result<Kept> {
        let (length, domain) = (
            kept.runs.iter().map(|run| run.length).sum(),
            self.layout.columns[self.column].column_type.domain(),
        );
        let patches = patches.map(|patches| patches.decode(length, domain)).transpose()?;
        Ok(Kept { patches: patches.unwrap_or_default(), ..kept })
    }

    /// `divide` gives the parts of the coarse values, from the runs and the number of values in each of the block's parts.
    fn kept(
        &self,
        values: &Values,
        guide: Option<&Guide>,
        divide: impl FnOnce(&[Run], &[usize]) -> Vec<Part>,
        borrowed_fine: usize,
    ) -> Result<Kept> {
        let domain = self.layout.columns[self.column].column_type.domain();
        let parent = self.parent.and_then(|parent| parent.block.kept(self.column));
        let frame = self.frame(values, parent)?;
        let lengths = frame.lengths(&self.block.parts);
        let runs = Run::decode(values.runs.as_ref(), lengths.iter().sum())?;
        let expected = guide.map(|guide| guide.expected(&self.given(guide)?, &frame, domain)).transpose()?;
        ensure(
            expected.as_ref().is_none_or(|it| it.len() == lengths.iter().sum::<usize>()),
            "its guide does not fit it",
        )?;
        let expected = expected.as_ref().map(|words| gather(words, &runs, Origin::Coarse));

        let snapshot = parent.and_then(|parent| parent.snapshot.as_ref());
        let mut coarse =
            values.coarse.decode(domain, &divide(&runs, &lengths), snapshot, expected.as_deref())?;
        let (coarse_length, mut lattices) = (coarse.words.len(), [coarse.lattice; 2]);
        if let Some(fine) = &values.fine {
            let own: usize = runs.iter().filter(|run| run.origin == Origin::Fine).map(|run| run.length).sum();
            let fine = fine.decode(domain, &Part::alone(own + borrowed_fine), None, None)?;
            coarse.words.extend(fine.words);
            lattices[1] = fine.lattice;
        }
        let (words, snapshot) = (coarse.words.into(), coarse.snapshot);
        Ok(Kept { frame, runs, words, coarse_length, lattices, snapshot, moves: None, patches: Vec::new() })
    }

    fn frame(&self, values: &Values, parent: Option<&Kept>) -> Result<Frame> {
        let rows = self.block.parts.iter().sum();
        let present = values.present.as_ref().map(|flags| flags.decode_exactly(rows)).transpose()?;
        let mut texts = Vec::new();
        if let Some((inherited, new)) = &values.texts {
            let known = parent.map_or(&[][..], |parent| &parent.frame.texts);
            texts.extend_from_slice(
                known.get(..*inherited).ok_or(Error::Corrupt("its parent has too few texts"))?,
            );
            texts.extend(new.decode()?);
        }
        Ok(Frame { present: present.map(|flags| flags.into_iter().map(|flag| flag != 0).collect()), texts })
    }

    fn given(&self, guide: &Guide) -> Result<Vec<Given<'_>>> {
        let given = |column: usize| {
            let kept =
                self.block.kept(column).ok_or(Error::Corrupt("a guide's column does not stand alone"))?;
            Given::new(kept, self.layout.rule(&self.layout.columns[column]))
        };
        ensure(guide.columns().len() <= 8, "a guide has too many columns")?;
        guide.columns().into_iter().map(given).collect()
    }
}
