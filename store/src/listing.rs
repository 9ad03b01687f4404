//! What the names in a writer's folder say, with no file read.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use crate::files::index::Index;
use crate::files::{BundleName, Cargo, FoldName, Mark, Name, PackId};
use crate::{Layer, RecordId};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Listing {
    pub names: BTreeSet<Name>,
    /// The hidden names, among which are the bookmarks.
    pub hidden: Vec<String>,
    /// The commits before this one were not listed, and are taken to be there.
    pub unlisted: u64,
}

/// The commits that a copy shows: one run of them, or several if it missed some that were then pruned.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Runs(pub Vec<Range<u64>>);

impl Runs {
    pub fn last(&self) -> Range<u64> {
        self.0.last().cloned().unwrap_or(1..1)
    }

    /// The newest commit, which may itself have been pruned.
    pub fn top(&self) -> u64 {
        self.last().end - 1
    }

    pub fn shows(&self, commit: u64) -> bool {
        self.0.iter().any(|run| run.contains(&commit))
    }

    pub fn is_pruned(&self) -> bool {
        self.last().start > 1
    }

    /// The commits that are missing between the runs.
    pub fn gaps(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.windows(2).map(|pair| pair[0].end..pair[1].start)
    }

    /// The first commit that has not been pruned.
    pub fn floor(&self) -> u64 {
        self.0.first().map_or(1, |run| run.start)
    }

    /// Whether an index is what offsets are counted from where the newest cannot tell them: before a gap, or
    /// before a commit that may yet be lost.
    pub fn is_anchor(&self, index: u64) -> bool {
        index + 1 == self.floor()
            || self.0.iter().rev().skip(1).any(|run| (run.start - 1..run.end).contains(&index))
    }

    /// The same runs, with a gap at this commit.
    pub fn without(&self, commit: u64) -> Self {
        let mut runs = Vec::new();
        for run in &self.0 {
            if !run.contains(&commit) {
                runs.push(run.clone());
                continue;
            }
            // The first run says where the copy starts, even if it is empty.
            if run.start < commit || runs.is_empty() {
                runs.push(run.start..commit);
            }
            runs.push(commit + 1..run.end);
        }
        Self(runs)
    }

    pub fn within(&self, range: RangeInclusive<u64>) -> impl DoubleEndedIterator<Item = u64> + use<> {
        self.parts(range).flatten()
    }

    /// The parts of the runs that are in a range.
    pub fn parts(&self, range: RangeInclusive<u64>) -> impl DoubleEndedIterator<Item = Range<u64>> + use<> {
        let (start, end) = (*range.start(), range.end().saturating_add(1));
        self.0.clone().into_iter().map(move |run| run.start.max(start)..run.end.min(end))
    }

    /// The same runs, ending with this commit.
    pub fn ending_at(&self, commit: u64) -> Self {
        let mut runs: Vec<_> = self.0.iter().filter(|run| run.start <= commit + 1).cloned().collect();
        match runs.last_mut() {
            Some(last) => last.end = commit + 1,
            None => runs.push(commit + 1..commit + 1),
        }
        Self(runs)
    }
}

impl Listing {
    pub fn new(all: Vec<String>, unlisted: u64) -> Self {
        let names = all.iter().filter_map(|name| Name::parse(name)).collect();
        Self { names, hidden: all.into_iter().filter(|name| name.starts_with('.')).collect(), unlisted }
    }

    /// The commits that are files of their own.
    pub fn commits(&self, range: RangeInclusive<u64>) -> impl DoubleEndedIterator<Item = u64> {
        self.between(range, Name::Commit, Name::Commit).map(Name::commit)
    }

    pub fn indexes(&self) -> impl DoubleEndedIterator<Item = u64> {
        self.between(0..=u64::MAX, Name::Index, Name::Index).map(Name::commit)
    }

    pub fn starts(&self) -> impl Iterator<Item = u64> {
        self.between(0..=u64::MAX, Name::Start, Name::Start).map(Name::commit)
    }

