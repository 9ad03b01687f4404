//! The initiator's side: items go in, and outcomes come out.

mod ledger;
mod notices;
mod session;

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::watch;

use self::ledger::Ledger;
use crate::{Mapping, Properties, Result, Server, Workflow, block_on, failed, lock};

/// Something to be worked on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Item {
    /// The first task's input.
    pub data: Vec<u8>,
    /// It goes only to workers that have these properties with these values.
    pub attributes: Properties,
    /// Of the items that are waiting at the initiator, those with the highest go first.
    pub priority: i32,
}

impl<T: Into<Vec<u8>>> From<T> for Item {
    fn from(data: T) -> Self {
        Self { data: data.into(), ..Self::default() }
    }
}

/// What became of an item. Each item has exactly one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// What [`Pipeline::submit`] returned.
    pub id: u64,
    /// The last task's output, or `None` if a task dropped the item.
    pub output: std::result::Result<Option<Vec<u8>>, Failure>,
    /// The name of the worker that ran each task, or `None` for the initiator.
    pub workers: Vec<Option<String>>,
    /// The time spent in tasks.
    pub processing: Duration,
    /// The time since it was submitted.
    pub response: Duration,
}

/// Why an item got no further. A worker's error counts once a second node has failed too, or if there is none.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{task}: {message}")]
#[non_exhaustive]
pub struct Failure {
    /// The task's name.
    pub task: String,
    /// The task's error, or why the item was set aside.
    pub message: String,
    /// Whether workers kept dying on it, or it passed the timeout.
    pub set_aside: bool,
    /// What the task was given.
    pub input: Vec<u8>,
}

/// A running workflow. Whatever no worker can take, it does itself, if it has the task.
///
/// Dropping it abandons the items that are not finished.
pub struct Pipeline {
    shared: Arc<Shared>,
    outcomes: Mutex<Receiver<Outcome>>,
    thread: Option<JoinHandle<Result<()>>>,
}

struct Shared {
    workflow: Workflow,
    ledger: Mutex<Ledger>,
    changes: watch::Sender<()>,
    closing: watch::Sender<bool>,
}

impl Shared {
    /// Changes the ledger, and wakes whatever acts on it.
    fn change<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let result = change(&mut lock(&self.ledger));
        self.changes.send_replace(());
        result
    }
}

impl Pipeline {
    /// Starts joining the cluster. It fails only for a wrong setting: trouble with the server is a notice.
    pub fn start(server: &Server, workflow: Workflow) -> Result<Self> {
        workflow.check()?;
        let (sender, outcomes) = mpsc::channel();
        let ledger = Mutex::new(Ledger::new(workflow.clone(), sender));
        let (changes, closing) = (watch::Sender::new(()), watch::Sender::new(false));
        let shared = Arc::new(Shared { workflow, ledger, changes, closing });
        let (server, theirs) = (server.clone(), shared.clone());
        let thread = thread::Builder::new().spawn(move || block_on(session::run(&server, &theirs)));
        Ok(Self { shared, outcomes: outcomes.into(), thread: Some(thread.map_err(failed)?) })
    }

    /// Adds an item without waiting, and returns its id: 0 for the first, and so on.
    ///
    /// It fails if 4,096 items are unfinished, or the workflow would need more than 64 queues: one for each task and
    /// each set of attributes.
    pub fn submit(&self, item: impl Into<Item>) -> Result<u64> {
        self.shared.change(|ledger| ledger.submit(item.into()))
    }

    /// The next outcome, in the order of finishing, or `None` if there is none within this time.
    pub fn receive(&self, wait: Duration) -> Option<Outcome> {
        lock(&self.outcomes).recv_timeout(wait).ok()
    }

    /// How many unfinished items keep the present workers busy.
    pub fn window(&self) -> usize {
        lock(&self.shared.ledger).window()
    }

    /// The mapping in force, unless there is no word from the cluster.
    pub fn mapping(&self) -> Option<Mapping> {
        lock(&self.shared.ledger).mapping()
    }

    /// What the user should know and has not been told, such as why a device is not used.
    pub fn notices(&self) -> Vec<String> {
        lock(&self.shared.ledger).notices.take()
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.shared.closing.send_replace(true);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
