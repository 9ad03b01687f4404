//! What a commit costs with many kinds of device, with many streams, and when a column widens.

use std::fs;
use std::time::Instant;

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream::Store;
use ripplestream::agent::{Agent, Config};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The commits that are measured, after one that makes the streams and one that has spares of their columns.
const COMMITS: usize = 20;

/// An embedded agent, and devices with two integer fields.
struct Site {
    agent: Agent,
    folder: TempDir,
    levels: Vec<i64>,
    field_sets: usize,
    random: ChaCha8Rng,
    second: i64,
    message_bytes: usize,
}

impl Site {
    fn new(devices: usize, field_sets: usize) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("agent.toml");
        fs::write(&file, "store = \"edge\"\ninterval = \"1d\"\n[[source]]\nembedded = true")?;
        let (agent, random) = (Agent::start(Config::load(&file)?)?, ChaCha8Rng::seed_from_u64(1));
        Ok(Self {
            agent,
            folder,
            levels: vec![400; devices],
            field_sets,
            random,
            second: 0,
            message_bytes: 0,
        })
    }

    /// Commits so many messages of each device, and returns the milliseconds. The first `floats` devices send a fraction.
    fn commit(&mut self, messages: usize, floats: usize) -> Result<f64> {
        for _ in 0..messages {
            let time = jiff::Timestamp::from_second(1_767_225_600 + self.second)?;
            self.second += 1;
            let mut round = Vec::new();
            for (device, level) in self.levels.iter_mut().enumerate() {
                *level += self.random.random_range(-3..=3);
                let (set, fraction) = (device % self.field_sets, if device < floats { ".5" } else { "" });
                let payload = format!(
                    r#"{{"time": "{time}", "level_{set:04}": {level}{fraction}, "state_{set:04}": 1}}"#
                );
                self.message_bytes += payload.len();
                round.push((format!("devices/{device}"), payload));
            }
            self.agent.submit(round)?;
        }
        let start = Instant::now();
        self.agent.commit()?;
        Ok(1e3 * start.elapsed().as_secs_f64())
    }

    fn stored_bytes(&self) -> Result<u64> {
        Ok(Store::open(self.folder.path().join("edge"))?.bytes()?)
    }
}

pub fn field_sets() -> Result<Vec<Value>> {
    let mut rows = Vec::new();
    for (devices, messages) in [(500, 1), (500, 60), (5000, 1)] {
        for field_sets in [1, devices] {
            let mut site = Site::new(devices, field_sets)?;
            let first = site.commit(messages, 0)?;
            site.commit(messages, 0)?;
            let before = (site.stored_bytes()?, site.message_bytes);
            let mut times = (0..COMMITS).map(|_| site.commit(messages, 0)).collect::<Result<Vec<_>>>()?;
            times.sort_by(f64::total_cmp);
            let count = (COMMITS * devices * messages) as f64;
            rows.push(json!({
                "devices": devices,
                "field sets": field_sets,
                "messages of each in a commit": messages,
                "first commit, ms": first,
                "a later one, ms": times[COMMITS / 2],
                "bytes of a message": (site.message_bytes - before.1) as f64 / count,
                "stored": (site.stored_bytes()? - before.0) as f64 / count,
            }));
            site.agent.stop()?;
        }
    }
    Ok(rows)
}

pub fn widening() -> Result<Vec<Value>> {
    let measure = |commits: usize| {
        let mut site = Site::new(450, 1)?;
        let usual = (0..commits).try_fold(0.0, |_, _| site.commit(6, 0))?;
        let widening = site.commit(6, 10)?;
        site.agent.stop()?;
        Ok(
            json!({ "commits before": commits, "the last of those, ms": usual, "with ten first floats, ms": widening }),
        )
    };
    [60, 600].into_iter().map(measure).collect()
}
