//! Whether two copies of a chain have one history. Each commit names the one before, so one commit tells.

use crate::error::{catch, if_readable};
use crate::files::Name;
use crate::files::index::{Fingerprint, Index, UNKNOWN, fingerprint};
use crate::files::roster::CHECKPOINT_EVERY;
use crate::files::seal::{self, Digest};
use crate::listing::Runs;
use crate::shelf::Shelf;
use crate::{Error, Result};

/// Fails if they differ at this commit. Returns false if that cannot be told, because one side has pruned it
/// long ago. `remembered` is the fingerprint that a commit had in `ours`.
pub(super) fn is_same_until(
    ours: &Shelf,
    theirs: &Shelf,
    mut commit: u64,
    remembered: Option<(u64, Fingerprint)>,
) -> Result<bool> {
    while commit > 0 {
        let recalled = remembered
            .filter(|(number, _)| *number == commit)
            .map(|(_, print)| print)
            .filter(|print| *print != UNKNOWN);
        let prints = (
            catch(fingerprint_at(ours, commit))?.map(|own| own.or(recalled)),
            catch(fingerprint_at(theirs, commit))?,
        );
        // A file that was cut short says nothing, nor does one that is lost, so the one before it is asked.
        if let (Ok(own), Ok(other)) = prints
            && !is_untold(ours, commit, own)
            && !is_untold(theirs, commit, other)
        {
            match own.zip(other) {
                Some((UNKNOWN, UNKNOWN)) => {}
                Some((own, other)) if own == other => return Ok(true),
                Some(_) => return Err(Error::Forked(commit)),
                None if is_alike_at(ours, theirs, commit)? => {
                    commit -= commit % CHECKPOINT_EVERY;
                    continue;
                }
                None => break,
            }
        }
        commit -= 1;
    }
    match (identity(ours)?, identity(theirs)?) {
        (Some(ours), Some(theirs)) if ours != theirs => Err(Error::Forked(1)),
        _ => Ok(commit == 0 || has_no_history(ours)? || has_no_history(theirs)?),
    }
}

/// Whether a commit that one side has folded was made in the same second on both. The fingerprint of the
/// checkpoint before it then tells the rest.
fn is_alike_at(ours: &Shelf, theirs: &Shelf, commit: u64) -> Result<bool> {
    if commit.is_multiple_of(CHECKPOINT_EVERY) || ours.fold_of(commit).or(theirs.fold_of(commit)).is_none() {
        return Ok(false);
    }
    let time = |shelf: &Shelf| match shelf.fold_of(commit) {
        Some(fold) => Ok(if_readable(shelf.roster(fold))?.and_then(|roster| roster.time_of(commit))),
        None => Ok::<_, Error>(if_readable(shelf.commit(commit))?.map(|commit| commit.unix_seconds)),
    };
    match time(ours)?.zip(time(theirs)?) {
        Some((own, other)) if own != other => Err(Error::Forked(commit)),
        times => Ok(times.is_some()),
    }
}

/// Whether a copy has lost a commit, and could take any in its place. Once it has written on without one, it cannot.
fn is_untold(shelf: &Shelf, commit: u64, print: Option<Fingerprint>) -> bool {
    let listing = shelf.listing();
    match print {
        None => {
            listing.has_lost_commit(commit)
                || (commit > listing.runs().top() && listing.head() >= Some(commit))
        }
        Some(UNKNOWN) => (commit..=listing.last_commit()).all(|number| listing.has_lost_commit(number)),
        Some(_) => false,
    }
}

/// From the commit itself, the one after it, the head, an index or a fold.
pub(super) fn fingerprint_at(shelf: &Shelf, commit: u64) -> Result<Option<Fingerprint>> {
    let listing = shelf.listing();
    if listing.has_commit(commit) {
        return Ok(Some(fingerprint(shelf.commit(commit)?.digest)));
    } else if listing.has_commit(commit + 1) {
        return Ok(Some(fingerprint(shelf.commit(commit + 1)?.parent)));
    }
    if let Some(bytes) = shelf.in_head(Name::Commit(commit))? {
        return Ok(seal::check(&bytes).map(|(_, digest)| fingerprint(digest)));
    }
    for number in listing.indexes().filter(|index| *index >= commit) {
        if let Some(index) = sound_index(shelf, Some(number))? {
            return index
                .fingerprint_of(commit)
                .map_or_else(|| fingerprint_in_fold(shelf, commit), |it| Ok(Some(it)));
        }
    }
    fingerprint_in_fold(shelf, commit)
}

fn fingerprint_in_fold(shelf: &Shelf, commit: u64) -> Result<Option<Fingerprint>> {
    let print = match shelf.fold_of(commit) {
        Some(fold) if fold.last == commit => {
            if_readable(shelf.fold(fold))?.map(|it| fingerprint(it.commit.digest))
        }
        Some(fold) => if_readable(shelf.roster(fold))?.and_then(|roster| roster.fingerprint_of(commit)),
        None => None,
    };
    Ok(print.filter(|print| *print != UNKNOWN))
}

/// Whether a copy has neither a commit nor a sound index, and so nothing that could differ.
fn has_no_history(shelf: &Shelf) -> Result<bool> {
    let listing = shelf.listing();
    let has_commits =
        (listing.runs().floor()..=listing.last_commit()).any(|commit| listing.has_any_form(commit));
    Ok(!has_commits && listing.unlisted == 0 && sound_index(shelf, listing.indexes().next_back())?.is_none())
}

fn identity(shelf: &Shelf) -> Result<Option<Digest>> {
    match sound_index(shelf, shelf.listing().indexes().next_back())? {
        None if shelf.listing().has_any_form(1) => {
            Ok(catch(shelf.commit_over(&shelf.span_around(1, 1..=u64::MAX)))?.ok().map(|first| first.parent))
        }
        index => Ok(index.map(|index| index.identity).filter(|identity| *identity != Digest::default())),
    }
}

fn sound_index(shelf: &Shelf, number: Option<u64>) -> Result<Option<Index>> {
    Ok(number.map(|number| catch(shelf.index(number))).transpose()?.and_then(|index| index.ok()))
}

/// Whether a copy has commits behind a hole that the `runs` of another could not give it again.
pub(super) fn strands_commits(shelf: &Shelf, runs: &Runs) -> bool {
    let listing = shelf.listing();
    let mut behind = listing.runs().top() + 1..=listing.last_commit();
    behind.any(|commit| listing.has_any_form(commit) && !runs.shows(commit) && commit <= runs.top())
}
