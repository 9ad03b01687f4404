//! Compaction that codes small commits again.

mod faults;
mod histories;
mod readers;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampSecondArray};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::series::{self, Bounds, Options, Scan, Selection};
use ripplestream::{Engine, Mode, PruneOptions, Store, Unreplicated};
use ripplestream_timeseries::schema::with_time;

use crate::support::Desk;

const STREAMS: [&str; 3] = ["a", "b", "c"];

/// The readings of some minutes. Those of another `version` differ.
fn readings(stream: &str, minutes: Range<i64>, version: i64) -> RecordBatch {
    let seed = i64::from(stream.as_bytes()[0]);
    let level = |minute: i64| ((minute * minute * seed) % 977 + 5000 * version) as f64 / 10.0;
    let state = |minute: i64| (minute % 7 > 0).then(|| format!("{stream}-is-{}", minute / 20 % 3));
    let columns: [(_, ArrayRef); 3] = [
        ("time", Arc::new(TimestampSecondArray::from_iter_values(minutes.clone().map(|it| 60 * it)))),
        ("level", Arc::new(Float64Array::from_iter_values(minutes.clone().map(level)))),
        ("state", Arc::new(StringArray::from_iter(minutes.map(state)))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true))).unwrap()
}

/// Makes a commit for each minute, with a row of each stream.
pub fn commit_minutes(store: &mut Store, minutes: Range<i64>) {
    for minute in minutes {
        let mut transaction = store.begin().unwrap();
        for stream in STREAMS {
            let row = readings(stream, minute..minute + 1, 0);
            let schema = Arc::new(with_time(row.schema_ref()));
            assert!(series::append(&mut transaction, stream, &row.with_schema(schema).unwrap()).unwrap());
        }
        transaction.commit().unwrap();
    }
}

fn concat(rows: series::Rows) -> ripplestream::Result<RecordBatch> {
    let schema = rows.schema();
    Ok(arrow_select::concat::concat_batches(&schema, &rows.collect::<ripplestream::Result<Vec<_>>>()?)
        .unwrap())
}

fn read(store: &Store, stream: &str) -> RecordBatch {
    concat(series::read(store, stream, &Selection::default()).unwrap()).unwrap()
}

#[track_caller]
pub fn assert_minutes(store: &Store, minutes: Range<i64>) {
    for stream in STREAMS {
        assert_eq!(read(store, stream).columns(), readings(stream, minutes.clone(), 0).columns(), "{stream}");
    }
    assert_eq!(store.verify(&()).unwrap().problems, []);
}

/// The offsets that the partitions of some commits give.
fn scanned(store: &Store, stream: &str, commits: std::ops::RangeInclusive<u64>) -> Vec<i64> {
    let stream = [store.stream(stream).unwrap()];
    let partitions = Scan::default().partitions(&stream, commits, &()).unwrap();
    let batches = partitions.into_iter().flat_map(|partition| partition.read(&stream).unwrap());
    let offsets = |rows: RecordBatch| rows["offset"].as_primitive::<Int64Type>().values().to_vec();
    batches.flat_map(|rows| offsets(rows.unwrap())).collect()
}

impl Desk {
    fn edge(&self) -> Store {
        Store::open_as(self.path("edge"), "edge").unwrap()
    }

    fn open(&self, store: &str) -> Store {
        Store::open(self.path(store)).unwrap()
    }

    fn folds(&self, store: &str) -> Vec<String> {
        let names = self.files(store).into_keys().map(|path| path.to_string_lossy().into_owned());
        names.filter(|name| name.ends_with(".fold")).collect()
    }
}

