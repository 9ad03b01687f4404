//! Making blocks: for each column a link to another, or its streamlets in their cheapest valid forms.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use rayon::prelude::*;

use super::cells::Cells;
use super::draft::{Draft, count_streamlets, repeats, seconds};
use super::format::{Block, Column, Origin, Run, Texts, Values};
use super::links::{Linker, fine_rule};
use super::plan::{Plan, Source, Sources};
use super::stored::{Kept, Stored, StoredColumn, coarse_parts, spans, streamlets};
use super::{Decoder, Layout, MAX_NEEDS, SMALL_PART, Slice};
use crate::coding::{self, Integers, Job, Part, Snapshot};
use crate::kind::Kind;
use crate::{Error, Result, Streamlets};

/// A block carries on from at most this many others, with at most this many values in all.
const MAX_ANCESTORS: usize = 15;
const MAX_VALUES_DECODED: usize = 1 << 21;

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

/// Makes the blocks of one layout. Its dictionary spans all the streams that it is given.
pub struct Encoder {
    layout: Arc<Layout>,
    layout_record: u64,
    form: Form,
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
    /// The worst error of each column in which any value changed.
    pub errors: Vec<(String, f64)>,
    stored: Stored,
}

/// What the columns of one block have in common.
struct Setting<'a> {
    anchors: Vec<Option<usize>>,
    parent: Option<(u64, &'a Stored)>,
    will_continue: bool,
    /// The serial numbers of the blocks that links may point into.
    chosen: Vec<u32>,
}

impl Encoder {
    /// An encoder for a layout that is stored in the record `layout_record`.
    pub fn new(layout: Arc<Layout>, layout_record: u64, settings: &Streamlets, form: Form) -> Self {
        let numeric = layout.columns.iter().filter(|column| column.kind.is_number()).count();
        let settings =
            Streamlets { window: layout.window, memory: settings.memory / 2 / numeric.max(1), ..*settings };
        let linkers = layout.columns.iter().enumerate().map(|(index, column)| {
            (form == Form::Cheapest && column.kind.is_number())
                .then(|| Linker::new(index, &layout.rule(column), &settings))
        });
        let (linkers, source_bytes) = (linkers.collect(), settings.memory * numeric);
        Self { layout, layout_record, form, source_bytes, linkers, sources: Sources::new(), serial: 0 }
    }

    /// Adds the representatives of a block that the decoder has loaded to the dictionary.
    pub fn remember(&mut self, record: u64, decoder: &Decoder) -> Result<()> {
        if let Some(serial) = self.add_source(record, decoder.block(record)?) {
            let source = &self.sources[&serial];
            self.linkers.par_iter_mut().flatten().for_each(|linker| linker.remember(serial, source));
        }
        Ok(())
    }

