//! A subscription assigns itself every partition. So there is no rebalancing, and no wait for a killed member's
//! session to end.
//!
//! It resumes at the caller's marks. Its group's offsets serve where there is none, and show its lag to others.

use std::collections::HashMap;
use std::ffi::CString;
use std::time::{Duration, Instant};

use rdkafka::bindings::{rd_kafka_header_get_last, rd_kafka_message_headers};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Message as _, Offset, TopicPartitionList};

use super::{Reports, settings, unusable};
use crate::{
    Broker, Consumer, Error, Mark, Marks, Message, News, ORIGIN, Past, Position, Protocol, Result, bounded,
    parse_origin,
};

/// How often to look for new topics and partitions, and how long the answer may take.
const SURVEY_INTERVAL: Duration = Duration::from_secs(10);
const SURVEY_PATIENCE: Duration = Duration::from_secs(5);
const MADE_AGAIN: &str = "the partition was made again or cut back, and is read from its start";

/// A topic, and the number of one of its partitions.
type Place = (String, i32);

struct Partition {
    /// Its lowest offset, when it was assigned.
    first: u64,
    /// The last message that the caller has is fetched again, to see that this is still the same partition.
    to_check: Option<Mark>,
}

pub(crate) struct Subscription {
    consumer: BaseConsumer<Reports>,
    filter: String,
    surveyed: Instant,
    /// Those that the caller gave.
    marks: Marks,
    assigned: HashMap<Place, Partition>,
    /// The last offset that has been handed over and not committed.
    uncommitted: HashMap<Place, i64>,
    news: News,
}

impl Subscription {
    pub fn new(broker: &Broker, filter: &str, client: &str, past: Past) -> Result<Self> {
        let consumer = settings(broker, client)
            .set("group.id", client)
            .set("enable.auto.commit", "false")
            // The next subscription then finds out what has become of the offset.
            .set("auto.offset.reset", "error")
            .set("queued.max.messages.kbytes", "4096")
            .set("fetch.queue.backoff.ms", "10")
            .set("fetch.wait.max.ms", "100")
            // We join no group, so this only limits how long closing waits for a broker that is away.
            .set("session.timeout.ms", "3000")
            .create_with_context(Reports::default())
            .map_err(unusable)?;
        let mut subscription = Self {
            consumer,
            filter: filter.into(),
            surveyed: Instant::now(),
            marks: past.marks,
            assigned: HashMap::new(),
            uncommitted: HashMap::new(),
            news: News::default(),
        };
        subscription.survey().map_err(|error| subscription.fail(error))?;
        if subscription.assigned.is_empty() {
            return Err(Error::of(format!("the cluster has no topic {filter:?} that we may read")));
        }
        Ok(subscription)
    }

    /// Takes on the partitions that are new.
    fn survey(&mut self) -> KafkaResult<()> {
        let new = self.unassigned()?;
        self.surveyed = Instant::now();
        if new.count() == 0 {
            return Ok(());
        }
        let offsets_at = |end: Offset| {
            let mut wanted = new.clone();
            wanted.set_all_offsets(end)?;
            self.consumer.offsets_for_times(wanted, SURVEY_PATIENCE).map(known_offsets)
        };
        let firsts = offsets_at(Offset::Beginning)?;
        let ends = offsets_at(Offset::End)?;
        let committed = known_offsets(self.consumer.committed_offsets(new, SURVEY_PATIENCE)?);
        let mut starts = TopicPartitionList::new();
        for (place, first) in firsts {
            let Some(&end) = ends.get(&place) else { continue };
            let start = self.take_on(&place, first, end, committed.get(&place).copied());
            starts.add_partition_offset(&place.0, place.1, Offset::Offset(start as i64))?;
        }
        self.consumer.incremental_assign(&starts)
    }

    /// A partition that has no leader for now is left to a later survey, so that it does not hold up the others.
    fn unassigned(&self) -> KafkaResult<TopicPartitionList> {
        let only = Some(self.filter.as_str()).filter(|filter| !filter.contains('*'));
        let metadata = self.consumer.fetch_metadata(only, SURVEY_PATIENCE)?;
        let is_wanted = |name: &str| {
            Protocol::Kafka.matches(&self.filter, name) && (only.is_some() || !name.starts_with("__"))
        };
        let mut new = TopicPartitionList::new();
        for topic in metadata.topics().iter().filter(|topic| is_wanted(topic.name())) {
            for partition in topic.partitions().iter().filter(|partition| partition.leader() >= 0) {
                if !self.assigned.contains_key(&(topic.name().into(), partition.id())) {
                    new.add_partition(topic.name(), partition.id());
                }
            }
        }
        Ok(new)
    }

    /// Returns the offset at which to start in a partition that holds those from `first` up to `end`.
    fn take_on(&mut self, place: &Place, first: u64, end: u64, committed: Option<u64>) -> u64 {
        let log = name_of(place);
        let known = self.marks.get(&log).copied();
        let mut mark = known.unwrap_or(Mark { next: committed.unwrap_or(first), ..Mark::default() });
        if mark.next > end {
            self.news.add_gap(&log, MADE_AGAIN, None);
            mark = Mark { next: first, ..Mark::default() };
        } else if mark.next < first {
            let reason =
                format!("Kafka deleted the offsets {} to {} before they were read", mark.next, first - 1);
            self.news.add_gap(&log, reason, Some(first - mark.next));
            mark = Mark { next: first, ..Mark::default() };
        }
        // Kafka deletes a group's offsets with their topic, so they vouch for a mark that has no fingerprint.
        let is_in_doubt = mark.fingerprint.is_some() || (mark.stamp.is_some() && committed.is_none());
        let to_check = (is_in_doubt && mark.next > first).then_some(mark);
        self.assigned.insert(place.clone(), Partition { first, to_check });
        if known != Some(mark) {
            self.news.marks.insert(log, mark);
        }
        mark.next - u64::from(to_check.is_some())
    }

