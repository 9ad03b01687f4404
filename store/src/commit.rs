//! Commit files: what one commit changes, and its bytes.

use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::At;
use crate::pack::Pack;
use crate::{Error, FORMAT_VERSION, Input, Problem, RecordId, Result, Segment, StreamId};

const MAGIC: &[u8; 4] = b"RPLC";
const MAX_BODY_BYTES: usize = 1 << 30;

/// The checksum that ends a commit file, by which the next commit names it.
pub(crate) type Digest = [u8; 16];

/// Postcard encodes this, so the order and types of the fields are the format.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Commit {
    pub number: u64,
    /// The previous commit's digest. In the first commit it is random: the writer's identity.
    pub parent: Digest,
    pub unix_seconds: u64,
    /// The name and kind of each new stream.
    pub streams: Vec<(String, String)>,
    pub packs: Vec<(Pack, Vec<RecordEntry>)>,
    segments: Vec<SegmentEntry>,
    /// Each input, after the step from the previous one's stream number.
    inputs: Vec<(i64, Input)>,
    pub removed_streams: Vec<usize>,
    pub dropped_packs: Vec<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RecordEntry {
    pub role: u8,
    pub length: u64,
    pub needs: Vec<RecordId>,
    pub note: Vec<u8>,
}

/// A segment as steps from the one before, so that those of a wide commit look alike and compress away.
#[derive(Debug, Serialize, Deserialize)]
struct SegmentEntry {
    stream_step: i64,
    track: u8,
    record_step: i64,
    /// From the end of the previous segment if that is in the same record, and otherwise from 0.
    offset_step: i64,
    items: u64,
    second_steps: Option<(i64, i64)>,
}

/// Where the previous segment left off.
#[derive(Default)]
struct Cursor {
    stream: i64,
    record: i64,
    offset: i64,
    seconds: (i64, i64),
}

/// Moves `last` to `value`, and returns the step.
fn step_to(last: &mut i64, value: i64) -> i64 {
    value.wrapping_sub(std::mem::replace(last, value))
}

/// Moves `last` by `step`, and returns where that leads.
fn step_by(last: &mut i64, step: i64) -> i64 {
    *last = last.wrapping_add(step);
    *last
}

impl Cursor {
    fn offset(&mut self, record_step: i64) -> &mut i64 {
        if record_step != 0 {
            self.offset = 0;
        }
        &mut self.offset
    }

    fn pack(&mut self, stream: StreamId, segment: &Segment) -> SegmentEntry {
        let record_step = step_to(&mut self.record, segment.record.0 as i64);
        let offset_step = step_to(self.offset(record_step), segment.offset as i64);
        step_by(&mut self.offset, segment.items as i64);
        let (first, last) = &mut self.seconds;
        SegmentEntry {
            stream_step: step_to(&mut self.stream, stream.0 as i64),
            track: segment.track,
            record_step,
            offset_step,
            items: segment.items,
            second_steps: segment.seconds.map(|(from, to)| (step_to(first, from), step_to(last, to))),
        }
    }

    fn unpack(&mut self, entry: &SegmentEntry) -> (StreamId, Segment) {
        let offset = step_by(self.offset(entry.record_step), entry.offset_step) as u64;
        step_by(&mut self.offset, entry.items as i64);
        let (first, last) = &mut self.seconds;
        let segment = Segment {
            track: entry.track,
            record: RecordId(step_by(&mut self.record, entry.record_step) as u64),
            offset,
            items: entry.items,
            seconds: entry.second_steps.map(|(from, to)| (step_by(first, from), step_by(last, to))),
        };
        (StreamId(step_by(&mut self.stream, entry.stream_step) as usize), segment)
    }
}

impl Commit {
    pub fn set_segments(&mut self, segments: &[(StreamId, Segment)]) {
        let mut cursor = Cursor::default();
        self.segments = segments.iter().map(|(stream, segment)| cursor.pack(*stream, segment)).collect();
    }

    pub fn segments(&self) -> impl Iterator<Item = (StreamId, Segment)> {
        let mut cursor = Cursor::default();
        self.segments.iter().map(move |entry| cursor.unpack(entry))
    }

    pub fn set_inputs(&mut self, inputs: &[(StreamId, Input)]) {
        let mut last = 0;
        self.inputs =
            inputs.iter().map(|(stream, input)| (step_to(&mut last, stream.0 as i64), *input)).collect();
    }

    pub fn inputs(&self) -> impl Iterator<Item = (StreamId, Input)> {
        let mut last = 0;
        self.inputs.iter().map(move |(step, input)| (StreamId(step_by(&mut last, *step) as usize), *input))
    }

    /// The bytes of the file at `path`, and their digest.
    pub fn encode(&self, path: &Path) -> Result<(Vec<u8>, Digest)> {
        let body = postcard::to_stdvec(self).map_err(io::Error::other).at(path)?;
        if body.len() > MAX_BODY_BYTES {
            return Err(Error::Invalid("a commit's list of changes may take at most 1 GiB"));
        }
        let mut bytes = [&MAGIC[..], &[FORMAT_VERSION], &zstd::bulk::compress(&body, 12).at(path)?].concat();
        let digest = digest(&bytes);
        bytes.extend(digest);
        Ok((bytes, digest))
    }

    pub fn decode(path: &Path, bytes: &[u8]) -> Result<(Self, Digest)> {
        let damaged = |fault: &str| Error::Damaged(Problem::new(path, fault));
        let checked = bytes.split_last_chunk().filter(|(content, stored)| digest(content) == **stored);
        let (content, digest) = checked.ok_or_else(|| damaged("is damaged or cut short"))?;
        let compressed = match content.strip_prefix(MAGIC) {
            Some([FORMAT_VERSION, compressed @ ..]) => compressed,
            Some(&[version, ..]) if version > FORMAT_VERSION => {
                return Err(Error::NewerFormat { path: path.into(), version });
            }
            _ => return Err(damaged("is not a commit")),
        };
        let mut body = Vec::new();
        let decoder = zstd::Decoder::with_buffer(compressed).at(path)?;
        let commit = decoder.take(MAX_BODY_BYTES as u64).read_to_end(&mut body).ok();
        let commit = commit.and_then(|_| postcard::from_bytes(&body).ok());
        Ok((commit.ok_or_else(|| damaged("is not a valid commit"))?, *digest))
    }
}

fn digest(content: &[u8]) -> Digest {
    let hash = blake3::hash(content);
    std::array::from_fn(|i| hash.as_bytes()[i])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused_by_name() {
        let mut bytes = b"RPLC\x09anything".to_vec();
        bytes.extend(digest(&bytes));
        let message = Commit::decode(Path::new("1.commit"), &bytes).unwrap_err().to_string();
        assert!(message.contains("is in format 9"), "{message}");
    }
}
