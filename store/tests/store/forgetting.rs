//! Streams that the writer has ended leave its index for good, and stay in each copy that has their items.

use std::fs;
use std::ops::Range;

use ripplestream_store::{Chain, Exact, Segment, Store, Unreplicated};

use crate::log::{Site, copy, files, grow, items, prune_to, pruning, pull, push, sound};

/// One commit that gives each of some new streams its number as an item, and a pinned record.
fn visit(store: &mut Store, numbers: Range<u64>) {
    let mut transaction = store.begin().unwrap();
    for number in numbers {
        let id = transaction.open_stream(&format!("visitor/{number}"), "log").unwrap();
        let heading = transaction.put(1, number.to_string().as_bytes(), &[], &[]).unwrap();
        transaction.pin(id, 0, heading).unwrap();
        let record = transaction.put(0, number.to_string().as_bytes(), &[heading], &[]).unwrap();
        transaction.append(id, Segment::whole(record, 1)).unwrap();
    }
    transaction.commit().unwrap();
}

/// Has some visitors come, be pruned and be ended, with `send` before each prune. The stream `s` goes on.
fn come_and_go(edge: &mut Store, numbers: Range<u64>, send: impl Fn(&Store)) {
    let send_and_prune = |edge: &mut Store| {
        send(edge);
        edge.prune(&pruning(Unreplicated::All), &()).unwrap();
    };
    visit(edge, numbers.clone());
    send_and_prune(edge);
    grow(edge, 1);
    assert_eq!(edge.end_emptied_streams(0).unwrap(), numbers.count());
    grow(edge, 1);
    send_and_prune(edge);
}

/// The items of all other streams than `s`, in a store that must be sound. Each must be in the stream of its name.
#[track_caller]
fn visitors(site: &Site, store: &str) -> Vec<u64> {
    sound(site.at(store));
    let mut all = Vec::new();
    for stream in Store::open(site.at(store)).unwrap().streams().filter(|stream| stream.name() != "s") {
        let own = items(&stream, 0).unwrap();
        assert_eq!((stream.name(), stream.items()), (&*format!("visitor/{}", own[0]), 1));
        all.extend(own);
    }
    all.sort_unstable();
    all
}

fn pushing_to(site: &Site) -> impl Fn(&Store) {
    |edge| _ = push(edge, site.at("core"), Exact::Nothing).unwrap()
}

fn rsync_to(site: &Site) -> impl Fn(&Store) {
    |edge| copy(edge.path(), &site.at("core"))
}

#[test]
fn an_edge_takes_no_more_room_after_many_streams_have_come_and_gone() {
    let site = Site::new();
    let mut edge = site.edge(1);
    let bytes_after = |round: u64| {
        come_and_go(&mut edge, 500 * round..500 * (round + 1), pushing_to(&site));
        edge.bytes().unwrap()
    };
    let bytes = Vec::from_iter((0..10).map(bytes_after));
    // Only the fingerprints of the commits are added, where one round's names alone would take 1,000 bytes.
    assert!(bytes[9] < bytes[0] + 400 && bytes[9] < 1_000, "{bytes:?}");
    assert_eq!(visitors(&site, "edge"), [0; 0]);
    assert_eq!(visitors(&site, "core"), Vec::from_iter(0..5_000));

    visit(&mut edge, 7..8);
    assert_eq!(visitors(&site, "edge"), [7]);
    pushing_to(&site)(&edge);
    let core = Store::open(site.at("core")).unwrap();
    assert_eq!(
        ["visitor/7", "visitor/7~8"].map(|name| core.stream(name).unwrap().is_archived()),
        [false, true]
    );
}

#[test]
fn a_reader_that_stays_open_forgets_them_too() {
    let site = Site::new();
    let mut edge = site.edge(1);
    let mut reader = Store::open(edge.path()).unwrap();
    // The reader's last commit is never pruned, so it can always go on from there.
    let mut go_on = |edge: &mut Store| {
        grow(edge, 1);
        reader.refresh().unwrap();
        prune_to(edge, edge.chains().map(Chain::commits).sum::<u64>() - 1).unwrap();
        reader.refresh().unwrap();
        reader.chains().map(|it| it.items_at(it.commits()).unwrap().unwrap().len()).sum::<usize>()
    };
    for round in 0..3 {
        visit(&mut edge, 100 * round..100 * (round + 1));
        assert_eq!(go_on(&mut edge), 101);
        assert_eq!(edge.end_emptied_streams(0).unwrap(), 100);
        assert_eq!(go_on(&mut edge), 1);
    }
}

