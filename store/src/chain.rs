use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::commit::{Commit, Digest, RecordEntry};
use crate::layout::Layout;
use crate::pack::{self, Pack};
use crate::{Error, Input, MAX_RECORD_BYTES, Problem, Record, RecordId, Result, Segment, StreamId};

/// One writer's commits, added up: its streams and its records.
#[derive(Clone, Debug)]
pub struct Chain {
    pub(crate) writer: String,
    pub(crate) layout: Layout,
    pub(crate) identity: Digest,
    pub(crate) head: Digest,
    pub(crate) commits: u64,
    pub(crate) commit_bytes: u64,
    pub(crate) packs: Vec<PackState>,
    pub(crate) records: Vec<Record>,
    pub(crate) streams: Vec<StreamState>,
    /// The streams that have not been removed.
    pub(crate) names: BTreeMap<String, StreamId>,
    pub(crate) problem: Option<Problem>,
}

#[derive(Clone, Debug)]
pub(crate) enum PackState {
    /// Written by the open transaction.
    Staged,
    Live(Pack),
    /// Deleted, because no stream needed it.
    Dropped(PathBuf),
}

#[derive(Clone, Debug)]
pub(crate) struct StreamState {
    pub name: String,
    pub kind: String,
    pub segments: Vec<Segment>,
    pub inputs: Vec<Input>,
    /// The number of items on track 0.
    pub items: u64,
}

impl Chain {
    /// The writer's name.
    pub fn writer(&self) -> &str {
        &self.writer
    }

    /// The random number that tells this chain from any other, whatever the writers are called.
    pub fn identity(&self) -> [u8; 16] {
        self.identity
    }

    /// The digest of the last commit, which stands for all that the chain holds.
    pub fn head(&self) -> [u8; 16] {
        self.head
    }

    /// The number of the last whole commit.
    pub fn commits(&self) -> u64 {
        self.commits
    }

    /// The size of the chain's files.
    pub fn bytes(&self) -> u64 {
        self.commit_bytes + self.live_packs().map(|(_, pack)| pack.length).sum::<u64>()
    }

