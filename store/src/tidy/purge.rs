//! Deleting the bytes of removed streams, and of what corrections hide, from the packs and records that they share with others.
//!
//! The records that stay get files of their own, and the packs go.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::{Scope, delete_superseded, keep_spares, sweep};
use crate::error::if_readable;
use crate::files::record::{RecordFile, Redaction};
use crate::files::seal::Sealed;
use crate::files::{FoldName, Mark, Name};
use crate::holes::Remnants;
use crate::outbox::Outbox;
use crate::shelf::Shelf;
use crate::{Chain, Commit, Observer, RecordId, Result, Segment, Store, StreamId};

/// Starts the name of an empty file that says how many streams and corrections this copy has been purged of.
const DONE: &str = ".purged~";

/// What is to stay of one record.
#[derive(Clone, Debug, Default)]
pub struct Remains {
    /// The items that the segments of the remaining streams have, on any track. There may be none.
    pub items: Vec<Range<u64>>,
    /// Whether it may have items of a removed stream too.
    pub is_dirty: bool,
}

/// Takes removed, deleted and replaced items out of records that are still needed. Only a kind of stream knows how.
pub trait Redactor {
    /// Calls `replace` with new bytes for some of the `records`, which are all that the streams of a `kind` need.
    /// It goes from the newest to the oldest. Returns false if something had to be left for another time.
    ///
    /// Other copies may keep the old bytes. So a new record must read the same with the old or the new form of
    /// what it needs, and an old one that needs a new one must read the same or fail.
    fn redact(
        &self,
        chain: &Chain,
        kind: &str,
        records: &BTreeMap<RecordId, Remains>,
        replace: &mut dyn FnMut(RecordId, Vec<u8>) -> Result<()>,
    ) -> Result<bool>;
}

impl Store {
    /// Deletes from this copy all that only removed streams had, but for their names, and what corrections hide.
    /// Returns the bytes freed. The commits stay the same, so nothing is replicated again.
    pub fn purge(&mut self, redactor: &dyn Redactor, observer: &dyn Observer) -> Result<u64> {
        self.despite_damage(observer, |store| {
            store.refresh()?;
            let before = store.bytes()?;
            let is_due = |writer: &&String| is_due(&store.chains[*writer]);
            for writer in store.chains.keys().filter(is_due).cloned().collect::<Vec<_>>() {
                let Ok(_lock) = store.lock_whole(&writer)? else { continue };
                purge(&store.chains[&writer], redactor, observer)?;
            }
            Ok(before.saturating_sub(store.bytes()?))
        })
    }
}

/// Has the next purge look again.
pub(crate) fn forget_purges(shelf: &Shelf) -> Result<()> {
    let listing = shelf.listing();
    for file in listing.hidden.iter().filter(|file| file.starts_with(DONE)) {
        shelf.folder.remove(file)?;
        shelf.folder.sync()?;
    }
    shelf.note(|listing| listing.hidden.retain(|file| !file.starts_with(DONE)));
    Ok(())
}

/// The number of streams that this copy does not keep, and of all corrections.
fn causes(chain: &Chain) -> u64 {
    chain.index.corrections().saturating_add(chain.unkept().len() as u64)
}

/// A writer of format 1 would go on building on what is purged.
fn is_due(chain: &Chain) -> bool {
    let count = causes(chain);
    count > 0
        && chain.index.additions.is_some()
        && !chain.shelf.listing().hidden.contains(&format!("{DONE}{count}"))
}

fn purge(chain: &Chain, redactor: &dyn Redactor, observer: &dyn Observer) -> Result<()> {
    // Were the removal's commit lost, the stream would be back without its items.
    super::index(chain)?;
    sweep(chain, Scope::Dropped)?;
    delete_superseded(chain)?;
    let survey = Survey::of(chain, observer)?;
    let old_files = chain.shelf.listing();
    let mut purge = Purge {
        chain,
        gone: chain.unkept().into_iter().map(|stream| stream.0).collect(),
        outbox: Outbox::repacking(&chain.shelf),
        saved: BTreeSet::new(),
        folded: BTreeMap::new(),
    };
    let mut is_complete = true;
    for (kind, records) in &survey.kinds {
        let mut replace = |id, bytes| observer.step(0).and_then(|()| purge.save_redacted(id, bytes));
        if !redactor.redact(chain, kind, records, &mut replace)? {
            is_complete = false;
            continue;
        }
        // Whatever its bytes are, a record no longer counts as having a removed stream's items.
        for &id in survey.of_gone_segments.iter().filter(|id| records.contains_key(id)) {
            if !id.is_folded()
                && !purge.saved.contains(&id)
                && let Some(bytes) = if_readable(chain.read(id))?
            {
                purge.save_redacted(id, bytes)?;
            }
        }
    }
    for name in BTreeSet::from_iter(chain.spans(1..=u64::MAX).filter_map(|span| span.fold)) {
        observer.step(0)?;
        is_complete &= if_readable(purge.rewrite_fold(name, &survey))?.is_some();
    }
    let packs = purge.empty_packs(&survey, observer)?;
    purge.outbox.flush()?;
    if let Some((first, last)) =
        packs.iter().map(Name::commit).min().zip(packs.iter().map(Name::commit).max())
    {
        chain.shelf.mark(Mark::Purged, first..=last)?;
    }

    let is_live = |name: &Name| match *name {
        Name::Record(id) => survey.needed.contains(&id) && !purge.saved.contains(&id),
        // Nothing tells what is in the packs of a commit that is lost.
        Name::Pack(pack, _) if !chain.runs.shows(pack.commit) => !chain.doubts(pack.commit),
        _ => !packs.contains(name),
    };
    for &file in old_files.names.iter().rev().filter(|file| !purge.outbox.written.contains(file)) {
        observer.step(0)?;
        chain.shelf.retain(file, is_live)?;
    }
    chain.shelf.folder.sync()?;
    keep_spares(chain, |id| survey.needed.contains(&id) && !purge.saved.contains(&id))?;
    if is_complete {
        forget_purges(&chain.shelf)?;
        chain.put_hidden(format!("{DONE}{}", causes(chain)))?;
    } else {
        observer.tell(&format!(
            "some removed or deleted rows of {:?} stay until the damage near them is repaired or pruned",
            chain.writer
        ));
    }
    Ok(())
}

