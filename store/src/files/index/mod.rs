//! Indexes: what a chain's commits add up to, so that opening it does not replay them all.

mod forgotten;
mod timeline;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::forgotten::Forgotten;
use self::timeline::{Timeline, span};
use super::PackId;
use super::pack::LARGE;
use super::seal::{Digest, Sealed};
use crate::{Commit, Error, Input, Layer, RecordId, Result, Segment, StreamId};

const RECENT_COMMITS: usize = 4096;
/// The most changes in the numbers of packs that are remembered. A pack that is older is missed only when it is read.
const PACK_CHANGES: usize = 1 << 15;
const MAX_UNKNOWN_STREAMS: usize = 1 << 20;

/// The start of a commit's digest. It is there to tell clones apart, and not to withstand a forger.
pub(crate) type Fingerprint = [u8; 4];

/// Stands for that of a last commit which was lost before a later one had named it.
pub(crate) const UNKNOWN: Fingerprint = [0; 4];
/// Stands for that of a commit which was folded, or lost together with the one that named it.
const FORGOTTEN: Fingerprint = [0xFF; 4];

pub(crate) fn fingerprint(digest: Digest) -> Fingerprint {
    std::array::from_fn(|i| digest[i])
}

/// It is the same in every copy of the chain, but for the streams that a pruned copy has [forgotten](Self::forget).
/// Its size hardly depends on the number of commits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Index {
    pub identity: Digest,
    /// The digest and the number of the last commit.
    pub head: Digest,
    pub commits: u64,
    /// The fingerprints of the last commits, by which a copy that ends at one of them is known once it is pruned.
    pub recent: VecDeque<Fingerprint>,
    /// In order, without those that are forgotten.
    streams: Vec<Arc<StreamState>>,
    pub memos: BTreeMap<String, Vec<u8>>,
    /// From each of these commits until the next, the numbers of large and of small packs that a commit has
    /// in the view. With them a listing tells whether a copy is whole.
    pub packs: Vec<(u64, (usize, usize))>,
    /// The packs that no stream needs any more.
    pub dropped: BTreeSet<PackId>,
    /// For each kind of stream, a coarse map of which times its commits hold.
    pub times: BTreeMap<String, Timeline>,
    /// Absent while all commits are of format 1.
    pub additions: Option<Additions>,
    /// The streams that the writer can append to.
    #[serde(skip)]
    pub names: Arc<BTreeMap<String, StreamId>>,
}

/// What format 2 adds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Additions {
    /// The streams that the writer has removed from its own copy.
    retired: BTreeSet<usize>,
    /// Whether it was added up without some commits that were lost, so that its offsets leave their items out.
    is_guessed: bool,
    /// The streams that have forgotten some of their inputs.
    forgetful: BTreeSet<usize>,
    forgotten: Option<Arc<Forgotten>>,
}

impl Sealed for Index {
    const MAGIC: &[u8; 4] = b"RPLI";

