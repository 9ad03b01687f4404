use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use crate::error::if_readable;
use crate::files::Mark;
use crate::files::index::Index;
use crate::folder::{Directory, Folder, Staged};
use crate::folds::{Span, Spans};
use crate::holes::Archive;
use crate::listing::Runs;
use crate::load::{Bridged, Loaded, bridge, load, reload, state_at};
use crate::shelf::Shelf;
use crate::{Commit, Error, Problem, Record, RecordId, Result, Segment, StreamId};

/// One writer's commits: what they add up to, and a way to each of them and its records.
#[derive(Clone, Debug)]
pub struct Chain {
    pub(crate) writer: String,
    pub(crate) directory: Directory,
    pub(crate) shelf: Arc<Shelf>,
    pub(crate) index: Index,
    pub(crate) runs: Runs,
    pub(crate) problem: Option<Problem>,
    pub(crate) draft: Option<CommitDraft>,
    pub(crate) archived: Arc<Archive>,
    /// What readers get while damage keeps the chain from being whole: the later commits too.
    pub(crate) bridged: Option<Arc<Chain>>,
    /// In such a chain, the commits that are damaged.
    pub(crate) doubted: BTreeSet<u64>,
}

/// The commit that a transaction is making, and the files of its packs.
#[derive(Clone, Debug)]
pub(crate) struct CommitDraft {
    pub commit: Arc<Commit>,
    pub files: Vec<Arc<Staged>>,
}

impl Chain {
    /// The writer's name.
    pub fn writer(&self) -> &str {
        &self.writer
    }

    /// The random number that tells this chain from any other, whatever the writers are called.
    pub fn identity(&self) -> [u8; 16] {
        self.index.identity
    }

    /// The digest of the last commit, which stands for all that the chain holds.
    pub fn head(&self) -> [u8; 16] {
        self.index.head
    }

    /// What [`head`](Self::head) was once a commit had been made, if that commit is here.
    pub fn head_at(&self, commit: u64) -> Option<[u8; 16]> {
        if commit == self.commits() {
            return Some(self.head());
        }
        self.commit(self.runs.within(commit..=commit).next()?).ok().map(|commit| commit.digest)
    }

    /// The number of the last commit that can be read.
    pub fn commits(&self) -> u64 {
        self.index.commits
    }

    /// The last commit before any damage that awaits a repair. A reader that keeps its place waits there.
    pub fn whole_commits(&self) -> u64 {
        self.doubted.first().map_or(self.commits(), |damaged| damaged - 1)
    }

    /// The commit since which none has been pruned.
    pub fn first_commit(&self) -> u64 {
        self.runs.last().start
    }

    /// The runs of commits that this copy lacks, because they were lost, or pruned before they reached it.
    pub fn gaps(&self) -> impl Iterator<Item = Range<u64>> {
        self.runs.gaps()
    }

    /// The commits of which this copy has lost files to damage. What needs those is left out too.
    pub fn losses(&self) -> Vec<RangeInclusive<u64>> {
        let listing = self.shelf.listing();
        let unmarked = self.doubted.iter().filter(|commit| !listing.is_marked(Mark::Lost, **commit));
        listing.marks(Mark::Lost).chain(unmarked.map(|&commit| commit..=commit)).collect()
    }

    /// The commits after this one that have not been pruned, without the segments that this copy cannot show.
    pub fn commits_after(&self, number: u64) -> impl DoubleEndedIterator<Item = Result<Arc<Commit>>> {
        self.commits_in(number.saturating_add(1)..=u64::MAX)
    }

    /// The same for a range of commits. Those of one fold come as one.
    pub fn commits_in(
        &self,
        numbers: RangeInclusive<u64>,
    ) -> impl DoubleEndedIterator<Item = Result<Arc<Commit>>> {
        self.spans(numbers).map(|span| self.without_holes(self.commit_over(&span)?))
    }

    /// How many items each stream had had once a commit was made, unless pruning has made that unknown.
    pub fn items_at(&self, commit: u64) -> Result<Option<BTreeMap<StreamId, u64>>> {
        let count = |index: &Index| index.streams().map(|(id, stream)| (id, stream.track(0).items)).collect();
        match commit == self.commits() {
            true => Ok(Some(count(&self.index))),
            false => Ok(state_at(&self.shelf, commit)?.as_ref().map(count)),
        }
    }

    /// The size of the chain's files.
    pub fn bytes(&self) -> Result<u64> {
        self.shelf.bytes()
    }

