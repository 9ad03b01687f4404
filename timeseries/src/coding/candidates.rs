//! The lattices that are worth trying on a series.

use ripplestream_settings::Effort;

use super::Job;
use super::lattice::{Lattice, Levels, MAX_RUNGS, power_of_ten, rungs};
use crate::Bound;
use crate::rule::{Domain, Rule};

/// The ladders of small appends start at one of these, so that their values share rungs.
const COMMON_STARTS: [f64; 2] = [1.0 / (1 << 10) as f64, 1.0 / (1 << 30) as f64];
/// With two levels to choose from, a value can keep the last one, or pay back its stream's total.
const HALVES: &[f64] = &[2.0];
/// Each of these grids has all the values of the one before.
const NESTED: &[f64] = &[1.0, 2.0, 4.0];
/// Under a bound of so many of the readings' own units, a grid gains little from being made of those.
const MANY_UNITS: f64 = 10.0;

/// The coarsest lattice that meets the rule, then finer ones, which leave a choice of levels.
pub(super) fn candidates(job: Job) -> Vec<Lattice> {
    let lossy = match job.rule.bound {
        bound if bound.is_exact() => Vec::new(),
        Bound::Absolute(error) => fitting_grids(job, error),
        Bound::Relative(share) => ladders(job, share),
    };
    if lossy.is_empty() { vec![exact(job.words, job.rule.domain)] } else { lossy }
}

/// The lattice that small appends have rounded most of some values to, if there is one.
pub(super) fn former(Job { words, rule, .. }: Job) -> Option<Lattice> {
    let sample = sample(words);
    let lattices: Vec<Lattice> = match rule.spent {
        spent if spent.is_exact() => return None,
        Bound::Absolute(_) => usual_grids(&sample, rule.domain),
        Bound::Relative(share) => {
            let (_, most) = magnitudes(words, rule);
            COMMON_STARTS
                .iter()
                .filter_map(|start| ladder((*start, most), rule.domain, share / HALVES[0]))
                .collect()
        }
    };
    lattices.into_iter().find(|lattice| {
        let levels = Levels::new(*lattice, rule.domain);
        let pairs = sample.iter().zip(levels.nearest(&sample));
        5 * pairs.filter(|(word, level)| levels.word(*level) == **word).count() >= 4 * sample.len()
    })
}

/// The grids whose steps are a sample's most frequent one, or small parts of that. The coarsest is first.
fn usual_grids(words: &[i64], domain: Domain) -> Vec<Lattice> {
    let Some((digits, _)) = resolution(words, domain, 15) else { return Vec::new() };
    let units = |pair: &[i64]| (domain.distance(pair[0], pair[1]) * power_of_ten(digits)).round() as i64;
    let mut steps = Vec::from_iter(words.windows(2).map(units).filter(|step| *step > 0));
    steps.sort_unstable();
    let Some(usual) = steps.chunk_by(|a, b| a == b).max_by_key(|same| same.len()) else { return Vec::new() };
    let steps = (1..=8).filter(|parts| usual[0] % parts == 0).map(|parts| usual[0] / parts);
    steps.map(|step| Lattice::Grid { digits, step, span: step }).collect()
}

fn fitting_grids(job: Job, error: f64) -> Vec<Lattice> {
    let (words, rule) = (sample(job.words), job.rule);
    let resolution = resolution(&words, rule.domain, fine_digits(error).clamp(6, 15));
    // A few values do not show their unit, but only their digits.
    let units = resolution.map_or(f64::MAX, |(digits, _)| error * power_of_ten(digits));
    if job.is_trickle() {
        if units < 1.0 { Vec::new() } else { grids(&words, rule, error, None, HALVES) }
    } else if job.is_small_append() && resolution.is_none_or(|(_, unit)| units >= MANY_UNITS * unit as f64) {
        grids(&words, rule, error, None, NESTED)
    } else {
        grids(&words, rule, error, resolution, divisions(job.effort))
    }
}

