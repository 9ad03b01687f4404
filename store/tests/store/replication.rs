//! Push and pull between directories.

use std::fs;

use ripplestream_store::{Error, Exact, PullOptions, Replica, Segment, Store, Unreplicated};

use crate::log::{
    Site, all, append, copy, exact, files, grow, prune_to, pruning, pull, push, pushing, sound, view,
};

#[test]
fn a_push_sends_only_what_is_missing_and_the_exact_layer_only_when_asked() {
    let site = Site::new();
    let mut edge = site.edge(3);
    assert_eq!(push(&edge, site.at("core"), Exact::Nothing).unwrap().commits, 3);
    assert!(matches!(exact(&Store::open(site.at("core")).unwrap()), Err(Error::NoExact(_))));
    assert_eq!(push(&edge, site.at("core"), Exact::Nothing).unwrap().files, 0);

    let before = files(&site.at("edge"));
    grow(&mut edge, 1);
    let new = files(&site.at("edge"))
        .into_iter()
        .filter(|(path, _)| !before.contains_key(path) && path.extension().unwrap() != "exact");
    let moved = push(&edge, site.at("core"), Exact::Nothing).unwrap();
    assert_eq!((moved.files, moved.bytes), (2, new.map(|(_, bytes)| bytes.len() as u64).sum()));

    assert_eq!(push(&edge, site.at("core"), Exact::All).unwrap().files, 4);
    assert!(files(&site.at("edge")).values().eq(files(&site.at("core")).values()));
}

#[test]
fn some_of_the_exact_layer_moves_with_what_it_needs() {
    let site = Site::new();
    let edge = site.edge(9);
    let wanted = edge.stream("s").unwrap().track(2).nth(5).unwrap().unwrap().record;
    push(&edge, site.at("core"), Exact::Records([("edge".into(), vec![wanted])].into())).unwrap();
    let stream = Store::open(site.at("core")).unwrap().stream("s").unwrap();
    let here = stream.track(2).map(|segment| stream.chain().holds(segment.unwrap().record).unwrap());
    assert_eq!(here.collect::<Vec<_>>(), [false, false, false, true, true, true, false, false, false]);
}

#[test]
fn a_long_backlog_travels_in_few_files_and_is_not_sent_again_after_compaction() {
    let site = Site::new();
    let mut edge = site.edge(1_100);
    let moved = push(&edge, site.at("core"), Exact::All).unwrap();
    assert!(moved.commits == 1_100 && moved.files < 10, "{moved:?}");
    assert!(pull(site.at("core"), site.at("far")).unwrap().files < 10);
    assert_eq!(
        (sound(site.at("far")), exact(&Store::open(site.at("far")).unwrap()).unwrap()),
        (all(0..1_100), all(0..1_100))
    );

    assert!(edge.compact(&()).unwrap().files < 10);
    assert_eq!(push(&edge, site.at("core"), Exact::All).unwrap().files, 0);
    assert_eq!(pull(site.at("edge"), site.at("far")).unwrap().files, 0);
}

#[test]
fn a_clone_is_refused_until_it_is_renamed() {
    let site = Site::new();
    let mut edge = site.edge(2);
    copy(&site.at("edge"), &site.at("clone"));
    grow(&mut edge, 40);
    push(&edge, site.at("core"), Exact::Nothing).unwrap();
    Store::open(site.at("core")).unwrap().compact(&()).unwrap();
    let before = files(&site.at("core"));
    for commits in [1, 60] {
        let mut clone = Store::open_as(site.at("clone"), "edge").unwrap();
        (0..commits).for_each(|_| append(&mut clone, 5).unwrap());
        let message = push(&clone, site.at("core"), Exact::Nothing).unwrap_err().to_string();
        assert!(
            message.contains("ripplestream rename STORE edge NEW") && message.contains("--take-over"),
            "{message}"
        );
    }
    assert!(matches!(pull(site.at("core"), site.at("clone")), Err(Error::Diverged { .. })));
    assert_eq!(files(&site.at("core")), before);

    let mut clone = Store::open(site.at("clone")).unwrap();
    clone.rename_writer("edge", "second").unwrap();
    push(&clone, site.at("core"), Exact::Nothing).unwrap();
    let core = Store::open(site.at("core")).unwrap();
    assert_eq!(["edge/s", "second/s"].map(|name| core.stream(name).unwrap().items()), [42, 63]);
}

#[test]
fn a_stranger_of_the_same_name_is_refused_even_where_the_two_have_no_commit_in_common() {
    let site = Site::new();
    push(&site.edge(2), site.at("core"), Exact::Nothing).unwrap();
    let mut stranger = Store::open_as(site.at("stranger"), "edge").unwrap();
    grow(&mut stranger, 9);
    prune_to(&mut stranger, 7).unwrap();
    assert!(matches!(push(&stranger, site.at("core"), Exact::Nothing), Err(Error::Diverged { .. })));
}

