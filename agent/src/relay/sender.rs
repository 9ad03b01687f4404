//! Getting messages to the broker, and finding the one that it refuses.

use ripplestream_brokers::{Broker, ErrorKind, Outgoing, Publisher};
use ripplestream_errors::{Error, Result};
use tracing::{info, warn};

/// The place is saved after this many messages, so no more come twice after a kill.
const RUN_MESSAGES: usize = 1000;
/// A message must be refused this often by itself, since a broker that is starting may not know its topics yet.
const REFUSALS: u32 = 3;

pub(super) struct Sender<'a> {
    broker: &'a Broker,
    /// The relay's.
    name: &'a str,
    skips_refused: bool,
    publisher: Option<Box<dyn Publisher>>,
    pub published: u64,
    /// How many messages are still to go one at a time, and how often the next has been refused.
    suspects: usize,
    refusals: u32,
}

impl<'a> Sender<'a> {
    pub fn new(broker: &'a Broker, name: &'a str, skips_refused: bool) -> Self {
        Self { broker, name, skips_refused, publisher: None, published: 0, suspects: 0, refusals: 0 }
    }

    /// Connects, or keeps the connection alive.
    pub fn touch(&mut self) -> Result<()> {
        self.send(&[]).map_err(|error| self.about(&error))
    }

    /// Returns how many of the first messages have been dealt with.
    ///
    /// After a failure they go one at a time, so that one which the broker will not take does not make those before
    /// it come again and again.
    pub fn send_some(&mut self, messages: &[Outgoing]) -> Result<usize> {
        let run = &messages[..messages.len().min(if self.suspects > 0 { 1 } else { RUN_MESSAGES })];
        if let Err(error) = self.send(run) {
            self.suspects = self.suspects.max(run.len());
            if error.kind() != ErrorKind::Refusal {
                self.refusals = 0;
                // A broker that hangs up at one message may have its reason lost among the rest.
                let is_there = run.len() > 1 && self.send(&[]).is_ok();
                return if is_there { Ok(0) } else { Err(self.about(&error)) };
            }
            let [Outgoing { topic, payload, .. }] = run else { return Ok(0) };
            self.refusals += 1;
            if self.refusals < REFUSALS {
                return Ok(0);
            }
            let bytes = payload.len();
            if !self.skips_refused {
                let advice = "change the broker's settings, or give --skip-refused";
                return Err(Error::Data(format!(
                    "a message of {bytes} bytes for {topic:?} is refused ({error}); {advice}"
                )));
            }
            warn!(topic, bytes, error = error.to_string(), "skipped a message that the broker refuses");
        }
        self.suspects = self.suspects.saturating_sub(1);
        self.refusals = 0;
        Ok(run.len())
    }

    fn send(&mut self, messages: &[Outgoing]) -> ripplestream_brokers::Result<()> {
        let is_new = self.publisher.is_none();
        let mut publisher = self.publisher.take().map_or_else(|| self.broker.publisher(&client()), Ok)?;
        publisher.publish(messages)?;
        if is_new {
            info!(broker = self.broker.to_string(), name = self.name, "connected");
        }
        self.publisher = Some(publisher);
        self.published += messages.len() as u64;
        Ok(())
    }

    fn about(&self, error: &ripplestream_brokers::Error) -> Error {
        Error::Unavailable(format!("{}: {error}", self.broker))
    }
}

fn client() -> String {
    let process = format!("{}{}", crate::default_writer(), std::process::id());
    format!("ripplestream-relay-{}", &blake3::hash(process.as_bytes()).to_hex()[..8])
}
