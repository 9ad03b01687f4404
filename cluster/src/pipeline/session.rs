//! The initiator's thread, which does what the ledger says: on the cluster while there is one, and else here.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::{Message, RequestErrorKind};
use bytes::Bytes;
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, future};
use serde_json::json;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::Shared;
use super::ledger::Ledger;
use crate::connection::{Connection, LIFETIME, lost};
use crate::coordinator::Candidate;
use crate::device::milliseconds;
use crate::mapping::assign;
use crate::objects::{self, Object};
use crate::task::MALFORMED;
use crate::wire::{
    DESCRIBE, Id, JOB, MAPPING, NO, Packet, PacketKind, REPLY, WORK, WORK_STREAM, YES, consumer, to_json,
};
use crate::{Result, Server, failed, host_name, lock};

const CONCURRENT_REPLIES: usize = 256;
const MAX_SLACK: u32 = 16;

pub(super) async fn run(server: &Server, shared: &Arc<Shared>) -> Result<()> {
    let offload = async {
        let (mut pause, mut former) = (Duration::ZERO, None);
        loop {
            let join = async {
                sleep(pause).await;
                Connection::open(server).await
            };
            let outcome = tokio::select! {
                () = closed(shared) => return,
                connection = join => connection,
            };
            let job = lock(&shared.ledger).job.id;
            let outcome = match outcome {
                Ok(connection) => Session { connection, shared, job }.serve(former.replace(job)).await,
                Err(error) => Err(error),
            };
            let Err(error) = outcome else { return };
            shared.change(|ledger| ledger.go_alone(&error));
            pause = server.lease / 2;
        }
    };
    let begin_anyway = async {
        sleep(server.lease).await;
        shared.change(Ledger::stop_waiting);
    };
    tokio::select! {
        () = offload => Ok(()),
        (never, ()) = future::join(work_here(shared), begin_anyway) => match never {},
    }
}

async fn closed(shared: &Shared) {
    let _ = shared.closing.subscribe().wait_for(|is_closing| *is_closing).await;
}

async fn work_here(shared: &Arc<Shared>) -> Infallible {
    let (mut changes, mut running) = (shared.changes.subscribe(), JoinSet::new());
    loop {
        while running.len() < shared.workflow.threads
            && let Some(entry) = { lock(&shared.ledger).keep_next() }
        {
            let shared = shared.clone();
            running.spawn_blocking(move || {
                let reply = shared.workflow.tasks[entry.stage].perform(&entry.data);
                shared.change(|ledger| ledger.advance(entry, None, reply));
            });
        }
        tokio::select! {
            _ = changes.changed() => {}
            Some(_) = running.join_next() => {}
        }
    }
}

struct Session<'a> {
    connection: Connection,
    shared: &'a Arc<Shared>,
    job: Id,
}