#[test]
fn small_commits_become_about_as_small_as_one_and_nothing_is_sent_again() {
    let desk = Desk::new();
    commit_minutes(&mut desk.edge(), 0..1025);
    desk.run("push edge core");
    let before = desk.run("stats edge");
    for store in ["edge", "core"] {
        let compacted = desk.run(&format!("compact {store}"));
        assert!(
            20 * compacted["bytes"].as_u64().unwrap() < compacted["bytes_before"].as_u64().unwrap(),
            "{compacted}"
        );
        assert_eq!(desk.folds(store).len(), 1);
        assert_minutes(&desk.open(store), 0..1025);
        assert_eq!(desk.run("push edge core")["bytes"], 0);
    }
    let figures =
        |stats: &serde_json::Value| ["items", "bytes_in"].map(|key| stats["streams"][0][key].clone());
    assert_eq!(figures(&desk.run("stats edge")), figures(&before));

    commit_minutes(&mut desk.edge(), 1025..1026);
    assert_eq!(desk.run("push edge core")["files"], 2);
    desk.run("pull core far");
    assert!(desk.size("far") <= desk.size("core"));
    assert_minutes(&desk.open("far"), 0..1026);
    let totals = desk
        .command(env!("CARGO_BIN_EXE_ripplestream"), "sql far")
        .arg("SELECT count(*) FROM series")
        .output();
    assert!(String::from_utf8_lossy(&totals.unwrap().stdout).contains("3078"));
}

#[test]
fn commits_too_wide_to_hold_at_once_are_folded_some_streams_at_a_time() {
    let desk = Desk::new();
    // Sixteen commits of so many streams have more than 2^17 segments.
    let keys = 0..8_300;
    for minute in 0..17 {
        let row = |key: u64| format!("{key},2026-01-01T00:{minute:02}:00Z,{}\n", key + minute * minute);
        desk.save("fleet.csv", format!("key,time,level\n{}", keys.clone().map(row).collect::<String>()));
        desk.run("ingest edge fleet.csv --key key");
    }
    desk.run("compact edge");
    assert_eq!(desk.folds("edge").len(), 1);
    let edge = desk.open("edge");
    for key in keys.step_by(193).chain([8_191, 8_192, 8_299]) {
        let rows = read(&edge, &format!("fleet/{key}"));
        let levels = rows["level"].as_primitive::<Int64Type>().values().iter().map(|level| *level as u64);
        assert!(levels.eq((0..17).map(|minute| key + minute * minute)), "{key}");
    }
    assert_eq!(edge.verify(&()).unwrap().problems, []);
}

#[test]
fn values_under_a_bound_stay_as_they_were_read_and_keep_their_figures() {
    for bound in ["level=0.5", "level=2%"] {
        let desk = Desk::new();
        let mut options = Options::default();
        (options.error, options.summary) = (Bounds::default().with_text(bound).unwrap(), "1h".parse().ok());
        for minute in (0..330).step_by(10) {
            let rows = readings("a", minute..minute + 10, 0);
            series::write(&mut desk.edge(), "a", &rows.schema(), [Ok(rows)], Mode::Append, &options, &())
                .unwrap();
        }
        let held = || {
            let (store, stats) = (desk.open("edge"), desk.run("stats edge"));
            let summary = series::read_summary(&store, "a", &Selection::default()).unwrap();
            let moved = format!("{:.3}", stats["streams"][0]["totals"]["level"]["moved"].as_f64().unwrap());
            (
                read(&store, "a"),
                summary,
                series::stretches(&store, "a").unwrap(),
                stats["worst_error"].clone(),
                moved,
            )
        };
        let before = held();
        assert_ne!(before.0.columns(), readings("a", 0..330, 0).columns());
        desk.run("compact edge");
        assert_eq!((held(), desk.folds("edge").len()), (before, 1));
        desk.refuses("export edge --stream a --exact -o out.csv", 1, &["without --keep-exact"]);
    }
}

#[test]
fn a_prune_cuts_a_fold_where_it_is_asked_to() {
    let desk = Desk::new();
    commit_minutes(&mut desk.edge(), 0..99);
    std::thread::sleep(Duration::from_millis(2100));
    let pause = std::time::Instant::now();
    commit_minutes(&mut desk.edge(), 99..513);
    desk.run("compact edge");
    let before = desk.size("edge");

    let mut options = PruneOptions::default();
    options.older_than = Some(pause.elapsed() + Duration::from_secs(1));
    options.discard = Unreplicated::All;
    options.recoder = Some(Arc::new(Engine::default()));
    assert_eq!(desk.open("edge").prune(&options, &()).unwrap().commits, 99);
    assert_minutes(&desk.open("edge"), 99..513);
    // No file has anything of a pruned commit.
    let firsts =
        desk.folds("edge").into_iter().map(|name| name.split('-').nth(1).unwrap().parse::<u64>().unwrap());
    assert_eq!(Vec::from_iter(firsts), [100, 101, 105, 113, 129, 257]);
    assert_eq!(scanned(&desk.open("edge"), "a", 1..=u64::MAX), Vec::from_iter(99..513));
    desk.run("push edge core");
    assert_minutes(&desk.open("core"), 99..513);

    let pruned = desk.run(&format!("prune edge --max-size {}", before - 500));
    assert!(pruned["bytes"].as_u64().unwrap() <= before - 500, "{pruned}");
    let first = 99 + pruned["commits"].as_i64().unwrap();
    assert!((100..513).contains(&first), "{pruned}");
    assert_minutes(&desk.open("edge"), first..513);
}

