//! Frames as a [`Plugin`].

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use similarity_core::{HnswIndex, Plugin};

use crate::analyser::Shape;
use crate::blocks::Blocks;
use crate::rule::BLOCK_LIMIT;
use crate::unseen::Unseen;
use crate::{Features, Object, Rule, SECOND};

/// Judges frames under a rule.
pub struct FramePlugin(pub Rule);

/// What the dictionary holds of a kept frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Representative {
    shape: Shape,
    pub(crate) signature: Vec<f32>,
    pub(crate) objects: Option<Vec<Object>>,
    /// The encoded request, for as long as the signature and the objects are only a worker's answer to it.
    pub(crate) unconfirmed: Option<Arc<[u8]>>,
    unseen: Option<Unseen>,
    /// From the best copy at hand, which links are checked against.
    pub(crate) blocks: Blocks,
    /// From what a reader will get, if that differs. It serves only to report the true change.
    pub(crate) stored_blocks: Option<Blocks>,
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
        frame.signature().iter().copied().map(f64::from).collect()
    }

    fn accept(&self, frame: &Features, kept: &Representative) -> bool {
        let rule = &self.0;
        let is_recent = |seconds: f64| {
            kept.time
                .is_some_and(|time| (frame.time - time).abs() <= (seconds * SECOND as f64).round() as i64)
        };
        let objects_agree = match (&frame.objects, &kept.objects) {
            (Some(seen), Some(kept)) => !rule.must_keep(seen) && rule.same_objects(seen, kept),
            (seen, _) => seen.is_none(),
        };
        let unseen_agrees = match (&frame.unseen, &kept.unseen) {
            (Some(seen), Some(kept)) => seen.is_within(kept, rule.block_limit.unwrap_or(BLOCK_LIMIT)),
            (seen, kept) => seen.is_none() && kept.is_none(),
        };
        frame.shape == kept.shape
            && unseen_agrees
            && rule.max_age.is_none_or(is_recent)
            && objects_agree
            && rule.block_limit().is_none_or(|limit| frame.blocks.is_within(&kept.blocks, limit))
            && rule.threshold().is_none_or(|limit| distance(frame.signature(), &kept.signature) <= limit)
    }

    /// The greatest change to the mean of any 8x8 block, out of 255.
    fn error(&self, frame: &Features, kept: &Representative) -> Option<f64> {
        Some(frame.blocks.change(&kept.blocks).into())
    }

    fn keep(&self, frame: &Features) -> Representative {
        Representative {
            shape: frame.shape.clone(),
            signature: frame.signature().into(),
            objects: frame.objects.clone(),
            blocks: frame.blocks.clone(),
            unconfirmed: frame.unconfirmed.clone(),
            unseen: frame.unseen.clone(),
            stored_blocks: None,
            file: frame.file,
            uses: 0,
            time: Some(frame.time),
        }
    }

    fn heap_bytes(&self, kept: &Representative) -> usize {
        // A frame of video gets its stored blocks later.
        let copies = if kept.shape.format.is_some() { 1 } else { 2 };
        let objects = kept.objects.iter().flatten().map(|object| size_of::<Object>() + object.label.len());
        copies * kept.blocks.bytes()
            + size_of_val(&*kept.signature)
            + objects.sum::<usize>()
            + kept.unseen.as_ref().map_or(0, Unseen::bytes)
            + kept.unconfirmed.as_ref().map_or(0, |request| request.len())
    }
}

fn distance(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt()
}
