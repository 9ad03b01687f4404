//! A year's commits, pushes, compactions and prunings, without the waits between them.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use ripplestream::Store;
use ripplestream::agent::{Agent, Config};
use ripplestream_brokers::Protocol;
use serde_json::{Value, json};

use crate::rig::Sensors;

const DAYS: [u64; 6] = [1, 7, 30, 91, 182, 365];
const SENSORS: usize = 10;
/// So that it is reached within the first months.
const QUOTA: &str = "4MB";

pub fn run(minutes: u64) -> Result<Vec<Value>> {
    let folder = tempfile::tempdir()?;
    let [file, edge, core] = ["agent.toml", "edge", "core"].map(|name| folder.path().join(name));
    let top = format!("store = \"edge\"\npush = \"core\"\ninterval = \"{minutes}m\"\nquota = {QUOTA:?}");
    fs::write(&file, format!("{top}\n[[source]]\nembedded = true\nerror = 0.5"))?;
    let (mut agent, mut sensors) =
        (Agent::start(Config::load(&file)?)?, Sensors::new(Protocol::Mqtt, SENSORS));
    let (mut commits, mut rows) = (0, Vec::new());
    for day in DAYS {
        let (start, first, mut most) = (Instant::now(), commits, [0, 0]);
        while commits < day * 24 * 60 / minutes {
            agent.submit(sensors.next(SENSORS as u64).into_iter().map(|it| (it.topic, it.payload)))?;
            agent.commit()?;
            commits += 1;
            if commits % 37 == 0 {
                most = [most[0].max(files(&edge).0), most[1].max(files(&core).0)];
            }
        }
        let per_commit = start.elapsed().as_secs_f64() / (commits - first) as f64;
        agent.stop()?;
        let start = Instant::now();
        agent = Agent::start(Config::load(&file)?)?;
        let (started, start) = (start.elapsed(), Instant::now());
        let (store, opened) = (Store::open(&core)?, start.elapsed());
        ensure!(
            store.streams().map(|stream| stream.items()).sum::<u64>() == sensors.sent,
            "the core lacks rows"
        );
        rows.push(json!({
            "day": day,
            "commits": commits,
            "most files, edge": most[0],
            "most files, core": most[1],
            "edge MB": files(&edge).1 as f64 / 1e6,
            "core MB": files(&core).1 as f64 / 1e6,
            "start-up, ms": 1e3 * started.as_secs_f64(),
            "opening the core, ms": 1e3 * opened.as_secs_f64(),
            "a commit, ms": 1e3 * per_commit,
        }));
    }
    Ok(agent.stop().map(|()| rows)?)
}

/// The number of files in a folder, and their size.
fn files(folder: &Path) -> (u64, u64) {
    let files = walkdir::WalkDir::new(folder).into_iter().filter_map(|file| file.ok()?.metadata().ok());
    files.filter(|file| file.is_file()).fold((0, 0), |(count, bytes), file| (count + 1, bytes + file.len()))
}
