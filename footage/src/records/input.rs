//! An input: which frames one recording gave, and the names and parts of its files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId, Segment, Stream, StreamId, Transaction};
use ripplestream_streams::tally::Tally;
use ripplestream_video::SECOND;
use ripplestream_video::source::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Entry, FILES, INPUT, pack, unpack};
use crate::draft::TOTAL;

/// It needs no other record, so an input can still be named when its content is lost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InputRecord {
    pub kind: InputKind,
    pub span: Span,
    /// What the stream recognises it by.
    pub digest: Option<[u8; 8]>,
    /// If it is what is new of a folder or a file that has grown, the digest of the input that had what came before.
    pub continues: Option<[u8; 8]>,
    /// Its folder, from the one that all inputs of its stream and ingest were in.
    pub folder: Vec<u8>,
    /// The files that are not a frame each: a video, or a folder's times and an image that was cut short.
    pub files: Vec<StoredFile>,
    /// By frame number, the names that a snippet cannot hold because they are not UTF-8.
    pub odd_names: Vec<(u64, Vec<u8>)>,
    /// The length of a video file.
    pub bytes: u64,
    /// When a video file's path or container said that it starts, whatever the user said.
    pub claimed: Option<Timestamp>,
    /// The frames that a video file had given before it grew.
    pub earlier: Option<Span>,
    /// A digest of each image's name and bytes.
    pub images: Vec<[u8; 8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum InputKind {
    Video,
    Images,
    Memory,
}

/// A run of a stream's frames.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Span {
    pub first: u64,
    pub frames: u64,
    /// Of the first frame and of the last.
    pub times: (i64, i64),
    /// Of the first frame.
    pub date: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredFile {
    pub name: Vec<u8>,
    /// Absent if the file was not kept.
    pub content: Option<Content>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Content {
    pub hash: [u8; 32],
    pub parts: Vec<RecordId>,
}

impl InputRecord {
    pub fn new(kind: InputKind, span: Span) -> Self {
        Self {
            kind,
            span,
            digest: None,
            continues: None,
            folder: Vec::new(),
            files: Vec::new(),
            odd_names: Vec::new(),
            bytes: 0,
            claimed: None,
            earlier: None,
            images: Vec::new(),
        }
    }

    /// Appends the input to a stream, and then the segments of its parts.
    pub fn put(&self, parts: &[Segment], stream: StreamId, transaction: &mut Transaction) -> Result<()> {
        let altered = self.files.iter().any(|file| file.content.is_none());
        // The pictures may all be exact though the file is gone, and then 0 is a measurement too.
        let errors = Vec::from_iter(altered.then(|| (TOTAL.into(), 0.0)));
        let note = Tally { items: 1, altered, errors, ..Tally::default() }.to_note();
        let record = transaction.put(INPUT, &pack(self, std::iter::empty())?, &[], &note)?;
        let seconds = Some(self.span.seconds());
        for segment in [&Segment { track: FILES, ..Segment::whole(record, 1) }].into_iter().chain(parts) {
            transaction.append(stream, Segment { seconds, ..*segment })?;
        }
        Ok(())
    }

    /// A stream's inputs, in order.
    pub fn all(stream: &Stream) -> impl Iterator<Item = Result<Self>> {
        let read = |segment: Segment| Self::read(stream.chain(), segment.record);
        stream.track(FILES).filter_map(move |segment| segment.map_err(Into::into).and_then(read).transpose())
    }

    pub fn parts(&self) -> impl Iterator<Item = RecordId> {
        self.files.iter().flat_map(|file| &file.content).flat_map(|content| content.parts.iter().copied())
    }

    /// Its frames, with those that it had given before it grew.
    pub fn whole_span(&self) -> Span {
        let Some(earlier) = self.earlier else { return self.span };
        let last =
            if self.span.frames > 0 { self.span.times.1.max(earlier.times.1) } else { earlier.times.1 };
        Span {
            frames: earlier.frames.saturating_add(self.span.frames),
            times: (earlier.times.0, last),
            ..earlier
        }
    }

    pub fn folder(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.folder))
    }

    /// Gives nothing for a record of another role.
    pub fn read(chain: &Chain, record: RecordId) -> Result<Option<Self>> {
        if chain.record(record)?.role != INPUT {
            return Ok(None);
        }
        unpack(chain, record, |input, _| Some(input)).map(Some)
    }
}

impl Span {
    /// The one frame.
    pub fn of(frame: &Entry) -> Self {
        Self { first: frame.number, frames: 1, times: (frame.time, frame.time), date: frame.date }
    }

    /// The span, made to reach a later frame.
    pub fn until(self, last: &Entry) -> Self {
        let frames = last.number.saturating_sub(self.first).saturating_add(1);
        Self { frames, times: (self.times.0, last.time), ..self }
    }

    pub fn numbers(&self) -> std::ops::Range<u64> {
        self.first..self.first.saturating_add(self.frames)
    }

    pub fn seconds(&self) -> (i64, i64) {
        (self.times.0.div_euclid(SECOND), self.times.1.div_euclid(SECOND))
    }
}
