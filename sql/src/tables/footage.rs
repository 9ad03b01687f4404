//! The tables `frames` and `objects`.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Float32Array, Float64Array, Int64Array, TimestampNanosecondArray,
};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::Expr;
use datafusion::scalar::ScalarValue;
use ripplestream_errors::{Error, Result};
use ripplestream_footage::{FindOptions, ListedFrame, Listing, Object, list_frames};

use super::Tables;
use super::listed::Listed;
use super::streams::texts;
use crate::catalog::Named;

const NANOSECONDS: f64 = 1e9;
/// The columns that say which frame a row is of.
const WHICH: [(&str, DataType); 3] = [
    ("frame", DataType::Int64),
    ("seconds", DataType::Float64),
    ("time", DataType::Timestamp(TimeUnit::Nanosecond, None)),
];

fn which<'a>(frames: impl Iterator<Item = &'a ListedFrame> + Clone) -> Vec<ArrayRef> {
    vec![
        Arc::new(Int64Array::from_iter_values(frames.clone().map(|frame| frame.number as i64))),
        Arc::new(Float64Array::from_iter_values(frames.clone().map(|frame| frame.time as f64 / NANOSECONDS))),
        Arc::new(TimestampNanosecondArray::from_iter(frames.map(|frame| frame.date))),
    ]
}

pub(super) fn frames(streams: Vec<Named>) -> Listed {
    let own = [
        ("duration", DataType::Float64),
        ("file", DataType::Utf8),
        ("is_linked", DataType::Boolean),
        ("linked_stream", DataType::Utf8),
        ("linked_frame", DataType::Int64),
    ];
    let table = Listed::new(streams, WHICH.into_iter().chain(own), |request, sink| {
        let is_wanted = request.wants("linked_stream") || request.wants("linked_frame");
        for (place, (_, stream)) in request.streams.iter().enumerate() {
            let listing = if is_wanted { Listing::Representatives } else { Listing::Times };
            list_frames(stream, listing, &(), &mut |frames| {
                let representatives = || frames.iter().map(|frame| frame.representative.as_ref());
                let mut columns = which(frames.iter());
                columns.extend([
                    Arc::new(Float64Array::from_iter_values(
                        frames.iter().map(|it| it.duration as f64 / NANOSECONDS),
                    )) as ArrayRef,
                    texts(frames.iter().map(|frame| frame.file.clone())),
                    Arc::new(BooleanArray::from_iter(frames.iter().map(|it| Some(it.is_link)))),
                    texts(representatives().map(|it| Some(it?.0.clone()))),
                    Arc::new(Int64Array::from_iter(representatives().map(|it| Some(it?.1 as i64)))),
                ]);
                sink(place, columns)
            })?;
        }
        Ok(())
    });
    table.long()
}

/// `score` is the least that counts.
pub(super) fn objects(streams: Vec<Named>, score: Option<&Expr>, tables: &Tables) -> Result<Listed> {
    let mut options = FindOptions::default();
    match score.map(|score| score.as_literal()?.cast_to(&DataType::Float32).ok()) {
        Some(Some(ScalarValue::Float32(Some(score)))) => options.score = score,
        Some(_) => {
            return Err(Error::Usage(
                "objects() takes a glob and the least score, as in objects('*', 0.3)".into(),
            ));
        }
        None => {}
    }
    let (notices, may_detect) = (tables.notices.clone(), !tables.options.is_confined);
    let numbers = ["score", "x_min", "y_min", "x_max", "y_max"].map(|name| (name, DataType::Float32));
    let columns = WHICH.into_iter().chain([("label", DataType::Utf8)]).chain(numbers);
    let table = Listed::new(streams, columns, move |request, sink| {
        for (place, (_, stream)) in request.streams.iter().enumerate() {
            list_frames(
                stream,
                Listing::Objects { options: &options, may_detect },
                &*notices,
                &mut |frames| {
                    let seen: Vec<(&ListedFrame, &Object)> = frames
                        .iter()
                        .flat_map(|frame| frame.objects.iter().map(move |object| (frame, object)))
                        .collect();
                    let numbers = |number: &dyn Fn(&Object) -> Option<f32>| {
                        Arc::new(Float32Array::from_iter(seen.iter().map(|(_, object)| number(object))))
                            as ArrayRef
                    };
                    let mut columns = which(seen.iter().map(|(frame, _)| *frame));
                    columns.push(texts(seen.iter().map(|(_, object)| Some(object.label.clone()))));
                    columns.push(numbers(&|object| Some(object.score)));
                    columns.extend((0..4).map(|side| numbers(&|object| Some(object.bounds?[side]))));
                    sink(place, columns)
                },
            )?;
        }
        Ok(())
    });
    Ok(table.long())
}
