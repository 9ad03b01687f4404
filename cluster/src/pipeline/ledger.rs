//! The initiator's account of its items. Each is in exactly one place, so none is lost or counted twice.
//!
//! An item goes away under a new ticket each time. Only a reply with the ticket of an item that is away counts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{Failure, Item, Outcome};
use crate::policy::is_plain;
use crate::task::message;
use crate::wire::{Assignment, Id, Job, Kind, MAX_QUEUES, Packet, Queue, to_json};
use crate::{Error, MAX_ITEM_BYTES, Mapping, Result, Task, Workflow};

const MAX_UNFINISHED: usize = 4096;
const MAX_AWAY: usize = 256;
const MAX_ATTRIBUTE_BYTES: usize = 4096;
const MAX_NOTICES: usize = 256;
const ALONE: &str = "carrying on without the cluster";
/// An item is set aside once this many workers have begun it and not replied.
const ATTEMPTS: u32 = 3;

pub struct Entry {
    id: u64,
    priority: i32,
    pub stage: usize,
    /// Its queue at the first stage. That of each later stage follows.
    route: usize,
    pub data: Bytes,
    /// How many workers have begun this stage.
    starts: u32,
    workers: Vec<Option<String>>,
    processing: Duration,
    submitted: Instant,
}

impl Entry {
    fn queue(&self) -> usize {
        self.route + self.stage
    }
}

enum Reach {
    Joining,
    Alone,
    Mapped(Assignment),
}

pub struct Ledger {
    workflow: Workflow,
    pub job: Job,
    reach: Reach,
    /// For each queue, by priority and then by age.
    waiting: HashMap<usize, BTreeMap<(Reverse<i32>, u64), Entry>>,
    away: HashMap<u64, (Entry, Instant)>,
    unfinished: usize,
    next_id: u64,
    next_ticket: u64,
    /// How long items have lately taken, at most, from here to their first start.
    pub transit: Duration,
    /// The name of every device that has been given a task.
    names: HashMap<Id, String>,
    /// Each stage's items and seconds, with the older ones fading.
    spent: Vec<(f64, f64)>,
    outcomes: Sender<Outcome>,
    notices: Vec<String>,
    told: HashSet<String>,
}

impl Ledger {
    pub fn new(workflow: Workflow, outcomes: Sender<Outcome>) -> Self {
        Self {
            job: workflow.job(),
            reach: Reach::Joining,
            waiting: HashMap::new(),
            away: HashMap::new(),
            unfinished: 0,
            next_id: 0,
            next_ticket: 0,
            transit: Duration::ZERO,
            names: HashMap::new(),
            spent: vec![(0.0, 0.0); workflow.tasks.len()],
            outcomes,
            notices: Vec::new(),
            told: HashSet::new(),
            workflow,
        }
    }

    pub fn submit(&mut self, Item { data, attributes, priority }: Item) -> Result<u64> {
        let (queues, stages) = (&mut self.job.queues, self.workflow.tasks.len());
        let known = queues.iter().position(|queue| queue.attributes == attributes);
        let fault = if data.len() > MAX_ITEM_BYTES {
            "an item may have at most 64 MiB".into()
        } else if self.unfinished >= MAX_UNFINISHED {
            format!("{MAX_UNFINISHED} items are unfinished; receive some before submitting more")
        } else if !attributes.values().all(is_plain) || to_json(&attributes).len() > MAX_ATTRIBUTE_BYTES {
            "an item's attributes are text, numbers, true or false, and take at most 4 KiB".into()
        } else if known.is_none() && queues.len() + stages > MAX_QUEUES {
            format!(
                "attributes choose devices, and this workflow may have at most {} sets",
                MAX_QUEUES / stages - 1
            )
        } else {
            let (id, route) = (self.next_id, known.unwrap_or(queues.len()));
            if known.is_none() {
                queues.extend((0..stages).map(|stage| Queue { stage, attributes: attributes.clone() }));
            }
            (self.next_id, self.unfinished) = (id + 1, self.unfinished + 1);
            let (data, workers, processing, submitted) =
                (data.into(), Vec::new(), Duration::ZERO, Instant::now());
            self.wait(Entry {
                id,
                priority,
                stage: 0,
                route,
                data,
                starts: 0,
                workers,
                processing,
                submitted,
            });
            return Ok(id);
        };
        Err(Error::Usage(fault))
    }

    pub fn window(&self) -> usize {
        let of_workers: usize = (0..self.workflow.tasks.len()).filter_map(|queue| self.room(queue)).sum();
        (of_workers + 2 * self.workflow.threads).min(MAX_UNFINISHED)
    }

