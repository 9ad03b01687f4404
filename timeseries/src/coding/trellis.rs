//! Spending the bound: of the levels that each value may take, the path that is cheapest to code.
//!
//! A Viterbi search looks ahead through a stretch of values, under costs learned from the paths chosen so
//! far. Paths that reuse a few jumps and resting levels make those cheaper still. Only the writer runs
//! this, so none of it is part of the format.

use std::hint::select_unpredictable;

use multiversion::multiversion;
use wide::{f32x4, u32x4};

use super::lattice::Choice;

/// The most levels that are weighed for one value.
const LANES: usize = 4;
/// A row has a column for each jump from −15 to 16. Greater jumps count as those.
const JUMPS: usize = 32;
const HOLD: usize = 15;
/// Rows by the last jump and the time since, then rows by the level and the way it was reached.
const MOTION_ROWS: usize = 17 * 4;
const ROWS: usize = MOTION_ROWS + 64 * 3 + 1;
/// The choices past a stretch that are looked at before it is settled.
const LOOKAHEAD: usize = 16;

type Rows = [[f32; JUMPS]; ROWS];

/// The low byte is the last jump, from −8 to 8, and the number of values held since, up to 3. The high byte
/// is 0 after a hold, 1 after a fall and 2 after a rise.
#[derive(Clone, Copy)]
struct Motion(u16);

/// The motion after the jump of each column.
const JUMPED: [u16; JUMPS] = {
    let (mut motions, mut column) = ([0; JUMPS], 0);
    while column < JUMPS {
        let jump = if column > HOLD + 8 { 16 } else { column.saturating_sub(HOLD - 8) };
        motions[column] = 4 * jump as u16 + if column < HOLD { 0x100 } else { 0x200 };
        column += 1;
    }
    motions
};

impl Motion {
    const AT_REST: Self = Self(8 * 4 + 3);

    #[inline(always)]
    fn held(self) -> Self {
        Self((self.0 & 0xFF) + u16::from(self.0 % 4 < 3))
    }

    /// This motion if the jump is a hold, and otherwise that of the jump.
    #[inline(always)]
    fn or_jump(self, column: usize) -> Self {
        Self(select_unpredictable(column == HOLD, self.0, JUMPED[column % JUMPS]))
    }

    /// After three holds or more.
    fn rested(self) -> Self {
        Self(self.0 & 0xFF | 3)
    }

    #[inline(always)]
    fn rows(self, level: i64) -> [usize; 2] {
        [usize::from(self.0 & 0xFF), MOTION_ROWS + level as usize % 64 * 3 + usize::from(self.0 >> 8) % 4]
    }
}

pub(super) struct Trellis {
    counts: Box<Rows>,
    costs: Box<Rows>,
    /// The number of choices learned from, and how many of those `costs` reflects.
    learned: usize,
    priced: Option<usize>,
}

impl Trellis {
    pub fn new() -> Self {
        Self { counts: Box::new([[0.0; _]; _]), costs: Box::new([[0.0; _]; _]), learned: 0, priced: None }
    }

    /// Appends the levels for one stream's values, which follow the level `start` if that is known.
    pub fn choose(&mut self, mut choices: &[Choice], start: Option<i64>, path: &mut Vec<i64>) {
        let Some(first) = choices.first() else { return };
        let mut state = (start.unwrap_or(first.low), Motion::AT_REST);
        while !choices.is_empty() {
            let stretch = (self.learned / 3).clamp(192, 4096);
            if self.priced.is_none_or(|priced| self.learned - priced >= stretch / 2) {
                self.price();
            }
            let ahead = &choices[..choices.len().min(stretch + LOOKAHEAD)];
            let lanes = match ahead.iter().map(|choice| choice.count).max() {
                Some(..=2) => search::<2>(&self.costs, ahead, state),
                Some(3) => search::<3>(&self.costs, ahead, state),
                _ => search::<LANES>(&self.costs, ahead, state),
            };
            let settled = choices.split_off(..stretch.min(choices.len())).unwrap_or_default();
            // Once the costs are good, a third of each stretch is enough to keep them so.
            let skipped = if self.learned < 16_384 { 0 } else { 2 * settled.len() / 3 };
            if let Some(last) = skipped.checked_sub(1) {
                state = (settled[last].low.wrapping_add(lanes[last].into()), Motion::AT_REST);
            }
            state = self.count(state, &settled[skipped..], &lanes[skipped..]);
            settled
                .iter()
                .zip(lanes)
                .for_each(|(choice, lane)| choice.take(choice.low.wrapping_add(lane.into()), path));
        }
    }

    /// Counts the jumps of the path that takes these lanes, and returns where it ends.
    fn count(
        &mut self,
        (mut last, mut motion): (i64, Motion),
        choices: &[Choice],
        lanes: &[u8],
    ) -> (i64, Motion) {
        self.learned += choices.len();
        for (choice, &lane) in choices.iter().zip(lanes) {
            let level = choice.low.wrapping_add(lane.into());
            let column = (level.wrapping_sub(last).clamp(-15, 16) + 15) as usize;
            motion.rows(last).into_iter().for_each(|row| self.counts[row][column] += 1.0);
            (last, motion) = (level, motion.held().or_jump(column));
            if choice.values > 1 {
                motion = motion.rested();
                motion
                    .rows(last)
                    .into_iter()
                    .for_each(|row| self.counts[row][HOLD] += (choice.values - 1) as f32);
            }
        }
        (last, motion)
    }

