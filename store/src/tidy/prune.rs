use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;

use super::folding::split;
use super::{Recoder, Scope, sweep};
use crate::bookmark::{Held, Holder};
use crate::error::repeatable;
use crate::files::{FoldName, Mark, Name};
use crate::folder::{Folder, Lock};
use crate::replica::{Claim, Verdict};
use crate::{Chain, Commit, Error, Layer, Observer, Result, Segment, Store};

/// What [`Store::prune`] deletes. Commits go oldest first, until both limits are met.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PruneOptions {
    /// Deletes what was written longer ago than this.
    pub older_than: Option<Duration>,
    /// Counts that age from the latest time of a commit's items, where they have times.
    pub by_data_time: bool,
    /// Deletes until the store's files take at most this many bytes.
    pub max_bytes: Option<u64>,
    /// Deletes from the exact layer alone, and leaves every row and frame.
    pub only_exact: bool,
    /// What may go though it has not been pushed.
    pub discard: Unreplicated,
    /// Takes a replica that cannot be reached to hold what it last confirmed, with a notice. Otherwise all stays.
    pub trusts_absent: bool,
    /// Waits for no replica but the one of this [name](crate::Replica::name). The others may be left with a gap.
    pub only_replica: Option<String>,
    /// Codes again what stays of a [fold](Store::fold). Without it, a fold's bytes stay until all of it is pruned.
    pub recoder: Option<Arc<dyn Recoder>>,
}

impl PruneOptions {
    fn waits_for(&self, replica: &Held) -> bool {
        self.only_replica.as_ref().is_none_or(|name| *name == replica.name)
    }

    /// The second since 1970 from which a commit's age counts.
    fn time_of(&self, commit: &Commit) -> u64 {
        if !self.by_data_time {
            return commit.unix_seconds;
        }
        let segments = commit.segments.iter().map(|(_, segment)| segment);
        let items = segments.filter(|segment| segment.track == 0 && segment.items > 0);
        let latest =
            |segment: &Segment| segment.seconds.map_or(commit.unix_seconds, |(_, last)| last.max(0) as u64);
        items.map(latest).max().unwrap_or(0)
    }
}

/// What of the data that has not been replicated may be pruned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unreplicated {
    /// None of it.
    #[default]
    Nothing,
    /// The exact layer.
    Exact,
    /// All of it. A core, which has no replica, needs this.
    All,
}

/// What [`Store::prune`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// The number of commits that were pruned.
    pub commits: u64,
    /// By how much the store's files have shrunk.
    pub bytes_freed: u64,
    /// Their size now.
    pub bytes: u64,
    /// Why more could not go, though a limit asked for it.
    pub held_back: Vec<String>,
}

/// How far one chain is to be pruned.
struct Cut {
    writer: String,
    /// The last commit to go.
    last: u64,
    /// The last that the replicas have been seen to hold.
    confirmed: u64,
    /// The last that may go, and why no later one may.
    limit: (u64, Option<String>),
    is_held_back: bool,
}

/// The next commits that a cut can pass.
struct Step {
    last: u64,
    /// The second from which their age counts.
    time: u64,
    bytes: u64,
}

/// What a cut moves on for.
#[derive(Clone, Copy, PartialEq)]
enum Aim {
    Age,
    Size,
}

impl Store {
    /// Deletes old commits from this copy of the store, and from no other. What later commits link to stays,
    /// and offsets do not change. It stops at what a replica has yet to get, or a named reader to read.
    ///
    /// Each replica is first checked for what is to go, and is sent again what it has lost of that.
    pub fn prune(&mut self, options: &PruneOptions, observer: &dyn Observer) -> Result<Pruned> {
        self.despite_damage(observer, |store| store.prune_once(options, observer))
    }

