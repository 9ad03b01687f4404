use ffmpeg_next::codec::{Context as AvContext, Flags};
use ffmpeg_next::format::Pixel;
use ffmpeg_next::{Dictionary, encoder, picture};

use super::{Layout, Packet, Raster, Ratio, prepare};
use crate::error::Context;
use crate::{Error, Result};

/// x264's output depends on its number of threads, so that must not depend on the machine.
const THREADS: &str = "3";
const FAILURE: &str = "x264 cannot encode this picture";

/// x264 at its `veryfast` preset.
pub(crate) struct Encoder {
    pub(super) inner: encoder::video::Encoder,
    pub layout: Layout,
}

impl Encoder {
    /// For a reel: pictures one `period` apart, with the parameter sets among the packets.
    pub fn for_reel(layout: Layout, crf: u8, period: Ratio) -> Result<Self> {
        Self::new(layout, crf, period, period, false)
    }

    /// For a file. It has no B-frames, with which MP4 cannot hold uneven times and an exact duration.
    pub fn for_movie(layout: Layout, crf: u8, period: Ratio, tick: Ratio) -> Result<Self> {
        Self::new(layout, crf, period, tick, true)
    }

    fn new(layout: Layout, crf: u8, period: Ratio, tick: Ratio, is_movie: bool) -> Result<Self> {
        prepare();
        let name = if layout.format == Pixel::RGB24 { "libx264rgb" } else { "libx264" };
        let missing = || Error::Footage(format!("this FFmpeg was built without {name}, which video needs"));
        let codec = encoder::find_by_name(name).ok_or_else(missing)?;
        let mut video = AvContext::new_with_codec(codec).encoder().video().context(FAILURE)?;
        video.set_width(layout.size.0);
        video.set_height(layout.size.1);
        video.set_format(layout.format);
        video.set_aspect_ratio(layout.pixel_aspect);
        video.set_time_base(tick.rational());
        video.set_frame_rate(Some(period.rational().invert()));
        if is_movie {
            video.set_flags(Flags::GLOBAL_HEADER);
            video.set_max_b_frames(0);
        }
        let mut options = Dictionary::from_iter([("preset", "veryfast"), ("threads", THREADS)]);
        options.set("crf", &crf.to_string());
        let names = ["color_primaries", "color_trc", "colorspace", "color_range"];
        for (name, value) in names.into_iter().zip(layout.colour).filter(|(_, value)| *value > 0) {
            options.set(name, &value.to_string());
        }
        Ok(Self { inner: video.open_with(options).context(FAILURE)?, layout })
    }

    /// Feeds a picture at a time in ticks, and returns the packets that are ready.
    pub fn encode(&mut self, raster: &Raster, time: i64) -> Result<Vec<Packet>> {
        let mut frame = raster.convert(&self.layout)?.frame;
        frame.set_pts(Some(time));
        // Otherwise x264 would copy the source's choice of key frames and B-frames.
        frame.set_kind(picture::Type::None);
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
