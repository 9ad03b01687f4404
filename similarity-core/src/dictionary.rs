use std::collections::BTreeSet;

use lru::LruCache;
use rustc_hash::FxBuildHasher;

use crate::Id;

/// Which representatives leave a dictionary that is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Eviction {
    /// The one that has gone unused for longest. One that alone passes the cap is never held.
    #[default]
    LeastRecentlyUsed,
    /// Those with fewer links than this go first, lowest id first, for as long as they are at least half of the
    /// dictionary. So a burst of new items cannot push out the few that keep coming back.
    ///
    /// The newest is held even if it alone passes the cap, so that the next item can link to it.
    HardlyUsedFirst(u32),
}

/// Representatives in order of last use, with the memory that they take.
pub(crate) struct Dictionary<R> {
    entries: LruCache<Id, Entry<R>, FxBuildHasher>,
    eviction: Eviction,
    /// Under [`Eviction::HardlyUsedFirst`], the entries that have too few links. Otherwise it is empty.
    hardly_used: BTreeSet<Id>,
    bytes: usize,
}

struct Entry<R> {
    representative: R,
    uses: u32,
    bytes: usize,
}

impl<R> Dictionary<R> {
    /// An entry, its place in the order and its share of a map that may be half empty. What is evicted, and so what
    /// is stored, depends on this figure.
    pub const ENTRY_BYTES: usize = 2 * (size_of::<(Id, Entry<R>)>() + size_of::<[u64; 2]>());

    pub fn new() -> Self {
        Self {
            entries: LruCache::unbounded_with_hasher(FxBuildHasher),
            eviction: Eviction::default(),
            hardly_used: BTreeSet::new(),
            bytes: 0,
        }
    }

    pub fn eviction(&self) -> Eviction {
        self.eviction
    }

    pub fn set_eviction(&mut self, eviction: Eviction) {
        self.eviction = eviction;
        let hardly_used = self.entries.iter().filter(|(_, entry)| self.is_few(entry.uses));
        self.hardly_used = hardly_used.map(|(id, _)| *id).collect();
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, id: Id) -> Option<&R> {
        self.entries.peek(&id).map(|entry| &entry.representative)
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut R> {
        self.entries.peek_mut(&id).map(|entry| &mut entry.representative)
    }

    pub fn uses(&self, id: Id) -> u32 {
        self.entries.peek(&id).map_or(0, |entry| entry.uses)
    }

    pub fn set_uses(&mut self, id: Id, uses: u32) {
        let Some(entry) = self.entries.peek_mut(&id) else { return };
        entry.uses = uses;
        if self.is_few(uses) {
            self.hardly_used.insert(id);
        } else {
            self.hardly_used.remove(&id);
        }
    }

    /// Adds an entry that takes this many bytes in all, as the most recently used. `id` must be absent.
    pub fn insert(&mut self, id: Id, representative: R, bytes: usize) {
        self.bytes += bytes;
        self.entries.put(id, Entry { representative, uses: 0, bytes });
        if self.is_few(0) {
            self.hardly_used.insert(id);
        }
    }

    pub fn touch(&mut self, id: Id) {
        self.entries.promote(&id);
    }

    /// Returns whether the entry was there.
    pub fn remove(&mut self, id: Id) -> bool {
        let Some(entry) = self.entries.pop(&id) else { return false };
        self.hardly_used.remove(&id);
        self.bytes -= entry.bytes;
        true
    }

    /// The next to be evicted.
    pub fn victim(&self) -> Option<Id> {
        if 2 * self.hardly_used.len() >= self.entries.len() {
            return self.hardly_used.first().copied();
        }
        self.iter().map(|(id, _)| id).find(|id| !self.hardly_used.contains(id))
    }

    /// The least recently used comes first.
    pub fn iter(&self) -> impl Iterator<Item = (Id, &R)> {
        self.entries.iter().rev().map(|(id, entry)| (*id, &entry.representative))
    }

    fn is_few(&self, uses: u32) -> bool {
        matches!(self.eviction, Eviction::HardlyUsedFirst(enough) if uses < enough)
    }
}
