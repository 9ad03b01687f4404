//! Telling what has changed between two pictures from what is only the camera's noise.
//!
//! The noise is measured on the two pictures themselves, so no setting names it and no state follows it.

use std::cell::OnceCell;

use crate::Mask;
use crate::blocks::{Blocks, CELL};
use crate::grid::{Grid, LEVEL};
use crate::rule::BLOCK_LIMIT;

/// Noise is measured apart for so many ranges of brightness, since it differs between dark and bright.
const SHADES: usize = 8;
/// About so many squares are looked at to measure it.
const SAMPLES: usize = 2048;
/// A shade with fewer takes the noise of the whole picture.
const FEW_SAMPLES: usize = 128;
/// What coding may add to a mean even at its finest, in levels. Noise never excuses that part of the limit.
pub(crate) const ROUNDING: u8 = 3;

/// A change stands out from so many standard deviations of the noise. Chance does that once in 10,000 large pictures.
const DEVIATIONS: u32 = 6;
/// An edge flickers as the camera trembles and its own codec rings, by up to one part in so many of its slope.
const EDGE: u16 = 16;

/// The least change that is motion. A codec's key frames change less.
const MOTION: u16 = 10 * LEVEL;

/// A place that stands out.
pub(crate) struct Change {
    pub place: usize,
    pub size: u16,
    /// The greatest change that would not have, on a flat area.
    pub noise: u16,
}

/// The same grid of two pictures.
pub(crate) struct Comparison<'a> {
    now: &'a Grid,
    then: &'a Grid,
    /// No smaller change stands out, however clean the camera is.
    floor: u16,
    /// Any greater change does, however noisy it is.
    ceiling: u16,
    /// For each shade, the greatest change that noise explains.
    noise: OnceCell<[u16; SHADES]>,
}

impl<'a> Comparison<'a> {
    pub fn new(now: &'a Grid, then: &'a Grid, limit: u8) -> Self {
        // Red and blue magnify a change of colour, so blocks have the higher floor.
        let share = if now.side == CELL { 0.2 } else { 0.25 };
        // Whoever raises the limit far past the usual one wants more than noise to be let go.
        let laxity = (f32::from(limit) / f32::from(BLOCK_LIMIT)).max(1.0);
        let floor = (share * laxity * f32::from(limit) * f32::from(LEVEL)) as u16;
        let ceiling = floor.max(u16::from(limit.saturating_sub(ROUNDING)) * LEVEL);
        Self { now, then, floor, ceiling, noise: OnceCell::new() }
    }

    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let least = std::iter::once_with(|| {
            let is_quiet = self.now.gaps(self.then, self.floor).next().is_none();
            (!is_quiet).then(|| self.noise().iter().copied().min().unwrap_or(self.floor))
        });
        let places = least.flatten().flat_map(|least| self.now.gaps(self.then, least));
        places.filter_map(|place| {
            let (now, then) = (self.now.values[place], self.then.values[place]);
            let (size, noise) = (now.abs_diff(then), self.noise()[shade(then)]);
            let flicker =
                || self.floor.saturating_add(self.then.slope(place).min(self.now.slope(place)) / EDGE);
            (size > noise && (size > self.ceiling || size > flicker())).then_some(Change {
                place,
                size,
                noise,
            })
        })
    }

    /// Whether it is the noise that decides, in most shades, and not the floor.
    pub fn is_noisy(&self) -> bool {
        self.noise().iter().filter(|noise| **noise > self.floor).count() > SHADES / 2
    }

    /// Noise is what neighbouring squares do not have in common. So a change of light is none, and nor is the
    /// inside of a plain object. The median leaves out whatever moves in less than half of the picture.
    fn noise(&self) -> &[u16; SHADES] {
        self.noise.get_or_init(|| {
            let mut samples: [Vec<u32>; SHADES] = Default::default();
            let change =
                |place: usize| i32::from(self.now.values[place]) - i32::from(self.then.values[place]);
            // Black bars, glare and masks have no noise.
            let is_blank = |place: usize| {
                let value = self.then.values[place];
                !(2 * LEVEL..=253 * LEVEL).contains(&value)
                    || (value == u16::from(Mask::GREY) * LEVEL && change(place) == 0)
            };
            // An odd stride does not keep to a few columns.
            let stride = (self.now.values.len() / SAMPLES) | 1;
            for place in (1..self.now.values.len()).step_by(stride).filter(|place| !is_blank(*place)) {
                samples[shade(self.then.values[place])].push(change(place).abs_diff(change(place - 1)));
            }
            let mut all = samples.concat();
            let overall = if all.len() < FEW_SAMPLES / 4 { 0 } else { median(&mut all) };
            samples.map(|mut own| {
                let median =
                    if own.len() < FEW_SAMPLES { overall } else { median(&mut own).min(2 * overall) };
                // The median of such a sample is 0.95 standard deviations of one square's change.
                (DEVIATIONS * median).clamp(self.floor.into(), self.ceiling.into()) as u16
            })
        })
    }
}

