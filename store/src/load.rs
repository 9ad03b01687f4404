//! Opening a chain at its last whole commit.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{catch, if_readable};
use crate::files::index::Index;
use crate::files::{Mark, Name, PackId};
use crate::folds::Spans;
use crate::listing::{Listing, Runs};
use crate::recall::recall;
use crate::shelf::Shelf;
use crate::{Commit, Error, Layer, Problem, Result};

/// A chain as far as it is whole.
#[derive(Clone, Debug)]
pub(crate) struct Loaded {
    pub index: Index,
    pub runs: Runs,
    /// Why later commits, which the folder shows signs of, could not be opened.
    pub problem: Option<Problem>,
}

/// A commit is whole when it and all before it are sound, and every pack of the view that has not been dropped
/// by then is there at its full length. Of those that an index covers, only the names are looked for.
pub(crate) fn load(shelf: &Shelf) -> Result<Loaded> {
    let mut listing = shelf.listing();
    // A listing that was taken during a write may have a file and lack an earlier one.
    for _ in 0..3 {
        match load_listed(shelf, &listing) {
            Ok(loaded) if loaded.problem.is_none() => return Ok(loaded),
            Err(Error::PrunedCommit { .. } | Error::Folded { .. }) => listing = shelf.relist()?,
            loaded if std::mem::replace(&mut listing, shelf.relist()?).names == listing.names => {
                return loaded;
            }
            _ => {}
        }
    }
    load_listed(shelf, &listing)
}

/// Catches up from a chain that was whole, without reading its commits again.
pub(crate) fn reload(shelf: &Shelf, known: &Index) -> Result<Option<Loaded>> {
    let listing = shelf.relist()?;
    let runs = listing.runs();
    if runs.top() < known.commits || !listing.has_commit(known.commits) {
        return Ok(None);
    }
    let stored = catch(shelf.read(Name::Commit(known.commits), 0, u64::MAX))?.ok().flatten();
    if !stored.is_some_and(|bytes| bytes.ends_with(&known.head)) {
        return Ok(None);
    }
    Ok(replay(shelf, known, &runs, listing.last_commit()).ok().filter(|loaded| loaded.problem.is_none()))
}

/// What the commits up to this one add up to, if that can still be told.
pub(crate) fn state_at(shelf: &Shelf, commits: u64) -> Result<Option<Index>> {
    let state = state_from(shelf, commits, |_| true)?;
    if state.as_ref().is_some_and(|state| may_know_better(&shelf.listing(), state)) {
        return Ok(state_from(shelf, commits, |index| !index.is_guessed())?.or(state));
    }
    Ok(state)
}

/// Whether an index leaves out a commit that this copy may have, as when rsync has brought it from one that lost that.
fn may_know_better(listing: &Listing, index: &Index) -> bool {
    index.is_guessed() && listing.runs().gaps().next().is_none()
}

fn state_from(shelf: &Shelf, commits: u64, is_wanted: impl Fn(&Index) -> bool) -> Result<Option<Index>> {
    let listing = shelf.listing();
    let earlier = listing
        .indexes()
        .rev()
        .filter(|index| *index <= commits)
        .find_map(|it| shelf.index(it).ok().filter(&is_wanted));
    let mut index = earlier.unwrap_or_else(Index::empty);
    match replay_until(shelf, &mut index, commits) {
        Err(Error::Damaged(_) | Error::PrunedCommit { .. }) => Ok(None),
        replayed => replayed.and_then(|()| recall(shelf, &mut index)).map(|()| Some(index)),
    }
}

/// A chain that goes on past the commits that are damaged or lost, without their items.
pub(crate) struct Bridged {
    pub index: Index,
    pub runs: Runs,
    /// The commits that are left out, or that lack a pack.
    pub doubted: BTreeSet<u64>,
}

/// Goes on from where a chain is whole, unless it stops at a commit that is only missing: that may be on its way.
pub(crate) fn bridge(shelf: &Shelf, whole: &Index, runs: &Runs) -> Result<Option<Bridged>> {
    let listing = shelf.listing();
    let mut bridged = Bridged { index: whole.clone(), runs: runs.clone(), doubted: BTreeSet::new() };
    for span in Spans::new(shelf, whole.commits + 1..listing.last_commit() + 1) {
        let number = span.first();
        let Some(commit) = if_readable(shelf.commit_over(&span))? else {
            if listing.has_any_form(number) || listing.is_marked(Mark::Lost, number) {
                bridged.doubted.extend(span.commits);
                continue;
            }
            break;
        };
        if bridged.doubted.is_empty() {
            break;
        }
        let mut index = bridged.index.clone();
        let follows = index.commits + 1 == number;
        let is_linked = if follows { commit.follows(index.head) } else { index.skip_to(&commit).is_ok() };
        if !is_linked || index.apply(&commit).is_err() {
            break;
        }
        if !follows {
            bridged.runs = bridged.runs.ending_at(bridged.index.commits);
            bridged.runs.0.push(number..number);
        }
        bridged.runs = bridged.runs.ending_at(span.last());
        bridged.index = index;
        if !absent_packs(shelf, &commit)?.is_empty() {
            bridged.doubted.insert(number);
        }
    }
    Ok((bridged.index.commits > whole.commits).then_some(bridged))
}

fn load_listed(shelf: &Shelf, listing: &Listing) -> Result<Loaded> {
    let loaded = load_from(shelf, listing, |_| true)?;
    if !may_know_better(listing, &loaded.index) {
        return Ok(loaded);
    }
    let sure = load_from(shelf, listing, |index| !index.is_guessed())?;
    Ok(if sure.index.commits >= loaded.index.commits { sure } else { loaded })
}

