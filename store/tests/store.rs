//! Committed means safe: what a store does with copies, damage and several writers.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use ripplestream_store::{Error, Input, RecordId, Result, Segment, Store};
use tempfile::{TempDir, tempdir};

fn write(store: &mut Store, name: &str, bytes: &[u8], needs: &[RecordId]) -> RecordId {
    let mut transaction = store.begin().unwrap();
    let stream = transaction.open_stream(name, "bytes").unwrap();
    let record = transaction.put(0, bytes, needs, &[]).unwrap();
    transaction.append(stream, Segment::whole(record, 1)).unwrap();
    transaction.commit().unwrap();
    record
}

fn read(root: &Path, name: &str) -> Result<Vec<u8>> {
    let stream = Store::open(root)?.stream(name)?;
    let records: Result<Vec<_>> =
        stream.track(0).map(|segment| stream.chain().read(segment.record)).collect();
    Ok(records?.concat())
}

/// A stream `s` that reads "one", "onetwo" and "onetwothree" after its three commits.
fn three_commits() -> TempDir {
    let root = tempdir().unwrap();
    let mut store = Store::open_as(root.path(), "edge").unwrap();
    for word in ["one", "two", "three"] {
        write(&mut store, "s", word.as_bytes(), &[]);
    }
    root
}

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(
            |path| {
                if path.is_dir() { files(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() }
            },
        )
        .collect()
}

#[test]
fn segments_and_inputs_come_back_as_written() {
    let root = tempdir().unwrap();
    let mut store = Store::open_as(root.path(), "edge").unwrap();
    let mut transaction = store.begin().unwrap();
    let big: Vec<u8> = (0..17_000_000u32).map(|i| (i % 251) as u8).collect();
    let records =
        [&b"small"[..], &big, b"", b"last"].map(|bytes| transaction.put(7, bytes, &[], b"note").unwrap());
    assert_eq!(transaction.chain().read(records[3]).unwrap(), b"last");
    let segments = [
        Segment { track: 0, record: records[1], offset: 5, items: 9, seconds: Some((i64::MIN, i64::MAX)) },
        Segment { track: 3, record: records[1], offset: 2, items: 1, seconds: None },
        Segment { track: 0, record: records[0], offset: 0, items: 2, seconds: Some((-1, 4)) },
    ];
    let input = Input { bytes: 3, digest: Some([9; 8]), items: 11 };
    let stream = transaction.open_stream("../a/b", "bytes").unwrap();
    segments.iter().for_each(|segment| transaction.append(stream, *segment).unwrap());
    transaction.add_input(stream, input).unwrap();
    let added = transaction.commit().unwrap().bytes_added;

    let stream = Store::open(root.path()).unwrap().stream("../a/b").unwrap();
    assert_eq!((stream.segments(), stream.inputs(), stream.items()), (&segments[..], &[input][..], 11));
    assert_eq!(stream.chain().read(records[1]).unwrap(), big);
    assert_eq!(stream.chain().read(records[2]).unwrap(), b"");
    assert_eq!(stream.chain().record(records[3]).unwrap().note, b"note");
    assert_eq!(files(root.path()).values().map(|bytes| bytes.len() as u64).sum::<u64>(), added);
}

#[test]
fn a_wide_commit_costs_little_for_each_stream() {
    let root = tempdir().unwrap();
    let mut store = Store::open_as(root.path(), "edge").unwrap();
    let added = [0, 1].map(|second| {
        let mut transaction = store.begin().unwrap();
        let record = transaction.put(0, &[], &[], &[]).unwrap();
        for offset in 0..5_000 {
            let stream = transaction.open_stream(&format!("sensor{offset}"), "bytes").unwrap();
            let segment = Segment { offset, seconds: Some((second, second)), ..Segment::whole(record, 1) };
            transaction.append(stream, segment).unwrap();
        }
        transaction.commit().unwrap().bytes_added
    });
    assert!(added[1] < 200, "{added:?}");
}

#[test]
fn a_dropped_transaction_leaves_the_store_as_it_was() {
    let root = three_commits();
    let before = files(root.path());
    let mut store = Store::open_as(root.path(), "edge").unwrap();
    let mut transaction = store.begin().unwrap();
    transaction.remove(transaction.stream("s").unwrap().id()).unwrap();
    transaction.put(0, b"never", &[], &[]).unwrap();
    drop(transaction);
    assert_eq!(files(root.path()), before);

    write(&mut store, "s", b"four", &[]);
    assert_eq!(read(root.path(), "s").unwrap(), b"onetwothreefour");
}

