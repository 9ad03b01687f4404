//! Every kind of file is cut at each length, has each bit flipped, and is deleted.

use std::fs;
use std::path::PathBuf;

use ripplestream_store::{Error, Exact, Follower, Replica, Store, Unreplicated};

use crate::log::{Site, all, exact, files, grow, items, prune_to, pruning, pull, push, sound, view};

/// A store with commits 6 to 10, some bundled, and records of pruned ones. `core` has all ten.
fn weathered(site: &Site) -> Store {
    let mut edge = site.edge(8);
    push(&edge, site.at("core"), Exact::All).unwrap();
    prune_to(&mut edge, 5).unwrap();
    edge.compact(&()).unwrap();
    grow(&mut edge, 2);
    push(&edge, site.at("core"), Exact::All).unwrap();
    edge
}

fn damages(sound: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let cuts = (0..sound.len()).map(|length| sound[..length].to_vec());
    let flips = (0..sound.len() * 8).map(|bit| {
        let mut bytes = sound.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    });
    cuts.chain(flips).chain([[sound, b"x"].concat()])
}

fn is_found_and_repaired(site: &Site, expected: &[u64]) {
    let (root, before) = (site.at("edge"), files(&site.at("edge")));
    for (path, bytes) in before.iter().filter(|(_, bytes)| !bytes.is_empty()) {
        for (number, damaged) in damages(bytes).enumerate() {
            fs::write(path, damaged).unwrap();
            let store = Store::open(&root).unwrap();
            let problems = store.verify(&()).unwrap().problems;
            let problem = problems.iter().find(|problem| problem.path == *path);
            let problem = problem.unwrap_or_else(|| panic!("damage {number} to {path:?} gives {problems:?}"));
            if ["pack", "exact", "commit"].iter().any(|kind| path.extension().unwrap() == *kind)
                && number < bytes.len() * 9
                && !problem.fault.contains("flipped bit")
            {
                assert!(problem.streams == ["edge/s"] || problem.streams == ["edge/*"], "{problem:?}");
            }
            for read in [store.stream("s").and_then(|stream| items(&stream, 0)), exact(&store)] {
                let is_right = |items: &Vec<u64>| {
                    items.is_sorted_by(|a, b| a < b) && items.iter().all(|it| expected.contains(it))
                };
                assert!(read.as_ref().map_or(true, is_right), "{path:?}: {read:?}");
            }
            if number % 29 == 0 {
                assert!(
                    pull(site.at("core"), &root).unwrap_or_else(|error| panic!("{path:?}: {error}")).repaired
                        > 0
                );
                assert_eq!(
                    (sound(&root), exact(&Store::open(&root).unwrap()).unwrap()),
                    (expected.into(), expected.into())
                );
                files(&root).keys().for_each(|path| fs::remove_file(path).unwrap());
                before.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
            }
        }
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn damage_to_a_young_store_is_named_never_returned_and_repaired() {
    let site = Site::new();
    push(&site.edge(3), site.at("core"), Exact::All).unwrap();
    is_found_and_repaired(&site, &all(0..3));
}

#[test]
fn damage_to_bundles_indexes_and_kept_records_is_too() {
    let site = Site::new();
    drop(weathered(&site));
    let kinds: std::collections::BTreeSet<_> =
        files(&site.at("edge")).into_keys().filter_map(|path| Some(path.extension()?.to_owned())).collect();
    assert_eq!(Vec::from_iter(&kinds), ["commit", "commits", "exact", "exacts", "index", "pack", "records"]);
    is_found_and_repaired(&site, &all(5..10));
}

#[test]
fn any_file_that_is_deleted_comes_back() {
    for victim in 0.. {
        let site = Site::new();
        drop(weathered(&site));
        let Some(path) = files(&site.at("edge")).into_keys().nth(victim) else { break };
        fs::remove_file(&path).unwrap();
        pull(site.at("core"), site.at("edge")).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        assert!(sound(site.at("edge")).ends_with(&all(5..10)), "{path:?}");
        assert!(exact(&Store::open(site.at("edge")).unwrap()).unwrap().ends_with(&all(5..10)), "{path:?}");
        grow(&mut site.edge(0), 1);
        assert_eq!(push(&site.edge(0), site.at("core"), Exact::Nothing).unwrap().commits, 1);
    }
}

#[test]
fn what_the_replica_lacks_stays_reported_and_nothing_else_is_lost() {
    let site = Site::new();
    let mut edge = site.edge(3);
    push(&edge, site.at("core"), Exact::All).unwrap();
    grow(&mut edge, 4);
    edge.compact(&()).unwrap();
    drop(edge);
    let (bundle, bytes) = files(&site.at("edge"))
        .into_iter()
        .find(|(path, _)| path.extension() == Some("commits".as_ref()))
        .unwrap();
    fs::write(&bundle, &bytes[..bytes.len() - 1]).unwrap();
    let error = pull(site.at("core"), site.at("edge")).unwrap_err();
    assert!(matches!(&error, Error::Replica { reason, .. } if reason.contains("no sound copy")), "{error}");
    assert_eq!(view(&site.edge(1)), [0, 1, 2, 3, 4, 6, 7]);
    let problems = site.edge(0).verify(&()).unwrap().problems;
    assert!(
        matches!(&problems[..], [problem] if problem.is_lost && problem.streams == ["edge/s"]),
        "{problems:?}"
    );
}

/// Changes this many of the last bits of the file whose name starts so.
fn harm(site: &Site, store: &str, start: &str, kind: &str, bits: u8) {
    let is_wanted = |(path, _): &(PathBuf, Vec<u8>)| {
        path.file_name().unwrap().to_str().unwrap().starts_with(start)
            && path.extension() == Some(kind.as_ref())
    };
    let (path, mut bytes) = files(&site.at(store)).into_iter().find(is_wanted).unwrap();
    *bytes.last_mut().unwrap() ^= (1 << bits) - 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn one_flipped_bit_needs_no_other_copy() {
    let site = Site::new();
    let mut edge = site.edge(4);
    harm(&site, "edge", "000000000003", "pack", 1);
    harm(&site, "edge", "000000000002", "commit", 1);
    assert_eq!(push(&edge, site.at("core"), Exact::Nothing).unwrap().lost, 0);
    assert_eq!(sound(site.at("core")), all(0..4));
    edge.forget(site.at("core").to_str().unwrap()).unwrap();
    edge.compact(&()).unwrap();
    assert_eq!(sound(site.at("edge")), all(0..4));
}

#[test]
fn a_pack_that_no_copy_has_holds_up_no_push_and_no_follower() {
    let site = Site::new();
    let edge = site.edge(8);
    harm(&site, "edge", "000000000006", "pack", 2);
    assert_eq!(push(&edge, site.at("core"), Exact::Nothing).unwrap().lost, 1);
    assert_eq!(view(&Store::open(site.at("core")).unwrap()), [0, 1, 2, 3, 4, 6, 7]);
    let mut follower = Follower::new(site.at("core"), "s");
    assert_eq!(follower.poll().unwrap().unwrap().0, 0..5);
    assert!(matches!(follower.poll(), Err(Error::PrunedOffset { offset: 5, next: 6, .. })));
    assert_eq!(items(&follower.poll().unwrap().unwrap().1, 0).unwrap(), [6, 7]);
}

#[test]
fn a_commit_that_no_copy_has_hides_no_later_one() {
    // The first has the stream's name and its heading, and the next two link to it.
    for (start, left) in [("000000000006", vec![0, 1, 2, 3, 4, 6, 7]), ("000000000001", all(3..8))] {
        let site = Site::new();
        let mut edge = site.edge(8);
        push(&edge, site.at("core"), Exact::All).unwrap();
        edge.prune(&pruning(Unreplicated::Nothing), &()).unwrap();
        harm(&site, "core", start, "commit", 2);
        assert_eq!(view(&Store::open(site.at("core")).unwrap()), left);

        let moved = Replica::open(site.at("core")).unwrap().check(&edge, &()).unwrap();
        assert!(moved.lost > 0, "{moved:?}");
        let core = Store::open(site.at("core")).unwrap();
        assert_eq!((core.problems().count(), core.stream("s").unwrap().items()), (0, 8));
        assert_eq!(view(&core), left);
        assert!(core.verify(&()).unwrap().problems.iter().all(|problem| problem.is_lost));
    }
}

#[test]
fn a_writer_restores_its_chain_by_itself_and_waits_while_that_cannot_be_done() {
    let site = Site::new();
    push(&site.edge(3), site.at("core"), Exact::Nothing).unwrap();
    fs::remove_file(site.at("edge/edge/000000000003.commit")).unwrap();
    fs::remove_file(site.at("edge/edge/.head-3")).unwrap();
    fs::rename(site.at("core"), site.at("away")).unwrap();
    let mut edge = site.edge(0);
    edge.repair(&()).unwrap();
    assert!(matches!(edge.begin(), Err(Error::Incomplete(_))));
    fs::rename(site.at("away"), site.at("core")).unwrap();
    grow(&mut edge, 1);
    assert_eq!(sound(site.at("edge")), all(0..4));
}

#[test]
fn verifying_beside_a_prune_finds_no_damage() {
    let site = Site::new();
    let mut edge = site.edge(120);
    std::thread::scope(|scope| {
        let pruning =
            scope.spawn(|| (1..40).for_each(|step| drop(prune_to(&mut edge, 3 * step - 1).unwrap())));
        while !pruning.is_finished() {
            let found = Store::open(site.at("edge")).and_then(|store| {
                items(&store.stream("s")?, 0)?;
                store.verify(&())
            });
            match found {
                Ok(found) => assert_eq!(found.problems, []),
                Err(error) => assert!(matches!(error, Error::PrunedCommit { .. }), "{error}"),
            }
        }
    });
}

#[test]
fn a_copy_that_has_the_index_and_lacks_an_old_pack_opens_before_that_pack() {
    let site = Site::new();
    drop(site.edge(300));
    let pack = files(&site.at("edge"))
        .into_keys()
        .filter(|path| path.extension() == Some("pack".as_ref()))
        .nth(7)
        .unwrap();
    fs::remove_file(&pack).unwrap();
    let mut store = Store::open_as(site.at("edge"), "edge").unwrap();
    assert_eq!(crate::log::view(&store), all(0..7));
    assert!(matches!(store.begin(), Err(Error::Incomplete(problem)) if problem.path == pack));
}

#[test]
fn a_repair_neither_gives_up_an_exact_layer_nor_brings_back_a_removed_stream() {
    let site = Site::new();
    let mut edge = site.edge(3);
    push(&edge, site.at("core"), Exact::Nothing).unwrap();
    edge.compact(&()).unwrap();
    drop(edge);
    let cut = |kind: &str| {
        let is_wanted = |(path, _): &(PathBuf, _)| path.extension() == Some(kind.as_ref());
        let (path, bytes) = files(&site.at("edge")).into_iter().find(is_wanted).unwrap();
        fs::write(&path, &bytes[..bytes.len() - 1]).map(|()| path).unwrap()
    };
    cut("exacts");
    assert!(pull(site.at("core"), site.at("edge")).is_err());
    let stream = site.edge(0).stream("s").unwrap();
    let here = stream.track(2).map(|segment| stream.chain().read(segment.unwrap().record).is_ok());
    assert_eq!(here.collect::<Vec<_>>(), [true, false, true]);

    site.edge(0).remove_everywhere("s").unwrap();
    cut("commits");
    assert_eq!(pull(site.at("core"), site.at("edge")).unwrap().repaired, 1);
    assert!(files(&site.at("edge")).values().all(|bytes| !bytes.windows(7).any(|it| it == b"heading")));
}
