//! Folds: what a run of small commits held, coded again as a few large records.
//!
//! A fold is a table, and then its records and its roster end to end. It needs no other file.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::seal::{Digest, Sealed};
use super::steps::{SegmentEntry, from_entries, from_numbers, from_steps, to_entries, to_numbers, to_steps};
use super::{FoldName, digest, flip, name_hash};
use crate::{Commit, Error, Input, Layer, Record, RecordId, Result, StreamId};

const MAGIC: &[u8; 4] = b"RPLF";
/// The magic, and the length of the table.
pub(crate) const HEADER_BYTES: u64 = 8;
/// The length of the table's second copy, which ends the file.
pub(crate) const TRAILER_BYTES: u64 = 4;
/// The table is there twice if that adds less than this share.
const SPARE_SHARE: usize = 16;
/// Correcting a bit in a piece of this size takes some seconds.
const CORRECTED_BYTES: usize = 256 << 10;

type Checksum = [u8; 8];

#[derive(Serialize, Deserialize)]
struct Table {
    parent: Digest,
    digest: Digest,
    unix_seconds: u64,
    salt: u8,
    /// The name and kind of each new stream, and the commit that added it.
    streams: Vec<(String, String, u64)>,
    /// Each record's role, the places of those that it needs, and its note.
    records: Vec<(u8, Vec<usize>, Vec<u8>)>,
    /// The length and the checksum of each record, and last of the roster.
    pieces: Vec<(u64, Checksum)>,
    segments: Vec<SegmentEntry>,
    inputs: Vec<(i64, Input)>,
    pins: Vec<(i64, (u8, RecordId))>,
    memos: Vec<(String, Vec<u8>)>,
    lacks: Vec<usize>,
    entries: u64,
    md5: Option<[u8; 16]>,
}

impl Sealed for Table {
    const MAGIC: &[u8; 4] = b"RPLD";

    fn has_additions(&self) -> bool {
        true
    }
}

/// What a fold's table says.
#[derive(Clone, Debug)]
pub(crate) struct Fold {
    /// Its commits as one, with the last of each pin and memo. A digest that is not known is zero.
    pub commit: Arc<Commit>,
    /// The commit that added each of its new streams.
    pub additions: Vec<u64>,
    /// Tells its records from those of another fold of the same commits.
    pub salt: u8,
    pub records: Vec<Arc<Record>>,
    /// Where each record is in the file, and last the roster.
    pub pieces: Vec<Piece>,
    /// The retired streams whose items it was made without.
    pub lacks: Vec<StreamId>,
    /// The number of segments that its commits had.
    pub entries: u64,
    /// The MD5s of the files that it stands for, combined by exclusive or.
    pub md5: Option<u128>,
}

#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub place: Range<u64>,
    checksum: Checksum,
}

impl Piece {
    pub fn vouches_for(&self, bytes: &[u8]) -> bool {
        digest(bytes) == self.checksum
    }

    /// Its bytes in a whole file, if they are sound.
    pub fn of<'a>(&self, file: &'a [u8]) -> Option<&'a [u8]> {
        file.get(self.place.start as usize..self.place.end as usize).filter(|bytes| self.vouches_for(bytes))
    }

    /// The same, from a file in which one of its bits may have flipped.
    pub fn corrected(&self, file: &[u8]) -> Option<Vec<u8>> {
        let mut bytes = file.get(self.place.start as usize..self.place.end as usize)?.to_vec();
        (bytes.len() <= CORRECTED_BYTES && flip::correct(&mut bytes, &self.checksum)).then_some(bytes)
    }
}

pub(crate) fn table_length(header: &[u8]) -> Option<u64> {
    Some(u32::from_le_bytes(header.strip_prefix(MAGIC)?.try_into().ok()?).into())
}

pub(crate) fn spare_length(trailer: &[u8]) -> Option<u64> {
    Some(u32::from_le_bytes(trailer.try_into().ok()?).into()).filter(|length| *length > 0)
}

impl Fold {
    /// Its name, but for the hash.
    pub fn range(&self) -> FoldName {
        FoldName { last: self.commit.number, first: *self.commit.numbers().start(), hash: 0 }
    }

