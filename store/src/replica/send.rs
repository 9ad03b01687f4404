//! Sending one chain to a replica, from where that really is.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::compare::{fingerprint_at, is_same_until, strands_commits};
use super::copy::Copy;
use super::push::Emptiness;
use super::{Exact, PushOptions, Replica, Transferred};
use crate::bookmark::{Held, Holder, Witness};
use crate::files::index::{Fingerprint, fingerprint};
use crate::files::seal::Sealed;
use crate::folder::{Directory, Lock};
use crate::listing::Listing;
use crate::shelf::Shelf;
use crate::store::PATIENCE;
use crate::{Bookmark, Chain, Observer, Result};

/// A replica gets an index about this often, so that it opens quickly, or less often if the index is large.
const INDEX_EVERY: u64 = 1024;
/// For this long, pushes to a bucket go by its last listing, which costs more bytes than a small commit. A clone is
/// still found out at once, by the name of its commit.
const LISTING_HOLDS: Duration = Duration::from_secs(20);

/// Where a push goes on. What the replica had when it was last seen is looked at again only if its names show a hole.
struct Start {
    /// The replica has the view up to this commit, but for its gaps.
    whole: u64,
    /// What it can be relied on for meanwhile, which ends before a gap that this copy can fill.
    bookmark: Bookmark,
    /// Whether it has lost files that sending commits does not bring back.
    has_lost_files: bool,
}

impl Start {
    /// The replica was `sent` so much, and showed the commits up to `top` when this push found it.
    fn find(chain: &Chain, replica: &Listing, sent: Bookmark, top: u64) -> Self {
        let runs = replica.runs();
        let has_shrunk = top < sent.commit;
        let before = |hole: Option<u64>| if has_shrunk { 0 } else { hole.map_or(u64::MAX, |hole| hole - 1) };
        let hole = replica.first_lacking(&chain.index, &runs);
        let exact_hole = chain.shelf.listing().first_exact_absent_from(replica, &runs);
        let whole = before(hole).min(sent.commit);
        let exact_whole = before(exact_hole).min(sent.position);
        let first_gap = runs.gaps().find_map(|gap| chain.runs.within(gap.start..=gap.end - 1).next());
        let before_gap = first_gap.map_or(u64::MAX, |gap| gap - 1);
        Self {
            whole,
            bookmark: Bookmark { commit: whole.min(before_gap), position: exact_whole.min(before_gap) },
            has_lost_files: has_shrunk
                || hole.is_some_and(|hole| hole <= sent.commit && !chain.runs.shows(hole)),
        }
    }
}

impl Replica {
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
        let held = chain.held_by(Holder::Replica, &self.name, "")?;
        let ((target, listed_at), _lock) = match self.take_listing(chain, sent(held.as_ref()), options) {
            Some(recent) => (recent, None),
            None => self
                .open_target(chain, held.as_ref(), options, observer)
                .map(|(it, lock)| ((it, Instant::now()), lock))?,
        };
        let top = target.listing().runs().top();
        if !self.has_history_of(chain, &target, held.as_ref())? && !options.trust {
            return Err(self.unproven(chain.writer()));
        }
        // Sending on from a hole would hide the commits behind it that only the replica still has.
        if strands_commits(&target, &chain.runs) {
            self.repair_there(chain, moved, observer)?;
            target.relist()?;
        }
        let listing = target.listing();
        self.tell_of_mismatch(chain, listing.runs().top(), observer);
        let start = Start::find(chain, &listing, sent(held.as_ref()), top);
        self.note(chain, start.bookmark, print_of(chain, start.bookmark.commit, held.as_ref()), observer);

        let lost_before = moved.lost;
        let mut copy = Copy::new([&chain.shelf, &target], chain, moved, observer);
        copy.distrusts = true;
        if !self.send_view(&mut copy, &start, top)? {
            return Ok(copy.met_damage.get());
        }
        let position = send_exact(&self.name, options, start.bookmark.position..=exact_until, &mut copy)?;
        self.note(chain, Bookmark { commit: chain.commits(), position }, fingerprint(chain.head()), observer);
        let met_damage = copy.met_damage.get();
        let wants_repair = copy.wants_repair.get() || waits_at_lost_commit(chain, &target, &listing);
        drop(copy);