/// Which streams use which records.
#[derive(Default)]
struct Survey {
    /// What the streams that stay need, and what of it they have, by kind.
    needed: BTreeSet<RecordId>,
    kinds: BTreeMap<String, BTreeMap<RecordId, Remains>>,
    /// What the streams that go needed, and the records that had their items.
    of_gone: BTreeSet<RecordId>,
    of_gone_segments: BTreeSet<RecordId>,
}

impl Survey {
    fn of(chain: &Chain, observer: &dyn Observer) -> Result<Self> {
        let mut survey = Self::default();
        survey.needed.extend(chain.index.pins().filter(|(stream, _)| chain.keeps(*stream)).map(|(_, id)| id));
        let unkept = chain.unkept();
        for commit in chain.stored_after(0) {
            observer.step(0)?;
            let commit = commit?;
            // Of a stream that the writer has removed, this copy needs only what it has.
            let mut used = Commit::clone(&commit);
            used.segments.retain(|(stream, _)| chain.index.is_live(*stream));
            for stream in chain.index.retired().filter(|stream| !unkept.contains(stream)) {
                let segments: Vec<Segment> = commit.segments_of(stream).collect();
                let shown = segments
                    .iter()
                    .zip(chain.which_show(stream, &segments, Remnants::Shown)?)
                    .filter(|(_, shows)| *shows);
                used.segments.extend(shown.map(|(segment, _)| (stream, *segment)));
            }
            chain.visit_needs(
                &used,
                |_| true,
                |stream, id| {
                    survey.needed.insert(id);
                    survey.remains(chain, stream, id);
                },
            )?;
            for (stream, segment) in &used.segments {
                survey
                    .remains(chain, *stream, segment.record)
                    .add(segment.offset..segment.offset + segment.items);
            }
            let gone = commit.segments.iter().filter(|(stream, _)| unkept.contains(stream));
            for id in gone.map(|(_, segment)| segment.record) {
                let needs = if_readable(chain.record(id))?.map(|record| record.needs.clone());
                survey.of_gone.extend(needs.into_iter().flatten().chain([id]));
                survey.of_gone_segments.insert(id);
            }
            let gone_pins = commit.pins.iter().filter(|(stream, _)| unkept.contains(stream));
            survey.of_gone.extend(gone_pins.map(|(_, (_, id))| *id));
            survey.of_gone.extend(commit.spares().iter().map(|(_, spare)| *spare));
        }
        for (id, remains) in survey.kinds.values_mut().flatten() {
            remains.is_dirty = survey.of_gone_segments.contains(id) || is_pruned_and_dirty(chain, *id)?;
        }
        Ok(survey)
    }

    fn remains(&mut self, chain: &Chain, stream: StreamId, id: RecordId) -> &mut Remains {
        let kind = &chain.index.stream(stream).kind;
        if !self.kinds.contains_key(kind) {
            self.kinds.insert(kind.clone(), BTreeMap::new());
        }
        self.kinds.get_mut(kind).expect("it was just added").entry(id).or_default()
    }
}

/// Whether a record whose commit is not here may have items that this copy is not to keep. The writer
/// [builds on no such record](Chain::may_hold_removed), whether or not it still has the commit.
fn is_pruned_and_dirty(chain: &Chain, id: RecordId) -> Result<bool> {
    if id.is_folded() || chain.shows_original(id.commit()) {
        return Ok(false);
    }
    let streams = if_readable(chain.shelf.streams_in(id))?.flatten();
    let has_lost_items = |stream| !chain.keeps(stream) || chain.is_corrected_since(stream, id);
    Ok(streams.is_none_or(|streams| streams.into_iter().map(StreamId).any(has_lost_items)))
}

