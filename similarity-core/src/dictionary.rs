use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::Id;

/// Representatives in order of last use, with the memory that they take.
pub(crate) struct Dictionary<R> {
    entries: FxHashMap<Id, Entry<R>>,
    by_last_use: BTreeMap<u64, Id>,
    clock: u64,
    bytes: usize,
}

struct Entry<R> {
    representative: R,
    last_use: u64,
    bytes: usize,
}

impl<R> Dictionary<R> {
    /// An entry's share of the two maps, which may each be half empty.
    const ENTRY_BYTES: usize = 2 * (size_of::<(Id, Entry<R>)>() + size_of::<(u64, Id)>());

    pub fn new() -> Self {
        Self { entries: FxHashMap::default(), by_last_use: BTreeMap::new(), clock: 0, bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, id: Id) -> Option<&R> {
        self.entries.get(&id).map(|entry| &entry.representative)
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut R> {
        self.entries.get_mut(&id).map(|entry| &mut entry.representative)
    }

    /// Adds an entry as the most recently used. `id` must be absent.
    pub fn insert(&mut self, id: Id, representative: R, heap_bytes: usize) {
        self.clock += 1;
        let bytes = Self::ENTRY_BYTES + heap_bytes;
        self.bytes += bytes;
        self.entries.insert(id, Entry { representative, last_use: self.clock, bytes });
        self.by_last_use.insert(self.clock, id);
    }

    pub fn touch(&mut self, id: Id) {
        if let Some(entry) = self.entries.get_mut(&id) {
            self.clock += 1;
            self.by_last_use.remove(&entry.last_use);
            self.by_last_use.insert(self.clock, id);
            entry.last_use = self.clock;
        }
    }

    /// Returns whether the entry was there.
    pub fn remove(&mut self, id: Id) -> bool {
        let Some(entry) = self.entries.remove(&id) else { return false };
        self.by_last_use.remove(&entry.last_use);
        self.bytes -= entry.bytes;
        true
    }

    /// The least recently used comes first.
    pub fn iter(&self) -> impl Iterator<Item = (Id, &R)> {
        self.by_last_use.values().map(|id| (*id, &self.entries[id].representative))
    }
}
