//! The agent keeps its store small by itself.

use std::fs;
use std::ops::Range;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::Store;
use ripplestream::agent::Agent;
use ripplestream_testing::program;
use ripplestream_testing::servers::free_port;
use serde_json::json;

use crate::support::{Desk, Hub, Process, START, metric, scrape, until};

const QUOTA: u64 = 100_000;

/// Readings that each take some 50 bytes to store.
fn heavy(numbers: Range<u64>) -> impl Iterator<Item = String> {
    numbers.map(|number| {
        let noise: [u128; 3] = ChaCha8Rng::seed_from_u64(number).random();
        json!({"time": START + number, "value": number, "noise": format!("{noise:x?}")}).to_string()
    })
}

/// The number and the size of the files in a store, without the agent's memory of what it has seen.
fn files(desk: &Desk, store: &str) -> (usize, u64) {
    let files = walkdir::WalkDir::new(desk.path(store))
        .into_iter()
        .flatten()
        .filter(|file| file.file_name() != "seen");
    let sizes: Vec<u64> =
        files.filter_map(|file| file.metadata().ok()).filter(|it| it.is_file()).map(|it| it.len()).collect();
    (sizes.len(), sizes.iter().sum())
}

/// Until then the last batch of messages may be both in the log and in a commit.
fn until_full(port: u16) {
    until("it was full, with nothing left to commit", || {
        let text = scrape(port);
        metric(&text, "full") == 1.0 && metric(&text, "commit_lag_seconds") == 0.0
    });
}

/// Gives an embedded agent some readings, and has it commit them.
fn commit_heavy(agent: &Agent, numbers: Range<u64>) {
    agent.submit(heavy(numbers).map(|payload| ("a", payload))).unwrap();
    agent.commit().unwrap();
}

#[test]
fn at_the_quota_it_stops_acknowledging_and_later_catches_up() {
    let (desk, port) = (Desk::new(), free_port());
    let Some(hub) = Hub::mqtt(&desk) else { return };
    fs::write(desk.path("core"), "").unwrap();
    desk.configure(&format!("quota = {QUOTA}\nmetrics = {port}\n{}", hub.source()));
    let agent = desk.agent(1);
    hub.publish("a", heavy(0..10_000));
    desk.until_logged("not acknowledging");
    until_full(port);
    assert!(desk.count("edge", "sensors/a") < 4000);
    assert!(files(&desk, "edge").1 < 2 * QUOTA);

    fs::remove_file(desk.path("core")).unwrap();
    desk.until_at_core("sensors/a", 10_000);
    agent.terminate();
    desk.assert_readings("sensors/a", 10_000);
    assert!(files(&desk, "edge").1 < 2 * QUOTA && files(&desk, "core").1 > 4 * QUOTA);
}

#[test]
fn a_stick_that_was_pushed_to_once_does_not_stop_it() {
    let desk = Desk::new();
    desk.submit(heavy(0..1).map(|payload| ("a", payload)));
    desk.run("push edge stick");
    fs::remove_dir_all(desk.path("stick")).unwrap();
    desk.configure(&format!("quota = {QUOTA}\n[[source]]\nembedded = true"));
    let agent = desk.embed();
    for start in (1..6000).step_by(100) {
        commit_heavy(&agent, start..start + 100);
        desk.until_at_core("a", start + 100);
    }
    agent.stop().unwrap();
    desk.assert_readings("a", 6001);
    assert!(files(&desk, "edge").1 < QUOTA);
}

#[test]
fn if_told_to_it_drops_the_oldest_instead() {
    let desk = Desk::new();
    fs::write(desk.path("core"), "").unwrap();
    desk.configure(&format!("quota = {QUOTA}\nwhen_full = \"drop\"\n[[source]]\nembedded = true"));
    let agent = desk.embed();
    for start in (0..6000).step_by(100) {
        commit_heavy(&agent, start..start + 100);
    }
    assert!(metric(&agent.metrics(), "disk_bytes") < QUOTA as f64);
    fs::remove_file(desk.path("core")).unwrap();
    agent.stop().unwrap();
    let values = desk.column("core", "a", "value");
    assert!(values.len() < 2000);
    assert_eq!(values, (6000 - values.len()..6000).collect::<Vec<_>>());
}

