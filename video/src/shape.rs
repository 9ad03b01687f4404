//! A frame's size and kind of file, and making a picture fit them.

use std::io::Cursor;

use image::ImageFormat;
use image::codecs::pnm::{PnmEncoder, PnmSubtype, SampleEncoding};
use serde::{Deserialize, Serialize};

use crate::error::Context;
use crate::picture::{Form, check_size, resize, to_jpeg};
use crate::{Picture, Result};

const JPEG_QUALITY: u8 = 90;

/// What a reader must get for a frame, so that an exported file has the size that its labels were made for and the
/// format that its name says. The order of its fields, and of the kinds of file, is part of the format of snippets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub(crate) size: (u32, u32),
    /// Video has none.
    pub(crate) file: Option<FileKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FileKind {
    Png,
    Jpeg,
    WebP,
    Tiff,
    Bmp,
    Pnm,
}

const FORMATS: [(FileKind, ImageFormat); 6] = [
    (FileKind::Png, ImageFormat::Png),
    (FileKind::Jpeg, ImageFormat::Jpeg),
    (FileKind::WebP, ImageFormat::WebP),
    (FileKind::Tiff, ImageFormat::Tiff),
    (FileKind::Bmp, ImageFormat::Bmp),
    (FileKind::Pnm, ImageFormat::Pnm),
];

impl Picture {
    /// Its size as shown, and its kind of file.
    pub fn shape(&self) -> Result<Shape> {
        let own = |format| FORMATS.into_iter().find(|(_, known)| *known == format).map(|(kind, _)| kind);
        let file = if let Form::File(_, format) = self.form { own(format) } else { None };
        Ok(Shape { size: self.size()?, file })
    }

    /// The same picture, stretched and coded to have a shape.
    pub fn in_shape(&self, shape: Shape) -> Result<Self> {
        if self.shape()? == shape {
            return Ok(self.clone());
        }
        let (width, height) = shape.size;
        check_size(width, height)?;
        let (image, mut file) = (resize(&*self.to_rgb()?, width, height), Vec::new());
        let written = match FORMATS.into_iter().find(|(kind, _)| Some(*kind) == shape.file) {
            None => return Self::from_rgb(width, height, image.into_raw()),
            Some((FileKind::Jpeg, _)) => return Self::from_file(to_jpeg(&image, JPEG_QUALITY)?.into()),
            Some((FileKind::Pnm, _)) => {
                let pixmap = PnmSubtype::Pixmap(SampleEncoding::Binary);
                image.write_with_encoder(PnmEncoder::new(&mut file).with_subtype(pixmap))
            }
            Some((_, format)) => image.write_to(&mut Cursor::new(&mut file), format),
        };
        written.context("an image file cannot be made")?;
        Self::from_file(file.into())
    }
}
