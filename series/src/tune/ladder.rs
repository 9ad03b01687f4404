//! The bounds that are worth trying on a column: round numbers, from under its noise to a fifth of its range.

use ripplestream_streams::text::rounded;

/// The most bounds that are tried before any is refined.
const MAX_RUNGS: usize = 7;

/// A stretch of the sequence 0.1, 0.2, 0.5, 1, 2, 5, 10, in which 1 is number 0.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ladder {
    lowest: i32,
    highest: i32,
    /// An integer moves by a whole number or not at all.
    is_whole: bool,
}

impl Ladder {
    /// From a column's finite values, and the steps between neighbours that differ.
    pub fn new(mut values: Vec<f64>, mut steps: Vec<f64>, is_whole: bool) -> Self {
        let mut between = |low, high| quantile(&mut values, high) / 2.0 - quantile(&mut values, low) / 2.0;
        // A few outliers do not count, unless they are all that happens.
        let half_range =
            [between(0.01, 0.99), between(0.0, 1.0)].into_iter().find(|it| *it > 0.0).unwrap_or(0.5);
        let highest = number_below(half_range / 2.5);
        let noise = Some(quantile(&mut steps, 0.5) / 2.0).filter(|noise| *noise > 0.0);
        let lowest = noise.map_or(highest, number_below).min(highest - 6);
        Self { lowest: if is_whole { lowest.max(0) } else { lowest }, highest, is_whole }
    }

    /// Whether any bound is small beside the range. A column of a few codes has none.
    pub fn has_room(&self) -> bool {
        self.lowest <= self.highest
    }

    /// How many bounds it has.
    pub fn rungs(&self) -> usize {
        ((self.highest - self.lowest).max(0) as usize + 1).min(MAX_RUNGS)
    }

    /// The bound on one of so many rungs, which are spread over the whole ladder.
    pub fn bound(&self, rung: usize, rungs: usize) -> f64 {
        let share = rung as f64 / (rungs - 1).max(1) as f64;
        let number = self.lowest + (share * f64::from((self.highest - self.lowest).max(0))).round() as i32;
        let digit = [1, 2, 5][number.rem_euclid(3) as usize];
        format!("{digit}e{}", number.div_euclid(3)).parse().unwrap_or(0.0)
    }

    /// A round bound halfway between two, or the tighter one if there is none.
    pub fn between(&self, tight: f64, loose: f64) -> f64 {
        let middle = rounded(if tight > 0.0 { tight.sqrt() * loose.sqrt() } else { loose / 4.0 }, 2);
        Some(if self.is_whole { middle.round() } else { middle }).filter(|it| *it < loose).unwrap_or(tight)
    }
}

/// The place in the sequence of the last number that is no greater than this.
fn number_below(size: f64) -> i32 {
    let size = size.clamp(1e-290, 1e290) * (1.0 + 1e-9);
    let decade = size.log10().floor();
    let leading = size / 10f64.powf(decade);
    3 * decade as i32 + i32::from(leading >= 2.0) + i32::from(leading >= 5.0)
}

fn quantile(values: &mut [f64], share: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((share * last as f64).round() as usize, f64::total_cmp).1
}
