//! Damage at either end, and a core that has lost what it was sent.

use std::fs;

use crate::support::{Desk, notices, table};

/// An edge and a core that both have this many commits of 100 rows.
fn pushed(commits: u64) -> Desk {
    let desk = Desk::new();
    for commit in 0..commits {
        desk.ingest("edge", 100 * commit..100 * commit + 100, "");
    }
    desk.run("push edge core");
    desk
}

/// Changes some bits in the middle of one of a commit's files.
fn harm(desk: &Desk, store: &str, commit: u64, kind: &str, bits: u8) {
    let is_wanted = |name: &str| name.starts_with(&format!("edge/{commit:012}")) && name.ends_with(kind);
    let (path, mut bytes) =
        desk.files(store).into_iter().find(|(path, _)| is_wanted(path.to_str().unwrap())).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= bits;
    fs::write(desk.path(store).join(path), bytes).unwrap();
}

#[test]
fn each_side_is_repaired_from_the_other() {
    let desk = pushed(6);
    for (store, commit, kind) in
        [("core", 3, ".commit"), ("core", 1, ".pack"), ("edge", 4, ".commit"), ("edge", 6, ".pack")]
    {
        harm(&desk, store, commit, kind, 0xFF);
    }
    assert_eq!(desk.run("push edge core --verify")["repaired"], 4);
    for store in ["edge", "core"] {
        desk.run(&format!("verify {store}"));
        assert_eq!(desk.csv(store, ""), table(0..600));
    }
}

#[test]
fn one_flipped_bit_at_the_core_costs_nothing_though_the_edge_has_pruned() {
    let desk = pushed(6);
    desk.run("prune edge --older-than 0s");
    harm(&desk, "core", 3, ".commit", 4);
    assert_eq!(desk.csv("core", ""), table(0..600));
    harm(&desk, "core", 2, ".pack", 4);
    assert_eq!(desk.try_run("verify core").1["problems"].as_array().unwrap().len(), 2);
    assert_eq!(desk.run("push edge core --verify")["repaired"], 2);
    desk.run("verify core");
    assert_eq!(desk.csv("core", ""), table(0..600));
}

#[test]
fn what_neither_side_has_is_reported_and_the_rest_goes_on() {
    for kind in [".commit", ".pack"] {
        let desk = pushed(20);
        desk.run("prune edge --older-than 0s");
        harm(&desk, "core", 3, kind, 0xFF);
        let (status, json) = desk.try_run("push edge core --verify");
        assert!(status == 1 && json["lost"].as_u64() > Some(0), "{json}");
        desk.ingest("edge", 2000..2100, "");
        desk.run("push edge core");

        let said = notices(&desk.run("export core --stream boiler -o left.csv"));
        assert!(said.contains("has lost data of commit 3"), "{said}");
        let (left, all) = (desk.csv("core", ""), table(0..2100));
        assert_eq!(left, all.replace(&table(200..300)["time,celsius,state\n".len()..], ""), "{kind}");
        assert_eq!(desk.run("stats core")["items"], left.lines().count() - 1);
        assert_eq!(desk.try_run("verify core").1["problems"][0]["is_lost"], true);
        ["compact core", "report core -o core.html", "pull core far --no-verify"]
            .iter()
            .for_each(|it| _ = desk.try_run(it));
        assert_eq!(desk.csv("far", ""), left);
    }
}

#[test]
fn a_store_with_no_other_copy_goes_on_after_a_repair() {
    let desk = Desk::new();
    (0..20).for_each(|commit| _ = desk.ingest("edge", 10 * commit..10 * commit + 10, ""));
    harm(&desk, "edge", 1, ".commit", 0xFF);
    let left = desk.csv("edge", "");
    assert_eq!(left, table(10..200), "the columns were in that commit");
    desk.save("boiler.csv", table(200..210));
    desk.refuses("ingest edge boiler.csv", 1, &["verify --repair"]);
    assert_eq!(desk.try_run("verify edge --repair").0, 1);
    desk.run("ingest edge boiler.csv");
    assert_eq!(desk.csv("edge", ""), left + &table(200..210)["time,celsius,state\n".len()..]);
}

#[test]
fn a_streams_columns_outlive_the_bundle_or_the_record_file_that_had_them() {
    for (upkeep, kind) in
        [("compact edge", "commits"), ("prune edge --older-than 0s --discard unreplicated", "record")]
    {
        let desk = Desk::new();
        (0..4).for_each(|commit| _ = desk.ingest("edge", 10 * commit..10 * commit + 10, ""));
        desk.run(upkeep);
        desk.ingest("edge", 40..50, "");
        let mut files = desk.files("edge");
        files.retain(|path, _| path.to_str().unwrap().contains(&format!(".{kind}")));
        assert_eq!(files.len(), 1, "{kind}");
        files.keys().for_each(|path| fs::remove_file(desk.path("edge").join(path)).unwrap());
        desk.try_run("verify edge --repair");
        assert_eq!(desk.csv("edge", ""), table(if kind == "commits" { 30..50 } else { 40..50 }));
    }
}

