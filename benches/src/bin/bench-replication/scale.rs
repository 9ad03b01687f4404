//! A store of 100,000 commits, beside one of 100.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use ripplestream::series::arrow_array::{ArrayRef, Float64Array, RecordBatch, TimestampSecondArray};
use ripplestream::series::{self, Options};
use ripplestream::{Mode, PushOptions, Replica, Store};
use ripplestream_benches::Bench;
use ripplestream_testing::proxy::Proxy;
use ripplestream_testing::replicas::s3_settings;
use serde_json::{Value, json};

const RUNS: usize = 9;

/// A commit of one row.
fn append(store: &mut Store) -> Result<u64> {
    let row = store.stream("meter").map_or(0, |stream| stream.items());
    let time: ArrayRef = Arc::new(TimestampSecondArray::from(vec![1_767_225_600 + 60 * row as i64]));
    let rows = RecordBatch::try_from_iter([
        ("time", time),
        ("value", Arc::new(Float64Array::from(vec![(row % 97) as f64]))),
    ])?;
    Ok(series::write(store, "meter", &rows.schema(), [Ok(rows)], Mode::Append, &Options::default(), &())?
        .total
        .bytes_stored)
}

fn milliseconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    work().map(|_| start.elapsed().as_secs_f64() * 1e3)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn measure(bench: &mut Bench, s3: u16) -> Result<()> {
    // Making the commits on a disk would take 400,000 syncs.
    let memory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())?;
    let mut rows = Vec::new();
    for commits in [100, 100_000] {
        let (name, made) = (format!("scale-{commits}"), memory.path().join(commits.to_string()));
        let mut store = Store::open_as(&made, "edge")?;
        (0..commits).try_for_each(|_| append(&mut store).map(drop))?;
        bench.run(std::process::Command::new("mv"), &format!("{} {name}", made.display()))?;
        bench.run(std::process::Command::new("sync"), "")?;
        let (edge, core) = (bench.path(&name), bench.path(&format!("{name}-core")));
        for is_compacted in [false, true] {
            if is_compacted {
                Store::open(&edge)?.compact(&())?;
            }
            let mut row = json!({ "commits": commits, "compacted": is_compacted, "files": std::fs::read_dir(edge.join("edge"))?.count() });
            time(&edge, &core, (s3, &format!("s3://core/{name}")), &mut row)?;
            rows.push(row);
        }
    }
    bench.report("Milliseconds for a further commit, each from opening the store", rows);
    Ok(())
}

fn time(edge: &Path, core: &Path, (s3, bucket): (u16, &str), row: &mut Value) -> Result<()> {
    let line = Proxy::to(s3)?;
    let push = |place: &Path| {
        let mut replica = Replica::open_with(place, s3_settings(line.port, "admin"))?;
        Ok(replica.push(&Store::open(edge)?, &PushOptions::default(), &())?.bytes)
    };
    let first = milliseconds(|| push(bucket.as_ref()))?;
    row["first push to S3"] =
        (row["compacted"] == false).then(|| format!("{first:.0}, in {} requests", line.requests())).into();
    push(core)?;
    let (requests, mut times, mut surplus) = (line.requests(), [const { Vec::new() }; 4], 0);
    for _ in 0..RUNS {
        let mut stored = 0;
        times[0].push(milliseconds(|| Ok(Store::open(edge)?))?);
        times[1]
            .push(milliseconds(|| append(&mut Store::open_as(edge, "edge")?).map(|bytes| stored = bytes))?);
        times[2].push(milliseconds(|| push(core))?);
        times[3].push(milliseconds(|| push(bucket.as_ref()).map(|sent| surplus += sent - stored))?);
    }
    for (name, times) in ["open", "append", "push to a directory", "push to S3"].into_iter().zip(times) {
        row[name] = median(times).into();
    }
    row["requests"] = ((line.requests() - requests) as f64 / RUNS as f64).into();
    row["bytes beyond the commit's"] = surplus.into();
    Ok(())
}
