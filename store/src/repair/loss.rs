//! Going on without what no copy has.
//!
//! A damaged pack stays, for its sound pages. A commit that cannot be read becomes a gap.

use std::collections::BTreeSet;

use super::Repair;
use crate::bookmark::Holder;
use crate::error::{catch, if_readable};
use crate::files::{Mark, Name};
use crate::load::state_at;
use crate::verify::Flaw;
use crate::{Bookmark, Chain, Result};

impl Repair<'_> {
    pub(super) fn mark_losses(&mut self, chain: &Chain, flaws: &[Flaw]) -> Result<()> {
        let (shelf, listing) = (&chain.shelf, chain.shelf.listing());
        let (runs, mut unreadable) = (listing.runs(), BTreeSet::new());
        let end = listing.last_commit().max(self.had);
        let known = self.known.map(|known| known.commits).filter(|commits| *commits <= end);
        let mut last_sound = chain.commits().max(known.unwrap_or(0));
        for number in runs.within(1..=u64::MAX).chain(runs.top() + 1..=end) {
            match if_readable(shelf.commit(number))? {
                Some(_) => last_sound = last_sound.max(number),
                None => _ = unreadable.insert(number),
            }
        }
        let indexed = listing.indexes().rfind(|index| shelf.index(*index).is_ok());
        last_sound = last_sound.max(indexed.unwrap_or(0)).max(runs.last().start - 1);
        let tail = unreadable.split_off(&(last_sound + 1));

        let mut lost: BTreeSet<u64> = unreadable.clone();
        for flaw in flaws.iter().filter(|flaw| !flaw.records.is_empty() || is_of_record(flaw)) {
            lost.extend(flaw.records.iter().map(|id| id.commit()));
            lost.extend(flaw.commits.iter().filter(|_| is_of_record(flaw)));
        }
        lost.extend(self.hopeless.iter().filter(|name| self.is_missed(chain, name)).map(Name::commit));
        lost.retain(|commit| *commit <= last_sound && !listing.is_marked(Mark::Lost, *commit));
        for run in Vec::from_iter(lost).chunk_by(|a, b| a + 1 == *b) {
            shelf.mark(Mark::Lost, run[0]..=run[run.len() - 1])?;
            self.has_changed = true;
        }
        if !unreadable.is_empty() && listing.starts().next().is_none() {
            self.put(shelf, Name::Start(1), &[])?;
        }
        for &number in &unreadable {
            if !unreadable.contains(&(number + 1)) && !listing.names.contains(&Name::Start(number + 1)) {
                self.put(shelf, Name::Start(number + 1), &[])?;
            }
        }
        unreadable.into_iter().try_for_each(|number| self.set_aside(chain, number))?;
        self.give_up_tail(chain, last_sound, &tail)
    }

    /// Whether a file that no copy has is one that the chain should have.
    fn is_missed(&self, chain: &Chain, name: &Name) -> bool {
        match name {
            Name::Pack(pack, _) => {
                pack.layer == crate::Layer::View || chain.shelf.length(*name).is_ok_and(|it| it.is_some())
            }
            _ => matches!(name, Name::Record(_)),
        }
    }

    /// Nothing names the last commits, so the chain ends before them, and their numbers are used again. That must
    /// wait while a replica that has them is away.
    fn give_up_tail(&mut self, chain: &Chain, last_sound: u64, tail: &BTreeSet<u64>) -> Result<()> {
        if self.is_awaited(chain, last_sound + 1)? || (tail.is_empty() && chain.missing_tail()?.is_none()) {
            return Ok(());
        }
        let Some(state) = state_at(&chain.shelf, last_sound)? else { return Ok(()) };
        for held in chain.bookmarks()?.iter().filter(|held| held.bookmark.commit >= last_sound) {
            let position = match held.holder {
                Holder::Follower(stream) => state.streams.get(stream.0).map_or(0, |it| it.track(0).items),
                Holder::Replica => last_sound,
                Holder::Reader => 0,
            };
            chain.rewind(
                held,
                Bookmark { commit: last_sound, position: position.min(held.bookmark.position) },
            )?;
        }
        self.observer.notice(&format!(
            "the commits of {:?} after {last_sound} are damaged or missing, and no copy at hand has them; they are lost",
            chain.writer
        ));
        tail.iter().try_for_each(|&number| self.set_aside(chain, number))?;
        let listing = chain.shelf.listing();
        for &name in listing.names.iter().filter(|name| name.commit() > last_sound) {
            match name {
                Name::Index(_) | Name::Pack(..) | Name::Record(_) => chain.shelf.delete(name)?,
                Name::Bundle(_) => {
                    let members = catch(chain.shelf.members(name))?.unwrap_or_default();
                    let kept = members.into_iter().filter(|member| member.commit() <= last_sound);
                    catch(chain.shelf.replace(&[name], kept.collect()))?.ok();
                }
                _ => {}
            }
        }
        self.has_changed = true;
        chain.shelf.folder.sync()
    }

    /// Takes a damaged commit's own file out of the chain. Its bytes stay, under a hidden name.
    fn set_aside(&mut self, chain: &Chain, number: u64) -> Result<()> {
        let (shelf, name) = (&chain.shelf, Name::Commit(number));
        if !shelf.listing().names.contains(&name) {
            return Ok(());
        }
        let _ =
            shelf.folder.put(&format!(".damaged-{name}"), &shelf.unchecked(name)?.unwrap_or_default(), true);
        self.has_changed = true;
        shelf.delete(name)?;
        shelf.folder.sync()
    }

    /// Whether a replica that has not been asked was sent a commit.
    fn is_awaited(&self, chain: &Chain, commit: u64) -> Result<bool> {
        let replicas = chain.replicas()?;
        Ok(replicas.iter().any(|held| held.bookmark.commit >= commit && !self.asked.contains(&held.name)))
    }

    /// Settles the offsets after a lost commit as if it had had no items.
    pub(super) fn recount(&mut self, chain: &Chain) -> Result<()> {
        let Some(bridged) = chain.bridged.as_ref() else { return Ok(()) };
        if self.is_awaited(chain, chain.commits() + 1)? {
            return Ok(());
        }
        if chain.commits() > 0 {
            chain.shelf.put_index(&chain.index)?;
        }
        self.has_changed = true;
        chain.shelf.put_index(&bridged.index)
    }
}

