//! Offloading tasks to nearby devices that come and go, over NATS with JetStream.
//!
//! A [`Worker`] joins a cluster with the [`Task`]s that are installed on it. An initiator starts a [`Pipeline`] for a
//! [`Workflow`], and hands it [`Item`]s. Whichever node holds the lease makes the [`Mapping`] of tasks to devices.
//! Items are bytes: this crate knows nothing of video.
//!
//! ```no_run
//! use ripplestream_cluster::{Pipeline, Server, Task, Worker, Workflow};
//!
//! let shout = Task::new("shout", |item| Ok(Some(item.to_ascii_uppercase())));
//! let server: Server = "nats://gateway".parse()?;
//! # let is_helper = true;
//! if is_helper {
//!     Worker::new([shout]).run(&server, || false)?;
//! } else {
//!     let pipeline = Pipeline::start(&server, Workflow::new([shout]))?;
//!     pipeline.submit("hello")?;
//!     println!("{:?}", pipeline.receive(std::time::Duration::from_secs(10)));
//! }
//! # Ok::<(), ripplestream_cluster::Error>(())
//! ```

mod connection;
mod coordinator;
mod device;
mod mapping;
mod objects;
mod pipeline;
mod plan;
mod policy;
mod server;
mod task;
mod wire;
mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use device::{Device, devices};
pub use mapping::{Infeasible, Mapping};
pub use pipeline::{Failure, Item, Outcome, Pipeline};
pub use plan::TaskHosts;
pub use policy::{Policy, Requirement};
pub use server::Server;
pub use task::{Task, TaskResult, Workflow};
pub use worker::{Departure, Worker};

/// The most bytes in an item, and in what a task makes of one.
pub const MAX_ITEM_BYTES: usize = 64 << 20;

/// What a device says of itself, or an item asks of a device, by name.
pub type Properties = serde_json::Map<String, serde_json::Value>;

/// The result of an operation of this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, for people. It never holds credentials.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is wrong.
    #[error("{0}")]
    Usage(String),

    /// The server cannot be reached or refuses, or a task hangs.
    #[error("{0}")]
    Failed(String),
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Failed(cause.to_string())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a node on this thread. A task that hangs is left behind.
fn block_on<T>(node: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
    let result = runtime.block_on(node);
    runtime.shutdown_background();
    result
}

/// Names are shown in logs and tables, and never become part of a subject.
fn check_name(what: &str, name: &str) -> Result<()> {
    match (1..=256).contains(&name.len()) && !name.contains(char::is_control) {
        true => Ok(()),
        false => {
            Err(Error::Usage(format!("the name of {what} has 1 to 256 bytes and no control characters")))
        }
    }
}

fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into()
}

impl From<Error> for ripplestream_errors::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Usage(message) => Self::Usage(message),
            Error::Failed(message) => Self::Unavailable(message),
        }
    }
}
