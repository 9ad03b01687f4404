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
