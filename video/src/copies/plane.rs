//! A square of grey levels.

use super::align::Warp;

/// Detail is what differs from the mean of the values this near.
const NEAR: usize = 2;
/// Contrast is evened out, but faint detail stays faint: each place counts as having this share of the mean contrast more.
const FAINT: f32 = 0.3;

#[derive(Clone)]
pub(super) struct Plane {
    pub side: usize,
    /// Row by row.
    pub values: Vec<f32>,
}

impl Plane {
    pub fn new(side: usize, values: Vec<f32>) -> Self {
        Self { side, values }
    }

    fn from_fn(side: usize, value: impl Fn(usize, usize) -> f32) -> Self {
        Self::new(side, (0..side * side).map(|place| value(place % side, place / side)).collect())
    }

    pub fn at(&self, x: usize, y: usize) -> f32 {
        self.values[y.min(self.side - 1) * self.side + x.min(self.side - 1)]
    }

    pub fn mirrored(&self) -> Self {
        Self::from_fn(self.side, |x, y| self.at(self.side - 1 - x, y))
    }

    /// Halved until it has this side.
    pub fn shrunk(&self, side: usize) -> Self {
        if self.side <= side {
            return self.clone();
        }
        let mean =
            |x, y| (self.at(x, y) + self.at(x + 1, y) + self.at(x, y + 1) + self.at(x + 1, y + 1)) / 4.0;
        Self::from_fn(self.side / 2, |x, y| mean(2 * x, 2 * y)).shrunk(side)
    }

    /// What a warp picks out of it, as a plane of this side. Each value is the mean of four samples.
    pub fn through(&self, warp: &Warp, side: usize) -> Self {
        let (own, fine) = (self.side as f32, (2 * side) as f32);
        let sample = |x: usize, y: usize| {
            let shares = warp.apply((x as f32 + 0.5) / fine, (y as f32 + 0.5) / fine);
            let [x, y] = shares.map(|share| (share * own - 0.5).clamp(0.0, own - 1.0));
            let (left, top) = (x as usize, y as usize);
            let across =
                |row| self.at(left, row) + (self.at(left + 1, row) - self.at(left, row)) * (x - left as f32);
            across(top) + (across(top + 1) - across(top)) * (y - top as f32)
        };
        Self::from_fn(2 * side, sample).shrunk(side)
    }

    /// Its detail at an even contrast, which is the same in any light.
    pub fn detail(&self) -> Self {
        let blurred = self.blurred();
        let detail = Self::from_fn(self.side, |x, y| self.at(x, y) - blurred.at(x, y));
        let energy = Self::from_fn(self.side, |x, y| detail.at(x, y).powi(2));
        // The 1 keeps the noise of a flat picture from being blown up.
        let least = 1.0 + FAINT * energy.values.iter().sum::<f32>() / energy.values.len() as f32;
        let energy = energy.blurred();
        Self::from_fn(self.side, |x, y| detail.at(x, y) / (energy.at(x, y) + least).sqrt())
    }

    fn blurred(&self) -> Self {
        let around = |centre: usize| (0..=2 * NEAR).map(move |step| (centre + step).saturating_sub(NEAR));
        let rows = Self::from_fn(self.side, |x, y| around(x).map(|x| self.at(x, y)).sum());
        let count = (2 * NEAR + 1).pow(2) as f32;
        Self::from_fn(self.side, |x, y| around(y).map(|y| rows.at(x, y)).sum::<f32>() / count)
    }
}

/// That of two sets of values whose means are about 0. It is 0 if either is flat.
pub(super) fn correlation(a: &[f32], b: &[f32]) -> f32 {
    let product = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    product(a, b) / (product(a, a) * product(b, b)).sqrt().max(1e-6)
}
