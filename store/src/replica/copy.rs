//! Copying one chain from one shelf to another, whichever of the two is the local one.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::Transferred;
use crate::error::catch;
use crate::files::bundle::Member;
use crate::files::index::Index;
use crate::files::pack::LARGE;
use crate::files::seal::{Digest, Sealed};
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
    pub moved: &'a mut Transferred,
    pub observer: &'a dyn Observer,
}

impl Copy<'_> {
    /// Fails unless both sides have one history as far as both go. Returns false if that cannot be told,
    /// because the side that is ahead has pruned the place where the other ends.
    pub fn compare(&self, mut commit: u64) -> Result<bool> {
        // A file that was cut short says nothing, so the one before it is asked.
        while commit > 0 {
            match (catch(digest_at(self.source, commit))?, catch(digest_at(self.target, commit))?) {
                (Ok(Some(ours)), Ok(Some(theirs))) => {
                    return if ours == theirs { Ok(true) } else { Err(Error::Forked(commit)) };
                }
                (Ok(_), Ok(_)) => break,
                _ => commit -= 1,
            }
        }
        match (identity(self.source)?, identity(self.target)?) {
            (Some(ours), Some(theirs)) if ours != theirs => Err(Error::Forked(1)),
            _ => Ok(commit == 0),
        }
    }

    /// Sends what the target lacks of some of the source's commits, data first. `state` is what they add up to,
    /// and is asked for only if the source has pruned some that the target lacks.
    pub fn commits(
        &mut self,
        range: RangeInclusive<u64>,
        runs: &Runs,
        state: impl FnOnce() -> Result<Index>,
    ) -> Result<()> {
        let (listing, mut shown) = (self.target.listing(), self.target.listing().runs());
        let top = shown.top();
        let gaps: Vec<u64> = runs.0.iter().map(|run| run.start).filter(|start| *start > top + 1).collect();
        let numbers = runs.within(range).filter(|number| *number > top || shown.shows(*number));
        let numbers: Vec<u64> = numbers.collect();
        if numbers.is_empty() && gaps.is_empty() {
            return Ok(());
        }
        if listing.starts().next().is_none() && (top > 0 || runs.shows(1)) {
            self.put(Name::Start(1), Vec::new(), false)?;
        }
        shown.0.extend(runs.0.iter().map(|run| run.start.max(top + 1)..run.end));
        let state = (!gaps.is_empty()).then(state).transpose()?;
        if listing.runs().is_pruned() || state.is_some() {
            let pins = state.iter().flat_map(Index::pins);
            let needs = self.needs_of(&numbers, pins, |id| !shown.shows(id.commit()))?;
            self.records(needs, &shown)?;
        }
        self.send(&numbers)?;

        // The start files come last: until then the target goes on showing what it had.
        let Some(state) = state else { return Ok(()) };
        let head = Name::Commit(state.commits);
        if self.target.length(head)?.is_none()
            && let Some(bytes) = self.source.fetch(head)?
        {
            self.put(head, bytes, false)?;
        }
        self.index(&state)?;
        gaps.into_iter().try_for_each(|start| self.put(Name::Start(start), Vec::new(), false))
    }

    /// Sends these records of the exact layer, and those that they need.
    pub fn exact(&mut self, records: impl IntoIterator<Item = RecordId>) -> Result<()> {
        let mut wanted = BTreeSet::new();
        for id in records {
            wanted.extend(self.record(id)?.iter().flat_map(|record| &record.needs).chain([&id]));
        }
        let before = self.moved.bytes;
        let sent = self.records(wanted, &self.target.listing().runs());
        self.moved.exact_bytes += self.moved.bytes - before;
        sent
    }

    /// The records of the exact layer that some commits have, but for those that have been dropped.
    pub fn exact_records(
        &self,
        commits: impl Iterator<Item = u64>,
        dropped: &BTreeSet<PackId>,
    ) -> Result<Vec<RecordId>> {
        let mut records = Vec::new();
        for number in commits {
            let commit = self.local.commit(number)?;
            let is_exact = |index: &usize| {
                let pack = commit.records[*index].place.map(|(pack, _)| commit.named_pack(pack).0);
                pack.is_some_and(|pack| pack.layer == Layer::Exact && !dropped.contains(&pack))
            };
            records.extend(
                (0..commit.records.len()).filter(is_exact).filter_map(|index| RecordId::new(number, index)),
            );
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

    /// Whether the target's file is cut short, unless it is whole.
    fn lacking(&self, name: Name, length: u64) -> Result<Option<bool>> {
        Ok(match catch(self.target.length(name))? {
            Ok(Some(found)) if found == length => None,
            found => Some(found != Ok(None)),
        })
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

    /// The records of the view that some commits need, of those that are `is_wanted`.
    fn needs_of(
        &self,
        commits: &[u64],
        pins: impl Iterator<Item = RecordId>,
        is_wanted: impl Fn(&RecordId) -> bool,
    ) -> Result<BTreeSet<RecordId>> {
        let mut needs: BTreeSet<RecordId> = pins.filter(&is_wanted).collect();
        for &number in commits {
            let commit = self.source.commit(number)?;
            let reused =
                commit.segments.iter().map(|(_, segment)| segment.record).filter(|id| id.commit() < number);
            let mut records = commit.records.clone();
            for id in reused.collect::<BTreeSet<_>>() {
                needs.extend(Some(id).filter(&is_wanted));
                records.extend(self.record(id)?);
            }
            let view =
                records.iter().filter(|record| record.layer == Layer::View).flat_map(|record| &record.needs);
            needs.extend(view.chain(commit.pins.iter().map(|(_, (_, id))| id)).filter(|id| is_wanted(id)));
        }
        Ok(needs)
    }

    /// Sends each record in its pack if the target shows its commit, and otherwise as a file of its own.
    fn records(&mut self, records: BTreeSet<RecordId>, shown: &Runs) -> Result<()> {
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
                    Err(Error::NoExact(_) | Error::PrunedCommit { .. }) => {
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

/// A commit's digest, from itself or from the commit after it.
fn digest_at(shelf: &Shelf, commit: u64) -> Result<Option<Digest>> {
    match [commit, commit + 1].map(|number| shelf.listing().has_commit(number)) {
        [true, _] => Ok(Some(shelf.commit(commit)?.digest)),
        [_, true] => Ok(Some(shelf.commit(commit + 1)?.parent)),
        _ => Ok(None),
    }
}

fn identity(shelf: &Shelf) -> Result<Option<Digest>> {
    let indexed =
        shelf.listing().indexes().next_back().map(|newest| catch(shelf.index(newest))).transpose()?;
    match indexed {
        Some(Ok(index)) => Ok(Some(index.identity)),
        _ => Ok(catch(digest_at(shelf, 0))?.ok().flatten()),
    }
}
