//! Tasks, and workflows made of them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::connection::LIFETIME;
use crate::wire::{Id, Job, MAX_QUEUES, Packet, PacketKind, Queue, Stage};
use crate::{
    Device, Error, MAX_ITEM_BYTES, Mapping, Policy, Properties, Requirement, Result, TaskHosts, check_name,
};

const MAX_MESSAGE_CHARS: usize = 1000;
pub(crate) const MALFORMED: &str = "it sent a malformed reply";

/// What a task's function and its check return. `?` turns any error into one.
pub type TaskResult<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

type Run = dyn Fn(&[u8]) -> TaskResult<Option<Vec<u8>>> + Send + Sync;
type Check = dyn Fn(&[u8], Option<&[u8]>) -> TaskResult<bool> + Send + Sync;

/// A function from bytes to bytes, known by its name and version. Only those two ever travel.
#[derive(Clone)]
pub struct Task {
    pub(crate) name: String,
    pub(crate) version: String,
    requirements: Vec<Requirement>,
    run: Option<Arc<Run>>,
    check: Option<Arc<Check>>,
}

impl Task {
    /// A task that is installed here. `run` returns its output, or `None` to drop the item. It may be given an item
    /// more than once, and be called on several threads at once.
    pub fn new(
        name: &str,
        run: impl Fn(&[u8]) -> TaskResult<Option<Vec<u8>>> + Send + Sync + 'static,
    ) -> Self {
        Self { run: Some(Arc::new(run)), ..Self::remote(name) }
    }

    /// A task that only workers have. Its items wait while there is none.
    pub fn remote(name: &str) -> Self {
        Self { name: name.into(), version: String::new(), requirements: Vec::new(), run: None, check: None }
    }

    /// Names whatever the output depends on, such as a model and its settings. A worker whose task has another
    /// version than the initiator's is not used.
    #[must_use]
    pub fn version(self, version: &str) -> Self {
        Self { version: version.into(), ..self }
    }

    /// Adds a requirement that a device must meet to be given this task.
    #[must_use]
    pub fn require(mut self, requirement: Requirement) -> Self {
        self.requirements.push(requirement);
        self
    }

    /// Has the initiator judge each input and the output that a worker sent for it, which is `None` if the worker
    /// dropped the item. If `check` says no or fails, the item is done again, and that worker gets no more.
    #[must_use]
    pub fn check(
        self,
        check: impl Fn(&[u8], Option<&[u8]>) -> TaskResult<bool> + Send + Sync + 'static,
    ) -> Self {
        Self { check: Some(Arc::new(check)), ..self }
    }

    pub(crate) fn is_installed(&self) -> bool {
        self.run.is_some()
    }

    /// Says why a worker's output is refused.
    pub(crate) fn judge(&self, input: &[u8], output: Option<&[u8]>) -> std::result::Result<(), String> {
        let check = || self.check.as_ref().map_or(Ok(true), |check| check(input, output));
        match caught(check) {
            Ok(true) => Ok(()),
            Ok(false) => Err(MALFORMED.into()),
            Err(error) => Err(format!("the check of its reply failed: {error}")),
        }
    }

    /// Runs it, and returns the reply.
    pub(crate) fn perform(&self, input: &[u8]) -> Packet {
        let start = Instant::now();
        let run = || self.run.as_ref().map_or(Err("it is not installed".into()), |run| run(input));
        let (kind, body) = match caught(run) {
            Ok(Some(output)) if output.len() > MAX_ITEM_BYTES => {
                (PacketKind::Failed, "its output is over 64 MiB".into())
            }
            Ok(Some(output)) => (PacketKind::Data, output),
            Ok(None) => (PacketKind::Dropped, Vec::new()),
            Err(error) => (PacketKind::Failed, message(&error.to_string()).into()),
        };
        Packet::reply(kind, start.elapsed(), body)
    }
}

fn caught<T>(users_code: impl FnOnce() -> TaskResult<T>) -> TaskResult<T> {
    catch_unwind(AssertUnwindSafe(users_code)).unwrap_or(Err("it panicked".into()))
}

/// Another node's text, made fit to show.
pub(crate) fn message(text: &str) -> String {
    text.chars().take(MAX_MESSAGE_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

pub(crate) fn check_tasks(tasks: &[Task]) -> Result<()> {
    if !(1..=MAX_QUEUES).contains(&tasks.len()) {
        return Err(Error::Usage(format!("give from 1 to {MAX_QUEUES} tasks")));
    }
    for (index, task) in tasks.iter().enumerate() {
        check_name("a task", &task.name)?;
        if tasks[..index].iter().any(|other| other.name == task.name) {
            return Err(Error::Usage(format!("two tasks are called {:?}", task.name)));
        }
    }
    Ok(())
}

/// Tasks that each item passes through in turn, and how to choose devices for them.
#[derive(Clone)]
#[non_exhaustive]
pub struct Workflow {
    /// The tasks, in order.
    pub tasks: Vec<Task>,
    /// A device is used only if it meets them all.
    pub policies: Vec<Policy>,
    /// Maps the tasks, in place of first fit.
    pub plan: Option<TaskHosts>,
    /// An item is set aside if it waits this long at the server, or is this long with a worker: 5 minutes, and at most
    /// an hour.
    pub timeout: Duration,
    /// How many items the initiator works on at once when it has no workers. By default, one for each core.
    pub threads: usize,
}

impl Workflow {
    /// A workflow with no policies.
    pub fn new(tasks: impl IntoIterator<Item = Task>) -> Self {
        let (tasks, timeout) = (tasks.into_iter().collect(), Duration::from_secs(300));
        Self { tasks, policies: Vec::new(), plan: None, timeout, threads: cores() }
    }

    /// The mapping that it would start with on these devices.
    pub fn mapping(&self, devices: &[Device]) -> Mapping {
        crate::mapping::assign(&self.job(), devices.into(), "").mapping
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.timeout.is_zero() || self.timeout > LIFETIME {
            return Err(Error::Usage("the timeout must be above 0, and at most an hour".into()));
        }
        check_threads(self.threads).and(check_tasks(&self.tasks))
    }

    pub(crate) fn job(&self) -> Job {
        let stage = |task: &Task| Stage {
            task: task.name.clone(),
            version: task.version.clone(),
            requirements: task.requirements.clone(),
            seconds: 0.0,
        };
        Job {
            id: Id::random(),
            stages: self.tasks.iter().map(stage).collect(),
            queues: (0..self.tasks.len())
                .map(|stage| Queue { stage, attributes: Properties::new() })
                .collect(),
            policies: self.policies.clone(),
            plan: self.plan.clone(),
            barred: Vec::new(),
            round_trip_ms: 0.0,
        }
    }
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(256)
}

pub(crate) fn check_threads(threads: usize) -> Result<()> {
    match threads {
        1..=256 => Ok(()),
        _ => Err(Error::Usage(format!("give from 1 to 256 threads, not {threads}"))),
    }
}
