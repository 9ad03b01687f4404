//! The bytes of a video stream's records, which `docs/formats/video.md` specifies.
//!
//! Each record is one zstd frame of a table and then a payload. Postcard encodes the tables, so the order and
//! types of their fields are the format.

mod input;
mod part;
mod reel;
mod snippet;
mod sound;

use std::collections::HashSet;
use std::io::Read;

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Chain, MAX_RECORD_BYTES, RecordId, Stream};
use ripplestream_streams::tally::to_bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) use input::{Content, InputKind, InputRecord, Span, StoredFile};
pub(super) use part::{PART_BYTES, Part};
pub(super) use reel::{Found, ReelLabel};
pub(super) use snippet::{Entry, Place, SnippetRecord};
pub(super) use sound::SoundRef;

pub(super) const SNIPPET: u8 = 0;
pub(super) const REEL: u8 = 1;
pub(super) const SOUND: u8 = 2;
pub(super) const INPUT: u8 = 3;
pub(super) const PART: u8 = 4;

/// The track of inputs, and of the parts of their files that are in the view.
pub(super) const FILES: u8 = 1;

/// Names some content. It is the note of a reel or of sound.
pub(super) type Digest = [u8; 16];

pub(super) fn digest(bytes: &[u8]) -> Digest {
    let hash = blake3::hash(bytes);
    std::array::from_fn(|i| hash.as_bytes()[i])
}

/// The reels that a stream shows, each with its digest, in the order in which it first does. Those that the commits
/// can no longer tell of are left out.
pub(super) fn reels_of(stream: &Stream) -> Vec<(Digest, RecordId)> {
    let (chain, mut seen) = (stream.chain(), HashSet::new());
    let snippets = stream.track(0).flatten().flat_map(|segment| chain.record(segment.record));
    let needs = snippets.flat_map(|snippet| snippet.needs.clone()).filter(|id| seen.insert(*id));
    let reel = |id| {
        let record = chain.record(id).ok().filter(|record| record.role == REEL)?;
        Some((*record.note.first_chunk()?, id))
    };
    needs.filter_map(reel).collect()
}

/// The packets of a reel or of sound, end to end.
pub(super) fn payload(chain: &Chain, record: RecordId) -> Result<Vec<u8>> {
    let take = |payload: &mut &[u8]| Some(std::mem::take(payload).to_vec());
    match chain.record(record)?.role {
        SOUND => unpack(chain, record, |_: sound::Table, payload| take(payload)),
        _ => unpack(chain, record, |_: reel::Table, payload| take(payload)),
    }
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
