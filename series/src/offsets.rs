//! Where each segment lies in its stream.

use ripplestream_errors::{Result, StoreError};
use ripplestream_store::{Segment, Stream};

use super::ROWS;

/// The segments of a stream's rows that are here, each after the offset of its first row. It reads all their commits.
pub(crate) fn with_offsets(stream: &Stream) -> Result<Vec<(u64, Segment)>> {
    let mut all = Vec::new();
    let (mut offsets, mut part) = stream.since(None)?;
    while !offsets.is_empty() {
        let mut first = offsets.start;
        for segment in part.track(ROWS) {
            let segment = segment?;
            all.extend((segment.items > 0).then_some((first, segment)));
            first += segment.items;
        }
        // A replica has a gap where the edge dropped what it could not push.
        (offsets, part) = match stream.since(Some(offsets.end)) {
            Err(StoreError::PrunedOffset { next, .. }) => stream.since(Some(next))?,
            rest => rest?,
        };
    }
    Ok(all)
}
