//! MQTT at quality of service 1, with a session that outlives the connection.
//!
//! Only rumqttc's codec is used. Its event loop would send an acknowledgement that was queued for one
//! connection on the next, and stumble for ever over a message that is too large.

mod connection;
mod packets;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use self::connection::Connection;
use self::packets::{Incoming, Request};
use crate::{Broker, Consumer, Error, Message, Outgoing, PATIENCE, Publisher, Result};

pub(crate) struct Subscription {
    connection: Connection,
    /// The packet identifiers of the messages that have been handed over.
    unacknowledged: Vec<u16>,
}

impl Subscription {
    pub fn new(broker: &Broker, filter: &str, client: &str) -> Result<Self> {
        let mut connection = Connection::open(broker, client, true)?;
        // Messages that the session has kept may come before the answer, so `receive` deals with that.
        connection.send([Request::Subscribe(filter)])?;
        Ok(Self { connection, unacknowledged: Vec::new() })
    }
}

impl Consumer for Subscription {
    fn receive(&mut self, wait: Duration) -> Result<Option<Message>> {
        loop {
            match self.connection.receive(wait)? {
                None => return Ok(None),
                Some(Incoming::Publish { message, id }) => {
                    self.unacknowledged.extend(id);
                    return Ok(Some(message));
                }
                Some(Incoming::Subscribed { is_reliable: false }) => tracing::warn!(
                    "the broker grants only QoS 0, so messages are lost while the agent is away"
                ),
                Some(_) => {}
            }
        }
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.connection.send(self.unacknowledged.drain(..).map(Request::Acknowledge))
    }
}

pub(crate) struct Sender(Connection);

impl Sender {
    pub fn new(broker: &Broker, client: &str) -> Result<Self> {
        Connection::open(broker, client, false).map(Self)
    }
}

impl Publisher for Sender {
    fn publish(&mut self, messages: &[Outgoing]) -> Result<()> {
        if messages.is_empty() {
            self.0.receive(Duration::from_millis(1))?;
        }
        for run in messages.chunks(self.0.window.into()) {
            self.0.send(run.iter().zip(1..).map(|(message, id)| Request::Publish(message, id)))?;
            let (mut waiting, start) = (HashSet::<u16>::from_iter(1..=run.len() as u16), Instant::now());
            while !waiting.is_empty() {
                match self.0.receive(PATIENCE)? {
                    Some(Incoming::Acknowledged { id, refusal: None }) => _ = waiting.remove(&id),
                    Some(Incoming::Acknowledged { id, refusal: Some(reason) }) => {
                        let topic = run.get(usize::from(id).wrapping_sub(1)).map_or("", |it| &it.topic);
                        return Err(Error(format!("the broker refuses a message for {topic:?}: {reason}")));
                    }
                    _ if start.elapsed() > PATIENCE => {
                        return Err(Error::of("the broker does not acknowledge messages"));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
