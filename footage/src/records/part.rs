//! A part: a stretch of an input file, less the packets that reels and sound records hold.

use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId};
use ripplestream_video::{Patch, Step};

use super::{pack, unpack};

/// The most bytes of a file that one part stands for.
pub(crate) const PART_BYTES: usize = 4 << 20;

pub(crate) struct Part {
    /// The records whose payloads the patch copies from.
    pub bases: Vec<RecordId>,
    pub patch: Patch,
}

impl Part {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        pack(&(&self.bases, &self.patch.steps), [&*self.patch.rest].into_iter())
    }

    pub fn read(chain: &Chain, record: RecordId) -> Result<Self> {
        unpack(chain, record, |(bases, steps): (Vec<RecordId>, Vec<Step>), payload| {
            Some(Self { bases, patch: Patch { steps, rest: std::mem::take(payload).into() } })
        })
    }
}