#[test]
fn a_copy_that_gets_the_edges_indexes_keeps_what_those_have_forgotten() {
    let site = Site::new();
    let mut edge = site.edge(1);
    (0..3).for_each(|round| come_and_go(&mut edge, 3 * round..3 * (round + 1), rsync_to(&site)));
    rsync_to(&site)(&edge);
    assert_eq!(visitors(&site, "core"), Vec::from_iter(0..9));
    pull(site.at("core"), site.at("far")).unwrap();
    assert_eq!(visitors(&site, "far"), Vec::from_iter(0..9));

    // Compaction deletes the older indexes, so it must first replace the newest.
    Store::open(site.at("core")).unwrap().compact(&()).unwrap();
    assert_eq!(visitors(&site, "core"), Vec::from_iter(0..9));
    rsync_to(&site)(&edge);
    prune_to(&mut Store::open(site.at("core")).unwrap(), 5).unwrap();
    assert_eq!(visitors(&site, "core"), Vec::from_iter(3..9));
}

#[test]
fn a_push_that_brings_an_index_hides_nothing() {
    let site = Site::new();
    let mut edge = site.edge(1);
    come_and_go(&mut edge, 0..3, pushing_to(&site));
    grow(&mut edge, 1_024);
    pushing_to(&site)(&edge);
    assert!(files(&site.at("core")).keys().any(|file| file.ends_with("000000001029.index")));
    assert_eq!(visitors(&site, "core"), [0, 1, 2]);
}

#[test]
fn a_copy_with_a_gap_keeps_the_streams_before_it_and_gets_those_in_it_when_that_is_filled() {
    let site = Site::new();
    let mut edge = site.edge(1);
    visit(&mut edge, 0..2);
    pushing_to(&site)(&edge);
    let to_full = |edge: &Store| _ = push(edge, site.at("full"), Exact::Nothing).unwrap();
    visit(&mut edge, 2..4);
    to_full(&edge);
    edge.prune(&pruning(Unreplicated::All), &()).unwrap();
    grow(&mut edge, 1);
    assert_eq!(edge.end_emptied_streams(0).unwrap(), 4);
    grow(&mut edge, 1);
    to_full(&edge);
    edge.prune(&pruning(Unreplicated::All), &()).unwrap();
    grow(&mut edge, 1);

    pushing_to(&site)(&edge);
    let mut core = Store::open(site.at("core")).unwrap();
    core.compact(&()).unwrap();
    assert_eq!(visitors(&site, "core"), [0, 1]);
    pull(site.at("full"), site.at("core")).unwrap();
    assert_eq!(visitors(&site, "core"), [0, 1, 2, 3]);
    core.refresh().unwrap();
    assert_eq!(core.streams().count(), 5);
}

#[test]
fn streams_whose_names_are_in_no_file_any_more_keep_their_items() {
    let site = Site::new();
    let mut edge = site.edge(1);
    (0..3).for_each(|_| visit(&mut edge, 0..1));
    pushing_to(&site)(&edge);
    prune_to(&mut Store::open(site.at("core")).unwrap(), 3).unwrap();
    edge.prune(&pruning(Unreplicated::All), &()).unwrap();
    grow(&mut edge, 1);
    assert_eq!(edge.end_emptied_streams(0).unwrap(), 1);
    pushing_to(&site)(&edge);
    edge.prune(&pruning(Unreplicated::All), &()).unwrap();

    let is_index = |file: &std::path::PathBuf| file.extension().is_some_and(|it| it == "index");
    files(&site.at("core")).into_keys().filter(is_index).for_each(|file| fs::remove_file(file).unwrap());
    rsync_to(&site)(&edge);
    let core = Store::open(site.at("core")).unwrap();
    assert_eq!(items(&core.stream("unknown~1").unwrap(), 0).unwrap(), [0]);
}

#[test]
fn a_stream_that_a_core_has_forgotten_can_still_be_removed_everywhere() {
    let site = Site::new();
    let mut edge = site.edge(1);
    visit(&mut edge, 0..2);
    edge.remove("visitor/0").unwrap();
    grow(&mut edge, 1);
    pushing_to(&site)(&edge);
    push(&edge, site.at("far"), Exact::Nothing).unwrap();
    edge.prune(&pruning(Unreplicated::All), &()).unwrap();
    prune_to(&mut Store::open(site.at("core")).unwrap(), 4).unwrap();

    edge.remove_everywhere("visitor/0").unwrap();
    visit(&mut edge, 2..3);
    pushing_to(&site)(&edge);
    push(&edge, site.at("far"), Exact::Nothing).unwrap();
    assert_eq!(visitors(&site, "far"), [1, 2]);
    sound(site.at("core"));
    let core = Store::open(site.at("core")).unwrap();
    assert_eq!(
        Vec::from_iter(core.streams().map(|it| it.name().to_owned())),
        ["s", "visitor/1", "visitor/2"]
    );
}
