//! A block in memory, with its kept values decoded and its links not yet followed.

use std::borrow::Cow;
use std::iter::repeat_n;
use std::ops::Range;

use arrow_buffer::ScalarBuffer;

use super::cells::Frame;
use super::format::{Column, Move, Origin, Run};
use crate::coding::{Lattice, Part, Patch, Snapshot};
use crate::{Error, Result};

const NOWHERE: Error = Error::Corrupt("a link leads nowhere, or to values that were purged");

pub(super) struct Stored {
    pub layout: u64,
    /// The number of rows in each part.
    pub parts: Vec<usize>,
    /// Only in a redacted block: the number of rows that were purged from each part.
    pub purged: Option<Vec<usize>>,
    /// Whether it carries on from another block, as only one of format 1 does.
    pub has_parent: bool,
    pub sources: Vec<u64>,
    pub columns: Vec<StoredColumn>,
    /// The size of its record, of which the columns that are still coded hold no more.
    pub coded_bytes: usize,
}

pub(super) enum StoredColumn {
    Same(usize),
    Own(Box<Kept>),
    /// It has not been wanted yet.
    Coded(Column),
}

pub(super) struct Kept {
    pub frame: Frame,
    pub runs: Vec<Run>,
    /// The coarse values, then the fine ones.
    pub words: ScalarBuffer<i64>,
    pub coarse_length: usize,
    /// Those of the coarse values and of the fine ones.
    pub lattices: [Lattice; 2],
    pub snapshot: Option<Snapshot>,
    /// Only in a redacted block: the offsets by which links name the words.
    pub moves: Option<Vec<Move>>,
    /// What takes the place of some of the column's values, in order. Links to kept values do not see them.
    pub patches: Vec<Patch>,
}

impl Stored {
    pub fn kept(&self, column: usize) -> Option<&Kept> {
        match self.columns.get(column)? {
            StoredColumn::Own(kept) => Some(kept),
            StoredColumn::Same(_) | StoredColumn::Coded(_) => None,
        }
    }

    /// The place of the column that has this one's values.
    pub fn own(&self, column: usize) -> usize {
        if let Some(StoredColumn::Same(other)) = self.columns.get(column) { *other } else { column }
    }

    pub fn is_redacted(&self) -> bool {
        self.purged.is_some()
    }

    pub fn purged_rows(&self, part: usize) -> usize {
        self.purged.as_ref().map_or(0, |purged| purged[part])
    }

    /// The offsets that each part's rows were written at.
    pub fn offsets(&self) -> impl Iterator<Item = Range<u64>> {
        self.parts.iter().enumerate().scan(0, |end, (part, rows)| {
            let start = *end;
            *end += (rows + self.purged_rows(part)) as u64;
            Some(start..*end)
        })
    }

    pub fn bytes(&self) -> usize {
        let bytes = |kept: &Kept| {
            let snapshot = kept.snapshot.as_ref().map_or(0, Snapshot::bytes);
            size_of_val(&kept.words[..]) + size_of_val(&kept.runs[..]) + kept.frame.bytes() + snapshot
        };
        let columns =
            (0..self.columns.len()).filter_map(|column| self.kept(column)).map(bytes).sum::<usize>();
        self.coded_bytes + columns + size_of_val(&self.parts[..]) + size_of_val(&self.columns[..])
    }
}

