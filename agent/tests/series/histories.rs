//! Random histories of merges, deletions, purges and pushes, against a plain model of the rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, TimestampSecondArray};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::series::{self, DeleteOptions, OnConflict, Options, Scan, Selection};
use ripplestream::{Mode, Store};

use crate::support::{Desk, numbers, within};

const STREAMS: [&str; 2] = ["a", "b"];
const BOUND: f64 = 2.0;

/// Its minute, and two values, of which the first has a bound.
#[derive(Clone, Copy)]
struct Row(i64, [Option<f64>; 2]);

#[derive(Default)]
struct Model {
    /// By offset. A deleted row keeps its place.
    rows: Vec<Option<Row>>,
    /// The minutes that were deleted, and the one column if that was all.
    deleted: Vec<(Range<i64>, Option<usize>)>,
}

impl Model {
    fn merge(&mut self, new: &[Row], policy: OnConflict) {
        let places: BTreeMap<i64, usize> = self.live().map(|(offset, row)| (row.0, offset)).collect();
        'rows: for mut row in new.iter().copied() {
            for (_, column) in self.deleted.iter().filter(|(minutes, _)| minutes.contains(&row.0)) {
                let Some(column) = column else { continue 'rows };
                row.1[*column] = None;
            }
            let Some(Row(_, held)) = places.get(&row.0).and_then(|&offset| self.rows[offset].as_mut()) else {
                self.rows.push(Some(row));
                continue;
            };
            let conflicts =
                held.iter().zip(row.1).any(|(held, new)| held.zip(new).is_some_and(|(a, b)| a != b));
            if !conflicts || policy == OnConflict::Replace {
                held.iter_mut().zip(row.1).for_each(|(held, new)| *held = new.or(*held));
            }
        }
    }

    fn delete(&mut self, minutes: Range<i64>, column: Option<usize>, ever: &Range<i64>) {
        let mut has_changed = false;
        for place in self.rows.iter_mut().filter(|row| row.is_some_and(|row| minutes.contains(&row.0))) {
            has_changed |= match (column, &mut *place) {
                (Some(column), Some(row)) => row.1[column].take().is_some(),
                _ => place.take().is_some(),
            };
        }
        self.deleted
            .extend(has_changed.then(|| (minutes.start.max(ever.start)..minutes.end.min(ever.end), column)));
    }

    fn live(&self) -> impl Iterator<Item = (usize, Row)> {
        self.rows.iter().enumerate().filter_map(|(offset, row)| Some((offset, (*row)?)))
    }
}

/// Readings that recur, so that blocks link to each other. A later version differs in places, by far more than the bound.
fn readings(minutes: Range<i64>, version: i64, has_gaps: bool) -> Vec<Row> {
    let row = |minute: i64| {
        let raised = if minute % 97 < 3 { 100 * version } else { 0 };
        let level = (minute % 128 * 7919 % 101 + raised) as f64 + 0.25;
        Row(minute, [Some(level), Some((minute % 50) as f64).filter(|_| !has_gaps || minute % 40 > 9)])
    };
    minutes.map(row).collect()
}

fn batch(rows: &[Row]) -> RecordBatch {
    let column =
        |place: usize| Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.1[place]))) as ArrayRef;
    let times =
        Arc::new(TimestampSecondArray::from_iter_values(rows.iter().map(|row| 60 * row.0))) as ArrayRef;
    RecordBatch::try_from_iter([("time", times), ("level", column(0)), ("count", column(1))]).unwrap()
}

fn spelled(minute: i64) -> Option<String> {
    Some(jiff::Timestamp::from_second(60 * minute).unwrap().to_string().replace('Z', ""))
}

fn read(store: &Store, name: &str, exact: bool) -> RecordBatch {
    let mut selection = Selection::default();
    selection.exact = exact;
    let rows = series::read(store, name, &selection).unwrap();
    arrow_select::concat::concat_batches(&rows.schema(), &rows.map(Result::unwrap).collect::<Vec<_>>())
        .unwrap()
}

