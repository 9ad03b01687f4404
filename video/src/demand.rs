//! The check on what a reader gets of a coded picture. Regions and encoders only propose, and this decides.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::blocks::{Blocks, Envelope};
use crate::grid::{Grid, LEVEL};
use crate::noise::Change;

/// A codec blurs an edge before it loses it, so a place may be off by one part in so many of its slope too.
const EDGE: u16 = 8;
/// Any place may be off by the noise, and one part in so many of the limit.
const SLACK: u16 = 10;

/// No block may pass the limit, and whatever has stood out from the noise must still be there.
#[derive(Clone)]
pub(crate) struct Demand {
    pub limit: u8,
    /// Each region as it was when it last changed.
    pub held: Blocks,
    /// For each place of each [grid](Blocks::grids), how far it may be off since it last stood out.
    tolerances: Arc<[Grid; 4]>,
    least_tolerance: u16,
}

impl Demand {
    /// For the pictures that are coded from a key frame.
    pub fn new(key: &Blocks, limit: u8) -> Self {
        let tolerances = key.grids().map(|grid| Grid { values: vec![u16::MAX; grid.values.len()], ..*grid });
        Self { limit, held: key.clone(), tolerances: tolerances.into(), least_tolerance: u16::MAX }
    }

    /// Demands that each change comes back nearer to the new picture than to the old. That is measured by the greatest
    /// change `near` it, since a faint fringe of something plain to see is no thing of its own.
    pub fn add(&mut self, changes: &[Vec<Change>; 4], near: &Grid) {
        for (tolerances, changes) in Arc::make_mut(&mut self.tolerances).iter_mut().zip(changes) {
            // A change that barely stands out is too near the codec's own error to tell from it.
            let slack = u16::from(self.limit) * LEVEL / SLACK;
            for change in changes {
                let tolerance = change
                    .noise
                    .saturating_add(slack)
                    .max(near.values[tolerances.place_in(near, change.place)] / 2);
                tolerances.values[change.place] = tolerance;
                self.least_tolerance = self.least_tolerance.min(tolerance);
            }
        }
    }

    /// The places of the blocks in which a decoded picture fails.
    ///
    /// `replaced` covers the frames that the picture stands in for, if the limit holds for those.
    pub fn faults(
        &self,
        original: &Blocks,
        replaced: Option<&Envelope>,
        decoded: &Blocks,
    ) -> BTreeSet<usize> {
        let others = replaced.into_iter().flat_map(|envelope| [&envelope.low, &envelope.high]);
        let mut faults = BTreeSet::new();
        for means in others.chain([&original.means]) {
            for (wanted, got) in means.0.iter().zip(&*decoded.means.0) {
                faults.extend(wanted.gaps(got, u16::from(self.limit) * LEVEL));
            }
        }
        for (grid, tolerances) in self.tolerances.iter().enumerate() {
            let [wanted, held, got] = [original, &self.held, decoded].map(|blocks| blocks.grids()[grid]);
            let fails = |&place: &usize| {
                let [error, staleness] =
                    [wanted, held].map(|it| it.values[place].abs_diff(got.values[place]));
                let excess = error.min(staleness).saturating_sub(tolerances.values[place]);
                excess > 0 && excess > wanted.slope(place) / EDGE
            };
            let failing = wanted.gaps(got, self.least_tolerance).filter(fails);
            faults.extend(failing.map(|place| wanted.place_in(&original.means.0[0], place)));
        }
        faults
    }
}
