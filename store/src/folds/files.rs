//! Reading a fold's table, its roster and its records.

use std::sync::{Arc, Mutex};

use lru::LruCache;

use crate::error::catch;
use crate::files::fold::{self, Fold, HEADER_BYTES, Piece, TRAILER_BYTES};
use crate::files::roster::Roster;
use crate::files::seal::Sealed;
use crate::files::{FoldName, Name};
use crate::shelf::{Shelf, locked};
use crate::{Error, RecordId, Result};

const CACHE_BYTES: usize = 4 << 20;
/// However large they are, as a merge of two takes.
const LEAST_CACHED: usize = 2;

/// The tables that were used last, and the last roster.
#[derive(Debug)]
pub(crate) struct FoldCache {
    tables: Mutex<LruCache<FoldName, (Arc<Fold>, usize)>>,
    roster: Mutex<Option<(FoldName, Arc<Roster>)>>,
}

impl Default for FoldCache {
    fn default() -> Self {
        Self { tables: Mutex::new(LruCache::unbounded()), roster: Mutex::default() }
    }
}

impl FoldCache {
    fn remember(&self, name: FoldName, fold: &Arc<Fold>) {
        let mut tables = locked(&self.tables);
        tables.put(name, (fold.clone(), fold.commit.weight() + 200 * fold.records.len()));
        let mut weight: usize = tables.iter().map(|(_, (_, weight))| weight).sum();
        while weight > CACHE_BYTES && tables.len() > LEAST_CACHED {
            weight -= tables.pop_lru().map_or(0, |(_, (_, weight))| weight);
        }
    }

    /// Frees the memory of the roster, which few readers need twice.
    pub fn forget_roster(&self) {
        *locked(&self.roster) = None;
    }
}

impl Shelf {
    pub fn fold(&self, name: FoldName) -> Result<Arc<Fold>> {
        if let Some((fold, _)) = locked(&self.folds.tables).get(&name) {
            return Ok(fold.clone());
        }
        let fold = match catch(self.first_table(name))? {
            Ok(fold) => fold,
            Err(problem) => self.spare_table(name)?.ok_or(Error::Damaged(problem))?,
        };
        let fold = Arc::new(fold);
        self.folds.remember(name, &fold);
        Ok(fold)
    }

    pub fn roster(&self, name: FoldName) -> Result<Arc<Roster>> {
        if let Some((_, roster)) = locked(&self.folds.roster).as_ref().filter(|(own, _)| *own == name) {
            return Ok(roster.clone());
        }
        let fold = self.fold(name)?;
        let bytes = self.read_piece(name, &fold.pieces[fold.records.len()])?;
        let roster = Arc::new(Roster::unseal(&self.path(Name::Fold(name)), &bytes)?.0);
        *locked(&self.folds.roster) = Some((name, roster.clone()));
        Ok(roster)
    }

    /// The fold that has a record.
    pub fn fold_with(&self, id: RecordId) -> Result<(FoldName, Arc<Fold>)> {
        let listing = self.listing();
        let mut names = Vec::from_iter(listing.folds(id.commits()).filter(|it| it.commits() == id.commits()));
        if names.len() > 1 {
            names.sort_by_cached_key(|name| self.rank(*name));
        }
        let mut failure = None;
        for name in names {
            match self.fold(name) {
                Ok(fold) if fold.has(id) => return Ok((name, fold)),
                Ok(_) => {}
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.unwrap_or_else(|| self.gone(Name::Commit(*id.commits().end()))))
    }

    /// The bytes of a fold's record, which have been checked.
    pub fn read_folded(&self, id: RecordId) -> Result<Vec<u8>> {
        let read = || {
            let (name, fold) = self.fold_with(id)?;
            self.read_piece(name, &fold.pieces[id.place_in_fold()])
        };
        // A purge writes a fold anew, under another name.
        read().or_else(|error| if matches!(error, Error::Folded { .. }) { read() } else { Err(error) })
    }

    pub fn read_piece(&self, name: FoldName, piece: &Piece) -> Result<Vec<u8>> {
        let bytes = self.read_in_fold(name, piece.place.start, piece.place.end - piece.place.start)?;
        if !piece.vouches_for(&bytes) {
            let fault = format!("is damaged or cut short in the record at byte {}", piece.place.start);
            return Err(Error::damaged(self.path(Name::Fold(name)), fault));
        }
        Ok(bytes)
    }

    fn first_table(&self, name: FoldName) -> Result<Fold> {
        let path = self.path(Name::Fold(name));
        let length = fold::table_length(&self.read_in_fold(name, 0, HEADER_BYTES)?);
        let length = length.ok_or_else(|| Error::damaged(&path, "is damaged or cut short"))?;
        Fold::decode(&path, name, &self.read_in_fold(name, HEADER_BYTES, length)?)
    }

    fn spare_table(&self, name: FoldName) -> Result<Option<Fold>> {
        let end = self.length(Name::Fold(name))?.and_then(|length| length.checked_sub(TRAILER_BYTES));
        let Some(end) = end else { return Ok(None) };
        let length = fold::spare_length(&self.read_in_fold(name, end, TRAILER_BYTES)?);
        let Some(length) = length.filter(|length| *length <= end) else { return Ok(None) };
        let table = self.read_in_fold(name, end - length, length)?;
        Ok(Fold::decode(&self.path(Name::Fold(name)), name, &table).ok())
    }

    fn read_in_fold(&self, name: FoldName, position: u64, length: u64) -> Result<Vec<u8>> {
        self.read(Name::Fold(name), position, length)?.ok_or_else(|| self.gone(Name::Fold(name)))
    }
}
