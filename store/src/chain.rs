use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::files::index::Index;
use crate::folder::{Directory, Folder, Staged};
use crate::listing::Runs;
use crate::load::{Loaded, load, reload, state_at};
use crate::shelf::Shelf;
use crate::{Commit, Error, Problem, Record, RecordId, Result, StreamId};

/// One writer's commits: what they add up to, and a way to each of them and its records.
#[derive(Clone, Debug)]
pub struct Chain {
    pub(crate) writer: String,
    pub(crate) directory: Directory,
    pub(crate) shelf: Arc<Shelf>,
    pub(crate) index: Index,
    pub(crate) runs: Runs,
    pub(crate) problem: Option<Problem>,
    pub(crate) draft: Option<Draft>,
}

/// The commit that a transaction is making, and the files of its packs.
#[derive(Clone, Debug)]
pub(crate) struct Draft {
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

    /// The number of the last whole commit.
    pub fn commits(&self) -> u64 {
        self.index.commits
    }

    /// The commit since which none has been pruned.
    pub fn first_commit(&self) -> u64 {
        self.runs.last().start
    }

    /// The runs of commits that this copy missed, because they were pruned before they reached it.
    pub fn gaps(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        self.runs.gaps()
    }

    /// The commits after this one that have not been pruned.
    pub fn commits_after(&self, number: u64) -> impl DoubleEndedIterator<Item = Result<Arc<Commit>>> {
        self.runs.within(number.saturating_add(1)..=self.commits()).map(|number| self.commit(number))
    }

    /// How many items each stream had had once a commit was made, unless pruning has made that unknown.
    pub fn items_at(&self, commit: u64) -> Result<Option<BTreeMap<StreamId, u64>>> {
        let count = |index: &Index| {
            index
                .streams
                .iter()
                .enumerate()
                .map(|(id, stream)| (StreamId(id), stream.track(0).items))
                .collect()
        };
        match commit == self.commits() {
            true => Ok(Some(count(&self.index))),
            false => Ok(state_at(&self.shelf, commit)?.as_ref().map(count)),
        }
    }

    /// The size of the chain's files.
    pub fn bytes(&self) -> Result<u64> {
        self.shelf.bytes()
    }

    /// Why later commits, which the folder shows signs of, could not be opened.
    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }

    /// The values that [`Transaction::set_memo`](crate::Transaction::set_memo) last gave, by key.
    pub fn memos(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.index.memos
    }

    /// Whether a stream that a commit names has not been removed since.
    pub fn has_stream(&self, stream: StreamId) -> bool {
        self.index.is_live(stream)
    }

    /// Whether a record may hold items of a stream that has been removed. A writer builds on no such record, since
    /// any copy may purge it. Once the record's commit has been pruned, any removal counts.
    pub fn may_hold_removed(&self, id: RecordId) -> Result<bool> {
        if self.index.names.len() == self.index.streams.len() {
            return Ok(false);
        } else if !self.runs.shows(id.commit()) {
            return Ok(true);
        }
        let commit = self.commit(id.commit())?;
        Ok(commit
            .segments
            .iter()
            .any(|(stream, segment)| segment.record == id && !self.index.is_live(*stream)))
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
        Ok(Self { writer: writer.into(), directory, shelf, index, runs, problem, draft: None })
    }

    /// The chain as it is on disk now.
    pub(crate) fn refreshed(&self, root: &Directory) -> Result<Self> {
        self.caught_up()?.map_or_else(|| Self::open(root, &self.writer), Ok)
    }

    /// The chain with its newer commits, unless it has to be opened anew.
    pub(crate) fn caught_up(&self) -> Result<Option<Self>> {
        let is_known = self.problem.is_none() && self.commits() > 0;
        let loaded = is_known.then(|| reload(&self.shelf, &self.index)).transpose()?.flatten();
        Ok(loaded.map(|Loaded { index, runs, problem }| Self { index, runs, problem, ..self.clone() }))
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
            None => Ok(id.commit() <= self.commits() && self.shelf.holds(id)?),
        }
    }

    /// Tells `visit` of each record that reading a commit's segments takes, and for which stream. It may come
    /// more than once. Streams that have been removed are left out.
    pub(crate) fn visit_needs(
        &self,
        commit: &Commit,
        mut visit: impl FnMut(StreamId, RecordId),
    ) -> Result<()> {
        let mut last: Option<(RecordId, Arc<Record>)> = None;
        for (stream, segment) in commit.segments.iter().filter(|(stream, _)| self.index.is_live(*stream)) {
            visit(*stream, segment.record);
            let (_, record) = match last.take().filter(|(id, _)| *id == segment.record) {
                Some(same) => last.insert(same),
                None => last.insert((segment.record, self.record(segment.record)?)),
            };
            record.needs.iter().for_each(|need| visit(*stream, *need));
        }
        Ok(())
    }

    /// The records that the streams need, of those that are `is_wanted`.
    pub(crate) fn needed(&self, is_wanted: impl Fn(RecordId) -> bool) -> Result<BTreeSet<RecordId>> {
        let mut needed: BTreeSet<RecordId> = self.index.pins().filter(|id| is_wanted(*id)).collect();
        for number in self.runs.within(1..=u64::MAX) {
            self.visit_needs(&*self.commit(number)?, |_, id| needed.extend(is_wanted(id).then_some(id)))?;
        }
        Ok(needed)
    }

    fn draft_of(&self, id: RecordId) -> Option<&Draft> {
        self.draft.as_ref().filter(|draft| draft.commit.number == id.commit())
    }
}
