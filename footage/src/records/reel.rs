//! A reel: the pictures that one snippet added to the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId, Transaction};
use ripplestream_streams::tally::to_bytes;
use ripplestream_video::{Codec, Coded, Correction, Object, Packet, Reel, Setup};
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
pub(crate) struct Found<Objects = Option<Vec<Object>>> {
    /// Stands for the model and the settings that found them.
    pub key: [u8; 8],
    /// Objects that score less were too faint to count.
    pub score: f32,
    /// There are none for a picture that no decision needed the detector for.
    pub objects: Vec<Objects>,
}

/// What follows the files or the packets, unless it is the default.
#[derive(Default, Serialize, Deserialize)]
struct Sequel {
    borrows_key: bool,
    corrections: BTreeMap<usize, Vec<Correction>>,
    /// The numbers of the pictures that the detector did not look at. The table lists no objects for them.
    unexamined: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Table {
    stream: String,
    frame_steps: Vec<i64>,
    time: i64,
    found: Option<Found<Vec<Object>>>,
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

    /// The objects that were stored with a picture, faint ones included, if it was examined.
    pub fn objects(&self, picture: usize) -> Option<&Vec<Object>> {
        self.found.as_ref()?.objects.get(picture)?.as_ref()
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
        let objects = self.found.iter().flat_map(|found| &found.objects).enumerate();
        let sequel = Sequel {
            borrows_key: self.borrows_key,
            corrections: if let Reel::Coded(coded) = reel {
                coded.corrections.clone()
            } else {
                BTreeMap::new()
            },
            unexamined: objects
                .filter(|(_, objects)| objects.is_none())
                .map(|(picture, _)| picture)
                .collect(),
        };
        let listed = |Found { key, score, objects }: Found| Found {
            key,
            score,
            objects: objects.into_iter().map(Option::unwrap_or_default).collect(),
        };
        let table = Table {
            stream: self.stream,
            frame_steps: steps(self.frames.iter().map(|&frame| frame as i64)),
            time: self.time,
            found: self.found.map(listed),
            codec,
            sizes: pieces.iter().map(|piece| piece.len()).collect(),
            setup: setup.collect(),
            hidden: packets.filter(|(_, packet)| packet.is_hidden).map(|(number, _)| number).collect(),
        };
        let is_default = !sequel.borrows_key && sequel.corrections.is_empty() && sequel.unexamined.is_empty();
        let sequel = if is_default { Vec::new() } else { to_bytes(&sequel) };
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
            let pieces: Vec<&[u8]> =
                table.sizes.iter().map(|&size| payload.split_off(..size)).collect::<Option<_>>()?;
            let mut sequel = Sequel::default();
            if !payload.is_empty() {
                (sequel, *payload) = postcard::take_from_bytes(payload).ok()?;
            }
            let Sequel { borrows_key, corrections, unexamined } = sequel;
            let reel = match table.codec {
                None => Reel::Files(pieces.into_iter().map(Arc::from).collect()),
                Some(codec) => {
                    let packet = |piece: &[u8]| Packet { data: piece.into(), ..Packet::default() };
                    let mut packets: Vec<Packet> = pieces.into_iter().map(packet).collect();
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
            let found = table.found.map(|Found { key, score, objects }| {
                let examined =
                    |(picture, objects)| unexamined.binary_search(&picture).is_err().then_some(objects);
                Found { key, score, objects: objects.into_iter().enumerate().map(examined).collect() }
            });
            Some((Self { stream: table.stream, frames, time: table.time, found, borrows_key }, reel))
        })
    }
}
