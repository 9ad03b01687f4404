//! Everything that touches FFmpeg. No FFmpeg type leaves the crate.

mod camera;
mod codec;
mod converter;
mod correction;
mod decoder;
mod demuxer;
mod encoder;
mod ending;
#[cfg(loads_ffmpeg)]
mod loader;
mod muxer;
mod offsets;
mod orientation;
mod packet;
mod raster;

use std::path::Path;
use std::sync::Once;

pub use camera::Camera;
pub use codec::Codec;
pub use correction::Correction;
pub(crate) use decoder::{Decoded, Decoder};
pub(crate) use demuxer::{Demuxer, Read};
pub(crate) use encoder::Encoder;
use ffmpeg_next::{Rational, error, log};
pub(crate) use muxer::Muxer;
use num_rational::Rational32;
pub(crate) use offsets::Offsets;
pub use packet::{Packet, Setup, Sound};
pub(crate) use raster::{Layout, Raster};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, SECOND};

/// A length of time in seconds, as a fraction of two positive numbers: a clock's tick, or a frame's period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ratio(pub i32, pub i32);

impl Ratio {
    /// The period of this many frames a second. 29.97 and its kin mean the exact rates of television.
    pub fn period_of(fps: f64) -> Result<Self> {
        // Each ingest checks its rate, so this must do without FFmpeg.
        let Some(rate) = Rational32::approximate_float(fps).filter(|_| (1e-5..=1e5).contains(&fps)) else {
            return Err(Error::Setting(format!("the frame rate must be from 0.00001 to 100000, not {fps}")));
        };
        let nominal = [24, 30, 60, 120].into_iter().find(|&n| (f64::from(n) / 1.001 - fps).abs() < 5e-4);
        let (frames, seconds) = nominal.map_or(rate.into_raw(), |n| (1000 * n, 1001));
        Ok(Self(seconds, frames))
    }

    /// The length of `ticks` of these, to the nearest nanosecond.
    pub fn nanoseconds(self, ticks: i64) -> i64 {
        divide(i128::from(ticks) * i128::from(self.0) * i128::from(SECOND), self.1.into())
    }

    /// The nearest whole number of these in a time.
    pub fn ticks(self, nanoseconds: i64) -> i64 {
        divide(i128::from(nanoseconds) * i128::from(self.1), i128::from(self.0) * i128::from(SECOND))
    }

    fn of(rational: Rational) -> Option<Self> {
        (rational.0 > 0 && rational.1 > 0).then_some(Self(rational.0, rational.1))
    }

    fn rational(self) -> Rational {
        Rational(self.0, self.1)
    }
}

/// Rounds to the nearest. The result is kept small enough that sums of a few times cannot overflow.
fn divide(dividend: i128, divisor: i128) -> i64 {
    const LIMIT: i128 = 1 << 61;
    (dividend + divisor / 2).div_euclid(divisor.max(1)).clamp(-LIMIT, LIMIT) as i64
}

/// Loads FFmpeg, gives its errors their texts, and stops its log, which would repeat them without naming the file.
fn prepare() -> Result<()> {
    #[cfg(loads_ffmpeg)]
    loader::load()?;
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        error::register_all();
        log::set_level(log::Level::Quiet);
    });
    Ok(())
}

/// With the protocol spelled out, a name such as `10:30.mp4` stays a file's name.
fn file_url(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains('\0'));
    text.map(|text| format!("file:{text}")).ok_or_else(|| Error::Footage("FFmpeg needs a UTF-8 path".into()))
}
