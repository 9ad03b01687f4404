//! Reading a stream's frames, all or by time.

use std::collections::VecDeque;

use ripplestream_store::{RecordId, Segment, Stream};
use ripplestream_video::{Picture, SECOND};

use super::KIND;
use super::pictures::{Pictures, Shown};
use super::records::{Entry, SnippetRecord};
use super::timeline::Moment;
use crate::Result;

/// The frames of a stream from one moment, and before another.
#[derive(Clone)]
pub(super) struct Selection {
    pub stream: Stream,
    pub from: Option<Moment>,
    pub to: Option<Moment>,
}

impl Selection {
    pub fn new(stream: Stream, from: Option<&str>, to: Option<&str>) -> Result<Self> {
        stream.require_kind(KIND)?;
        Ok(Self { stream, from: from.map(str::parse).transpose()?, to: to.map(str::parse).transpose()? })
    }

    /// The snippets that may hold selected frames. For seconds, the commits alone tell which.
    fn candidates(&self) -> Vec<RecordId> {
        let second = |bound| if let Some(Moment::Offset(time)) = bound { Some(time / SECOND) } else { None };
        let (from, to) = (second(self.from).unwrap_or(i64::MIN), second(self.to).unwrap_or(i64::MAX));
        let overlaps =
            |segment: &&Segment| segment.seconds.is_none_or(|(first, last)| last >= from && first <= to);
        self.stream.track(0).filter(overlaps).map(|segment| segment.record).collect()
    }

    /// Each snippet that has selected frames, with only those. No picture is read.
    pub fn snippets(&self) -> impl Iterator<Item = Result<(RecordId, SnippetRecord)>> + Send + use<> {
        let selection = self.clone();
        self.candidates().into_iter().filter_map(move |record| selection.read(record).transpose())
    }

    fn read(&self, record: RecordId) -> Result<Option<(RecordId, SnippetRecord)>> {
        let mut snippet = SnippetRecord::read(self.stream.chain(), record)?;
        let first = snippet.first().clone();
        let [from, to] =
            [self.from, self.to].map(|bound| bound.map(|moment| moment.since(&first)).transpose());
        let range = from?.unwrap_or(i64::MIN)..to?.unwrap_or(i64::MAX);
        if !range.contains(&0) {
            snippet.lead = None;
        }
        snippet.frames.retain(|frame| range.contains(&(frame.time - first.time)));
        Ok((!snippet.frames.is_empty()).then_some((record, snippet)))
    }
}

/// A frame as the store gives it back.
#[derive(Clone)]
#[non_exhaustive]
pub struct StoredFrame {
    /// Its place in the stream, from 0.
    pub number: u64,
    /// Nanoseconds since the stream's first frame.
    pub time: i64,
    /// For how many nanoseconds it is shown.
    pub duration: i64,
    /// Its own picture, or its representative's.
    pub picture: Picture,
    /// If it was replaced: the stream that its representative was written to, and its number there.
    pub representative: Option<(String, u64)>,
}

/// The frames of a stream, in order. Only the snippets that they show are decoded.
pub struct Frames {
    snippets: Box<dyn Iterator<Item = Result<(RecordId, SnippetRecord)>> + Send>,
    waiting: VecDeque<Entry>,
    pictures: Pictures,
}

impl Frames {
    /// The frames from one time and before another: each is seconds into the stream, or a date and time.
    pub fn new(stream: Stream, from: Option<&str>, to: Option<&str>) -> Result<Self> {
        Ok(Self::of(&Selection::new(stream, from, to)?))
    }

    pub(super) fn of(selection: &Selection) -> Self {
        let pictures = Pictures::new(selection.stream.clone());
        Self { snippets: Box::new(selection.snippets()), waiting: VecDeque::new(), pictures }
    }

    pub(super) fn next_entry(&mut self) -> Result<Option<(Entry, Shown)>> {
        if self.waiting.is_empty()
            && let Some((_, snippet)) = self.snippets.next().transpose()?
        {
            self.pictures.expect(snippet.frames.iter().map(|frame| frame.place));
            self.waiting = snippet.frames.into();
        }
        let Some(entry) = self.waiting.pop_front() else { return Ok(None) };
        self.pictures.get(entry.place).map(|shown| Some((entry, shown)))
    }
}

impl Iterator for Frames {
    type Item = Result<StoredFrame>;

    fn next(&mut self) -> Option<Self::Item> {
        let stored = |(entry, Shown { picture, label }): (Entry, Shown)| StoredFrame {
            number: entry.number,
            time: entry.time,
            duration: entry.duration,
            picture,
            representative: entry.is_link.then(|| (label.stream.clone(), label.frames[entry.place.picture])),
        };
        self.next_entry().map(|next| next.map(stored)).transpose()
    }
}
