//! Reading commits and records when they are wanted. Opening a chain reads neither.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use lru::LruCache;

use crate::error::{catch, if_readable, is_absence};
use crate::files::index::Index;
use crate::files::pack::{self, Pack};
use crate::files::record::RecordFile;
use crate::files::seal::{self, Sealed};
use crate::files::{Mark, Name};
use crate::shelf::{Shelf, locked};
use crate::{Commit, Error, Layer, Record, RecordId, Result};

/// Room for the commits that a block of some hundred streams needs.
const CACHE_BYTES: usize = 3 << 19;
/// Even if they are large, so that a reader who goes back and forth between a few does not decode them again.
const LEAST_CACHED: usize = 8;
/// Past this much, only the last stays.
const MOST_BYTES: usize = 8 << 20;
/// A reader corrects a flipped bit in a commit of up to this size. A larger one waits for a repair.
const CORRECTED_BYTES: usize = 16 << 10;

/// What a shelf remembers of what it has read.
#[derive(Debug)]
pub(crate) struct History {
    /// The commits that were used last, and their weight.
    commits: Mutex<(LruCache<u64, Arc<Commit>>, usize)>,
    /// The squeezed pack that was read last, as it was before.
    expanded: Mutex<Option<(Name, Arc<Vec<u8>>)>>,
    /// The page that a small record was last read from. The next is often there too.
    page: Mutex<Option<Arc<Page>>>,
    /// Whether each record that was in doubt can be read.
    tried: Mutex<HashMap<RecordId, bool>>,
    /// The commits that were found damaged. Where no single bit is to blame, the hash of their bytes.
    flawed: Mutex<HashMap<u64, Option<blake3::Hash>>>,
}

/// One page of a pack, which has been checked.
#[derive(Debug)]
struct Page {
    pack: Name,
    place: Range<u64>,
    bytes: Vec<u8>,
}

impl Default for History {
    fn default() -> Self {
        let commits = Mutex::new((LruCache::unbounded(), 0));
        let (expanded, page, tried, flawed) = Default::default();
        Self { commits, expanded, page, tried, flawed }
    }
}

impl History {
    pub fn remember(&self, commit: Arc<Commit>) {
        let (commits, weight) = &mut *locked(&self.commits);
        *weight += commit.weight();
        *weight -= commits.put(commit.number, commit).map_or(0, |same| same.weight());
        while (*weight > CACHE_BYTES && commits.len() > LEAST_CACHED)
            || (*weight > MOST_BYTES && commits.len() > 1)
        {
            *weight -= commits.pop_lru().map_or(0, |(_, old)| old.weight());
        }
    }

    /// Whether a commit's file was damaged when it was read, even if that was corrected.
    pub fn was_flawed(&self, commit: u64) -> bool {
        locked(&self.flawed).contains_key(&commit)
    }

    pub fn forget_losses(&self) {
        locked(&self.tried).clear();
        self.forget_packs();
    }

    /// Has the next read of a pack look at the disk.
    pub fn forget_packs(&self) {
        *locked(&self.expanded) = None;
        *locked(&self.page) = None;
    }
}

impl Shelf {
    /// A commit as it was made.
    pub fn commit(&self, number: u64) -> Result<Arc<Commit>> {
        if let Some(commit) = locked(&self.history.commits).0.get(&number) {
            return Ok(commit.clone());
        }
        let name = Name::Commit(number);
        let bytes = self.commit_bytes(number)?;
        let commit = Arc::new(Commit::decode(&self.path(name), number, &bytes)?);
        self.history.remember(commit.clone());
        Ok(commit)
    }

