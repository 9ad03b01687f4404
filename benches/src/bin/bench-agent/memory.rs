//! The agent's peak memory, once it has compacted a few times.
//!
//! Each agent is embedded in a process of its own, which hands it the messages of a commit without the waits.

use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use ripplestream::Store;
use ripplestream::series::{self, Selection};
use ripplestream_benches::number_after;
use serde_json::{Value, json};

use crate::site::{Site, median_ms};

/// The sensors, the messages of each in a commit, and the commits. The agent keeps a few streams for itself.
const CASES: [(usize, u64, u64); 4] = [(450, 60, 600), (4_500, 60, 40), (5_000, 1, 220), (49_990, 1, 40)];
/// What `ripplestream agent` sets for itself.
const ALLOCATOR: [(&str, &str); 2] = [("MALLOC_ARENA_MAX", "1"), ("MALLOC_MMAP_THRESHOLD_", "65536")];
/// Tells a process which case it is.
const CASE: &str = "RIPPLESTREAM_BENCH_CASE";

pub fn run() -> Result<Vec<Value>> {
    if let Ok(case) = env::var(CASE) {
        println!("{}", measure(CASES[case.parse::<usize>()?])?);
        std::process::exit(0);
    }
    let in_a_process = |case: usize| {
        let output = Command::new(env::current_exe()?)
            .arg("memory")
            .env(CASE, case.to_string())
            .envs(ALLOCATOR)
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    };
    (0..CASES.len()).map(in_a_process).collect()
}

fn measure((sensors, rounds, commits): (usize, u64, u64)) -> Result<Value> {
    let (mut site, start) = (Site::new(sensors, "push = \"core\"", "error = 0.5")?, Instant::now());
    for _ in 0..commits {
        (1..rounds).try_for_each(|_| site.submit())?;
        site.commit()?;
    }
    let (folder, seconds) = (site.stop()?, start.elapsed().as_secs_f64());
    let status = fs::read("/proc/self/status")?;
    let megabytes =
        |label| anyhow::Ok(number_after(label, &status).context("no such figure")? as f64 * 1024.0 / 1e6);
    let reading = median_ms(3, || {
        let mut batches =
            series::read(&Store::open(folder.path().join("core"))?, "sensors/7", &Selection::default())?;
        Ok(batches.try_for_each(|rows| rows.map(drop))?)
    })?;
    Ok(json!({
        "sensors": sensors,
        "messages of each in a commit": rounds,
        "commits": commits,
        "seconds a commit": seconds / commits as f64,
        "peak MB": megabytes("VmHWM:")?,
        "of which the program's files": megabytes("RssFile:")?,
        "reading a stream, ms": reading,
    }))
}
