//! What there is to code.

use std::ops::Range;

use ripplestream_settings::Effort;

use crate::balance::Balance;
use crate::rule::{Domain, Rule};

/// The average part of a small append, and of a trickle, has fewer values than these.
const SMALL_APPEND: usize = 1024;
const TRICKLE: usize = 16;

/// A run of values, and what a reader may get in their place.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub words: &'a [i64],
    pub parts: &'a [Part],
    pub rule: &'a Rule,
    /// What each part starts from, or nothing where totals need not hold.
    pub balances: &'a [Balance],
    /// The word that each value is expected to be. A reader must have the same.
    pub guide: Option<&'a [i64]>,
    pub effort: Effort,
}

impl<'a> Job<'a> {
    pub fn new(words: &'a [i64], parts: &'a [Part], rule: &'a Rule) -> Self {
        Self { words, parts, rule, balances: &[], guide: None, effort: Effort::Normal }
    }

    /// Whether size counts for more than time. It does too for someone who has given up their totals for it.
    pub(super) fn is_thorough(self) -> bool {
        let is_pointwise = !self.rule.keeps_totals && !self.rule.bound.is_exact();
        self.effort == Effort::High || (self.effort == Effort::Normal && is_pointwise)
    }

    /// Whether it adds some values to each of some streams, as an agent's commit does. Compaction will put each
    /// stream's values together, so all such jobs take lattices that fit into each other.
    pub(super) fn is_small_append(self) -> bool {
        self.words.len() < SMALL_APPEND * self.parts.len() && self.balances.iter().any(|it| it.last.is_some())
    }

    /// Whether those are too few to search a path through. Then what counts is to change level seldom.
    pub(super) fn is_trickle(self) -> bool {
        self.words.len() < TRICKLE * self.parts.len() && self.is_small_append()
    }

    pub(super) fn balanced_parts(self) -> impl Iterator<Item = (Range<usize>, Balance)> {
        Part::ranges(self.parts).zip(self.balances.iter().copied())
    }

    /// The type that raw levels are given to pcodec in. Distances from a guide are no floats.
    pub(super) fn domain_of_levels(self) -> Domain {
        if self.guide.is_some() { Domain::I64 } else { self.rule.domain }
    }
}

/// One stream's share of a run of values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub length: usize,
    /// The same stream's part in the parent, if a block of format 1 carries on from one.
    pub anchor: Option<usize>,
}

impl Part {
    pub fn alone(length: usize) -> [Self; 1] {
        [Self { length, anchor: None }]
    }

    pub fn total(parts: &[Self]) -> usize {
        parts.iter().map(|part| part.length).sum()
    }

    pub fn ranges(parts: &[Self]) -> impl Iterator<Item = Range<usize>> {
        parts.iter().scan(0, |end, part| Some(std::mem::replace(end, *end + part.length)..*end))
    }

    pub fn slices<'a, T>(parts: &[Self], all: &'a [T]) -> impl Iterator<Item = &'a [T]> {
        Self::ranges(parts).map(|part| all.get(part).unwrap_or_default())
    }
}
