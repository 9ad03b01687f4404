//! The one thread that writes to the store.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ripplestream_brokers::Gap;
use ripplestream_errors::{At, Error, Result};
use ripplestream_series::OnConflict;
use ripplestream_store::Store;
use ripplestream_streams::{Figures, Stats};
use tracing::{error, info, warn};

use super::commit::{self, Progress};
use super::config::{Inlet, Origin};
use super::ending::end_emptied_streams;
use super::folder::{Find, Reader, Told, Watch};
use super::gaps::{self, Found};
use super::log::{self, Batch, Sealed};
use super::metrics::{
    BYTES_IN, BYTES_STORED, CONFLICTS, DUPLICATES, FAULTS, LINK_RATE, MESSAGES, REJECTED, SKIPPED, SOURCE_UP,
    WORST_ERROR,
};
use super::names::Names;
use super::rejected::{self, Rejected};
use super::signal::{Retry, lock};
use super::steering::{Steering, steered};
use super::upkeep::Upkeep;
use super::{Shared, camera, frames, healing, now, origin_of};

/// A commit that fails is tried again after an interval, or after this long.
const LONGEST_RETRY: Duration = Duration::from_secs(10);

pub(super) struct Keeper {
    shared: Arc<Shared>,
    store: Store,
    steering: Arc<Mutex<Steering>>,
    upkeep: Upkeep,
    /// By the place of their source.
    watches: BTreeMap<usize, Watch>,
    names: Names,
    /// When messages are next committed.
    due: Instant,
    /// Streamlets and frames, and those that became links.
    decided: u64,
    linked: u64,
}

impl Keeper {
    pub fn new(shared: Arc<Shared>, mut store: Store) -> Result<Self> {
        // A store that cannot be appended to is better refused now than after messages are acknowledged.
        drop(store.begin()?);
        let mut watches = BTreeMap::new();
        for (place, source) in shared.config.sources.iter().enumerate() {
            match &source.origin {
                Origin::Folder(folder) => {
                    watches.insert(place, Watch::new(&shared, source, folder)?);
                }
                Origin::Camera(_) => camera::prepare(&shared, source)?,
                Origin::Embedded => shared.metrics.set(SOURCE_UP, &source.name, true),
                Origin::Broker { .. } => {}
            }
        }
        let folders = shared.config.sources.iter().filter_map(|source| match &source.origin {
            Origin::Folder(folder) => Some(folder.as_path()),
            _ => None,
        });
        let mut names = Names::open(&shared.folder, folders)?;
        watches.values().for_each(|watch| watch.claim_stored(&mut names));
        let steps = Progress::of(&store, shared.identity).steps;
        let steering = Arc::new(Mutex::new(Steering::new(steps, shared.config.interval)));
        let mut upkeep = Upkeep::default();
        upkeep.make_room(&shared, &mut store)?;
        Ok(Self {
            shared,
            store,
            steering,
            upkeep,
            watches,
            names,
            due: Instant::now(),
            decided: 0,
            linked: 0,
        })
    }

    /// Works until the log is closed. Returns the outcome of the last commit.
    pub fn run(mut self) -> Result<()> {
        let (shared, mut retry) = (self.shared.clone(), Retry::up_to(LONGEST_RETRY));
        loop {
            let callers = shared.begin_round();
            let is_last = shared.log.is_closed();
            lock(&self.steering).requests = lock(&shared.requests).clone();
            // A fault in one step must not hold up the others: pruning may be the cure for a failed commit.
            let repaired = healing::repair_if_wanted(&shared, &mut self.store);
            let outcomes = [
                self.commit_messages(),
                self.store_recordings(is_last),
                self.store_files(),
                self.tidy(),
                end_emptied_streams(&mut self.store, &mut self.names, self.watches.values()),
                repaired,
            ];
            self.note_room(&outcomes[0]);
            let outcome = outcomes
                .into_iter()
                .filter(|it| !matches!(it, Err(Error::Cancelled)))
                .collect::<Result<()>>();
            callers.iter().for_each(|caller| _ = caller.send(outcome.as_ref().err().map(Error::message)));
            if is_last {
                return outcome;
            }
            let mut wait = self.due.saturating_duration_since(Instant::now());
            match outcome {
                Ok(()) if retry.succeed() => info!("the store can be written again"),
                Ok(()) => {}
                Err(fault) => {
                    shared.metrics.add(FAULTS, "", 1);
                    shared.note_fault(&fault);
                    shared.wants_repair.fetch_or(healing::is_damage(&fault), Relaxed);
                    if retry.fail(&fault) {
                        error!(
                            error = fault.to_string(),
                            "cannot write to the store; the data waits on disk"
                        );
                    }
                    wait = wait.min(retry.pause());
                }
            }
            shared.work.take(wait);
        }
    }

