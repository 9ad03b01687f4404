//! Deleting the commits, and the smaller folds, that a fold stands for.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::files::seal::Sealed;
use crate::files::{Cargo, FoldName, Mark, Name};
use crate::outbox::Outbox;
use crate::shelf::Shelf;
use crate::{Chain, RecordId, Result};

impl Shelf {
    /// Says that some commits' packs may be absent. A push may not list as far back as a fold, but it sees every mark.
    pub fn mark_folded(&self, commits: RangeInclusive<u64>) -> Result<()> {
        let (mut first, mut last) = commits.into_inner();
        let mut joined = Vec::new();
        for marked in self.listing().marks(Mark::Purged) {
            if *marked.start() <= last + 1 && first <= marked.end() + 1 {
                (first, last) = (first.min(*marked.start()), last.max(*marked.end()));
                joined.push(marked);
            }
        }
        self.mark(Mark::Purged, first..=last)?;
        let mut older = joined.into_iter().filter(|marked| *marked != (first..=last));
        older.try_for_each(|marked| self.delete(Name::Mark(Mark::Purged, *marked.start(), *marked.end())))
    }
}

/// The records that later commits need of those get files of their own first.
pub(super) fn delete_superseded(chain: &Chain) -> Result<()> {
    let folds = sufficient_folds(chain)?;
    let is_folded = |commit| folds.iter().any(|fold| fold.commits().contains(&commit));
    let listing = chain.shelf.listing();
    let is_dead_fold = |name: &FoldName| {
        let mut shown = name.first.max(chain.runs.floor())..=name.last;
        !folds.contains(name) && shown.all(is_folded)
    };
    let dead_folds = Vec::from_iter(listing.folds(1..=u64::MAX).filter(is_dead_fold));
    let has_originals = folds.iter().any(|fold| listing.has_originals_of(fold));
    drop(listing);
    if has_originals {
        super::index(chain)?;
        for fold in &folds {
            chain.shelf.mark_folded(fold.commits())?;
        }
        // A bucket takes pushes meanwhile. Any that is not seen here sees the mark, and sends what it needs.
        let Some(chain) = chain.caught_up()? else { return Ok(()) };
        delete_originals(&chain, is_folded)?;
    }
    dead_folds.into_iter().try_for_each(|name| chain.shelf.delete(Name::Fold(name)))?;
    chain.shelf.folder.sync()
}

/// The largest folds that have all that this copy shows of their commits. One that is to take the place of another
/// file has been read, and is sound.
fn sufficient_folds(chain: &Chain) -> Result<Vec<FoldName>> {
    let (shelf, listing) = (&chain.shelf, chain.shelf.listing());
    // One whose first commits have been pruned gives way to any that are made of the rest.
    let is_whole = |name: &FoldName| name.first >= chain.runs.floor() && name.last <= chain.commits();
    let mut all = Vec::from_iter(listing.folds(1..=u64::MAX).filter(is_whole));
    all.sort_by_key(|name| (Reverse(name.count()), name.hash));
    let mut sufficient = Vec::<FoldName>::new();
    for name in all {
        if sufficient.iter().any(|larger| larger.contains(&name)) {
            continue;
        }
        let has_rivals = listing.folds(name.commits()).count() > 1 || listing.has_originals_of(&name);
        if !has_rivals
            || (shelf.sound(Name::Fold(name))?.is_some()
                && !shelf.fold(name)?.lacks.iter().any(|stream| chain.has_stream(*stream)))
        {
            sufficient.push(name);
        }
    }
    Ok(sufficient)
}

fn delete_originals(chain: &Chain, is_folded: impl Fn(u64) -> bool) -> Result<()> {
    let shelf = &chain.shelf;
    let needed = needed_of_folded(chain, &is_folded)?;
    let mut outbox = Outbox::repacking(shelf);
    for &id in &needed {
        if !shelf.has_record_file(id)? && chain.holds_alone(id)? {
            outbox.add(vec![(Name::Record(id), shelf.record_file(id)?.seal(&chain.directory.path)?.0)])?;
        }
    }
    outbox.flush()?;

    let is_live = |name: &Name| match *name {
        Name::Commit(_) | Name::Pack(..) => !is_folded(name.commit()),
        Name::Record(id) => !is_folded(id.commit()) || needed.contains(&id),
        _ => true,
    };
    let mut files = Vec::from_iter(shelf.listing().names.iter().copied());
    // The latest go first, and a commit before its pack, so that none is left without what it needs.
    files.sort_by_key(|file| (Reverse(file.commit()), *file));
    for file in files {
        let may_hold_dead = match file {
            Name::Bundle(bundle) if bundle.cargo != Cargo::Records => {
                shelf.listing().folds(bundle.commits()).next().is_some()
            }
            _ => true,
        };
        if may_hold_dead {
            shelf.retain(file, is_live)?;
        }
    }
    super::keep_spares(chain, |id| !is_folded(id.commit()) || needed.contains(&id))
}

/// What the streams need of the commits that are folded: to go on, and for the commits that are not.
fn needed_of_folded(chain: &Chain, is_folded: impl Fn(u64) -> bool) -> Result<BTreeSet<RecordId>> {
    let pins = chain.index.pins().filter(|(stream, _)| chain.keeps(*stream)).map(|(_, id)| id);
    let mut needed: BTreeSet<RecordId> = pins.filter(|id| is_folded(id.commit())).collect();
    for span in chain.spans(1..=u64::MAX).filter(|span| span.fold.is_none() && !is_folded(span.first())) {
        let note = |_, id: RecordId| needed.extend(is_folded(id.commit()).then_some(id));
        chain.visit_needs(&*chain.commit(span.first())?, |stream| chain.keeps(stream), note)?;
    }
    Ok(needed)
}
