use crate::dictionary::Dictionary;
use crate::{Id, Index, Plugin};

/// What becomes of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Store the item. It is now a representative.
    Keep,
    /// This representative stands in for the item.
    Link(Id),
}

/// Drives a plugin over a stream.
///
/// Only kept items enter the dictionary, so a link never points at another link and errors cannot add up.
/// Past the memory cap, the representative that has gone unused for longest is evicted. The same items in
/// the same order always give the same decisions.
///
/// To carry the dictionary over a restart, save [`representatives`](Self::representatives) and
/// [`restore`](Self::restore) them, or [`remember`](Self::remember) the kept items again.
pub struct Deduplicator<P: Plugin> {
    plugin: P,
    index: P::Index,
    dictionary: Dictionary<P::Representative>,
    memory_cap: usize,
    previous: Option<Id>,
}

impl<P: Plugin> Deduplicator<P> {
    /// Starts with an empty dictionary that, with its index, may take `memory_cap` bytes.
    pub fn new(plugin: P, memory_cap: usize) -> Self {
        Self { index: plugin.index(), plugin, dictionary: Dictionary::new(), memory_cap, previous: None }
    }

    /// Decides about the next item. If it is kept, later links name it by `id`.
    ///
    /// Streams repeat in runs, so the previous item's representative and the one with the next id are
    /// tried first. The signature is computed only when both are refused.
    pub fn offer(&mut self, id: Id, item: &P::Item) -> Decision {
        match self.search(item) {
            Ok(found) => Decision::Link(found),
            Err(signature) => {
                self.restore(id, &signature, self.plugin.keep(item));
                Decision::Keep
            }
        }
    }

    /// The representative that [`offer`](Self::offer) would link an item to. The item is never kept.
    pub fn find(&mut self, item: &P::Item) -> Option<Id> {
        self.search(item).ok()
    }

    /// Makes `item` a representative without looking for a match.
    pub fn remember(&mut self, id: Id, item: &P::Item) {
        self.restore(id, &self.plugin.signature(item), self.plugin.keep(item));
    }

    /// Adds a representative that was made earlier, in place of any other with this `id`.
    pub fn restore(&mut self, id: Id, signature: &[f64], representative: P::Representative) {
        self.forget(id);
        let heap_bytes = self.plugin.heap_bytes(&representative) + self.index.entry_bytes(signature.len());
        self.index.insert(id, signature);
        self.dictionary.insert(id, representative, heap_bytes);
        self.previous = Some(id);
        while self.dictionary.bytes() > self.memory_cap {
            let Some((unused, _)) = self.dictionary.iter().next() else { break };
            self.forget(unused);
        }
    }

    /// Takes a representative out of the dictionary, so that nothing more links to it.
    pub fn forget(&mut self, id: Id) {
        if self.dictionary.remove(id) {
            self.index.remove(id);
        }
    }

    /// The representative with this `id`, unless it was evicted.
    pub fn representative(&self, id: Id) -> Option<&P::Representative> {
        self.dictionary.get(id)
    }

    /// For when the stored copy of a representative turns out to differ from the item that was kept.
    pub fn representative_mut(&mut self, id: Id) -> Option<&mut P::Representative> {
        self.dictionary.get_mut(id)
    }

    /// The dictionary, least recently used first: the order in which to restore it.
    pub fn representatives(&self) -> impl Iterator<Item = (Id, &P::Representative)> {
        self.dictionary.iter()
    }

    /// The memory that the dictionary and its index take, in bytes. Never more than the cap.
    pub fn memory(&self) -> usize {
        self.dictionary.bytes()
    }

    /// The plugin that is being driven.
    pub fn plugin(&self) -> &P {
        &self.plugin
    }

    fn accepts(&self, item: &P::Item, candidate: Id) -> bool {
        self.dictionary.get(candidate).is_some_and(|representative| self.plugin.accept(item, representative))
    }

    /// Links the item, or else gives its signature.
    fn search(&mut self, item: &P::Item) -> Result<Id, Vec<f64>> {
        let mut expected = self.previous.into_iter().flat_map(|last| [last, last.wrapping_add(1)]);
        let found = match expected.find(|&candidate| self.accepts(item, candidate)) {
            Some(found) => found,
            None => {
                let signature = self.plugin.signature(item);
                let nearest = self.plugin.nearest(&mut self.index, &signature);
                nearest.into_iter().find(|&candidate| self.accepts(item, candidate)).ok_or(signature)?
            }
        };
        self.dictionary.touch(found);
        self.previous = Some(found);
        Ok(found)
    }
}
