//! The inner loop of the [trellis](super::trellis). Each loop over the lanes is one that the compiler turns into vector code.

use std::hint::{black_box, select_unpredictable};

use multiversion::multiversion;

use super::costs::{Costs, Motion, PER_BIT};
use crate::balance::BOUNDS;

pub(super) const LANES: usize = 16;
/// The room that a path has with no debts, in bounds. It is a little less than a `Balance` allows.
const FULL: f32 = BOUNDS as f32 - 0.2;
/// The total of a level that a value may not take.
const BARRED: f32 = 1e9;

/// What it costs to overrun the room by a bound, since the value will have to be mended.
const OVERRUN: f32 = 40.0 * PER_BIT;

/// One value of each lane.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Step {
    pub codes: [i32; LANES],
    /// As in its [`Choices`](super::choices::Choices).
    pub errors: [f32; LANES],
    pub gaps: [f32; LANES],
    pub shares: [f32; LANES],
}

impl Step {
    /// Packs the lowest level of the value before, that of this one, and the number of this one's levels.
    #[inline(always)]
    pub fn code(last_low: i64, low: i64, count: i32) -> i32 {
        let jump = (low.wrapping_sub(last_low) as i32).clamp(-100, 100);
        jump << 16 | (last_low as i32 & 0xFF) << 8 | count.min(0xFF)
    }

    /// The jump between the lowest levels, the low bits of the level that it is from, and the number of levels.
    #[inline(always)]
    pub fn decode(&self, lane: usize) -> (i32, i32, i32) {
        let code = self.codes[lane];
        (code >> 16, code >> 8 & 0xFF, code & 0xFF)
    }
}

/// For each lane, three bits for each level that name the level before it. Once it is traced, the level that is taken.
pub(super) type Trail = [u32; LANES];

/// The cheapest path to each of the `N` lowest levels of each lane's latest value.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Paths<const N: usize> {
    totals: [[f32; LANES]; N],
    motions: [[Motion; LANES]; N],
    /// How far its errors may still add up, upward and downward, in bounds.
    ups: [[f32; LANES]; N],
    downs: [[f32; LANES]; N],
}

impl<const N: usize> Paths<N> {
    /// A lane does not know what room the one before it leaves, and takes that to be half.
    pub fn new() -> Self {
        let half = [[FULL / 2.0; LANES]; N];
        Self { totals: [[0.0; LANES]; N], motions: [[Motion::AT_REST; LANES]; N], ups: half, downs: half }
    }

    pub fn set_room(&mut self, lane: usize, [up, down]: [f32; 2]) {
        for level in 0..N {
            (self.ups[level][lane], self.downs[level][lane]) = (up.min(FULL), down.min(FULL));
        }
    }

    /// Extends the paths by some steps, whose trails must be zeros.
    pub fn advance(&mut self, costs: &Costs, steps: &[Step], trails: &mut [Trail]) {
        advance(self, costs, steps, trails);
        // Small totals keep their precision.
        for lane in 0..LANES {
            let least = self.totals.iter().map(|totals| totals[lane]).fold(f32::MAX, lesser);
            self.totals.iter_mut().for_each(|totals| totals[lane] -= least);
        }
    }

    /// Replaces each of the latest trails with the levels that the cheapest paths take.
    pub fn trace(&self, trails: &mut [Trail]) {
        let cheapest = |lane: usize| {
            let total = |level: usize| {
                self.totals[level][lane] + strain(self.ups[level][lane], self.downs[level][lane]).0
            };
            (0..N).min_by(|&a, &b| total(a).total_cmp(&total(b))).unwrap_or(0) as u32
        };
        trace(std::array::from_fn(cheapest), trails);
    }
}

