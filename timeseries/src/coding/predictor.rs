//! What the next level is expected to be, and fitting that to a series.

use serde::{Deserialize, Serialize};

use super::Part;

/// Linear weights are in units of 2^-10.
pub(super) const WEIGHT_BITS: u32 = 10;
const TERMS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Predictor {
    /// The last level plus this much.
    Drift(i64),
    /// The last level plus a weighted sum of the last seven steps and of the pull.
    Linear([i16; TERMS]),
}

/// A series' latest levels.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Past {
    pub level: i64,
    /// How far the mean of about the last 8 levels is above the last one, times 256.
    pub pull: i64,
    steps: [i32; TERMS - 1],
}

impl Past {
    pub fn at(level: i64) -> Self {
        Self { level, ..Self::default() }
    }

    /// Moves on without recording the step, which only the linear predictor needs.
    #[inline(always)]
    pub fn step(&mut self, level: i64, step: i64) {
        self.level = level;
        self.pull -= step.clamp(-1 << 30, 1 << 30) * 256;
        self.pull -= self.pull >> 3;
    }

    #[inline(always)]
    pub fn push(&mut self, level: i64) {
        let step = level.wrapping_sub(self.level).clamp(-1 << 30, 1 << 30);
        self.step(level, step);
        self.steps = std::array::from_fn(|age| if age == 0 { step as i32 } else { self.steps[age - 1] });
    }

    #[inline(always)]
    pub fn weighted(&self, weights: &[i16; TERMS]) -> i64 {
        let steps =
            self.steps.iter().zip(weights).map(|(&step, &weight)| i64::from(step) * i64::from(weight));
        steps.sum::<i64>() + ((self.pull * i64::from(weights[TERMS - 1])) >> 8)
    }

    fn terms(&self) -> [f64; TERMS] {
        std::array::from_fn(|term| self.steps.get(term).map_or(self.pull as f64 / 256.0, |&step| step.into()))
    }
}

impl Predictor {
    /// The median step of the first few hundred.
    pub(super) fn fit_drift(levels: &[i64], parts: &[Part]) -> Self {
        let steps = Part::slices(parts, levels)
            .flat_map(|own| own.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])));
        let mut steps: Vec<i64> = steps.step_by(levels.len() / 256 + 1).collect();
        steps.sort_unstable();
        // A series that wanders has a median near 0 by chance, and is better served by contexts on its level.
        let one_way = |steps: &[i64]| steps[steps.len() / 8].signum() == steps[steps.len() * 7 / 8].signum();
        Self::Drift(if steps.len() >= 2 && one_way(&steps) { steps[steps.len() / 2] } else { 0 })
    }

    /// Least squares, with less weight on stretches that are wild, since those cost many bits anyway.
    pub(super) fn fit_linear(levels: &[i64], parts: &[Part]) -> Self {
        // The normal equations, each with its right-hand side last. The ridge keeps them solvable.
        let mut rows: [[f64; TERMS + 1]; TERMS] =
            std::array::from_fn(|i| std::array::from_fn(|j| f64::from(i == j)));
        for own in Part::slices(parts, levels) {
            let Some((&first, rest)) = own.split_first() else { continue };
            let mut past = Past::at(first);
            for &level in rest {
                let terms = past.terms();
                past.push(level);
                let sample: [f64; TERMS + 1] =
                    std::array::from_fn(|i| terms.get(i).copied().unwrap_or(past.steps[0].into()));
                let weight = 1.0 / (1.0 + terms[0].abs() + terms[1].abs());
                for (row, term) in rows.iter_mut().zip(terms) {
                    row.iter_mut().zip(sample).for_each(|(sum, other)| *sum += weight * term * other);
                }
            }
        }
        for pivot in 0..TERMS {
            let pivot_row = rows[pivot];
            for (_, row) in rows.iter_mut().enumerate().filter(|(index, _)| *index != pivot) {
                let factor = row[pivot] / pivot_row[pivot];
                row.iter_mut().zip(pivot_row).for_each(|(value, other)| *value -= factor * other);
            }
        }
        Self::Linear(std::array::from_fn(|i| {
            (rows[i][TERMS] / rows[i][i] * f64::from(1 << WEIGHT_BITS)).round() as i16
        }))
    }
}
