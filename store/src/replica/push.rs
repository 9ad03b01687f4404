use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::compare::{fingerprint_at, is_same_until, strands_commits};
use super::copy::Copy;
use super::{Exact, Replica, Transferred};
use crate::bookmark::{Held, Holder, Witness};
use crate::files::index::{Fingerprint, fingerprint};
use crate::files::seal::Sealed;
use crate::folder::{Directory, Lock};
use crate::repair::{Extent, Repair};
use crate::shelf::Shelf;
use crate::store::PATIENCE;
use crate::{Bookmark, Chain, Error, Observer, Result, Store};

/// A replica gets an index about this often, so that it opens quickly, or less often if the index is large.
const INDEX_EVERY: u64 = 1024;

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
    fn repair_there(&self, chain: &Chain, moved: &mut Transferred, observer: &dyn Observer) -> Result<u64> {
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

    /// Sends the view, and of the exact layer no commit's after `exact_until`. Returns whether it met damage here.
    pub(super) fn send_chain(
        &mut self,
        chain: &Chain,
        options: &PushOptions,
        exact_until: u64,
        moved: &mut Transferred,
        observer: &dyn Observer,
    ) -> Result<bool> {
        // A commit that a power cut could still undo here must not reach the replica.
        chain.directory.settle(&chain.directory.path)?;
        let (writer, head) = (chain.writer(), chain.commits());
        let known = chain.held_by(Holder::Replica, &self.name, "")?;
        let remembered = known.as_ref().map(|held| (held.bookmark.commit, held.witness.fingerprint));
        let Bookmark { commit: sent, position: exact_sent } =
            known.as_ref().map(|held| held.bookmark).unwrap_or_default();
        let list_from = match &options.exact {
            _ if options.verify => 0,
            Exact::Nothing => sent,
            Exact::All => sent.min(exact_sent),
            Exact::Records(_) => 0,
        };
        let target = Shelf::open_from(self.folder(writer), list_from)?;
        if let Some(held) = known.filter(|_| sent > 0 && target.listing().names.is_empty()) {
            self.allow_filling(chain, &held, options, observer)?;
        }
        let _lock = self.directory().map(|root| lock(root, writer, &target)).transpose()?;

        let top = target.listing().runs().top();
        // Behind a hole, the replica may have commits of another history.
        let last = target.listing().last_commit().min(head);
        let last = if target.listing().has_commit(last) { last } else { top.min(head) };
        let is_agreed = last <= top && self.agrees_at(chain, top);
        if !is_agreed && !is_same_until(&chain.shelf, &target, last, remembered)? && !options.trust {
            return Err(self.unproven(writer));
        }
        // Sending on from a hole would hide the commits behind it that only the replica still has.
        if strands_commits(&target, &chain.runs) {
            self.repair_there(chain, moved, observer)?;
            target.relist()?;
        }
        let (listing, runs) = (target.listing(), target.listing().runs());
        self.tell_of_mismatch(chain, runs.top(), observer);

        // What the replica had when it was last seen is looked at again only if its names show a hole.
        let hole = listing.first_lacking(&chain.index, &runs);
        let before = |hole: Option<u64>| if top < sent { 0 } else { hole.map_or(u64::MAX, |it| it - 1) };
        let whole = before(hole).min(sent);
        let exact_hole = chain.shelf.listing().first_exact_absent_from(&listing, &runs);
        let exact_whole = before(exact_hole).min(exact_sent);
        let first_gap = runs.gaps().find_map(|gap| chain.runs.within(gap.start..=gap.end - 1).next());
        let [commit, position] =
            [whole, exact_whole].map(|whole| first_gap.map_or(whole, |gap| whole.min(gap - 1)));
        let print = remembered.filter(|(sent, _)| *sent == commit).map(|(_, print)| print);
        let print = print.or(fingerprint_at(&chain.shelf, commit).ok().flatten());
        self.note(chain, Bookmark { commit, position }, print.unwrap_or_default(), observer);

        let lost_before = moved.lost;
        let mut copy = Copy::new([&chain.shelf, &target], chain, moved, observer);
        copy.distrusts = true;
        copy.commits(whole, &chain.runs, || Ok(Some(chain.index.clone())))?;
        if is_index_due(chain, top)? && !target.listing().indexes().any(|index| index == head) {
            copy.index(&chain.index)?;
        }
        // Files that another tool copied there may not be durable yet.
        target.folder.sync()?;
        let print = fingerprint(chain.head());
        self.agreed.insert(writer.into(), (head, print));
        self.note(chain, Bookmark { commit: head, position }, print, observer);

        let position = push_exact(&self.name, options, position..=exact_until, &mut copy)?;
        self.note(chain, Bookmark { commit: head, position }, print, observer);
        let met_damage = copy.met_damage.get();
        let wants_repair = copy.wants_repair.get();
        drop(copy);
        let has_lost_files = top < sent || hole.is_some_and(|hole| hole <= sent && !chain.runs.shows(hole));
        // Its readers wait at a damaged commit until that is marked there too.
        let mut lost_here = chain.runs.gaps().flat_map(|gap| listing.commits(gap.start..=gap.end - 1));
        let wants_repair = wants_repair || lost_here.any(|number| target.commit(number).is_err());
        if options.verify || wants_repair || (has_lost_files && self.open_chain(writer)?.problem.is_some()) {
            moved.lost = lost_before + self.repair_there(chain, moved, observer)?;
        }
        Ok(met_damage)
    }

    /// Fails if filling a replica that is empty now would put the data where it is not meant to be.
    fn allow_filling(
        &self,
        chain: &Chain,
        held: &Held,
        options: &PushOptions,
        observer: &dyn Observer,
    ) -> Result<()> {
        match self.emptiness(held) {
            Emptiness::Emptied => {}
            Emptiness::Deleted | Emptiness::Unknown if !options.must_remain && !chain.runs.is_pruned() => {}
            _ => return Err(self.vanished(chain.writer())),
        }
        observer.notice(&format!("{} has lost all of {:?}, and is filled again", self.name, chain.writer()));
        Ok(())
    }

    /// Says so if the replica, whose last commit is `top`, will not end up with just what the chain has.
    fn tell_of_mismatch(&self, chain: &Chain, top: u64, observer: &dyn Observer) {
        let (name, writer) = (&self.name, chain.writer());
        if top > chain.commits().max(chain.shelf.listing().last_commit()) {
            observer.notice(&format!(
                "{name} is ahead of this store, with commit {top} of {writer:?}; pull to catch up"
            ));
        } else if chain.runs.floor() > top + 1 {
            let (first, last) = (top + 1, chain.runs.floor() - 1);
            observer.notice(&format!(
                "commits {first} to {last} of {writer:?} were pruned here, so {name} will lack them"
            ));
        }
    }

    /// A store that cannot be written, such as a backup, can still be pushed.
    fn note(&self, chain: &Chain, bookmark: Bookmark, print: Fingerprint, observer: &dyn Observer) {
        let witness =
            Witness { fingerprint: print, mount: self.directory().and_then(Directory::mount_depth) };
        if let Err(error) = chain.move_bookmark(Holder::Replica, &self.name, "", bookmark, witness) {
            observer.notice(&format!("prune will not know what has been pushed: {error}"));
        }
    }
}

