//! Repair: restoring what is damaged from other copies, and confining the loss of what none of them has.
//!
//! Nothing is deleted until all that was sound in it is safe elsewhere.

mod folds;
mod loss;
mod restore;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use crate::error::catch;
use crate::files::Name;
use crate::files::index::Index;
use crate::shelf::Shelf;
use crate::verify::Flaw;
use crate::{Chain, Error, Observer, Problem, Result, Store, tidy};

/// A file that is restored can bring more damage to light, but not without end.
const ROUNDS: usize = 8;

/// What [`Store::repair`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Repaired {
    /// The number of damaged or missing files that were restored.
    pub files: u64,
    /// The size of what was written for them.
    pub bytes: u64,
    /// The files that no copy at hand has.
    pub problems: Vec<Problem>,
}

/// How far a repair goes.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Extent {
    /// It only restores.
    Restore,
    /// It also marks what is lost, so that the rest goes on. A later repair can undo that.
    Mark,
    /// It also counts offsets on past a lost commit whose items no index knows.
    Recount,
}

/// The repair of one copy of a chain, whose lock the caller holds.
pub(crate) struct Repair<'a> {
    /// Other copies, which are known to have the same history.
    sources: &'a [Arc<Shelf>],
    /// The replicas that those are.
    asked: &'a [String],
    /// What the commits add up to, as a program that has been running knows it.
    known: Option<&'a Index>,
    /// The last commit that the copy is known to have had, whatever its files say.
    had: u64,
    observer: &'a dyn Observer,
    /// The files that no copy has.
    hopeless: BTreeSet<Name>,
    /// The files that were damaged or missing, and are not now.
    restored: BTreeSet<Name>,
    bytes: u64,
    has_changed: bool,
}

impl<'a> Repair<'a> {
    pub fn new(sources: &'a [Arc<Shelf>], asked: &'a [String], observer: &'a dyn Observer) -> Self {
        let (hopeless, restored) = (BTreeSet::new(), BTreeSet::new());
        Self {
            sources,
            asked,
            known: None,
            had: 0,
            observer,
            hopeless,
            restored,
            bytes: 0,
            has_changed: false,
        }
    }

    pub fn knowing(self, index: &'a Index) -> Self {
        Self { known: Some(index), ..self }
    }

    /// Reads the whole chain, and does what it can. It tells the observer of each loss that is new.
    pub fn run(mut self, chain: &Chain, extent: Extent) -> Result<Repaired> {
        let mut flaws = chain.verify(self.observer)?.1;
        let is_old = |flaw: &&Flaw| flaw.problem.is_lost;
        let old: BTreeSet<_> = flaws.iter().filter(is_old).map(|flaw| flaw.problem.path.clone()).collect();
        for stage in [Extent::Restore, Extent::Mark, Extent::Recount].into_iter().filter(|it| *it <= extent) {
            for _ in 0..ROUNDS {
                if flaws.is_empty() || !self.round(chain, &flaws, stage)? {
                    break;
                }
                flaws = chain.verify(&Cancelling(self.observer))?.1;
            }
        }
        let chain = chain.reopened()?;
        loss::forget_what_is_back(&chain, &flaws)?;
        if !self.restored.is_empty() && chain.problem.is_none() {
            // Another copy may have given back what a removal had deleted here.
            catch(tidy::sweep(&chain, tidy::Scope::Dropped))?.ok();
            tidy::forget_purges(&chain.shelf)?;
        }
        let problems: Vec<Problem> = flaws.into_iter().map(|flaw| flaw.problem).collect();
        for problem in problems.iter().filter(|problem| problem.is_lost && !old.contains(&problem.path)) {
            self.observer.tell(&format!("{problem}, and no copy at hand is sound; what it held is left out"));
        }
        Ok(Repaired { files: self.restored.len() as u64, bytes: self.bytes, problems })
    }

