//! Coding sound again as AAC, for a container that cannot hold it as it is.

use ffmpeg_next::codec::{Context as AvContext, Flags, Id};
use ffmpeg_next::format::Sample;
use ffmpeg_next::format::sample::Type;
use ffmpeg_next::{ChannelLayout, decoder, encoder, frame};

use super::{Codec, Packet, Ratio};
use crate::error::Context;
use crate::{Error, Result, SECOND};

const FORMAT: Sample = Sample::F32(Type::Planar);
const BITS_PER_SAMPLE: usize = 2;
/// Sound that starts later than this after the sound before it is no continuation of that.
const GAP: i64 = SECOND / 5;

pub(super) struct Converter {
    decoder: decoder::Audio,
    pub encoder: encoder::audio::Encoder,
    /// The time of one sample.
    pub tick: Ratio,
    /// Each channel's samples that wait for a whole frame, and the time of the first in ticks.
    waiting: Vec<Vec<f32>>,
    start: i64,
}

impl Converter {
    pub fn new(codec: &Codec) -> Result<Self> {
        let failure = format!("{} sound cannot be converted; export to .mkv, or with --no-sound", codec.name);
        let decoder = AvContext::from_parameters(codec.to_parameters()?).and_then(|it| it.decoder().audio());
        let decoder = decoder.context(&failure)?;
        let aac = encoder::find(Id::AAC).ok_or_else(|| Error::Footage(failure.clone()))?;
        let mut audio = AvContext::new_with_codec(aac).encoder().audio().context(&failure)?;
        audio.set_rate(codec.sample_rate);
        audio.set_time_base((1, codec.sample_rate));
        audio.set_format(FORMAT);
        audio.set_channel_layout(ChannelLayout::default(codec.channels));
        audio.set_bit_rate(
            BITS_PER_SAMPLE * codec.sample_rate as usize * codec.channels.clamp(1, 64) as usize,
        );
        audio.set_flags(Flags::GLOBAL_HEADER);
        let encoder = audio.open().context(&failure)?;
        let waiting = vec![Vec::new(); codec.channels as usize];
        Ok(Self { decoder, encoder, tick: Ratio(1, codec.sample_rate), waiting, start: i64::MIN / 2 })
    }

    /// Takes a packet that starts at a time in nanoseconds, and returns those that are ready. A damaged one is a gap.
    pub fn convert(&mut self, packet: &Packet, time: i64) -> Result<Vec<Packet>> {
        let mut packets = Vec::new();
        let (start, end) = (self.tick.ticks(time), self.start + self.waiting[0].len() as i64);
        if start - end > self.tick.ticks(GAP) {
            self.encode(true, &mut packets)?;
            self.start = start.max(self.start);
        }
        let _ = self.decoder.send_packet(&packet.to_av());
        let mut decoded = frame::Audio::empty();
        while self.decoder.receive_frame(&mut decoded).is_ok() {
            let channels = self.waiting.len();
            for (channel, waiting) in self.waiting.iter_mut().enumerate() {
                waiting.extend(samples(&decoded, channel, channels));
            }
        }
        self.encode(false, &mut packets).map(|()| packets)
    }

    /// Returns the remaining packets.
    pub fn finish(&mut self) -> Result<Vec<Packet>> {
        let mut packets = Vec::new();
        self.encode(true, &mut packets)?;
        self.encoder.send_eof().context("the sound cannot be converted")?;
        self.drain(&mut packets);
        Ok(packets)
    }

    /// Encodes the whole frames that wait, and if it `pads`, the rest with silence.
    fn encode(&mut self, pads: bool, packets: &mut Vec<Packet>) -> Result<()> {
        let length = self.encoder.frame_size() as usize;
        while self.waiting[0].len() >= if pads { 1 } else { length } {
            let mut frame = frame::Audio::new(FORMAT, length, self.encoder.channel_layout());
            for (channel, waiting) in self.waiting.iter_mut().enumerate() {
                waiting.resize(length.max(waiting.len()), 0.0);
                frame.plane_mut(channel).copy_from_slice(waiting.drain(..length).as_slice());
            }
            frame.set_pts(Some(self.start));
            self.start += length as i64;
            self.encoder.send_frame(&frame).context("the sound cannot be converted")?;
            self.drain(packets);
        }
        Ok(())
    }

    fn drain(&mut self, packets: &mut Vec<Packet>) {
        let mut packet = ffmpeg_next::Packet::empty();
        while self.encoder.receive_packet(&mut packet).is_ok() {
            packets.push(Packet::from_av(&packet));
        }
    }
}

/// One channel of a frame, from -1 to 1. It is silent if the frame has other channels than its track said.
fn samples(frame: &frame::Audio, channel: usize, channels: usize) -> Vec<f32> {
    let (format, size) = (frame.format(), frame.format().bytes());
    if usize::from(frame.channels()) != channels {
        return vec![0.0; frame.samples()];
    }
    let (plane, first, step) = if format.is_planar() { (channel, 0, 1) } else { (0, channel, channels) };
    #[allow(unsafe_code, reason = "ffmpeg-next takes every plane but the first for empty")]
    // SAFETY: a decoded frame has this plane, with so many samples of its format.
    let bytes = unsafe {
        std::slice::from_raw_parts(*(*frame.as_ptr()).extended_data.add(plane), frame.samples() * step * size)
    };
    let value = |bytes: &[u8]| match (format, bytes) {
        (Sample::U8(_), &[level]) => f32::from(level) / 128.0 - 1.0,
        (Sample::I16(_), &[a, b]) => f32::from(i16::from_ne_bytes([a, b])) / 32_768.0,
        (Sample::I32(_), &[a, b, c, d]) => i32::from_ne_bytes([a, b, c, d]) as f32 / 2_147_483_648.0,
        (Sample::F32(_), &[a, b, c, d]) => f32::from_ne_bytes([a, b, c, d]),
        (Sample::F64(_), bytes) => bytes.try_into().map_or(0.0, f64::from_ne_bytes) as f32,
        _ => 0.0,
    };
    bytes.chunks_exact(size).skip(first).step_by(step).map(value).collect()
}
