//! Finding the cheapest way to code a run of values, by trying the ways on a sample.

use super::candidates::{candidates, exact};
use super::lattice::{Lattice, Levels};
use super::model::{Model, Predictor};
use super::trellis::Trellis;
use super::{Decoded, Integers, Method, Part, Sequence, fit, pco, wavelet};
use crate::rule::{PIECE, Rule};

/// The values to code.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub words: &'a [i64],
    pub parts: &'a [Part],
    pub rule: &'a Rule,
}

/// A way to code: by our model with this predictor, or else by pcodec.
#[derive(Clone, Copy)]
pub(super) struct Recipe {
    lattice: Lattice,
    predictor: Option<Predictor>,
}

impl Recipe {
    pub fn apply(self, job: Job) -> (Sequence, Decoded) {
        let Self { lattice, predictor } = self;
        let mut placed = Placed::new(job, lattice);
        let method = match predictor {
            Some(predictor) => {
                Method::Modelled(lattice, predictor, Model::new(predictor).write(&mut placed.path, job.parts))
            }
            None => Method::Pco(lattice, pco(&placed.path, lattice, job.rule.domain)),
        };
        placed.finish(method)
    }
}

/// Codes the values so that decoding them takes nothing else.
pub(crate) fn encode(job: Job) -> (Sequence, Decoded) {
    let first = job.words.first().copied().unwrap_or(0);
    if job.words.iter().all(|&word| word == first) {
        let sequence = Sequence { method: Method::Constant(first), exceptions: None };
        return (sequence, Decoded { words: job.words.into(), lattice: Lattice::RAW, snapshot: None });
    }
    let coded = choose(job, &candidates(job.words, job.rule)).apply(job);
    // A bound that is tiny beside the values, or a lattice that misses many of them, gains nothing.
    let fallback = if job.rule.bound.is_exact() { Lattice::RAW } else { exact(job.words, job.rule.domain) };
    if coded.0.size() > 2 * job.words.len() + 32 && (job.rule.domain.is_float() || !job.rule.bound.is_exact())
    {
        let job = Job { rule: &Rule::exact(job.rule.domain), ..job };
        let lossless = choose(job, &[fallback]).apply(job);
        return std::cmp::min_by_key(coded, lossless, |(sequence, _)| sequence.size());
    }
    coded
}

/// Codes the values as Haar coefficients, in streamlets of at least `window`.
pub(crate) fn encode_wavelet(job: Job, window: usize) -> (Sequence, Decoded) {
    let window = window.next_power_of_two();
    let attempts = candidates(job.words, job.rule).into_iter().map(|lattice| {
        let levels = Levels::new(lattice, job.rule.domain);
        let mut coefficients = wavelet::forward(&levels.choices(job.words, job.rule), window);
        let path = wavelet::inverse(&coefficients, window, job.words.len());
        let (means, details) = coefficients.split_at_mut(job.words.len().div_ceil(window));
        for position in 1..details.len() {
            details[position] = details[position].wrapping_add(details[position - 1]);
        }
        let [means, details] = [means, details].map(|values| Box::new(Integers::encode(values)));
        let method = Method::Wavelet { lattice, scales: window.ilog2() as u8, means, details };
        Placed::check(job, lattice, &levels, path, false).finish(method)
    });
    attempts.min_by_key(|(sequence, _)| sequence.size()).expect("there is always a candidate")
}

/// `lattices` has the coarsest first.
pub(super) fn choose(job: Job, lattices: &[Lattice]) -> Recipe {
    let (words, parts) = sample(job);
    let trial = Job { words: &words, parts: &parts, rule: job.rule };
    let mut coarse = Placed::new(trial, lattices[0]);
    let drift = fit::drift(&coarse.path, &parts);
    let mut best = coarse.weigh(trial, Some(drift));
    let bits = 8.0 * best.0 as f64 / words.len() as f64;
    let consider =
        |best: &mut (usize, Recipe), other| *best = std::cmp::min_by_key(*best, other, |(size, _)| *size);

    let is_raw_float = job.rule.domain.is_float() && lattices[0] == Lattice::RAW;
    if bits > 0.8 && words.len() >= 64 && !is_raw_float {
        let linear = coarse.weigh(trial, Some(fit::linear(&coarse.path, &parts, 0)));
        for other in [Some(linear), seasonal(job, lattices[0], linear.0)].into_iter().flatten() {
            consider(&mut best, other);
        }
    }
    if bits > 1.0 {
        consider(&mut best, coarse.weigh(trial, None));
    }
    // A choice of levels pays only while values often stay within the bound of the one before.
    if bits < 2.2 {
        for &lattice in &lattices[1..] {
            let mut fine = Placed::new(trial, lattice);
            let (size, recipe) = fine.weigh(trial, Some(fit::drift(&fine.path, &parts)));
            // A finer lattice has more to learn, which a sample makes too much of.
            let halvings = (job.words.len() / words.len().max(1)).max(1).ilog2() as usize;
            consider(&mut best, (size - size * halvings / 64, recipe));
        }
    }
    best.1
}

