//! A watched folder.

use std::fs::{self, File};
use std::io::Write;

use crate::support::Desk;

#[test]
fn tables_are_stored_as_they_appear_and_grow_and_never_by_half_a_line() {
    let desk = Desk::new();
    fs::create_dir_all(desk.path("in/hall")).unwrap();
    desk.configure("[[source]]\nfolder = \"in\"\nerror = { noise = 100 }");
    let agent = desk.agent(1);
    let mut log = File::create(desk.path("in/hall/pump.csv")).unwrap();
    log.write_all(b"time,value\n2026-01-01T00:00:00,0\n").unwrap();
    fs::write(desk.path("in/ragged.csv"), "a,b\n1,2\n3,4\n5,6,7,8\n").unwrap();
    fs::write(desk.path("in/upload.csv.part"), "a,b\n1,2\n").unwrap();
    desk.until_at_core("hall/pump", 1);
    log.write_all(b"2026-01-01T00:00:01,1\n2026-01-01T00:00:02,0").unwrap();
    desk.until_at_core("hall/pump", 2);
    drop(agent);

    log.write_all(b"2\n").unwrap();
    fs::write(desk.path("in/ragged.csv"), "a,b\n1,2\n3,4\n5,6\n").unwrap();
    let agent = desk.agent(1);
    desk.until_at_core("ragged", 3);
    desk.until_at_core("hall/pump", 3);
    agent.terminate();

    assert_eq!(desk.column("core", "hall/pump", "time").len(), 3);
    assert_eq!(desk.run("stats core")["streams"].as_array().unwrap().len(), 3);
    let reason = desk.rows("core", "rejected-messages")[0]["reason"].to_string();
    assert!(reason.contains("in/ragged.csv") && reason.contains("line 4"), "{reason}");
}

#[test]
fn folders_with_a_file_of_one_name_stay_apart_and_the_first_keeps_its_stream() {
    let desk = Desk::new();
    let write = |folder: &str, values: &str| {
        fs::create_dir_all(desk.path(folder)).unwrap();
        fs::write(desk.path(folder).join("data.csv"), format!("value\n{values}")).unwrap();
    };
    let run_until = |folders: &[&str], stream: &str, rows: u64| {
        desk.configure(
            &folders.iter().map(|it| format!("[[source]]\nfolder = {it:?}\n")).collect::<String>(),
        );
        desk.run_agent_until(stream, rows);
    };
    write("a", "1\n");
    run_until(&["a"], "data", 1);
    // As an agent of format 1 leaves it.
    fs::remove_file(desk.path("edge/.agent/gate/streams")).unwrap();
    write("b", "2\n");
    write("x/b", "3\n");
    run_until(&["b", "x/b", "a"], "x/b/data", 1);
    fs::rename(desk.path("a"), desk.path("moved")).unwrap();
    write("moved", "1\n4\n");
    run_until(&["b", "x/b", "moved"], "data", 2);
    let values = ["data", "b/data", "x/b/data"].map(|stream| desk.column("core", stream, "value"));
    assert_eq!(values, [vec![1, 4], vec![2], vec![3]]);
}

#[test]
fn a_rotated_log_goes_on_in_its_stream_and_a_conflict_is_kept() {
    let desk = Desk::new();
    fs::create_dir_all(desk.path("in")).unwrap();
    desk.configure("[[source]]\nfolder = \"in\"");
    let table = |seconds: &[u32]| {
        seconds
            .iter()
            .fold("time,value\n".to_owned(), |text, it| format!("{text}2026-01-01T00:00:0{},{it}\n", it % 10))
    };
    fs::write(desk.path("in/log.csv"), table(&[0, 1])).unwrap();
    desk.run_agent_until("log", 2);

    // It got one more row before it was rotated, and the new log repeats that.
    fs::write(desk.path("in/log.csv.1"), table(&[0, 1, 2])).unwrap();
    fs::write(desk.path("in/log.csv"), table(&[2, 3])).unwrap();
    desk.run_agent_until("log", 4);

    fs::write(desk.path("in/old.csv.zst"), zstd::encode_all(table(&[0, 1, 2, 4]).as_bytes(), 0).unwrap())
        .unwrap();
    fs::rename(desk.path("in/log.csv"), desk.path("in/log.csv.1")).unwrap();
    fs::write(desk.path("in/log.csv"), table(&[13, 5])).unwrap();
    desk.run_agent_until("log", 7);

    assert_eq!(desk.column("core", "log", "value"), [0, 1, 2, 3, 13, 5, 4]);
    assert_eq!(desk.run("stats core")["streams"].as_array().unwrap().len(), 1);
}