    /// Returns whether it changed anything.
    fn round(&mut self, chain: &Chain, flaws: &[Flaw], stage: Extent) -> Result<bool> {
        self.has_changed = false;
        self.restore_commits(&chain.reopened()?, flaws)?;
        self.restore_records(&chain.reopened()?, flaws)?;
        // Only what is still damaged after all that could be restored has been is a loss.
        let may_give_up = stage >= Extent::Mark && !self.has_changed;
        if may_give_up {
            self.mark_losses(&chain.reopened()?, flaws)?;
        }
        self.rebuild_bundles(&chain.reopened()?, flaws, may_give_up)?;
        self.restore_indexes(&chain.reopened()?, flaws)?;
        if stage == Extent::Recount && !self.has_changed {
            self.recount(&chain.reopened()?)?;
        }
        Ok(self.has_changed)
    }

    fn put(&mut self, shelf: &Shelf, name: Name, bytes: &[u8]) -> Result<()> {
        shelf.put(name, bytes, true)?;
        self.bytes += bytes.len() as u64;
        self.has_changed = true;
        shelf.folder.sync()
    }
}

/// Passes on only the wish to stop, for work that is done over.
struct Cancelling<'a>(&'a dyn Observer);

impl Observer for Cancelling<'_> {
    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

impl Store {
    /// Reads the whole store, and restores each damaged or missing file: from the replicas that it has been
    /// pushed to, from the second copies that it keeps of a few or, where one bit has flipped, from its checksum.
    ///
    /// What cannot be restored is marked as lost, and readers and writers go on without it. A chain that another
    /// process is writing is left, with a notice.
    pub fn repair(&mut self, observer: &dyn Observer) -> Result<Repaired> {
        self.repair_all(Extent::Recount, observer)
    }

    /// Does some upkeep, and if that meets damage, again after a repair.
    pub(crate) fn despite_damage<T>(
        &mut self,
        observer: &dyn Observer,
        mut work: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        match work(self) {
            Err(Error::Damaged(problem)) => {
                observer.tell(&format!("repairing the store, because {problem}"));
                self.repair_all(Extent::Mark, observer)?;
                work(self)
            }
            outcome => outcome,
        }
    }

    /// Restores what the replicas or the head have of the writer's own chain.
    pub(crate) fn restore(&mut self, writer: &str) -> Result<()> {
        let chain = &self.chains[writer];
        let next = Name::Commit(chain.commits() + 1);
        if chain.replicas()?.is_empty() && chain.shelf.in_head(next)?.is_none() {
            return Ok(());
        }
        self.repair_chain(writer, Extent::Restore, &()).map(drop)
    }

    fn repair_all(&mut self, extent: Extent, observer: &dyn Observer) -> Result<Repaired> {
        self.refresh()?;
        let mut all = Repaired::default();
        for writer in self.chains.keys().cloned().collect::<Vec<_>>() {
            let _lock = match self.hold(&writer) {
                Err(error @ Error::Locked(_)) => {
                    observer.tell(&format!("left {writer:?} as it is: {error}"));
                    continue;
                }
                lock => lock?,
            };
            let repaired = self.repair_chain(&writer, extent, observer)?;
            all.files += repaired.files;
            all.bytes += repaired.bytes;
            all.problems.extend(repaired.problems);
        }
        Ok(all)
    }

    fn repair_chain(&mut self, writer: &str, extent: Extent, observer: &dyn Observer) -> Result<Repaired> {
        let before = self.chains[writer].clone();
        let chain = before.reopened()?;
        let (mut sources, mut asked) = (Vec::new(), Vec::new());
        for held in chain.replicas()? {
            match self.replica_of(&held).and_then(|replica| replica.source_for(&chain, &held)) {
                Ok(source) => {
                    sources.push(source);
                    asked.push(held.name);
                }
                Err(error) => observer.tell(&format!("nothing is restored from {}: {error}", held.name)),
            }
        }
        let mut repair = Repair::new(&sources, &asked, observer);
        if self.writer() == Some(writer) && before.problem.is_none() {
            repair = Repair { had: before.commits(), ..repair.knowing(&before.index) };
        }
        let repaired = repair.run(&chain, extent);
        self.chains.insert(writer.into(), Arc::new(chain.reopened()?));
        repaired
    }
}
