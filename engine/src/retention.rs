//! Pruning, as a user asks for it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use ripplestream_errors::{Error, Result};
use ripplestream_settings::{Fault, Given, Options};
use ripplestream_store::{Observer, PruneOptions, Pruned, Store, Stream, Unreplicated};

use crate::Engine;

/// What is deleted from one copy of a store.
#[derive(Clone, Debug, Default, Options)]
#[non_exhaustive]
pub struct Retention {
    /// Delete what was written longer ago than this, such as 30d.
    #[option(value = "AGE", with = Given::duration)]
    pub older_than: Option<Duration>,
    /// Count that age by the data's own times, as for history that was imported.
    pub by_data_time: bool,
    /// Delete the oldest commits until the store is this small, such as 2GB.
    #[option(value = "SIZE", with = Given::size)]
    pub max_size: Option<u64>,
    /// Delete from the exact layer alone.
    pub only_exact: bool,
    /// What may go though it has not been pushed: the `exact` layer, or anything `unreplicated`, as at a core.
    #[option(value = "WHAT", with = discard)]
    pub discard: Unreplicated,
    /// Stop waiting for this replica or consumer.
    #[option(value = "NAME")]
    pub forget: Vec<PathBuf>,
}

fn discard(given: Given) -> ripplestream_settings::Result<Unreplicated> {
    match given.text()? {
        "exact" => Ok(Unreplicated::Exact),
        "unreplicated" => Ok(Unreplicated::All),
        _ => Err(Fault::new("it may be exact or unreplicated")),
    }
}

impl Retention {
    /// Whether it asks for anything to be deleted.
    pub fn has_limit(&self) -> bool {
        self.older_than.is_some() || self.max_size.is_some()
    }

    /// Forgets the replicas and consumers that it names, and prunes.
    pub fn apply(&self, store: &mut Store, observer: &dyn Observer) -> Result<Pruned> {
        if !self.has_limit() && self.forget.is_empty() {
            return Err(Error::Usage("give --older-than, --max-size or --forget".into()));
        }
        if self.by_data_time && self.older_than.is_none() {
            return Err(Error::Usage("--by-data-time needs --older-than".into()));
        }
        self.forget.iter().try_for_each(|name| store.forget(&name.to_string_lossy()))?;
        let mut options = PruneOptions::default();
        options.older_than = self.older_than;
        options.by_data_time = self.by_data_time;
        options.max_bytes = self.max_size;
        options.only_exact = self.only_exact;
        options.discard = self.discard;
        options.recoder = Some(Arc::new(Engine::default()));
        let pruned = store.prune(&options, observer)?;
        if self.by_data_time && pruned.held_back.is_empty() && !self.only_exact {
            self.tell_of_old_data(store, observer);
        }
        Ok(pruned)
    }

    /// Says why rows that are older than the limit are still there.
    fn tell_of_old_data(&self, store: &Store, observer: &dyn Observer) {
        let Some(limit) = self.older_than.and_then(|age| UNIX_EPOCH.elapsed().ok()?.checked_sub(age)) else {
            return;
        };
        let is_old = |stream: &Stream| {
            let first = stream.track(0).flatten().find_map(|segment| segment.seconds);
            first.is_some_and(|(least, _)| least < limit.as_secs() as i64)
        };
        if let Some(stream) = store.streams().find(is_old) {
            observer.tell(&format!(
                "stream {:?} still has older data, since commits go whole and in the order of their writing; \
                 `delete` and `compact` take out any range of rows",
                stream.name()
            ));
        }
    }
}
