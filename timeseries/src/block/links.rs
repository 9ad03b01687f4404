//! Finding the links that are valid for the streamlets of one column.
//!
//! Streamlets are offered to a deduplicator under a bound looser than the user's, and each candidate is weighed
//! against the values that a reader will get. A link is made if it is valid and the links around it cost fewer
//! bits than their streamlets would. A streamlet that is coded with the whole bound can stand for little else, so
//! one that proves to recur is kept finely instead.

use multiversion::multiversion;
use similarity_core::{Deduplicator, Id, Unmatched, Verdict};

use super::plan::{Linkage, Role, START_BITS, Source, Sources, Streamlet, id, locate};
use super::stored::streamlets;
use crate::rule::{PIECE, Rule};
use crate::{Bound, StreamletPlugin, Streamlets};

/// A pattern of this many bits does not come close to an earlier one by chance.
const PATTERN_BITS: f32 = 200.0;
/// The number of streamlets that are looked up in vain before the search thins out.
const PATIENCE: usize = 256;

/// How well an earlier streamlet suits a new one.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    Link,
    /// It might have, had it been kept finely.
    Recurs,
    /// It is fine already, so keeping another finely would not help.
    Noisy,
    Miss,
}

/// An earlier streamlet, and how well it suits a new one.
#[derive(Clone, Copy)]
struct Match {
    id: Id,
    fit: Fit,
}

/// The rule for values that are kept finely.
pub(super) fn fine_rule(rule: &Rule) -> Rule {
    rule.with_bound(match rule.bound {
        Bound::Absolute(error) => Bound::Absolute(error / 4.0),
        Bound::Relative(share) => Bound::Relative(share / 4.0 / (1.0 + share)),
    })
}

/// What is left of the bound once a representative has been kept finely, less a margin for rounding.
fn remaining_rule(rule: &Rule) -> Rule {
    rule.with_bound(match (rule.bound, fine_rule(rule).bound) {
        (Bound::Absolute(error), Bound::Absolute(fine)) if !rule.domain.is_float() => {
            Bound::Absolute(error - fine)
        }
        (Bound::Absolute(error), _) => Bound::Absolute(0.749 * error),
        (Bound::Relative(share), _) => Bound::Relative(0.749 * share),
    })
}

/// One column's dictionary.
pub(super) struct Linker {
    column: usize,
    settings: Streamlets,
    /// The rule under which streamlets are offered.
    loose: Rule,
    /// Making one costs more than a block of a few rows, which has no streamlets.
    deduplicator: Option<Deduplicator<StreamletPlugin<i64>>>,
    /// The lively streamlets since the last that carried on a run.
    misses: usize,
}

impl Linker {
    pub fn new(column: usize, rule: &Rule, settings: &Streamlets) -> Self {
        let loose = rule.with_bound(match rule.bound {
            Bound::Absolute(error) => Bound::Absolute(1.75 * error),
            Bound::Relative(share) => Bound::Relative((1.75 * share).min(0.5).max(share)),
        });
        Self { column, settings: *settings, loose, deduplicator: None, misses: 0 }
    }

    fn deduplicator(&mut self) -> &mut Deduplicator<StreamletPlugin<i64>> {
        self.deduplicator.get_or_insert_with(|| {
            let plugin = StreamletPlugin::with_rule(self.loose.clone(), &self.settings, 6);
            // The error that counts is that of the decoded block, which the encoder measures.
            Deduplicator::new(plugin, self.settings.memory).without_errors()
        })
    }

    /// Adds the streamlets of a block that an earlier run stored.
    pub fn remember(&mut self, serial: u32, source: &Source) {
        let Some(kept) = source.block.kept(self.column) else { return };
        for (index, place) in source.places[self.column].iter().enumerate() {
            if let Some(words) =
                place.and_then(|place| kept.words.get(place as usize..)?.get(..self.settings.window))
                && bits(words, &self.loose) >= START_BITS / 2.0
            {
                self.deduplicator().remember(id(serial, index), words);
            }
        }
    }

    /// Finds valid links for the values of block `serial`, which come in parts of these lengths.
    pub fn plan(
        &mut self,
        serial: u32,
        words: &[i64],
        lengths: &[usize],
        rule: &Rule,
        sources: &Sources,
    ) -> Linkage {
        let (column, window) = (self.column, self.settings.window);
        let remaining = remaining_rule(rule);
        let loose = self.loose.clone();
        let mut linkage =
            Linkage { serial, column, window, is_exact: rule.bound.is_exact(), streamlets: Vec::new() };
        let mut fits = Vec::new();
        let mut expected = None;
        for (index, start) in streamlets(lengths, window).enumerate() {
            let own = &words[start..start + window];
            let judge = |id: Id| {
                let (block, other) = locate(id);
                let fit = if block == serial {
                    fit_in_own_block(linkage.streamlets.get(other), words, own, &remaining)
                } else {
                    fit_in(sources.get(&block), column, other, own, [rule, &loose]).unwrap_or(Fit::Miss)
                };
                Match { id, fit }
            };
            let bits = bits(own, rule);
            let is_lively = bits >= START_BITS;

            // A run goes on through streamlets that are too plain to be in the dictionary.
            let followed = expected.map(judge).filter(|next| next.fit != Fit::Miss);
            let mut found = followed;
            if is_lively
                && followed.is_none_or(|next| next.fit != Fit::Link)
                && let Some(candidate) = self.offer(id(serial, index), own, judge)
                && (candidate.fit == Fit::Link || (followed.is_none() && candidate.fit != Fit::Miss))
            {
                found = Some(candidate);
            }
            if is_lively && followed.is_some() {
                self.misses = 0;
            }

            let role = match found {
                Some(Match { id, fit: Fit::Link }) => Role::Link(id),
                _ => Role::Coarse,
            };
            expected = found.map(|found| found.id + 1);
            fits.push((found.map_or(Fit::Miss, |found| found.fit), followed.is_some()));
            linkage.streamlets.push(Streamlet { start, bits, role });
        }
        keep_patterns_finely(&mut linkage.streamlets, &fits);
        linkage.drop_costly_links();
        linkage
    }

