//! Storing any plugin's items: each representative once, and a link for each of the rest.
//!
//! `examples/geo_tracks.rs` is a whole plugin that stores through this module.

use std::collections::{BTreeMap, BTreeSet};

use ripplestream_store::{Chain, Input, RecordId, Segment, StreamId, Transaction};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use similarity_core::{Decision, Deduplicator, Id, Plugin};

use crate::error::unless_lost;
use crate::tally::{Tally, to_bytes};
use crate::{Error, Mode, Result, Stats, Store, Stream, write};

const BLOCK_ITEMS: usize = 4096;
const BLOCK_BYTES: usize = 1 << 20;
const MAX_ITEM_BYTES: usize = 64 << 20;
/// The most other blocks that one block links into.
const MAX_NEEDS: usize = 8;

/// How a plugin's items are stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Names the plugin and the encoding of its items. A stream is read and appended to under one kind.
    pub kind: String,
    /// What to do if the stream exists.
    pub mode: Mode,
    /// The dictionary's memory cap, in bytes.
    pub memory: usize,
}

impl Options {
    /// Appends to streams of this kind, with a dictionary of 64 MiB.
    pub fn new(kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), mode: Mode::Append, memory: 64 << 20 }
    }
}

/// One record. Postcard encodes it and zstd compresses it.
#[derive(Default, Serialize, Deserialize)]
struct Block {
    /// The position of the first item in the stream, by which links name items.
    first: u64,
    /// For each item: none if it is kept, or else the step to its representative from the previous link's.
    links: Vec<Option<i64>>,
    /// The kept items, each encoded by postcard.
    kept: Vec<Vec<u8>>,
}

impl Block {
    fn read(chain: &Chain, record: RecordId) -> Result<Self> {
        let bytes =
            zstd::decode_all(&chain.read(record)?[..]).map_err(|error| chain.undecodable(record, error))?;
        Ok(postcard::from_bytes(&bytes).map_err(|error| chain.undecodable(record, error))?)
    }

    /// The position after that of the last item.
    fn end(&self) -> u64 {
        self.first.saturating_add(self.links.len() as u64)
    }

    fn representatives(&self) -> impl Iterator<Item = (Id, &Vec<u8>)> {
        let positions = (self.first..).zip(&self.links).filter(|(_, link)| link.is_none());
        positions.map(|(position, _)| position).zip(&self.kept)
    }
}

/// Deduplicates items with a plugin and adds them to a stream, in one commit.
///
/// The dictionary starts from the stream's latest representatives, so items link to those of earlier runs.
pub fn write<P>(
    store: &mut Store,
    stream: &str,
    plugin: P,
    items: impl IntoIterator<Item = P::Item>,
    options: &Options,
) -> Result<Stats>
where
    P: Plugin<Item: Serialize + DeserializeOwned + Sized>,
{
    try_write(store, stream, plugin, items.into_iter().map(Ok), options)
}

/// As [`write()`], for items that can fail to come. After an error nothing is stored.
pub fn try_write<P>(
    store: &mut Store,
    stream: &str,
    plugin: P,
    items: impl IntoIterator<Item = Result<P::Item>>,
    options: &Options,
) -> Result<Stats>
where
    P: Plugin<Item: Serialize + DeserializeOwned + Sized>,
{
    if ["series", "video", crate::snapshot::KIND].contains(&options.kind.as_str()) {
        return Err(Error::Usage(format!("the kind {:?} is taken by a built-in plugin", options.kind)));
    }
    let mut transaction = store.begin()?;
    let id = options.mode.open(&mut transaction, stream, &options.kind)?;
    let mut deduplicator = Deduplicator::new(plugin, options.memory);
    let mut writer = Writer::resume(&transaction, stream, &mut deduplicator, options.memory)?;
    let mut input = Input { bytes: 0, digest: None, items: 0 };
    for item in items {
        let item = item?;
        let position = writer.block.end();
        let bytes = postcard::to_stdvec(&item).ok().filter(|bytes| bytes.len() <= MAX_ITEM_BYTES);
        let bytes =
            bytes.ok_or_else(|| Error::Data(format!("item {position} cannot be encoded in 64 MiB")))?;
        (input.bytes, input.items) = (input.bytes + bytes.len() as u64, input.items + 1);
        match deduplicator.offer(position, &item) {
            Decision::Keep => writer.keep(bytes),
            Decision::Link(representative) => writer.link(representative),
        }
        if writer.is_full() {
            writer.flush(&mut transaction, id)?;
        }
    }
    writer.flush(&mut transaction, id)?;
    transaction.add_input(id, input)?;
    write::commit(transaction)
}

/// Reads a stream's items, a block at a time, each link as a copy of its representative.
pub fn read<T: DeserializeOwned>(
    store: &Store,
    stream: &str,
    kind: &str,
) -> Result<impl Iterator<Item = Result<T>> + use<T>> {
    read_stream(store.stream(stream)?, kind)
}

