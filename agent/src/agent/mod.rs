//! The replication agent: from brokers, folders and cameras to a store, and on to the core.
//!
//! A thread for each source puts what arrives on disk, and only then acknowledges it. One thread, the keeper,
//! commits that to the store and keeps the store within its quota. Another pushes, and fetches the core's
//! requests, and one looks for damage. All of them log through `tracing`. `docs/agent.md` is the manual, and
//! `examples/embedded_agent.rs` a whole program.

#[cfg_attr(not(feature = "video"), path = "no_camera.rs")]
mod camera;
mod commit;
mod config;
mod ending;
mod folder;
mod frames;
mod gaps;
mod healing;
mod home;
mod intake;
mod keeper;
mod limits;
mod log;
mod metrics;
mod names;
mod overlap;
mod rejected;
mod renames;
mod report;
mod room;
mod shared;
mod signal;
mod steering;
mod subscriber;
mod upkeep;
mod uplink;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ripplestream_brokers::{MAX_PAYLOAD_BYTES, Message, News};
use ripplestream_engine::writer;
use ripplestream_errors::{At, Error, Result};
use tracing::{info, warn};

use self::config::Setup;
use self::keeper::Keeper;
use self::shared::Shared;
use self::uplink::Uplink;

pub use self::config::{Config, Origin, Source};
pub(crate) use self::report::STREAMS as REPORT_STREAMS;
pub(crate) use self::signal::Retry;
pub(crate) use self::subscriber::{filters_at, origin_of};

/// How long stopping waits for the sources, which may be in the middle of connecting, and for the last push.
const SOURCE_PATIENCE: Duration = Duration::from_secs(2);
const PUSH_PATIENCE: Duration = Duration::from_secs(10);

/// A running agent. Dropping it stops it, as [`stop`](Self::stop) does.
pub struct Agent {
    shared: Arc<Shared>,
    /// The threads that only read: the sources', and the one that looks for damage.
    sources: Vec<Worker>,
    keeper: Option<Worker<Result<()>>>,
    link: Option<Worker>,
    server: Option<(Worker, SocketAddr)>,
}

/// It fails if its thread panics.
type Worker<T = ()> = JoinHandle<Result<T>>;

impl Agent {
    /// Opens the store, and starts reading. A source or a core that is away is no failure: it is waited for.
    pub fn start(config: Config) -> Result<Self> {
        let config = config.setup()?;
        let (store, repaired) = healing::open_store(&config)?;
        if !config.names_writer && config.writer == writer::usual(&config.store) {
            writer::remember(&config.store, &config.writer);
        }
        let bind = |address: SocketAddr| {
            let listener =
                TcpListener::bind(address).and_then(|listener| Ok((listener.local_addr()?, listener)));
            listener
                .map_err(|error| Error::Unavailable(format!("cannot serve metrics at {address}: {error}")))
        };
        let listener = config.metrics.map(bind).transpose()?;
        let shared = Arc::new(Shared::new(config, &store)?);
        healing::report_edge(&shared, &repaired);
        let core = healing::core_of(&shared.config)?;
        let (link, keeper) = (Uplink::new(&shared)?, Keeper::new(shared.clone(), store)?);
        let Setup { store, writer, push, .. } = &shared.config;
        info!(store = ?store, writer, push, metrics = listener.as_ref().map(|it| it.0.to_string()), "started");

        let mut agent = Self { shared, sources: Vec::new(), keeper: None, link: None, server: None };
        agent.keeper = Some(agent.spawn("keeper", |_| keeper.run())?);
        agent.link = link.map(|link| agent.spawn("link", |shared| link.run(shared))).transpose()?;
        agent.sources.push(agent.spawn("scrub", |shared| healing::scrub(shared, core))?);
        if let Some((address, listener)) = listener {
            agent.server =
                Some((agent.spawn("metrics", move |shared| metrics::serve(shared, &listener))?, address));
        }
        for source in agent.shared.config.sources.clone() {
            let worker = agent.spawn("source", move |shared| match &source.origin {
                Origin::Broker { broker, filter, client } => {
                    let usual = || shared.subscriber.client(&shared.config.writer, filter);
                    intake::follow(shared, &source, broker, filter, &client.clone().unwrap_or_else(usual))
                }
                Origin::Camera(url) => camera::follow(shared, &source, url),
                Origin::Folder(_) | Origin::Embedded => {}
            });
            agent.sources.push(worker?);
        }
        Ok(agent)
    }

