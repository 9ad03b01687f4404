use super::copy::Copy;
use super::repair::repair;
use super::{Exact, Replica, Transferred};
use crate::folder::check_writer;
use crate::listing::Runs;
use crate::load::load;
use crate::shelf::Shelf;
use crate::{Error, Observer, Problem, Result, Store, Verification, tidy};

/// What [`Replica::pull`] fetches.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PullOptions {
    /// Only these writers' chains. The default is all.
    pub writers: Vec<String>,
    /// The exact layer comes after the view.
    pub exact: Exact,
    /// Reads all that the store has, to find damage. Otherwise only what keeps it from opening is repaired.
    pub verify: bool,
    /// Fetches only what it takes to go on writing the chains, as if all their commits had been pruned.
    pub take_over: bool,
}

impl Replica {
    /// Fetches the commits that the store lacks, and restores its damaged files. Readers of the store go on.
    ///
    /// A writer that the replica does not have yet is no failure.
    pub fn pull(
        &mut self,
        store: &mut Store,
        options: &PullOptions,
        observer: &dyn Observer,
    ) -> Result<Transferred> {
        self.refuse_nesting(store)?;
        options.writers.iter().try_for_each(|writer| check_writer(writer))?;
        let mut moved = Transferred::default();
        let writers = match &options.writers[..] {
            [] => self.persist(&mut moved, observer, |replica, _| replica.writers())?,
            chosen => chosen.into(),
        };
        let pulled = self.for_each(&writers, &mut moved, observer, |replica, writer, moved| {
            replica.pull_chain(store, writer, options, moved, observer)
        });
        pulled.and(store.refresh()).map(|()| moved)
    }

    fn pull_chain(
        &mut self,
        store: &mut Store,
        writer: &str,
        options: &PullOptions,
        moved: &mut Transferred,
        observer: &dyn Observer,
    ) -> Result<()> {
        let _lock = store.lock(writer)?;
        let mut problems = if options.verify || store.chains[writer].problem.is_some() {
            problems_of(store, writer)?
        } else {
            Vec::new()
        };
        let is_damaged = !problems.is_empty();
        let list_from =
            if is_damaged || options.exact != Exact::Nothing { 0 } else { store.chains[writer].commits() };
        let source = Shelf::open_from(self.folder(writer), list_from)?;
        // A commit that is restored can bring more damage to light.
        while !problems.is_empty() {
            store.reopen(writer)?;
            repair(store, writer, &source, &problems, observer)?;
            let left = problems_of(store, writer)?;
            let repaired =
                problems.iter().filter(|old| left.iter().all(|still| still.path != old.path)).count();
            (problems, moved.repaired) = (left, moved.repaired + repaired as u64);
            if repaired == 0 {
                break;
            }
        }

        let chain = store.chains[writer].clone();
        let (mut runs, head) = (source.listing().runs(), chain.commits());
        let top = runs.top();
        let mut copy = Copy { source: &source, target: &chain.shelf, local: &chain.shelf, moved, observer };
        copy.compare(top.min(head))?;
        // The whole commits of the source are known only by opening it, which is done if there is a gap.
        let is_gap = top > head && (options.take_over || runs.last().start > head + 1);
        let opened = is_gap.then(|| load(&*Shelf::open(self.folder(writer))?)).transpose()?;
        if let Some(opened) = &opened {
            opened.problem.clone().map_or(Ok(()), |problem| Err(Error::Damaged(problem)))?;
            runs = if options.take_over {
                Runs::default().ending_at(opened.index.commits)
            } else {
                opened.runs.clone()
            };
        }
        if is_gap && head > 0 && !options.take_over {
            observer.notice(&format!(
                "{} has pruned some commits of {writer:?} after {head}, so this store will lack them",
                self.name
            ));
        }
        let state = || {
            opened.map(|opened| opened.index).ok_or(Error::Invalid("the replica changed while it was read"))
        };
        let copied = copy.commits(head + 1..=u64::MAX, &runs, state);

        store.reload(writer)?;
        let chain = &store.chains[writer];
        copied.and(chain.require_whole())?;
        let problems = if problems.is_empty() { problems } else { problems_of(store, writer)? };
        tidy::index_if_due(chain)?;
        let mut copy = Copy { source: &source, target: &chain.shelf, local: &chain.shelf, moved, observer };
        match &options.exact {
            Exact::Nothing => {}
            Exact::Records(records) => copy.exact(records.get(writer).into_iter().flatten().copied())?,
            Exact::All => {
                copy.exact(copy.exact_records(chain.runs.within(1..=u64::MAX), &chain.index.dropped)?)?
            }
        }
        let lacked = problems.first().map(|problem| format!("{problem}, and this replica has no sound copy"));
        lacked.map_or(Ok(()), |reason| {
            Err(Error::Replica { replica: self.name.clone(), reason, is_transient: false })
        })
    }
}

fn problems_of(store: &Store, writer: &str) -> Result<Vec<Problem>> {
    let mut found = Verification::default();
    store.chains[writer].verify(&mut found, &()).map(|()| found.problems)
}