fn is_of_record(flaw: &Flaw) -> bool {
    flaw.problem.path.extension().is_some_and(|extension| extension == "record")
}

/// Deletes the marks of losses that have been made good, and the indexes that were counted without them.
pub(super) fn forget_what_is_back(chain: &Chain, flaws: &[Flaw]) -> Result<()> {
    let (shelf, listing) = (&chain.shelf, chain.shelf.listing());
    if chain.problem.is_some() {
        return Ok(());
    }
    let mut marks = listing.marks(Mark::Lost).peekable();
    if marks.peek().is_some() && chain.index.is_guessed() && chain.gaps().next().is_none() {
        let is_guessed = |index: &u64| shelf.index(*index).is_ok_and(|index| index.is_guessed());
        let (guessed, sure): (Vec<u64>, Vec<u64>) = listing.indexes().partition(is_guessed);
        let floor = chain.runs.floor();
        if floor == 1 || sure.iter().any(|index| index + 1 >= floor) {
            guessed.into_iter().try_for_each(|index| shelf.delete(Name::Index(index)))?;
        }
    }
    for marked in marks {
        let mut is_lost = flaws.iter().any(|flaw| flaw.commits.range(marked.clone()).next().is_some());
        for id in if_readable(shelf.record_files(marked.clone()))?.unwrap_or_default() {
            is_lost |= shelf.stands_in(id)?;
        }
        if !is_lost {
            shelf.delete(Name::Mark(Mark::Lost, *marked.start(), *marked.end()))?;
        }
    }
    shelf.folder.sync()
}
