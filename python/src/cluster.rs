//! Workers and pipelines whose tasks are Python functions. `ripplestream/cluster.py` wraps them.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::thread;
use std::time::Duration;

use pyo3::import_exception;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyDict, PyMapping};
use ripplestream::cluster::{
    self, Error, Failure, Item, Outcome, Policy, Requirement, Task, TaskHosts, Workflow,
};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::error::UsageError;
use crate::options::{apply, seconds, set, several};
use crate::work;

import_exception!(ripplestream._errors, ClusterError);

/// Each call into Python holds this for reading.
static CALLS: RwLock<()> = RwLock::new(());

pub fn add_to(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Worker>()?;
    module.add_class::<Pipeline>()?;
    module.add_function(wrap_pyfunction!(devices, module)?)?;
    module.add_function(wrap_pyfunction!(finish_tasks, module)?)
}

fn raise(error: Error) -> PyErr {
    match error {
        Error::Usage(message) => UsageError::new_err(message),
        other => ClusterError::new_err(other.to_string()),
    }
}

/// Whatever is made of JSON's kinds of value.
fn from_json<T: DeserializeOwned>(value: &Bound<PyAny>) -> PyResult<T> {
    let text: String = value.py().import("json")?.call_method1("dumps", (value,))?.extract()?;
    let parsed = serde_json::from_str(&text).and_then(serde_json::from_value);
    parsed.map_err(|error| UsageError::new_err(format!("{text}: {error}")))
}

/// A policy, a file of them, or several of either.
pub fn policies(value: &Bound<PyAny>) -> PyResult<Vec<Policy>> {
    let is_map = |value: &Bound<PyAny>| value.is_instance_of::<PyMapping>();
    let read = |one: Bound<PyAny>| match is_map(&one) {
        true => from_json(&one).map(|policy| vec![policy]),
        false => Policy::load(one.extract::<PathBuf>()?).map_err(raise),
    };
    let all = if is_map(value) { vec![value.clone()] } else { several(value)? };
    Ok(all.into_iter().map(read).collect::<PyResult<Vec<_>>>()?.concat())
}

/// What `plan` returned, or a file.
pub fn plan(value: &Bound<PyAny>) -> PyResult<TaskHosts> {
    match value.getattr_opt("json")? {
        Some(json) => json.extract::<String>()?.parse().map_err(raise),
        None => TaskHosts::load(value.extract::<PathBuf>()?).map_err(raise),
    }
}

fn call<T>(code: impl FnOnce(Python) -> PyResult<T>) -> Result<T, String> {
    let _calling = CALLS.read();
    Python::attach(|py| code(py).map_err(|error| error.to_string()))
}

/// Gives running tasks a few seconds to end, and lets no more begin. Python aborts if it exits in the midst of one.
#[pyfunction]
fn finish_tasks(py: Python) {
    let (sender, ended) = std::sync::mpsc::channel();
    thread::spawn(move || {
        std::mem::forget(CALLS.write());
        sender.send(())
    });
    let _ = py.detach(move || ended.recv_timeout(Duration::from_secs(10)));
}

fn task(described: Bound<PyAny>) -> PyResult<Task> {
    let name: String = described.getattr("name")?.extract()?;
    let mut task = match described.getattr("function")?.extract::<Option<Py<PyAny>>>()? {
        Some(function) => Task::new(&name, move |input| {
            Ok(call(|py| {
                let output: Option<PyBackedBytes> = function.call1(py, (input,))?.extract(py)?;
                Ok(output.map(|bytes| bytes.to_vec()))
            })?)
        }),
        None => Task::remote(&name),
    };
    if let Some(check) = described.getattr("check")?.extract::<Option<Py<PyAny>>>()? {
        task =
            task.check(move |input, output| Ok(call(|py| check.call1(py, (input, output))?.is_truthy(py))?));
    }
    let requirements: Vec<Requirement> = from_json(&described.getattr("require")?)?;
    let version: String = described.getattr("version")?.extract()?;
    Ok(requirements.into_iter().fold(task.version(&version), Task::require))
}

