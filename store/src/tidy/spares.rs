//! Second copies of the pinned records, such as a series' columns, which every later commit of a stream may need.
//!
//! The commit after the one that pins such a record has a spare. But compaction puts the two in one bundle, and
//! pruning leaves only one, so both keep another in a hidden file, from which a repair restores the record.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::if_readable;
use crate::files::Name;
use crate::files::record::RecordFile;
use crate::files::seal::Sealed;
use crate::shelf::Shelf;
use crate::{Chain, RecordId, Result};

const FILE: &str = ".spare-records";

#[derive(Default, Serialize, Deserialize)]
struct Spares(BTreeMap<RecordId, RecordFile>);

impl Sealed for Spares {
    const MAGIC: &[u8; 4] = b"RPLS";

    fn has_additions(&self) -> bool {
        true
    }
}

impl Spares {
    /// Gives `None` if the file is damaged.
    fn read(shelf: &Shelf) -> Result<Option<Self>> {
        if !shelf.listing().hidden.iter().any(|file| file == FILE) {
            return Ok(Some(Self::default()));
        }
        let bytes = shelf.folder.read(FILE, 0, u64::MAX)?.unwrap_or_default();
        Ok(Self::unseal(Path::new(""), &bytes).ok().map(|(spares, _)| spares))
    }
}

/// A record's second copy, if upkeep has made one.
pub(crate) fn spare_record(shelf: &Shelf, id: RecordId) -> Result<Option<RecordFile>> {
    Ok(Spares::read(shelf)?.and_then(|mut spares| spares.0.remove(&id)))
}

/// Keeps a spare of each record that is pinned now, and of those that were and that a commit still `needs`.
pub(super) fn keep_spares(chain: &Chain, needs: impl Fn(RecordId) -> bool) -> Result<()> {
    let shelf = &chain.shelf;
    let found = Spares::read(shelf)?;
    let before: Option<Vec<RecordId>> = found.as_ref().map(|spares| spares.0.keys().copied().collect());
    let mut spares = found.unwrap_or_default();
    spares.0.retain(|id, _| needs(*id));
    for id in pins_of_tracks_with_items(chain) {
        if !spares.0.contains_key(&id) {
            spares.0.extend(if_readable(spare_of(shelf, id))?.flatten().map(|file| (id, file)));
        }
    }
    if before.is_some_and(|before| before.iter().eq(spares.0.keys())) {
        return Ok(());
    }
    shelf.folder.put(FILE, &spares.seal(&shelf.folder.path(FILE))?.0, true)?;
    shelf.note(|listing| {
        listing.hidden.retain(|file| file != FILE);
        listing.hidden.push(FILE.into());
    });
    shelf.folder.sync()
}

fn pins_of_tracks_with_items(chain: &Chain) -> BTreeSet<RecordId> {
    let kept = chain.index.streams().filter(|(id, _)| chain.keeps(*id));
    let tracks = kept.flat_map(|(_, stream)| &stream.tracks);
    tracks.filter(|track| track.commits.is_some()).filter_map(|track| track.pinned).collect()
}

/// A record that has items is its own commit's data, and gets none.
fn spare_of(shelf: &Shelf, id: RecordId) -> Result<Option<RecordFile>> {
    let has_items = shelf.streams_in(id)?.is_some_and(|streams| !streams.is_empty());
    if has_items || !shelf.record(id)?.may_have_spare() {
        return Ok(None);
    }
    Ok(Some(shelf.record_file(id)?).filter(|file| file.redaction().is_none()))
}

impl Chain {
    /// Gives a record its file again if that is gone and the next commit has its spare, which readers use meanwhile.
    /// Returns whether it did. The caller holds the lock.
    pub(crate) fn restore_from_spare(&self, id: RecordId) -> Result<bool> {
        if id.commit() >= self.commits() || self.is_lost(id)? {
            return Ok(false);
        }
        let Some(file) = if_readable(self.shelf.record_file(id))? else { return Ok(false) };
        self.shelf.put(Name::Record(id), &file.seal(&self.shelf.folder.path(""))?.0, true)?;
        self.shelf.folder.sync().map(|()| true)
    }
}
