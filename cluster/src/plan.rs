//! A placement from `ripplestream plan`, in place of first fit.

use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::policy::{is_same, parse_json, read_text};
use crate::{Device, Error, Result};

/// Which host runs each task. It is read from the JSON that `ripplestream plan --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(expecting = "what `ripplestream plan --json` prints")]
pub struct TaskHosts {
    format: u32,
    tasks: Vec<Placed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Placed {
    name: String,
    host: String,
    device: usize,
    devices: usize,
    copies: usize,
}

impl Placed {
    fn is_on(&self, device: &Device) -> bool {
        let name = device.name.as_str().into();
        is_same(device.properties.get("host").unwrap_or(&name), &self.host.as_str().into())
    }
}

impl TaskHosts {
    /// Reads a file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), &read_text(path.as_ref())?)
    }

    fn read(path: &Path, text: &str) -> Result<Self> {
        let advice = |error| Error::Usage(format!("{error}; give what `ripplestream plan --json` prints"));
        match parse_json::<Self>(path, text).map_err(advice)? {
            plan @ Self { format: 1, .. } => Ok(plan),
            Self { format, .. } => {
                Err(Error::Usage(format!("{}: this release knows format 1, not {format}", path.display())))
            }
        }
    }

    /// Which of the devices that are fit for a task are to run it. Those of its host are numbered in order, and where
    /// the host has fewer than were planned for, the numbers wrap around.
    pub(crate) fn choose(&self, task: &str, fit: &[usize], devices: &[Device]) -> Vec<usize> {
        let Some(placed) = self.find(task) else { return Vec::new() };
        let own: Vec<usize> = fit.iter().copied().filter(|&index| placed.is_on(&devices[index])).collect();
        let wanted = placed.devices.min(placed.copies).min(own.len());
        (0..wanted).map(|copy| own[(placed.device % own.len() + copy) % own.len()]).collect()
    }

    /// Why a device that is fit for a task was not chosen.
    pub(crate) fn why_not(&self, task: &str, device: &Device) -> String {
        match self.find(task) {
            None => format!("the plan has no task {task:?}"),
            Some(placed) if placed.is_on(device) => format!("the plan has enough devices for {task:?}"),
            Some(Placed { host, .. }) => {
                format!("the plan puts {task:?} on devices with the property host={host}")
            }
        }
    }

    fn find(&self, task: &str) -> Option<&Placed> {
        self.tasks.iter().find(|placed| placed.name == task)
    }
}

impl FromStr for TaskHosts {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self> {
        Self::read(Path::new("the plan"), json)
    }
}
