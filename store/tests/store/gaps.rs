//! Copies that have missed commits, or pruned what the other side still needs.

use std::fs;

use ripplestream_store::{Error, Exact, Follower, PullOptions, PushOptions, Replica, Store, Unreplicated};

use crate::log::{
    Site, all, append, copy, exact, files, grow, prune_to, pruning, pull, push, pushing, sound,
};

fn prune(site: &Site, store: &str, commit: u64) {
    prune_to(&mut Store::open(site.at(store)).unwrap(), commit).unwrap();
}

#[test]
fn a_clone_is_refused_though_the_place_where_it_parted_has_been_pruned() {
    let site = Site::new();
    let mut edge = site.edge(1);
    push(&edge, site.at("core"), Exact::Nothing).unwrap();
    copy(&site.at("edge"), &site.at("clone"));
    grow(&mut edge, 4);
    push(&edge, site.at("core"), Exact::Nothing).unwrap();
    prune(&site, "core", 4);
    let mut clone = Store::open_as(site.at("clone"), "edge").unwrap();
    append(&mut clone, 3).unwrap();
    let is_refused = |clone: &mut Store| {
        let pulled = Replica::open(site.at("core")).unwrap().pull(clone, &PullOptions::default(), &());
        [pulled, push(clone, site.at("core"), Exact::Nothing)]
            .iter()
            .all(|it| matches!(it, Err(Error::Diverged { .. })))
    };
    assert!(is_refused(&mut clone));
    grow(&mut clone, 8);
    prune_to(&mut clone, 8).unwrap();
    assert!(is_refused(&mut clone));
}

#[test]
fn past_the_fingerprints_only_the_edge_that_pushed_last_is_believed() {
    let site = Site::new();
    let mut edge = site.edge(2);
    push(&edge, site.at("core"), Exact::Nothing).unwrap();
    copy(&site.at("core"), &site.at("far"));
    grow(&mut edge, 4_100);
    prune_to(&mut edge, 4_100).unwrap();
    push(&edge, site.at("core"), Exact::Nothing).unwrap();
    assert_eq!(sound(site.at("core")), [0, 1, 4_100, 4_101]);

    assert!(matches!(push(&edge, site.at("far"), Exact::Nothing), Err(Error::Unproven { .. })));
    assert!(matches!(pull(site.at("edge"), site.at("far")), Err(Error::Unproven { .. })));
    let mut options = PushOptions::default();
    options.trust = true;
    Replica::open(site.at("far")).unwrap().push(&edge, &options, &()).unwrap();
    assert_eq!(sound(site.at("far")), sound(site.at("core")));
}

/// The core has commits 1, 2 and 9, and the edge all of them.
fn with_a_gap(site: &Site) -> Store {
    let mut edge = site.edge(2);
    pull(site.at("edge"), site.at("core")).unwrap();
    grow(&mut edge, 7);
    pull(site.at("edge"), site.at("between")).unwrap();
    prune(site, "between", 8);
    pull(site.at("between"), site.at("core")).unwrap();
    assert_eq!(sound(site.at("core")), [0, 1, 8]);
    edge
}

#[test]
fn a_gap_is_filled_by_any_copy_that_has_some_of_it() {
    let site = Site::new();
    let edge = with_a_gap(&site);
    pull(site.at("edge"), site.at("backup")).unwrap();
    prune(&site, "backup", 5);
    pull(site.at("backup"), site.at("core")).unwrap();
    assert_eq!(sound(site.at("core")), [0, 1, 5, 6, 7, 8]);
    push(&edge, site.at("core"), Exact::All).unwrap();
    assert_eq!(
        (sound(site.at("core")), exact(&Store::open(site.at("core")).unwrap()).unwrap()),
        (all(0..9), all(0..9))
    );
}

#[test]
fn what_is_before_a_gap_can_be_followed_however_it_is_pruned() {
    let site = Site::new();
    let mut edge = with_a_gap(&site);
    grow(&mut edge, 4);
    prune_to(&mut edge, 11).unwrap();
    pull(site.at("edge"), site.at("core")).unwrap();
    prune(&site, "core", 1);
    Store::open(site.at("core")).unwrap().compact(&()).unwrap();
    let mut follower = Follower::new(site.at("core"), "s");
    let polls = [(); 6].map(|()| follower.poll().map(|new| new.map(|(offsets, _)| offsets)).ok());
    assert_eq!(polls, [Some(Some(1..2)), None, Some(Some(8..9)), None, Some(Some(11..13)), Some(None)]);
}

#[test]
fn rsync_after_a_prune_leaves_a_gap_and_goes_on() {
    let site = Site::new();
    let mut edge = site.edge(1);
    copy(&site.at("edge"), &site.at("core"));
    grow(&mut edge, 1);
    prune_to(&mut edge, 2).unwrap();
    grow(&mut edge, 1);
    copy(&site.at("edge"), &site.at("core"));
    assert_eq!(sound(site.at("core")), [0, 2]);

    // Only a prune deletes commits, even if a lost start file hides them.
    fs::remove_file(site.at("core/edge/start-000000000001")).unwrap();
    Store::open(site.at("core")).unwrap().compact(&()).unwrap();
    assert!(site.at("core/edge/000000000001.commit").exists());
}

#[test]
fn a_removal_reaches_a_core_that_has_pruned_what_the_stream_needed() {
    let site = Site::new();
    let mut edge = site.edge(2);
    push(&edge, site.at("core"), Exact::All).unwrap();
    prune(&site, "core", 2);
    assert!(Follower::new(site.at("edge"), "s").named("gone").poll().unwrap().is_some());
    grow(&mut edge, 1);
    edge.remove_everywhere("s").unwrap();
    grow(&mut edge, 1);
    assert_eq!(push(&edge, site.at("core"), Exact::All).unwrap().exact_files_absent, 0);
    assert_eq!(sound(site.at("core")), [0]);
    assert_eq!(
        edge.prune(&pruning(Unreplicated::Nothing), &()).unwrap().commits,
        5,
        "the consumer holds nothing"
    );
}

#[test]
fn an_exact_layer_that_the_core_cannot_take_does_not_count_as_replicated() {
    let site = Site::new();
    let mut edge = site.edge(3);
    push(&edge, site.at("core"), Exact::Nothing).unwrap();
    prune(&site, "core", 2);
    push(&edge, site.at("core"), Exact::All).unwrap();
    assert_eq!(edge.prune(&pruning(Unreplicated::Nothing), &()).unwrap().commits, 0);
}

#[test]
fn what_a_replica_has_lost_is_sent_again() {
    let site = Site::new();
    let edge = site.edge(4);
    push(&edge, site.at("core"), Exact::All).unwrap();
    let before = files(&site.at("core"));
    fs::remove_file(before.keys().nth(4).filter(|path| path.extension().unwrap() == "exact").unwrap())
        .unwrap();
    assert_eq!(push(&edge, site.at("core"), Exact::All).unwrap().files, 1);

    for (path, bytes) in before.iter().take(6) {
        fs::write(path, bytes.iter().rev().copied().collect::<Vec<_>>()).unwrap();
    }
    let mut options = pushing(Exact::All);
    options.verify = true;
    assert_eq!(Replica::open(site.at("core")).unwrap().push(&edge, &options, &()).unwrap().files, 6);
    assert_eq!(files(&site.at("core")), before);
}
