//! The one place that says whether a column's totals hold.
//!
//! Over any range of rows, the errors may add up to 1% of the magnitudes and 16 times the largest bound. Call what an
//! error has beyond that 1% its *excess*. Of all the ranges that end at the latest value, only the one with the greatest
//! sum of excesses needs checking, and a running sum for each direction finds it.
//!
//! A column that has never fallen must not fall either. That an exact zero stays zero is up to the [`Rule`].

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use crate::Bound;
use crate::rule::{PIECE, Rule};

/// The share of the magnitudes, and the number of bounds. Both leave a margin for rounding.
pub(crate) const SHARE: f64 = 0.009_99;
pub(crate) const BOUNDS: f64 = 15.99;
/// A part that rises is stored exactly if so many rounds do not put it in order.
const ROUNDS: usize = 6;

/// What the earlier rows of a column leave to the next ones.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Balance {
    /// Upward and downward, how far the next excesses may add up before a range of the earlier rows is at its limit.
    pub(crate) room: [f64; 2],
    trend: Trend,
    /// The word that its last value reads as, if that is known.
    pub(crate) last: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Trend {
    Empty,
    /// It may never have fallen. Then its last value reads as no more than it was.
    Unknown,
    /// It has not fallen, and its last value reads as this word.
    Rising(i64),
    Fallen,
}

/// The words that the values of a part must stay between, if they must not fall.
#[derive(Clone, Copy)]
pub(crate) struct Rise {
    pub floor: Option<i64>,
    pub ceiling: i64,
}

impl Balance {
    /// That of a column without rows.
    pub const NEW: Self = Self { room: [f64::INFINITY; 2], trend: Trend::Empty, last: None };
    /// That of a column whose earlier rows are not known. It is always safe, and allows least.
    pub const UNKNOWN: Self = Self { room: [0.0; 2], trend: Trend::Unknown, last: None };
    /// For values that are picked out of a column, and so need no order.
    pub(crate) const UNORDERED: Self = Self { trend: Trend::Fallen, ..Self::NEW };

    /// That of such values after errors under this bound that have taken half of the room.
    pub(crate) fn halfway(bound: f64) -> Self {
        Self { room: [(BOUNDS * bound / 2.0).min(f64::MAX); 2], ..Self::UNORDERED }
    }

    /// Whether these values carry on a column that has never fallen, and if so what they must stay between.
    ///
    /// The last one may not be rounded up, since the next append may repeat it without a bound.
    pub(crate) fn rise(&self, rule: &Rule, written: &[i64]) -> Option<Rise> {
        let mut measurements = written.iter().copied().filter(|&word| rule.is_measurement(word));
        let first = measurements.next()?;
        let floor = match self.trend {
            Trend::Empty => None,
            Trend::Unknown => Some(first),
            Trend::Rising(last) if !rule.domain.is_less(first, last) => Some(last),
            Trend::Rising(_) | Trend::Fallen => return None,
        };
        let ceiling =
            measurements.try_fold(first, |last, next| (!rule.domain.is_less(next, last)).then_some(next))?;
        Some(Rise { floor, ceiling })
    }

    /// Takes a part's values into account, and changes each that a reader must not get.
    ///
    /// `mend` is given its place and whether it is too high, and may propose another word that the rule allows.
    /// Otherwise the value is put back to what was written.
    pub(crate) fn hold(
        &mut self,
        rule: &Rule,
        written: &[i64],
        read: &mut [i64],
        mend: &dyn Fn(usize, bool) -> Option<i64>,
    ) {
        if !written.iter().any(|&word| rule.is_measurement(word)) {
            return;
        }
        let before = self.room;
        self.room = limit_sums(before, rule, written, read, mend);
        let rise = self.rise(rule, written);
        for round in 1..=ROUNDS {
            if !rise.is_some_and(|rise| put_in_order(rule, rise, written, read)) {
                break;
            }
            if round == ROUNDS {
                read.copy_from_slice(written);
            }
            self.room = limit_sums(before, rule, written, read, &|_, _| None);
        }
        if let Some(&last) = read.iter().rfind(|&&word| rule.is_measurement(word)) {
            self.trend = if rise.is_some() { Trend::Rising(last) } else { Trend::Fallen };
            self.last = Some(last);
        }
    }

    /// Takes values into account if a reader may get them all, and otherwise stays as it is.
    pub(crate) fn admits(&mut self, rule: &Rule, written: &[i64], read: &[i64]) -> bool {
        let (mut after, mut held) = (*self, read.to_vec());
        after.hold(rule, written, &mut held, &|_, _| None);
        let is_allowed = held == read;
        if is_allowed {
            *self = after;
        }
        is_allowed
    }
}

/// The ranges that start in one stretch of rows, and so have the same largest bound.
#[derive(Clone, Copy)]
struct Tier {
    limit: f64,
    /// Upward and downward: the greatest sum of excesses among these ranges, and the room of those that start earlier.
    debts: [f64; 2],
    earlier_room: [f64; 2],
    /// The excesses since the tier before it was last brought up to date.
    sums: [f64; 2],
}

/// All the ranges that end at the latest value. Under an absolute bound they are one tier.
struct Ranges {
    /// Each has a greater limit than the next.
    earlier: Vec<Tier>,
    latest: Tier,
}

