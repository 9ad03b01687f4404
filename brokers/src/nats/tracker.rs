//! Telling repeats and gaps from a stream's sequence numbers.
//!
//! Where the subscription has the whole stream, every number that is skipped is a loss. Otherwise most belong to
//! other subjects, and there may be a loss only where the stream has dropped messages that the server had yet to
//! look at for us.

use async_nats::jetstream::stream::RetentionPolicy;
use async_nats::jetstream::{consumer, stream};

use crate::{Mark, Marks, News, WINDOW};

const MADE_AGAIN: &str = "the stream was made again or cut back, and what it had held unread is gone";

pub(super) struct Tracker {
    stream: String,
    is_whole: bool,
    /// Whether the stream drops a message only for its limits, and not once another consumer has had it.
    keeps_messages: bool,
    mark: Mark,
    /// The mark as the caller has it.
    reported: Option<Mark>,
    /// The messages since the subscription was last idle. After few, the server cannot have had to wait for us.
    streak: usize,
    /// The first of the numbers that were last skipped while it may have waited.
    skipped: Option<u64>,
    news: News,
}

impl Tracker {
    pub fn new(stream: &stream::Info, consumer: &consumer::Info, marks: &Marks) -> Self {
        let first = stream.state.first_sequence;
        let fingerprint = Some(stream.created.unix_timestamp_nanos() as u64);
        let reported = marks.get(&stream.config.name).copied();
        let mut tracker = Self {
            stream: stream.config.name.clone(),
            is_whole: consumer.config.filter_subject.is_empty(),
            keeps_messages: stream.config.retention == RetentionPolicy::Limits,
            mark: Mark { next: first.max(consumer.ack_floor.stream_sequence + 1), stamp: None, fingerprint },
            reported,
            streak: 0,
            skipped: None,
            news: News::default(),
        };
        let Some(known) = reported else { return tracker };
        // A consumer goes with its stream, so one that has delivered anything vouches for it.
        let is_another = consumer.delivered.consumer_sequence == 0
            && known.fingerprint.is_some()
            && known.fingerprint != fingerprint;
        if is_another || known.next > stream.state.last_sequence + 1 {
            tracker.news.add_gap(&tracker.stream, MADE_AGAIN, None);
            return tracker;
        }
        tracker.mark = Mark { fingerprint, ..known };
        // A purge moves the consumer up to the first message. Beyond that it has gone by itself.
        let has_passed =
            !tracker.is_whole && consumer.num_ack_pending == 0 && consumer.delivered.stream_sequence >= first;
        if known.next < first {
            if !has_passed {
                tracker.note_loss(known.next, first);
            }
            tracker.mark.next = first;
        }
        tracker
    }

    /// Hears of a message that is handed over, and returns whether it has been before.
    pub fn is_repeat(&mut self, sequence: u64, stamp: i64) -> bool {
        self.streak += 1;
        if sequence < self.mark.next {
            if self.mark.stamp.is_some_and(|latest| stamp <= latest) {
                return true;
            }
            self.news.add_gap(&self.stream, MADE_AGAIN, None);
        } else if sequence > self.mark.next && self.is_whole {
            self.note_loss(self.mark.next, sequence);
        } else if sequence > self.mark.next && self.streak > usize::from(WINDOW / 4) {
            self.skipped = Some(self.mark.next);
        }
        self.mark.next = sequence + 1;
        self.mark.stamp = self.mark.stamp.max(Some(stamp));
        false
    }

    /// Hears that nothing has come, and that all is acknowledged.
    pub fn rest(&mut self) {
        self.streak = 0;
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// Moves past other subjects' messages, so that it is no alarm when those expire.
    pub fn catch_up(&mut self, consumer: &consumer::Info) {
        if consumer.num_pending == 0 && consumer.num_ack_pending == 0 {
            self.mark.next = self.mark.next.max(consumer.delivered.stream_sequence + 1);
        }
    }

    /// Whether it has to hear, through [`settle`](Self::settle), where the stream now starts.
    pub fn is_in_doubt(&self) -> bool {
        self.skipped.is_some()
    }

    pub fn settle(&mut self, first: u64) {
        if let Some(skipped) = self.skipped.take().filter(|skipped| *skipped < first) {
            self.note_loss(skipped, first.min(self.mark.next - 1));
        }
    }

    pub fn news(&mut self) -> News {
        if self.reported.replace(self.mark) != Some(self.mark) {
            self.news.marks.insert(self.stream.clone(), self.mark);
        }
        std::mem::take(&mut self.news)
    }

    fn note_loss(&mut self, start: u64, end: u64) {
        let reason = format!("the messages {start} to {} left the stream before they were read", end - 1);
        if self.is_whole {
            self.news.add_gap(&self.stream, reason, Some(end - start));
        } else if self.keeps_messages {
            self.news.add_gap(
                &self.stream,
                format!("{reason}; some or all may have had other subjects"),
                None,
            );
        }
    }
}
