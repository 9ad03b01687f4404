//! The stored key frame that a stream's next reel may be coded from.

use std::sync::Arc;

use ripplestream_errors::Result;
use ripplestream_store::{RecordId, Stream};
use ripplestream_video::{Analyser, Key, Reel};

use super::records::ReelLabel;

/// So many reels may borrow one key frame. Damage to that takes them all, and pruning keeps it as long as any.
const MAX_BORROWERS: usize = 15;

pub(super) struct Lender {
    pub reel: RecordId,
    key: Arc<Key>,
    pub borrowers: usize,
}

impl Lender {
    pub fn of(record: RecordId, reel: &Reel, analyser: &Analyser) -> Result<Option<Self>> {
        let Reel::Coded(coded) = reel else { return Ok(None) };
        Ok(Key::of(coded, analyser)?.map(|key| Self { reel: record, key: key.into(), borrowers: 0 }))
    }

    /// The one that a stream's last reel has or borrows. Its `reels` are given in order.
    pub fn of_stream(stream: &Stream, reels: &[RecordId], analyser: &Analyser) -> Result<Option<Self>> {
        let chain = stream.chain();
        let Some(&last) = reels.iter().max() else { return Ok(None) };
        let record = chain.record(last)?.needs.first().copied().unwrap_or(last);
        let (label, reel) = ReelLabel::read(chain, record)?;
        // The key frame of another stream would outlive that stream's removal.
        let lender = Self::of(record, &reel, analyser)?.filter(|_| label.stream == stream.name());
        Ok(lender
            .map(|lender| Self { borrowers: reels.iter().filter(|reel| **reel > record).count(), ..lender }))
    }

    pub fn key(&self) -> Option<Arc<Key>> {
        (self.borrowers < MAX_BORROWERS).then(|| self.key.clone())
    }
}