/// A recipe that uses the series' period, if it has one. A period needs an unbroken stretch to show, so the
/// gain is measured on that, and applied to the `size` that a linear predictor without one came to.
fn seasonal(job: Job, lattice: Lattice, size: usize) -> Option<(usize, Recipe)> {
    let longest =
        Part::slices(job.parts, job.words).max_by_key(|own| own.len()).filter(|own| own.len() >= 256)?;
    let words = &longest[..longest.len().min(fit::SEASON_SAMPLE)];
    let stretch = Job { words, parts: &Part::alone(words.len()), rule: job.rule };
    let mut placed = Placed::new(stretch, lattice);
    let [(with, recipe), (without, _)] = [fit::period(&placed.path)?, 0]
        .map(|period| placed.weigh(stretch, Some(fit::linear(&placed.path, stretch.parts, period))));
    Some((size * with / without, recipe))
}

/// A thirty-second of the values, and at least 2,048, in stretches from all over.
fn sample(job: Job) -> (Vec<i64>, Vec<Part>) {
    const STRETCHES: usize = 8;
    let (all, wanted) = (job.words.len(), (job.words.len() / 32).max(2048));
    if all <= 2 * wanted {
        return (job.words.into(), job.parts.into());
    }
    let pieces: Vec<&[i64]> =
        Part::slices(job.parts, job.words).flat_map(|own| own.chunks(wanted / STRETCHES)).collect();
    let stride = all / wanted;
    let chosen = || pieces.iter().skip(stride / 2).step_by(stride);
    (
        chosen().flat_map(|piece| piece.iter().copied()).collect(),
        chosen().flat_map(|piece| Part::alone(piece.len())).collect(),
    )
}

/// Values that have their levels.
struct Placed {
    lattice: Lattice,
    path: Vec<i64>,
    /// What a reader will get. The rule allows every one.
    words: Vec<i64>,
    exceptions: Vec<i64>,
}

impl Placed {
    fn new(job: Job, lattice: Lattice) -> Self {
        let levels = Levels::new(lattice, job.rule.domain);
        let mut trellis = lattice.is_fine(job.rule).then(Trellis::new);
        let mut path = Vec::with_capacity(job.words.len());
        for words in Part::slices(job.parts, job.words) {
            let mut last = None;
            // In pieces, so that the choices are still in the processor's cache when they are used.
            for words in words.chunks(8192) {
                let choices = levels.choices(words, job.rule);
                match &mut trellis {
                    Some(trellis) => trellis.choose(&choices, last, &mut path),
                    None => {
                        for choice in choices {
                            let nearest = std::hint::select_unpredictable(
                                choice.count == 1 || last < Some(choice.high()),
                                choice.low,
                                choice.high(),
                            );
                            choice.take(*last.insert(nearest), &mut path);
                        }
                    }
                }
                last = path.last().copied();
            }
        }
        Self::check(job, lattice, &levels, path, true)
    }

    /// Holds every value against the rule. This, and nothing before it, is what guarantees the bound.
    fn check(job: Job, lattice: Lattice, levels: &Levels, mut path: Vec<i64>, may_move: bool) -> Self {
        let (mut words, mut exceptions) = (path.clone(), Vec::new());
        levels.replace_with_words(&mut words);
        for (start, written) in (0..).step_by(8 * PIECE).zip(job.words.chunks(8 * PIECE)) {
            if job.rule.allows_all(written, &words[start..start + written.len()]) {
                continue;
            }
            for (position, &written) in (start..).zip(written) {
                let (word, level) = (&mut words[position], &mut path[position]);
                if job.rule.allows(written, *word) {
                    continue;
                }
                let neighbours = [level.wrapping_sub(1), level.wrapping_add(1)];
                match neighbours
                    .into_iter()
                    .find(|&other| may_move && job.rule.allows(written, levels.word(other)))
                {
                    Some(other) => (*level, *word) = (other, levels.word(other)),
                    None => {
                        *word = written;
                        exceptions.push(position as i64);
                    }
                }
            }
        }
        Self { lattice, path, words, exceptions }
    }

    /// The number of exceptions that another lattice could have avoided.
    fn misfits(&self, job: Job) -> usize {
        let numbers =
            self.exceptions.iter().map(|&position| job.rule.domain.number(job.words[position as usize]));
        numbers.filter(|&number| job.rule.is_ordinary(number)).count()
    }

    /// About how many bytes this way would take.
    fn weigh(&mut self, job: Job, predictor: Option<Predictor>) -> (usize, Recipe) {
        let bytes = match predictor {
            Some(predictor) => {
                let header = postcard::experimental::serialized_size(&predictor).unwrap_or(0);
                Model::new(predictor).write(&mut self.path, job.parts).len() + header
            }
            None => pco(&self.path, self.lattice, job.rule.domain).len(),
        };
        (bytes + 6 * self.misfits(job), Recipe { lattice: self.lattice, predictor })
    }

    fn finish(self, method: Method) -> (Sequence, Decoded) {
        let exceptions = (!self.exceptions.is_empty()).then(|| {
            let words: Vec<i64> =
                self.exceptions.iter().map(|&position| self.words[position as usize]).collect();
            Box::new((Integers::encode(&self.exceptions), Integers::encode(&words)))
        });
        (
            Sequence { method, exceptions },
            Decoded { words: self.words, lattice: self.lattice, snapshot: None },
        )
    }
}
