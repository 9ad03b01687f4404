//! Removing streams, and purging their bytes whatever their kind.

use std::collections::BTreeMap;

use ripplestream_store::{RecordId, Redactor, Remains};

use crate::series::Redaction;
use crate::{Chain, Compacted, Error, Observer, Result, Store, StoreError};

/// Which copies a removal is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// This copy alone. Replicas keep what they have of the stream, and get no more.
    #[default]
    Here,
    /// Each replica too, once that has been pushed to. Its bytes go there at the next [`compact`].
    Everywhere,
}

/// Removes a stream, and deletes its bytes from this copy of the store. Returns how many bytes that freed.
pub fn remove(store: &mut Store, stream: &str, reach: Reach, observer: &dyn Observer) -> Result<u64> {
    let before = store.bytes()?;
    #[cfg(feature = "video")]
    if let Ok(stream) = store.stream(stream) {
        crate::video::forget_cached(&stream)?;
    }
    match reach {
        Reach::Here => store.remove(stream)?,
        Reach::Everywhere => store.remove_everywhere(stream)?,
    };
    store.purge(&Kinds, observer)?;
    Ok(before.saturating_sub(store.bytes()?))
}

/// Purges what removed and replaced streams have left, and then does as [`Store::compact`].
pub fn compact(store: &mut Store, observer: &dyn Observer) -> Result<Compacted> {
    store.purge(&Kinds, observer)?;
    Ok(store.compact(observer)?)
}

/// Only series have records with the items of several streams.
struct Kinds;

impl Redactor for Kinds {
    fn redact(
        &self,
        chain: &Chain,
        kind: &str,
        records: &BTreeMap<RecordId, Remains>,
        replace: &mut dyn FnMut(RecordId, Vec<u8>) -> std::result::Result<(), StoreError>,
    ) -> std::result::Result<bool, StoreError> {
        let Some(&first) = records.keys().next().filter(|_| kind == crate::series::KIND) else {
            return Ok(true);
        };
        let of_store = |error| match error {
            Error::Store(error) => error,
            other => chain.undecodable(first, other),
        };
        let mut is_complete = true;
        for redaction in crate::series::redact(chain, records).map_err(of_store)? {
            match redaction.map_err(of_store)? {
                Redaction::Replace(record, bytes) => replace(record, bytes)?,
                Redaction::Postpone(_) => is_complete = false,
            }
        }
        Ok(is_complete)
    }
}