/// Whether anything in a picture stands out from the noise against another of the same size.
pub(crate) fn stands_out(now: &Blocks, then: &Blocks, limit: u8) -> bool {
    let mut grids = now.grids().into_iter().zip(then.grids());
    grids.any(|(now, then)| Comparison::new(now, then, limit).changes().next().is_some())
}

/// As [`stands_out`], but for a change of light that is the same everywhere outside the masks.
pub(crate) fn stands_out_in_any_light(now: &Blocks, then: &Blocks, limit: u8, masks: &[Mask]) -> bool {
    let is_different = |(now, then): (&Grid, &Grid)| {
        let differs = |then| Comparison::new(now, then, limit).changes().next().is_some();
        differs(then) && differs(&lit_like(then, now, masks))
    };
    now.grids().into_iter().zip(then.grids()).any(is_different)
}

/// Whether something has moved: more than one place stands out, by more than a trembling camera moves an edge.
pub(crate) fn has_moved(now: &Blocks, then: &Blocks, masks: &[Mask]) -> bool {
    now.grids().into_iter().zip(then.grids()).any(|(now, then)| {
        let then = lit_like(then, now, masks);
        let is_motion = |change: &Change| {
            let slope = now.slope(change.place).max(then.slope(change.place));
            change.size > change.noise.max(MOTION).saturating_add(slope / 2)
        };
        Comparison::new(now, &then, BLOCK_LIMIT).changes().filter(is_motion).nth(1).is_some()
    })
}

fn lit_like(grid: &Grid, other: &Grid, masks: &[Mask]) -> Grid {
    let is_masked = |place: usize| {
        let (left, top) = (place % grid.across * grid.side, place / grid.across * grid.side);
        masks.iter().any(|mask| mask.touches(left as u32, top as u32, grid.side as u32))
    };
    let change = |place: usize| i32::from(other.values[place]) - i32::from(grid.values[place]);
    let sample = (0..grid.values.len()).step_by((grid.values.len() / SAMPLES) | 1);
    let mut changes = Vec::from_iter(sample.filter(|place| !is_masked(*place)).map(change));
    let shift = if changes.is_empty() { 0 } else { median(&mut changes) };
    let lit = |place: usize| {
        // A square that is partly masked gets a part of the light.
        let shift = if is_masked(place) { change(place).clamp(shift.min(0), shift.max(0)) } else { shift };
        (i32::from(grid.values[place]) + shift).clamp(0, 255 * i32::from(LEVEL)) as u16
    };
    Grid { values: (0..grid.values.len()).map(lit).collect(), ..*grid }
}

fn shade(value: u16) -> usize {
    (usize::from(value) * SHADES) >> 16
}

fn median<T: Ord + Copy>(values: &mut [T]) -> T {
    *values.select_nth_unstable(values.len() / 2).1
}