    /// Why later commits, which the folder shows signs of, could not be opened.
    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }

    /// What the commits say about a record, unless its bytes have been deleted.
    pub fn record(&self, id: RecordId) -> Option<&Record> {
        let record = self.records.get(usize::try_from(id.0).ok()?)?;
        (!matches!(self.packs[record.pack], PackState::Dropped(_))).then_some(record)
    }

    /// Reads a record's bytes and checks them.
    pub fn read(&self, id: RecordId) -> Result<Vec<u8>> {
        let absent = || Error::Damaged(Problem::new(&self.layout.folder, format!("has no record {}", id.0)));
        let record = self.record(id).ok_or_else(absent)?;
        match &self.packs[record.pack] {
            PackState::Live(pack) => {
                pack.read(&pack.path(&self.layout, record.pack), record.position, record.length)
            }
            _ => pack::read_range(&self.layout.staged_pack(record.pack), record.position, record.length),
        }
    }

    /// The error to give when a record passes its checksum and still cannot be decoded.
    pub fn undecodable(&self, id: RecordId, reason: impl std::fmt::Display) -> Error {
        let fault = format!("has a record, number {}, that cannot be decoded: {reason}", id.0);
        Error::Damaged(Problem::new(&self.layout.folder, fault))
    }

    pub(crate) fn empty(writer: &str, layout: Layout) -> Self {
        let identity = rand::random();
        Self {
            writer: writer.into(),
            layout,
            identity,
            head: identity,
            commits: 0,
            commit_bytes: 0,
            packs: Vec::new(),
            records: Vec::new(),
            streams: Vec::new(),
            names: BTreeMap::new(),
            problem: None,
        }
    }

    pub(crate) fn live_packs(&self) -> impl Iterator<Item = (usize, &Pack)> {
        self.packs.iter().enumerate().filter_map(|(number, state)| match state {
            PackState::Live(pack) => Some((number, pack)),
            _ => None,
        })
    }

    /// The records that reading a stream takes, some more than once.
    pub(crate) fn records_of(&self, stream: StreamId) -> impl Iterator<Item = &Record> {
        let record = |id: &RecordId| &self.records[id.0 as usize];
        let own = self.streams[stream.0].segments.iter().map(move |segment| record(&segment.record));
        own.flat_map(move |own| own.needs.iter().map(record).chain([own]))
    }

    pub(crate) fn add_stream(&mut self, name: &str, kind: &str) -> StreamId {
        let id = StreamId(self.streams.len());
        let (segments, inputs) = (Vec::new(), Vec::new());
        self.streams.push(StreamState { name: name.into(), kind: kind.into(), segments, inputs, items: 0 });
        self.names.insert(name.into(), id);
        id
    }

    pub(crate) fn check_record(&self, entry: &RecordEntry) -> Result<()> {
        require(entry.length <= MAX_RECORD_BYTES as u64, "a record may hold at most 1 GiB")?;
        require(entry.needs.iter().all(|id| self.record(*id).is_some()), "a record needs one that is absent")
    }

    /// Adds a record, which has been checked, to the newest pack.
    pub(crate) fn add_record(&mut self, entry: &RecordEntry, position: u64) -> RecordId {
        let (needs, note, pack) = (entry.needs.clone(), entry.note.clone(), self.packs.len() - 1);
        self.records.push(Record { role: entry.role, length: entry.length, needs, note, pack, position });
        RecordId(self.records.len() as u64 - 1)
    }

    pub(crate) fn add_segment(&mut self, stream: StreamId, segment: Segment) -> Result<()> {
        let present = |record: &Record| record.needs.iter().all(|id| self.record(*id).is_some());
        require(self.record(segment.record).is_some_and(present), "a segment's record is absent")?;
        let stream = self.stream_mut(stream)?;
        let end = stream
            .items
            .checked_add(segment.items)
            .filter(|_| segment.offset.checked_add(segment.items).is_some());
        let end = end.ok_or(Error::Invalid("a segment has too many items"))?;
        if segment.track == 0 {
            stream.items = end;
        }
        stream.segments.push(segment);
        Ok(())
    }

    pub(crate) fn stream_mut(&mut self, id: StreamId) -> Result<&mut StreamState> {
        self.streams.get_mut(id.0).ok_or(Error::Invalid("the stream is not in this chain"))
    }

    pub(crate) fn remove_stream(&mut self, id: StreamId) -> Result<()> {
        let stream = self.stream_mut(id)?;
        (stream.segments, stream.inputs, stream.items) = (Vec::new(), Vec::new(), 0);
        let name = stream.name.clone();
        if self.names.get(&name) == Some(&id) {
            self.names.remove(&name);
        }
        Ok(())
    }

    pub(crate) fn drop_pack(&mut self, number: usize) -> Result<()> {
        let Some(PackState::Live(pack)) = self.packs.get(number) else {
            return Err(Error::Invalid("a pack that is absent is dropped"));
        };
        self.packs[number] = PackState::Dropped(pack.path(&self.layout, number));
        Ok(())
    }

    /// Replays a commit that was read from disk.
    pub(crate) fn apply(&mut self, commit: &Commit) -> Result<()> {
        for (name, kind) in &commit.streams {
            self.add_stream(name, kind);
        }
        for (pack, records) in &commit.packs {
            self.packs.push(PackState::Live(pack.clone()));
            let mut position = pack::HEADER.len() as u64;
            for entry in records {
                self.check_record(entry)?;
                self.add_record(entry, position);
                position += entry.length;
            }
            require(pack.is_consistent() && position == pack.length, "a pack's records do not fill it")?;
        }
        commit.segments().try_for_each(|(stream, segment)| self.add_segment(stream, segment))?;
        for (stream, input) in commit.inputs() {
            self.stream_mut(stream)?.inputs.push(input);
        }
        commit.removed_streams.iter().try_for_each(|&stream| self.remove_stream(StreamId(stream)))?;
        commit.dropped_packs.iter().try_for_each(|&pack| self.drop_pack(pack))
    }

    /// Notes that a commit, whose changes have been made, is on disk.
    pub(crate) fn advance(&mut self, commit: &Commit, digest: Digest, bytes: usize) {
        if commit.number == 1 {
            self.identity = commit.parent;
        }
        (self.head, self.commits) = (digest, commit.number);
        self.commit_bytes += bytes as u64;
    }
}

fn require(condition: bool, otherwise: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(otherwise)) }
}
