//! The bytes of a video stream's records, which `docs/video-format.md` specifies.
//!
//! Each record is one zstd frame of a table and then a payload. Postcard encodes the tables, so the order and
//! types of their fields are the format.

mod reel;
mod snippet;
mod sound;

use std::io::Read;

pub(super) use reel::{Found, ReelLabel};
use ripplestream_store::{Chain, MAX_RECORD_BYTES, RecordId};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(super) use snippet::{Entry, Place, SnippetRecord};
pub(super) use sound::SoundRef;

use crate::tally::to_bytes;
use crate::{Error, Result};

pub(super) const SNIPPET: u8 = 0;
pub(super) const REEL: u8 = 1;
pub(super) const SOUND: u8 = 2;

/// Names some content. It is the note of a reel or of sound.
pub(super) type Digest = [u8; 16];

pub(super) fn digest(bytes: &[u8]) -> Digest {
    let hash = blake3::hash(bytes);
    std::array::from_fn(|i| hash.as_bytes()[i])
}

/// The records of one role that a snippet needs, each with its digest.
pub(super) fn needed(chain: &Chain, snippet: RecordId, role: u8) -> Result<Vec<(Digest, RecordId)>> {
    let mut needed = Vec::new();
    for &id in &chain.record(snippet)?.needs {
        let record = chain.record(id)?;
        needed.extend(record.note.first_chunk().filter(|_| record.role == role).map(|digest| (*digest, id)));
    }
    Ok(needed)
}

fn pack<'a>(table: &impl Serialize, payload: impl Iterator<Item = &'a [u8]>) -> Result<Vec<u8>> {
    let mut bytes = to_bytes(table);
    payload.for_each(|piece| bytes.extend_from_slice(piece));
    zstd::bulk::compress(&bytes, 3).map_err(|error| Error::Data(error.to_string()))
}

/// Reads a record. `build` gets its table and its payload, and gives nothing if the two do not agree.
fn unpack<T: DeserializeOwned, U>(
    chain: &Chain,
    record: RecordId,
    build: impl FnOnce(T, &mut &[u8]) -> Option<U>,
) -> Result<U> {
    let (packed, mut bytes) = (chain.read(record)?, Vec::new());
    let decoder = zstd::Decoder::with_buffer(&packed[..]);
    let unpacked = decoder.and_then(|decoder| decoder.take(MAX_RECORD_BYTES as u64).read_to_end(&mut bytes));
    unpacked.map_err(|error| chain.undecodable(record, error))?;
    let (table, mut payload) =
        postcard::take_from_bytes(&bytes).map_err(|error| chain.undecodable(record, error))?;
    let built = build(table, &mut payload).filter(|_| payload.is_empty());
    Ok(built.ok_or_else(|| chain.undecodable(record, "its table does not fit its content"))?)
}

/// Each number as the step from the one before, and the first from 0.
pub(super) fn steps(numbers: impl Iterator<Item = i64>) -> Vec<i64> {
    numbers.scan(0, |last, number: i64| Some(number.wrapping_sub(std::mem::replace(last, number)))).collect()
}

pub(super) fn sums(steps: impl IntoIterator<Item = i64>) -> impl Iterator<Item = i64> {
    steps.into_iter().scan(0i64, |sum, step| {
        *sum = sum.wrapping_add(step);
        Some(*sum)
    })
}
