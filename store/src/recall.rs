//! Completing an index that came from a copy which has pruned more, and has forgotten streams that this one has.

use crate::Result;
use crate::error::{catch, if_readable};
use crate::files::index::Index;
use crate::folds::Spans;
use crate::shelf::Shelf;

/// Gives an index the forgotten streams of which this copy shows commits, from older indexes that had them.
pub(crate) fn recall(shelf: &Shelf, index: &mut Index) -> Result<()> {
    let listing = shelf.listing();
    let (runs, newest) = (listing.runs(), index.commits);
    let mut older = listing.indexes().rev().filter(|commits| *commits < newest);
    let (mut horizon, mut is_exact) = (index.horizon(), true);
    while let Some(last) = runs.within(1..=horizon).next_back() {
        let mut earlier = first_sound(shelf, &mut older, horizon)?.unwrap_or_else(Index::empty);
        replay_past_holes(shelf, &mut earlier, last)?;
        // While commits are missing, the horizon stays, so that they are counted if they come.
        is_exact &= earlier.commits >= horizon && (index.is_guessed() || !earlier.is_guessed());
        horizon = earlier.horizon();
        index.recall(&earlier, if is_exact { horizon } else { index.horizon() });
    }
    Ok(())
}

/// The first of some indexes that can be read, and whose horizon is before this one.
fn first_sound(shelf: &Shelf, indexes: impl Iterator<Item = u64>, horizon: u64) -> Result<Option<Index>> {
    for commits in indexes {
        if let Some(index) = catch(shelf.index(commits))?.ok().filter(|index| index.horizon() < horizon) {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// Adds those of the commits up to the `last` that can be read. A stream whose name is in none is called `unknown~N`.
fn replay_past_holes(shelf: &Shelf, index: &mut Index, last: u64) -> Result<()> {
    let listing = shelf.listing();
    for span in Spans::new(shelf, index.commits + 1..last + 1) {
        if listing.has_any_form(span.first())
            && let Some(commit) = if_readable(shelf.commit_over(&span))?
        {
            // One that does not fit is passed over by the next, like one that is missing.
            let skipped = if index.commits + 1 < span.first() { index.skip_to(&commit) } else { Ok(()) };
            let _ = skipped.and_then(|()| index.apply(&commit));
        }
    }
    Ok(())
}