#[test]
fn a_repair_at_the_edge_takes_nothing_from_a_core_that_rsync_fills() {
    let Some(_) = ripplestream_testing::program("rsync") else { return };
    for lost in 1..=3 {
        let desk = Desk::new();
        let rsync =
            || assert!(desk.command("rsync", "-a --exclude .* edge/ core/").status().unwrap().success());
        (0..3).for_each(|commit| _ = desk.ingest("edge", 10 * commit..10 * commit + 10, ""));
        rsync();
        fs::remove_file(desk.path(&format!("edge/edge/{lost:012}.commit"))).unwrap();
        desk.try_run("verify edge --repair");
        desk.ingest("edge", 30..40, "");
        rsync();
        assert_eq!(desk.csv("core", ""), table(0..40), "{lost}");
        assert_eq!(desk.run("stats core")["items"], 40);
        desk.run("verify core");
        desk.run("pull core edge");
        assert_eq!(desk.csv("edge", ""), table(0..40), "{lost}");
        desk.run("prune core --older-than 0s --discard unreplicated");
        assert_eq!(
            ripplestream::Store::open(desk.path("core")).unwrap().stream("boiler").unwrap().items(),
            40
        );
    }
}

/// The rows that a consumer at the core has not had yet.
fn consume(desk: &Desk) -> usize {
    let output = desk.ours("follow core --stream boiler --consumer job --once").output().unwrap();
    String::from_utf8(output.stdout).unwrap().lines().count()
}

/// An edge and a core that have both lost a commit, which the consumer had read, and then got 100 more rows.
fn written_past(lost: u64) -> Desk {
    let desk = pushed(4);
    assert_eq!(consume(&desk), 400);
    ["edge", "core"].iter().for_each(|store| harm(&desk, store, lost, ".commit", 0xFF));
    desk.save("edge/edge/.head-4", "");
    assert_eq!(desk.try_run("verify edge --repair").0, 1);
    desk.ingest("edge", 400..500, "");
    desk.try_run("push edge core");
    desk
}

#[test]
fn a_lost_last_commit_stays_on_record_and_the_consumer_gets_the_next() {
    let desk = written_past(4);
    assert_eq!(consume(&desk), 100);
    for store in ["edge", "core"] {
        let (status, json) = desk.try_run(&format!("verify {store}"));
        assert!(status == 1 && json["problems"][0]["is_lost"] == true, "{json}");
    }
}

#[test]
fn a_consumer_that_was_past_a_lost_commit_reads_again_from_there() {
    let desk = written_past(2);
    desk.try_run("push edge core --verify");
    assert_eq!(consume(&desk), 300);
}

#[test]
fn the_number_of_a_lost_last_commit_is_not_used_again() {
    let desk = Desk::new();
    (0..3).for_each(|commit| _ = desk.ingest("edge", 100 * commit..100 * commit + 100, ""));
    let before = desk.files("edge");
    harm(&desk, "edge", 3, ".commit", 0xFF);
    desk.save("edge/edge/.head-3", "");
    assert_eq!(desk.try_run("verify edge --repair").0, 1);
    desk.ingest("edge", 300..400, "");
    // So rsync would overwrite nothing in a copy that is sound.
    assert!(desk.files("edge").iter().all(|(path, bytes)| before.get(path).is_none_or(|old| old == bytes)));
    assert_eq!(desk.csv("edge", ""), table(0..200) + &table(300..400)["time,celsius,state\n".len()..]);
}

#[test]
fn prune_restores_what_a_core_that_has_pruned_still_needs() {
    let desk = pushed(1);
    desk.run("prune core --older-than 0s --discard unreplicated");
    desk.ingest("edge", 100..200, "");
    desk.run("push edge core");
    let mut records = desk.files("core");
    records.retain(|path, _| path.to_str().unwrap().contains(".record"));
    assert!(!records.is_empty());
    records.keys().for_each(|path| fs::remove_file(desk.path("core").join(path)).unwrap());
    let pruned = desk.run("prune edge --older-than 0s");
    assert!(pruned["commits"] == 2 && notices(&pruned).contains("sent again"), "{pruned}");
    assert_eq!(desk.csv("core", ""), table(100..200));
}

#[test]
fn prune_keeps_all_while_the_core_is_gone_and_fills_one_that_was_emptied() {
    let desk = pushed(3);
    fs::remove_dir_all(desk.path("core")).unwrap();
    let pruned = desk.run("prune edge --older-than 0s");
    assert!(
        pruned["commits"] == 0 && pruned["held_back"][0].as_str().unwrap().contains("now empty"),
        "{pruned}"
    );
    fs::create_dir(desk.path("core")).unwrap();
    let pruned = desk.run("prune edge --older-than 0s");
    assert!(pruned["commits"] == 3 && notices(&pruned).contains("sent again"), "{pruned}");
    assert_eq!(desk.csv("core", ""), table(0..300));
}

/// The core is a file system of its own, in a mount namespace that ends with the first push.
#[test]
fn a_disk_that_is_not_mounted_is_not_filled() {
    let Some(_) = ripplestream_testing::program("unshare") else { return };
    let desk = Desk::new();
    desk.ingest("edge", 0..10, "");
    fs::create_dir(desk.path("core")).unwrap();
    let mut mounted = desk.command("unshare", "--map-root-user --mount sh -c");
    mounted.args([
        r#"mount -t tmpfs disk core && exec "$0" push edge core"#,
        env!("CARGO_BIN_EXE_ripplestream"),
    ]);
    assert!(mounted.output().unwrap().status.success());
    desk.refuses("push edge core", 1, &["mount it again"]);
    assert_eq!(desk.run("prune edge --older-than 0s")["commits"], 0);
    assert!(desk.files("core").is_empty());
}
