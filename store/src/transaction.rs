use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use crate::chain::PackState;
use crate::commit::{Commit, RecordEntry};
use crate::error::At;
use crate::load::load;
use crate::pack::{Pack, PackWriter};
use crate::{Chain, Error, Input, Problem, RecordId, Result, Segment, Stream, StreamId, disk};

/// A commit in the making. Dropping it undoes it.
///
/// Its changes show in [`chain`](Self::chain) at once, so what it has put can be read back. A [`Stream`]
/// that is held across a change makes that change copy the chain's index, so look streams up briefly.
pub struct Transaction<'a> {
    chain: &'a mut Arc<Chain>,
    commit: Commit,
    segments: Vec<(StreamId, Segment)>,
    inputs: Vec<(StreamId, Input)>,
    open_pack: Option<PackWriter>,
    /// Packs that have their names, while no commit names them.
    orphans: Vec<PathBuf>,
    /// Whether the chain in memory is ahead of the disk.
    is_changed: bool,
    /// A write failed part-way, so the open pack's content is unknown.
    is_broken: bool,
}

/// What a commit did to the size of the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Committed {
    /// The size of the new files.
    pub bytes_added: u64,
    /// The size of the packs that no stream needs any more.
    pub bytes_freed: u64,
}

impl<'a> Transaction<'a> {
    pub(crate) fn begin(chain: &'a mut Arc<Chain>) -> Result<Self> {
        if chain.problem.is_some() {
            *chain = Arc::new(load(&chain.writer, &chain.layout)?);
        }
        if let Some(problem) = &chain.problem {
            return Err(Error::Incomplete(problem.clone()));
        }
        fs::create_dir_all(chain.layout.staging()).at(&chain.layout.staging())?;
        Ok(Self {
            chain,
            commit: Commit::default(),
            segments: Vec::new(),
            inputs: Vec::new(),
            open_pack: None,
            orphans: Vec::new(),
            is_changed: false,
            is_broken: false,
        })
    }

    /// The writer's chain, with the changes so far.
    pub fn chain(&self) -> &Chain {
        self.chain
    }

    /// The writer's stream of this name, bare or as `WRITER/STREAM`, with the changes so far.
    pub fn stream(&self, name: &str) -> Option<Stream> {
        let bare = name.split_once('/').filter(|(writer, _)| *writer == self.chain.writer);
        bare.and_then(|(_, bare)| Stream::find(self.chain, bare)).or_else(|| Stream::find(self.chain, name))
    }

    /// All of the writer's streams, with the changes so far.
    pub fn streams(&self) -> impl Iterator<Item = Stream> {
        Stream::all(self.chain)
    }

    /// The segments that have been appended so far.
    pub fn segments(&self) -> &[(StreamId, Segment)] {
        &self.segments
    }

    /// The inputs that have been noted so far.
    pub fn inputs(&self) -> &[(StreamId, Input)] {
        &self.inputs
    }

    /// Whether this transaction put the record.
    pub fn is_new(&self, record: RecordId) -> bool {
        self.chain
            .record(record)
            .is_some_and(|record| matches!(self.chain.packs[record.pack], PackState::Staged))
    }

    /// Finds the stream, which must be of this kind, or creates it.
    pub fn open_stream(&mut self, name: &str, kind: &str) -> Result<StreamId> {
        if let Some(stream) = self.stream(name) {
            return stream.require_kind(kind).map(|()| stream.id());
        }
        if !(1..=1024).contains(&name.len()) || name.contains(char::is_control) {
            return Err(Error::StreamName(name.into()));
        }
        self.commit.streams.push((name.into(), kind.into()));
        Ok(self.change().add_stream(name, kind))
    }

    /// Stores a record. See [`Record`](crate::Record) for the meaning of the arguments.
    pub fn put(&mut self, role: u8, bytes: &[u8], needs: &[RecordId], note: &[u8]) -> Result<RecordId> {
        let entry = RecordEntry { role, length: bytes.len() as u64, needs: needs.into(), note: note.into() };
        self.chain.check_record(&entry)?;
        let position = self.write(bytes).inspect_err(|_| self.is_broken = true)?;
        let id = self.change().add_record(&entry, position);
        if let Some((_, records)) = self.commit.packs.last_mut() {
            records.push(entry);
        }
        Ok(id)
    }

    /// Appends some of a record's items to a stream. The record may be from an earlier commit.
    pub fn append(&mut self, stream: StreamId, segment: Segment) -> Result<()> {
        self.change().add_segment(stream, segment)?;
        self.segments.push((stream, segment));
        Ok(())
    }

    /// Notes where a stream's new items came from.
    pub fn add_input(&mut self, stream: StreamId, input: Input) -> Result<()> {
        self.change().stream_mut(stream)?.inputs.push(input);
        self.inputs.push((stream, input));
        Ok(())
    }

