//! Having a cluster measure frames. The picture check and every decision stay here, in frame order.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use ripplestream_cluster::{Outcome, Pipeline, Policy, Server, Task, TaskHosts, Worker, Workflow};
use ripplestream_errors::{Error, Result};
use ripplestream_settings::{Fault, Given, Value};
use ripplestream_store::Observer;
use ripplestream_video::{Detector, Features, Frame, Measurer, Request, Sketch};
use serde_json::json;

use super::Options;
use super::models::Told;

/// The frames that are waiting for their signatures may have this many pixels between them.
const PIXELS_IN_FLIGHT: usize = 64 << 20;
const FRAMES_IN_FLIGHT: usize = 512;
const TIMEOUT: Duration = Duration::from_secs(60);
/// A worker that takes this long over a frame has hung. The initiator waits long enough for another to try.
const TIME_LIMIT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(50);

/// A worker with the tasks that `ingest` offloads: `gist`, and `detect` unless the default model is not to be had.
///
/// `detector` is as in [`Options::detector`].
pub fn worker(detector: Option<std::path::PathBuf>, observer: &dyn Observer) -> Result<Worker> {
    let (detector, told) = (Detector::new(detector), Told(observer));
    let mut measurers = vec![Measurer::new(None, &told)?];
    match Measurer::new(Some(&detector), &told) {
        Err(error) if !detector.is_named() => {
            observer.tell(&format!("this worker cannot detect objects: {error}"))
        }
        measurer => measurers.push(measurer?),
    }
    let mut worker = Worker::new(measurers.iter().cloned().map(task));
    worker.properties.insert("models".into(), measurers.iter().filter_map(Measurer::model).collect());
    worker.time_limit = TIME_LIMIT;
    Ok(worker)
}

pub(crate) fn server(given: Given) -> ripplestream_settings::Result<Server> {
    Server::parse_in(given.text()?, given.folder.unwrap_or(Path::new(""))).map_err(Fault::new)
}

/// Each is a file of them, or one policy itself.
pub(crate) fn set_policies(options: &mut Options, given: Given) -> ripplestream_settings::Result<()> {
    let read = |one: Given| match one.value {
        Value::Map(_) => {
            serde_json::from_value(json!(one.value)).map(|policy| vec![policy]).map_err(Fault::new)
        }
        _ => Policy::load(one.path()?).map_err(Fault::new),
    };
    options.policies = given.items().map(read).collect::<ripplestream_settings::Result<Vec<_>>>()?.concat();
    Ok(())
}

/// A file, or a map whose `json` has what the file would.
pub(crate) fn plan(given: Given) -> ripplestream_settings::Result<TaskHosts> {
    match given.value {
        Value::Map(entries)
            if let [(key, json)] = &entries[..]
                && key == "json" =>
        {
            json.given().parsed()
        }
        _ => TaskHosts::load(given.path()?).map_err(Fault::new),
    }
}

fn task(measurer: Measurer) -> Task {
    let (name, version, judge) = (measurer.name(), measurer.version(), measurer.clone());
    Task::new(name, move |request| Ok(Some(measurer.measure(&Request::decode(request)?)?)))
        .version(&version)
        .check(move |request, reply| Ok(reply.is_some_and(|reply| judge.is_sound(request, reply))))
}

/// The last recording's pipeline, which spares the next one the round trips of joining.
#[derive(Clone, Default)]
pub(crate) struct Standby(Arc<Mutex<Option<Arc<Joined>>>>);

struct Joined {
    pipeline: Pipeline,
    /// The last two are the task's name and version.
    settings: (Server, Vec<Policy>, Option<TaskHosts>, &'static str, String),
}

impl Standby {
    fn swap(&self, joined: Option<Arc<Joined>>) -> Option<Arc<Joined>> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), joined)
    }
}

impl fmt::Debug for Standby {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

pub(super) struct Offload<'a, I> {
    sketches: I,
    joined: Arc<Joined>,
    standby: Standby,
    measurer: Measurer,
    is_trusted: bool,
    observer: &'a dyn Observer,
    /// In frame order, each with its item's id if it has one.
    waiting: VecDeque<(Frame, Option<Sketch>, Option<u64>)>,
    finished: HashMap<u64, Outcome>,
}

