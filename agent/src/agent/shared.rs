//! What the agent's threads have in common.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use ripplestream_brokers::News;
use ripplestream_errors::{Error, Result, StoreError};
use ripplestream_store::{Observer, Store};
use tracing::warn;

use super::config::{Inlet, Setup};
use super::home::Home;
use super::log::{Batch, Log};
use super::metrics::{COMMIT_LAG, DISK_BYTES, FULL, LAG, Metrics};
use super::room::Room;
use super::signal::{Signal, lock};
use super::subscriber::Subscriber;
use super::{commit, gaps, now, overlap};
use crate::Requests;

const ROOM_POLL: Duration = Duration::from_millis(20);
const ROUND_POLL: Duration = Duration::from_secs(1);

pub(super) struct Shared {
    pub config: Setup,
    /// As in [`Home`].
    pub folder: PathBuf,
    pub identity: u64,
    pub subscriber: Subscriber,
    /// See [`overlap::seniority`].
    pub seniority: Vec<String>,
    pub log: Log,
    pub metrics: Metrics,
    pub requests: Mutex<Arc<Requests>>,

    /// Wakes the keeper before its time.
    pub work: Signal,
    /// Those who wait to hear how its next round went.
    callers: Mutex<Vec<mpsc::Sender<Option<String>>>>,
    /// Wakes the link.
    pub committed: Signal,
    /// The stages of stopping: the sources end, the keeper has made its last commit, and a push is given up.
    pub stop: Signal,
    pub finished: Signal,
    pub abandoned: Signal,

    /// The size of the store and of waiting recordings, as the keeper last saw it.
    pub kept_bytes: AtomicU64,
    /// Set while the keeper can make no room.
    pub is_full: AtomicBool,
    /// Set when a write has found the disk itself full.
    pub has_no_space: AtomicBool,
    /// Set when the store has been found damaged, and when the core could not be checked.
    pub wants_repair: AtomicBool,
    pub doubts_core: AtomicBool,
    pub room: Room,
    /// Held while either copy is compacted, since two compactions at once would set the peak of memory.
    pub compacting: Mutex<()>,
    /// When the oldest data arrived that is committed and not pushed: of the push under way, and since it began.
    pub unpushed: Mutex<[Option<i64>; 2]>,
}

impl Shared {
    pub fn new(config: Setup, store: &Store) -> Result<Self> {
        let Home { folder, identity, subscriber } = Home::open(store, &config.writer)?;
        let names = || config.sources.iter().map(|source| source.name.as_str());
        let log = Log::open(
            &folder.join("log"),
            commit::Progress::of(store, identity).file,
            names().map(String::from).collect(),
        )?;
        let metrics = Metrics::new(names());
        let seniority = overlap::seniority(&folder, &config.sources, |source, gap| {
            gaps::announce(&metrics, source, &gap);
            let news = News { gaps: vec![gap], ..News::default() };
            log.append(Batch { source, time: now(), entries: Vec::new(), news }).map(drop)
        })?;
        Ok(Self {
            metrics,
            seniority,
            config,
            folder,
            identity,
            subscriber,
            log,
            requests: Mutex::default(),
            work: Signal::default(),
            callers: Mutex::default(),
            committed: Signal::default(),
            stop: Signal::default(),
            finished: Signal::default(),
            abandoned: Signal::default(),
            kept_bytes: AtomicU64::new(0),
            is_full: AtomicBool::new(false),
            has_no_space: AtomicBool::new(false),
            wants_repair: AtomicBool::new(false),
            doubts_core: AtomicBool::new(false),
            room: Room::default(),
            compacting: Mutex::default(),
            unpushed: Mutex::default(),
        })
    }

    /// Where a source keeps what it must remember.
    pub fn path_for(&self, source: &Inlet) -> PathBuf {
        self.folder.join(format!("source-{}", &blake3::hash(source.name.as_bytes()).to_hex()[..16]))
    }

