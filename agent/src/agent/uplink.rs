//! The thread that talks to the core: it pushes commits, and fetches requests.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ripplestream_brokers::matches_stars;
use ripplestream_errors::{At, Error, Result, StoreError};
use ripplestream_store::{Exact, PushOptions, Replica, Store};
use ripplestream_timeseries::table::parse_time;
use tracing::{info, warn};

use super::metrics::{BYTES_OUT, CORE_UP};
use super::shared::Until;
use super::signal::{Retry, lock};
use super::upkeep::{commits, compact, compaction_period};
use super::{Shared, healing, now};
use crate::Requests;
use crate::requests::Range;

const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// The least time between two looks at a bucket for requests, since each costs as many bytes as a small commit.
const BUCKET_PAUSE: Duration = Duration::from_secs(10);
/// A time without a zone may be this far from UTC.
const DAY_MILLISECONDS: i64 = 86_400_000;

pub(super) struct Uplink {
    replica: Replica,
    /// The edge's store, for reading.
    store: Store,
    /// The last commit that the core has, and that at which its copy was last compacted.
    pushed: Option<u64>,
    compacted: u64,
    /// False from a check of the core that has failed until the next push that succeeds.
    is_sure: bool,
    /// A copy of the core's requests, so that they hold after a restart while the core is away.
    inbox: PathBuf,
    fetched: Option<Instant>,
    /// The ranges whose exact layer has been sent in full.
    answered: HashSet<Range>,
}

impl Uplink {
    /// There is none if the agent pushes nowhere.
    pub fn new(shared: &Shared) -> Result<Option<Self>> {
        let Some(replica) = healing::core_of(&shared.config)? else { return Ok(None) };
        let inbox = shared.folder.join("requests");
        let requests = Store::open(&inbox).map_err(Error::from).and_then(|store| Requests::read(&store));
        *lock(&shared.requests) = Arc::new(requests.unwrap_or_default());
        let store = Store::open(&shared.config.store)?;
        Ok(Some(Self {
            replica,
            store,
            pushed: None,
            compacted: 0,
            is_sure: true,
            inbox,
            fetched: None,
            answered: HashSet::new(),
        }))
    }

    /// Works until the keeper has made its last commit, and then pushes once more.
    pub fn run(mut self, shared: &Shared) {
        let interval = shared.config.interval;
        let (mut retry, mut chores) = (Retry::up_to(interval.min(LONGEST_RETRY)), Retry::up_to(interval));
        loop {
            let is_last = shared.finished.is_raised();
            let outcome = self.push(shared);
            shared.metrics.set(CORE_UP, "", outcome.is_ok());
            let is_up = outcome.is_ok();
            match outcome {
                Ok(()) if retry.succeed() => info!("the core is back, and has caught up"),
                Err(fault) if retry.fail(&fault) => {
                    warn!(error = fault.to_string(), "cannot push; the data is kept")
                }
                _ => {}
            }
            if is_last {
                return;
            }
            if is_up && !shared.stop.is_raised() {
                let outcomes =
                    [self.fetch_requests(shared), self.send_exact(shared), self.compact_core(shared)];
                match outcomes.into_iter().collect::<Result<()>>() {
                    Ok(()) => _ = chores.succeed(),
                    Err(fault) if !shared.stop.is_raised() && chores.fail(&fault) => {
                        warn!(
                            error = fault.to_string(),
                            "cannot serve the core's requests, or compact its copy"
                        );
                    }
                    Err(_) => {}
                }
            }
            shared.committed.take(if is_up { interval } else { retry.pause() });
        }
    }

    fn push(&mut self, shared: &Shared) -> Result<()> {
        {
            let [older, newer] = &mut *lock(&shared.unpushed);
            *older = older.or(newer.take());
        }
        self.store.refresh()?;
        let last = commits(&self.store, &shared.config.writer);
        if shared.doubts_core.swap(false, Relaxed) {
            self.is_sure = false;
        }
        if last > 0 && (self.pushed != Some(last) || !self.is_sure) {
            // Of what an earlier run left unpushed, we know only that it is older than this.
            lock(&shared.unpushed)[0].get_or_insert_with(now);
            self.send(shared, Exact::Nothing)?;
            self.pushed = Some(last);
            self.is_sure = true;
            if !shared.has_room() {
                shared.work.raise();
            }
        }
        lock(&shared.unpushed)[0] = None;
        Ok(())
    }