    /// Removes a stream. Its name is free at once, and its records stay while other streams need them.
    pub fn remove(&mut self, stream: StreamId) -> Result<()> {
        self.change().remove_stream(stream)?;
        self.commit.removed_streams.push(stream.0);
        Ok(())
    }

    /// Makes the changes visible and durable, all at once. With no changes it writes nothing.
    pub fn commit(mut self) -> Result<Committed> {
        if self.is_broken {
            return Err(Error::Invalid("one of its records could not be written"));
        }
        if !self.is_changed {
            return Ok(Committed::default());
        }
        let layout = self.chain.layout.clone();
        let pack_bytes = self.publish_packs()?;
        let bytes_freed = self.drop_unneeded_packs()?;

        let mut commit = std::mem::take(&mut self.commit);
        (commit.number, commit.parent) = (self.chain.commits + 1, self.chain.head);
        commit.unix_seconds = UNIX_EPOCH.elapsed().map_or(0, |age| age.as_secs());
        commit.set_segments(&self.segments);
        commit.set_inputs(&self.inputs);
        let path = layout.commit(commit.number);
        let (bytes, digest) = commit.encode(&path)?;
        disk::publish(&layout.staging(), &path, &bytes)?;
        self.orphans.clear();
        disk::sync_folder(&layout.commits())?;

        self.change().advance(&commit, digest, bytes.len());
        self.is_changed = false;
        if bytes_freed > 0 {
            self.chain.delete_dropped_packs();
        }
        Ok(Committed { bytes_added: pack_bytes + bytes.len() as u64, bytes_freed })
    }

    fn change(&mut self) -> &mut Chain {
        self.is_changed = true;
        Arc::make_mut(self.chain)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<u64> {
        if self.open_pack.as_ref().is_some_and(PackWriter::is_full) {
            self.close_pack()?;
        }
        if let Some(pack) = &mut self.open_pack {
            return pack.write(bytes);
        }
        let pack = PackWriter::create(self.chain.layout.staged_pack(self.chain.packs.len()))?;
        self.change().packs.push(PackState::Staged);
        self.commit.packs.push((Pack::default(), Vec::new()));
        self.open_pack.insert(pack).write(bytes)
    }

    fn close_pack(&mut self) -> Result<()> {
        if let Some((writer, (pack, _))) = self.open_pack.take().zip(self.commit.packs.last_mut()) {
            *pack = writer.finish()?;
        }
        Ok(())
    }

    /// Gives the new packs their names, durably, and returns their size.
    fn publish_packs(&mut self) -> Result<u64> {
        self.close_pack()?;
        let chain = Arc::make_mut(self.chain);
        let first = chain.packs.len() - self.commit.packs.len();
        for (number, (pack, _)) in (first..).zip(&self.commit.packs) {
            let path = pack.path(&chain.layout, number);
            fs::rename(chain.layout.staged_pack(number), &path).at(&path)?;
            self.orphans.push(path);
            chain.packs[number] = PackState::Live(pack.clone());
        }
        disk::sync_folder(&chain.layout.packs())?;
        Ok(self.commit.packs.iter().map(|(pack, _)| pack.length).sum())
    }

    /// Returns the size of the packs dropped.
    fn drop_unneeded_packs(&mut self) -> Result<u64> {
        if self.commit.removed_streams.is_empty() {
            return Ok(0);
        }
        let in_use = self.chain.names.values().flat_map(|&stream| self.chain.records_of(stream));
        let needed: BTreeSet<usize> = in_use.map(|record| record.pack).collect();
        let unneeded = self.chain.live_packs().filter(|(number, _)| !needed.contains(number));
        let (numbers, lengths): (Vec<usize>, Vec<u64>) =
            unneeded.map(|(number, pack)| (number, pack.length)).unzip();
        numbers.iter().try_for_each(|&number| self.change().drop_pack(number))?;
        self.commit.dropped_packs = numbers;
        Ok(lengths.iter().sum())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        let (writer, layout) = (self.chain.writer.clone(), self.chain.layout.clone());
        let _ = fs::remove_dir_all(layout.staging());
        for path in &self.orphans {
            let _ = fs::remove_file(path);
        }
        if self.is_changed {
            *self.chain = Arc::new(load(&writer, &layout).unwrap_or_else(|error| {
                let problem = Problem::new(&layout.folder, format!("could not be read again ({error})"));
                Chain { problem: Some(problem), ..Chain::empty(&writer, layout.clone()) }
            }));
        }
    }
}

impl Chain {
    /// A pack that cannot be deleted now only wastes space, and the next writer tries again.
    pub(crate) fn delete_dropped_packs(&self) {
        for state in &self.packs {
            if let PackState::Dropped(path) = state {
                let _ = fs::remove_file(path);
            }
        }
    }
}
