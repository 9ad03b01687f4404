//! Which bound each field gets: what the edge configured, moved by the core within the edge's limits.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::series::Bound;

/// Steps of a budget's steering. Each is a factor of √2, so that bounds change seldom and layouts recur.
const STEPS_PER_DOUBLING: f64 = 2.0;
/// From an error of 0, loosening starts this many steps below the greatest error allowed.
const STEPS_FROM_EXACT: f64 = 20.0;

/// Bounds as a user states them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Errors {
    /// For the field `value`, or else a stream's only numeric field.
    pub bare: Option<Bound>,
    /// By field, or with `*` for all that are not named.
    pub named: Vec<(String, Bound)>,
}

/// A numeric field of some stream.
#[derive(Clone, Copy)]
pub(crate) struct Measurement<'a> {
    pub name: &'a str,
    /// Whether a bare bound is for this one.
    pub is_main: bool,
}

impl<'a> Measurement<'a> {
    /// One of the numeric fields that have these names.
    pub fn among(name: &'a str, all: &[impl AsRef<str>]) -> Self {
        Self { name, is_main: name.eq_ignore_ascii_case("value") || all.len() == 1 }
    }
}

impl Errors {
    pub fn names(&self, field: &str) -> Option<Bound> {
        let find = |is_it: &dyn Fn(&str) -> bool| self.named.iter().rfind(|(name, _)| is_it(name));
        find(&|name| name == field).or_else(|| find(&|name| name.eq_ignore_ascii_case(field))).map(|it| it.1)
    }

    pub fn of(&self, field: Measurement) -> Option<Bound> {
        self.names(field.name).or(self.bare.filter(|_| field.is_main)).or_else(|| self.names("*"))
    }
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = self.named.iter().map(|(name, bound)| format!("{name}={bound}"));
        f.write_str(&self.bare.iter().map(Bound::to_string).chain(named).collect::<Vec<_>>().join(" "))
    }
}

/// A source's bounds, and how far the core may move them. By default it may not.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Limits {
    pub error: Errors,
    pub least: Errors,
    pub most: Errors,
}

/// What the core would like.
#[derive(Clone, Copy)]
pub(crate) enum Wish {
    Bound(Bound),
    /// This many steps looser than what is configured.
    Steps(i32),
}

impl Limits {
    pub fn bound(&self, field: Measurement, wish: Wish) -> Bound {
        let own = self.error.of(field).unwrap_or_default();
        let least = self.least.of(field).filter(|least| least.is_within(own)).unwrap_or(own);
        let most = self.most.of(field).filter(|most| own.is_within(*most)).unwrap_or(own);
        let factor = |steps: f64| (steps / STEPS_PER_DOUBLING).exp2();
        let wanted = match wish {
            Wish::Bound(wanted) => wanted,
            Wish::Steps(0) => own,
            Wish::Steps(steps) if own == Bound::EXACT && steps > 0 => {
                scaled(most, factor(f64::from(steps) - STEPS_FROM_EXACT))
            }
            Wish::Steps(steps) => scaled(own, factor(steps.into())),
        };
        match wanted {
            _ if wanted.is_within(least) => least,
            _ if wanted.is_within(most) => wanted,
            _ if most.is_within(wanted) => most,
            // One is a share and the other is not, so nothing says that the wish is within the limit.
            _ => own,
        }
    }
}

/// Keeps three digits, so that the bounds in a store are fit to be read.
fn scaled(bound: Bound, factor: f64) -> Bound {
    let scale = |size: f64| format!("{:.2e}", size * factor).parse().unwrap_or(size);
    match bound {
        Bound::Absolute(size) => Bound::Absolute(scale(size)),
        Bound::Relative(share) => Bound::Relative(scale(share)),
        other => other,
    }
}
