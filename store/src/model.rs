//! The things that a chain is made of.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::files::FoldName;

/// A record's number in its chain. It grows in the order that records are put, and tells their commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RecordId(pub u64);

impl RecordId {
    const INDEX_BITS: u32 = 24;
    /// Set in the place of a fold's record. Below it are `SINGLE`, six bits of the fold's salt, and its place in the fold.
    const FOLDED: usize = 1 << 23;
    /// Set if that fold stands for one commit.
    const SINGLE: usize = 1 << 22;
    const PLACE_BITS: u32 = 16;

    /// Of a commit's record at this place, unless a commit cannot have so many.
    pub(crate) fn new(commit: u64, index: usize) -> Option<Self> {
        (index < Self::FOLDED).then(|| Self((commit - 1) << Self::INDEX_BITS | index as u64))
    }

    /// Of a fold's record at this place, unless a fold cannot have so many. No two runs of several commits that a fold
    /// may stand for have the same middle.
    pub(crate) fn folded(fold: FoldName, salt: u8, place: usize) -> Option<Self> {
        let single = if fold.count() == 1 { Self::SINGLE } else { 0 };
        let index = Self::FOLDED | single | usize::from(salt & 0x3F) << Self::PLACE_BITS | place;
        (place < 1 << Self::PLACE_BITS).then(|| Self((fold.middle() - 1) << Self::INDEX_BITS | index as u64))
    }

    /// The number of the commit that put it. For a record of a fold it is the middle one of its [`commits`](Self::commits).
    pub fn commit(self) -> u64 {
        (self.0 >> Self::INDEX_BITS) + 1
    }

    /// Whether compaction made it of the records of many commits. Other copies of the store need not have it, so
    /// nothing that is committed may name it.
    pub fn is_folded(self) -> bool {
        self.index() >= Self::FOLDED
    }

    /// The commits whose items it may have.
    pub fn commits(self) -> RangeInclusive<u64> {
        let commit = self.commit();
        let half = 1 << commit.trailing_zeros();
        let has_several = self.is_folded() && self.index() & Self::SINGLE == 0;
        if has_several { commit - half + 1..=commit + half } else { commit..=commit }
    }

    pub(crate) fn place_in_fold(self) -> usize {
        self.index() % (1 << Self::PLACE_BITS)
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize % (1 << Self::INDEX_BITS)
    }
}

/// How urgently a record is replicated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Layer {
    /// What readers get. A commit is whole only with it.
    View,
    /// What restores the originals. It is sent when it is asked for, and any copy may lack it.
    Exact,
}

/// A stream's number in its chain. A stream that is removed and written again gets a new number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub(crate) usize);

/// What the commits say about a run of opaque bytes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// Whether it is part of the view or of the exact layer.
    pub layer: Layer,
    /// What the bytes are. The kind of stream gives the number its meaning.
    pub role: u8,
    /// The number of bytes.
    pub length: u64,
    /// Every earlier record that reading this one's items takes. What those need in turn is not implied.
    pub needs: Vec<RecordId>,
    /// A few opaque bytes that are kept in the commit, and so are known without reading the record.
    pub note: Vec<u8>,
    /// Which of its commit's packs it is in and where, unless it has a file of its own.
    pub(crate) place: Option<(usize, u64)>,
}

/// A run of a record's items that belongs to a stream. One record can serve many streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Track 0 holds the stream's rows or frames. Others hold what goes with them, such as summaries.
    pub track: u8,
    /// The record that holds the items.
    pub record: RecordId,
    /// The place of the first item in the record.
    pub offset: u64,
    /// The number of items.
    pub items: u64,
    /// The least and greatest time among the items, rounded down to whole seconds.
    pub seconds: Option<(i64, i64)>,
}

impl Segment {
    /// All `items` of a record, on track 0 and without times.
    pub fn whole(record: RecordId, items: u64) -> Self {
        Self { track: 0, record, offset: 0, items, seconds: None }
    }
}

/// Something that was written to a stream, so that it is recognised when it is offered again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    /// How much it added to the stream, counted in the input's own bytes.
    pub bytes: u64,
    /// A digest of its content. Data that came from memory has none.
    pub digest: Option<[u8; 8]>,
    /// The number of items that the digest covers.
    pub items: u64,
}

impl Record {
    /// Whether it stands alone, and is small enough to be stored twice if it is pinned.
    pub(crate) fn may_have_spare(&self) -> bool {
        self.needs.is_empty() && self.length <= 1 << 20
    }
}
