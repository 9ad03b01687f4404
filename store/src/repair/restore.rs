//! Finding sound bytes for a file: in another copy, elsewhere in this one, or from its checksum.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::Repair;
use super::folds::damaged_folds;
use crate::error::{catch, if_readable};
use crate::files::bundle::Carved;
use crate::files::index::Index;
use crate::files::pack::{LARGE, Pack};
use crate::files::seal::{self, Sealed};
use crate::files::{BundleName, Mark, Name};
use crate::load::state_at;
use crate::shelf::Shelf;
use crate::verify::Flaw;
use crate::{Chain, Layer, RecordId, Result, tidy};

/// Correcting a bit in a file of this size takes some seconds.
const CORRECTED_BYTES: usize = 512 << 10;

fn damaged_bundles(flaws: &[Flaw]) -> impl Iterator<Item = BundleName> {
    flaws.iter().filter(|flaw| !flaw.problem.is_lost).filter_map(|flaw| match flaw.name() {
        Some(Name::Bundle(bundle)) => Some(bundle),
        _ => None,
    })
}

/// What can be found in the bundles whose tables cannot be read.
fn carve(shelf: &Shelf, flaws: &[Flaw]) -> Result<Carved> {
    let mut carved = Carved::default();
    for bundle in damaged_bundles(flaws) {
        if catch(shelf.contents(bundle))?.is_err() {
            carved.add(&shelf.unchecked(Name::Bundle(bundle))?.unwrap_or_default());
        }
    }
    Ok(carved)
}

