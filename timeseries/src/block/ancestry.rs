//! What a redacted block takes from its ancestors: the earlier values of its own streams.

use rustc_hash::FxHashMap;

use super::Decoder;
use super::stored::{Stored, coarse_parts};
use crate::coding::{Part, Primer};
use crate::error::ensure;
use crate::{Error, Result};

/// One ancestor of a block.
pub(super) struct Generation<'a> {
    pub record: u64,
    pub block: &'a Stored,
    /// For each of the descendant's parts that has rows, the same stream's part here.
    pub parts: Vec<Option<usize>>,
}

/// A block's ancestors, the parent first.
pub(super) struct Ancestry<'a>(pub Vec<Generation<'a>>);

/// The texts of a primer, each at the place that is its word.
#[derive(Default)]
pub(super) struct Vocabulary<'a> {
    pub texts: Vec<String>,
    places: FxHashMap<&'a str, i64>,
}

impl<'a> Vocabulary<'a> {
    /// The word here for a word of another list. A new text goes at the end.
    pub fn translate(&mut self, word: i64, list: &'a [String]) -> Result<i64> {
        let text = list.get(word as usize).ok_or(Error::Corrupt("a text is out of range"))?;
        Ok(*self.places.entry(text).or_insert_with(|| {
            self.texts.push(text.clone());
            self.texts.len() as i64 - 1
        }))
    }
}

impl<'a> Ancestry<'a> {
    /// Follows the anchors of parts with these numbers of rows. `ancestors` has the oldest first.
    pub fn trace(
        decoder: &'a Decoder,
        ancestors: &[u64],
        rows: &[usize],
        anchors: &[Option<usize>],
    ) -> Result<Self> {
        let mut parts: Vec<Option<usize>> =
            anchors.iter().zip(rows).map(|(anchor, &rows)| anchor.filter(|_| rows > 0)).collect();
        let mut generations = Vec::new();
        for &record in ancestors.iter().rev() {
            let block = &**decoder.block(record)?;
            ensure(parts.iter().flatten().all(|&part| part < block.parts.len()), "an anchor leads nowhere")?;
            let earlier = parts.iter().map(|part| *block.anchors.get((*part)?)?).collect();
            generations.push(Generation { record, block, parts: std::mem::replace(&mut parts, earlier) });
        }
        Ok(Self(generations))
    }

    /// Each part's coarse values of one column in so many generations, oldest first.
    pub fn primer(
        &self,
        column: usize,
        generations: usize,
        is_text: bool,
    ) -> Result<(Primer, Vocabulary<'a>)> {
        let generations = self.0.get(..generations).ok_or(Error::Corrupt("it has too few ancestors"))?;
        let mut earlier = Vec::new();
        for Generation { block, parts, .. } in generations.iter().rev() {
            let is_whole = parts.iter().flatten().all(|&part| block.purged_rows(part) == 0);
            ensure(is_whole, "it carries on from rows that were purged")?;
            if let Some(kept) = block.kept(column) {
                let coarse = coarse_parts(&kept.runs, &kept.frame.lengths(&block.parts), &[]);
                let values: Vec<&[i64]> = Part::slices(&coarse, &kept.words).collect();
                earlier.push((parts, values, &kept.frame.texts));
            }
        }
        let mut primer = Primer::default();
        let mut vocabulary = Vocabulary::default();
        for own in 0..generations.first().map_or(0, |parent| parent.parts.len()) {
            let start = primer.words.len();
            for (parts, values, texts) in &earlier {
                for &word in parts[own].map_or(&[][..], |part| values[part]) {
                    primer.words.push(if is_text { vocabulary.translate(word, texts)? } else { word });
                }
            }
            primer.parts.push(Part { length: primer.words.len() - start, anchor: None });
        }
        Ok((primer, vocabulary))
    }
}
