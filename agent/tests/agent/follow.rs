//! A named consumer's place moves only past what the next program has dealt with.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use crate::support::{Desk, Process, readings};

fn follow(desk: &Desk, flags: &str) -> Command {
    desk.command(env!("CARGO_BIN_EXE_ripplestream"), &format!("follow core --stream t --consumer c {flags}"))
}

fn rows_left(desk: &Desk) -> usize {
    follow(desk, "--once").output().unwrap().stdout.lines().count()
}

#[test]
fn rows_come_again_if_their_reader_dies() {
    let desk = Desk::new();
    desk.submit(readings(0..10).map(|payload| ("t", payload)));
    // Each of these readers takes all that it is offered into its buffer, and uses one row.
    let mut piped = follow(&desk, "").stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(piped.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(piped.wait().unwrap().success());

    let (ours, theirs) = UnixStream::pair().unwrap();
    let mut socketed = follow(&desk, "--once").stdout(OwnedFd::from(theirs)).spawn().unwrap();
    BufReader::new(ours).lines().next().unwrap().unwrap();
    socketed.wait().unwrap();
    assert_eq!([rows_left(&desk), rows_left(&desk)], [10, 0]);
}

#[test]
fn a_file_and_a_reader_that_outlives_the_command_get_no_repeats() {
    let desk = Desk::new();
    desk.submit(readings(0..3).map(|payload| ("t", payload)));
    assert!(
        follow(&desk, "--once").stdout(File::create(desk.path("rows")).unwrap()).status().unwrap().success()
    );
    desk.submit(readings(3..5).map(|payload| ("t", payload)));
    let mut follower = Process(follow(&desk, "").stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(follower.0.stdout.take().unwrap()).lines();
    assert!(lines.nth(1).unwrap().unwrap().contains(r#""value":4"#));
    ripplestream_testing::servers::terminate(&mut follower.0).unwrap();
    assert_eq!(rows_left(&desk), 0);
}
