//! Making blocks: for each column a link to another, or its streamlets in their cheapest valid forms.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use rayon::prelude::*;
use ripplestream_settings::Effort;

use super::column::{Coded, ColumnCoder};
use super::draft::{ColumnDraft, count_streamlets, repeats, seconds};
use super::format::{Block, Run};
use super::guide::Given;
use super::links::Linker;
use super::plan::{Linkage, Source, Sources};
use super::relations::{self, Relation};
use super::stored::{Stored, StoredColumn, streamlets};
use super::{Decoder, Layout, MAX_NEEDS, Slice, grain, outline};
use crate::coding::Integers;
use crate::column_type::ColumnType;
use crate::{Balance, Change, Error, Result, Streamlets};

/// A block is lost with any that it links into. So it links into those of earlier commits only if that saves this
/// share of its bits.
const LEAST_RECALLED_SHARE: f32 = 0.1;

/// The forms that a streamlet may take in the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// A link, or coded within the bound, whichever takes fewer bits.
    #[default]
    Cheapest,
    /// Always coded within the bound, never a link.
    Coded,
    /// Only the Haar wavelet coefficients that the bound needs, for columns that have a bound.
    Signature,
}

impl FromStr for Form {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "cheapest" => Ok(Self::Cheapest),
            "coded" => Ok(Self::Coded),
            "signature" => Ok(Self::Signature),
            _ => Err(Error::Usage(format!("{name:?} is not a form; choose cheapest, coded or signature"))),
        }
    }
}

/// How blocks are made. Reading them needs none of this.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// What may become of a streamlet.
    pub form: Form,
    /// How long the search for a small form is.
    pub effort: Effort,
}

/// Makes the blocks of one layout. Its dictionary spans all the streams that it is given.
pub struct Encoder {
    layout: Arc<Layout>,
    layout_record: u64,
    style: Style,
    /// Half of the memory cap is for the dictionary, and half for the blocks that it points into.
    source_bytes: usize,
    linkers: Vec<Option<Linker>>,
    sources: Sources,
    serial: u32,
}

/// A block that is ready to be stored.
#[non_exhaustive]
pub struct Encoded {
    /// The record's bytes.
    pub bytes: Vec<u8>,
    /// The records that reading it takes: the layout's, then blocks, oldest first.
    pub needs: Vec<u64>,
    /// For each slice, its least and greatest time in whole seconds.
    pub seconds: Vec<Option<(i64, i64)>>,
    /// The number of streamlets in the numeric columns.
    pub streamlets: u64,
    /// How many of those are links, or in a column that is one.
    pub linked: u64,
    /// Each column in which any value changed.
    pub changes: Vec<(String, Change)>,
    /// For each slice that had balances, what it leaves to its stream's next rows.
    pub balances: Vec<Vec<Balance>>,
    stored: Stored,
}

impl Encoder {
    /// An encoder for a layout that is stored in the record `layout_record`.
    pub fn new(layout: Arc<Layout>, layout_record: u64, settings: &Streamlets, style: Style) -> Self {
        let numeric = layout.columns.iter().filter(|column| column.column_type.is_number()).count();
        let settings =
            Streamlets { window: layout.window, memory: settings.memory / 2 / numeric.max(1), ..*settings };
        let linkers = layout.columns.iter().enumerate().map(|(index, column)| {
            (style.form == Form::Cheapest && column.column_type.is_number())
                .then(|| Linker::new(index, &layout.rule(column), &settings))
        });
        let (linkers, source_bytes) = (linkers.collect(), settings.memory * numeric);
        Self { layout, layout_record, style, source_bytes, linkers, sources: Sources::new(), serial: 0 }
    }

    /// Adds the representatives of a block that the decoder has loaded to the dictionary.
    pub fn remember(&mut self, record: u64, decoder: &Decoder) -> Result<()> {
        if let Some(serial) = self.add_source(record, decoder.block(record)?, true) {
            let source = &self.sources[&serial];
            let linkers = self.linkers.par_iter_mut().with_min_len(grain(source.block.parts.iter().sum()));
            linkers.flatten_iter().for_each(|linker| linker.remember(serial, source));
        }
        Ok(())
    }

