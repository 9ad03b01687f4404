//! Reading commits and records when they are wanted. Opening a chain reads neither.

use std::sync::{Arc, Mutex};

use lru::LruCache;

use crate::files::Name;
use crate::files::index::Index;
use crate::files::record::RecordFile;
use crate::files::seal::Sealed;
use crate::shelf::{Shelf, locked};
use crate::{Commit, Error, Layer, Record, RecordId, Result};

/// Room for the commits that a block of some hundred streams needs.
const CACHE_BYTES: usize = 3 << 19;
/// However large they are, so that a reader who goes back and forth between a few does not decode them again.
const LEAST_CACHED: usize = 8;

/// The commits that were used last, and their weight.
#[derive(Debug)]
pub(crate) struct History(Mutex<(LruCache<u64, Arc<Commit>>, usize)>);

impl Default for History {
    fn default() -> Self {
        Self(Mutex::new((LruCache::unbounded(), 0)))
    }
}

impl History {
    pub fn remember(&self, commit: Arc<Commit>) {
        let (commits, weight) = &mut *locked(&self.0);
        *weight += commit.weight();
        *weight -= commits.put(commit.number, commit).map_or(0, |same| same.weight());
        while *weight > CACHE_BYTES && commits.len() > LEAST_CACHED {
            *weight -= commits.pop_lru().map_or(0, |(_, old)| old.weight());
        }
    }
}

impl Shelf {
    pub fn commit(&self, number: u64) -> Result<Arc<Commit>> {
        if let Some(commit) = locked(&self.history.0).0.get(&number) {
            return Ok(commit.clone());
        }
        let name = Name::Commit(number);
        let bytes = self.read(name, 0, u64::MAX)?.ok_or_else(|| self.gone(name))?;
        let commit = Arc::new(Commit::decode(&self.path(name), number, &bytes)?);
        self.history.remember(commit.clone());
        Ok(commit)
    }

    pub fn index(&self, commits: u64) -> Result<Index> {
        let index: Index = self.unseal(Name::Index(commits))?;
        match index.commits == commits {
            true => Ok(index.with_names()),
            false => Err(Error::damaged(self.path(Name::Index(commits)), "is not valid")),
        }
    }

    pub fn put_index(&self, index: &Index) -> Result<()> {
        let name = Name::Index(index.commits);
        self.put(name, &index.seal(&self.path(name))?.0, true)?;
        self.folder.sync()
    }

    /// What is said about a record.
    pub fn record(&self, id: RecordId) -> Result<Arc<Record>> {
        self.either_way(
            id,
            |record, _| Ok(record),
            || {
                let absent = || Error::damaged(self.folder.path(""), format!("has no record {}", id.0));
                self.commit(id.commit())?.records.get(id.index()).cloned().ok_or_else(absent)
            },
        )
    }

    /// A record's bytes, which have been checked.
    pub fn read_record(&self, id: RecordId) -> Result<Vec<u8>> {
        self.either_way(
            id,
            |_, bytes| Ok(bytes),
            || {
                let (record, commit) = (self.record(id)?, self.commit(id.commit())?);
                let (pack, position) = record.place.ok_or_else(|| self.missing(Name::Record(id)))?;
                let (_, name, pack) = commit.named_pack(pack);
                let pages = pack.pages_around(position, record.length);
                let mut bytes = self.read(name, pages.start, pages.end - pages.start)?.ok_or_else(|| {
                    match record.layer {
                        Layer::View => self.gone(name),
                        Layer::Exact => Error::NoExact(self.folder.path(&name.to_string())),
                    }
                })?;
                if let Some(page) = pack.bad_pages(pages.clone(), &bytes).next() {
                    let fault = format!("is damaged or cut short in the page at byte {}", page.start);
                    return Err(Error::damaged(self.path(name), fault));
                }
                bytes.drain(..(position - pages.start) as usize);
                bytes.truncate(record.length as usize);
                Ok(bytes)
            },
        )
    }

    /// The bytes of a file that holds only this record.
    pub fn record_file(&self, id: RecordId) -> Result<Vec<u8>> {
        let file = RecordFile::new(id, &*self.record(id)?, self.read_record(id)?);
        Ok(file.seal(&self.folder.path(""))?.0)
    }

    pub fn has_record_file(&self, id: RecordId) -> Result<bool> {
        let listing = self.listing();
        Ok((listing.has_records() || listing.unlisted > 0) && self.length(Name::Record(id))?.is_some())
    }

    /// The pack that a record was put in, if its commit is here.
    pub fn pack_of(&self, id: RecordId) -> Result<Option<(Name, u64)>> {
        if !self.listing().has_commit(id.commit()) {
            return Ok(None);
        }
        let commit = self.commit(id.commit())?;
        let place = commit.records.get(id.index()).and_then(|record| record.place);
        Ok(place.map(|(pack, _)| commit.named_pack(pack)).map(|(_, name, pack)| (name, pack.length)))
    }

    /// Whether a record's bytes are here.
    pub fn holds(&self, id: RecordId) -> Result<bool> {
        let in_pack = || self.pack_of(id)?.map_or(Ok(false), |(name, _)| Ok(self.length(name)?.is_some()));
        Ok(self.has_record_file(id)? || in_pack()?)
    }

    /// A record is in its own file or in its commit, and pruning can move it between the two looks.
    fn either_way<T>(
        &self,
        id: RecordId,
        from_file: impl Fn(Arc<Record>, Vec<u8>) -> Result<T>,
        from_commit: impl Fn() -> Result<T>,
    ) -> Result<T> {
        if !self.has_record_file(id)? {
            match from_commit() {
                Err(_) if self.has_record_file(id)? => {}
                found => return found,
            }
        }
        let file: RecordFile = self.unseal(Name::Record(id))?;
        if file.id != id {
            return Err(Error::damaged(self.path(Name::Record(id)), "is not valid"));
        }
        let (record, bytes) = file.open();
        from_file(Arc::new(record), bytes)
    }

    fn unseal<T: Sealed>(&self, name: Name) -> Result<T> {
        let bytes = self.read(name, 0, u64::MAX)?.ok_or_else(|| self.missing(name))?;
        Ok(T::unseal(&self.path(name), &bytes)?.0)
    }

    /// Why a file of a commit is not here.
    fn gone(&self, name: Name) -> Error {
        match name.commit() < self.listing().runs().last().start {
            true => Error::PrunedCommit { folder: self.folder.path(""), commit: name.commit() },
            false => self.missing(name),
        }
    }
}
