//! Spending the bound: of the levels that each value may take, the path that is cheapest to code and keeps its totals.
//!
//! It is a Viterbi search. Each step waits for the one before, so the values are cut into *lanes* that are searched side
//! by side, in vector instructions. Only the writer runs this, so none of it is part of the format.

use multiversion::multiversion;
use ripplestream_settings::Effort;

use super::Job;
use super::choices::Choices;
use super::costs::{Costs, Motion};
use super::lattice::Levels;
use super::paths::{LANES, Paths, Step, Trail};
use crate::rule::PIECE;

/// Fewer lanes are used than would leave each with fewer values than this.
const SHORTEST_LANE: usize = 256;
/// So many steps are prepared at a time, which keeps them in the processor's cache.
const STRETCH: usize = 4 * PIECE;
/// After so many steps the costs are good, and learning from every fourth stretch keeps them so.
const LEARNING: usize = 6 * STRETCH;
/// About how many values the costs remember.
const MEMORY: f32 = 16_000.0;

/// The level of each value. What is to be cheap is its distance from the level of the `guide`.
/// `most` is the number of levels that a value has at most.
pub(super) fn search(job: Job, levels: &Levels, guide: Option<&[i64]>, most: usize) -> Vec<i64> {
    let all = job.words.len();
    let length = all.div_ceil((all / SHORTEST_LANE).clamp(1, LANES)).max(1);
    let mut lanes = Lanes { job, levels, guide, length, lows: vec![0; all] };
    let taken = match most {
        ..=2 => lanes.search::<2>(),
        _ if most <= 4 || job.effort != Effort::High => lanes.search::<4>(),
        _ => lanes.search::<6>(),
    };
    let mut path = lanes.lows;
    for (start, taken) in (0..).step_by(STRETCH).zip(taken.chunks(STRETCH)) {
        for (lane, lows) in path.chunks_mut(length).enumerate().take(LANES) {
            let lows = lows.get_mut(start..).unwrap_or_default();
            lows.iter_mut().zip(taken).for_each(|(low, taken)| *low = low.wrapping_add(taken[lane].into()));
        }
    }
    for (level, expected) in path.iter_mut().zip(guide.unwrap_or_default()) {
        *level = level.wrapping_add(*expected);
    }
    path
}

/// A job, cut into lanes of this length.
struct Lanes<'a> {
    job: Job<'a>,
    levels: &'a Levels,
    guide: Option<&'a [i64]>,
    length: usize,
    /// The lowest level of each value that has been reached, less that of the guide.
    lows: Vec<i64>,
}

impl Lanes<'_> {
    /// For each step and lane, which of its `N` lowest levels the value takes.
    fn search<const N: usize>(&mut self) -> Vec<Trail> {
        let mut costs = Costs::new();
        if self.job.is_thorough() {
            // The first pass only learns the costs.
            self.pass::<N>(&mut costs);
        }
        self.pass::<N>(&mut costs)
    }

    fn pass<const N: usize>(&mut self, costs: &mut Costs) -> Vec<Trail> {
        let mut paths = Paths::<N>::new();
        let mut openings = self.openings().into_iter().peekable();
        let mut steps = vec![Step::default(); STRETCH.min(self.length)];
        let mut trails = vec![Trail::default(); self.length];
        let mut start = 0;
        while start < self.length {
            let end = self.length.min(start + (start / 2).clamp(16, STRETCH));
            let steps = &mut steps[..end - start];
            (0..self.used()).for_each(|lane| fill(self, lane, start, steps));
            let mut place = start;
            while place < end {
                while let Some((_, lane, room)) = openings.next_if(|opening| opening.0 == place) {
                    paths.set_room(lane, room);
                }
                let stop = openings.peek().map_or(end, |opening| opening.0.min(end));
                paths.advance(costs, &steps[place - start..stop - start], &mut trails[place..stop]);
                place = stop;
            }
            let is_due = start < LEARNING || (start / STRETCH).is_multiple_of(4) || self.job.is_thorough();
            if is_due && end < self.length {
                let mut taken = trails[start..end].to_vec();
                paths.trace(&mut taken);
                learn(costs, steps, &taken, self.used());
            }
            start = end;
        }
        paths.trace(&mut trails);
        trails
    }

    fn used(&self) -> usize {
        self.lows.len().div_ceil(self.length)
    }

    /// The step and the lane at which each part starts, and the room that it has there, in order of the steps.
    fn openings(&self) -> Vec<(usize, usize, [f32; 2])> {
        let Job { words, rule, .. } = self.job;
        let mut openings = Vec::new();
        for (part, balance) in self.job.balanced_parts().filter(|(part, _)| !part.is_empty()) {
            let bound = rule.bound.at(rule.domain.number(words[part.start]));
            let room = balance.room.map(|room| (room / bound) as f32);
            openings.push((part.start % self.length, part.start / self.length, room));
        }
        openings.sort_by_key(|opening| opening.0);
        openings
    }
}

