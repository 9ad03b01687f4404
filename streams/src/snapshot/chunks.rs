//! Bytes as chunks that are cut by their content, so that a change costs only the chunks that it touches.
//!
//! New chunks are compressed together, in batches, since a log repeats itself over more than a chunk's length.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read};

use fastcdc::v2020::StreamCDC;
use ripplestream_errors::{Error, Result, unless_lost};
use ripplestream_store::{Chain, Observer, RecordId, Transaction};
use serde::{Deserialize, Serialize};

use crate::tally::to_bytes;

const BATCH: u8 = 1;
/// The least, usual and greatest size of a chunk. A log's last chunk is stored again each time that it grows.
const SIZES: (usize, usize, usize) = (8 << 10, 32 << 10, 128 << 10);
/// A batch has at most this many bytes. It stays whole for as long as any of its chunks is needed.
const BATCH_BYTES: usize = 2 << 20;
const LEVEL: i32 = 12;
/// The batches that this many earlier snapshots need are recognised.
const RECALLED: usize = 16;

type Digest = [u8; 16];
/// A batch's note: the digest and the length of each chunk.
type Note = Vec<(Digest, usize)>;

/// Where a chunk is in a batch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Chunk {
    pub batch: RecordId,
    offset: usize,
    pub length: usize,
}

/// Stores the chunks of one snapshot. It must be the only one to put records until it is flushed.
pub(super) struct Chunker<'a, 't> {
    pub transaction: &'a mut Transaction<'t>,
    observer: &'a dyn Observer,
    known: HashMap<Digest, Chunk>,
    /// The earlier batches that have passed their checksums.
    sound: BTreeSet<RecordId>,
    /// The batch that is to be the next record.
    waiting: (Vec<u8>, Note),
}

/// Some bytes that have been stored.
pub(super) struct Chunked {
    pub chunks: Vec<Chunk>,
    pub length: u64,
    pub hash: blake3::Hash,
}

impl<'a, 't> Chunker<'a, 't> {
    /// The batches of earlier snapshots are read, so that a new one needs none that is damaged.
    pub fn new(transaction: &'a mut Transaction<'t>, name: &str, observer: &'a dyn Observer) -> Result<Self> {
        let chain = transaction.chain();
        let mut batches = BTreeSet::new();
        for segment in transaction.stream(name).iter().flat_map(|stream| stream.track(0).rev().take(RECALLED))
        {
            let snapshot = unless_lost(segment.and_then(|segment| chain.record(segment.record)))?;
            batches.extend(snapshot.iter().flat_map(|snapshot| &snapshot.needs));
        }
        let mut known = HashMap::new();
        let mut sound = BTreeSet::new();
        for batch in batches {
            if observer.is_cancelled() {
                return Err(Error::Cancelled);
            }
            let Some(note) = unless_lost(checked_note(chain, batch))? else { continue };
            let mut offset = 0;
            for (digest, length) in note {
                known.insert(digest, Chunk { batch, offset, length });
                offset = offset.saturating_add(length);
            }
            sound.insert(batch);
        }
        Ok(Self { transaction, observer, known, sound, waiting: Default::default() })
    }

    /// Whether these chunks of an earlier snapshot can still be read.
    pub fn has(&self, chunks: &[Chunk]) -> bool {
        chunks.iter().all(|chunk| self.sound.contains(&chunk.batch))
    }

    /// The inner result is that of reading.
    pub fn add(&mut self, bytes: impl Read) -> Result<io::Result<Chunked>> {
        let (mut chunks, mut hasher) = (Vec::new(), blake3::Hasher::new());
        for chunk in StreamCDC::new(bytes, SIZES.0, SIZES.1, SIZES.2) {
            let bytes = match chunk {
                Ok(chunk) => chunk.data,
                Err(error) => return Ok(Err(error.into())),
            };
            hasher.update(&bytes);
            chunks.push(self.add_chunk(&bytes)?);
            self.observer.step(bytes.len() as u64)?;
        }
        Ok(Ok(Chunked { chunks, length: hasher.count(), hash: hasher.finalize() }))
    }

    /// Puts the chunks that wait.
    pub fn flush(&mut self) -> Result<()> {
        let (bytes, note) = std::mem::take(&mut self.waiting);
        if !note.is_empty() {
            let packed = zstd::bulk::compress(&bytes, LEVEL).expect("any bytes can be compressed");
            self.transaction.put(BATCH, &packed, &[], &to_bytes(&note))?;
        }
        Ok(())
    }

    fn add_chunk(&mut self, bytes: &[u8]) -> Result<Chunk> {
        let hash = blake3::hash(bytes);
        let (digest, length) = (std::array::from_fn(|i| hash.as_bytes()[i]), bytes.len());
        if let Some(&known) = self.known.get(&digest) {
            return Ok(known);
        } else if self.waiting.0.len() + length > BATCH_BYTES {
            self.flush()?;
        }
        let chunk = Chunk { batch: self.transaction.next_record()?, offset: self.waiting.0.len(), length };
        self.waiting.0.extend(bytes);
        self.waiting.1.push((digest, length));
        self.known.insert(digest, chunk);
        Ok(chunk)
    }
}

fn checked_note(chain: &Chain, batch: RecordId) -> Result<Note> {
    chain.read(batch)?;
    Ok(postcard::from_bytes(&chain.record(batch)?.note).map_err(|error| chain.undecodable(batch, error))?)
}

/// Reads chunks, and keeps the last batch.
pub(super) struct Reader<'a>(&'a Chain, Option<(RecordId, Vec<u8>)>);

impl<'a> Reader<'a> {
    pub fn new(chain: &'a Chain) -> Self {
        Self(chain, None)
    }

    pub fn read(&mut self, Chunk { batch, offset, length }: Chunk) -> Result<&[u8]> {
        let chain = self.0;
        let (_, bytes) = match self.1.take().filter(|(held, _)| *held == batch) {
            Some(held) => self.1.insert(held),
            None => {
                let bytes = zstd::bulk::decompress(&chain.read(batch)?, BATCH_BYTES);
                self.1.insert((batch, bytes.map_err(|error| chain.undecodable(batch, error))?))
            }
        };
        let chunk = bytes.get(offset..).and_then(|rest| rest.get(..length));
        Ok(chunk.ok_or_else(|| chain.undecodable(batch, "a chunk is not in it"))?)
    }
}
