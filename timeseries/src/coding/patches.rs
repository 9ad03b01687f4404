//! Stretches of equal values that take the place of those that were coded.

use serde::{Deserialize, Serialize};

use super::{Integers, Job, Part, Sequence, encode};
use crate::Result;
use crate::error::ensure;
use crate::rule::{Domain, PIECE, Rule};

/// So many values from a start are all one word.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Patch {
    pub start: usize,
    pub length: usize,
    pub word: i64,
}

impl Patch {
    /// About the bytes that one takes.
    pub const BYTES: usize = 3;

    /// What turns the `coded` words into the `wanted` ones.
    pub fn between(coded: &[i64], wanted: &[i64]) -> Vec<Self> {
        let mut patches = Vec::<Self>::new();
        for (start, (coded, wanted)) in
            (0..).step_by(PIECE).zip(coded.chunks(PIECE).zip(wanted.chunks(PIECE)))
        {
            if coded.iter().zip(wanted).fold(0, |changes, (a, b)| changes | (a ^ b)) == 0 {
                continue;
            }
            for (start, (_, &word)) in (start..).zip(coded.iter().zip(wanted)).filter(|(_, (a, b))| a != b) {
                match patches.last_mut() {
                    Some(last) if last.end() == start && last.word == word => last.length += 1,
                    _ => patches.push(Self { start, length: 1, word }),
                }
            }
        }
        patches
    }

    pub fn end(&self) -> usize {
        self.start + self.length
    }

    pub fn apply(patches: &[Self], words: &mut [i64]) {
        patches.iter().for_each(|patch| words[patch.start..patch.end()].fill(patch.word));
    }
}

/// Patches, as stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Patches {
    starts: Integers,
    /// For each, the number of values beyond the first in it and in those before it.
    extras: Integers,
    /// Whether the words are coded as 64-bit integers, and not in their column's type.
    are_raw: bool,
    words: Sequence,
}

impl Patches {
    /// Codes the patches of so many values, if there are any.
    pub fn encode(patches: &[Patch], values: usize, domain: Domain) -> Option<Box<Self>> {
        patches.first()?;
        let starts: Vec<i64> = patches.iter().map(|patch| patch.start as i64).collect();
        let extras = patches.iter().scan(0, |sum, patch| {
            *sum += patch.length as i64 - 1;
            Some(*sum)
        });
        let words: Vec<i64> = patches.iter().map(|patch| patch.word).collect();
        // Raw words need no patches of their own, so this cannot go on for ever.
        let are_raw = 4 * words.len() > values;
        let rule = Rule::exact(if are_raw { Domain::I64 } else { domain });
        Some(Box::new(Self {
            starts: Integers::encode(&starts),
            extras: Integers::encode(&extras.collect::<Vec<_>>()),
            are_raw,
            words: encode(Job::new(&words, &Part::alone(words.len()), &rule)).0,
        }))
    }

    /// The patches of so many values, in order.
    pub fn decode(&self, values: usize, domain: Domain) -> Result<Vec<Patch>> {
        let starts = self.starts.decode(values)?;
        let extras = self.extras.decode_exactly(starts.len())?;
        let words = self.words.decode_alone(if self.are_raw { Domain::I64 } else { domain }, starts.len())?;
        let (mut patches, mut end, mut before) = (Vec::new(), 0, 0);
        for ((start, extra), word) in starts.into_iter().zip(extras).zip(words) {
            let (start, more) = (start as usize, extra.wrapping_sub(before) as usize);
            ensure((end..values).contains(&start) && more < values - start, "a patch is out of range")?;
            patches.push(Patch { start, length: more + 1, word });
            (end, before) = (start + more + 1, extra);
        }
        Ok(patches)
    }
}
