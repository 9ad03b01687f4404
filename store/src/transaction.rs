use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use crate::chain::CommitDraft;
use crate::commit::Recap;
use crate::files::Name;
use crate::files::pack::{self, Pack, PackHasher};
use crate::folder::Folder;
use crate::stream::check_stream;
use crate::{Chain, Commit, Error, Input, Layer, MAX_RECORD_BYTES, Problem, Record, RecordId, Result};
use crate::{Segment, Stream, StreamId, tidy};

/// A pack is closed once it has this many bytes, which bounds what a broken transfer repeats.
const FULL: u64 = 8 << 20;
/// The exact layer is sent by time range in whole packs. So one is closed at this share of what the commit has
/// put there before it, which keeps packs fine and their number logarithmic.
const EXACT_SHARE: u64 = 16;
const LEAST_EXACT: u64 = 8 << 10;

/// A commit in the making. Dropping it undoes it.
///
/// Its changes show in [`chain`](Self::chain) at once, so what it has put can be read back. A [`Stream`]
/// that is held across a change makes that change copy the commit, so look streams up briefly.
pub struct Transaction<'a> {
    /// The store's, which is replaced once the commit is on disk.
    committed: &'a mut Arc<Chain>,
    chain: Arc<Chain>,
    /// For each layer, the place of the pack that is being written, and its checksums.
    open_packs: [Option<(usize, PackHasher)>; 2],
    exact_bytes: u64,
    /// The earlier records that have been found to be here.
    present: BTreeSet<RecordId>,
    is_changed: bool,
    /// A write failed part-way, so an open pack's content is unknown.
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
    pub(crate) fn begin(committed: &'a mut Arc<Chain>) -> Self {
        // A writer must notice damage to what it is about to build on.
        committed.shelf.history.forget_packs();
        let number = committed.commits() + 1;
        let commit = Arc::new(Commit { number, parent: committed.head(), ..Commit::default() });
        let (draft, runs) =
            (Some(CommitDraft { commit, files: Vec::new() }), committed.runs.ending_at(number));
        Self {
            chain: Arc::new(Chain { draft, runs, ..Chain::clone(committed) }),
            committed,
            open_packs: [None, None],
            exact_bytes: 0,
            present: BTreeSet::new(),
            is_changed: false,
            is_broken: false,
        }
    }

    /// The writer's chain, with the changes so far.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// The changes so far.
    pub fn changes(&self) -> &Commit {
        &self.chain.draft.as_ref().expect("a transaction has a draft").commit
    }

    /// The writer's stream of this name, bare or as `WRITER/STREAM`, with the changes so far.
    pub fn stream(&self, name: &str) -> Option<Stream> {
        let bare = name.split_once('/').filter(|(writer, _)| *writer == self.chain.writer);
        let names = &self.chain.index.names;
        let id = bare.and_then(|(_, bare)| names.get(bare)).or_else(|| names.get(name))?;
        Some(Stream::new(&self.chain, *id))
    }

    /// A stream as it was before this transaction, unless it is new. Holding it costs a change nothing.
    pub fn stream_before(&self, stream: StreamId) -> Option<Stream> {
        (stream.0 < self.committed.index.added_streams()).then(|| Stream::new(self.committed, stream))
    }

    /// All of the writer's streams, with the changes so far.
    pub fn streams(&self) -> impl Iterator<Item = Stream> {
        self.chain.index.names.values().map(|&id| Stream::new(&self.chain, id))
    }

    /// Whether this transaction put the record.
    pub fn is_new(&self, record: RecordId) -> bool {
        record.commit() == self.changes().number
    }

    /// The number that the next record will get.
    pub fn next_record(&self) -> Result<RecordId> {
        let id = RecordId::new(self.changes().number, self.changes().records.len());
        id.ok_or(Error::Invalid("a commit may have at most 8 million records"))
    }

    /// Finds the stream, which must be of this kind, or creates it.
    pub fn open_stream(&mut self, name: &str, kind: &str) -> Result<StreamId> {
        if let Some(stream) = self.stream(name) {
            return stream.require_kind(kind).map(|()| stream.id());
        }
        self.create_stream(name, kind)
    }

    /// Creates a stream of just this name, even if that starts with the writer's.
    pub fn create_stream(&mut self, name: &str, kind: &str) -> Result<StreamId> {
        check_stream(name)?;
        if self.chain.index.names.contains_key(name) {
            return Err(Error::Invalid("a stream of that name exists"));
        }
        self.draft().streams.push((name.into(), kind.into()));
        Ok(self.change().index.add_stream(name, kind))
    }

    /// Stores a record of the view. See [`Record`] for the meaning of the arguments.
    pub fn put(&mut self, role: u8, bytes: &[u8], needs: &[RecordId], note: &[u8]) -> Result<RecordId> {
        self.put_in(Layer::View, role, bytes, needs, note)
    }

    /// Stores a record of either layer. One of the view must need none of the exact layer.
    pub fn put_in(
        &mut self,
        layer: Layer,
        role: u8,
        bytes: &[u8],
        needs: &[RecordId],
        note: &[u8],
    ) -> Result<RecordId> {
        let id = self.next_record()?;
        if bytes.len() > MAX_RECORD_BYTES {
            return Err(Error::Invalid("a record may hold at most 1 GiB"));
        }
        needs.iter().try_for_each(|need| self.require(*need))?;
        let place = Some(self.write(layer, bytes).inspect_err(|_| self.is_broken = true)?);
        let (length, needs, note) = (bytes.len() as u64, needs.into(), note.into());
        self.draft().records.push(Arc::new(Record { layer, role, length, needs, note, place }));
        Ok(id)
    }

    /// Appends some of a record's items to a stream. The record may be from an earlier commit.
    pub fn append(&mut self, stream: StreamId, segment: Segment) -> Result<()> {
        self.require(segment.record)?;
        if !self.is_new(segment.record) {
            self.chain.record(segment.record)?.needs.iter().try_for_each(|need| self.require(*need))?;
        }
        self.change().index.add_segment(stream, &segment)?;
        self.draft().segments.push((stream, segment));
        Ok(())
    }

    /// Names the record of the view that says how a track goes on, such as its columns. It is found without
    /// reading a commit, and it outlives any pruning, though what it needs does not.
    pub fn pin(&mut self, stream: StreamId, track: u8, record: RecordId) -> Result<()> {
        self.require(record)?;
        self.change().index.pin(stream, track, record)?;
        let pins = &mut self.draft().pins;
        pins.pop_if(|(last, (last_track, _))| (*last, *last_track) == (stream, track));
        pins.push((stream, (track, record)));
        Ok(())
    }

    /// Notes where a stream's new items came from.
    pub fn add_input(&mut self, stream: StreamId, input: Input) -> Result<()> {
        self.change().index.add_input(stream, input)?;
        self.draft().inputs.push((stream, input));
        Ok(())
    }

    /// It must come before any input is added.
    pub(crate) fn forget_inputs(&mut self, stream: StreamId, kept: usize) -> Result<()> {
        self.change().index.forget_inputs(stream, kept)?;
        self.draft().kept_inputs.push((stream, kept));
        Ok(())
    }

    /// Sets a few bytes that belong to the chain, such as how far a source has been read. They are committed
    /// with the data, and outlive any pruning. No bytes remove the key.
    pub fn set_memo(&mut self, key: &str, value: &[u8]) {
        if self.chain.memos().get(key).map_or(&[][..], Vec::as_slice) != value {
            self.change().index.set_memo(key, value);
            self.draft().memos.push((key.into(), value.into()));
        }
    }

    /// Removes a stream from every copy that gets the commit. Its name is free at once, and its records stay
    /// while other streams need them.
    pub fn remove(&mut self, stream: StreamId) -> Result<()> {
        self.change().index.remove_stream(stream)?;
        self.draft().removed_streams.push(stream);
        Ok(())
    }

    /// Ends a stream and frees its name. Each copy keeps what it has of it, unless it has given it up.
    pub(crate) fn retire(&mut self, stream: StreamId) -> Result<()> {
        self.change().index.retire_stream(stream)?;
        self.draft().retired_streams.push(stream);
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
        self.draft().recap = self.recap()?;
        self.squeeze()?;
        [Layer::View, Layer::Exact].into_iter().try_for_each(|layer| self.close_pack(layer))?;
        self.draft().dropped_packs = self.unneeded_packs()?;
        self.draft().unix_seconds = UNIX_EPOCH.elapsed().map_or(0, |age| age.as_secs());
        let name = Name::Commit(self.changes().number);
        let path = self.chain.shelf.path(name);
        let bytes = self.draft().encode(&path)?;

        let mut chain = Arc::unwrap_or_clone(self.chain);
        let draft = chain.draft.take().expect("a transaction has a draft");
        if let Err(error) = publish(&chain, &draft, &bytes) {
            // The commit may be there or not, so the next transaction looks.
            let problem = Some(Problem::new(path, "could not be written"));
            *self.committed = Arc::new(Chain { problem, ..Chain::clone(self.committed) });
            return Err(error);
        }
        let commit = draft.commit;
        chain.index.advance(&commit);
        chain.shelf.history.remember(commit.clone());
        // The commit stands, whatever becomes of these. They are tried again later.
        let _ = chain.move_head(&bytes);
        let _ = tidy::index_if_due(&chain);
        if !(commit.streams.is_empty()
            && commit.retired_streams.is_empty()
            && commit.removed_streams.is_empty())
        {
            chain.archived = chain.find_archived().unwrap_or_default();
        }
        let freed =
            if commit.removed_streams.is_empty() { Ok(0) } else { tidy::sweep(&chain, tidy::Scope::Dropped) };
        *self.committed = Arc::new(chain);
        let packs: u64 = commit.packs.iter().map(|(_, pack)| pack.length).sum();
        Ok(Committed { bytes_added: packs + bytes.len() as u64, bytes_freed: freed.unwrap_or(0) })
    }

    fn change(&mut self) -> &mut Chain {
        self.is_changed = true;
        Arc::make_mut(&mut self.chain)
    }

    fn draft(&mut self) -> &mut Commit {
        Arc::make_mut(&mut self.change().draft.as_mut().expect("a transaction has a draft").commit)
    }

    fn require(&mut self, id: RecordId) -> Result<()> {
        if id.is_folded() {
            return Err(Error::Invalid("it needs a record of a fold, which other copies lack"));
        }
        if !self.present.contains(&id)
            && !self.chain.holds_alone(id)?
            && !self.chain.restore_from_spare(id)?
        {
            return Err(Error::Invalid("it needs a record that is absent"));
        }
        self.present.extend((!self.is_new(id)).then_some(id));
        Ok(())
    }

    /// Returns the pack and the position that the bytes went to.
    fn write(&mut self, layer: Layer, bytes: &[u8]) -> Result<(usize, u64)> {
        let full = match layer {
            Layer::View => FULL,
            Layer::Exact => (self.exact_bytes / EXACT_SHARE).clamp(LEAST_EXACT, FULL),
        };
        if self.open_packs[layer as usize].as_ref().is_some_and(|(_, hasher)| hasher.length() >= full) {
            self.close_pack(layer)?;
        }
        let (pack, mut hasher) = match self.open_packs[layer as usize].take() {
            Some(open) => open,
            None => self.start_pack(layer)?,
        };
        let position = hasher.length();
        self.file(pack).append(bytes)?;
        hasher.update(bytes);
        self.open_packs[layer as usize] = Some((pack, hasher));
        self.exact_bytes += if layer == Layer::Exact { bytes.len() as u64 } else { 0 };
        Ok((pack, position))
    }

    fn start_pack(&mut self, layer: Layer) -> Result<(usize, PackHasher)> {
        let (file, mut hasher) = (self.chain.directory.stage(), PackHasher::default());
        file.append(&pack::HEADER)?;
        hasher.update(&pack::HEADER);
        self.change().draft.as_mut().expect("a transaction has a draft").files.push(Arc::new(file));
        self.draft().packs.push((layer, Pack::default()));
        Ok((self.changes().packs.len() - 1, hasher))
    }

    /// Squeezes the last pack of the view, if that pays. Its records cannot be read back afterwards.
    fn squeeze(&mut self) -> Result<()> {
        let Some((place, hasher)) = &self.open_packs[Layer::View as usize] else { return Ok(()) };
        let (place, length) = (*place, hasher.length());
        if !pack::is_worth_squeezing(self.changes().records_in(place).count() as u64, length) {
            return Ok(());
        }
        let plain = self.file(place).read(0, length)?;
        let Some(bytes) = pack::squeeze(&plain, self.changes().lengths_in(place)) else { return Ok(()) };
        let (file, mut hasher) = (self.chain.directory.stage(), PackHasher::default());
        file.append(&bytes)?;
        hasher.update(&bytes);
        self.change().draft.as_mut().expect("a transaction has a draft").files[place] = Arc::new(file);
        self.open_packs[Layer::View as usize] = Some((place, hasher));
        self.draft().squeezed = Some(place);
        Ok(())
    }

    fn close_pack(&mut self, layer: Layer) -> Result<()> {
        let Some((pack, hasher)) = self.open_packs[layer as usize].take() else { return Ok(()) };
        self.draft().packs[pack].1 = hasher.finish();
        self.file(pack).sync()
    }

    fn file(&self, pack: usize) -> &crate::folder::Staged {
        &self.chain.draft.as_ref().expect("a transaction has a draft").files[pack]
    }

    /// Says again what later commits depend on in the one before, and puts spares of its records that they do.
    fn recap(&mut self) -> Result<Option<Recap>> {
        let mut recap = changes_of_last_commit(self.committed);
        let changes = [&recap.removed_streams, &recap.retired_streams];
        if recap.streams.is_empty() && recap.pins.is_empty() && changes.iter().all(|it| it.is_empty()) {
            return Ok(None);
        }
        let pins = recap.pins.iter().filter(|(stream, _)| self.chain.index.is_live(*stream));
        let pinned: BTreeSet<RecordId> = pins.map(|(_, (_, id))| *id).collect();
        let number = self.committed.commits();
        for id in pinned.into_iter().filter(|id| id.commit() == number) {
            if let Ok(record) = self.chain.record(id)
                && record.may_have_spare()
                && let Ok(bytes) = self.chain.read(id)
            {
                recap.spares.push((id, self.put(record.role, &bytes, &[], &record.note)?));
            }
        }
        Ok(Some(recap))
    }

    /// Only packs since the last pruning or fold are dropped: a replica's older commits may need the others.
    fn unneeded_packs(&self) -> Result<Vec<crate::files::PackId>> {
        let (chain, mut unneeded) = (&self.chain, Vec::new());
        if self.changes().removed_streams.is_empty() {
            return Ok(unneeded);
        }
        let needed = chain.needed_after(0, |stream| chain.index.exists(stream), |_| true)?;
        let folded = chain.shelf.listing().folds(1..=u64::MAX).map(|fold| fold.last).max().unwrap_or(0);
        for number in chain.runs.last().filter(|number| *number > folded) {
            let commit = chain.commit(number)?;
            let packs =
                commit.named_packs().map(|(id, ..)| id).filter(|id| !chain.index.dropped.contains(id));
            unneeded
                .extend(packs.filter(|pack| !commit.records_in(pack.index).any(|id| needed.contains(&id))));
        }
        Ok(unneeded)
    }
}

