use std::sync::Arc;
use std::time::Duration;

use super::{Exact, Replica, Transferred};
use crate::bookmark::{Held, Holder};
use crate::repair::{Extent, Repair};
use crate::{Chain, Error, Observer, Result, Store};

/// What [`Replica::push`] sends.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PushOptions {
    /// Only these writers' chains. The default is all.
    pub writers: Vec<String>,
    /// The exact layer goes after the whole view.
    pub exact: Exact,
    /// Fails if a directory that had commits is gone. Otherwise it is made again, unless some of them have been
    /// pruned. One that has only been emptied is always filled again, and one that is not mounted never.
    pub must_remain: bool,
    /// Reads all of the store and of the replica, and repairs each from the other.
    pub verify: bool,
    /// Takes the two for one history where so much has been pruned that this cannot be checked.
    pub trust: bool,
}

/// Why a replica that had commits may have none.
#[derive(PartialEq)]
pub(super) enum Emptiness {
    /// It is where it was, and its files have been deleted.
    Emptied,
    /// Its file system is mounted as it was, and its folder has been deleted or moved.
    Deleted,
    Unmounted,
    /// Its bookmark does not say where it was mounted.
    Unknown,
}

impl Replica {
    /// Sends the commits that the replica lacks, each after its data, and deletes nothing there that is sound.
    ///
    /// It writes only under each writer's name, and needs no lock on the store. It notes in the store how far
    /// the replica has got, so that [`Store::prune`] knows what is safe.
    pub fn push(
        &mut self,
        store: &Store,
        options: &PushOptions,
        observer: &dyn Observer,
    ) -> Result<Transferred> {
        self.refuse_nesting(store)?;
        options.writers.iter().try_for_each(|writer| store.require_writer(writer))?;
        let mut chains = store.chains.clone();
        chains.retain(|writer, _| options.writers.is_empty() || options.writers.contains(writer));
        let writers: Vec<String> = chains.keys().cloned().collect();
        let mut moved = Transferred::default();
        let view_only = PushOptions { exact: Exact::Nothing, verify: false, ..options.clone() };
        // With one chain, a single pass sends the view first and saves a look at the replica.
        let is_two_passes = writers.len() > 1 && options.exact != Exact::Nothing;
        for options in is_two_passes.then_some(&view_only).into_iter().chain([options]) {
            self.for_each(&writers, &mut moved, observer, |replica, writer, moved| {
                let chain = chains.get_mut(writer).expect("the writers are its keys");
                replica.push_chain(chain, options, moved, observer)
            })?;
        }
        let problem = chains.values().find_map(|chain| chain.problem.clone());
        problem.map_or(Ok(moved), |problem| Err(Error::Damaged(problem)))
    }

    /// Sends a chain, and repairs it from the replica if it turns out to be damaged.
    fn push_chain(
        &mut self,
        chain: &mut Arc<Chain>,
        options: &PushOptions,
        moved: &mut Transferred,
        observer: &dyn Observer,
    ) -> Result<()> {
        let is_repaired = options.verify || chain.problem.is_some();
        if is_repaired {
            self.repair_here(chain, moved, observer)?;
        }
        if chain.commits() == 0 {
            return Ok(());
        }
        let (lost, repaired) = (moved.lost, moved.repaired);
        let sent = self.send_chain(chain, options, u64::MAX, moved, observer);
        let met_damage = matches!(sent, Ok(true) | Err(Error::Damaged(_) | Error::PrunedCommit { .. }));
        if !met_damage || is_repaired || !self.repair_here(chain, moved, observer)? {
            return sent.map(drop);
        }
        // What the replica was told is lost may have been restored since.
        let verify = moved.lost > lost && moved.repaired > repaired;
        if verify || sent.is_err() {
            moved.lost = lost;
            self.send_chain(chain, &PushOptions { verify, ..options.clone() }, u64::MAX, moved, observer)?;
        }
        Ok(())
    }

    /// Repairs the store's own copy of a chain that has been pushed here before. Returns false if it cannot be
    /// changed now, as while its writer is at work.
    fn repair_here(
        &self,
        chain: &mut Arc<Chain>,
        moved: &mut Transferred,
        observer: &dyn Observer,
    ) -> Result<bool> {
        let Some(held) = chain.held_by(Holder::Replica, &self.name, "")? else { return Ok(false) };
        let Ok(_lock) = chain.directory.lock(Duration::ZERO) else { return Ok(false) };
        let fresh = chain.reopened()?;
        let Ok(source) = self.source_for(&fresh, &held) else { return Ok(false) };
        let repaired = Repair::new(&[source], &[held.name], observer).run(&fresh, Extent::Mark)?;
        moved.repaired += repaired.files;
        *chain = Arc::new(fresh.reopened()?);
        Ok(true)
    }

    /// Repairs the replica's copy of a chain, whose lock is held. Returns how many files neither side has.
    pub(super) fn repair_there(
        &self,
        chain: &Chain,
        moved: &mut Transferred,
        observer: &dyn Observer,
    ) -> Result<u64> {
        let sources = [chain.shelf.clone()];
        let repair = Repair::new(&sources, &[], observer).knowing(&chain.index);
        let repaired = repair.run(&self.open_chain(chain.writer())?, Extent::Mark)?;
        moved.add_repair(&repaired);
        Ok(repaired.problems.len() as u64)
    }

    pub(super) fn emptiness(&self, held: &Held) -> Emptiness {
        match (self.directory(), held.witness.mount) {
            (None, _) => Emptiness::Emptied,
            (Some(_), None) => Emptiness::Unknown,
            (Some(root), mount) if root.mount_depth() != mount => Emptiness::Unmounted,
            (Some(root), _) if root.exists() => Emptiness::Emptied,
            (Some(_), _) => Emptiness::Deleted,
        }
    }
}
