//! Bytes as chunks that are cut by their content, so that a change costs only the chunks that it touches.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read};

use fastcdc::v2020::StreamCDC;
use ripplestream_store::{Chain, RecordId, Stream, Transaction};

use crate::{Observer, Result};

const CHUNK: u8 = 1;
/// The least, usual and greatest size. A log's last chunk is stored again each time that it grows.
const SIZES: (usize, usize, usize) = (8 << 10, 32 << 10, 128 << 10);
const LEVEL: i32 = 12;
/// The chunks of this many earlier snapshots are recognised.
const RECALLED: usize = 16;

/// Stores the chunks of one snapshot.
pub(super) struct Chunker<'a, 't> {
    pub transaction: &'a mut Transaction<'t>,
    observer: &'a dyn Observer,
    compressor: zstd::bulk::Compressor<'static>,
    /// By the digest of their bytes, which is their note.
    known: HashMap<Vec<u8>, RecordId>,
}

/// Some bytes that have been stored.
pub(super) struct Chunked {
    pub chunks: Vec<RecordId>,
    pub length: u64,
    pub hash: blake3::Hash,
}

impl<'a, 't> Chunker<'a, 't> {
    pub fn new(transaction: &'a mut Transaction<'t>, name: &str, observer: &'a dyn Observer) -> Result<Self> {
        let (mut records, mut known) = (BTreeSet::new(), HashMap::new());
        for segment in
            transaction.stream(name).iter().flat_map(|stream: &Stream| stream.track(0).rev().take(RECALLED))
        {
            records.extend(&transaction.chain().record(segment?.record)?.needs);
        }
        for id in records {
            known.insert(transaction.chain().record(id)?.note.clone(), id);
        }
        let compressor = zstd::bulk::Compressor::new(LEVEL).expect("the level is valid");
        Ok(Self { transaction, observer, compressor, known })
    }

    /// The inner result is that of reading.
    pub fn add(&mut self, bytes: impl Read) -> Result<io::Result<Chunked>> {
        let (mut chunks, mut hasher) = (Vec::new(), blake3::Hasher::new());
        for chunk in StreamCDC::new(bytes, SIZES.0, SIZES.1, SIZES.2) {
            let chunk = match chunk {
                Ok(chunk) => chunk.data,
                Err(error) => return Ok(Err(error.into())),
            };
            let digest = blake3::hash(&chunk).as_bytes()[..16].to_vec();
            hasher.update(&chunk);
            chunks.push(match self.known.get(&digest) {
                Some(&record) => record,
                None => {
                    let packed = self.compressor.compress(&chunk).expect("any bytes can be compressed");
                    let record = self.transaction.put(CHUNK, &packed, &[], &digest)?;
                    *self.known.entry(digest).or_insert(record)
                }
            });
            self.observer.step(chunk.len() as u64)?;
        }
        Ok(Ok(Chunked { chunks, length: hasher.count(), hash: hasher.finalize() }))
    }
}

pub(super) fn read(chain: &Chain, chunk: RecordId) -> Result<Vec<u8>> {
    Ok(zstd::bulk::decompress(&chain.read(chunk)?, SIZES.2)
        .map_err(|error| chain.undecodable(chunk, error))?)
}
