//! Whether a replica still holds what it was sent. A bookmark says only that it once did.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::compare::is_same_until;
use super::push::Emptiness;
use super::{Exact, PushOptions, Replica, Transferred};
use crate::bookmark::Held;
use crate::error::{catch, if_readable};
use crate::files::seal::Sealed;
use crate::files::{Mark, Name};
use crate::shelf::Shelf;
use crate::{Bookmark, Chain, Commit, Error, Layer, Observer, RecordId, Result, Store};

/// What a replica is taken to hold.
pub(crate) struct Claim {
    pub commits: RangeInclusive<u64>,
    pub view: bool,
    pub exact: bool,
}

/// What has become of a claim, and why.
pub(crate) enum Verdict {
    Holds,
    Away(String),
    Lacks(String),
}

impl Store {
    /// The replica of a bookmark. Nothing is contacted yet.
    pub(crate) fn replica_of(&self, held: &Held) -> Result<Replica> {
        if let Some(known) = self.replicas.iter().find(|known| known.name() == held.name) {
            return Ok(known.clone());
        } else if !held.has_whole_name() {
            return Err(Error::Usage("only the end of its name is known; push to it once more".into()));
        }
        // A store in a bucket has no disk to share.
        let replica = if is_directory(held) && self.root.path.is_absolute() {
            Replica::open_on(self.root.disk.clone(), &held.name)
        } else {
            Replica::open(&held.name)
        };
        Ok(replica?.with_retries(1))
    }

    /// Checks a claim, and sends again what the replica has lost of it. It fails only for a fault of this store.
    pub(crate) fn confirm_with(
        &self,
        chain: &Chain,
        held: &Held,
        claim: &Claim,
        observer: &dyn Observer,
    ) -> Result<Verdict> {
        // Damage here is told from damage there by looking here first.
        let earlier = earlier_needs(chain, claim, is_directory(held))?;
        let mut confirmation = Confirmation { chain, held, claim, earlier, is_short: false, observer };
        let mut moved = Transferred::default();
        let outcome = self.replica_of(held).and_then(|mut replica| {
            replica.persist(&mut moved, observer, |replica, moved| confirmation.attempt(replica, moved))
        });
        if moved.files > 0 {
            observer
                .tell(&format!("{} had lost some of {:?}, which was sent again", held.name, chain.writer));
        }
        match outcome {
            Ok(()) => Ok(Verdict::Holds),
            Err(Error::Cancelled) => Err(Error::Cancelled),
            Err(error @ (Error::Diverged { .. } | Error::Forked(_) | Error::Unproven { .. })) => {
                Ok(Verdict::Lacks(error.to_string()))
            }
            Err(error) if confirmation.is_short => Ok(Verdict::Lacks(error.to_string())),
            Err(error) => Ok(Verdict::Away(error.to_string())),
        }
    }
}

impl Replica {
    /// Checks that the replica still holds what the store has sent it, and sends again what is damaged or lost.
    ///
    /// A directory is read whole. Of a bucket it checks the commits that the store has, by the server's checksums.
    pub fn check(&mut self, store: &Store, observer: &dyn Observer) -> Result<Transferred> {
        let mut moved = Transferred::default();
        let writers: Vec<String> = store.chains.keys().cloned().collect();
        self.for_each(&writers, &mut moved, observer, |replica, writer, moved| {
            let chain = &store.chains[writer];
            let held = chain.replicas()?.into_iter().find(|held| held.name == replica.name);
            held.map_or(Ok(()), |held| replica.check_chain(chain, &held, moved, observer))
        })?;
        Ok(moved)
    }

    /// What a repair of the chain may take files from.
    pub(crate) fn source_for(&self, chain: &Chain, held: &Held) -> Result<Arc<Shelf>> {
        let source = Shelf::open(self.folder(chain.writer()))?;
        if source.listing().names.is_empty() && self.emptiness(held) != Emptiness::Emptied {
            return Err(self.vanished(chain.writer()));
        }
        self.require_same(chain, &source, held).map(|()| source)
    }

