//! The coordinator. Every node stands for it, and the one that holds the lease maps every job.
//!
//! The lease is the one message of a stream whose messages expire, written only if it is absent or our own. A
//! coordinator inherits nothing: devices and jobs announce themselves at each beat.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use async_nats::jetstream::message::PublishMessage;
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::time::timeout;

use crate::connection::{Connection, lost};
use crate::mapping::assign;
use crate::wire::{DEVICE, Id, JOB, Job, LEASE, LEASE_STREAM, LEAVE, MAPPING, to_json};
use crate::{Device, Result};

const MAX_NODES: usize = 256;

pub struct Candidate<'a> {
    connection: &'a Connection,
    name: &'a str,
    is_elected: AtomicBool,
}

impl<'a> Candidate<'a> {
    pub fn new(connection: &'a Connection, name: &'a str) -> Self {
        Self { connection, name, is_elected: false.into() }
    }

    pub fn is_elected(&self) -> bool {
        self.is_elected.load(Relaxed)
    }

    /// Coordinates whenever it can get the lease, until the connection fails.
    pub async fn stand(&self) -> Result<Infallible> {
        let mut beats = self.connection.beats();
        loop {
            beats.tick().await;
            let Some(mut revision) = self.claim(0).await else { continue };
            self.is_elected.store(true, Relaxed);
            let renew = async {
                while let Some(next) = self.claim(revision).await {
                    revision = next;
                    beats.tick().await;
                }
            };
            tokio::select! {
                biased;
                () = renew => self.is_elected.store(false, Relaxed),
                error = self.coordinate() => return error,
            }
        }
    }

    /// Tells the cluster that a device or a job has gone, and spares it the wait for our lease to expire.
    pub async fn leave(&self, id: Id) {
        let _ = self.connection.tell(LEAVE, id.to_string()).await;
        if self.is_elected() {
            self.connection.tidy(format!("STREAM.PURGE.{LEASE_STREAM}"), json!({})).await;
        }
        self.connection.settle().await;
    }

    /// Writes the lease if its revision is still this one, where 0 means that there is none.
    async fn claim(&self, revision: u64) -> Option<u64> {
        let claim =
            PublishMessage::build().payload(to_json(&self.name)).expected_last_subject_sequence(revision);
        let receipt = async { self.connection.api.send_publish(LEASE, claim).await?.await };
        Some(timeout(self.connection.lease, receipt).await.ok()?.ok()?.sequence)
    }

    async fn coordinate(&self) -> Result<Infallible> {
        let connection = self.connection;
        let mut news = stream::select_all([
            connection.listen(DEVICE).await?,
            connection.listen(JOB).await?,
            connection.listen(LEAVE).await?,
        ]);
        let (mut roll, mut beats, start) = (Roll::default(), connection.beats(), Instant::now());
        loop {
            let has_changed = tokio::select! {
                // After a stall, what has come meanwhile is read before anyone is missed.
                biased;
                message = news.next() => {
                    let message = message.ok_or_else(lost)?;
                    roll.note(&message.subject, &message.payload).unwrap_or(false)
                }
                _ = beats.tick() => {
                    roll.devices.retain(|_, (_, heard)| heard.elapsed() < connection.lease);
                    roll.jobs.retain(|_, (_, heard)| heard.elapsed() < connection.lease);
                    true
                }
            };
            // Until everyone has been heard once, the last coordinator's mappings are better than ours.
            if has_changed && start.elapsed() > connection.beat() * 3 / 2 + connection.round_trip() {
                for (job, _) in roll.jobs.values() {
                    let devices = roll.devices.values().map(|(device, _)| device.clone()).collect();
                    // A mapping that is too large for a message must not end the others.
                    let _ = connection
                        .tell(format!("{MAPPING}.{}", job.id), to_json(&assign(job, devices, self.name)))
                        .await;
                }
            }
        }
    }
}

/// Who is there, and when each was last heard.
#[derive(Default)]
struct Roll {
    devices: HashMap<Id, (Device, Instant)>,
    jobs: HashMap<Id, (Job, Instant)>,
}

impl Roll {
    /// Returns whether the news cannot wait for the next beat, or nothing if it makes no sense.
    fn note(&mut self, subject: &str, body: &[u8]) -> Option<bool> {
        match subject {
            DEVICE => {
                let has_room =
                    |it: &Device| self.devices.len() < MAX_NODES || self.devices.contains_key(&it.id);
                let device = Device::parse(body).filter(has_room)?;
                Some(self.devices.insert(device.id, (device, Instant::now())).is_none())
            }
            JOB => {
                let has_room = |it: &Job| self.jobs.len() < MAX_NODES || self.jobs.contains_key(&it.id);
                let job: Job = serde_json::from_slice(body).ok().filter(has_room)?;
                let outline = |job: &Job| (job.queues.len(), job.barred.len());
                let new = outline(&job);
                Some(
                    self.jobs
                        .insert(job.id, (job, Instant::now()))
                        .is_none_or(|(old, _)| outline(&old) != new),
                )
            }
            _ => {
                let id = Id::parse(body)?;
                self.jobs.remove(&id);
                Some(self.devices.remove(&id).is_some())
            }
        }
    }
}
