//! What some columns of a block predict of another. Readers do the same arithmetic, so it is part of the format.

use arrow_buffer::ScalarBuffer;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::cells::Frame;
use super::stored::Kept;
use crate::coding::Sequence;
use crate::rule::{Domain, Rule};
use crate::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Guide {
    /// A constant, and these columns' numbers, each times its weight.
    Sum { constant: f64, terms: Vec<(usize, f32)> },
    /// A word for each different word of this column, in rising order of those.
    Table { column: usize, words: Sequence },
}

/// A column that others are coded from, as a reader gets it.
pub(super) struct Given<'a> {
    pub frame: &'a Frame,
    pub words: ScalarBuffer<i64>,
    pub rule: Rule,
}

impl<'a> Given<'a> {
    /// It fails if the column links into another block, since kept values must decode without any.
    pub fn new(kept: &'a Kept, rule: Rule) -> Result<Self> {
        Ok(Self { frame: &kept.frame, words: kept.assemble(|_| None)?, rule })
    }

    /// Its word at each value of another column. Where it has no measurement, the last one stands in, or else the first.
    pub fn beside(&self, other: &Frame) -> Vec<i64> {
        let is_known = |word: &i64| self.rule.is_measurement(*word);
        let mut last = self.words.iter().copied().find(is_known).unwrap_or(0);
        let rows = self.frame.present.as_ref().map_or(self.words.len(), Vec::len);
        let has = |frame: &Frame, row: usize| {
            frame.present.as_ref().is_none_or(|flags| flags.get(row) == Some(&true))
        };
        let (mut own, mut beside) = (self.words.iter().copied(), Vec::with_capacity(rows));
        for row in 0..rows {
            if has(self.frame, row) {
                last = own.next().filter(is_known).unwrap_or(last);
            }
            if has(other, row) {
                beside.push(last);
            }
        }
        beside
    }
}

/// How many different words there are, and each word's place among those in rising order.
pub(super) fn ranks(words: &[i64]) -> (usize, Vec<u32>) {
    let mut seen = FxHashMap::default();
    let first_seen = |&word: &i64| {
        let next = seen.len() as u32;
        *seen.entry(word).or_insert(next)
    };
    let mut ranks: Vec<u32> = words.iter().map(first_seen).collect();
    let mut in_order: Vec<(i64, u32)> = seen.into_iter().collect();
    in_order.sort_unstable();
    let mut places = vec![0; in_order.len()];
    (0..).zip(&in_order).for_each(|(place, &(_, seen))| places[seen as usize] = place);
    ranks.iter_mut().for_each(|rank| *rank = places[*rank as usize]);
    (places.len(), ranks)
}

impl Guide {
    pub fn columns(&self) -> Vec<usize> {
        match self {
            Self::Sum { terms, .. } => terms.iter().map(|(column, _)| *column).collect(),
            Self::Table { column, .. } => vec![*column],
        }
    }

    /// The word that each value of a column is expected to be, given the guide's [`columns`](Self::columns).
    pub fn expected(&self, given: &[Given], frame: &Frame, domain: Domain) -> Result<Vec<i64>> {
        let first = given.first().ok_or(Error::Corrupt("a guide has no column"))?;
        match self {
            Self::Sum { constant, terms } => {
                let mut sums = Vec::new();
                for (given, &(_, weight)) in given.iter().zip(terms) {
                    let words = given.beside(frame);
                    sums.resize(words.len(), *constant);
                    for (sum, word) in sums.iter_mut().zip(words) {
                        *sum += f64::from(weight) * given.rule.domain.number(word);
                    }
                }
                // Processors differ in the bits of a NaN.
                let sound = |sum: f64| if sum.is_finite() { sum } else { 0.0 };
                let whole = |sum: f64| if domain.is_float() { sum } else { sum + 0.5f64.copysign(sum) };
                Ok(sums.into_iter().map(|sum| domain.word(whole(sound(sum)))).collect())
            }
            Self::Table { words, .. } => {
                let (count, ranks) = ranks(&first.beside(frame));
                let table = words.decode_alone(domain, count)?;
                Ok(ranks.into_iter().map(|rank| table[rank as usize]).collect())
            }
        }
    }
}
