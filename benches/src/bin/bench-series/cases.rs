//! The arrays that are measured.
//!
//! Each is one array of `f64`, with the files joined in name order. The traffic cases take every eighth file, and the
//! moving average is of 12 counts. The other sensors were all looked at while the coder's constants were chosen.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ripplestream::series::arrow_array::cast::AsArray;
use ripplestream::series::arrow_array::types::Float64Type;
use ripplestream::series::arrow_schema::DataType;
use ripplestream::series::{self, Selection};
use ripplestream::{IngestOptions, Store, ingest};
use ripplestream_benches::Bench;
use ripplestream_datasets::series as generated;

pub struct Case {
    pub name: String,
    pub values: Vec<f64>,
    pub error: f64,
}

fn at<const N: usize>(name: &str, values: &[f64], errors: [f64; N]) -> [Case; N] {
    errors.map(|error| Case { name: name.into(), values: values.into(), error })
}

/// The files with this extension in a data set, in the order of their names.
pub fn files(bench: &Bench, set: &str, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = walkdir::WalkDir::new(bench.path("data").join(set)).sort_by_file_name().into_iter();
    let mut paths = entries.map(|entry| Ok(entry?.into_path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|own| own == extension));
    Ok(paths)
}

/// One column of each table, without its missing values. They are read through a lossless store.
fn columns(bench: &Bench, tables: &[PathBuf], column: &str) -> Result<Vec<Vec<f64>>> {
    bench.clear()?;
    let mut store = Store::open_as(bench.path("store"), "bench")?;
    ingest(&mut store, tables, &IngestOptions::default(), &())?;
    let mut selection = Selection::default();
    selection.columns = vec![column.into()];
    let read = |path: &PathBuf| {
        let mut values = Vec::new();
        for rows in series::read(&store, &path.file_stem().unwrap_or_default().to_string_lossy(), &selection)?
        {
            let floats = arrow_cast::cast(rows?.column(0), &DataType::Float64)?;
            values.extend(
                floats.as_primitive::<Float64Type>().iter().flatten().filter(|value| value.is_finite()),
            );
        }
        Ok(values)
    };
    tables.iter().map(read).collect()
}

pub fn real(bench: &Bench) -> Result<Vec<Case>> {
    let traffic: Vec<PathBuf> = files(bench, "citypulse-traffic", "stream")?.into_iter().step_by(8).collect();
    let counts = columns(bench, &traffic, "vehicleCount")?;
    let mean_up_to = |counts: &[f64], end: usize| {
        counts[end.saturating_sub(12)..end].iter().sum::<f64>() / end.min(12) as f64
    };
    let averages: Vec<f64> =
        counts.iter().flat_map(|counts| (1..=counts.len()).map(|end| mean_up_to(counts, end))).collect();
    let cases = [
        at("vehicleCount", &counts.concat(), [1.0, 3.0]),
        at("avgSpeed", &columns(bench, &traffic, "avgSpeed")?.concat(), [2.0, 10.0]),
        at("moving average", &averages, [0.5, 2.0]),
        at(
            "ozone",
            &columns(bench, &files(bench, "citypulse-pollution", "stream")?, "ozone")?.concat(),
            [2.0, 10.0],
        ),
        at(
            "tracebase",
            &columns(bench, &files(bench, "tracebase", "csv")?, "column2")?.concat(),
            [2.0, 10.0],
        ),
    ];
    Ok(cases.into_iter().flatten().collect())
}

pub fn recurring() -> Case {
    let values = generated::recurring(1, &generated::walk(1, 1440, 0.3), 365, 0.02);
    Case { name: "a daily walk".into(), values, error: 0.1 }
}

pub fn others(bench: &Bench) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for (name, table, column, errors) in [
        ("CO2 at 10 Hz", "exports/campbell_toa5_10hz.dat", "CO2", [0.05, 0.5]),
        ("wind at 10 Hz", "exports/campbell_toa5_10hz.dat", "Ux", [0.01, 0.1]),
        ("air temperature", "exports/AirQualityUCI.csv", "T", [0.1, 1.0]),
        (
            "machine temperature",
            "nab/data/realKnownCause/machine_temperature_system_failure.csv",
            "value",
            [0.1, 1.0],
        ),
        ("taxi rides", "nab/data/realKnownCause/nyc_taxi.csv", "value", [50.0, 500.0]),
    ] {
        cases.extend(at(name, &columns(bench, &[bench.path("data").join(table)], column)?[0], errors));
    }
    Ok(cases)
}

pub fn own(bench: &Bench, table: &Path, column: &str, error: f64) -> Result<Case> {
    let values = columns(bench, &[table.into()], column)?.concat();
    ensure!(!values.is_empty() && error > 0.0, "the column needs numbers, and the error must be above 0");
    Ok(Case { name: column.into(), values, error })
}