fn check(store: &Store, name: &str, model: &Model, is_exact: bool) {
    let expected = batch(&model.live().map(|(_, row)| row).collect::<Vec<_>>());
    let rows = read(store, name, false);
    assert_eq!([rows.column(0), rows.column(2)], [expected.column(0), expected.column(2)]);
    let is_near = |(a, b): (f64, f64)| (a - b).abs() <= BOUND || (a.is_nan() && b.is_nan());
    assert!(numbers(rows.column(1)).into_iter().zip(numbers(expected.column(1))).all(is_near));
    if is_exact {
        assert_eq!(read(store, name, true).columns(), expected.columns());
    }

    let stream = [store.stream(name).unwrap()];
    let partitions = Scan::default().partitions(&stream, 1..=u64::MAX, &()).unwrap();
    let scanned = partitions.into_iter().flat_map(|partition| partition.read(&stream).unwrap());
    let offsets = scanned.flat_map(|rows| numbers(rows.unwrap().column_by_name("offset").unwrap()));
    assert!(offsets.eq(model.live().map(|(offset, _)| offset as f64)));

    let mut hours = BTreeMap::<i64, [Vec<f64>; 2]>::new();
    for (_, Row(minute, values)) in model.live() {
        hours
            .entry(minute / 60)
            .or_default()
            .iter_mut()
            .zip(values)
            .for_each(|(all, value)| all.extend(value));
    }
    let summary = series::read_summary(store, name, &Selection::default()).unwrap();
    let figure = |name: &str| summary.column_by_name(name).map_or(vec![0.0; hours.len()], numbers);
    assert_eq!(summary.num_rows(), hours.len());
    assert!(!is_exact || !figure("approximate").contains(&1.0));
    for (place, column) in ["level", "count"].into_iter().enumerate() {
        let [counts, sums, maxima] = ["count", "sum", "max"].map(|what| figure(&format!("{column}_{what}")));
        for ((hour, values), is_approximate) in hours.values().enumerate().zip(figure("approximate")) {
            let (values, slack) = (&values[place], if place == 0 { is_approximate * BOUND } else { 0.0 });
            assert_eq!(counts[hour], values.len() as f64);
            assert!((sums[hour] - values.iter().sum::<f64>()).abs() <= slack * counts[hour]);
            let most = values.iter().copied().reduce(f64::max);
            assert!(most.map_or(maxima[hour].is_nan(), |most| (maxima[hour] - most).abs() <= slack));
        }
    }
}

fn run(seed: u64) {
    let (desk, mut random) = (Desk::new(), ChaCha8Rng::seed_from_u64(seed));
    let is_exact = seed.is_multiple_of(2);
    let mut options: Options = within(&format!("level={BOUND}"));
    (options.keep_exact, options.summary) = (is_exact, "1h".parse().ok());
    let open = || Store::open_as(desk.path("store"), "edge").unwrap();
    let mut models = [0; 2].map(|_| (Model::default(), 900..1500));
    // Both start in one block.
    let first = readings(900..1500, 0, true);
    for (name, (model, _)) in STREAMS.iter().zip(&mut models) {
        let lines = first.iter().map(|Row(minute, [level, count])| {
            format!(
                "{},{},{}\n",
                spelled(*minute).unwrap(),
                level.unwrap(),
                count.map_or(String::new(), |it| format!("{it:.1}"))
            )
        });
        desk.save(&format!("{name}.csv"), format!("time,level,count\n{}", lines.collect::<String>()));
        model.merge(&first, OnConflict::Keep);
    }
    desk.run(&format!(
        "ingest store a.csv b.csv --summary 1h --error level={BOUND} {}",
        if is_exact { "--keep-exact" } else { "" }
    ));

    for _ in 0..14 {
        let which = random.random_range(0..2);
        let (name, (model, ever)) = (STREAMS[which], &mut models[which]);
        let start = random.random_range(0..2000);
        let minutes = start..start + random.random_range(1..700);
        match random.random_range(0..8) {
            0..3 => {
                let policy = if random.random_bool(0.7) { OnConflict::Replace } else { OnConflict::Keep };
                let rows = readings(minutes.clone(), random.random_range(0..3), random.random_bool(0.5));
                options.on_conflict = Some(policy);
                let new = batch(&rows);
                series::write(&mut open(), name, &new.schema(), [Ok(new)], Mode::Merge, &options, &())
                    .unwrap();
                model.merge(&rows, policy);
                *ever = ever.start.min(minutes.start)..ever.end.max(minutes.end);
            }
            3..5 => {
                let (minutes, column) = (
                    start..start + random.random_range(1..200),
                    [None, None, Some(0), Some(1)][random.random_range(0..4)],
                );
                let mut deletion = DeleteOptions::default();
                (deletion.from, deletion.to) = (spelled(minutes.start), spelled(minutes.end));
                deletion.columns.extend(column.map(|column: usize| ["level", "count"][column].into()));
                series::delete(&mut open(), name, &deletion, &()).unwrap();
                model.delete(minutes, column, ever);
            }
            5 => {
                let before = read(&open(), name, false);
                ripplestream::compact(&mut open(), &()).unwrap();
                assert_eq!(read(&open(), name, false), before);
            }
            step => {
                desk.run("push store core --exact");
                let mut core = Store::open(desk.path("core")).unwrap();
                if step == 7 {
                    ripplestream::compact(&mut core, &()).unwrap();
                }
                check(&core, name, model, is_exact);
            }
        }
        STREAMS.iter().zip(&models).for_each(|(name, (model, _))| check(&open(), name, model, is_exact));
    }
    desk.run("verify store");
    desk.run("report store -o report.html");
}

#[test]
fn corrected_streams_read_as_their_model_does_in_every_copy() {
    for seed in 0..std::env::var("RIPPLESTREAM_SEEDS").map_or(10, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        run(seed);
    }
}
