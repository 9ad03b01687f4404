use super::compare::is_same_until;
use super::copy::Copy;
use super::repair::repair;
use super::{Exact, Replica, Transferred};
use crate::files::Name;
use crate::folder::check_writer;
use crate::listing::Runs;
use crate::load::state_at;
use crate::shelf::Shelf;
use crate::{Chain, Error, Observer, Problem, Result, Store, Verification, tidy};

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
    /// Of a chain that the store has nothing of, fetches only what it takes to go on writing it.
    pub take_over: bool,
    /// Takes the two for one history where so much has been pruned that this cannot be checked.
    pub trust: bool,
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
        let has_gap = store.chains[writer].gaps().next().is_some();
        let list_from = if is_damaged || has_gap || options.exact != Exact::Nothing {
            0
        } else {
            store.chains[writer].commits()
        };
        let source = Shelf::open_from(self.folder(writer), list_from)?;
        let (ours, theirs) =
            (store.chains[writer].shelf.listing().last_commit(), source.listing().runs().top());
        let is_agreed = !is_damaged && self.agrees_at(&store.chains[writer], ours.min(theirs));
        if !is_agreed
            && !is_same_until(&store.chains[writer].shelf, &source, ours.min(theirs), None)?
            && !options.trust
        {
            // A source that is long behind has nothing to give.
            return if theirs < ours && !is_damaged { Ok(()) } else { Err(self.unproven(writer)) };
        }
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

        let copied = self.fetch_commits(&store.chains[writer], &source, options, moved, observer);
        store.reload(writer)?;
        let chain = &store.chains[writer];
        copied.and(chain.require_whole())?;
        let problems = if problems.is_empty() { problems } else { problems_of(store, writer)? };
        tidy::index_if_due(chain)?;
        self.agreed.extend(chain.index.fingerprint_of(theirs).map(|print| (writer.into(), (theirs, print))));
        let mut copy = Copy {
            source: &source,
            target: &chain.shelf,
            local: &chain.shelf,
            distrusts: false,
            moved,
            observer,
        };
        match &options.exact {
            Exact::Nothing => {}
            Exact::Records(records) => copy.exact(records.get(writer).into_iter().flatten().copied())?,
            Exact::All => copy.exact(copy.exact_records(chain.runs.within(1..=u64::MAX), &chain.index)?)?,
        }
        let lacked = problems.first().map(|problem| format!("{problem}, and this replica has no sound copy"));
        lacked.map_or(Ok(()), |reason| {
            Err(Error::Replica { replica: self.name.clone(), reason, is_transient: false })
        })
    }

    fn fetch_commits(
        &self,
        chain: &Chain,
        source: &Shelf,
        options: &PullOptions,
        moved: &mut Transferred,
        observer: &dyn Observer,
    ) -> Result<()> {
        let (writer, head, listing) = (chain.writer(), chain.commits(), source.listing());
        let (mut runs, top) = (listing.runs(), listing.runs().top());
        if options.take_over && head == 0 {
            runs = Runs::default().ending_at(listing.last_commit());
        } else if head > 0 && runs.last().start > head + 1 {
            observer.notice(&format!(
                "{} has pruned some commits of {writer:?} after {head}, so this store will lack them",
                self.name
            ));
        }
        let state = || {
            let whole = Shelf::open(source.folder.clone())?;
            state_at(&whole, runs.top())?
                .ok_or_else(|| Error::damaged(whole.folder.path(""), "lacks a commit or an index"))
        };
        let mut copy =
            Copy { source, target: &chain.shelf, local: &chain.shelf, distrusts: false, moved, observer };
        copy.commits(head, &runs, state)?;
        // A later file may only have been listed before an earlier one had arrived.
        let is_stuck = listing.last_commit() > runs.top().max(head) && source.relist()?.runs().top() == top;
        if is_stuck { Err(source.missing(Name::Commit(top + 1))) } else { Ok(()) }
    }
}

fn problems_of(store: &Store, writer: &str) -> Result<Vec<Problem>> {
    let mut found = Verification::default();
    store.chains[writer].verify(&mut found, &()).map(|()| found.problems)
}
