//! The store's checksums keep damaged blocks from the decoder. Should one get through, it must not panic.

#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use ripplestream_timeseries::block::{Decoder, Encoder, Form, Layout, Redactor, Remaining, Slice, Style};
use ripplestream_timeseries::{Balance, Bound, Bounds, Result, Streamlets};

#[test]
fn no_cut_and_no_flipped_bit_makes_the_decoder_panic() {
    let wobble = |row: i64| (row % 64) * (row % 64) * 37 % 101;
    let columns: [(&str, ArrayRef); 6] = [
        ("count", Arc::new(Int64Array::from_iter((0..200).map(|row| (row < 195).then(|| wobble(row)))))),
        ("level", Arc::new(Float64Array::from_iter_values((0..200).map(|row| 0.3 * wobble(row / 9) as f64)))),
        (
            "share",
            Arc::new(Float64Array::from_iter_values(
                (0..200).map(|row| if row == 7 { f64::NAN } else { row as f64 }),
            )),
        ),
        (
            "double",
            Arc::new(Int64Array::from_iter_values((0..200).map(|row| 2 * wobble(row * row) + row % 2))),
        ),
        ("half", Arc::new(Int64Array::from_iter_values((0..200).map(|row| wobble(row * row))))),
        ("state", Arc::new(StringArray::from_iter_values((0..200).map(|row| ["on", "off"][row / 50 % 2])))),
    ];
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let bounds = Bounds::default().with("level", Bound::Absolute(0.5)).with("share", Bound::Relative(0.05));
    let layout = Layout::new(rows.schema_ref(), &bounds, &[], &Streamlets::default()).unwrap();
    let decode = |bytes: &[u8]| {
        let mut decoder = Decoder::default();
        decoder.add_layout(0, layout.clone());
        decoder.load(1, bytes).and_then(|()| decoder.rows(1)?.slice(0, 200))
    };
    for form in [Form::Cheapest, Form::Signature] {
        let mut encoder = Encoder::new(
            Arc::new(layout.clone()),
            0,
            &Streamlets::default(),
            Style { form, ..Style::default() },
        );
        let slice = Slice { rows: vec![rows.clone()], balances: vec![Balance::NEW; 2] };
        let bytes = encoder.encode(&[slice]).unwrap().bytes;
        assert_eq!(decode(&bytes).unwrap().column(0), rows.column(0));
        spoil(&bytes, decode);
    }

    // A redacted block that has lost its first part.
    let mut decoder = Decoder::default();
    let mut encoder =
        Encoder::new(decoder.add_layout(0, layout.clone()), 0, &Streamlets::default(), Style::default());
    let slice = Slice { rows: vec![rows.clone()], balances: vec![Balance::NEW; 2] };
    decoder.load(2, &encoder.encode(&[slice.clone(), slice]).unwrap().bytes).unwrap();
    let second = 200..400;
    let remaining = Remaining { rows: vec![second], ..Remaining::default() };
    let bytes = Redactor::default().redact(&decoder, 2, &remaining).unwrap().unwrap();
    let mut decode = |bytes: &[u8]| decoder.load(2, bytes).and_then(|()| decoder.rows(2)?.slice(200, 200));
    assert_eq!(decode(&bytes).unwrap().column(0), rows.column(0));
    spoil(&bytes, decode);
}

fn spoil(bytes: &[u8], mut decode: impl FnMut(&[u8]) -> Result<RecordBatch>) {
    for place in 0..bytes.len() {
        assert!(decode(&bytes[..place]).is_err());
        for bit in 0..8 {
            let mut damaged = bytes.to_vec();
            damaged[place] ^= 1 << bit;
            let _ = decode(&damaged);
        }
    }
}
