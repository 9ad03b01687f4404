//! What a table saves by having its columns together, where they can be coded from each other.
//!
//! Streams are not coded from each other, nor by the time of day. On the traffic set a neighbouring sensor would take
//! about a tenth off the entropy of `_id` and 6% off that of `vehicleCount`, which is too little for tying one
//! stream's reading to another's.

use anyhow::Result;
use ripplestream::series::arrow_array::RecordBatch;
use ripplestream::series::{self, Bounds, Options, Selection};
use ripplestream::{IngestOptions, Store, ingest};
use ripplestream_benches::Bench;
use serde_json::json;

const TRAFFIC: &str = "citypulse-traffic/AarhusTrafficData158324.stream";

pub fn measure(bench: &mut Bench) -> Result<()> {
    let mut table = Vec::new();
    for (name, file, bounds) in [
        ("a traffic sensor", TRAFFIC, ""),
        ("a traffic sensor", TRAFFIC, "vehicleCount=1 avgSpeed=2 avgMeasuredTime=5 medianMeasuredTime=5"),
        ("air quality", "exports/AirQualityUCI.csv", ""),
        ("air quality", "exports/AirQualityUCI.csv", "*=1%"),
        ("a weather mast", "exports/campbell_toa5_10hz.dat", ""),
        ("a smart meter", "exports/dsmr_iso_offsets_dst.csv", ""),
    ] {
        let rows = load(bench, file)?;
        let mut options = Options::default();
        options.error = bounds.split_whitespace().try_fold(Bounds::default(), Bounds::with_text)?;
        let together = bench.store(&rows, &options)?.bytes_stored;
        // Each column is stored with the others blanked, so that the bounds still find their names. One that repeats
        // another counts once.
        let blank = bench.store(&only(&rows, None)?, &options)?.bytes_stored;
        let mut apart = blank;
        for (place, column) in rows.columns().iter().enumerate() {
            if !rows.columns()[..place].contains(column) {
                apart +=
                    bench.store(&only(&rows, Some(place))?, &options)?.bytes_stored.saturating_sub(blank);
            }
        }
        let ratio = apart as f64 / together as f64;
        table.push(json!({ "table": name, "bounds": bounds, "apart": apart, "together": together, "apart / together": ratio }));
    }
    bench.report("Columns, apart and together", table);
    Ok(())
}

fn load(bench: &Bench, file: &str) -> Result<RecordBatch> {
    bench.clear()?;
    let (mut store, path) = (Store::open_as(bench.path("store"), "bench")?, bench.path("data").join(file));
    ingest(&mut store, std::slice::from_ref(&path), &IngestOptions::default(), &())?;
    let rows =
        series::read(&store, &path.file_stem().unwrap_or_default().to_string_lossy(), &Selection::default())?;
    Ok(arrow_select::concat::concat_batches(&rows.schema(), &rows.collect::<Result<Vec<_>, _>>()?)?)
}

/// The rows with no values outside one column.
fn only(rows: &RecordBatch, kept: Option<usize>) -> Result<RecordBatch> {
    let columns = rows.columns().iter().enumerate().map(|(place, column)| match kept == Some(place) {
        true => column.clone(),
        false => series::arrow_array::new_null_array(column.data_type(), column.len()),
    });
    Ok(RecordBatch::try_new(rows.schema(), columns.collect())?)
}
