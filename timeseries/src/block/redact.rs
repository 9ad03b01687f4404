//! Purging some streams' parts out of a block, while the other rows and all links to it read the same.
//!
//! The redacted form is a block of the remaining rows. Kept values of purged rows stay only where a remaining row
//! links to them, and a table says which offset each kept value had, since links go on naming that.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use super::Decoder;
use super::ancestry::{Ancestry, Generation};
use super::cells::Frame;
use super::format::{Block, Column, Linkable, Move, Origin, Remains, Run, Texts, Values};
use super::layout::Layout;
use super::plan::push;
use super::stored::{Kept, Stored, StoredColumn, coarse_parts, spans};
use crate::coding::{Integers, Job, Lattice, Part, Primer, recode};
use crate::error::ensure;
use crate::kind::Kind;
use crate::{Bound, Error, Result};

/// Reading a redacted block goes over the values of so many ancestors, or of fewer once they have so many rows.
const MAX_GENERATIONS: usize = 4;
const ENOUGH_ROWS: usize = 2048;

/// Where each stretch of kept values that is linked to ends, by its column and the offset at which it starts.
type Stretches = BTreeMap<(usize, usize), usize>;

/// Redacts the blocks of one chain. It must see them newest first, since it gathers what each links to.
#[derive(Default)]
pub struct Redactor {
    linked: BTreeMap<u64, Stretches>,
}

impl Redactor {
    /// Keeps what a loaded block links to in other blocks, from the parts that have any of these rows.
    pub fn keep_links(&mut self, decoder: &Decoder, record: u64, rows: &[Range<u64>]) -> Result<()> {
        self.linked.split_off(&(record + 1));
        let block = decoder.block(record)?;
        let remaining = block.parts_among(rows);
        for column in 0..block.columns.len() {
            let Some(kept) = block.kept(column) else { continue };
            for (origin, from) in pieces(kept, &block.parts, &remaining) {
                let Origin::Link { block: source @ 1.., .. } = origin else { continue };
                let source = block.sources.get(source - 1).ok_or(Error::Corrupt("a link leads nowhere"))?;
                let end = self.linked.entry(*source).or_default().entry((column, from.start)).or_default();
                *end = from.end.max(*end);
            }
        }
        Ok(())
    }

    /// The bytes of a loaded block with only the parts that have any of its `remaining` rows, and the values whose
    /// links have been kept. It gives `None` if the block is like that already.
    ///
    /// The result decodes alike with every form of its ancestors that has their `remaining` rows.
    pub fn redact<'a>(
        &mut self,
        decoder: &Decoder,
        record: u64,
        remaining: impl Fn(u64) -> &'a [Range<u64>],
    ) -> Result<Option<Vec<u8>>> {
        let block = decoder.block(record)?;
        let layout = decoder.layout(block.layout).ok_or(Error::Corrupt("its layout is absent"))?;
        let stays = block.parts_among(remaining(record));
        let rows: Vec<usize> =
            block.parts.iter().zip(&stays).map(|(&rows, &stays)| if stays { rows } else { 0 }).collect();
        let ancestry = Ancestry::trace(decoder, &block.ancestors, &rows, &block.anchors)?;
        let generations = generations(&ancestry, remaining);
        let linked = self.linked.remove(&record).unwrap_or_default();
        let redaction = Redaction { block, layout, stays, rows, ancestry, generations, linked };

        let columns = (0..block.columns.len()).into_par_iter().map(|column| redaction.sift(column));
        let sifted = columns.collect::<Result<Vec<_>>>()?;
        let is_current = |sifted: &Sifted| {
            sifted.places.len() == sifted.kept.words.len() && sifted.kept.generations == generations
        };
        if block.is_redacted() && redaction.rows == block.parts && sifted.iter().flatten().all(is_current) {
            return Ok(None);
        }
        let bytes = redaction.encode(&sifted)?;
        check(&decoder.decode(&bytes)?, &sifted, layout)?;
        Ok(Some(bytes))
    }
}

/// How many ancestors to learn from. Each must keep all the parts that are followed into it.
fn generations<'a>(ancestry: &Ancestry, remaining: impl Fn(u64) -> &'a [Range<u64>]) -> usize {
    let mut rows = 0;
    let mut count = 0;
    for Generation { record, block, parts } in ancestry.0.iter().take(MAX_GENERATIONS) {
        let stays = block.parts_among(remaining(*record));
        let followed = || parts.iter().flatten();
        // It takes three generations to learn from parts of one row, however many they are.
        let is_enough = rows >= ENOUGH_ROWS.max(3 * followed().count());
        if is_enough || followed().next().is_none() || !followed().all(|&part| stays[part]) {
            break;
        }
        rows += followed().map(|&part| block.parts[part]).sum::<usize>();
        count += 1;
    }
    count
}

