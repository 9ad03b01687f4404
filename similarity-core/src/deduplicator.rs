use std::cell::OnceCell;

use crate::candidate::Query;
use crate::dictionary::Dictionary;
use crate::{Candidate, Eviction, Id, Index, Plugin, Unmatched, Verdict};

/// What becomes of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Store the item. It is now a representative, unless the caller asked for [`Unmatched::Forget`].
    Keep,
    /// This representative stands in for the item.
    Link(Id),
}

/// Drives a plugin over a stream.
///
/// Only kept items enter the dictionary, so a link never points at another link and errors cannot add up.
/// Past the memory cap, the representative that has gone unused for longest is evicted, unless another
/// [`Eviction`] is chosen. The same items in the same order always give the same decisions.
///
/// To carry the dictionary over a restart, save [`representatives`](Self::representatives) and
/// [`restore`](Self::restore) them, or [`remember`](Self::remember) the kept items again.
pub struct Deduplicator<P: Plugin> {
    plugin: P,
    index: P::Index,
    dictionary: Dictionary<P::Representative>,
    memory_cap: usize,
    previous: Option<Id>,
    measures_errors: bool,
    last_error: Option<f64>,
    worst_error: Option<f64>,
}

/// How a search ends.
enum Found {
    Link(Id),
    Stale(Id),
    Nothing,
}

impl<P: Plugin> Deduplicator<P> {
    /// Starts with an empty dictionary that, with its index, may take `memory_cap` bytes.
    pub fn new(plugin: P, memory_cap: usize) -> Self {
        Self {
            index: plugin.index(),
            plugin,
            dictionary: Dictionary::new(),
            memory_cap,
            previous: None,
            measures_errors: true,
            last_error: None,
            worst_error: None,
        }
    }

    /// Chooses which representatives leave when the dictionary is full.
    #[must_use]
    pub fn with_eviction(mut self, eviction: Eviction) -> Self {
        self.dictionary.set_eviction(eviction);
        self
    }

    /// Does not ask the plugin for each link's [error](Plugin::error), for a caller that measures its own.
    #[must_use]
    pub fn without_errors(self) -> Self {
        Self { measures_errors: false, ..self }
    }

    /// Decides about the next item. If it is kept, later links name it by `id`.
    ///
    /// Streams repeat in runs, so the previous item's representative and the one with the next id are
    /// tried first. The signature is computed only when both are refused.
    pub fn offer(&mut self, id: Id, item: &P::Item) -> Decision {
        self.offer_weighing(id, item, Unmatched::Remember, |_| Verdict::Take)
    }

    /// As [`offer`](Self::offer), for a caller that knows what links cost, or that some cannot be made.
    ///
    /// `weigh` is shown each representative that the plugin accepts, once, in the order in which `offer` tries them.
    /// So it can narrow what the plugin allows, and never widen it. The [crate's example](crate) uses it.
    pub fn offer_weighing(
        &mut self,
        id: Id,
        item: &P::Item,
        unmatched: Unmatched,
        weigh: impl FnMut(&Candidate<P>) -> Verdict,
    ) -> Decision {
        self.last_error = None;
        let signature = OnceCell::new();
        match self.search(item, &signature, weigh) {
            Found::Link(chosen) => {
                self.link(item, chosen);
                return Decision::Link(chosen);
            }
            Found::Stale(stale) => self.forget(stale),
            Found::Nothing if unmatched == Unmatched::Forget => return Decision::Keep,
            Found::Nothing => {}
        }
        let signature = signature.get_or_init(|| self.plugin.signature(item));
        self.restore(id, signature, self.plugin.keep(item));
        Decision::Keep
    }

    /// The representative that [`offer`](Self::offer) would link an item to. The item is never kept.
    pub fn find(&mut self, item: &P::Item) -> Option<Id> {
        let Found::Link(found) = self.search(item, &OnceCell::new(), |_| Verdict::Take) else { return None };
        self.favour(found);
        Some(found)
    }

    /// Makes `item` a representative without looking for a match.
    pub fn remember(&mut self, id: Id, item: &P::Item) {
        self.restore(id, &self.plugin.signature(item), self.plugin.keep(item));
    }