    /// Makes one block of these slices, which have at most [`Layout::block_rows`] rows together.
    pub fn encode(&mut self, slices: &[Slice]) -> Result<Encoded> {
        let parts: Vec<usize> = slices.iter().map(Slice::length).collect();
        let (layout, grain) = (self.layout.clone(), grain(parts.iter().sum()));
        let drafts = (0..layout.columns.len())
            .into_par_iter()
            .with_min_len(grain)
            .map(|column| ColumnDraft::new(&layout, column, slices, &parts));
        let drafts = drafts.collect::<Result<Vec<_>>>()?;
        let repeats = repeats(&layout, &drafts);

        let plans = self.linkers.par_iter_mut().zip(&drafts).zip(&repeats).with_min_len(grain).map(
            |((linker, draft), repeat)| {
                let linker = linker.as_mut().filter(|_| repeat.is_none())?;
                Some(linker.plan(self.serial, &draft.cells.words, &draft.lengths, &draft.rule, &self.sources))
            },
        );
        let plans: Vec<Option<Linkage>> = plans.collect();
        let chosen = self.choose_sources(&plans);

        let runs = |(plan, draft): (Option<Linkage>, &ColumnDraft)| {
            plan.map(|mut plan| plan.runs(draft.cells.words.len(), &chosen, &self.sources))
        };
        let runs: Vec<Option<Vec<Run>>> = plans.into_iter().zip(&drafts).map(runs).collect();
        let coded = self.columns(&drafts, &repeats, &runs, &parts, &chosen)?;

        let change =
            |(column, coded): (&super::layout::Column, &Coded)| Some((column.name.clone(), coded.change?));
        let changes = layout.columns.iter().zip(&coded).filter_map(change).collect();
        let bounded = layout.bounded_columns();
        let left = |(part, slice): (usize, &Slice)| {
            let after =
                |(&column, before): (&usize, &Balance)| *coded[column].balances.get(part).unwrap_or(before);
            bounded.iter().zip(&slice.balances).map(after).collect()
        };
        let balances = slices.iter().enumerate().map(left).collect();
        let read = Vec::from_iter(coded.iter().map(|coded| coded.read.clone()));
        let (columns, stored) = coded.into_iter().map(|coded| (coded.column, coded.stored)).unzip();

        let sources: Vec<u64> = chosen.iter().map(|serial| self.sources[serial].record).collect();
        let mut needs = sources.clone();
        needs.sort_unstable();
        let block = Block {
            layout: self.layout_record,
            parts: Integers::encode(&parts.iter().map(|&rows| rows as i64).collect::<Vec<_>>()),
            parent: None,
            sources: sources.clone(),
            columns,
        };
        let mut bytes = postcard::to_stdvec(&block)?;
        let columns =
            Vec::from_iter(drafts.iter().zip(&read).map(|(draft, read)| (&draft.cells.frame, &read[..])));
        outline::append(&mut bytes, &layout, &parts, &columns)?;
        let stored = Stored {
            layout: self.layout_record,
            parts,
            purged: None,
            has_parent: false,
            coded_bytes: 0,
            sources,
            columns: stored,
        };
        let (streamlets, linked) = count_streamlets(&layout, &drafts, &stored);
        Ok(Encoded {
            bytes,
            needs: [self.layout_record].into_iter().chain(needs).collect(),
            seconds: (0..slices.len()).zip(seconds(&layout, &drafts)).map(|(_, seconds)| seconds).collect(),
            streamlets,
            linked,
            changes,
            balances,
            stored,
        })
    }

    /// Says which record the last block became, so that later ones can link to it.
    pub fn stored_as(&mut self, record: u64, encoded: Encoded) {
        let block = Arc::new(encoded.stored);
        for source in self.sources.values_mut().filter(|source| block.sources.contains(&source.record)) {
            source.last_used = self.serial;
        }
        self.add_source(record, &block, false);
    }

    /// Gives the block the next serial number, and returns that if links may point into it.
    fn add_source(&mut self, record: u64, block: &Arc<Stored>, is_recalled: bool) -> Option<u32> {
        let serial = self.serial;
        self.serial += 1;
        let places = self.linkers.iter().enumerate().map(|(column, linker)| {
            match linker.as_ref().and(block.kept(column)) {
                Some(kept) => kept.places(streamlets(&kept.frame.lengths(&block.parts), self.layout.window)),
                None => Vec::new(),
            }
        });
        let places: Vec<Vec<Option<u32>>> = places.collect();
        if block.layout != self.layout_record
            || block.is_redacted()
            || block.has_parent
            || places.iter().flatten().all(Option::is_none)
        {
            return None;
        }
        let mut bytes =
            block.bytes() + self.sources.values().map(|source| source.block.bytes()).sum::<usize>();
        while bytes > self.source_bytes
            && let Some((&unused, _)) = self.sources.iter().min_by_key(|(_, source)| source.last_used)
        {
            bytes -= self.sources.remove(&unused).map_or(0, |source| source.block.bytes());
        }
        self.sources
            .insert(serial, Source { record, block: block.clone(), places, last_used: serial, is_recalled });
        Some(serial)
    }