    pub fn mapping(&self) -> Option<Mapping> {
        if let Reach::Mapped(assignment) = &self.reach { Some(assignment.mapping.clone()) } else { None }
    }

    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Follows a mapping, and takes back what is in queues that nobody serves.
    pub fn assign(&mut self, assignment: Assignment) {
        if let Reach::Alone = self.reach {
            // The next outage is news again.
            self.told.retain(|notice| !notice.starts_with(ALONE));
        }
        let Mapping { tasks, infeasible, unused, .. } = &assignment.mapping;
        let is_unmapped = |task: &&Task| tasks.get(&task.name).is_some_and(Vec::is_empty);
        if let Some((cause, task)) = infeasible.as_ref().zip(self.workflow.tasks.iter().find(is_unmapped)) {
            let effect = if task.is_installed() { "it runs here" } else { "its items wait" };
            self.notice(message(&format!("{cause}, so {effect}")));
        }
        unused.iter().for_each(|(name, why)| self.notice(message(&format!("{name} is not used: {why}"))));
        let devices = assignment.queues.iter().flat_map(|crew| &crew.devices);
        self.names.extend(devices.map(|(id, name)| (*id, message(name))));
        let is_served: Vec<bool> = assignment.queues.iter().map(|crew| !crew.devices.is_empty()).collect();
        self.reach = Reach::Mapped(assignment);
        for entry in self.recall(|entry, _| is_served.get(entry.queue()) != Some(&true)) {
            // The initiator would be next, so it does not wait for the last attempt.
            match entry.starts < ATTEMPTS - 1 {
                true => self.wait(entry),
                false => self.blame(entry),
            }
        }
    }

    /// Takes back everything. The job gets a new identity, so that nothing of the old one is mistaken for it.
    pub fn go_alone(&mut self, reason: &Error) {
        self.notice(format!("{ALONE}: {reason}"));
        (self.reach, self.job.id) = (Reach::Alone, Id::random());
        for mut entry in self.recall(|_, _| true) {
            entry.starts = entry.starts.saturating_sub(1);
            self.wait(entry);
        }
    }

    /// Lets the initiator begin by itself, if the cluster is slow to answer at first.
    pub fn stop_waiting(&mut self) {
        if let Reach::Joining = self.reach {
            self.reach = Reach::Alone;
        }
    }

    /// Sets aside what has been away for too long.
    pub fn expire(&mut self) {
        let timeout = self.workflow.timeout;
        for entry in self.recall(|_, sent| sent.elapsed() > timeout) {
            self.set_aside(entry, format!("the cluster gave no reply in {timeout:?}"));
        }
    }

    /// The next item to send, as its queue and its packet.
    pub fn send_next(&mut self) -> Option<(usize, Packet)> {
        let held = |queue: usize| self.away.values().filter(|(entry, _)| entry.queue() == queue).count();
        let entry =
            self.take_first(self.first(|queue| self.room(queue).is_some_and(|room| held(queue) < room))?)?;
        let next =
            (entry.queue(), Packet { kind: Kind::Data, number: self.next_ticket, body: entry.data.clone() });
        self.away.insert(self.next_ticket, (entry, Instant::now()));
        self.next_ticket += 1;
        Some(next)
    }

    /// The next item that the initiator must do itself.
    pub fn keep_next(&mut self) -> Option<Entry> {
        let is_installed = |queue: usize| self.workflow.tasks[self.job.queues[queue].stage].is_installed();
        self.take_first(self.first(|queue| self.room(queue) == Some(0) && is_installed(queue))?)
    }

    /// Whether a device's word is to be heeded. One that was never given a task gets no answer at all.
    pub fn knows(&self, device: Id) -> bool {
        self.names.contains_key(&device)
    }

    /// Notes that a worker is beginning an item, and returns whether it should.
    pub fn start(&mut self, ticket: u64, is_again: bool) -> bool {
        let Some((entry, sent)) = self.away.get_mut(&ticket) else { return false };
        if !is_again {
            self.transit = sent.elapsed().max(self.transit.mul_f64(0.9));
        }
        if entry.starts < ATTEMPTS {
            entry.starts += 1;
            return true;
        }
        self.away.remove(&ticket).into_iter().for_each(|(entry, _)| self.blame(entry));
        false
    }

    /// The stage and the input of an item that is away.
    pub fn input(&self, ticket: u64) -> Option<(usize, Bytes)> {
        self.away.get(&ticket).map(|(entry, _)| (entry.stage, entry.data.clone()))
    }