    fn check_chain(
        &mut self,
        chain: &Chain,
        held: &Held,
        moved: &mut Transferred,
        observer: &dyn Observer,
    ) -> Result<()> {
        let Bookmark { commit: sent, position: exact_sent } = held.bookmark;
        if self.directory().is_some() {
            let copy = self.open_chain(chain.writer())?;
            let flaws = copy.verify(observer)?.1;
            if flaws.iter().any(|flaw| !flaw.problem.is_lost) {
                return self.send_again(chain, exact_sent, moved, observer);
            }
            moved.lost += flaws.len() as u64;
            let could_help =
                |flaw: &crate::verify::Flaw| flaw.commits.iter().any(|commit| chain.runs.shows(*commit));
            if copy.commits() >= sent && !flaws.iter().any(could_help) {
                return Ok(());
            }
        }
        let claim = Claim { commits: chain.runs.floor().min(sent)..=sent, view: true, exact: true };
        Confirmation { chain, held, claim: &claim, earlier: Needs::new(), is_short: false, observer }
            .attempt(self, moved)
    }

    /// Pushes, with the exact layer up to this commit. A directory is repaired as well, and a bucket only
    /// where sending files cannot do, since that takes reading it.
    fn send_again(
        &mut self,
        chain: &Chain,
        exact_until: u64,
        moved: &mut Transferred,
        observer: &dyn Observer,
    ) -> Result<()> {
        let verify = self.directory().is_some() || chain.shelf.listing().has_marks(Mark::Purged);
        let options = PushOptions { exact: Exact::All, must_remain: true, verify, ..PushOptions::default() };
        self.send_chain(chain, &options, exact_until, moved, observer).map(drop)
    }

    fn require_same(&self, chain: &Chain, other: &Shelf, held: &Held) -> Result<()> {
        let last = other.listing().runs().top().min(chain.shelf.listing().last_commit());
        let remembered = Some((held.bookmark.commit, held.witness.fingerprint));
        if is_same_until(&chain.shelf, other, last, remembered)? {
            Ok(())
        } else {
            Err(self.unproven(chain.writer()))
        }
    }
}

fn is_directory(held: &Held) -> bool {
    Path::new(&held.name).is_absolute()
}

/// Records, each with the last commit that needs it.
type Needs = BTreeMap<RecordId, u64>;

/// What the claimed commits need of earlier ones, which either side may have pruned. Unless `all` is asked for,
/// it leaves out what stays here for later commits, so that a bucket need not be listed far back.
fn earlier_needs(chain: &Chain, claim: &Claim, all: bool) -> Result<Needs> {
    let mut needs = Needs::new();
    let originals = chain.spans(claim.commits.clone()).filter(|span| claim.view && span.fold.is_none());
    for number in originals.map(|span| span.first()) {
        let note = |_, id: RecordId| needs.extend((id.commit() < number).then_some((id, number)));
        chain.visit_needs(&*chain.commit(number)?, |stream| chain.index.is_live(stream), note)?;
    }
    let is_old = |id: RecordId| !chain.shows_original(id.commit());
    if !all && needs.keys().copied().any(is_old) {
        let staying = chain.needed_after(*claim.commits.end(), |stream| chain.keeps(stream), is_old)?;
        // What is read with a redacted record is of that form too, and cannot wait for it.
        needs.retain(|id, _| !staying.contains(id) || chain.shelf.stands_in(*id).unwrap_or(true));
    }
    Ok(needs)
}

/// The check of one claim, over as many attempts as the link takes.
struct Confirmation<'a> {
    chain: &'a Chain,
    held: &'a Held,
    claim: &'a Claim,
    /// What the claimed commits need of earlier ones.
    earlier: Needs,
    /// Whether the replica is known to have lost something, whatever has become of sending that again.
    is_short: bool,
    observer: &'a dyn Observer,
}

impl Confirmation<'_> {
    /// Succeeds if the replica holds the claim, at once or after what it has lost has been sent again.
    fn attempt(&mut self, replica: &mut Replica, moved: &mut Transferred) -> Result<()> {
        if self.audit(replica, moved)?.is_none() {
            return Ok(());
        }
        replica.send_again(self.chain, self.held.bookmark.position, moved, self.observer)?;
        match self.audit(replica, moved)? {
            Some(commit) => Err(Error::damaged(commit, "is not whole, though it was sent again")),
            None => Ok(()),
        }
    }

    /// Returns the path of the first commit that the replica does not hold, and moves its bookmark to before that.
    fn audit(&mut self, replica: &Replica, moved: &mut Transferred) -> Result<Option<PathBuf>> {
        let Self { chain, held, claim, observer, .. } = *self;
        let first = self.earlier.keys().map(|id| id.commit()).take(1).fold(*claim.commits.start(), u64::min);
        let first = *chain.shelf.listing().widened(first..=first).start();
        let target = Shelf::open_from(replica.folder(chain.writer()), first)?;
        if target.listing().names.is_empty() && replica.emptiness(held) != Emptiness::Emptied {
            self.is_short |= replica.emptiness(held) == Emptiness::Deleted;
            return Err(replica.vanished(chain.writer()));
        }
        replica.require_same(chain, &target, held)?;
        let Bookmark { commit: sent, position: exact_sent } = held.bookmark;
        let audit = Audit { chain, target: &target, claim, exact_sent, needed: OnceCell::new(), observer };
        let unsound = match audit.first_unsound(sent)? {
            Some(commit) => commit,
            None if audit.restore_records(&self.earlier, moved)? => return Ok(None),
            None => *claim.commits.start(),
        };
        self.is_short = true;
        let whole = unsound - 1;
        chain.rewind(held, Bookmark { commit: sent.min(whole), position: exact_sent.min(whole) })?;
        Ok(Some(target.path(Name::Commit(unsound))))
    }
}

