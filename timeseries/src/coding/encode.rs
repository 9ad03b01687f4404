//! Finding the cheapest way to code a run of values, by trying the ways on a sample.

use ripplestream_settings::Effort;

use super::candidates::{candidates, exact, former};
use super::lattice::Lattice;
use super::model::{Model, Predictor};
use super::placed::Placed;
use super::sample::Sample;
use super::tabled::Tabled;
use super::{Decoded, Job, Method, Part, Sequence, fit, pco};
use crate::rule::Rule;

/// Codes the values so that decoding them takes nothing else, but for the job's guide.
pub(crate) fn encode(job: Job) -> (Sequence, Decoded) {
    let first = job.words.first().copied().unwrap_or(0);
    let has_moved = job.is_trickle() && job.balances.iter().any(|it| it.last != Some(first));
    if job.words.iter().all(|&word| word == first) && (job.words.is_empty() || !has_moved) {
        return (Sequence::new(Method::Constant(first)), Decoded::new(job.words.into(), Lattice::RAW));
    }
    let lattices = candidates(job);
    let recipe = choose(job, &lattices);
    let mut coded = recipe.apply(job);
    if let Some(former) = former(job).filter(|former| *former != recipe.lattice) {
        coded =
            std::cmp::min_by_key(coded, choose(job, &[former]).apply(job), |(sequence, _)| sequence.size());
    }
    // A sample is too short to show what the trellis learns on each lattice.
    if job.effort == Effort::High && 8 * coded.0.size() < 3 * job.words.len() {
        for &lattice in lattices.iter().filter(|lattice| **lattice != recipe.lattice) {
            let other = choose(job, &[lattice]).apply(job);
            coded = std::cmp::min_by_key(coded, other, |(sequence, _)| sequence.size());
        }
    }
    // A bound that is tiny beside the values gains nothing, and nor does a lattice that misses many of them.
    let is_lossy = !job.rule.bound.is_exact();
    let is_large = coded.0.size() > 2 * job.words.len() + 32 && (is_lossy || job.rule.domain.is_float());
    if is_large || (is_lossy && !job.is_trickle() && 3 * coded.0.size_of_patches() > coded.0.size()) {
        let fallback = if is_lossy { exact(job.words, job.rule.domain) } else { Lattice::RAW };
        let job = Job { rule: &Rule::exact(job.rule.domain), balances: &[], ..job };
        let lossless = choose(job, &[fallback]).apply(job);
        return std::cmp::min_by_key(coded, lossless, |(sequence, _)| sequence.size());
    }
    coded
}

/// Whether a job's guide, which takes so many bytes itself, saves clearly more than that.
pub(crate) fn is_guide_worth(job: Job, bytes: usize) -> bool {
    let sample = Sample::of(job);
    let (guided, lattices) = (sample.job(job), candidates(job));
    let [with, without] = [guided, Job { guide: None, ..guided }].map(|trial| {
        let recipe = choose(trial, &[lattices[0]]);
        let finest = lattices[1..].last().filter(|_| 8 * recipe.bytes < 3 * trial.words.len());
        finest.map_or(recipe.bytes, |&finest| recipe.bytes.min(choose(trial, &[finest]).bytes))
    });
    let scale = job.words.len() as f64 / guided.words.len().max(1) as f64;
    scale * with as f64 + (bytes as f64) < 0.97 * scale * without as f64
}

/// How levels are coded.
#[derive(Clone, Copy, PartialEq)]
enum Coding {
    Modelled(Predictor),
    Pco,
}

/// A way to code, and about the bytes that it takes on a sample.
#[derive(Clone, Copy)]
pub(super) struct Recipe {
    lattice: Lattice,
    coding: Coding,
    bytes: usize,
}

impl Recipe {
    pub fn apply(self, job: Job) -> (Sequence, Decoded) {
        let mut placed = Placed::new(job, self.lattice);
        let path = &mut placed.path;
        let method = match self.coding {
            Coding::Pco => Method::Pco(self.lattice, pco(path, self.lattice, job.domain_of_levels())),
            Coding::Modelled(predictor) => self.model(job, predictor, path),
        };
        placed.finish(job, method)
    }

    /// Codes levels by the adaptive model with this predictor, or by the tabled one in its place.
    fn model(self, job: Job, predictor: Predictor, path: &mut [i64]) -> Method {
        let adaptive = |path: &mut [i64]| {
            Method::Modelled(self.lattice, predictor, Model::new(predictor).write(path, job.parts))
        };
        if predictor != Predictor::Drift(0) || !is_long(job) || !Tabled::suits(path) {
            return adaptive(path);
        }
        // The adaptive model codes a run in one go. So it is quick too where there are few changes, and often smaller.
        let pairs = path.windows(2).step_by(7);
        let share = |count: usize| count as f32 / pairs.len() as f32;
        let changes = share(pairs.clone().filter(|pair| pair[0] != pair[1]).count());
        let is_quiet = changes < 0.1 || share(pairs.clone().filter(|pair| pair[0] == 0).count()) > 0.8;
        if changes < 0.03 && !job.is_thorough() {
            return adaptive(path);
        }
        let tabled = Method::Tabled(self.lattice, Box::new(Tabled::write(path)));
        let margin = if job.is_thorough() { 100 } else { 105 };
        let other = (job.is_thorough() || (is_quiet && job.effort == Effort::Normal)).then(|| adaptive(path));
        other.filter(|other| margin * other.size() < 100 * tabled.size()).unwrap_or(tabled)
    }

