//! The initiator's account of its items. Each is in exactly one place, so none is lost or counted twice.
//!
//! An item goes away under a new ticket each time. Only a reply with the ticket of an item that is away counts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::notices::Notices;
use super::{Failure, Item, Outcome};
use crate::policy::is_plain;
use crate::task::message;
use crate::wire::{Assignment, Id, Job, MAX_QUEUES, Packet, PacketKind, Queue, to_json};
use crate::{Error, MAX_ITEM_BYTES, Mapping, Result, Workflow};

const MAX_UNFINISHED: usize = 4096;
const MAX_AWAY: usize = 256;
const MAX_ATTRIBUTE_BYTES: usize = 4096;
/// The server holds what is away in its memory.
const MAX_AWAY_BYTES: usize = 2 * MAX_ITEM_BYTES;
/// A worker is barred once it has failed this many items in a row that others then did.
const STRIKES: u32 = 3;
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
    /// The worker that has failed it at this stage, and its error.
    failed_at: Option<(Id, String)>,
    workers: Vec<Option<String>>,
    processing: Duration,
    submitted: Instant,
}

impl Entry {
    fn queue(&self) -> usize {
        self.route + self.stage
    }
}

struct Away {
    entry: Entry,
    sent: Instant,
    /// When it was sent, or last begun.
    moved: Instant,
    /// Its message's number at the server.
    sequence: Option<u64>,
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
    away: HashMap<u64, Away>,
    /// Items that the cluster has failed, and the initiator is to try.
    kept: VecDeque<Entry>,
    /// Items that a worker has failed, and only another worker can try. They are sent again at the next beat.
    doubted: Vec<Entry>,
    strikes: HashMap<Id, u32>,
    /// The server's messages of items that have been taken back.
    pub unwanted: Vec<u64>,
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
    pub notices: Notices,
}

