//! Coding values again, exactly as they are, by a model that has learned from other values and nothing else.
//!
//! A redacted block cannot carry on from its parent's model, which purged rows helped to train. It can learn from
//! the values of its own streams in earlier blocks, since those are the same in every form of those blocks.

use super::candidates::exact;
use super::encode::{Job, Placed, Recipe, choose, encode};
use super::lattice::{Lattice, Levels};
use super::model::{Model, Predictor};
use super::{Method, Part, Sequence};
use crate::rule::Domain;

/// The values that come before each part of a run.
#[derive(Default)]
pub(crate) struct Primer {
    pub words: Vec<i64>,
    pub parts: Vec<Part>,
}

impl Primer {
    /// The model as coding these values would leave it.
    pub(super) fn model(&self, lattice: Lattice, predictor: Predictor, domain: Domain) -> Model {
        let mut model = Model::new(predictor);
        model.write(&mut Levels::new(lattice, domain).nearest(&self.words), &self.parts);
        model
    }

    /// The job's values, each part after its primer.
    fn before(&self, job: Job) -> (Vec<i64>, Vec<Part>) {
        let mut earlier = Part::slices(&self.parts, &self.words);
        let mut words = Vec::with_capacity(self.words.len() + job.words.len());
        let mut parts = Vec::with_capacity(job.parts.len());
        for own in Part::slices(job.parts, job.words) {
            let primer = earlier.next().unwrap_or_default();
            words.extend_from_slice(primer);
            words.extend_from_slice(own);
            parts.push(Part { length: primer.len() + own.len(), anchor: None });
        }
        (words, parts)
    }
}

/// Codes values that were once rounded to the lattice `former`. The job's rule is exact, and each part's anchor is
/// its place in the primer.
pub(crate) fn recode(job: Job, primer: &Primer, former: Lattice) -> Sequence {
    let (alone, _) = encode(job, None, false);
    if job.words.is_empty() {
        return alone;
    }
    let (words, parts) = primer.before(job);
    let lattice = narrowed(former, &words, job.rule.domain);
    let is_primed = !primer.words.is_empty();
    let recipe = choose(Job { words: &words, parts: &parts, rule: job.rule }, &[lattice], is_primed);
    let (on_lattice, _) = match recipe {
        Recipe { predictor: Some(predictor), .. } if is_primed => {
            let model = primer.model(lattice, predictor, job.rule.domain);
            Placed::new(job, lattice, None)
                .modelled(job, model, |bytes| Method::Primed(lattice, predictor, bytes))
        }
        _ => recipe.apply(job),
    };
    std::cmp::min_by_key(alone, on_lattice, Sequence::size)
}

/// The lattice with one level for each of these words, and without what other values once added to it.
fn narrowed(former: Lattice, words: &[i64], domain: Domain) -> Lattice {
    match former {
        Lattice::Words { .. } => exact(words, domain),
        Lattice::Grid { digits, step, .. } => Lattice::Grid { digits, step, span: step },
        Lattice::Ladder { least, share, .. } => {
            let top = Levels::new(former, domain).nearest(words).into_iter().map(i64::unsigned_abs).max();
            Lattice::Ladder { least, share, rungs: top.unwrap_or(0) as u32 }
        }
    }
}
