//! One frame's pixels, in whichever form they arrived.

use std::sync::Arc;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::metadata::Orientation;
use image::{ImageFormat, RgbImage};

use crate::av::Raster;
use crate::error::Context;
use crate::image_file::{self, Header};
use crate::unseen::Unseen;
use crate::{Error, Mask, Result};

/// The longest side of a frame, in pixels.
pub const MAX_SIDE: u32 = 16_384;
/// The most pixels in a frame: those of 8192 x 4320.
pub const MAX_PIXELS: u64 = 8192 * 4320;

/// A frame's picture, the right way up. Cloning it is cheap.
#[derive(Clone)]
pub struct Picture {
    pub(crate) form: Form,
    size: (u32, u32),
}

#[derive(Clone)]
pub(crate) enum Form {
    File(Arc<[u8]>, ImageFormat),
    Rgb(Arc<RgbImage>),
    Decoded(Arc<Raster>),
}

impl Picture {
    /// Takes rows of 8-bit R, G, B values, with no padding.
    pub fn from_rgb(width: u32, height: u32, pixels: Vec<u8>) -> Result<Self> {
        check_size(width, height)?;
        let is_whole = pixels.len() as u64 == 3 * u64::from(width) * u64::from(height);
        let image = RgbImage::from_raw(width, height, pixels).filter(|_| is_whole);
        image
            .map(Self::of_image)
            .ok_or_else(|| Error::Footage(format!("these are not {width}x{height} pixels")))
    }

    /// Takes the bytes of an image file. Only its header is read now.
    pub fn from_file(bytes: Arc<[u8]>) -> Result<Self> {
        let header = Header::read(&bytes)?;
        header.check(&bytes)?;
        if header.format == ImageFormat::Jpeg && !image_file::has_jpeg_end(&bytes) {
            return Err(Error::Footage("this image is cut short".into()));
        }
        Ok(Self { form: Form::File(bytes, header.format), size: header.size })
    }

    /// Whether an image file that could be a frame fails to decode.
    pub(crate) fn is_incomplete(bytes: &Arc<[u8]>) -> bool {
        let is_unfit = Header::read(bytes).is_ok_and(|header| header.check(bytes).is_err());
        !is_unfit && Self::from_file(bytes.clone()).and_then(|picture| picture.to_rgb()).is_err()
    }

    /// The same picture as 8-bit RGB, unless it is an image file.
    pub(crate) fn into_file_or_rgb(self) -> Result<Self> {
        match &self.form {
            Form::Decoded(raster) => raster.to_rgb().map(Self::of_image),
            _ => Ok(self),
        }
    }

    /// What 8-bit RGB leaves out of an image file, if anything.
    pub(crate) fn unseen(&self, masks: &[Mask]) -> Result<Option<Unseen>> {
        match &self.form {
            Form::File(bytes, format) if Header::read(bytes)?.is_more_than_rgb => {
                Ok(Some(Unseen::of(&image_file::decode(bytes, *format)?, masks)))
            }
            _ => Ok(None),
        }
    }

    /// Takes the pixels of a picture that has been decoded.
    pub fn of_image(image: impl Into<Arc<RgbImage>>) -> Self {
        let image = image.into();
        Self { size: image.dimensions(), form: Form::Rgb(image) }
    }

    pub(crate) fn of_raster(raster: Raster) -> Self {
        Self { size: raster.layout().size, form: Form::Decoded(Arc::new(raster)) }
    }

    /// The number of pixels.
    pub fn pixels(&self) -> usize {
        self.size.0 as usize * self.size.1 as usize
    }

    /// The width and height as shown, which for an image file depends on its EXIF orientation.
    pub fn size(&self) -> Result<(u32, u32)> {
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        let Form::File(bytes, format) = &self.form else { return Ok(self.size) };
        Ok(match image_file::orientation(bytes, *format)? {
            Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH => (self.size.1, self.size.0),
            _ => self.size,
        })
    }