#[test]
fn it_compacts_both_copies_and_prunes_by_age_only_its_own() {
    let desk = Desk::new();
    desk.configure("[[source]]\nembedded = true");
    let agent = desk.embed();
    for number in 0..520 {
        agent.submit([("a", number.to_string())]).and_then(|()| agent.commit()).unwrap();
    }
    desk.until_at_core("a", 520);
    // A commit is two files. The copies take turns, so either may end with up to 256 commits that wait for the next.
    until("both were compacted", || ["edge", "core"].iter().all(|store| files(&desk, store).0 < 600));
    agent.stop().unwrap();

    desk.configure("keep = \"1s\"\n[[source]]\nembedded = true");
    let agent = desk.embed();
    until("the edge was pruned", || {
        ripplestream::Store::open(desk.path("edge")).unwrap().chains().all(|it| it.first_commit() > 520)
    });
    agent.submit([("a", "520")]).and_then(|()| agent.stop()).unwrap();
    desk.assert_readings("a", 521);
}

/// Starts the agent in a mount namespace of its own, with its store on a file system of this size.
fn on_small_disk(desk: &Desk, size: &str) -> Process {
    fs::create_dir(desk.path("edge")).unwrap();
    let mut command = desk.command("unshare", "--map-root-user --mount sh -c");
    let script = format!(r#"mount -t tmpfs -o size={size} small edge && exec "$0" agent agent.toml"#);
    command.args([&script, env!("CARGO_BIN_EXE_ripplestream")]);
    let agent = desk.spawn_command(command);
    desk.until_logged("connected");
    agent
}

#[test]
fn a_backlog_leaves_room_for_its_commits_and_a_full_disk_shows() {
    let (desk, port) = (Desk::new(), free_port());
    let Some((_, hub)) = program("unshare").zip(Hub::mqtt(&desk)) else { return };
    fs::write(desk.path("core"), "").unwrap();
    desk.configure(&format!("interval = \"2s\"\nmetrics = {port}\n{}", hub.source()));
    let _agent = on_small_disk(&desk, "1m");
    hub.publish("a", heavy(0..20_000));
    until_full(port);
    assert_eq!(metric(&scrape(port), "commit_failures_total"), 0.0);

    fs::remove_file(desk.path("core")).unwrap();
    desk.until_at_core("sensors/a", 20_000);
    desk.assert_readings("sensors/a", 20_000);
    until("it had room again", || metric(&scrape(port), "full") == 0.0);
}

#[test]
fn a_disk_that_fills_before_the_quota_is_pruned_too() {
    let desk = Desk::new();
    let Some((_, hub)) = program("unshare").zip(Hub::mqtt(&desk)) else { return };
    desk.configure(&format!("interval = \"100ms\"\n{}", hub.source()));
    let _agent = on_small_disk(&desk, "500k");
    for start in (0..12_000).step_by(500) {
        hub.publish("a", heavy(start..start + 500));
        desk.until_at_core("sensors/a", start + 500);
    }
    desk.assert_readings("sensors/a", 12_000);
    assert!(desk.log().contains("the disk is full before the quota"));
}

#[test]
fn past_forty_thousand_streams_the_emptied_ones_are_ended_and_nothing_of_them_stays_at_the_edge() {
    const BIRTH: [u8; 11] = [0x12, 9, 0x0A, 1, b't', 0x10, 1, 0x20, 3, 0x50, 5];
    let desk = Desk::new();
    fs::create_dir(desk.path("in")).unwrap();
    fs::write(desk.path("in/deleted.csv"), "value\n1\n").unwrap();
    fs::write(desk.path("in/present.csv"), "value\n2\n").unwrap();
    desk.configure("keep = \"1s\"\n[[source]]\nembedded = true\n[[source]]\nfolder = \"in\"");
    let agent = desk.embed();
    agent.submit([("spBv1.0/plant/NBIRTH/press", BIRTH)]).unwrap();
    ["deleted", "present", "spBv1.0/plant/press"].iter().for_each(|stream| desk.until_at_core(stream, 1));
    fs::remove_file(desk.path("in/deleted.csv")).unwrap();
    let edge = || Store::open(desk.path("edge")).unwrap();
    let has_birth = || edge().chains().any(|chain| chain.memos().contains_key("spBv1.0/plant/press"));
    until("the edge was pruned", || edge().chains().all(|chain| chain.first_commit() > chain.commits()));
    assert!(has_birth());

    agent.submit((0..40_000).map(|serial| (format!("parcels/{serial}"), "1"))).unwrap();
    agent.commit().unwrap();
    agent.stop().unwrap();
    assert!(["deleted", "present", "spBv1.0/plant/press"].iter().all(|name| edge().stream(name).is_err()));
    assert!(!has_birth());
    let claims =
        String::from_utf8_lossy(&fs::read(desk.path("edge/.agent/gate/streams")).unwrap()).into_owned();
    assert!(claims.contains("present") && !claims.contains("deleted"));
    assert_eq!(Store::open(desk.path("core")).unwrap().streams().count(), 40_003);
}
