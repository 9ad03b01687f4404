//! A block in memory, with its kept values decoded and its links not yet followed.

use std::borrow::Cow;
use std::ops::Range;

use super::cells::Frame;
use super::format::{Origin, Run};
use crate::coding::{Part, Snapshot};
use crate::{Error, Result};

pub(super) struct Stored {
    pub layout: u64,
    /// The number of rows in each part.
    pub parts: Vec<usize>,
    /// The blocks that decoding this one took, oldest first, and their rows and this one's together.
    pub ancestors: Vec<u64>,
    pub rows_decoded: usize,
    pub sources: Vec<u64>,
    pub columns: Vec<StoredColumn>,
}

pub(super) enum StoredColumn {
    Same(usize),
    Own(Box<Kept>),
}

pub(super) struct Kept {
    pub frame: Frame,
    pub runs: Vec<Run>,
    /// The coarse values, then the fine ones.
    pub words: Vec<i64>,
    pub coarse_length: usize,
    pub snapshot: Option<Snapshot>,
}

impl Stored {
    pub fn kept(&self, column: usize) -> Option<&Kept> {
        match self.columns.get(column)? {
            StoredColumn::Own(kept) => Some(kept),
            StoredColumn::Same(_) => None,
        }
    }

    pub fn snapshot(&self, column: usize) -> Option<&Snapshot> {
        self.kept(column)?.snapshot.as_ref()
    }

    /// The ancestors and the rows decoded of a block with `rows` rows that carries on from `parent`.
    pub fn lineage(parent: Option<(u64, &Self)>, rows: usize) -> (Vec<u64>, usize) {
        match parent {
            Some((record, parent)) => {
                ([&parent.ancestors[..], &[record]].concat(), parent.rows_decoded + rows)
            }
            None => (Vec::new(), rows),
        }
    }

    pub fn bytes(&self) -> usize {
        let bytes = |kept: &Kept| {
            let snapshot = kept.snapshot.as_ref().map_or(0, Snapshot::bytes);
            size_of_val(&kept.words[..]) + size_of_val(&kept.runs[..]) + kept.frame.bytes() + snapshot
        };
        let columns =
            (0..self.columns.len()).filter_map(|column| self.kept(column)).map(bytes).sum::<usize>();
        columns + size_of_val(&self.parts[..]) + size_of_val(&self.columns[..])
    }
}

impl Kept {
    /// The column's values. `source` gives the same column in one of the block's sources.
    pub fn assemble<'a>(&self, source: impl Fn(usize) -> Option<&'a Self>) -> Result<Cow<'_, [i64]>> {
        if matches!(self.runs[..], [Run { origin: Origin::Coarse, length }] if length == self.words.len()) {
            return Ok(Cow::Borrowed(&self.words));
        }
        let mut words = Vec::with_capacity(self.runs.iter().map(|run| run.length).sum());
        for (run, offset) in self.runs.iter().zip(self.offsets()) {
            let from = match run.origin {
                Origin::Link { block: block @ 1.., .. } => source(block - 1),
                _ => Some(self),
            };
            let values = from.and_then(|from| from.words.get(offset..)?.get(..run.length));
            words.extend_from_slice(values.ok_or(Error::Corrupt("a link leads nowhere"))?);
        }
        Ok(Cow::Owned(words))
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
    fn offsets(&self) -> impl Iterator<Item = usize> {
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
