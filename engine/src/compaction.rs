//! Compacting a store, whatever the kinds of its streams.

use ripplestream_errors::{Error, Result, StoreError};
use ripplestream_store::{Chain, Compacted, FoldDraft, Observer, Recoder, Segment, Store, StreamId};

use crate::Engine;

impl Engine {
    /// Purges what removed and replaced streams have left and what corrections hide, codes small commits again as
    /// large blocks, and gathers the rest into few files. What readers get stays the same.
    pub fn compact(&self, store: &mut Store, observer: &dyn Observer) -> Result<Compacted> {
        self.compact_but_for(1, store, observer)
    }

    /// As [`compact`](Self::compact), but that the `recent` last commits are not coded again. Whoever follows or
    /// pulls a store that is being written then still finds those.
    pub fn compact_but_for(
        &self,
        recent: u64,
        store: &mut Store,
        observer: &dyn Observer,
    ) -> Result<Compacted> {
        store.refresh()?;
        let (files, bytes) = (store.files(), store.bytes()?);
        store.purge(self, observer)?;
        store.fold(self, recent, observer)?;
        let mut compacted = store.compact(observer)?;
        (compacted.files_before, compacted.bytes_before) = (files, bytes);
        Ok(compacted)
    }
}

impl Recoder for Engine {
    fn recodes(&self, kind: &str) -> bool {
        self.kinds.of(kind).recodes()
    }

    fn recode(
        &self,
        chain: &Chain,
        kind: &str,
        segments: &[(StreamId, Segment)],
        fold: &mut FoldDraft,
        observer: &dyn Observer,
    ) -> std::result::Result<(), StoreError> {
        self.kinds.of(kind).recode(chain, segments, fold, observer).map_err(|error| match error {
            Error::Store(error) => error,
            Error::Cancelled => StoreError::Cancelled,
            _ => StoreError::Invalid("their items cannot be coded again"),
        })
    }
}