/// As [`read`], for a stream that has been looked up, or the part of one that a [`Follower`](crate::Follower) gives.
pub fn read_stream<T: DeserializeOwned>(
    stream: Stream,
    kind: &str,
) -> Result<impl Iterator<Item = Result<T>> + use<T>> {
    stream.require_kind(kind)?;
    Ok(stream.track(0).flat_map(move |segment| {
        match segment.map_err(Error::from).and_then(|segment| read_block(stream.chain(), segment)) {
            Ok(items) => items.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }
    }))
}

fn read_block<T: DeserializeOwned>(chain: &Chain, Segment { record, offset, .. }: Segment) -> Result<Vec<T>> {
    let block = Block::read(chain, record)?;
    let needed =
        chain.record(record)?.needs.iter().map(|&id| Block::read(chain, id)).collect::<Result<Vec<_>>>()?;
    let representatives: BTreeMap<_, _> =
        needed.iter().chain([&block]).flat_map(Block::representatives).collect();
    let mut target: Id = 0;
    let items = (block.first..).zip(&block.links).map(|(position, link)| {
        target = target.wrapping_add_signed(link.unwrap_or(0));
        let bytes = representatives.get(&link.map_or(position, |_| target));
        decode(chain, record, bytes.ok_or_else(|| chain.undecodable(record, "a link leads nowhere"))?)
    });
    Ok(items.collect::<Result<Vec<T>>>()?.into_iter().skip(offset as usize).collect())
}

fn decode<T: DeserializeOwned>(chain: &Chain, record: RecordId, bytes: &[u8]) -> Result<T> {
    Ok(postcard::from_bytes(bytes).map_err(|error| chain.undecodable(record, error))?)
}

#[derive(Default)]
struct Writer {
    /// The records that the dictionary's representatives are in, by their first item.
    records: BTreeMap<Id, RecordId>,
    block: Block,
    block_bytes: usize,
    needs: BTreeSet<RecordId>,
    last_target: Id,
}

impl Writer {
    /// Fills the dictionary from the end of the stream, reading about as much as it can hold. Blocks that are
    /// damaged are passed over.
    fn resume<P>(
        transaction: &Transaction,
        name: &str,
        deduplicator: &mut Deduplicator<P>,
        memory: usize,
    ) -> Result<Self>
    where
        P: Plugin<Item: DeserializeOwned + Sized>,
    {
        let mut writer = Self::default();
        let Some(stream) = transaction.stream(name) else { return Ok(writer) };
        writer.block.first = stream.items();
        let mut blocks = Vec::<(RecordId, Block)>::new();
        let mut bytes = 0;
        for segment in stream.track(0).rev() {
            let read = |segment: Segment| Ok((segment.record, Block::read(stream.chain(), segment.record)?));
            let Some((record, block)) = unless_lost(segment.map_err(Error::from).and_then(read))? else {
                continue;
            };
            // The count of items misses those of a commit that is lost. No position may name two items.
            writer.block.first = writer.block.first.max(block.end());
            if blocks.last().is_some_and(|(_, later)| later.first < block.end()) {
                break;
            }
            bytes += block.kept.iter().map(|item| size_of::<Vec<u8>>() + item.len()).sum::<usize>();
            bytes += size_of_val(&block.links[..]);
            blocks.push((record, block));
            if bytes >= memory {
                break;
            }
        }
        for (record, block) in blocks.into_iter().rev() {
            writer.records.insert(block.first, record);
            for (position, bytes) in block.representatives() {
                deduplicator.remember(position, &decode(stream.chain(), record, bytes)?);
            }
        }
        Ok(writer)
    }

    fn keep(&mut self, bytes: Vec<u8>) {
        self.block_bytes += bytes.len();
        self.block.kept.push(bytes);
        self.block.links.push(None);
    }

    fn link(&mut self, target: Id) {
        if target < self.block.first {
            self.needs.extend(self.records.range(..=target).next_back().map(|(_, record)| *record));
        }
        self.block.links.push(Some(target.wrapping_sub(self.last_target) as i64));
        self.last_target = target;
    }

    fn is_full(&self) -> bool {
        self.block.links.len() >= BLOCK_ITEMS
            || self.block_bytes >= BLOCK_BYTES
            || self.needs.len() >= MAX_NEEDS
    }

    fn flush(&mut self, transaction: &mut Transaction, stream: StreamId) -> Result<()> {
        let items = self.block.links.len() as u64;
        if items == 0 {
            return Ok(());
        }
        let linked = items - self.block.kept.len() as u64;
        let tally = Tally { items, decided: items, linked, altered: linked > 0, errors: Vec::new() };
        let bytes = zstd::bulk::compress(&to_bytes(&self.block), 9)
            .map_err(|error| Error::Data(error.to_string()))?;
        let record =
            transaction.put(0, &bytes, &Vec::from_iter(self.needs.iter().copied()), &tally.to_note())?;
        transaction.append(stream, Segment::whole(record, items))?;
        self.records.insert(self.block.first, record);
        let block = Block { first: self.block.first + items, ..Block::default() };
        *self = Self { records: std::mem::take(&mut self.records), block, ..Self::default() };
        Ok(())
    }
}