    /// A commit's file, unchecked. Every later record may depend on it, so one flipped bit is put right.
    pub fn commit_bytes(&self, number: u64) -> Result<Vec<u8>> {
        let (name, listing) = (Name::Commit(number), self.listing());
        if listing.is_folded(number) && !listing.has_commit(number) {
            return Err(self.gone(name));
        }
        let mut bytes = self.read(name, 0, u64::MAX)?.ok_or_else(|| self.gone(name))?;
        if seal::check(&bytes).is_none() {
            let hash = Some(blake3::hash(&bytes));
            let mut flawed = locked(&self.history.flawed);
            if flawed.get(&number) != Some(&hash) {
                let is_corrected = seal::correct(&mut bytes, CORRECTED_BYTES);
                flawed.insert(number, hash.filter(|_| !is_corrected));
            }
        }
        Ok(bytes)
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
        if id.is_folded() {
            return Ok(self.fold_with(id)?.1.records[id.place_in_fold()].clone());
        }
        let from_file = |file: RecordFile| Arc::new(file.record());
        if !self.listing().has_commit(id.commit())
            && let Some(file) = self.own_file(id)?
        {
            return Ok(from_file(file));
        }
        self.record_in_commit(id).or_else(|error| self.elsewhere(id, error).map(from_file))
    }

    /// A record's bytes, which have been checked.
    pub fn read_record(&self, id: RecordId) -> Result<Vec<u8>> {
        if id.is_folded() {
            return self.read_folded(id);
        }
        match catch(self.own_file(id))? {
            Ok(Some(file)) => Ok(file.bytes),
            _ => self.read_from_pack(id).or_else(|error| Ok(self.elsewhere(id, error)?.bytes)),
        }
    }

    /// A record as a file of its own.
    pub fn record_file(&self, id: RecordId) -> Result<RecordFile> {
        match catch(self.own_file(id))? {
            Ok(Some(file)) => Ok(file),
            _ => {
                let streams = if_readable(self.streams_in(id))?.flatten();
                Ok(RecordFile::new(id, &*self.record(id)?, self.read_record(id)?, streams))
            }
        }
    }

    /// The numbers of the streams that a record's own commit gave items of it. Format 1 does not keep them past a
    /// prune, so of its records they count as unknown.
    pub fn streams_in(&self, id: RecordId) -> Result<Option<Vec<usize>>> {
        if let Some(file) = if_readable(self.stored_file(id))?.flatten() {
            return Ok(file.into_streams());
        }
        let commit =
            if id.is_folded() { self.fold_with(id)?.1.commit.clone() } else { self.commit(id.commit())? };
        Ok((!commit.is_format_1).then(|| commit.streams_in(id).map(|stream| stream.0).collect()))
    }

    /// The records here that need one.
    pub fn dependents(&self, id: RecordId) -> Result<Vec<RecordId>> {
        let listing = self.listing();
        let mut later = if_readable(self.record_files(id.commit()..=u64::MAX))?.unwrap_or_default();
        for number in (id.commit()..=listing.last_commit()).filter(|number| listing.has_commit(*number)) {
            let count = if_readable(self.commit(number))?.map_or(0, |commit| commit.records.len());
            later.extend((0..count).filter_map(|index| RecordId::new(number, index)));
        }
        let mut dependents = Vec::new();
        for other in later {
            if if_readable(self.record(other))?.is_some_and(|record| record.needs.contains(&id)) {
                dependents.push(other);
            }
        }
        Ok(dependents)
    }

    /// Whether a record can be read. It is read to find out, once.
    pub fn can_read(&self, id: RecordId) -> Result<bool> {
        if let Some(&known) = locked(&self.history.tried).get(&id) {
            return Ok(known);
        }
        let can_read = if_readable(self.read_record(id))?.is_some();
        locked(&self.history.tried).insert(id, can_read);
        Ok(can_read)
    }

    pub fn has_record_file(&self, id: RecordId) -> Result<bool> {
        let listing = self.listing();
        let may_have = !id.is_folded() && (listing.has_records() || listing.unlisted > 0);
        Ok(may_have && self.length(Name::Record(id))?.is_some())
    }

    /// The pack that a record was put in, if its commit is here.
    pub fn pack_of(&self, id: RecordId) -> Result<Option<(Name, u64)>> {
        if !self.listing().has_commit(id.commit()) {
            return Ok(None);
        }
        let commit = match self.commit(id.commit()) {
            Err(Error::PrunedCommit { .. } | Error::Folded { .. }) => return Ok(None),
            commit => commit?,
        };
        let place = commit.records.get(id.index()).and_then(|record| record.place);
        Ok(place.map(|(pack, _)| commit.named_pack(pack)).map(|(_, name, pack)| (name, pack.length)))
    }

