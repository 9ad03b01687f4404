//! Choosing where to cut.
//!
//! Any copy may fold small commits before a partition is read. So a partition has all that its streams have in its
//! commits, wanted or not, and a commit that is divided shares no partition with another.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, Observer, RecordId, Segment};
use ripplestream_streams::exact::Layered;

use super::{Member, Members, Partition, Scan};

/// Reading a block, however small, costs about as much as this many rows.
const BLOCK_COST: u64 = 200;
const ALL_RECORDS: RangeInclusive<RecordId> = RecordId(0)..=RecordId(u64::MAX);

pub(super) struct Planner<'a> {
    pub scan: &'a Scan,
    pub chain: &'a Chain,
    pub members: &'a Members,
    pub observer: &'a dyn Observer,
}

/// A member's segment, and the offset of its first row if that is known.
struct Entry<'a> {
    member: &'a Member,
    segment: Segment,
    offset: Option<u64>,
}

/// Partitions as they are cut, newest first.
#[derive(Default)]
struct Cuts {
    partitions: Vec<Partition>,
    /// That of the last partition, while it may take more.
    cost: Option<u64>,
}

impl Planner<'_> {
    pub fn rows(&self, commits: RangeInclusive<u64>) -> Result<Vec<Partition>> {
        // Offsets are counted back from the newest commit, so a follower reads no older ones than it needs.
        let (mut cuts, mut offsets, mut later) = (Cuts::default(), BTreeMap::new(), None);
        let newer = self.chain.commits_after(*commits.end());
        for commit in self.chain.commits_in(commits.clone()).chain(newer).rev() {
            let commit = commit?;
            self.observer.step(0)?;
            if later.replace(*commit.numbers().start()) != Some(commit.number() + 1) {
                (offsets, cuts.cost) = (self.chain.items_at(commit.number())?.unwrap_or_default(), None);
            }
            if commit.has_holes() {
                // Its rows cannot be counted back over, so those before it are counted from an index.
                offsets.clear();
                later = None;
            }
            let mut entries = Vec::new();
            for (member, Layered { view, .. }) in self.scan.segments(&commit, self.members).into_iter().rev()
            {
                let offset = offsets.get_mut(&member.stream.id()).map(|offset| {
                    *offset = offset.saturating_sub(view.items);
                    *offset
                });
                entries.push(Entry { member, segment: view, offset });
            }
            if !commits.contains(&commit.number()) || entries.is_empty() {
                continue;
            } else if commit.is_folded() {
                self.add_fold(&mut cuts, &entries, commit.numbers());
            } else {
                self.add_commit(&mut cuts, &entries, commit.numbers());
            }
        }
        cuts.partitions.reverse();
        Ok(cuts.partitions)
    }

    /// A stream's summaries are never divided, since a period may have a part in any commit.
    pub fn summaries(&self, commits: RangeInclusive<u64>) -> Result<Vec<Partition>> {
        let mut streams = BTreeMap::<&str, (u64, bool)>::new();
        for commit in self.chain.commits_in(commits.clone()) {
            self.observer.step(0)?;
            for (member, Layered { view, .. }) in self.scan.segments(&*commit?, self.members) {
                let (rows, is_wanted) = streams.entry(member.stream.name()).or_default();
                *rows += view.items;
                *is_wanted |= self.scan.wants(member, view.seconds);
            }
        }
        let mut partitions = Vec::<Partition>::new();
        for (name, (rows, _)) in streams.into_iter().filter(|(_, (_, is_wanted))| *is_wanted) {
            if partitions.last().is_none_or(|last| last.rows >= self.scan.rows) {
                partitions.push(self.empty(commits.clone(), ALL_RECORDS));
            }
            let last = partitions.last_mut().expect("the first stream starts a partition");
            last.streams.insert(name.into(), None);
            last.rows += rows;
        }
        Ok(partitions)
    }

    /// A fold may become part of a larger one, so it is divided by streams and not by records.
    fn add_fold(&self, cuts: &mut Cuts, entries: &[Entry], commits: RangeInclusive<u64>) {
        cuts.cost = None;
        for stream in entries.chunk_by(|a, b| a.member.stream.id() == b.member.stream.id()) {
            if self.wants(stream) {
                self.add(cuts, stream, commits.clone(), ALL_RECORDS);
            }
        }
        cuts.cost = None;
    }

    fn add_commit(&self, cuts: &mut Cuts, entries: &[Entry], commits: RangeInclusive<u64>) {
        let is_divided = self.cost(entries) >= self.scan.rows;
        cuts.cost.take_if(|_| is_divided);
        for run in entries.chunk_by(|a, b| !is_divided || a.segment.record == b.segment.record) {
            if self.wants(run) {
                let records = run[run.len() - 1].segment.record..=run[0].segment.record;
                self.add(cuts, run, commits.clone(), records);
            } else {
                cuts.cost = None;
            }
        }
        cuts.cost.take_if(|_| is_divided);
    }

    /// Gives some entries to the last partition, or to a new one if that takes no more.
    fn add(
        &self,
        cuts: &mut Cuts,
        entries: &[Entry],
        commits: RangeInclusive<u64>,
        records: RangeInclusive<RecordId>,
    ) {
        let before = cuts.cost.filter(|cost| *cost < self.scan.rows);
        if before.is_none() {
            cuts.partitions.push(self.empty(commits.clone(), records.clone()));
        }
        cuts.cost = Some(before.unwrap_or(0) + self.cost(entries));
        let last = cuts.partitions.last_mut().expect("the first entries start a partition");
        last.commits = *commits.start()..=*last.commits.end();
        last.records = *records.start()..=*last.records.end();
        for Entry { member, segment, offset } in entries {
            last.streams.insert(member.stream.name().into(), *offset);
            last.rows += segment.items;
        }
    }

    fn wants(&self, entries: &[Entry]) -> bool {
        entries.iter().any(|entry| self.scan.wants(entry.member, entry.segment.seconds))
    }

    fn cost(&self, entries: &[Entry]) -> u64 {
        let blocks = entries.chunk_by(|a, b| a.segment.record == b.segment.record);
        let rows = |block: &[Entry]| block.iter().map(|entry| entry.segment.items).sum::<u64>();
        blocks.filter(|block| self.wants(block)).map(|block| BLOCK_COST + rows(block)).sum()
    }

    fn empty(&self, commits: RangeInclusive<u64>, records: RangeInclusive<RecordId>) -> Partition {
        Partition {
            scan: self.scan.clone(),
            writer: self.chain.writer().into(),
            identity: self.chain.identity(),
            commits,
            records,
            streams: BTreeMap::new(),
            rows: 0,
        }
    }
}
