//! What a worker keeps from one connection to the next: its threads, its tally and its identity.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use super::{Departure, Worker, machine};
use crate::device::milliseconds;
use crate::wire::{Id, Packet};
use crate::{Device, Properties, Task, lock};

/// The most items that a thread holds at once, to hide the round trip.
pub const MAX_DEPTH: usize = 4;
const BATTERY_INTERVAL: Duration = Duration::from_millis(500);

pub struct State {
    pub worker: Worker,
    pub id: Id,
    pub leaving: watch::Sender<bool>,
    pub threads: Arc<Semaphore>,
    hardware: Properties,
    battery: Mutex<(Option<f64>, Instant)>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    items: u64,
    busy: Duration,
    /// A thread's time for an item, with its rest, smoothed.
    pace: Option<Duration>,
    /// When each running task began.
    running: Vec<Instant>,
}

impl State {
    pub fn new(worker: Worker) -> Self {
        Self {
            id: Id::random(),
            leaving: watch::Sender::new(false),
            threads: Arc::new(Semaphore::new(worker.threads)),
            hardware: machine::hardware(),
            battery: Mutex::new((machine::battery(&worker.power_supply), Instant::now())),
            tally: Mutex::default(),
            worker,
        }
    }

    /// Returns once the worker is to leave.
    pub async fn left(&self) {
        let _ = self.leaving.subscribe().wait_for(|is_leaving| *is_leaving).await;
    }

    pub fn is_battery_low(&self) -> bool {
        self.battery().is_some_and(|charge| charge < self.worker.min_battery_percent)
    }

    pub fn is_stuck(&self) -> bool {
        lock(&self.tally).running.iter().any(|start| start.elapsed() > self.worker.time_limit)
    }

    /// How many items to hold at once: one for each thread, and more where the round trip is a tenth of an item's
    /// time or longer.
    pub fn slots(&self, round_trip: Duration) -> usize {
        let extra = lock(&self.tally).pace.map_or(0.0, |pace| round_trip.div_duration_f64(pace) + 0.9);
        self.worker.threads * (1 + (extra as usize).min(MAX_DEPTH - 1))
    }

    /// Runs a task on a thread of its own, which keeps its `turn` until it has rested.
    pub async fn perform(
        self: Arc<Self>,
        task: Task,
        input: bytes::Bytes,
        turn: OwnedSemaphorePermit,
    ) -> Option<Packet> {
        let (sender, reply) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let start = Instant::now();
            lock(&self.tally).running.push(start);
            let reply = task.perform(&input);
            let (time, mut tally) = (start.elapsed(), lock(&self.tally));
            let pace = time.div_f64(self.worker.share);
            if let Some(index) = tally.running.iter().position(|other| *other == start) {
                tally.running.swap_remove(index);
            }
            tally.pace = Some((3 * tally.pace.unwrap_or(pace) + pace) / 4);
            drop(tally);
            let _ = sender.send(reply);
            std::thread::sleep(pace.saturating_sub(time));
            drop(turn);
        });
        reply.await.ok()
    }

    pub fn count(&self, time: Duration) {
        let mut tally = lock(&self.tally);
        (tally.items, tally.busy) = (tally.items + 1, tally.busy + time);
    }

    pub fn departure(&self) -> Departure {
        let (battery_low, tally) = (self.is_battery_low(), lock(&self.tally));
        Departure { battery_low, items: tally.items, busy_seconds: tally.busy.as_millis() as f64 / 1e3 }
    }

    pub fn describe(&self, round_trip: Duration, is_coordinator: bool) -> Device {
        let (Worker { name, threads, share, .. }, battery) = (&self.worker, self.battery());
        let Departure { items, busy_seconds, .. } = self.departure();
        let tasks = self.worker.tasks.iter().map(|task| (task.name.clone(), task.version.as_str().into()));
        let own = [
            ("name", json!(name)),
            ("power", json!(if battery.is_some() { "battery" } else { "mains" })),
            ("battery_percent", json!(battery.unwrap_or(100.0))),
            ("tasks", tasks.collect::<Properties>().into()),
            ("models", json!([])),
            ("threads", json!(threads)),
            ("share", json!(share)),
            ("slots", json!(self.slots(round_trip))),
            ("round_trip_ms", json!(milliseconds(round_trip))),
            ("coordinator", json!(is_coordinator)),
            ("items", json!(items)),
            ("busy_seconds", json!(busy_seconds)),
        ];
        let mut properties = self.hardware.clone();
        properties.extend(own.map(|(name, value)| (name.into(), value)));
        properties.extend(self.worker.properties.clone());
        Device { id: self.id, name: name.clone(), properties }
    }

    fn battery(&self) -> Option<f64> {
        let mut battery = lock(&self.battery);
        if battery.1.elapsed() > BATTERY_INTERVAL {
            *battery = (machine::battery(&self.worker.power_supply), Instant::now());
        }
        battery.0
    }
}
