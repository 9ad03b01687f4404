//! Every operation of a write, a transfer and upkeep fails in turn, in every way.

use ripplestream_store::{Error, Exact, Replica, Result, Store, Unreplicated};

use crate::disk::{FAULTS, Simulated};
use crate::log::{all, append, exact, grow, prune_to, pruning, pulling, pushing, view};

#[derive(Clone)]
struct World {
    edge: Simulated,
    core: Simulated,
}

/// What the edge and the core show.
type Views = [Vec<u64>; 2];

impl World {
    /// The edge has `pushed` commits that the core has too, and `more`.
    fn new(pushed: u64, more: u64) -> Self {
        let world = Self { edge: Simulated::new(), core: Simulated::new() };
        if pushed > 0 {
            grow(&mut world.writer().unwrap(), pushed);
            world.push().unwrap();
        }
        if more > 0 {
            grow(&mut world.writer().unwrap(), more);
        }
        world
    }

    fn then(self, step: impl FnOnce(&Self) -> Result<()>) -> Self {
        step(&self).unwrap();
        self
    }

    fn writer(&self) -> Result<Store> {
        let mut store = Store::open_on(self.edge.shared(), "/var/store", Some("edge"))?;
        store.use_replica(Replica::open_on(self.core.shared(), "/var/replica")?);
        Ok(store)
    }

    fn core(&self) -> Result<Store> {
        Store::open_on(self.core.shared(), "/var/replica", Some("core"))
    }

    fn push(&self) -> Result<()> {
        let store = Store::open_on(self.edge.shared(), "/var/store", None)?;
        Replica::open_on(self.core.shared(), "/var/replica")?
            .push(&store, &pushing(Exact::All), &())
            .map(drop)
    }

    fn pull(&self) -> Result<()> {
        Replica::open_on(self.edge.shared(), "/var/store")?
            .pull(&mut self.core()?, &pulling(Exact::All), &())
            .map(drop)
    }

    /// A core that is being sent a gap may lack a start file until the push is done. It shows only whole commits.
    fn views(&self) -> Views {
        let (edge, core) = (self.writer().unwrap(), self.core().unwrap());
        assert_eq!(edge.verify(&()).unwrap().problems, []);
        if core.problems().next().is_none() {
            assert_eq!(core.verify(&()).unwrap().problems, []);
        }
        [view(&edge), view(&core)]
    }

    fn fork(&self) -> Self {
        Self { edge: self.edge.fork(), core: self.core.fork() }
    }

    /// Fails a step at each operation of either disk. Each time both stores must show what they did before or
    /// what the step leads to, or something that is `between`. The step must then work, and so must all else.
    fn survives(&self, step: impl Fn(&Self) -> Result<()>, between: impl Fn(&[u64]) -> bool) {
        let (before, done) = (self.fork().views(), self.fork().then(&step));
        let (operations, after) = ([done.edge.operations(), done.core.operations()], done.views());
        assert!(operations[0] + operations[1] > 10);
        for (side, fault, operation) in (0..2).flat_map(|side| {
            FAULTS.into_iter().flat_map(move |fault| (0..=operations[side]).map(move |at| (side, fault, at)))
        }) {
            let (world, case) = (self.fork(), format!("{fault:?} at operation {operation} of disk {side}"));
            let disk = [&world.edge, &world.core][side];
            disk.fail_at(operation, fault);
            let outcome = step(&world);
            disk.recover();
            let check = std::panic::AssertUnwindSafe(|| {
                let views = world.views();
                assert!(outcome.is_err() || views == after, "it returned, and left {views:?}");
                assert!(
                    (0..2)
                        .all(|side| [&before[side], &after[side]].contains(&&views[side])
                            || between(&views[side])),
                    "{views:?}"
                );
                if views != after {
                    step(&world).unwrap();
                }
                assert_eq!(world.views(), after);
                world.goes_on(&after);
            });
            assert!(std::panic::catch_unwind(check).is_ok(), "{case}");
        }
    }