    /// Adds a representative that was made earlier, in place of any other with this `id`.
    pub fn restore(&mut self, id: Id, signature: &[f64], representative: P::Representative) {
        self.forget(id);
        self.previous = Some(id);
        let bytes = Dictionary::<P::Representative>::ENTRY_BYTES
            + self.plugin.heap_bytes(&representative)
            + self.index.entry_bytes(signature.len());
        while self.dictionary.bytes() + bytes > self.memory_cap
            && let Some(victim) = self.dictionary.victim()
        {
            self.forget(victim);
        }
        if bytes <= self.memory_cap || self.dictionary.eviction() != Eviction::LeastRecentlyUsed {
            self.index.insert(id, signature);
            self.dictionary.insert(id, representative, bytes);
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

    /// How many items have been linked to a representative.
    pub fn uses(&self, id: Id) -> u32 {
        self.dictionary.uses(id)
    }

    /// Gives a restored representative the [`uses`](Self::uses) that it had, which eviction may go by.
    pub fn restore_uses(&mut self, id: Id, uses: u32) {
        self.dictionary.set_uses(id, uses);
    }

    /// The [error](Plugin::error) of the last item that was offered, if it was linked and the plugin measures that.
    pub fn last_error(&self) -> Option<f64> {
        self.last_error
    }

    /// The greatest error of any link so far. There is none until one has been measured.
    pub fn worst_error(&self) -> Option<f64> {
        self.worst_error
    }

    /// The memory that the dictionary and its index take, in bytes. It is within the cap, unless
    /// [`Eviction::HardlyUsedFirst`] holds a single representative that is larger.
    pub fn memory(&self) -> usize {
        self.dictionary.bytes()
    }

    /// The plugin that is being driven.
    pub fn plugin(&self) -> &P {
        &self.plugin
    }

    fn search(
        &mut self,
        item: &P::Item,
        signature: &OnceCell<Vec<f64>>,
        mut weigh: impl FnMut(&Candidate<P>) -> Verdict,
    ) -> Found {
        let query = Query { plugin: &self.plugin, item, signature };
        let mut cheapest: Option<(Id, f64)> = None;
        // Returns how the search ends, if it ends at this representative.
        let mut consider = |id: Id, index: &P::Index| {
            let representative = self.dictionary.get(id).filter(|kept| self.plugin.accept(item, kept))?;
            match weigh(&Candidate { id, representative, query: &query, index }) {
                Verdict::Take => return Some(Found::Link(id)),
                Verdict::Replace => return Some(Found::Stale(id)),
                Verdict::Cost(cost) if cheapest.is_none_or(|(_, least)| cost < least || least.is_nan()) => {
                    cheapest = Some((id, cost));
                }
                Verdict::Cost(_) | Verdict::Refuse => {}
            }
            None
        };
        let expected = self.previous.map(|last| [last, last.wrapping_add(1)]);
        if let Some(found) = expected.into_iter().flatten().find_map(|id| consider(id, &self.index)) {
            return found;
        }
        let nearest = self.plugin.nearest(&mut self.index, query.signature());
        let mut others = nearest.into_iter().filter(|id| expected.is_none_or(|tried| !tried.contains(id)));
        let found = others.find_map(|id| consider(id, &self.index));
        found.or(cheapest.map(|(id, _)| Found::Link(id))).unwrap_or(Found::Nothing)
    }

    fn link(&mut self, item: &P::Item, chosen: Id) {
        self.favour(chosen);
        self.dictionary.set_uses(chosen, self.dictionary.uses(chosen).saturating_add(1));
        if self.measures_errors {
            self.last_error = self.dictionary.get(chosen).and_then(|kept| self.plugin.error(item, kept));
            self.worst_error = self.worst_error.into_iter().chain(self.last_error).reduce(f64::max);
        }
    }

    /// Makes a representative the most recently used, and the first to be tried for the next item.
    fn favour(&mut self, id: Id) {
        self.dictionary.touch(id);
        self.previous = Some(id);
    }
}
