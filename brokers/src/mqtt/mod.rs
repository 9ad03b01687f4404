//! MQTT at quality of service 1, with a session that outlives the connection.
//!
//! Only rumqttc's codec is used. Its event loop would send an acknowledgement that was queued for one
//! connection on the next, and stumble for ever over a message that is too large.

mod connection;
mod packets;

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use self::connection::Connection;
use self::packets::{Incoming, Request};
use crate::{Broker, Consumer, Error, Message, News, Outgoing, PATIENCE, Past, Publisher, Result};

/// A client whose session we have taken connects again within this time, and the broker then drops us.
const PROBATION: Duration = Duration::from_secs(1);
/// A session with a backlog of this size had no reader.
const BACKLOG_BYTES: usize = 8 << 20;

pub(crate) struct Subscription {
    connection: Connection,
    /// What came during the probation.
    early: VecDeque<Message>,
    /// The packet identifiers of the messages that have been handed over.
    unacknowledged: Vec<u16>,
    news: News,
}

impl Subscription {
    pub fn new(broker: &Broker, filter: &str, client: &str, past: Past) -> Result<Self> {
        let mut connection = Connection::open(broker, client, true)?;
        let mut news = News { is_new_session: !connection.has_session, ..News::default() };
        if news.is_new_session && past.has_subscribed {
            let reason =
                format!("the broker had no session {client:?}, so it kept nothing while we were away");
            news.add_gap(filter, reason, None);
        }
        let mut early = VecDeque::new();
        if past.is_wary && connection.has_session {
            early = sit_out_probation(&mut connection).map_err(Error::rival)?;
        }
        // Messages that the session has kept may come before the answer, so `receive` deals with that.
        connection.send([Request::Subscribe(filter)])?;
        Ok(Self { connection, early, unacknowledged: Vec::new(), news })
    }

    fn next(&mut self, wait: Duration) -> Result<Option<Message>> {
        if let Some(message) = self.early.pop_front() {
            return Ok(Some(message));
        }
        loop {
            match self.connection.receive(wait)? {
                None => return Ok(None),
                Some(Incoming::Publish(message)) => return Ok(Some(message)),
                Some(Incoming::Subscribed { is_reliable: false }) => tracing::warn!(
                    "the broker grants only QoS 0, so messages are lost while the agent is away"
                ),
                Some(_) => {}
            }
        }
    }
}

/// Returns the messages that come meanwhile. None is acknowledged, so a rival gets them all again.
fn sit_out_probation(connection: &mut Connection) -> Result<VecDeque<Message>> {
    let start = Instant::now();
    let mut messages = VecDeque::new();
    let mut bytes = 0;
    while let Some(left) = PROBATION.checked_sub(start.elapsed()).filter(|_| bytes < BACKLOG_BYTES) {
        if let Some(Incoming::Publish(message)) = connection.receive(left)? {
            bytes += size_of::<Message>() + message.topic.len() + message.payload.len();
            messages.push_back(message);
        }
    }
    Ok(messages)
}

impl Consumer for Subscription {
    fn receive(&mut self, wait: Duration) -> Result<Option<Message>> {
        let message = self.next(wait)?;
        let packet = message.as_ref().and_then(|message| message.packet);
        self.unacknowledged.extend(packet.map(|packet| packet.id).filter(|id| *id != 0));
        Ok(message)
    }

    fn news(&mut self) -> News {
        std::mem::take(&mut self.news)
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
                    Some(Incoming::Acknowledged { id, failure: None }) => _ = waiting.remove(&id),
                    Some(Incoming::Acknowledged { id, failure: Some(error) }) => {
                        let topic = run.get(usize::from(id).wrapping_sub(1)).map_or("", |it| &it.topic);
                        return Err(Error { text: format!("a message for {topic:?}: {error}"), ..error });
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