    /// The edge can be written again, and once that is pushed it can forget everything, and lose power.
    fn goes_on(&self, [edge, core]: &Views) {
        append(&mut self.writer().unwrap(), 1).unwrap();
        self.push().unwrap();
        let next = self.writer().unwrap().stream("s").unwrap().items() - 1;
        assert_eq!(
            self.writer().unwrap().prune(&pruning(Unreplicated::Nothing), &()).unwrap().held_back,
            [""; 0]
        );
        [&self.edge, &self.core].into_iter().for_each(|disk| disk.cut_power(None));
        let least = core.first().copied().unwrap_or(0);
        let mut expected: Vec<u64> =
            core.iter().chain(edge).copied().chain([next]).filter(|item| *item >= least).collect();
        expected.sort_unstable();
        expected.dedup();
        assert_eq!(self.views(), [Vec::new(), expected.clone()]);
        assert_eq!(exact(&self.core().unwrap()).unwrap(), expected);
    }
}

fn never(_: &[u64]) -> bool {
    false
}

fn is_prefix(items: &[u64]) -> bool {
    items == all(0..items.len() as u64)
}

#[test]
fn the_first_write_and_a_later_one() {
    for world in [World::new(0, 0), World::new(2, 2)] {
        world.survives(|world| append(&mut world.writer()?, 1), never);
    }
}

#[test]
fn a_push_and_a_pull() {
    for world in [World::new(0, 3), World::new(2, 2)] {
        world.survives(World::push, is_prefix);
        world.survives(World::pull, is_prefix);
    }
}

#[test]
fn a_push_in_bundles() {
    let world = World::new(1, 34).then(|world| world.writer()?.compact(&()).map(drop));
    world.survives(World::push, is_prefix);
}

#[test]
fn a_push_across_a_gap() {
    let world = World::new(2, 6).then(|world| prune_to(&mut world.writer()?, 5).map(drop));
    world.survives(World::push, never);
}

#[test]
fn a_push_to_a_core_that_has_pruned_what_it_needs() {
    let world = World::new(5, 2).then(|world| prune_to(&mut world.core()?, 5).map(drop));
    world.survives(World::push, |items| items == [5]);
}

#[test]
fn a_compaction() {
    let compact = |world: &World| world.writer()?.compact(&()).map(drop);
    let world = World::new(4, 0).then(compact);
    grow(&mut world.writer().unwrap(), 4);
    world.survives(compact, never);
}

#[test]
fn a_prune_of_files_and_of_a_bundle() {
    // While the core fails, all stays.
    let prune = |world: &World| {
        let pruned = world.writer()?.prune(&pruning(Unreplicated::Nothing), &())?;
        let is_unchecked =
            |reason: &String| reason.contains("cannot be checked") || reason.contains("does not hold");
        if pruned.held_back.iter().any(is_unchecked) { Err(Error::Cancelled) } else { Ok(()) }
    };
    World::new(5, 2).survives(prune, never);
    World::new(5, 3).then(|world| world.writer()?.compact(&()).map(drop)).survives(prune, never);
}

#[test]
fn a_removal() {
    let world = World::new(2, 0).then(|world| {
        let mut store = world.writer()?;
        let mut transaction = store.begin()?;
        let (stream, record) =
            (transaction.open_stream("other", "log")?, transaction.put(0, b"1", &[], &[])?);
        transaction.append(stream, ripplestream_store::Segment::whole(record, 1))?;
        transaction.commit().map(drop)
    });
    world.survives(|world| world.writer()?.remove_everywhere("other").map(drop), never);
}

/// Were the commit lost here and kept there, the edge's next one would be refused for good.
#[test]
fn a_commit_that_a_killed_writer_did_not_sync_is_made_durable_before_it_is_pushed() {
    let operations = World::new(1, 0).fork().then(|world| append(&mut world.writer()?, 1)).edge.operations();
    for operation in 0..operations {
        let world = World::new(1, 0).fork();
        world.edge.fail_at(operation, crate::disk::Fault::Kill);
        let _ = world.writer().and_then(|mut store| append(&mut store, 1));
        world.edge.recover();
        world.push().unwrap();
        world.edge.cut_power(None);
        let [edge, core] = world.views();
        assert_eq!(edge, core);
    }
}
