//! A month of one-minute commits once it has been compacted, beside the same rows in one commit.
//!
//! The "same rows" are what the store reads as, ingested without loss. The "originals" are what the sensors sent,
//! ingested within the bound.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use ripplestream::series::{self, Bounds, Selection};
use ripplestream::{ExportOptions, IngestOptions, Store};
use ripplestream_benches::command;
use ripplestream_brokers::Protocol;
use serde_json::{Value, json};

use crate::rig::Sensors;
use crate::site::{Site, median_ms};

pub fn run(sensors: usize, days: u64, bounds: &[String]) -> Result<Vec<Value>> {
    bounds.iter().map(|bound| measure(sensors, days * 24 * 60, bound)).collect()
}

fn measure(sensors: usize, commits: u64, bound: &str) -> Result<Value> {
    let mut site = Site::new(sensors, "", &format!("error = {bound:?}"))?;
    (0..commits).try_for_each(|_| site.commit())?;
    let folder = site.stop()?;
    let path = |name: &str| folder.path().join(name);
    let (start, mut edge) = (Instant::now(), Store::open(path("edge"))?);
    let compacted = ripplestream::compact(&mut edge, &())?;
    let compacting = start.elapsed().as_secs_f64();

    fs::create_dir(path("stored"))?;
    for sensor in 0..sensors {
        let file = path(&format!("stored/{sensor}.csv"));
        ripplestream::export(&edge, &format!("sensors/{sensor}"), file, &ExportOptions::default(), &())?;
    }
    write_originals(&path("sent"), sensors, commits)?;
    let same_rows = in_one_commit(&path("stored"), "0")?;
    let originals = in_one_commit(&path("sent"), bound)?;
    let ours = read_ms(&path("edge"), "sensors/7", commits)?;
    let theirs = read_ms(&path("stored.store"), "7", commits)?;
    let exporting = export_ms(&path("edge"), "sensors/7")? / export_ms(&path("stored.store"), "7")?;
    Ok(json!({
        "sensors": sensors,
        "commits": commits,
        "bound": bound,
        "bytes as the agent left them": compacted.bytes_before,
        "compacting, s": compacting,
        "bytes": compacted.bytes,
        "times the same rows in one commit": compacted.bytes as f64 / same_rows as f64,
        "times the originals in one commit": compacted.bytes as f64 / originals as f64,
        "reading a stream, ms": ours,
        "times that of one commit": ours / theirs,
        "the same for the command's export": exporting,
    }))
}

/// A table for each sensor of what it has sent.
fn write_originals(folder: &Path, count: usize, rounds: u64) -> Result<()> {
    let mut sensors = Sensors::new(Protocol::Mqtt, count).every(60);
    let mut tables = vec![String::from("time,value\n"); count];
    for _ in 0..rounds {
        for (table, message) in tables.iter_mut().zip(sensors.round()) {
            let fields: Value = serde_json::from_slice(&message.payload)?;
            writeln!(table, "{},{}", fields["time"].as_str().unwrap_or_default(), fields["value"])?;
        }
    }
    fs::create_dir(folder)?;
    Ok(tables
        .iter()
        .enumerate()
        .try_for_each(|(sensor, table)| fs::write(folder.join(format!("{sensor}.csv")), table))?)
}

/// Ingests a folder into a store beside it, and returns the bytes of that.
fn in_one_commit(folder: &Path, bound: &str) -> Result<u64> {
    let (mut store, mut options) =
        (Store::open_as(folder.with_extension("store"), "edge")?, IngestOptions::default());
    options.series.error = Bounds::default().with_text(bound)?;
    ripplestream::ingest(&mut store, &[folder], &options, &())?;
    Ok(store.bytes()?)
}

/// Opens a store, and reads all of a stream.
fn read_ms(store: &Path, stream: &str, rows: u64) -> Result<f64> {
    median_ms(31, || {
        let batches = series::read(&Store::open(store)?, stream, &Selection::default())?;
        let read = batches.map(|rows| Ok(rows?.num_rows() as u64)).sum::<Result<u64>>()?;
        ensure!(read == rows, "{stream} has {read} rows");
        Ok(())
    })
}

/// A whole process, which exports a stream as CSV.
fn export_ms(store: &Path, stream: &str) -> Result<f64> {
    median_ms(11, || {
        let output = command()?.arg("export").arg(store).args(["--stream", stream, "-o", "-"]).output()?;
        ensure!(output.status.success(), "the export failed");
        Ok(())
    })
}
