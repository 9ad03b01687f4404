//! What has been written, and which of it may be missing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use ripplestream_store::Stream;

use super::blocks::{Item, Needs};

#[derive(Debug)]
pub struct Written {
    pub stream: &'static str,
    /// Its place among all that were written, and in its stream.
    pub serial: usize,
    pub offset: u64,
    pub needs: Needs,
}

#[derive(Default)]
pub struct Model {
    written: BTreeMap<Item, Written>,
    /// The items that were acknowledged, and have always had a good copy that nobody asked to be rid of.
    pub owed: BTreeSet<Item>,
    /// The same of the exact layer.
    pub owed_exact: BTreeSet<Item>,
    /// The items whose removal was acknowledged: from the edge, and from the core too.
    pub removed: [BTreeSet<Item>; 2],
    /// Whether the edge may have lost items that nothing counts, so that later offsets have moved.
    pub offsets_may_move: bool,
}

impl Model {
    pub fn write(&mut self, item: Item, stream: &'static str, offset: u64, needs: &Needs) {
        let serial = self.written.len();
        self.written.insert(item, Written { stream, serial, offset, needs: needs.clone() });
    }

    /// The items that take a block of some commits, or a layout unless that `has_spare`.
    pub fn needing(&self, commits: RangeInclusive<u64>, has_spare: bool) -> BTreeSet<Item> {
        let is_hit = |Written { needs, .. }: &Written| {
            needs.blocks.range(commits.clone()).next().is_some()
                || (!has_spare && commits.contains(&needs.layout))
        };
        self.written.iter().filter(|(_, written)| is_hit(written)).map(|(item, _)| *item).collect()
    }

    /// The items that some commits appended.
    pub fn appended_until(&self, commit: u64) -> BTreeSet<Item> {
        let is_early = |written: &Written| written.needs.blocks.last() <= Some(&commit);
        self.written.iter().filter(|(_, written)| is_early(written)).map(|(item, _)| *item).collect()
    }

    pub fn written_to(&self, stream: &str) -> BTreeSet<Item> {
        self.written.iter().filter(|(_, written)| written.stream == stream).map(|(item, _)| *item).collect()
    }

    pub fn at_offsets(&self, stream: &str, offsets: Range<u64>) -> BTreeSet<Item> {
        let is_there = |written: &Written| written.stream == stream && offsets.contains(&written.offset);
        self.written.iter().filter(|(_, written)| is_there(written)).map(|(item, _)| *item).collect()
    }

    /// Fails, and says which, if some items are not among those that are `there`.
    #[track_caller]
    pub fn require<'a>(&self, items: impl IntoIterator<Item = &'a Item>, there: &BTreeSet<Item>) {
        let missing = items.into_iter().filter(|item| !there.contains(*item));
        let missing: Vec<&Written> = missing.map(|item| &self.written[item]).collect();
        assert!(missing.is_empty(), "these are missing: {missing:?}");
    }

    /// Lets some items go missing, but for those that are `safe` in the view, and in the exact layer.
    pub fn excuse(&mut self, items: &BTreeSet<Item>, safe: &[BTreeSet<Item>; 2]) {
        self.owed.retain(|item| !items.contains(item) || safe[0].contains(item));
        self.owed_exact
            .retain(|item| self.owed.contains(item) && (!items.contains(item) || safe[1].contains(item)));
    }

    /// Checks that a reader got only what was written to that stream, in order, each once and at its offset.
    pub fn check(&self, stream: &Stream, items: &[Item], first_offset: Option<u64>) {
        let written: Vec<&Written> =
            items.iter().map(|item| self.written.get(item).expect("it was written")).collect();
        assert!(written.is_sorted_by(|a, b| a.serial < b.serial), "the items are out of order");
        let name = stream.name().split('~').next().unwrap();
        assert!(
            written.iter().all(|item| item.stream == name || name == "unknown"),
            "{name} has another's items"
        );
        if let Some(first) = first_offset.filter(|_| !self.offsets_may_move) {
            assert!(
                written.iter().map(|item| item.offset).eq(first..first + items.len() as u64),
                "wrong offsets"
            );
        }
    }
}
