//! Purging some rows and values out of a block, while the others and all links to it read the same.
//!
//! The redacted form is a block of the remaining rows. Kept values of purged rows stay only where a remaining row
//! links to them, and a table says which offset each kept value had, since links go on naming that.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Decoder;
use super::cells::Frame;
use super::format::{Block, Column, Linkable, Move, Origin, Run, Texts, Values};
use super::layout::Layout;
use super::plan::push;
use super::sieve::{Remaining, Sieve, of_values};
use super::stored::{Kept, Stored, StoredColumn, coarse_parts, spans};
use crate::coding::{Integers, Job, Lattice, Part, Patch, Patches, recode};
use crate::column_type::ColumnType;
use crate::error::ensure;
use crate::{Bound, Error, Result};

/// Where each stretch of kept values that is linked to ends, by its column and the offset at which it starts.
type Stretches = BTreeMap<(usize, usize), usize>;

/// Redacts the blocks of one chain. It must see them newest first, since it gathers what each links to.
#[derive(Default)]
pub struct Redactor {
    linked: BTreeMap<u64, Stretches>,
}

impl Redactor {
    /// Keeps what a loaded block links to in other blocks, from what remains of it.
    pub fn keep_links(&mut self, decoder: &Decoder, record: u64, remaining: &Remaining) -> Result<()> {
        self.linked.split_off(&(record + 1));
        let block = decoder.block(record)?;
        let layout = decoder.layout(block.layout).ok_or(Error::Corrupt("its layout is absent"))?;
        let sieve = Sieve::new(block, layout, remaining);
        for column in 0..block.columns.len() {
            let Some(kept) = block.kept(column) else { continue };
            for (origin, from) in pieces(kept, &of_values(kept, &sieve.cells(column))) {
                let Origin::Link { block: source @ 1.., .. } = origin else { continue };
                let source = block.sources.get(source - 1).ok_or(Error::Corrupt("a link leads nowhere"))?;
                let end = self.linked.entry(*source).or_default().entry((column, from.start)).or_default();
                *end = from.end.max(*end);
            }
        }
        Ok(())
    }

    /// The bytes of a loaded block with only what is `remaining`, and the values whose links have been kept.
    /// It gives `None` if the block is like that already.
    ///
    /// The result carries on from no other block.
    pub fn redact(
        &mut self,
        decoder: &Decoder,
        record: u64,
        remaining: &Remaining,
    ) -> Result<Option<Vec<u8>>> {
        let block = decoder.block(record)?;
        let layout = decoder.layout(block.layout).ok_or(Error::Corrupt("its layout is absent"))?;
        let sieve = Sieve::new(block, layout, remaining);
        let linked = self.linked.remove(&record).unwrap_or_default();
        let redaction = Redaction { block, layout, rows: sieve.rows(), sieve, linked };

        let columns = (0..block.columns.len()).into_par_iter().map(|column| redaction.sift(column));
        let sifted = columns.collect::<Result<Vec<_>>>()?;
        let is_current =
            |sifted: &Sifted| !sifted.loses_values && sifted.places.len() == sifted.kept.words.len();
        if block.is_redacted() && redaction.rows == block.parts && sifted.iter().flatten().all(is_current) {
            return Ok(None);
        }
        let bytes = redaction.encode(&sifted)?;
        check(&decoder.decode(&bytes, true)?, &sifted)?;
        Ok(Some(bytes))
    }
}

/// The runs of the `values` that stay, each with the offsets of the kept values that it takes.
fn pieces(kept: &Kept, values: &[bool]) -> Vec<(Origin, Range<usize>)> {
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

/// What is to stay of one block.
struct Redaction<'a> {
    block: &'a Stored,
    layout: &'a Layout,
    sieve: Sieve<'a>,
    /// The rows that each part will have.
    rows: Vec<usize>,
    linked: Stretches,
}

