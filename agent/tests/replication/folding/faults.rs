//! Folds on a disk that fails, and folds that are damaged.

use std::fs;

use ripplestream::series::{self, Selection};
use ripplestream::{Replica, Store};

use super::{assert_minutes, commit_minutes, concat, read, readings};
use crate::disk::{FAULTS, Simulated};
use crate::support::{Desk, notices};

#[test]
fn a_compaction_and_a_push_of_its_folds_fail_at_every_operation() {
    let open = |disk: &Simulated, store| Store::open_on(disk.shared(), store, None);
    let push = |disk: &Simulated| -> ripplestream::Result<()> {
        let mut core = Replica::open_on(disk.shared(), "/core")?.with_retries(0);
        Ok(core.push(&open(disk, "/edge")?, &Default::default(), &()).map(drop)?)
    };
    let work =
        |disk: &Simulated| ripplestream::compact(&mut open(disk, "/edge")?, &()).and_then(|_| push(disk));
    let before = Simulated::new();
    let mut edge = Store::open_on(before.shared(), "/edge", Some("edge")).unwrap();
    commit_minutes(&mut edge, 0..17);
    ripplestream::compact(&mut edge, &()).unwrap();
    commit_minutes(&mut edge, 17..34);
    drop(edge);
    let done = before.fork();
    work(&done).unwrap();
    // Each operation meets one of the faults.
    for (operation, fault) in (0..=done.operations()).zip(FAULTS.into_iter().cycle()) {
        println!("{fault:?} at {operation}");
        let disk = before.fork();
        disk.fail_at(operation, fault);
        let _ = work(&disk);
        disk.recover();
        assert_minutes(&open(&disk, "/edge").unwrap(), 0..34);
        work(&disk).unwrap();
        assert_minutes(&open(&disk, "/core").unwrap(), 0..34);
        assert!(open(&disk, "/edge").unwrap().files() <= open(&done, "/edge").unwrap().files() + 1);
    }
}

/// An edge with one fold, in which each stream has a block of its own.
fn folded() -> (Desk, std::path::PathBuf) {
    let desk = Desk::new();
    commit_minutes(&mut desk.edge(), 0..1025);
    desk.run("push edge core");
    desk.run("compact edge");
    let fold = desk.path("edge").join(&desk.folds("edge")[0]);
    (desk, fold)
}

fn spoil(file: &std::path::Path, share: f64, bytes: usize) {
    let mut content = fs::read(file).unwrap();
    let start = (content.len() as f64 * share) as usize;
    content.iter_mut().skip(start).take(bytes).for_each(|byte| *byte ^= 1);
    fs::write(file, content).unwrap();
}

#[test]
fn a_damaged_or_missing_fold_is_restored_from_a_replica_whatever_form_that_has() {
    let (desk, fold) = folded();
    for is_core_folded in [false, true] {
        if is_core_folded {
            desk.run("compact core");
        }
        for damage in [Some(0.0), Some(0.5), None] {
            damage.map_or_else(|| fs::remove_file(&fold).unwrap(), |share| spoil(&fold, share, 40));
            assert_eq!(desk.try_run("verify edge").0, 1, "{damage:?}");
            desk.run("verify edge --repair");
            assert_minutes(&desk.open("edge"), 0..1025);
            fs::remove_file(desk.path("edge/edge/.folded~1024")).unwrap();
            desk.run("compact edge");
            assert!(fold.exists());
        }
    }
    let at_core = desk.path("core").join(&desk.folds("core")[0]);
    spoil(&at_core, 0.5, 40);
    assert!(notices(&desk.run("prune edge --older-than 0s")).contains("sent again"));
    assert_minutes(&desk.open("core"), 0..1025);
}

#[test]
fn without_a_replica_a_flipped_bit_is_put_right_and_worse_costs_one_block() {
    let (desk, fold) = folded();
    desk.run("prune edge --forget core");
    spoil(&fold, 0.5, 1);
    desk.run("verify edge --repair");
    assert_minutes(&desk.open("edge"), 0..1025);

    spoil(&fold, 0.5, 40);
    assert!(concat(series::read(&desk.open("edge"), "b", &Selection::default()).unwrap()).is_err());
    assert_eq!(desk.try_run("verify edge --repair").0, 1);
    commit_minutes(&mut desk.edge(), 1025..1026);
    desk.try_run("push edge other");
    for store in ["edge", "other"].map(|store| desk.open(store)) {
        assert_eq!(read(&store, "a").columns(), readings("a", 0..1026, 0).columns());
        assert_eq!(read(&store, "b").columns(), readings("b", 1024..1026, 0).columns());
    }

    fs::write(&fold, b"nothing of it").unwrap();
    assert_eq!(desk.try_run("verify edge --repair").0, 1);
    commit_minutes(&mut desk.edge(), 1026..1027);
    assert_eq!(read(&desk.open("edge"), "a").columns(), readings("a", 1024..1027, 0).columns());
}
