//! Where each segment lies in its stream.

use std::ops::Range;

use ripplestream_errors::{Result, StoreError};
use ripplestream_store::{Segment, Stream};

use super::ROWS;

/// The segments of a stream's rows that are here, each after the offset of its first row. It reads all their commits.
pub(crate) fn with_offsets(stream: &Stream) -> Result<Vec<(u64, Segment)>> {
    let mut all = Vec::new();
    for (offsets, part) in parts_since(stream, 0)? {
        let mut first = offsets.start;
        for segment in part.track(ROWS) {
            let segment = segment?;
            all.extend((segment.items > 0).then_some((first, segment)));
            first += segment.items;
        }
    }
    Ok(all)
}

/// The runs of a stream's rows that are here, from an offset on. A replica has a gap where the edge dropped what it
/// could not push.
pub(crate) fn parts_since(stream: &Stream, mut offset: u64) -> Result<Vec<(Range<u64>, Stream)>> {
    let mut all = Vec::new();
    loop {
        let (offsets, part) = match stream.since(Some(offset)) {
            Err(StoreError::PrunedOffset { next, .. }) => stream.since(Some(next))?,
            rest => rest?,
        };
        if offsets.is_empty() {
            return Ok(all);
        }
        offset = offsets.end;
        all.push((offsets, part));
    }
}
