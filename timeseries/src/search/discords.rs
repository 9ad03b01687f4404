//! The windows that are furthest from any other.
//!
//! Any neighbour of a window gives an upper bound on the distance to its nearest. So only the window with the highest
//! bound is worked on, and most are never compared with more than a few others.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::Pattern;
use super::pattern::square_between;
use super::piece::{Piece, pieces};

/// A diagonal is left after so many windows in a row whose bounds it did not lower.
const PATIENCE: usize = 4;

/// Up to `k` windows that do not overlap, each as its row and the distance to the nearest window that does not overlap
/// it. The furthest is first. Several series can be searched as one, with a NaN between each two.
///
/// `step` is called often, and stops the search by failing.
pub fn discords<E>(
    values: &[f64],
    window: usize,
    normalize: bool,
    k: usize,
    mut step: impl FnMut() -> Result<(), E>,
) -> Result<Vec<(usize, f64)>, E> {
    let windows = (values.len() + 1).saturating_sub(window);
    let mut bounds = Bounds { values, window, normalize, squares: vec![f64::INFINITY; windows] };
    let pieces = Vec::from_iter(pieces(values, window, normalize));
    // The bits of squares sort as the squares do. Each window comes with the number of pieces that it has been through.
    let entry = |row: usize, square: f64, scanned: usize| (square.to_bits(), Reverse(row), scanned);
    let mut queue =
        BinaryHeap::from_iter(whole_windows(values, window).map(|row| entry(row, f64::INFINITY, 0)));
    let (mut found, mut taken) = (Vec::new(), BTreeSet::new());
    while found.len() < k
        && let Some((bits, Reverse(row), scanned)) = queue.pop()
    {
        let square = bounds.squares[row];
        if taken.range((row + 1).saturating_sub(window)..row + window).next().is_some() {
            continue;
        } else if square.to_bits() < bits {
            queue.push(entry(row, square, scanned));
        } else if scanned < pieces.len() && square > 0.0 {
            step()?;
            let own = pieces.partition_point(|(first, _)| *first <= row) - 1;
            bounds.tighten(row, &pieces[(own + scanned) % pieces.len()]);
            queue.push(entry(row, bounds.squares[row], scanned + 1));
        } else if square.is_finite() {
            found.push((row, square.sqrt()));
            taken.insert(row);
        }
    }
    Ok(found)
}

/// The rows at which windows without a missing value start.
fn whole_windows(values: &[f64], window: usize) -> impl Iterator<Item = usize> {
    let runs = values.iter().scan(0, |run, value| {
        *run = if value.is_finite() { *run + 1 } else { 0 };
        Some(*run)
    });
    runs.enumerate().filter(move |(_, run)| *run >= window).map(move |(last, _)| last + 1 - window)
}

/// The square of the distance from each window to the nearest that has been found for it.
struct Bounds<'a> {
    values: &'a [f64],
    window: usize,
    normalize: bool,
    squares: Vec<f64>,
}

impl Bounds<'_> {
    /// Compares a window with those of one piece.
    fn tighten(&mut self, row: usize, (first, piece): &(usize, Piece)) {
        let pattern = Pattern::new(&self.values[row..row + self.window], self.normalize);
        let (mut least, mut nearest) = (self.squares[row], None);
        piece.scan(&pattern, least, |place, square| {
            if row.abs_diff(first + place) >= self.window && square < least {
                (least, nearest) = (square, Some(first + place));
            }
            least
        });
        self.squares[row] = least;
        // The windows beside two near ones are likely to be near too.
        if let Some(other) = nearest {
            self.follow((row + 1..self.squares.len()).zip(other + 1..self.squares.len()));
            self.follow((0..row).rev().zip((0..other).rev()));
        }
    }

    fn follow(&mut self, pairs: impl Iterator<Item = (usize, usize)>) {
        let mut misses = 0;
        for (row, other) in pairs.take(self.window.max(64)) {
            let [own, others] = [row, other].map(|start| &self.values[start..start + self.window]);
            match square_between(own, others, self.normalize, self.squares[row]) {
                Some(square) if square < self.squares[row] => {
                    (self.squares[row], self.squares[other]) = (square, square.min(self.squares[other]));
                    misses = 0;
                }
                _ if misses == PATIENCE => break,
                _ => misses += 1,
            }
        }
    }
}
