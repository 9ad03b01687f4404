//! Reading only what is new of a video file that has grown.

use std::collections::BTreeSet;

use crate::{Packet, Ratio, Sound};

/// The frames that a file gave when it was shorter. Times are nanoseconds after its first frame.
#[derive(Clone, Debug)]
pub struct Known {
    /// How many there were.
    pub frames: u64,
    /// Every frame before this time was among them.
    pub until: i64,
    /// The times of the others. A cut may have taken frames between these, which are decoded later than they are shown.
    pub times: BTreeSet<i64>,
}

/// Has a decoder pass over the known frames.
pub(super) struct Skipper {
    pub known: Known,
    /// The time of the file's first frame, on its own clock.
    pub origin: i64,
    pub packets: u64,
}

impl Skipper {
    /// The time of the last known frame, on the file's clock.
    pub fn last(&self) -> i64 {
        self.origin.saturating_add(self.known.times.last().copied().unwrap_or(self.known.until))
    }

    /// Hides the known frames among the next packets, and drops the sound that came with those.
    pub fn hide(&mut self, packets: &mut [Packet], sound: &mut Vec<Sound>, tick: Ratio) {
        for packet in packets {
            self.packets += 1;
            packet.is_hidden |= match packet.time.map(|time| tick.nanoseconds(time) - self.origin) {
                Some(time) => time < self.known.until || self.known.times.contains(&time),
                None => self.packets <= self.known.frames,
            };
        }
        for track in sound.iter_mut() {
            let known = track.packets.partition_point(|packet| track.span(packet).0 < self.last());
            track.packets.drain(..known);
        }
        sound.retain(|track| !track.packets.is_empty());
    }
}