impl Ledger {
    pub fn new(workflow: Workflow, outcomes: Sender<Outcome>) -> Self {
        Self {
            job: workflow.job(),
            reach: Reach::Joining,
            waiting: HashMap::new(),
            away: HashMap::new(),
            kept: VecDeque::new(),
            doubted: Vec::new(),
            strikes: HashMap::new(),
            unwanted: Vec::new(),
            unfinished: 0,
            next_id: 0,
            next_ticket: 0,
            transit: Duration::ZERO,
            names: HashMap::new(),
            spent: vec![(0.0, 0.0); workflow.tasks.len()],
            outcomes,
            notices: Notices::default(),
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
                failed_at: None,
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

    /// Follows a mapping, and takes back what is in queues that nobody serves.
    pub fn assign(&mut self, assignment: Assignment) {
        self.notices.of_assignment(&assignment, &self.job, &self.workflow.tasks);
        let devices = assignment.queues.iter().flat_map(|crew| &crew.devices);
        self.names.extend(devices.map(|(id, name)| (*id, message(name))));
        let is_served: Vec<bool> = assignment.queues.iter().map(|crew| !crew.devices.is_empty()).collect();
        self.reach = Reach::Mapped(assignment);
        for entry in self.recall(|away| is_served.get(away.entry.queue()) != Some(&true)) {
            // The initiator would be next, so it does not wait for the last attempt.
            match entry.starts < ATTEMPTS - 1 {
                true => self.wait(entry),
                false => self.blame(entry),
            }
        }
    }

    /// Takes back everything. The job gets a new identity, so that nothing of the old one is mistaken for it.
    pub fn go_alone(&mut self, reason: &Error) {
        self.notices.of_lost_link(reason);
        (self.reach, self.job.id) = (Reach::Alone, Id::random());
        for mut entry in self.recall(|_| true) {
            entry.starts = entry.starts.saturating_sub(1);
            self.wait(entry);
        }
        // A server that has restarted gives those numbers to other messages.
        self.unwanted.clear();
    }

    /// Lets the initiator begin by itself, if the cluster is slow to answer at first.
    pub fn stop_waiting(&mut self) {
        if let Reach::Joining = self.reach {
            self.reach = Reach::Alone;
        }
    }

    /// Sets aside what has been away for too long, and offers what a worker has failed to the others.
    pub fn tick(&mut self) {
        let timeout = self.workflow.timeout;
        for entry in self.recall(|away| away.moved.elapsed() > timeout) {
            self.set_aside(entry, format!("the cluster gave no reply in {timeout:?}"));
        }
        for entry in std::mem::take(&mut self.doubted) {
            self.wait(entry);
        }
    }

    /// The next item to send, as its queue and its packet.
    pub fn send_next(&mut self) -> Option<(usize, Packet)> {
        let held = |queue: usize| self.away.values().filter(|away| away.entry.queue() == queue).count();
        let (queue, first) = self.first(|queue| self.room(queue).is_some_and(|room| held(queue) < room))?;
        let bytes: usize = self.away.values().map(|away| away.entry.data.len()).sum();
        if bytes + first.data.len() > MAX_AWAY_BYTES {
            return None;
        }
        let (entry, sent) = (self.take_first(queue)?, Instant::now());
        let packet = Packet { kind: PacketKind::Data, number: self.next_ticket, body: entry.data.clone() };
        self.away.insert(self.next_ticket, Away { entry, sent, moved: sent, sequence: None });
        self.next_ticket += 1;
        Some((queue, packet))
    }

    pub fn note_receipt(&mut self, ticket: u64, sequence: u64) {
        self.away.entry(ticket).and_modify(|away| away.sequence = Some(sequence));
    }

    /// Takes back an item that the server has no room for.
    pub fn take_refusal(&mut self, ticket: u64, refusal: &Error) {
        match self.away.remove(&ticket) {
            Some(Away { entry, .. }) if self.is_installed(entry.stage) => {
                self.notices.once(&format!("a large item was done here, since {refusal}"));
                self.kept.push_back(entry);
            }
            Some(Away { entry, .. }) => self.fail(entry, refusal.to_string(), false),
            None => {}
        }
    }

    /// The next item that the initiator must do itself.
    pub fn keep_next(&mut self) -> Option<Entry> {
        if let Some(entry) = self.kept.pop_front() {
            return Some(entry);
        }
        let is_ours = |queue| self.room(queue) == Some(0) && self.is_installed(self.job.queues[queue].stage);
        self.take_first(self.first(is_ours)?.0)
    }

    /// Whether a device's word is to be heeded. One that was never given a task gets no answer at all.
    pub fn knows(&self, device: Id) -> bool {
        self.names.contains_key(&device)
    }

    /// Notes that a worker is beginning an item, and returns whether it should.
    pub fn start(&mut self, ticket: u64, is_again: bool) -> bool {
        let Some(Away { entry, sent, moved, .. }) = self.away.get_mut(&ticket) else { return false };
        if !is_again {
            self.transit = sent.elapsed().max(self.transit.mul_f64(0.9));
        }
        if entry.starts < ATTEMPTS {
            (entry.starts, *moved) = (entry.starts + 1, Instant::now());
            return true;
        }
        self.away.remove(&ticket).into_iter().for_each(|away| self.blame(away.entry));
        false
    }

    /// The stage and the input of an item that is away.
    pub fn input(&self, ticket: u64) -> Option<(usize, Bytes)> {
        self.away.get(&ticket).map(|away| (away.entry.stage, away.entry.data.clone()))
    }

    /// Takes a worker's reply, or the reason for refusing it. Returns whether it counts as the worker's work.
    pub fn take_reply(
        &mut self,
        ticket: u64,
        device: Id,
        reply: std::result::Result<Packet, String>,
    ) -> bool {
        let Some(Away { mut entry, sent, .. }) = self.away.remove(&ticket) else { return false };
        entry.starts = entry.starts.saturating_sub(1);
        match reply {
            Err(reason) => self.bar(device, &reason),
            Ok(_) if self.job.barred.contains(&device) => {}
            Ok(reply) if reply.kind == PacketKind::Failed && self.is_doubtful(&entry, device) => {
                entry.failed_at = Some((device, String::from_utf8_lossy(&reply.body).into()));
                match self.is_installed(entry.stage) {
                    true => self.kept.push_back(entry),
                    false => self.doubted.push(entry),
                }
                return false;
            }
            Ok(mut reply) => {
                let is_work = reply.kind != PacketKind::Failed;
                reply.number = reply.number.min(sent.elapsed().as_micros() as u64);
                self.advance(entry, Some(device), reply);
                return is_work;
            }
        }
        self.wait(entry);
        false
    }

    /// Passes an item on to its next task, or finishes it.
    pub fn advance(&mut self, mut entry: Entry, device: Option<Id>, reply: Packet) {
        let time = Duration::from_micros(reply.number);
        self.measure(entry.stage, time);
        entry.workers.push(device.map(|device| self.name(device)));
        entry.processing += time;
        if reply.kind != PacketKind::Failed {
            entry.failed_at.take().into_iter().for_each(|(other, error)| self.strike(other, &error));
            device.and_then(|device| self.strikes.remove(&device));
        }
        match reply.kind {
            PacketKind::Data if entry.stage + 1 < self.workflow.tasks.len() => {
                self.wait(Entry { stage: entry.stage + 1, data: reply.body, starts: 0, ..entry });
            }
            PacketKind::Data => self.finish(entry, Ok(Some(reply.body.into()))),
            PacketKind::Dropped => self.finish(entry, Ok(None)),
            _ => self.fail(entry, message(&String::from_utf8_lossy(&reply.body)), false),
        }
    }

    /// Whether a worker's error may be its own fault, and another node could show that. Failing is quick, so a
    /// broken worker would otherwise fail most items.
    fn is_doubtful(&self, entry: &Entry, device: Id) -> bool {
        let Reach::Mapped(Assignment { queues, .. }) = &self.reach else { return false };
        let mut crew = queues.get(entry.queue()).into_iter().flat_map(|crew| &crew.devices);
        entry.failed_at.as_ref().is_none_or(|(first, _)| *first == device || self.job.barred.contains(first))
            && (self.is_installed(entry.stage)
                || crew.any(|(id, _)| *id != device && !self.job.barred.contains(id)))
    }

    fn strike(&mut self, device: Id, error: &str) {
        if *self.strikes.entry(device).and_modify(|strikes| *strikes += 1).or_insert(1) >= STRIKES {
            self.bar(device, &format!("it fails items that others can do: {error}"));
        }
    }

    fn bar(&mut self, device: Id, reason: &str) {
        if !self.job.barred.contains(&device) {
            self.job.barred.push(device);
            self.notices.of_device(&self.name(device), reason);
        }
    }

    fn name(&self, device: Id) -> String {
        self.names.get(&device).cloned().unwrap_or_default()
    }

    fn is_installed(&self, stage: usize) -> bool {
        self.workflow.tasks[stage].is_installed()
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

    /// The most urgent item of the queues that are open, and its queue.
    fn first(&self, is_open: impl Fn(usize) -> bool) -> Option<(usize, &Entry)> {
        let heads = self.waiting.iter().filter_map(|(queue, all)| Some((*queue, all.first_key_value()?)));
        let (queue, (_, entry)) =
            heads.filter(|(queue, _)| is_open(*queue)).min_by_key(|(_, (key, _))| *key)?;
        Some((queue, entry))
    }

    fn take_first(&mut self, queue: usize) -> Option<Entry> {
        Some(self.waiting.get_mut(&queue)?.pop_first()?.1)
    }

    fn wait(&mut self, entry: Entry) {
        self.waiting.entry(entry.queue()).or_default().insert((Reverse(entry.priority), entry.id), entry);
    }

    fn recall(&mut self, is_due: impl Fn(&Away) -> bool) -> Vec<Entry> {
        let due = self.away.extract_if(|_, away| is_due(away)).map(|(_, away)| away);
        due.inspect(|away| self.unwanted.extend(away.sequence)).map(|away| away.entry).collect()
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
}
