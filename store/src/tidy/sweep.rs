//! Deleting what a chain no longer shows or needs.

use std::collections::BTreeSet;

use crate::error::catch;
use crate::files::index::Index;
use crate::files::seal::Sealed;
use crate::files::{Cargo, Mark, Name};
use crate::outbox::Outbox;
use crate::{Chain, Layer, RecordId, Result};

/// Records are moved out of pruned packs this many bytes at a time, so that little free space is needed.
const BATCH_BYTES: u64 = 16 << 20;

struct Sweep<'a> {
    chain: &'a Chain,
    prunes: bool,
    /// The records of pruned commits that the streams still need.
    needed: BTreeSet<RecordId>,
    /// Those that do not have files of their own yet, each with the pack that it is in.
    unsaved: Vec<(RecordId, Name)>,
    /// The exact packs up to this commit go, but for these.
    exact_until: u64,
    needed_exact: BTreeSet<Name>,
    /// The records of those commits' exact layer that a purge has given files of their own, and that go too.
    dead_exact: BTreeSet<RecordId>,
}

/// What may go, beside the packs that commits have dropped.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Dropped,
    /// The commits that the chain no longer shows. Only a prune deletes those.
    Pruned,
    /// The exact layer up to this commit.
    Exact(u64),
}

/// Returns the bytes freed. It starts with what takes no writing, so that it makes room on a full disk.
pub(crate) fn sweep(chain: &Chain, scope: Scope) -> Result<u64> {
    let prunes = scope == Scope::Pruned && chain.runs.is_pruned();
    let exact_until = if let Scope::Exact(commit) = scope { commit } else { 0 };
    if !prunes && chain.index.dropped.is_empty() && exact_until == 0 {
        return Ok(0);
    }
    let (before, mut sweep) = (chain.bytes()?, Sweep::new(chain, prunes, exact_until)?);
    sweep.delete(false)?;
    if prunes && sweep.indexed()? + 1 < chain.first_commit() {
        super::index(chain)?;
    }
    while !sweep.unsaved.is_empty() {
        sweep.save_some()?;
        sweep.delete(false)?;
    }
    sweep.delete(true)?;
    if prunes {
        // A full disk may have no room for them.
        let _ = super::keep_spares(chain, |id| chain.runs.shows(id.commit()) || sweep.needed.contains(&id));
    }
    Ok(before.saturating_sub(chain.bytes()?))
}

impl<'a> Sweep<'a> {
    fn new(chain: &'a Chain, prunes: bool, exact_until: u64) -> Result<Self> {
        let is_pruned = |id: RecordId| !chain.runs.shows(id.commit());
        let needed = if prunes { chain.needed(is_pruned)? } else { BTreeSet::new() };
        let mut unsaved = Vec::new();
        for &id in &needed {
            if !chain.shelf.has_record_file(id)? && chain.holds_alone(id)? {
                unsaved.extend(chain.shelf.pack_of(id)?.map(|(pack, _)| (id, pack)));
            }
        }
        let mut older = BTreeSet::new();
        if exact_until > 0 {
            older = chain.needed_after(
                exact_until,
                |stream| chain.keeps(stream),
                |id| id.commit() <= exact_until,
            )?;
        }
        let mut dead_exact = BTreeSet::new();
        for id in chain.shelf.purged_records(1..=exact_until)?.into_iter().filter(|id| !older.contains(id)) {
            dead_exact.extend((chain.record(id)?.layer == Layer::Exact).then_some(id));
        }
        let packs = older.into_iter().filter_map(|id| chain.shelf.pack_of(id).transpose());
        let needed_exact = packs.map(|pack| Ok(pack?.0)).collect::<Result<_>>()?;
        Ok(Self { chain, prunes, needed, unsaved, exact_until, needed_exact, dead_exact })
    }

    /// The last commit that a sound index stands for. Opening the chain takes those after it.
    fn indexed(&self) -> Result<u64> {
        let newest = self.chain.shelf.listing().indexes().rfind(|index| *index <= self.chain.commits());
        let index = newest.map(|newest| catch(self.chain.shelf.index(newest))).transpose()?;
        // One that has forgotten more than this copy has needs the older ones.
        let stands_alone = |index: &Index| index.horizon() <= self.chain.index.horizon();
        Ok(index.and_then(std::result::Result::ok).filter(stands_alone).map_or(0, |index| index.commits))
    }

    /// Deletes the files in which nothing is live. Those in which something is, it may `rewrite`.
    fn delete(&self, rewrite: bool) -> Result<()> {
        let (chain, indexed, floor) = (self.chain, self.indexed()?, self.chain.runs.floor());
        let sources: BTreeSet<Name> =
            self.unsaved.iter().flat_map(|(id, pack)| [Name::Commit(id.commit()), *pack]).collect();
        let is_live = |name: &Name| match *name {
            _ if sources.contains(name) => true,
            Name::Pack(pack, _) if chain.index.dropped.contains(&pack) => false,
            Name::Pack(pack, _) if pack.layer == Layer::Exact && pack.commit <= self.exact_until => {
                self.needed_exact.contains(name)
            }
            Name::Record(id) if self.dead_exact.contains(&id) => false,
            _ if !self.prunes => true,
            Name::Commit(commit) => chain.runs.shows(commit) || commit > indexed,
            // The packs of a commit that is lost are of use again if that is restored.
            Name::Pack(pack, _) => pack.commit >= floor,
            // Where a gap has been filled, the record's pack may be of the exact layer, and absent.
            Name::Record(id) => self.needed.contains(&id) || chain.runs.shows(id.commit()),
            Name::Index(commits) => commits >= indexed || chain.runs.is_anchor(commits),
            Name::Mark(Mark::Lost, first, last) if last < floor => {
                self.needed.iter().any(|id| (first..=last).contains(&id.commit()))
            }
            Name::Mark(.., last) => last >= floor,
            Name::Fold(fold) => fold.last >= floor || fold.last > indexed,
            Name::Bundle(_) | Name::Start(_) => true,
        };
        let files: Vec<Name> =
            chain.shelf.listing().names.iter().copied().filter(|file| self.may_hold_dead(file)).collect();
        for file in files {
            if rewrite {
                chain.shelf.retain(file, is_live)?;
            } else if !chain.shelf.members(file)?.iter().any(is_live) {
                chain.shelf.delete(file)?;
            }
        }
        chain.shelf.folder.sync()
    }

    /// This saves reading the table of every bundle.
    fn may_hold_dead(&self, file: &Name) -> bool {
        let Name::Bundle(bundle) = file else { return true };
        (self.prunes && (bundle.cargo == Cargo::Records || bundle.first < self.chain.first_commit()))
            || (bundle.cargo == Cargo::Records && !self.dead_exact.is_empty())
            || (bundle.cargo == Cargo::Exact && bundle.first <= self.exact_until)
            || self.chain.index.dropped.iter().any(|pack| bundle.commits().contains(&pack.commit))
    }

    fn save_some(&mut self) -> Result<()> {
        let (mut outbox, mut saved) = (Outbox::repacking(&self.chain.shelf), 0);
        for &(id, _) in &self.unsaved {
            if outbox.bytes >= BATCH_BYTES {
                break;
            }
            let (bytes, _) = self.chain.shelf.record_file(id)?.seal(&self.chain.directory.path)?;
            outbox.add(vec![(Name::Record(id), bytes)])?;
            saved += 1;
        }
        outbox.flush()?;
        self.unsaved.drain(..saved);
        Ok(())
    }
}
