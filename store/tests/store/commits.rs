//! Commits, writers and half-finished copies.

use std::fs;
use std::path::Path;

use ripplestream_store::{Error, Input, RecordId, Result, Segment, Store};
use tempfile::{TempDir, tempdir};

use crate::log::files;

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
        stream.track(0).map(|segment| stream.chain().read(segment?.record)).collect();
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
    assert_eq!(stream.segments().collect::<Result<Vec<_>>>().unwrap(), segments);
    assert_eq!((stream.inputs(), stream.items()), (&[input][..], 11));
    assert_eq!(stream.chain().read(records[1]).unwrap(), big);
    assert_eq!(stream.chain().read(records[2]).unwrap(), b"");
    assert_eq!(stream.chain().record(records[3]).unwrap().note, b"note");
    assert_eq!(files(root.path()).values().map(|bytes| bytes.len() as u64).sum::<u64>(), added);
}

#[test]
fn a_wide_commit_costs_little_for_each_stream() {
    let root = tempdir().unwrap();
    let mut store = Store::open_as(root.path(), "edge").unwrap();
    // The second says the streams' names again.
    let added = [0, 1, 2].map(|second| {
        let mut transaction = store.begin().unwrap();
        let record = transaction.put(0, &[], &[], &[]).unwrap();
        for offset in 0..5_000 {
            let stream = transaction.open_stream(&format!("sensor{offset}"), "bytes").unwrap();
            let segment = Segment { offset, seconds: Some((second, second)), ..Segment::whole(record, 1) };
            transaction.append(stream, segment).unwrap();
        }
        transaction.commit().unwrap().bytes_added
    });
    assert!(added[2] < 200, "{added:?}");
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
    // In path order each pack comes before its commit, and the start file last.
    for present in 0..128u32 {
        let copy = tempdir().unwrap();
        for (_, (path, bytes)) in all.iter().enumerate().filter(|(i, _)| present >> i & 1 == 1) {
            let path = copy.path().join(path.strip_prefix(root.path()).unwrap());
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        let whole = (present & 63).trailing_ones() as usize / 2;
        let expected = ["", "one", "onetwo", "onetwothree"][whole];
        assert_eq!(read(copy.path(), "s").unwrap_or_default(), expected.as_bytes());

        let has_later_commit = (present & 0b101010) >> (2 * whole) != 0;
        let mut store = Store::open_as(copy.path(), "edge").unwrap();
        assert_eq!(!store.verify(&()).unwrap().problems.is_empty(), has_later_commit);
        assert_eq!(matches!(store.begin(), Err(Error::Incomplete(_))), has_later_commit);
    }
}

#[test]
fn a_commit_from_another_chain_is_not_accepted() {
    let (ours, theirs) = (three_commits(), three_commits());
    let last = "edge/000000000003.commit";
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
    store.remove_everywhere("old").unwrap();

    let reopened = Store::open(root.path()).unwrap();
    assert_eq!(reopened.stream("new").unwrap().chain().read(shared).unwrap(), b"shared");
    assert!(matches!(reopened.stream("old"), Err(Error::NoStream { .. })));
    assert_eq!(reopened.verify(&()).unwrap().problems, []);
    assert_eq!(files(root.path()).keys().filter(|path| path.extension() == Some("pack".as_ref())).count(), 2);
}

#[test]
fn a_folder_of_other_things_is_left_alone() {
    let root = tempdir().unwrap();
    fs::write(root.path().join("readings.csv"), "1").unwrap();
    assert!(matches!(Store::open_as(root.path(), "edge"), Err(Error::NotAStore(_))));
    assert!(matches!(Store::open(root.path().join("absent")), Err(Error::NoStore(_))));
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let root = three_commits();
    let mut bytes = b"RPLC\x09anything".to_vec();
    bytes.extend(&blake3::hash(&bytes).as_bytes()[..16]);
    fs::write(root.path().join("edge/000000000004.commit"), bytes).unwrap();
    let message = Store::open(root.path()).unwrap_err().to_string();
    assert!(
        message.contains("000000000004.commit is in format 9") && message.contains("upgrade"),
        "{message}"
    );
}

#[test]
fn opening_and_a_time_range_read_few_commits_however_many_there_are() {
    let disk = crate::disk::Simulated::new();
    crate::log::grow(&mut Store::open_on(disk.shared(), "/store", Some("edge")).unwrap(), 2_050);
    let disk = disk.fork();
    let stream = Store::open_on(disk.shared(), "/store", None).unwrap().stream("s").unwrap();
    assert!(disk.operations() < 20, "{}", disk.operations());
    let near = crate::log::items(&stream.around(1_000..=1_001), 0).unwrap();
    assert!(near.contains(&1_000) && near.contains(&1_001) && near.len() <= 32, "{near:?}");
    assert!(disk.operations() < 200, "{}", disk.operations());
}

#[test]
fn memos_are_committed_with_the_data() {
    let root = three_commits();
    let mut store = Store::open_as(root.path(), "edge").unwrap();
    for (value, is_committed) in [(&b"7"[..], true), (b"8", false)] {
        let mut transaction = store.begin().unwrap();
        transaction.set_memo("offset", value);
        is_committed.then(|| transaction.commit().unwrap());
    }
    crate::log::prune_to(&mut store, 4).unwrap();
    assert_eq!(Store::open(root.path()).unwrap().chains().next().unwrap().memos()["offset"], b"7");
}

#[test]
fn a_new_store_is_private_and_one_in_a_folder_that_exists_is_as_open_as_that() {
    use std::os::unix::fs::PermissionsExt;
    let desk = tempdir().unwrap();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let (new, shared) = (desk.path().join("a/new"), desk.path().join("shared"));
    fs::create_dir(&shared)
        .and_then(|()| fs::set_permissions(&shared, fs::Permissions::from_mode(0o750)))
        .unwrap();
    for (root, folders, others) in [(&new, 0o700, 0o600), (&shared, 0o750, 0o640)] {
        write(&mut Store::open_as(root, "edge").unwrap(), "s", b"secret", &[]);
        assert_eq!([mode(root), mode(&root.join("edge"))], [folders; 2]);
        assert!(files(root).keys().all(|file| mode(file) == others));
    }
    crate::log::push(&Store::open(&shared).unwrap(), desk.path().join("core"), Default::default()).unwrap();
    assert_eq!(mode(&desk.path().join("core")), 0o700);
}
