//! Which bound each field gets: what the edge configured, moved by the core within the edge's limits.

use ripplestream_series::{Bound, Bounds};

/// Steps of a budget's steering. Each is a factor of √2, so that bounds change seldom and layouts recur.
const STEPS_PER_DOUBLING: f64 = 2.0;
/// From an error of 0, loosening starts this many steps below the greatest error allowed.
const STEPS_FROM_EXACT: f64 = 20.0;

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

    /// Its bound among some. A bare one is for the field `value`, or else a stream's only numeric field.
    pub fn bound_in(self, bounds: &Bounds) -> Option<Bound> {
        named(bounds, self.name).or(bounds.bare().filter(|_| self.is_main)).or_else(|| named(bounds, "*"))
    }
}

/// The bound that is given for just this name.
pub(crate) fn named(bounds: &Bounds, field: &str) -> Option<Bound> {
    let find = |is_it: &dyn Fn(&str) -> bool| bounds.named().iter().rfind(|(name, _)| is_it(name));
    find(&|name| name == field).or_else(|| find(&|name| name.eq_ignore_ascii_case(field))).map(|it| it.1)
}

/// A source's bounds, and how far the core may move them. By default it may not.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Limits {
    pub error: Bounds,
    pub least: Bounds,
    pub most: Bounds,
}

/// What the core would like.
#[derive(Clone, Copy)]
pub(crate) enum Wish {
    Bound(Bound),
    /// This many steps looser than what is configured.
    Steps(i32),
}

impl Limits {
    /// Fails, with the key that is at fault, unless each field's `error` lies between its other two bounds.
    pub fn check(&self) -> Result<(), (&'static str, String)> {
        for (key, limit) in [("min_error", &self.least), ("max_error", &self.most)] {
            let by_name =
                limit.named().iter().map(|(name, bound)| (Measurement::among(name, &[""; 0]), *bound));
            let bare = limit.bare().map(|bound| (Measurement { name: "value", is_main: true }, bound));
            for (field, bound) in by_name.chain(bare) {
                let own = field.bound_in(&self.error).or(self.error.bare()).unwrap_or_default();
                let (holds, side) = if key == "min_error" {
                    (bound.is_within(own), "most")
                } else {
                    (own.is_within(bound), "least")
                };
                if !holds && (field.name != "*" || named(&self.error, "*").is_some()) {
                    let fault = format!(
                        "{bound} must be at {side} the `error`, {own}, and a percentage only if that is one"
                    );
                    return Err((key, fault));
                }
            }
        }
        Ok(())
    }

    pub fn bound(&self, field: Measurement, wish: Wish) -> Bound {
        let own = field.bound_in(&self.error).unwrap_or_default();
        let least = field.bound_in(&self.least).filter(|least| least.is_within(own)).unwrap_or(own);
        let most = field.bound_in(&self.most).filter(|most| own.is_within(*most)).unwrap_or(own);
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
