use super::compare::{fingerprint_at, is_same_until};
use super::copy::Copy;
use super::{Exact, Replica, Transferred};
use crate::bookmark::Holder;
use crate::files::index::{Fingerprint, fingerprint};
use crate::files::seal::Sealed;
use crate::folder::{Directory, Lock};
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
    /// Fails if a replica that had commits is now empty, as a directory is while it is not mounted. Otherwise
    /// it is filled again, unless some of them have been pruned.
    pub must_remain: bool,
    /// Reads all that the replica has of the store's commits, and sends again what is damaged or lost.
    pub verify: bool,
    /// Takes the two for one history where so much has been pruned that this cannot be checked.
    pub trust: bool,
}

impl Replica {
    /// Sends the commits that the replica lacks, each after its data, and deletes nothing there.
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
        let is_chosen =
            |chain: &&Chain| options.writers.is_empty() || options.writers.contains(&chain.writer);
        let chosen = || store.chains().filter(is_chosen);
        let writers: Vec<String> =
            chosen().filter(|chain| chain.commits() > 0).map(|it| it.writer.clone()).collect();
        let mut moved = Transferred::default();
        let view_only = PushOptions { exact: Exact::Nothing, ..options.clone() };
        // With one chain, a single pass sends the view first and saves a look at the replica.
        let is_two_passes = writers.len() > 1 && options.exact != Exact::Nothing;
        for options in is_two_passes.then_some(&view_only).into_iter().chain([options]) {
            self.for_each(&writers, &mut moved, observer, |replica, writer, moved| {
                replica.push_chain(&store.chains[writer], options, moved, observer)
            })?;
        }
        chosen().find_map(Chain::problem).map_or(Ok(moved), |problem| Err(Error::Damaged(problem.clone())))
    }

    fn push_chain(
        &mut self,
        chain: &Chain,
        options: &PushOptions,
        moved: &mut Transferred,
        observer: &dyn Observer,
    ) -> Result<()> {
        // A commit that a power cut could still undo here must not reach the replica.
        chain.directory.settle(&chain.directory.path)?;
        let (writer, head) = (chain.writer(), chain.commits());
        let known = chain.held_by(Holder::Replica, &self.name, "")?;
        let remembered = known.as_ref().map(|held| (held.bookmark.commit, held.fingerprint));
        let Bookmark { commit: sent, position: exact_sent } =
            known.map(|held| held.bookmark).unwrap_or_default();
        let list_from = match &options.exact {
            _ if options.verify => 0,
            Exact::Nothing => sent,
            Exact::All => sent.min(exact_sent),
            Exact::Records(_) => 0,
        };
        let target = Shelf::open_from(self.folder(writer), list_from)?;
        if sent > 0 && target.listing().names.is_empty() && (options.must_remain || chain.runs.is_pruned()) {
            let reason = format!(
                "it had commits of {writer:?}, and is now empty; mount it again, or to start it anew run prune --forget {}",
                self.name
            );
            return Err(Error::Replica { replica: self.name.clone(), reason, is_transient: false });
        }
        let _lock = self.directory().map(|root| lock(root, writer, &target)).transpose()?;

        let listing = target.listing();
        let (runs, top) = (listing.runs(), listing.runs().top());
        let is_agreed = self.agrees_at(chain, top);
        if !is_agreed && !is_same_until(&chain.shelf, &target, top.min(head), remembered)? && !options.trust {
            return Err(self.unproven(writer));
        } else if top > head {
            observer.notice(&format!(
                "{} is ahead of this store, with commit {top} of {writer:?}; pull to catch up",
                self.name
            ));
        } else if chain.first_commit() > top + 1 {
            let (first, last) = (top + 1, chain.first_commit() - 1);
            observer.notice(&format!(
                "commits {first} to {last} of {writer:?} were pruned here, so {} will lack them",
                self.name
            ));
        }

        // What the replica had when it was last seen is looked at again only if its names show a hole.
        let before = |hole: Option<u64>| {
            if options.verify || top < sent { 0 } else { hole.map_or(u64::MAX, |it| it - 1) }
        };
        let whole = before(listing.first_lacking(&chain.index, &runs)).min(sent);
        let exact_whole =
            before(chain.shelf.listing().first_exact_absent_from(&listing, &runs)).min(exact_sent);
        let first_gap = runs.gaps().find_map(|gap| chain.runs.within(gap.start..=gap.end - 1).next());
        let [commit, position] =
            [whole, exact_whole].map(|whole| first_gap.map_or(whole, |gap| whole.min(gap - 1)));
        let print = remembered.filter(|(sent, _)| *sent == commit).map(|(_, print)| print);
        let print = print.or(fingerprint_at(&chain.shelf, commit).ok().flatten());
        self.note(chain, Bookmark { commit, position }, print.unwrap_or_default(), observer);

        let (source, distrusts) = (&*chain.shelf, options.verify);
        let mut copy = Copy { source, target: &target, local: source, distrusts, moved, observer };
        copy.commits(whole, &chain.runs, || Ok(chain.index.clone()))?;
        if is_index_due(chain, top)? && !target.listing().indexes().any(|index| index == head) {
            copy.index(&chain.index)?;
        }
        // Files that another tool copied there may not be durable yet.
        target.folder.sync()?;
        let print = fingerprint(chain.head());
        self.agreed.insert(writer.into(), (head, print));
        self.note(chain, Bookmark { commit: head, position }, print, observer);

        let position = self.push_exact(chain, &options.exact, position, &mut copy)?;
        self.note(chain, Bookmark { commit: head, position }, print, observer);
        Ok(())
    }

    /// Returns the commit up to which the replica has all of the exact layer that is here. It had it up to `sent`.
    fn push_exact(&self, chain: &Chain, exact: &Exact, sent: u64, copy: &mut Copy) -> Result<u64> {
        match exact {
            Exact::Nothing => Ok(sent),
            Exact::Records(records) => {
                copy.exact(records.get(chain.writer()).into_iter().flatten().copied()).map(|()| sent)
            }
            Exact::All => {
                let shown = copy.target.listing().runs();
                let commits = chain.runs.within(sent + 1..=u64::MAX).filter(|commit| shown.shows(*commit));
                copy.exact(copy.exact_records(commits, &chain.index)?)?;
                let Some(unsent) = chain
                    .shelf
                    .first_exact(sent + 1)?
                    .filter(|first| chain.runs.shows(*first) && !shown.shows(*first))
                else {
                    return Ok(chain.commits());
                };
                let (name, writer) = (&self.name, chain.writer());
                copy.observer.notice(&format!(
                    "{name} has pruned commit {unsent} of {writer:?}, so its exact layer is not sent"
                ));
                Ok(unsent - 1)
            }
        }
    }

    /// A store that cannot be written, such as a backup, can still be pushed.
    fn note(&self, chain: &Chain, bookmark: Bookmark, print: Fingerprint, observer: &dyn Observer) {
        if let Err(error) = chain.move_bookmark(Holder::Replica, &self.name, "", bookmark, print) {
            observer.notice(&format!("prune will not know what has been pushed: {error}"));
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
