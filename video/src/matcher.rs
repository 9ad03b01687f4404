//! Deciding about frames in order.

use similarity_core::{Decision, Deduplicator, Eviction, Id, Plugin, Unmatched, Verdict};

use crate::playback::Playback;
use crate::plugin::deciding;
use crate::{Analyser, Features, FramePlugin, Representative, Request, Result, Rule};

/// A representative that has stood in for this many frames shows a scene, and not a moment of movement.
const SCENE_USES: u32 = 8;

/// A deduplicator of frames that numbers its representatives from 0, in the order they were added.
///
/// A busy hour keeps more frames than any dictionary holds, and would push out the quiet scene that returns
/// after it. So representatives that were hardly used go first, for as long as they are the majority.
pub struct Matcher {
    deduplicator: Deduplicator<FramePlugin>,
    next_id: Id,
    playback: Playback,
}

impl Matcher {
    /// Starts with an empty dictionary that may take `memory` bytes.
    pub fn new(rule: &Rule, memory: usize) -> Self {
        let deduplicator = Deduplicator::new(FramePlugin(rule.clone()), memory);
        Self {
            deduplicator: deduplicator.with_eviction(Eviction::HardlyUsedFirst(SCENE_USES)),
            next_id: 0,
            playback: Playback::default(),
        }
    }

    /// Decides about the next frame. If it is kept, its id is what [`next_id`](Self::next_id) was.
    pub fn offer(&mut self, frame: &Features) -> Decision {
        self.offer_replacing(frame, |_| false)
    }

    /// As [`offer`](Self::offer). If the representative that suits the frame `is_unfit`, the frame takes its place.
    pub(crate) fn offer_replacing(&mut self, frame: &Features, is_unfit: impl Fn(Id) -> bool) -> Decision {
        let decision = self.deduplicator.offer_weighing(self.next_id, frame, Unmatched::Remember, |found| {
            if deciding(frame, found.representative).any(|sighting| sighting.request().is_some()) {
                Verdict::Refuse
            } else if is_unfit(found.id) {
                Verdict::Replace
            } else {
                Verdict::Take
            }
        });
        match decision {
            Decision::Keep => self.next_id += 1,
            Decision::Link(id) => {
                let uses = self.deduplicator.uses(id);
                if let Some(kept) = self.representative_mut(id) {
                    kept.uses = uses;
                }
            }
        }
        let shown = match decision {
            Decision::Keep => Some(frame.time),
            Decision::Link(id) => self.representative(id).and_then(|kept| kept.time),
        };
        self.playback.show(frame, shown);
        decision
    }

    /// The greatest change to the mean of any 8x8 block of the last frame that was offered, out of 255.
    /// It is 0 if the frame was kept.
    pub fn last_change(&self) -> f32 {
        self.deduplicator.last_error().map_or(0.0, |change| change as f32)
    }

    /// Makes sure of the link that [`offer`](Self::offer) is about to make for a frame. Returns whether it will make one.
    ///
    /// A representative that is not `is_usable` leaves the dictionary. The detector runs on either picture if it has not
    /// yet. What a worker has said of one is measured again here, so that a wrong answer can cost bytes and never cause a link.
    pub fn vet(
        &mut self,
        frame: &mut Features,
        analyser: &Analyser,
        mut is_usable: impl FnMut(Id) -> bool,
    ) -> Result<bool> {
        if analyser.rule().block_limit().is_none() {
            frame.behind = self.playback.behind(frame);
        }
        while let Some(id) = self.deduplicator.find(frame) {
            if !is_usable(id) {
                self.deduplicator.forget(id);
                continue;
            }
            let Some(kept) = self.representative_mut(id) else { break };
            if let Some(request) = frame.unconfirmed.take() {
                frame.signature = Request::decode(&request)?.signature()?;
            } else if let Some(request) = kept.unconfirmed.take() {
                kept.signature = Request::decode(&request)?.signature()?;
            } else if let Some(open) = deciding(frame, kept).find(|sighting| sighting.request().is_some()) {
                open.settle(analyser.detector())?;
            } else {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// What the dictionary would hold of a frame, and about how many bytes that would take.
    pub fn represent(&self, frame: &Features) -> (Representative, usize) {
        let representative = self.deduplicator.plugin().keep(frame);
        let bytes =
            self.deduplicator.plugin().heap_bytes(&representative) + 4 * size_of_val(&*frame.signature);
        (representative, bytes)
    }

    /// Adds a representative that was made earlier, and returns its id.
    pub fn restore(&mut self, representative: Representative) -> Id {
        let signature =
            self.deduplicator.plugin().search_key(&representative.signature, &representative.blocks);
        let uses = representative.uses;
        let id = self.next_id;
        self.next_id += 1;
        self.deduplicator.restore(id, &signature, representative);
        self.deduplicator.restore_uses(id, uses);
        id
    }

    /// Notes that the next frame starts another recording.
    pub fn start_recording(&mut self) {
        self.playback = Playback::default();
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
}
