//! Reading blocks, with a cache of those that others need.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use rayon::prelude::*;

use super::format::{Block, Column, Run, parent_of};
use super::grain;
use super::layout::{Layout, MAX_ROWS};
use super::opening::{Parent, open};
use super::rows::BlockRows;
use super::stored::{Stored, StoredColumn};
use crate::error::ensure;
use crate::{Error, Result};

const CACHE_BYTES: usize = 24 << 20;
/// The cache is weighed only once this much may have been added, since that takes a look at each of its blocks.
const SLACK_BYTES: usize = CACHE_BYTES / 16;
const ABSENT: Error = Error::Corrupt("a block that it needs is absent");

/// Decodes the blocks of one chain. Records are named by their numbers in it.
///
/// To read a block, [`load`](Self::load) each record that it needs and that the decoder
/// [lacks](Self::make_room), oldest first, and then the block itself.
#[derive(Default)]
pub struct Decoder {
    layouts: BTreeMap<u64, Arc<Layout>>,
    /// Each block, and when it was last wanted.
    blocks: BTreeMap<u64, (Arc<Stored>, u64)>,
    clock: u64,
    /// About what the blocks that were loaded since the cache was last weighed take with all their columns.
    added_bytes: usize,
    /// The names of the only columns that are wanted.
    only: Option<HashSet<String>>,
}

impl Decoder {
    /// From now on it decodes only the columns of these names, and what they are coded from. Its rows have no values in
    /// the others.
    pub fn restrict_to(&mut self, columns: impl IntoIterator<Item = String>) {
        self.only = Some(columns.into_iter().map(|name| name.to_lowercase()).collect());
    }

    /// Shrinks the cache to its cap without dropping any of `wanted`. Returns those that are not loaded.
    pub fn make_room(&mut self, wanted: &[u64]) -> Vec<u64> {
        self.clock += 1;
        for record in wanted {
            self.blocks.entry(*record).and_modify(|(_, last_wanted)| *last_wanted = self.clock);
        }
        if self.added_bytes > SLACK_BYTES {
            self.shrink();
        }
        let is_absent =
            |record: &u64| !self.blocks.contains_key(record) && !self.layouts.contains_key(record);
        wanted.iter().copied().filter(is_absent).collect()
    }

    fn shrink(&mut self) {
        let mut by_age: Vec<_> =
            self.blocks.iter().map(|(record, (block, wanted))| (*wanted, *record, block.bytes())).collect();
        by_age.sort_unstable();
        let mut bytes: usize = by_age.iter().map(|(.., bytes)| bytes).sum();
        for (wanted, record, size) in by_age {
            if bytes > CACHE_BYTES && wanted < self.clock {
                self.blocks.remove(&record);
                bytes -= size;
            }
        }
        self.added_bytes = bytes.saturating_sub(CACHE_BYTES);
    }

    /// Drops a block from the cache.
    pub fn forget(&mut self, record: u64) {
        self.blocks.remove(&record);
    }

    /// Adds a layout's record.
    pub fn add_layout(&mut self, record: u64, layout: Layout) -> Arc<Layout> {
        self.layouts.entry(record).or_insert(Arc::new(layout)).clone()
    }

    /// A layout that has been added.
    pub fn layout(&self, record: u64) -> Option<&Arc<Layout>> {
        self.layouts.get(&record)
    }

    /// Decodes a block's kept values.
    pub fn load(&mut self, record: u64, bytes: &[u8]) -> Result<()> {
        if let Some(parent) = parent_of(bytes)? {
            self.open(parent, &Vec::from_iter(0..self.block(parent)?.columns.len()))?;
        }
        let block = self.decode(bytes, self.only.is_none())?;
        let values = block.parts.iter().sum::<usize>() * block.columns.len();
        self.added_bytes += block.bytes().max(values * size_of::<i64>());
        self.blocks.insert(record, (Arc::new(block), self.clock));
        Ok(())
    }

    /// The rows of a block that has been loaded, with what it needs.
    pub fn rows(&mut self, record: u64) -> Result<BlockRows> {
        self.rows_without(record, &[])
    }

