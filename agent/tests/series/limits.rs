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
fn a_forged_page_header_is_refused_before_it_gets_its_memory() {
    const TWO_BILLION: &[u8] = b"\x80\xD0\xAC\xF3\x0E";
    // In Thrift: a dictionary page, its unpacked and packed sizes, and its number of entries and their encoding.
    let forgeries: [(&[&[u8]], _); 4] = [
        (&[b"\x15\x04\x15", TWO_BILLION, b"\x15\x10\x4C\x15\x02\x15\0\0\0"], "a page of column \"s\""),
        (&[b"\x15\x04\x15\x10\x15\x10\x4C\x15", TWO_BILLION, b"\x15\0\0\0"], "a page of column \"s\""),
        // The unpacked size comes again, as a number and then under the type of a boolean.
        (&[b"\x15\x04\x15\x10\x15\x10\x05\x04", TWO_BILLION, b"\0"], "a page of column \"s\""),
        (&[b"\x15\x04\x15\x10\x15\x10\x01\x04", TWO_BILLION, b"\0"], "damaged"),
    ];
    let desk = Desk::new();
    for (header, complaint) in forgeries {
        let mut file = include_bytes!("parquet/150-mb.parquet").to_vec();
        let header = header.concat();
        file[4..][..header.len()].copy_from_slice(&header);
        std::fs::write(desk.path("forged.parquet"), file).unwrap();
        let (status, message) = capped(&desk, "$0 ingest store forged.parquet");
        assert!(status == Some(1) && message.contains(complaint), "{message}");
    }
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
