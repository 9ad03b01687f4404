//! A publisher that uses JetStream where a stream listens.

use std::collections::HashMap;
use std::error::Error as _;
use std::pin::pin;
use std::time::{Duration, Instant};

use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{RequestErrorKind, client};
use futures_util::future::{Either, select};

use super::{Connection, streams_of};
use crate::{Broker, Error, ORIGIN, Outgoing, Publisher, Result, WINDOW, spell_origin};

/// How long the publisher believes that a subject has a stream, or has none.
const LOOKUP_LIFETIME: Duration = Duration::from_secs(60);

pub(crate) struct Sender {
    connection: Connection,
    /// Whether a stream holds each subject, as of `looked_up`.
    is_held: HashMap<String, bool>,
    looked_up: Instant,
}

impl Sender {
    pub fn new(broker: &Broker, client: &str) -> Result<Self> {
        let connection = Connection::open(broker, client)?;
        Ok(Self { connection, is_held: HashMap::new(), looked_up: Instant::now() })
    }

    fn look_up(&mut self, messages: &[Outgoing]) -> Result<()> {
        if self.looked_up.elapsed() > LOOKUP_LIFETIME {
            self.is_held.clear();
            self.looked_up = Instant::now();
        }
        let Connection { client, jetstream, .. } = &self.connection;
        for Outgoing { topic, .. } in messages {
            if !self.is_held.contains_key(topic) {
                let is_held = client.server_info().jetstream
                    && !self.connection.ask(streams_of(jetstream, topic))?.is_empty();
                self.is_held.insert(topic.clone(), is_held);
            }
        }
        Ok(())
    }

    async fn send(&self, messages: &[Outgoing]) -> Result<()> {
        let Connection { client, jetstream, .. } = &self.connection;
        let mut receipts = Vec::new();
        for Outgoing { topic, payload, id, origin, .. } in messages {
            if self.is_held[topic] {
                let mut message = PublishMessage::build().payload(payload.clone().into());
                if let Some(id) = id {
                    message = message.message_id(id);
                }
                if let Some(origin) = origin {
                    message = message.header(ORIGIN, spell_origin(*origin));
                }
                receipts.push(jetstream.send_publish(topic.clone(), message).await.map_err(unstored)?);
            } else {
                client.publish(topic.clone(), payload.clone().into()).await.map_err(|error| {
                    Error::refusal_if(error.kind() != client::PublishErrorKind::Send, error)
                })?;
            }
        }
        for receipt in receipts {
            receipt.await.map_err(unstored)?;
        }
        Ok(())
    }

    /// Returns once the server has dealt with all that was sent before.
    async fn round_trip(&self, inbox: &str) -> Result<()> {
        match self.connection.client.request(inbox.to_owned(), "".into()).await {
            Err(error) if error.kind() != RequestErrorKind::NoResponders => Err(Error::of(error)),
            _ => Ok(()),
        }
    }

    /// Sends messages, and fails if the server objects to any. It does that apart from its answers.
    async fn send_and_confirm(&self, messages: &[Outgoing]) -> Result<()> {
        let inbox = self.connection.client.new_inbox();
        let work = async {
            self.send(messages).await?;
            self.round_trip(&inbox).await?;
            // The client passes objections on through a task of its own.
            tokio::task::yield_now().await;
            Ok(())
        };
        match select(pin!(self.connection.objection()), pin!(work)).await {
            // Even so the round trip is made, and nothing before it was objected to.
            Either::Left((objection, _)) if objection.contains(&inbox) => Ok(()),
            Either::Left((objection, _)) => {
                Err(Error::refusal_if(objection.contains("Violation for Publish"), objection))
            }
            Either::Right((outcome, _)) => outcome,
        }
    }
}

impl Publisher for Sender {
    fn publish(&mut self, messages: &[Outgoing]) -> Result<()> {
        if messages.is_empty() {
            return self.connection.run(async { self.connection.client.flush().await.map_err(Error::of) });
        }
        self.look_up(messages)?;
        // The client waits for receipts that we have not asked for yet, if too many are due.
        messages.chunks(WINDOW.into()).try_for_each(|run| self.connection.run(self.send_and_confirm(run)))
    }
}

/// A stream that is full, or has no leader, may take the message later.
fn unstored(error: PublishError) -> Error {
    let answer = error.source().and_then(|source| source.downcast_ref::<jetstream::Error>());
    let is_too_large = error.kind() == PublishErrorKind::MaxPayloadExceeded
        || answer.is_some_and(|answer| answer.error_code() == ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM);
    Error::refusal_if(is_too_large, error)
}
