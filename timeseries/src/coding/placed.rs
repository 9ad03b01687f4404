//! Giving each value its level on one lattice, and patching those that a reader must not get that way.

use super::lattice::{Lattice, Levels};
use super::{Decoded, Job, Method, Part, Patch, Patches, Sequence, trellis};
use crate::balance::{Balance, Rise, SHARE};
use crate::rule::{PIECE, Rule};

/// A run of equal values is patched whole if its errors would add up to so many bounds.
const PLATEAU_BOUNDS: f64 = 8.0;

/// Values that have their levels.
pub(super) struct Placed {
    pub lattice: Lattice,
    /// The levels, less those of the job's guide.
    pub path: Vec<i64>,
    /// What a reader will get. The rule allows every one.
    words: Vec<i64>,
    patches: Vec<Patch>,
    balances: Vec<Balance>,
}

impl Placed {
    pub fn new(job: Job, lattice: Lattice) -> Self {
        let levels = Levels::new(lattice, job.rule.domain);
        let guide = job.guide.map(|words| levels.nearest(words));
        let breadth = lattice.breadth(job.rule);
        let mut path = match breadth {
            ..=1 => levels.rounded(job.words, job.rule),
            _ if job.is_trickle() => steady(job, &levels),
            _ => trellis::search(job, &levels, guide.as_deref(), breadth),
        };
        for (part, balance) in job.balanced_parts() {
            if let Some(rise) = balance.rise(job.rule, &job.words[part.clone()]) {
                keep_rising(&mut path[part], rise, &levels, job.rule);
            }
        }
        let mut placed = Self::settle(job, &levels, path, true);
        for (level, expected) in placed.path.iter_mut().zip(guide.unwrap_or_default()) {
            *level = level.wrapping_sub(expected);
        }
        placed
    }

    /// Holds every value against the rule and the balances. This, and nothing before it, is what guarantees them.
    /// A value that fails is given another level if it `may_move`, and else patched.
    pub fn settle(job: Job, levels: &Levels, mut path: Vec<i64>, may_move: bool) -> Self {
        let Job { words: written, rule, .. } = job;
        let mut coded = path.clone();
        levels.replace_with_words(&mut coded);
        // The word of the first of some other levels that a value may take.
        let others = |place: usize, steps: [i64; 4]| {
            let (level, written) = (path[place], written[place]);
            let words = steps.map(|steps| levels.word(level.wrapping_add(steps)));
            words.into_iter().find(|&word| may_move && rule.allows(written, word))
        };

        let mut words = coded.clone();
        for (start, written) in (0..).step_by(8 * PIECE).zip(written.chunks(8 * PIECE)) {
            if rule.allows_all(written, &words[start..start + written.len()]) {
                continue;
            }
            for (place, &written) in (start..).zip(written).filter(|&(at, &it)| !rule.allows(it, coded[at])) {
                words[place] = others(place, [-1, 1, -2, 2]).unwrap_or(written);
            }
        }
        if !job.balances.is_empty() && levels.lattice.breadth(rule) <= 1 {
            restore_plateaus(rule, written, &mut words);
        }
        let mut balances = job.balances.to_vec();
        for (part, balance) in Part::ranges(job.parts).zip(&mut balances) {
            let mend = |place: usize, is_too_high: bool| {
                others(part.start + place, if is_too_high { [-4, -3, -2, -1] } else { [4, 3, 2, 1] })
            };
            balance.hold(rule, &written[part.clone()], &mut words[part.clone()], &mend);
        }

        let mut patches = Patch::between(&coded, &words);
        let nearest = levels.nearest(&patches.iter().map(|patch| patch.word).collect::<Vec<_>>());
        let mut nearest = nearest.into_iter();
        patches.retain(|patch| {
            let level = nearest.next().filter(|&level| may_move && levels.word(level) == patch.word);
            level.inspect(|&level| path[patch.start..patch.end()].fill(level)).is_none()
        });
        Self { lattice: levels.lattice, path, words, patches, balances }
    }

    /// About the bytes of the patches that another lattice could have avoided.
    pub fn misfit_bytes(&self, rule: &Rule) -> usize {
        Patch::BYTES * self.patches.iter().filter(|patch| rule.is_measurement(patch.word)).count()
    }

    pub fn finish(self, job: Job, method: Method) -> (Sequence, Decoded) {
        let method = match Patches::encode(&self.patches, self.words.len(), job.rule.domain) {
            Some(patches) => Method::Patched(Box::new(method), patches),
            None => method,
        };
        (Sequence::new(method), Decoded { balances: self.balances, ..Decoded::new(self.words, self.lattice) })
    }
}

/// Each value keeps the level of its stream's last one for as long as it may, and then takes the nearest.
fn steady(job: Job, levels: &Levels) -> Vec<i64> {
    let mut path = levels.rounded(job.words, job.rule);
    for (part, balance) in job.balanced_parts() {
        let mut last = balance.last.map(|word| levels.nearest(&[word])[0]);
        for (level, &word) in path[part.clone()].iter_mut().zip(&job.words[part]) {
            if job.rule.is_measurement(word) {
                *level = last.filter(|last| job.rule.allows(word, levels.word(*last))).unwrap_or(*level);
                last = Some(*level);
            }
        }
    }
    path
}

/// Keeps the levels of a part that must not fall in order, and within its floor and its ceiling.
fn keep_rising(path: &mut [i64], rise: Rise, levels: &Levels, rule: &Rule) {
    let is_less = |a, b| rule.domain.is_less(a, b);
    let nearest = |word| levels.nearest(&[word])[0];
    let mut least = rise.floor.map_or(i64::MIN, |floor| {
        nearest(floor).saturating_add(is_less(levels.word(nearest(floor)), floor).into())
    });
    let top = nearest(rise.ceiling);
    let most = top.saturating_sub(is_less(rise.ceiling, levels.word(top)).into());
    for level in path {
        least = least.max(*level).min(most);
        *level = least;
    }
}

/// Where a value has only one level, a long run of it would overrun the balance, and then be patched in bits.
fn restore_plateaus(rule: &Rule, written: &[i64], words: &mut [i64]) {
    // A run that matters has two equal values this far apart, which is quick to rule out.
    const STRIDE: usize = 4;
    let mut place = 0;
    while place + STRIDE < written.len() {
        let word = written[place];
        if word != written[place + STRIDE] {
            place += STRIDE;
            continue;
        }
        let start = place - written[..place].iter().rev().take_while(|&&other| other == word).count();
        let end = place + written[place..].iter().take_while(|&&other| other == word).count();
        let number = rule.domain.number(word);
        let excess = rule.domain.distance(word, words[place]) - SHARE * number.abs();
        if excess * (end - start) as f64 > PLATEAU_BOUNDS * rule.bound.at(number) {
            words[start..end].fill(word);
        }
        place = end;
    }
}