/// The runs of the parts that stay, each with the offsets of the kept values that it takes.
fn pieces(kept: &Kept, rows: &[usize], stays: &[bool]) -> Vec<(Origin, Range<usize>)> {
    let values = each_repeated(stays, &kept.frame.lengths(rows));
    let mut pieces = Vec::new();
    for ((span, origin), mut offset) in spans(&kept.runs).zip(kept.offsets()) {
        for stretch in values[span].chunk_by(|a, b| a == b) {
            let end = offset.saturating_add(stretch.len());
            if stretch[0] {
                pieces.push((origin, offset..end));
            }
            offset = end;
        }
    }
    pieces
}

fn each_repeated(flags: &[bool], times: &[usize]) -> Vec<bool> {
    flags.iter().zip(times).flat_map(|(&flag, &times)| std::iter::repeat_n(flag, times)).collect()
}

/// What is to stay of one block.
struct Redaction<'a> {
    block: &'a Stored,
    layout: &'a Layout,
    /// For each part, whether it stays, and the rows that it then has.
    stays: Vec<bool>,
    rows: Vec<usize>,
    ancestry: Ancestry<'a>,
    generations: usize,
    linked: Stretches,
}

/// What is to stay of one column.
struct Sifted<'a> {
    kept: &'a Kept,
    present: Option<Vec<bool>>,
    runs: Vec<Run>,
    /// The places of the kept values that stay, in their new order. The coarse ones come first.
    places: Vec<usize>,
    coarse_length: usize,
    /// How many at the end of the coarse values, and of the fine ones, are there only because they are linked to.
    borrowed: [usize; 2],
    is_linked: bool,
}

impl<'a> Redaction<'a> {
    fn sift(&self, column: usize) -> Result<Option<Sifted<'a>>> {
        let Some(kept) = self.block.kept(column) else { return Ok(None) };
        let mut runs = Vec::new();
        let mut is_own = vec![false; kept.words.len()];
        let mut links: Vec<Range<usize>> =
            self.linked.range((column, 0)..(column + 1, 0)).map(|(&(_, start), &end)| start..end).collect();
        for (origin, from) in pieces(kept, &self.block.parts, &self.stays) {
            match origin {
                Origin::Link { block, .. } => {
                    push(&mut runs, Origin::Link { block, offset: from.start }, from.len());
                    links.extend((block == 0).then_some(from));
                }
                Origin::Coarse | Origin::Fine => {
                    push(&mut runs, origin, from.len());
                    is_own.get_mut(from).ok_or(Error::Corrupt("it has too few values"))?.fill(true);
                }
            }
        }
        let mut is_linked = vec![false; kept.words.len()];
        for link in &links {
            kept.visit_linked(link.start, link.len(), |places| is_linked[places].fill(true))?;
        }

        let mut places = Vec::new();
        let mut add = |among: Range<usize>| {
            places.extend(among.clone().filter(|&place| is_own[place]));
            let own = places.len();
            places.extend(among.filter(|&place| is_linked[place] && !is_own[place]));
            (places.len(), places.len() - own)
        };
        let (coarse_length, borrowed_coarse) = add(0..kept.coarse_length);
        let (_, borrowed_fine) = add(kept.coarse_length..kept.words.len());

