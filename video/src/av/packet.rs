#![allow(unsafe_code, reason = "ffmpeg-next can read a packet's side data, but not add it")]

use ffmpeg_next::ffi::av_packet_new_side_data;
use ffmpeg_next::packet::side_data::Type;
use ffmpeg_next::packet::{Flags, Mut};
use serde::{Deserialize, Serialize};

use super::{Codec, Ratio};

/// A piece of a coded track: usually one picture, or some milliseconds of sound.
#[derive(Clone, Debug, Default)]
pub struct Packet {
    /// The coded bytes.
    pub data: Vec<u8>,
    /// When it is presented, in ticks of its track's clock.
    pub time: Option<i64>,
    /// For how many ticks.
    pub duration: i64,
    /// Whether the container says that decoding can start here.
    pub is_key: bool,
    /// It is decoded for the sake of others and not shown, as when an edit list trims a clip.
    pub is_hidden: bool,
    /// What the decoder must be told before this packet.
    pub setup: Vec<(Setup, Vec<u8>)>,
    /// About where it starts in the file that it was read from.
    pub position: u64,
}

/// A kind of change to a decoder's state that travels beside the packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Setup {
    /// New parameter sets, in place of the track's.
    Header,
    /// A new colour table.
    Palette,
}

/// A stretch of one sound track, as the source coded it.
#[derive(Clone, Debug)]
pub struct Sound {
    /// Which of the recording's sound tracks this is, from 0.
    pub track: u32,
    /// How to decode it.
    pub codec: Codec,
    /// The tick of the packets' times.
    pub tick: Ratio,
    /// The time of tick 0, in nanoseconds on the frames' clock.
    pub origin: i64,
    /// Each has a time.
    pub packets: Vec<Packet>,
}

impl Sound {
    /// When one of the packets starts and for how long it lasts, in nanoseconds on the frames' clock.
    pub fn span(&self, packet: &Packet) -> (i64, i64) {
        let start = self.origin.saturating_add(self.tick.nanoseconds(packet.time.unwrap_or(0)));
        (start, self.tick.nanoseconds(packet.duration))
    }
}

const SETUPS: [(Setup, Type); 2] = [(Setup::Header, Type::NewExtraData), (Setup::Palette, Type::Palette)];

impl Packet {
    pub(super) fn from_av(packet: &ffmpeg_next::Packet) -> Self {
        let setup = packet.side_data().filter_map(|side| {
            let (setup, _) = SETUPS.iter().find(|(_, kind)| *kind == side.kind())?;
            Some((*setup, side.data().to_vec()))
        });
        // SAFETY: the pointer is to the live packet. `flags()` drops the bit that marks a hidden packet.
        let flags = unsafe { (*ffmpeg_next::packet::Ref::as_ptr(packet)).flags };
        Self {
            data: packet.data().unwrap_or_default().into(),
            time: packet.pts(),
            duration: packet.duration(),
            is_key: packet.is_key(),
            is_hidden: flags & ffmpeg_next::ffi::AV_PKT_FLAG_DISCARD != 0,
            setup: setup.collect(),
            position: 0,
        }
    }

    pub(super) fn to_av(&self) -> ffmpeg_next::Packet {
        let mut packet = ffmpeg_next::Packet::copy(&self.data);
        packet.set_pts(self.time);
        packet.set_duration(self.duration);
        packet.set_flags(if self.is_key { Flags::KEY } else { Flags::empty() });
        if self.is_hidden {
            // SAFETY: the pointer is to the packet that was just made.
            unsafe { (*packet.as_mut_ptr()).flags |= ffmpeg_next::ffi::AV_PKT_FLAG_DISCARD };
        }
        for (setup, bytes) in &self.setup {
            let kind = SETUPS[*setup as usize].1;
            // SAFETY: FFmpeg returns null, or a buffer of the length asked for that the packet owns.
            unsafe {
                let buffer = av_packet_new_side_data(packet.as_mut_ptr(), kind.into(), bytes.len());
                if !buffer.is_null() {
                    buffer.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                }
            }
        }
        packet
    }
}
