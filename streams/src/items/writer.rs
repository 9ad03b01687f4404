//! Deciding about a stream's new items, and gathering them into blocks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ripplestream_errors::Result;
use ripplestream_store::{Layer, RecordId, Segment, Stream, StreamId, Transaction};
use serde::Serialize;
use serde::de::DeserializeOwned;
use similarity_core::{Decision, Deduplicator, Id, Plugin};

use super::block::{Block, Originals, decode_item, encode, pack};
use super::{Entry, MEASURE, Options, recall};
use crate::exact::EXACT;
use crate::tally::Tally;

const BLOCK_ITEMS: usize = 4096;
const BLOCK_BYTES: usize = 1 << 20;
const ORIGINALS_BYTES: usize = 16 << 20;
/// The most other blocks that one block links into.
const MAX_NEEDS: usize = 8;

pub(super) struct Writer<P: Plugin> {
    stream: StreamId,
    deduplicator: Deduplicator<P>,
    keeps_exact: bool,
    /// The records that the dictionary's representatives are in, by their first item.
    records: BTreeMap<Id, RecordId>,
    /// The representatives' digests, which tell a link that changes nothing.
    digests: HashMap<Id, blake3::Hash>,
    /// Past so many of those, the ones that have been evicted are dropped.
    most_digests: usize,
    open: OpenBlock,
}

#[derive(Default)]
struct OpenBlock {
    block: Block,
    bytes: usize,
    needs: BTreeSet<RecordId>,
    last_target: Id,
    is_altered: bool,
    worst_error: Option<f64>,
    originals: Originals,
    originals_bytes: usize,
}

impl<P: Plugin<Item: Serialize + DeserializeOwned + Sized>> Writer<P> {
    /// Goes on from the end of a stream, with a dictionary of what its last `reach` blocks keep and link to.
    pub fn resume(
        id: StreamId,
        stream: Option<Stream>,
        plugin: P,
        options: &Options,
        reach: usize,
    ) -> Result<Self> {
        let mut writer = Self {
            stream: id,
            deduplicator: Deduplicator::new(plugin, options.memory),
            keeps_exact: options.keep_exact,
            records: BTreeMap::new(),
            digests: HashMap::new(),
            most_digests: BLOCK_ITEMS,
            open: OpenBlock::default(),
        };
        let Some(stream) = stream else { return Ok(writer) };
        let blocks = recall::latest_blocks(&stream, reach, options.memory)?;
        // The count of items misses those of a commit that is lost. No position may name two items.
        writer.open.block.items.first =
            blocks.iter().map(|(_, block)| block.end()).fold(stream.items(), u64::max);
        for (record, block) in recall::with_distinct_positions(&blocks) {
            writer.records.insert(block.items.first, *record);
            for (position, bytes) in block.representatives() {
                writer.deduplicator.remember(position, &decode_item(bytes)?);
                writer.digests.insert(position, blake3::hash(bytes));
            }
        }
        Ok(writer)
    }

    /// Adds an entry, and returns its size. If its item cannot be encoded, nothing has changed.
    pub fn push(&mut self, transaction: &mut Transaction, entry: Entry<P::Item>) -> Result<u64> {
        let position = self.open.block.end();
        let bytes = encode(&entry.item).map_err(|error| error.about(format_args!("item {position}")))?;
        let size = entry.size(bytes.len());
        self.open.bytes += size - bytes.len();
        self.open.block.labels.push(entry.holding(()));
        match self.deduplicator.offer(position, &entry.item) {
            Decision::Keep => self.keep(position, bytes),
            Decision::Link(target) => self.link(target, &entry.item, bytes),
        }
        if self.open.is_full() {
            self.flush(transaction)?;
        }
        Ok(size as u64)
    }

    fn keep(&mut self, position: Id, bytes: Vec<u8>) {
        self.digests.insert(position, blake3::hash(&bytes));
        self.open.bytes += bytes.len();
        self.open.block.items.kept.push(bytes);
        self.open.block.items.links.push(None);
        self.open.originals.push(None);
    }

    fn link(&mut self, target: Id, item: &P::Item, bytes: Vec<u8>) {
        let open = &mut self.open;
        if target < open.block.items.first {
            open.needs.extend(self.records.range(..=target).next_back().map(|(_, record)| *record));
        }
        open.block.items.links.push(Some(target.wrapping_sub(open.last_target) as i64));
        open.last_target = target;

        let is_changed = self.digests.get(&target) != Some(&blake3::hash(&bytes));
        if is_changed {
            open.is_altered = true;
            let representative = self.deduplicator.representative(target);
            let error = representative.and_then(|kept| self.deduplicator.plugin().error(item, kept));
            let errors = error.filter(|error| error.is_finite()).into_iter().chain(open.worst_error);
            open.worst_error = errors.reduce(f64::max);
        }
        let original = (is_changed && self.keeps_exact).then_some(bytes);
        open.originals_bytes += original.as_ref().map_or(0, Vec::len);
        open.originals.push(original);
    }

    /// Writes what has been gathered.
    pub fn flush(&mut self, transaction: &mut Transaction) -> Result<()> {
        let OpenBlock { block, needs, is_altered, worst_error, originals, .. } =
            std::mem::take(&mut self.open);
        self.open.block.items.first = block.end();
        let items = block.labels.len() as u64;
        if items == 0 {
            return Ok(());
        }
        let linked = items - block.items.kept.len() as u64;
        let errors = worst_error.map(|error| (MEASURE.into(), error)).into_iter().collect();
        let tally = Tally { items, decided: items, linked, altered: is_altered, errors, ..Tally::default() };
        let record = transaction.put(0, &block.to_record()?, &Vec::from_iter(needs), &tally.to_note())?;
        let segment = Segment { seconds: block.seconds(), ..Segment::whole(record, items) };
        transaction.append(self.stream, segment)?;
        self.records.insert(block.items.first, record);
        if is_altered && self.keeps_exact {
            let note = Tally { items, ..Tally::default() }.to_note();
            let record = transaction.put_in(Layer::Exact, 0, &pack(&originals)?, &[], &note)?;
            transaction.append(self.stream, Segment { track: EXACT, record, ..segment })?;
        }
        if self.digests.len() > self.most_digests {
            self.digests.retain(|id, _| self.deduplicator.representative(*id).is_some());
            self.most_digests = BLOCK_ITEMS + 2 * self.digests.len();
        }
        Ok(())
    }
}

impl OpenBlock {
    fn is_full(&self) -> bool {
        self.block.labels.len() >= BLOCK_ITEMS
            || self.bytes >= BLOCK_BYTES
            || self.originals_bytes >= ORIGINALS_BYTES
            || self.needs.len() >= MAX_NEEDS
    }
}
