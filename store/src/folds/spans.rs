//! Going through commits, whether they are as they were made or in folds.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::{Deref, Range, RangeInclusive};
use std::sync::Arc;

use crate::files::FoldName;
use crate::files::roster::Roster;
use crate::files::seal::Digest;
use crate::shelf::Shelf;
use crate::{Commit, Error, Input, Result, Segment, StreamId};

/// One commit as it was made, or some of a fold's.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Span {
    pub commits: RangeInclusive<u64>,
    pub fold: Option<FoldName>,
}

impl Span {
    pub fn first(&self) -> u64 {
        *self.commits.start()
    }

    pub fn last(&self) -> u64 {
        *self.commits.end()
    }
}

/// The spans of a run of commits.
pub(crate) struct Spans<S> {
    shelf: S,
    commits: Range<u64>,
}

impl<S: Deref<Target = Shelf>> Spans<S> {
    pub fn new(shelf: S, commits: Range<u64>) -> Self {
        Self { shelf, commits }
    }

    fn around(&self, commit: u64) -> Option<Span> {
        let Range { start, end } = self.commits;
        (start < end).then(|| self.shelf.span_around(commit, start..=end - 1))
    }
}

impl<S: Deref<Target = Shelf>> Iterator for Spans<S> {
    type Item = Span;

    fn next(&mut self) -> Option<Span> {
        self.around(self.commits.start).inspect(|span| self.commits.start = span.last() + 1)
    }
}

impl<S: Deref<Target = Shelf>> DoubleEndedIterator for Spans<S> {
    fn next_back(&mut self) -> Option<Span> {
        self.around(self.commits.end.saturating_sub(1)).inspect(|span| self.commits.end = span.first())
    }
}

impl Shelf {
    /// The fold that a commit is read from. One that lacks a stream gives way to any other form, since it may have
    /// come from a copy that has given up what this one keeps.
    pub fn fold_of(&self, commit: u64) -> Option<FoldName> {
        let listing = self.listing();
        let folds = Vec::from_iter(listing.folds(commit..=commit));
        let has_original = !folds.is_empty() && listing.has_commit(commit);
        if folds.len() <= 1 && !has_original {
            return folds.first().copied();
        }
        let best = folds.into_iter().min_by_key(|name| self.rank(*name))?;
        (!has_original || self.is_complete(best)).then_some(best)
    }

    /// Of the folds of a commit, the one with the least is read.
    pub fn rank(&self, name: FoldName) -> (usize, Reverse<u64>, u64) {
        (self.fold(name).map_or(usize::MAX, |fold| fold.lacks.len()), Reverse(name.count()), name.hash)
    }

    /// The longest span that has a commit and stays within some `bounds`.
    pub fn span_around(&self, commit: u64, bounds: RangeInclusive<u64>) -> Span {
        let Some(name) = self.fold_of(commit) else { return Span { commits: commit..=commit, fold: None } };
        let (mut first, mut last) = (name.first.max(*bounds.start()), name.last.min(*bounds.end()));
        let listing = self.listing();
        let has_rivals = listing.folds(first..=last).count() > 1 || listing.has_any_commit(first..=last);
        if has_rivals && !self.is_complete(name) {
            let is_same = |other: &u64| self.fold_of(*other) == Some(name);
            first = (first..commit).rev().take_while(is_same).last().unwrap_or(commit);
            last = (commit + 1..=last).take_while(is_same).last().unwrap_or(commit);
        }
        Span { commits: first..=last, fold: Some(name) }
    }

    /// A span's commits as one.
    pub fn commit_over(&self, span: &Span) -> Result<Arc<Commit>> {
        self.despite_folding(span, |span| match span.fold {
            None => self.commit(span.first()),
            Some(name) if name.commits() == span.commits => Ok(self.fold(name)?.commit.clone()),
            Some(name) => self.part_of_fold(name, &span.commits).map(Arc::new),
        })
    }

