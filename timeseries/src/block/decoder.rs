//! Reading blocks, with a cache of those that others need.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use rayon::prelude::*;

use super::cells::Frame;
use super::format::{Block, Column, Linkable, Move, Origin, Run, Values};
use super::layout::{Layout, MAX_ROWS};
use super::redact::redacted_parts;
use super::rows::BlockRows;
use super::stored::{Kept, Stored, StoredColumn, coarse_parts};
use crate::coding::Part;
use crate::error::ensure;
use crate::rule::Domain;
use crate::{Error, Result};

const CACHE_BYTES: usize = 24 << 20;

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
}

impl Decoder {
    /// Shrinks the cache to its cap without dropping any of `wanted`. Returns those that are not loaded.
    pub fn make_room(&mut self, wanted: &[u64]) -> Vec<u64> {
        self.clock += 1;
        for record in wanted {
            self.blocks.entry(*record).and_modify(|(_, last_wanted)| *last_wanted = self.clock);
        }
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
        let is_absent =
            |record: &u64| !self.blocks.contains_key(record) && !self.layouts.contains_key(record);
        wanted.iter().copied().filter(is_absent).collect()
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
        let block = self.decode(bytes)?;
        self.blocks.insert(record, (Arc::new(block), self.clock));
        Ok(())
    }

    /// The rows of a block that has been loaded, with what it needs.
    pub fn rows(&self, record: u64) -> Result<BlockRows> {
        self.rows_without(record, &[])
    }

    /// As [`rows`](Self::rows), where some of the block's sources are `lost`. What links into those is missing.
    pub fn rows_without(&self, record: u64, lost: &[u64]) -> Result<BlockRows> {
        let block = self.block(record)?;
        let layout = &self.layouts[&block.layout];
        let is_lost = |source: usize| block.sources.get(source).is_some_and(|it| lost.contains(it));
        let array = |(index, column): (usize, &StoredColumn)| -> Result<ArrayRef> {
            let own = if let StoredColumn::Same(other) = column { *other } else { index };
            let kept = block.kept(own).ok_or(Error::Corrupt("a column links to another link"))?;
            let source = |source: usize| self.block(*block.sources.get(source)?).ok()?.kept(own);
            let words = kept.assemble_without(source, is_lost)?.into_owned();
            let holed = (!lost.is_empty()).then(|| kept.frame_without(is_lost));
            holed.as_ref().unwrap_or(&kept.frame).array(&layout.columns[index].column_type, words)
        };
        let columns = block.columns.par_iter().enumerate().map(array).collect::<Result<_>>()?;
        Ok(BlockRows::new(RecordBatch::try_new(layout.schema(), columns)?, block))
    }

    pub(super) fn decode(&self, bytes: &[u8]) -> Result<Stored> {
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

        let (parent, anchors) = match &block.parent {
            Some((parent, anchors)) => (Some(&**self.block(*parent)?), anchors.decode_exactly(parts.len())?),
            None => (None, Vec::new()),
        };
        let anchors: Vec<Option<usize>> = anchors.into_iter().map(|anchor| anchor.try_into().ok()).collect();
        let is_redacted = block.columns.iter().any(|column| matches!(column, Column::Redacted(..)));
        ensure(is_redacted || purged_rows == 0, "a part has too few rows")?;
        ensure(
            !parent.is_some_and(Stored::is_redacted),
            "it carries on from a block that has been redacted",
        )?;

        let column = |(index, column): (usize, Column)| {
            let domain = layout.columns[index].column_type.domain();
            let kept = match column {
                Column::Same(other) => return Ok(StoredColumn::Same(other)),
                Column::Own(values) => {
                    let before = parent.and_then(|parent| parent.kept(index));
                    kept(
                        *values,
                        domain,
                        &parts,
                        before,
                        |runs, lengths| coarse_parts(runs, lengths, &anchors),
                        0,
                    )?
                }
                Column::Redacted(values, linkable) => redacted(*values, linkable.as_deref(), domain, &parts)?,
            };
            Ok(StoredColumn::Own(Box::new(kept)))
        };
        let columns = block.columns.into_par_iter().enumerate().map(column).collect::<Result<_>>()?;
        Ok(Stored {
            layout: block.layout,
            parts,
            purged: is_redacted.then_some(purged),
            has_parent: parent.is_some(),
            sources: block.sources,
            columns,
        })
    }

    pub(super) fn block(&self, record: u64) -> Result<&Arc<Stored>> {
        self.blocks
            .get(&record)
            .map(|(block, _)| block)
            .ok_or(Error::Corrupt("a block that it needs is absent"))
    }
}

fn redacted(values: Values, linkable: Option<&Linkable>, domain: Domain, rows: &[usize]) -> Result<Kept> {
    let [coarse, fine] = linkable.map_or([0, 0], |linkable| linkable.borrowed);
    ensure(coarse.max(fine) <= MAX_ROWS, "it has too many values")?;
    let kept = kept(values, domain, rows, None, |runs, lengths| redacted_parts(runs, lengths, coarse), fine)?;
    let moves = linkable.map(|linkable| Move::decode(&linkable.moves, kept.words.len())).transpose()?;
    Ok(Kept { snapshot: None, moves: Some(moves.unwrap_or_default()), ..kept })
}

/// Decodes a column, which may carry on from the same one in a `parent`. `divide` gives the parts of its coarse
/// values, from its runs and the number of values in each of the block's parts.
fn kept(
    values: Values,
    domain: Domain,
    rows: &[usize],
    parent: Option<&Kept>,
    divide: impl FnOnce(&[Run], &[usize]) -> Vec<Part>,
    borrowed_fine: usize,
) -> Result<Kept> {
    let present = values.present.map(|flags| flags.decode_exactly(rows.iter().sum())).transpose()?;
    let mut texts = Vec::new();
    if let Some((inherited, new)) = values.texts {
        let known = parent.map_or(&[][..], |parent| &parent.frame.texts);
        texts
            .extend_from_slice(known.get(..inherited).ok_or(Error::Corrupt("its parent has too few texts"))?);
        texts.extend(new.decode()?);
    }
    let frame =
        Frame { present: present.map(|flags| flags.into_iter().map(|flag| flag != 0).collect()), texts };
    let lengths = frame.lengths(rows);
    let runs = Run::decode(values.runs.as_ref(), lengths.iter().sum())?;
    let snapshot = parent.and_then(|parent| parent.snapshot.as_ref());
    let coarse = values.coarse.decode(domain, &divide(&runs, &lengths), snapshot)?;
    let mut kept = Kept {
        frame,
        runs,
        coarse_length: coarse.words.len(),
        words: coarse.words,
        lattices: [coarse.lattice; 2],
        snapshot: coarse.snapshot,
        moves: None,
    };
    if let Some(fine) = values.fine {
        let own: usize =
            kept.runs.iter().filter(|run| run.origin == Origin::Fine).map(|run| run.length).sum();
        let fine = fine.decode(domain, &Part::alone(own + borrowed_fine), None)?;
        kept.words.extend(fine.words);
        kept.lattices[1] = fine.lattice;
    }
    Ok(kept)
}
