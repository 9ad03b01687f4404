//! Sound: the packets of one track that came with one snippet.

use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId, Transaction};
use ripplestream_video::{Codec, Packet, Ratio, Sound};
use serde::{Deserialize, Serialize};

use super::{SOUND, digest, pack, steps, sums, unpack};
use crate::recall::Recall;

/// Where a sound record lies in a stream. The record holds no place of its own, so repeats can share it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct SoundRef {
    pub track: u32,
    pub record: RecordId,
    /// The stream time of its first packet.
    pub time: i64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Table {
    codec: Codec,
    tick: Ratio,
    time_steps: Vec<i64>,
    durations: Vec<i64>,
    sizes: Vec<usize>,
}

impl SoundRef {
    /// Stores the sound, unless the store has it already. `shift` turns its times into the stream's.
    pub fn put(sound: &Sound, shift: i64, recall: &Recall, transaction: &mut Transaction) -> Result<Self> {
        let ticks = sound.packets.iter().map(|packet| packet.time.unwrap_or(0));
        let first = ticks.clone().next().unwrap_or(0);
        let table = Table {
            codec: sound.codec.clone(),
            tick: sound.tick,
            time_steps: steps(ticks.map(|tick| tick.wrapping_sub(first))),
            durations: sound.packets.iter().map(|packet| packet.duration).collect(),
            sizes: sound.packets.iter().map(|packet| packet.data.len()).collect(),
        };
        let bytes = pack(&table, sound.packets.iter().map(|packet| &*packet.data))?;
        let digest = digest(&bytes);
        let record = match recall.record(digest) {
            Some(record) => record,
            None => transaction.put(SOUND, &bytes, &[], &digest)?,
        };
        recall.add_record(digest, record);
        Ok(Self {
            track: sound.track,
            record,
            time: (sound.origin + sound.tick.nanoseconds(first)).saturating_add(shift),
        })
    }

    pub fn read(&self, chain: &Chain) -> Result<Sound> {
        unpack(chain, self.record, |table: Table, payload| {
            let packet = |((time, duration), size)| {
                Some(Packet {
                    data: payload.split_off(..size)?.into(),
                    time: Some(time),
                    duration,
                    ..Packet::default()
                })
            };
            let packets = sums(table.time_steps).zip(table.durations).zip(table.sizes).map(packet);
            let packets = packets.collect::<Option<_>>()?;
            Some(Sound {
                track: self.track,
                codec: table.codec,
                tick: table.tick,
                origin: self.time,
                packets,
            })
        })
    }
}
