//! Turning decoded pictures the way that their container says they are shown.

use serde::{Deserialize, Serialize};

use super::Raster;
use crate::{Error, Result};

/// One of the eight ways to lay a rectangle down: first transposed, then flipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Orientation {
    transpose: bool,
    flip_x: bool,
    flip_y: bool,
}

impl Orientation {
    /// Reads a display matrix, which shows the pixel (x, y) at (ax + cy, bx + dy).
    pub fn of_matrix(bytes: &[u8]) -> Result<Self> {
        let cells: Vec<f64> =
            bytes.as_chunks().0.iter().map(|cell| i32::from_ne_bytes(*cell).into()).collect();
        let [a, b, _, c, d, ..] = cells[..] else { return Ok(Self::default()) };
        if a.abs().min(b.abs()) > 0.02 * a.abs().max(b.abs()) {
            let degrees = b.atan2(a).to_degrees();
            return Err(Error::Footage(format!(
                "it is rotated by {degrees:.0} degrees, not by quarter turns"
            )));
        }
        let transpose = b.abs() > a.abs();
        let (x, y) = if transpose { (c, b) } else { (a, d) };
        Ok(Self { transpose, flip_x: x < 0.0, flip_y: y < 0.0 })
    }

    pub fn apply(self, raster: Raster) -> Result<Raster> {
        if self == Self::default() {
            return Ok(raster);
        }
        let mut layout = raster.layout().encodable();
        if self.transpose {
            layout = layout.with_square_chroma();
        }
        let source = raster.convert(&layout)?;
        if self.transpose {
            layout.size = (layout.size.1, layout.size.0);
            layout.pixel_aspect = (layout.pixel_aspect.1, layout.pixel_aspect.0);
        }
        let mut target = Raster::new(&layout);
        for plane in 0..3 {
            match layout.is_deep() {
                true => self.turn::<2>(&source, &mut target, plane),
                false => self.turn::<1>(&source, &mut target, plane),
            }
        }
        Ok(target)
    }

    fn turn<const BYTES: usize>(self, source: &Raster, target: &mut Raster, plane: usize) {
        let (samples, stride) =
            (source.frame.data(plane).as_chunks::<BYTES>().0, source.frame.stride(plane) / BYTES);
        let (step_x, step_y) = if self.transpose { (stride, 1) } else { (1, stride) };
        let width = target.frame.plane_width(plane) as usize;
        let height = target.frame.plane_height(plane) as usize;
        for (y, row) in target.rows_mut(plane).enumerate() {
            let start = step_y * if self.flip_y { height - 1 - y } else { y };
            for (x, sample) in row.as_chunks_mut::<BYTES>().0[..width].iter_mut().enumerate() {
                *sample = samples[start + step_x * if self.flip_x { width - 1 - x } else { x }];
            }
        }
    }
}