    /// The serial numbers of the blocks that save most, as many as fit in the limit.
    fn choose_sources(&self, plans: &[Option<Linkage>]) -> Vec<u32> {
        let mut gains = BTreeMap::<u32, f32>::new();
        for (serial, bits) in
            plans.iter().flatten().flat_map(Linkage::links).filter(|(serial, _)| *serial != self.serial)
        {
            *gains.entry(serial).or_default() += bits;
        }
        // Naming a block takes a few bytes here and in the commit, and makes reading slower.
        let mut gains: Vec<(u32, f32)> = gains.into_iter().filter(|(_, bits)| *bits > 100.0).collect();
        let is_recalled = |(serial, _): &(u32, f32)| self.sources[serial].is_recalled;
        let recalled: f32 = gains.iter().copied().filter(is_recalled).map(|(_, bits)| bits).sum();
        if recalled < LEAST_RECALLED_SHARE * plans.iter().flatten().map(Linkage::bits).sum::<f32>() {
            gains.retain(|gain| !is_recalled(gain));
        }
        gains.sort_by(|a, b| b.1.total_cmp(&a.1));
        gains.into_iter().take(MAX_NEEDS).map(|(serial, _)| serial).collect()
    }

    /// Codes the columns that stand alone, and then those that repeat one of them or follow from some. Links may point
    /// into the `chosen` blocks.
    fn columns(
        &self,
        drafts: &[ColumnDraft],
        repeats: &[Option<usize>],
        runs: &[Option<Vec<Run>>],
        rows: &[usize],
        chosen: &[u32],
    ) -> Result<Vec<Coded>> {
        let described = &self.layout.columns;
        let may_relate = |column: usize| repeats[column].is_none() && self.style.form != Form::Signature;
        let related =
            Vec::from_iter((0..drafts.len()).map(|column| may_relate(column).then(|| &drafts[column])));
        let is_number = Vec::from_iter(described.iter().map(|column| column.column_type != ColumnType::Text));
        let relations = relations::find(&related, rows, &is_number);

        let code = |column: usize, done: &[Option<Coded>]| {
            let draft = &drafts[column];
            let repeated = repeats[column].and_then(|other| done[other].as_ref()?.repeated(other, draft));
            let guide = |relation: &Relation| {
                let given = |other: usize| match &done[other].as_ref()?.stored {
                    StoredColumn::Own(kept) => Given::new(kept, self.layout.rule(&described[other])).ok(),
                    _ => None,
                };
                let given = relation.columns().into_iter().map(given).collect::<Option<Vec<_>>>()?;
                let guide = relation.guide(draft, &given)?;
                let expected = guide.expected(&given, &draft.cells.frame, draft.rule.domain).ok()?;
                Some((guide, expected))
            };
            let coder = ColumnCoder {
                draft,
                is_text: !is_number[column],
                window: self.layout.window,
                style: self.style,
                guide: relations[column].as_ref().and_then(guide),
            };
            let source = |source: usize| self.sources[&chosen[source]].block.kept(column);
            repeated.map_or_else(|| coder.code(runs[column].clone(), source), Ok)
        };
        let wave = |column: usize| {
            if repeats[column].is_some() { 2 } else { usize::from(relations[column].is_some()) }
        };
        let mut done: Vec<Option<Coded>> = drafts.iter().map(|_| None).collect();
        for number in 0..3 {
            let columns = Vec::from_iter((0..drafts.len()).filter(|&column| wave(column) == number));
            let coded = columns.par_iter().with_min_len(grain(rows.iter().sum()));
            let coded = coded.map(|&column| code(column, &done)).collect::<Result<Vec<_>>>()?;
            columns.into_iter().zip(coded).for_each(|(column, coded)| done[column] = Some(coded));
        }
        Ok(done.into_iter().flatten().collect())
    }
}
