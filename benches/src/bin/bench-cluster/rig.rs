//! A server beside the initiator, and workers that are processes at the far end of a link.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::Result;
use ripplestream::cluster::{Server, Task, Worker};
use ripplestream_benches::{Bench, command};
use ripplestream_testing::line::{Line, Shape};
use ripplestream_testing::servers;
use ripplestream_video::{Detector, Measurer, Request};

/// What an emulated device takes for a frame.
pub const PACE: Duration = Duration::from_millis(100);
/// The paper's Table I.
pub const WIFI: Shape = Shape { outward: 16.58, inward: 26.9, round_trip: Duration::from_millis(144) };
pub const CLOUD: Shape = Shape { outward: 1.24, inward: 1.63, round_trip: Duration::from_millis(482) };

const AS_DEVICE: &str = "as-device";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// `ripplestream worker --threads 1`.
    Real,
    /// Does the same work, and then waits until [`PACE`] has passed.
    Emulated,
}

/// It is killed when it is dropped.
pub struct Process {
    pub name: String,
    child: Child,
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub struct Rig<'a> {
    bench: &'a Bench,
    line: Option<Line>,
    nats: servers::Server,
}

impl<'a> Rig<'a> {
    pub fn new(bench: &'a Bench, link: Option<Shape>) -> Result<Self> {
        let nats = servers::Server::nats(&bench.path(""), "")?;
        Ok(Self { bench, line: link.map(|shape| Line::to(nats.port, shape)).transpose()?, nats })
    }

    pub fn server(&self) -> Result<Server> {
        Ok(format!("nats://127.0.0.1:{}", self.nats.port).parse()?)
    }

    pub fn spawn(&self, kind: Kind, name: String) -> Result<Process> {
        let url = format!("nats://127.0.0.1:{}", self.line.as_ref().map_or(self.nats.port, |line| line.port));
        let (mut command, arguments) = match kind {
            Kind::Real => (command()?, format!("worker --threads 1 --server {url} --name {name}")),
            Kind::Emulated => (Command::new(env::current_exe()?), format!("{AS_DEVICE} {url} {name}")),
        };
        command.args(arguments.split(' ')).env("RIPPLESTREAM_DETECTOR", self.bench.path("detector.onnx"));
        Ok(Process { child: command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, name })
    }
}

/// Runs an emulated device, if this process was started as one.
pub fn act_as_device() -> Option<Result<()>> {
    let [_, _, url, name] =
        Vec::from_iter(env::args()).try_into().ok().filter(|all: &[_; 4]| all[1] == AS_DEVICE)?;
    let run = || {
        let measurer = Measurer::new(Some(&Detector::new(None)), &())?;
        let (task, version) = (measurer.name(), measurer.version());
        let task = Task::new(task, move |request| {
            let request = Request::decode(request)?;
            Ok(Some(paced(|| measurer.measure(&request))?))
        });
        let mut worker = Worker::new([task.version(&version)]);
        (worker.name, worker.threads) = (name, 1);
        Ok(worker.run(&url.parse()?, || false).map(drop)?)
    };
    Some(run())
}

pub fn paced<T>(work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    thread::sleep(PACE.saturating_sub(start.elapsed()));
    result
}
