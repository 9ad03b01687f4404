//! The windows that are nearest to a pattern, and do not overlap.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use super::Pattern;
use super::piece::pieces;

/// A window of one of several series.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// The number of the series.
    pub series: usize,
    /// The row at which it starts.
    pub row: usize,
    /// The square of its distance.
    pub square: f64,
}

impl Hit {
    /// Of two that are equally near, the earlier is the better.
    fn rank(&self, other: &Self) -> Ordering {
        self.square.total_cmp(&other.square).then((self.series, self.row).cmp(&(other.series, other.row)))
    }
}

/// A search that any threads may show series to, in any order. The answer is the nearest window, then the nearest
/// that does not overlap it, and so on.
pub struct Nearest<'a> {
    pattern: &'a Pattern<'a>,
    k: usize,
    /// The bits of a square that no window of the answer is above.
    limit: AtomicU64,
    /// Every window so far that may be in the answer, and how many those were when they were last thinned out.
    shortlist: Mutex<(Vec<Hit>, usize)>,
}

impl<'a> Nearest<'a> {
    /// For the `k` nearest, which is at least 1.
    pub fn new(pattern: &'a Pattern<'a>, k: usize) -> Self {
        Self { pattern, k, limit: f64::INFINITY.to_bits().into(), shortlist: Mutex::default() }
    }

    /// Looks at every window of some values, which start at this row of a series.
    pub fn scan(&self, series: usize, row: usize, values: &[f64]) {
        for (first, piece) in pieces(values, self.pattern.values.len(), self.pattern.normalize) {
            let (limit, mut hits) = (f64::from_bits(self.limit.load(Relaxed)), Vec::new());
            piece.scan(self.pattern, limit, |place, square| {
                hits.push(Hit { series, row: row + first + place, square });
                limit
            });
            if !hits.is_empty() {
                self.add(hits);
            }
        }
    }

    /// The answer, nearest first.
    pub fn finish(self) -> Vec<Hit> {
        let (mut hits, _) = self.shortlist.into_inner().unwrap_or_else(PoisonError::into_inner);
        best_apart(&mut hits, self.pattern.values.len(), self.k)
    }

    fn add(&self, new: Vec<Hit>) {
        let (hits, thinned) = &mut *self.shortlist.lock().unwrap_or_else(PoisonError::into_inner);
        hits.extend(new);
        if hits.len() < *thinned + *thinned / 4 {
            return;
        }
        // A window overlaps at most one of k that are this far apart, so the answer is no worse than the last of them.
        let apart = best_apart(hits, 2 * self.pattern.values.len() - 1, self.k);
        if let Some(last) = apart.get(self.k - 1) {
            hits.retain(|hit| hit.rank(last).is_le());
            self.limit.store(last.square.to_bits(), Relaxed);
        }
        *thinned = hits.len();
    }
}

/// The best hit, then the best that starts at least `gap` rows from it, and so on, up to `k` of them.
fn best_apart(hits: &mut [Hit], gap: usize, k: usize) -> Vec<Hit> {
    hits.sort_by(Hit::rank);
    let mut taken = BTreeSet::new();
    let is_free = |hit: &Hit| {
        let near = (hit.series, (hit.row + 1).saturating_sub(gap))..(hit.series, hit.row + gap);
        taken.range(near).next().is_none() && taken.insert((hit.series, hit.row))
    };
    hits.iter().copied().filter(is_free).take(k).collect()
}