    /// The size of the recordings that wait for their commit.
    pub fn recording_bytes(&self) -> u64 {
        let folders = self.config.sources.iter().filter_map(|source| self.path_for(source).read_dir().ok());
        folders.flatten().filter_map(|file| file.ok()?.metadata().ok()).map(|file| file.len()).sum()
    }

    /// Whether sources should go on.
    pub fn has_room(&self) -> bool {
        !self.takes_nothing_in() && !self.stop.is_raised()
    }

    fn takes_nothing_in(&self) -> bool {
        self.is_full.load(Relaxed) || self.room.is_full()
    }

    /// Returns those who wait for the keeper's round. It serves all that have woken it so far.
    pub fn begin_round(&self) -> Vec<mpsc::Sender<Option<String>>> {
        let mut callers = lock(&self.callers);
        self.work.take(Duration::ZERO);
        std::mem::take(&mut *callers)
    }

    /// Wakes the keeper, and returns how its round went.
    pub fn await_round(&self) -> Result<()> {
        let (sender, receiver) = mpsc::channel();
        {
            let mut callers = lock(&self.callers);
            callers.push(sender);
            self.work.raise();
        }
        loop {
            match receiver.recv_timeout(ROUND_POLL) {
                Ok(fault) => return fault.map_or(Ok(()), |fault| Err(Error::Unavailable(fault))),
                Err(mpsc::RecvTimeoutError::Timeout) if !self.stop.is_raised() => {}
                Err(_) => return Err(Error::Cancelled),
            }
        }
    }

    pub fn is_over_quota(&self) -> bool {
        self.disk_bytes() >= self.config.quota
    }

    /// Like `has_room`, but at the quota it first lets the keeper do what it can.
    pub fn settle(&self) -> bool {
        if self.is_over_quota() && self.has_room() {
            self.work.raise();
        }
        while self.is_over_quota() && self.has_room() {
            self.stop.wait(ROOM_POLL);
        }
        self.has_room()
    }

    /// Pauses, and then waits for room. Returns false if the agent stops first.
    pub fn wait_for_room(&self, mut pause: Duration) -> bool {
        while !self.stop.wait(pause) {
            if self.has_room() {
                return true;
            }
            pause = 5 * ROOM_POLL;
        }
        false
    }

    /// Hears of a failure, and returns whether pruning might cure it.
    pub fn note_fault(&self, fault: &Error) -> bool {
        let (Error::Io { source, .. } | Error::Store(StoreError::Io { source, .. })) = fault else {
            return false;
        };
        let has_no_space = [ErrorKind::StorageFull, ErrorKind::QuotaExceeded].contains(&source.kind());
        self.has_no_space.fetch_or(has_no_space, Relaxed);
        has_no_space
    }

    /// Wakes the keeper to repair the store.
    pub fn ask_for_repair(&self) {
        self.wants_repair.store(true, Relaxed);
        self.work.raise();
    }

    /// Hears of a commit whose oldest data arrived then.
    pub fn note_commit(&self, since: i64) {
        lock(&self.unpushed)[1].get_or_insert(since);
        self.committed.raise();
    }

    pub fn metrics_text(&self) -> String {
        let age = |since: Option<i64>| since.map_or(0.0, |since| (now() - since).max(0) as f64 / 1000.0);
        let (waiting, [older, newer]) = (self.log.backlog().1, *lock(&self.unpushed));
        self.metrics.set(COMMIT_LAG, "", age(waiting));
        if self.config.push.is_some() {
            self.metrics.set(LAG, "", age(older.or(newer).or(waiting)));
        }
        self.metrics.set(DISK_BYTES, "", self.disk_bytes() as f64);
        self.metrics.set(FULL, "", self.takes_nothing_in());
        self.metrics.text()
    }

    fn disk_bytes(&self) -> u64 {
        self.kept_bytes.load(Relaxed) + self.log.backlog().0
    }
}

/// Logs what an operation notices, and cancels it at a signal.
pub(super) struct Until<'a>(pub &'a Signal);

impl Observer for Until<'_> {
    fn notice(&self, message: &str) {
        warn!(notice = message);
    }

    fn is_cancelled(&self) -> bool {
        self.0.is_raised()
    }
}
