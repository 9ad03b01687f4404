//! What people and programs do to the two stores, and what must hold in the end.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use ripplestream_store::{Error, Exact, Follower, Replica, Result, Store, Unreplicated};

use super::blocks::{self, Blanker, EXACT, Item};
use super::model::Model;
use crate::disk::{FAULTS, Simulated};
use crate::log::{pruning, pulling, pushing};

pub const EDGE: usize = 0;
pub const CORE: usize = 1;
pub const ROOTS: [&str; 2] = ["/var/store", "/var/replica"];
/// In the histories from this seed on, the edge ends the streams that it has pruned empty, and later forgets them.
pub const FIRST_THAT_FORGETS: u64 = 10_000;
/// The consumer follows the first, which is never removed.
const STREAMS: [&str; 3] = ["a", "b", "c"];

pub struct World {
    pub luck: StdRng,
    pub disks: [Simulated; 2],
    pub backup: Option<Simulated>,
    pub model: Model,
    /// How often each side has been harmed.
    pub mishaps: [usize; 2],
    forgets: bool,
    consumer: Option<Follower>,
    consumed: BTreeSet<Item>,
    pub counts: BTreeMap<&'static str, usize>,
    pub log: Vec<String>,
}

type Action = fn(&mut World) -> Result<()>;

