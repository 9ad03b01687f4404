//! What one copy shows of its chain, where it has lost records, or keeps a stream that the writer has removed.
//!
//! A segment that cannot be read for either reason is left out, as if it had been pruned. One whose own record is
//! sound, and which needs one that is lost, is a *remnant*: a reader that can do without the lost parts may ask for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::error::if_readable;
use crate::files::Mark;
use crate::{CORRECTIONS, Chain, Commit, Layer, RecordId, Result, Segment, StreamId};

/// Starts the name of an empty file that says that this copy is not to keep a retired stream. It is hidden, so
/// that it reaches no replica.
const REMOVED: &str = ".removed~";
const TRIED_SEGMENTS: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remnants {
    Hidden,
    Shown,
}

/// The streams that the writer has removed and a copy keeps.
#[derive(Debug, Default)]
pub(crate) struct Archive {
    pub ids: BTreeMap<String, StreamId>,
    pub names: BTreeMap<StreamId, String>,
}

impl Chain {
    /// Whether this copy shows a stream that a commit names.
    pub fn has_stream(&self, stream: StreamId) -> bool {
        self.index.is_live(stream) || self.archived.names.contains_key(&stream)
    }

    /// Whether a record may hold items that have been removed, deleted or replaced. A writer builds on no such
    /// record, since any copy may purge it. If the record's commit has been pruned or folded, or is of format 1, any
    /// stream counts. Nor does a writer build on a fold's own records.
    pub fn may_hold_removed(&self, id: RecordId) -> Result<bool> {
        let has_lost_items = |stream| !self.index.is_live(stream) || self.is_corrected_since(stream, id);
        if id.is_folded() {
            return Ok(true);
        } else if !(0..self.index.added_streams()).map(StreamId).any(has_lost_items) {
            return Ok(false);
        } else if !self.shows_original(id.commit()) {
            return Ok(true);
        }
        let commit = self.commit(id.commit())?;
        Ok(commit.is_format_1 || commit.streams_in(id).any(has_lost_items))
    }

    /// Whether a stream has a correction that is late enough to concern a record.
    pub(crate) fn is_corrected_since(&self, stream: StreamId, id: RecordId) -> bool {
        let commits = self.index.stream(stream).track(CORRECTIONS).commits;
        commits.is_some_and(|(_, last)| last >= id.commit())
    }

    /// Whether upkeep must leave a stream's records alone.
    pub(crate) fn keeps(&self, stream: StreamId) -> bool {
        let is_unwanted = || self.shelf.listing().hidden.contains(&format!("{REMOVED}{}", stream.0));
        self.index.exists(stream) && !(self.index.is_retired(stream) && is_unwanted())
    }

    /// The streams that it does not keep, in order.
    pub(crate) fn unkept(&self) -> BTreeSet<StreamId> {
        let listing = self.shelf.listing();
        let given_up = listing.hidden.iter().filter_map(|file| file.strip_prefix(REMOVED)?.parse().ok());
        given_up.map(StreamId).filter(|id| self.index.is_retired(*id)).chain(self.index.removed()).collect()
    }

    /// Has this copy give a stream up, as soon as that is retired.
    pub(crate) fn give_up(&self, stream: StreamId) -> Result<()> {
        self.put_hidden(format!("{REMOVED}{}", stream.0))
    }

    /// The retired streams that this copy has, by name. One whose name has been taken again gets its number too.
    pub(crate) fn find_archived(&self) -> Result<Arc<Archive>> {
        let mut archived = Archive::default();
        let retired: Vec<StreamId> = self.index.retired().collect();
        for stream in retired.into_iter().rev() {
            // If that cannot be told, a reader of the stream finds out why.
            if !self.keeps(stream) || if_readable(self.has_received(stream))? == Some(false) {
                continue;
            }
            let mut name = self.index.stream(stream).name.clone();
            while self.index.names.contains_key(&name) || archived.ids.contains_key(&name) {
                name = format!("{name}~{}", stream.0);
            }
            archived.names.insert(stream, name.clone());
            archived.ids.insert(name, stream);
        }
        Ok(Arc::new(archived))
    }

    /// Whether any of a retired stream came here before it was purged, and has not been pruned. Its first segment
    /// tells, unless that has been lost, so a few later ones are tried too.
    fn has_received(&self, stream: StreamId) -> Result<bool> {
        let (first, last) = self.index.stream(stream).track(0).commits.unwrap_or((1, 0));
        if last < self.runs.floor() {
            return Ok(false);
        }
        let mut next = first;
        for span in self.spans(self.shelf.listing().widened(first..=last)) {
            // Nothing has ever been taken out of such a commit.
            let is_untouched =
                || span.fold.is_none() && !self.shelf.listing().excuses(first) && !self.doubts(first);
            if span.first() == first && is_untouched() {
                return Ok(true);
            } else if span.last() >= next
                && let Some(segment) = self.segments_over(&span, stream)?.first()
            {
                if self.has_items(stream, segment.record)? {
                    return Ok(true);
                }
                next = span.last() + (last - first) / TRIED_SEGMENTS;
            }
        }
        Ok(false)
    }

