//! Leaving retired streams out of an index, once a copy has pruned every commit that names them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Index, StreamState};
use crate::{CORRECTIONS, StreamId};

/// Which streams an index leaves out. They count as retired, and their numbers are not used again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Forgotten {
    horizon: u64,
    /// The numbers of the index's first streams. The others follow each other from `next` on.
    numbers: Vec<usize>,
    next: usize,
    /// How many corrections the forgotten streams had.
    corrections: u64,
}

type Streams = BTreeMap<StreamId, Arc<StreamState>>;

impl Index {
    /// No later commit has anything of a forgotten stream. A copy that shows one up to this has to
    /// [`recall`](Self::recall) them.
    pub fn horizon(&self) -> u64 {
        self.forgotten().map_or(0, |forgotten| forgotten.horizon)
    }

    pub fn has_forgotten(&self, stream: StreamId) -> bool {
        stream.0 < self.added_streams() && self.place_of(stream).is_none()
    }

    /// How many corrections all streams have ever had, but for those that are removed.
    pub fn corrections(&self) -> u64 {
        let own = self.streams.iter().map(|stream| stream.track(CORRECTIONS).items);
        own.fold(self.forgotten().map_or(0, |forgotten| forgotten.corrections), u64::saturating_add)
    }

    /// Drops some streams, all of which had been retired by the commit `horizon`.
    pub fn forget(&mut self, streams: &BTreeSet<StreamId>, horizon: u64) {
        self.change_streams(horizon.max(self.horizon()), |all| all.retain(|id, _| !streams.contains(id)));
        let additions = self.additions.get_or_insert_default();
        additions.retired.retain(|number| !streams.contains(&StreamId(*number)));
        additions.forgetful.retain(|number| !streams.contains(&StreamId(*number)));
    }

    /// Takes each retired stream from an `earlier` index that knows more of it, and has this `horizon` afterwards.
    pub fn recall(&mut self, earlier: &Self, horizon: u64) {
        let extent = |stream: &StreamState| (stream.track(0).items, stream.last_commit());
        let knows_more = |(id, stream): &(StreamId, &StreamState)| {
            self.is_retired(*id) && extent(stream) > extent(self.stream(*id))
        };
        let retire = |stream: &StreamState| Arc::new(StreamState { inputs: Vec::new(), ..stream.clone() });
        let recalled: Streams =
            earlier.streams().filter(knows_more).map(|(id, stream)| (id, retire(stream))).collect();
        self.additions.get_or_insert_default().retired.extend(recalled.keys().map(|id| id.0));
        self.change_streams(horizon, |all| all.extend(recalled));
    }

    /// Gives a forgotten stream a blank entry again, so that it can be marked as removed.
    pub(super) fn remember(&mut self, id: StreamId) {
        if self.has_forgotten(id) {
            self.change_streams(self.horizon(), |all| _ = all.insert(id, Arc::default()));
        }
    }

    /// Where a stream is among those that the index has.
    pub(super) fn place_of(&self, id: StreamId) -> Option<usize> {
        let place = match self.forgotten() {
            None => id.0,
            Some(forgotten) if id.0 < forgotten.next => forgotten.numbers.binary_search(&id.0).ok()?,
            Some(forgotten) => forgotten.numbers.len().checked_add(id.0 - forgotten.next)?,
        };
        (place < self.streams.len()).then_some(place)
    }

    pub(super) fn id_at(&self, place: usize) -> StreamId {
        let Some(Forgotten { numbers, next, .. }) = self.forgotten() else { return StreamId(place) };
        StreamId(numbers.get(place).copied().unwrap_or_else(|| next.saturating_add(place - numbers.len())))
    }

    fn forgotten(&self) -> Option<&Forgotten> {
        self.additions.as_ref()?.forgotten.as_deref()
    }

    fn change_streams(&mut self, horizon: u64, change: impl FnOnce(&mut Streams)) {
        let (next, corrections) = (self.added_streams(), self.corrections());
        let mut all: Streams = self.streams().map(|(id, _)| id).zip(self.streams.iter().cloned()).collect();
        change(&mut all);

        let numbers = all.keys().map(|id| id.0).collect();
        self.streams = all.into_values().collect();
        self.additions.get_or_insert_default().forgotten = None;
        if horizon > 0 || self.streams.len() < next {
            let corrections = corrections.saturating_sub(self.corrections());
            let forgotten = Forgotten { horizon, numbers, next, corrections };
            self.additions.get_or_insert_default().forgotten = Some(Arc::new(forgotten));
        }
    }
}