#[test]
fn any_partial_copy_opens_at_its_last_whole_commit() {
    let root = three_commits();
    let all = files(root.path());
    // In path order the files are commits 1 to 3, then their packs.
    for present in 0..64u32 {
        let copy = tempdir().unwrap();
        for (_, (path, bytes)) in all.iter().enumerate().filter(|(i, _)| present >> i & 1 == 1) {
            let path = copy.path().join(path.strip_prefix(root.path()).unwrap());
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        let whole = (present & present >> 3).trailing_ones() as usize;
        let expected = ["", "one", "onetwo", "onetwothree"][whole];
        assert_eq!(read(copy.path(), "s").unwrap_or_default(), expected.as_bytes());

        let has_later_commit = (present & 7) >> whole != 0;
        let mut store = Store::open_as(copy.path(), "edge").unwrap();
        assert_eq!(!store.verify(|_| {}).unwrap().problems.is_empty(), has_later_commit);
        assert_eq!(matches!(store.begin(), Err(Error::Incomplete(_))), has_later_commit);
    }
}

#[test]
fn every_cut_and_every_flipped_bit_is_reported_and_never_returned() {
    let root = three_commits();
    for (path, sound) in files(root.path()) {
        let cuts = (0..sound.len()).map(|length| sound[..length].to_vec());
        let flips = (0..sound.len() * 8).map(|bit| {
            let mut bytes = sound.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            bytes
        });
        for damaged in cuts.chain(flips) {
            fs::write(&path, damaged).unwrap();
            let problems = Store::open(root.path()).unwrap().verify(|_| {}).unwrap().problems;
            assert_eq!(problems[0].path, path);
            if path.extension().unwrap() == "pack" {
                assert_eq!(problems[0].streams, ["edge/s"]);
            }
            assert!([&b""[..], b"one", b"onetwo"].contains(&&read(root.path(), "s").unwrap_or_default()[..]));
        }
        fs::write(&path, sound).unwrap();
    }
}

#[test]
fn a_commit_from_another_chain_is_not_accepted() {
    let (ours, theirs) = (three_commits(), three_commits());
    let last = "edge/commits/000000000003.commit";
    fs::copy(theirs.path().join(last), ours.path().join(last)).unwrap();
    assert_eq!(read(ours.path(), "s").unwrap(), b"onetwo");
    assert!(Store::open(ours.path()).unwrap().problems().next().unwrap().fault.contains("another copy"));
}

#[test]
fn writers_own_their_chains() {
    let root = three_commits();
    let mut edge = Store::open_as(root.path(), "edge").unwrap();
    assert!(matches!(Store::open_as(root.path(), "edge"), Err(Error::Locked(_))));

    let mut other = Store::open_as(root.path(), "other").unwrap();
    assert!(matches!(other.remove("s"), Err(Error::OtherWriter { .. })));
    write(&mut other, "s", b"mine", &[]);
    assert!(matches!(read(root.path(), "s"), Err(Error::AmbiguousStream { .. })));
    assert_eq!(read(root.path(), "other/s").unwrap(), b"mine");

    edge.refresh().unwrap();
    assert_eq!(
        edge.streams().map(|stream| edge.short_name(&stream)).collect::<Vec<_>>(),
        ["edge/s", "other/s"]
    );
    drop(edge);
    assert!(Store::open_as(root.path(), "edge").is_ok());
    assert!(matches!(Store::open_as(root.path(), "../up"), Err(Error::WriterName(_))));
}

#[test]
fn removing_frees_only_the_packs_that_nothing_needs() {
    let root = tempdir().unwrap();
    let mut store = Store::open_as(root.path(), "edge").unwrap();
    let shared = write(&mut store, "old", b"shared", &[]);
    write(&mut store, "old", &[0; 1000], &[]);
    write(&mut store, "new", b"link", &[shared]);
    assert_eq!(store.remove("old").unwrap(), 1005);

    let reopened = Store::open(root.path()).unwrap();
    assert_eq!(reopened.stream("new").unwrap().chain().read(shared).unwrap(), b"shared");
    assert!(matches!(reopened.stream("old"), Err(Error::NoStream { .. })));
    assert_eq!(reopened.verify(|_| {}).unwrap().problems, []);
    assert_eq!(files(&root.path().join("edge/packs")).len(), 2);
}

#[test]
fn a_folder_of_other_things_is_left_alone() {
    let root = tempdir().unwrap();
    fs::write(root.path().join("readings.csv"), "1").unwrap();
    assert!(matches!(Store::open_as(root.path(), "edge"), Err(Error::NotAStore(_))));
    assert!(matches!(Store::open(root.path().join("absent")), Err(Error::NoStore(_))));
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
}