    /// The commits that each mark of a kind covers.
    pub fn marks(&self, mark: Mark) -> impl Iterator<Item = RangeInclusive<u64>> {
        let bound = move |commit| Name::Mark(mark, commit, commit);
        self.between(0..=u64::MAX, bound, bound).filter_map(|name| match *name {
            Name::Mark(_, first, last) => Some(first..=last),
            _ => None,
        })
    }

    pub fn is_marked(&self, mark: Mark, commit: u64) -> bool {
        self.marks(mark).any(|commits| commits.contains(&commit))
    }

    pub fn has_marks(&self, mark: Mark) -> bool {
        self.marks(mark).next().is_some()
    }

    /// Whether a commit's own file has been given up, and has not come back.
    pub fn has_lost_commit(&self, commit: u64) -> bool {
        self.is_marked(Mark::Lost, commit) && !self.has_any_form(commit)
    }

    /// Whether a commit counts as whole without all of its packs.
    pub fn excuses(&self, commit: u64) -> bool {
        self.is_marked(Mark::Lost, commit) || self.is_marked(Mark::Purged, commit)
    }

    /// The packs that are files of their own.
    pub fn packs(&self, layer: Layer, commits: RangeInclusive<u64>) -> impl Iterator<Item = &Name> {
        let pack = move |commit, index| Name::Pack(PackId { layer, commit, index }, index as u64);
        self.between(commits, move |first| pack(first, 0), move |last| pack(last, usize::MAX))
    }

    /// The bundles that reach into some commits.
    pub fn bundles(&self, cargo: Cargo, commits: RangeInclusive<u64>) -> impl Iterator<Item = BundleName> {
        let bound = move |last| Name::Bundle(BundleName { cargo, last, first: last, hash: last });
        let least = move |last| Name::Bundle(BundleName { cargo, last, first: 0, hash: 0 });
        self.between(*commits.start()..=u64::MAX, least, bound).filter_map(move |name| match name {
            Name::Bundle(bundle) if bundle.first <= *commits.end() => Some(*bundle),
            _ => None,
        })
    }

    /// The folds that reach into some commits.
    pub fn folds(&self, commits: RangeInclusive<u64>) -> impl Iterator<Item = FoldName> {
        let least = |last| Name::Fold(FoldName { last, first: 0, hash: 0 });
        let greatest = |last| Name::Fold(FoldName { last, first: last, hash: 0 });
        let lasts = *commits.start()..=commits.end().saturating_add(FoldName::MOST);
        self.between(lasts, least, greatest).filter_map(move |name| match name {
            Name::Fold(fold) if fold.first <= *commits.end() => Some(*fold),
            _ => None,
        })
    }

    /// Whether any file of a fold's commits is here as it was made.
    pub fn has_originals_of(&self, fold: &FoldName) -> bool {
        self.has_any_commit(fold.commits()) || self.packs(Layer::View, fold.commits()).next().is_some()
    }

    pub fn is_folded(&self, commit: u64) -> bool {
        self.folds(commit..=commit).next().is_some()
    }

    /// Whether a commit is here, as it was made or in a fold.
    pub fn has_any_form(&self, commit: u64) -> bool {
        self.has_commit(commit) || self.is_folded(commit)
    }

    /// Whether any of some commits is here as it was made.
    pub fn has_any_commit(&self, commits: RangeInclusive<u64>) -> bool {
        self.commits(commits.clone()).next().is_some()
            || self.bundles(Cargo::Commits, commits).next().is_some()
    }

    /// Some commits, and the others of each fold that reaches into them.
    pub fn widened(&self, commits: RangeInclusive<u64>) -> RangeInclusive<u64> {
        let (first, last) = commits.into_inner();
        let first = self.folds(first..=first).fold(first, |first, fold| first.min(fold.first));
        first..=self.folds(last..=last).fold(last, |last, fold| last.max(fold.last))
    }

    /// The records that are files of their own.
    pub fn records(&self) -> impl Iterator<Item = RecordId> {
        let record = |id| Name::Record(RecordId(id));
        self.between(0..=u64::MAX, record, record).filter_map(|name| match name {
            Name::Record(id) => Some(*id),
            _ => None,
        })
    }

