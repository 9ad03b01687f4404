//! A device that lends its processor to a cluster.

mod machine;
mod options;
mod session;
mod slot;
mod state;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ripplestream_settings::{Given, Options};
use tokio::time::sleep;
use tracing::{info, warn};

use self::state::State;
use crate::connection::Connection;
use crate::task::{check_tasks, check_threads, cores};
use crate::{Error, Properties, Result, Server, Task, block_on, check_name, failed, host_name};

const POLL: Duration = Duration::from_millis(50);
const MAX_DESCRIPTION_BYTES: usize = 64 << 10;
/// The properties that only the worker can know.
const OWN: [&str; 9] =
    ["name", "tasks", "threads", "share", "slots", "round_trip_ms", "coordinator", "items", "busy_seconds"];

/// The settings of a worker. It only ever connects outward, and runs nothing but its own tasks.
#[derive(Clone, Options)]
#[non_exhaustive]
pub struct Worker {
    /// What it can do.
    #[option(skip)]
    pub tasks: Vec<Task>,
    /// What to call this device. The default is the host's name.
    pub name: String,
    /// Properties to add to its description, or to correct there, for policies and plans.
    #[option(alias = "property", value = "NAME=VALUE", many, set = options::add_properties)]
    pub properties: Properties,
    /// How many items it works on at once. The default is one for each core.
    #[option(value = "N")]
    pub threads: usize,
    /// The share of its time for which each thread may work, as 25% or 0.25. It rests after each item. The default is 100%.
    #[option(with = options::share)]
    pub share: f64,
    /// It leaves when it runs on a battery with less than this charge, in percent. With 0 it never does. The default is 20.
    #[option(alias = "min-battery", value = "PERCENT", with = options::charge)]
    pub min_battery_percent: f64,
    /// It leaves with an error if a task takes longer than this over one item, since a thread cannot be stopped.
    /// The default is a minute, or 20 seconds for the frames of footage.
    #[option(value = "DURATION", with = Given::duration)]
    pub time_limit: Duration,
    /// Where batteries are described. By default `/sys/class/power_supply`.
    #[option(skip)]
    pub power_supply: PathBuf,
}

/// Why a worker left, and what it had contributed.
#[derive(Clone, Copy, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Departure {
    /// Whether it left for its battery, and not because it was told to.
    pub battery_low: bool,
    /// The items for which its reply was the one that counted.
    pub items: u64,
    /// The time that it spent on those.
    pub busy_seconds: f64,
}

impl Default for Worker {
    fn default() -> Self {
        Self::new([])
    }
}

impl Worker {
    /// A worker with these tasks, which may use the whole processor.
    pub fn new(tasks: impl IntoIterator<Item = Task>) -> Self {
        Self {
            tasks: tasks.into_iter().collect(),
            name: host_name(),
            properties: Properties::new(),
            threads: cores(),
            share: 1.0,
            min_battery_percent: 20.0,
            time_limit: Duration::from_secs(60),
            power_supply: "/sys/class/power_supply".into(),
        }
    }

    /// Joins the cluster, and works until `should_leave` says so or the battery is low. It then finishes what it has
    /// begun. It fails if it cannot join at first; a server that is lost later is tried again for ever.
    pub fn run(&self, server: &Server, should_leave: impl Fn() -> bool) -> Result<Departure> {
        self.check()?;
        let state = Arc::new(State::new(self.clone()));
        let watch = async {
            loop {
                if state.is_stuck() {
                    return Err(failed(format!(
                        "a task has taken more than {:?} over one item",
                        self.time_limit
                    )));
                } else if should_leave() || state.is_battery_low() {
                    state.leaving.send_replace(true);
                }
                sleep(POLL).await;
            }
        };
        block_on(async {
            tokio::select! {
                biased;
                stuck = watch => stuck,
                left = stay(server, &state) => left,
            }
        })?;
        Ok(state.departure())
    }

    fn check(&self) -> Result<()> {
        check_name("a worker", &self.name)?;
        self.properties.keys().try_for_each(|name| check_name("a property", name))?;
        let fault = if let Some(name) = OWN.iter().find(|name| self.properties.contains_key(**name)) {
            format!("the property {name} cannot be set: the worker fills it in")
        } else if crate::wire::to_json(&self.properties).len() > MAX_DESCRIPTION_BYTES {
            "the properties take more than 64 KiB".into()
        } else if !(0.01..=1.0).contains(&self.share) {
            format!("the share must be from 0.01 (1%) to 1 (100%), not {}", self.share)
        } else if !(0.0..=100.0).contains(&self.min_battery_percent) {
            format!("the least charge must be from 0 to 100 percent, not {}", self.min_battery_percent)
        } else if self.time_limit.is_zero() {
            "the time limit must be above 0".into()
        } else if let Some(task) = self.tasks.iter().find(|task| !task.is_installed()) {
            format!("the task {:?} has no function to run", task.name)
        } else {
            return check_threads(self.threads).and(check_tasks(&self.tasks));
        };
        Err(Error::Usage(fault))
    }
}

/// Joins, and joins again whenever the connection fails, until the worker leaves.
async fn stay(server: &Server, state: &Arc<State>) -> Result<()> {
    let mut pause = None;
    loop {
        let join = async {
            sleep(pause.unwrap_or_default()).await;
            Connection::open(server).await
        };
        let connection = tokio::select! {
            biased;
            () = state.left() => return Ok(()),
            connection = join => match connection {
                Ok(connection) => Arc::new(connection),
                Err(error) if pause.is_none() => return Err(error),
                Err(_) => continue,
            },
        };
        info!(server = %server, name = state.worker.name, "joined");
        pause = Some(connection.beat());
        match session::serve(&connection, state).await {
            Ok(()) => return Ok(()),
            Err(error) => warn!(error = %error, "lost the cluster; trying again"),
        }
    }
}
