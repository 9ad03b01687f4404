//! Making a reel that gives back exactly the pictures that it was given.

use std::collections::VecDeque;
use std::sync::Arc;

use image::RgbImage;

use crate::encoding::{Encoding, Output};
use crate::{Codec, Coded, Coding, Error, Picture, Ratio, Reel, Result};

/// Takes one snippet's pictures: all image files, which keep their bytes, or all pixels, which x264 codes as RGB.
pub struct Lossless {
    period: Ratio,
    files: Vec<Arc<[u8]>>,
    encoding: Option<Encoding>,
    coded: Option<Coded>,
    /// The hash of each picture that has not come back from the encoder.
    in_encoder: VecDeque<blake3::Hash>,
}

impl Lossless {
    /// For frames that are nominally one `period` apart.
    pub fn new(period: Ratio) -> Self {
        Self { period, files: Vec::new(), encoding: None, coded: None, in_encoder: VecDeque::new() }
    }

    /// Adds the next picture.
    pub fn add(&mut self, picture: &Picture) -> Result<()> {
        if let Some(file) = picture.file() {
            self.files.push(file.clone());
            return Ok(());
        }
        let raster = picture.to_raster()?;
        let layout = raster.layout().lossless();
        if self.encoding.as_ref().is_some_and(|encoding| encoding.layout != layout) {
            self.flush()?;
        }
        let mut encoding = self
            .encoding
            .take()
            .map_or_else(|| Encoding::start(layout, Coding::LOSSLESS, self.period), Ok)?;
        self.in_encoder.push_back(hash_pixels(&*picture.to_rgb()?));
        let output = encoding.add(raster.share(), None)?;
        self.accept(&encoding.codec, output)?;
        self.encoding = Some(encoding);
        Ok(())
    }

    /// The reel, unless no picture was added.
    pub fn finish(mut self) -> Result<Option<Reel>> {
        self.flush()?;
        let coded = self.coded.map(|coded| Reel::Coded(coded.into()));
        Ok(if self.files.is_empty() { coded } else { Some(Reel::Files(self.files)) })
    }

    fn flush(&mut self) -> Result<()> {
        let Some(encoding) = self.encoding.take() else { return Ok(()) };
        let codec = encoding.codec.clone();
        encoding.finish().try_for_each(|output| self.accept(&codec, output?))?;
        if self.in_encoder.is_empty() { Ok(()) } else { Err(changed()) }
    }

    fn accept(&mut self, codec: &Codec, output: Output) -> Result<()> {
        Coded::extend(&mut self.coded, codec, output.packets);
        for raster in output.pictures {
            if self.in_encoder.pop_front() != Some(hash_pixels(&raster.to_rgb()?)) {
                return Err(changed());
            }
        }
        Ok(())
    }
}

pub(crate) fn hash_pixels(image: &RgbImage) -> blake3::Hash {
    blake3::Hasher::new_derive_key("pixels").update(&image.width().to_le_bytes()).update(image).finalize()
}

fn changed() -> Error {
    Error::Footage("this FFmpeg's x264 does not give a picture back exactly".into())
}
