//! The last commit, which no later one names, and the copy that it is written in.

use std::fs;

use ripplestream_store::{Error, Exact, Replica, Store};

use crate::log::{Site, all, copy, grow, pulling, push, sound, view};

#[test]
fn a_lost_last_commit_is_known_and_the_writer_goes_on_from_it() {
    for commits in [1, 3] {
        for is_deleted in [true, false] {
            let site = Site::new();
            drop(site.edge(commits));
            // The edge knows nothing of a core that rsync fills.
            copy(&site.at("edge"), &site.at("core"));
            let last = site.at(&format!("edge/edge/{commits:012}.commit"));
            if is_deleted { fs::remove_file(&last) } else { fs::write(&last, "scrambled") }.unwrap();
            let problems = Store::open(site.at("edge")).unwrap().verify(&()).unwrap().problems;
            assert_eq!(Vec::from_iter(problems.iter().map(|problem| &problem.path)), [&last]);

            let edge = site.edge(2);
            push(&edge, site.at("core"), Exact::All).unwrap();
            assert_eq!(sound(site.at("edge")), all(0..commits + 2));
            assert_eq!(sound(site.at("core")), all(0..commits + 2));
        }
    }
}

#[test]
fn a_loss_is_known_though_the_second_copy_is_lost_too() {
    let site = Site::new();
    drop(site.edge(3));
    fs::remove_file(site.at("edge/edge/000000000003.commit")).unwrap();
    fs::write(site.at("edge/edge/.head-3"), "").unwrap();
    let mut edge = site.edge(0);
    assert!(matches!(edge.begin(), Err(Error::Incomplete(_))));
    assert!(edge.repair(&()).unwrap().problems[0].is_lost);
    grow(&mut edge, 1);
    assert_eq!(edge.chains().next().unwrap().losses(), [3..=3]);
}

#[test]
fn a_head_that_a_crash_left_behind_is_no_damage_and_is_renewed() {
    let site = Site::new();
    drop(site.edge(3));
    fs::remove_file(site.at("edge/edge/.head-3")).unwrap();
    fs::write(site.at("edge/edge/.head-2"), "").unwrap();
    assert_eq!(sound(site.at("edge")), all(0..3));
    drop(site.edge(0));
    let [head, commit] =
        [".head-3", "000000000003.commit"].map(|name| fs::read(site.at("edge/edge").join(name)).unwrap());
    assert_eq!(head, commit);
}

#[test]
fn a_core_with_the_writers_name_removes_nothing_until_it_takes_over() {
    let site = Site::new();
    let mut edge = site.edge(2);
    push(&edge, site.at("core"), Exact::All).unwrap();
    let mut core = Store::open_as(site.at("core"), "edge").unwrap();
    assert!(matches!(core.remove("s"), Err(Error::OtherWriter { .. })));
    assert!(matches!(core.remove_everywhere("s"), Err(Error::OtherWriter { .. })));
    drop(core);
    grow(&mut edge, 1);
    push(&edge, site.at("core"), Exact::All).unwrap();

    let mut core = Store::open_as(site.at("core"), "edge").unwrap();
    assert_eq!(view(&core), all(0..3));
    let mut options = pulling(Exact::Nothing);
    options.take_over = true;
    Replica::open(site.at("edge")).unwrap().pull(&mut core, &options, &()).unwrap();
    core.remove("s").unwrap();
}
