use ffmpeg_next::codec::Context as AvContext;
use ffmpeg_next::{Dictionary, decoder, frame, picture};

use super::orientation::Orientation;
use super::{Codec, Packet, Raster, prepare};
use crate::error::Context;
use crate::picture::check_size;
use crate::{Error, MAX_PIXELS, Result};

/// Turns packets into upright pictures.
///
/// It uses one thread, so that even damaged packets give the same pictures whenever they are read.
pub(crate) struct Decoder {
    inner: decoder::Opened,
    orientation: Orientation,
    /// How many packets were refused, or gave a picture with errors in it.
    pub faults: u64,
}

/// A picture, with the `time` of the packet that it came from.
pub(crate) struct Decoded {
    pub raster: Raster,
    pub time: Option<i64>,
    pub is_damaged: bool,
    /// Whether decoding can start at its packet.
    pub is_key: bool,
}

impl Decoder {
    pub fn new(codec: &Codec) -> Result<Self> {
        prepare()?;
        let parameters = codec.to_parameters()?;
        let missing = || Error::Footage(format!("this FFmpeg has no decoder for {}", codec.name));
        let implementation = decoder::find(parameters.id()).ok_or_else(missing)?;
        // Decoders count the padding of a picture toward the limit.
        let limit = (MAX_PIXELS + MAX_PIXELS / 8).to_string();
        let options = Dictionary::from_iter([("threads", "1"), ("max_pixels", &limit)]);
        let context = AvContext::from_parameters(parameters);
        let inner = context.and_then(|context| context.decoder().open_as_with(implementation, options));
        let inner = inner.context(&format!("the {} decoder cannot start", codec.name))?;
        Ok(Self { inner, orientation: codec.orientation, faults: 0 })
    }

    /// Feeds a packet, or `None` once there are no more. Take every picture before the next call.
    pub fn send(&mut self, packet: Option<&Packet>) {
        let sent = match packet {
            Some(packet) => self.inner.send_packet(&packet.to_av()),
            None => self.inner.send_eof(),
        };
        self.faults += u64::from(sent.is_err());
    }

    /// The next picture in order of display, if one is ready.
    pub fn receive(&mut self) -> Result<Option<Decoded>> {
        let mut frame = frame::Video::empty();
        match self.inner.receive_frame(&mut frame) {
            Ok(()) => {}
            Err(
                ffmpeg_next::Error::Eof | ffmpeg_next::Error::Other { errno: ffmpeg_next::error::EAGAIN },
            ) => {
                return Ok(None);
            }
            Err(_) => {
                self.faults += 1;
                return Ok(None);
            }
        }
        check_size(frame.width(), frame.height())?;
        let (time, is_damaged) = (frame.pts(), frame.is_corrupt() || frame.has_decode_errors());
        self.faults += u64::from(is_damaged);
        let is_key = frame.is_key() && frame.kind() == picture::Type::I;
        Ok(Some(Decoded { raster: self.orientation.apply(Raster { frame })?, time, is_damaged, is_key }))
    }
}