        if options.verify
            || wants_repair
            || (start.has_lost_files && self.open_chain(chain.writer())?.problem.is_some())
        {
            moved.lost = lost_before + self.repair_there(chain, moved, observer)?;
        } else if self.directory().is_none() && target.listing().unlisted > 0 {
            self.listed.insert(chain.writer().into(), (target, listed_at));
        }
        Ok(met_damage)
    }

    /// The last push's listing, if it is fresh and there is only something new to send. A push that fails leaves none.
    fn take_listing(
        &mut self,
        chain: &Chain,
        sent: Bookmark,
        options: &PushOptions,
    ) -> Option<(Arc<Shelf>, Instant)> {
        let (target, listed_at) = self.listed.remove(chain.writer())?;
        let is_plain = options.exact == Exact::Nothing && !options.verify && sent.commit < chain.commits();
        let is_current = listed_at.elapsed() < LISTING_HOLDS && target.listing().runs().top() == sent.commit;
        // If the push has to list it again, that need not name all that has been sent since.
        target.note(|listing| listing.unlisted = sent.commit);
        (is_plain && is_current).then_some((target, listed_at))
    }

    /// Lists as much of the replica's copy as the push takes, and locks it if it is in a directory.
    fn open_target(
        &self,
        chain: &Chain,
        held: Option<&Held>,
        options: &PushOptions,
        observer: &dyn Observer,
    ) -> Result<(Arc<Shelf>, Option<Lock>)> {
        let sent = sent(held);
        let list_from = match &options.exact {
            _ if options.verify => 0,
            Exact::Nothing => sent.commit,
            Exact::All => sent.commit.min(sent.position),
            Exact::Records(_) => 0,
        };
        let target = Shelf::open_from(self.folder(chain.writer()), list_from)?;
        if let Some(held) = held.filter(|_| sent.commit > 0 && target.listing().names.is_empty()) {
            self.allow_filling(chain, held, options, observer)?;
        }
        let lock = self.directory().map(|root| lock(root, chain.writer(), &target)).transpose()?;
        Ok((target, lock))
    }

    /// Fails if the replica has another history. Returns false if that cannot be told.
    fn has_history_of(&self, chain: &Chain, target: &Shelf, held: Option<&Held>) -> Result<bool> {
        let listing = target.listing();
        let top = listing.runs().top();
        // Behind a hole, the replica may have commits of another history.
        let last = listing.last_commit().min(chain.commits());
        let last = if listing.has_commit(last) { last } else { top.min(chain.commits()) };
        if last <= top && self.agrees_at(chain, top) {
            return Ok(true);
        }
        let remembered = held.map(|held| (held.bookmark.commit, held.witness.fingerprint));
        is_same_until(&chain.shelf, target, last, remembered)
    }

    /// Sends the commits, and notes that the replica has them. It showed those up to `top` before.
    /// Returns false if they have to be looked at again by the next push.
    fn send_view(&mut self, copy: &mut Copy, start: &Start, top: u64) -> Result<bool> {
        let chain = copy.local;
        let head = chain.commits();
        copy.commits(start.whole, &chain.runs, || Ok(Some(chain.index.clone())))?;
        if is_index_due(chain, top)? && !copy.target.listing().indexes().any(|index| index == head) {
            copy.index(&chain.index)?;
        }
        // Files that another tool copied there may not be durable yet.
        copy.target.folder.sync()?;
        let print = fingerprint(chain.head());
        self.agreed.insert(chain.writer().into(), (head, print));
        let is_sure = self.directory().is_some() || copy.recheck_needs(start.whole)?;
        if is_sure {
            self.note(chain, Bookmark { commit: head, ..start.bookmark }, print, copy.observer);
        }
        Ok(is_sure)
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
        observer.tell(&format!("{} has lost all of {:?}, and is filled again", self.name, chain.writer()));
        Ok(())
    }

    /// Says so if the replica, whose last commit is `top`, will not end up with just what the chain has.
    fn tell_of_mismatch(&self, chain: &Chain, top: u64, observer: &dyn Observer) {
        let (name, writer) = (&self.name, chain.writer());
        if top > chain.commits().max(chain.shelf.listing().last_commit()) {
            observer.tell(&format!(
                "{name} is ahead of this store, with commit {top} of {writer:?}; pull to catch up"
            ));
        } else if chain.runs.floor() > top + 1 {
            let (first, last) = (top + 1, chain.runs.floor() - 1);
            observer.tell(&format!(
                "commits {first} to {last} of {writer:?} were pruned here, so {name} will lack them"
            ));
        }
    }

    /// A store that cannot be written, such as a backup, can still be pushed.
    fn note(&self, chain: &Chain, bookmark: Bookmark, print: Fingerprint, observer: &dyn Observer) {
        let witness =
            Witness { fingerprint: print, mount: self.directory().and_then(Directory::mount_depth) };
        if let Err(error) = chain.move_bookmark(Holder::Replica, &self.name, "", bookmark, witness) {
            observer.tell(&format!("prune will not know what has been pushed: {error}"));
        }
    }
}

/// Returns the commit up to which the replica has all of the exact layer that is here. It had it up to the start
/// of `limits`, and gets none past their end.
fn send_exact(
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
            copy.observer.tell(&format!(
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

/// How far the replica had got when it was last seen.
fn sent(held: Option<&Held>) -> Bookmark {
    held.map(|held| held.bookmark).unwrap_or_default()
}

/// A commit's fingerprint, which the bookmark may remember after the chain has forgotten it.
fn print_of(chain: &Chain, commit: u64, held: Option<&Held>) -> Fingerprint {
    match held {
        Some(held) if held.bookmark.commit == commit => held.witness.fingerprint,
        _ => fingerprint_at(&chain.shelf, commit).ok().flatten().unwrap_or_default(),
    }
}

/// Whether the replica has a damaged commit that is lost here. Its readers wait until that is marked there too.
fn waits_at_lost_commit(chain: &Chain, target: &Shelf, listing: &Listing) -> bool {
    let mut lost_here = chain.runs.gaps().flat_map(|gap| listing.commits(gap.start..=gap.end - 1));
    lost_here.any(|number| target.commit(number).is_err())
}