/// A recap with no spares yet. Of a commit that has been pruned it has only the pins, which the index tells.
fn changes_of_last_commit(chain: &Chain) -> Recap {
    let number = chain.commits();
    let streams = chain.index.added_streams();
    if !chain.runs.shows(number) {
        let mut pins = Vec::new();
        for (stream, state) in chain.index.streams() {
            let pinned = state.tracks.iter().filter_map(|track| Some((track.number, track.pinned?)));
            pins.extend(pinned.filter(|(_, id)| id.commit() == number).map(|pin| (stream, pin)));
        }
        return Recap { streams_before: streams, pins, ..Recap::default() };
    }
    let Ok(last) = chain.commit(number) else { return Recap::default() };
    Recap {
        streams_before: streams.saturating_sub(last.streams.len()),
        streams: last.streams.clone(),
        pins: last.pins.clone(),
        removed_streams: last.removed_streams.clone(),
        retired_streams: last.retired_streams.clone(),
        spares: Vec::new(),
    }
}

/// Gives the packs their names, durably, and then the commit. If that fails, the packs go again.
fn publish(chain: &Chain, draft: &CommitDraft, commit: &[u8]) -> Result<()> {
    let (directory, name) = (&chain.directory, Name::Commit(draft.commit.number));
    let packs: Vec<Name> = draft.commit.named_packs().map(|(_, name, _)| name).collect();
    let staged = directory.stage();
    let prepared = staged.append(commit).and_then(|()| staged.sync()).and_then(|()| {
        draft
            .files
            .iter()
            .zip(&packs)
            .try_for_each(|(file, name)| file.publish(&name.to_string(), true).map(drop))?;
        chain.claim()?;
        if draft.commit.number == 1 { directory.mark(&Name::Start(1).to_string()) } else { directory.sync() }
    });
    if prepared.is_err() {
        packs.iter().for_each(|name| _ = directory.remove(&name.to_string()));
        return prepared;
    }
    if !staged.publish(&name.to_string(), false)? {
        return Err(Error::Locked(directory.path.clone()));
    }
    chain.shelf.note(|listing| {
        listing
            .names
            .extend(packs.into_iter().chain([name]).chain((name.commit() == 1).then_some(Name::Start(1))));
    });
    directory.sync()
}
