//! Topics that each send one message and are never heard of again, as those with a serial number do.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use ripplestream::Store;
use ripplestream_benches::number_after;
use serde_json::{Value, json};

use crate::site::Site;

const NEW_TOPICS: usize = 1_000;
/// The commits of one line of the table. They bring twice as many topics as a store may have.
const ROUND: usize = 100;
const ROUNDS: usize = 10;
/// Data is kept by the clock, so the commits must not come faster than it is pruned.
const PACE: Duration = Duration::from_millis(150);

pub fn run() -> Result<Vec<Value>> {
    let site = Site::new(0, "push = \"core\"\nkeep = \"1s\"\ncompact_core = false", "")?;
    let (mut rows, mut topics) = (Vec::new(), 0);
    for _ in 0..ROUNDS {
        let (mut busy, mut most_bytes, mut most_streams) = (Duration::ZERO, 0, 0);
        for commit in 0..ROUND {
            let start = Instant::now();
            site.agent
                .submit((topics..topics + NEW_TOPICS).map(|serial| (format!("parcels/{serial}"), "1")))?;
            site.agent.commit()?;
            topics += NEW_TOPICS;
            busy += start.elapsed();
            thread::sleep(PACE.saturating_sub(start.elapsed()));
            if commit % 3 == 0 {
                let edge = Store::open(site.path("edge"))?;
                most_bytes = edge.bytes()?.max(most_bytes);
                most_streams = edge.streams().count().max(most_streams);
            }
        }
        let peak = number_after("VmHWM:", &fs::read("/proc/self/status")?).context("no such figure")?;
        rows.push(json!({
            "topics so far": topics,
            "most streams at the edge": most_streams,
            "its most bytes": most_bytes,
            "a commit, ms": 1e3 * busy.as_secs_f64() / ROUND as f64,
            "peak MB, with a reader of the edge": peak as f64 * 1024.0 / 1e6,
        }));
    }
    let folder = site.stop()?;
    let core = Store::open(folder.path().join("core"))?;
    let arrived = core.streams().filter(|it| it.name().starts_with("parcels/") && it.items() == 1).count();
    ensure!(arrived == topics, "the core has {arrived} of {topics} topics");
    Ok(rows)
}
