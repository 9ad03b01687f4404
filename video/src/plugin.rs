//! Frames as a [`Plugin`].

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use similarity_core::{HnswIndex, Plugin};

use crate::blocks::{Blocks, Means};
use crate::noise::{stands_out, stands_out_in_any_light};
use crate::unseen::Unseen;
use crate::{Features, Rule, SECOND, Shape, Sighting};

/// Judges frames under a rule.
pub struct FramePlugin(pub Rule);

/// What the dictionary holds of a kept frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Representative {
    pub(crate) shape: Shape,
    pub(crate) signature: Vec<f32>,
    pub(crate) sighting: Option<Sighting>,
    /// The encoded request, for as long as the signature is only a worker's answer to it.
    pub(crate) unconfirmed: Option<Arc<[u8]>>,
    unseen: Option<Unseen>,
    /// From the best copy at hand, which links are checked against.
    pub(crate) blocks: Blocks,
    /// From what a reader will get, if that differs. The limit holds for these too.
    pub(crate) stored: Option<Means>,
    /// A digest of the image file, which tells a link that loses nothing.
    pub(crate) file: Option<[u8; 32]>,
    /// How many frames it has stood in for, which a later run restores.
    pub(crate) uses: u32,
    /// Its time in the stream that is being written. One from another stream has none.
    pub time: Option<i64>,
}

impl Plugin for FramePlugin {
    type Item = Features;
    type Representative = Representative;
    type Index = HnswIndex;

    /// With no threshold, the nearest signatures are proposed however far away they are.
    fn index(&self) -> HnswIndex {
        HnswIndex::new(self.0.threshold().map_or(f64::INFINITY, f64::from))
    }

    fn signature(&self, frame: &Features) -> Vec<f64> {
        self.search_key(&frame.signature, &frame.blocks)
    }

    /// Objects that have not been looked for yet count as agreeing. A [`Matcher`](crate::Matcher) links only once they have.
    fn accept(&self, frame: &Features, kept: &Representative) -> bool {
        let rule = &self.0;
        let objects_agree = match (&frame.sighting, &kept.sighting) {
            (Some(seen), Some(kept)) => seen.objects().is_none_or(|seen| {
                let agree = |kept: Vec<_>| rule.same_objects(&seen, &kept);
                !rule.must_keep(&seen) && kept.objects().is_none_or(agree)
            }),
            (seen, _) => seen.is_none(),
        };
        objects_agree && self.pictures_agree(frame, kept)
    }

    /// The greatest change to the mean of any 8x8 block, out of 255.
    fn error(&self, frame: &Features, kept: &Representative) -> Option<f64> {
        Some(frame.blocks.means.change(&kept.blocks.means).into())
    }

    fn keep(&self, frame: &Features) -> Representative {
        Representative {
            shape: frame.shape,
            signature: frame.signature.clone(),
            sighting: frame.sighting.clone(),
            blocks: frame.blocks.clone(),
            unconfirmed: frame.unconfirmed.clone(),
            unseen: frame.unseen.clone(),
            stored: None,
            file: frame.file,
            uses: 0,
            time: Some(frame.time),
        }
    }

    fn heap_bytes(&self, kept: &Representative) -> usize {
        // A frame of video gets its stored means later.
        let stored = if kept.shape.file.is_some() { 0 } else { kept.blocks.means.bytes() };
        kept.blocks.bytes()
            + stored
            + size_of_val(&*kept.signature)
            + kept.sighting.as_ref().map_or(0, Sighting::bytes)
            + kept.unseen.as_ref().map_or(0, Unseen::bytes)
            + kept.unconfirmed.as_ref().map_or(0, |request| request.len())
    }
}

impl FramePlugin {
    /// Every check but those of the objects.
    pub(crate) fn pictures_agree(&self, frame: &Features, kept: &Representative) -> bool {
        let rule = &self.0;
        let is_recent = |seconds: f64| {
            kept.time
                .is_some_and(|time| (frame.time - time).abs() <= (seconds * SECOND as f64).round() as i64)
        };
        let unseen_agrees = match (&frame.unseen, &kept.unseen) {
            (Some(seen), Some(kept)) => seen.is_within(kept, rule.coding_limit()),
            (seen, kept) => seen.is_none() && kept.is_none(),
        };
        let goes_back = kept.time.is_some_and(|time| frame.behind.contains(&time));
        let checks_picture = rule.block_limit().is_some() || goes_back;
        frame.shape == kept.shape
            && unseen_agrees
            && rule.max_age.is_none_or(is_recent)
            && rule.threshold().is_none_or(|limit| distance(&frame.signature, &kept.signature) <= limit)
            && (!checks_picture || looks_the_same(frame, kept, rule))
    }

    /// What representatives are looked up by. Where no signature decides, an outline finds better candidates, and sooner.
    pub(crate) fn search_key(&self, signature: &[f32], blocks: &Blocks) -> Vec<f64> {
        match self.0.threshold() {
            Some(_) => signature.iter().copied().map(f64::from).collect(),
            None => blocks.outline(),
        }
    }
}

/// The sightings that a link between two frames rests on. One that they share agrees with itself, whatever it holds.
pub(crate) fn deciding<'a>(
    frame: &'a Features,
    kept: &'a Representative,
) -> impl Iterator<Item = &'a Sighting> {
    let both = frame.sighting.as_ref().zip(kept.sighting.as_ref());
    both.filter(|(seen, kept)| !seen.is_shared_with(kept)).into_iter().flat_map(<[_; 2]>::from)
}

/// The picture check: no block has passed the limit, and nothing stands out from the noise.
pub(crate) fn looks_the_same(frame: &Features, kept: &Representative, rule: &Rule) -> bool {
    let limit = rule.coding_limit();
    let differs = || {
        if frame.is_video {
            stands_out(&frame.blocks, &kept.blocks, limit)
        } else {
            stands_out_in_any_light(&frame.blocks, &kept.blocks, limit, &rule.masks)
        }
    };
    [&kept.blocks.means]
        .into_iter()
        .chain(&kept.stored)
        .all(|means| frame.blocks.means.is_within(means, limit))
        && !differs()
}

pub(crate) fn distance(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt()
}
