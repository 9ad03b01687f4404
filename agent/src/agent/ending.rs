//! Ending the streams of topics and files that are gone, so that they leave room for new ones.

use std::collections::HashSet;

use ripplestream_errors::Result;
use ripplestream_store::Store;
use tracing::info;

use super::commit::MAX_STREAMS;
use super::folder::Watch;
use super::names::Names;

/// Once there are many streams, ends those that have been pruned empty, and drops what is remembered for them.
pub(super) fn end_emptied_streams<'a>(
    store: &mut Store,
    names: &mut Names,
    watches: impl Iterator<Item = &'a Watch>,
) -> Result<()> {
    let streams = store.end_emptied_streams(MAX_STREAMS * 4 / 5)?;
    if streams == 0 {
        return Ok(());
    }
    info!(streams, "ended streams whose rows have all been pruned; the core keeps its own");

    let mut transaction = store.begin()?;
    // A file that is still there may grow, and no other folder's may take its stream's name meanwhile.
    let present: HashSet<String> = watches.flat_map(Watch::stored_names).collect();
    names.retain(|stream, plain| transaction.stream(stream).is_some() || present.contains(plain))?;
    ripplestream_series::forget_births(&mut transaction);
    transaction.commit()?;
    Ok(())
}
