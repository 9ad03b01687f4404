//! Faults that similar tools have had.

use arrow_array::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::series::Form;

use crate::support::{Desk, column, floats, numbers, round_trip, through, within, worst_error};

#[test]
fn nan_and_infinities_come_back_in_place() {
    for odd in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        let read = numbers(round_trip(&floats(&[1.0, 2.0, odd, 4.0].repeat(20)), &within("100")).0.column(0));
        assert!(read.iter().enumerate().all(|(row, value)| if row % 4 == 2 {
            value.to_bits() == odd.to_bits()
        } else {
            value.is_finite()
        }));
    }
}

#[test]
fn the_bound_holds_after_rounding_to_float32() {
    let values: Vec<f32> = (0..5000).map(|step| 116.32255 + 3.1e-5 * (step % 700) as f32).collect();
    for error in [1e-5, 4e-6, 2e-5] {
        let read = round_trip(&column(Float32Array::from(values.clone())), &within(&error.to_string())).0;
        assert_eq!(read.column(0).data_type(), &arrow_schema::DataType::Float32);
        assert!(
            worst_error(&values.iter().map(|&value| value.into()).collect::<Vec<_>>(), read.column(0))
                <= error
        );
    }
}

#[test]
fn lengths_around_the_window_round_trip_with_their_type() {
    for (length, form) in [0, 1, 31, 32, 33]
        .into_iter()
        .flat_map(|length| [(length, Form::Cheapest), (length, Form::Signature)])
    {
        let (rows, mut options) =
            (column(UInt16Array::from_iter_values((0..length).map(|row| row * row))), within("2"));
        options.form = form;
        let read = round_trip(&rows, &options).0;
        assert_eq!(read.column(0).data_type(), rows.column(0).data_type());
        assert!(worst_error(&numbers(rows.column(0)), read.column(0)) <= 2.0);
    }
}

#[test]
fn random_floats_take_at_most_their_raw_size_and_400_bytes() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let any_bits: Vec<f64> = (0..1000).map(|_| f64::from_bits(random.random())).collect();
    let fractions: Vec<f64> = (0..1000).map(|_| random.random()).collect();
    for (values, error) in
        [(&any_bits, "1e-300"), (&fractions, "1e-18"), (&fractions, "1e-15"), (&any_bits, "1e-12%")]
    {
        let stored = round_trip(&floats(values), &within(error)).1.bytes_stored;
        assert!(stored <= 8000 + 400, "{stored} at {error}");
    }
}

#[test]
fn any_sequence_of_times_round_trips_in_order() {
    let day = 86_400_000;
    let rows = column(TimestampMillisecondArray::from(vec![
        0,
        1,
        5000,
        24 * day + 5000,
        7,
        7,
        -day,
        i64::MAX,
        i64::MIN,
    ]));
    assert_eq!(round_trip(&rows, &within("")).0.column(0), rows.column(0));
}

#[test]
fn a_nanosecond_time_never_passes_through_a_float() {
    for spelled in ["2023-11-14T22:13:20.123456789Z", "1700000000123456789", "1700000000.123456789"] {
        assert_eq!(
            through(format!("time,v\n{spelled},1\n"), "").0,
            "time,v\n2023-11-14T22:13:20.123456789Z,1\n"
        );
    }
}

#[test]
fn a_partial_window_is_stored_once() {
    let (desk, values) = (Desk::new(), (0..100).map(f64::from).collect::<Vec<_>>());
    for part in values.chunks(45) {
        desk.append("series", &floats(part), &within(""));
    }
    assert_eq!(numbers(desk.read("series").column(0)), values);
}

#[test]
fn a_slow_drift_is_followed_across_appends() {
    let (desk, values) = (
        Desk::new(),
        (0..6400).map(|row| f64::from(row % 64 * 37 % 50) + f64::from(row) * 1e-3).collect::<Vec<_>>(),
    );
    for part in values.chunks(640) {
        desk.append("series", &floats(part), &within("0.5"));
    }
    assert!(worst_error(&values, desk.read("series").column(0)) <= 0.5);
}
