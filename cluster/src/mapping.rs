//! Choosing devices for tasks: Algorithm 1 of Dautov and Distefano, and then replication.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Device;
use crate::policy::is_same;
use crate::wire::{Assignment, Crew, Job, Queue, Stage};

const MAX_SLOTS: usize = 1024;
/// Only the initiator knows why.
pub(crate) const BARRED: &str = "the initiator has barred it";

/// Which devices run which tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mapping {
    /// The name of the node that made it.
    pub coordinator: String,
    /// The names of each task's devices. A task with none is left to the initiator.
    pub tasks: BTreeMap<String, Vec<String>>,
    /// Why the first task without a device has none.
    pub infeasible: Option<Infeasible>,
    /// The name of each device without a task, and the reason.
    pub unused: Vec<(String, String)>,
}

/// Why a task, which each names, has no device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Infeasible {
    /// No device was left for it.
    NotEnoughDevices(String),
    /// Devices were left, and none of them fits.
    UnallocatedTask(String),
}

impl fmt::Display for Infeasible {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotEnoughDevices(task) => write!(f, "not enough devices: none is left for {task:?}"),
            Self::UnallocatedTask(task) => write!(f, "unallocated task: no device fits {task:?}"),
        }
    }
}

/// The paper's algorithm stops at a task that it cannot place. This one names it, and goes on with the others.
pub(crate) fn assign(job: &Job, mut devices: Vec<Device>, coordinator: &str) -> Assignment {
    crate::device::sort(&mut devices);
    for device in &mut devices {
        let from_initiator = device.number("round_trip_ms") + job.round_trip_ms;
        device.properties.insert("round_trip_ms".into(), from_initiator.into());
    }
    let all = 0..devices.len();
    let fit: Vec<Vec<usize>> = (job.stages.iter())
        .map(|stage| all.clone().filter(|&index| check(job, stage, &devices[index]).is_ok()).collect())
        .collect();

    let (mut free, mut crews, mut infeasible) = (Vec::from_iter(all), Vec::new(), None);
    for (stage, fit) in job.stages.iter().zip(&fit) {
        let (crew, is_any_left) = match &job.plan {
            Some(plan) => (plan.choose(&stage.task, fit, &devices), !devices.is_empty()),
            None => {
                (Vec::from_iter(free.iter().copied().find(|index| fit.contains(index))), !free.is_empty())
            }
        };
        if crew.is_empty() {
            let kind = if is_any_left { Infeasible::UnallocatedTask } else { Infeasible::NotEnoughDevices };
            infeasible.get_or_insert_with(|| kind(stage.task.clone()));
        }
        free.retain(|index| !crew.contains(index));
        crews.push(crew);
    }
    if job.plan.is_none() {
        free.retain(|&spare| {
            let stage = neediest(job, &crews, &devices, spare, |stage| fit[stage].contains(&spare));
            stage.map(|stage| crews[stage].push(spare)).is_none()
        });
    }

    let name = |&index: &usize| devices[index].name.clone();
    let unused = |index: &usize| (name(index), why_unused(job, &devices[*index]));
    let tasks =
        job.stages.iter().zip(&crews).map(|(it, crew)| (it.task.clone(), crew.iter().map(name).collect()));
    let crew = |queue: &Queue| {
        let stage = job.stages.get(queue.stage)?;
        let own = crews[queue.stage].iter().map(|&index| &devices[index]).filter(|it| matches(queue, it));
        Some(Crew {
            task: stage.task.clone(),
            version: stage.version.clone(),
            devices: own.clone().map(|device| (device.id, device.name.clone())).collect(),
            slots: own.map(|device| (device.number("slots") as usize).clamp(1, MAX_SLOTS)).sum(),
        })
    };
    let (tasks, unused) = (tasks.collect(), free.iter().map(unused).collect());
    let mapping = Mapping { coordinator: coordinator.into(), tasks, infeasible, unused };
    Assignment { job: job.id, mapping, queues: job.queues.iter().map_while(crew).collect() }
}

/// The task for a spare device: one with items that only it can take, or else the slowest for the devices that it has.
fn neediest(
    job: &Job,
    crews: &[Vec<usize>],
    devices: &[Device],
    spare: usize,
    fits: impl Fn(usize) -> bool,
) -> Option<usize> {
    let need = |stage: usize| {
        let is_unserved = |queue: &&Queue| !crews[stage].iter().any(|&index| matches(queue, &devices[index]));
        let mut unserved = job.queues.iter().filter(|queue| queue.stage == stage).filter(is_unserved);
        let seconds = job.stages[stage].seconds.max(1e-9) / crews[stage].len() as f64;
        (unserved.any(|queue| matches(queue, &devices[spare])), seconds.to_bits())
    };
    (0..crews.len()).rev().filter(|&stage| fits(stage)).max_by_key(|&stage| need(stage))
}

fn matches(queue: &Queue, device: &Device) -> bool {
    queue
        .attributes
        .iter()
        .all(|(name, value)| device.properties.get(name).is_some_and(|it| is_same(it, value)))
}

fn check(job: &Job, stage: &Stage, device: &Device) -> Result<(), String> {
    if job.barred.contains(&device.id) {
        return Err(BARRED.into());
    }
    job.policies.iter().try_for_each(|policy| policy.check(&device.properties))?;
    let Stage { task, version, requirements, .. } = stage;
    match device.properties.get("tasks").and_then(|tasks| tasks.get(task)) {
        None => Err(format!("it lacks the task {task:?}")),
        Some(own) if own != version => Err(format!("its {task:?} is of version {own}, not {version:?}")),
        Some(_) => requirements.iter().try_for_each(|requirement| requirement.check(&device.properties)),
    }
}

fn why_unused(job: &Job, device: &Device) -> String {
    let reason = |stage: &Stage| {
        check(job, stage, device).err().or_else(|| Some(job.plan.as_ref()?.why_not(&stage.task, device)))
    };
    let mut reasons: Vec<String> = job.stages.iter().filter_map(reason).collect();
    reasons.dedup();
    reasons.join("; ")
}
