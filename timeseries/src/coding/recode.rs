//! Coding values again, exactly as they are, once others have been purged from among them.

use super::candidates::exact;
use super::encode::{choose, encode};
use super::lattice::{Lattice, Levels};
use super::{Job, Sequence};
use crate::rule::Domain;

/// Codes values that were once rounded to the lattice `former`. The job's rule is exact.
pub(crate) fn recode(job: Job, former: Lattice) -> Sequence {
    let (afresh, _) = encode(job);
    if job.words.is_empty() {
        return afresh;
    }
    let (on_lattice, _) = choose(job, &[narrowed(former, job.words, job.rule.domain)]).apply(job);
    std::cmp::min_by_key(afresh, on_lattice, Sequence::size)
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
