//! Dividing a video's packets into snippets that each decode by themselves.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::SNIPPET_FRAMES;
use crate::av::{Demuxer, Read};
use crate::reel::Feed;
use crate::{Coded, Packet, Result, Setup, Sound};

/// A snippet of fewer frames than usual ends at the first chance after this many bytes.
const SNIPPET_BYTES: usize = 16 << 20;
/// At this size it ends even where decoding cannot start afresh, so that memory stays bounded.
const MAX_SNIPPET_BYTES: usize = 64 << 20;
/// How many packets, from a key frame on, are decoded to find out whether a snippet can start there.
const TRIAL_PACKETS: usize = 10;

/// One snippet's packets.
pub(super) struct Cut {
    pub coded: Coded,
    pub sound: Vec<Sound>,
    pub end: End,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    /// The next snippet does not refer to this one.
    Clean,
    /// The last frames refer to the next snippet's key frame (an open GOP). So both snippets hold it, and
    /// this one's last picture is not one of its frames.
    Shared,
    /// The next snippet needs this one's decoder.
    Forced,
    /// The file ends.
    Last,
}

pub(super) struct Cutter {
    pub demuxer: Demuxer,
    /// Picture packets that have been read and are in no snippet yet.
    ahead: VecDeque<Packet>,
    sound: Vec<Vec<Packet>>,
    /// What a decoder that starts now would have missed.
    setup: BTreeMap<Setup, Vec<u8>>,
    has_open_gops: bool,
}

impl Cutter {
    pub fn new(demuxer: Demuxer) -> Self {
        let sound = vec![Vec::new(); demuxer.sounds.len()];
        Self { demuxer, ahead: VecDeque::new(), sound, setup: BTreeMap::new(), has_open_gops: false }
    }

    pub fn next(&mut self) -> Result<Cut> {
        let (mut packets, mut bytes) = (Vec::new(), 0);
        let end = loop {
            self.read_ahead()?;
            let Some(next) = self.ahead.front_mut() else { break End::Last };
            self.setup.extend(next.setup.iter().cloned());
            let is_due = packets.len() >= SNIPPET_FRAMES || bytes >= SNIPPET_BYTES;
            if is_due && next.is_key {
                next.setup = self.setup.clone().into_iter().collect();
                // Holding a key frame twice must not cost more than half a percent.
                let can_share = 200 * next.data.len() <= bytes || 2 * bytes >= MAX_SNIPPET_BYTES;
                match if can_share || !self.has_open_gops { self.leading_pictures()? } else { None } {
                    Some(0) => break End::Clean,
                    Some(leading) if can_share => {
                        packets.extend(self.ahead.iter().take(1 + leading).cloned());
                        self.ahead.drain(1..=leading);
                        break End::Shared;
                    }
                    Some(_) => self.has_open_gops = true,
                    None => {}
                }
            }
            if bytes >= MAX_SNIPPET_BYTES {
                break End::Forced;
            }
            bytes += self.ahead[0].data.len();
            packets.extend(self.ahead.pop_front());
        };
        let tracks =
            self.demuxer.sounds.iter().zip(&mut self.sound).filter(|(_, packets)| !packets.is_empty());
        let sound =
            tracks.map(|(track, packets)| Sound { packets: std::mem::take(packets), ..track.clone() });
        let coded = Coded::new(self.demuxer.codec.clone(), packets);
        Ok(Cut { coded, sound: sound.collect(), end })
    }

    fn read_ahead(&mut self) -> Result<()> {
        while self.ahead.len() < TRIAL_PACKETS {
            match self.demuxer.read()? {
                Some(Read::Picture(packet)) => self.ahead.push_back(packet),
                Some(Read::Sound(track, packet)) => self.sound[track].push(packet),
                None => {
                    self.ahead.pop_back_if(|_| std::mem::take(&mut self.demuxer.ends_in_stump));
                    break;
                }
            }
        }
        Ok(())
    }

    /// How many packets after the next one, a key frame, need earlier ones. `None` if decoding cannot start
    /// there. Containers also flag frames that merely begin a gradual refresh, so only a trial can tell.
    fn leading_pictures(&self) -> Result<Option<usize>> {
        let numbered =
            (0..).zip(&self.ahead).map(|(number, packet)| Packet { time: Some(number), ..packet.clone() });
        let trial = Coded::new(self.demuxer.codec.clone(), numbered.collect());
        let mut feed = Feed::new(Arc::new(trial))?;
        let mut shown = Vec::new();
        while let Some(picture) = feed.next()? {
            shown.extend(picture.time.filter(|_| !picture.is_damaged));
        }
        let leading = self.ahead.len().saturating_sub(shown.len());
        let is_key_first = shown.first() == Some(&0);
        shown.sort_unstable();
        let expected = [0].into_iter().chain(1 + leading as i64..self.ahead.len() as i64);
        let is_whole = shown.len() > 1 && shown.iter().copied().eq(expected);
        Ok((is_whole && (leading == 0 || is_key_first)).then_some(leading))
    }
}
