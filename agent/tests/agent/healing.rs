//! The agent finds damage at either end, and repairs it or goes on without it.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use ripplestream::Store;
use ripplestream::agent::Agent;

use crate::support::{Desk, readings, until};

fn commit_each(agent: &Agent, numbers: Range<u64>) {
    for payload in readings(numbers) {
        agent.submit([("a", payload)]).and_then(|()| agent.commit()).unwrap();
    }
}

fn last_file(desk: &Desk, store: &str, kind: &str) -> PathBuf {
    let files = fs::read_dir(desk.path(store).join("gate")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension() == Some(kind.as_ref())).max().unwrap()
}

fn scramble(path: PathBuf) {
    fs::write(&path, fs::read(&path).unwrap().iter().map(|byte| !byte).collect::<Vec<_>>()).unwrap();
}

fn is_sound(desk: &Desk, store: &str) -> bool {
    Store::open(desk.path(store))
        .and_then(|store| store.verify(&()))
        .is_ok_and(|found| found.problems.is_empty())
}

fn until_metric(agent: &Agent, line: &str) {
    until(line, || agent.metrics().lines().any(|it| it.strip_prefix("ripplestream_") == Some(line)));
}

#[test]
fn each_end_is_repaired_from_the_other_while_it_runs() {
    let desk = Desk::new();
    desk.configure("interval = \"100ms\"\n[[source]]\nembedded = true");
    let agent = desk.embed();
    commit_each(&agent, 0..5);
    desk.until_at_core("a", 5);
    scramble(last_file(&desk, "edge", "pack"));
    scramble(desk.path("core/gate/000000000002.commit"));
    commit_each(&agent, 5..8);
    until_metric(&agent, r#"repaired_files_total{place="edge"} 1"#);
    until("both were sound", || is_sound(&desk, "edge") && is_sound(&desk, "core"));

    fs::remove_dir_all(desk.path("core/gate")).unwrap();
    desk.until_at_core("a", 8);
    agent.stop().unwrap();
    desk.assert_readings("a", 8);
}

#[test]
fn what_the_core_never_had_costs_its_own_commit_and_shows_in_the_metrics() {
    for kind in ["pack", "commit"] {
        let desk = Desk::new();
        fs::write(desk.path("core"), "").unwrap();
        desk.configure("interval = \"100ms\"\n[[source]]\nembedded = true");
        let agent = desk.embed();
        commit_each(&agent, 0..5);
        let file = last_file(&desk, "edge", kind);
        // The last commit's file would be restored from its second copy.
        let number: u64 = file.file_name().unwrap().to_str().unwrap()[..12].parse().unwrap();
        scramble(file.with_file_name(format!(".head-{number}")));
        scramble(file);
        until_metric(&agent, r#"damaged_files{place="edge"} 1"#);
        commit_each(&agent, 5..8);
        fs::remove_file(desk.path("core")).unwrap();
        agent.stop().unwrap();
        assert_eq!(desk.column("core", "a", "value"), [0, 1, 2, 3, 5, 6, 7], "{kind}");
    }
}

#[test]
fn a_store_that_was_damaged_while_it_was_stopped_is_repaired_at_the_start() {
    let desk = Desk::new();
    desk.configure("[[source]]\nembedded = true");
    let agent = desk.embed();
    commit_each(&agent, 0..3);
    agent.stop().unwrap();
    scramble(last_file(&desk, "edge", "commit"));
    let agent = desk.embed();
    commit_each(&agent, 3..5);
    agent.stop().unwrap();
    desk.assert_readings("a", 5);
}

#[test]
fn keep_prunes_nothing_that_a_deleted_core_once_had() {
    let desk = Desk::new();
    desk.configure("[[source]]\nembedded = true");
    let agent = desk.embed();
    commit_each(&agent, 0..3);
    agent.stop().unwrap();
    fs::remove_dir_all(desk.path("core")).unwrap();
    desk.configure("keep = \"1s\"\ninterval = \"100ms\"\n[[source]]\nembedded = true");
    let agent = desk.agent(0);
    desk.until_logged("keeping data past its age");
    assert_eq!(desk.count("edge", "a"), 3);
    fs::create_dir(desk.path("core")).unwrap();
    desk.until_at_core("a", 3);
    agent.terminate();
}
