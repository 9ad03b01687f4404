//! Indexes: what a chain's commits add up to, so that opening it does not replay them all.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::PackId;
use super::pack::LARGE;
use super::seal::{Digest, Sealed};
use crate::{Commit, Error, Input, Layer, RecordId, Result, Segment, StreamId};

const RECENT_COMMITS: usize = 4096;

/// The start of a commit's digest. It is there to tell clones apart, and not to withstand a forger.
pub(crate) type Fingerprint = [u8; 4];

pub(crate) fn fingerprint(digest: Digest) -> Fingerprint {
    std::array::from_fn(|i| digest[i])
}

/// It depends on the commits alone, so it is the same in every copy of the chain. Its size hardly depends
/// on their number.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Index {
    pub identity: Digest,
    /// The digest and the number of the last commit.
    pub head: Digest,
    pub commits: u64,
    /// The fingerprints of the last commits, by which a copy that ends at one of them is known once it is pruned.
    pub recent: VecDeque<Fingerprint>,
    pub streams: Vec<Arc<StreamState>>,
    pub memos: BTreeMap<String, Vec<u8>>,
    /// From each of these commits until the next, the numbers of large and of small packs that a commit has
    /// in the view. With them a listing tells whether a copy is whole.
    pub packs: Vec<(u64, (usize, usize))>,
    /// The packs that no stream needs any more.
    pub dropped: BTreeSet<PackId>,
    /// For each kind of stream, a coarse map of which times its commits hold.
    pub times: BTreeMap<String, Timeline>,
    /// The streams that have not been removed.
    #[serde(skip)]
    pub names: Arc<BTreeMap<String, StreamId>>,
}

impl Sealed for Index {
    const MAGIC: &[u8; 4] = b"RPLI";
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

/// From each of these commits until the next, the least and greatest second of any segment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Timeline(Vec<(u64, (i64, i64))>);

fn span(a: (i64, i64), b: (i64, i64)) -> (i64, i64) {
    (a.0.min(b.0), a.1.max(b.1))
}

impl Timeline {
    /// Each stretch has at least a 512th of the commits before it, and neighbours merge as that grows.
    fn add(&mut self, commit: u64, seconds: (i64, i64)) {
        let stride = (commit / 512).next_power_of_two().max(16);
        let is_new = self.0.last().is_none_or(|(first, _)| first / stride != commit / stride);
        match self.0.last_mut().filter(|_| !is_new) {
            Some((_, last)) => *last = span(*last, seconds),
            None => {
                self.0.push((commit, seconds));
                self.0.dedup_by(|later, earlier| {
                    let is_merged = later.0 / stride == earlier.0 / stride;
                    earlier.1 = if is_merged { span(earlier.1, later.1) } else { earlier.1 };
                    is_merged
                });
            }
        }
    }

    pub fn may_overlap(&self, commit: u64, (from, to): (i64, i64)) -> bool {
        let before = &self.0[..self.0.partition_point(|(first, _)| *first <= commit)];
        before.last().is_some_and(|(_, (least, greatest))| *least <= to && from <= *greatest)
    }
}

impl StreamState {
    pub fn track(&self, number: u8) -> Track {
        self.tracks.iter().find(|track| track.number == number).copied().unwrap_or_default()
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
        let streams = self.streams.iter().enumerate().filter(|(_, stream)| !stream.is_removed);
        self.names = Arc::new(streams.map(|(id, stream)| (stream.name.clone(), StreamId(id))).collect());
        self
    }

    pub fn fingerprint_of(&self, commit: u64) -> Option<Fingerprint> {
        self.recent.iter().nth_back(self.commits.checked_sub(commit)?.try_into().ok()?).copied()
    }

    pub fn is_live(&self, stream: StreamId) -> bool {
        self.streams.get(stream.0).is_some_and(|stream| !stream.is_removed)
    }

    /// The records that outlive any pruning.
    pub fn pins(&self) -> impl Iterator<Item = RecordId> {
        self.streams.iter().flat_map(|stream| &stream.tracks).filter_map(|track| track.pinned)
    }

    pub fn add_stream(&mut self, name: &str, kind: &str) -> StreamId {
        let id = StreamId(self.streams.len());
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
        let commit = self.commits + 1;
        let track = self.track_mut(stream, segment.track)?;
        let items = segment.offset.checked_add(segment.items).and(track.items.checked_add(segment.items));
        track.items = items.ok_or(Error::Invalid("a segment has too many items"))?;
        track.commits = Some((track.commits.map_or(commit, |(first, _)| first), commit));
        track.seconds = track.seconds.into_iter().chain(segment.seconds).reduce(span);
        if let Some(seconds) = segment.seconds {
            let kind = &self.streams[stream.0].kind;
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
        let removed = StreamState { is_removed: true, ..Default::default() };
        let name = std::mem::replace(self.stream_mut(id)?, removed).name;
        if self.names.get(&name) == Some(&id) {
            Arc::make_mut(&mut self.names).remove(&name);
        }
        Ok(())
    }

    /// Replays a commit that was read from disk.
    pub fn apply(&mut self, commit: &Commit) -> Result<()> {
        for (name, kind) in &commit.streams {
            self.add_stream(name, kind);
        }
        commit.segments.iter().try_for_each(|(stream, segment)| self.add_segment(*stream, segment))?;
        commit.inputs.iter().try_for_each(|&(stream, input)| self.add_input(stream, input))?;
        commit.pins.iter().try_for_each(|&(stream, (track, record))| self.pin(stream, track, record))?;
        commit.memos.iter().for_each(|(key, value)| self.set_memo(key, value));
        commit.removed_streams.iter().try_for_each(|&stream| self.remove_stream(stream))?;
        self.advance(commit);
        Ok(())
    }

    /// Notes that a commit, whose changes to the streams have been made, is on disk.
    pub fn advance(&mut self, commit: &Commit) {
        if commit.number == 1 {
            self.identity = commit.parent;
        }
        (self.head, self.commits) = (commit.digest, commit.number);
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_COMMITS - 1));
        self.recent.push_back(fingerprint(commit.digest));
        self.dropped.extend(&commit.dropped_packs);
        let view = commit.packs.iter().filter(|(layer, _)| *layer == Layer::View);
        let large = view.clone().filter(|(_, pack)| pack.length >= LARGE).count();
        let counts = (large, view.count() - large);
        if self.packs.last().is_none_or(|(_, last)| *last != counts) {
            self.packs.push((commit.number, counts));
        }
    }

    fn stream_mut(&mut self, id: StreamId) -> Result<&mut StreamState> {
        let stream = self.streams.get_mut(id.0).filter(|stream| !stream.is_removed);
        stream.map(Arc::make_mut).ok_or(Error::Invalid("the stream is not in this chain"))
    }

    fn track_mut(&mut self, stream: StreamId, number: u8) -> Result<&mut Track> {
        let tracks = &mut self.stream_mut(stream)?.tracks;
        let place = tracks.iter().position(|track| track.number == number).unwrap_or_else(|| {
            tracks.push(Track { number, ..Track::default() });
            tracks.len() - 1
        });
        Ok(&mut tracks[place])
    }
}