fn ladders(job: Job, share: f64) -> Vec<Lattice> {
    let ((least, most), domain) = (magnitudes(job.words, job.rule), job.rule.domain);
    // The margin is for the values of later blocks.
    let start = least / 4.0;
    let common = COMMON_STARTS.into_iter().find(|common| job.is_small_append() && *common <= start);
    match common.and_then(|common| ladder((common, most), domain, share / HALVES[0])) {
        Some(common) => vec![common],
        None => {
            divisions(job.effort).iter().map_while(|it| ladder((start, most), domain, share / it)).collect()
        }
    }
}

/// How many levels each lattice has to a value's range. The second lets a few values steer the totals.
fn divisions(effort: Effort) -> &'static [f64] {
    match effort {
        Effort::Low => &[1.0, 1.12, 2.0],
        Effort::Normal => &[1.0, 1.12, 2.0, 3.0, 4.0],
        Effort::High => &[1.0, 1.12, 2.0, 3.0, 4.0, 5.0, 6.0],
    }
}

pub(super) fn exact(words: &[i64], domain: Domain) -> Lattice {
    if domain.is_float() {
        let grid = |(digits, step)| Lattice::Grid { digits, step, span: step };
        return resolution(&sample(words), domain, 15).map_or(Lattice::RAW, grid);
    }
    let first = words.first().copied().unwrap_or(0);
    let fits = |word: &i64| word.unsigned_abs() < 1 << 62;
    let step = if words.iter().all(fits) { common_divisor(words.iter().map(|word| word - first)) } else { 1 };
    Lattice::Words { origin: first.rem_euclid(step), step }
}

/// The digits that give an error three significant figures.
fn fine_digits(error: f64) -> i16 {
    (2.0 - error.log10().floor()) as i16
}

/// `words` is a sample. Readings in whole units of some `resolution` fit one more to a level than the bound suggests.
fn grids(
    words: &[i64],
    rule: &Rule,
    error: f64,
    resolution: Option<(i16, i64)>,
    divisions: &[f64],
) -> Vec<Lattice> {
    let (fine_digits, is_float) = (fine_digits(error), rule.domain.is_float());
    let mut spans = Vec::new();
    if let Some((digits, unit)) = resolution {
        let units = error * power_of_ten(digits) / unit as f64;
        // Whether 0.3 − 0.2 is within 0.1 depends on rounding, so a bound of whole units may lose one.
        for reach in [(units + 1e-9).floor(), (units - 1e-9).floor()] {
            if 2.0 * reach + 1.0 >= 1.96 * units {
                spans.push((digits, unit, 2.0 * reach + 1.0));
            }
        }
    }
    if is_float {
        let span = (2.0 * error * power_of_ten(fine_digits) + 1e-6).floor();
        // Rounding a level's value to the column's type takes up part of the bound.
        let numbers = words.iter().map(|&word| rule.domain.number(word)).filter(|number| number.is_finite());
        let epsilon = if rule.domain == Domain::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let rounding =
            numbers.fold(0.0, |most, number| number.abs().max(most)) * epsilon * power_of_ten(fine_digits);
        spans.extend([span, span - 1.0, span - rounding.ceil()].map(|span| (fine_digits, 1, span)));
    } else {
        spans.push((0, 1, 2.0 * error.min(1e15) + 1.0));
    }
    let grid = |(digits, unit, span): (i16, i64, f64), division: f64| {
        // Rounding down could leave a value with more levels than are searched, unless the units are small.
        let step =
            if division < 2.0 || span > 100.0 { (span / division).floor() } else { (span / division).ceil() };
        let (step, span) = (step * unit as f64, span * unit as f64);
        (step >= 1.0 && span < 4e15).then_some(Lattice::Grid { digits, step: step as i64, span: span as i64 })
    };
    let Some(span) =
        spans.into_iter().find(|&span| grid(span, 1.0).is_some_and(|grid| holds(grid, words, rule)))
    else {
        return Vec::new();
    };
    let mut grids: Vec<Lattice> = divisions.iter().filter_map(|&division| grid(span, division)).collect();
    grids.dedup();
    grids
}