impl Repair<'_> {
    /// Restores the commits that are damaged or missing, and their packs.
    pub(super) fn restore_commits(&mut self, chain: &Chain, flaws: &[Flaw]) -> Result<()> {
        let (target, listing) = (&*chain.shelf, chain.shelf.listing());
        let (floor, carved) = (listing.runs().floor(), carve(target, flaws)?);
        let pushed = chain.replicas()?.into_iter().map(|held| held.bookmark.commit);
        let last = pushed.fold(listing.last_commit().max(self.had), u64::max);
        let mut suspects: BTreeSet<u64> = flaws.iter().flat_map(|flaw| &flaw.commits).copied().collect();
        suspects.extend(damaged_bundles(flaws).flat_map(|bundle| bundle.commits()));
        suspects.extend(floor.max(chain.commits() + 1)..=last);
        let folds = Vec::from_iter(damaged_folds(flaws));
        self.restore_folds(target, &folds, &mut suspects)?;
        for number in suspects.into_iter().filter(|number| *number >= floor || listing.has_commit(*number)) {
            self.observer.step(0)?;
            let name = Name::Commit(number);
            // One that is sound and still reported comes from another history.
            let is_foreign = flaws.iter().any(|flaw| flaw.name() == Some(name));
            self.restore_file(target, name, None, &carved, is_foreign)?;
            let Some(commit) = if_readable(target.commit(number))? else { continue };
            for (id, name, pack) in commit.named_packs().filter(|(id, ..)| !chain.index.dropped.contains(id))
            {
                let may_be_absent =
                    id.layer == Layer::Exact || number < floor || listing.is_marked(Mark::Purged, number);
                // A commit that was folded here comes back with its packs.
                let comes_back = !listing.has_commit(number)
                    && self.sources.iter().any(|source| source.length(name).is_ok_and(|it| it.is_some()));
                if !may_be_absent
                    || (comes_back && id.layer == Layer::View && number >= floor)
                    || catch(target.length(name))? != Ok(None)
                {
                    self.restore_file(target, name, Some(pack), &carved, false)?;
                }
            }
        }
        self.drop_replaced_folds(chain, &folds)?;
        carved.names().try_for_each(|name| self.restore_file(target, name, None, &carved, false))
    }

    /// Gives files of their own to the records that cannot be read where they should be.
    pub(super) fn restore_records(&mut self, chain: &Chain, flaws: &[Flaw]) -> Result<()> {
        let target = &*chain.shelf;
        let mut files: Vec<Name> = flaws.iter().filter_map(Flaw::name).collect();
        for bundle in damaged_bundles(flaws) {
            files.extend(catch(target.members(Name::Bundle(bundle)))?.unwrap_or_default());
        }
        let mut records: BTreeSet<RecordId> = flaws.iter().flat_map(|flaw| &flaw.records).copied().collect();
        for name in files {
            if let Name::Record(id) = name
                && catch(target.stored_file(id))?.is_err()
            {
                self.restore_file(target, name, None, &Carved::default(), false)?;
                records.insert(id);
            }
        }
        // A spare would go when its own commit is pruned.
        for number in flaws.iter().flat_map(|flaw| &flaw.commits) {
            let next = if_readable(target.commit(number + 1))?;
            records.extend(next.iter().flat_map(|next| next.spares()).map(|(original, _)| *original));
        }
        records.into_iter().filter(|id| !id.is_folded()).try_for_each(|id| self.restore_record(chain, id))
    }

    fn restore_record(&mut self, chain: &Chain, id: RecordId) -> Result<()> {
        let target = &chain.shelf;
        if if_readable(target.own_file(id))?.flatten().is_some() || target.has_in_pack(id)? {
            return Ok(());
        }
        let mut spare = tidy::spare_record(target, id)?;
        'sources: for source in [target].into_iter().chain(self.sources) {
            let Some(file) = if_readable(source.record_file(id))?.or(spare.take()) else { continue };
            // An original cannot be read with a redacted record that it needs, so the two forms are not mixed.
            let mut others = Vec::new();
            if file.redaction().is_some() {
                for later in target.dependents(id)? {
                    if !target.stands_in(later)? {
                        others.extend(if_readable(source.record_file(later))?);
                    }
                }
                target.mark(Mark::Lost, id.commit()..=id.commit())?;
            } else {
                for &need in &file.needs {
                    if target.stands_in(need)? {
                        let Some(fitting) = if_readable(source.record_file(need))? else { continue 'sources };
                        others.push(fitting);
                    }
                }
            }
            self.restored
                .extend((!target.listing().has_commit(id.commit())).then(|| target.holder(Name::Record(id))));
            for file in others.into_iter().chain([file]) {
                self.put(target, Name::Record(file.id), &file.seal(&target.folder.path(""))?.0)?;
            }
            break;
        }
        Ok(())
    }

    /// Replaces each damaged bundle by one of its sound files. Unless it `may_give_up`, they must be all of them.
    pub(super) fn rebuild_bundles(&mut self, chain: &Chain, flaws: &[Flaw], may_give_up: bool) -> Result<()> {
        for bundle in damaged_bundles(flaws) {
            if chain.shelf.listing().names.contains(&Name::Bundle(bundle)) {
                self.rebuild(chain, bundle, may_give_up)?;
            }
        }
        Ok(())
    }

    fn rebuild(&mut self, chain: &Chain, bundle: BundleName, may_give_up: bool) -> Result<()> {
        let (shelf, listing) = (&chain.shelf, chain.shelf.listing());
        // Without a table, its files are those that have been restored, and perhaps those that could not be.
        let (held, mut is_whole) = match catch(shelf.members(Name::Bundle(bundle)))? {
            Ok(table) => (table, true),
            Err(_) => {
                let is_small = |name: &Name| shelf.length(*name).is_ok_and(|length| length < Some(LARGE));
                let restored = listing.names.iter().filter(|name| bundle.may_hold(name) && is_small(name));
                (restored.copied().collect(), !self.hopeless.iter().any(|name| bundle.may_hold(name)))
            }
        };
        let is_dropped = |name: &Name| name.pack().is_some_and(|pack| chain.index.dropped.contains(&pack));
        let mut members = Vec::new();
        for name in held.into_iter().filter(|name| !is_dropped(name)) {
            let is_sound = shelf.sound(name)?.is_some();
            if !is_sound && !matches!(name, Name::Record(_)) && shelf.fold_of(name.commit()).is_some() {
                continue;
            }
            if !is_sound && !listing.is_marked(Mark::Lost, name.commit()) {
                return Ok(());
            }
            is_whole &= is_sound;
            // A damaged pack moves as it is, and a damaged commit becomes a gap.
            members.extend((is_sound || !matches!(name, Name::Commit(_))).then_some(name));
        }
        if !is_whole && !may_give_up {
            return Ok(());
        }
        let own_files = members.iter().copied().filter(|name| listing.names.contains(name));
        let files: Vec<Name> = own_files.chain([Name::Bundle(bundle)]).collect();
        shelf.replace(&files, members)?;
        self.restored.extend(is_whole.then_some(Name::Bundle(bundle)));
        self.has_changed = true;
        Ok(())
    }

    /// Restores the indexes that are damaged, and finds one that stands for commits which are not here.
    pub(super) fn restore_indexes(&mut self, chain: &Chain, flaws: &[Flaw]) -> Result<()> {
        let target = &*chain.shelf;
        for name in flaws.iter().filter_map(Flaw::name) {
            let Name::Index(commits) = name else { continue };
            self.restore_file(target, name, None, &Carved::default(), false)?;
            if chain.problem.is_none() && catch(target.index(commits))?.is_err() {
                tidy::index(chain)?;
                if commits != chain.commits() {
                    target.delete(name)?;
                }
                self.restored.insert(name);
                self.has_changed = true;
            }
        }
        let runs = target.listing().runs();
        if self.has_changed || chain.commits() + 1 >= runs.last().start {
            return Ok(());
        }
        let mut states = Vec::from_iter(self.known.filter(|known| known.commits <= runs.top()).cloned());
        let spare = target.folder.read(tidy::SPARE_INDEX, 0, u64::MAX)?;
        states.extend(
            spare.and_then(|bytes| Index::unseal(Path::new(""), &bytes).ok()).map(|(index, _)| index),
        );
        for source in self.sources {
            states.extend(state_at(source, runs.top().min(source.listing().runs().top()))?);
        }
        let is_of_use = |commits: u64| {
            commits > chain.commits()
                && runs.0.iter().any(|run| run.start - 1 <= commits && commits < run.end)
        };
        states.retain(|state| is_of_use(state.commits) && target.index(state.commits).is_err());
        match states.into_iter().max_by_key(|state| (!state.is_guessed(), state.commits)) {
            Some(state) => {
                let name = Name::Index(state.commits);
                self.put(target, name, &state.seal(&target.path(name))?.0)
            }
            None => Ok(()),
        }
    }

    /// Makes sound bytes what the target reads for a file, if there are any. A pack gets each page that there is.
    fn restore_file(
        &mut self,
        target: &Shelf,
        name: Name,
        pack: Option<&Pack>,
        carved: &Carved,
        prefers_sources: bool,
    ) -> Result<()> {
        if self.hopeless.contains(&name) {
            return Ok(());
        }
        let own = target.unchecked(name)?;
        let is_sound = own.as_ref().is_some_and(|bytes| name.vouches_for(bytes));
        if is_sound && !prefers_sources {
            return Ok(());
        }
        let mut copies = Vec::from_iter(own.clone());
        copies.extend(carved.get(name).cloned());
        copies.extend(target.sound(name)?);
        copies.extend(target.in_head(name)?);
        // A record's file may be of another form in another copy.
        let mut sources = self.sources.iter().map(Arc::as_ref).filter(|_| !matches!(name, Name::Record(_)));
        while (prefers_sources || !copies.iter().any(|bytes| name.vouches_for(bytes)))
            && let Some(source) = sources.next()
        {
            copies
                .extend(source.sound(name)?.map_or_else(|| source.unchecked(name), |bytes| Ok(Some(bytes)))?);
        }
        let best = match (copies.iter().rfind(|bytes| name.vouches_for(bytes)), pack) {
            (Some(sound), _) => Some(sound.clone()),
            (None, Some(pack)) => Some(pack.piece_together(&copies, true)),
            (None, None) => copies
                .into_iter()
                .find_map(|mut bytes| seal::correct(&mut bytes, CORRECTED_BYTES).then_some(bytes)),
        };
        let is_restored = best.as_ref().is_some_and(|bytes| name.vouches_for(bytes));
        let bad_pages = |bytes: &[u8]| pack.map_or(0, |pack| pack.bad_pages(0..pack.length, bytes).count());
        let is_better =
            |best: &Vec<u8>| is_restored || bad_pages(best) < bad_pages(own.as_deref().unwrap_or_default());
        if !is_restored {
            self.hopeless.insert(name);
        }
        let Some(best) = best.filter(|best| Some(best) != own.as_ref() && is_better(best)) else {
            return Ok(());
        };
        self.restored.extend(is_restored.then(|| target.holder(name)));
        self.put(target, name, &best)
    }
}
