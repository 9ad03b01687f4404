//! Spending the bound: of the levels that each value may take, the path that is cheapest to code.
//!
//! A Viterbi search looks ahead through a stretch of values, under costs learned from the paths chosen so
//! far. Paths that reuse a few jumps and resting levels make those cheaper still. Only the writer runs
//! this, so none of it is part of the format.

use wide::{f32x4, u32x4};

use super::lattice::Choice;

/// The most levels that are weighed for one value.
const LANES: usize = 4;
/// Jumps of −15 to 16 are told apart.
const JUMPS: usize = 32;
/// A row of costs repeats its ends, so that any four neighbouring jumps can be loaded at once.
const ROW: usize = JUMPS + 2 * (LANES - 1);
/// Rows by the last jump and the time since, then rows by the level and the way it was reached.
const MOTION_ROWS: usize = 17 * 4;
const ROWS: usize = MOTION_ROWS + 64 * 3;
/// The values past a stretch that are looked at before it is settled.
const LOOKAHEAD: usize = 16;

/// The last jump, from −8 to 8, and the number of values held since, up to 3.
#[derive(Clone, Copy)]
struct Motion(u8);

impl Motion {
    const AT_REST: Self = Self(8 * 4 + 3);

    #[inline(always)]
    fn after(self, jump: i64) -> Self {
        let held = self.0 + u8::from(self.0 % 4 < 3);
        Self(std::hint::select_unpredictable(jump == 0, held, (jump.clamp(-8, 8) + 8) as u8 * 4))
    }

    #[inline(always)]
    fn rows(self, level: i64) -> [usize; 2] {
        let way = usize::from(self.0.is_multiple_of(4)) << usize::from(self.0 > 8 * 4);
        [self.0.into(), MOTION_ROWS + level as usize % 64 * 3 + way]
    }
}

pub(super) struct Trellis {
    counts: Vec<[f32; JUMPS]>,
    costs: Vec<[f32; ROW]>,
    /// The number of values learned from, and how many of those `costs` reflects.
    learned: usize,
    priced: Option<usize>,
    /// For each value of the stretch and each lane, two bits that name the lane before it.
    trail: Vec<u8>,
}

impl Trellis {
    pub fn new() -> Self {
        Self {
            counts: vec![[0.0; JUMPS]; ROWS],
            costs: vec![[0.0; ROW]; ROWS],
            learned: 0,
            priced: None,
            trail: Vec::new(),
        }
    }