    /// Returns how many files of the exact layer were asked for and are gone.
    fn send(&mut self, shared: &Shared, exact: Exact) -> Result<u64> {
        let mut options = PushOptions::default();
        (options.writers, options.exact, options.must_remain) =
            (vec![shared.config.writer.clone()], exact, true);
        let sent = self.replica.push(&self.store, &options, &Until(&shared.abandoned)).map_err(Error::from);
        if sent.as_ref().map_or_else(healing::is_damage, |sent| sent.lost > 0) {
            shared.ask_for_repair();
        }
        let sent = sent?;
        shared.metrics.add(BYTES_OUT, "", sent.bytes);
        Ok(sent.exact_files_absent)
    }

    fn fetch_requests(&mut self, shared: &Shared) -> Result<()> {
        let is_bucket = !Path::new(self.replica.name()).is_absolute();
        let pause = (shared.config.interval / 2).max(if is_bucket { BUCKET_PAUSE } else { Duration::ZERO });
        if self.pushed.is_none() || self.fetched.is_some_and(|then| then.elapsed() < pause) {
            return Ok(());
        }
        self.fetched = Some(Instant::now());
        let mut fetch = || {
            Requests::fetch(
                &mut self.replica,
                &mut Store::create(&self.inbox)?,
                &shared.config.writer,
                &Until(&shared.stop),
            )
        };
        let requests = match fetch() {
            // The core has started its requests anew.
            Err(Error::Store(StoreError::Diverged { .. })) => {
                fs::remove_dir_all(&self.inbox).at(&self.inbox).and_then(|()| fetch())?
            }
            outcome => outcome?,
        };
        let mut current = lock(&shared.requests);
        if **current != requests {
            info!(
                requests = requests.to_string(),
                "the core's requests have changed, and apply within our limits"
            );
            *current = Arc::new(requests);
        }
        Ok(())
    }

    /// Sends the exact layer of each range, and again at each turn until the range is past.
    fn send_exact(&mut self, shared: &Shared) -> Result<()> {
        let ranges = lock(&shared.requests).exact.clone();
        self.answered.retain(|range| ranges.contains(range));
        for range in ranges {
            if self.answered.contains(&range) {
                continue;
            }
            let end = parse_time(&range.to)
                .map(|(time, zone)| (time / 1_000_000) as i64 + zone.map_or(DAY_MILLISECONDS, |_| 0));
            let oldest_waiting =
                shared.log.backlog().1.unwrap_or_else(now).min(lock(&shared.unpushed)[1].unwrap_or(i64::MAX));
            let is_past =
                end.is_none_or(|end| end + 2 * (shared.config.interval.as_millis() as i64) < oldest_waiting);

            let (mut records, mut unfit) = (Vec::new(), None);
            let own = self.store.streams().filter(|stream| stream.chain().writer() == shared.config.writer);
            for stream in own.filter(|stream| matches_stars(&range.streams, stream.name())) {
                match shared.config.engine.kinds().of(stream.kind()).exact_records(
                    &stream,
                    Some(&range.from),
                    Some(&range.to),
                ) {
                    Ok(found) => records.extend(found),
                    Err(fault @ (Error::Usage(_) | Error::Data(_))) => unfit = Some(fault.to_string()),
                    Err(fault) => return Err(fault),
                }
            }
            let is_empty = records.is_empty();
            let absent = if is_empty {
                0
            } else {
                self.send(shared, Exact::Records([(shared.config.writer.clone(), records)].into()))?
            };
            if is_past {
                let Range { streams, from, to } = &range;
                match is_empty || absent > 0 {
                    true => warn!(
                        streams,
                        from,
                        to,
                        unfit,
                        "the core asks for an exact layer that was not kept, or has been pruned"
                    ),
                    false => info!(streams, from, to, "sent the exact layer"),
                }
                self.answered.insert(range);
            }
        }
        Ok(())
    }

    /// Each push lists a folder, so one that nobody compacts would slow it down without end.
    fn compact_core(&mut self, shared: &Shared) -> Result<()> {
        let (folder, pushed) = (Path::new(self.replica.name()), self.pushed.unwrap_or(0));
        let period = compaction_period(&self.store, &shared.config.writer);
        if shared.config.compacts_core && folder.is_absolute() && pushed >= self.compacted + period {
            self.compacted = pushed;
            let _turn = lock(&shared.compacting);
            compact(shared, &mut Store::open(folder)?, period)?;
        }
        Ok(())
    }
}