#[test]
fn a_replica_keeps_a_stream_that_a_fold_from_the_edge_lacks() {
    let desk = Desk::new();
    commit_minutes(&mut desk.edge(), 0..40);
    desk.run("push edge core");
    commit_minutes(&mut desk.edge(), 40..70);
    desk.run("prune edge --forget core");
    desk.run("compact edge");
    desk.run("remove edge --stream b");
    let has_b = |store| desk.files(store).values().any(|bytes| bytes.windows(5).any(|it| it == b"b-is-"));
    assert!(!has_b("edge") && has_b("core"));

    desk.run("push edge core");
    for _ in 0..2 {
        let core = desk.open("core");
        assert_eq!(read(&core, "a").columns(), readings("a", 0..70, 0).columns());
        assert_eq!(read(&core, "b").columns(), readings("b", 0..40, 0).columns());
        desk.run("compact core");
    }
    desk.run("remove core --stream b");
    desk.run("compact core");
    assert!(!has_b("core"));
    assert_eq!(read(&desk.open("core"), "c").columns(), readings("c", 0..70, 0).columns());
    desk.run("verify core");
}

#[test]
fn a_copy_that_is_far_behind_is_known_by_a_checkpoint_and_a_clone_is_found_out() {
    let desk = Desk::new();
    commit_minutes(&mut desk.edge(), 0..300);
    desk.run("pull edge far");
    desk.run("pull edge clone");
    commit_minutes(&mut desk.edge(), 300..301);
    // An index knows only the last 4,096 commits.
    let mut edge = desk.edge();
    for number in 0..4200u32 {
        let mut transaction = edge.begin().unwrap();
        transaction.set_memo("count", &number.to_le_bytes());
        transaction.commit().unwrap();
    }
    drop(edge);
    commit_minutes(&mut Store::open_as(desk.path("clone"), "edge").unwrap(), 9000..9001);
    desk.run("compact edge");
    desk.run("pull edge far");
    assert_minutes(&desk.open("far"), 0..301);
    let before = desk.files("clone");
    assert_eq!(desk.try_run("pull edge clone").0, 1);
    assert_eq!(desk.files("clone"), before);
}

#[test]
fn appends_under_a_bound_compact_to_little_more_than_one_write_of_them() {
    for (bound, commits, length) in [("0.5", 513, 4), ("2%", 513, 4), ("0.5", 129, 60)] {
        let desk = Desk::new();
        let mut options = Options::default();
        options.error = Bounds::default().with_text(bound).unwrap();
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let walk = (0..commits * length).scan(3000, |level, _| {
            *level += random.random_range(-30..=30);
            Some(f64::from(*level) / 100.0)
        });
        let rows = RecordBatch::try_from_iter([(
            "level",
            Arc::new(Float64Array::from_iter_values(walk)) as ArrayRef,
        )])
        .unwrap();
        let write = |store: &mut Store, rows: RecordBatch| {
            series::write(store, "a", &rows.schema(), [Ok(rows)], Mode::Append, &options, &()).unwrap();
        };
        let mut edge = desk.edge();
        (0..commits).for_each(|commit| write(&mut edge, rows.slice(length * commit, length)));
        ripplestream::compact(&mut edge, &()).unwrap();
        write(&mut Store::open_as(desk.path("once"), "edge").unwrap(), rows);
        let [folded, once] = ["edge", "once"]
            .map(|it| desk.run(&format!("stats {it}"))["streams"][0]["bytes_stored"].as_f64());
        assert!(folded.unwrap() < 2.5 * once.unwrap(), "{bound} by {length}: {folded:?} against {once:?}");
    }
}
