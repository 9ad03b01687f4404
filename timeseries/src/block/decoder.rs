//! Reading blocks, with a cache of those that others need.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use rayon::prelude::*;

use super::cells::Frame;
use super::format::{Block, Column, Origin, Run, Values};
use super::layout::{Layout, MAX_ROWS};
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
        let block: Block = postcard::from_bytes(bytes)?;
        let layout = self.layout(block.layout).ok_or(Error::Corrupt("its layout is absent"))?;
        ensure(block.columns.len() == layout.columns.len(), "its columns are not those of its layout")?;
        let parts: Vec<usize> =
            block.parts.decode(MAX_ROWS)?.into_iter().map(|rows| (rows as usize).min(MAX_ROWS + 1)).collect();
        let rows = parts.iter().sum();
        ensure(rows <= layout.block_rows(), "it has too many rows")?;

        let (parent, anchors) = match &block.parent {
            Some((parent, anchors)) => {
                (Some((*parent, &**self.block(*parent)?)), anchors.decode_exactly(parts.len())?)
            }
            None => (None, Vec::new()),
        };
        let anchors: Vec<Option<usize>> = anchors.into_iter().map(|anchor| anchor.try_into().ok()).collect();
        let columns = block.columns.into_par_iter().zip(&layout.columns).enumerate().map(
            |(index, (column, described))| {
                let before = parent.and_then(|(_, parent)| parent.kept(index));
                Ok(match column {
                    Column::Same(other) => StoredColumn::Same(other),
                    Column::Own(values) => StoredColumn::Own(Box::new(decode(
                        *values,
                        described.kind.domain(),
                        &parts,
                        &anchors,
                        before,
                    )?)),
                })
            },
        );
        let columns = columns.collect::<Result<_>>()?;
        let (ancestors, rows_decoded) = Stored::lineage(parent, rows);
        self.insert(
            record,
            Arc::new(Stored {
                layout: block.layout,
                parts,
                ancestors,
                rows_decoded,
                sources: block.sources,
                columns,
            }),
        );
        Ok(())
    }

    /// All rows of a block that has been loaded, with what it needs.
    pub fn rows(&self, record: u64) -> Result<RecordBatch> {
        let block = self.block(record)?;
        let layout = &self.layouts[&block.layout];
        let sources = block.sources.iter().map(|&source| self.block(source)).collect::<Result<Vec<_>>>()?;
        let array = |(index, column): (usize, &StoredColumn)| -> Result<ArrayRef> {
            let own = if let StoredColumn::Same(other) = column { *other } else { index };
            let kept = block.kept(own).ok_or(Error::Corrupt("a column links to another link"))?;
            kept.frame.array(
                &layout.columns[index].kind,
                kept.assemble(|source| sources.get(source)?.kept(own))?.into_owned(),
            )
        };
        let columns = block.columns.par_iter().enumerate().map(array).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(layout.schema(), columns)?)
    }

    pub(super) fn block(&self, record: u64) -> Result<&Arc<Stored>> {
        self.blocks
            .get(&record)
            .map(|(block, _)| block)
            .ok_or(Error::Corrupt("a block that it needs is absent"))
    }

    pub(super) fn insert(&mut self, record: u64, block: Arc<Stored>) {
        self.blocks.insert(record, (block, self.clock));
    }
}

fn decode(
    values: Values,
    domain: Domain,
    rows: &[usize],
    anchors: &[Option<usize>],
    parent: Option<&Kept>,
) -> Result<Kept> {
    let present = values.present.map(|flags| flags.decode_exactly(rows.iter().sum())).transpose()?;
    let mut texts = Vec::new();
    if let Some((inherited, new)) = values.texts {
        let known = parent.map_or(&[][..], |parent| &parent.frame.texts).get(..inherited);
        texts.extend_from_slice(known.ok_or(Error::Corrupt("its parent has too few texts"))?);
        texts.extend(new.decode()?);
    }
    let frame =
        Frame { present: present.map(|flags| flags.into_iter().map(|flag| flag != 0).collect()), texts };
    let lengths = frame.lengths(rows);
    let runs = Run::decode(values.runs.as_ref(), lengths.iter().sum())?;
    let coarse = values.coarse.decode(
        domain,
        &coarse_parts(&runs, &lengths, anchors),
        parent.and_then(|parent| parent.snapshot.as_ref()),
    )?;
    let (coarse_length, mut words) = (coarse.words.len(), coarse.words);
    if let Some(fine) = values.fine {
        let length = runs.iter().filter(|run| run.origin == Origin::Fine).map(|run| run.length).sum();
        words.extend(fine.decode(domain, &Part::alone(length), None)?.words);
    }
    Ok(Kept { frame, runs, words, coarse_length, snapshot: coarse.snapshot })
}
