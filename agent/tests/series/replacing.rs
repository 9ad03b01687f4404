//! Replacing a stream that had a bound, with its own rows or with originals.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, TimestampSecondArray};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::series::{self, Options};
use ripplestream::{Figures, Mode, Result, Store};

use crate::support::{Desk, numbers, within, worst_error};

const ROWS: usize = 3000;

/// Kinds of series, each with a bound: noisy, smooth, quiet, whole and mostly too small for its share.
fn cases(seed: u64) -> Vec<(ArrayRef, &'static str)> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut each = |value: &dyn Fn(f64, f64) -> f64| {
        Vec::from_iter((0..ROWS).map(|row| value(row as f64, random.random())))
    };
    let floats = |values: Vec<f64>| Arc::new(Float64Array::from(values)) as ArrayRef;
    let whole = |values: Vec<f64>| {
        Arc::new(Int64Array::from_iter_values(values.iter().map(|it| *it as i64))) as ArrayRef
    };
    vec![
        (floats(each(&|_, noise| 100.0 * noise)), "value=0.5"),
        (floats(each(&|_, noise| 100.0 * noise)), "value=2%"),
        (floats(each(&|row, _| 10.0 * (row / 200.0).sin())), "value=0.1"),
        (
            floats(each(&|row, noise| (200.0 + 20.0 * (row / 300.0).sin() + 2.0 * noise).round() / 10.0)),
            "value=0.1",
        ),
        (whole(each(&|_, noise| 40.0 * noise)), "value=1"),
        (whole(each(&|row, noise| if row % 500.0 < 60.0 { 80.0 + 5.0 * noise } else { 0.0 })), "value=2"),
        (whole(each(&|row, noise| 20.0 * noise + if row > 2800.0 { 90.0 } else { 0.0 })), "value=2%"),
    ]
}

fn table(values: &ArrayRef, start: Option<i64>) -> RecordBatch {
    let times =
        |start| TimestampSecondArray::from_iter_values((0..values.len() as i64).map(|row| start + 60 * row));
    let time = start.map(|start| ("time", Arc::new(times(start)) as ArrayRef));
    RecordBatch::try_from_iter([("value", values.clone())].into_iter().chain(time)).unwrap()
}

fn replace(desk: &Desk, rows: &RecordBatch, options: &Options) -> Result<Figures> {
    let mut store = Store::open_as(desk.path("store"), "edge").unwrap();
    Ok(series::write(&mut store, "s", &rows.schema(), [Ok(rows.clone())], Mode::Replace, options, &())?.total)
}

fn without_some(rows: &RecordBatch) -> RecordBatch {
    let kept = BooleanArray::from_iter((0..rows.num_rows()).map(|row| Some(row > 40 && row % 7 != 0)));
    filter_record_batch(rows, &kept).unwrap()
}

#[test]
fn rows_that_are_written_back_keep_their_errors() {
    for (case, (values, bound)) in cases(0).into_iter().enumerate() {
        for start in [Some(0), None] {
            let (desk, mut original) = (Desk::new(), table(&values, start));
            let first = desk.append("s", &original, &within(bound)).worst_error["value"];
            let lossless = replace(&desk, &without_some(&desk.read("s")), &within("")).unwrap();
            assert!(!lossless.recoverable, "case {case}, {start:?}");
            assert_eq!(lossless.worst_error["value"], first);

            let again = replace(&desk, &without_some(&desk.read("s")), &within("value=7")).unwrap();
            original = without_some(&without_some(&original));
            let actual = worst_error(&numbers(original.column(0)), desk.read("s").column(0));
            assert!(
                (actual - 1e-9..=first + 7.0).contains(&again.worst_error["value"]),
                "case {case}, {start:?}"
            );
        }
    }
}

#[test]
fn originals_are_exact_again_and_their_errors_do_not_add_up() {
    for (case, ((values, bound), (others, _))) in cases(0).into_iter().zip(cases(1)).enumerate() {
        for start in [Some(0), None] {
            let (desk, original) = (Desk::new(), table(&values, start));
            let first = desk.append("s", &original, &within(bound)).worst_error;
            assert_eq!(
                replace(&desk, &original, &within(bound)).unwrap().worst_error,
                first,
                "case {case}, {start:?}"
            );
            for fresh in
                [without_some(&original), table(&others, start), table(&others, start.map(|_| 1 << 20))]
            {
                let figures = replace(&desk, &fresh, &within("")).unwrap();
                assert!(figures.recoverable && figures.worst_error.is_empty(), "case {case}, {start:?}");
                replace(&desk, &original, &within(bound)).unwrap();
            }
        }
    }
}

#[test]
fn old_rows_are_found_among_new_ones_and_at_other_times() {
    let (values, bound) = cases(0).swap_remove(0);
    let extended = |stored: RecordBatch| {
        let new = table(&cases(1)[0].0, Some(1 << 20));
        let columns = stored.slice(ROWS - 20, 20).columns().to_vec();
        concat_batches(new.schema_ref(), [&RecordBatch::try_new(new.schema(), columns).unwrap(), &new])
            .unwrap()
    };
    let shifted = |stored: RecordBatch| table(stored.column(0), Some(3607));
    for change in [&extended as &dyn Fn(RecordBatch) -> RecordBatch, &shifted] {
        let desk = Desk::new();
        desk.append("s", &table(&values, Some(0)), &within(bound));
        assert!(!replace(&desk, &change(desk.read("s")), &within("")).unwrap().recoverable);
    }
}

#[test]
fn nothing_calls_such_rows_exact() {
    let (desk, (values, bound)) = (Desk::new(), cases(0).swap_remove(4));
    let mut options = within(bound);
    options.keep_exact = true;
    desk.append("s", &table(&values, Some(0)), &options);
    let stored = without_some(&desk.read("s"));

    options.error = within("value=2").error;
    assert!(replace(&desk, &stored, &options).unwrap_err().to_string().contains("no originals to keep"));
    options.error = within("").error;
    replace(&desk, &stored, &options).unwrap();
    assert_eq!(desk.run("stats store")["recoverable"], false);
    desk.refuses("export store --stream s --exact -o out.csv", 1, &["originals are gone"]);
    let stretches = series::stretches(&Store::open(desk.path("store")).unwrap(), "s").unwrap();
    assert!(stretches[0].to_string().ends_with("value within 1"), "{}", stretches[0]);
}
