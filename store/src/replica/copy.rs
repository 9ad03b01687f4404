//! Copying one chain from one shelf to another, whichever of the two is the local one.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use super::Transferred;
use super::records::Urgency;
use crate::error::{catch, if_readable};
use crate::files::bundle::Member;
use crate::files::index::Index;
use crate::files::pack::{LARGE, Pack};
use crate::files::seal::Sealed;
use crate::files::{Mark, Name, PackId};
use crate::listing::Runs;
use crate::load::state_at;
use crate::outbox::Outbox;
use crate::shelf::Shelf;
use crate::{Chain, Commit, Error, Layer, Observer, RecordId, Result};

/// Damage in the source holds nothing up. What is sound of it goes, after a mark that says what is lost.
pub(super) struct Copy<'a> {
    pub source: &'a Shelf,
    pub target: &'a Shelf,
    /// The one of the two that is cheap to read.
    pub local: &'a Chain,
    /// Whether a file that the target has already is checked, to see that it is sound.
    pub distrusts: bool,
    pub moved: &'a mut Transferred,
    pub observer: &'a dyn Observer,
    /// The damaged files that have been met, and that the target has no sound copy of either.
    pub lost: RefCell<BTreeSet<Name>>,
    /// Whether the source has shown any damage, even if that was corrected on the way.
    pub met_damage: Cell<bool>,
    /// Whether the target has lost something that the source has only as a purge has left it.
    pub wants_repair: Cell<bool>,
}