    /// Why some commits, which the folder shows signs of, could not be opened.
    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }

    /// The values that [`Transaction::set_memo`](crate::Transaction::set_memo) last gave, by key.
    pub fn memos(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.index.memos
    }

    /// What the commits say about a record.
    pub fn record(&self, id: RecordId) -> Result<Arc<Record>> {
        match self.draft_of(id).and_then(|draft| draft.commit.records.get(id.index())) {
            Some(record) => Ok(record.clone()),
            None if id.commit() > self.commits() => Err(self.undecodable(id, "there is no such record")),
            None => self.shelf.record(id),
        }
    }

    /// Reads a record's bytes and checks them.
    pub fn read(&self, id: RecordId) -> Result<Vec<u8>> {
        let record = self.record(id)?;
        match self.draft_of(id).zip(record.place) {
            Some((draft, (pack, position))) => draft.files[pack].read(position, record.length),
            None => self.shelf.read_record(id),
        }
    }

    /// Whether a record's bytes are here, with those of all that it needs. The exact layer's may not be.
    pub fn holds(&self, id: RecordId) -> Result<bool> {
        if !self.holds_alone(id)? {
            return Ok(false);
        }
        self.record(id)?.needs.iter().try_fold(true, |all, need| Ok(all && self.holds_alone(*need)?))
    }

    /// The error to give when a record passes its checksum and still cannot be decoded.
    pub fn undecodable(&self, id: RecordId, reason: impl std::fmt::Display) -> Error {
        let fault = format!("has a record, number {}, that cannot be decoded: {reason}", id.0);
        Error::damaged(&self.directory.path, fault)
    }

    pub(crate) fn open(root: &Directory, writer: &str) -> Result<Self> {
        Self::open_in(Arc::new(root.join(writer)), root.join(writer), writer)
    }

    /// Everything is read from `folder`, and `directory` is where changes would go.
    pub(crate) fn open_in(folder: Arc<dyn Folder>, directory: Directory, writer: &str) -> Result<Self> {
        let shelf = Shelf::open(folder)?;
        let Loaded { index, runs, problem } = load(&shelf)?;
        let mut chain = Self {
            writer: writer.into(),
            directory,
            shelf,
            index,
            runs,
            problem,
            draft: None,
            archived: Arc::default(),
            bridged: None,
            doubted: BTreeSet::new(),
        };
        chain.archived = chain.find_archived()?;
        if chain.problem.is_some()
            && let Some(Bridged { index, runs, doubted }) = bridge(&chain.shelf, &chain.index, &chain.runs)?
        {
            let mut bridged = Self { index, runs, doubted, ..chain.clone() };
            bridged.archived = bridged.find_archived()?;
            chain.bridged = Some(Arc::new(bridged));
        }
        Ok(chain)
    }

    /// The chain as it is on disk now, with nothing cached.
    pub(crate) fn reopened(&self) -> Result<Self> {
        Self::open_in(self.shelf.folder.clone(), self.directory.clone(), &self.writer)
    }

    /// The chain as readers get it.
    pub(crate) fn shown(self: &Arc<Self>) -> &Arc<Self> {
        self.bridged.as_ref().unwrap_or(self)
    }

    /// The commits after this one that have not been pruned, as they were written.
    pub(crate) fn stored_after(&self, number: u64) -> impl DoubleEndedIterator<Item = Result<Arc<Commit>>> {
        self.spans(number.saturating_add(1)..=self.commits()).map(|span| self.commit_over(&span))
    }

    /// The spans of those of some commits that it shows.
    pub(crate) fn spans(
        &self,
        commits: RangeInclusive<u64>,
    ) -> impl DoubleEndedIterator<Item = Span> + use<> {
        let shelf = self.shelf.clone();
        self.runs.parts(commits).flat_map(move |run| Spans::new(shelf.clone(), run))
    }

    pub(crate) fn commit_over(&self, span: &Span) -> Result<Arc<Commit>> {
        match self.draft.as_ref().filter(|draft| draft.commit.number == span.first()) {
            Some(draft) => Ok(draft.commit.clone()),
            None => self.shelf.commit_over(span),
        }
    }

    pub(crate) fn segments_over(&self, span: &Span, stream: StreamId) -> Result<Vec<Segment>> {
        match self.draft.as_ref().filter(|draft| draft.commit.number == span.first()) {
            Some(draft) => Ok(draft.commit.segments_of(stream).collect()),
            None => self.shelf.segments_over(span, stream),
        }
    }

    /// Whether it shows a commit as that was made. The records that outlive any other have files of their own.
    pub(crate) fn shows_original(&self, commit: u64) -> bool {
        self.runs.shows(commit) && self.shelf.fold_of(commit).is_none()
    }

    /// The chain as it is on disk now.
    pub(crate) fn refreshed(&self, root: &Directory) -> Result<Self> {
        self.caught_up()?.map_or_else(|| Self::open(root, &self.writer), Ok)
    }

    /// The chain with its newer commits, unless it has to be opened anew.
    pub(crate) fn caught_up(&self) -> Result<Option<Self>> {
        let is_known = self.problem.is_none() && self.commits() > 0;
        let loaded = is_known.then(|| reload(&self.shelf, &self.index)).transpose()?.flatten();
        let Some(Loaded { index, runs, problem }) = loaded else { return Ok(None) };
        // Only the indexes on disk tell which streams a prune has forgotten, and which of those later came back.
        let may_have_forgotten = runs.floor() > self.runs.floor() && index.retired().next().is_some();
        let older =
            |runs: &Runs| Vec::from_iter(runs.parts(1..=index.horizon()).filter(|run| !run.is_empty()));
        if may_have_forgotten || older(&runs) != older(&self.runs) {
            return Ok(None);
        }
        let mut chain = Self { index, runs, problem, ..self.clone() };
        chain.archived = chain.find_archived()?;
        Ok(Some(chain))
    }

    pub(crate) fn require_whole(&self) -> Result<()> {
        self.problem.clone().map_or(Ok(()), |problem| Err(Error::Incomplete(problem)))
    }

    pub(crate) fn commit(&self, number: u64) -> Result<Arc<Commit>> {
        match self.draft.as_ref().filter(|draft| draft.commit.number == number) {
            Some(draft) => Ok(draft.commit.clone()),
            None => self.shelf.commit(number),
        }
    }

    pub(crate) fn holds_alone(&self, id: RecordId) -> Result<bool> {
        match self.draft_of(id) {
            Some(draft) => Ok(id.index() < draft.commit.records.len()),
            None => Ok(id.commit() <= self.commits() && !self.is_lost(id)? && self.shelf.holds(id)?),
        }
    }

    /// Tells `visit` of each record that reading a commit's segments takes, and for which stream. It may come
    /// more than once. Only the streams that are `is_counted` are looked at.
    pub(crate) fn visit_needs(
        &self,
        commit: &Commit,
        is_counted: impl Fn(StreamId) -> bool,
        mut visit: impl FnMut(StreamId, RecordId),
    ) -> Result<()> {
        let mut last: Option<(RecordId, Arc<Record>)> = None;
        for (stream, segment) in commit.segments.iter().filter(|(stream, _)| is_counted(*stream)) {
            let id = segment.record;
            visit(*stream, id);
            if last.as_ref().is_none_or(|(same, _)| *same != id) {
                let may_be_gone = self.index.is_retired(*stream) || self.doubts(id.commit());
                let record = if may_be_gone { if_readable(self.record(id))? } else { Some(self.record(id)?) };
                last = record.map(|record| (id, record));
            }
            last.iter().flat_map(|(_, record)| &record.needs).for_each(|need| visit(*stream, *need));
        }
        Ok(())
    }

    /// The records, other than those of folds, that some streams need for the commits after this one, and to go on.
    pub(crate) fn needed_after(
        &self,
        number: u64,
        is_counted: impl Fn(StreamId) -> bool,
        is_wanted: impl Fn(RecordId) -> bool,
    ) -> Result<BTreeSet<RecordId>> {
        let pins = self.index.pins().filter(|(stream, id)| is_counted(*stream) && is_wanted(*id));
        let mut needed: BTreeSet<RecordId> = pins.map(|(_, id)| id).collect();
        // A fold needs no record but its own.
        for span in self.spans(number + 1..=u64::MAX).filter(|span| span.fold.is_none()) {
            let note = |_, id| needed.extend(is_wanted(id).then_some(id));
            self.visit_needs(&*self.commit(span.first())?, &is_counted, note)?;
        }
        Ok(needed)
    }

    /// The records that this copy needs, of those that are `is_wanted`.
    pub(crate) fn needed(&self, is_wanted: impl Fn(RecordId) -> bool) -> Result<BTreeSet<RecordId>> {
        self.needed_after(0, |stream| self.keeps(stream), is_wanted)
    }

    /// Whether a stream that goes on needs a record. The first call finds `all` that they do.
    pub(crate) fn is_needed(&self, id: RecordId, all: &OnceCell<BTreeSet<RecordId>>) -> Result<bool> {
        if let Some(all) = all.get() {
            return Ok(all.contains(&id));
        }
        let found = self.needed_after(0, |stream| self.index.is_live(stream), |_| true)?;
        Ok(all.get_or_init(|| found).contains(&id))
    }

    fn draft_of(&self, id: RecordId) -> Option<&CommitDraft> {
        self.draft.as_ref().filter(|draft| draft.commit.number == id.commit())
    }
}