    /// Whether a commit's files are known to be damaged or missing.
    pub(crate) fn doubts(&self, commit: u64) -> bool {
        self.doubted.contains(&commit) || self.shelf.listing().is_marked(Mark::Lost, commit)
    }

    /// Whether a repair has found a record damaged or missing in every copy at hand.
    pub fn is_lost(&self, record: RecordId) -> Result<bool> {
        Ok(self.doubts(record.commit()) && !self.shelf.can_read(record)?)
    }

    pub(crate) fn may_have_holes(&self, stream: StreamId) -> bool {
        self.has_losses() || self.index.is_retired(stream)
    }

    fn has_losses(&self) -> bool {
        !self.doubted.is_empty() || self.shelf.listing().has_marks(Mark::Lost)
    }

    /// Whether this copy shows each of a stream's segments in one commit. Those of the exact layer go with the
    /// segment that they restore.
    pub(crate) fn which_show(
        &self,
        stream: StreamId,
        segments: &[Segment],
        remnants: Remnants,
    ) -> Result<Vec<bool>> {
        let (mut shown, mut last_shows) = (Vec::new(), true);
        for segment in segments {
            let record = if_readable(self.record(segment.record))?;
            if record.is_none_or(|record| record.layer == Layer::View) {
                last_shows = self.shows(stream, segment.record, remnants)?;
            }
            shown.push(last_shows);
        }
        Ok(shown)
    }

    /// A commit without the segments that this copy does not show.
    pub(crate) fn without_holes(&self, commit: Arc<Commit>) -> Result<Arc<Commit>> {
        if !self.has_losses() && self.archived.ids.is_empty() {
            return Ok(commit);
        }
        let mut segments = Vec::new();
        for run in commit.segments.chunk_by(|a, b| a.0 == b.0) {
            let stream = run[0].0;
            if !self.has_stream(stream) || !self.may_have_holes(stream) {
                segments.extend_from_slice(run);
                continue;
            }
            let own: Vec<Segment> = run.iter().map(|(_, segment)| *segment).collect();
            let shown =
                run.iter().zip(self.which_show(stream, &own, Remnants::Hidden)?).filter(|(_, shows)| *shows);
            segments.extend(shown.map(|(entry, _)| *entry));
        }
        let has_holes = segments.len() < commit.segments.len();
        Ok(if has_holes {
            Arc::new(Commit { segments, has_holes, ..Commit::clone(&commit) })
        } else {
            commit
        })
    }

    /// Whether a record and all that it needs are here for a stream. Damage that no repair has looked at is left
    /// for the reader to report.
    fn shows(&self, stream: StreamId, id: RecordId, remnants: Remnants) -> Result<bool> {
        if !self.has_items(stream, id)? {
            return Ok(false);
        }
        // A repair may have taken a redacted record for a lost one. It gave a file to each that can be read with that.
        let mut has_stand_in = false;
        for &need in self.record(id)?.needs.iter().chain([&id]) {
            if remnants == Remnants::Shown && self.is_lost(need)? {
                continue;
            } else if !self.has_items(stream, need)? {
                return Ok(false);
            }
            has_stand_in |= self.doubts(need.commit()) && self.shelf.stands_in(need)?;
        }
        Ok(!has_stand_in
            || self.shelf.own_file(id)?.is_some_and(|file| !file.is_bare() && !file.is_purged_of(stream)))
    }

    /// Whether a record has not been lost, nor purged of a stream.
    pub(crate) fn has_items(&self, stream: StreamId, id: RecordId) -> Result<bool> {
        if self.is_lost(id)? {
            return Ok(false);
        } else if !self.index.is_retired(stream) {
            return Ok(true);
        } else if id.is_folded() {
            return Ok(!self.shelf.fold_with(id)?.1.lacks.contains(&stream));
        }
        let was_never_moved = self.runs.shows(id.commit()) && !self.shelf.listing().excuses(id.commit());
        if was_never_moved {
            return Ok(true);
        }
        match if_readable(self.shelf.own_file(id))?.flatten() {
            Some(file) => Ok(!file.is_purged_of(stream)),
            None => self.shelf.holds(id),
        }
    }
}
