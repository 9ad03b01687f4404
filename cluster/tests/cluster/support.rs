use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, fs};

use ripplestream_cluster::{
    Departure, Device, Outcome, Pipeline, Result, Server, Task, Worker, Workflow, devices,
};
use ripplestream_testing::nats::Client;
use ripplestream_testing::{program, servers};
use serde_json::Value;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

/// A server, and a folder.
pub struct Rig {
    pub nats: servers::Server,
    pub folder: TempDir,
}

impl Rig {
    pub fn new() -> Option<Self> {
        Self::with(tempfile::tempdir().unwrap(), "")
    }

    pub fn with(folder: TempDir, settings: &str) -> Option<Self> {
        program("nats-server")?;
        Some(Self { nats: servers::Server::nats(folder.path(), settings).unwrap(), folder })
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}?lease=1s", self.nats.port)
    }

    pub fn server(&self) -> Server {
        self.url().parse().unwrap()
    }

    pub fn devices(&self) -> Vec<Device> {
        devices(&self.server(), Duration::from_millis(300)).unwrap()
    }

    /// JetStream's answer to a request of its API.
    pub fn ask(&self, subject: &str) -> Value {
        let mut client = Client::connect(self.nats.port, "answer").unwrap();
        client.request(&format!("$JS.API.{subject}"), "answer", "").unwrap().parse().unwrap()
    }

    pub fn join(&self, worker: Worker) -> Thread {
        Thread::start(self.server(), worker)
    }

    pub fn spawn(&self, name: &str) -> Process {
        self.spawn_by(Command::new(env::current_exe().unwrap()), &self.url(), name)
    }

    /// Has a command run this program as [`worker_process`].
    pub fn spawn_by(&self, mut command: Command, url: &str, name: &str) -> Process {
        command.args(["--exact", "support::worker_process", "--ignored"]).stdout(Stdio::null());
        command.env("WORKER_URL", url).env("WORKER_NAME", name).current_dir(self.folder.path());
        Process(command.spawn().unwrap())
    }

    /// Starts a pipeline, and waits until this many devices have tasks.
    pub fn start(&self, tasks: impl IntoIterator<Item = Task>, workers: usize) -> Pipeline {
        let pipeline = Pipeline::start(&self.server(), Workflow::new(tasks)).unwrap();
        until_mapped(&pipeline, workers);
        pipeline
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The name of the process that is holding the item `hold`.
    pub fn holder(&self) -> String {
        let name = || fs::read_to_string(self.path("holder")).unwrap_or_default();
        until("a worker holds the item", || !name().is_empty());
        name()
    }
}

pub struct Thread(Arc<AtomicBool>, Option<JoinHandle<Result<Departure>>>);

impl Thread {
    pub fn start(server: Server, worker: Worker) -> Self {
        let is_told = Arc::new(AtomicBool::new(false));
        Self(is_told.clone(), Some(thread::spawn(move || worker.run(&server, || is_told.load(Relaxed)))))
    }

    pub fn leave(self) -> Departure {
        self.0.store(true, Relaxed);
        self.end().unwrap()
    }

    /// Waits for it to end by itself.
    pub fn end(mut self) -> Result<Departure> {
        let thread = self.1.take().unwrap();
        until("the worker has ended", || thread.is_finished());
        thread.join().unwrap()
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// It is killed when it is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A worker with [`shout`]. It dies of the item `poison`, and the first to get `hold` keeps that for a while.
#[test]
#[ignore = "other tests run it"]
fn worker_process() {
    let (Ok(url), Ok(name)) = (env::var("WORKER_URL"), env::var("WORKER_NAME")) else { return };
    let own = name.clone();
    let task = Task::new("shout", move |item| {
        if item == b"poison" {
            std::process::exit(9);
        } else if item == b"hold" && fs::File::create_new("holder").is_ok() {
            fs::write("holder", &own)?;
            until("the item is released", || fs::exists("release").unwrap());
        }
        thread::sleep(Duration::from_millis(5));
        Ok(Some(item.to_ascii_uppercase()))
    });
    worker(&name, [task]).run(&url.parse().unwrap(), || false).unwrap();
}

pub fn shout() -> Task {
    Task::new("shout", |item| Ok(Some(item.to_ascii_uppercase())))
}

pub fn worker(name: &str, tasks: impl IntoIterator<Item = Task>) -> Worker {
    let mut worker = Worker::new(tasks);
    (worker.name, worker.threads, worker.power_supply) = (name.into(), 1, "/nonexistent".into());
    worker
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came about that {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn until_mapped(pipeline: &Pipeline, workers: usize) {
    let mapped = || pipeline.mapping().map(|mapping| mapping.tasks.values().map(Vec::len).sum());
    until(&format!("{workers} workers are mapped"), || mapped() == Some(workers));
}

#[track_caller]
pub fn next(pipeline: &Pipeline) -> Outcome {
    pipeline.receive(PATIENCE).unwrap_or_else(|| panic!("no outcome came: {:?}", pipeline.notices()))
}

pub fn submit(pipeline: &Pipeline, count: usize) -> Vec<(u64, String)> {
    (0..count).map(|n| format!("item {n}")).map(|text| (pipeline.submit(&*text).unwrap(), text)).collect()
}

/// Checks that each item comes back shouted, exactly once, and returns who did each. The initiator is "".
#[track_caller]
pub fn shouted(pipeline: &Pipeline, items: &[(u64, String)]) -> Vec<String> {
    let mut outcomes: Vec<Outcome> = items.iter().map(|_| next(pipeline)).collect();
    assert!(pipeline.receive(Duration::ZERO).is_none());
    outcomes.sort_by_key(|outcome| outcome.id);
    for (outcome, (id, text)) in outcomes.iter().zip(items) {
        assert_eq!((outcome.id, &outcome.output), (*id, &Ok(Some(text.to_uppercase().into_bytes()))));
    }
    outcomes.iter().map(|outcome| outcome.workers[0].clone().unwrap_or_default()).collect()
}

/// Keeps the pipeline busy until this worker has done an item.
#[track_caller]
pub fn until_used(pipeline: &Pipeline, name: &str) {
    until(&format!("{name:?} is at work"), || {
        shouted(pipeline, &submit(pipeline, 8)).iter().any(|it| it == name)
    });
}
