//! Downloads from a server on loopback.

#![allow(clippy::unwrap_used, reason = "this is all test code")]

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::ops::ControlFlow;

use ripplestream_fetch::{Download, Error, Progress};

/// The SHA-256 of "abc", from FIPS 180.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// The address of a server that gives one request this answer.
fn serve(answer: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/file", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.1 {answer}").unwrap();
    });
    url
}

#[test]
fn a_file_arrives_with_its_progress_and_is_known_by_its_digest() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("models/file");
    let download =
        Download { url: &serve("200 OK\r\nContent-Length: 3\r\n\r\nabc"), max_bytes: 3, sha256: Some(ABC) };
    assert!(!download.is_at(&path));
    let (mut expected, mut received) = (0, 0);
    let count = |news| {
        match news {
            Progress::Expected(bytes) => expected += bytes,
            Progress::Received(bytes) => received += bytes,
        }
        ControlFlow::Continue(())
    };
    download.save(&path, count).unwrap();
    assert_eq!((expected, received), (3, 3));
    assert!(download.is_at(&path) && !Download { sha256: None, ..download }.is_at(&path));
}

#[test]
fn a_failure_leaves_what_was_there() {
    let cases = [
        ("200 OK\r\nContent-Length: 3\r\n\r\nabd", "SHA-256"),
        ("200 OK\r\nContent-Length: 4\r\n\r\n", "limit of 3 bytes"),
        ("200 OK\r\nConnection: close\r\n\r\nabcd", "limit of 3 bytes"),
        ("200 OK\r\nContent-Length: 3\r\n\r\nab", "disconnected"),
        ("403 Forbidden\r\nContent-Length: 0\r\n\r\n", "403"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    fs::write(&path, "old").unwrap();
    for (answer, cause) in cases {
        let download = Download { url: &serve(answer), max_bytes: 3, sha256: Some(ABC) };
        let message = download.save(&path, |_| ControlFlow::Continue(())).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn it_can_be_cancelled_while_the_server_is_silent() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let download =
        Download { url: &format!("http://{}/", silent.local_addr().unwrap()), max_bytes: 3, sha256: None };
    let outcome = download.save(&folder.path().join("file"), |_| ControlFlow::Break(()));
    assert!(matches!(outcome, Err(Error::Cancelled)));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}