    /// Hands over topics and payloads as a broker would, and returns once they are on disk.
    ///
    /// They are treated as the source with `embedded = true` says. None is taken for a repeat. While the agent
    /// is full it refuses them all, and they may be offered again.
    pub fn submit(
        &self,
        messages: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>,
    ) -> Result<()> {
        let source =
            self.shared.config.sources.iter().find(|source| matches!(source.origin, Origin::Embedded));
        let source =
            source.ok_or_else(|| Error::Usage("the agent has no source with `embedded = true`".into()))?;
        if !self.shared.settle() {
            return Err(Error::Unavailable(
                "the agent takes nothing in: it or its disk is full, or it has stopped".into(),
            ));
        }
        let messages = messages.into_iter().map(|(topic, payload)| {
            let payload = payload.as_ref()[..payload.as_ref().len().min(MAX_PAYLOAD_BYTES + 1)].into();
            (now(), Message { topic: topic.as_ref().into(), payload, ..Message::default() })
        });
        intake::keep(&self.shared, source, &messages.collect::<Vec<_>>(), &News::default())
    }

    /// Commits all messages that are on disk without waiting for the interval, and starts a push.
    pub fn commit(&self) -> Result<()> {
        self.shared.await_round()
    }

    /// The metrics, in Prometheus's text format.
    pub fn metrics(&self) -> String {
        self.shared.metrics_text()
    }

    /// False once a fault in RippleStream itself has stopped the agent. Other faults are logged and retried.
    pub fn is_running(&self) -> bool {
        !self.shared.stop.is_raised()
    }

    /// Stops reading, commits, and pushes for up to ten seconds. What is left waits on disk for the next start.
    pub fn stop(mut self) -> Result<()> {
        self.halt()
    }

    fn halt(&mut self) -> Result<()> {
        let Some(keeper) = self.keeper.take() else { return Ok(()) };
        self.shared.stop.raise();
        let (mut outcome, end) = (Ok(()), Instant::now() + SOURCE_PATIENCE);
        // One that is left behind can do no harm, since the log then refuses it.
        for source in self.sources.drain(..) {
            outcome = outcome.and(join(source, Some(end)).unwrap_or(Ok(())));
        }
        self.shared.log.close();
        self.shared.work.raise();
        outcome = outcome.and(join(keeper, None).map_or(Ok(()), Result::flatten));

        self.shared.finished.raise();
        self.shared.committed.raise();
        if let Some(link) = self.link.take() {
            outcome = outcome.and(join(link, Some(Instant::now() + PUSH_PATIENCE)).unwrap_or_else(|| {
                warn!("the last push takes too long; the next start goes on with it");
                Ok(())
            }));
        }
        self.shared.abandoned.raise();
        if let Some((server, _)) =
            self.server.take().filter(|(_, address)| TcpStream::connect(address).is_ok())
        {
            join(server, Some(Instant::now() + SOURCE_PATIENCE));
        }
        info!("stopped");
        outcome
    }

    fn spawn<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&Arc<Shared>) -> T + Send + 'static,
    ) -> Result<Worker<T>> {
        let shared = self.shared.clone();
        let guarded = move || {
            panic::catch_unwind(AssertUnwindSafe(|| work(&shared))).map_err(|_| {
                shared.stop.raise();
                Error::Data(
                    "the agent has stopped at a fault of its own; what it acknowledged is on disk".into(),
                )
            })
        };
        thread::Builder::new().name(name.into()).spawn(guarded).at(name.as_ref())
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.halt();
    }
}

/// A worker's outcome, unless it has none by the deadline.
fn join<T>(worker: Worker<T>, deadline: Option<Instant>) -> Option<Result<T>> {
    while let Some(deadline) = deadline.filter(|_| !worker.is_finished()) {
        deadline.checked_duration_since(Instant::now())?;
        thread::sleep(Duration::from_millis(5));
    }
    worker.join().ok()
}

/// Milliseconds since 1970.
fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