    /// Whether a record's bytes are here.
    pub fn holds(&self, id: RecordId) -> Result<bool> {
        if id.is_folded() {
            return Ok(if_readable(self.fold_with(id))?.is_some());
        }
        Ok(self.has_record_file(id)? || self.has_pack_of(id)?)
    }

    /// A record's own file, if that is what is to be read.
    ///
    /// One that has been redacted gives way to the original, since rsync may bring it to a copy that keeps the
    /// stream. That takes the originals of all that it needs too.
    pub fn own_file(&self, id: RecordId) -> Result<Option<RecordFile>> {
        let file = match self.stored_file(id) {
            Err(Error::Damaged(_)) if self.listing().is_marked(Mark::Lost, id.commit()) => None,
            file => file?,
        };
        let Some(file) = file else { return Ok(None) };
        if file.redaction().is_none() || !self.has_in_pack(id)? {
            return Ok(Some(file));
        }
        for &need in &file.needs {
            if self.stands_in(need)? {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }

    /// A record's own file, whether or not that is what is read.
    pub fn stored_file(&self, id: RecordId) -> Result<Option<RecordFile>> {
        let name = Name::Record(id);
        let bytes = if self.has_record_file(id)? { self.read(name, 0, u64::MAX)? } else { None };
        let Some(bytes) = bytes else { return Ok(None) };
        let (file, _) = RecordFile::unseal(&self.path(name), &bytes)?;
        if file.id != id {
            return Err(Error::damaged(self.path(name), "is not valid"));
        }
        Ok(Some(file))
    }

    /// Whether a record is here only in a redacted form.
    pub fn stands_in(&self, id: RecordId) -> Result<bool> {
        let is_redacted =
            if_readable(self.stored_file(id))?.flatten().is_some_and(|file| file.redaction().is_some());
        Ok(is_redacted && !self.has_in_pack(id)?)
    }

    fn has_pack_of(&self, id: RecordId) -> Result<bool> {
        match self.pack_of(id)? {
            Some((name, _)) => Ok(self.length(name)?.is_some()),
            None => Ok(false),
        }
    }

    /// Whether a record can be read from its commit's pack.
    pub fn has_in_pack(&self, id: RecordId) -> Result<bool> {
        Ok(catch(self.has_pack_of(id))? == Ok(true) && if_readable(self.read_from_pack(id))?.is_some())
    }

    /// Whether a record is here and sound, in its pack or in a file of its own. See [`has_sound`](Self::has_sound).
    pub fn has_sound_record(&self, id: RecordId, local: &Shelf) -> Result<bool> {
        if catch(self.has_record_file(id))? == Ok(true) && self.has_sound(Name::Record(id), local)? {
            return Ok(true);
        }
        let Some((pack, _)) = if_readable(self.pack_of(id))?.flatten() else { return Ok(false) };
        Ok(self.is_vouched_for(pack, local)? || self.has_in_pack(id)?)
    }

    fn record_in_commit(&self, id: RecordId) -> Result<Arc<Record>> {
        let absent = || Error::damaged(self.folder.path(""), format!("has no record {}", id.0));
        self.commit(id.commit())?.records.get(id.index()).cloned().ok_or_else(absent)
    }

    fn read_from_pack(&self, id: RecordId) -> Result<Vec<u8>> {
        let record = self.record_in_commit(id)?;
        let (pack, position) = record.place.ok_or_else(|| self.missing(Name::Record(id)))?;
        let commit = self.commit(id.commit())?;
        let (_, name, described) = commit.named_pack(pack);
        if commit.squeezed == Some(pack) {
            let place = position as usize..(position + record.length) as usize;
            let bytes = self.expanded(&commit, pack)?.get(place).map(Vec::from);
            return bytes.ok_or_else(|| Error::damaged(self.path(name), "is not valid"));
        }
        let pages = described.pages_around(position, record.length);
        if pages.end - pages.start <= pack::PAGE {
            let place = (position - pages.start) as usize..(position - pages.start + record.length) as usize;
            let bytes = self.page(name, described, pages)?.bytes.get(place).map(Vec::from);
            return bytes.ok_or_else(|| Error::damaged(self.path(name), "is not valid"));
        }
        let mut bytes = self.read_pages(name, described, pages.clone())?;
        bytes.drain(..(position - pages.start) as usize);
        bytes.truncate(record.length as usize);
        Ok(bytes)
    }

    fn page(&self, name: Name, pack: &Pack, place: Range<u64>) -> Result<Arc<Page>> {
        let last = locked(&self.history.page).clone();
        if let Some(page) = last.filter(|page| page.pack == name && page.place == place) {
            return Ok(page);
        }
        let page = Arc::new(Page { pack: name, bytes: self.read_pages(name, pack, place.clone())?, place });
        *locked(&self.history.page) = Some(page.clone());
        Ok(page)
    }

    fn expanded(&self, commit: &Commit, place: usize) -> Result<Arc<Vec<u8>>> {
        let (_, name, pack) = commit.named_pack(place);
        if let Some((_, bytes)) = locked(&self.history.expanded).as_ref().filter(|(own, _)| *own == name) {
            return Ok(bytes.clone());
        }
        let squeezed = self.read_pages(name, pack, 0..pack.length)?;
        let bytes = Arc::new(pack::expand(&squeezed, commit.lengths_in(place)).unwrap_or_default());
        *locked(&self.history.expanded) = Some((name, bytes.clone()));
        Ok(bytes)
    }

    fn read_pages(&self, name: Name, pack: &Pack, pages: Range<u64>) -> Result<Vec<u8>> {
        let absent = || match name.pack().map(|pack| pack.layer) {
            Some(Layer::Exact) => Error::NoExact(self.folder.path(&name.to_string())),
            _ => self.gone(name),
        };
        let bytes = self.read(name, pages.start, pages.end - pages.start)?.ok_or_else(absent)?;
        if let Some(page) = pack.bad_pages(pages, &bytes).next() {
            let fault = format!("is damaged or cut short in the page at byte {}", page.start);
            return Err(Error::damaged(self.path(name), fault));
        }
        Ok(bytes)
    }

    /// A record that its commit failed to give. Upkeep may have moved it to a file of its own meanwhile, and
    /// the next commit may have a spare.
    fn elsewhere(&self, id: RecordId, failure: Error) -> Result<RecordFile> {
        if !is_absence(&failure) {
            return Err(failure);
        }
        match self.own_file(id)? {
            Some(file) => Ok(file),
            None => if_readable(self.spare_of(id))?.flatten().ok_or(failure),
        }
    }

    fn spare_of(&self, id: RecordId) -> Result<Option<RecordFile>> {
        let next = self.commit(id.commit() + 1)?;
        let Some(&(_, spare)) = next.spares().iter().find(|(original, _)| *original == id) else {
            return Ok(None);
        };
        Ok(Some(RecordFile::new(id, &*self.record_in_commit(spare)?, self.read_from_pack(spare)?, None)))
    }

    fn unseal<T: Sealed>(&self, name: Name) -> Result<T> {
        let bytes = self.read(name, 0, u64::MAX)?.ok_or_else(|| self.missing(name))?;
        Ok(T::unseal(&self.path(name), &bytes)?.0)
    }

    /// Why a file of a commit is not here.
    pub fn gone(&self, name: Name) -> Error {
        let (listing, commit) = (self.listing(), name.commit());
        let runs = listing.runs();
        let is_pruned = commit < runs.last().start && !runs.shows(commit);
        if !is_pruned && listing.is_folded(commit) {
            return Error::Folded { folder: self.folder.path(""), commit };
        } else if is_pruned || (name.pack().is_some() && listing.is_marked(Mark::Purged, commit)) {
            return Error::PrunedCommit { folder: self.folder.path(""), commit };
        }
        self.missing(name)
    }
}
