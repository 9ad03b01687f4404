//! The stretch of time, or of rows, that a stream covers, and its division into equal bins.

use std::ops::Range;

/// What a place along a stream is counted in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Unit {
    /// Seconds since 1970.
    Date,
    /// Seconds since the first frame.
    Elapsed,
    /// Rows or other items, or any plain number.
    #[default]
    Number,
}

/// A stretch of an axis.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    /// What it counts.
    pub unit: Unit,
    /// Its start.
    pub from: f64,
    /// Its end.
    pub to: f64,
}

impl Span {
    /// One of plain numbers.
    pub fn numbers(from: f64, to: f64) -> Self {
        Self { unit: Unit::Number, from, to }
    }

    /// How far along a place is, from 0 to 1. Halving keeps the difference of two huge numbers finite.
    pub fn share(&self, place: f64) -> f64 {
        let share = (place / 2.0 - self.from / 2.0) / (self.to / 2.0 - self.from / 2.0);
        if share.is_finite() { share.clamp(0.0, 1.0) } else { 0.5 }
    }

    /// The bin, of so many, that a place is in.
    pub fn bin(&self, place: f64, bins: usize) -> usize {
        ((self.share(place) * bins as f64) as usize).min(bins - 1)
    }

    /// Adds two amounts to the bins that a stretch covers, to each by how much of it they cover.
    pub fn spread(&self, stretch: Range<f64>, amounts: [f64; 2], bins: &mut [[f64; 2]]) {
        let [from, to] = [stretch.start, stretch.end].map(|place| self.share(place) * bins.len() as f64);
        let (first, last) = (self.bin(stretch.start, bins.len()), self.bin(stretch.end, bins.len()));
        for (place, bin) in bins.iter_mut().enumerate().take(last.max(first) + 1).skip(first) {
            let covered = to.min(place as f64 + 1.0) - from.max(place as f64);
            let share = if to > from { covered / (to - from) } else { 1.0 };
            *bin = [bin[0] + share * amounts[0], bin[1] + share * amounts[1]];
        }
    }
}

/// The first amount of each bin over its second, unless it is empty.
pub fn ratios(bins: &[[f64; 2]]) -> Vec<Option<f64>> {
    bins.iter().map(|[above, below]| (*below > 1e-9).then(|| above / below)).collect()
}

/// From the least value to the greatest, leaving out NaN.
pub fn range_of(values: impl Iterator<Item = f64>) -> Span {
    let (from, to) =
        values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), it| (low.min(it), high.max(it)));
    Span::numbers(from, to)
}
