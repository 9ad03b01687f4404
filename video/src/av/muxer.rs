//! Writing an MP4 or Matroska file.

use std::path::Path;

use ffmpeg_next::format::context::Output;
use ffmpeg_next::{Dictionary, codec, encoder, format};

use super::converter::Converter;
use super::{Codec, Packet, Ratio, Sound, file_url};
use crate::error::Context;
use crate::source::Timing;
use crate::{Error, Result};

const FAILURE: &str = "the file cannot be written";
/// The sound that players take from an MP4.
const MP4_SOUND: [&str; 7] = ["aac", "ac3", "alac", "eac3", "mp2", "mp3", "opus"];

/// Track 0 has the pictures, and the sound tracks follow.
pub(crate) struct Muxer {
    output: Output,
    pub is_mp4: bool,
    tracks: Vec<Track>,
}

struct Track {
    /// The tick that the container chose for it.
    tick: Ratio,
    /// When its last packet is decoded, in those.
    last: Option<i64>,
    converter: Option<Converter>,
}

impl Muxer {
    pub fn create(
        path: &Path,
        video: &Codec,
        Timing { period, tick }: Timing,
        sounds: &[Sound],
    ) -> Result<Self> {
        super::prepare()?;
        let mut output = format::output(&file_url(path)?).context(FAILURE)?;
        let is_mp4 = output.format().name() != "matroska";
        let mut converters = vec![None];
        let mut add = |codec: &Codec, tick: Ratio, rate: Option<Ratio>| {
            let mut stream = output.add_stream(encoder::find(codec::Id::None)).context(FAILURE)?;
            stream.set_parameters(codec.for_container(is_mp4).to_parameters()?);
            stream.set_time_base(tick.rational());
            rate.into_iter().for_each(|period| stream.set_avg_frame_rate(period.rational().invert()));
            Ok::<_, Error>(())
        };
        add(video, tick, Some(period))?;
        for Sound { codec, .. } in sounds {
            let converter =
                (is_mp4 && !MP4_SOUND.contains(&&*codec.name)).then(|| Converter::new(codec)).transpose()?;
            let converted = converter.as_ref().map(|converter| Codec::of(&(&converter.encoder).into()));
            add(converted.as_ref().unwrap_or(codec), Ratio(1, codec.sample_rate), None)?;
            converters.push(converter);
        }
        let timescale = tick.1.to_string();
        let options = Dictionary::from_iter([("movflags", "+faststart"), ("movie_timescale", &timescale)]);
        if let Err(error) = output.write_header_with(options) {
            let names = Vec::from_iter(sounds.iter().map(|sound| &*sound.codec.name)).join(" and ");
            let refusal = format!("this kind of file cannot hold {names} sound; export with --no-sound");
            return Err(error).context(if sounds.is_empty() { FAILURE } else { &refusal });
        }
        let ticks = output.streams().map(|stream| Ratio::of(stream.time_base()).unwrap_or(tick));
        let tracks =
            ticks.zip(converters).map(|(tick, converter)| Track { tick, last: None, converter }).collect();
        Ok(Self { output, is_mp4, tracks })
    }

    /// Whether a sound track is coded again.
    pub fn converts(&self, track: usize) -> bool {
        self.tracks[track].converter.is_some()
    }

    /// Writes a picture that is decoded at one time and shown at another, and lasts `duration`, all in nanoseconds.
    pub fn write_picture(
        &mut self,
        packet: &Packet,
        [decoded, shown]: [i64; 2],
        duration: i64,
    ) -> Result<()> {
        let Track { tick, last, .. } = self.tracks[0];
        let start = tick.ticks(decoded).max(last.map_or(i64::MIN, |last| last + 1));
        let length = tick.ticks(shown + duration) - tick.ticks(shown);
        self.write(0, packet, [start, tick.ticks(shown).max(start)], length)
    }

    /// Writes sound that starts at `time` and lasts `duration`, both in nanoseconds.
    pub fn write_sound(&mut self, track: usize, packet: &Packet, time: i64, duration: i64) -> Result<()> {
        let Some(converter) = &mut self.tracks[track].converter else {
            return self.copy_sound(track, packet, time, duration);
        };
        let (packets, tick) = (converter.convert(packet, time)?, converter.tick);
        self.write_converted(track, &packets, tick)
    }

    pub fn finish(mut self) -> Result<()> {
        for track in 0..self.tracks.len() {
            if let Some(mut converter) = self.tracks[track].converter.take() {
                self.write_converted(track, &converter.finish()?, converter.tick)?;
            }
        }
        self.output.write_trailer().map_err(|error| self.failure(error))
    }

    fn write_converted(&mut self, track: usize, packets: &[Packet], tick: Ratio) -> Result<()> {
        packets.iter().try_for_each(|packet| {
            self.copy_sound(
                track,
                packet,
                tick.nanoseconds(packet.time.unwrap_or(0)),
                tick.nanoseconds(packet.duration),
            )
        })
    }

    fn copy_sound(&mut self, track: usize, packet: &Packet, time: i64, duration: i64) -> Result<()> {
        let Track { tick, last, .. } = self.tracks[track];
        let start = tick.ticks(time);
        // Matroska has no times below zero, and would move the pictures to make room for such sound.
        if last.is_some_and(|last| start <= last) || (start < 0 && !self.is_mp4) {
            return Ok(());
        }
        self.write(
            track,
            &Packet { is_key: true, ..packet.clone() },
            [start; 2],
            tick.ticks(time + duration) - start,
        )
    }

    fn write(
        &mut self,
        track: usize,
        packet: &Packet,
        [decoded, shown]: [i64; 2],
        length: i64,
    ) -> Result<()> {
        let last = self.tracks[track].last.replace(decoded);
        if self.is_mp4 && shown + length - last.unwrap_or(decoded) >= i32::MAX.into() {
            let advice = "export with --skip-gaps, or to .mkv";
            return Err(Error::Footage(format!("MP4 cannot hold so long a gap between frames; {advice}")));
        }
        let mut packet = Packet { is_hidden: false, ..packet.clone() }.to_av();
        packet.set_stream(track);
        packet.set_pts(Some(shown));
        packet.set_dts(Some(decoded));
        packet.set_duration(length.max(1));
        packet.write_interleaved(&mut self.output).map_err(|error| self.failure(error))
    }

    /// The pictures have been decoded, so a packet that the container refuses is the source's sound.
    fn failure(&self, error: ffmpeg_next::Error) -> Error {
        use ffmpeg_next::Error::{InvalidData, Other};
        Error::Footage(match error {
            InvalidData | Other { errno: ffmpeg_next::error::EINVAL } if self.tracks.len() > 1 => {
                "the sound is damaged, and this kind of file cannot hold it; export with --no-sound".into()
            }
            _ => format!("{FAILURE} ({error})"),
        })
    }
}
