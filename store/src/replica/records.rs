//! Sending single records: those that commits need from before a gap or a purge, and the exact layer's.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::copy::Copy;
use crate::error::{catch, if_readable};
use crate::files::index::Index;
use crate::files::seal::Sealed;
use crate::files::{Mark, Name};
use crate::folds::Spans;
use crate::listing::Runs;
use crate::{Error, Layer, RecordId, Result, StreamId, tidy};

/// What it means if the source lacks a record.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Urgency {
    /// The target could not read the view.
    View,
    /// Nothing, since only a stream that the writer has removed needs it.
    Retired,
    /// That part of the exact layer is absent.
    Exact,
}

/// Records of the view, by whom they are needed.
#[derive(Default)]
struct Needs {
    of_live: BTreeSet<RecordId>,
    of_retired: BTreeSet<RecordId>,
    /// Those that the commits pin, and those that they need of an earlier commit.
    pinned: BTreeSet<RecordId>,
    of_earlier: BTreeSet<RecordId>,
}

impl Needs {
    fn add(&mut self, id: RecordId, is_retired: bool) {
        if is_retired {
            self.of_retired.insert(id)
        } else {
            self.of_live.insert(id)
        };
    }
}

impl Copy<'_> {
    /// Sends what some commits of the source's `runs` need, and will not find in the target's packs. That `had`
    /// some runs, and may be about to get a `state`.
    pub fn send_needs(
        &mut self,
        commits: &[u64],
        runs: &Runs,
        had: &Runs,
        state: Option<&Index>,
    ) -> Result<()> {
        let mut shown = had.clone();
        shown.0.extend(runs.0.iter().map(|run| run.start.max(had.floor())..run.end));
        let mut needs = self.needs_of(commits, runs)?;
        if let Some(state) = state {
            state.pins().for_each(|(stream, id)| needs.add(id, state.is_retired(stream)));
        }
        let (source, target) = (self.source.listing(), self.target.listing());
        // To look for these in a bucket would take a request for each, at every push.
        if target.unlisted > 0 && state.is_none() && commits.first() > Some(&had.top()) {
            self.standing_pins(&needs).for_each(|id| _ = needs.of_live.remove(&id));
        }
        for (records, urgency) in [(needs.of_live, Urgency::View), (needs.of_retired, Urgency::Retired)] {
            let mut wanted = BTreeSet::new();
            for id in records {
                let number = id.commit();
                let has_moved = !shown.shows(number)
                    || (had.shows(number) && target.is_marked(Mark::Purged, number))
                    || (!had.shows(number) && self.source.fold_of(number).is_some())
                    || (!had.shows(number)
                        && source.excuses(number)
                        && catch(self.source.has_record_file(id))? == Ok(true));
                wanted.extend(has_moved.then_some(id));
            }
            self.records(wanted, &shown, urgency)?;
        }
        Ok(())
    }

    /// Checks that a bucket still has what the commits after this one need, now that they have been sent. It may
    /// have been pruned or compacted meanwhile. Returns false if that is still going on, so that nothing is sure yet.
    pub fn recheck_needs(&mut self, after: u64) -> Result<bool> {
        let runs = &self.local.runs;
        let commits = Vec::from_iter(runs.within(after + 1..=u64::MAX));
        let mut needs = self.needs_of(&commits, runs)?;
        self.standing_pins(&needs).for_each(|id| _ = needs.of_earlier.remove(&id));
        if needs.of_earlier.is_empty() {
            return Ok(true);
        }
        let listing = self.target.relist()?;
        let (is_in_upkeep, had) = (self.target.folder.is_in_upkeep()?, listing.runs());
        if had.is_pruned() || listing.has_marks(Mark::Purged) {
            let shown = Vec::from_iter(commits.into_iter().filter(|commit| had.shows(*commit)));
            self.send_needs(&shown, runs, &had, None)?;
        }
        Ok(!is_in_upkeep)
    }

    /// The records that have been pinned since before some commits, which every copy of the earlier ones keeps.
    fn standing_pins(&self, needs: &Needs) -> impl Iterator<Item = RecordId> + use<> {
        let pins = self.local.index.pins().map(|(_, id)| id).filter(|id| !needs.pinned.contains(id));
        BTreeSet::from_iter(pins).into_iter()
    }

    /// The records of the view that some commits need. Those of a stream that is removed everywhere by a later
    /// commit are left out.
    fn needs_of(&self, commits: &[u64], runs: &Runs) -> Result<Needs> {
        let mut needs = Needs::default();
        // The commit that ended a stream may be lost.
        let known = &self.local.index;
        let mut removed: HashSet<StreamId> = known.removed().collect();
        let mut retired: HashSet<StreamId> = known.retired().collect();
        let later = runs.parts(commits.first().copied().unwrap_or(u64::MAX)..=u64::MAX);
        for span in later.flat_map(|run| Spans::new(self.source, run)).rev() {
            let (number, commit) = (span.last(), self.source.commit_over(&span)?);
            removed.extend(&commit.removed_streams);
            retired.extend(&commit.retired_streams);
            if let Some(recap) = &commit.recap {
                removed.extend(&recap.removed_streams);
                retired.extend(&recap.retired_streams);
            }
            if commits.binary_search(&number).is_err() {
                continue;
            }
            for (stream, (_, id)) in commit.pins.iter().filter(|(stream, _)| !removed.contains(stream)) {
                // A fold needs no other record, so what it pins is gone once another has been pinned.
                if !commit.is_folded() || self.source.holds(*id)? {
                    needs.add(*id, retired.contains(stream));
                    needs.pinned.insert(*id);
                    needs.of_earlier.extend((id.commit() < number).then_some(*id));
                }
            }
            let kept =
                commit.segments.iter().filter(|(stream, _)| !removed.contains(stream) && !commit.is_folded());
            let used: BTreeSet<_> =
                kept.map(|(stream, segment)| (segment.record, retired.contains(stream))).collect();
            for (id, is_retired) in used {
                match if_readable(self.source.record(id))? {
                    Some(record) if record.layer == Layer::Exact => {}
                    record => {
                        let all = record.iter().flat_map(|record| &record.needs).chain([&id]);
                        for id in all {
                            needs.add(*id, is_retired);
                            needs.of_earlier.extend((id.commit() < number).then_some(*id));
                        }
                    }
                }
            }
        }
        Ok(needs)
    }

    /// Sends each record in its pack if the target shows its commit, and otherwise as a file of its own.
    pub fn records(&mut self, records: BTreeSet<RecordId>, shown: &Runs, urgency: Urgency) -> Result<()> {
        let (mut packs, mut alone) = (BTreeMap::new(), Vec::new());
        let (mut sound_packs, mut may_undo_purge) = (HashSet::new(), false);
        for id in records {
            let number = id.commit();
            let pack = if shown.shows(number) { self.local.shelf.pack_of(id)? } else { None };
            // A pack that either side has purged does not come back.
            let is_purged = self.target.listing().is_marked(Mark::Purged, number)
                || (urgency != Urgency::Exact && self.source.listing().excuses(number));
            let planned = packs.len() + alone.len();
            match pack {
                Some((name, _)) if sound_packs.contains(&name) || packs.contains_key(&name) => {}
                Some((name, length)) if self.lacking(name, length)?.is_none() => _ = sound_packs.insert(name),
                Some((name, length)) if !is_purged && catch(self.source.length(name))? != Ok(None) => {
                    packs.insert(name, length);
                }
                _ if self.has_record_file(id)? => {}
                // The source has pruned a commit that the target shows.
                None if shown.shows(number) && catch(self.target.holds(id))? == Ok(true) => {}
                _ => alone.push((id, pack)),
            }
            may_undo_purge |=
                packs.len() + alone.len() > planned && self.local.may_hold_removed(id).unwrap_or(true);
        }
        if may_undo_purge {
            tidy::forget_purges(self.target)?;
        }
        self.observer.expect(packs.values().sum());
        let mut absent = BTreeSet::new();
        self.with_outbox(|copy, outbox| {
            for (id, pack) in alone {
                let name = Name::Record(id);
                match copy.source.record_file(id) {
                    // It takes a repair to put a redacted record in place of one that the target has lost.
                    Ok(file) if file.redaction().is_some() && copy.target_has_lost(id, urgency)? => {
                        copy.wants_repair.set(true);
                        copy.lose(name)?;
                    }
                    Ok(file) => {
                        let file = (name, file.seal(&copy.target.folder.path(""))?.0);
                        let is_cut = catch(copy.target.has_record_file(id))? != Ok(false);
                        if is_cut { outbox.put(&[file], true)? } else { outbox.add(vec![file])? }
                    }
                    Err(Error::Damaged(_)) if urgency == Urgency::Retired => {}
                    Err(Error::NoExact(_) | Error::PrunedCommit { .. } | Error::Folded { .. })
                        if urgency != Urgency::View =>
                    {
                        absent
                            .extend((urgency == Urgency::Exact).then(|| pack.map_or(name, |(pack, _)| pack)));
                    }
                    // A record that a fold's commit put, and that is needed, has a file of its own.
                    Err(Error::Damaged(_) | Error::Folded { .. }) => {
                        copy.met_damage.set(copy.met_damage.get() || !copy.source_has_lost(id));
                        copy.lose(name)?;
                    }
                    Err(Error::PrunedCommit { .. }) if copy.source_has_lost(id) => copy.lose(name)?,
                    Err(error) => return Err(error),
                }
            }
            outbox.flush()?;
            for (name, length) in packs {
                let is_cut = copy.lacking(name, length)? == Some(true);
                let commit = copy.local.commit(name.commit())?;
                let (.., pack) = commit.named_pack(name.pack().map_or(0, |pack| pack.index));
                match copy.fetch_pack(name, pack, is_cut)? {
                    Some(bytes) if is_cut => outbox.put(&[(name, bytes)], true)?,
                    Some(bytes) => outbox.add(vec![(name, bytes)])?,
                    None if copy.lost.borrow().contains(&name) => {}
                    None => return Err(copy.source.missing(name)),
                }
            }
            outbox.flush()
        })?;
        self.moved.exact_files_absent += absent.len() as u64;
        Ok(())
    }

    /// Whether the target once had a record that it cannot read.
    fn target_has_lost(&self, id: RecordId, urgency: Urgency) -> Result<bool> {
        if catch(self.target.has_record_file(id))? != Ok(false) {
            return Ok(true);
        } else if urgency == Urgency::Exact {
            return Ok(false);
        }
        for later in self.target.dependents(id)? {
            if self.target.has_in_pack(later)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn source_has_lost(&self, id: RecordId) -> bool {
        self.source.listing().is_marked(Mark::Lost, id.commit())
    }
}
