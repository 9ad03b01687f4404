//! Finding the links that are valid for the streamlets of one column.
//!
//! The time-series plugin proposes, under a bound looser than the user's. A proposal is taken if it is
//! valid and the links around it cost fewer bits than their streamlets would. A streamlet that is coded
//! with the whole bound can stand for little else, so one that proves to recur is kept finely instead.

use similarity_core::{Decision, Deduplicator, Id};

use super::plan::{Plan, Role, START_BITS, Source, Sources, Streamlet, id, locate};
use super::stored::streamlets;
use crate::rule::Rule;
use crate::{Bound, StreamletPlugin, Streamlets};

/// A streamlet of this many bits does not come close to an earlier one by chance.
const LIVELY_BITS: f32 = 48.0;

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

/// The rule for values that are kept finely.
pub(super) fn fine_rule(rule: &Rule) -> Rule {
    rule.with_bound(match rule.bound {
        Bound::Absolute(error) => Bound::Absolute(error / 4.0),
        Bound::Relative(share) => Bound::Relative(share / 4.0 / (1.0 + share)),
    })
}

/// One column's dictionary.
pub(super) struct Linker {
    column: usize,
    window: usize,
    deduplicator: Deduplicator<StreamletPlugin<i64>>,
}

impl Linker {
    pub fn new(column: usize, rule: &Rule, settings: &Streamlets) -> Self {
        let loose = rule.with_bound(match rule.bound {
            Bound::Absolute(error) => Bound::Absolute(1.75 * error),
            Bound::Relative(share) => Bound::Relative((1.75 * share).min(0.5).max(share)),
        });
        let deduplicator = Deduplicator::new(StreamletPlugin::with_rule(loose, settings, 6), settings.memory);
        Self { column, window: settings.window, deduplicator }
    }

    /// Adds the streamlets of a block that an earlier run stored.
    pub fn remember(&mut self, serial: u32, source: &Source) {
        let Some(kept) = source.block.kept(self.column) else { return };
        for (index, place) in source.places[self.column].iter().enumerate() {
            if let Some(words) = place.and_then(|place| kept.words.get(place as usize..)?.get(..self.window))
                && bits(words, self.deduplicator.plugin().rule()) >= START_BITS / 2.0
            {
                self.deduplicator.remember(id(serial, index), words);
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
    ) -> Plan {
        // What is left of the bound once the representative has been kept finely, less a margin for rounding.
        let remainder = rule.with_bound(match (rule.bound, fine_rule(rule).bound) {
            (Bound::Absolute(error), Bound::Absolute(fine)) if !rule.domain.is_float() => {
                Bound::Absolute(error - fine)
            }
            (Bound::Absolute(error), _) => Bound::Absolute(0.749 * error),
            (Bound::Relative(share), _) => Bound::Relative(0.749 * share),
        });
        let (column, window) = (self.column, self.window);
        let mut plan =
            Plan { serial, column, window, is_exact: rule.bound.is_exact(), streamlets: Vec::new() };
        let mut expected: Option<Id> = None;
        for (index, start) in streamlets(lengths, window).enumerate() {
            let own = &words[start..start + window];
            let fit = |candidate: Id| match locate(candidate) {
                (block, other) if block == serial => match plan.streamlets.get(other) {
                    Some(&Streamlet { start, role: Role::Coarse | Role::Fine, .. })
                        if remainder.allows_all(own, &words[start..start + window]) =>
                    {
                        Fit::Link
                    }
                    _ => Fit::Miss,
                },
                (block, other) => fit_in(sources.get(&block), column, other, own, rule).unwrap_or(Fit::Miss),
            };
            let bits = bits(own, rule);
            // A run goes on through streamlets that are too plain to be in the dictionary.
            let mut found = expected.map(|next| (next, fit(next))).filter(|(_, fit)| *fit == Fit::Link);
            if found.is_none()
                && bits >= START_BITS
                && let Decision::Link(candidate) = self.deduplicator.offer(id(serial, index), own)
            {
                found = Some((candidate, fit(candidate)));
            }
            let role = match found {
                Some((candidate, Fit::Link)) => Role::Link(candidate),
                Some((candidate, fit @ (Fit::Recurs | Fit::Miss))) => {
                    self.deduplicator.forget(candidate);
                    self.deduplicator.remember(id(serial, index), own);
                    if fit == Fit::Recurs && bits >= LIVELY_BITS { Role::Fine } else { Role::Coarse }
                }
                _ => Role::Coarse,
            };
            // A quiet streamlet in the midst of a recurring pattern is part of it.
            let follows_fine = plan.streamlets.last().is_some_and(|last| last.role == Role::Fine);
            let is_in_pattern = |next: Id| matches!(fit(next), Fit::Recurs if is_near(sources, column, next, own, self.deduplicator.plugin().rule()));
            let role = if role == Role::Coarse && follows_fine && expected.is_some_and(is_in_pattern) {
                Role::Fine
            } else {
                role
            };
            expected = match role {
                Role::Coarse => None,
                _ => found.map(|(candidate, _)| candidate).or(expected).map(|candidate| candidate + 1),
            };
            plan.streamlets.push(Streamlet { start, bits, role });
        }
        plan.drop_costly_links();
        plan
    }
}

/// A streamlet of an earlier block, as a reader gets it, and whether it was kept finely.
fn stored(source: Option<&Source>, column: usize, index: usize, window: usize) -> Option<(&[i64], bool)> {
    let (place, kept) = ((*source?.places[column].get(index)?)? as usize, source?.block.kept(column)?);
    Some((kept.words.get(place..)?.get(..window)?, place >= kept.coarse_length))
}

fn fit_in(source: Option<&Source>, column: usize, index: usize, own: &[i64], rule: &Rule) -> Option<Fit> {
    Some(match stored(source, column, index, own.len())? {
        (words, _) if rule.allows_all(own, words) => Fit::Link,
        _ if rule.bound.is_exact() => Fit::Miss,
        (_, true) => Fit::Noisy,
        (_, false) => Fit::Recurs,
    })
}

fn is_near(sources: &Sources, column: usize, candidate: Id, own: &[i64], loose: &Rule) -> bool {
    let (block, index) = locate(candidate);
    stored(sources.get(&block), column, index, own.len())
        .is_some_and(|(words, _)| loose.allows_all(own, words))
}

/// About the bits that coding these values takes: for each step, log2(1 + step / bound).
fn bits(words: &[i64], rule: &Rule) -> f32 {
    let Some(&first) = words.first().filter(|&first| words.iter().any(|word| word != first)) else {
        return 0.0;
    };
    let mut last = rule.domain.number(first);
    let per_bound = 1.0
        / match rule.bound.at(last) {
            error if error > 0.0 => error,
            _ if rule.domain.is_float() => last.abs().max(1.0) / 4096.0,
            _ => 0.5,
        };
    let logarithms = words[1..].iter().map(|&word| {
        let number = rule.domain.number(word);
        let ratio = 1.0 + (number - std::mem::replace(&mut last, number)).abs() * per_bound;
        // A float's bits are a fixed-point logarithm, to within a tenth.
        if ratio.is_finite() { (ratio.to_bits() - 1f64.to_bits()) >> 32 } else { 0 }
    });
    logarithms.sum::<u64>() as f32 / (1 << 20) as f32
}
