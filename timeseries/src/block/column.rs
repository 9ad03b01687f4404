//! Coding one column of a block, once its links are chosen.

use arrow_buffer::ScalarBuffer;

use super::cells::Cells;
use super::draft::ColumnDraft;
use super::encoder::{Form, Style};
use super::format::{Column, Origin, Run, Texts, Values};
use super::guide::Guide;
use super::links::fine_rule;
use super::stored::{Kept, StoredColumn, coarse_parts, gather, spans};
use crate::coding::{self, Decoded, Integers, Job, Part, Patch, Patches, Sequence};
use crate::{Balance, Change, Result};

/// A column as it is stored, and what that has done to it.
pub(super) struct Coded {
    pub column: Column,
    pub stored: StoredColumn,
    /// The values that a reader gets.
    pub read: ScalarBuffer<i64>,
    pub change: Option<Change>,
    /// What each part leaves to the next rows.
    pub balances: Vec<Balance>,
}

pub(super) struct ColumnCoder<'a> {
    pub draft: &'a ColumnDraft,
    pub is_text: bool,
    pub window: usize,
    pub style: Style,
    /// A guide that may be worth its bytes, and the word that it expects of each value.
    pub guide: Option<(Guide, Vec<i64>)>,
}

impl ColumnCoder<'_> {
    /// `source` gives the same column in one of the block's sources. The links are dropped if a reader must not get them,
    /// or if keeping the totals with them costs more than they save.
    pub fn code<'s>(
        &self,
        runs: Option<Vec<Run>>,
        source: impl Fn(usize) -> Option<&'s Kept> + Copy,
    ) -> Result<Coded> {
        let unlinked = || {
            let runs = vec![Run { origin: Origin::Coarse, length: self.draft.cells.words.len() }];
            self.code_runs(runs, source).map(|coded| coded.expect("only links are refused"))
        };
        let Some(linked) = runs.map(|runs| self.code_runs(runs, source)).transpose()?.flatten() else {
            return unlinked();
        };
        match &linked.column {
            Column::Amended { patches: Some(patches), .. } if 4 * size(patches) > size(&linked.column) => {
                Ok(std::cmp::min_by_key(linked, unlinked()?, |coded| size(&coded.column)))
            }
            _ => Ok(linked),
        }
    }

    fn code_runs<'s>(
        &self,
        runs: Vec<Run>,
        source: impl Fn(usize) -> Option<&'s Kept>,
    ) -> Result<Option<Coded>> {
        let ColumnDraft { cells: Cells { words, frame }, rule, .. } = self.draft;
        let (coarse, Decoded { words: mut kept, lattice, mut balances, .. }, guide) = self.coarse(&runs);
        let (coarse_length, mut lattices) = (kept.len(), [lattice; 2]);
        let fine = self.fine(&runs).map(|(fine, decoded)| {
            kept.extend(decoded.words);
            lattices[1] = decoded.lattice;
            fine
        });
        let values = Box::new(Values {
            present: frame.present.as_deref().map(Integers::of_flags),
            texts: (self.is_text || !frame.texts.is_empty())
                .then(|| Texts::encode(&frame.texts).map(|texts| (0, texts)))
                .transpose()?,
            runs: Run::encode(&runs),
            coarse,
            fine,
        });
        let mut kept = Kept {
            frame: frame.clone(),
            runs,
            words: kept.into(),
            coarse_length,
            lattices,
            snapshot: None,
            moves: None,
            patches: Vec::new(),
        };

        // Kept values were checked when they were coded. Links are checked here, against what a reader gets.
        let mut read = kept.assemble(source)?;
        let links = spans(&kept.runs).filter(|(_, origin)| matches!(origin, Origin::Link { .. }));
        if !links.map(|(span, _)| span).all(|span| rule.allows_all(&words[span.clone()], &read[span])) {
            return Ok(None);
        }
        // So are the totals, unless the coder has seen all the values.
        if rule.keeps_totals && (!kept.is_all_coarse() || balances.is_empty()) {
            let mut held = read.to_vec();
            balances.clone_from(&self.draft.balances);
            for (part, balance) in Part::ranges(&self.draft.parts()).zip(&mut balances) {
                balance.hold(rule, &words[part.clone()], &mut held[part], &|_, _| None);
            }
            kept.patches = Patch::between(&read, &held);
            read = held.into();
        }
        let column = match (guide, Patches::encode(&kept.patches, words.len(), rule.domain)) {
            (None, None) => Column::Own(values),
            (guide, patches) => Column::Amended { values, guide, patches },
        };
        let change = Change::between(rule, words, &read);
        Ok(Some(Coded { column, stored: StoredColumn::Own(Box::new(kept)), read, change, balances }))
    }

    /// Also returns the guide, if it is used.
    fn coarse(&self, runs: &[Run]) -> (Sequence, Decoded, Option<Guide>) {
        let ColumnDraft { cells, lengths, rule, balances } = self.draft;
        let (words, parts) = (gather(&cells.words, runs, Origin::Coarse), coarse_parts(runs, lengths, &[]));
        let job = Job { balances, effort: self.style.effort, ..Job::new(&words, &parts, rule) };
        if let Some((guide, expected)) = self.guide.as_ref().filter(|_| !words.is_empty()) {
            let expected = gather(expected, runs, Origin::Coarse);
            let guided = Job { guide: Some(&expected), ..job };
            if coding::is_guide_worth(guided, size(guide)) {
                let (sequence, decoded) = coding::encode(guided);
                return (sequence, decoded, Some(guide.clone()));
            }
        }
        let (sequence, decoded) = match self.style.form {
            Form::Signature if !rule.bound.is_exact() => coding::encode_wavelet(job, self.window),
            _ => coding::encode(job),
        };
        (sequence, decoded, None)
    }

    fn fine(&self, runs: &[Run]) -> Option<(Sequence, Decoded)> {
        let words =
            Some(gather(&self.draft.cells.words, runs, Origin::Fine)).filter(|words| !words.is_empty())?;
        let (parts, rule) = (Part::alone(words.len()), fine_rule(&self.draft.rule));
        // Links repeat whatever bias these have.
        let balances = Vec::from_iter(rule.keeps_totals.then_some(Balance::UNORDERED));
        Some(coding::encode(Job {
            balances: &balances,
            effort: self.style.effort,
            ..Job::new(&words, &parts, &rule)
        }))
    }
}

impl Coded {
    /// The column of a draft as a link to this one, at `place`, which has the same values. It is `None` if the draft's
    /// own totals would not hold.
    pub fn repeated(&self, place: usize, draft: &ColumnDraft) -> Option<Self> {
        let ColumnDraft { cells, rule, .. } = draft;
        let mut balances = draft.balances.clone();
        let parts = draft.parts();
        let holds = Part::ranges(&parts)
            .zip(&mut balances)
            .all(|(part, balance)| balance.admits(rule, &cells.words[part.clone()], &self.read[part]));
        let (column, stored) = (Column::Same(place), StoredColumn::Same(place));
        holds.then(|| Self { column, stored, read: self.read.clone(), change: self.change, balances })
    }
}

fn size(stored: &impl serde::Serialize) -> usize {
    postcard::experimental::serialized_size(stored).unwrap_or(usize::MAX)
}
