//! The few values of a long run on which the ways to code it are tried.

use std::ops::Range;

use super::{Job, Part};
use crate::balance::Balance;

const STRETCHES: usize = 16;

/// About `wanted` of the places in these parts, in stretches from all over. It is all of them unless they are twice as many.
pub(crate) fn stretches(parts: &[Part], wanted: usize) -> Vec<Range<usize>> {
    let stride = Part::total(parts) / wanted;
    if stride < 2 {
        return Part::ranges(parts).collect();
    }
    let length = wanted.div_ceil(STRETCHES);
    let cut = |part: Range<usize>| {
        part.clone().step_by(length).map(move |start| start..part.end.min(start + length))
    };
    let all: Vec<Range<usize>> = Part::ranges(parts).flat_map(cut).collect();
    all.into_iter().skip(stride / 2).step_by(stride).collect()
}

/// The values at some places.
pub(crate) fn gather<T: Copy>(values: &[T], stretches: &[Range<usize>]) -> Vec<T> {
    stretches.iter().map(|stretch| &values[stretch.clone()]).collect::<Vec<_>>().concat()
}

pub(super) struct Sample {
    words: Vec<i64>,
    parts: Vec<Part>,
    balances: Vec<Balance>,
    guide: Option<Vec<i64>>,
}

impl Sample {
    /// A forty-eighth of the values, and at least 2,048.
    pub fn of(job: Job) -> Self {
        let stretches = stretches(job.parts, (job.words.len() / 48).max(2048));
        let starts: Vec<usize> = Part::ranges(job.parts).map(|part| part.start).collect();
        // A stretch that starts a part has its balance. Any other comes after errors that have taken up some room.
        let balance = |stretch: &Range<usize>| {
            let part = starts.partition_point(|&start| start <= stretch.start) - 1;
            let balance = *job.balances.get(part)?;
            let bound = job
                .words
                .get(stretch.start)
                .map_or(0.0, |&word| job.rule.bound.at(job.rule.domain.number(word)));
            Some(if starts[part] == stretch.start { balance } else { Balance::halfway(bound) })
        };
        Self {
            words: gather(job.words, &stretches),
            parts: stretches.iter().flat_map(|stretch| Part::alone(stretch.len())).collect(),
            balances: stretches.iter().map_while(balance).collect(),
            guide: job.guide.map(|guide| gather(guide, &stretches)),
        }
    }

    /// The same job on this sample.
    pub fn job<'a>(&'a self, whole: Job<'a>) -> Job<'a> {
        let Self { words, parts, balances, guide } = self;
        Job { words, parts, balances, guide: guide.as_deref(), ..whole }
    }
}
