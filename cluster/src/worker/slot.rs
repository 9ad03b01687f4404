//! Taking items from one queue, one at a time in each of a few slots.

use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::{AckKind, Message};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::state::{MAX_DEPTH, State};
use crate::connection::{Connection, TRANSFER_TIME};
use crate::objects::Object;
use crate::wire::{Id, Packet, PacketKind, REPLY, WORK_STREAM, YES, consumer};
use crate::{Result, Task, failed};

/// A worker's place at one queue.
pub struct Post {
    pub connection: Arc<Connection>,
    pub state: Arc<State>,
    pub task: Task,
    pub job: Id,
    pub queue: usize,
    /// Closes when the post is given up.
    pub held: watch::Receiver<()>,
}

impl Post {
    pub async fn serve(self) {
        let find = async {
            loop {
                match self
                    .connection
                    .queues
                    .get_consumer_from_stream(consumer(self.job, self.queue), WORK_STREAM)
                    .await
                {
                    Ok(consumer) => return consumer,
                    Err(_) => sleep(self.connection.beat()).await,
                }
            }
        };
        if let Some(consumer) = self.while_held(find).await {
            join_all((0..MAX_DEPTH * self.state.worker.threads).map(|slot| self.fill(slot, &consumer))).await;
        }
    }

    async fn while_held<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut held = self.held.clone();
        tokio::select! {
            biased;
            _ = held.changed() => None,
            result = work => Some(result),
        }
    }

    /// A slot takes its next item while its last reply is still on the way.
    async fn fill(&self, slot: usize, consumer: &PullConsumer) {
        let mut replies = FuturesUnordered::new();
        loop {
            let mut next = std::pin::pin!(async {
                let message = self.while_held(self.pull(slot, consumer)).await?;
                let reply = self.holding(&message, self.work_on(&message)).await;
                Some((message, reply))
            });
            let next = loop {
                tokio::select! {
                    biased;
                    Some(()) = replies.next() => {}
                    next = &mut next => break next,
                }
            };
            match next {
                None => break,
                Some((message, Ok(Some((ticket, reply))))) => {
                    replies.push(self.deliver(message, ticket, reply))
                }
                Some((message, Ok(None))) => _ = message.ack().await,
                // A post that was given up hands its item on at once. Any other fault may last.
                Some((message, Err(_))) => {
                    let pause = self.held.has_changed().is_ok().then(|| self.connection.beat());
                    let _ = message.ack_with(AckKind::Nak(pause)).await;
                }
            }
        }
        let _ = timeout(self.connection.patience(), replies.count()).await;
    }

    async fn pull(&self, slot: usize, consumer: &PullConsumer) -> Message {
        loop {
            if slot < self.state.slots(self.connection.round_trip()) {
                // A thread that is resting would only keep an item from other workers.
                if slot < self.state.worker.threads && self.state.worker.share < 1.0 {
                    drop(self.state.threads.acquire().await);
                }
                let batch = consumer.batch().max_messages(1).expires(self.connection.lease).messages().await;
                if let Ok(mut batch) = batch {
                    match batch.next().await {
                        Some(Ok(message)) => return message,
                        None => continue,
                        Some(Err(_)) => {}
                    }
                }
            }
            sleep(self.connection.beat()).await;
        }
    }

    /// Tells the server at each beat that the item is still ours. If we die or freeze, it goes to another.
    async fn holding<T>(&self, message: &Message, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            match (timeout(self.connection.beat(), &mut work).await, &message.reply) {
                (Ok(result), _) => return result,
                (Err(_), Some(subject)) => {
                    _ = self.connection.tell(subject.as_str(), AckKind::Progress).await
                }
                (Err(_), None) => {}
            }
        }
    }

    /// Returns the item's ticket and the reply, or nothing if the item is not wanted.
    async fn work_on(&self, message: &Message) -> Result<Option<(u64, Packet)>> {
        let Some(Packet { kind, number: ticket, mut body }) = Packet::decode(message.payload.clone()) else {
            return Ok(None);
        };
        // An item that comes again may have killed a worker. It runs alone, so that no other shares the blame, and
        // only if the initiator still wants it.
        let is_again = message.info().map_err(failed)?.delivered > 1;
        if kind == PacketKind::Stored {
            match Object::input(&self.connection, self.job, ticket).fetch().await {
                Ok(object) => body = object,
                Err(_) if is_again && !self.ask_to_start(ticket).await? => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        let threads = if is_again { self.state.worker.threads as u32 } else { 1 };
        let turn = self.while_held(self.state.threads.clone().acquire_many_owned(threads)).await;
        let turn = turn.ok_or_else(|| failed("the post was given up"))?.map_err(failed)?;
        if !is_again {
            self.connection.tell(self.subject(ticket), starting()).await?;
            self.connection.control.flush().await.map_err(failed)?;
        } else if !self.ask_to_start(ticket).await? {
            return Ok(None);
        }
        let reply = self.state.clone().perform(self.task.clone(), body, turn).await;
        Ok(Some((ticket, reply.ok_or_else(|| failed("the task's thread has ended"))?)))
    }

    async fn ask_to_start(&self, ticket: u64) -> Result<bool> {
        let answer = timeout(
            self.connection.patience(),
            self.connection.control.request(self.subject(ticket), starting()),
        );
        Ok(answer.await.map_err(failed)?.map_err(failed)?.payload == YES)
    }

    /// The item leaves the queue only once the initiator has the reply.
    async fn deliver(&self, message: Message, ticket: u64, mut reply: Packet) {
        let time = Duration::from_micros(reply.number);
        let send = async {
            let object = Object::output(&self.connection, self.job, ticket, self.state.id);
            let is_stored = object.take(&mut reply).await.unwrap_or_else(|error| {
                reply = Packet::reply(PacketKind::Failed, time, error.to_string());
                false
            });
            let answer =
                timeout(TRANSFER_TIME, self.connection.data.request(self.subject(ticket), reply.encode()));
            let answer = answer.await.ok()?;
            // An initiator that has gone cannot do this.
            if is_stored && answer.is_err() {
                object.discard().await;
            }
            answer.ok()
        };
        if let Some(answer) = self.holding(&message, send).await {
            if answer.payload == YES {
                self.state.count(time);
            }
            let _ = message.ack().await;
        }
    }

    fn subject(&self, ticket: u64) -> String {
        format!("{REPLY}.{}.{}.{ticket}", self.job, self.state.id)
    }
}

fn starting() -> Bytes {
    Packet::reply(PacketKind::Starting, Duration::ZERO, "").encode()
}