/// Gives one lane of some steps its values from `start` on. Past their end it may take any level, as a value does that
/// is no measurement.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn fill(lanes: &mut Lanes, lane: usize, start: usize, steps: &mut [Step]) {
    let (all, mut choices) = (lanes.lows.len(), Choices::default());
    for (first, steps) in (lane * lanes.length + start..).step_by(PIECE).zip(steps.chunks_mut(PIECE)) {
        let places = first.min(all)..(first + steps.len()).min(all);
        if !places.is_empty() {
            choices.set(lanes.levels, lanes.job.rule, &lanes.job.words[places.clone()]);
        }
        (places.len()..steps.len()).for_each(|place| choices.set_none(place));
        for (low, expected) in
            choices.lows.iter_mut().zip(lanes.guide.map_or(&[][..], |it| &it[places.clone()]))
        {
            *low = low.wrapping_sub(*expected);
        }
        let mut lasts = [0; PIECE + 1];
        lasts[0] = match first % lanes.length {
            0 if choices.counts[0] > 0 => choices.lows[0],
            0 => 0,
            _ => lanes.lows[places.start - 1],
        };
        lasts[1..].copy_from_slice(&choices.lows);
        if choices.counts.iter().fold(false, |any, &count| any | (count == 0)) {
            for place in 0..PIECE {
                if choices.counts[place] == 0 {
                    (lasts[place + 1], choices.counts[place]) = (lasts[place], i32::MAX);
                }
            }
        }
        let codes: [i32; PIECE] =
            std::array::from_fn(|place| Step::code(lasts[place], lasts[place + 1], choices.counts[place]));
        for (place, step) in steps.iter_mut().enumerate().take(PIECE) {
            let lane = lane % LANES;
            (step.codes[lane], step.errors[lane]) = (codes[place], choices.errors[place]);
            (step.gaps[lane], step.shares[lane]) = (choices.gaps[place], choices.shares[place]);
        }
        lanes.lows[places.clone()].copy_from_slice(&lasts[1..=places.len()]);
    }
}

/// Counts the jumps of the paths that take these levels, in so many lanes.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn learn(costs: &mut Costs, steps: &[Step], taken: &[Trail], lanes: usize) {
    let mut motions = [Motion::AT_REST; LANES];
    for (step, taken) in steps[1..].iter().zip(taken.windows(2)) {
        let mut places = [[0; LANES]; 2];
        for (lane, motion) in motions.iter_mut().enumerate() {
            let (jump, level, _) = step.decode(lane);
            let (from, to) = (taken[0][lane] as i32, taken[1][lane] as i32);
            [places[0][lane], places[1][lane]] =
                motion.places(level + from, (jump + to - from).clamp(-15, 16));
            *motion = motion.after(jump + to - from);
        }
        places.iter().for_each(|places| costs.count(&places[..lanes]));
    }
    costs.price(1.0 / (1.0 + (steps.len() * lanes) as f32 / MEMORY));
}
