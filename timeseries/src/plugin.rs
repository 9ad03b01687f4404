//! The time-series plugin.

use std::marker::PhantomData;

use ripplestream_settings::{Given, Options};
use similarity_core::{GridIndex, Plugin};

use crate::rule::Rule;
use crate::{Bound, Error, Result, Transform, Value};

/// The longest streamlet.
pub const MAX_WINDOW: usize = 4096;

/// How a series is cut into streamlets, and how those are found again.
#[derive(Clone, Copy, Debug, PartialEq, Options)]
#[options(heading = "Series")]
#[non_exhaustive]
pub struct Streamlets {
    /// The number of values in a streamlet, up to 4,096. The default is 32.
    #[option(value = "VALUES")]
    pub window: usize,
    /// The transform behind a streamlet's signature: haar, which is the default, db2, db4 or dct.
    #[option(value = "NAME")]
    pub transform: Transform,
    /// How many of the transform's first coefficients make the signature. The default is 4.
    #[option(value = "K")]
    pub coefficients: usize,
    /// The memory cap of the dictionary of streamlets. The default is 32 MiB.
    #[option(key = "series_memory", value = "SIZE", with = Given::size)]
    pub memory: usize,
}

impl Default for Streamlets {
    fn default() -> Self {
        Self { window: 32, transform: Transform::Haar, coefficients: 4, memory: 32 << 20 }
    }
}

impl Streamlets {
    pub(crate) fn check(&self) -> Result<()> {
        if !(1..=MAX_WINDOW).contains(&self.window) {
            return Err(Error::Usage(format!(
                "the window must be from 1 to {MAX_WINDOW} values, not {}",
                self.window
            )));
        }
        if self.coefficients == 0 {
            return Err(Error::Usage("a signature needs at least one coefficient".into()));
        }
        Ok(())
    }
}

/// Matches streamlets by signature, and confirms each match value by value.
#[derive(Clone, Debug)]
pub struct StreamletPlugin<T> {
    rule: Rule,
    basis: Vec<Vec<f64>>,
    /// Streamlets that are within the bound of each other have signatures within this distance.
    radius: f64,
    checks_values: bool,
    scan_limit: usize,
    value: PhantomData<T>,
}

impl<T: Value> StreamletPlugin<T> {
    /// A plugin that links a streamlet only if every value stays within `error`.
    pub fn new(error: Bound, streamlets: &Streamlets) -> Result<Self> {
        streamlets.check()?;
        Ok(Self::with_rule(Rule::new(T::DOMAIN, error.checked()?, &[]), streamlets, 1024))
    }

    /// Switches to the rule of the RippleStream paper: near signatures are enough, and single values may
    /// move by any amount. NaN and infinities must still be in the same places.
    #[must_use]
    pub fn without_value_check(self) -> Self {
        Self { checks_values: false, ..self }
    }

    /// The first coefficients of a streamlet's transform. NaN and infinities count as 0. Under a relative
    /// bound, the transform is of the logarithms of the magnitudes.
    pub fn coefficients(&self, streamlet: &[T]) -> Vec<f64> {
        let level = |value: &T| match (self.rule.domain.number(value.word()), self.rule.bound) {
            (number, _) if !number.is_finite() || number == 0.0 => 0.0,
            (number, Bound::Relative(_)) => number.abs().ln(),
            (number, _) => number,
        };
        let levels: Vec<f64> = streamlet.iter().map(level).collect();
        self.basis
            .iter()
            .map(|weights| weights.iter().zip(&levels).map(|(weight, level)| weight * level).sum())
            .collect()
    }

    pub(crate) fn with_rule(rule: Rule, streamlets: &Streamlets, scan_limit: usize) -> Self {
        let Streamlets { window, transform, coefficients, .. } = *streamlets;
        let reach = match rule.bound {
            Bound::Absolute(error) => error,
            Bound::Relative(share) => -(1.0 - share).ln(),
        };
        // The wavelets pad odd lengths, which at most makes the window the next power of two.
        let length = if transform == Transform::Dct { window } else { window.next_power_of_two() };
        let radius = reach * (length as f64).sqrt() * (1.0 + 1e-9);
        let basis = transform.basis(window, coefficients.min(window));
        Self { rule, basis, radius, checks_values: true, scan_limit, value: PhantomData }
    }
}

impl<T: Value> Plugin for StreamletPlugin<T> {
    type Item = [T];
    type Representative = Box<[T]>;
    type Index = GridIndex;

    fn index(&self) -> GridIndex {
        GridIndex::new(self.radius).with_scan_limit(self.scan_limit)
    }

    fn signature(&self, streamlet: &[T]) -> Vec<f64> {
        self.coefficients(streamlet)
    }

    fn accept(&self, streamlet: &[T], representative: &Box<[T]>) -> bool {
        if streamlet.len() != representative.len() {
            return false;
        }
        let mut pairs = streamlet.iter().zip(representative).map(|(a, b)| (a.word(), b.word()));
        if self.checks_values {
            return pairs.all(|(written, read)| self.rule.allows(written, read));
        }
        let is_ordinary = |word| self.rule.is_ordinary(self.rule.domain.number(word));
        let gaps = self.coefficients(streamlet).into_iter().zip(self.coefficients(representative));
        gaps.map(|(a, b)| (a - b) * (a - b)).sum::<f64>().sqrt() <= self.radius
            && pairs.all(|(a, b)| a == b || (is_ordinary(a) && is_ordinary(b)))
    }

    /// The most that any value moves.
    fn error(&self, streamlet: &[T], representative: &Box<[T]>) -> Option<f64> {
        let distances =
            streamlet.iter().zip(representative).map(|(a, b)| T::DOMAIN.distance(a.word(), b.word()));
        // NaN and infinities are always kept, and their distance is NaN, which `max` passes over.
        (streamlet.len() == representative.len()).then(|| distances.fold(0.0, f64::max))
    }

    fn keep(&self, streamlet: &[T]) -> Box<[T]> {
        streamlet.into()
    }

    fn heap_bytes(&self, representative: &Box<[T]>) -> usize {
        size_of_val::<[T]>(representative)
    }
}
