//! Reading at the core while replication goes on.

use std::io::{BufRead, BufReader};

use ripplestream::video::Frames;
use ripplestream::{Follower, Store};
use ripplestream_testing::program;
use ripplestream_testing::replicas::Daemon;

use crate::support::{Desk, frame, table};

#[test]
fn consumers_follow_from_their_offsets_while_push_and_pull_keep_going() {
    let desk = Desk::new();
    let mut consumers =
        [0, 25].map(|offset| (offset, desk.start(&format!("follow core --stream boiler --offset {offset}"))));
    desk.ingest("edge", 0..10, "");
    let _transfers =
        [desk.start("push edge bucket --every 50ms"), desk.start("pull bucket core --every 50ms")];
    (1..6).for_each(|commit| _ = desk.ingest("edge", 10 * commit..10 * commit + 10, ""));
    for (offset, consumer) in &mut consumers {
        let lines = BufReader::new(consumer.0.stdout.take().unwrap()).lines().take(60 - *offset as usize);
        let row = |line: std::io::Result<String>| {
            let row: serde_json::Value = serde_json::from_str(&line.unwrap()).unwrap();
            format!(
                "{},{},{}\n",
                row["time"].as_str().unwrap(),
                row["celsius"],
                row["state"].as_str().unwrap()
            )
        };
        assert_eq!(format!("time,celsius,state\n{}", lines.map(row).collect::<String>()), table(*offset..60));
    }
}

#[test]
fn a_named_consumer_gets_each_row_once_across_restarts() {
    let desk = Desk::new();
    let follow = || {
        desk.ours("follow core --stream boiler --consumer job --once")
            .output()
            .unwrap()
            .stdout
            .lines()
            .count()
    };
    desk.ingest("core", 0..7, "");
    assert_eq!([follow(), follow()], [7, 0]);
    desk.ingest("core", 7..10, "");
    let pruned = desk.run("prune core --older-than 0s --discard unreplicated");
    assert!(
        pruned["commits"] == 1 && pruned["held_back"][0].as_str().unwrap().contains("consumer job"),
        "{pruned}"
    );
    assert_eq!(follow(), 3);
    desk.refuses(
        "follow core --stream boiler --offset 2 --once",
        1,
        &["pruned at offset 2", "from offset 7"],
    );
}

#[test]
fn frames_are_followed_from_the_middle_of_a_snippet() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("camera")).unwrap();
    let mut follower = Follower::new(desk.path("edge"), "camera").from(3);
    for (written, expected) in [(0..8, 3..8), (8..12, 8..12)] {
        written.for_each(|number| frame(number).save(desk.path(&format!("camera/{number}.png"))).unwrap());
        desk.run("ingest edge camera");
        let (offsets, new) = follower.poll().unwrap().unwrap();
        assert!(
            Frames::new(new, None, None).unwrap().map(|frame| frame.unwrap().number).eq(expected.clone())
        );
        assert_eq!(offsets, expected);
    }
}

#[test]
fn rsync_of_a_store_that_is_being_written_compacted_and_pruned_gives_whole_commits() {
    let Some(_) = program("rsync") else { return };
    let desk = Desk::new();
    let daemon = Daemon::rsync(&desk.path("core")).unwrap();
    let rsync = || {
        let arguments = format!("-a --exclude .* edge/ rsync://127.0.0.1:{}/core", daemon.port);
        // 24 says that a file went away meanwhile, as it does in a compaction.
        let output = desk.command("rsync", &arguments).output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 24)), "{output:?}");
    };
    desk.ingest("edge", 0..10, "");
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for commit in 1..60 {
                desk.ingest("edge", 10 * commit..10 * commit + 10, "");
                (commit % 7 == 0).then(|| desk.run("compact edge"));
            }
        });
        while !writer.is_finished() {
            rsync();
            let rows = Store::open(desk.path("core")).unwrap().stream("boiler").unwrap().items();
            assert!(rows.is_multiple_of(10));
            assert_eq!(desk.csv("core", ""), table(0..rows));
        }
    });
    rsync();
    // A push that finds nothing to send is how the edge learns that the copy is whole.
    assert_eq!(desk.run("push edge core")["files"], 0);
    assert_eq!(desk.run("prune edge --older-than 0s")["commits"], 60);
    desk.ingest("edge", 600..610, "");
    rsync();
    desk.run("verify core");
    assert_eq!([desk.csv("core", ""), desk.csv("edge", "")], [table(0..610), table(600..610)]);
}

#[test]
fn names_that_look_like_paths_stay_names_on_every_side() {
    let desk = Desk::new();
    for name in ["../x", "a/b", "/etc/x", "..", "edge/.staged-1"] {
        desk.ingest("site/edge", 0..3, &format!("--stream {name}"));
        desk.run("push site/edge site/core");
        assert_eq!(desk.csv("site/core", &format!("--stream {name}")), table(0..3));
    }
    assert!(
        desk.files("site")
            .keys()
            .all(|path| path.iter().count() == 3 && path.iter().nth(1) == Some("edge".as_ref()))
    );
}
