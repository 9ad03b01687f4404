//! Reading image files, and refusing those that a decoder would misread without a word.

use std::io::Cursor;
use std::panic::{self, UnwindSafe};

use image::codecs::png::PngDecoder;
use image::codecs::webp::WebPDecoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, RgbImage};

use crate::error::Context;
use crate::picture::check_size;
use crate::{Error, Result};

/// What a file's header says.
pub(crate) struct Header {
    pub format: ImageFormat,
    /// Before any turning.
    pub size: (u32, u32),
    /// Whether it has transparency, or samples of more than 8 bits.
    pub is_more_than_rgb: bool,
}

impl Header {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let format = image::guess_format(bytes);
        let format = format.map_err(|_| Error::Footage("this is not an image in a known format".into()))?;
        guarded(|| {
            let decoder = decoder(bytes, format)?;
            let colour = decoder.color_type();
            let is_deep = colour.bytes_per_pixel() > colour.channel_count();
            Ok(Self { format, size: decoder.dimensions(), is_more_than_rgb: is_deep || colour.has_alpha() })
        })
    }

    /// Fails if the file cannot be a frame however well it decodes.
    pub fn check(&self, bytes: &[u8]) -> Result<()> {
        check_size(self.size.0, self.size.1)?;
        let file = Cursor::new(bytes);
        let has_several = match self.format {
            ImageFormat::Png => PngDecoder::new(file).and_then(|png| png.is_apng()).unwrap_or(false),
            ImageFormat::WebP => WebPDecoder::new(file).is_ok_and(|webp| webp.has_animation()),
            ImageFormat::Tiff => has_second_page(bytes).unwrap_or(false),
            _ => false,
        };
        match has_several {
            true => Err(Error::Footage("this file holds several pictures; save each as a file".into())),
            false => Ok(()),
        }
    }
}

/// Whether a file starts as a JPEG, PNG or WebP does. The other formats' marks are too short, or raw photographs' too.
pub fn is_image(head: &[u8]) -> bool {
    matches!(image::guess_format(head), Ok(ImageFormat::Jpeg | ImageFormat::Png | ImageFormat::WebP))
}

pub(crate) fn orientation(bytes: &[u8], format: ImageFormat) -> Result<Orientation> {
    guarded(|| decoder(bytes, format)?.orientation())
}

/// The picture, the right way up.
pub(crate) fn decode(bytes: &[u8], format: ImageFormat) -> Result<DynamicImage> {
    guarded(|| {
        let mut decoder = decoder(bytes, format)?;
        let orientation = decoder.orientation()?;
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        Ok(image)
    })
}

/// What there is to see in a picture that 8-bit RGB would hide: it is laid on grey, and a deep one gets the whole range.
pub(crate) fn visible(image: &DynamicImage) -> RgbImage {
    let colour = image.color();
    let pixels = image.to_rgba16();
    let levels = || pixels.pixels().flat_map(|pixel| &pixel.0[..3]).copied();
    let (low, high) = match (levels().min(), levels().max()) {
        (Some(low), Some(high)) if low < high && colour.bytes_per_pixel() > colour.channel_count() => {
            (low, high)
        }
        _ => (0, u16::MAX),
    };
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [channels @ .., alpha] = pixels[(x, y)].0;
        let cover = f32::from(alpha) / f32::from(u16::MAX);
        let share = |level: u16| f32::from(level - low) / f32::from(high - low);
        channels.map(|level| (255.0 * (share(level) * cover + 0.5 * (1.0 - cover))).round() as u8).into()
    })
}

fn decoder(bytes: &[u8], format: ImageFormat) -> ImageResult<impl ImageDecoder> {
    ImageReader::with_format(Cursor::new(bytes), format).into_decoder()
}

/// A decoder that panics on a damaged file would end the process, since it runs on rayon's threads.
fn guarded<T>(read: impl FnOnce() -> ImageResult<T> + UnwindSafe) -> Result<T> {
    const FAILURE: &str = "this image cannot be decoded";
    panic::catch_unwind(read).map_err(|_| Error::Footage(FAILURE.into()))?.context(FAILURE)
}

/// Whether a TIFF file's first directory points at another.
fn has_second_page(bytes: &[u8]) -> Option<bool> {
    let number = |at: usize, length: usize| {
        let mut digits = bytes.get(at..)?.get(..length)?.to_vec();
        if bytes.starts_with(b"II") {
            digits.reverse();
        }
        Some(digits.into_iter().fold(0, |sum, digit| (sum << 8) | usize::from(digit)))
    };
    let directory = number(4, 4)?;
    Some(number(directory.checked_add(2 + 12 * number(directory, 2)?)?, 4)? != 0)
}

/// Decoders fill a truncated JPEG with grey and report nothing. Coded data holds no markers, so a whole file
/// has an end marker after the start of some scan, and a cut one has none.
pub(crate) fn has_jpeg_end(bytes: &[u8]) -> bool {
    let mut rest = bytes.get(2..).unwrap_or_default();
    // Segments are skipped by their length, because a thumbnail inside one has markers of its own.
    while let [0xFF, marker, high, low, ..] = *rest
        && marker != 0xDA
    {
        let length = if marker == 0xFF { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
        rest = rest.get(length..).unwrap_or_default();
    }
    rest.windows(2).rev().any(|pair| pair == [0xFF, 0xD9])
}