impl Remains {
    fn add(&mut self, items: Range<u64>) {
        match self.items.last_mut() {
            Some(last) if last.end == items.start => last.end = items.end,
            _ => self.items.push(items),
        }
    }
}

struct Purge<'a> {
    chain: &'a Chain,
    gone: Vec<usize>,
    outbox: Outbox<'a>,
    saved: BTreeSet<RecordId>,
    /// The new bytes of records that are in folds.
    folded: BTreeMap<RecordId, Vec<u8>>,
}

impl Purge<'_> {
    fn save_redacted(&mut self, id: RecordId, bytes: Vec<u8>) -> Result<()> {
        if id.is_folded() {
            self.folded.insert(id, bytes);
            return Ok(());
        }
        let old = self.chain.shelf.own_file(id)?;
        let mut streams = self.gone.clone();
        if let Some(earlier) = old.as_ref().and_then(RecordFile::redaction) {
            streams.extend(earlier.streams.iter().filter(|stream| !self.gone.contains(stream)));
        }
        let is_bare =
            !self.chain.shows_original(id.commit()) || old.as_ref().is_some_and(RecordFile::is_bare);
        let owners = if_readable(self.chain.shelf.streams_in(id))?.flatten();
        let file = RecordFile::new(id, &*self.chain.record(id)?, bytes, owners)
            .redacted(Redaction { streams, is_bare });
        // A file that takes the place of an original does so at once, so all that came before it must be there.
        if old.is_some_and(|old| old.redaction().is_none()) {
            self.outbox.flush()?;
            self.saved.insert(id);
            return self.outbox.put(&[(Name::Record(id), file.seal(&self.chain.directory.path)?.0)], true);
        }
        self.save(file)
    }

    fn save(&mut self, file: RecordFile) -> Result<()> {
        self.saved.insert(file.id);
        self.outbox.add(vec![(Name::Record(file.id), file.seal(&self.chain.directory.path)?.0)])
    }

    /// Writes a fold anew if it has anything to lose. Its records keep their numbers.
    fn rewrite_fold(&mut self, name: FoldName, survey: &Survey) -> Result<()> {
        let (chain, shelf) = (self.chain, &self.chain.shelf);
        let mut fold = Arc::unwrap_or_clone(shelf.fold(name)?);
        let mut changes = BTreeMap::new();
        for (place, record) in fold.records.iter().enumerate() {
            let Some(id) = fold.id_of(place) else { break };
            let is_unneeded =
                record.length > 0 && survey.of_gone.contains(&id) && !survey.needed.contains(&id);
            changes
                .extend(self.folded.remove(&id).or(is_unneeded.then(Vec::new)).map(|bytes| (place, bytes)));
        }
        if changes.is_empty() {
            return Ok(());
        }
        let streams = fold.commit.segments.iter().map(|(stream, _)| *stream);
        let given_up = streams.filter(|stream| chain.index.exists(*stream) && !chain.keeps(*stream));
        fold.lacks = Vec::from_iter(given_up.chain(fold.lacks.iter().copied()).collect::<BTreeSet<_>>());
        let bytes_of =
            |(place, piece)| changes.remove(&place).map_or_else(|| shelf.read_piece(name, piece), Ok);
        let pieces = fold.pieces.iter().enumerate().map(bytes_of).collect::<Result<Vec<_>>>()?;
        let (new, bytes) = fold.encode(&pieces, &chain.directory.path)?;
        shelf.put(Name::Fold(new), &bytes, true)?;
        shelf.folder.sync()?;
        if new != name { shelf.delete(Name::Fold(name)).and_then(|()| shelf.folder.sync()) } else { Ok(()) }
    }

    /// Saves what is needed of each pack that has something to lose, and returns those packs.
    fn empty_packs(&mut self, survey: &Survey, observer: &dyn Observer) -> Result<BTreeSet<Name>> {
        let (chain, mut packs) = (self.chain, BTreeSet::new());
        for commit in chain.stored_after(0) {
            let commit = commit?;
            for (pack, name, _) in commit.named_packs() {
                let has_to_go = |id: RecordId| {
                    self.saved.contains(&id)
                        || (survey.of_gone.contains(&id) && !commit.is_of_use(id, &survey.needed))
                };
                if !commit.records_in(pack.index).any(has_to_go) || chain.shelf.length(name)?.is_none() {
                    continue;
                }
                packs.insert(name);
                for id in commit.records_in(pack.index).filter(|id| survey.needed.contains(id)) {
                    observer.step(0)?;
                    if !self.saved.contains(&id) && !chain.is_lost(id)? && chain.shelf.own_file(id)?.is_none()
                    {
                        self.save(chain.shelf.record_file(id)?)?;
                    }
                }
            }
        }
        Ok(packs)
    }
}