    fn tidy(&mut self) -> Result<()> {
        if self.shared.room.is_short(&self.shared.folder) {
            self.shared.has_no_space.store(true, Relaxed);
        }
        self.upkeep.run(&self.shared, &mut self.store)
    }

    /// Says whether the disk is still full, after this outcome of committing the log.
    fn note_room(&self, committed: &Result<()>) {
        let Shared { room, folder, .. } = &*self.shared;
        // Messages that cannot be committed keep the room that they have.
        let is_stuck =
            committed.as_ref().is_err_and(|fault| self.shared.note_fault(fault) || room.is_wanted());
        room.set_full(is_stuck || room.is_short(folder));
    }

    fn commit_messages(&mut self) -> Result<()> {
        let (interval, start) = (self.shared.config.interval, Instant::now());
        if self.due <= start {
            self.due = if self.due + interval > start { self.due + interval } else { start + interval };
        }
        // The open file is ended only once the others have gone, so that failures do not breed files.
        self.shared.log.sealed().into_iter().try_for_each(|file| self.commit_file(file))?;
        self.shared.log.seal();
        self.shared.log.sealed().into_iter().try_for_each(|file| self.commit_file(file))
    }

    fn commit_file(&mut self, file: Sealed) -> Result<()> {
        let (shared, path) = (self.shared.clone(), self.shared.log.path(file.number));
        let bytes = frames::bytes_of(&path)?;
        let contents = log::read(&bytes);
        let mut batches = contents.values;
        let damage = (contents.sound_bytes < file.bytes).then(|| Gap {
            place: path.file_name().unwrap_or_default().to_string_lossy().into(),
            reason: format!(
                "{} bytes of the agent's log were damaged on disk",
                file.bytes - contents.sound_bytes
            ),
            messages: None,
        });
        // Beginning settles whether a commit that seemed to fail is there after all.
        let origin = origin_of(self.store.begin()?.chain());
        if file.number > Progress::of(&self.store, shared.identity).file {
            self.drop_echoes(&mut batches, origin);
            let mut found: Vec<Found> = batches.iter().flat_map(Found::all_in).collect();
            found.extend(damage.iter().map(|gap| Found { time: file.since, source: gaps::OWN_LOG, gap }));
            if !found.is_empty() || batches.iter().any(|batch| !batch.entries.is_empty()) {
                self.commit_batches(file, &batches, &found)?;
            }
            damage.iter().for_each(|gap| gaps::announce(&shared.metrics, gaps::OWN_LOG, gap));
        }
        shared.log.retire(file.number, batches)
    }

    fn commit_batches(&mut self, file: Sealed, batches: &[Batch], found: &[Found]) -> Result<()> {
        let shared = self.shared.clone();
        let mut transaction = self.store.begin()?;
        let refused = commit::write(&mut transaction, batches, &shared.config, &self.steering)?;
        gaps::append(&mut transaction, found)?;
        Progress { log: shared.identity, file: file.number, steps: lock(&self.steering).steps }
            .save(&mut transaction);
        shared.subscriber.note(&mut transaction, &shared.config.sources);
        let figures = ripplestream_streams::commit_pooled(transaction)?;
        self.count(&figures, file.since);
        self.count_rejected(&refused);
        Ok(())
    }

    /// Leaves out the store's own rows, which a relay has published to a topic that the agent reads.
    fn drop_echoes(&self, batches: &mut [Batch], origin: u64) {
        let mut count = 0;
        for batch in batches {
            let echoes = batch.entries.extract_if(.., |entry| entry.origin == Some(origin)).count();
            if echoes > 0 {
                self.shared.metrics.add(DUPLICATES, batch.source, echoes as u64);
                count += echoes;
            }
        }
        if count > 0 {
            warn!(
                count,
                "refused a loop: a relay sends this store's rows back to a topic that the agent reads"
            );
        }
    }

    /// Lets messages go first if their time has come, since footage can take long.
    fn give_way(&mut self) -> Result<()> {
        if self.due <= Instant::now() {
            self.commit_messages()?;
            self.tidy()?;
        }
        Ok(())
    }

    /// When the agent stops, a camera that has fallen behind is left to catch up at the next start.
    fn store_recordings(&mut self, is_last: bool) -> Result<()> {
        let shared = self.shared.clone();
        for source in shared.config.sources.iter().filter(|source| matches!(source.origin, Origin::Camera(_)))
        {
            let most = if is_last { 2 } else { usize::MAX };
            for (start, path) in camera::waiting(&shared, source).into_iter().take(most) {
                let never = super::signal::Signal::default();
                let observer = super::shared::Until(if is_last { &never } else { &shared.stop });
                let outcome = camera::store(&mut self.store, source, start, &path, &observer);
                self.conclude(
                    source,
                    source.options.stream.as_deref().unwrap_or_default(),
                    start.as_millisecond(),
                    outcome,
                )?;
                std::fs::remove_file(&path).at(&path)?;
                self.give_way()?;
            }
        }
        Ok(())
    }

