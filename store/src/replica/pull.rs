use std::sync::Arc;

use super::compare::{is_same_until, strands_commits};
use super::copy::Copy;
use super::{Exact, Replica, Transferred};
use crate::files::Name;
use crate::folder::check_writer;
use crate::listing::Runs;
use crate::load::state_at;
use crate::repair::{Extent, Repair};
use crate::shelf::Shelf;
use crate::{Chain, Error, Observer, Result, Store, tidy};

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
    /// Of a chain that the store has nothing of, fetches only what it takes to go on writing it. The store
    /// then counts as that writer's own.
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
        let chain = &store.chains[writer];
        let is_damaged = chain.problem.is_some() || (options.verify && !chain.verify(&())?.1.is_empty());
        let has_gap = store.chains[writer].gaps().next().is_some();
        let (folder, head) = (store.chains[writer].directory.path.clone(), store.chains[writer].commits());
        // The exact layer of an old commit may arrive at any time.
        let list_from = match options.exact {
            _ if is_damaged || has_gap => 0,
            Exact::Nothing => head,
            Exact::All => self.exact_pulled.get(&folder).copied().filter(|last| *last <= head).unwrap_or(0),
            Exact::Records(_) => 0,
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
        let (sources, asked) = ([source.clone()], [self.name.clone()]);
        let repair = |store: &mut Store, extent, moved: &mut Transferred| {
            let chain = store.chains[writer].clone();
            let repaired = Repair::new(&sources, &asked, observer).run(&chain, extent)?;
            store.chains.insert(writer.into(), Arc::new(chain.reopened()?));
            moved.add_repair(&repaired);
            Ok::<_, Error>(repaired.problems)
        };
        let mut problems = Vec::new();
        if is_damaged {
            // Fetching on from a hole would hide the commits behind it that only this store still has.
            let strands = strands_commits(&store.chains[writer].shelf, &source.listing().runs());
            problems = repair(store, if strands { Extent::Mark } else { Extent::Restore }, moved)?;
        }

        let lost_before = moved.lost;
        let copied = self.fetch_commits(&store.chains[writer], &source, options, moved, observer);
        store.reload(writer)?;
        if copied.is_ok() && (!problems.is_empty() || moved.lost > lost_before) {
            problems = repair(store, Extent::Mark, moved)?;
            moved.lost = lost_before + problems.len() as u64;
        }
        let chain = &store.chains[writer];
        copied.and(chain.require_whole())?;
        tidy::index_if_due(chain)?;
        if options.take_over && chain.commits() > 0 {
            chain.claim()?;
        }
        self.agreed.extend(chain.index.fingerprint_of(theirs).map(|print| (writer.into(), (theirs, print))));
        let absent_before = moved.exact_files_absent;
        let mut copy = Copy::new([&source, &chain.shelf], chain, moved, observer);
        match &options.exact {
            Exact::Nothing => {}
            Exact::Records(records) => copy.exact(records.get(writer).into_iter().flatten().copied())?,
            Exact::All => copy.exact(copy.exact_records(chain.runs.within(list_from + 1..=u64::MAX))?)?,
        }
        if options.exact == Exact::All && copy.moved.exact_files_absent == absent_before {
            self.exact_pulled.insert(folder, chain.commits());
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
        } else if head > 0 && runs.floor() > head + 1 {
            observer.tell(&format!(
                "{} has pruned some commits of {writer:?} after {head}, so this store will lack them",
                self.name
            ));
        }
        let state = || state_at(&*Shelf::open(source.folder.clone())?, runs.top());
        Copy::new([source, &chain.shelf], chain, moved, observer).commits(head, &runs, state)?;
        // A later file may only have been listed before an earlier one had arrived.
        let is_stuck = listing.last_commit() > runs.top().max(head) && source.relist()?.runs().top() == top;
        if is_stuck { Err(source.missing(Name::Commit(top + 1))) } else { Ok(()) }
    }
}