impl<'a> Copy<'a> {
    pub fn new(
        [source, target]: [&'a Shelf; 2],
        local: &'a Chain,
        moved: &'a mut Transferred,
        observer: &'a dyn Observer,
    ) -> Self {
        let (lost, met_damage, wants_repair) = Default::default();
        Self { source, target, local, distrusts: false, moved, observer, lost, met_damage, wants_repair }
    }

    /// Sends what the target lacks of the source's `runs`, data first: those after a commit, and any that fall in
    /// a gap. `state` is what they add up to, and is asked for only if they start a new run at the target.
    pub fn commits(
        &mut self,
        after: u64,
        runs: &Runs,
        state: impl Fn() -> Result<Option<Index>>,
    ) -> Result<()> {
        let mut runs = runs.clone();
        loop {
            let damage = match self.send_runs(after, &runs, &state) {
                Err(damage @ Error::Damaged(_)) => damage,
                done => return done,
            };
            let is_unreadable = |number: &u64| matches!(self.source.commit(*number), Err(Error::Damaged(_)));
            let Some(number) = runs.within(1..=u64::MAX).rfind(is_unreadable) else { return Err(damage) };
            // Only an index can stand for the last commit.
            if number == runs.top() && state()?.is_none() {
                return Err(damage);
            }
            self.met_damage.set(true);
            if !self.target.listing().has_commit(number) && number > after {
                self.lose(Name::Commit(number))?;
            }
            runs = runs.without(number);
        }
    }

    fn send_runs(
        &mut self,
        after: u64,
        runs: &Runs,
        state: impl Fn() -> Result<Option<Index>>,
    ) -> Result<()> {
        let (listing, had) = (self.target.listing(), self.target.listing().runs());
        let (floor, top) = (had.floor(), had.top());
        let in_gaps = had.gaps().flat_map(|gap| runs.within(gap.start..=after.min(gap.end - 1)));
        let numbers: Vec<u64> = in_gaps.chain(runs.within(floor.max(after + 1)..=u64::MAX)).collect();
        let is_apart = |run: &&Range<u64>| {
            let is_wanted = !run.is_empty() || run.start > top + 1;
            is_wanted
                && run.start > floor
                && !had.0.iter().any(|old| (old.start..=old.end).contains(&run.start))
        };
        let starts: Vec<u64> = runs.0.iter().filter(is_apart).map(|run| run.start).collect();
        if numbers.is_empty() && starts.is_empty() {
            return Ok(());
        }
        if listing.starts().next().is_none() && (top > 0 || runs.floor() == 1) {
            self.put(Name::Start(1), Vec::new(), false)?;
        }
        for gap in runs.gaps().filter(|gap| gap.end > top + 1) {
            for marked in self.source.listing().marks(Mark::Lost) {
                let lost = gap.start.max(top + 1).max(*marked.start())..=(gap.end - 1).min(*marked.end());
                if !lost.is_empty() {
                    self.lost.borrow_mut().insert(Name::Commit(*lost.start()));
                    self.target.mark(Mark::Lost, lost)?;
                }
            }
        }
        let is_state_due = starts.iter().any(|start| *start > top);
        let state = is_state_due.then(state).transpose()?.flatten();
        if is_state_due && state.is_none() && !self.target.listing().has_marks(Mark::Lost) {
            return Err(Error::damaged(self.source.folder.path(""), "lacks a commit or an index"));
        }
        let has_purged = |shelf: &Shelf| shelf.listing().has_marks(Mark::Purged);
        if had.is_pruned() || !starts.is_empty() || has_purged(self.source) || has_purged(self.target) {
            self.send_needs(&numbers, runs, &had, state.as_ref())?;
        }
        self.send(&numbers)?;

        // Offsets before a gap are counted from an earlier index, as are those before a commit that is lost later.
        for first in starts.iter().filter(|start| numbers.binary_search(start).is_ok()) {
            let name = Name::Index(first - 1);
            self.source.sound(name)?.map_or(Ok(()), |anchor| self.put(name, anchor, true))?;
        }
        for last in runs.gaps().map(|gap| gap.start - 1).filter(|last| numbers.binary_search(last).is_ok()) {
            state_at(self.source, last)?.map_or(Ok(()), |anchor| self.index(&anchor))?;
        }
        // The start files come last: until then the target goes on showing what it had.
        state.map_or(Ok(()), |state| self.index(&state))?;
        starts.into_iter().try_for_each(|start| self.put(Name::Start(start), Vec::new(), false))
    }

    /// Sends these records of the exact layer, and those that they need.
    pub fn exact(&mut self, records: impl IntoIterator<Item = RecordId>) -> Result<()> {
        let mut wanted = BTreeSet::new();
        for id in records {
            // Both sides may have pruned it.
            let record = if_readable(self.local.shelf.record(id).or_else(|_| self.source.record(id)))?;
            wanted.extend(record.iter().flat_map(|record| &record.needs).chain([&id]));
        }
        let before = self.moved.bytes;
        let sent = self.records(wanted, &self.target.listing().runs(), Urgency::Exact);
        self.moved.exact_bytes += self.moved.bytes - before;
        sent
    }

    /// The records of the exact layer that some commits of the local chain gave to its streams.
    pub fn exact_records(&self, commits: impl Iterator<Item = u64>) -> Result<BTreeSet<RecordId>> {
        let mut records = BTreeSet::new();
        for number in commits.filter(|number| self.local.shows_original(*number)) {
            let commit = self.local.commit(number)?;
            let shown = commit.segments.iter().filter(|(stream, _)| self.local.has_stream(*stream));
            let used = shown.map(|(_, segment)| segment.record);
            let is_exact =
                |id: &RecordId| commit.records.get(id.index()).is_some_and(|it| it.layer == Layer::Exact);
            records.extend(used.filter(|id| id.commit() == number).filter(is_exact));
        }
        Ok(records)
    }

    pub fn index(&mut self, state: &Index) -> Result<()> {
        let name = Name::Index(state.commits);
        self.put(name, state.seal(&self.target.path(name))?.0, true)
    }

    pub fn put(&mut self, name: Name, bytes: Vec<u8>, replace: bool) -> Result<()> {
        self.with_outbox(|_, outbox| outbox.put(&[(name, bytes)], replace))
    }

    /// Marks a file's commit at the target, unless that has been done.
    pub fn lose(&self, name: Name) -> Result<()> {
        self.lost.borrow_mut().insert(name);
        self.target.mark(Mark::Lost, name.commit()..=name.commit())
    }

    /// A pack's bytes, unless the source lacks it, or it is damaged and the target has some copy of it.
    pub fn fetch_pack(&self, name: Name, pack: &Pack, target_has_one: bool) -> Result<Option<Vec<u8>>> {
        if let Ok(found) = catch(self.source.fetch(name))? {
            return Ok(found);
        }
        let is_known = self.source.listing().is_marked(Mark::Lost, name.commit());
        self.met_damage.set(self.met_damage.get() || !is_known);
        let copies = Vec::from_iter(self.source.unchecked(name)?);
        let bytes = pack.piece_together(&copies, !is_known);
        if name.vouches_for(&bytes) {
            return Ok(Some(bytes));
        }
        self.lose(name)?;
        Ok((!target_has_one).then_some(bytes))
    }

    fn fetch_commit(&self, number: u64) -> Result<Vec<u8>> {
        let name = Name::Commit(number);
        let Ok(found) = catch(self.source.fetch(name))? else {
            self.met_damage.set(true);
            return self.source.commit_bytes(number);
        };
        found.ok_or_else(|| self.absent(name))
    }

    /// Why the source lacks a file that it had when it was listed.
    fn absent(&self, name: Name) -> Error {
        match self.source.gone(name) {
            folded @ Error::Folded { .. } => folded,
            _ => self.source.missing(name),
        }
    }

    fn send(&mut self, numbers: &[u64]) -> Result<()> {
        let (mut dropped, needed) = (None, OnceCell::new());
        self.with_outbox(|copy, outbox| {
            let (mut is_first, mut folded) = (true, 0);
            for (place, &number) in numbers.iter().enumerate() {
                if number > folded {
                    copy.observer.step(0)?;
                    folded = copy.send_folded(number, outbox)?.unwrap_or(0);
                }
                if number <= folded {
                    continue;
                }
                let name = Name::Commit(number);
                let bytes = copy.fetch_commit(number)?;
                let commit = Commit::decode(&copy.source.path(name), number, &bytes)?;
                let mut unit = Vec::from_iter(
                    copy.lacking(name, bytes.len() as u64)?.map(|is_cut| (is_cut, (name, bytes))),
                );
                let was_there = unit.is_empty();
                for (id, name, pack) in commit.named_packs().filter(|(id, ..)| id.layer == Layer::View) {
                    let Some(is_cut) = copy.lacking(name, pack.length)? else { continue };
                    if was_there && !is_cut && copy.has_purged(&commit, id, &needed)? {
                        continue;
                    }
                    copy.observer.expect(pack.length);
                    match copy.fetch_pack(name, pack, is_cut)? {
                        // The commits that wait need not wait for this.
                        Some(bytes) if pack.length >= LARGE => {
                            outbox.flush().and_then(|()| outbox.put(&[(name, bytes)], is_cut))?
                        }
                        Some(bytes) => unit.push((is_cut, (name, bytes))),
                        None if copy.lost.borrow().contains(&name)
                            || copy.is_dropped(id, &mut dropped)? => {}
                        None => copy.excuse(name, was_there, numbers[numbers.len() - 1])?,
                    }
                }
                let (cuts, unit): (Vec<bool>, Vec<Member>) = unit.into_iter().unzip();
                let is_new = unit.first().is_some_and(|(first, _)| *first == name);
                // The first commit and the last are files of their own, under names that only one machine can take.
                if cuts.contains(&true) || is_first || place + 1 == numbers.len() {
                    outbox.flush()?;
                    outbox.put(&unit, cuts.contains(&true))?;
                } else {
                    outbox.add(unit)?;
                }
                is_first &= !is_new;
            }
            outbox.flush()
        })
    }

    /// Tells the target why a pack is not coming, if the source knows why it lacks it. A target that `had` its
    /// commit has lost it.
    fn excuse(&self, pack: Name, had: bool, last_sent: u64) -> Result<()> {
        let (listing, number) = (self.source.listing(), pack.commit());
        match listing.marks(Mark::Purged).find(|marked| marked.contains(&number)) {
            _ if self.source.fold_of(number).is_some() => Err(self.absent(pack)),
            Some(_) if had && !self.target.listing().is_marked(Mark::Purged, number) => {
                self.wants_repair.set(true);
                self.lose(pack)
            }
            Some(marked) => self.target.mark(Mark::Purged, number..=last_sent.min(*marked.end())),
            None if listing.is_marked(Mark::Lost, number) => self.lose(pack),
            None => Err(self.source.missing(pack)),
        }
    }

    /// Whether the target has purged a pack, and has all that is needed of it.
    fn has_purged(
        &self,
        commit: &Commit,
        pack: PackId,
        needed: &OnceCell<BTreeSet<RecordId>>,
    ) -> Result<bool> {
        if !self.target.listing().is_marked(Mark::Purged, commit.number) {
            return Ok(false);
        }
        for id in commit.records_in(pack.index) {
            if !self.has_record_file(id)? && self.local.is_needed(id, needed)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the target's file is damaged, rather than absent, unless it is whole.
    pub fn lacking(&self, name: Name, length: u64) -> Result<Option<bool>> {
        Ok(match catch(self.target.length(name))? {
            Ok(Some(found)) if found == length && self.is_sound(name)? => None,
            found => Some(found != Ok(None)),
        })
    }

    pub fn has_record_file(&self, id: RecordId) -> Result<bool> {
        Ok(catch(self.target.has_record_file(id))? == Ok(true) && self.is_sound(Name::Record(id))?)
    }

    fn is_sound(&self, name: Name) -> Result<bool> {
        Ok(!self.distrusts || self.target.has_sound(name, &self.local.shelf)?)
    }

    /// A pack may be absent from the source if a later commit drops it.
    fn is_dropped(&self, pack: PackId, dropped: &mut Option<HashSet<PackId>>) -> Result<bool> {
        if dropped.is_none() {
            let later = self.source.listing().runs().within(pack.commit..=u64::MAX);
            let lists =
                later.map(|number| if_readable(self.source.commit(number))).collect::<Result<Vec<_>>>()?;
            *dropped = Some(lists.iter().flatten().flat_map(|commit| commit.dropped_packs.clone()).collect());
        }
        Ok(dropped.as_ref().is_some_and(|dropped| dropped.contains(&pack)))
    }

    /// Counts what an outbox has written, even if the work then fails.
    pub fn with_outbox(&mut self, work: impl FnOnce(&Self, &mut Outbox) -> Result<()>) -> Result<()> {
        let mut outbox = Outbox::sending(self.target);
        let outcome = match work(self, &mut outbox) {
            // What comes before the damage still goes.
            Err(damage @ Error::Damaged(_)) => outbox.flush().and(Err(damage)),
            outcome => outcome,
        };
        let commits = outbox.written.iter().map(|name| match name {
            Name::Bundle(bundle) if bundle.cargo == crate::files::Cargo::Commits => {
                bundle.commits().count() as u64
            }
            Name::Fold(fold) => fold.count(),
            name => matches!(name, Name::Commit(_)).into(),
        });
        self.moved.commits += commits.sum::<u64>();
        self.moved.files += outbox.written.len() as u64;
        self.moved.bytes += outbox.bytes;
        outcome
    }
}

impl Drop for Copy<'_> {
    fn drop(&mut self) {
        self.moved.lost += self.lost.borrow().len() as u64;
    }
}