    /// Makes one block of these slices, which have at most [`Layout::block_rows`] rows together.
    ///
    /// Small slices carry on from the block that the first of them follows, if the decoder has loaded it.
    pub fn encode(&mut self, slices: &[Slice], decoder: &Decoder) -> Result<Encoded> {
        let parts: Vec<usize> = slices.iter().map(Slice::length).collect();
        let layout = self.layout.clone();
        let mut setting = self.setting(slices, &parts, decoder);
        let drafts = (0..layout.columns.len()).into_par_iter().map(|column| {
            Draft::new(&layout, column, slices, &parts, setting.parent.map(|(_, parent)| parent))
        });
        let drafts = drafts.collect::<Result<Vec<_>>>()?;
        let repeats = repeats(&layout, &drafts);

        let plans =
            self.linkers.par_iter_mut().zip(&drafts).zip(&repeats).map(|((linker, draft), repeat)| {
                let linker = linker.as_mut().filter(|_| repeat.is_none())?;
                Some(linker.plan(self.serial, &draft.cells.words, &draft.lengths, &draft.rule, &self.sources))
            });
        let plans: Vec<Option<Plan>> = plans.collect();
        let (ancestors, rows_decoded) = Stored::lineage(setting.parent, parts.iter().sum());
        let needs = self.choose_sources(&plans, &ancestors, &mut setting.chosen);

        let coded = drafts.par_iter().zip(plans).zip(&repeats).enumerate().map(
            |(column, ((draft, plan), repeat))| match repeat {
                Some(other) => Ok((Column::Same(*other), StoredColumn::Same(*other), None)),
                None => self.column(column, draft, plan, &setting),
            },
        );
        let (columns, stored, errors): (Vec<_>, Vec<_>, Vec<_>) =
            coded.collect::<Result<Vec<_>>>()?.into_iter().collect();

        let integers = |values: &mut dyn Iterator<Item = i64>| Integers::encode(&values.collect::<Vec<_>>());
        let mut anchors = setting.anchors.iter().map(|anchor| anchor.map_or(-1, |part| part as i64));
        let sources: Vec<u64> = setting.chosen.iter().map(|serial| self.sources[serial].record).collect();
        let block = Block {
            layout: self.layout_record,
            parts: integers(&mut parts.iter().map(|&rows| rows as i64)),
            parent: setting.parent.map(|(record, _)| (record, integers(&mut anchors))),
            sources: sources.clone(),
            columns,
        };
        let stored = Stored {
            layout: self.layout_record,
            parts,
            purged: None,
            anchors: setting.anchors,
            ancestors,
            rows_decoded,
            sources,
            columns: stored,
        };
        let (streamlets, linked) = count_streamlets(&layout, &drafts, &stored);
        let error = |(index, column): (usize, &super::layout::Column)| {
            Some((column.name.clone(), errors[repeats[index].unwrap_or(index)]?))
        };
        Ok(Encoded {
            bytes: postcard::to_stdvec(&block)?,
            needs: [self.layout_record].into_iter().chain(needs).collect(),
            seconds: (0..slices.len()).zip(seconds(&layout, &drafts)).map(|(_, seconds)| seconds).collect(),
            streamlets,
            linked,
            errors: layout.columns.iter().enumerate().filter_map(error).collect(),
            stored,
        })
    }

    /// Says which record the last block became, so that later ones can link to it and carry on from it.
    pub fn stored_as(&mut self, record: u64, encoded: Encoded, decoder: &mut Decoder) {
        let block = Arc::new(encoded.stored);
        for source in self.sources.values_mut().filter(|source| block.sources.contains(&source.record)) {
            source.last_used = self.serial;
        }
        self.add_source(record, &block);
        // Only a block of small parts is carried on from.
        if block.parts.iter().all(|&rows| rows < SMALL_PART) {
            decoder.make_room(&[]);
            decoder.insert(record, block);
        }
    }

    /// Gives the block the next serial number, and returns that if links may point into it.
    fn add_source(&mut self, record: u64, block: &Arc<Stored>) -> Option<u32> {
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
        self.sources.insert(serial, Source { record, block: block.clone(), places, last_used: serial });
        Some(serial)
    }