impl Ranges {
    fn new(room: [f64; 2]) -> Self {
        let latest = Tier { limit: 0.0, debts: [0.0; 2], earlier_room: room, sums: [0.0; 2] };
        Self { earlier: Vec::new(), latest }
    }

    fn room(&self) -> [f64; 2] {
        let Tier { limit, debts, earlier_room, .. } = self.latest;
        [0, 1].map(|way| (limit - debts[way]).min(earlier_room[way]))
    }

    /// Takes one value into account, unless it is not allowed.
    fn enter(&mut self, rule: &Rule, written: i64, read: i64) -> bool {
        let number = rule.domain.number(written);
        if !rule.is_ordinary(number) {
            return true;
        }
        self.reach(limit(rule.bound, number));
        let (error, share) = (rule.domain.difference(written, read), SHARE * number.abs());
        let excess = [error - share, -error - share];
        let mut tier = self.latest;
        for (way, excess) in excess.into_iter().enumerate() {
            tier.debts[way] = tier.debts[way].max(0.0) + excess;
            tier.earlier_room[way] -= excess;
            tier.sums[way] += excess;
        }
        let holds = |way: usize| {
            excess[way] <= 0.0 || (tier.debts[way] <= tier.limit && tier.earlier_room[way] >= 0.0)
        };
        let is_allowed = holds(0) && holds(1);
        if is_allowed {
            self.latest = tier;
        }
        is_allowed
    }

    /// Makes the latest tier that of a value with this limit.
    fn reach(&mut self, limit: f64) {
        if limit < self.latest.limit {
            let next = Self::new(self.room()).latest;
            self.earlier.push(std::mem::replace(&mut self.latest, next));
        }
        while let Some(tier) = self.earlier.pop_if(|tier| tier.limit <= limit) {
            let latest = &mut self.latest;
            for way in 0..2 {
                latest.debts[way] = latest.debts[way].max(tier.debts[way] + latest.sums[way]);
                latest.earlier_room[way] = tier.earlier_room[way] - latest.sums[way];
                latest.sums[way] += tier.sums[way];
            }
        }
        self.latest.limit = limit;
    }

    /// A quick way to enter a whole piece under an absolute bound, which nearly all take. It passes nothing that `enter`
    /// would refuse.
    #[inline(always)]
    fn enter_piece(&mut self, rule: &Rule, written: &[i64], read: &[i64]) -> bool {
        let (from, to) = (rule.domain.numbers(written), rule.domain.numbers(read));
        let is_plain = |numbers| rule.are_plain(numbers, rule.domain.exact_below());
        if matches!(rule.bound, Bound::Relative(_))
            || written.len() < PIECE
            || !is_plain(&from)
            || !is_plain(&to)
        {
            return false;
        }
        self.latest.limit = limit(rule.bound, 0.0);
        let greater = |a: f64, b: f64| if a > b { a } else { b };
        let mut room = self.room().map(|room| -room);
        let mut worst = [f64::MIN; 2];
        for place in 0..PIECE {
            let (error, share) = (to[place] - from[place], SHARE * from[place].abs());
            for (way, excess) in [error - share, -error - share].into_iter().enumerate() {
                room[way] = greater(room[way], -self.latest.limit) + excess;
                worst[way] = greater(worst[way], room[way]);
            }
        }
        let is_allowed = worst[0] <= 0.0 && worst[1] <= 0.0;
        if is_allowed {
            self.latest = Tier { limit: self.latest.limit, ..Self::new(room.map(|room| -room)).latest };
        }
        is_allowed
    }
}

fn limit(bound: Bound, number: f64) -> f64 {
    (BOUNDS * bound.at(number)).min(f64::MAX)
}

/// Changes each value that would take a sum past its limit, and returns the room that is left.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
fn limit_sums(
    room: [f64; 2],
    rule: &Rule,
    written: &[i64],
    read: &mut [i64],
    mend: &dyn Fn(usize, bool) -> Option<i64>,
) -> [f64; 2] {
    let mut ranges = Ranges::new(room);
    for start in (0..written.len()).step_by(PIECE) {
        let piece = start..written.len().min(start + PIECE);
        if ranges.enter_piece(rule, &written[piece.clone()], &read[piece.clone()]) {
            continue;
        }
        for place in piece {
            let (written, read) = (written[place], &mut read[place]);
            if !ranges.enter(rule, written, *read) {
                let mut others =
                    mend(place, rule.domain.is_less(written, *read)).into_iter().chain([written]);
                *read = others.find(|&other| ranges.enter(rule, written, other)).unwrap_or(written);
            }
        }
    }
    ranges.room()
}

/// Puts back the values that are out of order. Returns whether there were any, since the sums then need another check.
fn put_in_order(rule: &Rule, rise: Rise, written: &[i64], read: &mut [i64]) -> bool {
    let places = (0..written.len()).filter(|&place| rule.is_measurement(written[place]));
    let mut is_changed = false;
    let mut floor = rise.floor;
    for place in places.clone() {
        if floor.is_some_and(|floor| rule.domain.is_less(read[place], floor)) {
            (read[place], is_changed) = (written[place], true);
        }
        floor = Some(read[place]);
    }
    let mut ceiling = rise.ceiling;
    for place in places.rev() {
        if rule.domain.is_less(ceiling, read[place]) {
            (read[place], is_changed) = (written[place], true);
        }
        ceiling = read[place];
    }
    is_changed
}
