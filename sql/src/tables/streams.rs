//! The tables about streams: `streams`, `columns` and `tags`.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use ripplestream_engine::Engine;
use ripplestream_errors::Result;
use ripplestream_series::Bound;
use ripplestream_series::pieces::{Pieces, schemas};
use ripplestream_store::Stream;
use ripplestream_streams::{Figures, StreamStats};
use ripplestream_timeseries::schema::{TAGS, UNIT, time_column};

use super::SERIES;
use super::listed::{Listed, Request};
use crate::catalog::Named;
use crate::plan::spelled;
use crate::series::{Fleet, bounds_in};

const TIME: DataType = DataType::Timestamp(TimeUnit::Second, None);

pub(super) fn streams(streams: Vec<Named>) -> Listed {
    let columns = [
        ("writer", DataType::Utf8),
        ("kind", DataType::Utf8),
        ("items", DataType::Int64),
        ("first_time", TIME),
        ("last_time", TIME),
        ("bytes_in", DataType::Int64),
        ("bytes_stored", DataType::Int64),
    ];
    let figures = Vec::from_iter(columns[2..].iter().map(|(name, _)| *name));
    Listed::new(streams, columns, move |request, sink| {
        let streams = Vec::from_iter(request.streams.iter().map(|(_, stream)| stream.clone()));
        let all = if figures.iter().any(|name| request.wants(name)) {
            Engine::default().stats_of(&streams)?
        } else {
            streams.iter().map(|stream| StreamStats::new(stream, Figures::default())).collect()
        };
        for (place, StreamStats { writer, kind, first_time, last_time, figures, .. }) in
            all.into_iter().enumerate()
        {
            let number = |number: u64| Arc::new(Int64Array::from(vec![number as i64])) as ArrayRef;
            let time = |time: Option<String>| cast(&texts([time]), &TIME);
            let row = vec![
                texts([Some(writer)]),
                texts([Some(kind)]),
                number(figures.items),
                time(first_time)?,
                time(last_time)?,
                number(figures.bytes_in),
                number(figures.bytes_stored),
            ];
            sink(place, row)?;
        }
        Ok(())
    })
}

pub(super) fn columns(streams: Vec<Named>) -> Listed {
    let columns = ["name", "type", "unit", "bound"].map(|name| (name, DataType::Utf8));
    Listed::new(
        only_series(streams),
        columns.into_iter().chain([("place", DataType::Int64), ("is_time", DataType::Boolean)]),
        |request, sink| {
            let mut bounds = BTreeMap::<(usize, String), Vec<Bound>>::new();
            if request.wants("bound") {
                let streams =
                    request.streams.iter().enumerate().map(|(place, (_, stream))| (place, stream, None));
                for (place, column, bound) in bounds_in(Pieces::new(streams, false)?, |place| place)? {
                    bounds.entry((place, column)).or_default().push(bound);
                }
            }
            for (place, (named, schema)) in request.streams.iter().zip(schemas_of(request)?).enumerate() {
                let Fleet { columns, .. } =
                    Fleet::new(vec![named.clone()], std::slice::from_ref(&schema), false);
                let fields = || schema.fields().iter();
                let rows = vec![
                    texts(columns.iter().map(|column| Some(column.name.clone()))),
                    texts(columns.iter().map(|column| Some(column.kind.to_string()))),
                    texts(fields().map(|field| field.metadata().get(UNIT).cloned())),
                    texts(
                        fields()
                            .map(|field| bounds.get(&(place, field.name().clone())).map(|own| spelled(own))),
                    ),
                    Arc::new(Int64Array::from_iter_values(1..=columns.len() as i64)),
                    Arc::new(BooleanArray::from_iter(
                        (0..columns.len()).map(|own| Some(time_column(&schema) == Some(own))),
                    )),
                ];
                sink(place, rows)?;
            }
            Ok(())
        },
    )
}

pub(super) fn tags(streams: Vec<Named>) -> Listed {
    Listed::new(
        only_series(streams),
        [("tag", DataType::Utf8), ("value", DataType::Utf8)],
        |request, sink| {
            for (place, schema) in schemas_of(request)?.into_iter().enumerate() {
                let tags = schema.metadata().get(TAGS).and_then(|json| serde_json::from_str(json).ok());
                let tags: BTreeMap<String, String> = tags.unwrap_or_default();
                sink(
                    place,
                    vec![texts(tags.keys().cloned().map(Some)), texts(tags.into_values().map(Some))],
                )?;
            }
            Ok(())
        },
    )
}

fn only_series(mut streams: Vec<Named>) -> Vec<Named> {
    streams.retain(|(_, stream)| stream.kind() == SERIES);
    streams
}

fn schemas_of(request: &Request) -> Result<Vec<SchemaRef>> {
    schemas(request.streams.iter().map(|(_, stream): &(String, Stream)| stream))
}

pub(super) fn texts(texts: impl IntoIterator<Item = Option<String>>) -> ArrayRef {
    Arc::new(StringArray::from_iter(texts))
}