/// Each with its weight.
const ACTIONS: [(&str, u32, Action); 15] = [
    ("write", 24, World::write),
    ("write a backlog", 1, |world| (0..36).try_for_each(|_| world.write())),
    ("push", 12, |world| world.push(Exact::Nothing, false)),
    ("push --exact", 8, |world| world.push(Exact::All, false)),
    ("push --verify", 2, |world| world.push(Exact::Nothing, true)),
    ("check", 2, |world| world.replica(CORE).check(&world.open(EDGE)?, &()).map(drop)),
    ("pull", 3, |world| world.pull(CORE)),
    ("pull back", 2, |world| world.pull(EDGE)),
    ("prune", 12, |world| world.prune_edge().and_then(|()| world.end_emptied_streams())),
    ("prune the core", 2, World::prune_core),
    ("compact", 4, |world| world.compact(EDGE)),
    ("compact the core", 3, |world| world.compact(CORE)),
    ("remove", 3, World::remove),
    ("repair", 2, |world| world.writer()?.repair(&()).map(drop)),
    ("consume", 8, World::consume),
];

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            luck: StdRng::seed_from_u64(seed),
            disks: [Simulated::new(), Simulated::new()],
            backup: None,
            model: Model::default(),
            mishaps: [0, 0],
            forgets: seed >= FIRST_THAT_FORGETS,
            consumer: None,
            consumed: BTreeSet::new(),
            counts: BTreeMap::new(),
            log: Vec::new(),
        }
    }

    /// Does one thing, or suffers one. What is done may be cut off by a kill, a power cut or a full disk.
    pub fn step(&mut self) {
        if self.luck.random_ratio(1, 9) {
            self.suffer();
            return self.check_readers();
        }
        let &(name, _, action) = ACTIONS.choose_weighted(&mut self.luck, |action| action.1).unwrap();
        let fault = self.luck.random_ratio(1, 6).then(|| {
            let (side, fault) = (self.luck.random_range(0..2), *FAULTS.choose(&mut self.luck).unwrap());
            let after = self.luck.random_range(0..80);
            self.disks[side].fail_at(self.disks[side].operations() + after, fault);
            (side, fault, after)
        });
        let outcome = action(self);
        self.log.push(format!("{name}, with {fault:?}: {outcome:?}"));
        if let Some((side, ..)) = fault {
            self.disks[side].recover();
            self.consumer = None;
            self.count("faults", 1);
        }
        // A copy may be half-finished after a fault, and is then refused until the transfer is done.
        let is_excused = fault.is_some() || self.mishaps != [0, 0];
        assert!(is_excused || matches!(outcome, Ok(()) | Err(Error::NoStore(_) | Error::Incomplete(_))));
        self.check_readers();
    }

    /// Lets each side heal the other, and checks that the core ends up with all that is owed.
    pub fn settle(&mut self) -> BTreeMap<&'static str, usize> {
        for _ in 0..2 {
            let repaired = self.writer().and_then(|mut edge| edge.repair(&())).map(drop);
            let pushed = self.push(Exact::All, true);
            self.log.push(format!("settle: {repaired:?}, {pushed:?}"));
        }
        self.write().unwrap();
        self.push(Exact::All, false).unwrap();
        (0..100).try_for_each(|_| self.consume()).unwrap();
        self.prune_edge().unwrap();
        [EDGE, CORE].into_iter().try_for_each(|side| self.compact(side)).unwrap();

        let core = self.open(CORE).unwrap();
        for stream in core.streams() {
            blocks::read_all(&stream, 0).collect::<Result<Vec<_>>>().expect("a loss stops no reader");
        }
        assert!(core.verify(&()).unwrap().problems.iter().all(|problem| problem.is_lost));
        let [view, exact] = self.readable(CORE);
        self.model.require(&self.model.owed, &view);
        self.model.require(&self.model.owed_exact, &exact);
        self.model.require(self.model.written_to(STREAMS[0]).intersection(&self.model.owed), &self.consumed);
        assert!(
            self.model.removed[CORE].is_disjoint(&view) || self.mishaps[EDGE] > 0,
            "a removal was undone"
        );
        self.count("items owed", self.model.owed.len());
        self.count("histories", 1);
        self.counts.clone()
    }

    /// What has happened, and the files that it has left.
    pub fn story(&self) -> String {
        let files = |side: usize| {
            self.disks[side].files(ROOTS[side]).into_keys().map(|path| path.display().to_string())
        };
        self.log.iter().cloned().chain(files(EDGE)).chain(files(CORE)).collect::<Vec<_>>().join("\n  ")
    }

    pub fn count(&mut self, what: &'static str, more: usize) {
        *self.counts.entry(what).or_default() += more;
    }

    /// What a plain reader gets of one copy, in the view and in the exact layer, after a power cut. It changes
    /// nothing.
    pub fn readable(&self, side: usize) -> [BTreeSet<Item>; 2] {
        let disk = self.disks[side].fork();
        disk.cut_power(None);
        let store = Store::open_on(disk.shared(), ROOTS[side], None);
        [0, EXACT].map(|track| {
            let mut all = BTreeSet::new();
            for stream in store.iter().flat_map(Store::streams) {
                let items: Vec<Item> = blocks::read_all(&stream, track).flatten().flatten().collect();
                self.model.check(&stream, &items, None);
                all.extend(items);
            }
            all
        })
    }

    fn check_readers(&mut self) {
        let [edge, core] = [EDGE, CORE].map(|side| self.readable(side));
        if self.mishaps == [0, 0] {
            self.model.require(&self.model.owed, &(&edge[0] | &core[0]));
            assert!(self.model.removed[EDGE].is_disjoint(&edge[0]), "a removed stream shows");
        }
    }

    fn open(&self, side: usize) -> Result<Store> {
        let mut store = Store::open_on(self.disks[side].shared(), ROOTS[side], None)?;
        store.use_replica(self.replica(1 - side));
        Ok(store)
    }

    fn writer(&self) -> Result<Store> {
        let mut store = Store::open_on(self.disks[EDGE].shared(), ROOTS[EDGE], Some("edge"))?;
        store.use_replica(self.replica(CORE));
        Ok(store)
    }

    fn replica(&self, side: usize) -> Replica {
        Replica::open_on(self.disks[side].shared(), ROOTS[side]).unwrap().with_retries(0)
    }

    fn write(&mut self) -> Result<()> {
        let mut parts = Vec::new();
        for name in STREAMS {
            if self.luck.random_ratio(2, 3) || (name == STREAMS[2] && parts.is_empty()) {
                let count = self.luck.random_range(1..4);
                parts.push((name, Vec::from_iter((0..count).map(|_| self.luck.random::<Item>()))));
            }
        }
        self.write_parts(parts)
    }

    fn write_parts(&mut self, parts: Vec<(&'static str, Vec<Item>)>) -> Result<()> {
        let (mut store, keeps_exact) = (self.writer()?, self.luck.random_ratio(1, 4));
        let mut transaction = store.begin()?;
        let firsts =
            Vec::from_iter(parts.iter().map(|(name, _)| transaction.stream(name).map_or(0, |it| it.items())));
        let needs = blocks::append(&mut transaction, &parts, keeps_exact)?;
        for ((name, items), first) in parts.iter().zip(firsts) {
            (first..).zip(items).for_each(|(offset, item)| self.model.write(*item, name, offset, &needs));
        }
        transaction.commit()?;
        let items: Vec<Item> = parts.into_iter().flat_map(|(_, items)| items).collect();
        self.count("items acknowledged", items.len());
        self.model.owed_exact.extend(items.iter().filter(|_| keeps_exact));
        self.model.owed.extend(items);
        Ok(())
    }

    fn push(&mut self, exact: Exact, verify: bool) -> Result<()> {
        let mut options = pushing(exact);
        options.verify = verify;
        self.replica(CORE).push(&self.open(EDGE)?, &options, &()).map(drop)
    }

    fn pull(&mut self, side: usize) -> Result<()> {
        let mut store = if side == EDGE { self.writer()? } else { self.open(CORE)? };
        self.replica(1 - side).pull(&mut store, &pulling(Exact::All), &()).map(drop)
    }

    fn prune_edge(&mut self) -> Result<()> {
        let (mut store, mut options) = (self.writer()?, pruning(Unreplicated::Nothing));
        if self.luck.random() {
            options.older_than = None;
            options.max_bytes = Some(self.luck.random_range(0..=store.bytes()?));
        }
        options.only_exact = self.luck.random_ratio(1, 8);
        let pruned = store.prune(&options, &())?;
        self.count("commits pruned at the edge", pruned.commits as usize);
        Ok(())
    }

    fn end_emptied_streams(&mut self) -> Result<()> {
        if self.forgets {
            let item = self.luck.random();
            self.write_parts(vec![(STREAMS[0], vec![item])])?;
            let ended = self.writer()?.end_emptied_streams(0)?;
            self.count("streams ended", ended);
        }
        Ok(())
    }

    /// The core's owner lets go of its oldest commits.
    fn prune_core(&mut self) -> Result<()> {
        let mut core = self.open(CORE)?;
        let last = self.luck.random_range(0..=core.chains().map(|chain| chain.commits()).sum::<u64>() / 3);
        if last == 0 {
            return Ok(());
        }
        self.model.excuse(&self.model.appended_until(last), &Default::default());
        crate::log::prune_to(&mut core, last).map(drop)
    }

    fn compact(&mut self, side: usize) -> Result<()> {
        let mut store = if side == EDGE { self.writer()? } else { self.open(CORE)? };
        store.purge(&Blanker, &())?;
        store.compact(&())?;
        if self.mishaps == [0, 0] && store.chains().all(|chain| chain.problem().is_none()) {
            let shown = self.readable(side);
            let bytes: Vec<u8> = self.disks[side].files(ROOTS[side]).into_values().flatten().collect();
            let is_found = |item: &&Item| bytes.windows(item.len()).any(|window| window == *item);
            let arrived = store
                .chains()
                .map(|chain| chain.commits())
                .eq(self.open(EDGE)?.chains().map(|it| it.commits()));
            let left = self.model.removed[side].iter().filter(|item| arrived && !shown[0].contains(*item));
            assert_eq!(left.filter(is_found).count(), 0, "removed items are on the disk");
        }
        Ok(())
    }

    fn remove(&mut self) -> Result<()> {
        let (name, is_everywhere) = (STREAMS[self.luck.random_range(1..3)], self.luck.random_ratio(1, 3));
        let mut store = self.writer()?;
        let Ok(stream) = store.stream(name) else { return Ok(()) };
        let shown: BTreeSet<Item> = blocks::read_all(&stream, 0).flatten().flatten().collect();
        drop(stream);
        let safe = if is_everywhere { Default::default() } else { self.readable(CORE) };
        self.model.excuse(&self.model.written_to(name), &safe);
        if is_everywhere {
            store.remove_everywhere(name)?
        } else {
            store.remove(name)?
        };
        self.model.removed[EDGE].extend(&shown);
        self.model.removed[CORE].extend(shown.iter().filter(|_| is_everywhere));
        self.count("removals", 1);
        store.purge(&Blanker, &()).map(drop)
    }

    fn consume(&mut self) -> Result<()> {
        let new = || Follower::new(ROOTS[CORE], STREAMS[0]).on(self.disks[CORE].shared()).named("consumer");
        let mut consumer = self.consumer.take().unwrap_or_else(new);
        match consumer.poll() {
            Ok(Some((offsets, new))) => {
                let items = blocks::read_all(&new, 0).collect::<Result<Vec<_>>>()?.concat();
                assert_eq!(items.len() as u64, offsets.end - offsets.start);
                self.model.check(&new, &items, Some(offsets.start));
                self.consumed.extend(items);
                // A new consumer starts at the first item that is there.
                let earlier = self.model.at_offsets(STREAMS[0], 0..offsets.start);
                if !earlier.is_subset(&self.consumed) {
                    self.consumed.extend(&earlier - &self.readable(CORE)[0]);
                }
            }
            // It is told of a gap, and goes on after it. What it passes over so is known to be missed.
            Err(Error::PrunedOffset { offset, next, .. }) => {
                let missed = self.model.at_offsets(STREAMS[0], offset..next);
                assert!(self.mishaps != [0, 0] || missed.is_disjoint(&self.model.owed));
                self.consumed.extend(missed);
                self.count("gaps told to the consumer", 1);
            }
            Err(Error::Replaced(_)) if self.mishaps != [0, 0] => return Ok(()),
            Err(error) => return Err(error),
            Ok(None) => {}
        }
        self.consumer = Some(consumer);
        Ok(())
    }
}
