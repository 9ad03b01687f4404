//! Which commits appended the items of a segment. That is the same in every copy, whatever each has folded.

use crate::{Chain, Result, Segment, StreamId};

/// Some consecutive items that one commit appended to a track.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Portion {
    /// The commit's number.
    pub commit: u64,
    /// How many items it had appended to the track before these.
    pub earlier: u64,
    /// Where this copy has them.
    pub segment: Segment,
}

impl Chain {
    /// Divides some or all of a stream's segment among the commits that appended it. Its record must be one that
    /// those put, or that they were folded into.
    pub fn portions(&self, stream: StreamId, segment: &Segment) -> Result<Vec<Portion>> {
        let commit = segment.record.commit();
        if !segment.record.is_folded() {
            let earlier = self.items_before(segment, self.commit(commit)?.segments_of(stream))?;
            return Ok(vec![Portion { commit, earlier, segment: *segment }]);
        }
        let (name, fold) = self.shelf.fold_with(segment.record)?;
        let start = self.items_before(segment, fold.commit.segments_of(stream))?;
        let (end, roster) = (start + segment.items, self.shelf.roster(name)?);
        let (mut portions, mut next) = (Vec::new(), 0u64);
        for (commit, items) in roster.counts(stream, segment.track) {
            let first = next;
            next = next.saturating_add(items);
            let own = first.max(start)..next.min(end);
            if !own.is_empty() {
                let (offset, items) = (segment.offset + own.start - start, own.end - own.start);
                let segment = Segment { offset, items, ..*segment };
                portions.push(Portion { commit, earlier: own.start - first, segment });
            } else if first >= end {
                break;
            }
        }
        Ok(portions)
    }

    /// The number of items on a segment's track that come before it among `all`.
    fn items_before(&self, segment: &Segment, all: impl Iterator<Item = Segment>) -> Result<u64> {
        let mut earlier = 0;
        for whole in all.filter(|whole| whole.track == segment.track) {
            let inside = segment.offset.checked_sub(whole.offset).filter(|inside| *inside <= whole.items);
            if let Some(inside) = inside.filter(|_| whole.record == segment.record) {
                return Ok(earlier + inside);
            }
            earlier += whole.items;
        }
        Err(self.undecodable(segment.record, "its commit does not give it to the stream"))
    }
}
