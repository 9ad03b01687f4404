//! Deciding about frames in order.

use std::collections::BTreeSet;

use similarity_core::{Decision, Deduplicator, Id, Plugin};

use crate::{Analyser, Features, FramePlugin, Representative, Request, Result, Rule};

/// A representative that has stood in for this many frames shows a scene, and not a moment of movement.
const SCENE_USES: u32 = 8;

/// A deduplicator of frames that numbers its representatives from 0, in the order they were added.
///
/// A busy hour keeps more frames than any dictionary holds, and would push out the quiet scene that returns
/// after it. So representatives that were hardly used go first, for as long as they are the majority.
pub struct Matcher {
    deduplicator: Deduplicator<FramePlugin>,
    memory: usize,
    next_id: Id,
    /// The dictionary's ids, apart by whether they have reached `SCENE_USES`.
    moments: BTreeSet<Id>,
    scenes: BTreeSet<Id>,
}

impl Matcher {
    /// Starts with an empty dictionary that may take `memory` bytes.
    pub fn new(rule: &Rule, memory: usize) -> Self {
        // Eviction is ours, and comes after the fact, so that even a frame larger than the cap can be matched
        // by the next one.
        let deduplicator = Deduplicator::new(FramePlugin(rule.clone()), usize::MAX);
        Self { deduplicator, memory, next_id: 0, moments: BTreeSet::new(), scenes: BTreeSet::new() }
    }

    /// Decides about the next frame. If it is kept, its id is what [`next_id`](Self::next_id) was.
    pub fn offer(&mut self, frame: &Features) -> Decision {
        let decision = self.deduplicator.offer(self.next_id, frame);
        match decision {
            Decision::Keep => self.admit(0),
            Decision::Link(id) => {
                let Some(kept) = self.deduplicator.representative_mut(id) else { return decision };
                kept.uses = kept.uses.saturating_add(1);
                if kept.uses >= SCENE_USES && self.moments.remove(&id) {
                    self.scenes.insert(id);
                }
            }
        }
        decision
    }

    /// Makes sure of the link that [`offer`](Self::offer) is about to make for a frame, if it will make one.
    ///
    /// A representative that is not `is_usable` leaves the dictionary. What a worker has said of either picture is
    /// measured again here, so that a wrong answer can cost bytes and never cause a link.
    pub fn vet(
        &mut self,
        frame: &mut Features,
        analyser: &Analyser,
        mut is_usable: impl FnMut(Id) -> bool,
    ) -> Result<()> {
        let measure = |request: &[u8]| Request::decode(request)?.answer(analyser.detector());
        while let Some(id) = self.deduplicator.find(frame) {
            if !is_usable(id) {
                self.forget(id);
            } else if !analyser.rests_on_workers() {
                break;
            } else if let Some(request) = frame.unconfirmed.take() {
                let (signature, objects) = measure(&request)?;
                frame.signature = signature.into();
                frame.objects = objects.or(frame.objects.take());
            } else if let Some(kept) = self.representative_mut(id)
                && let Some(request) = kept.unconfirmed.take()
            {
                let (signature, objects) = measure(&request)?;
                kept.signature = signature;
                kept.objects = objects.or(kept.objects.take());
            } else {
                break;
            }
        }
        Ok(())
    }

    /// What the dictionary would hold of a frame, and about how many bytes that would take.
    pub fn represent(&self, frame: &Features) -> (Representative, usize) {
        let representative = self.deduplicator.plugin().keep(frame);
        let bytes =
            self.deduplicator.plugin().heap_bytes(&representative) + 4 * size_of_val(frame.signature());
        (representative, bytes)
    }

    /// Adds a representative that was made earlier, and returns its id.
    pub fn restore(&mut self, representative: Representative) -> Id {
        let signature: Vec<f64> = representative.signature.iter().copied().map(f64::from).collect();
        let uses = representative.uses;
        self.deduplicator.restore(self.next_id, &signature, representative);
        self.admit(uses);
        self.next_id - 1
    }

    /// The id that the next representative will get.
    pub fn next_id(&self) -> Id {
        self.next_id
    }

    /// The dictionary, least recently used first: the order in which to restore it.
    pub fn representatives(&self) -> impl Iterator<Item = (Id, &Representative)> {
        self.deduplicator.representatives()
    }

    /// The representative with this id, unless it was evicted.
    pub fn representative(&self, id: Id) -> Option<&Representative> {
        self.deduplicator.representative(id)
    }

    pub(crate) fn representative_mut(&mut self, id: Id) -> Option<&mut Representative> {
        self.deduplicator.representative_mut(id)
    }

    fn forget(&mut self, id: Id) {
        self.moments.remove(&id);
        self.scenes.remove(&id);
        self.deduplicator.forget(id);
    }

    fn admit(&mut self, uses: u32) {
        let newest = self.next_id;
        self.next_id += 1;
        while self.deduplicator.memory() > self.memory {
            let victim = match self.moments.len() >= self.scenes.len() {
                true => self.moments.first().copied(),
                false => self.representatives().map(|(id, _)| id).find(|id| self.scenes.contains(id)),
            };
            let Some(victim) = victim else { break };
            self.forget(victim);
        }
        if uses >= SCENE_USES { &mut self.scenes } else { &mut self.moments }.insert(newest);
    }
}
