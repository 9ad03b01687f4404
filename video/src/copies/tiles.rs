//! Comparing two pictures that lie over each other, a tile at a time.

use super::plane::Plane;

const TILE: usize = 4;
/// A tile differs if the mean square of its detail's change is above the first. No edit gives the second by itself.
const DIFFERENT: f32 = 0.25;
const UNLIKE: f32 = 0.5;
/// This share of the tiles may differ, as under a logo or a caption. That has so many times the contrast of what it covers.
const OVERLAID: f32 = 0.05;
const OVERLAY_CONTRAST: f32 = 1.6;
/// A level this near to black or white may have been cut off, from one that was at most this far from there.
const CLIPPED: f32 = 6.0;
const CLIPPED_FROM: f32 = 120.0;

/// Whether two pictures agree, but for something that has been put on one of them.
pub(super) fn agree(pictures: [&Plane; 2], is_turned: bool) -> bool {
    let (side, [a, b]) = (pictures[0].side, pictures.map(Plane::detail));
    let tiles = Vec::from_iter((0..(side / TILE).pow(2)).map(|tile| places(tile, side)));
    let change = |tile: &[usize]| {
        tile.iter().map(|&at| (a.values[at] - b.values[at]).powi(2)).sum::<f32>() / tile.len() as f32
    };
    let is_wiped = |tile: &[usize]| {
        let levels = || tile.iter().map(|&at| pictures.map(|picture| picture.values[at]));
        [0, 1].into_iter().any(|wiped| {
            // Brightening wipes out what was bright and darkening what was dark. A turn leaves its corners blank.
            let are_cut = |edge: f32| {
                let mut cut = levels().filter(|both| (both[wiped] - edge).abs() < CLIPPED);
                cut.clone().any(|both| (both[1 - wiped] - edge).abs() >= CLIPPED)
                    && (is_turned || cut.all(|both| (both[1 - wiped] - edge).abs() < CLIPPED_FROM))
            };
            are_cut(0.0) || are_cut(255.0)
        })
    };
    let differing =
        Vec::from_iter(tiles.iter().filter(|tile| change(&tile[..]) > DIFFERENT && !is_wiped(&tile[..])));

    // Where each has something that the other lacks, such as another digit, neither is the other with something on it.
    let [own, others] = pictures.map(|picture| {
        let contrast = |tile: &[usize; TILE * TILE]| deviation(picture, tile);
        differing.iter().copied().map(contrast).sum::<f32>()
            / tiles.iter().map(contrast).sum::<f32>().max(1.0)
    });
    let is_overlay = own.max(others) > OVERLAY_CONTRAST * own.min(others);
    let unlike = differing.iter().filter(|tile| change(&tile[..]) > UNLIKE).count();
    differing.len() as f32 <= OVERLAID * tiles.len() as f32 && (is_overlay || unlike <= 1)
}

/// Those of a tile's values.
fn places(tile: usize, side: usize) -> [usize; TILE * TILE] {
    let corner = tile / (side / TILE) * TILE * side + tile % (side / TILE) * TILE;
    std::array::from_fn(|place| corner + place / TILE * side + place % TILE)
}

fn deviation(picture: &Plane, tile: &[usize]) -> f32 {
    let levels = || tile.iter().map(|&at| picture.values[at]);
    let mean = levels().sum::<f32>() / tile.len() as f32;
    (levels().map(|level| (level - mean).powi(2)).sum::<f32>() / tile.len() as f32).sqrt()
}