    /// Takes a worker's reply, which is absent if it was malformed. Returns whether it counted.
    pub fn take_reply(&mut self, ticket: u64, device: Id, reply: Option<Packet>) -> bool {
        let Some((mut entry, sent)) = self.away.remove(&ticket) else { return false };
        let name = self.names.get(&device).cloned().unwrap_or_default();
        let is_barred = self.job.barred.contains(&device);
        if let Some(mut reply) = reply.filter(|_| !is_barred) {
            reply.number = reply.number.min(sent.elapsed().as_micros() as u64);
            self.advance(entry, Some(name), reply);
            return true;
        }
        self.notice(format!("{name} is not used: it sent a malformed reply"));
        self.job.barred.extend((!is_barred).then_some(device));
        entry.starts = entry.starts.saturating_sub(1);
        self.wait(entry);
        false
    }

    /// Passes an item on to its next task, or finishes it.
    pub fn advance(&mut self, mut entry: Entry, worker: Option<String>, reply: Packet) {
        let time = Duration::from_micros(reply.number);
        self.measure(entry.stage, time);
        entry.workers.push(worker);
        entry.processing += time;
        match reply.kind {
            Kind::Data if entry.stage + 1 < self.workflow.tasks.len() => {
                self.wait(Entry { stage: entry.stage + 1, data: reply.body, starts: 0, ..entry });
            }
            Kind::Data => self.finish(entry, Ok(Some(reply.body.into()))),
            Kind::Dropped => self.finish(entry, Ok(None)),
            _ => self.fail(entry, message(&String::from_utf8_lossy(&reply.body)), false),
        }
    }

    /// The announced times follow only changes of a quarter, so that devices are not moved to and fro.
    fn measure(&mut self, stage: usize, time: Duration) {
        if stage == 0 {
            self.spent
                .iter_mut()
                .for_each(|(items, seconds)| (*items, *seconds) = (*items * 0.98, *seconds * 0.98));
        }
        self.spent[stage] = (self.spent[stage].0 + 1.0, self.spent[stage].1 + time.as_secs_f64());
        for (stage, (_, seconds)) in self.job.stages.iter_mut().zip(&self.spent) {
            let each = seconds / self.spent[0].0;
            if (each - stage.seconds).abs() > stage.seconds / 4.0 {
                stage.seconds = each;
            }
        }
    }

    /// How many of a queue's items may be away: 0 if nobody serves it, and nothing if that is not known yet.
    fn room(&self, queue: usize) -> Option<usize> {
        match &self.reach {
            Reach::Joining => None,
            Reach::Alone => Some(0),
            Reach::Mapped(assignment) => assignment.queues.get(queue).map(|crew| match crew.devices.len() {
                0 => 0,
                _ => 2 * crew.slots.clamp(1, MAX_AWAY / 2),
            }),
        }
    }

    /// Of the queues that are open, the one with the most urgent item.
    fn first(&self, is_open: impl Fn(usize) -> bool) -> Option<usize> {
        let heads = self.waiting.iter().filter_map(|(queue, entries)| Some((entries.keys().next()?, *queue)));
        heads.filter(|(_, queue)| is_open(*queue)).min().map(|(_, queue)| queue)
    }

    fn take_first(&mut self, queue: usize) -> Option<Entry> {
        Some(self.waiting.get_mut(&queue)?.pop_first()?.1)
    }

    fn wait(&mut self, entry: Entry) {
        self.waiting.entry(entry.queue()).or_default().insert((Reverse(entry.priority), entry.id), entry);
    }

    fn recall(&mut self, is_due: impl Fn(&Entry, Instant) -> bool) -> Vec<Entry> {
        let due = self.away.extract_if(|_, (entry, sent)| is_due(entry, *sent));
        due.map(|(_, (entry, _))| entry).collect()
    }

    fn blame(&mut self, entry: Entry) {
        let reason = format!("{} workers began it and never replied", entry.starts);
        self.set_aside(entry, reason);
    }

    fn set_aside(&mut self, entry: Entry, reason: String) {
        self.fail(entry, format!("the item was set aside, since {reason}"), true);
    }

    fn fail(&mut self, entry: Entry, message: String, set_aside: bool) {
        let (task, input) = (self.workflow.tasks[entry.stage].name.clone(), entry.data.to_vec());
        self.finish(entry, Err(Failure { task, message, set_aside, input }));
    }

    fn finish(&mut self, entry: Entry, output: std::result::Result<Option<Vec<u8>>, Failure>) {
        let Entry { id, workers, processing, submitted, .. } = entry;
        self.unfinished -= 1;
        let _ =
            self.outcomes.send(Outcome { id, output, workers, processing, response: submitted.elapsed() });
    }

    fn notice(&mut self, notice: String) {
        if self.told.len() < MAX_NOTICES && self.told.insert(notice.clone()) {
            self.notices.push(notice);
        }
    }
}
