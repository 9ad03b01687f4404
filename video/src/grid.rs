//! A value for each square of a picture.

use std::slice::ChunksExact;

use multiversion::multiversion;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Values are held in 256ths of a level, which is exact for the mean of a whole block.
pub(crate) const LEVEL: u16 = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Grid {
    /// Of a square, in pixels.
    pub side: usize,
    pub across: usize,
    /// Row by row.
    #[serde(serialize_with = "to_bytes", deserialize_with = "from_bytes")]
    pub values: Vec<u16>,
}

impl Grid {
    /// Zeros, for a picture of this size.
    pub fn new(width: usize, height: usize, side: usize) -> Self {
        let across = width.div_ceil(side);
        Self { side, across, values: vec![0; across * height.div_ceil(side)] }
    }

    /// Zeros, for the larger squares of the same picture.
    pub fn coarser(&self, side: usize) -> Self {
        Self::new(self.across * self.side, self.rows().len() * self.side, side)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.values)
    }

    pub fn rows(&self) -> ChunksExact<'_, u16> {
        self.values.chunks_exact(self.across)
    }

    pub fn row_mut(&mut self, y: usize) -> &mut [u16] {
        &mut self.values[y * self.across..][..self.across]
    }

    /// The place in a coarser grid of the square that has one of these.
    pub fn place_in(&self, coarser: &Self, place: usize) -> usize {
        let scale = coarser.side / self.side;
        place / self.across / scale * coarser.across + place % self.across / scale
    }

    /// How far a value is from the most different of its four neighbours.
    pub fn slope(&self, place: usize) -> u16 {
        let (x, value) = (place % self.across, self.values[place]);
        let beside = [(x > 0).then(|| place - 1), (x + 1 < self.across).then_some(place + 1)];
        let around = beside.into_iter().chain([place.checked_sub(self.across), Some(place + self.across)]);
        around.filter_map(|other| Some(self.values.get(other?)?.abs_diff(value))).max().unwrap_or(0)
    }

    /// Each value as the greatest of itself and its eight neighbours.
    pub fn spread(&self) -> Self {
        let mut spread = self.clone();
        let last_row = self.rows().len() - 1;
        for (place, &value) in self.values.iter().enumerate().filter(|(_, value)| **value > 0) {
            let (x, y) = (place % self.across, place / self.across);
            for row in y.saturating_sub(1)..=last_row.min(y + 1) {
                let near = &mut spread.row_mut(row)[x.saturating_sub(1)..self.across.min(x + 2)];
                near.iter_mut().for_each(|other| *other = value.max(*other));
            }
        }
        spread
    }

    /// The places at which another grid of the same size differs by more than `least`.
    pub fn gaps<'a>(&'a self, other: &'a Self, least: u16) -> impl Iterator<Item = usize> + 'a {
        const PIECE: usize = 64;
        let pieces = self.values.chunks(PIECE).zip(other.values.chunks(PIECE)).enumerate();
        pieces.flat_map(move |(number, (a, b))| {
            let mut flags = wide_gaps(a, b, least);
            std::iter::from_fn(move || {
                let first = (flags != 0).then(|| flags.trailing_zeros())?;
                flags &= flags - 1;
                Some(number * PIECE + first as usize)
            })
        })
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn widest_gap(a: &[u16], b: &[u16]) -> u16 {
    a.iter().zip(b).fold(0, |widest, (a, b)| widest.max(a.abs_diff(*b)))
}

/// A bit for each of up to 64 pairs, which is set if they differ by more than `least`.
#[multiversion(targets("x86_64+avx2"))]
fn wide_gaps(a: &[u16], b: &[u16], least: u16) -> u64 {
    if a.iter().zip(b).fold(0, |widest, (a, b)| widest.max(a.abs_diff(*b))) <= least {
        return 0;
    }
    a.iter().zip(b).rev().fold(0, |flags, (a, b)| (flags << 1) | u64::from(a.abs_diff(*b) > least))
}

/// As plain bytes: a dictionary has millions of values, too many to encode one by one.
fn to_bytes<S: Serializer>(values: &[u16], serializer: S) -> Result<S::Ok, S::Error> {
    let bytes: Vec<[u8; 2]> = values.iter().map(|value| value.to_le_bytes()).collect();
    serializer.serialize_bytes(bytes.as_flattened())
}

fn from_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u16>, D::Error> {
    let bytes = <&[u8]>::deserialize(deserializer)?;
    Ok(bytes.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair)).collect())
}
