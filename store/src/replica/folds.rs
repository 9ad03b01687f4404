//! Replicating chains that either side has folded.
//!
//! A fold is sent only to a copy that lacks some of its commits. Nothing is sent that the target has in a fold.

use std::ops::RangeInclusive;

use super::copy::Copy;
use crate::error::{catch, if_readable};
use crate::files::{FoldName, Mark, Name};
use crate::folds::{Span, Spans};
use crate::outbox::Outbox;
use crate::shelf::Shelf;
use crate::{Chain, Layer, Result, tidy};

impl Copy<'_> {
    /// Deals with a commit that either side has in a fold, and returns the last one that this has dealt with too.
    pub fn send_folded(&self, number: u64, outbox: &mut Outbox) -> Result<Option<u64>> {
        if let Some(fold) = self.target.fold_of(number) {
            if !self.distrusts || self.target.has_sound_fold(fold, self.local)? {
                return Ok(Some(fold.last));
            }
            // What is sent in its place is read only once a repair has taken it out.
            self.wants_repair.set(true);
        }
        let span = self.source.span_around(number, number..=u64::MAX);
        let Some(fold) = span.fold else { return Ok(None) };
        let is_there = span.commits.clone().all(|commit| self.target.listing().has_any_form(commit))
            && (!self.distrusts || self.target.first_unsound(span.commits.clone(), self.local)?.is_none());
        if !is_there {
            outbox.flush()?;
            self.send_fold(fold, outbox)?;
        }
        Ok(Some(span.last()))
    }

    /// A damaged fold goes as it is, for its sound records.
    fn send_fold(&self, fold: FoldName, outbox: &mut Outbox) -> Result<()> {
        let name = Name::Fold(fold);
        self.source.fold(fold)?;
        self.observer.expect(self.source.length(name)?.unwrap_or(0));
        let bytes = self.source.read(name, 0, u64::MAX)?.ok_or_else(|| self.source.gone(name))?;
        if !name.vouches_for(&bytes) {
            let is_known = self.source.listing().is_marked(Mark::Lost, fold.middle());
            self.met_damage.set(self.met_damage.get() || !is_known);
            self.lose(Name::Commit(fold.middle()))?;
        }
        tidy::forget_purges(self.target)?;
        self.target.mark(Mark::Purged, fold.commits())?;
        outbox.put(&[(name, bytes)], true)
    }
}

impl Shelf {
    /// The first of some commits that is not here and sound in any form. `local` is a copy that is cheap to read.
    pub fn first_unsound(&self, commits: RangeInclusive<u64>, local: &Chain) -> Result<Option<u64>> {
        let (first, last) = commits.into_inner();
        let own = local.shelf.fold_of(first).filter(|fold| last <= fold.last);
        if own.map_or(Ok(false), |fold| self.has_md5_of(fold, local))? {
            return Ok(None);
        }
        for span in Spans::new(self, first..last + 1) {
            if !self.has_sound_span(&span, local)? {
                return Ok(Some(span.first()));
            }
        }
        Ok(None)
    }

    pub fn has_sound_span(&self, span: &Span, local: &Chain) -> Result<bool> {
        if let Some(fold) = span.fold {
            return self.has_sound_fold(fold, local);
        } else if !self.listing().has_commit(span.first()) {
            return Ok(false);
        }
        let Some(commit) = if_readable(self.commit(span.first()))? else { return Ok(false) };
        for (pack, name, _) in commit.named_packs().filter(|(pack, ..)| pack.layer == Layer::View) {
            if self.has_sound(name, &local.shelf)? {
                continue;
            }
            // A purge may have moved its records.
            let is_used = |id| commit.streams_in(id).any(|stream| local.index.is_live(stream));
            for id in commit.records_in(pack.index).filter(|id| is_used(*id)) {
                if !self.has_sound_record(id, &local.shelf)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// A fold that both copies know to be damaged is as sound as it can be.
    fn has_sound_fold(&self, fold: FoldName, local: &Chain) -> Result<bool> {
        let is_lost = |shelf: &Shelf| shelf.listing().is_marked(Mark::Lost, fold.middle());
        let is_hopeless = is_lost(self) && is_lost(&local.shelf);
        Ok(is_hopeless || self.has_sound(Name::Fold(fold), &local.shelf)?)
    }

    /// Whether a bucket's checksums show that it has the very files that a local fold was made of.
    fn has_md5_of(&self, fold: FoldName, local: &Chain) -> Result<bool> {
        let Ok(Some(expected)) = catch(local.shelf.fold(fold))?.map(|table| table.md5) else {
            return Ok(false);
        };
        let listing = self.listing();
        let commits = listing.commits(fold.commits()).map(Name::Commit);
        let mut files = commits.chain(listing.packs(Layer::View, fold.commits()).copied());
        Ok(files.try_fold(0, |all, name| Some(all ^ self.folder.md5(&name.to_string())?)) == Some(expected))
    }
}