fn tasks(described: Vec<Bound<PyAny>>) -> PyResult<Vec<Task>> {
    described.into_iter().map(task).collect()
}

#[pyfunction]
fn devices(py: Python, server: &str, wait: &Bound<PyAny>) -> PyResult<String> {
    let (server, wait) = (server.parse().map_err(raise)?, seconds(wait)?);
    let devices = py.detach(|| cluster::devices(&server, wait)).map_err(raise)?;
    Ok(json!(devices).to_string())
}

#[pyclass(frozen)]
struct Worker(cluster::Worker, AtomicBool);

#[pymethods]
impl Worker {
    #[new]
    fn new(described: Vec<Bound<PyAny>>, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let mut worker = cluster::Worker::new(tasks(described)?);
        apply(keywords, |name, value| set(&mut worker, name, value))?;
        Ok(Self(worker, false.into()))
    }

    fn run(&self, py: Python, server: &str) -> PyResult<(bool, u64, f64)> {
        let server = server.parse().map_err(raise)?;
        let (left, _) = work::run(py, |observer| {
            Ok(self.0.run(&server, || observer.is_cancelled() || self.1.load(Relaxed)))
        })?;
        left.map(|left| (left.battery_low, left.items, left.busy_seconds)).map_err(raise)
    }

    fn stop(&self) {
        self.1.store(true, Relaxed);
    }
}

#[pyclass(frozen)]
struct Pipeline(Mutex<Option<Arc<cluster::Pipeline>>>);

type Failed = (String, String, bool, Vec<u8>);
type Finished = (u64, Option<Vec<u8>>, Option<Failed>, Vec<Option<String>>, f64, f64);

impl Pipeline {
    fn open(&self) -> PyResult<Arc<cluster::Pipeline>> {
        let pipeline = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        pipeline.ok_or_else(|| UsageError::new_err("the pipeline is closed"))
    }
}

#[pymethods]
impl Pipeline {
    #[new]
    fn new(server: &str, described: Vec<Bound<PyAny>>, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let mut workflow = Workflow::new(tasks(described)?);
        apply(keywords, |name, value| {
            match name {
                "policy" => workflow.policies = policies(value)?,
                "plan" => workflow.plan = Some(plan(value)?),
                "timeout" => workflow.timeout = seconds(value)?,
                "threads" => workflow.threads = value.extract()?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        let pipeline = cluster::Pipeline::start(&server.parse().map_err(raise)?, workflow).map_err(raise)?;
        Ok(Self(Some(Arc::new(pipeline)).into()))
    }

    fn submit(&self, data: &[u8], attributes: &Bound<PyAny>, priority: i32) -> PyResult<u64> {
        let mut item = Item::from(data);
        (item.attributes, item.priority) = (from_json(attributes)?, priority);
        self.open()?.submit(item).map_err(raise)
    }

    fn receive(&self, py: Python, wait: &Bound<PyAny>) -> PyResult<Option<Finished>> {
        let (pipeline, wait) = (self.open()?, seconds(wait)?);
        Ok(py.detach(move || pipeline.receive(wait)).map(finished))
    }

    fn window(&self) -> PyResult<usize> {
        Ok(self.open()?.window())
    }

    fn mapping(&self) -> PyResult<String> {
        Ok(json!(self.open()?.mapping()).to_string())
    }

    fn notices(&self) -> PyResult<Vec<String>> {
        Ok(self.open()?.notices())
    }

    fn close(&self, py: Python) {
        let pipeline = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        py.detach(|| drop(pipeline));
    }
}

fn finished(Outcome { id, output, workers, processing, response, .. }: Outcome) -> Finished {
    let (output, failure) = match output {
        Ok(output) => (output, None),
        Err(Failure { task, message, set_aside, input, .. }) => {
            (None, Some((task, message, set_aside, input)))
        }
    };
    (id, output, failure, workers, processing.as_secs_f64(), response.as_secs_f64())
}