    pub fn id_of(&self, place: usize) -> Option<RecordId> {
        RecordId::folded(self.range(), self.salt, place)
    }

    pub fn has(&self, id: RecordId) -> bool {
        id.place_in_fold() < self.records.len() && self.id_of(id.place_in_fold()) == Some(id)
    }

    /// The name and the bytes of a file that has these `pieces`.
    pub fn encode(&self, pieces: &[Vec<u8>], folder: &Path) -> Result<(FoldName, Vec<u8>)> {
        let commit = &self.commit;
        let stream = |((name, kind), added): (&(String, String), &u64)| (name.clone(), kind.clone(), *added);
        let record = |record: &Arc<Record>| {
            (record.role, record.needs.iter().map(|need| need.place_in_fold()).collect(), record.note.clone())
        };
        let table = Table {
            parent: commit.parent,
            digest: commit.digest,
            unix_seconds: commit.unix_seconds,
            salt: self.salt,
            streams: commit.streams.iter().zip(&self.additions).map(stream).collect(),
            records: self.records.iter().map(record).collect(),
            pieces: pieces.iter().map(|piece| (piece.len() as u64, digest(piece))).collect(),
            segments: to_entries(&commit.segments),
            inputs: to_steps(&commit.inputs),
            pins: to_steps(&commit.pins),
            memos: commit.memos.clone(),
            lacks: to_numbers(&self.lacks),
            entries: self.entries,
            md5: self.md5.map(u128::to_be_bytes),
        };
        let (table, _) = table.seal(folder)?;
        let mut bytes = [MAGIC, &(table.len() as u32).to_le_bytes(), &table[..]].concat();
        pieces.iter().for_each(|piece| bytes.extend(piece));
        let spare = if SPARE_SHARE * table.len() < bytes.len() { &table[..] } else { &[] };
        bytes.extend(spare.iter().chain(&(spare.len() as u32).to_le_bytes()));
        Ok((FoldName { hash: name_hash(&bytes), ..self.range() }, bytes))
    }

    /// Reads either copy of a table.
    pub fn decode(path: &Path, name: FoldName, bytes: &[u8]) -> Result<Self> {
        let (table, _) = Table::unseal(path, bytes)?;
        Self::of_table(table, name, HEADER_BYTES + bytes.len() as u64)
            .ok_or_else(|| Error::damaged(path, "is not a valid fold"))
    }

    fn of_table(table: Table, name: FoldName, mut end: u64) -> Option<Self> {
        let mut pieces = Vec::new();
        for (length, checksum) in table.pieces {
            let place = end..end.checked_add(length)?;
            end = place.end;
            pieces.push(Piece { place, checksum });
        }
        if pieces.len() != table.records.len() + 1 {
            return None;
        }
        let mut records = Vec::new();
        for ((role, needs, note), Piece { place, .. }) in table.records.into_iter().zip(&pieces) {
            let id = |need| RecordId::folded(name, table.salt, need).filter(|_| need < records.len());
            let (needs, length) =
                (needs.into_iter().map(id).collect::<Option<_>>()?, place.end - place.start);
            records.push(Arc::new(Record { layer: Layer::View, role, length, needs, note, place: None }));
        }
        let (streams, additions) =
            table.streams.into_iter().map(|(name, kind, at)| ((name, kind), at)).unzip();
        let mut commit = Commit {
            number: name.last,
            folded_from: Some(name.first),
            parent: table.parent,
            digest: table.digest,
            unix_seconds: table.unix_seconds,
            streams,
            segments: from_entries(&table.segments),
            inputs: from_steps(table.inputs),
            pins: from_steps(table.pins),
            memos: table.memos,
            ..Commit::default()
        };
        commit.sort();
        let fold = Self {
            commit: Arc::new(commit),
            additions,
            salt: table.salt,
            records,
            pieces,
            lacks: from_numbers(table.lacks),
            entries: table.entries,
            md5: table.md5.map(u128::from_be_bytes),
        };
        fold.commit.segments.iter().all(|(_, segment)| fold.has(segment.record)).then_some(fold)
    }
}
