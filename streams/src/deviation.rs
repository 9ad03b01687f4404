//! How far what is read back lies from what was written.

use serde::Serialize;

/// The errors of a column's values, of a plugin's items, or of the means of frames' 8x8 blocks, out of 255.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Deviation {
    /// The most that any value moved.
    pub worst: f64,
    /// How far values moved on average.
    pub mean: f64,
    /// How much higher they are on average. A total is off by this much for each value.
    pub bias: f64,
    /// How many values that is of.
    #[serde(skip)]
    pub count: u64,
}

impl Deviation {
    /// Takes in one more value or frame. NaN, for a value that is missing, is left out.
    pub fn add(&mut self, worst: f64, mean: f64, bias: f64) {
        if !worst.is_nan() {
            self.count += 1;
            self.worst = self.worst.max(worst);
            self.mean += (mean - self.mean) / self.count as f64;
            self.bias += (bias - self.bias) / self.count as f64;
        }
    }

    /// Takes in how far each of some values has moved.
    pub fn add_changes(&mut self, changes: &[f64]) {
        changes.iter().for_each(|&change| self.add(change.abs(), change.abs(), change));
    }
}