/// About what a path's debts will cost later, and how much more for each bound of further error. It leans toward having as
/// much room in both directions, and rises steeply where either runs out.
#[inline(always)]
fn strain(up: f32, down: f32) -> (f32, f32) {
    const SCARCE: f32 = 6.0;
    let (lean, steep) = (0.005 * PER_BIT, 0.8 * PER_BIT);
    let (lacks_up, lacks_down) = (positive(SCARCE - up), positive(SCARCE - down));
    let cost = lean * (down - up) * (down - up) + steep * (lacks_up * lacks_up + lacks_down * lacks_down);
    (cost, 4.0 * lean * (down - up) + 2.0 * steep * (lacks_up - lacks_down))
}

#[inline(always)]
fn lesser(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

#[inline(always)]
fn positive(value: f32) -> f32 {
    if value > 0.0 { value } else { 0.0 }
}

#[multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+bmi1+bmi2",
    "x86_64+avx2+bmi1+bmi2+lzcnt"
))]
fn advance<const N: usize>(paths: &mut Paths<N>, costs: &Costs, steps: &[Step], trails: &mut [Trail]) {
    for (step, trail) in steps.iter().zip(trails) {
        let before = *paths;
        let (mut places, mut scores, mut slopes) =
            ([[[0; LANES]; 2]; N], [[0.0; LANES]; N], [[0.0; LANES]; N]);
        for from in 0..N {
            for lane in 0..LANES {
                let (jump, level, _) = step.decode(lane);
                let jump = jump.clamp(N as i32 - 16, 17 - N as i32) - from as i32;
                [places[from][0][lane], places[from][1][lane]] =
                    before.motions[from][lane].places(level + from as i32, jump);
                let (strain, slope) = strain(before.ups[from][lane], before.downs[from][lane]);
                (scores[from][lane], slopes[from][lane]) = (before.totals[from][lane] + strain, slope);
            }
        }
        // The costs from each level to the four lowest, and to the others. The black boxes keep the loops apart.
        let mut rows = [[[0u32; LANES]; 2]; N];
        for (rows, places) in rows.iter_mut().zip(black_box(&places)) {
            for lane in 0..LANES {
                let eight = costs.eight([places[0][lane], places[1][lane]]);
                rows[0][lane] = eight as u32;
                if N > 4 {
                    rows[1][lane] = (eight >> 32) as u32;
                }
            }
        }
        let rows = black_box(&rows);
        for to in 0..N {
            for lane in 0..LANES {
                let (jump, _, count) = step.decode(lane);
                let error = step.errors[lane] + to as f32 * step.gaps[lane];
                let (mut least, mut best) = (f32::MAX, 0);
                let (mut total, mut up, mut down, mut motion) = (0.0, 0.0, 0.0, Motion::AT_REST);
                for from in 0..N {
                    let cost = (rows[from][to / 4][lane] >> (8 * (to % 4)) & 0xFF) as i32 as f32;
                    let score = scores[from][lane] + cost + slopes[from][lane] * error;
                    let is_best = from == 0 || score < least;
                    least = select_unpredictable(is_best, score, least);
                    best = select_unpredictable(is_best, from as i32, best);
                    total = select_unpredictable(is_best, before.totals[from][lane] + cost, total);
                    up = select_unpredictable(is_best, before.ups[from][lane], up);
                    down = select_unpredictable(is_best, before.downs[from][lane], down);
                    motion = select_unpredictable(is_best, before.motions[from][lane], motion);
                }
                let (up, down) = (up + step.shares[lane] - error, down + step.shares[lane] + error);
                let overrun = OVERRUN * positive(-lesser(up, down));
                paths.totals[to][lane] = if (to as i32) < count { total + overrun } else { BARRED };
                paths.ups[to][lane] = lesser(positive(up), FULL);
                paths.downs[to][lane] = lesser(positive(down), FULL);
                paths.motions[to][lane] = motion.after(jump + to as i32 - best);
                trail[lane] |= (best as u32) << (3 * to);
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn trace(mut taken: [u32; LANES], trails: &mut [Trail]) {
    for trail in trails.iter_mut().rev() {
        let before = std::array::from_fn(|lane| trail[lane] >> (3 * taken[lane] % 32) & 7);
        *trail = std::mem::replace(&mut taken, before);
    }
}