    /// Whether any record may have a file of its own.
    pub fn has_records(&self) -> bool {
        self.records().next().is_some() || self.bundles(Cargo::Records, 0..=u64::MAX).next().is_some()
    }

    pub fn has_commit(&self, commit: u64) -> bool {
        self.names.contains(&Name::Commit(commit)) || self.is_bundled(commit)
    }

    /// The greatest number of a commit that the folder shows signs of.
    pub fn last_commit(&self) -> u64 {
        let bundled = self.bundles(Cargo::Commits, 0..=u64::MAX).map(|bundle| bundle.last);
        let bundled = bundled.chain(self.folds(0..=u64::MAX).map(|fold| fold.last));
        let before_starts = self.starts().map(|start| start - 1);
        let others = [self.commits(0..=u64::MAX).next_back(), self.indexes().next_back(), self.head()];
        bundled.chain(before_starts).chain(others.into_iter().flatten()).max().unwrap_or(0)
    }

    /// The commits start at the lowest start file. So an edge's own start, once rsync has brought it to a
    /// replica, hides nothing there. Past a missing commit they go on at the next start file.
    pub fn runs(&self) -> Runs {
        let (mut runs, mut start) = (Vec::new(), self.starts().next().or(Some(1)));
        while let Some(first) = start {
            let mut end = first.max(self.unlisted);
            loop {
                end += self.commits(end..=u64::MAX).zip(end..).take_while(|(a, b)| a == b).count() as u64;
                let folded = self.folds(end..=end).map(|fold| fold.last);
                let bundled = self.bundles(Cargo::Commits, end..=end).map(|bundle| bundle.last);
                let Some(last) = folded.chain(bundled).next() else { break };
                end = last + 1;
            }
            runs.push(first..end);
            start = self.starts().find(|start| *start > end);
        }
        Runs(runs)
    }

    /// The first commit in `runs`, of those that an index covers, of which a pack of the view is not listed.
    pub fn first_lacking(&self, index: &Index, runs: &Runs) -> Option<u64> {
        let ends = index.packs.iter().skip(1).map(|(next, _)| next.saturating_sub(1)).chain([index.commits]);
        index.packs.iter().zip(ends).find_map(|(&(first, (large, small)), last)| {
            let commits = first.max(self.unlisted)..=last;
            let lacks = |&commit: &u64| {
                let pack = |index| PackId { layer: Layer::View, commit, index };
                let dropped = index.dropped.range(pack(0)..=pack(usize::MAX)).count();
                let mut listed: Vec<_> = self.packs(Layer::View, commit..=commit).map(Name::pack).collect();
                listed.dedup();
                let found =
                    dropped + listed.iter().flatten().filter(|id| !index.dropped.contains(id)).count();
                let is_short = found < large || (found < large + small && !self.is_bundled(commit));
                is_short && !self.excuses(commit)
            };
            match large {
                0 => self.commits(commits).filter(|commit| runs.shows(*commit)).find(lacks),
                _ => runs.within(commits).find(lacks),
            }
        })
    }

    /// The first commit with an exact pack of its own here that the other listing shows no sign of.
    pub fn first_exact_absent_from(&self, other: &Self, runs: &Runs) -> Option<u64> {
        let is_there = |name: &&Name| {
            other.names.contains(name)
                || other.excuses(name.commit())
                || other.bundles(Cargo::Exact, name.commit()..=name.commit()).next().is_some()
        };
        let mut packs =
            self.packs(Layer::Exact, other.unlisted..=u64::MAX).filter(|name| runs.shows(name.commit()));
        packs.find(|name| !is_there(name)).map(Name::commit)
    }

    fn is_bundled(&self, commit: u64) -> bool {
        self.bundles(Cargo::Commits, commit..=commit).next().is_some()
    }

    fn between(
        &self,
        range: RangeInclusive<u64>,
        least: impl Fn(u64) -> Name,
        greatest: impl Fn(u64) -> Name,
    ) -> impl DoubleEndedIterator<Item = &Name> {
        (!range.is_empty())
            .then(|| self.names.range(least(*range.start())..=greatest(*range.end())))
            .into_iter()
            .flatten()
    }
}
