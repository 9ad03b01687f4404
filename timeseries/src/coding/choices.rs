//! The levels that each value may take on a lattice that is finer than the bound needs.

use multiversion::multiversion;

use super::lattice::{Lattice, Levels, floor, whole};
use crate::balance::SHARE;
use crate::rule::{PIECE, Rule};

/// For each value of a piece: so many levels, from the lowest up, may stand for it. They are near enough to be worth
/// checking, and not yet checked. What is no measurement has none.
#[derive(Default)]
pub(super) struct Choices {
    pub lows: [i64; PIECE],
    pub counts: [i32; PIECE],
    /// In bounds: the error of the lowest level, the gap between two levels, and the share of the value by which a total
    /// may move. All are 0 where totals need not hold.
    pub errors: [f32; PIECE],
    pub gaps: [f32; PIECE],
    pub shares: [f32; PIECE],
}

impl Choices {
    /// Those of 1 to [`PIECE`] words. The last one is repeated to fill the piece.
    #[inline]
    pub fn set(&mut self, levels: &Levels, rule: &Rule, words: &[i64]) {
        match levels.lattice {
            Lattice::Grid { step, span, .. } => {
                on_grid(self, levels.scale / step as f64, span as f64 / step as f64 / 2.0, rule, words);
            }
            Lattice::Ladder { .. } => self.on_ladder(&levels.magnitudes, rule, words),
            Lattice::Words { .. } => {
                *self = Self { counts: [1; PIECE], ..Self::default() };
                self.lows[..words.len()].copy_from_slice(&levels.nearest(words));
            }
        }
    }

    fn on_ladder(&mut self, magnitudes: &[f64], rule: &Rule, words: &[i64]) {
        let numbers = rule.domain.numbers(words);
        // What counts for a range is its largest bound, so errors are weighed by that of the piece.
        let bounds = numbers.iter().filter(|&&number| rule.is_ordinary(number)).map(|&it| rule.bound.at(it));
        let largest = bounds.fold(f64::MIN_POSITIVE, f64::max);
        let weighed = |amount: f64| if rule.keeps_totals { (amount / largest) as f32 } else { 0.0 };
        for (place, number) in numbers.into_iter().enumerate() {
            if !rule.is_ordinary(number) {
                self.set_none(place);
                continue;
            }
            let (magnitude, reach) = (number.abs(), rule.bound.at(number));
            let first =
                magnitudes.partition_point(|&rung| rung < magnitude - reach).min(magnitudes.len() - 1);
            let more = magnitudes[first + 1..].iter().take_while(|&&rung| rung <= magnitude + reach).count();
            let last = first + more;
            let (low, lowest) = if number < 0.0 {
                (-(last as i64), -magnitudes[last])
            } else {
                (first as i64, magnitudes[first])
            };
            (self.lows[place], self.counts[place]) = (low, more as i32 + 1);
            self.errors[place] = weighed(lowest - number);
            self.gaps[place] = weighed((magnitudes[last] - magnitudes[first]) / more.max(1) as f64);
            self.shares[place] = weighed(SHARE * magnitude);
        }
    }

    pub fn set_none(&mut self, place: usize) {
        (self.counts[place], self.errors[place], self.gaps[place], self.shares[place]) = (0, 0.0, 0.0, 0.0);
    }
}

/// A value has the levels within `reach` of it, of which there are so many `per_unit`.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn on_grid(choices: &mut Choices, per_unit: f64, reach: f64, rule: &Rule, words: &[i64]) {
    let (reach, limit) = (reach + 1e-9, 1e15 / per_unit);
    let least = if rule.keeps_sign { 0.0 } else { f64::MIN };
    let gap = if rule.keeps_totals { 1.0 / (per_unit * rule.bound.at(0.0)) } else { 0.0 };
    let reach_of_zero = if rule.keeps_totals { 0.0 } else { reach };
    let greater = |a: f64, b: f64| if a > b { a } else { b };
    let numbers = rule.domain.numbers(words);
    for (place, number) in numbers.iter().enumerate() {
        let middle = number * per_unit;
        let reach = if middle == 0.0 { reach_of_zero } else { reach };
        let low = greater(-floor(reach - middle), if middle >= 0.0 { least } else { f64::MIN });
        choices.lows[place] = whole(low);
        choices.counts[place] = whole(greater(floor(middle + reach) - low, 0.0) + 1.0) as i32;
        choices.errors[place] = ((low - middle) * gap) as f32;
        choices.shares[place] = (SHARE * middle.abs() * gap) as f32;
    }
    choices.gaps = [gap as f32; PIECE];
    if !rule.are_plain(&numbers, limit) {
        let is_plain = |place: &usize| numbers[*place].abs() < limit && rule.is_ordinary(numbers[*place]);
        (0..PIECE).filter(|place| !is_plain(place)).for_each(|place| choices.set_none(place));
    }
}
