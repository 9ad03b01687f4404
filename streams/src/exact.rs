//! The exact layer, whatever the kind of stream: which of its segments restore which of the view.

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Segment, Stream};

use crate::tally::Tally;

/// The track of the exact layer. Its segments follow the segment of the view that they restore.
pub const EXACT: u8 = 2;

/// A segment of the view, and those that restore it.
pub struct Layered {
    /// What readers get.
    pub view: Segment,
    /// Those of the exact layer that follow it.
    pub exact: Vec<Segment>,
}

/// The segments of a track that are `is_wanted`, in order.
pub fn layered(stream: &Stream, track: u8, is_wanted: impl Fn(&Segment) -> bool) -> Result<Vec<Layered>> {
    layered_in(stream.segments().map(|segment| Ok(segment?)), track, is_wanted)
}

/// Those of some consecutive segments of a stream that are on a track and `is_wanted`.
pub fn layered_in(
    segments: impl Iterator<Item = Result<Segment>>,
    track: u8,
    is_wanted: impl Fn(&Segment) -> bool,
) -> Result<Vec<Layered>> {
    let mut all = Vec::<Layered>::new();
    let mut is_open = false;
    for segment in segments {
        let segment = segment?;
        if segment.track == EXACT {
            all.last_mut().filter(|_| is_open).into_iter().for_each(|last| last.exact.push(segment));
        } else {
            is_open = segment.track == track && is_wanted(&segment);
            all.extend(is_open.then(|| Layered { view: segment, exact: Vec::new() }));
        }
    }
    Ok(all)
}

impl Layered {
    /// Whether the view differs from the original. If nothing restores it, that is an error.
    pub fn needs_exact(&self, stream: &Stream) -> Result<bool> {
        match (Tally::of(stream.chain(), self.view.record)?.altered, self.exact.is_empty()) {
            (true, true) => Err(Error::Data(format!(
                "some of stream {:?} was written without --keep-exact, so its originals are gone",
                stream.name()
            ))),
            (is_altered, _) => Ok(is_altered),
        }
    }
}
