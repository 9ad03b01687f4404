//! Removing streams, and purging their bytes whatever their kind.

use std::collections::BTreeMap;

use ripplestream_errors::{Error, Result, StoreError};
use ripplestream_store::{Chain, Observer, RecordId, Redactor, Remains, Store};
use ripplestream_streams::Replace;

use crate::Engine;

/// Which copies a removal is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// This copy alone. Replicas keep what they have of the stream, and get no more.
    #[default]
    Here,
    /// Each replica too, once that has been pushed to. Its bytes go there at the next [`compact`](Engine::compact).
    Everywhere,
}

impl Engine {
    /// Removes a stream, and deletes its bytes from this copy of the store. Returns how many bytes that freed.
    pub fn remove(
        &self,
        store: &mut Store,
        stream: &str,
        reach: Reach,
        observer: &dyn Observer,
    ) -> Result<u64> {
        let before = store.bytes()?;
        if let Ok(stream) = store.stream(stream) {
            self.kinds.of(stream.kind()).forget(&stream)?;
        }
        match reach {
            Reach::Here => store.remove(stream)?,
            Reach::Everywhere => store.remove_everywhere(stream)?,
        };
        store.purge(self, observer)?;
        Ok(before.saturating_sub(store.bytes()?))
    }
}

impl Redactor for Engine {
    fn redact(
        &self,
        chain: &Chain,
        kind: &str,
        records: &BTreeMap<RecordId, Remains>,
        replace: Replace,
    ) -> std::result::Result<bool, StoreError> {
        let Some(&first) = records.keys().next() else { return Ok(true) };
        self.kinds.of(kind).redact(chain, records, replace).map_err(|error| match error {
            Error::Store(error) => error,
            other => chain.undecodable(first, other),
        })
    }
}
