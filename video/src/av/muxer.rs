//! Writing an MP4 or Matroska file.

use std::path::Path;

use ffmpeg_next::format::context::Output;
use ffmpeg_next::{Dictionary, codec, encoder, format};

use super::{Codec, Encoder, Packet, Ratio, Sound, file_url};
use crate::error::Context;
use crate::{Error, Result};

const FAILURE: &str = "the file cannot be written";

/// Track 0 has the pictures, and the sound tracks follow.
pub(crate) struct Muxer {
    output: Output,
    is_mp4: bool,
    /// The time of each track's last packet, in the ticks that the container chose for it.
    last_times: Vec<Option<i64>>,
}

impl Muxer {
    pub fn create(path: &Path, video: &Encoder, period: Ratio, sounds: &[Sound]) -> Result<Self> {
        let mut output = format::output(&file_url(path)?).context(FAILURE)?;
        let is_mp4 = output.format().name() != "matroska";
        let tick = video.inner.time_base();
        let mut stream = output.add_stream_with(&video.inner).context(FAILURE)?;
        stream.set_time_base(tick);
        stream.set_avg_frame_rate(period.rational().invert());
        for sound in sounds {
            let mut stream = output.add_stream(encoder::find(codec::Id::None)).context(FAILURE)?;
            // A tag means something only in the container that it came from.
            let mut codec: Codec = sound.codec.clone();
            codec.tag = 0;
            stream.set_parameters(codec.to_parameters()?);
            stream.set_time_base((1, codec.sample_rate));
        }
        let timescale = tick.1.to_string();
        let options = Dictionary::from_iter([("movflags", "+faststart"), ("movie_timescale", &timescale)]);
        if let Err(error) = output.write_header_with(options) {
            let names: Vec<&str> = sounds.iter().map(|sound| &*sound.codec.name).collect();
            return match names.is_empty() {
                true => Err(error).context(FAILURE),
                false => Err(Error::Footage(format!(
                    "this kind of file cannot hold {} sound; export to .mkv, or without sound",
                    names.join(" and ")
                ))),
            };
        }
        Ok(Self { output, is_mp4, last_times: vec![None; 1 + sounds.len()] })
    }

    /// Writes a packet that starts at `time` and lasts `duration`, both in nanoseconds.
    pub fn write(&mut self, track: usize, packet: &Packet, time: i64, duration: i64) -> Result<()> {
        let tick = self.output.stream(track).and_then(|stream| Ratio::of(stream.time_base()));
        let tick = tick.ok_or_else(|| Error::Footage(FAILURE.into()))?;
        let (mut start, end) = (tick.ticks(time), tick.ticks(time + duration));
        let last = self.last_times[track];
        // Matroska has no times below zero, and would move the pictures to make room for such sound.
        if track > 0 && (last.is_some_and(|last| start <= last) || (start < 0 && !self.is_mp4)) {
            return Ok(());
        }
        start = last.map_or(start, |last| start.max(last + 1));
        if self.is_mp4 && end - last.unwrap_or(start) >= i32::MAX.into() {
            let advice = "export to .mkv, or a time range without the gap";
            return Err(Error::Footage(format!("MP4 cannot hold so long a gap between frames; {advice}")));
        }
        self.last_times[track] = Some(start);
        let mut packet =
            Packet { is_hidden: false, is_key: packet.is_key || track > 0, ..packet.clone() }.to_av();
        packet.set_stream(track);
        packet.set_pts(Some(start));
        packet.set_dts(Some(start));
        packet.set_duration((end - start).max(1));
        packet.write_interleaved(&mut self.output).map_err(|error| self.failure(error))
    }

    pub fn finish(mut self) -> Result<()> {
        self.output.write_trailer().map_err(|error| self.failure(error))
    }

    /// The pictures are our own, so a packet that the container refuses is the source's sound.
    fn failure(&self, error: ffmpeg_next::Error) -> Error {
        use ffmpeg_next::Error::{InvalidData, Other};
        Error::Footage(match error {
            InvalidData | Other { errno: ffmpeg_next::error::EINVAL } if self.last_times.len() > 1 => {
                "the sound is damaged, and this kind of file cannot hold it; export without sound".into()
            }
            _ => format!("{FAILURE} ({error})"),
        })
    }
}