/// One look at a replica.
struct Audit<'a> {
    chain: &'a Chain,
    target: &'a Shelf,
    claim: &'a Claim,
    /// The last commit whose exact layer the replica was sent.
    exact_sent: u64,
    needed: OnceCell<BTreeSet<RecordId>>,
    observer: &'a dyn Observer,
}

impl Audit<'_> {
    /// The first commit that the replica does not hold as well as this copy does. It was `sent` up to one.
    fn first_unsound(&self, sent: u64) -> Result<Option<u64>> {
        let runs = self.target.listing().runs();
        if runs.top() < sent {
            return Ok(Some(runs.top() + 1));
        }
        // What the replica has pruned, it had, and its owner has let go.
        let (mut next, last) = (runs.floor().max(*self.claim.commits.start()), *self.claim.commits.end());
        while let Some(own) = self.chain.spans(next..=last).next() {
            self.observer.step(0)?;
            let number = own.first();
            let other = self.target.span_around(number, number..=last);
            next = own.last().max(other.last()) + 1;
            let unsound = match own.fold.or(other.fold) {
                _ if !runs.shows(number) => Some(number),
                Some(_) if self.claim.view => self.target.first_unsound(number..=next - 1, self.chain)?,
                Some(_) => None,
                None => (!self.holds(&*self.chain.commit(number)?)?).then_some(number),
            };
            if unsound.is_some() {
                return Ok(unsound);
            }
        }
        Ok(None)
    }

    fn holds(&self, commit: &Commit) -> Result<bool> {
        let (local, target) = (&*self.chain.shelf, self.target);
        if self.claim.view && !target.has_sound(Name::Commit(commit.number), local)? {
            return Ok(false);
        }
        for (id, name, _) in commit.named_packs().filter(|(id, ..)| !self.chain.index.dropped.contains(id)) {
            let is_claimed = match id.layer {
                Layer::View => self.claim.view,
                Layer::Exact => self.claim.exact && commit.number <= self.exact_sent,
            };
            if !is_claimed || target.has_sound(name, local)? {
                continue;
            }
            let is_purged = target.listing().is_marked(Mark::Purged, commit.number);
            let is_due = id.layer == Layer::View && (!is_purged || catch(target.length(name))? != Ok(None));
            if is_due && local.sound(name)?.is_some() {
                return Ok(false);
            }
            // One side has the pack only as records or has lost some of it, or only a removed stream needs it.
            for record in commit.records_in(id.index) {
                if !target.has_sound_record(record, local)?
                    && local.can_read(record)?
                    && self.chain.is_needed(record, &self.needed)?
                {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Sends each of some records that the replica should have and cannot read. Returns false at one that has been
    /// redacted here, which takes a repair.
    fn restore_records(&self, records: &Needs, moved: &mut Transferred) -> Result<bool> {
        let (local, floor) = (&*self.chain.shelf, self.target.listing().runs().floor());
        for (&id, &needed_by) in records {
            let is_original =
                self.chain.shows_original(id.commit()) && self.target.fold_of(id.commit()).is_none();
            let was_audited = id.commit() >= floor && is_original;
            if was_audited
                || self.target.fold_of(needed_by).is_some()
                || (needed_by < floor && id.commit() < floor)
            {
                continue;
            }
            let Some(file) = if_readable(local.record_file(id))? else { continue };
            if local.record(id)?.layer == Layer::View && !self.target.has_sound_record(id, local)? {
                if file.redaction().is_some() {
                    return Ok(false);
                }
                let (bytes, _) = file.seal(&self.target.folder.path(""))?;
                self.target.put(Name::Record(id), &bytes, true)?;
                self.target.folder.sync()?;
                moved.files += 1;
                moved.bytes += bytes.len() as u64;
            }
        }
        Ok(true)
    }
}
