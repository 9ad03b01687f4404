//! Copying one chain from one shelf to another, whichever of the two is the local one.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::Transferred;
use crate::error::catch;
use crate::files::bundle::Member;
use crate::files::index::Index;
use crate::files::pack::LARGE;
use crate::files::seal::Sealed;
use crate::files::{Name, PackId};
use crate::listing::Runs;
use crate::outbox::Outbox;
use crate::shelf::Shelf;
use crate::{Commit, Error, Layer, Observer, Record, RecordId, Result};

pub(super) struct Copy<'a> {
    pub source: &'a Shelf,
    pub target: &'a Shelf,
    /// The one of the two that is cheap to read.
    pub local: &'a Shelf,
    /// Whether a file that the target has is read, to see that it is sound.
    pub distrusts: bool,
    pub moved: &'a mut Transferred,
    pub observer: &'a dyn Observer,
}

impl Copy<'_> {
    /// Sends what the target lacks of the source's `runs`, data first: those after a commit, and any that fall in
    /// a gap. `state` is what they add up to, and is asked for only if they start a new run at the target.
    pub fn commits(&mut self, after: u64, runs: &Runs, state: impl FnOnce() -> Result<Index>) -> Result<()> {
        let (listing, had) = (self.target.listing(), self.target.listing().runs());
        let (floor, top) = (had.0[0].start, had.top());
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
        if listing.starts().next().is_none() && (top > 0 || runs.shows(1)) {
            self.put(Name::Start(1), Vec::new(), false)?;
        }
        let state = starts.iter().any(|start| *start > top).then(state).transpose()?;
        if had.is_pruned() || !starts.is_empty() {
            let mut shown = had.clone();
            shown.0.extend(runs.0.iter().map(|run| run.start.max(floor)..run.end));
            let mut needs = self.needs_of(&numbers, runs, |id| !shown.shows(id.commit()))?;
            needs.extend(state.iter().flat_map(Index::pins).filter(|id| !shown.shows(id.commit())));
            self.records(needs, &shown, Layer::View)?;
        }
        self.send(&numbers)?;

        // The start files come last: until then the target goes on showing what it had.
        state.map_or(Ok(()), |state| self.index(&state))?;
        starts.into_iter().try_for_each(|start| self.put(Name::Start(start), Vec::new(), false))
    }

    /// Sends these records of the exact layer, and those that they need.
    pub fn exact(&mut self, records: impl IntoIterator<Item = RecordId>) -> Result<()> {
        let mut wanted = BTreeSet::new();
        for id in records {
            wanted.extend(self.record(id)?.iter().flat_map(|record| &record.needs).chain([&id]));
        }
        let before = self.moved.bytes;
        let sent = self.records(wanted, &self.target.listing().runs(), Layer::Exact);
        self.moved.exact_bytes += self.moved.bytes - before;
        sent
    }

    /// The records of the exact layer that some commits of the local chain gave to its streams.
    pub fn exact_records(
        &self,
        commits: impl Iterator<Item = u64>,
        index: &Index,
    ) -> Result<BTreeSet<RecordId>> {
        let mut records = BTreeSet::new();
        for number in commits {
            let commit = self.local.commit(number)?;
            let used =
                commit.segments.iter().filter(|(stream, _)| index.is_live(*stream)).map(|(_, it)| it.record);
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

    fn send(&mut self, numbers: &[u64]) -> Result<()> {
        let mut dropped = None;
        self.with_outbox(|copy, outbox| {
            let mut is_first = true;
            for (place, &number) in numbers.iter().enumerate() {
                copy.observer.step(0)?;
                let name = Name::Commit(number);
                let bytes = copy.source.fetch(name)?.ok_or_else(|| copy.source.missing(name))?;
                let commit = Commit::decode(&copy.source.path(name), number, &bytes)?;
                let mut unit = Vec::from_iter(
                    copy.lacking(name, bytes.len() as u64)?.map(|is_cut| (is_cut, (name, bytes))),
                );
                for (id, name, pack) in commit.named_packs().filter(|(id, ..)| id.layer == Layer::View) {
                    let Some(is_cut) = copy.lacking(name, pack.length)? else { continue };
                    copy.observer.expect(pack.length);
                    match copy.source.fetch(name)? {
                        // The commits that wait need not wait for this.
                        Some(bytes) if pack.length >= LARGE => {
                            outbox.flush().and_then(|()| outbox.put(&[(name, bytes)], is_cut))?
                        }
                        Some(bytes) => unit.push((is_cut, (name, bytes))),
                        None if copy.is_dropped(id, &mut dropped)? => {}
                        None => return Err(copy.source.missing(name)),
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

    /// Whether the target's file is damaged, rather than absent, unless it is whole.
    fn lacking(&self, name: Name, length: u64) -> Result<Option<bool>> {
        Ok(match catch(self.target.length(name))? {
            Ok(Some(found)) if found == length && (!self.distrusts || self.is_sound(name)?) => None,
            found => Some(found != Ok(None)),
        })
    }

    fn is_sound(&self, name: Name) -> Result<bool> {
        Ok(catch(self.target.fetch(name))?.is_ok_and(|bytes| bytes.is_some()))
    }

    /// A pack may be absent from the source if a later commit drops it.
    fn is_dropped(&self, pack: PackId, dropped: &mut Option<HashSet<PackId>>) -> Result<bool> {
        if dropped.is_none() {
            let later = self.source.listing().runs().within(pack.commit..=u64::MAX);
            let lists = later.map(|number| Ok(self.source.commit(number)?.dropped_packs.clone()));
            *dropped = Some(lists.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect());
        }
        Ok(dropped.as_ref().is_some_and(|dropped| dropped.contains(&pack)))
    }

    /// The records of the view that some commits need, of those that are `is_wanted`. Those of a stream that is
    /// removed later are left out, as they may be gone.
    fn needs_of(
        &self,
        commits: &[u64],
        runs: &Runs,
        is_wanted: impl Fn(&RecordId) -> bool,
    ) -> Result<BTreeSet<RecordId>> {
        let (mut needs, mut removed) = (BTreeSet::new(), HashSet::new());
        for number in runs.within(commits.first().copied().unwrap_or(u64::MAX)..=u64::MAX).rev() {
            let commit = self.source.commit(number)?;
            removed.extend(commit.removed_streams.iter().copied());
            if commits.binary_search(&number).is_err() {
                continue;
            }
            let pins =
                commit.pins.iter().filter(|(stream, _)| !removed.contains(stream)).map(|(_, (_, id))| id);
            needs.extend(pins.filter(|id| is_wanted(id)));
            let used = commit.segments.iter().filter(|(stream, _)| !removed.contains(stream));
            for id in used.map(|(_, segment)| segment.record).collect::<BTreeSet<_>>() {
                let record = self.source.record(id)?;
                let all = record.needs.iter().chain([&id]);
                needs.extend(all.filter(|id| record.layer == Layer::View && is_wanted(id)));
            }
        }
        Ok(needs)
    }

    /// Sends each record in its pack if the target shows its commit, and otherwise as a file of its own.
    fn records(&mut self, records: BTreeSet<RecordId>, shown: &Runs, layer: Layer) -> Result<()> {
        let (mut packs, mut alone) = (std::collections::BTreeMap::new(), Vec::new());
        for id in records {
            let pack = if shown.shows(id.commit()) { self.local.pack_of(id)? } else { None };
            match pack {
                Some((name, length)) if self.lacking(name, length)?.is_none() => {}
                Some((name, length)) if self.source.length(name)?.is_some() => _ = packs.insert(name, length),
                _ if self.target.has_record_file(id)? => {}
                // The source has pruned a commit that the target shows.
                None if shown.shows(id.commit()) && self.target.holds(id)? => {}
                _ => alone.push((id, pack)),
            }
        }
        self.observer.expect(packs.values().sum());
        let mut absent = BTreeSet::new();
        self.with_outbox(|copy, outbox| {
            for (id, pack) in alone {
                match copy.source.record_file(id) {
                    Err(Error::NoExact(_) | Error::PrunedCommit { .. }) if layer == Layer::Exact => {
                        _ = absent.insert(pack.map_or(Name::Record(id), |it| it.0))
                    }
                    bytes => outbox.add(vec![(Name::Record(id), bytes?)])?,
                }
            }
            outbox.flush()?;
            for (name, length) in packs {
                let file = (name, copy.source.fetch(name)?.ok_or_else(|| copy.source.missing(name))?);
                if copy.lacking(name, length)? == Some(true) {
                    outbox.put(&[file], true)?
                } else {
                    outbox.add(vec![file])?
                }
            }
            outbox.flush()
        })?;
        self.moved.exact_files_absent += absent.len() as u64;
        Ok(())
    }

    /// What is said about a record, unless both sides have pruned it.
    fn record(&self, id: RecordId) -> Result<Option<Arc<Record>>> {
        match self.local.record(id).or_else(|_| self.source.record(id)) {
            Err(Error::PrunedCommit { .. }) => Ok(None),
            record => record.map(Some),
        }
    }

    /// Counts what an outbox has written, even if the work then fails.
    fn with_outbox(&mut self, work: impl FnOnce(&Self, &mut Outbox) -> Result<()>) -> Result<()> {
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
            name => matches!(name, Name::Commit(_)).into(),
        });
        self.moved.commits += commits.sum::<u64>();
        self.moved.files += outbox.written.len() as u64;
        self.moved.bytes += outbox.bytes;
        outcome
    }
}