/// What is to stay of one column.
struct Sifted<'a> {
    kept: &'a Kept,
    present: Option<Vec<bool>>,
    runs: Vec<Run>,
    patches: Vec<Patch>,
    /// The places of the kept values that stay, in their new order. The coarse ones come first.
    places: Vec<usize>,
    coarse_length: usize,
    /// How many at the end of the coarse values, and of the fine ones, are there only because they are linked to.
    borrowed: [usize; 2],
    is_linked: bool,
    loses_values: bool,
}

impl<'a> Redaction<'a> {
    fn sift(&self, column: usize) -> Result<Option<Sifted<'a>>> {
        let Some(kept) = self.block.kept(column) else { return Ok(None) };
        let cells = self.sieve.cells(column);
        let values = of_values(kept, &cells);
        let mut runs = Vec::new();
        let mut is_own = vec![false; kept.words.len()];
        let mut links: Vec<Range<usize>> =
            self.linked.range((column, 0)..(column + 1, 0)).map(|(&(_, start), &end)| start..end).collect();
        for (origin, from) in pieces(kept, &values) {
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

        let had = |row: usize| kept.frame.present.as_ref().is_none_or(|flags| flags[row]);
        let rows = (0..cells.len()).filter(|&row| self.sieve.stays[row]);
        let present: Vec<bool> = rows.map(|row| cells[row] && had(row)).collect();
        let (lengths, stays): (Vec<usize>, Vec<bool>) =
            values.chunk_by(|a, b| a == b).map(|run| (run.len(), run[0])).unzip();
        Ok(Some(Sifted {
            kept,
            present: Some(present).filter(|flags| flags.contains(&false)),
            runs,
            patches: remaining_patches(&kept.patches, &lengths, &stays),
            places,
            coarse_length,
            borrowed: [borrowed_coarse, borrowed_fine],
            is_linked: !links.is_empty(),
            loses_values: stays.contains(&false),
        }))
    }

    fn encode(&self, sifted: &[Option<Sifted>]) -> Result<Vec<u8>> {
        let Self { block, sieve, .. } = self;
        let column =
            |(index, (stored, sifted)): (usize, (&StoredColumn, &Option<Sifted>))| match (stored, sifted) {
                (StoredColumn::Same(other), _) => Ok(Column::Same(*other)),
                (_, sifted) => self.column(index, sifted.as_ref().expect("a column of its own is sifted")),
            };
        let redacted = Block {
            layout: block.layout,
            parts: Integers::encode(&sieve.parts),
            parent: None,
            sources: block.sources.clone(),
            columns: block.columns.par_iter().zip(sifted).enumerate().map(column).collect::<Result<_>>()?,
        };
        Ok(postcard::to_stdvec(&redacted)?)
    }

    fn column(&self, index: usize, sifted: &Sifted<'a>) -> Result<Column> {
        let Sifted { kept, present, runs, patches, places, coarse_length, borrowed, is_linked, .. } = sifted;
        let described = &self.layout.columns[index];
        let mut words: Vec<i64> = places.iter().map(|&place| kept.words[place]).collect();
        let is_text = described.column_type == ColumnType::Text || !kept.frame.texts.is_empty();
        let texts =
            is_text.then(|| Texts::encode(&texts_in_use(&mut words, &kept.frame.texts)?)).transpose()?;
        let lengths = Frame { present: present.clone(), texts: Vec::new() }.lengths(&self.rows);
        let rule = self.layout.rule(described);
        // Values that were never rounded choose their lattice anew, without those that are purged.
        let lattices = if rule.bound.is_exact() { [Lattice::RAW; 2] } else { kept.lattices };
        let rule = &rule.with_bound(Bound::EXACT);
        let (coarse, fine) = words.split_at(*coarse_length);
        let parts = (redacted_parts(runs, &lengths, borrowed[0]), Part::alone(fine.len()));
        let (coarse, fine) = (Job::new(coarse, &parts.0, rule), Job::new(fine, &parts.1, rule));
        let values = Values {
            present: present.as_deref().map(Integers::of_flags),
            texts: texts.map(|texts| (0, texts)),
            runs: Run::encode(runs),
            coarse: recode(coarse, lattices[0]),
            fine: (!fine.words.is_empty()).then(|| recode(fine, lattices[1])),
        };
        // A dependent that this copy lacks may link to any streamlet of the remaining rows.
        let has_streamlets =
            described.column_type.is_number() && lengths.iter().any(|&length| length >= self.layout.window);
        let linkable = (*is_linked || has_streamlets).then(|| {
            let offsets = kept.original_offsets();
            Linkable { borrowed: *borrowed, moves: Move::encode(places.iter().map(|&place| offsets[place])) }
        });
        let (values, linkable) = (Box::new(values), linkable.map(Box::new));
        Ok(match Patches::encode(patches, lengths.iter().sum(), rule.domain) {
            Some(patches) => Column::RedactedAndPatched(values, linkable, patches),
            None => Column::Redacted(values, linkable),
        })
    }
}

