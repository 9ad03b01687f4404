//! A node's connection to the server, and what the cluster keeps there.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use async_nats::connection::State;
use async_nats::jetstream::stream::{Config, RetentionPolicy, StorageType};
use async_nats::jetstream::{self, Context};
use async_nats::{Client, RequestErrorKind, Subscriber};
use bytes::Bytes;
use serde_json::Value;
use tokio::time::{Interval, MissedTickBehavior, sleep, timeout};

use crate::wire::{LEASE, LEASE_STREAM, WORK, WORK_STREAM};
use crate::{Error, Result, Server, failed};

/// How long the server keeps the items of an initiator that has died.
pub const LIFETIME: Duration = Duration::from_secs(3600);
/// How long a message may take to cross a slow and busy network.
pub const TRANSFER_TIME: Duration = Duration::from_secs(60);
const OPENING_TIME: Duration = Duration::from_secs(15);

pub struct Connection {
    /// Heartbeats have a socket of their own, so that they never wait behind items.
    pub control: Client,
    pub data: Client,
    /// JetStream, on each of those.
    pub api: Context,
    pub queues: Context,
    /// How long a node may be silent before it counts as gone.
    pub lease: Duration,
    round_trip_us: AtomicU64,
}

impl Connection {
    /// Connects, and creates whatever the server lacks. It is all in memory, since initiators keep their items.
    pub async fn open(server: &Server) -> Result<Self> {
        let late = |_| failed(format!("{server} does not answer"));
        timeout(OPENING_TIME, Self::set_up(server)).await.map_err(late)?
    }

    async fn set_up(server: &Server) -> Result<Self> {
        let (control, data) = tokio::try_join!(server.connect(), server.connect())?;
        let (mut api, mut queues) = (jetstream::new(control.clone()), jetstream::new(data.clone()));
        queues.set_timeout(TRANSFER_TIME);
        let (storage, max_age) = (StorageType::Memory, LIFETIME);
        let stream = |name: &str, subject: String| Config {
            name: name.into(),
            subjects: vec![subject],
            storage,
            max_age,
            ..Config::default()
        };
        let lease = Config {
            max_age: server.lease,
            max_messages_per_subject: 1,
            ..stream(LEASE_STREAM, LEASE.into())
        };
        let work =
            Config { retention: RetentionPolicy::WorkQueue, ..stream(WORK_STREAM, format!("{WORK}.>")) };
        let (round_trip, lease, work) =
            tokio::join!(probe(&control), api.get_or_create_stream(lease), api.get_or_create_stream(work));
        // A leaf node says that it has no JetStream even if its hub has, so that is believed only after a failure.
        let refused = |cause: &dyn std::fmt::Display| match control.server_info().jetstream {
            true => failed(format!("{server}: {cause}")),
            false => failed(format!("{server} has no JetStream; start it with `nats-server -js`")),
        };
        work.map_err(|it| refused(&it))?;
        let lease = match lease {
            Ok(lease) => lease,
            // Of two nodes that create it at once with different lengths, one is refused.
            Err(_) => api.get_stream(LEASE_STREAM).await.map_err(|it| refused(&it))?,
        };
        let lease =
            lease.cached_info().config.max_age.clamp(Duration::from_millis(250), Duration::from_secs(60));
        api.set_timeout(3 * lease);
        let round_trip_us = (round_trip?.as_micros() as u64).into();
        Ok(Self { control, data, api, queues, lease, round_trip_us })
    }

    /// The time between heartbeats.
    pub fn beat(&self) -> Duration {
        self.lease / 5
    }

    /// Ticks now, and then at each beat.
    pub fn beats(&self) -> Interval {
        let mut beats = tokio::time::interval(self.beat());
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        beats
    }

    /// How long to wait for word from the coordinator: enough for another to take over.
    pub fn patience(&self) -> Duration {
        3 * self.lease
    }

    /// To the server and back, smoothed.
    pub fn round_trip(&self) -> Duration {
        Duration::from_micros(self.round_trip_us.load(Relaxed))
    }

    /// Keeps measuring the round trip, and returns once a connection has broken or the server has gone silent.
    pub async fn broken(&self) -> Error {
        let watch = async {
            while self.is_whole() {
                sleep(self.beat() / 4).await;
            }
        };
        let measure = async {
            while let Ok(Ok(time)) = timeout(self.patience(), probe(&self.control)).await {
                self.round_trip_us.store(((3 * self.round_trip() + time) / 4).as_micros() as u64, Relaxed);
                sleep(self.beat()).await;
            }
        };
        tokio::select! {
            () = watch => lost(),
            () = measure => failed("the server does not answer"),
        }
    }

    pub async fn tell(&self, subject: impl Into<String>, body: impl Into<Bytes>) -> Result<()> {
        self.control.publish(subject.into(), body.into()).await.map_err(failed)
    }

    pub async fn listen(&self, subject: impl Into<String>) -> Result<Subscriber> {
        self.control.subscribe(subject.into()).await.map_err(failed)
    }

    /// Asks JetStream to tidy something away. Whatever it fails to remove expires.
    pub async fn tidy(&self, subject: String, request: Value) {
        let _: std::result::Result<Value, _> = self.api.request(subject, &request).await;
    }

    /// Waits until the server has dealt with all that was told.
    pub async fn settle(&self) {
        let _ = probe(&self.control).await;
    }

    /// Whether the server is still there, so that a failure was its refusal.
    pub async fn is_alive(&self) -> bool {
        probe(&self.data).await.is_ok() && self.is_whole()
    }

    fn is_whole(&self) -> bool {
        [&self.control, &self.data].iter().all(|client| {
            client.connection_state() == State::Connected && client.statistics().connects.load(Relaxed) <= 1
        })
    }
}

/// Also what the end of a subscription means.
pub fn lost() -> Error {
    failed("the connection to the server has broken")
}

/// Times a round trip. The server itself answers a request that nobody listens for.
async fn probe(client: &Client) -> Result<Duration> {
    let start = Instant::now();
    match client.request(client.new_inbox(), Bytes::new()).await {
        Err(error) if error.kind() != RequestErrorKind::NoResponders => Err(failed(error)),
        _ => Ok(start.elapsed()),
    }
}
