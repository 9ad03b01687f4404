//! From a broker to the log: receive, put on disk, and only then acknowledge.

use std::time::{Duration, Instant};

use ripplestream_brokers::{Broker, Consumer, Message};
use tracing::{info, warn};

use super::config::Source;
use super::log::{Batch, Entry};
use super::metrics::{BYTES_IN, DUPLICATES, MESSAGES, SOURCE_UP};
use super::overlap::settings_for;
use super::seen::Identity;
use super::signal::Retry;
use super::{Shared, now};
use crate::{Error, Result};

/// Messages share a sync, which spares the processor and the flash. None waits longer than this.
const LINGER: Duration = Duration::from_millis(200);
const BATCH_MESSAGES: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;
/// A pause after this many may mean that the broker is waiting for our acknowledgements.
const NARROW_WINDOW: usize = 10;
const PAUSE: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

/// Reads a subscription until the agent stops.
pub(super) fn follow(shared: &Shared, source: &Source, broker: &Broker, filter: &str, client: &str) {
    let (name, mut retry) = (source.name.as_str(), Retry::up_to(LONGEST_RETRY));
    let is_ours = ownership(shared, source);
    while shared.wait_for_room(retry.pause()) {
        let outcome = broker.subscribe(filter, client).map_err(Error::from).and_then(|mut consumer| {
            let mut is_up = false;
            while shared.settle() {
                // What came before a failure is kept too, since at QoS 0 it will not come again.
                let mut messages = Vec::new();
                let gathered = gather(&mut *consumer, shared.config.interval / 5, &mut messages);
                messages.retain(|(_, message)| is_ours(&message.topic));
                keep(shared, source, &messages).and(gathered)?;
                consumer.acknowledge()?;
                // Only now is it sure that the broker has not refused the subscription.
                if !std::mem::replace(&mut is_up, true) {
                    retry.succeed();
                    shared.metrics.set(SOURCE_UP, name, true);
                    info!(source = name, client, "connected");
                }
            }
            Ok(())
        });
        shared.metrics.set(SOURCE_UP, name, false);
        if let Err(error) = outcome
            && retry.fail(&error)
        {
            warn!(source = name, error = error.to_string(), "cannot read the source; trying again");
        }
    }
}

/// Puts messages on disk, each with the time of its arrival.
pub(super) fn keep(shared: &Shared, source: &Source, messages: &[(i64, Message)]) -> Result<()> {
    if messages.is_empty() {
        return Ok(());
    }
    let entries = messages.iter().filter_map(|(arrival, message)| {
        let Message { topic, key, payload, is_retained, .. } = message;
        let settings = settings_for(&shared.config.sources, &source.name, topic).unwrap_or(source);
        let identity = Identity::of(message, &settings.clock);
        // The broker repeats a retained message at each subscription. Without a time, it would pass for a new one.
        let is_stale = *is_retained && identity.is_none();
        (!is_stale).then(|| Entry { arrival: *arrival, topic, key: key.as_deref(), payload, identity })
    });
    let added = shared.log.append(Batch { source: &source.name, entries: entries.collect() });
    let added = added.inspect_err(|fault| {
        if shared.note_fault(fault) {
            shared.work.raise();
        }
    })?;
    shared.metrics.add(MESSAGES, &source.name, added.messages as u64);
    shared.metrics.add(BYTES_IN, &source.name, added.bytes as u64);
    shared.metrics.add(DUPLICATES, &source.name, (messages.len() - added.messages) as u64);
    if added.has_filled_a_file {
        shared.work.raise();
    }
    Ok(())
}

fn gather(consumer: &mut dyn Consumer, linger: Duration, messages: &mut Vec<(i64, Message)>) -> Result<()> {
    let (mut bytes, mut end) = (0, None::<Instant>);
    while messages.len() < BATCH_MESSAGES && bytes < BATCH_BYTES {
        let wait = match end.map(|end| end.saturating_duration_since(Instant::now())) {
            Some(Duration::ZERO) => break,
            _ if messages.len() >= NARROW_WINDOW => PAUSE,
            left => left.unwrap_or(LINGER),
        };
        let Some(message) = consumer.receive(wait)? else { break };
        end.get_or_insert_with(|| Instant::now() + linger.min(LINGER));
        bytes += message.payload.len() + message.topic.len();
        messages.push((now(), message));
    }
    Ok(())
}

/// Whether a topic is this subscription's to keep, rather than an older one's.
fn ownership<'a>(shared: &'a Shared, own: &Source) -> impl Fn(&str) -> bool + 'a {
    let older = shared.seniority.iter().take_while(|name| **name != own.name);
    let older = older.filter_map(|name| shared.config.sources.iter().find(|source| source.name == *name));
    let rivals: Vec<&Source> = older.filter(|older| older.shares_broker(own)).collect();
    move |topic| !rivals.iter().any(|rival| rival.reads(topic))
}

impl From<ripplestream_brokers::Error> for Error {
    fn from(error: ripplestream_brokers::Error) -> Self {
        Self::Data(error.to_string())
    }
}