/// What some patches have in the stretches that stay, at the places that those will have.
fn remaining_patches(patches: &[Patch], lengths: &[usize], stays: &[bool]) -> Vec<Patch> {
    let (mut remaining, mut start, mut purged) = (Vec::new(), 0, 0);
    for (&length, &stays) in lengths.iter().zip(stays) {
        let end = start + length;
        let own = patches[patches.partition_point(|patch| patch.end() <= start)..].iter();
        for patch in own.take_while(|patch| stays && length > 0 && patch.start < end) {
            let (from, to) = (patch.start.max(start), patch.end().min(end));
            remaining.push(Patch { start: from - purged, length: to - from, word: patch.word });
        }
        purged += if stays { 0 } else { length };
        start = end;
    }
    remaining
}

/// The texts of a list that some words stand for. It changes each word to its place among those.
fn texts_in_use(words: &mut [i64], list: &[String]) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    let mut places = FxHashMap::default();
    for word in words {
        let text = list.get(*word as usize).ok_or(Error::Corrupt("a text is out of range"))?;
        *word = *places.entry(*word).or_insert_with(|| {
            texts.push(text.clone());
            texts.len() as i64 - 1
        });
    }
    Ok(texts)
}

/// The parts of a redacted column's coarse values. The borrowed ones are last.
pub(super) fn redacted_parts(runs: &[Run], lengths: &[usize], borrowed: usize) -> Vec<Part> {
    let mut parts = coarse_parts(runs, lengths, &[]);
    parts.extend(Part::alone(borrowed));
    parts
}

/// Holds the new form against the old, since it may become the only copy.
fn check(redacted: &Stored, sifted: &[Option<Sifted>]) -> Result<()> {
    let is_same = |(column, sifted): (usize, &Option<Sifted>)| {
        let (Some(new), Some(Sifted { kept: old, places, present, patches, .. })) =
            (redacted.kept(column), sifted)
        else {
            return redacted.kept(column).is_none() && sifted.is_none();
        };
        let same_value = |(&word, &place): (&i64, &usize)| match old.frame.texts.is_empty() {
            false => new.frame.texts.get(word as usize) == old.frame.texts.get(old.words[place] as usize),
            true => word == old.words[place],
        };
        new.frame.present == *present
            && new.patches == *patches
            && new.words.len() == places.len()
            && new.words.iter().zip(places).all(same_value)
    };
    ensure(sifted.iter().enumerate().all(is_same), "it reads differently once it is redacted")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patches_are_cut_to_the_parts_that_stay() {
        let patch = |start, length| Patch { start, length, word: 7 };
        let patches = [patch(1, 1), patch(8, 14), patch(25, 2)];
        let remaining = remaining_patches(&patches, &[10, 10, 0, 10], &[true, false, true, true]);
        assert_eq!(remaining, [patch(1, 1), patch(8, 2), patch(10, 2), patch(15, 2)]);
    }
}