    fn store_files(&mut self) -> Result<()> {
        let (shared, mut watches) = (self.shared.clone(), std::mem::take(&mut self.watches));
        let outcome = watches.iter_mut().try_for_each(|(&place, watch)| {
            let outcome = self.store_finds(&shared, &shared.config.sources[place], watch);
            outcome.and(watch.save())
        });
        self.watches = watches;
        outcome
    }

    fn store_finds(&mut self, shared: &Shared, source: &Inlet, watch: &mut Watch) -> Result<()> {
        for mut find in watch.look(shared, source).into_iter().take_while(|_| shared.has_room()) {
            watch.set_apart(&mut find, &mut self.names)?;
            let outcome = self.store_file(source, &find, &watch.told);
            let is_stored = outcome.is_ok();
            self.conclude(source, &find.stream, now(), outcome)?;
            watch.finish(find, is_stored);
            self.upkeep.make_room(shared, &mut self.store)?;
            self.give_way()?;
        }
        Ok(())
    }

    fn store_file(&mut self, source: &Inlet, find: &Find, told: &Told) -> Result<Stats> {
        let mut options = steered(&self.steering, Some(source));
        options.stream = Some(find.stream.clone());
        options.include = Vec::new();
        options.kind = find.kind.clone();
        options.series.on_conflict.get_or_insert(OnConflict::Append);
        let copy = find.copy_into(&self.shared.folder)?;
        let path = copy.as_deref().unwrap_or(&find.path);
        let reader = Reader { read: path, shown: &find.path, told, stop: &self.shared.stop };
        let outcome = self.shared.config.engine.ingest(&mut self.store, &[path], &options, &reader);
        copy.iter().try_for_each(|copy| std::fs::remove_file(copy).at(copy))?;
        let stats = outcome.map_err(|error| match error {
            Error::Data(message) | Error::Usage(message) => Error::Data(reader.reword(&message)),
            other => other,
        })?;
        self.shared.metrics.add(MESSAGES, &source.name, 1);
        self.shared.metrics.add(BYTES_IN, &source.name, stats.total.bytes_in);
        self.shared.metrics.add(SKIPPED, &source.name, stats.merged.skipped);
        self.shared.metrics.add(CONFLICTS, &source.name, stats.merged.conflicts);
        Ok(stats)
    }

    /// Counts a file that has been stored, or notes why it never can be. Fails only if the store is at fault.
    fn conclude(&mut self, source: &Inlet, stream: &str, arrival: i64, outcome: Result<Stats>) -> Result<()> {
        use ripplestream_errors::StoreError::{StreamName, WrongKind};
        let stats = match outcome {
            Err(Error::Io { path, source }) if path.starts_with(self.store.path()) => {
                return Err(Error::Io { path, source });
            }
            Err(
                fault @ (Error::Data(_)
                | Error::Usage(_)
                | Error::Unsupported(_)
                | Error::Io { .. }
                | Error::Store(StreamName(_) | WrongKind { .. })),
            ) => {
                let refused = [Rejected {
                    arrival,
                    source: &source.name,
                    topic: stream,
                    reason: fault.to_string(),
                    payload: None,
                }];
                let mut transaction = self.store.begin()?;
                rejected::append(&mut transaction, &refused)?;
                ripplestream_streams::commit(transaction).inspect(|_| self.count_rejected(&refused))?
            }
            outcome => outcome?,
        };
        self.count(&stats.total, arrival);
        Ok(())
    }

    fn count(&mut self, total: &Figures, since: i64) {
        let metrics = &self.shared.metrics;
        if total.bytes_stored == 0 {
            return;
        }
        self.decided += total.decided;
        self.linked += total.linked;
        metrics.set(LINK_RATE, "", self.linked as f64 / self.decided.max(1) as f64);
        metrics.add(BYTES_STORED, "", total.bytes_stored);
        for (field, error) in &total.worst_error {
            metrics.change(WORST_ERROR, field, |worst| worst.max(*error));
        }
        lock(&self.steering).spend(total.bytes_stored.saturating_sub(total.bytes_exact));
        self.shared.note_commit(since);
    }

    fn count_rejected(&self, refused: &[Rejected]) {
        refused.iter().for_each(|it| self.shared.metrics.add(REJECTED, it.source, 1));
        if let Some(Rejected { source, topic, reason, .. }) = refused.first() {
            let (count, topic) = (refused.len(), &topic[..topic.floor_char_boundary(200)]);
            warn!(count, source, topic, reason, "kept aside in the stream {}", rejected::STREAM);
        }
    }
}
