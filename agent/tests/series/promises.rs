//! Seeded property tests of what a series promises: the bound, exactness, no drift and determinism.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::*;
use arrow_schema::DataType;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use ripplestream::Figures;
use ripplestream::series::{Bound, Form, Options};

use crate::support::{Desk, numbers};

const SENTINEL: f64 = -200.0;

/// A pattern that comes back with a little noise, and now and then something wild.
fn any_values() -> impl Strategy<Value = Vec<Option<f64>>> {
    let wild =
        select(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, SENTINEL, 1e300, -1e19, 5e-324, 1e19]);
    let change = prop_oneof![40 => (-1.0..1.0).prop_map(Ok), 1 => prop::option::of(wild).prop_map(Err)];
    let (pattern, changes) =
        (prop::collection::vec(-20.0..100.0, 1..40), prop::collection::vec(change, 0..700));
    let manner = (select(&[0.0, 0.01, 1.0]), select(&[1e-3, 1.0, 1e6, 1e17]), any::<[bool; 3]>());
    (pattern, changes, manner).prop_map(
        |(pattern, changes, (noise, scale, [is_tame, is_positive, is_rounded]))| {
            let values =
                pattern.iter().cycle().zip(changes).map(|(&level, change): (&f64, Result<f64, _>)| {
                    match change {
                        Err(wild) if !is_tame => wild,
                        change => {
                            let value = scale * (level + noise * change.unwrap_or(0.0));
                            let value = if is_rounded { (10.0 * value).round() / 10.0 } else { value };
                            Some(if is_positive { value.max(0.0) } else { value })
                        }
                    }
                });
            values.collect()
        },
    )
}

fn any_table() -> impl Strategy<Value = RecordBatch> {
    use DataType::*;
    let types = select(vec![
        Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float32, Float64, Float64,
    ]);
    (any_values(), types, prop::collection::vec(prop::option::weighted(0.9, any::<i64>()), 1..5)).prop_map(
        |(values, data_type, odd)| {
            let odd = || odd.iter().copied().cycle().take(values.len());
            let value = arrow_cast::cast(&Float64Array::from(values.clone()), &data_type).unwrap();
            let columns: [(&str, ArrayRef); 5] = [
                ("time", Arc::new(TimestampNanosecondArray::from_iter(odd()).with_timezone("Europe/Paris"))),
                ("value", value.clone()),
                ("twin", value),
                (
                    "text",
                    Arc::new(StringArray::from_iter(
                        odd().map(|odd| odd.map(|odd| "é,".repeat(odd as usize % 3))),
                    )),
                ),
                ("flag", Arc::new(BooleanArray::from_iter(odd().map(|odd| odd.map(|odd| odd % 2 == 0))))),
            ];
            RecordBatch::try_from_iter(columns).unwrap()
        },
    )
}

fn any_options() -> impl Strategy<Value = (Bound, Options)> {
    let absolute = select(&[0.0, 1e-9, 0.05, 0.1, 1.0, 2.5, 1e5, 1e30]).prop_map(Bound::Absolute);
    let bound = prop_oneof![2 => absolute, 1 => select(&[1e-7, 0.01, 0.3, 0.99]).prop_map(Bound::Relative)];
    let form = select(&[Form::Cheapest, Form::Cheapest, Form::Coded, Form::Signature]);
    (bound, form, select(&[1, 5, 8, 32]), select(&[0, 4000, 1 << 20])).prop_map(
        |(bound, form, window, memory)| {
            let mut options = Options::default();
            (options.error, options.form, options.missing) =
                (options.error.with("value", bound), form, vec![SENTINEL]);
            (options.streamlets.window, options.streamlets.memory) = (window, memory);
            (bound, options)
        },
    )
}

/// Writes the rows in several runs of the program, and then all of them once more.
fn store(rows: &RecordBatch, runs: usize, options: &Options) -> (Desk, Vec<Figures>) {
    let (desk, length) = (Desk::new(), rows.num_rows());
    let part = |run: usize| rows.slice(run * length / runs, (run + 1) * length / runs - run * length / runs);
    let figures =
        (0..runs).map(part).chain([rows.clone()]).map(|rows| desk.append("series", &rows, options)).collect();
    (desk, figures)
}

/// How far each value moved, worked out in the column's own type.
fn moves(written: &ArrayRef, read: &ArrayRef) -> Vec<f64> {
    if written.data_type().is_floating() {
        return numbers(written).into_iter().zip(numbers(read)).map(|(a, b)| (a - b).abs()).collect();
    }
    let [written, read] =
        [written, read].map(|array| arrow_cast::cast(array, &DataType::Decimal128(38, 0)).unwrap());
    let pairs = written.as_primitive::<Decimal128Type>().iter().zip(read.as_primitive::<Decimal128Type>());
    pairs.map(|(a, b)| (a.unwrap_or(0) - b.unwrap_or(0)).abs() as f64).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Later runs link to what earlier ones stored, with a dictionary that may
    /// hold nothing. None of that may cost more than the bound.
    #[test]
    fn values_stay_within_the_bound_and_all_else_is_exact(rows in any_table(), (bound, options) in any_options(), runs in 1..4usize) {
        let (desk, figures) = store(&rows, runs, &options);
        let (written, read) = (arrow_select::concat::concat_batches(&rows.schema(), [&rows, &rows]).unwrap(), desk.read("series"));
        for exact in ["time", "twin", "text", "flag"] {
            prop_assert_eq!(&written[exact], &read[exact]);
        }
        let (written, read) = (&written["value"], &read["value"]);
        prop_assert_eq!((written.data_type(), written.nulls()), (read.data_type(), read.nulls()));
        if bound == Bound::EXACT {
            prop_assert_eq!(written, read);
        }
        let (before, after, moves) = (numbers(written), numbers(read), moves(written, read));
        let has_negatives = before.iter().any(|&value| value < 0.0 && value != SENTINEL);
        for ((&before, after), &moved) in before.iter().zip(after).zip(&moves) {
            if !before.is_finite() || before == SENTINEL || after == SENTINEL {
                prop_assert_eq!(before.to_bits(), after.to_bits());
                continue;
            }
            let allowed = match bound {
                Bound::Absolute(error) => error,
                Bound::Relative(share) => share * before.abs(),
                _ => unreachable!(),
            };
            prop_assert!(moved <= allowed && (has_negatives || after >= 0.0), "{before} became {after}");
        }
        let reported = figures.iter().filter_map(|figures| figures.worst_error.get("value").copied()).fold(0.0, f64::max);
        let worst = moves.into_iter().fold(0.0, f64::max);
        prop_assert!(worst <= reported && reported <= worst * (1.0 + 1e-6), "{worst} is reported as {reported}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_number_of_threads_changes_no_byte(rows in any_table(), (_, options) in any_options()) {
        let packs = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let files = pool.install(|| store(&rows, 2, &options).0.files());
            files.into_iter().filter(|(path, _)| path.extension().is_some_and(|it| it == "pack")).map(|(_, bytes)| bytes).collect::<Vec<_>>()
        };
        prop_assert_eq!(packs(1), packs(4));
    }
}