    /// The smaller of two. One that is slow to read must be smaller by a margin.
    fn or(self, other: Self, job: Job) -> Self {
        let margin = |recipe: &Self| match recipe.coding {
            Coding::Modelled(Predictor::Linear(_)) if is_long(job) && !job.is_thorough() => 3,
            Coding::Modelled(_) if is_hurried(job) && !is_long(job) => 15,
            _ => 0,
        };
        std::cmp::min_by_key(self, other, |recipe| recipe.bytes * (100 + margin(recipe)))
    }
}

fn is_hurried(job: Job) -> bool {
    job.effort == Effort::Low && job.words.len() >= 512
}

/// Whether the time that reading takes counts for more than the bytes from which tables learn.
fn is_long(job: Job) -> bool {
    job.words.len() >= if job.effort == Effort::Low { 1 << 12 } else { 1 << 15 }
}

/// `lattices` has the coarsest first, and the finest last.
pub(super) fn choose(job: Job, lattices: &[Lattice]) -> Recipe {
    let sample = Sample::of(job);
    let trial = sample.job(job);
    let mut coarse = Placed::new(trial, lattices[0]);
    let drift = fit::drift(&coarse.path, trial.parts);
    let mut best = weigh(&mut coarse, trial, Coding::Modelled(drift));
    let misfit_bytes = coarse.misfit_bytes(job.rule);
    let bits = 8.0 * (best.bytes - misfit_bytes) as f64 / trial.words.len() as f64;

    let is_raw_float = job.rule.domain.is_float() && lattices[0] == Lattice::RAW;
    if bits > 0.8 && trial.words.len() >= 64 && !is_raw_float && !is_hurried(job) {
        let predictor = fit::linear(&coarse.path, trial.parts, 0);
        let linear = weigh(&mut coarse, trial, Coding::Modelled(predictor));
        let is_promising = linear.bytes < best.bytes || !is_long(job) || job.is_thorough();
        best = best.or(linear, job);
        best =
            is_promising.then(|| seasonal(job, linear)).flatten().map_or(best, |other| best.or(other, job));
    }
    if bits > if is_long(job) { 2.2 } else { 1.0 } {
        best = best.or(weigh(&mut coarse, trial, Coding::Pco), job);
    }

    // A wide choice of levels pays only while values often stay within the bound of the one before. A narrow one
    // is for steering the totals.
    let needs_steering = 50 * misfit_bytes > best.bytes;
    if is_hurried(job) {
        let steered = lattices.last().filter(|_| needs_steering);
        return steered.map_or(best, |&lattice| Recipe { lattice, ..best });
    }
    let most_bits = if is_long(job) && !needs_steering && !job.is_thorough() { 1.4 } else { 2.2 };
    let coarse_coding = best.coding;
    for (place, &lattice) in lattices.iter().enumerate().skip(1) {
        let is_narrow = lattice.breadth(job.rule) <= 2;
        let is_for_steering = is_narrow && needs_steering && bits > 1.5;
        let is_finest = place + 1 == lattices.len();
        let is_for_size =
            bits < most_bits && (is_finest || !is_long(job) || (job.is_thorough() && !is_narrow));
        if !is_for_steering && !is_for_size {
            continue;
        }
        let mut fine = Placed::new(trial, lattice);
        let keeps_coding = bits >= 2.2 || (is_for_steering && !is_for_size);
        let coding =
            if keeps_coding { coarse_coding } else { Coding::Modelled(fit::drift(&fine.path, trial.parts)) };
        let mut recipe = weigh(&mut fine, trial, coding);
        // A finer lattice has more to learn, which a sample makes too much of.
        let halvings = (job.words.len() / trial.words.len().max(1)).max(1).ilog2() as usize;
        if !is_narrow {
            recipe.bytes -= recipe.bytes * halvings / if bits < 1.3 { 50 } else { 120 };
        }
        best = best.or(recipe, job);
    }
    best
}

/// A recipe that uses the series' period, if it has one. A period needs an unbroken stretch to show, so the
/// gain is measured on that, and applied to what a `linear` predictor without one came to.
fn seasonal(job: Job, linear: Recipe) -> Option<Recipe> {
    let longest = Part::ranges(job.parts).max_by_key(|own| own.len()).filter(|own| own.len() >= 256)?;
    let range = longest.start..longest.end.min(longest.start + fit::SEASON_SAMPLE);
    let stretch = Job {
        words: &job.words[range.clone()],
        parts: &Part::alone(range.len()),
        balances: &[],
        guide: job.guide.map(|guide| &guide[range]),
        ..job
    };
    let mut placed = Placed::new(stretch, linear.lattice);
    let [with, without] = [fit::period(&placed.path)?, 0].map(|period| {
        let predictor = fit::linear(&placed.path, stretch.parts, period);
        weigh(&mut placed, stretch, Coding::Modelled(predictor))
    });
    Some(Recipe { bytes: linear.bytes * with.bytes / without.bytes, ..with })
}

fn weigh(placed: &mut Placed, job: Job, coding: Coding) -> Recipe {
    let bytes = match coding {
        Coding::Modelled(predictor) => {
            let header = postcard::experimental::serialized_size(&predictor).unwrap_or(0);
            Model::new(predictor).write(&mut placed.path, job.parts).len() + header
        }
        Coding::Pco => pco(&placed.path, placed.lattice, job.domain_of_levels()).len(),
    };
    Recipe { lattice: placed.lattice, coding, bytes: bytes + placed.misfit_bytes(job.rule) }
}
