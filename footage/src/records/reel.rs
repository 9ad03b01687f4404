//! A reel: the pictures that one snippet added to the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId, Transaction};
use ripplestream_streams::tally::to_bytes;
use ripplestream_video::{Codec, Coded, Object, Packet, Reel, Setup};
use serde::{Deserialize, Serialize};

use super::{Digest, Entry, REEL, digest, pack, steps, sums, unpack};

/// Which frames a reel's pictures are.
#[derive(Debug)]
pub(crate) struct ReelLabel {
    /// The name of the stream that they were written to.
    pub stream: String,
    /// Each picture's frame number in that stream.
    pub frames: Vec<u64>,
    /// The time of the first picture.
    pub time: i64,
    pub found: Option<Found>,
    /// Whether its packets follow the first of the reel that it needs, and do not continue that reel's last.
    pub borrows_key: bool,
}

/// The objects in each picture.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Found {
    /// Stands for the model and the settings that found them.
    pub key: [u8; 8],
    /// Objects that score less were too faint to count.
    pub score: f32,
    pub objects: Vec<Vec<Object>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Table {
    stream: String,
    frame_steps: Vec<i64>,
    time: i64,
    found: Option<Found>,
    /// Image files have none.
    codec: Option<Codec>,
    /// Of each file or packet in the payload.
    sizes: Vec<usize>,
    /// The numbers of the packets that are not shown.
    hidden: Vec<usize>,
    setup: Vec<(usize, Setup, Vec<u8>)>,
}

impl ReelLabel {
    /// For the pictures of those of a snippet's frames that are not links.
    pub fn of(stream: &str, frames: &[Entry], found: Option<Found>) -> Self {
        let mut kept = frames.iter().filter(|frame| !frame.is_link);
        let frames = kept.clone().map(|frame| frame.number).collect();
        Self {
            stream: stream.into(),
            frames,
            time: kept.next().map_or(0, |first| first.time),
            found,
            borrows_key: false,
        }
    }

    /// Stores a reel of the view, whose packets continue the `earlier` reels or borrow the key frame of one. Exact duplicates of its
    /// pictures will be known by their `digests`.
    pub fn put(
        self,
        reel: &Reel,
        earlier: &[RecordId],
        digests: &[Digest],
        transaction: &mut Transaction,
    ) -> Result<RecordId> {
        let bytes = self.into_bytes(reel)?;
        Ok(transaction.put(REEL, &bytes, earlier, &[&digest(&bytes), digests.as_flattened()].concat())?)
    }

    /// The `digests` that a reel was put with.
    pub fn digests(note: &[u8]) -> &[Digest] {
        note.as_chunks().0.get(1..).unwrap_or_default()
    }

    pub fn into_bytes(self, reel: &Reel) -> Result<Vec<u8>> {
        let (codec, packets, pieces): (_, &[Packet], Vec<&[u8]>) = match reel {
            Reel::Files(files) => (None, &[], files.iter().map(|file| &**file).collect()),
            Reel::Coded(coded) => (
                Some(coded.codec.clone()),
                &coded.packets,
                coded.packets.iter().map(|it| &*it.data).collect(),
            ),
        };
        let packets = packets.iter().enumerate();
        let setup = packets.clone().flat_map(|(number, packet)| {
            packet.setup.iter().map(move |(kind, bytes)| (number, *kind, bytes.clone()))
        });
        let table = Table {
            stream: self.stream,
            frame_steps: steps(self.frames.iter().map(|&frame| frame as i64)),
            time: self.time,
            found: self.found,
            codec,
            sizes: pieces.iter().map(|piece| piece.len()).collect(),
            setup: setup.collect(),
            hidden: packets.filter(|(_, packet)| packet.is_hidden).map(|(number, _)| number).collect(),
        };
        let sequel = match reel {
            Reel::Coded(coded) if self.borrows_key || !coded.corrections.is_empty() => {
                to_bytes(&(self.borrows_key, &coded.corrections))
            }
            _ => Vec::new(),
        };
        pack(&table, pieces.into_iter().chain([&*sequel]))
    }

    /// Reads a reel, with the key frame that it borrows as its first packet.
    pub fn read(chain: &Chain, record: RecordId) -> Result<(Self, Reel)> {
        let (label, mut reel) = Self::read_alone(chain, record)?;
        if label.borrows_key {
            let lacking = || chain.undecodable(record, "it has no key frame");
            let lender = *chain.record(record)?.needs.first().ok_or_else(lacking)?;
            let (Reel::Coded(coded), (_, Reel::Coded(lender))) =
                (&mut reel, Self::read_alone(chain, lender)?)
            else {
                return Err(lacking().into());
            };
            let key = Packet { is_hidden: true, ..lender.packets[0].clone() };
            Arc::get_mut(coded).expect("the reel has just been read").packets.insert(0, key);
        }
        Ok((label, reel))
    }

    fn read_alone(chain: &Chain, record: RecordId) -> Result<(Self, Reel)> {
        unpack(chain, record, |table: Table, payload| {
            let mut borrows_key = false;
            let pieces = table.sizes.iter().map(|&size| payload.split_off(..size));
            let reel = match table.codec {
                None => Reel::Files(pieces.map(|piece| piece.map(Arc::from)).collect::<Option<_>>()?),
                Some(codec) => {
                    let packets =
                        pieces.map(|piece| Some(Packet { data: piece?.into(), ..Packet::default() }));
                    let mut packets: Vec<Packet> = packets.collect::<Option<_>>()?;
                    let mut corrections = BTreeMap::new();
                    if !payload.is_empty() {
                        ((borrows_key, corrections), *payload) = postcard::take_from_bytes(payload).ok()?;
                    }
                    packets.first_mut()?.is_key = !borrows_key;
                    for number in table.hidden {
                        packets.get_mut(number)?.is_hidden = true;
                    }
                    for (number, kind, bytes) in table.setup {
                        packets.get_mut(number)?.setup.push((kind, bytes));
                    }
                    Reel::Coded(Arc::new(Coded { codec, packets, corrections }))
                }
            };
            let frames = sums(table.frame_steps).map(|frame| frame as u64).collect();
            Some((
                Self { stream: table.stream, frames, time: table.time, found: table.found, borrows_key },
                reel,
            ))
        })
    }
}
