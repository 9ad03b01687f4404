//! Entries from files of JSON Lines, and from messages.

use std::path::Path;

use ripplestream_cells::Time;
use ripplestream_errors::{Error, Result};
use ripplestream_settings::Options;
use ripplestream_store::{Input, Observer, Transaction};
use serde_json::Value;

use super::json::Parser;
use super::lines::JsonLines;
use super::writer::Writer;
use super::{Entry, IngestOptions, ItemPlugin, check_name};
use crate::inputs::{Feed, is_pipe};
use crate::messages::{Incoming, Refusal, Topic, check_topic, open_topic, stream_of};
use crate::text::count;

/// Each commit of messages reads its stream's last blocks again, so only this many: its cost must not grow with age.
const RECALLED_BLOCKS: usize = 32;

pub(super) fn files<P: ItemPlugin>(
    plugin: &P,
    transaction: &mut Transaction,
    feeds: &[Feed],
    again: bool,
    options: &dyn Options,
    observer: &dyn Observer,
) -> Result<()> {
    let own: IngestOptions = options.get();
    let clock = own.clock();
    observer.expect(feeds.iter().map(Feed::bytes).sum());
    for feed in feeds {
        check_name(plugin.kind())?;
        let plugin = own.adjust(plugin)?;
        let parser = Parser { plugin: &plugin, item_field: own.item_field.as_deref() };
        let id = transaction.open_stream(&feed.stream, plugin.kind())?;
        let stream = transaction.stream(&feed.stream);
        let mut earlier: Vec<Input> = stream.iter().flat_map(|stream| stream.inputs()).copied().collect();
        let mut writer = Writer::resume(id, stream, plugin.clone(), &own.of(plugin.kind()), usize::MAX)?;
        for path in feed.sources.iter().map(|source| &source.path) {
            let held = if again || is_pipe(path)? { 0 } else { lines_held(path, &earlier)? };
            let mut lines = JsonLines::open(path)?;
            while lines.given < held && lines.next()?.is_some() {}
            let start = lines.bytes;
            let mut told = 0;
            while let Some(entry) = lines.next_entry(&parser, &clock)? {
                writer.push(transaction, entry)?;
                plugin.take_fault().map_err(|error| lines.locate(error))?;
                observer.step(lines.bytes - std::mem::replace(&mut told, lines.bytes))?;
            }
            let name = lines.name.display();
            if lines.given == 0 {
                return Err(Error::in_file(lines.name, "it is empty"));
            } else if lines.given == held {
                observer
                    .tell(&format!("skipped {name}: its stream has had it already; --again adds it again"));
                continue;
            } else if held > 0 {
                observer.tell(&format!(
                    "{name}: it has grown; the stream has had its first {}",
                    count(held, "item")
                ));
            }
            let input = Input { bytes: lines.bytes - start, digest: lines.digest(), items: lines.given };
            transaction.add_input(id, input)?;
            earlier.push(input);
        }
        writer.flush(transaction)?;
    }
    Ok(())
}

/// The most lines at the start of a file that were an earlier input.
fn lines_held(path: &Path, earlier: &[Input]) -> Result<u64> {
    let mut inputs: Vec<&Input> = earlier.iter().collect();
    inputs.sort_by_key(|input| input.items);
    let mut lines = JsonLines::open(path)?;
    let mut held = 0;
    for input in inputs {
        while lines.given < input.items && lines.next()?.is_some() {}
        if lines.given == input.items && lines.digest() == input.digest {
            held = input.items;
        }
    }
    Ok(held)
}

pub(super) fn messages<P: ItemPlugin>(
    plugin: &P,
    transaction: &mut Transaction,
    topics: &[Topic],
    options: &IngestOptions,
    observer: &dyn Observer,
) -> Result<Vec<Refusal>> {
    let kind = plugin.kind();
    let parser = Parser { plugin, item_field: options.item_field.as_deref() };
    let mut refusals = Vec::new();
    for (place, topic) in topics.iter().enumerate() {
        if let Err(reason) = check_topic(transaction, topic.name, kind) {
            refusals.extend(topic.refuse_all(place, &reason));
            continue;
        }
        let mut entries = Vec::new();
        for (message, incoming) in topic.messages.iter().enumerate() {
            match entry_of(incoming, &parser) {
                Ok(entry) => entries.push(entry),
                Err(error) => refusals.push(Refusal { topic: place, message, reason: error.to_string() }),
            }
        }
        if entries.is_empty() {
            continue;
        }
        let id = open_topic(transaction, topic.name, kind)?;
        let stream = stream_of(transaction, topic.name);
        let resumed = options
            .adjust(plugin)
            .and_then(|plugin| Writer::resume(id, stream, plugin, &options.of(kind), RECALLED_BLOCKS));
        let mut writer = match resumed {
            // What is wrong with one stream's plugin must not hold up every commit.
            Err(error @ (Error::Data(_) | Error::Usage(_))) => {
                refusals.retain(|refusal| refusal.topic != place);
                refusals.extend(topic.refuse_all(place, &error.to_string()));
                continue;
            }
            resumed => resumed?,
        };
        let items = entries.len() as u64;
        for entry in entries {
            writer.push(transaction, entry)?;
            if let Err(fault) = plugin.take_fault() {
                observer.tell(&format!(
                    "the plugin failed on an item of {:?}: {}",
                    topic.name,
                    fault.message()
                ));
            }
        }
        writer.flush(transaction)?;
        let bytes = topic.messages.iter().map(|message| message.payload.len() as u64).sum();
        transaction.add_input(id, Input { bytes, digest: None, items })?;
    }
    Ok(refusals)
}

/// A message without a time gets that of its arrival, and Kafka's key goes into the metadata.
fn entry_of<P: ItemPlugin>(message: &Incoming, parser: &Parser<P>) -> Result<Entry<P::Item>> {
    let refuse = |reason: &str| Error::Data(reason.into());
    let spell =
        |key: &[u8]| str::from_utf8(key).map_or_else(|_| key.escape_ascii().to_string(), String::from);
    let key = message.key.map(|key| Value::from(spell(key)).to_string());
    let extra = key.as_deref().map(|key| ("kafka_key", key));
    let mut entry = parser.parse(message.text().map_err(refuse)?, message.clock, extra)?;
    message.require_time(entry.time.is_some()).map_err(refuse)?;
    super::block::encode(&entry.item)?;
    entry
        .time
        .get_or_insert(Time { nanoseconds: message.arrival.saturating_mul(1_000_000), offset: Some(0) });
    Ok(entry)
}
