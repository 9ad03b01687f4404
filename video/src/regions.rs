//! Where a picture needs bits.
//!
//! A region is a square of 16 pixels. One that has not changed gets a coarse quantiser, so that the encoder reuses
//! what it has and does not code the noise again.

use std::sync::Arc;

use crate::av::Offsets;
use crate::blocks::Blocks;
use crate::demand::Demand;
use crate::grid::Grid;
use crate::noise::{Change, Comparison};
use crate::{Background, Object};

const REGION: usize = 16;

// What is added to a region's quantiser, of which six steps double it.
const MOVING_IN_FRONT: i8 = 0;
const STILL_IN_FRONT: i8 = 1;
const CHANGED_BACKGROUND: i8 = 4;
const STILL_BACKGROUND: i8 = 8;
const FAILED: i8 = -4;
/// This is added where an object has been detected.
const OBJECT: i8 = -2;
/// Noise hides detail from a coarse quantiser, so this is added for what moves before a noisy camera.
const NOISY: i8 = -1;
/// A picture that is shown for longer is worth more: a step for each doubling, and at most so many.
const LASTING: u32 = 3;

/// Follows the pictures that one encoder is given.
pub(crate) struct Regions {
    demand: Demand,
    /// How far each region or a neighbour changed in the picture before. There is none before the first.
    previous: Option<Grid>,
    /// The regions in which an earlier picture has needed a correction, since the last one.
    failed: Vec<usize>,
}

impl Regions {
    /// For pictures whose key frame is this one, or was a `stored` one.
    pub fn new(first: &Blocks, stored: Option<&Blocks>, limit: u8) -> Self {
        let previous = stored.map(|key| key.cells.coarser(REGION));
        Self { demand: Demand::new(stored.unwrap_or(first), limit), previous, failed: Vec::new() }
    }

    /// What the encoder is told about the next picture, and what is then demanded of the result.
    pub fn next(
        &mut self,
        picture: &Blocks,
        objects: &[&Object],
        background: &mut Background,
    ) -> (Offsets, Demand) {
        let found = Changes::between(picture, &self.demand.held, self.demand.limit);
        let near = found.regions.spread();
        self.demand.add(&found.places, &near);
        hold(&mut self.demand.held, picture, &found.regions);

        let in_front = background.next(&picture.cells, REGION);
        let mut steps = vec![0; near.values.len()];
        // A region gets its bits for one more picture, in which the encoder settles what it has left behind.
        for (region, before) in self.previous.iter().flat_map(|previous| previous.values.iter().enumerate()) {
            steps[region] = match (near.values[region].max(*before), in_front.values[region]) {
                (1.., 1..) => MOVING_IN_FRONT + if found.is_noisy { NOISY } else { 0 },
                (0, 1..) => STILL_IN_FRONT,
                (1.., 0) => CHANGED_BACKGROUND,
                (0, 0) => STILL_BACKGROUND,
            };
        }
        covered(objects, &near).into_iter().for_each(|region| steps[region] += OBJECT);
        self.failed.drain(..).for_each(|region| steps[region] = FAILED);
        let offsets = Offsets { side: REGION, across: near.across, steps };
        self.previous = Some(near);
        (offsets, self.demand.clone())
    }

    /// Has the next picture coded finely at a block that has failed, so that a still one needs no more corrections.
    pub fn refine(&mut self, block: usize) {
        let blocks = &self.demand.held.means.0[0];
        self.failed.extend(self.previous.as_ref().map(|regions| blocks.place_in(regions, block)));
    }
}

/// Makes a picture finer that stands for so many frames, wherever it is coded at all.
pub(crate) fn prolong(offsets: &mut Offsets, frames: u32) {
    let finer = frames.ilog2().min(LASTING) as i8;
    offsets.steps.iter_mut().filter(|step| **step < STILL_BACKGROUND).for_each(|step| *step -= finer);
}

/// Makes a picture's coarse regions finer by so many steps. None passes the CRF's own quantiser until all have it.
pub(crate) fn tighten(offsets: &mut Offsets, steps: i8) {
    let floor = (STILL_BACKGROUND - steps).min(0);
    offsets.steps.iter_mut().for_each(|step| *step = (*step - steps).max(floor.min(*step)));
}

/// What stands out between two pictures.
pub(crate) struct Changes {
    /// In each of a picture's [grids](Blocks::grids).
    places: [Vec<Change>; 4],
    /// For each region, the greatest of those in it, or 0.
    pub regions: Grid,
    is_noisy: bool,
}

impl Changes {
    pub fn between(now: &Blocks, then: &Blocks, limit: u8) -> Self {
        let grids = now.grids();
        let comparisons: [_; 4] =
            std::array::from_fn(|grid| Comparison::new(grids[grid], then.grids()[grid], limit));
        let places = comparisons.each_ref().map(|comparison| Vec::from_iter(comparison.changes()));
        let mut regions = now.cells.coarser(REGION);
        for (grid, changes) in grids.iter().zip(&places) {
            for change in changes {
                let region = grid.place_in(&regions, change.place);
                regions.values[region] = change.size.max(regions.values[region]);
            }
        }
        Self { places, regions, is_noisy: comparisons[0].is_noisy() }
    }
}

/// Copies the regions that have changed. The others stay, so that slow changes add up.
fn hold(held: &mut Blocks, picture: &Blocks, changes: &Grid) {
    let grids = [Arc::make_mut(&mut held.cells)].into_iter().chain(Arc::make_mut(&mut held.means.0));
    for (held, now) in grids.zip(picture.grids()) {
        let scale = REGION / now.side;
        for (y, row) in now.rows().enumerate() {
            let changes = &changes.values[y / scale * changes.across..];
            let pieces = held.row_mut(y).chunks_mut(scale).zip(row.chunks(scale)).zip(changes);
            pieces.filter(|(_, change)| **change > 0).for_each(|((held, now), _)| held.copy_from_slice(now));
        }
    }
}

/// The regions that any object's box touches.
fn covered(objects: &[&Object], regions: &Grid) -> Vec<usize> {
    let span = |from: f32, to: f32, length: usize| {
        (from * length as f32) as usize..length.min((to * length as f32).ceil() as usize)
    };
    let mut covered = Vec::new();
    for [left, top, right, bottom] in objects.iter().filter_map(|object| object.bounds) {
        for y in span(top, bottom, regions.rows().len()) {
            covered.extend(span(left, right, regions.across).map(|x| y * regions.across + x));
        }
    }
    covered.sort_unstable();
    covered.dedup();
    covered
}
