//! Inputs that would take memory or disk without end, under a cap on both.

use std::path::Path;

use crate::support::Desk;

/// Runs a line of shell, in which `$0` is the command. Returns its exit status and what it complained of.
fn capped(desk: &Desk, line: &str) -> (Option<i32>, String) {
    let mut shell = desk.command("sh", "-c");
    shell
        .arg(format!("ulimit -d 500000 && ulimit -f 200000 && {line}"))
        .arg(env!("CARGO_BIN_EXE_ripplestream"));
    let output = shell.env("RAYON_NUM_THREADS", "2").output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into())
}

/// Each file repeats one letter in one text column, and is named after what it unpacks to. PyArrow wrote them.
#[test]
fn a_parquet_file_that_unpacks_past_a_limit_is_refused_and_one_within_is_stored() {
    let desk = Desk::new();
    desk.link("parquet", &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/series/parquet"));
    for (name, limit) in
        [("10-gb", "256 MiB"), ("1-gb-of-prefixes", "256 MiB"), ("200-mb-in-one-row", "16 MiB")]
    {
        let (status, message) = capped(&desk, &format!("$0 ingest store parquet/{name}.parquet"));
        assert!(status == Some(1) && message.contains(limit), "{name}: {message}");
        assert!(!desk.path("store").exists());
    }
    assert_eq!(capped(&desk, "$0 ingest store parquet/150-mb.parquet"), (Some(0), String::new()));
    assert_eq!(desk.run("stats store")["items"], 1500);
}

#[test]
fn a_line_without_end_in_a_pipe_is_refused() {
    let desk = Desk::new();
    let endless = [
        (
            "(echo v; echo 1; tr '\\0' x < /dev/zero)",
            "standard input: line 3: it is longer than the limit of 1 MiB",
        ),
        ("cat /dev/zero", "NUL bytes"),
    ];
    for (source, words) in endless {
        let (status, message) = capped(&desk, &format!("{source} | $0 ingest store - --stream s"));
        assert!(status == Some(1) && message.contains(words), "{message}");
    }
    let padded = "(echo v; seq 500000; head -c 3000000 /dev/zero; echo 7) | $0 ingest store - --stream s";
    assert_eq!(capped(&desk, padded).0, Some(0));
    assert_eq!(desk.run("stats store")["items"], 500_001);
}
