//! Upkeep: indexes, bundling, folding, purging and pruning. It is local to one copy of a store, and makes no commit.
//!
//! Each step writes what is new, durably, before it deletes what that replaces. So it can stop anywhere.

mod compact;
mod draft;
mod folding;
mod prune;
mod purge;
mod spares;
mod supersede;
mod sweep;

use std::collections::BTreeSet;

pub use self::compact::Compacted;
pub use self::draft::{FoldDraft, Recoder};
pub use self::prune::{PruneOptions, Pruned, Unreplicated};
pub(crate) use self::purge::forget_purges;
pub use self::purge::{Redactor, Remains};
use self::spares::keep_spares;
pub(crate) use self::spares::spare_record;
use self::supersede::delete_superseded;
pub(crate) use self::sweep::{Scope, sweep};
use crate::error::catch;
use crate::files::index::Index;
use crate::files::seal::Sealed;
use crate::files::{Mark, Name};
use crate::outbox::Outbox;
use crate::shelf::Shelf;
use crate::{Chain, Result};

/// Opening a chain replays at most about this many commits, and no more of them than have this many segments.
const INDEX_EVERY: u64 = 256;
const REPLAYED_SEGMENTS: u64 = 1 << 17;
pub(crate) const SPARE_INDEX: &str = ".spare-index";

pub(crate) fn index_if_due(chain: &Chain) -> Result<()> {
    let newest = chain.shelf.listing().indexes().next_back().unwrap_or(0);
    let last = chain.runs.shows(chain.commits()).then(|| chain.commit(chain.commits()).ok()).flatten();
    let width = last.map_or(0, |last| last.segments.len() as u64);
    let every = (REPLAYED_SEGMENTS / width.max(1)).clamp(2, INDEX_EVERY);
    if chain.commits() >= newest + every { index(chain) } else { Ok(()) }
}

/// Writes an index of the whole chain in place of the older ones.
pub(crate) fn index(chain: &Chain) -> Result<()> {
    let is_listed = chain.shelf.listing().names.contains(&Name::Index(chain.commits()));
    if chain.commits() > 0
        && !(is_listed && chain.shelf.index(chain.commits()).is_ok_and(|it| !is_outdone(chain, &it)))
    {
        chain.shelf.put_index(&chain.index)?;
    }
    let older: Vec<u64> = chain
        .shelf
        .listing()
        .indexes()
        .filter(|index| *index < chain.commits() && !chain.runs.is_anchor(*index))
        .collect();
    older.into_iter().try_for_each(|index| chain.shelf.delete(Name::Index(index)))
}

/// Writes an index at each end of the commits that stay after a prune, so that either can be lost. If none stays
/// the two are the same, and the second is hidden.
fn anchor_both_ends(chain: &Chain, first: u64) -> Result<()> {
    anchor(chain, first - 1)?;
    anchor(chain, chain.commits())?;
    let folder = &chain.shelf.folder;
    if first <= chain.commits() {
        return folder.remove(SPARE_INDEX);
    }
    folder.put(SPARE_INDEX, &chain.index.seal(&folder.path(SPARE_INDEX))?.0, true).map(drop)
}

/// Writes an index of the commits up to this one, if what they add up to can still be told.
fn anchor(chain: &Chain, last: u64) -> Result<()> {
    let is_listed = chain.shelf.listing().names.contains(&Name::Index(last));
    if is_listed && !chain.shelf.index(last).is_ok_and(|it| is_outdone(chain, &it)) {
        return Ok(());
    }
    crate::load::state_at(&chain.shelf, last)?.map_or(Ok(()), |index| chain.shelf.put_index(&index))
}

/// Whether an index was counted without a commit that the chain counts, or has forgotten streams that it has.
fn is_outdone(chain: &Chain, index: &Index) -> bool {
    (index.is_guessed() && !chain.index.is_guessed()) || index.horizon() > chain.index.horizon()
}

impl Shelf {
    /// Replaces files of one cargo by bundles of those of their members that are `is_kept`.
    pub(crate) fn repack(&self, files: &[Name], is_kept: impl Fn(&Name) -> bool) -> Result<()> {
        let members = files.iter().map(|file| self.members(*file)).collect::<Result<Vec<_>>>()?;
        self.replace(files, members.into_iter().flatten().filter(is_kept).collect())
    }

    /// Deletes a file if nothing in it `is_live`, and writes it anew if only some of it is.
    pub(crate) fn retain(&self, file: Name, is_live: impl Fn(&Name) -> bool) -> Result<()> {
        let members = self.members(file)?;
        if !members.iter().any(&is_live) {
            self.delete(file)
        } else if !members.iter().all(&is_live) {
            self.repack(&[file], is_live)
        } else {
            Ok(())
        }
    }

    /// Writes these members anew, each from any sound copy of it, and then deletes the files.
    pub(crate) fn replace(&self, files: &[Name], mut members: Vec<Name>) -> Result<()> {
        members.sort_unstable_by_key(|name| (name.commit(), *name));
        members.dedup();
        let mut outbox = Outbox::repacking(self);
        for unit in members
            .chunk_by(|a, b| a.commit() == b.commit() && a.cargo() == Some(crate::files::Cargo::Commits))
        {
            let read = |name: &Name| Ok((*name, self.fetch_to_move(*name)?));
            outbox.add(unit.iter().map(read).collect::<Result<_>>()?)?;
        }
        outbox.flush()?;
        // Commits go first, so that none is ever there without its pack.
        let old: BTreeSet<Name> =
            files.iter().copied().filter(|file| !outbox.written.contains(file)).collect();
        old.into_iter().try_for_each(|file| self.delete(file))?;
        self.folder.sync()
    }

    /// What is known to be damaged moves as it is, since its sound pages can still be read.
    fn fetch_to_move(&self, name: Name) -> Result<Vec<u8>> {
        let may_be_damaged =
            !matches!(name, Name::Commit(_)) && self.listing().is_marked(Mark::Lost, name.commit());
        let bytes = match catch(self.fetch(name))? {
            Ok(bytes) => bytes,
            Err(_) if may_be_damaged => self.unchecked(name)?,
            Err(problem) => return Err(crate::Error::Damaged(problem)),
        };
        bytes.ok_or_else(|| self.missing(name))
    }
}
