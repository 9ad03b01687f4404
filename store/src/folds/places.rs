//! Finding a segment's items again once compaction has moved them, for a reader that lists them long before it reads.

use crate::{Error, Result, Segment, Stream};

/// Where a segment is among its track's items, whatever records hold those.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The commit or the fold that it was listed in.
    first: u64,
    last: u64,
    /// How many items those commits have after it. A prune changes how many they have before it.
    later: u64,
}

impl Stream {
    /// A track's segments with their places, a commit or a fold at a time.
    pub fn placed(
        &self,
        track: u8,
    ) -> impl DoubleEndedIterator<Item = Result<Vec<(Segment, Place)>>> + Send + use<> {
        let stream = self.clone();
        self.spans_with(track).map(move |span| {
            let mut segments = stream.segments_of(&span)?;
            segments.retain(|segment| segment.track == track);
            let mut later: u64 = segments.iter().map(|segment| segment.items).sum();
            let place = |segment: Segment| {
                later -= segment.items;
                (segment, Place { first: span.first(), last: span.last(), later })
            };
            Ok(segments.into_iter().map(place).collect())
        })
    }

    /// The part of the stream before the commit or the fold of a place.
    #[must_use]
    pub fn before(&self, place: Place) -> Self {
        self.within(1..=place.first - 1)
    }

    /// The segments that now have the items of one which was at a place.
    pub fn find_again(&self, segment: &Segment, place: Place) -> Result<Vec<(Segment, Place)>> {
        let wanted = place.later..place.later + segment.items;
        let (mut found, mut later) = (Vec::new(), 0);
        for now in self.within(place.first..=place.last).track(segment.track).rev() {
            let now = now?;
            // These count back from the last item of the commits.
            let all = later..later + now.items;
            let own = all.start.max(wanted.start)..all.end.min(wanted.end);
            if !own.is_empty() {
                let (offset, items) = (now.offset + all.end - own.end, own.end - own.start);
                found.push((Segment { offset, items, ..now }, Place { later: own.start, ..place }));
            }
            later = all.end;
        }
        if later < wanted.end {
            return Err(Error::PrunedCommit {
                folder: self.chain().shelf.folder.path(""),
                commit: place.first,
            });
        }
        found.reverse();
        Ok(found)
    }
}