/// The least and the greatest magnitude of the measurements that are not 0.
fn magnitudes(words: &[i64], rule: &Rule) -> (f64, f64) {
    let numbers =
        words.iter().map(|&word| rule.domain.number(word)).filter(|&number| rule.is_ordinary(number));
    let magnitudes = numbers.map(f64::abs).filter(|&magnitude| magnitude > 0.0);
    magnitudes.fold((f64::MAX, 0.0), |(least, most), next| (next.min(least), next.max(most)))
}

fn ladder((least, most): (f64, f64), domain: Domain, share: f64) -> Option<Lattice> {
    // The margin leaves room for rounding to the column's type.
    let share = share - if domain == Domain::F32 { 2e-7 } else { 1e-12 };
    let least = if domain.is_float() { least } else { 1.0 };
    let top = rungs(domain, least, share).take(MAX_RUNGS as usize).position(|rung| rung > most * 4.0)?;
    (share > 0.0).then_some(Lattice::Ladder { least, share, rungs: top as u32 + 1 })
}

/// Whether nearly all of a sample's measurements round to a level that the rule allows.
fn holds(lattice: Lattice, words: &[i64], rule: &Rule) -> bool {
    let words: Vec<i64> =
        words.iter().copied().filter(|&word| rule.is_ordinary(rule.domain.number(word))).collect();
    let levels = Levels::new(lattice, rule.domain);
    let is_allowed = |word, level: i64| (-1..=1).any(|step| rule.allows(word, levels.word(level + step)));
    let pairs = words.iter().zip(levels.nearest(&words));
    pairs.filter(|&(&word, level)| !is_allowed(word, level)).count() <= words.len() / 500
}

/// The unit that nearly all values are whole multiples of, as (digits, multiple of `10^-digits`).
fn resolution(words: &[i64], domain: Domain, most_digits: i16) -> Option<(i16, i64)> {
    if !domain.is_float() {
        return Some((0, common_divisor(words.iter().copied())));
    }
    let units = |word: i64, scale: f64| {
        let number = domain.number(word);
        let units = (number * scale + 0.5f64.copysign(number)) as i64;
        (units.unsigned_abs() < 1 << 49 && domain.number(domain.word(units as f64 / scale)) == number)
            .then_some(units)
    };
    let finite: Vec<i64> = words.iter().copied().filter(|&word| domain.number(word).is_finite()).collect();
    let digits = (0..=most_digits).find(|&digits| {
        let scale = power_of_ten(digits);
        finite.iter().filter(|&&word| units(word, scale).is_none()).nth(finite.len() / 200).is_none()
    })?;
    let scale = power_of_ten(digits);
    Some((digits, common_divisor(words.iter().filter_map(|&word| units(word, scale)))))
}

/// About a thousand words from all over. Each differs from the one before if it can, so that the few events
/// of a quiet series are seen.
fn sample(words: &[i64]) -> Vec<i64> {
    let mut last = None;
    let pick = |stretch: &[i64]| {
        *last.insert(stretch.iter().copied().find(|&word| Some(word) != last).unwrap_or(stretch[0]))
    };
    words.chunks((words.len() / 1000) | 1).map(pick).collect()
}

/// The greatest common divisor, or 1 where there is none.
fn common_divisor(values: impl Iterator<Item = i64>) -> i64 {
    let (mut divisor, mut last) = (0, 0);
    for value in values.map(i64::unsigned_abs) {
        let mut other = if std::mem::replace(&mut last, value) == value { continue } else { value };
        while divisor != 0 {
            (divisor, other) = (other % divisor, divisor);
        }
        divisor = other;
        if divisor == 1 {
            break;
        }
    }
    i64::try_from(divisor.max(1)).unwrap_or(1)
}