    fn prune_once(&mut self, options: &PruneOptions, observer: &dyn Observer) -> Result<Pruned> {
        let (writers, _locks) = self.lock_all(observer)?;
        let cut = |writer: String| {
            let (chain, only_exact) = (&self.chains[&writer], options.only_exact);
            let last =
                chain.runs.within(1..=u64::MAX).next().filter(|_| !only_exact).map_or(0, |first| first - 1);
            Ok(Cut { last, confirmed: last, limit: limit(chain, options)?, writer, is_held_back: false })
        };
        let mut cuts = writers.into_iter().map(cut).collect::<Result<Vec<_>>>()?;
        let count = |store: &Self| {
            store.chains().map(|it| it.runs.0.iter().map(|run| run.end - run.start).sum::<u64>()).sum::<u64>()
        };
        let (commits_before, bytes_before) = (count(self), self.bytes()?);

        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        if let Some(newest) = options.older_than.and_then(|age| now.checked_sub(age)) {
            self.advance(&mut cuts, options, Aim::Age, |time, _| time <= newest.as_secs())?;
        }
        // What later commits need is known only by sweeping, so a size may take several rounds.
        let bytes = loop {
            for cut in &mut cuts {
                observer.step(0)?;
                self.confirm(cut, options, observer)?;
                self.apply(cut, options, observer)?;
            }
            let bytes = self.bytes()?;
            let mut excess = bytes.saturating_sub(options.max_bytes.unwrap_or(u64::MAX));
            let is_over = |_, bytes: u64| {
                let before = excess;
                excess = excess.saturating_sub(bytes);
                before > 0
            };
            if !self.advance(&mut cuts, options, Aim::Size, is_over)? {
                break bytes;
            }
        };
        let held_back =
            cuts.into_iter().filter(|cut| cut.is_held_back).filter_map(|cut| cut.limit.1).collect();
        let commits = commits_before - count(self);
        Ok(Pruned { commits, bytes_freed: bytes_before.saturating_sub(bytes), bytes, held_back })
    }

    /// Stops waiting for a replica or a named reader that is gone for good.
    pub fn forget(&mut self, name: &str) -> Result<()> {
        self.chains.keys().cloned().collect::<Vec<_>>().iter().try_for_each(|writer| self.reload(writer))?;
        let path = crate::resolve(name.as_ref()).unwrap_or_default();
        for name in [name, name.trim_end_matches('/'), path.to_string_lossy().trim_end_matches('/')] {
            if self.chains().try_fold(false, |any, chain| Ok::<_, Error>(chain.forget(name)? || any))? {
                return Ok(());
            }
        }
        let known = self.chains().map(Chain::bookmarks).collect::<Result<Vec<_>>>()?;
        let known: std::collections::BTreeSet<String> =
            known.into_iter().flatten().map(|held| held.name).collect();
        Err(Error::Usage(format!(
            "the store knows no replica or consumer {:?}; it knows {:?}",
            repeatable(name),
            Vec::from_iter(known)
        )))
    }

    /// The size of the store's files.
    pub fn bytes(&self) -> Result<u64> {
        self.chains().map(Chain::bytes).sum()
    }

    /// Locks a chain, or says why it cannot be changed now.
    pub(super) fn lock_whole(&mut self, writer: &str) -> Result<std::result::Result<Option<Lock>, Error>> {
        match self.lock(writer).and_then(|lock| self.chains[writer].require_whole().map(|()| lock)) {
            Err(refusal @ (Error::Locked(_) | Error::Incomplete(_))) => Ok(Err(refusal)),
            lock => lock.map(Ok),
        }
    }

