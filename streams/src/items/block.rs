//! The records of a plugin's items. Postcard encodes them and zstd compresses them, as
//! `docs/formats/store.md` specifies.

use ripplestream_cells::Time;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Chain, RecordId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use similarity_core::Id;

use super::{Entry, Metadata};
use crate::tally::to_bytes;

const MAX_ITEM_BYTES: usize = 64 << 20;
pub(super) const SECOND: i64 = 1_000_000_000;

/// A record of the view.
#[derive(Default)]
pub(super) struct Block {
    pub items: Linked,
    /// For each item, its time and its metadata.
    pub labels: Vec<Entry<()>>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Linked {
    /// The position of the first item in the stream, by which links name items.
    pub first: u64,
    /// For each item: none if it is kept, or else the step to its representative from the previous link's.
    pub links: Vec<Option<i64>>,
    /// The kept items, each encoded by postcard.
    pub kept: Vec<Vec<u8>>,
}

/// What follows the items if any has a time or metadata.
#[derive(Serialize, Deserialize)]
struct Labels {
    /// The step in nanoseconds from the time before, and the offset.
    times: Vec<Option<(i64, Option<i32>)>>,
    metadata: Vec<Option<String>>,
}

/// A record of the exact layer: for each item of the block before it, the original if a link has changed it.
pub(super) type Originals = Vec<Option<Vec<u8>>>;

impl Block {
    pub fn read(chain: &Chain, record: RecordId) -> Result<Self> {
        let bytes = unpack(chain, record)?;
        let (items, rest): (Linked, _) =
            postcard::take_from_bytes(&bytes).map_err(|it| chain.undecodable(record, it))?;
        let count = items.links.len();
        if rest.is_empty() {
            return Ok(Self { items, labels: vec![Entry::new(()); count] });
        }
        let Labels { times, metadata } = decode(chain, record, rest)?;
        if times.len() != count || metadata.len() != count {
            return Err(chain.undecodable(record, "its times do not fit its items").into());
        }
        let mut nanoseconds = 0i64;
        let labels = times.into_iter().zip(metadata).map(|(time, metadata)| {
            nanoseconds = nanoseconds.wrapping_add(time.map_or(0, |(step, _)| step));
            Entry {
                item: (),
                time: time.map(|(_, offset)| Time { nanoseconds, offset }),
                metadata: metadata.map(Metadata),
            }
        });
        Ok(Self { items, labels: labels.collect() })
    }

    pub fn to_record(&self) -> Result<Vec<u8>> {
        if self.labels.iter().all(|label| *label == Entry::new(())) {
            return pack(&self.items);
        }
        let mut last = 0;
        let mut step = |Time { nanoseconds, offset }| {
            (nanoseconds.wrapping_sub(std::mem::replace(&mut last, nanoseconds)), offset)
        };
        let times = self.labels.iter().map(|label| label.time.map(&mut step)).collect();
        let metadata = self.labels.iter().map(|label| Some(label.metadata.as_ref()?.0.clone())).collect();
        pack(&(&self.items, Labels { times, metadata }))
    }

    /// The position after that of the last item.
    pub fn end(&self) -> u64 {
        self.items.first.saturating_add(self.items.links.len() as u64)
    }

    /// The least and the greatest second of its items' times.
    pub fn seconds(&self) -> Option<(i64, i64)> {
        let seconds =
            || self.labels.iter().filter_map(|label| Some(label.time?.nanoseconds.div_euclid(SECOND)));
        seconds().min().zip(seconds().max())
    }

    /// For each item, the position of its representative if it is a link.
    pub fn targets(&self) -> impl Iterator<Item = Option<Id>> {
        let mut target: Id = 0;
        self.items.links.iter().map(move |step| {
            target = target.wrapping_add_signed((*step)?);
            Some(target)
        })
    }

    /// The kept items, each after its position.
    pub fn representatives(&self) -> impl Iterator<Item = (Id, &Vec<u8>)> {
        let positions =
            (self.items.first..self.end()).zip(&self.items.links).filter(|(_, link)| link.is_none());
        positions.map(|(position, _)| position).zip(&self.items.kept)
    }
}

pub(super) fn encode(item: &impl Serialize) -> Result<Vec<u8>> {
    let bytes = postcard::to_stdvec(item).ok().filter(|bytes| bytes.len() <= MAX_ITEM_BYTES);
    bytes.ok_or_else(|| Error::Data("it cannot be encoded in 64 MiB".into()))
}

pub(super) fn decode<T: DeserializeOwned>(chain: &Chain, record: RecordId, bytes: &[u8]) -> Result<T> {
    Ok(postcard::from_bytes(bytes).map_err(|error| chain.undecodable(record, error))?)
}

/// A stored item. If it does not decode the fault is the plugin's, since the record's checksum has held.
pub(super) fn decode_item<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| {
        Error::Data(format!("an item is not of this plugin's type ({error}); a new type needs a new kind"))
    })
}

pub(super) fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    zstd::bulk::compress(&to_bytes(value), 9).map_err(|error| Error::Data(error.to_string()))
}

pub(super) fn unpack(chain: &Chain, record: RecordId) -> Result<Vec<u8>> {
    Ok(zstd::decode_all(&chain.read(record)?[..]).map_err(|error| chain.undecodable(record, error))?)
}
