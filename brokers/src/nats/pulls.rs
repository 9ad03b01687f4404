//! Asking JetStream for messages, no faster than the link carries them.
//!
//! The server's wait for an acknowledgement starts when it sends. Were more on its way than arrives within that time,
//! it would send all of that again, and a backlog would never drain.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::consumer::pull::BatchConfig;
use async_nats::{StatusCode, Subject, Subscriber, jetstream};
use futures_util::StreamExt;

use super::Connection;
use crate::{Error, MAX_PAYLOAD_BYTES, PATIENCE, Result, WINDOW};

/// A batch should arrive within this time.
const BATCH_TIME: Duration = Duration::from_secs(1);

/// One request at a time, each for a batch of messages.
pub(super) struct Pulls {
    inbox: Subject,
    answers: Subscriber,
    /// The messages in the next batch. It starts at 1, and at most doubles.
    size: usize,
    /// Those of this batch that are still to come and that have come, and when its first did.
    awaited: usize,
    received: usize,
    began: Option<Instant>,
    /// The bytes that the server has sent, and when we last asked or saw that grow.
    heard: (u64, Instant),
}

impl Pulls {
    pub async fn start(connection: &Connection, consumer: &PullConsumer) -> Result<Self> {
        let inbox = Subject::from(connection.client.new_inbox());
        let answers = connection.client.subscribe(inbox.clone()).await.map_err(Error::of)?;
        let mut pulls = Self {
            inbox,
            answers,
            size: 1,
            awaited: 0,
            received: 0,
            began: None,
            heard: (0, Instant::now()),
        };
        pulls.ask(connection, consumer).await.map(|()| pulls)
    }

    /// The next message. Nothing is lost if the future is dropped.
    pub async fn next(
        &mut self,
        connection: &Connection,
        consumer: &PullConsumer,
    ) -> Result<jetstream::Message> {
        loop {
            if self.awaited == 0 {
                self.ask(connection, consumer).await?;
            }
            let message = self
                .answers
                .next()
                .await
                .ok_or_else(|| Error::of("the server has ended the subscription"))?;
            let description = message.description.as_deref().unwrap_or("JetStream does not answer");
            match message.status {
                None | Some(StatusCode::OK) => {
                    self.count();
                    return Ok(jetstream::Message { message, context: connection.jetstream.clone() });
                }
                Some(StatusCode::TIMEOUT) => self.awaited = 0,
                Some(_) if ["MaxBytes", "Batch Completed"].iter().any(|end| description.contains(end)) => {
                    self.awaited = 0
                }
                Some(_) => return Err(Error::of(format!("the consumer gives no messages: {description}"))),
            }
        }
    }

    /// Fails if the server has fallen silent. It ends each request sooner than that, with or without messages.
    pub fn check(&mut self, connection: &Connection) -> Result<()> {
        let bytes = connection.client.statistics().in_bytes.load(Relaxed);
        if bytes != self.heard.0 {
            self.heard = (bytes, Instant::now());
        }
        if self.heard.1.elapsed() > PATIENCE { Err(Error::of("the server does not answer")) } else { Ok(()) }
    }

    async fn ask(&mut self, connection: &Connection, consumer: &PullConsumer) -> Result<()> {
        let request = BatchConfig {
            batch: self.size,
            expires: Some(PATIENCE / 2),
            max_bytes: connection.client.server_info().max_payload + 8 * MAX_PAYLOAD_BYTES,
            ..BatchConfig::default()
        };
        consumer.request_batch(request, self.inbox.clone()).await.map_err(Error::of)?;
        (self.awaited, self.received, self.began) = (self.size, 0, None);
        self.heard.1 = Instant::now();
        Ok(())
    }

    /// Counts a message, and sizes the next batch by the pace of this one.
    fn count(&mut self) {
        let time = self.began.get_or_insert_with(Instant::now).elapsed();
        self.awaited -= 1;
        self.received += 1;
        let in_time = self.received as f64 * BATCH_TIME.div_duration_f64(time);
        self.size = (in_time as usize).clamp(1, (2 * self.received).min(WINDOW.into()));
    }
}
