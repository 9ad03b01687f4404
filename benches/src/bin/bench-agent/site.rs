//! An agent in this process, which commits without the waits between commits.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use ripplestream::agent::{Agent, Config};
use ripplestream_brokers::Protocol;
use tempfile::TempDir;

use crate::rig::Sensors;

pub struct Site {
    pub agent: Agent,
    pub sensors: Sensors,
    pub commits: u64,
    folder: TempDir,
}

impl Site {
    /// Each sensor reports once a minute. `top` and `source` are added to the agent's file, and to its source.
    pub fn new(sensors: usize, top: &str, source: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("agent.toml");
        fs::write(
            &file,
            format!("store = \"edge\"\ninterval = \"1d\"\n{top}\n[[source]]\nembedded = true\n{source}"),
        )?;
        let agent = Agent::start(Config::load(file)?)?;
        Ok(Self { agent, sensors: Sensors::new(Protocol::Mqtt, sensors).every(60), commits: 0, folder })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Hands the agent a message of each sensor.
    pub fn submit(&mut self) -> Result<()> {
        Ok(self
            .agent
            .submit(self.sensors.round().into_iter().map(|message| (message.topic, message.payload)))?)
    }

    /// The same, and has it commit.
    pub fn commit(&mut self) -> Result<()> {
        self.submit()?;
        self.commits += 1;
        Ok(self.agent.commit()?)
    }

    /// Stops the agent, and gives its folder.
    pub fn stop(self) -> Result<TempDir> {
        self.agent.stop()?;
        Ok(self.folder)
    }
}

/// The median time of some runs, in milliseconds.
pub fn median_ms(runs: usize, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let time = |_| {
        let start = Instant::now();
        work().map(|()| 1e3 * start.elapsed().as_secs_f64())
    };
    let mut times = (0..runs).map(time).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[runs / 2])
}
