//! Choosing which commits to fold.
//!
//! Two neighbouring folds of one size become one. So an item is coded again a logarithmic number of times, and only a
//! logarithmic number of folds are small.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use super::{Recoder, delete_superseded, draft, index};
use crate::bookmark::Holder;
use crate::error::if_readable;
use crate::files::{FoldName, Mark, Name};
use crate::folds::Span;
use crate::{CORRECTIONS, Chain, Commit, Error, Layer, Observer, Result, Store};

/// Starts the name of an empty file that says up to which commit this copy has folded what it could.
const DONE: &str = ".folded~";
/// A commit is small if it gives no track so many items.
const LARGE_SEGMENT: u64 = 4096;
/// The most that a fold may stand for. This bounds the time and the memory that making one takes.
const MOST: Load = Load { entries: 1 << 22, items: 1 << 24, bytes: 8 << 20 };
/// The most that is folded at once of commits as they were made, whose segments are then all in memory. It is more
/// where they cannot be divided.
const MOST_AT_ONCE: Load = Load { entries: 1 << 16, items: 1 << 18, bytes: u64::MAX };
const MOST_OF_FEWEST: Load = Load { entries: 1 << 20, ..MOST };

impl Store {
    /// Codes runs of small commits again as large records, in this copy alone, and deletes their files. Items and
    /// offsets stay the same, and nothing is replicated again. It leaves the `recent` last commits, and always one.
    pub fn fold(&mut self, recoder: &dyn Recoder, recent: u64, observer: &dyn Observer) -> Result<()> {
        self.despite_damage(observer, |store| {
            store.refresh()?;
            for writer in store.chains.keys().cloned().collect::<Vec<_>>() {
                let Ok(_lock) = store.lock_whole(&writer)? else { continue };
                let chain = &store.chains[&writer];
                // A writer of format 1 would take a replica with folds for one that has lost its commits.
                if chain.index.additions.is_some() {
                    split(chain, recoder, observer)?;
                    fold(chain, recoder, recent, observer)?;
                }
            }
            Ok(())
        })
    }
}

fn fold(chain: &Chain, recoder: &dyn Recoder, recent: u64, observer: &dyn Observer) -> Result<()> {
    let held = chain.bookmarks()?;
    let commits_of = |holder| held.iter().filter(move |it| it.holder == holder).map(|it| it.bookmark.commit);
    let last = commits_of(Holder::Reader).fold(chain.commits().saturating_sub(recent.max(1)), u64::min);
    let last = last - last % FoldName::LEAST;
    let marks =
        Vec::from_iter(chain.shelf.listing().hidden.iter().filter(|it| it.starts_with(DONE)).cloned());
    let done = marks.iter().filter_map(|file| file[DONE.len()..].parse().ok()).max().unwrap_or(0);
    if last > done {
        let sent = commits_of(Holder::Replica).collect();
        let mut folding =
            Folding { chain, recoder, observer, new: done + 1..=last, sent, loads: HashMap::new() };
        for first in (done - done % FoldName::MOST + 1..=last).step_by(FoldName::MOST as usize) {
            folding.visit(first..=first + FoldName::MOST - 1)?;
        }
        chain.put_hidden(format!("{DONE}{last}"))?;
        chain.delete_hidden(marks)?;
    }
    delete_superseded(chain)
}

/// Replaces a fold whose first commits have been pruned by smaller ones of the rest.
pub(super) fn split(chain: &Chain, recoder: &dyn Recoder, observer: &dyn Observer) -> Result<()> {
    let mut first = chain.runs.floor();
    let Some(cut) = chain.shelf.fold_of(first).filter(|fold| fold.first < first) else { return Ok(()) };
    if Load::of(chain, &Span { commits: cut.commits(), fold: Some(cut) }, recoder)?.is_none() {
        return Ok(());
    }
    while first <= cut.last {
        let last = first - 1 + (1 << (first - 1).trailing_zeros());
        let Some((name, bytes)) = make(chain, first..=last, recoder, observer)? else { return Ok(()) };
        put(chain, name, &bytes)?;
        first = last + 1;
    }
    delete_superseded(chain)
}

/// Gives `None` where the commits are better left as they are.
fn make(
    chain: &Chain,
    commits: RangeInclusive<u64>,
    recoder: &dyn Recoder,
    observer: &dyn Observer,
) -> Result<Option<(FoldName, Vec<u8>)>> {
    match draft::make(chain, commits.clone(), recoder, observer) {
        Err(Error::Invalid(reason)) => {
            let ((first, last), writer) = (commits.into_inner(), chain.writer());
            observer.tell(&format!("commits {first} to {last} of {writer:?} stay as they are: {reason}"));
            Ok(None)
        }
        made => made.map(Some),
    }
}

fn put(chain: &Chain, name: FoldName, bytes: &[u8]) -> Result<()> {
    chain.shelf.mark_folded(name.commits())?;
    chain.shelf.put(Name::Fold(name), bytes, true)?;
    chain.shelf.folder.sync()
}

/// What some commits hold.
#[derive(Clone, Copy, Default)]
struct Load {
    entries: u64,
    items: u64,
    bytes: u64,
}

