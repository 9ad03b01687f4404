//! What a camera usually sees, by which the things in front of it are told.

use multiversion::multiversion;

use crate::grid::{Grid, LEVEL};

/// A cell shows something in front if its brightness is further than this from the background's.
const IN_FRONT: u16 = 20 * LEVEL;
/// How far the background moves toward each picture. A person who stands still stays in front for hundreds of them.
const STEP: u16 = LEVEL / 7;

/// The running median of each cell's brightness. It starts as the first picture.
#[derive(Default)]
pub struct Background(Option<Grid>);

impl Background {
    /// Takes the next picture's cells. Returns 1 for each square of this side that has something in front, and else 0.
    pub(crate) fn next(&mut self, cells: &Grid, side: usize) -> Grid {
        let fits = |usual: &Grid| (usual.across, usual.values.len()) == (cells.across, cells.values.len());
        let usual = self.0.take().filter(fits).unwrap_or_else(|| cells.clone());
        let usual = self.0.insert(usual);
        let mut in_front = cells.coarser(side);
        for cell in cells.gaps(usual, IN_FRONT) {
            let square = cells.place_in(&in_front, cell);
            in_front.values[square] = 1;
        }
        approach(&mut usual.values, &cells.values);
        in_front
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn approach(usual: &mut [u16], now: &[u16]) {
    for (usual, &now) in usual.iter_mut().zip(now) {
        *usual = now.max(usual.saturating_sub(STEP)).min(usual.saturating_add(STEP));
    }
}