impl<'a, I: Iterator<Item = Result<(Frame, Option<Sketch>)>>> Offload<'a, I> {
    pub fn start(
        sketches: I,
        measurer: Measurer,
        server: &Server,
        options: &Options,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let (policies, plan, standby) = (&options.policies, &options.plan, options.standby.clone());
        let settings = (server.clone(), policies.clone(), plan.clone(), measurer.name(), measurer.version());
        let joined = match standby.swap(None).filter(|joined| joined.settings == settings) {
            Some(joined) => joined,
            None => {
                let mut workflow = Workflow::new([task(measurer.clone())]);
                (workflow.policies, workflow.plan) = (policies.clone(), plan.clone());
                (workflow.timeout, workflow.threads) = (TIMEOUT, rayon::current_num_threads().min(256));
                Arc::new(Joined { pipeline: Pipeline::start(server, workflow)?, settings })
            }
        };
        let (waiting, finished) = Default::default();
        Ok(Self {
            sketches,
            joined,
            standby,
            measurer,
            is_trusted: options.trust_workers,
            observer,
            waiting,
            finished,
        })
    }

    fn advance(&mut self) -> Result<Option<(Frame, Option<Features>)>> {
        loop {
            self.collect(Duration::ZERO);
            if self.has_room() && self.send_next()? {
                continue;
            } else if self.is_ready() {
                break;
            }
            self.observer.step(0)?;
            self.collect(POLL);
        }
        let Some((frame, sketch, id)) = self.waiting.pop_front() else {
            self.standby.swap(Some(self.joined.clone()));
            return Ok(None);
        };
        let outcome = id.and_then(|id| self.finished.remove(&id));
        let reply = outcome.map(|outcome| self.reply(outcome, &frame)).transpose()?;
        Ok(Some((
            frame,
            sketch.map(|sketch| sketch.complete(reply.as_deref(), self.is_trusted)).transpose()?,
        )))
    }

    fn is_ready(&self) -> bool {
        self.waiting.front().and_then(|(.., id)| *id).is_none_or(|id| self.finished.contains_key(&id))
    }

    /// While a slow worker has the first frame, the others are fed for as long as memory allows.
    fn has_room(&self) -> bool {
        let (window, finished) = (self.joined.pipeline.window(), self.finished.len());
        let fits = |frame: &Frame| (PIXELS_IN_FLIGHT / frame.picture.pixels()).clamp(2, FRAMES_IN_FLIGHT);
        self.waiting.back().is_none_or(|(last, ..)| self.waiting.len() < fits(last))
            && self.waiting.len() - finished < window
            && (finished < window || !self.is_ready())
    }

    /// Returns whether there was another frame.
    fn send_next(&mut self) -> Result<bool> {
        let Some((frame, sketch)) = self.sketches.next().transpose()? else { return Ok(false) };
        let request = sketch.as_ref().and_then(|sketch| sketch.request.clone());
        let id = request.map(|request| self.joined.pipeline.submit(request.to_vec())).transpose()?;
        self.waiting.push_back((frame, sketch, id));
        Ok(true)
    }

    /// Takes all that has finished, after waiting this long for the first.
    fn collect(&mut self, mut wait: Duration) {
        let pipeline = &self.joined.pipeline;
        while let Some(outcome) = pipeline.receive(std::mem::take(&mut wait)) {
            self.finished.insert(outcome.id, outcome);
        }
        pipeline.notices().iter().for_each(|notice| self.observer.tell(&format!("cluster: {notice}")));
    }

    /// No frame may be lost, so one that the cluster fails on is measured here.
    fn reply(&self, outcome: Outcome, frame: &Frame) -> Result<Vec<u8>> {
        match outcome.output {
            Ok(reply) => reply.ok_or_else(|| Error::Data(format!("{frame}: the worker gave no answer"))),
            Err(failure) => {
                let reply = self.measurer.measure(&Request::decode(&failure.input)?)?;
                self.observer.tell(&format!("cluster: {frame} was measured here, after {failure}"));
                Ok(reply)
            }
        }
    }
}

impl<I: Iterator<Item = Result<(Frame, Option<Sketch>)>>> Iterator for Offload<'_, I> {
    type Item = Result<(Frame, Option<Features>)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}
