//! From a broker to the log: receive, put on disk, and only then acknowledge.

use std::io;
use std::time::{Duration, Instant};

use ripplestream_brokers::{Broker, Consumer, ErrorKind, Message, News, Past};
use ripplestream_errors::{At, Result};
use tracing::{error, info, warn};

use super::config::Inlet;
use super::log::{Appended, Batch, Delivery, Entry};
use super::metrics::{BYTES_IN, DUPLICATES, MESSAGES, SOURCE_UP};
use super::signal::Retry;
use super::{Shared, gaps, now, room};

/// Messages share a sync, which spares the processor and the flash. None waits longer than this.
const LINGER: Duration = Duration::from_millis(200);
const BATCH_MESSAGES: usize = 1024;
const BATCH_BYTES: u64 = 1 << 20;
/// About what a message takes in the log, beside its topic, key and payload.
const ENTRY_BYTES: usize = 32;
/// A pause after this many may mean that the broker is waiting for our acknowledgements.
const NARROW_WINDOW: usize = 10;
const PAUSE: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// Each attempt costs a rival its connection, so the pauses double from the first to the second.
const FIRST_DEFERENCE: Duration = Duration::from_secs(5);
const LONGEST_DEFERENCE: Duration = Duration::from_secs(300);

/// Reads a subscription until the agent stops.
pub(super) fn follow(shared: &Shared, source: &Inlet, broker: &Broker, filter: &str, client: &str) {
    let name = source.name.as_str();
    let mut retry = Retry::up_to(LONGEST_RETRY);
    // Once we have had the subscription, it is any other client that has to give way.
    let mut is_wary = true;
    let mut deference = FIRST_DEFERENCE;
    while shared.wait_for_room(retry.pause()) {
        let outcome = match broker.resume(filter, client, Past { is_wary, ..shared.log.past(name) }) {
            Ok(mut consumer) => {
                is_wary = false;
                read(shared, source, &mut *consumer, || {
                    retry.succeed();
                    shared.metrics.set(SOURCE_UP, name, true);
                    info!(source = name, client, "connected");
                })
            }
            Err(fault) if fault.kind() == ErrorKind::Rival => {
                let advice = "give each agent its own `writer` or `client_id`";
                let error = fault.to_string();
                error!(
                    source = name,
                    client, error, "another agent seems to have this subscription; {advice}"
                );
                shared.stop.wait(deference);
                deference = (2 * deference).min(LONGEST_DEFERENCE);
                Ok(())
            }
            Err(fault) => Err(fault.into()),
        };
        shared.metrics.set(SOURCE_UP, name, false);
        if let Err(error) = outcome
            && retry.fail(&error)
        {
            warn!(source = name, error = error.to_string(), "cannot read the source; trying again");
        }
    }
}

/// Goes on while there is room. Calls `when_up` once it is sure that the broker has not refused the subscription.
fn read(shared: &Shared, source: &Inlet, consumer: &mut dyn Consumer, when_up: impl FnOnce()) -> Result<()> {
    let is_ours = ownership(shared, source);
    let mut when_up = Some(when_up);
    // A broker reveals some gaps only as we connect.
    keep(shared, source, &[], &consumer.news())?;
    while shared.settle() {
        let most_bytes = (room::for_log(&shared.folder, 0)? / 2).clamp(room::LEAST_BATCH / 2, BATCH_BYTES);
        // What came before a failure is kept too, since at QoS 0 it will not come again.
        let mut messages = Vec::new();
        let gathered = gather(consumer, shared.config.interval / 5, most_bytes as usize, &mut messages);
        messages.retain(|(_, message)| is_ours(&message.topic));
        keep(shared, source, &messages, &consumer.news()).and(gathered)?;
        consumer.acknowledge()?;
        if let Some(when_up) = when_up.take() {
            when_up();
        }
    }
    Ok(())
}

/// Puts messages on disk, each with the time of its arrival.
pub(super) fn keep(shared: &Shared, source: &Inlet, messages: &[(i64, Message)], news: &News) -> Result<()> {
    let name = source.name.as_str();
    loop {
        let new = messages.iter().filter(|(_, message)| !message.is_repeat);
        let entries = new.map(|(arrival, message)| entry(*arrival, message)).collect();
        let appended = shared.log.append(Batch { source: name, time: now(), entries, news: news.clone() });
        let appended = appended.inspect_err(|fault| {
            if shared.note_fault(fault) {
                shared.room.set_full(true);
                shared.work.raise();
            }
        });
        match appended? {
            Appended::Kept { messages: kept, bytes, has_filled_a_file } => {
                shared.metrics.add(MESSAGES, name, kept as u64);
                shared.metrics.add(BYTES_IN, name, bytes as u64);
                shared.metrics.add(DUPLICATES, name, (messages.len() - kept) as u64);
                news.gaps.iter().for_each(|gap| gaps::announce(&shared.metrics, name, gap));
                if has_filled_a_file {
                    shared.work.raise();
                }
                return Ok(());
            }
            Appended::NoRoom(bytes) => make_room(shared, bytes)?,
        }
    }
}

fn entry(arrival: i64, message: &Message) -> Entry<'_> {
    Entry {
        arrival,
        topic: &message.topic,
        key: message.key.as_deref(),
        payload: &message.payload,
        origin: message.origin,
        delivery: Delivery::of(message),
        is_retained: message.is_retained,
        is_duplicate: message.packet.is_some_and(|packet| packet.is_duplicate),
    }
}

/// Has the keeper commit what waits and, if that is not enough for these bytes, prune.
fn make_room(shared: &Shared, bytes: u64) -> Result<()> {
    // One outsize batch from an embedder must not stop the other sources.
    shared.room.want(bytes.min(2 * BATCH_BYTES));
    let round = shared.await_round();
    // Other sources may have taken the room again, but then it is worth another round.
    let waiting = if round.is_ok() { 0 } else { shared.log.backlog().0 };
    if shared.has_room() && bytes <= room::for_log(&shared.folder, waiting)? {
        return Ok(());
    }
    Err(io::ErrorKind::StorageFull.into()).at(&shared.folder)
}

fn gather(
    consumer: &mut dyn Consumer,
    linger: Duration,
    most_bytes: usize,
    messages: &mut Vec<(i64, Message)>,
) -> Result<()> {
    let (mut bytes, mut end) = (0, None::<Instant>);
    while messages.len() < BATCH_MESSAGES && bytes < most_bytes {
        let wait = match end.map(|end| end.saturating_duration_since(Instant::now())) {
            Some(Duration::ZERO) => break,
            _ if messages.len() >= NARROW_WINDOW => PAUSE,
            left => left.unwrap_or(LINGER),
        };
        let Some(message) = consumer.receive(wait)? else { break };
        end.get_or_insert_with(|| Instant::now() + linger.min(LINGER));
        bytes += ENTRY_BYTES + message.topic.len() + message.payload.len();
        bytes += message.key.as_ref().map_or(0, Vec::len);
        messages.push((now(), message));
    }
    Ok(())
}

/// Whether a topic is this subscription's to keep, rather than an older one's.
fn ownership<'a>(shared: &'a Shared, own: &Inlet) -> impl Fn(&str) -> bool + 'a {
    let older = shared.seniority.iter().take_while(|name| **name != own.name);
    let older = older.filter_map(|name| shared.config.sources.iter().find(|source| source.name == *name));
    let rivals: Vec<&Inlet> = older.filter(|older| older.shares_broker(own)).collect();
    move |topic| !rivals.iter().any(|rival| rival.reads(topic))
}
