//! Making a reel that gives back exactly the pictures that it was given.

use std::collections::VecDeque;
use std::sync::Arc;

use image::RgbImage;

use crate::encoding::{Encoding, Output};
use crate::{Codec, Coded, Error, Packet, Picture, Ratio, Reel, Result};

/// Takes one snippet's pictures: all image files, which keep their bytes, or all pixels, which x264 codes as RGB.
pub struct Lossless {
    period: Ratio,
    files: Vec<Arc<[u8]>>,
    encoding: Option<Encoding>,
    packets: Vec<Packet>,
    /// The hash of each picture that has not come back from the encoder.
    in_encoder: VecDeque<blake3::Hash>,
}

impl Lossless {
    /// For frames that are nominally one `period` apart.
    pub fn new(period: Ratio) -> Self {
        Self { period, files: Vec::new(), encoding: None, packets: Vec::new(), in_encoder: VecDeque::new() }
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
        let encoding = self.encoding.take().map_or_else(|| Encoding::start(layout, 0, self.period), Ok)?;
        self.in_encoder.push_back(hash_pixels(&*picture.to_rgb()?));
        encoding.add(raster).try_for_each(|output| self.accept(output?))?;
        self.encoding = Some(encoding);
        Ok(())
    }

    /// The reel, unless no picture was added.
    pub fn finish(mut self) -> Result<Option<Reel>> {
        self.flush()?;
        Ok(if !self.files.is_empty() {
            Some(Reel::Files(self.files))
        } else if !self.packets.is_empty() {
            Some(Reel::Coded(Arc::new(Coded { codec: Codec::h264(), packets: self.packets })))
        } else {
            None
        })
    }

    fn flush(&mut self) -> Result<()> {
        let Some(encoding) = self.encoding.take() else { return Ok(()) };
        encoding.finish().try_for_each(|output| self.accept(output?))?;
        if self.in_encoder.is_empty() { Ok(()) } else { Err(changed()) }
    }

    fn accept(&mut self, output: Output) -> Result<()> {
        match output {
            Output::Packet(packet) => self.packets.push(packet),
            Output::Picture(raster) => {
                if self.in_encoder.pop_front() != Some(hash_pixels(&raster.to_rgb()?)) {
                    return Err(changed());
                }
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
