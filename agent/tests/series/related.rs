//! Columns that are coded from other columns, and reading only some.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::Store;
use ripplestream::series::{self, Options, Selection};

use crate::support::{Desk, numbers, round_trip, within};
use crate::totals::broken_promise;

const ROWS: usize = 6000;

fn noise(seed: u64, range: std::ops::Range<i64>) -> Vec<i64> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    (0..ROWS).map(|_| random.random_range(range.clone())).collect()
}

fn whole(values: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

/// The bytes that a table's last column adds, as a share of what it takes alone. Also returns what is read back.
fn added_share(columns: &[(&str, ArrayRef)], options: &Options) -> (f64, RecordBatch) {
    let store = |columns: &[(&str, ArrayRef)]| {
        round_trip(&RecordBatch::try_from_iter(columns.to_vec()).unwrap(), options)
    };
    let (others, last) = columns.split_at(columns.len() - 1);
    let (read, all) = store(columns);
    let bytes = |columns| store(columns).1.bytes_stored as f64;
    ((all.bytes_stored as f64 - bytes(others)) / bytes(last), read)
}

#[test]
fn a_function_a_sum_and_a_label_of_other_columns_cost_little() {
    let (seconds, other) = (noise(1, 30..120), noise(2, 0..5000));
    let speeds = whole(seconds.iter().map(|seconds| 3700 / seconds));
    let sums = whole(seconds.iter().zip(&other).map(|(a, b)| 40 * a - b + 7));
    let labels: ArrayRef = Arc::new(StringArray::from_iter_values(
        seconds.iter().map(|it| ["a", "b", "c", "d", "e"][*it as usize % 5]),
    ));
    for derived in [speeds, sums, labels] {
        let columns = [
            ("seconds", whole(seconds.iter().copied())),
            ("other", whole(other.iter().copied())),
            ("derived", derived),
        ];
        let (share, read) = added_share(&columns, &Options::default());
        assert!(share < 0.15, "{share}");
        assert_eq!(read.columns(), columns.map(|(_, column)| column));
    }
}

#[test]
fn a_correlated_column_with_gaps_keeps_its_bound_and_its_totals() {
    let (load, jitter) = (noise(1, 0..3000), noise(2, -4..5));
    let first = (0..ROWS).map(|row| match row % 211 {
        0 => None,
        1 => Some(f64::NAN),
        _ => Some(load[row] as f64 / 100.0),
    });
    let second =
        (0..ROWS).map(|row| (row % 97 > 0).then(|| (load[row] * 3 / 5 + jitter[row]) as f64 / 100.0));
    let columns = [
        ("a", Arc::new(Float64Array::from_iter(first)) as ArrayRef),
        ("b", Arc::new(Float64Array::from_iter(second))),
    ];
    let (share, read) = added_share(&columns, &within("*=0.05"));
    assert!(share < 0.4, "{share}");
    for ((_, written), read) in columns.iter().zip(read.columns()) {
        assert_eq!(written.nulls(), read.nulls());
        assert_eq!(broken_promise(&numbers(written), &numbers(read), &[0.05; ROWS]), None);
    }
}

#[test]
fn any_column_reads_alone_as_it_does_with_the_others() {
    let (seconds, pattern) = (noise(1, 30..120), noise(2, 0..5000));
    let desk = Desk::new();
    for append in 0..3 {
        let seconds = seconds.iter().cycle().skip(7 * append).take(ROWS);
        let speeds = whole(seconds.clone().map(|seconds| 3700 / seconds));
        let linked = whole(pattern.iter().copied());
        let copy = if append == 1 { speeds.clone() } else { linked.clone() };
        let columns =
            [("seconds", whole(seconds.copied())), ("speed", speeds), ("linked", linked), ("copy", copy)];
        desk.append("series", &RecordBatch::try_from_iter(columns).unwrap(), &Options::default());
    }
    let (all, store) = (desk.read("series"), Store::open(desk.path("store")).unwrap());
    for name in ["seconds", "speed", "linked", "copy"] {
        let mut selection = Selection::default();
        selection.columns = vec![name.into()];
        let rows = series::read(&store, "series", &selection).unwrap();
        let read: Vec<f64> = rows.flat_map(|rows| numbers(rows.unwrap().column(0))).collect();
        assert_eq!(read, numbers(&all[name]), "{name}");
    }
}
