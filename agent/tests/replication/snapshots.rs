//! A folder as a stream.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use ripplestream::{Observer, Store, snapshot};
use ripplestream_testing::nats::Client;
use ripplestream_testing::program;
use ripplestream_testing::servers::{Server, ask_jetstream};

use crate::support::{Desk, noise, notices};

#[test]
fn a_second_nats_server_serves_a_replicated_jetstream_directory() {
    let Some(_) = program("nats-server") else { return };
    let desk = Desk::new();
    let edge = Server::nats(&desk.path(""), "").unwrap();
    ask_jetstream(edge.port, "STREAM.CREATE.traffic", r#"{"name": "traffic", "subjects": ["traffic.>"]}"#)
        .unwrap();
    let message =
        |number: u64| format!(r#"{{"number": {number}, "vehicleCount": {}}}"#, number * number % 31);
    let mut producer = Client::connect(edge.port, "acks").unwrap();
    let mut core = Server::nats(&desk.path(""), "").unwrap();
    let mut sent = Vec::new();
    for numbers in [0..20_000, 20_000..20_100] {
        numbers.clone().for_each(|number| {
            producer.publish(&format!("traffic.{}", number % 7), &message(number)).unwrap()
        });
        assert!(producer.request("traffic.0", "acks", "checkpoint").unwrap().contains("seq"));
        desk.run(&format!("snapshot edge nats-{} --stream broker --before sync", edge.port));
        sent.push(desk.run("push edge core")["bytes"].as_u64().unwrap());

        core.stop().unwrap();
        desk.run(&format!("restore core --stream broker -o nats-{} --force", core.port));
        core.resume().unwrap();
        let mut consumer = Client::connect(core.port, "delivered").unwrap();
        let settings =
            r#"{"stream_name": "traffic", "config": {"deliver_subject": "delivered", "ack_policy": "none"}}"#;
        ask_jetstream(core.port, "CONSUMER.CREATE.traffic", settings).unwrap();
        let served =
            std::iter::repeat_with(|| consumer.receive().unwrap()).filter(|payload| payload != "checkpoint");
        assert!(served.take(numbers.end as usize).eq((0..numbers.end).map(message)));
    }
    assert!(sent[1] < sent[0] / 8, "{sent:?}");
}

#[test]
fn any_snapshot_comes_back_whole_and_only_new_chunks_are_stored() {
    let desk = Desk::new();
    let log = noise(1, 2_000_000);
    desk.save("logs/a/1.log", &log);
    desk.save("logs/a b/-é", "");
    fs::create_dir(desk.path("logs/empty")).unwrap();
    symlink("a/1.log", desk.path("logs/latest")).unwrap();
    fs::set_permissions(desk.path("logs/a/1.log"), Permissions::from_mode(0o4640)).unwrap();
    desk.run("snapshot edge logs");
    let first = desk.files("logs");

    fs::rename(desk.path("logs/a/1.log"), desk.path("logs/a/2.log")).unwrap();
    desk.save("logs/copy", [b"a few bytes more", &log[..]].concat());
    assert!(desk.run("snapshot edge logs/")["bytes_stored"].as_u64() < Some(150_000));
    assert_eq!(desk.run("restore edge --stream logs -o out --number 0")["files"], 2);
    assert_eq!(desk.files("out"), first);
    desk.refuses("restore edge --stream logs -o out", 1, &["not empty", "--force"]);
    desk.refuses("restore edge --stream logs -o out --number 2", 1, &["no snapshot 2"]);

    desk.run("prune edge --max-size 2.2MB --discard unreplicated");
    desk.run("restore edge --stream logs -o out --force");
    assert_eq!(desk.files("out"), desk.files("logs"));
    let [written, read] = ["logs", "out"].map(|folder| desk.path(folder).join("a/2.log").metadata().unwrap());
    assert_eq!(
        (read.permissions().mode() & 0o7777, read.modified().unwrap()),
        (0o640, written.modified().unwrap())
    );
    assert!(
        desk.path("out/empty").is_dir()
            && fs::read_link(desk.path("out/latest")).unwrap().as_os_str() == "a/1.log"
    );
}

#[test]
fn hooks_run_around_the_snapshot_and_a_failed_one_stores_nothing() {
    let desk = Desk::new();
    desk.save("logs/1.log", "one");
    let take = |before: &str| {
        let hooks = ["--before", before, "--after", "echo resumed; echo resumed >> resumed"];
        desk.ours("snapshot edge logs --json").args(hooks).output().unwrap()
    };
    assert_eq!(take("exit 3").status.code(), Some(1));
    assert!(!desk.path("edge").exists());
    assert!(take("printf ' two' >> logs/1.log").stdout.starts_with(b"{"));
    assert_eq!(take("kill -KILL $PPID").status.code(), None);
    assert_eq!(fs::read(desk.path("resumed")).unwrap(), b"resumed\n".repeat(3));
    desk.run("restore edge --stream logs -o out");
    assert_eq!(fs::read(desk.path("out/1.log")).unwrap(), b"one two");
}

/// Changes the folder each time that a chunk has been read.
struct Meddler<F>(F, AtomicU64, std::sync::Mutex<String>);

impl<F: Fn(u64) + Sync> Observer for Meddler<F> {
    fn advance(&self, _: u64) {
        self.0(self.1.fetch_add(1, Ordering::Relaxed));
    }

    fn notice(&self, message: &str) {
        *self.2.lock().unwrap() += message;
    }
}

#[test]
fn a_file_that_changes_meanwhile_is_stored_as_it_once_was_or_reported() {
    let (desk, old) = (Desk::new(), noise(1, 600_000));
    let take = |strict, meddle: &(dyn Fn(u64) + Sync)| {
        desk.save("logs/1.log", &old);
        desk.save("logs/2.log", "second");
        let (mut options, meddler) =
            (snapshot::Options::default(), Meddler(meddle, AtomicU64::new(0), Default::default()));
        options.strict = strict;
        let mut store = Store::open_as(desk.path("edge"), "edge").unwrap();
        snapshot::take(&mut store, "logs", desk.path("logs"), &options, &meddler)
            .map_err(|error| error.to_string())?;
        desk.run("restore edge --stream logs -o out --force");
        assert!(meddler.2.lock().unwrap().contains("changed during the snapshot"));
        Ok::<_, String>(desk.files("out").into_values().collect::<Vec<_>>())
    };
    let open = |append| File::options().write(true).append(append).open(desk.path("logs/1.log")).unwrap();
    let grows = |_| open(true).write_all(b"more").unwrap();
    assert_eq!(take(false, &grows).unwrap()[0], old);
    assert!(take(true, &grows).unwrap_err().contains("\"1.log\""));
    let new = noise(2, 500_000);
    assert_eq!(
        take(false, &|chunk| if chunk == 1 {
            desk.save("logs/1.log", &new)
        })
        .unwrap()[0],
        new
    );
    assert_eq!(
        take(false, &|_| _ = fs::remove_file(desk.path("logs/2.log"))).unwrap(),
        std::slice::from_ref(&old)
    );
    assert!(
        take(false, &|chunk| open(false).write_all(&chunk.to_le_bytes()).unwrap())
            .unwrap_err()
            .contains("kept changing")
    );
}

#[test]
fn a_restore_follows_no_link_and_spares_the_store() {
    let desk = Desk::new();
    desk.save("logs/a/1.log", "new");
    desk.save("outside/1.log", "mine");
    symlink(desk.path("outside"), desk.path("logs/z")).unwrap();
    std::os::unix::net::UnixListener::bind(desk.path("logs/socket")).unwrap();
    assert!(notices(&desk.run("snapshot site/edge logs")).contains("socket"));
    fs::create_dir(desk.path("out")).unwrap();
    symlink(desk.path("outside"), desk.path("out/a")).unwrap();
    (0..2).for_each(|_| _ = desk.run("restore site/edge --stream logs -o out --force"));
    assert_eq!(desk.files("outside").into_values().collect::<Vec<_>>(), [b"mine"]);
    assert_eq!(desk.files("out"), desk.files("logs"));
    desk.refuses("restore site/edge --stream logs -o site --force", 2, &["the store is inside"]);
    desk.refuses("restore site/edge --stream logs -o site/edge/x", 2, &["inside the store"]);
    desk.refuses(
        "restore site/edge --stream logs -o absent/../site/edge/edge --force",
        2,
        &["inside the store"],
    );
    desk.refuses("snapshot logs/edge logs", 2, &["apart"]);
}

/// As a hostile edge could write one, by the format's description.
#[test]
fn a_snapshot_whose_paths_lead_outside_is_refused() {
    #[derive(serde::Serialize)]
    enum Content<'a> {
        Folder,
        File(Vec<u64>),
        Link(&'a [u8]),
    }
    let desk = Desk::new();
    let (outside, file) = (desk.path("outside"), || Content::File(Vec::new()));
    let absolute = outside.join("x").to_str().unwrap().to_owned();
    fs::create_dir(&outside).unwrap();
    let link = || Content::Link(outside.as_os_str().as_encoded_bytes());
    for (entries, is_sound) in [
        (vec![("a", Content::Folder), ("a/x", file())], true),
        (vec![("../../outside/x", file())], false),
        (vec![(&absolute, file())], false),
        (vec![("a", link()), ("a/x", file())], false),
        (vec![("a", link()), ("a", Content::Folder), ("a/x", file())], false),
        (vec![("..", Content::Folder), ("../x", file())], false),
    ] {
        let stamp = (0u64, 0o755u32, (0i64, 0i64), (0i64, 0i64), 0u64);
        let list: Vec<_> =
            entries.into_iter().map(|(path, content)| (path.as_bytes(), stamp, content)).collect();
        let mut store = Store::open_as(desk.path("edge"), "edge").unwrap();
        let mut transaction = store.begin().unwrap();
        let list = postcard::to_stdvec(&list).unwrap();
        let batch = transaction.put(1, &zstd::bulk::compress(&list, 1).unwrap(), &[], &[]).unwrap();
        let root = postcard::to_stdvec(&(0i64, vec![(batch, 0u64, list.len())])).unwrap();
        let root = transaction.put(0, &root, &[batch], &[]).unwrap();
        let stream = transaction.open_stream("logs", "files").unwrap();
        transaction.append(stream, ripplestream_store::Segment::whole(root, 1)).unwrap();
        transaction.commit().unwrap();
        let (status, json) = desk.try_run("restore edge --stream logs -o out --force");
        assert_eq!(
            (status == 0, json.to_string().contains("is not a place in the folder")),
            (is_sound, !is_sound),
            "{json}"
        );
        assert!(desk.files("outside").is_empty() && desk.path("out/a/x").is_file());
    }
}

#[test]
fn modes_are_restored_and_nothing_is_open_to_others_meanwhile() {
    /// Looks at what a restore has put in a folder so far.
    struct Watcher(PathBuf);
    impl Observer for Watcher {
        fn advance(&self, _: u64) {
            for entry in fs::read_dir(&self.0).unwrap() {
                assert_eq!(entry.unwrap().metadata().unwrap().permissions().mode() & 0o077, 0);
            }
        }
    }
    let desk = Desk::new();
    let mode = |name: &str| fs::metadata(desk.path(name)).unwrap().permissions().mode() & 0o7777;
    let set_mode =
        |name: &str, mode| fs::set_permissions(desk.path(name), Permissions::from_mode(mode)).unwrap();
    let modes = [("", 0o750), ("keys", 0o700), ("keys/key", 0o600), ("drop", 0o1777), ("drop/note", 0o644)];
    desk.save("logs/keys/key", "private");
    desk.save("logs/drop/note", "shared");
    modes.iter().for_each(|(name, mode)| set_mode(&format!("logs/{name}"), *mode));
    desk.run("snapshot edge logs");

    let store = Store::open(desk.path("edge")).unwrap();
    for (before, after) in [(None, 0o750), (Some(0o700), 0o700), (Some(0o777), 0o750)] {
        let folder = format!("out-{before:?}");
        if let Some(before) = before {
            fs::create_dir(desk.path(&folder)).unwrap();
            set_mode(&folder, before);
        }
        let watcher = Watcher(desk.path(&folder));
        snapshot::restore(&store, "logs", &watcher.0, &snapshot::RestoreOptions::default(), &watcher)
            .unwrap();
        assert_eq!(mode(&folder), after);
        modes[1..]
            .iter()
            .for_each(|(name, kept)| assert_eq!(mode(&format!("{folder}/{name}")), *kept, "{name}"));
    }
}
