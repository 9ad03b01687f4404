//! How a correction names rows: by the commit that appended them. Their blocks differ with what each copy has folded.

use ripplestream_store::{Portion, RecordId, Segment};
use serde::{Deserialize, Serialize};

/// The row from which a correction counts the rows that it names. They are all of one segment.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Target {
    pub commit: u64,
    pub track: u8,
    /// How many rows the commit had appended to the stream's track before it.
    earlier: u64,
    /// The block that the commit put it in, unless the writer had folded that.
    block: Option<RecordId>,
}

impl Target {
    /// The first row of a portion.
    pub fn of(&Portion { commit, earlier, segment, .. }: &Portion) -> Self {
        let block = Some(segment.record).filter(|record| !record.is_folded());
        Self { commit, track: segment.track, earlier, block }
    }

    /// Whether its rows may be in a segment that has some of its commit's.
    pub fn may_be_in(&self, segment: &Segment) -> bool {
        self.track == segment.track
            && (segment.record.is_folded() || self.block.is_none_or(|block| block == segment.record))
    }

    /// For each row that is counted from it, where that is in a segment with these `portions`, if it is there.
    pub fn places_in(self, segment: &Segment, portions: &[Portion]) -> impl Fn(u64) -> Option<usize> + use<> {
        let own =
            portions.binary_search_by_key(&self.commit, |it| it.commit).ok().map(|place| portions[place]);
        let start = segment.offset;
        move |row| {
            let Portion { earlier, segment, .. } = own?;
            let inside =
                self.earlier.checked_add(row)?.checked_sub(earlier).filter(|row| *row < segment.items)?;
            Some((segment.offset - start + inside) as usize)
        }
    }
}
