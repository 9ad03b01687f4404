//! A coarse map from commits to the times that they hold.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// From each of these commits until the next, the least and greatest second of any segment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Timeline(Vec<(u64, (i64, i64))>);

pub(super) fn span(a: (i64, i64), b: (i64, i64)) -> (i64, i64) {
    (a.0.min(b.0), a.1.max(b.1))
}

impl Timeline {
    /// A new stretch has 16 commits. Neighbours merge as they age, until each has about a 512th of all commits.
    pub(super) fn add(&mut self, commit: u64, seconds: (i64, i64)) {
        const FINEST: u64 = 16;
        let is_new = self.0.last().is_none_or(|(first, _)| first / FINEST != commit / FINEST);
        match self.0.last_mut().filter(|_| !is_new) {
            Some((_, last)) => *last = span(*last, seconds),
            None => {
                self.0.push((commit, seconds));
                self.0.dedup_by(|later, earlier| {
                    let stride = ((commit - later.0) / 8).min(commit / 512).next_power_of_two().max(FINEST);
                    let is_merged = later.0 / stride == earlier.0 / stride;
                    earlier.1 = if is_merged { span(earlier.1, later.1) } else { earlier.1 };
                    is_merged
                });
            }
        }
    }

    pub fn may_overlap(&self, commits: RangeInclusive<u64>, (from, to): (i64, i64)) -> bool {
        let before = |commit: &u64| self.0.partition_point(|(first, _)| first <= commit);
        let own = &self.0[before(commits.start()).saturating_sub(1)..before(commits.end())];
        own.iter().any(|(_, (least, greatest))| *least <= to && from <= *greatest)
    }
}
