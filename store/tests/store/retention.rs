//! Pruning and compaction.

use std::fs;
use std::time::Duration;

use ripplestream_store::{Error, Exact, PruneOptions, Store, Unreplicated};

use crate::log::{Site, all, append, copy, exact, files, grow, items, prune_to, pruning, push, sound, view};

#[test]
fn nothing_goes_that_has_not_been_replicated_unless_the_user_says_so() {
    let site = Site::new();
    let mut edge = site.edge(3);
    let prune = |edge: &mut Store, discard| {
        let pruned = edge.prune(&pruning(discard), &()).unwrap();
        (pruned.commits, pruned.held_back.concat())
    };
    assert!(
        matches!(prune(&mut edge, Unreplicated::Exact), (0, why) if why.contains("has not been pushed from here"))
    );
    push(&edge, site.at("core"), Exact::All).unwrap();
    grow(&mut edge, 2);
    push(&edge, site.at("core"), Exact::Nothing).unwrap();
    grow(&mut edge, 2);
    assert!(matches!(prune(&mut edge, Unreplicated::Nothing), (3, why) if why.contains("exact layer")));
    assert!(matches!(prune(&mut edge, Unreplicated::Exact), (2, why) if why.contains("only up to 5")));
    assert_eq!((sound(site.at("edge")), exact(&edge).unwrap()), (all(5..7), all(5..7)));
    assert_eq!(prune(&mut edge, Unreplicated::All), (2, String::new()));

    grow(&mut edge, 1);
    push(&edge, site.at("core"), Exact::All).unwrap();
    assert_eq!(sound(site.at("core")), [0, 1, 2, 3, 4, 7]);
}

#[test]
fn the_slowest_replica_counts_until_it_is_forgotten() {
    let site = Site::new();
    let mut edge = site.edge(2);
    push(&edge, site.at("slow"), Exact::Nothing).unwrap();
    grow(&mut edge, 4);
    push(&edge, site.at("core"), Exact::All).unwrap();
    assert_eq!(edge.prune(&pruning(Unreplicated::Nothing), &()).unwrap().commits, 2);
    push(&edge, site.at("slow"), Exact::Nothing).unwrap();
    assert_eq!(sound(site.at("slow")), all(0..6));

    grow(&mut edge, 1);
    push(&edge, site.at("core"), Exact::All).unwrap();
    assert!(edge.forget("elsewhere").unwrap_err().to_string().contains("/slow"));
    edge.forget(site.at("slow").to_str().unwrap()).unwrap();
    assert_eq!(edge.prune(&pruning(Unreplicated::Nothing), &()).unwrap().commits, 5);
}

#[test]
fn a_size_is_met_by_pruning_no_more_than_it_takes_and_an_age_spares_what_is_young() {
    let site = Site::new();
    let mut edge = site.edge(0);
    (0..30).for_each(|_| append(&mut edge, 5_000).unwrap());
    let mut options = pruning(Unreplicated::All);
    options.older_than = Some(Duration::from_secs(3_600));
    assert_eq!(edge.prune(&options, &()).unwrap().commits, 0);
    options.max_bytes = Some(100_000);
    let pruned = edge.prune(&options, &()).unwrap();
    assert_eq!(pruned.bytes, files(&site.at("edge")).values().map(|bytes| bytes.len() as u64).sum::<u64>());
    assert!((85_000..=100_000).contains(&pruned.bytes), "{pruned:?}");
    assert_eq!(sound(site.at("edge")), all(pruned.commits..30));
}

#[test]
fn the_exact_layer_can_go_alone() {
    let site = Site::new();
    let mut edge = site.edge(5);
    push(&edge, site.at("core"), Exact::All).unwrap();
    grow(&mut edge, 3);
    edge.compact(&()).unwrap();
    let mut options: PruneOptions = pruning(Unreplicated::Nothing);
    options.only_exact = true;
    assert!(edge.prune(&options, &()).unwrap().bytes_freed > 0);
    assert_eq!(sound(site.at("edge")), all(0..8));
    assert!(matches!(exact(&edge), Err(Error::NoExact(_))));
    assert_eq!(items(&edge.stream("s").unwrap().since(Some(5)).unwrap().1, 2).unwrap(), all(5..8));
}

