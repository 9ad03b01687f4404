//! Reading a stream's frames, all or by time.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;

use ripplestream_errors::Result;
use ripplestream_store::{Layer, RecordId, Segment, Stream};
use ripplestream_streams::exact::{Layered, layered};
use ripplestream_video::{Picture, SECOND};

use super::pictures::{Pictures, Shown};
use super::records::{Entry, FILES, InputRecord, SnippetRecord, Span};
use super::timeline::Moment;
use super::{KIND, exact};

/// The frames of a stream from one moment, and before another.
#[derive(Clone)]
pub(super) struct Selection {
    pub stream: Stream,
    pub from: Option<Moment>,
    pub to: Option<Moment>,
    /// Each frame shows its original.
    pub exact: bool,
}

impl Selection {
    pub fn new(stream: Stream, from: Option<&str>, to: Option<&str>) -> Result<Self> {
        stream.require_kind(KIND)?;
        let (from, to) = (from.map(str::parse).transpose()?, to.map(str::parse).transpose()?);
        Ok(Self { stream: stream.with_remnants(), from, to, exact: false })
    }

    /// The snippets that may hold selected frames. For seconds, the commits alone tell which.
    pub fn candidates(&self) -> Result<Vec<Layered>> {
        let second =
            |bound| if let Some(Moment::Offset(time)) = bound { Some(time.div_euclid(SECOND)) } else { None };
        let (from, to) = (second(self.from).unwrap_or(i64::MIN), second(self.to).unwrap_or(i64::MAX));
        let overlaps =
            |segment: &Segment| segment.seconds.is_none_or(|(first, last)| last >= from && first <= to);
        layered(&self.stream.around(from..=to), 0, overlaps)
    }

    /// The candidates in order of time. Of recordings that overlap, the one that starts first comes first, whole.
    fn candidates_by_time(&self) -> Result<Vec<Layered>> {
        let mut candidates = self.candidates()?;
        let first = |layered: &Layered| layered.view.seconds.map(|(first, _)| first);
        if candidates.windows(2).all(|pair| pair[0].view.seconds.map(|(_, last)| last) <= first(&pair[1])) {
            return Ok(candidates);
        }
        // An input's segment comes after its snippets, and has the seconds of all of them.
        let (mut starts, mut input) = (HashMap::new(), None);
        for segment in self.stream.segments().rev().flatten() {
            if segment.track == FILES {
                input = segment.seconds;
            } else if let Some(((from, to), (first, last))) = input.zip(segment.seconds)
                && (from <= first && last <= to)
            {
                starts.insert(segment.record, from);
            }
        }
        candidates.sort_by_key(|layered| starts.get(&layered.view.record).copied().or(first(layered)));
        Ok(candidates)
    }

    /// Each snippet that has selected frames, with only those, in order of time. No picture is read.
    pub fn snippets(&self) -> impl Iterator<Item = Result<(RecordId, SnippetRecord)>> + Send + use<> {
        let selection = self.clone();
        let (candidates, failure) =
            self.candidates_by_time().map_or_else(|error| (Vec::new(), Some(error)), |all| (all, None));
        failure
            .map(Err)
            .into_iter()
            .chain(candidates.into_iter().filter_map(move |it| selection.read(&it).transpose()))
    }

    /// The snippet with only its selected frames, if it has any.
    pub fn read(&self, layered: &Layered) -> Result<Option<(RecordId, SnippetRecord)>> {
        let record = layered.view.record;
        let mut snippet = SnippetRecord::read(self.stream.chain(), record)?;
        let first = snippet.first().clone();
        let range = self.range_after(&Span::of(&first))?;
        if !range.contains(&0) {
            snippet.lead = None;
        }
        let skipped = layered.view.offset;
        snippet.frames.retain(|frame| {
            range.contains(&(frame.time - first.time)) && frame.number - first.number >= skipped
        });
        if self.exact && !snippet.frames.is_empty() && layered.needs_exact(&self.stream)? {
            exact::restore(self.stream.chain(), &mut snippet.frames, &layered.exact)?;
        }
        snippet.leave_out_lost(self.stream.chain())?;
        Ok((!snippet.frames.is_empty()).then_some((record, snippet)))
    }

    /// The selected times, in nanoseconds after the first frame of a span.
    pub fn range_after(&self, span: &Span) -> Result<Range<i64>> {
        let since = |bound: Option<Moment>| bound.map(|it| it.since(span.times.0, span.date)).transpose();
        Ok(since(self.from)?.unwrap_or(i64::MIN)..since(self.to)?.unwrap_or(i64::MAX))
    }
}

/// The records of the exact layer that a time range takes: the originals of its frames, and the rest of each file
/// of which it takes every snippet.
pub(crate) fn exact_records(stream: Stream, from: Option<&str>, to: Option<&str>) -> Result<Vec<RecordId>> {
    let selection = Selection::new(stream, from, to)?;
    let (chain, mut records, mut taken) = (selection.stream.chain(), Vec::new(), Vec::new());
    for layered in selection.candidates()? {
        let Some((record, mut snippet)) = selection.read(&layered)? else { continue };
        let whole = SnippetRecord::read(chain, record)?;
        taken.push(whole.first().number..=whole.last().number);
        if layered.needs_exact(&selection.stream).unwrap_or(false) {
            exact::restore(chain, &mut snippet.frames, &layered.exact)?;
            let reels = layered.exact.iter().map(|segment| segment.record);
            records.extend(reels.filter(|reel| snippet.frames.iter().any(|frame| frame.place.reel == *reel)));
        }
    }
    let is_taken = |number: u64| {
        taken.get(taken.partition_point(|it| *it.end() < number)).is_some_and(|it| it.contains(&number))
    };
    for input in InputRecord::all(&selection.stream) {
        let input = input?;
        let numbers = input.span.numbers();
        if is_taken(numbers.start) && is_taken(numbers.end.saturating_sub(1).max(numbers.start)) {
            records.extend(input.parts());
        }
    }
    let mut exact = BTreeSet::new();
    for id in records {
        for id in [id].into_iter().chain(chain.record(id)?.needs.iter().copied()) {
            exact.extend((chain.record(id)?.layer == Layer::Exact).then_some(id));
        }
    }
    Ok(exact.into_iter().collect())
}

/// A frame as the store gives it back.
#[derive(Clone)]
#[non_exhaustive]
pub struct StoredFrame {
    /// Its place in the stream, from 0, in the order in which frames were written.
    pub number: u64,
    /// Nanoseconds since the first frame that was written to the stream. An earlier one that came late is below 0.
    pub time: i64,
    /// For how many nanoseconds it is shown.
    pub duration: i64,
    /// Its own picture, or its representative's.
    pub picture: Picture,
    /// If it was replaced: the stream that its representative was written to, and its number there.
    pub representative: Option<(String, u64)>,
}

/// The frames of a stream, in order of time. Only the snippets that they show are decoded.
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

    /// As [`new`](Self::new), with each frame's original. It fails where the exact layer for one is not here.
    pub fn exact(stream: Stream, from: Option<&str>, to: Option<&str>) -> Result<Self> {
        Ok(Self::of(&Selection { exact: true, ..Selection::new(stream, from, to)? }))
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
        self.pictures.get_as(entry.place, entry.shape).map(|shown| Some((entry, shown)))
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