/// Loads the chain from the newest index that `is_wanted` and fits this copy.
fn load_from(shelf: &Shelf, listing: &Listing, is_wanted: impl Fn(&Index) -> bool) -> Result<Loaded> {
    let (runs, mut fallback, mut damage) = (listing.runs(), None, None);
    for commits in listing.indexes().rev().filter(|commits| *commits <= runs.top()) {
        let mut index = match catch(shelf.index(commits))? {
            Ok(index) if is_wanted(&index) && is_of_this_copy(shelf, listing, &index)? => index,
            Ok(_) => continue,
            Err(problem) => {
                damage.get_or_insert(problem);
                continue;
            }
        };
        recall(shelf, &mut index)?;
        // The later commits come first, since they may drop packs that the index counts on.
        let loaded = replay(shelf, &index, &runs, listing.last_commit())?;
        match listing.first_lacking(&loaded.index, &runs).filter(|lacking| *lacking <= commits) {
            None => return Ok(loaded),
            Some(lacking) => _ = fallback.get_or_insert((loaded, lacking)),
        }
    }
    let has_start = listing.has_any_form(1) || (runs.floor() == 1 && listing.is_marked(Mark::Lost, 1));
    if !runs.is_pruned() || (has_start && fallback.is_none()) {
        return replay(shelf, &Index::empty(), &runs, listing.last_commit());
    }
    // Without its first commits the chain can be opened only from an index, so at no earlier commit.
    let Some((loaded, lacking)) = fallback else {
        let fault = "has been pruned, and lacks the index that stands for its first commits";
        let problem = damage.or(Some(Problem::new(shelf.folder.path(""), fault)));
        return Ok(Loaded { index: Index::empty(), runs: Runs::default(), problem });
    };
    let problem = match catch(shelf.commit(lacking))? {
        Ok(commit) => absent_packs(shelf, &commit)?.into_iter().map(|(_, problem)| problem).next(),
        Err(problem) => Some(problem),
    };
    Ok(Loaded { problem: loaded.problem.clone().or(problem), ..loaded })
}

/// Damage to the index's last commit is left for a read or `verify` to report.
fn is_of_this_copy(shelf: &Shelf, listing: &Listing, index: &Index) -> Result<bool> {
    let last = listing.has_commit(index.commits).then(|| catch(shelf.commit(index.commits))).transpose()?;
    Ok(last.and_then(std::result::Result::ok).is_none_or(|last| last.digest == index.head))
}

/// Adds the commits after an index, up to `last` or as far as they are whole.
fn replay(shelf: &Shelf, start: &Index, runs: &Runs, last: u64) -> Result<Loaded> {
    let (mut index, mut absent) = (start.clone(), BTreeMap::new());
    let (mut last_whole, mut unreadable) = (start.commits, None);
    while index.commits < last {
        let number = index.commits + 1;
        let replayed = match replay_next(shelf, &mut index, last) {
            Err(Error::PrunedCommit { .. }) => {
                let fault =
                    if shelf.listing().is_marked(Mark::Lost, number) { "is lost" } else { "is missing" };
                Err(Problem::new(shelf.path(Name::Commit(number)), fault))
            }
            replayed => catch(replayed)?,
        };
        let commit = match replayed {
            Ok(commit) => commit,
            Err(problem) => {
                unreadable = Some(problem);
                break;
            }
        };
        if number >= runs.last().start || runs.shows(number) {
            absent.extend(absent_packs(shelf, &commit)?);
        }
        commit.dropped_packs.iter().for_each(|pack| _ = absent.remove(pack));
        if absent.is_empty() {
            last_whole = commit.number;
        }
    }
    // An unreadable commit comes first: it may be the one that drops the absent packs.
    let problem = unreadable.or(absent.into_values().next());
    if problem.is_some() {
        index = start.clone();
        replay_until(shelf, &mut index, last_whole)?;
    }
    Ok(Loaded { runs: runs.ending_at(index.commits), index, problem })
}

fn replay_until(shelf: &Shelf, index: &mut Index, last: u64) -> Result<()> {
    while index.commits < last {
        replay_next(shelf, index, last)?;
    }
    Ok(())
}

/// Adds the next commit, or those of the next fold up to the `last`.
fn replay_next(shelf: &Shelf, index: &mut Index, last: u64) -> Result<std::sync::Arc<Commit>> {
    let number = index.commits + 1;
    let span = shelf.span_around(number, number..=last);
    let commit = shelf.commit_over(&span)?;
    if number > 1 && !commit.follows(index.head) {
        return Err(Error::Damaged(foreign(shelf, number)));
    }
    index.apply(&commit).map_err(|_| Error::damaged(shelf.path_of(number), "is not a valid commit"))?;
    Ok(commit)
}

pub(crate) fn foreign(shelf: &Shelf, commit: u64) -> Problem {
    let fault = "does not follow the commit before it: it comes from another copy of the store";
    Problem::new(shelf.path_of(commit), fault)
}

fn absent_packs(shelf: &Shelf, commit: &Commit) -> Result<Vec<(PackId, Problem)>> {
    let mut absent = Vec::new();
    if shelf.listing().excuses(commit.number) {
        return Ok(absent);
    }
    for (id, name, pack) in commit.named_packs().filter(|(id, ..)| id.layer == Layer::View) {
        let problem = match catch(shelf.length(name))? {
            Ok(Some(length)) if length == pack.length => continue,
            Ok(Some(length)) => {
                Problem::new(shelf.path(name), format!("has {length} bytes, not {}", pack.length))
            }
            Ok(None) => Problem::new(shelf.folder.path(&name.to_string()), "is missing"),
            Err(problem) => problem,
        };
        absent.push((id, problem));
    }
    Ok(absent)
}
