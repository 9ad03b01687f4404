//! Upkeep: indexes, compaction and pruning. It is local to one copy of a store, and makes no commit.
//!
//! Each step writes what is new, durably, before it deletes what that replaces. So it can stop anywhere.

mod compact;
mod prune;
mod sweep;

use std::collections::BTreeSet;

pub use self::compact::Compacted;
pub use self::prune::{PruneOptions, Pruned, Unreplicated};
pub(crate) use self::sweep::{Scope, sweep};
use crate::files::Name;
use crate::folder::Folder;
use crate::outbox::Outbox;
use crate::{Chain, Result};

/// Opening a chain replays at most about this many commits.
const INDEX_EVERY: u64 = 256;

pub(crate) fn index_if_due(chain: &Chain) -> Result<()> {
    let newest = chain.shelf.listing().indexes().next_back().unwrap_or(0);
    if chain.commits() >= newest + INDEX_EVERY { index(chain) } else { Ok(()) }
}

/// Writes an index of the whole chain in place of the older ones.
pub(crate) fn index(chain: &Chain) -> Result<()> {
    let is_listed = chain.shelf.listing().names.contains(&Name::Index(chain.commits()));
    if chain.commits() > 0 && !(is_listed && chain.shelf.index(chain.commits()).is_ok()) {
        chain.shelf.put_index(&chain.index)?;
    }
    let older: Vec<u64> = chain
        .shelf
        .listing()
        .indexes()
        .filter(|index| *index < chain.commits() && !chain.runs.is_anchor(*index))
        .collect();
    older.into_iter().try_for_each(|index| chain.delete(Name::Index(index)))
}

/// Writes an index at the end of each run before a gap, so that its offsets stay known as its start is pruned.
fn anchor(chain: &Chain) -> Result<()> {
    for last in chain.runs.gaps().map(|gap| gap.start - 1).filter(|last| chain.runs.shows(*last)) {
        if !chain.shelf.listing().names.contains(&Name::Index(last)) {
            crate::load::state_at(&chain.shelf, last)?
                .map_or(Ok(()), |index| chain.shelf.put_index(&index))?;
        }
    }
    Ok(())
}

impl Chain {
    pub(crate) fn delete(&self, name: Name) -> Result<()> {
        self.directory.remove(&name.to_string())?;
        self.shelf.note(|listing| _ = listing.names.remove(&name));
        Ok(())
    }

    /// Replaces files of one cargo by bundles of those of their members that are `is_kept`.
    pub(crate) fn repack(&self, files: &[Name], is_kept: impl Fn(&Name) -> bool) -> Result<()> {
        let members = files.iter().map(|file| self.shelf.members(*file)).collect::<Result<Vec<_>>>()?;
        self.replace(files, members.into_iter().flatten().filter(is_kept).collect())
    }

    /// Writes these members anew, each from any sound copy of it, and then deletes the files.
    pub(crate) fn replace(&self, files: &[Name], mut members: Vec<Name>) -> Result<()> {
        members.sort_unstable_by_key(|name| (name.commit(), *name));
        members.dedup();
        let mut outbox = Outbox::repacking(&self.shelf);
        for unit in members
            .chunk_by(|a, b| a.commit() == b.commit() && a.cargo() == Some(crate::files::Cargo::Commits))
        {
            let read =
                |name: &Name| Ok((*name, self.shelf.fetch(*name)?.ok_or_else(|| self.shelf.missing(*name))?));
            outbox.add(unit.iter().map(read).collect::<Result<_>>()?)?;
        }
        outbox.flush()?;
        // Commits go first, so that none is ever there without its pack.
        let old: BTreeSet<Name> =
            files.iter().copied().filter(|file| !outbox.written.contains(file)).collect();
        old.into_iter().try_for_each(|file| self.delete(file))?;
        self.directory.sync()
    }
}
