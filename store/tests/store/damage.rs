//! Every kind of file is cut at each length, has each bit flipped, and is deleted.

use std::fs;

use ripplestream_store::{Error, Exact, Store};

use crate::log::{Site, all, exact, files, grow, items, prune_to, pull, push, sound};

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
            {
                assert!(problem.streams == ["edge/s"] || problem.streams == ["edge/*"], "{problem:?}");
            }
            for read in [store.stream("s").and_then(|stream| items(&stream, 0)), exact(&store)] {
                assert!(
                    read.as_ref().map_or(true, |items| expected.starts_with(items)),
                    "{path:?}: {read:?}"
                );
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
    assert_eq!(fs::read(&bundle).unwrap(), bytes[..bytes.len() - 1]);
}

#[test]
fn damage_is_never_pushed_or_compacted_away() {
    let site = Site::new();
    let mut edge = site.edge(4);
    let (pack, mut bytes) = files(&site.at("edge"))
        .into_iter()
        .filter(|(path, _)| path.extension() == Some("pack".as_ref()))
        .nth(2)
        .unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&pack, bytes).unwrap();
    for failure in [push(&edge, site.at("core"), Exact::Nothing).unwrap_err(), edge.compact(&()).unwrap_err()]
    {
        assert!(matches!(&failure, Error::Damaged(problem) if problem.path == pack), "{failure}");
    }
    assert_eq!(sound(site.at("core")), [0, 1]);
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
        let is_wanted = |(path, _): &(std::path::PathBuf, _)| path.extension() == Some(kind.as_ref());
        let (path, bytes) = files(&site.at("edge")).into_iter().find(is_wanted).unwrap();
        fs::write(&path, &bytes[..bytes.len() - 1]).map(|()| path).unwrap()
    };
    let bundle = cut("exacts");
    assert!(pull(site.at("core"), site.at("edge")).is_err() && bundle.exists());

    fs::remove_file(bundle).unwrap();
    site.edge(0).remove("s").unwrap();
    cut("commits");
    assert_eq!(pull(site.at("core"), site.at("edge")).unwrap().repaired, 1);
    assert!(files(&site.at("edge")).values().all(|bytes| !bytes.windows(7).any(|it| it == b"heading")));
}