impl Kept {
    /// The column's values. `source` gives the same column in one of the block's sources.
    pub fn assemble<'a>(&self, source: impl Fn(usize) -> Option<&'a Self>) -> Result<ScalarBuffer<i64>> {
        self.assemble_without(source, |_| false)
    }

    /// The column's frame without the values that link into a source that `is_lost`.
    pub fn frame_without(&self, is_lost: impl Fn(usize) -> bool) -> Frame {
        let mut stays = self.stays(is_lost);
        let present = match &self.frame.present {
            Some(flags) => flags.iter().map(|&flag| flag && stays.next() == Some(true)).collect(),
            None => stays.collect(),
        };
        Frame { present: Some(present), texts: self.frame.texts.clone() }
    }

    /// As [`assemble`](Self::assemble), without the values that link into a source that `is_lost`.
    pub fn assemble_without<'a>(
        &self,
        source: impl Fn(usize) -> Option<&'a Self>,
        is_lost: impl Fn(usize) -> bool,
    ) -> Result<ScalarBuffer<i64>> {
        if self.is_all_coarse() && self.patches.is_empty() {
            return Ok(self.words.clone());
        }
        let mut words = Vec::with_capacity(self.runs.iter().map(|run| run.length).sum());
        for (run, offset) in self.runs.iter().zip(self.offsets()) {
            let Origin::Link { block, .. } = run.origin else {
                let own = self.words.get(offset..offset + run.length);
                words.extend_from_slice(own.ok_or(Error::Corrupt("it has too few values"))?);
                continue;
            };
            if run.source().is_some_and(&is_lost) {
                words.resize(words.len() + run.length, 0);
                continue;
            }
            let from = if block == 0 { self } else { source(block - 1).ok_or(NOWHERE)? };
            from.visit_linked(offset, run.length, |places| words.extend_from_slice(&from.words[places]))?;
        }
        Patch::apply(&self.patches, &mut words);
        if self.runs.iter().filter_map(Run::source).any(&is_lost) {
            let mut stays = self.stays(is_lost);
            words.retain(|_| stays.next() == Some(true));
        }
        Ok(words.into())
    }

    pub fn is_all_coarse(&self) -> bool {
        matches!(self.runs[..], [Run { origin: Origin::Coarse, length }] if length == self.words.len())
    }

    /// For each value, whether it is no link into a source that `is_lost`.
    fn stays(&self, is_lost: impl Fn(usize) -> bool) -> impl Iterator<Item = bool> {
        self.runs.iter().flat_map(move |run| repeat_n(!run.source().is_some_and(&is_lost), run.length))
    }

    /// Gives `visit` the places in `words` that a link copies, in order. It fails if any of them was purged.
    pub fn visit_linked(
        &self,
        mut offset: usize,
        length: usize,
        mut visit: impl FnMut(Range<usize>),
    ) -> Result<()> {
        let end = offset.checked_add(length).ok_or(NOWHERE)?;
        let unmoved = [Move { offset: 0, place: 0, length: self.words.len() }];
        let moves = self.moves.as_deref().unwrap_or(&unmoved);
        while offset < end {
            let moved = moves[..moves.partition_point(|moved| moved.offset <= offset)].last();
            let moved = moved.filter(|moved| offset - moved.offset < moved.length).ok_or(NOWHERE)?;
            let stop = end.min(moved.offset + moved.length);
            visit(moved.place + offset - moved.offset..moved.place + stop - moved.offset);
            offset = stop;
        }
        Ok(())
    }

    /// The offset by which links name each of the words.
    pub fn original_offsets(&self) -> Vec<usize> {
        let mut offsets: Vec<usize> = (0..self.words.len()).collect();
        for moved in self.moves.iter().flatten() {
            for step in 0..moved.length {
                offsets[moved.place + step] = moved.offset + step;
            }
        }
        offsets
    }

    /// For each streamlet, its offset in `words` unless it is a link.
    pub fn places(&self, streamlets: impl Iterator<Item = usize>) -> Vec<Option<u32>> {
        let mut runs = spans(&self.runs).zip(self.offsets()).peekable();
        let place = |start: usize| {
            while runs.next_if(|((span, _), _)| span.end <= start).is_some() {}
            let ((span, origin), offset) = runs.peek()?;
            matches!(origin, Origin::Coarse | Origin::Fine).then(|| (offset + start - span.start) as u32)
        };
        streamlets.map(place).collect()
    }

    /// Where each run's values start among the kept values that it is copied from.
    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        let mut next = [0, self.coarse_length];
        self.runs.iter().map(move |run| {
            let cursor = match run.origin {
                Origin::Link { offset, .. } => return offset,
                origin => &mut next[usize::from(origin == Origin::Fine)],
            };
            std::mem::replace(cursor, *cursor + run.length)
        })
    }
}

/// The values that each run covers.
pub(super) fn spans(runs: &[Run]) -> impl Iterator<Item = (Range<usize>, Origin)> {
    runs.iter().scan(0, |end, run| Some((std::mem::replace(end, *end + run.length)..*end, run.origin)))
}

/// The words that the runs of one origin cover.
pub(super) fn gather<'a>(words: &'a [i64], runs: &[Run], wanted: Origin) -> Cow<'a, [i64]> {
    let own = spans(runs).filter(|(_, origin)| *origin == wanted).map(|(span, _)| &words[span]);
    match own.collect::<Vec<_>>()[..] {
        [only] => Cow::Borrowed(only),
        ref several => Cow::Owned(several.concat()),
    }
}

/// Where each streamlet starts, in parts of these lengths. A part's last few values are in none.
pub(super) fn streamlets(lengths: &[usize], window: usize) -> impl Iterator<Item = usize> {
    let starts = lengths.iter().scan(0, |end, &length| Some((std::mem::replace(end, *end + length), length)));
    starts.flat_map(move |(start, length)| (0..length / window).map(move |index| start + index * window))
}

/// Each part's share of the coarse values.
pub(super) fn coarse_parts(runs: &[Run], lengths: &[usize], anchors: &[Option<usize>]) -> Vec<Part> {
    let mut coarse =
        spans(runs).filter(|(_, origin)| *origin == Origin::Coarse).map(|(span, _)| span).peekable();
    let mut end = 0;
    let part = |(index, length): (usize, &usize)| {
        let start = end;
        end += length;
        let mut length = 0;
        while let Some(span) = coarse.next_if(|span| span.end <= end) {
            length += span.end.saturating_sub(span.start.max(start));
        }
        length += coarse.peek().map_or(0, |span| end.saturating_sub(span.start.max(start)));
        Part { length, anchor: anchors.get(index).copied().flatten() }
    };
    lengths.iter().enumerate().map(part).collect()
}
