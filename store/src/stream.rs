use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use crate::error::repeatable;
use crate::files::index::StreamState;
use crate::folds::Span;
use crate::holes::Remnants;
use crate::{CORRECTIONS, Chain, Error, Input, RecordId, Result, Segment, StreamId};

const ALL_COMMITS: RangeInclusive<u64> = 1..=u64::MAX;

/// Fails unless a stream can have this name.
pub fn check_stream(name: &str) -> Result<()> {
    match (1..=1024).contains(&name.len()) && !name.contains(char::is_control) {
        true => Ok(()),
        false => Err(Error::StreamName(repeatable(name))),
    }
}

/// A stream as it was when it was looked up. Later commits do not show in it.
#[derive(Clone, Debug)]
pub struct Stream {
    chain: Arc<Chain>,
    id: StreamId,
    /// The commits that it shows, and how many items it leaves out of the first.
    commits: RangeInclusive<u64>,
    skipped: u64,
    /// How many of its segments in the last of those commits it has.
    taken: usize,
    seconds: Option<(i64, i64)>,
    remnants: Remnants,
    /// For a follower, the last commit whose corrections it has been told of.
    told: u64,
}

impl Stream {
    pub(crate) fn new(chain: &Arc<Chain>, id: StreamId) -> Self {
        Self {
            chain: chain.clone(),
            id,
            commits: ALL_COMMITS,
            skipped: 0,
            taken: usize::MAX,
            seconds: None,
            remnants: Remnants::Hidden,
            told: u64::MAX,
        }
    }

    pub(crate) fn find(chain: &Arc<Chain>, name: &str) -> Option<Self> {
        chain.index.names.get(name).or_else(|| chain.archived.ids.get(name)).map(|&id| Self::new(chain, id))
    }

    pub(crate) fn all(chain: &Arc<Chain>) -> impl Iterator<Item = Self> {
        let mut all: Vec<_> = chain.index.names.iter().chain(&chain.archived.ids).collect();
        all.sort();
        all.into_iter().map(|(_, &id)| Self::new(chain, id))
    }

    /// The stream's number in its chain.
    pub fn id(&self) -> StreamId {
        self.id
    }

    /// The name, without the writer's.
    pub fn name(&self) -> &str {
        self.chain.archived.names.get(&self.id).unwrap_or(&self.state().name)
    }

    /// Whether its writer has removed it, so that it is only this copy's archive.
    pub fn is_archived(&self) -> bool {
        self.chain.index.is_retired(self.id)
    }

    /// The name that its writer gave it, which a later stream may have taken.
    pub(crate) fn written_name(&self) -> &str {
        &self.state().name
    }

    /// The retired streams here that had its name before it, oldest first.
    pub(crate) fn predecessors(&self) -> impl Iterator<Item = Self> {
        let earlier = self.chain.index.retired().filter(|id| *id < self.id && self.chain.has_stream(*id));
        earlier.map(|id| Self::new(&self.chain, id)).filter(|earlier| earlier.written_name() == self.name())
    }

