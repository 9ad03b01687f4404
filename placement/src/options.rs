use std::str::FromStr;
use std::time::Duration;

use ripplestream_settings::Given;
use serde::Serialize;

use crate::{Error, Result};

const MAX_EVENTS: u64 = 100_000_000;

/// What a plan makes as small as it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Objective {
    /// The sum of every task's and every flow's time for one event, in milliseconds.
    Latency,
    /// The bytes a second that pass between the edge and the cloud.
    Wan,
    /// The millijoules that edge devices take for each event of a source.
    Energy,
}

/// How to plan and to simulate.
#[derive(Clone, Debug, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct Options {
    /// What to make small: `latency`, which is the default, `wan` for the bytes between edge and cloud, or the
    /// edge's `energy`.
    pub objective: Objective,
    /// Let the simulator improve on the solver's plan.
    pub refine: bool,
    /// How long the solver may look for a better plan or a proof, and as long again to name a conflict. The default
    /// is 5s.
    #[option(value = "DURATION", with = Given::duration)]
    pub time_limit: Duration,
    /// At least how many events the sources make in a simulation, after its warm-up. The default is 100,000.
    #[option(value = "N")]
    pub events: u64,
    /// The seed of the simulation.
    #[option(value = "N")]
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        let time_limit = Duration::from_secs(5);
        Self { objective: Objective::Latency, refine: true, time_limit, events: 100_000, seed: 0 }
    }
}

impl Options {
    pub(crate) fn check(&self) -> Result<()> {
        match self.events {
            1..=MAX_EVENTS => Ok(()),
            events => Err(Error::Usage(format!("give --events from 1 to {MAX_EVENTS}, and not {events}"))),
        }
    }
}

impl Objective {
    pub(crate) fn unit(self) -> &'static str {
        match self {
            Self::Latency => "ms",
            Self::Wan => "B/s",
            Self::Energy => "mJ",
        }
    }
}

impl FromStr for Objective {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_lowercase() {
            "latency" => Ok(Self::Latency),
            "wan" => Ok(Self::Wan),
            "energy" => Ok(Self::Energy),
            _ => Err(Error::Usage(format!("{name:?} is not an objective; choose latency, wan or energy"))),
        }
    }
}
