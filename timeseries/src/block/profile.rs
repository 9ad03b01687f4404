//! A column in a sample of its block's rows, and about what another column would save it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::draft::ColumnDraft;
use crate::coding::solve;

const MOST_TERMS: usize = 3;
/// The bits of each value that a relation, or a further term of a sum, must seem to save.
pub(super) const LEAST_GAIN: f64 = 0.1;

/// One column in the sampled rows.
pub(super) struct Profile {
    /// NaN where there is no measurement.
    numbers: Vec<f64>,
    /// From the row before, or 0 where that is not known.
    steps: Vec<f64>,
    /// The distance between the values that a reader can tell apart, and about how far a bound moves each.
    unit: f64,
    noise: f64,
    /// About the bits of each value, were the column coded alone.
    pub bits: f64,
    /// Each row at which the column comes back to a value, and the last row that had that.
    returns: Vec<(usize, usize)>,
    pub changes: usize,
}

impl Profile {
    pub fn new(draft: &ColumnDraft, stretches: &[Range<usize>]) -> Self {
        let ColumnDraft { cells, rule, .. } = draft;
        let places = cells.frame.present.as_ref().map(|flags| {
            let place =
                |count: &mut usize, &flag: &bool| Some(flag.then(|| std::mem::replace(count, *count + 1)));
            flags.iter().scan(0, place).collect::<Vec<_>>()
        });
        let number = |row: usize| {
            let place = places.as_ref().map_or(Some(row), |places| places[row]);
            place
                .map(|place| rule.domain.number(cells.words[place]))
                .filter(|&it| rule.is_ordinary(it))
                .unwrap_or(f64::NAN)
        };
        let (mut numbers, mut steps) = (Vec::new(), Vec::new());
        for stretch in stretches {
            let mut last = f64::NAN;
            for number in stretch.clone().map(number) {
                let step = number - std::mem::replace(&mut last, number);
                steps.push(if step.is_finite() { step } else { 0.0 });
                numbers.push(number);
            }
        }
        let sizes = || steps.iter().map(|step| step.abs()).filter(|&size| size > 0.0);
        let magnitude = median(numbers.iter().filter(|it| it.is_finite()).map(|it| it.abs()).collect());
        let bound = rule.bound.at(magnitude.unwrap_or(0.0));
        let least_step = sizes().fold(f64::MAX, f64::min);
        let unit = (2.0 * bound).max(if rule.domain.is_float() { least_step } else { 1.0 });

        let (mut seen, mut returns, mut changes) = (FxHashMap::default(), Vec::new(), 0);
        let level = |number: f64| if bound > 0.0 { (number / bound).round() } else { number }.to_bits();
        for row in (0..numbers.len()).filter(|&row| numbers[row].is_finite()) {
            let earlier = seen.insert(level(numbers[row]), row);
            if earlier.is_none_or(|earlier| earlier + 1 < row) {
                changes += 1;
                returns.extend(earlier.map(|earlier| (row, earlier)));
            }
        }
        let bits = bits(steps.iter().copied(), unit) / steps.len() as f64;
        Self { numbers, steps, unit, noise: bound / 2.0, bits, returns, changes }
    }

    /// The bits that each value would save by a table of another column's values.
    pub fn gain_by_table(&self, other: &Self) -> f64 {
        if 2 * other.returns.len() < other.changes.max(32) {
            return 0.0;
        }
        let pairs = other.returns.iter();
        let before = bits(pairs.clone().map(|&(row, _)| self.steps[row]), self.unit);
        let after = bits(pairs.map(|&(row, earlier)| self.numbers[row] - self.numbers[earlier]), self.unit);
        // A first value is taken to gain as much as one that comes back.
        (before - after) * other.changes as f64 / other.returns.len() as f64 / self.steps.len() as f64
    }

    /// The bits that each value would save by a sum of some of these columns, and that sum's terms.
    pub fn gain_by_sum(&self, others: &[(usize, &Self)]) -> (f64, Vec<(usize, f64)>) {
        let (mut chosen, mut terms) = (Vec::<(usize, &Self)>::new(), Vec::new());
        let (mut rest, mut least) = (self.steps.clone(), self.bits);
        while chosen.len() < MOST_TERMS {
            let fit = |(_, other): &&(usize, &Self)| {
                dot(&rest, &other.steps).powi(2) / dot(&other.steps, &other.steps)
            };
            let unused = others.iter().filter(|(column, _)| chosen.iter().all(|(own, _)| own != column));
            let fits = unused.map(|other| (fit(&other), *other));
            let Some((_, next)) =
                fits.filter(|(fit, _)| *fit > 0.05 * dot(&rest, &rest)).max_by(|a, b| a.0.total_cmp(&b.0))
            else {
                break;
            };
            chosen.push(next);
            let weights = self.weights(&chosen);
            rest.clone_from(&self.steps);
            for ((_, other), weight) in chosen.iter().zip(weights) {
                rest.iter_mut().zip(&other.steps).for_each(|(rest, step)| *rest -= weight * step);
            }
            let noise: f64 =
                chosen.iter().zip(weights).map(|((_, other), weight)| other.noise * weight.abs()).sum();
            let noisy = rest
                .iter()
                .zip(&self.steps)
                .map(|(rest, &step)| rest.abs() + if step == 0.0 { 0.0 } else { noise / 2.0 });
            let bits = bits(noisy, self.unit) / rest.len() as f64;
            if !(bits < least - LEAST_GAIN && weights.iter().all(|&weight| (weight as f32).is_finite())) {
                break;
            }
            (least, terms) = (bits, chosen.iter().map(|(column, _)| *column).zip(weights).collect());
        }
        (self.bits - least, terms)
    }

    /// The weights of some columns' steps that come nearest to this one's, by least squares.
    fn weights(&self, chosen: &[(usize, &Self)]) -> [f64; MOST_TERMS] {
        solve::<MOST_TERMS, { MOST_TERMS + 1 }>(std::array::from_fn(|row| {
            std::array::from_fn(|place| match (chosen.get(row), chosen.get(place)) {
                (Some((_, own)), Some((_, other))) => dot(&own.steps, &other.steps),
                (Some((_, own)), None) if place == MOST_TERMS => dot(&own.steps, &self.steps),
                _ => f64::from(row == place),
            })
        }))
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sums = [0.0; 8];
    for (a, b) in a.chunks(8).zip(b.chunks(8)) {
        sums.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += a * b);
    }
    sums.iter().sum()
}

/// About the bits of all these surprises. One that is not known has none.
fn bits(surprises: impl Iterator<Item = f64>, unit: f64) -> f64 {
    // A float's bits are a fixed-point logarithm, to within a tenth.
    let log2 = |ratio: f64| (ratio.to_bits() - 1f64.to_bits()) >> 32;
    let ratios = surprises.map(|surprise| 1.0 + 4.0 * surprise.abs() / unit);
    ratios.map(|ratio| if ratio < f64::MAX { log2(ratio) } else { 0 }).sum::<u64>() as f64
        / f64::from(1 << 20)
}

pub(super) fn median(mut numbers: Vec<f64>) -> Option<f64> {
    let middle = numbers.len().checked_sub(1)? / 2;
    Some(*numbers.select_nth_unstable_by(middle, f64::total_cmp).1)
}