    /// The next message, its partition, and the mark that is just past it.
    fn poll(&self, wait: Duration) -> Result<Option<(Message, Place, Mark)>> {
        match self.consumer.poll(wait) {
            Some(Ok(record)) => Ok(Some(read(&record))),
            // One broker of several is away, and librdkafka finds another.
            None | Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::BrokerTransportFailure))) => {
                Ok(None)
            }
            Some(Err(error)) => Err(self.fail(error)),
        }
    }

    /// Whether this is the message that was fetched again. If it has changed, the partition is started anew.
    fn check(&mut self, place: &Place, found: Mark) -> Result<bool> {
        let Some(partition) = self.assigned.get_mut(place) else { return Ok(false) };
        // Compaction may have removed it.
        let Some(expected) = partition.to_check.take().filter(|mark| mark.next == found.next) else {
            return Ok(false);
        };
        let is_same = expected.stamp == found.stamp
            && (expected.fingerprint.is_none() || expected.fingerprint == found.fingerprint);
        if !is_same {
            let next = partition.first;
            self.news.add_gap(&name_of(place), MADE_AGAIN, None);
            self.news.marks.insert(name_of(place), Mark { next, ..Mark::default() });
            let start = Offset::Offset(next as i64);
            self.consumer.seek(&place.0, place.1, start, SURVEY_PATIENCE).map_err(Error::of)?;
        }
        Ok(true)
    }

    fn fail(&self, error: KafkaError) -> Error {
        // Reports arrive by polling. Any message that this swallows moves no mark, and comes again.
        (0..16).for_each(|_| drop(self.consumer.poll(Duration::ZERO)));
        self.consumer.context().explain(Error::of(error))
    }
}

impl Consumer for Subscription {
    fn receive(&mut self, wait: Duration) -> Result<Option<Message>> {
        if self.surveyed.elapsed() > SURVEY_INTERVAL {
            self.survey().map_err(|error| self.fail(error))?;
        }
        while let Some((message, place, mark)) = self.poll(wait)? {
            if !self.check(&place, mark)? {
                self.news.marks.insert(name_of(&place), mark);
                self.uncommitted.insert(place, mark.next as i64 - 1);
                return Ok(Some(message));
            }
        }
        Ok(None)
    }

    fn news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    fn acknowledge(&mut self) -> Result<()> {
        let mut next = TopicPartitionList::new();
        for ((topic, partition), offset) in self.uncommitted.drain() {
            next.add_partition_offset(&topic, partition, Offset::Offset(offset + 1)).map_err(Error::of)?;
        }
        if next.count() == 0 {
            Ok(())
        } else {
            self.consumer.commit(&next, CommitMode::Async).map_err(Error::of)
        }
    }
}

fn name_of((topic, partition): &Place) -> String {
    format!("{topic}/{partition}")
}

fn known_offsets(list: TopicPartitionList) -> HashMap<Place, u64> {
    let known = |(place, offset): (Place, Offset)| Some((place, offset.to_raw()?.try_into().ok()?));
    list.to_topic_map().into_iter().filter_map(known).collect()
}

fn read(record: &BorrowedMessage) -> (Message, Place, Mark) {
    let place = (record.topic().to_owned(), record.partition());
    let offset = record.offset() as u64;
    let message = Message {
        topic: record.topic().into(),
        key: record.key().map(bounded),
        payload: bounded(record.payload().unwrap_or_default()),
        position: Some(Position { log: name_of(&place), offset }),
        origin: origin_of(record),
        ..Message::default()
    };
    let hash =
        blake3::Hasher::new().update(record.key().unwrap_or_default()).update(&message.payload).finalize();
    let mark = Mark {
        next: offset + 1,
        stamp: Some(record.timestamp().to_millis().unwrap_or(0)),
        fingerprint: hash.as_bytes().first_chunk().copied().map(u64::from_le_bytes),
    };
    (message, place, mark)
}

#[allow(unsafe_code, reason = "the safe way panics at a header whose name is not UTF-8")]
fn origin_of(record: &BorrowedMessage) -> Option<u64> {
    const FOUND: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
    let name = CString::new(ORIGIN).ok()?;
    let (mut headers, mut value, mut length) = (std::ptr::null_mut(), std::ptr::null(), 0);
    // SAFETY: each pointer is used only once librdkafka has set it, and the record owns what they point to.
    unsafe {
        let is_there = rd_kafka_message_headers(record.ptr(), &raw mut headers) == FOUND
            && rd_kafka_header_get_last(headers, name.as_ptr(), &raw mut value, &raw mut length) == FOUND
            && !value.is_null();
        is_there.then(|| parse_origin(std::slice::from_raw_parts(value.cast(), length)))?
    }
}