    /// One stream's segments in a span.
    pub fn segments_over(&self, span: &Span, stream: StreamId) -> Result<Vec<Segment>> {
        self.despite_folding(span, |span| match span.fold.filter(|name| name.commits() != span.commits) {
            None => Ok(self.commit_over(span)?.segments_of(stream).collect()),
            Some(name) => {
                let all = Vec::from_iter(self.fold(name)?.commit.segments_of(stream));
                Ok(trimmed(&all, stream, &*self.roster(name)?, &span.commits))
            }
        })
    }

    fn is_complete(&self, name: FoldName) -> bool {
        self.fold(name).is_ok_and(|fold| fold.lacks.is_empty())
    }

    /// Reads a span, and again if it has gone into another fold since it was chosen.
    fn despite_folding<T>(&self, span: &Span, read: impl Fn(&Span) -> Result<T>) -> Result<T> {
        match read(span) {
            Err(error @ Error::Folded { .. }) => {
                let now = self.span_around(span.first(), span.commits.clone());
                if now.commits == span.commits && now.fold != span.fold { read(&now) } else { Err(error) }
            }
            outcome => outcome,
        }
    }

    /// It has the pins and the memos that the whole fold ends with.
    fn part_of_fold(&self, name: FoldName, commits: &RangeInclusive<u64>) -> Result<Commit> {
        let (fold, roster) = (self.fold(name)?, self.roster(name)?);
        let whole = &*fold.commit;
        let (mut segments, mut shares) = (Vec::new(), BTreeMap::new());
        for own in whole.segments.chunk_by(|a, b| a.0 == b.0) {
            let (stream, all) = (own[0].0, Vec::from_iter(own.iter().map(|(_, segment)| *segment)));
            let part = trimmed(&all, stream, &roster, commits);
            shares.insert(stream, items(&part) as f64 / items(&all).max(1) as f64);
            segments.extend(part.into_iter().map(|segment| (stream, segment)));
        }
        let share_of = |(stream, input): &(StreamId, Input)| {
            let bytes = (input.bytes as f64 * shares.get(stream).unwrap_or(&0.0)).round() as u64;
            (*stream, Input { bytes, ..*input })
        };
        let added = whole.streams.iter().zip(&fold.additions).filter(|(_, commit)| commits.contains(commit));
        let (first, last) = commits.clone().into_inner();
        Ok(Commit {
            number: last,
            folded_from: Some(first),
            parent: if first == name.first { whole.parent } else { Digest::default() },
            digest: if last == name.last { whole.digest } else { Digest::default() },
            unix_seconds: roster.time_of(last).unwrap_or(whole.unix_seconds),
            streams: added.map(|(stream, _)| stream.clone()).collect(),
            segments,
            is_sorted: true,
            inputs: whole.inputs.iter().map(share_of).collect(),
            pins: whole.pins.clone(),
            memos: whole.memos.clone(),
            ..Commit::default()
        })
    }
}

fn items(segments: &[Segment]) -> u64 {
    segments.iter().filter(|segment| segment.track == 0).map(|segment| segment.items).sum()
}

/// What some commits appended, of `all` that a stream has in a fold. The seconds stay those of whole segments.
fn trimmed(
    all: &[Segment],
    stream: StreamId,
    roster: &Roster,
    commits: &RangeInclusive<u64>,
) -> Vec<Segment> {
    let wanted = |track| {
        let (mut start, mut end) = (0u64, 0u64);
        for (commit, items) in roster.counts(stream, track).take_while(|(it, _)| it <= commits.end()) {
            end = end.saturating_add(items);
            start = if commits.contains(&commit) { start } else { end };
        }
        start..end
    };
    let mut tracks = BTreeMap::new();
    let trim = |segment: &Segment| {
        // These count from the segment's first item.
        let Range { start, end } = tracks.entry(segment.track).or_insert_with(|| wanted(segment.track));
        let own = segment.items.min(*start)..segment.items.min(*end);
        (*start, *end) = (*start - own.start, *end - own.end);
        let (offset, items) = (segment.offset + own.start, own.end - own.start);
        (items > 0).then_some(Segment { offset, items, ..*segment })
    };
    all.iter().filter_map(trim).collect()
}