    fn has_additions(&self) -> bool {
        self.additions.is_some()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StreamState {
    pub name: String,
    pub kind: String,
    pub is_removed: bool,
    pub tracks: Vec<Track>,
    /// Those that have a digest.
    pub inputs: Vec<Input>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Track {
    pub number: u8,
    pub items: u64,
    /// The first and the last commit that appended to it.
    pub commits: Option<(u64, u64)>,
    pub seconds: Option<(i64, i64)>,
    pub pinned: Option<RecordId>,
}

impl StreamState {
    pub fn track(&self, number: u8) -> Track {
        self.tracks.iter().find(|track| track.number == number).copied().unwrap_or_default()
    }

    /// The last commit that appended to any of its tracks.
    pub fn last_commit(&self) -> Option<u64> {
        self.tracks.iter().filter_map(|track| Some(track.commits?.1)).max()
    }
}

impl Index {
    /// Of a chain with no commits.
    pub fn empty() -> Self {
        let identity = rand::random();
        Self { identity, head: identity, ..Self::default() }
    }

    /// Fills in what is not stored.
    pub fn with_names(mut self) -> Self {
        let streams = self.streams().filter(|(id, _)| self.is_live(*id));
        self.names = Arc::new(streams.map(|(id, stream)| (stream.name.clone(), id)).collect());
        self
    }

    /// It is blank for a stream that is forgotten, or that no commit has added yet.
    pub fn stream(&self, id: StreamId) -> &StreamState {
        static BLANK: StreamState = StreamState {
            name: String::new(),
            kind: String::new(),
            is_removed: false,
            tracks: Vec::new(),
            inputs: Vec::new(),
        };
        self.place_of(id).map_or(&BLANK, |place| &self.streams[place])
    }

    /// All that are not forgotten.
    pub fn streams(&self) -> impl Iterator<Item = (StreamId, &StreamState)> {
        self.streams.iter().enumerate().map(|(place, stream)| (self.id_at(place), &**stream))
    }

    /// How many streams have ever been added.
    pub fn added_streams(&self) -> usize {
        self.id_at(self.streams.len()).0
    }

    pub fn fingerprint_of(&self, commit: u64) -> Option<Fingerprint> {
        let print = self.recent.iter().nth_back(self.commits.checked_sub(commit)?.try_into().ok()?);
        print.copied().filter(|print| *print != FORGOTTEN)
    }

    /// Whether the writer can append to a stream.
    pub fn is_live(&self, stream: StreamId) -> bool {
        self.exists(stream) && !self.is_retired(stream)
    }

    /// Whether any copy may have a stream.
    pub fn exists(&self, stream: StreamId) -> bool {
        stream.0 < self.added_streams() && !self.stream(stream).is_removed
    }

    pub fn is_retired(&self, stream: StreamId) -> bool {
        self.has_forgotten(stream)
            || self.additions.as_ref().is_some_and(|additions| additions.retired.contains(&stream.0))
    }

    /// The streams that are removed from every copy.
    pub fn removed(&self) -> impl Iterator<Item = StreamId> {
        self.streams().filter(|(_, stream)| stream.is_removed).map(|(id, _)| id)
    }

    /// The retired streams that are not forgotten.
    pub fn retired(&self) -> impl Iterator<Item = StreamId> {
        self.additions.iter().flat_map(|additions| &additions.retired).copied().map(StreamId)
    }

    pub fn is_forgetful(&self, stream: StreamId) -> bool {
        self.additions.as_ref().is_some_and(|additions| additions.forgetful.contains(&stream.0))
    }

    pub fn is_guessed(&self) -> bool {
        self.additions.as_ref().is_some_and(|additions| additions.is_guessed)
    }

    /// The records that outlive any pruning, each with its stream.
    pub fn pins(&self) -> impl Iterator<Item = (StreamId, RecordId)> {
        self.streams()
            .flat_map(|(id, stream)| stream.tracks.iter().filter_map(move |track| Some((id, track.pinned?))))
    }

    pub fn add_stream(&mut self, name: &str, kind: &str) -> StreamId {
        let id = StreamId(self.added_streams());
        self.streams.push(Arc::new(StreamState {
            name: name.into(),
            kind: kind.into(),
            ..Default::default()
        }));
        Arc::make_mut(&mut self.names).insert(name.into(), id);
        id
    }

    /// Adds a segment of the next commit.
    pub fn add_segment(&mut self, stream: StreamId, segment: &Segment) -> Result<()> {
        self.add_segment_until(self.commits + 1, stream, segment)
    }

    /// Adds a segment of the next commits, up to the `last`.
    fn add_segment_until(&mut self, last: u64, stream: StreamId, segment: &Segment) -> Result<()> {
        let commit = self.commits + 1;
        let track = self.track_mut(stream, segment.track)?;
        let items = segment.offset.checked_add(segment.items).and(track.items.checked_add(segment.items));
        track.items = items.ok_or(Error::Invalid("a segment has too many items"))?;
        track.commits = Some((track.commits.map_or(commit, |(first, _)| first), last));
        track.seconds = track.seconds.into_iter().chain(segment.seconds).reduce(span);
        if let Some((seconds, place)) = segment.seconds.zip(self.place_of(stream)) {
            let kind = &self.streams[place].kind;
            match self.times.get_mut(kind) {
                Some(times) => times.add(commit, seconds),
                None => self.times.entry(kind.clone()).or_default().add(commit, seconds),
            }
        }
        Ok(())
    }

    pub fn add_input(&mut self, stream: StreamId, input: Input) -> Result<()> {
        self.stream_mut(stream)?.inputs.extend(input.digest.map(|_| input));
        Ok(())
    }

    pub fn forget_inputs(&mut self, stream: StreamId, kept: usize) -> Result<()> {
        let inputs = &mut self.stream_mut(stream)?.inputs;
        inputs.drain(..inputs.len().saturating_sub(kept));
        self.additions.get_or_insert_default().forgetful.insert(stream.0);
        Ok(())
    }

    pub fn pin(&mut self, stream: StreamId, track: u8, record: RecordId) -> Result<()> {
        self.track_mut(stream, track)?.pinned = Some(record);
        Ok(())
    }

    pub fn set_memo(&mut self, key: &str, value: &[u8]) {
        match value {
            [] => self.memos.remove(key),
            _ => self.memos.insert(key.into(), value.into()),
        };
    }

    pub fn remove_stream(&mut self, id: StreamId) -> Result<()> {
        self.remember(id);
        let removed = StreamState { is_removed: true, ..Default::default() };
        let name = std::mem::replace(self.stream_mut(id)?, removed).name;
        self.free_name(&name, id);
        if let Some(additions) = &mut self.additions {
            additions.retired.remove(&id.0);
        }
        Ok(())
    }

    pub fn retire_stream(&mut self, id: StreamId) -> Result<()> {
        let stream = self.stream_mut(id)?;
        stream.inputs.clear();
        let name = stream.name.clone();
        self.free_name(&name, id);
        self.additions.get_or_insert_default().retired.insert(id.0);
        Ok(())
    }

    /// Moves on to just before a commit, without those that come between. It takes what the commit says of
    /// the last of them, and counts none of their items.
    pub fn skip_to(&mut self, commit: &Commit) -> Result<()> {
        self.skip(commit.numbers().start() - 1, FORGOTTEN);
        self.head = commit.parent;
        self.recent.pop_back();
        self.recent.push_back(fingerprint(commit.parent));
        let Some(recap) = &commit.recap else { return Ok(()) };
        self.add_unknown_streams(recap.streams_before)?;
        for (name, kind) in &recap.streams {
            self.add_stream(name, kind);
        }
        recap.pins.iter().try_for_each(|&(stream, (track, record))| self.pin(stream, track, record))?;
        recap.retired_streams.iter().try_for_each(|&stream| self.retire_stream(stream))?;
        recap.removed_streams.iter().try_for_each(|&stream| self.remove_stream(stream))
    }

    /// Moves on past the last commits, which are lost, so that their numbers are not used again.
    pub fn skip_lost(&mut self, last: u64) {
        self.skip(last, UNKNOWN);
        self.head = Digest::default();
    }

    fn skip(&mut self, last: u64, print: Fingerprint) {
        if self.commits == 0 {
            self.identity = Digest::default();
        }
        self.recent.extend((self.commits..last).take(RECENT_COMMITS).map(|_| print));
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_COMMITS));
        self.commits = last;
        self.additions.get_or_insert_default().is_guessed = true;
    }

    /// Keeps later streams at their numbers where a lost commit created some that nothing names.
    fn add_unknown_streams(&mut self, total: usize) -> Result<()> {
        if total > self.added_streams() + MAX_UNKNOWN_STREAMS {
            return Err(Error::Invalid("the stream is not in this chain"));
        }
        // A chain's streams are mostly of one kind, and a reader of another refuses their records.
        let kind = self.streams.iter().rfind(|stream| !stream.is_removed).map(|stream| stream.kind.clone());
        for number in self.added_streams()..total {
            self.add_stream(&format!("unknown~{number}"), kind.as_deref().unwrap_or("unknown"));
        }
        Ok(())
    }

    fn free_name(&mut self, name: &str, id: StreamId) {
        if self.names.get(name) == Some(&id) {
            Arc::make_mut(&mut self.names).remove(name);
        }
    }

    /// Replays a commit that was read from disk.
    pub fn apply(&mut self, commit: &Commit) -> Result<()> {
        if self.is_guessed() {
            // A commit appends to the streams that it creates, so the highest number tells how many came before.
            let total = commit.segments.iter().map(|(stream, _)| stream.0.saturating_add(1)).max();
            self.add_unknown_streams(total.unwrap_or(0).saturating_sub(commit.streams.len()))?;
        }
        for (name, kind) in &commit.streams {
            self.add_stream(name, kind);
        }
        for (stream, segment) in &commit.segments {
            self.add_segment_until(commit.number, *stream, segment)?;
        }
        commit.kept_inputs.iter().try_for_each(|&(stream, kept)| self.forget_inputs(stream, kept))?;
        commit.inputs.iter().try_for_each(|&(stream, input)| self.add_input(stream, input))?;
        commit.pins.iter().try_for_each(|&(stream, (track, record))| self.pin(stream, track, record))?;
        commit.memos.iter().for_each(|(key, value)| self.set_memo(key, value));
        commit.retired_streams.iter().try_for_each(|&stream| self.retire_stream(stream))?;
        commit.removed_streams.iter().try_for_each(|&stream| self.remove_stream(stream))?;
        self.advance(commit);
        Ok(())
    }

    /// Notes that a commit, whose changes to the streams have been made, is on disk.
    pub fn advance(&mut self, commit: &Commit) {
        let first = *commit.numbers().start();
        if first == 1 {
            self.identity = commit.parent;
        }
        if !commit.is_format_1 {
            self.additions.get_or_insert_default();
        }
        self.head = commit.digest;
        self.commits = commit.number;
        let is_known = !commit.is_folded() || commit.digest != Digest::default();
        self.recent.extend((first..commit.number).take(RECENT_COMMITS).map(|_| FORGOTTEN));
        self.recent.push_back(if is_known { fingerprint(commit.digest) } else { FORGOTTEN });
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_COMMITS));
        self.dropped.extend(&commit.dropped_packs);
        let view = commit.packs.iter().filter(|(layer, _)| *layer == Layer::View);
        let large = view.clone().filter(|(_, pack)| pack.length >= LARGE).count();
        let counts = (large, view.count() - large);
        if self.packs.last().is_none_or(|(_, last)| *last != counts) {
            self.packs.push((first, counts));
            self.packs.drain(..self.packs.len().saturating_sub(PACK_CHANGES));
        }
    }

    fn stream_mut(&mut self, id: StreamId) -> Result<&mut StreamState> {
        let stream =
            self.place_of(id).map(|place| &mut self.streams[place]).filter(|stream| !stream.is_removed);
        stream.map(Arc::make_mut).ok_or(Error::Invalid("the stream is not in this chain"))
    }

    fn track_mut(&mut self, stream: StreamId, number: u8) -> Result<&mut Track> {
        let tracks = &mut self.stream_mut(stream)?.tracks;
        let place = tracks.iter().position(|track| track.number == number).unwrap_or_else(|| {
            tracks.reserve_exact(1);
            tracks.push(Track { number, ..Track::default() });
            tracks.len() - 1
        });
        Ok(&mut tracks[place])
    }
}
