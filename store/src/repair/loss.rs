//! Going on without what no copy has.
//!
//! A damaged pack stays, for its sound pages. A commit that cannot be read becomes a gap.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Repair;
use crate::error::{catch, if_readable};
use crate::files::{Mark, Name};
use crate::folds::Spans;
use crate::verify::Flaw;
use crate::{Chain, Result};

impl Repair<'_> {
    pub(super) fn mark_losses(&mut self, chain: &Chain, flaws: &[Flaw]) -> Result<()> {
        let (shelf, listing) = (&chain.shelf, chain.shelf.listing());
        let (runs, mut unreadable) = (listing.runs(), BTreeSet::new());
        let replicas = chain.replicas()?;
        let pushed = replicas.iter().filter(|held| self.asked.contains(&held.name));
        let end = pushed.map(|held| held.bookmark.commit).fold(listing.last_commit().max(self.had), u64::max);
        // A commit that goes missing just before a lost one only widens that gap, and no index may reach across it yet.
        let is_widened = |gap: &Range<u64>| {
            gap.contains(&(chain.commits() + 1)) && listing.is_marked(Mark::Lost, gap.end - 1)
        };
        let all = runs.parts(1..=u64::MAX).chain(runs.gaps().filter(is_widened));
        let all = all.chain(std::iter::once(runs.top() + 1..end + 1));
        for span in all.flat_map(|run| Spans::new(&**shelf, run)) {
            let is_readable = match span.fold {
                Some(fold) => if_readable(shelf.fold(fold))?.is_some(),
                None => if_readable(shelf.commit(span.first()))?.is_some(),
            };
            if !is_readable {
                unreadable.extend(span.commits);
            }
        }

        let mut lost: BTreeSet<u64> = unreadable.clone();
        for flaw in flaws.iter().filter(|flaw| !flaw.records.is_empty() || is_of_record(flaw)) {
            lost.extend(flaw.records.iter().map(|id| id.commit()));
            lost.extend(flaw.commits.iter().filter(|_| is_of_record(flaw)));
        }
        lost.extend(self.hopeless.iter().filter(|name| self.is_missed(chain, name)).map(Name::commit));
        lost.retain(|commit| *commit <= end && !listing.is_marked(Mark::Lost, *commit));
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
        unreadable.into_iter().try_for_each(|number| self.set_aside(chain, number))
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

    /// Takes a damaged commit's own file, or its fold, out of the chain. Its bytes stay, under a hidden name.
    fn set_aside(&mut self, chain: &Chain, number: u64) -> Result<()> {
        let shelf = &chain.shelf;
        let name = shelf.fold_of(number).map_or(Name::Commit(number), Name::Fold);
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
        let listing = chain.shelf.listing();
        let mut index = chain.bridged.as_deref().unwrap_or(chain).index.clone();
        let is_lost = |number: &u64| listing.has_lost_commit(*number);
        if let Some(last) = (index.commits + 1..=listing.last_commit()).take_while(is_lost).last() {
            index.skip_lost(last);
        }
        if index.commits == chain.commits() || self.is_awaited(chain, chain.commits() + 1)? {
            return Ok(());
        }
        if chain.commits() > 0 {
            chain.shelf.put_index(&chain.index)?;
        }
        self.has_changed = true;
        chain.shelf.put_index(&index)
    }
}

fn is_of_record(flaw: &Flaw) -> bool {
    matches!(flaw.name(), Some(Name::Record(_) | Name::Fold(_)))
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
            // Damage to a record that only an archived stream needs is no flaw, and readers still go by the mark.
            is_lost |= shelf.stands_in(id)? || catch(shelf.stored_file(id))?.is_err();
        }
        if !is_lost {
            shelf.delete(Name::Mark(Mark::Lost, *marked.start(), *marked.end()))?;
        }
    }
    shelf.folder.sync()
}