    /// Turns the counts into costs in bits, and lets old counts fade.
    fn price(&mut self) {
        let fade = 1.0 / (1.0 + (self.learned - self.priced.unwrap_or(self.learned)) as f32 / 12_000.0);
        price(&mut self.counts, &mut self.costs, fade);
        self.priced = Some(self.learned);
    }
}

/// The lane that the cheapest path takes in each choice, of the first `N`.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn search<const N: usize>(costs: &Rows, choices: &[Choice], start: (i64, Motion)) -> Vec<u8> {
    const BARRED: f32 = 1e9;
    const BARS: [[f32; LANES]; LANES] =
        [[0.0, BARRED, BARRED, BARRED], [0.0, 0.0, BARRED, BARRED], [0.0, 0.0, 0.0, BARRED], [0.0; LANES]];
    let (mut low, mut totals, mut motions) = (start.0, BARS[0], [start.1; LANES]);
    // For each choice, a byte for each lane that names the lane before it.
    let mut trail = vec![0u32; choices.len()];
    for (choice, trail) in choices.iter().zip(&mut trail) {
        // The column of the jump from lane 0 to lane 0.
        let column = (choice.low.wrapping_sub(low).clamp(-12, 13) + 15) as usize;
        let mut best = f32x4::splat(f32::MAX);
        for lane in 0..N {
            let [a, b] = motions[lane].rows(low.wrapping_add(lane as i64));
            // The lane rides in the two lowest bits, so that the minimum also says where it came from.
            let total = (load(&costs[a], column - lane)
                + load(&costs[b], column - lane)
                + f32x4::splat(totals[lane]))
            .to_bits();
            best = best.fast_min(f32x4::from_bits(total & u32x4::splat(!3) | u32x4::splat(lane as u32)));
        }
        // Each step waits for the one before, so nothing here goes through memory.
        let held = (0..N).fold(0, |all, lane| all | u64::from(motions[lane].held().0) << (16 * lane));
        let lanes = best.to_bits().to_array();
        for lane in 0..N {
            let from = lanes[lane] % LANES as u32;
            motions[lane] = Motion((held >> (16 * from)) as u16).or_jump(column + lane - from as usize);
            *trail |= from << (8 * lane);
        }
        (low, totals) = (
            choice.low,
            (best + f32x4::from_array(BARS[(choice.count as usize).clamp(1, N) - 1])).to_array(),
        );
        if choice.values > 1 {
            for lane in 0..N {
                motions[lane] = motions[lane].rested();
                let [a, b] = motions[lane].rows(low.wrapping_add(lane as i64));
                totals[lane] += (choice.values - 1) as f32 * (costs[a][HOLD] + costs[b][HOLD]);
            }
        }
    }
    let mut lane = (0..N).min_by(|&a, &b| totals[a].total_cmp(&totals[b])).unwrap_or(0) as u8;
    let mut lanes = vec![0; choices.len()];
    for (taken, from) in lanes.iter_mut().zip(trail).rev() {
        (*taken, lane) = (lane, (from >> (8 * (lane % 4))) as u8);
    }
    lanes
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn price(counts: &mut Rows, costs: &mut Rows, fade: f32) {
    /// How many values of its own a row needs before they outweigh what all rows have seen.
    const PRIOR: f32 = 24.0;
    let mut prior: [f32; JUMPS] = std::array::from_fn(|jump| 1.0 / (1.0 + jump.abs_diff(HOLD) as f32));
    prior[HOLD] = 5.0;
    for counts in &counts[..MOTION_ROWS] {
        prior.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
    }
    let scale = PRIOR / prior.iter().sum::<f32>();
    let unseen = prior.map(|weight| log2(PRIOR / (scale * weight)));
    for (counts, costs) in counts.iter_mut().zip(costs) {
        let total =
            counts.as_chunks().0.iter().map(|&four| f32x4::from_array(four)).sum::<f32x4>().reduce_add();
        if total < 0.1 {
            (*counts, *costs) = ([0.0; JUMPS], unseen);
            continue;
        }
        for jump in 0..JUMPS {
            costs[jump] = log2((total + PRIOR) / (counts[jump] + scale * prior[jump]));
            // The last term keeps a count from becoming subnormal, which is slow.
            counts[jump] = counts[jump] * fade + 1e-9;
        }
    }
}

#[inline(always)]
fn load(row: &[f32; JUMPS], column: usize) -> f32x4 {
    f32x4::from_array([row[column], row[column + 1], row[column + 2], row[column + 3]])
}

/// Within 0.01 for an argument of 1 or more, and never negative.
#[inline(always)]
fn log2(value: f32) -> f32 {
    let bits = value.max(1.0).to_bits();
    let fraction = f32::from_bits(bits & 0x007F_FFFF | 0x3F80_0000) - 1.0;
    ((bits >> 23) as i32 - 127) as f32 + fraction * (1.3466 - 0.3466 * fraction)
}