impl Session<'_> {
    /// Returns when the pipeline is dropped, or with an error when the connection has failed. It clears away the
    /// `former` job, whose connection failed.
    async fn serve(&self, former: Option<Id>) -> Result<()> {
        let clear_former = async {
            if let Some(job) = former {
                self.clear(job).await;
            }
            future::pending::<Infallible>().await
        };
        let name = host_name();
        let candidate = Candidate::new(&self.connection, &name);
        let outcome = tokio::select! {
            // Replies and mappings are listened for before the job is announced.
            biased;
            () = closed(self.shared) => Ok(()),
            Err(error) = self.take_replies() => Err(error),
            Err(error) = self.follow_mappings() => Err(error),
            Err(error) = self.announce() => Err(error),
            Err(error) = self.send_items() => Err(error),
            Err(error) = candidate.stand() => Err(error),
            never = clear_former => match never {},
            error = self.connection.broken() => return Err(error),
        };
        let _ = timeout(self.connection.lease, future::join(candidate.leave(self.job), self.clear(self.job)))
            .await;
        outcome
    }

    /// Deletes a job's queues and objects. Those of an initiator that dies expire.
    async fn clear(&self, job: Id) {
        let (api, queues) = (&self.connection.api, lock(&self.shared.ledger).job.queues.len());
        let delete = |queue| api.delete_consumer_from_stream(consumer(job, queue), WORK_STREAM);
        let filter = json!({ "filter": format!("{WORK}.{job}.*") });
        let purge = self.connection.tidy(format!("STREAM.PURGE.{WORK_STREAM}"), filter);
        let _ = tokio::join!(
            future::join_all((0..queues).map(delete)),
            purge,
            objects::sweep(&self.connection, job)
        );
    }

    /// Spares the workers an item that is no longer wanted.
    async fn withdraw(&self, sequence: u64) {
        let request = json!({ "seq": sequence, "no_erase": true });
        self.connection.tidy(format!("STREAM.MSG.DELETE.{WORK_STREAM}"), request).await;
    }

    /// Announces the job at each beat, and at once when it has a new queue or has barred a device.
    async fn announce(&self) -> Result<Infallible> {
        let (mut changes, mut beats) = (self.shared.changes.subscribe(), self.connection.beats());
        let (mut created, mut barred) = (None, 0);
        loop {
            let is_beat = tokio::select! {
                _ = beats.tick() => true,
                _ = changes.changed() => false,
            };
            let (mut job, slack) = {
                let mut ledger = lock(&self.shared.ledger);
                let is_same = created.is_some_and(|(queues, _, _)| queues == ledger.job.queues.len());
                if !is_beat && is_same && barred == ledger.job.barred.len() {
                    continue;
                }
                ledger.tick();
                (ledger.job.clone(), self.slack(ledger.transit))
            };
            // The server deletes a consumer that has been idle for long, so they are made anew well before that.
            let is_fresh = |(queues, old_slack, at): (usize, u32, std::time::Instant)| {
                (queues, old_slack) == (job.queues.len(), slack) && at.elapsed() < self.connection.patience()
            };
            if !created.is_some_and(is_fresh) {
                future::try_join_all((0..job.queues.len()).map(|queue| self.create_queue(queue, slack)))
                    .await?;
                created = Some((job.queues.len(), slack, std::time::Instant::now()));
            }
            (barred, job.round_trip_ms) = (job.barred.len(), milliseconds(self.connection.round_trip()));
            self.connection.tell(JOB, to_json(&job)).await?;
            self.shared.changes.send_replace(());
        }
    }

    /// How many leases the server is to wait for word of an item. A worker can send none until the item has arrived.
    fn slack(&self, transit: Duration) -> u32 {
        let leases = (transit * 3 / 2 + self.connection.beat()).div_duration_f64(self.connection.lease);
        (leases.ceil() as u32).min(MAX_SLACK)
    }

    async fn create_queue(&self, queue: usize, slack: u32) -> Result<()> {
        let settings = pull::Config {
            durable_name: Some(consumer(self.job, queue)),
            filter_subject: format!("{WORK}.{}.{queue}", self.job),
            ack_policy: AckPolicy::Explicit,
            ack_wait: self.connection.lease * slack,
            max_waiting: 1 << 16,
            inactive_threshold: LIFETIME,
            ..pull::Config::default()
        };
        self.connection.api.create_consumer_on_stream(settings, WORK_STREAM).await.map(drop).map_err(failed)
    }

    async fn follow_mappings(&self) -> Result<Infallible> {
        let mut mappings = self.connection.listen(format!("{MAPPING}.{}", self.job)).await?;
        // With no worker at all there is no need to wait for a coordinator to say so.
        let roll_call =
            timeout(self.connection.lease, self.connection.control.request(DESCRIBE, Bytes::new())).await;
        if roll_call.is_ok_and(|answer| answer.is_err_and(|it| it.kind() == RequestErrorKind::NoResponders)) {
            self.shared.change(|ledger| ledger.assign(assign(&ledger.job, Vec::new(), &host_name())));
        }
        loop {
            let silent = |_| failed(format!("it has said nothing for {:?}", self.connection.patience()));
            let message = timeout(self.connection.patience(), mappings.next()).await.map_err(silent)?;
            let message = message.ok_or_else(lost)?;
            if let Ok(assignment) = serde_json::from_slice(&message.payload) {
                self.shared.change(|ledger| ledger.assign(assignment));
            }
        }
    }

    async fn send_items(&self) -> Result<Infallible> {
        let mut changes = self.shared.changes.subscribe();
        let (mut sending, mut withdrawing) = (FuturesUnordered::new(), FuturesUnordered::new());
        loop {
            let unwanted = std::mem::take(&mut lock(&self.shared.ledger).unwanted);
            withdrawing.extend(unwanted.into_iter().map(|sequence| self.withdraw(sequence)));
            sending
                .extend(std::iter::from_fn(|| lock(&self.shared.ledger).send_next()).map(|it| self.send(it)));
            tokio::select! {
                _ = changes.changed() => {}
                Some(sent) = sending.next() => sent?,
                Some(()) = withdrawing.next() => {}
            }
        }
    }

    async fn send(&self, (queue, mut packet): (usize, Packet)) -> Result<()> {
        let (ticket, object) = (packet.number, Object::input(&self.connection, self.job, packet.number));
        let is_stored = match object.take(&mut packet).await {
            Err(refusal) if self.connection.is_alive().await => {
                self.shared.change(|ledger| ledger.take_refusal(ticket, &refusal));
                return Ok(());
            }
            stored => stored?,
        };
        let receipt =
            self.connection.queues.publish(format!("{WORK}.{}.{queue}", self.job), packet.encode()).await;
        let sequence = receipt.map_err(failed)?.await.map_err(failed)?.sequence;
        lock(&self.shared.ledger).note_receipt(ticket, sequence);
        if is_stored {
            let mut changes = self.shared.changes.subscribe();
            let _ = changes.wait_for(|()| lock(&self.shared.ledger).input(ticket).is_none()).await;
            object.discard().await;
        }
        Ok(())
    }

    async fn take_replies(&self) -> Result<Infallible> {
        let replies =
            self.connection.data.subscribe(format!("{REPLY}.{}.*.*", self.job)).await.map_err(failed)?;
        let answer = async |message: Message| {
            if let (Some(verdict), Some(inbox)) = (self.judge(&message).await, message.reply) {
                let _ = self.connection.tell(inbox.as_str(), if verdict { YES } else { NO }).await;
            }
        };
        replies.for_each_concurrent(CONCURRENT_REPLIES, &answer).await;
        Err(lost())
    }

    /// Whether a worker may start an item, or its reply counted. With no verdict, the item stays in its queue.
    async fn judge(&self, message: &Message) -> Option<bool> {
        let mut tokens = message.subject.rsplit('.');
        let (ticket, device) = (tokens.next()?.parse().ok()?, Id::parse(tokens.next()?)?);
        if !lock(&self.shared.ledger).knows(device) {
            return None;
        }
        let mut reply = Packet::decode(message.payload.clone()).ok_or_else(|| MALFORMED.into());
        match &mut reply {
            Ok(Packet { kind: PacketKind::Starting, .. }) => {
                return Some(self.shared.change(|ledger| ledger.start(ticket, message.reply.is_some())));
            }
            Ok(Packet { kind: kind @ PacketKind::Stored, body, .. }) => {
                let object = Object::output(&self.connection, self.job, ticket, device);
                let output = object.fetch().await;
                object.discard().await;
                (*kind, *body) = (PacketKind::Data, output.ok()?);
            }
            _ => {}
        }
        let input = lock(&self.shared.ledger).input(ticket);
        if let (
            Ok(Packet { kind: kind @ (PacketKind::Data | PacketKind::Dropped), body, .. }),
            Some((stage, input)),
        ) = (&reply, input)
        {
            let (task, output) = (
                self.shared.workflow.tasks[stage].clone(),
                (*kind == PacketKind::Data).then(|| body.clone()),
            );
            reply = spawn_blocking(move || task.judge(&input, output.as_deref())).await.ok()?.and(reply);
        }
        Some(self.shared.change(|ledger| ledger.take_reply(ticket, device, reply)))
    }
}
