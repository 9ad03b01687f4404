use super::copy::Copy;
use super::{Exact, Replica, Transferred};
use crate::bookmark::Holder;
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
        let known = chain.bookmark_of(Holder::Replica, &self.name, "")?;
        let Bookmark { commit: sent, position: exact_sent } = known.unwrap_or_default();
        let list_from = match &options.exact {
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

        let (listing, mut copy) = (
            target.listing(),
            Copy { source: &chain.shelf, target: &target, local: &chain.shelf, moved, observer },
        );
        let (runs, top) = (listing.runs(), listing.runs().top());
        let is_agreed = self.agreed.get(writer).is_some_and(|(commit, digest)| {
            *commit == top
                && *commit <= head
                && chain.shelf.commit(top).is_ok_and(|ours| ours.digest == *digest)
        });
        let is_same = is_agreed || copy.compare(top.min(head))?;
        if top > head {
            observer.notice(&format!(
                "{} is ahead of this store, with commit {top} of {writer:?}; pull to catch up",
                self.name
            ));
            if !is_same {
                return Ok(());
            }
        } else if chain.first_commit() > top + 1 {
            observer.notice(&format!(
                "commits {} to {} of {writer:?} were pruned here, so {} will lack them",
                top + 1,
                chain.first_commit() - 1,
                self.name
            ));
        }

        // What the replica had when it was last seen is looked at again only if its names show a hole.
        let whole = listing.first_lacking(&chain.index, &runs).map_or(top, |lacking| lacking - 1).min(sent);
        let mut bookmark = Bookmark { commit: whole, position: if top < sent { 0 } else { exact_sent } };
        self.note(chain, bookmark, observer);
        copy.commits(whole + 1..=head, &chain.runs, || Ok(chain.index.clone()))?;
        if top / INDEX_EVERY < head / INDEX_EVERY {
            let every = (chain.index.seal(&chain.directory.path)?.0.len() as u64 / 64)
                .max(INDEX_EVERY)
                .next_power_of_two();
            if top / every < head / every && !target.listing().indexes().any(|index| index == head) {
                copy.index(&chain.index)?;
            }
        }
        // Files that another tool copied there may not be durable yet.
        target.folder.sync()?;
        self.agreed.insert(writer.into(), (head, chain.head()));
        bookmark.commit = head;
        self.note(chain, bookmark, observer);

        match &options.exact {
            Exact::Nothing => {}
            Exact::Records(records) => copy.exact(records.get(writer).into_iter().flatten().copied())?,
            Exact::All => {
                let (shown, commits) =
                    (target.listing().runs(), chain.runs.within(bookmark.position + 1..=head));
                copy.exact(
                    copy.exact_records(commits.filter(|commit| shown.shows(*commit)), &chain.index.dropped)?,
                )?;
                self.note(chain, Bookmark { position: head, ..bookmark }, observer);
            }
        }
        Ok(())
    }

    /// A store that cannot be written, such as a backup, can still be pushed.
    fn note(&self, chain: &Chain, bookmark: Bookmark, observer: &dyn Observer) {
        if let Err(error) = chain.move_bookmark(Holder::Replica, &self.name, "", bookmark) {
            observer.notice(&format!("prune will not know what has been pushed: {error}"));
        }
    }
}

/// Keeps a directory from being pruned or compacted during the push, and lists it as it then is.
fn lock(root: &Directory, writer: &str, target: &Shelf) -> Result<Lock> {
    if target.listing().names.is_empty() {
        root.writers()?;
    }
    let lock = root.join(writer).lock(PATIENCE)?;
    target.relist().map(|_| lock)
}