    fn setting<'a>(&self, slices: &[Slice], parts: &[usize], decoder: &'a Decoder) -> Setting<'a> {
        let is_small = |parts: &[usize]| parts.iter().all(|&rows| rows < SMALL_PART);
        let rows: usize = parts.iter().sum();
        let suits = |(_, parent): &(u64, &Stored)| {
            let values = (parent.rows_decoded + rows) * self.layout.columns.len();
            parent.layout == self.layout_record
                && !parent.is_redacted()
                && parent.ancestors.len() < MAX_ANCESTORS
                && values <= MAX_VALUES_DECODED
        };
        let followed = slices.iter().find_map(|slice| slice.follows).filter(|_| is_small(parts));
        let parent =
            followed.and_then(|(record, _)| Some((record, &**decoder.block(record).ok()?))).filter(suits);
        let starts = parent
            .iter()
            .flat_map(|(_, parent)| &parent.parts)
            .scan(0, |end, rows| Some(std::mem::replace(end, *end + rows)));
        let starts: Vec<usize> = starts.collect();
        let anchor = |slice: &Slice| {
            let (_, start) =
                slice.follows.filter(|(record, _)| parent.is_some_and(|(parent, _)| parent == *record))?;
            starts.binary_search(&start).ok()
        };
        Setting {
            anchors: slices.iter().map(anchor).collect(),
            parent,
            will_continue: is_small(parts),
            chosen: Vec::new(),
        }
    }

    /// Chooses the blocks that save most, as many as fit in the limit, and returns all that are then needed.
    fn choose_sources(&self, plans: &[Option<Plan>], ancestors: &[u64], chosen: &mut Vec<u32>) -> Vec<u64> {
        let mut gains = BTreeMap::<u32, f32>::new();
        for (serial, bits) in
            plans.iter().flatten().flat_map(Plan::links).filter(|(serial, _)| *serial != self.serial)
        {
            *gains.entry(serial).or_default() += bits;
        }
        let mut gains = Vec::from_iter(gains);
        gains.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut needs = ancestors.to_vec();
        // Naming a block takes a few bytes here and in the commit, and makes reading slower.
        for (serial, _) in gains.into_iter().take_while(|(_, bits)| *bits > 100.0) {
            let source = &self.sources[&serial];
            let mut more = [&needs[..], &source.block.ancestors, &[source.record]].concat();
            more.sort_unstable();
            more.dedup();
            if more.len() <= MAX_NEEDS {
                needs = more;
                chosen.push(serial);
            }
        }
        needs
    }

    /// Codes one column. Also returns its worst error, if any value changed.
    fn column(
        &self,
        column: usize,
        draft: &Draft,
        plan: Option<Plan>,
        setting: &Setting,
    ) -> Result<(Column, StoredColumn, Option<f64>)> {
        let Draft { cells: Cells { words, frame }, inherited, lengths, rule } = draft;
        let runs = match plan {
            Some(mut plan) => plan.runs(words.len(), &setting.chosen, &self.sources),
            None => vec![Run { origin: Origin::Coarse, length: words.len() }],
        };
        let gather = |wanted| match spans(&runs)
            .filter(|(_, origin)| *origin == wanted)
            .map(|(span, _)| &words[span])
            .collect::<Vec<_>>()[..]
        {
            [only] => Cow::Borrowed(only),
            ref several => Cow::Owned(several.concat()),
        };
        let job = Job {
            words: &gather(Origin::Coarse),
            parts: &coarse_parts(&runs, lengths, &setting.anchors),
            rule,
        };
        let parent: Option<&Snapshot> = setting.parent.and_then(|(_, parent)| parent.snapshot(column));
        let (coarse, mut decoded) = match self.form {
            Form::Signature if !rule.bound.is_exact() => coding::encode_wavelet(job, self.layout.window),
            _ => coding::encode(job, parent, setting.will_continue),
        };
        let mut lattices = [decoded.lattice; 2];
        let fine = Some(gather(Origin::Fine)).filter(|words| !words.is_empty()).map(|words| {
            let (fine, mut more) = coding::encode(
                Job { words: &words, parts: &Part::alone(words.len()), rule: &fine_rule(rule) },
                None,
                false,
            );
            decoded.words.append(&mut more.words);
            lattices[1] = more.lattice;
            fine
        });
        let values = Values {
            present: frame.present.as_deref().map(Integers::of_flags),
            texts: (self.layout.columns[column].kind == Kind::Text)
                .then(|| Texts::encode(&frame.texts[*inherited..]).map(|new| (*inherited, new)))
                .transpose()?,
            runs: Run::encode(&runs),
            coarse,
            fine,
        };
        let kept = Kept {
            frame: frame.clone(),
            runs,
            words: decoded.words,
            coarse_length: job.words.len(),
            lattices,
            snapshot: decoded.snapshot,
            moves: None,
            generations: 0,
        };

        let read = kept.assemble(|source| self.sources[&setting.chosen[source]].block.kept(column))?;
        // Kept values were checked when they were coded. Links are checked here, against what a reader gets.
        let links = spans(&kept.runs).filter(|(_, origin)| matches!(origin, Origin::Link { .. }));
        if !links.map(|(span, _)| span).all(|span| rule.allows_all(&words[span.clone()], &read[span])) {
            return self.column(column, draft, None, setting);
        }
        let error = (*read != *words).then(|| rule.worst_error(words, &read, true));
        Ok((Column::Own(Box::new(values)), StoredColumn::Own(Box::new(kept)), error))
    }
}