    /// As [`rows`](Self::rows), where some of the block's sources are `lost`. What links into those is missing.
    pub fn rows_without(&mut self, record: u64, lost: &[u64]) -> Result<BlockRows> {
        let layout = self.layouts[&self.block(record)?.layout].clone();
        let is_wanted = |column: &super::layout::Column| {
            self.only.as_ref().is_none_or(|only| only.contains(&column.name.to_lowercase()))
        };
        let wanted =
            Vec::from_iter((0..layout.columns.len()).filter(|&column| is_wanted(&layout.columns[column])));
        if self.only.is_some() {
            self.open_with_sources(record, &wanted, lost)?;
        }
        let block = self.block(record)?;
        let is_lost = |source: usize| block.sources.get(source).is_some_and(|it| lost.contains(it));
        let array = |(index, described): (usize, &super::layout::Column)| -> Result<ArrayRef> {
            if wanted.binary_search(&index).is_err() {
                return Ok(new_null_array(&described.column_type.data_type(), block.parts.iter().sum()));
            }
            let own = block.own(index);
            let kept = block.kept(own).ok_or(Error::Corrupt("a column links to another link"))?;
            let source = |source: usize| self.block(*block.sources.get(source)?).ok()?.kept(own);
            let words = kept.assemble_without(source, is_lost)?;
            let holed = (!lost.is_empty()).then(|| kept.frame_without(is_lost));
            holed.as_ref().unwrap_or(&kept.frame).array(&described.column_type, words)
        };
        let columns = layout.columns.par_iter().with_min_len(grain(block.parts.iter().sum()));
        let columns = columns.enumerate().map(array).collect::<Result<_>>()?;
        Ok(BlockRows::new(RecordBatch::try_new(layout.schema(), columns)?, block))
    }

    /// Decodes these columns of a block, and those of its sources that they link into.
    fn open_with_sources(&mut self, record: u64, columns: &[usize], lost: &[u64]) -> Result<()> {
        self.open(record, columns)?;
        let block = self.block(record)?;
        let mut linked = BTreeMap::<u64, Vec<usize>>::new();
        for column in columns.iter().map(|&column| block.own(column)) {
            let sources = block.kept(column).into_iter().flat_map(|kept| &kept.runs).filter_map(Run::source);
            for source in
                sources.filter_map(|source| block.sources.get(source)).filter(|it| !lost.contains(it))
            {
                linked.entry(*source).or_default().push(column);
            }
        }
        linked.into_iter().try_for_each(|(source, columns)| self.open(source, &columns))
    }

    fn open(&mut self, record: u64, columns: &[usize]) -> Result<()> {
        let (block, _) = self.blocks.get_mut(&record).ok_or(ABSENT)?;
        // A block is shared only with an encoder, and then it is decoded whole.
        Arc::get_mut(block).map_or(Ok(()), |block| open(block, &self.layouts[&block.layout], columns, None))
    }

    /// Parses a block. Its columns are left coded unless it `is_whole`, or is of format 1 and carries on from another.
    pub(super) fn decode(&self, bytes: &[u8], is_whole: bool) -> Result<Stored> {
        let block: Block = postcard::from_bytes(bytes)?;
        let layout = self.layout(block.layout).ok_or(Error::Corrupt("its layout is absent"))?;
        ensure(block.columns.len() == layout.columns.len(), "its columns are not those of its layout")?;
        let counts = block.parts.decode(MAX_ROWS)?;
        let as_rows = |count: i64| count.clamp(0, MAX_ROWS as i64 + 1) as usize;
        let parts: Vec<usize> = counts.iter().map(|&count| as_rows(count)).collect();
        let purged: Vec<usize> = counts.iter().map(|&count| as_rows(count.saturating_neg())).collect();
        let rows: usize = parts.iter().sum();
        let purged_rows: usize = purged.iter().sum();
        ensure(rows + purged_rows <= layout.block_rows(), "it has too many rows")?;

        let is_redacted = block.columns.iter().any(Column::is_redacted);
        ensure(is_redacted || purged_rows == 0, "a part has too few rows")?;
        let parent = match &block.parent {
            Some((parent, anchors)) => {
                let anchors =
                    anchors.decode_exactly(parts.len())?.into_iter().map(|anchor| anchor.try_into().ok());
                Some(Parent { block: self.block(*parent)?, anchors: anchors.collect() })
            }
            None => None,
        };
        let is_orphan = parent.as_ref().is_some_and(|parent| parent.block.is_redacted());
        ensure(!is_orphan, "it carries on from a block that has been redacted")?;

        let mut stored = Stored {
            layout: block.layout,
            parts,
            purged: is_redacted.then_some(purged),
            has_parent: parent.is_some(),
            sources: block.sources,
            columns: block.columns.into_iter().map(StoredColumn::Coded).collect(),
            coded_bytes: if is_whole { 0 } else { bytes.len() },
        };
        if is_whole || parent.is_some() {
            open(&mut stored, layout, &Vec::from_iter(0..layout.columns.len()), parent.as_ref())?;
        }
        Ok(stored)
    }

    pub(super) fn block(&self, record: u64) -> Result<&Arc<Stored>> {
        self.blocks.get(&record).map(|(block, _)| block).ok_or(ABSENT)
    }
}
