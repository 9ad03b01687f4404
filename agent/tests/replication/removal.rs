//! Removing a stream: from which copies it goes, and that its bytes go with it.

use ripplestream::{Follower, StoreError};

use crate::support::{Desk, noise, table};

/// Text that does not compress, and so can be found in the files.
fn secret(part: u64) -> String {
    noise(part, 24)
        .iter()
        .map(|byte| char::from(b'!' + byte % 90))
        .filter(|it| !"\",;|".contains(*it))
        .collect()
}

/// One commit, in which `boiler` and `secret` share a block.
fn ingest_both(desk: &Desk, part: u64, flags: &str) {
    let rows = table(10 * part..10 * part + 10);
    desk.save("boiler.csv", &rows);
    desk.save("secret.csv", rows.replace(",on\n", &format!(",x{}\n", secret(part))));
    desk.run(&format!("ingest edge boiler.csv secret.csv {flags}"));
}

fn has_secret(desk: &Desk, store: &str, part: u64) -> bool {
    let text = secret(part);
    desk.files(store).values().any(|bytes| bytes.windows(text.len()).any(|window| window == text.as_bytes()))
}

fn names(desk: &Desk, store: &str) -> Vec<String> {
    let stats = desk.run(&format!("stats {store}"));
    stats["streams"]
        .as_array()
        .unwrap()
        .iter()
        .map(|stream| stream["name"].as_str().unwrap().into())
        .collect()
}

#[test]
fn the_core_keeps_what_it_has_and_gets_no_more() {
    let desk = Desk::new();
    (0..2).for_each(|part| ingest_both(&desk, part, ""));
    let archive = desk.csv("edge", "--stream secret");
    desk.run("push edge core");
    ingest_both(&desk, 2, "");
    assert!((0..3).all(|part| has_secret(&desk, "edge", part)));

    desk.run("remove edge --stream secret");
    desk.ingest("edge", 30..40, "");
    desk.run("push edge core");
    desk.run("push edge new");
    desk.run("compact core");
    assert!((0..3).all(|part| !has_secret(&desk, "edge", part) && !has_secret(&desk, "new", part)));
    assert!(!has_secret(&desk, "core", 2));
    assert_eq!(desk.csv("core", "--stream secret"), archive);
    assert_eq!([names(&desk, "edge"), names(&desk, "new")], [["boiler"]; 2]);
    assert_eq!(desk.run("prune edge --older-than 0s")["commits"], 5);
    desk.run("pull core far");
    assert_eq!(desk.csv("far", "--stream secret"), archive);
    for store in ["core", "new", "far"] {
        assert_eq!(desk.csv(store, ""), table(0..40));
        desk.run(&format!("verify {store}"));
    }

    let said = String::from_utf8(desk.ours("remove core --stream secret").output().unwrap().stdout).unwrap();
    assert!(said.starts_with("removed secret") && !said.contains("--everywhere"), "{said}");
    assert!(names(&desk, "core") == ["boiler"] && !has_secret(&desk, "core", 0));
    assert_eq!(desk.csv("core", ""), table(0..40));
}

#[test]
fn a_stream_that_is_written_again_leaves_the_cores_archive_and_its_consumers_whole() {
    let desk = Desk::new();
    desk.ingest("edge", 0..10, "");
    desk.run("push edge core");
    let follower = || Follower::new(desk.path("core"), "boiler").named("billing");
    let mut first = follower();
    first.poll().and_then(|_| first.save()).unwrap();
    desk.ingest("edge", 10..20, "");
    desk.run("push edge core");
    desk.run("prune edge --older-than 0s");
    desk.run("remove edge --stream boiler");
    desk.ingest("edge", 0..5, "");
    desk.run("push edge core");
    assert_eq!((desk.csv("core", ""), desk.csv("core", "--stream boiler~0")), (table(0..5), table(0..20)));

    let mut second = follower();
    assert_eq!(second.poll().unwrap().unwrap().0, 10..20);
    assert!(matches!(second.poll(), Err(StoreError::Replaced(_))));
    assert_eq!(follower().poll().unwrap().unwrap().0, 0..5);
}

#[test]
fn everywhere_reaches_the_core_even_after_a_local_removal() {
    for first in ["", "remove edge --stream secret"] {
        let desk = Desk::new();
        (0..3).for_each(|part| ingest_both(&desk, part, "--error celsius=0.5 --keep-exact"));
        let view = desk.csv("edge", "");
        desk.run("push edge core");
        (!first.is_empty()).then(|| desk.run(first));
        desk.run("remove edge --stream secret --everywhere");
        desk.run("push edge core");
        desk.run("compact core");
        assert!(names(&desk, "core") == ["boiler"] && (0..3).all(|part| !has_secret(&desk, "core", part)));
        assert_eq!(desk.csv("core", ""), view);

        assert_eq!(desk.run("prune edge --older-than 0s")["commits"], 0, "the originals have not been sent");
        desk.run("push edge core --exact");
        assert!(desk.run("prune edge --older-than 0s")["commits"].as_u64() > Some(3));
        assert_eq!(desk.csv("core", "--exact"), table(0..30));
        desk.run("verify core");
    }
}

#[test]
fn a_core_that_has_pruned_purges_the_blocks_that_it_keeps_for_links() {
    let desk = Desk::new();
    desk.save("boiler.csv", table(0..64));
    desk.save("secret.csv", table(0..1).replace(",on\n", &format!(",x{}\n", secret(0))));
    desk.run("ingest edge boiler.csv secret.csv");
    desk.run("push edge core");
    desk.run("prune core --older-than 0s --discard unreplicated");
    desk.ingest("edge", 0..64, "--again");
    desk.run("push edge core");
    assert!(has_secret(&desk, "core", 0));

    desk.run("remove edge --stream secret --everywhere");
    desk.run("push edge core");
    desk.run("compact core");
    assert!(!has_secret(&desk, "core", 0));
    desk.ingest("edge", 0..64, "--again");
    desk.run("push edge core");
    assert_eq!(desk.csv("core", ""), table(0..64) + &table(0..64)["time,celsius,state\n".len()..]);
    desk.run("verify core");
}

#[test]
fn a_core_with_the_edges_writer_name_does_not_fork_its_chain() {
    let desk = Desk::new();
    desk.ingest("edge", 0..10, "");
    desk.run("push edge core");
    desk.refuses("remove core --stream boiler", 1, &["only that writer"]);
    desk.ingest("edge", 10..20, "");
    desk.run("push edge core");
    assert_eq!(desk.csv("core", ""), table(0..20));
}

#[test]
fn rsync_takes_nothing_from_the_cores_archive() {
    let Some(_) = ripplestream_testing::program("rsync") else { return };
    let desk = Desk::new();
    let rsync = || assert!(desk.command("rsync", "-a --exclude .* edge/ core/").status().unwrap().success());
    (0..2).for_each(|part| ingest_both(&desk, part, ""));
    let archive = desk.csv("edge", "--stream secret");
    rsync();
    ingest_both(&desk, 2, "");
    desk.run("remove edge --stream secret");
    rsync();
    desk.run("compact core");
    assert_eq!((desk.csv("core", "--stream secret"), desk.csv("core", "")), (archive, table(0..30)));
    desk.run("verify core");
}