impl Load {
    /// Gives `None` if a span cannot be folded.
    fn of(chain: &Chain, span: &Span, recoder: &dyn Recoder) -> Result<Option<Self>> {
        let is_hit = |lost: &RangeInclusive<u64>| *lost.start() <= span.last() && span.first() <= *lost.end();
        if chain.shelf.listing().marks(Mark::Lost).any(|lost| is_hit(&lost)) {
            return Ok(None);
        }
        let commit = chain.without_holes(chain.commit_over(span)?)?;
        let kinds = commit.segments.iter().filter(|(stream, _)| chain.has_stream(*stream));
        let kinds = BTreeSet::from_iter(kinds.map(|(stream, _)| chain.index.stream(*stream).kind.as_str()));
        if commit.has_holes || !kinds.into_iter().all(|kind| recoder.recodes(kind)) {
            return Ok(None);
        }
        let items = commit.segments.iter().map(|(_, segment)| segment.items).sum();
        let length = |name| Ok::<_, Error>(if_readable(chain.shelf.length(name))?.flatten().unwrap_or(0));
        let (entries, bytes) = match span.fold {
            Some(name) => (chain.shelf.fold(name)?.entries, length(Name::Fold(name))?),
            None if !is_small(&commit) => return Ok(None),
            None => {
                let packs: u64 = commit.packs.iter().map(|(_, pack)| pack.length).sum();
                (commit.segments.len() as u64, packs + length(Name::Commit(commit.number))?)
            }
        };
        Ok(Some(Self { entries, items, bytes }))
    }

    fn add(&mut self, other: Self) {
        self.entries += other.entries;
        self.items += other.items;
        self.bytes += other.bytes;
    }

    fn is_within(&self, most: Self) -> bool {
        self.entries <= most.entries && self.items <= most.items && self.bytes <= most.bytes
    }
}

/// What a run of commits holds, and how.
#[derive(Default)]
struct Survey {
    spans: usize,
    folded: Load,
    original: Load,
}

struct Folding<'a> {
    chain: &'a Chain,
    recoder: &'a dyn Recoder,
    observer: &'a dyn Observer,
    /// A new fold ends with one of these commits.
    new: RangeInclusive<u64>,
    /// The last commit of each replica. A fold that reached across one would be sent to it whole.
    sent: Vec<u64>,
    /// That of each commit as it was made, unless it cannot be folded.
    loads: HashMap<u64, Option<Load>>,
}

impl Folding<'_> {
    /// Folds a run of commits that a fold may stand for, or else what it can of each half.
    fn visit(&mut self, commits: RangeInclusive<u64>) -> Result<()> {
        let (first, last) = commits.clone().into_inner();
        let count = last - first + 1;
        let is_new = last >= *self.new.start().max(&self.chain.runs.floor()) && first <= *self.new.end();
        if count < FoldName::LEAST || !is_new {
            return Ok(());
        }
        let mut survey = self.survey(&commits)?;
        let at_once = if count == FoldName::LEAST { MOST_OF_FEWEST } else { MOST_AT_ONCE };
        if survey.as_ref().is_none_or(|it| !it.original.is_within(at_once)) {
            self.visit(first..=first + count / 2 - 1)?;
            self.visit(first + count / 2..=last)?;
            survey = self.survey(&commits)?.filter(|it| it.original.is_within(at_once));
        }
        let Some(Survey { spans: 2.., folded, original }) = survey else { return Ok(()) };
        // Wide commits are small already. Their first fold may add a little, which the next merges win back.
        let most = folded.bytes + original.bytes + original.bytes / 2;
        match make(self.chain, commits, self.recoder, self.observer)? {
            Some((name, bytes)) if (bytes.len() as u64) < most => {
                index(self.chain)?;
                put(self.chain, name, &bytes)?;
                // One that lacks a stream is not read while the commits' own files are there.
                if self.chain.shelf.fold_of(first) != Some(name) {
                    delete_superseded(self.chain)
                } else {
                    Ok(())
                }
            }
            _ => Ok(()),
        }
    }

    /// Gives `None` unless a fold may be made of these commits.
    fn survey(&mut self, commits: &RangeInclusive<u64>) -> Result<Option<Survey>> {
        let (first, last) = commits.clone().into_inner();
        let is_shown = self.chain.runs.0.iter().any(|run| run.start <= first && last < run.end);
        if !is_shown || last > *self.new.end() || self.sent.iter().any(|sent| (first..last).contains(sent)) {
            return Ok(None);
        }
        let mut survey = Survey::default();
        // The latest come first, since they are the ones that have not been looked at before.
        for span in self.chain.spans(commits.clone()).rev() {
            self.observer.step(0)?;
            let load = match self.loads.get(&span.first()).filter(|_| span.fold.is_none()) {
                Some(known) => *known,
                None => Load::of(self.chain, &span, self.recoder)?,
            };
            self.loads.extend(span.fold.is_none().then_some((span.first(), load)));
            let Some(load) = load else { return Ok(None) };
            if span.fold.is_some() {
                survey.folded.add(load)
            } else {
                survey.original.add(load)
            }
            survey.spans += 1;
        }
        // Commits as they were made take far more bytes than their fold will.
        let mut all = Load { bytes: 0, ..survey.original };
        all.add(survey.folded);
        Ok(all.is_within(MOST).then_some(survey))
    }
}

/// Whether a commit does no more than append a few items of its own to each of some tracks.
///
/// Any copy may get the exact layer later, and that goes by the records that its commit had.
fn is_small(commit: &Commit) -> bool {
    let mut tracks = BTreeSet::new();
    let mut segments = commit.segments.iter().filter(|(_, segment)| segment.items > 0);
    let only_appends = segments.all(|(stream, segment)| {
        segment.items < LARGE_SEGMENT
            && segment.track != CORRECTIONS
            && segment.record.commit() == commit.number
            && tracks.insert((*stream, segment.track))
    });
    only_appends
        && commit.packs.iter().all(|(layer, _)| *layer == Layer::View)
        && commit.removed_streams.is_empty()
        && commit.retired_streams.is_empty()
        && commit.dropped_packs.is_empty()
}