        let present = kept.frame.present.as_ref().map(|flags| {
            let rows = flags.iter().zip(each_repeated(&self.stays, &self.block.parts));
            rows.filter(|(_, stays)| *stays).map(|(&flag, _)| flag).collect::<Vec<_>>()
        });
        Ok(Some(Sifted {
            kept,
            present: present.filter(|flags| flags.contains(&false)),
            runs,
            places,
            coarse_length,
            borrowed: [borrowed_coarse, borrowed_fine],
            is_linked: !links.is_empty(),
        }))
    }

    fn encode(&self, sifted: &[Option<Sifted>]) -> Result<Vec<u8>> {
        let Self { block, stays, .. } = self;
        let column =
            |(index, (stored, sifted)): (usize, (&StoredColumn, &Option<Sifted>))| match (stored, sifted) {
                (StoredColumn::Same(other), _) => Ok(Column::Same(*other)),
                (_, sifted) => self.column(index, sifted.as_ref().expect("a column of its own is sifted")),
            };
        let parts = block.offsets().zip(stays).map(|(offsets, &stays)| {
            let rows = (offsets.end - offsets.start) as i64;
            if stays { rows } else { -rows }
        });
        let anchors = block.anchors.iter().map(|anchor| anchor.map_or(-1, |part| part as i64));
        let redacted = Block {
            layout: block.layout,
            parts: Integers::encode(&parts.collect::<Vec<_>>()),
            parent: block
                .ancestors
                .last()
                .map(|&parent| (parent, Integers::encode(&anchors.collect::<Vec<_>>()))),
            sources: block.sources.clone(),
            columns: block.columns.par_iter().zip(sifted).enumerate().map(column).collect::<Result<_>>()?,
        };
        Ok(postcard::to_stdvec(&redacted)?)
    }

    fn column(&self, index: usize, sifted: &Sifted<'a>) -> Result<Column> {
        let Sifted { kept, present, runs, places, coarse_length, borrowed, is_linked } = sifted;
        let described = &self.layout.columns[index];
        let is_text = described.kind == Kind::Text;
        let (primer, mut vocabulary) = self.ancestry.primer(index, self.generations, is_text)?;
        let inherited = vocabulary.texts.len();
        let mut words: Vec<i64> = places.iter().map(|&place| kept.words[place]).collect();
        if is_text {
            for word in &mut words {
                *word = vocabulary.translate(*word, &kept.frame.texts)?;
            }
        }
        let lengths = Frame { present: present.clone(), texts: Vec::new() }.lengths(&self.rows);
        let rule = self.layout.rule(described);
        // Values that were never rounded choose their lattice anew, without those that are purged.
        let lattices = if rule.bound.is_exact() { [Lattice::RAW; 2] } else { kept.lattices };
        let rule = &rule.with_bound(Bound::EXACT);
        let (coarse, fine) = words.split_at(*coarse_length);
        let coarse = Job { words: coarse, parts: &primed_parts(runs, &lengths, borrowed[0]), rule };
        let fine = Job { words: fine, parts: &Part::alone(fine.len()), rule };
        let values = Values {
            present: present.as_deref().map(Integers::of_flags),
            texts: is_text
                .then(|| Texts::encode(&vocabulary.texts[inherited..]).map(|new| (inherited, new)))
                .transpose()?,
            runs: Run::encode(runs),
            coarse: recode(coarse, &primer, lattices[0]),
            fine: (!fine.words.is_empty()).then(|| recode(fine, &Primer::default(), lattices[1])),
        };
        // A dependent that this copy lacks may link to any streamlet of the remaining rows.
        let has_streamlets =
            described.kind.is_number() && lengths.iter().any(|&length| length >= self.layout.window);
        let linkable = (*is_linked || has_streamlets).then(|| {
            let offsets = kept.original_offsets();
            Linkable { borrowed: *borrowed, moves: Move::encode(places.iter().map(|&place| offsets[place])) }
        });
        Ok(Column::Redacted(Box::new(values), Box::new(Remains { generations: self.generations, linkable })))
    }
}

/// The parts of a redacted column's coarse values: each follows its place in the primer, and borrowed values are last.
pub(super) fn primed_parts(runs: &[Run], lengths: &[usize], borrowed: usize) -> Vec<Part> {
    let anchors: Vec<Option<usize>> = (0..lengths.len()).map(Some).collect();
    let mut parts = coarse_parts(runs, lengths, &anchors);
    parts.extend(Part::alone(borrowed));
    parts
}

/// Holds the new form against the old, since it may become the only copy.
fn check(redacted: &Stored, sifted: &[Option<Sifted>], layout: &Layout) -> Result<()> {
    let is_same = |(column, sifted): (usize, &Option<Sifted>)| {
        let (Some(new), Some(Sifted { kept: old, places, present, .. })) = (redacted.kept(column), sifted)
        else {
            return redacted.kept(column).is_none() && sifted.is_none();
        };
        let same_value = |(&word, &place): (&i64, &usize)| match layout.columns[column].kind {
            Kind::Text => {
                new.frame.texts.get(word as usize) == old.frame.texts.get(old.words[place] as usize)
            }
            _ => word == old.words[place],
        };
        new.frame.present == *present
            && new.words.len() == places.len()
            && new.words.iter().zip(places).all(same_value)
    };
    ensure(sifted.iter().enumerate().all(is_same), "it reads differently once it is redacted")
}