/// Returns the commit up to which the replica has all of the exact layer that is here. It had it up to the start
/// of `limits`, and gets none past their end.
fn push_exact(
    name: &str,
    options: &PushOptions,
    limits: RangeInclusive<u64>,
    copy: &mut Copy,
) -> Result<u64> {
    let chain = copy.local;
    let (sent, last) = (*limits.start(), chain.commits().min(*limits.end()));
    match &options.exact {
        Exact::Nothing => Ok(sent),
        Exact::Records(records) => {
            // A range is asked for again and again, and moves no bookmark.
            copy.distrusts = false;
            copy.exact(records.get(chain.writer()).into_iter().flatten().copied()).map(|()| sent)
        }
        Exact::All => {
            let shown = copy.target.listing().runs();
            let first = if options.verify { 1 } else { sent + 1 };
            let commits = chain.runs.within(first..=last).filter(|commit| shown.shows(*commit));
            copy.exact(copy.exact_records(commits)?)?;
            let is_unsent = |first: &u64| *first <= last && chain.runs.shows(*first) && !shown.shows(*first);
            let Some(unsent) = chain.shelf.first_exact(sent + 1)?.filter(is_unsent) else {
                return Ok(last.max(sent));
            };
            let writer = chain.writer();
            copy.observer.notice(&format!(
                "{name} has pruned commit {unsent} of {writer:?}, so its exact layer is not sent"
            ));
            Ok(unsent - 1)
        }
    }
}

fn is_index_due(chain: &Chain, replica_has: u64) -> Result<bool> {
    let crosses = |every: u64| replica_has / every < chain.commits() / every;
    let bytes = || chain.index.seal(&chain.directory.path).map(|(bytes, _)| bytes.len() as u64);
    Ok(crosses(INDEX_EVERY) && crosses((bytes()? / 64).max(INDEX_EVERY).next_power_of_two()))
}

/// Keeps a directory from being pruned or compacted during the push, and lists it as it then is.
fn lock(root: &Directory, writer: &str, target: &Shelf) -> Result<Lock> {
    if target.listing().names.is_empty() {
        root.writers()?;
    }
    let lock = root.join(writer).lock(PATIENCE)?;
    target.relist().map(|_| lock)
}