    /// Learns from a path that was chosen earlier.
    pub fn learn(&mut self, path: &[i64]) {
        if let Some((&first, rest)) = path.split_first() {
            self.count((first, Motion::AT_REST), rest);
        }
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
            let (settled, from) = (stretch.min(choices.len()), path.len());
            self.search(&choices[..choices.len().min(settled + LOOKAHEAD)], state, path);
            path.truncate(from + settled);
            state = self.count(state, &path[from..]);
            choices = &choices[settled..];
        }
    }

    fn search(&mut self, choices: &[Choice], (start, motion): (i64, Motion), path: &mut Vec<i64>) {
        const STAY: u8 = 0b11_10_01_00;
        const BARRED: f32 = 1e9;
        const BARS: [[f32; LANES]; LANES] = [
            [0.0, BARRED, BARRED, BARRED],
            [0.0, 0.0, BARRED, BARRED],
            [0.0, 0.0, 0.0, BARRED],
            [0.0; LANES],
        ];
        let lanes = choices.iter().map(|choice| choice.count()).max().unwrap_or(1).min(LANES);
        let (mut low, mut totals, mut motions) = (start, BARS[0], [motion; LANES]);
        self.trail.clear();
        while let Some(&choice) = choices.get(self.trail.len()) {
            let mut best = f32x4::splat(f32::MAX);
            for lane in 0..lanes {
                let level = low.wrapping_add(lane as i64);
                let column = (choice.low.wrapping_sub(level).clamp(-18, 16) + 18) as usize;
                let [a, b] = motions[lane].rows(level).map(|row| load(&self.costs[row], column));
                // The lane rides in the two lowest bits, so that the minimum also says where it came from.
                let total = (a + b + f32x4::splat(totals[lane])).to_bits();
                best = best.fast_min(f32x4::from_bits(total & u32x4::splat(!3) | u32x4::splat(lane as u32)));
            }
            let from = best.to_bits().to_array().map(|bits| bits as usize % LANES);
            let (before, shift) = (motions, choice.low.wrapping_sub(low));
            for lane in 0..lanes {
                motions[lane] = before[from[lane]].after(shift.wrapping_add(lane as i64 - from[lane] as i64));
            }
            totals = (best + f32x4::from_array(BARS[choice.count().min(LANES) - 1])).to_array();
            low = choice.low;
            self.trail.push((from[0] | from[1] << 2 | from[2] << 4 | from[3] << 6) as u8);

            // In a flat stretch no path has a reason to move, so all of it is one step.
            let done = self.trail.len();
            if done.is_multiple_of(8) && choices[done - 4..done].iter().all(|other| *other == choice) {
                let flat =
                    choices[done..].iter().take_while(|other| **other == choice).count().saturating_sub(1);
                for lane in 0..lanes {
                    let rows = motions[lane].after(0).rows(low.wrapping_add(lane as i64));
                    totals[lane] += flat as f32 * (self.costs[rows[0]][18] + self.costs[rows[1]][18]);
                    motions[lane] = (0..flat.min(3)).fold(motions[lane], |motion, _| motion.after(0));
                }
                self.trail.resize(done + flat, STAY);
            }
        }
        let mut lane = (0..lanes).min_by(|&a, &b| totals[a].total_cmp(&totals[b])).unwrap_or(0);
        let from = path.len();
        path.resize(from + choices.len(), 0);
        for ((level, choice), trail) in path[from..].iter_mut().zip(choices).zip(&self.trail).rev() {
            *level = choice.low.wrapping_add(lane as i64);
            lane = usize::from(trail >> (2 * lane)) % LANES;
        }
    }

    /// Counts the jumps of a path, and returns where it ends.
    fn count(&mut self, (mut last, mut motion): (i64, Motion), path: &[i64]) -> (i64, Motion) {
        self.learned += path.len();
        let mut rest = path;
        while let Some(&level) = rest.first() {
            let is_resting = motion.0 % 4 == 3 && level == last;
            let times = if is_resting { rest.iter().take_while(|&&next| next == last).count() } else { 1 };
            let jump = level.wrapping_sub(last);
            for row in motion.rows(last) {
                self.counts[row][(jump.clamp(-15, 16) + 15) as usize] += times as f32;
            }
            (last, motion, rest) = (level, motion.after(jump), &rest[times..]);
        }
        (last, motion)
    }

    /// Turns the counts into costs in bits, and lets old counts fade.
    fn price(&mut self) {
        /// How many values of its own a row needs before they outweigh what all rows have seen.
        const PRIOR: f32 = 24.0;
        let mut prior: [f32; JUMPS] = std::array::from_fn(|jump| 1.0 / (1.0 + (jump as f32 - 15.0).abs()));
        prior[15] = 5.0;
        for counts in &self.counts[..MOTION_ROWS] {
            prior.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
        let scale = PRIOR / prior.iter().sum::<f32>();
        let price = |counts: &[f32; JUMPS], total: f32| -> [f32; ROW] {
            let bits: [f32; JUMPS] =
                std::array::from_fn(|jump| log2((total + PRIOR) / (counts[jump] + scale * prior[jump])));
            std::array::from_fn(|column| bits[column.saturating_sub(LANES - 1).min(JUMPS - 1)])
        };
        let unseen = price(&[0.0; JUMPS], 0.0);
        let fade = 1.0 / (1.0 + (self.learned - self.priced.unwrap_or(self.learned)) as f32 / 12_000.0);
        for (counts, costs) in self.counts.iter_mut().zip(&mut self.costs) {
            let total =
                counts.as_chunks().0.iter().map(|&four| f32x4::from_array(four)).sum::<f32x4>().reduce_add();
            *costs = if total > 0.1 { price(counts, total) } else { unseen };
            *counts = if total > 0.1 { counts.map(|count| count * fade + 1e-9) } else { [0.0; JUMPS] };
        }
        self.priced = Some(self.learned);
    }
}

#[inline(always)]
fn load(row: &[f32; ROW], column: usize) -> f32x4 {
    f32x4::from_array(std::array::from_fn(|lane| row[column + lane]))
}

/// Within 0.01 for an argument of 1 or more, and never negative.
#[inline(always)]
fn log2(value: f32) -> f32 {
    let bits = value.max(1.0).to_bits();
    let fraction = f32::from_bits(bits & 0x007F_FFFF | 0x3F80_0000) - 1.0;
    ((bits >> 23) as i32 - 127) as f32 + fraction * (1.3466 - 0.3466 * fraction)
}