    /// The bytes of the image file that the picture came from.
    pub fn file(&self) -> Option<&Arc<[u8]>> {
        match &self.form {
            Form::File(bytes, _) => Some(bytes),
            _ => None,
        }
    }

    /// The picture as 8-bit RGB. Transparency is ignored, and HDR is not tone-mapped.
    pub fn to_rgb(&self) -> Result<Arc<RgbImage>> {
        match &self.form {
            Form::Rgb(image) => Ok(image.clone()),
            Form::Decoded(raster) => raster.to_rgb().map(Arc::new),
            Form::File(bytes, format) => Ok(Arc::new(image_file::decode(bytes, *format)?.into_rgb8())),
        }
    }

    /// As [`to_rgb`](Self::to_rgb), for telling pictures apart. What is transparent is grey, and a file of more than
    /// 8 bits is stretched to full contrast, since depth and thermal cameras use a small part of their range.
    pub fn to_visible(&self) -> Result<Arc<RgbImage>> {
        match &self.form {
            Form::File(bytes, format) if Header::read(bytes)?.is_more_than_rgb => {
                Ok(Arc::new(image_file::visible(&image_file::decode(bytes, *format)?)))
            }
            _ => self.to_rgb(),
        }
    }

    /// The image file that the picture came from, or else a PNG of it.
    pub fn to_file(&self) -> Result<Arc<[u8]>> {
        if let Some(bytes) = self.file() {
            return Ok(bytes.clone());
        }
        let mut png = Vec::new();
        self.to_rgb()?.write_with_encoder(PngEncoder::new(&mut png)).context("a PNG cannot be made")?;
        Ok(png.into())
    }

    /// The usual extension of what [`to_file`](Self::to_file) gives.
    pub fn extension(&self) -> &'static str {
        match &self.form {
            Form::File(_, format) => format.extensions_str().first().unwrap_or(&"png"),
            _ => "png",
        }
    }

    /// A JPEG of the picture that fits in a square of this side.
    pub fn to_thumbnail(&self, side: u32) -> Result<Vec<u8>> {
        let image = self.to_rgb()?;
        let longest = image.width().max(image.height()).max(side);
        let [width, height] = [image.width(), image.height()].map(|length| (length * side / longest).max(1));
        to_jpeg(&resize(&image, width, height), 85)
    }

    pub(crate) fn to_raster(&self) -> Result<Arc<Raster>> {
        match &self.form {
            Form::Decoded(raster) => Ok(raster.clone()),
            _ => Ok(Arc::new(Raster::from_rgb(&*self.to_rgb()?)?)),
        }
    }
}

pub(crate) fn check_size(width: u32, height: u32) -> Result<()> {
    if width == 0 || height == 0 {
        return Err(Error::Footage(format!("a frame of {width}x{height} has no pixels")));
    }
    if width.max(height) > MAX_SIDE || u64::from(width) * u64::from(height) > MAX_PIXELS {
        let limit = format!("{MAX_SIDE} pixels a side, and the area of 8192x4320");
        return Err(Error::Footage(format!("a frame of {width}x{height} is past the limit of {limit}")));
    }
    Ok(())
}

pub(crate) fn to_jpeg(image: &RgbImage, quality: u8) -> Result<Vec<u8>> {
    let mut jpeg = Vec::new();
    image
        .write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, quality))
        .context("a JPEG cannot be made")?;
    Ok(jpeg)
}

/// Stretches an image to a size, with every source pixel counted.
pub(crate) fn resize(image: &RgbImage, width: u32, height: u32) -> RgbImage {
    let mut resized = RgbImage::new(width, height);
    // With the type of pixel fixed here, the code for a dozen others is not compiled.
    let source = TypedImageRef::<U8x3>::from_buffer(image.width(), image.height(), image);
    let target = TypedImage::<U8x3>::from_buffer(width, height, &mut resized);
    let (source, mut target) = source.ok().zip(target.ok()).expect("an image's buffer has its size");
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
    Resizer::new().resize_typed(&source, &mut target, &options).expect("nothing is cropped");
    resized
}