    /// Locks the chains that can be changed now, and returns their writers. It fails only if none can.
    pub(super) fn lock_all(&mut self, observer: &dyn Observer) -> Result<(Vec<String>, Vec<Lock>)> {
        self.refresh()?;
        let (mut writers, mut locks, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
        for writer in self.chains.keys().cloned().collect::<Vec<_>>() {
            match self.lock_whole(&writer)? {
                Err(refusal) => refusals.push((writer, refusal)),
                Ok(lock) => {
                    locks.extend(lock);
                    self.chains[&writer].delete_stale_bookmarks()?;
                    writers.push(writer);
                }
            }
        }
        if let Some((_, error)) = refusals.pop_if(|_| writers.is_empty()) {
            return Err(error);
        }
        refusals
            .iter()
            .for_each(|(writer, error)| observer.tell(&format!("left {writer:?} as it is: {error}")));
        Ok((writers, locks))
    }

    /// Moves the cuts on, the oldest commit of any chain first, while one's time and size are `is_due`.
    /// Returns whether any moved.
    fn advance(
        &self,
        cuts: &mut [Cut],
        options: &PruneOptions,
        aim: Aim,
        mut is_due: impl FnMut(u64, u64) -> bool,
    ) -> Result<bool> {
        // Each chain's next steps, latest first, by the time of the earliest.
        let mut queue = BTreeMap::new();
        let refill = |place: usize, cut: &Cut, mut steps: Vec<Step>| {
            if steps.is_empty() {
                steps = next_steps(&self.chains[&cut.writer], cut, options, aim)?;
                steps.reverse();
            }
            Ok::<_, Error>(steps.pop().map(|step| ((step.time, place), (step, steps))))
        };
        for (place, cut) in cuts.iter().enumerate() {
            queue.extend(refill(place, cut, Vec::new())?);
        }
        let mut has_moved = false;
        while let Some(((_, place), (step, later))) = queue.pop_first() {
            let cut = &mut cuts[place];
            let may_go = step.last <= cut.limit.0;
            if !is_due(step.time, if may_go { step.bytes } else { 0 }) {
                break;
            } else if may_go {
                (cut.last, has_moved) = (step.last, true);
                queue.extend(refill(place, cut, later)?);
            }
            cut.is_held_back |= !may_go;
        }
        Ok(has_moved)
    }

    /// Takes a cut back to where it was unless each replica holds what it has come to cover.
    fn confirm(&self, cut: &mut Cut, options: &PruneOptions, observer: &dyn Observer) -> Result<()> {
        let chain = &self.chains[&cut.writer];
        if cut.last <= cut.confirmed || options.discard == Unreplicated::All {
            return Ok(());
        }
        let replicas = chain.replicas()?;
        let rank = |held: &&Held| (held.bookmark.position, options.waits_for(held));
        let has_most_exact = replicas.iter().max_by_key(rank).map(|held| &held.name);
        for held in &replicas {
            let claim = Claim {
                commits: cut.confirmed + 1..=cut.last,
                view: !options.only_exact && options.waits_for(held),
                exact: options.discard == Unreplicated::Nothing && has_most_exact == Some(&held.name),
            };
            if !options.waits_for(held) && !claim.exact {
                continue;
            }
            let (name, writer) = (&held.name, &cut.writer);
            let reason = match self.confirm_with(chain, held, &claim, observer)? {
                Verdict::Holds => continue,
                Verdict::Away(cause) if options.trusts_absent => {
                    let (first, last) = claim.commits.into_inner();
                    observer.tell(&format!(
                        "commits {first} to {last} of {writer:?} are pruned unchecked, as {name} last confirmed them: \
                         it cannot be reached ({cause})"
                    ));
                    continue;
                }
                Verdict::Away(cause) => format!(
                    "the replica {name} cannot be checked ({cause}); try again when it is back, or give --forget with its name"
                ),
                Verdict::Lacks(cause) => {
                    format!("the replica {name} does not hold all that it was sent ({cause})")
                }
            };
            cut.last = cut.confirmed;
            cut.limit = (cut.confirmed, Some(reason));
            cut.is_held_back = true;
            break;
        }
        cut.confirmed = cut.last;
        Ok(())
    }

    fn apply(&mut self, cut: &Cut, options: &PruneOptions, observer: &dyn Observer) -> Result<()> {
        let chain = &self.chains[&cut.writer];
        if options.only_exact {
            return sweep(chain, Scope::Exact(cut.last)).map(drop);
        }
        // The lowest start file counts, so the commits are hidden once the last of the older ones is gone.
        let older: Vec<u64> = chain.shelf.listing().starts().filter(|start| *start <= cut.last).collect();
        if chain.runs.shows(cut.last) {
            // The offsets before a gap stay known as the start of their run is pruned.
            for last in chain.runs.gaps().map(|gap| gap.start - 1).filter(|last| chain.runs.shows(*last)) {
                super::anchor(chain, last)?;
            }
            let next = chain.runs.within(cut.last + 1..=u64::MAX).next().unwrap_or(chain.commits() + 1);
            // On a full disk the sweep makes room for the one index that it takes.
            let _ = super::anchor_both_ends(chain, next);
            chain.directory.mark(&Name::Start(next).to_string())?;
            // A lost commit that comes next must not pass for pruned, or no copy would restore it.
            if chain.doubts(cut.last + 1) {
                chain.directory.mark(&Name::Start(cut.last + 1).to_string())?;
            }
            older.into_iter().try_for_each(|start| chain.shelf.delete(Name::Start(start)))?;
            chain.directory.sync()?;
            self.reload(&cut.writer)?;
        }
        self.chains[&cut.writer].require_whole()?;
        // A full disk may have no room for this until the next time.
        let _ = self.forget_pruned_streams(&cut.writer);
        let chain = &self.chains[&cut.writer];
        sweep(chain, Scope::Pruned)?;
        // A full disk may have no room for these.
        let _ = chain.renew_head();
        let _ = options.recoder.as_deref().map(|recoder| split(chain, recoder, observer));
        Ok(())
    }
}

/// The steps through the commit or the fold that comes after a cut.
fn next_steps(chain: &Chain, cut: &Cut, options: &PruneOptions, aim: Aim) -> Result<Vec<Step>> {
    let Some(span) = chain.spans(cut.last + 1..=u64::MAX).next() else { return Ok(Vec::new()) };
    let commit = chain.commit_over(&span)?;
    let (last, time) = (span.last(), options.time_of(&commit));
    let Some(fold) = span.fold else {
        return Ok(vec![Step { last, time, bytes: size_of(chain, &commit, options.only_exact)? }]);
    };
    let bytes = if options.only_exact { 0 } else { chain.shelf.length(Name::Fold(fold))?.unwrap_or(0) };
    let can_split = options.recoder.is_some() && fold.first >= chain.runs.floor();
    let is_whole = options.by_data_time || options.only_exact || (aim == Aim::Size && !can_split);
    if is_whole || chain.doubts(fold.middle()) {
        return Ok(vec![Step { last, time, bytes }]);
    }
    let stride = if aim == Aim::Size { FoldName::LEAST.min(fold.count()) } else { 1 };
    let roster = chain.shelf.roster(fold)?;
    let ends =
        roster.times().filter(|(commit, _)| span.commits.contains(commit) && commit.is_multiple_of(stride));
    Ok(ends.map(|(last, time)| Step { last, time, bytes: bytes * stride / fold.count() }).collect())
}

/// The bytes that a commit has here, or only those of its exact layer.
fn size_of(chain: &Chain, commit: &Commit, only_exact: bool) -> Result<u64> {
    let length = |name| Ok::<_, Error>(chain.shelf.length(name)?.unwrap_or(0));
    let is_purged = chain.shelf.listing().is_marked(Mark::Purged, commit.number);
    let mut bytes = if only_exact { 0 } else { length(Name::Commit(commit.number))? };
    for (pack, name, _) in commit.named_packs().filter(|(pack, ..)| !only_exact || pack.layer == Layer::Exact)
    {
        bytes += length(name)?;
        for id in commit.records_in(pack.index).take_while(|_| is_purged) {
            bytes += length(Name::Record(id))?;
        }
    }
    Ok(bytes)
}

/// The last commit that may be pruned, and why no later one may.
fn limit(chain: &Chain, options: &PruneOptions) -> Result<(u64, Option<String>)> {
    let (held, writer) = (chain.bookmarks()?, chain.writer());
    let replicas = chain.replicas()?;
    let keeps_view = options.discard != Unreplicated::All && !options.only_exact;
    let mut limits = vec![(chain.commits(), None)];
    let is_awaited = |held: &&Held| match held.holder {
        Holder::Replica => keeps_view && options.waits_for(held),
        _ => !options.only_exact,
    };
    for held in held.iter().filter(is_awaited) {
        if let Holder::Follower(stream) = held.holder
            && chain.index.is_retired(stream)
            && held.bookmark.position >= chain.index.stream(stream).track(0).items
        {
            continue;
        }
        let kind = if held.holder == Holder::Replica { "replica" } else { "consumer" };
        let (name, commit) = (&held.name, held.bookmark.commit);
        let reason = format!(
            "the {kind} {name} has the commits of {writer:?} only up to {commit}; let it catch up, or give --forget with its name"
        );
        limits.push((commit, Some(reason)));
    }
    if keeps_view && !replicas.iter().any(|held| options.waits_for(held)) {
        let is_bucket = !chain.directory.path.is_absolute();
        let remedy = if is_bucket { "give --core with the folder that pulls it" } else { "push it" };
        let reason =
            format!("{writer:?} has not been pushed from here; {remedy}, or give --discard=unreplicated");
        limits.push((0, Some(reason)));
    }
    let exact_sent = replicas.iter().map(|held| held.bookmark.position).max().unwrap_or(0);
    if options.discard == Unreplicated::Nothing
        && let Some(first) = chain.shelf.first_exact(exact_sent + 1)?
    {
        let reason = format!(
            "the exact layer of {writer:?} has not been pushed from commit {first} on; use `push --exact`, or give --discard=exact"
        );
        limits.push((first - 1, Some(reason)));
    }
    Ok(limits.into_iter().min_by_key(|(commit, _)| *commit).unwrap_or_default())
}