#[test]
fn a_copy_by_rsync_keeps_what_the_edge_prunes_and_does_not_take_its_bookmarks() {
    let site = Site::new();
    let mut edge = site.edge(0);
    for _ in 0..4 {
        grow(&mut edge, 5);
        push(&edge, site.at("bucket"), Exact::All).unwrap();
        copy(&site.at("edge"), &site.at("core"));
        edge.compact(&()).unwrap();
        copy(&site.at("edge"), &site.at("core"));
        edge.prune(&pruning(Unreplicated::Nothing), &()).unwrap();
        copy(&site.at("edge"), &site.at("core"));
    }
    for entry in fs::read_dir(site.at("edge/edge")).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), site.at("core/edge").join(entry.file_name())).unwrap();
    }
    let mut core = Store::open(site.at("core")).unwrap();
    assert_eq!(core.prune(&pruning(Unreplicated::Nothing), &()).unwrap().commits, 0);
    let compacted = core.compact(&()).unwrap();
    assert!(compacted.files < compacted.files_before / 3, "{compacted:?}");
    assert_eq!((sound(site.at("core")), exact(&core).unwrap()), (all(0..20), all(0..20)));
}

#[test]
fn a_reader_that_opened_before_goes_on_through_compaction_and_pruning() {
    let site = Site::new();
    let mut edge = site.edge(300);
    let [first, second, third] = [(); 3].map(|()| Store::open(site.at("edge")).unwrap());
    edge.compact(&()).unwrap();
    assert_eq!(view(&first), all(0..300));
    prune_to(&mut edge, 200).unwrap();
    assert_eq!(items(&second.stream("s").unwrap().since(Some(200)).unwrap().1, 0).unwrap(), all(200..300));
    assert!(matches!(items(&third.stream("s").unwrap(), 0), Err(Error::PrunedCommit { commit: 1, .. })));
}

#[test]
fn files_stay_few_however_often_it_is_compacted() {
    let site = Site::new();
    let mut edge = site.edge(0);
    for _ in 0..150 {
        grow(&mut edge, 4);
        assert!(edge.compact(&()).unwrap().files <= 20);
    }
    assert_eq!(sound(site.at("edge")), all(0..600));
}

#[test]
fn upkeep_leaves_a_chain_that_another_process_is_writing() {
    let site = Site::new();
    let _writing = site.edge(3);
    let mut other = Store::open_as(site.at("edge"), "other").unwrap();
    grow(&mut other, 2);
    assert_eq!(other.prune(&pruning(Unreplicated::All), &()).unwrap().commits, 2);
    assert_eq!(items(&other.stream("edge/s").unwrap(), 0).unwrap(), all(0..3));
}

fn pushed_to_core(site: &Site) -> Store {
    let mut edge = site.edge(2);
    push(&edge, site.at("core"), Exact::All).unwrap();
    copy(&site.at("core"), &site.at("backup"));
    grow(&mut edge, 4);
    push(&edge, site.at("core"), Exact::All).unwrap();
    edge
}

#[test]
fn what_the_core_has_lost_is_sent_again_before_it_is_pruned() {
    let empty = |site: &Site| fs::remove_dir_all(site.at("core/edge")).unwrap();
    let restore = |site: &Site| {
        fs::remove_dir_all(site.at("core"))
            .and_then(|()| fs::rename(site.at("backup"), site.at("core")))
            .unwrap()
    };
    let scramble = |site: &Site| {
        for (path, bytes) in files(&site.at("core")).into_iter().step_by(4) {
            fs::write(path, bytes.iter().map(|byte| !byte).collect::<Vec<_>>()).unwrap();
        }
    };
    for mishap in [&empty as &dyn Fn(&Site), &restore, &scramble] {
        let site = Site::new();
        let mut edge = pushed_to_core(&site);
        mishap(&site);
        assert_eq!(edge.prune(&pruning(Unreplicated::Nothing), &()).unwrap().commits, 6);
        assert_eq!(sound(site.at("core")), all(0..6));
        assert_eq!(exact(&Store::open(site.at("core")).unwrap()).unwrap(), all(0..6));
    }
}

#[test]
fn nothing_goes_while_the_core_is_away_unless_it_is_trusted_and_never_once_it_is_deleted() {
    let site = Site::new();
    let mut edge = pushed_to_core(&site);
    let mut trusting = pruning(Unreplicated::Nothing);
    trusting.trusts_absent = true;
    fs::remove_dir_all(site.at("core")).unwrap();
    assert_eq!(edge.prune(&trusting, &()).unwrap().commits, 0);

    fs::write(site.at("core"), "a file in its place makes every access fail").unwrap();
    let pruned = edge.prune(&pruning(Unreplicated::Nothing), &()).unwrap();
    assert!(pruned.commits == 0 && pruned.held_back[0].contains("cannot be checked"), "{pruned:?}");
    assert_eq!(edge.prune(&trusting, &()).unwrap().commits, 6);
}

#[test]
fn a_replica_with_a_long_path_is_found_again() {
    let site = Site::new();
    let mut edge = site.edge(2);
    push(&edge, site.at(&"deep/".repeat(40)), Exact::All).unwrap();
    assert_eq!(edge.prune(&pruning(Unreplicated::Nothing), &()).unwrap().commits, 2);
}