#[test]
fn a_new_gateway_takes_over_without_the_history() {
    let site = Site::new();
    push(&site.edge(300), site.at("core"), Exact::All).unwrap();
    let (mut gateway, mut options) =
        (Store::open_as(site.at("new"), "edge").unwrap(), PullOptions::default());
    (options.writers, options.take_over) = (vec!["edge".into()], true);
    assert!(Replica::open(site.at("core")).unwrap().pull(&mut gateway, &options, &()).unwrap().bytes < 2_000);
    grow(&mut gateway, 3);
    assert_eq!(sound(site.at("new")), all(300..303));
    push(&gateway, site.at("core"), Exact::All).unwrap();
    assert_eq!(sound(site.at("core")), all(0..303));
}

#[test]
fn one_diverged_chain_does_not_hold_up_the_others() {
    let site = Site::new();
    for (root, writer) in [("core", "a"), ("core", "b"), ("far", "a")] {
        grow(&mut Store::open_as(site.at(root), writer).unwrap(), 2);
    }
    assert!(
        matches!(pull(site.at("core"), site.at("far")), Err(Error::Diverged { writer, .. }) if writer == "a")
    );
    assert_eq!(Store::open(site.at("far")).unwrap().stream("b/s").unwrap().items(), 2);
}

#[test]
fn a_push_completes_a_half_finished_copy_before_it_counts_as_replicated() {
    let site = Site::new();
    let edge = site.edge(4);
    copy(&site.at("edge"), &site.at("core"));
    let paths: Vec<_> = files(&site.at("core"))
        .into_keys()
        .filter(|path| path.extension() != Some("exact".as_ref()))
        .collect();
    fs::remove_file(&paths[0]).unwrap();
    fs::write(&paths[4], "cut").unwrap();
    fs::write(&paths[7], "cut").unwrap();
    assert_eq!(push(&edge, site.at("core"), Exact::Nothing).unwrap().files, 3);
    assert_eq!(sound(site.at("core")), all(0..4));

    fs::remove_file(&paths[2]).unwrap();
    assert_eq!(push(&edge, site.at("core"), Exact::Nothing).unwrap().files, 1);
}

#[test]
fn a_replica_that_has_vanished_is_filled_again_only_if_nothing_would_be_lacking() {
    let site = Site::new();
    let mut edge = site.edge(2);
    for _ in 0..2 {
        assert_eq!(push(&edge, site.at("core"), Exact::All).unwrap().commits, 2);
        assert_eq!(exact(&Store::open(site.at("core")).unwrap()).unwrap(), [0, 1]);
        fs::remove_dir_all(site.at("core")).unwrap();
    }
    edge.prune(&pruning(Unreplicated::All), &()).unwrap();
    grow(&mut edge, 1);
    assert!(push(&edge, site.at("core"), Exact::All).unwrap_err().to_string().contains("mount it again"));
    assert!(!site.at("core").exists());
    edge.forget(site.at("core").to_str().unwrap()).unwrap();
    push(&edge, site.at("core"), Exact::All).unwrap();
    assert_eq!(sound(site.at("core")), [2]);
}

#[test]
fn a_stream_that_was_removed_before_the_push_is_never_sent() {
    let site = Site::new();
    let mut edge = site.edge(1);
    let mut transaction = edge.begin().unwrap();
    let (stream, record) = (
        transaction.open_stream("secret", "log").unwrap(),
        transaction.put(0, &[7; 5_000], &[], &[]).unwrap(),
    );
    transaction.append(stream, Segment::whole(record, 1)).unwrap();
    transaction.commit().unwrap();
    grow(&mut edge, 2);
    edge.compact(&()).unwrap();
    edge.remove_everywhere("secret").unwrap();
    assert!(push(&edge, site.at("core"), Exact::All).unwrap().bytes < 2_000);
    assert_eq!(sound(site.at("core")), all(0..3));
}

#[test]
fn only_a_store_apart_from_this_one_is_a_replica() {
    let site = Site::new();
    let edge = site.edge(1);
    fs::create_dir(site.at("home")).unwrap();
    fs::write(site.at("home/notes.txt"), "mine").unwrap();
    assert!(matches!(push(&edge, site.at("home"), Exact::Nothing), Err(Error::NotAStore(_))));
    for place in [
        site.at("edge"),
        site.at("edge/copy"),
        site.at(""),
        "https://example.org/x".into(),
        "user@host:store".into(),
    ] {
        assert!(matches!(push(&edge, &place, Exact::Nothing), Err(Error::Usage(_))), "{place:?}");
    }
}

#[test]
fn a_push_needs_a_constant_number_of_operations() {
    let operations = [10, 700].map(|commits| {
        let (edge, core) = (crate::disk::Simulated::new(), crate::disk::Simulated::new());
        let mut store = Store::open_on(edge.shared(), "/store", Some("edge")).unwrap();
        let mut push = |commits| {
            grow(&mut store, commits);
            Replica::open_on(core.shared(), "/core")
                .unwrap()
                .push(&store, &pushing(Exact::All), &())
                .unwrap();
            core.operations()
        };
        let before = push(commits);
        let after = push(1);
        assert_eq!(view(&Store::open_on(core.shared(), "/core", None).unwrap()), all(0..commits + 1));
        after - before
    });
    // The longer history is in a bundle, whose table may have to be read.
    assert!(operations[1] <= operations[0] + 2, "{operations:?}");
}
