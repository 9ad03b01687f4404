//! What a write may reuse of the store: found by digest, and read back sound before anything new rests on it.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Chain, Observer, RecordId, Segment, Stream, Transaction};
use ripplestream_streams::tally::Tally;

use super::KIND;
use super::records::{Digest, PART, Place, REEL, ReelLabel, SNIPPET, SOUND};

/// Exact duplicates are looked for in all streams of so many commits, so that a write does not cost more with age.
const RECENT_COMMITS: u64 = 1024;

pub(super) struct Recall<'a> {
    /// As it was when the write began.
    chain: Chain,
    /// From this record on, the write has put them itself.
    first_new: RecordId,
    observer: &'a dyn Observer,
    /// Snippets by their keys, and sound and parts by their digests.
    records: RefCell<HashMap<Digest, RecordId>>,
    pictures: RefCell<HashMap<Digest, Place>>,
    /// Whether each record that has been read back was sound.
    verdicts: RefCell<HashMap<RecordId, bool>>,
    has_told: Cell<bool>,
}

impl<'a> Recall<'a> {
    pub fn new(transaction: &Transaction, observer: &'a dyn Observer) -> Result<Self> {
        Ok(Self {
            chain: transaction.chain().clone(),
            first_new: transaction.next_record()?,
            observer,
            records: RefCell::default(),
            pictures: RefCell::default(),
            verdicts: RefCell::default(),
            has_told: Cell::new(false),
        })
    }

    /// Learns what the writer's latest commits have added to any stream of frames.
    pub fn learn_recent(&self, transaction: &Transaction) {
        let videos: HashSet<_> =
            transaction.streams().filter(|stream| stream.kind() == KIND).map(|stream| stream.id()).collect();
        let commits = self.chain.commits_after(self.chain.commits().saturating_sub(RECENT_COMMITS));
        for commit in commits.take_while(|_| !videos.is_empty()).filter_map(|commit| self.tolerate(commit)) {
            for (_, segment) in commit.segments().iter().filter(|(stream, _)| videos.contains(stream)) {
                self.tolerate(self.learn_segment(&self.chain, segment));
            }
        }
    }

    pub fn learn(&self, stream: &Stream) {
        for segment in stream.segments().filter_map(|segment| self.tolerate(segment)) {
            self.tolerate(self.learn_segment(stream.chain(), &segment));
        }
    }

    /// Forgets what it has learnt, but not what it has read back.
    pub fn clear(&self) {
        self.records.take();
        self.pictures.take();
    }

    pub fn record(&self, digest: Digest) -> Option<RecordId> {
        self.records.borrow().get(&digest).copied().filter(|record| self.is_sound(*record))
    }

    pub fn picture(&self, digest: Digest) -> Option<Place> {
        self.pictures.borrow().get(&digest).copied().filter(|place| self.is_sound(place.reel))
    }

    pub fn add_record(&self, digest: Digest, record: RecordId) {
        self.records.borrow_mut().insert(digest, record);
    }

    pub fn add_pictures(&self, digests: &[Digest], reel: RecordId) {
        let places = digests.iter().enumerate().map(|(picture, digest)| (*digest, Place { reel, picture }));
        self.pictures.borrow_mut().extend(places);
    }

    /// Whether a record, and all that it needs, can be read.
    pub fn is_sound(&self, id: RecordId) -> bool {
        let is_readable = |id: &RecordId| {
            let mut verdicts = self.verdicts.borrow_mut();
            *verdicts.entry(*id).or_insert_with(|| self.tolerate(self.chain.read(*id)).is_some())
        };
        let are_needs_readable =
            || self.tolerate(self.chain.record(id)).is_some_and(|it| it.needs.iter().all(is_readable));
        id >= self.first_new || (is_readable(&id) && are_needs_readable())
    }

    /// What could be read of earlier data. A failure costs the write some links, and never stops it.
    pub fn tolerate<T>(&self, read: std::result::Result<T, impl Into<Error>>) -> Option<T> {
        let error = match read {
            Ok(value) => return Some(value),
            Err(error) => error.into(),
        };
        if !self.has_told.replace(true) {
            self.observer
                .tell(&format!("new frames do not link to stored ones that cannot be read: {error}"));
        }
        None
    }

    fn learn_segment(&self, chain: &Chain, segment: &Segment) -> Result<()> {
        let record = chain.record(segment.record)?;
        if [SNIPPET, PART].contains(&record.role) {
            let (_, key) = postcard::from_bytes::<(Tally, Option<Digest>)>(&record.note).unwrap_or_default();
            self.records.borrow_mut().extend(key.map(|key| (key, segment.record)));
        }
        for &id in record.needs.iter().filter(|_| record.role == SNIPPET) {
            let need = chain.record(id)?;
            match (need.role, need.note.first_chunk()) {
                (SOUND, Some(digest)) => self.add_record(*digest, id),
                (REEL, _) => self.add_pictures(ReelLabel::digests(&need.note), id),
                _ => {}
            }
        }
        Ok(())
    }
}
