//! Restoring folds. Another copy may have the same fold, other folds of its commits, or those as they were made.

use std::collections::BTreeSet;

use super::Repair;
use crate::error::if_readable;
use crate::files::bundle::Member;
use crate::files::pack::LARGE;
use crate::files::{FoldName, Mark, Name};
use crate::folds::Spans;
use crate::outbox::Outbox;
use crate::shelf::Shelf;
use crate::verify::Flaw;
use crate::{Chain, Layer, Result};

pub(super) fn damaged_folds(flaws: &[Flaw]) -> impl Iterator<Item = FoldName> {
    flaws.iter().filter_map(|flaw| match flaw.name() {
        Some(Name::Fold(fold)) => Some(fold),
        _ => None,
    })
}

/// A commit's file and those of its packs of the view, if all are sound and small.
fn sound_files(shelf: &Shelf, number: u64) -> Result<Option<Vec<Member>>> {
    let Some(commit) = if_readable(shelf.commit(number))? else { return Ok(None) };
    let packs = commit.named_packs().filter(|(id, ..)| id.layer == Layer::View).map(|(_, name, _)| name);
    let mut files = Vec::new();
    for name in [Name::Commit(number)].into_iter().chain(packs) {
        let Some(bytes) = shelf.sound(name)?.filter(|bytes| (bytes.len() as u64) < LARGE) else {
            return Ok(None);
        };
        files.push((name, bytes));
    }
    Ok(Some(files))
}

impl Repair<'_> {
    /// Mends the `damaged` folds, and fetches folds of the `suspects`. Those that a sound fold then has are taken out.
    pub(super) fn restore_folds(
        &mut self,
        target: &Shelf,
        damaged: &[FoldName],
        suspects: &mut BTreeSet<u64>,
    ) -> Result<()> {
        let mut unsound = BTreeSet::new();
        for &name in damaged {
            match self.mended(target, name)? {
                Some(bytes) => self.put_fold(target, name, &bytes)?,
                None => _ = unsound.insert(name),
            }
        }
        suspects.extend(unsound.iter().flat_map(FoldName::commits));
        for name in target.listing().folds(1..=u64::MAX).filter(|name| !unsound.contains(name)) {
            suspects.retain(|commit| !name.commits().contains(commit));
        }
        for source in self.sources {
            let mut folds = Vec::from_iter(source.listing().folds(1..=u64::MAX));
            folds.sort_by_key(FoldName::count);
            for name in folds {
                let is_wanted = suspects.range(name.commits()).next().is_some();
                if is_wanted && let Some(bytes) = source.sound(Name::Fold(name))? {
                    self.put_fold(target, name, &bytes)?;
                    suspects.retain(|commit| !name.commits().contains(commit));
                }
            }
        }
        // A commit that is only in a damaged fold cannot be restored from anywhere else.
        let has_original = |commit| self.sources.iter().any(|source| source.listing().has_commit(commit));
        suspects.retain(|commit| !target.listing().is_folded(*commit) || has_original(*commit));
        self.restore_originals(target, suspects)
    }

    /// Fetches in bundles the commits that were folded here. There may be too many to take them one by one.
    fn restore_originals(&mut self, target: &Shelf, suspects: &BTreeSet<u64>) -> Result<()> {
        let (listing, mut outbox) = (target.listing(), Outbox::repacking(target));
        let was_folded =
            |commit: &&u64| listing.is_marked(Mark::Purged, **commit) && !listing.has_commit(**commit);
        for &number in suspects.range(listing.runs().floor()..).filter(was_folded) {
            self.observer.step(0)?;
            for source in self.sources.iter().filter(|source| source.listing().has_commit(number)) {
                if let Some(files) = sound_files(source, number)? {
                    outbox.add(files)?;
                    break;
                }
            }
        }
        outbox.flush()?;
        self.has_changed |= !outbox.written.is_empty();
        self.bytes += outbox.bytes;
        self.restored.extend(outbox.written);
        Ok(())
    }

    /// Deletes each damaged fold of which this copy has all that it shows in other files.
    pub(super) fn drop_replaced_folds(&mut self, chain: &Chain, damaged: &[FoldName]) -> Result<()> {
        let shelf = &*chain.shelf;
        for &name in damaged {
            if shelf.sound(Name::Fold(name))?.is_some() {
                continue;
            }
            // The others are looked at as if it were gone.
            let others = Shelf::open(shelf.folder.clone())?;
            let commits = name.first.max(others.listing().runs().floor())..name.last + 1;
            others.note(|listing| _ = listing.names.remove(&Name::Fold(name)));
            let mut is_replaced = commits.clone().all(|commit| others.listing().has_any_form(commit));
            for span in Vec::from_iter(Spans::new(&*others, commits)) {
                is_replaced &= match span.fold {
                    Some(other) => others.sound(Name::Fold(other))?.is_some(),
                    None => is_replaced && others.has_sound_span(&span, chain)?,
                };
            }
            if is_replaced {
                shelf.delete(Name::Fold(name))?;
                shelf.folder.sync()?;
                self.restored.insert(Name::Fold(name));
                self.has_changed = true;
            }
        }
        Ok(())
    }

    /// A fold's own bytes, from any copy that has each piece, or where one bit of a piece has flipped.
    fn mended(&self, target: &Shelf, name: FoldName) -> Result<Option<Vec<u8>>> {
        let mut copies = Vec::new();
        for shelf in self.sources.iter().map(|source| &**source).chain([target]) {
            copies.extend(shelf.unchecked(Name::Fold(name))?.map(|bytes| (shelf, bytes)));
        }
        if let Some((_, sound)) = copies.iter().find(|(_, bytes)| Name::Fold(name).vouches_for(bytes)) {
            return Ok(Some(sound.clone()));
        }
        let tables = copies.iter().map(|(shelf, _)| if_readable(shelf.fold(name)));
        let Some(fold) = tables.collect::<Result<Vec<_>>>()?.into_iter().flatten().next() else {
            return Ok(None);
        };
        let mut pieces = Vec::new();
        for piece in &fold.pieces {
            let sound = copies.iter().find_map(|(_, bytes)| piece.of(bytes)).map(Vec::from);
            let Some(bytes) = sound.or_else(|| copies.iter().find_map(|(_, bytes)| piece.corrected(bytes)))
            else {
                return Ok(None);
            };
            pieces.push(bytes);
        }
        let (same, bytes) = fold.encode(&pieces, &target.folder.path(""))?;
        Ok((same == name).then_some(bytes))
    }

    fn put_fold(&mut self, target: &Shelf, name: FoldName, bytes: &[u8]) -> Result<()> {
        target.mark_folded(name.commits())?;
        self.restored.insert(Name::Fold(name));
        self.put(target, Name::Fold(name), bytes)
    }
}
