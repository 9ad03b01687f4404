//! Dividing signatures into cells around their centres, by k-means.

use rayon::prelude::*;
use ripplestream_video::Direction;

use super::index::Shot;

/// So many shots make one cell, which is searched whole and so exactly.
pub(super) const FEW: usize = 2048;
/// The centres are found from so many signatures for each, in so many rounds.
const SAMPLES: usize = 32;
const ROUNDS: usize = 6;

/// About twice the square root of the shots' number, which makes the centres as quick to search as the nearest cells.
pub(super) fn centres(shots: &[Shot]) -> Vec<Direction> {
    if shots.len() <= FEW {
        return vec![Direction::default()];
    }
    let count = 2 * shots.len().isqrt();
    let spread =
        |wanted: usize| (0..wanted).map(move |number| &shots[number * shots.len() / wanted].signature);
    let sample = Vec::from_iter(spread(shots.len().min(SAMPLES * count)));
    let mut centres = Vec::from_iter(spread(count).cloned());
    for _ in 0..ROUNDS {
        let cells: Vec<usize> = sample.par_iter().map(|signature| cell_of(signature, &centres)).collect();
        // An empty cell keeps its centre, which counts as one signature more.
        let mut sums = Vec::from_iter(centres.iter().map(|centre| Vec::from_iter(centre.values())));
        for (signature, cell) in sample.iter().zip(cells) {
            sums[cell].iter_mut().zip(signature.values()).for_each(|(sum, value)| *sum += value);
        }
        centres = sums.into_iter().map(Direction::of).collect();
    }
    centres
}

pub(super) fn cell_of(signature: &Direction, centres: &[Direction]) -> usize {
    let cosines = centres.iter().map(|centre| centre.cosine(signature)).enumerate();
    cosines.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(cell, _)| cell)
}