    /// `WRITER/STREAM`, which is never ambiguous.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.chain.writer, self.name())
    }

    /// What the stream holds, such as `series`. It tells a reader how to decode the records.
    pub fn kind(&self) -> &str {
        &self.state().kind
    }

    /// Fails, with a message for the user, if the stream holds something else.
    pub fn require_kind(&self, wanted: &str) -> Result<()> {
        if self.kind() == wanted {
            return Ok(());
        }
        Err(Error::WrongKind { name: self.name().into(), actual: self.kind().into(), wanted: wanted.into() })
    }

    /// The number of rows, frames or other items that have ever been appended: the offset of the next.
    pub fn items(&self) -> u64 {
        self.state().track(0).items
    }

    /// The number of items that have ever been appended to a track.
    pub fn items_on(&self, track: u8) -> u64 {
        self.state().track(track).items
    }

    /// Whether anything has ever been appended to a track.
    pub fn has_track(&self, track: u8) -> bool {
        self.state().track(track).commits.is_some()
    }

    /// The least and greatest time that a track has ever had.
    pub fn seconds(&self, track: u8) -> Option<(i64, i64)> {
        self.state().track(track).seconds
    }

    /// The record that was last [pinned](crate::Transaction::pin) to a track, unless this copy has lost it.
    pub fn pinned(&self, track: u8) -> Option<RecordId> {
        let is_here = |id: &RecordId| self.chain.has_items(self.id, *id).unwrap_or(true);
        self.state().track(track).pinned.filter(is_here)
    }

    /// The segments of every track, in the order they were appended. Commits are read as they are reached.
    /// Segments that this copy has [lost](Chain::losses) are left out.
    pub fn segments(&self) -> impl DoubleEndedIterator<Item = Result<Segment>> + Send + use<> {
        let spans = self.state().tracks.iter().filter_map(|track| track.commits);
        self.segments_in(spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))))
    }

    /// The segments of one track, in order.
    pub fn track(&self, track: u8) -> impl DoubleEndedIterator<Item = Result<Segment>> + Send + use<> {
        let segments = self.segments_in(self.state().track(track).commits);
        segments.filter(move |segment| segment.as_ref().map_or(true, |segment| segment.track == track))
    }

    /// The [`CORRECTIONS`] that may concern its items, in order. For a part of a stream, they include later ones.
    pub fn corrections(&self) -> impl Iterator<Item = Result<Segment>> + use<> {
        self.corrections_from(*self.commits.start())
    }

    /// The corrections that a [`Follower`](crate::Follower) has not been told of before it got this part.
    pub fn new_corrections(&self) -> impl Iterator<Item = Result<Segment>> + use<> {
        self.corrections_from(self.told.saturating_add(1))
    }

    fn corrections_from(&self, commit: u64) -> impl Iterator<Item = Result<Segment>> + use<> {
        Self { commits: commit..=u64::MAX, ..self.whole() }.track(CORRECTIONS)
    }

    /// The stream that this is a part of.
    #[must_use]
    pub fn whole(&self) -> Self {
        Self::new(&self.chain, self.id)
    }

    /// What one commit appended to it.
    #[must_use]
    pub fn in_commit(&self, commit: u64) -> Self {
        Self { commits: commit..=commit, ..self.whole() }
    }

    /// The same part, for a follower that knows the corrections up to a commit.
    pub(crate) fn told_up_to(self, told: u64) -> Self {
        Self { told, ..self }
    }

    /// The commit that appended an item or the first of its fold, or 0 if that is not here.
    pub(crate) fn commit_of(&self, offset: u64) -> u64 {
        self.since(Some(offset)).map_or(0, |(_, part)| *part.commits.start())
    }

    /// Whether commits that this copy lacks may have had items of it in these seconds. It errs toward yes.
    pub fn may_lack(&self, (from, to): (i64, i64)) -> bool {
        let track = self.state().track(0);
        let (Some((first, last)), Some((least, greatest))) = (track.commits, track.seconds) else {
            return false;
        };
        let (seconds, times) = ((from.max(least), to.min(greatest)), self.chain.index.times.get(self.kind()));
        let absent = std::iter::once(1..self.chain.runs.floor()).chain(self.chain.gaps());
        let mut own = absent.flat_map(|commits| commits.start.max(first)..commits.end.min(last + 1));
        seconds.0 <= seconds.1
            && own.any(|commit| times.is_none_or(|times| times.may_overlap(commit..=commit, seconds)))
    }

    /// What has been written to the stream and can be recognised by its digest, in order.
    pub fn inputs(&self) -> &[Input] {
        &self.state().inputs
    }

    /// Whether it has had more inputs than those, and has [forgotten](crate::Store::forget_inputs) them.
    pub fn has_forgotten_inputs(&self) -> bool {
        self.chain.index.is_forgetful(self.id)
    }

    /// The chain that holds the stream's records.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// The stream without commits that are known to have none of its items in these seconds. It saves
    /// reading them, and leaves the choice among the other segments to the caller.
    pub fn around(&self, seconds: RangeInclusive<i64>) -> Self {
        Self { seconds: Some(seconds.into_inner()), ..self.clone() }
    }

    /// The stream with the segments that need a [lost](Chain::is_lost) record, for a reader that can give the rest
    /// of what they hold. A part that [`since`](Self::since) gave stays as it is, so that it fits its offsets.
    #[must_use]
    pub fn with_remnants(self) -> Self {
        if self.commits == ALL_COMMITS { Self { remnants: Remnants::Shown, ..self } } else { self }
    }

    /// The items from an offset on, or from the first that is here, with their offsets. They end at any that
    /// this copy lacks. It reads only the commits from there on.
    pub fn since(&self, offset: Option<u64>) -> Result<(Range<u64>, Self)> {
        let (mut offsets, mut part) = self.run_since(offset)?;
        if self.chain.may_have_holes(self.id) {
            part.stop_at_holes(&mut offsets)?;
        }
        match offset {
            Some(offset) if offset < offsets.start => {
                Err(Error::PrunedOffset { name: self.name().into(), offset, next: offsets.start })
            }
            _ => Ok((offsets, part)),
        }
    }

    /// The offset at which the first run of its commits starts here, unless that cannot be told.
    pub(crate) fn first_offset(&self) -> Result<Option<u64>> {
        let (first, last) = self.state().track(0).commits.unwrap_or((1, 0));
        for gap in self.chain.runs.gaps() {
            let has_items = self.chain.runs.within(first..=last.min(gap.start - 1)).next().is_some();
            if has_items && self.items_before(gap.start)?.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(self.run_since(None)?.0.start))
    }

    /// As [`since`](Self::since), for the first run of commits that reaches an offset or lies past it.
    fn run_since(&self, offset: Option<u64>) -> Result<(Range<u64>, Self)> {
        let (first, last) = self.reach(self.state().track(0).commits).into_inner();
        let (wanted, mut later) = (offset.unwrap_or(0), None);
        for run in self.chain.runs.0.iter().rev() {
            let is_last = later.is_none();
            let Some(end) = (if is_last { Some(self.items()) } else { self.items_before(run.end)? }) else {
                continue;
            };
            if !is_last && end <= wanted {
                break;
            }
            let (mut start, mut commit) = (end, run.end.min(last + 1));
            let mut spans = self.chain.spans(first.max(run.start)..=commit - 1);
            while start > wanted
                && let Some(span) = spans.next_back()
            {
                commit = span.first();
                start = start.saturating_sub(self.items_in(&span)?);
            }
            let part =
                Self { commits: commit..=run.end - 1, skipped: wanted.saturating_sub(start), ..self.clone() };
            if start <= wanted {
                return Ok((wanted..end.max(wanted), part));
            } else if start < end || is_last {
                later = Some((start..end, part));
            }
        }
        Ok(later.unwrap_or((0..0, self.clone())))
    }

    /// Moves the start of some `offsets` past the items that are lost there, and their end to the next that is.
    fn stop_at_holes(&mut self, offsets: &mut Range<u64>) -> Result<()> {
        let mut next = offsets.start.saturating_sub(self.skipped);
        let last = *self.reach(self.state().track(0).commits).end();
        for span in self.chain.spans(*self.commits.start()..=last.min(*self.commits.end())) {
            let segments = self.chain.segments_over(&span, self.id)?;
            let shown = self.chain.which_show(self.id, &segments, self.remnants)?;
            for (place, segment) in segments.iter().enumerate().filter(|(_, segment)| segment.track == 0) {
                let items = next..next + segment.items;
                next = items.end;
                if shown[place] || items.is_empty() || items.end <= offsets.start {
                    continue;
                } else if items.start <= offsets.start {
                    offsets.start = items.end.min(offsets.end);
                    continue;
                }
                offsets.end = items.start;
                self.commits = *self.commits.start()..=span.last();
                self.taken = place;
                return Ok(());
            }
        }
        Ok(())
    }

    /// How many items had been appended before a commit, if that can still be told.
    fn items_before(&self, commit: u64) -> Result<Option<u64>> {
        if let Some(items) = self.indexed_before(commit)? {
            return Ok(Some(items));
        }
        // Between two gaps no index may tell, but the commits do if the gaps count for no items.
        for gap in self.chain.runs.gaps().filter(|gap| gap.end <= commit) {
            let Some(earlier) = self.indexed_before(gap.start)? else { continue };
            let sum =
                |commits| self.chain.spans(commits).map(|span| self.items_in(&span)).sum::<Result<u64>>();
            let before = earlier + sum(gap.end..=commit - 1)?;
            if before + sum(commit..=u64::MAX)? == self.items() {
                return Ok(Some(before));
            }
        }
        Ok(None)
    }

    fn indexed_before(&self, commit: u64) -> Result<Option<u64>> {
        let state = crate::load::state_at(&self.chain.shelf, commit - 1)?;
        Ok(state.map(|state| state.stream(self.id).track(0).items))
    }

    fn items_in(&self, span: &Span) -> Result<u64> {
        Ok(items_of(&self.chain.segments_over(span, self.id)?))
    }

    /// The commits from a first to a last. It takes in whole folds, since a part of one costs more to read.
    fn reach(&self, ends: Option<(u64, u64)>) -> RangeInclusive<u64> {
        match ends {
            Some((first, last)) => self.chain.shelf.listing().widened(first..=last),
            None => RangeInclusive::new(1, 0),
        }
    }

    /// The same part, with no commits but these.
    pub(crate) fn within(&self, commits: RangeInclusive<u64>) -> Self {
        let (first, last) = commits.into_inner();
        Self { commits: first.max(*self.commits.start())..=last.min(*self.commits.end()), ..self.clone() }
    }

    /// The spans that may have segments of a track.
    pub(crate) fn spans_with(&self, track: u8) -> impl DoubleEndedIterator<Item = Span> + use<> {
        self.spans_in(self.state().track(track).commits)
    }

    fn spans_in(&self, ends: Option<(u64, u64)>) -> impl DoubleEndedIterator<Item = Span> + use<> {
        let spans = self.chain.spans(self.within(self.reach(ends)).commits);
        let times = self.seconds.and_then(|_| self.chain.index.times.get(self.kind()).cloned());
        let wanted = times.zip(self.seconds);
        spans.filter(move |span| {
            wanted.as_ref().is_none_or(|(times, seconds)| times.may_overlap(span.commits.clone(), *seconds))
        })
    }

    fn segments_in(
        &self,
        ends: Option<(u64, u64)>,
    ) -> impl DoubleEndedIterator<Item = Result<Segment>> + use<> {
        let stream = self.clone();
        self.spans_in(ends).flat_map(move |span| match stream.segments_of(&span) {
            Ok(segments) => segments.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    pub(crate) fn segments_of(&self, span: &Span) -> Result<Vec<Segment>> {
        let mut all = self.chain.segments_over(span, self.id)?;
        let mut skipped = if span.first() == *self.commits.start() { self.skipped } else { 0 };
        // A prune has cut the fold in which they were counted.
        if skipped > items_of(&all) {
            return Err(Error::Folded { folder: self.chain.shelf.folder.path(""), commit: span.first() });
        }
        all.truncate(if span.last() == *self.commits.end() { self.taken } else { usize::MAX });
        let may_have_holes = !all.is_empty() && self.chain.may_have_holes(self.id);
        let shown =
            may_have_holes.then(|| self.chain.which_show(self.id, &all, self.remnants)).transpose()?;
        let trim = |(place, segment): (usize, Segment)| {
            let cut = if segment.track == 0 { skipped.min(segment.items) } else { 0 };
            skipped -= cut;
            let rest = Segment { offset: segment.offset + cut, items: segment.items - cut, ..segment };
            let shows = shown.as_ref().is_none_or(|shown| shown[place]);
            (shows && (cut == 0 || rest.items > 0)).then_some(rest)
        };
        Ok(all.into_iter().enumerate().filter_map(trim).collect())
    }

    fn state(&self) -> &StreamState {
        self.chain.index.stream(self.id)
    }
}

fn items_of(segments: &[Segment]) -> u64 {
    segments.iter().filter(|segment| segment.track == 0).map(|segment| segment.items).sum()
}
