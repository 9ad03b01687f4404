use ffmpeg_next::codec::{Context as AvContext, Flags};
use ffmpeg_next::format::Pixel;
use ffmpeg_next::{Dictionary, encoder, picture};

use super::{Codec, Layout, Offsets, Packet, Raster, Ratio, prepare};
use crate::error::Context;
use crate::{Coding, Error, Result, Standard};

const FAILURE: &str = "this picture cannot be encoded";

pub(crate) struct Encoder {
    inner: encoder::video::Encoder,
    pub layout: Layout,
}

impl Standard {
    /// Fails if this FFmpeg cannot encode it.
    pub fn check(self) -> Result<()> {
        find(self.encoder()).map(drop)
    }
}

fn find(name: &str) -> Result<ffmpeg_next::Codec> {
    prepare()?;
    let missing = || Error::Setting(format!("this FFmpeg was built without the encoder {name}"));
    encoder::find_by_name(name).ok_or_else(missing)
}

impl Encoder {
    /// For a reel, whose pictures are one `period` apart.
    pub fn for_reel(layout: Layout, coding: Coding, period: Ratio) -> Result<Self> {
        let options = coding.options(layout.size.0 as usize * layout.size.1 as usize);
        let options = options.iter().map(|(key, value)| (*key, value.as_str())).collect();
        Self::new(layout, coding.standard, options, period, period)
    }

    /// For a file. It has no B-frames, with which MP4 cannot hold uneven times and an exact duration.
    pub fn for_movie(layout: Layout, crf: u8, period: Ratio, tick: Ratio) -> Result<Self> {
        let options = [("preset", "veryfast"), ("threads", "3"), ("bf", "0"), ("crf", &crf.to_string())];
        Self::new(layout, Standard::H264, options.into_iter().collect(), period, tick)
    }

    fn new(
        layout: Layout,
        standard: Standard,
        mut options: Dictionary,
        period: Ratio,
        tick: Ratio,
    ) -> Result<Self> {
        let codec = find(if layout.format == Pixel::RGB24 { "libx264rgb" } else { standard.encoder() })?;
        let mut video = AvContext::new_with_codec(codec).encoder().video().context(FAILURE)?;
        video.set_width(layout.size.0);
        video.set_height(layout.size.1);
        video.set_format(layout.format);
        video.set_aspect_ratio(layout.pixel_aspect);
        video.set_time_base(tick.rational());
        video.set_frame_rate(Some(period.rational().invert()));
        video.set_flags(Flags::GLOBAL_HEADER);
        let names = ["color_primaries", "color_trc", "colorspace", "color_range"];
        for (name, value) in names.into_iter().zip(layout.colour).filter(|(_, value)| *value > 0) {
            options.set(name, &value.to_string());
        }
        Ok(Self { inner: video.open_with(options).context(FAILURE)?, layout })
    }

    /// How to decode its packets.
    pub fn codec(&self) -> Codec {
        Codec::of(&(&self.inner).into())
    }

    /// Feeds a picture at a time in ticks, and returns the packets that are ready.
    pub fn encode(&mut self, raster: &Raster, time: i64, offsets: Option<&Offsets>) -> Result<Vec<Packet>> {
        let mut frame = raster.convert(&self.layout)?.frame;
        frame.set_pts(Some(time));
        // Otherwise the encoder would copy the source's choice of key frames and B-frames.
        frame.set_kind(picture::Type::None);
        if let Some(offsets) = offsets {
            offsets.attach(&mut frame, if self.layout.is_deep() { 63 } else { 51 });
        }
        self.inner.send_frame(&frame).context(FAILURE)?;
        self.drain()
    }

    /// Returns the remaining packets.
    pub fn finish(&mut self) -> Result<Vec<Packet>> {
        self.inner.send_eof().context(FAILURE)?;
        self.drain()
    }

    fn drain(&mut self) -> Result<Vec<Packet>> {
        let mut packets = Vec::new();
        loop {
            let mut packet = ffmpeg_next::Packet::empty();
            match self.inner.receive_packet(&mut packet) {
                Ok(()) => packets.push(Packet::from_av(&packet)),
                Err(
                    ffmpeg_next::Error::Eof | ffmpeg_next::Error::Other { errno: ffmpeg_next::error::EAGAIN },
                ) => {
                    return Ok(packets);
                }
                Err(error) => return Err(error).context(FAILURE),
            }
        }
    }
}