    /// Offers a streamlet to the deduplicator, and returns the candidate that settled what became of it.
    ///
    /// Where nothing recurs, the dictionary would be most of the work. So after many misses only every third
    /// streamlet is looked up and every eighth kept, which still finds any run of 24.
    fn offer(&mut self, id: Id, own: &[i64], judge: impl Fn(Id) -> Match) -> Option<Match> {
        self.misses += 1;
        let is_due = |stride| self.misses < PATIENCE || (id as u32).is_multiple_of(stride);
        let is_sought = is_due(3);
        let unmatched = if is_due(8) { Unmatched::Remember } else { Unmatched::Forget };
        let mut found = None;
        if is_sought {
            self.deduplicator().offer_weighing(id, own, unmatched, |candidate| {
                match found.insert(judge(candidate.id)).fit {
                    Fit::Link | Fit::Noisy => Verdict::Take,
                    // The new streamlet may yet be kept finely, and would then serve better.
                    Fit::Recurs | Fit::Miss => Verdict::Replace,
                }
            });
        } else if unmatched == Unmatched::Remember {
            self.deduplicator().remember(id, own);
        }
        found
    }
}

/// Keeps a long pattern finely if it mostly comes close to an earlier one, and cannot link to that.
/// `fits` also says whether each streamlet carries on the pattern of the one before.
fn keep_patterns_finely(mut streamlets: &mut [Streamlet], fits: &[(Fit, bool)]) {
    for fits in fits.chunk_by(|_, (_, carries_on)| *carries_on) {
        let pattern = streamlets.split_off_mut(..fits.len()).unwrap_or_default();
        let bits = |wanted| {
            pattern
                .iter()
                .zip(fits)
                .filter(|(_, (fit, _))| *fit == wanted)
                .map(|(streamlet, _)| streamlet.bits)
                .sum::<f32>()
        };
        if bits(Fit::Recurs) >= PATTERN_BITS.max(bits(Fit::Link) / 4.0) {
            pattern.iter_mut().for_each(|streamlet| streamlet.role = Role::Fine);
        }
    }
}

/// How well a streamlet suits a later one among the same `words`. It will be kept finely if it is linked to.
fn fit_in_own_block(earlier: Option<&Streamlet>, words: &[i64], own: &[i64], remaining: &Rule) -> Fit {
    let kept = earlier.filter(|earlier| earlier.role == Role::Coarse);
    if kept.is_some_and(|kept| remaining.allows_all(own, &words[kept.start..][..own.len()])) {
        Fit::Link
    } else {
        Fit::Miss
    }
}

/// How well a streamlet of an earlier block suits a new one, under the column's rule and the loose one.
fn fit_in(
    source: Option<&Source>,
    column: usize,
    index: usize,
    own: &[i64],
    [rule, loose]: [&Rule; 2],
) -> Option<Fit> {
    let (place, kept) = ((*source?.places[column].get(index)?)? as usize, source?.block.kept(column)?);
    let words = kept.words.get(place..)?.get(..own.len())?;
    Some(if rule.allows_all(own, words) {
        Fit::Link
    } else if !loose.allows_all(own, words) {
        Fit::Miss
    } else if place >= kept.coarse_length {
        Fit::Noisy
    } else {
        Fit::Recurs
    })
}

/// About the bits that coding these values takes: log2(1 + step / bound) for each step that the
/// bound cannot nearly absorb.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn bits(words: &[i64], rule: &Rule) -> f32 {
    let first = words.first().copied().unwrap_or(0);
    if words.iter().fold(0, |changes, word| changes | (word ^ first)) == 0 {
        return 0.0;
    }
    let mut last = rule.domain.number(first);
    let per_bound = 1.0
        / match rule.bound.at(last) {
            error if error > 0.0 => error,
            _ if rule.domain.is_float() => last.abs().max(1.0) / 4096.0,
            _ => 0.5,
        };
    let mut total = 0;
    for piece in words.chunks(PIECE) {
        let numbers = rule.domain.numbers(piece);
        let mut before = [last; PIECE];
        before[1..].copy_from_slice(&numbers[..PIECE - 1]);
        for place in 0..PIECE {
            let ratio = 1.0 + (numbers[place] - before[place]).abs() * per_bound;
            // A float's bits are a fixed-point logarithm, to within a tenth.
            total += ((if (ratio > 2.5) & (ratio < f64::MAX) { ratio } else { 1.0 }).to_bits()
                - 1f64.to_bits())
                >> 32;
        }
        last = numbers[PIECE - 1];
    }
    total as f32 / (1 << 20) as f32
}
